"""The library's metrics, measured on a tabular run's saved rows."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.errors import DataError, ParameterError
from boostgate.metrics.builtin import BuiltinMetric
from boostgate.metrics.classification import F1, Accuracy, Precision, Recall
from boostgate.metrics.regression import MAE, Pinball
from boostgate.metrics.summed import SummedMetric
from boostgate.metrics.truth import Truth, read_truth
from boostgate.predictions import PredictionKind, Predictions
from boostgate.replay.columns import to_matrix, width_of
from boostgate.replay.judge.bands import as_numbers
from boostgate.replay.judge.intervals import Estimate
from boostgate.replay.judge.jackknife import Grouping, picked
from boostgate.replay.judge.means import TermBlock, estimate_means
from boostgate.replay.judge.measures import BLOCK_CELLS, MeanMeasure, Measure
from boostgate.replay.scores import CONTEXT, ROLES, ScoresFile
from boostgate.replay.suites.tabular.curves import estimate_curves
from boostgate.replay.suites.tabular.task import TabularTask, Task

_SUPPLY_PROBABILITIES = (
    "Give a model that returns them (for scikit-learn in MLflow, pyfunc_predict_fn='predict_proba'), "
    'or judge it by accuracy or f1. If its outputs are probabilities, set prediction_kind = "probability".'
)


def are_identical(record: ScoresFile, task: TabularTask) -> bool:
    """Whether both models give the same numbers in every row. Labels alone may agree by chance."""
    kinds = set(task.kinds.values())
    if len(record.roles) < 2 or len(kinds) > 1 or PredictionKind.CLASS_INDEX in kinds:
        return False
    pairs = ([task.output(role, of_labels)[0] for role in ROLES] for of_labels in (False, True))
    return all(chunk[0].equals(chunk[1]) for pair in pairs for chunk in record.chunks(pair))


class _LibraryMeasure(Measure):
    """One of the library's metrics, on a tabular run."""

    def __init__(self, metric: Any, record: ScoresFile, task: TabularTask) -> None:
        self._metric, self.record, self._task = metric, record, task
        self.name, self.higher_is_better = metric.name, metric.higher_is_better
        self.keeps_rows = not isinstance(metric, SummedMetric)
        self._caveat: str | None = None
        for role in record.roles:
            self._check(metric, role)

    def source_column(self, role: str) -> str:
        return self._source(role)[0]

    def _source(self, role: str) -> tuple[str, PredictionKind]:
        """A metric of quantities gets what it would get in a regression: what the model serves."""
        of_values = self._metric.expected_prediction_kind is PredictionKind.VALUE
        task = self._task
        column, kind = task.output(
            role, of_values or PredictionKind.CLASS_INDEX in self._metric.accepted_kinds
        )
        classes = task.classes or (0, 1)
        are_indices = list(classes) == list(range(len(classes)))
        if of_values and task.task_from == "criteria" and not (are_indices or isinstance(classes[-1], str)):
            raise ParameterError(
                f"{self.name} would take the classes for numbers. Set `task`, or judge it apart."
            )
        return column, PredictionKind.VALUE if of_values and are_indices and kind == "class_index" else kind

    def models_are_identical(self) -> bool:
        return are_identical(self.record, self._task)

    def why_undefined(self) -> str:
        return self._caveat or f"it has no value when {self._metric.undefined_when}"

    def harms(self, rows: pa.RecordBatch) -> np.ndarray:
        """By the saved loss, as this metric has no term for a row."""
        weights = np.asarray(rows["weight"]) if self._task.weight else np.ones(len(rows))
        harms = np.subtract(*(as_numbers(rows[f"{role}_loss"]) for role in ROLES))
        if np.isnan(harms).all() and self._task.task is Task.BINARY:  # scores on an unknown scale
            ranks = (as_numbers(pc.rank(rows[f"{role}_prediction"], tiebreaker="min")) for role in ROLES)
            harms = np.subtract(*ranks) * (np.mean(rows["target"]) - np.asarray(rows["target"]))
        return np.where(weights > 0, harms * weights, np.nan)

    def _check(self, metric: BuiltinMetric, role: str) -> None:
        kind = self._source(role)[1]
        if (
            kind not in metric.accepted_kinds
            and metric.expected_prediction_kind is PredictionKind.PROBABILITY
        ):
            gives = {"class_index": "labels", "rank_score": "scores of an unknown kind"}.get(kind, f"{kind}s")
            raise ParameterError(
                f"Metric {self.name!r} needs probabilities, but the {role} gives {gives}. "
                + _SUPPLY_PROBABILITIES
            )
        widths = [
            width_of(self.record.schema.field(name).type) for name in (self.source_column(role), "target")
        ]
        try:
            metric.check_scorable(kind, widths[0], self._task.group is not None, widths[1])
        except ParameterError as error:
            hint = " To pick one of its columns, set `output`." if widths[0] > widths[1] else ""
            raise ParameterError(
                f"The {role} can't be judged on this {self._task.task} task. {error}{hint}"
            ) from None

    def _truth(self, read: Callable[[str], np.ndarray], first_row: int = 0, groups: Any = None) -> Truth:
        truth = read_truth(self.name, read("target"), read("weight") if self._task.weight else None, groups)
        truth.first_row = first_row
        self._metric.check_targets(truth)
        self._caveat = self._caveat or self._metric.caveat(truth)
        return truth

    def _output(self, read: Callable[[str], np.ndarray], role: str, truth: Truth) -> np.ndarray:
        """An infinite prediction is as broken as NaN, even where the metric could rank or clip it."""
        matrix = read(self.source_column(role))
        if not (finite := np.isfinite(matrix)).all():
            matrix = np.where(finite.all(axis=1, keepdims=True), matrix, np.nan)
        return self._metric.checked_output(Predictions(self._source(role)[1], matrix), truth)


