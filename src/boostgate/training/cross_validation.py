"""A fit for each fold, and what they give together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from boostgate.data.dataset import Dataset
from boostgate.errors import DataError
from boostgate.evaluation.results import History, RoundEvalResults
from boostgate.evaluation.sets import EvalSet
from boostgate.model.model import Model
from boostgate.predictions import Predictions
from boostgate.training.class_weights import without_class_weights
from boostgate.training.fold_fits import FoldFit, common_rounds
from boostgate.training.loop import Loop
from boostgate.training.request import FitRequest, RoundsAtRate
from boostgate.training.task import Task
from boostgate.training.trainer import TrainerCore
from boostgate.training.validation import Split

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class CVResult:
    """What each fold gave. A fold's score is that of its model, on the rows that it held out.

    Attributes:
        models: One for each fold.
        histories: Each fold's scores by round.
        results: Each fold's scores at the chosen round.
        held_out: The positions of each fold's held-out rows.
        predictions: For each row, the mean of the models that held it out. NaN if none did.
    """

    models: tuple[Model, ...]
    histories: tuple[History, ...]
    results: tuple[RoundEvalResults, ...]
    held_out: tuple[np.ndarray, ...]
    predictions: Predictions

    @property
    def metric(self) -> str:
        """The name of the first metric."""
        return self.results[0].results[0].metric

    @property
    def scores(self) -> np.ndarray:
        """The first metric in each fold."""
        return np.array([fold.results[0].value for fold in self.results])

    @property
    def mean(self) -> float:
        """The mean of `scores`."""
        return float(self.scores.mean())

    @property
    def std(self) -> float:
        """The standard deviation of `scores`."""
        return float(self.scores.std())

    @property
    def n_rounds(self) -> int:
        """The number of rounds of the models. Given to `train`, it brings their learning rate along."""
        booster: Any = self.models[0].booster
        return RoundsAtRate.of(
            round(np.median([model.n_rounds for model in self.models])), booster.learning_rate
        )

    def to_frame(self) -> pd.DataFrame:
        """One row a fold, with its number of rounds and a column for each metric."""
        import pandas as pd

        rows = [{"n_rounds": f.round + 1} | {r.metric: r.value for r in f.results} for f in self.results]
        return pd.DataFrame(rows).rename_axis("fold")

    def __repr__(self) -> str:
        score = f"{self.metric}={self.mean:.6g} ± {self.std:.2g}"
        return f"CVResult({score}, n_folds={len(self.models)}, n_rounds={self.n_rounds})"


def cross_validate(
    data: Dataset, task: Task, splits: Sequence[Split], request: FitRequest, loop: Loop, n_threads: int | None
) -> CVResult:
    fits = []
    for number, (kept, held) in enumerate(splits):
        valid = EvalSet(without_class_weights(data.take(held), task), "valid")
        try:
            fits.append(FoldFit(TrainerCore.local(request, data.subset(kept), [valid], n_threads), loop))
        except DataError as error:
            raise DataError(f"Fold {number}: {error}") from None
    best, last = common_rounds(fits, loop)
    chosen = best if loop.restore_best and best is not None else last
    histories, held_out = tuple(fit.history(best, last) for fit in fits), tuple(held for _, held in splits)
    models = tuple(fit.model(chosen, history) for fit, history in zip(fits, histories, strict=True))
    parts = [
        m.predict(data.take(held), n_threads=n_threads) for m, held in zip(models, held_out, strict=True)
    ]
    results = tuple(fit.results(chosen) for fit in fits)
    return CVResult(models, histories, results, held_out, _gathered(parts, held_out, data.n_rows))


def _gathered(parts: Sequence[Predictions], held_out: Sequence[np.ndarray], n_rows: int) -> Predictions:
    totals, counts = np.zeros((n_rows, parts[0].output.shape[1])), np.zeros((n_rows, 1))
    for part, rows in zip(parts, held_out, strict=True):
        totals[rows] += part.output
        counts[rows] += 1
    return Predictions(parts[0].kind, totals / np.where(counts > 0, counts, np.nan))
