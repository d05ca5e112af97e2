"""Training on rows that are in memory, one round at a time."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from boostgate import metrics
from boostgate.data.dataset import Dataset
from boostgate.data.derived.choice import Choice
from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.data.streamed import StreamedMatrix
from boostgate.errors import DataError, ParameterError
from boostgate.evaluation.sets import EvalSet, Scorer, bound_scorer, named_sets
from boostgate.learning import Booster, Problem, Rows
from boostgate.metrics.base import Metric
from boostgate.model.model import Model
from boostgate.objectives.base import Objective
from boostgate.objectives.targets import Targets
from boostgate.predictions import Predictions
from boostgate.runtime.sums import exact_mean
from boostgate.runtime.threads import resolve_threads
from boostgate.support.parameters import checked_keywords
from boostgate.training.bags import BaggedRows, Bagging, StartingRows
from boostgate.training.derived_features import NumberedRows
from boostgate.training.plan import FitPlan, FitRequest, special_columns
from boostgate.training.stepper import Stepper, T
from boostgate.training.task import choose_task
from boostgate.tree.learner import TreeLearner


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class _WatchedSet(EvalSet):
    """An eval set with its labels encoded for one fit."""

    targets: np.ndarray
    objective: Objective
    n_threads: int

    def _default_metric(self, like: Predictions) -> Metric:
        return metrics.get(self.objective.default_metric)

    def _scorer(self, metric: Metric, like: Predictions) -> Scorer:
        return bound_scorer(metric, like, self.targets, self.dataset, self.n_threads)


@checked_keywords
class Trainer(Stepper):
    """The steps of `train`, for a loop of your own. The arguments are those of `train`.

    ```python
    for round in range(100):
        action = evaluator.evaluate(round, trainer.step())
        if action.is_new_best:
            best = trainer.checkpoint()
    model = trainer.model(best)
    ```
    """

    def __init__(
        self,
        data: Dataset,
        objective: str | Objective | None = None,
        *,
        booster: Booster | None = None,
        eval_sets: Sequence[EvalSet | Dataset] | None = (),
        n_bags: int = 1,
        init_model: Model | None = None,
        base_score: float | Sequence[float] | None = None,
        positive_label: Any = None,
        classes: Sequence[Any] | None = None,
        n_threads: int | None = None,
        seed: int | None = None,
    ) -> None:
        self._data = data
        self._n_threads = resolve_threads(n_threads)
        request = FitRequest.checked(booster, init_model, base_score, seed, n_bags)
        task = choose_task(data, objective, init_model, positive_label, classes)
        targets = task.targets(data)
        kept = data.without_zero_weights()
        targets = _with_unit_weights(targets if kept is data else task.targets(kept))
        schema = request.schema_for(kept.schema, kept.n_rows)
        plan = request.plan(task, schema, kept.n_rows, targets, special_columns(data))
        matrix = schema.encode(kept)
        plan = plan.with_features(
            plan.chosen_features(_sample(plan, matrix, targets)) if plan.seeks_features else Choice()
        )
        self._watched = [self._watch(plan, eval_set) for eval_set in named_sets(eval_sets)]
        if plan.objective.wants_calibration() and not self._watched:
            raise ParameterError("calibrate=True needs held-out rows. Pass eval_sets=[EvalSet(valid)].")
        train = self._rows(plan, matrix, targets, range(kept.n_rows))
        watched = [rows for rows, _ in self._watched]
        if plan.watches_training_rows:
            watched.append(self._rows(plan, matrix, targets))
        margins = [rows.margins for rows in (train, *watched)]
        units = None if targets.groups is None else np.unique(targets.groups, return_inverse=True)[1]
        self._start = StartingRows(
            plan.objective, plan.hessian_unit, targets, margins, units, plan.watches_training_rows
        )
        self._bagged = BaggedRows(self._start, Bagging())
        problem = Problem(
            train=train,
            n_categories=plan.learner_schema.n_categories,
            feature_names=plan.learner_schema.names,
            targets=targets.values,
            weights=targets.weights,
            groups=targets.groups,
            objective=plan.objective,
            write_gradients=self._bagged.write_gradients,
            watched=watched,
            seed=plan.seed,
            n_threads=self._n_threads,
        )
        super().__init__(request, plan, plan.learner_booster.new_learner(problem, plan.start))

    def predictions(self) -> list[tuple[Predictions, EvalSet]]:
        """Each eval set with its current predictions, as `Evaluator.evaluate` takes them."""
        transform, shift = self.objective.predictions_of_margins, self._latest.shift
        return [
            (transform(self._bagged.mean_margins(number, shift)), eval_set)
            for number, (_, eval_set) in enumerate(self._watched, 1)
        ]

    def model(self, checkpoint: object = None) -> Model:
        """The model at a checkpoint, by default the current one. Further rounds don't change it."""
        model = super().model(checkpoint)
        if not self.objective.wants_calibration():
            return model
        data = self._watched[0][1].dataset
        targets = self._plan.task.targets(data)
        margins = model.predict_raw(data, n_threads=self._n_threads).output
        shift = self.objective.compute_base_score(targets.values, targets.weights, margins)
        return Model(model.core.replace(base_margin=model.base_margin + shift))

    def _gather(self, method: Callable[..., list[T]], *arguments: Any) -> list[T]:
        return method(self._bagged, *arguments)

    def _restart(self, bagging: Bagging) -> None:
        self._bagged = rows = BaggedRows(self._start, bagging)
        cast(TreeLearner, self._learner).restart(rows.margins, rows.write_gradients, bagging.n_sampled_copies)

    def _rows(self, plan: FitPlan, matrix: Matrix, targets: Targets, numbers: range | None = None) -> Rows:
        margins = targets.margins(plan.base_margin)
        origin = None if plan.start is None else margins.copy()
        plan.add_start(matrix, numbers, margins, self._n_threads)
        return Rows(plan.learner_rows(matrix, numbers), margins, origin)

    def _watch(self, plan: FitPlan, eval_set: EvalSet) -> tuple[Rows, EvalSet]:
        data = eval_set._local_dataset()
        try:
            if data.offsets is None and self._data.offsets is not None:
                raise DataError("The training data has an offset, and this has none. Give it its own.")
            targets = plan.task.targets(data)
            rows = self._rows(plan, plan.schema.encode(data), targets)
        except DataError as error:
            raise DataError(f"Eval set {eval_set.name!r}: {error}") from None
        return rows, _WatchedSet(
            data, eval_set.name, targets=targets.values, objective=plan.objective, n_threads=self._n_threads
        )

    def _is_training_data(self, eval_set: EvalSet) -> bool:
        ours, theirs = self._data, eval_set.dataset
        if ours is theirs:
            return True
        if ours.matrix.shape != theirs.matrix.shape or not np.array_equal(ours.labels, theirs.labels):  # type: ignore[arg-type]
            return False
        if isinstance(ours.matrix, StreamedMatrix) or isinstance(theirs.matrix, StreamedMatrix):
            return True  # the same labels in the same order are reason enough
        return np.array_equal(ours.matrix.values, theirs.matrix.values, equal_nan=True)


def _sample(plan: FitPlan, matrix: Matrix, targets: Targets) -> NumberedRows:
    assert isinstance(matrix, DenseMatrix)  # categories and times always make one
    return plan.sample_of(NumberedRows(matrix, targets, np.arange(matrix.shape[0])))


def _with_unit_weights(targets: Targets) -> Targets:
    weights = targets.weights
    if weights is None or weights.min() == weights.max():
        return dataclasses.replace(targets, weights=None)
    return dataclasses.replace(targets, weights=weights / exact_mean(weights))
