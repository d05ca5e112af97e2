"""Scores as data."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from boostgate.support.model_files import require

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
    """The results of each evaluated round, in order.

    Attributes:
        best_round: The round that was chosen, counted from 0. None if no score was finite.
    """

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

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """As a model file holds it. Every round of one fit has the same scores."""
        curves = [[result.name, result.metric, result.higher_is_better] for result in self[0].results]
        values = np.array([[result.value for result in entry.results] for entry in self], np.float64)
        return {"curves": curves, "best_round": self.best_round}, {"rounds": self.rounds, "values": values}

    @classmethod
    def from_stored(cls, record: Any, arrays: Mapping[str, np.ndarray]) -> History:
        """The reverse of `stored`, for a file that anyone may have written."""
        curves, best, rounds, values = (
            record["curves"],
            record["best_round"],
            arrays["rounds"],
            arrays["values"],
        )
        require(
            all([type(part) for part in curve] == [str, str, bool] for curve in curves)
            and (best is None or type(best) is int)
            and (rounds.dtype, rounds.ndim, values.dtype) == (np.int64, 1, np.float64)
            and values.shape == (len(rounds), len(curves))
            and values.size > 0,
            "the history is malformed",
        )

        def results(row: list[float]) -> tuple[EvalResult, ...]:
            pairs = zip(curves, row, strict=True)
            return tuple(EvalResult(name, metric, value, higher) for (name, metric, higher), value in pairs)

        return cls(map(RoundEvalResults, rounds.tolist(), map(results, values.tolist())), best)

    def __repr__(self) -> str:
        lines = [str(entry) + ("  (best)" if entry.round == self.best_round else "") for entry in self]
        if len(lines) > 10:
            best = [line for line in lines[3:-3] if line.endswith("(best)")]
            lines = [*lines[:3], "...", *best, *["..."] * len(best), *lines[-3:]]
        return "\n".join([f"History of {len(self)} evaluations", *lines])
