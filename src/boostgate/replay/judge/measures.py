"""A metric or a suite's score, measured on saved rows."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.errors import DataError, ParameterError
from boostgate.metrics.builtin import BuiltinMetric
from boostgate.metrics.classification import F1, Accuracy, Precision, Recall
from boostgate.metrics.regression import MAE, Pinball
from boostgate.metrics.summed import SummedMetric
from boostgate.metrics.truth import Truth, read_truth
from boostgate.predictions import PredictionKind, Predictions
from boostgate.replay.columns import to_matrix, width_of
from boostgate.replay.judge.curves import estimate_curves
from boostgate.replay.judge.intervals import Estimate
from boostgate.replay.judge.jackknife import Grouping, picked
from boostgate.replay.judge.means import TermBlock, estimate_means
from boostgate.replay.scores import CONTEXT, ScoresFile, TabularTask

_BLOCK_CELLS = 1 << 20
_SUPPLY_PROBABILITIES = (
    "Give a model that returns them (for scikit-learn in MLflow, pyfunc_predict_fn='predict_proba'), "
    'or judge it by accuracy or f1. If its outputs are probabilities, set prediction_kind = "probability".'
)


class Measure(ABC):
    name: str
    higher_is_better: bool
    record: ScoresFile
    keeps_rows = False  # whether it holds all rows in memory at once
    is_of_rows = True  # any part of the rows has a value of its own, so slices can be judged by it
    detail: str | None = None  # to show beside its value; set by `estimates`

    @abstractmethod
    def estimates(self, grouping: Grouping) -> list[Estimate]:
        """One for each level of the grouping."""

    @abstractmethod
    def source_column(self, role: str) -> str:
        """The saved column that a model's value comes from."""

    def why_undefined(self) -> str:
        """What leaves it without a value, given that every output is finite."""
        return "every row is left out of it"

    def why_blind(self) -> str | None:
        """Why any model would get the same value on these rows, if so. Asked after `estimates`."""
        return self.record.rubric.blind.get(self.name)


class MeanMeasure(Measure):
    """Declares each row's terms and how their weighted means combine. Intervals and slices follow from that.

    A ratio has two terms. A gap between groups has a value and a count for each group, 0 outside it.
    A measure of both models together reads both in the candidate's terms, and gives zeros for the baseline's.
    """

    other_columns: Sequence[str] = ()  # what it reads besides "row" and the models' source columns
    counts_decisions = False  # the terms count right and wrong decisions, so the value moves in steps
    is_plain_mean = True  # if all terms are then 0 or 1, it gets the interval of a proportion
    usual_tail = 1.0  # the largest term to expect of normal errors, against that of their squares
    is_local = True  # a row's own few terms say how much better one model is there
    block_rows = _BLOCK_CELLS  # fewer where a row has many terms

    @abstractmethod
    def terms(self, rows: pa.RecordBatch, role: str) -> np.ndarray:
        """(terms, rows), finite wherever the weight is 0."""

    def weights(self, rows: pa.RecordBatch, role: str) -> np.ndarray:
        """0 leaves a row out."""
        return np.asarray(rows["weight"]) if "weight" in self.other_columns else np.ones(len(rows))

    def combine(self, means: np.ndarray) -> Any:
        """The value, along axis 0. Complex input must work, as that is how it is differentiated."""
        return means[0]

    def estimates(self, grouping: Grouping) -> list[Estimate]:
        blocks = partial(self._blocks, grouping)
        return estimate_means(
            blocks, grouping, self.combine, self.counts_decisions, self.is_plain_mean, self.usual_tail
        )

    def _blocks(self, grouping: Grouping) -> Iterator[TermBlock]:
        roles, first_row = self.record.roles, 0
        chunks = self.record.chunks([*self.other_columns, *map(self.source_column, roles)])
        for chunk, (levels, units) in zip(chunks, grouping.chunks(), strict=False):
            chunk = chunk.append_column("row", pa.array(np.arange(first_row, first_row + len(chunk))))
            first_row += len(chunk)
            for start in range(0, len(chunk), self.block_rows):
                span = slice(start, start + self.block_rows)
                weights = [self.weights(chunk[span], role) for role in roles]
                if any(each.any() for each in weights):
                    terms = [self.terms(chunk[span], role) for role in roles]
                    yield TermBlock(picked(levels, span), picked(units, span), weights, terms)