class SummedMeasure(_LibraryMeasure, MeanMeasure):
    def __init__(self, metric: SummedMetric, record: ScoresFile, task: TabularTask) -> None:
        super().__init__(metric, record, task)
        self.other_columns = ["target", "weight"] if task.weight else ["target"]
        self.counts_decisions = isinstance(metric, Accuracy | F1)
        self.is_plain_mean = isinstance(metric, Accuracy)
        # Whether a row's own few terms say how much better one model is there.
        self._is_local = task.task is not Task.MULTICLASS or not isinstance(metric, F1 | Precision | Recall)
        self.block_rows = BLOCK_CELLS // len(task.classes or (0, 1))
        self.usual_tail = 0.5 if isinstance(metric, MAE | Pinball) else 1.0
        self._origin: np.ndarray | None = None

    def terms(self, rows: pa.RecordBatch, role: str) -> np.ndarray:
        def read(name: str) -> np.ndarray:
            return to_matrix(rows[name])

        truth = self._truth(read, rows["row"][0].as_py())
        self._origin = truth.origin = truth.origin if self._origin is None else self._origin
        terms = self._metric.row_terms(
            self._source(role)[1], self._output(read, role, truth), truth, slice(None)
        )
        if truth.kept is None:
            return terms
        padded = np.zeros((len(terms), len(rows)))
        padded[:, truth.kept] = terms
        return padded

    def harms(self, rows: pa.RecordBatch) -> np.ndarray:
        return MeanMeasure.harms(self, rows) if self._is_local else _LibraryMeasure.harms(self, rows)

    def combine(self, means: np.ndarray) -> Any:
        return self._metric.from_means(means) * (np.nan if self._caveat else 1)


class CurveMeasure(_LibraryMeasure):
    def estimates(self, grouping: Grouping) -> list[Estimate]:
        read = self.record.matrix
        truth = self._truth(read)
        models = [
            (self._source(role)[1], partial(self._output, read, role, truth)) for role in self.record.roles
        ]
        return estimate_curves(self._metric, models, truth, grouping)


class RankingMeasure(_LibraryMeasure):
    """A mean over queries."""

    _is_blind = False

    def why_blind(self) -> str | None:
        return "no query has rows of different relevance" if self._is_blind else None

    def can_slice_by(self, column: str) -> bool:
        """Queries are scored whole, so the column must not vary within one."""
        with contextlib.closing(self.record.codes(column)) as codes:
            values, queries = codes.whole(), self._query_codes()
        of_query = np.empty(queries.max() + 1, np.int32)
        of_query[queries] = values
        return bool((of_query[queries] == values).all())

    def _query_codes(self) -> np.ndarray:
        with contextlib.closing(self.record.codes(f"{CONTEXT}{self._task.group}")) as ids:
            return ids.whole()

    def estimates(self, grouping: Grouping) -> list[Estimate]:
        read = self.record.matrix
        truth = self._truth(read, groups=self._query_codes())
        order, bounds, weights, gains, _ = self._metric.queries(truth)
        self._is_blind = bool((np.repeat(gains[bounds[:-1]], np.diff(bounds)) == gains).all())
        codes = [picked(picked(each, truth.kept), order) for each in grouping.whole()]
        for what, each in zip(("slice", "cluster"), codes, strict=True):
            if each is not None and (np.repeat(each[bounds[:-1]], np.diff(bounds)) != each).any():
                raise DataError(
                    f"{self.name} scores whole queries, so a {what} column must not vary within one."
                )
        terms = [
            self._metric.query_values(self._output(read, role, truth), truth, 1)[None]
            for role in self.record.roles
        ]
        levels, units = (picked(each, bounds[:-1]) for each in codes)
        block = TermBlock(levels, units, [weights] * len(terms), terms, np.diff(bounds))
        return estimate_means(lambda: [block], grouping, is_plain_mean=False)
