"""Scores as data."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class EvalResult:
    """One metric on the eval set that is called `name`."""

    name: str
    metric: str
    value: float
    higher_is_better: bool


@dataclass(frozen=True)
class RoundEvalResults:
    """Every metric on every eval set after one round: set by set, in the order that they were given."""

    round: int
    results: Sequence[EvalResult]

    def __str__(self) -> str:
        scores = (f"{result.name} {result.metric}: {result.value:.6g}" for result in self.results)
        return "  ".join([f"[{self.round:4}]", *scores])


class History(list[RoundEvalResults]):
    """The results of each evaluated round, in order."""

    def __init__(self, rounds: Iterable[RoundEvalResults] = (), best_round: int | None = None) -> None:
        super().__init__(rounds)
        self.best_round = best_round

    @property
    def rounds(self) -> np.ndarray:
        """The numbers of the rounds that were evaluated."""
        return np.array([entry.round for entry in self], np.int64)

    def curves(self) -> dict[tuple[str, str], np.ndarray]:
        """For each (eval set, metric), a value for each of `rounds`; NaN where it was not scored."""
        curves: dict[tuple[str, str], np.ndarray] = {}
        for position, entry in enumerate(self):
            for result in entry.results:
                key = result.name, result.metric
                if key not in curves:
                    curves[key] = np.full(len(self), np.nan)
                curves[key][position] = result.value
        return curves

    def to_frame(self) -> pd.DataFrame:
        """One row a score, with the columns round, name, metric and value."""
        import pandas as pd

        rows = [(entry.round, r.name, r.metric, r.value) for entry in self for r in entry.results]
        return pd.DataFrame(rows, columns=["round", "name", "metric", "value"])

    def plot(self, **options: Any) -> Any:
        """Short for `boostgate.plot.learning_curves(history)`."""
        return importlib.import_module("boostgate.plot").learning_curves(self, **options)

    def __repr__(self) -> str:
        lines = [str(entry) + ("  (best)" if entry.round == self.best_round else "") for entry in self]
        if len(lines) > 10:
            best = [line for line in lines[3:-3] if line.endswith("(best)")]
            lines = [*lines[:3], "...", *best, *["..."] * len(best), *lines[-3:]]
        return "\n".join([f"History of {len(self)} evaluations", *lines])