class SuiteScore(MeanMeasure):
    """The mean of a column. Null rows are left out."""

    def __init__(self, name: str, record: ScoresFile) -> None:
        self.name, self.record, self.higher_is_better = name, record, record.rubric.scores[name]

    def source_column(self, role: str) -> str:
        return f"{role}_{self.name}"

    def terms(self, rows: pa.RecordBatch, role: str) -> np.ndarray:
        return np.asarray(rows[self.source_column(role)].fill_null(0))[None]

    def weights(self, rows: pa.RecordBatch, role: str) -> np.ndarray:
        return np.asarray(rows[self.source_column(role)].is_valid(), np.float64)


class _LibraryMeasure(Measure):
    """One of the library's metrics, on a tabular run."""

    def __init__(self, metric: Any, record: ScoresFile, task: TabularTask) -> None:
        self._metric, self.record, self._task = metric, record, task
        self.name, self.higher_is_better = metric.name, metric.higher_is_better
        self.keeps_rows = not isinstance(metric, SummedMetric)
        self._caveat: str | None = None
        for role in record.roles:
            self.check_scorable(metric, role)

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

    def why_undefined(self) -> str:
        return self._caveat or f"it has no value when {self._metric._undefined_when}"

    def check_scorable(self, metric: BuiltinMetric, role: str) -> None:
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
            cure = " To pick one of its columns, set `output`." if widths[0] > widths[1] else ""
            raise ParameterError(
                f"The {role} can't be judged on this {self._task.task} task. {error}{cure}"
            ) from None

    def _truth(self, read: Callable[[str], np.ndarray], first_row: int = 0, groups: Any = None) -> Truth:
        truth = read_truth(self.name, read("target"), read("weight") if self._task.weight else None, groups)
        truth.first_row = first_row
        self._metric._check_targets(truth)
        self._caveat = self._caveat or self._metric._caveat(truth)
        return truth

    def _output(self, read: Callable[[str], np.ndarray], role: str, truth: Truth) -> np.ndarray:
        """An infinite prediction is as broken as NaN, even where the metric could rank or clip it."""
        matrix = read(self.source_column(role))
        if not (finite := np.isfinite(matrix)).all():
            matrix = np.where(finite.all(axis=1, keepdims=True), matrix, np.nan)
        return self._metric._output(Predictions(self._source(role)[1], matrix), truth)


class SummedMeasure(_LibraryMeasure, MeanMeasure):
    def __init__(self, metric: SummedMetric, record: ScoresFile, task: TabularTask) -> None:
        super().__init__(metric, record, task)
        self.other_columns = ["target", "weight"] if task.weight else ["target"]
        self.counts_decisions = isinstance(metric, Accuracy | F1)
        self.is_plain_mean = isinstance(metric, Accuracy)
        self.is_local = task.task != "multiclass" or not isinstance(metric, F1 | Precision | Recall)
        self.block_rows = _BLOCK_CELLS // len(task.classes or (0, 1))
        self.usual_tail = 0.5 if isinstance(metric, MAE | Pinball) else 1.0
        self._origin: np.ndarray | None = None

    def terms(self, rows: pa.RecordBatch, role: str) -> np.ndarray:
        def read(name: str) -> np.ndarray:
            return to_matrix(rows[name])

        truth = self._truth(read, rows["row"][0].as_py())
        self._origin = truth.origin = truth.origin if self._origin is None else self._origin
        terms = self._metric._terms(
            self._source(role)[1], self._output(read, role, truth), truth, slice(None)
        )
        if truth.kept is None:
            return terms
        padded = np.zeros((len(terms), len(rows)))
        padded[:, truth.kept] = terms
        return padded

    def combine(self, means: np.ndarray) -> Any:
        return self._metric._from_means(means) * (np.nan if self._caveat else 1)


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

    def estimates(self, grouping: Grouping) -> list[Estimate]:
        read = self.record.matrix
        with contextlib.closing(self.record.codes(f"{CONTEXT}{self._task.group}")) as ids:
            truth = self._truth(read, groups=ids.whole())
        order, bounds, weights, gains, _ = self._metric._queries(truth)
        self._is_blind = bool((np.repeat(gains[bounds[:-1]], np.diff(bounds)) == gains).all())
        codes = [picked(picked(each, truth.kept), order) for each in grouping.whole()]
        for what, each in zip(("slice", "cluster"), codes, strict=True):
            if each is not None and (np.repeat(each[bounds[:-1]], np.diff(bounds)) != each).any():
                raise DataError(
                    f"{self.name} scores whole queries, so a {what} column must not vary within one."
                )
        terms = [
            self._metric._query_values(self._output(read, role, truth), truth, 1)[None]
            for role in self.record.roles
        ]
        levels, units = (picked(each, bounds[:-1]) for each in codes)
        block = TermBlock(levels, units, [weights] * len(terms), terms, np.diff(bounds))
        return estimate_means(lambda: [block], grouping, is_plain_mean=False)
