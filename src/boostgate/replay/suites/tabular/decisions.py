"""Measures of what the models decide: what it costs, and how often it changes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.data.values import Lookup
from boostgate.errors import ParameterError, suggest
from boostgate.metrics.classification import DecisionMetric
from boostgate.metrics.truth import Truth
from boostgate.predictions import PredictionKind
from boostgate.replay.columns import to_matrix, width_of
from boostgate.replay.config import Config
from boostgate.replay.judge.measures import MeanMeasure
from boostgate.replay.scores import BASELINE, CANDIDATE, ScoresFile
from boostgate.replay.suites.tabular.measures import SummedMeasure, are_identical
from boostgate.replay.suites.tabular.task import TabularTask, Task

_OUTCOMES = {
    "true_negative": (0, 0),
    "false_positive": (0, 1),
    "false_negative": (1, 0),
    "true_positive": (1, 1),
}
_CLASS_TASKS = (Task.BINARY, Task.MULTICLASS, Task.MULTILABEL)


class DecisionMeasure(MeanMeasure):
    """A decision is the label that a model serves, or else its likeliest, unless there is a `threshold`."""

    higher_is_better = False
    counts_decisions = True

    def __init__(self, record: ScoresFile, task: TabularTask, config: Config) -> None:
        self.record, self._task, self._threshold = record, task, config.threshold
        self.other_columns = ["target", "weight"] if self._task.weight else ["target"]

    def source_column(self, role: str) -> str:
        return self._task.output(role, self._threshold is None)[0]

    def models_are_identical(self) -> bool:
        return are_identical(self.record, self._task)

    def _check_decides(self) -> None:
        task, threshold = self._task.task, self._threshold
        if task not in _CLASS_TASKS and (task is not Task.REGRESSION or threshold is None):
            raise ParameterError(
                f"{self.name} needs classes, or quantities and a `threshold`. This is {task}."
            )
        if threshold is not None and task is Task.MULTICLASS:
            raise ParameterError(
                "A threshold decides between two classes, and this task has more. Remove it."
            )
        for role in self.record.roles:
            kind = self._task.output(role, threshold is None)[1]
            if threshold is not None and kind is PredictionKind.CLASS_INDEX:
                raise ParameterError(f"A threshold needs probabilities, but the {role} gives only labels.")
            if threshold is not None and kind is PredictionKind.PROBABILITY and not 0 <= threshold <= 1:
                raise ParameterError(f"The threshold is {threshold:g}, and the {role} gives probabilities.")
            if threshold is None and kind is PredictionKind.RANK_SCORE and task is not Task.MULTICLASS:
                raise ParameterError(f"The {role} gives scores of an unknown kind. Set `threshold`.")

    def _decisions(self, rows: pa.RecordBatch, role: str) -> np.ndarray:
        """(rows, labels) of class indices, and NaN where an output is not finite."""
        column, kind = self._task.output(role, self._threshold is None)
        outputs = to_matrix(rows[column])
        if kind is PredictionKind.CLASS_INDEX:
            decisions = outputs
        elif outputs.shape[1] > 1 and self._task.task is Task.MULTICLASS:
            decisions = outputs.argmax(axis=1)[:, None]
        else:
            outputs_of = outputs[:, -1:] if self._task.task is Task.BINARY else outputs
            cut = 0.5 if self._threshold is None else self._threshold
            is_margin = kind is PredictionKind.MARGIN
            decisions = outputs_of > (np.log(cut) - np.log1p(-cut) if is_margin else cut)
        return np.where(np.isfinite(outputs).all(axis=1, keepdims=True), decisions, np.nan)

    def terms(self, rows: pa.RecordBatch, role: str) -> np.ndarray:
        return np.where(self.weights(rows, role) > 0, self._values(rows, role), 0.0)[None]

    def _values(self, rows: pa.RecordBatch, role: str) -> np.ndarray:
        raise NotImplementedError


class ScoresAtThreshold(SummedMeasure):
    """A metric of labels, where the models give scores on a scale of their own, such as points."""

    def __init__(
        self, metric: DecisionMetric, record: ScoresFile, task: TabularTask, threshold: float
    ) -> None:
        super().__init__(metric, record, task)
        self._threshold = threshold

    def _source(self, role: str) -> tuple[str, PredictionKind]:
        return f"{role}_prediction", PredictionKind.CLASS_INDEX

    def _output(self, read: Callable[[str], np.ndarray], role: str, truth: Truth) -> np.ndarray:
        scores = super()._output(read, role, truth)
        return np.where(np.isnan(scores), np.nan, scores > self._threshold)


class FlipRate(DecisionMeasure):
    """The share of rows that the candidate decides otherwise than the baseline, for better or worse."""

    name = "flip_rate"
    is_a_difference = True

    def __init__(self, record: ScoresFile, task: TabularTask, config: Config) -> None:
        super().__init__(record, task, config)
        if BASELINE not in record.roles:
            raise ParameterError("flip_rate compares two models, and there is no baseline.")
        self._check_decides()

    def _values(self, rows: pa.RecordBatch, role: str) -> np.ndarray:
        own = self._decisions(rows, role)
        if role != CANDIDATE:
            return 0 * own[:, 0]
        return (own != self._decisions(rows, BASELINE)).any(axis=1) + 0 * own[:, 0]


class PositiveRate(DecisionMeasure):
    """Its gap between groups is their demographic parity."""

    name = "positive_rate"

    def __init__(self, record: ScoresFile, task: TabularTask, config: Config) -> None:
        super().__init__(record, task, config)
        if self._task.task is Task.MULTICLASS:
            raise ParameterError("positive_rate needs two classes, and this task has more.")
        self._check_decides()

    def _values(self, rows: pa.RecordBatch, role: str) -> np.ndarray:
        return self._decisions(rows, role).mean(axis=1)


class Cost(DecisionMeasure):
    """The mean cost of a row, by `costs`."""

    name = "cost"
    is_plain_mean = False

    def __init__(self, record: ScoresFile, task: TabularTask, config: Config) -> None:
        super().__init__(record, task, config)
        self._costs: Mapping[str, Any] = config.costs or {}
        self.counts_decisions = False  # a step is as large as a cost, not as 1
        if self._task.task in _CLASS_TASKS:
            self._check_decides()
            self._table = _cost_table(self._costs, self._task.classes or (0, 1), self._task.task)
            return
        widths = {width_of(record.schema.field(self.source_column(role)).type) for role in record.roles}
        if self._task.task is Task.RANKING or widths != {width_of(record.schema.field("target").type)}:
            raise ParameterError(f"cost needs one prediction for each target, and this is {self._task.task}.")
        if set(self._costs) - {"over", "under"} or any(isinstance(c, Mapping) for c in self._costs.values()):
            raise ParameterError(
                "Quantities cost by each unit of error, as in costs = {over = 1, under = 3}."
            )

    def _values(self, rows: pa.RecordBatch, role: str) -> np.ndarray:
        targets = to_matrix(rows["target"])
        if self._task.task not in _CLASS_TASKS:
            errors = to_matrix(rows[self.source_column(role)]) - targets
            over, under = (self._costs.get(side, 0.0) for side in ("over", "under"))
            return (np.abs(errors) * np.where(errors > 0, over, under)).sum(axis=1)
        decisions = self._decisions(rows, role)
        chosen = np.minimum(np.nan_to_num(decisions), len(self._table)).astype(np.intp)
        if self._task.task is Task.MULTICLASS:
            costs = self._table[targets.astype(np.intp), chosen]
        else:  # a target may be a share
            costs = (1 - targets) * self._table[0, chosen] + targets * self._table[1, chosen]
        return (costs + 0 * decisions).sum(axis=1)


def _cost_table(costs: Mapping[str, Any], classes: Any, task: Task) -> np.ndarray:
    """(actual, decided). The last column is for a label that no target has, and costs a row's most."""
    table, lookup = np.zeros((len(classes), len(classes) + 1)), Lookup(classes)

    def position(label: str) -> int:
        if (at := lookup.find(label)) is None:
            known = [*map(str, classes), *(_OUTCOMES if task is not Task.MULTICLASS else ())]
            raise ParameterError(
                f"`costs` names {label!r}, which is no class or outcome. {suggest(label, known)}"
            )
        return at

    for key, value in costs.items():
        if isinstance(value, Mapping):
            for decided, cost in value.items():
                table[position(key), position(decided)] = cost
        elif key in _OUTCOMES and task is not Task.MULTICLASS:
            table[_OUTCOMES[key]] = value
        else:  # any mistake on a row of that class
            table[position(key), np.arange(len(classes) + 1) != position(key)] = value
    table[:, -1] = table.max(axis=1)
    return table
