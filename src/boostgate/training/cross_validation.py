"""Cross-validation."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from boostgate.data.dataset import Dataset
from boostgate.errors import DataError, ParameterError
from boostgate.evaluation.evaluator import Evaluator
from boostgate.evaluation.results import History, RoundEvalResults
from boostgate.evaluation.sets import EvalSet
from boostgate.learning import Booster
from boostgate.model.model import Model
from boostgate.objectives.base import Objective
from boostgate.predictions import Predictions
from boostgate.support.parameters import check_integer, checked_keywords
from boostgate.training.callback import AnyCallback
from boostgate.training.fold_fits import FoldFit, common_rounds
from boostgate.training.folds import Splitter, make_folds
from boostgate.training.loop import Loop
from boostgate.training.task import choose_task
from boostgate.training.trainer import Trainer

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
        """The number of rounds of the models: a choice for a final fit on all the rows."""
        return round(np.median([model.n_rounds for model in self.models]))

    def to_frame(self) -> pd.DataFrame:
        """One row a fold, with its number of rounds and a column for each metric."""
        import pandas as pd

        rows = [{"n_rounds": f.round + 1} | {r.metric: r.value for r in f.results} for f in self.results]
        return pd.DataFrame(rows).rename_axis("fold")

    def __repr__(self) -> str:
        score = f"{self.metric}={self.mean:.6g} ± {self.std:.2g}"
        return f"CVResult({score}, n_folds={len(self.models)}, n_rounds={self.n_rounds})"


@checked_keywords
def cv(
    data: Dataset,
    objective: str | Objective | None = None,
    *,
    n_folds: int = 5,
    folds: str | Iterable[tuple[Any, Any]] | Splitter = "auto",
    groups: Any = None,
    booster: Booster | None = None,
    n_rounds: int | None = None,
    n_bags: int = 1,
    evaluator: Evaluator | None = None,
    callbacks: Sequence[AnyCallback] | None = (),
    restore_best: bool = True,
    base_score: float | Sequence[float] | None = None,
    positive_label: Any = None,
    n_threads: int | None = None,
    seed: int = 0,
) -> CVResult:
    """Run `train` once for each fold, with the held-out rows as the eval set "valid".

    All the models have the same rounds, chosen by the folds' mean score, so their predictions can be pooled.

    `folds` is "random", "stratified", "grouped", "time" (each fold trains on all earlier rows), a list of
    (training rows, held-out rows), or a scikit-learn splitter. "auto" is grouped if there are groups, else
    stratified for classes. `groups` takes the place of the dataset's own in forming folds.
    """
    loop = Loop(n_rounds, evaluator, callbacks, restore_best)
    if n_rounds == 0:
        raise ParameterError("n_rounds is 0, so there is nothing to score. Give at least 1.")
    task = choose_task(data, objective, None, positive_label)
    task.targets(data)  # so that an error names the user's own rows
    splits = make_folds(data, task.objective, folds, n_folds, check_integer("seed", seed, 0), groups)
    settings: dict[str, Any] = {"booster": booster, "base_score": base_score, "classes": task.classes}
    settings |= {"positive_label": positive_label, "n_bags": n_bags, "n_threads": n_threads, "seed": seed}
    fits = []
    for number, (kept, held) in enumerate(splits):
        valid = EvalSet(data.take(held), "valid")
        try:
            trainer = Trainer(data.subset(kept), task.objective, eval_sets=[valid], **settings)
            fits.append(FoldFit(trainer, loop))
        except DataError as error:
            raise DataError(f"Fold {number}: {error}") from None
    best, last = common_rounds(fits, loop)
    chosen, held_out = best if restore_best and best is not None else last, tuple(held for _, held in splits)
    models = tuple(fit.model(chosen) for fit in fits)
    parts = [
        m.predict(data.take(held), n_threads=n_threads) for m, held in zip(models, held_out, strict=True)
    ]
    histories = tuple(fit.history(best, last) for fit in fits)
    results = tuple(fit.results(chosen) for fit in fits)
    return CVResult(models, histories, results, held_out, _gathered(parts, held_out, data.n_rows))


def _gathered(parts: Sequence[Predictions], held_out: Sequence[np.ndarray], n_rows: int) -> Predictions:
    totals, counts = np.zeros((n_rows, parts[0].output.shape[1])), np.zeros((n_rows, 1))
    for part, rows in zip(parts, held_out, strict=True):
        totals[rows] += part.output
        counts[rows] += 1
    return Predictions(parts[0].kind, totals / np.where(counts > 0, counts, np.nan))
