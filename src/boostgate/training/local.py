"""The rows of a fit that runs in this process: in memory, or streamed from a file."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from boostgate.data.dataset import Dataset
from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.data.messages import name_rows
from boostgate.data.schema import Schema
from boostgate.data.streamed import StreamedMatrix
from boostgate.errors import DataError
from boostgate.evaluation.sets import EvalSet, Scorer, bound_scorer, local_dataset, named_sets
from boostgate.learning import Problem, Rows
from boostgate.metrics.base import Metric
from boostgate.objectives.targets import Targets
from boostgate.predictions import Predictions
from boostgate.runtime.sums import exact_mean
from boostgate.runtime.threads import resolve_threads
from boostgate.training.absurd import extreme_labels, is_absurd, without_absurd_rows
from boostgate.training.bags import BaggedRows, Bagging, StartingRows
from boostgate.training.categories import recoded, with_unlisted_values
from boostgate.training.plan import FitPlan
from boostgate.training.rows import TRAINING, Blocks, NumberedRows, Survey, T
from boostgate.training.task import Task, labels_of, special_columns
from boostgate.tree.settings import TreeSettings


class LocalRows:
    """`FitRows`, whose methods are explained there."""

    _schema: Schema

    def __init__(self, data: Dataset, eval_sets: Any, n_threads: int | None) -> None:
        self._given = self._weighted = data
        self.n_threads = resolve_threads(n_threads)
        self.eval_sets: Sequence[EvalSet] = named_sets(eval_sets)
        self._encoded: dict[int, tuple[Matrix, Targets]] = {}

    def labelled(self) -> Dataset:
        return self._given

    def survey(self, task: Task) -> Survey:
        targets = task.targets(self._weighted)  # of all rows, so that an error has the user's row numbers
        self._data = data = self._weighted.without_zero_weights()
        self._targets = _with_unit_weights(targets if data is self._weighted else task.targets(data))
        extremes, columns = (
            extreme_labels(labels_of(data)) if task.classes is None else None,
            special_columns(data),
        )
        return Survey(
            with_unlisted_values(data.schema, data.matrix),
            data.n_rows,
            columns,
            extremes,
            data.offsets is not None,
            data.class_factors,
        )

    def leave_out(self, limits: np.ndarray) -> str:
        self._weighted = without_absurd_rows(self._given, limits)
        was_counted = True if self._given.weights is None else self._given.weights > 0
        return name_rows(is_absurd(labels_of(self._given), limits) & was_counted)

    def encode(self, task: Task, schema: Schema) -> Targets:
        matrix = self._encoded[TRAINING][0] if self._encoded else None
        if isinstance(matrix, DenseMatrix) and not isinstance(matrix, StreamedMatrix):
            matrix = recoded(matrix, self._schema, schema)  # a second time, when few columns change
        else:
            matrix = schema.encode(self._data)
        self._task, self._schema = task, schema
        self._encoded = {TRAINING: (matrix, self._targets)}
        return self._targets

    def _set(self, of_set: int) -> tuple[Matrix, Targets]:
        """An eval set is encoded when it is first needed, by which time the schema is final."""
        if of_set not in self._encoded:
            self._encoded[of_set] = self._encoded_eval_set(
                self.eval_sets[of_set - 1], self._task, self._schema
            )
        return self._encoded[of_set]

    def study(self, function: Callable[[Blocks], T], of_set: int = TRAINING) -> T:
        matrix, targets = self._set(of_set)
        if targets.weights is not None and not targets.weights.all():
            counted = np.flatnonzero(targets.weights)
            matrix, targets = matrix.take(counted), targets.take(counted)
        ties = (self._data.entities, self._data.times) if of_set == TRAINING else (None, None)
        return function(Blocks.of(NumberedRows(matrix, targets, np.arange(matrix.shape[0]), None, *ties)))

    def is_training_data(self, eval_set: EvalSet) -> bool:
        return eval_set.dataset is self._given

    def begin(self, plan: FitPlan) -> None:
        matrix, targets = self._set(TRAINING)
        train = self._learner_rows(plan, matrix, targets, range(matrix.shape[0]))
        others = [*range(1, len(self.eval_sets) + 1), *[TRAINING] * plan.watches_training_rows]
        watched = [self._learner_rows(plan, *self._set(each)) for each in others]
        self._start = StartingRows(plan, targets, [rows.margins for rows in (train, *watched)])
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
            n_threads=self.n_threads,
            bag_kinds=plan.bag_kinds,
        )
        self.learner: Any = plan.learner_booster.new_learner(problem, plan.start)

    def restart(self, bagging: Bagging, settings: TreeSettings) -> None:
        self._bagged = bagged = self._bagged.restarted(bagging)
        self.learner.restart(bagged.margins, bagged.write_gradients, bagging.n_sampled_copies, settings)

    def pause(self) -> Callable[[], None]:
        bagged, resume_learner = self._bagged, self.learner.pause()

        def resume() -> None:
            self._bagged = bagged
            resume_learner()

        return resume

    def gather(self, method: Callable[..., list[T]], *arguments: Any) -> list[T]:
        return method(self._bagged, *arguments)

    def eval_predictions(self, shift: float) -> list[Predictions]:
        return [self._bagged.predictions(of_set, shift) for of_set in range(1, len(self.eval_sets) + 1)]

    def scorer(self, of_set: int, metric: Metric, like: Predictions) -> Scorer:
        targets, data = self._set(of_set)[1], self.eval_sets[of_set - 1].dataset
        return bound_scorer(metric, like, targets.values, data, self.n_threads)

    def _encoded_eval_set(self, eval_set: EvalSet, task: Task, schema: Schema) -> tuple[Matrix, Targets]:
        data = local_dataset(eval_set)
        try:
            if data.offsets is None and self._data.offsets is not None:
                raise DataError("The training data has an offset, and this has none. Give it its own.")
            targets = task.targets(data)
            return schema.encode(data), targets
        except DataError as error:
            raise DataError(f"Eval set {eval_set.name!r}: {error}") from None

    def _learner_rows(
        self, plan: FitPlan, matrix: Matrix, targets: Targets, row_numbers: range | None = None
    ) -> Rows:
        margins = targets.margins(plan.base_margin)
        origin = None if plan.start is None else margins.copy()
        plan.add_start(matrix, row_numbers, margins, self.n_threads)
        return Rows(plan.learner_rows(matrix, row_numbers), margins, origin)


def _with_unit_weights(targets: Targets) -> Targets:
    """Weights of mean 1, so that the penalties mean the same as without weights."""
    weights = targets.weights
    if weights is None or weights.min() == weights.max():
        return dataclasses.replace(targets, weights=None)
    return dataclasses.replace(targets, weights=weights / exact_mean(weights))
