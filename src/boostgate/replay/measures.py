"""A metric or a suite's score, measured on saved rows."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

import numpy as np

from boostgate.errors import DataError, ParameterError
from boostgate.metrics.builtin import BuiltinMetric
from boostgate.metrics.classification import F1, Accuracy
from boostgate.metrics.curves import CurveMetric
from boostgate.metrics.ranking import RankingMetric
from boostgate.metrics.summed import SummedMetric
from boostgate.metrics.truth import Truth, read_truth
from boostgate.predictions import PredictionKind, Predictions
from boostgate.replay.rubric import CONTEXT, Reading
from boostgate.replay.scores import Record
from boostgate.replay.statistics.curves import estimate_curves
from boostgate.replay.statistics.grouping import Codes, Grouping, picked
from boostgate.replay.statistics.intervals import Estimate
from boostgate.replay.statistics.means import Block, estimate_means
from boostgate.replay.suites.matrices import to_matrix, width_of

_BLOCK_CELLS = 1 << 20
_SUPPLY_PROBABILITIES = (
    "Log the model so that it returns them (for scikit-learn, pyfunc_predict_fn='predict_proba'), "
    'or judge it by accuracy or f1. If its outputs are probabilities, set prediction_kind = "probability".'
)


class Measure(Protocol):
    name: str
    higher_is_better: bool

    def estimates(self, grouping: Grouping) -> list[Estimate]:
        """One for each level of the grouping."""

    def source_column(self, role: str) -> str:
        """The saved column that a model's value comes from."""

    def why_undefined(self) -> str:
        """What leaves it without a value, given that every output is finite."""


def measure_of(name: str, record: Record) -> Measure:
    reading = record.rubric.reading
    return SuiteScore(name, record) if reading is None else TabularMetric(name, record, reading)


class SuiteScore:
    """The mean of a column. Null rows are left out."""

    def __init__(self, name: str, record: Record) -> None:
        self.name, self._record = name, record
        self.higher_is_better = record.rubric.scores[name]

    def estimates(self, grouping: Grouping) -> list[Estimate]:
        return estimate_means(partial(self._blocks, grouping), grouping)

    def source_column(self, role: str) -> str:
        return f"{role}_{self.name}"

    def why_undefined(self) -> str:
        return "every row is left out of it"

    def _blocks(self, grouping: Grouping) -> Iterator[Block]:
        chunks = self._record.chunks([self.source_column(role) for role in self._record.roles])
        for chunk, (levels, units) in zip(chunks, grouping.chunks(), strict=False):
            weights = [np.asarray(column.is_valid(), np.float64) for column in chunk.columns]
            yield Block(
                levels, units, weights, [np.asarray(column.fill_null(0))[None] for column in chunk.columns]
            )


class TabularMetric:
    """One of the library's metrics. Only curves and ranking hold all rows at once."""

    def __init__(self, name: str, record: Record, reading: Reading) -> None:
        metric = reading.metric(name)
        assert isinstance(metric, BuiltinMetric)
        self._metric, self._record, self._reading = metric, record, reading
        self.name, self.higher_is_better = metric.name, metric.higher_is_better
        self._truth_columns = ["target", "weight"] if reading.weight else ["target"]
        self._caveat: str | None = None
        for role in record.roles:
            self._check(role)

    @property
    def keeps_rows(self) -> bool:
        return not isinstance(self._metric, SummedMetric)

    def source_column(self, role: str) -> str:
        return f"{role}_prediction"

    def why_undefined(self) -> str:
        return self._caveat or f"it has no value when {self._metric._undefined_when}"

    def estimates(self, grouping: Grouping) -> list[Estimate]:
        metric = self._metric
        if isinstance(metric, CurveMetric):
            truth = self._truth(self._whole, 0)
            models = [
                (self._reading.kinds[role], partial(self._whole_output, role, truth))
                for role in self._record.roles
            ]
            return estimate_curves(metric, models, truth, grouping)
        if isinstance(metric, RankingMetric):
            block = self._queries(metric, grouping)
            return estimate_means(lambda: [block], grouping, may_be_binary=False)
        assert isinstance(metric, SummedMetric)
        found = estimate_means(
            partial(self._blocks, metric, grouping),
            grouping,
            metric._from_means,
            of_decisions=isinstance(metric, Accuracy | F1),
            may_be_binary=isinstance(metric, Accuracy),
        )
        return (
            [dataclasses.replace(e, candidate=np.nan, baseline=np.nan) for e in found]
            if self._caveat
            else found
        )

    def _check(self, role: str) -> None:
        kind, metric, schema = self._reading.kinds[role], self._metric, self._record.schema
        if (
            kind not in metric.accepted_kinds
            and metric.expected_prediction_kind is PredictionKind.PROBABILITY
        ):
            gives = {"class_index": "labels", "rank_score": "scores of an unknown kind"}.get(kind, f"{kind}s")
            raise ParameterError(
                f"Metric {self.name!r} needs probabilities, but the {role} gives {gives}. "
                + _SUPPLY_PROBABILITIES
            )
        widths = [width_of(schema.field(name).type) for name in (self.source_column(role), "target")]
        try:
            metric._check(kind, widths[0], self._reading.group is not None, widths[1])
        except ParameterError as error:
            raise ParameterError(
                f"The {role} can't be judged on this {self._reading.task} task. {error}"
            ) from None

    def _truth(
        self, read: Callable[[str], np.ndarray], first_row: int, groups: np.ndarray | None = None
    ) -> Truth:
        truth = read_truth(
            self.name, read("target"), read("weight") if self._reading.weight else None, groups
        )
        truth.first_row = first_row
        self._metric._check_targets(truth)
        self._caveat = self._caveat or self._metric._caveat(truth)
        return truth

    def _output(self, role: str, matrix: np.ndarray, truth: Truth) -> np.ndarray:
        """An infinite prediction is as broken as NaN, even where the metric could rank or clip it."""
        if not (finite := np.isfinite(matrix)).all():
            matrix = np.where(finite.all(axis=1, keepdims=True), matrix, np.nan)
        return self._metric._output(Predictions(self._reading.kinds[role], matrix), truth)

    def _whole(self, name: str) -> np.ndarray:
        matrix = np.empty((self._record.n_rows, width_of(self._record.schema.field(name).type)))
        start = 0
        for chunk in self._record.chunks([name]):
            matrix[start : start + len(chunk)] = to_matrix(chunk.column(0))
            start += len(chunk)
        return matrix

    def _whole_output(self, role: str, truth: Truth) -> np.ndarray:
        return self._output(role, self._whole(self.source_column(role)), truth)

    def _blocks(self, metric: SummedMetric, grouping: Grouping) -> Iterator[Block]:
        roles, kinds = self._record.roles, self._reading.kinds
        chunks = self._record.chunks([*self._truth_columns, *map(self.source_column, roles)])
        size = _BLOCK_CELLS // len(self._reading.classes or (0, 1))
        origin, first_row = None, 0
        for chunk, codes in zip(chunks, grouping.chunks(), strict=False):
            matrices = {name: to_matrix(chunk[name]) for name in chunk.schema.names}
            truth = self._truth(matrices.__getitem__, first_row)
            first_row += len(chunk)
            if truth.n_rows:
                origin = truth.origin = truth.origin if origin is None else origin
            levels, units = (picked(each, truth.kept) for each in codes)
            outputs = {role: self._output(role, matrices[self.source_column(role)], truth) for role in roles}
            for rows in (slice(start, start + size) for start in range(0, truth.n_rows, size)):
                terms = [metric._terms(kinds[role], outputs[role], truth, rows) for role in roles]
                yield Block(
                    picked(levels, rows), picked(units, rows), [truth.row_weights()[rows]] * len(roles), terms
                )

    def _queries(self, metric: RankingMetric, grouping: Grouping) -> Block:
        ids = Codes(chunk.column(0) for chunk in self._record.chunks([f"{CONTEXT}{self._reading.group}"]))
        truth = self._truth(self._whole, 0, ids.whole())
        ids.close()
        order, bounds, weights, _, _ = metric._queries(truth)
        codes = [picked(picked(each, truth.kept), order) for each in grouping.whole()]
        for role, each in zip(("slice", "cluster"), codes, strict=True):
            if each is not None and (np.repeat(each[bounds[:-1]], np.diff(bounds)) != each).any():
                raise DataError(
                    f"{self.name} scores whole queries, so a {role} column must not vary within one."
                )
        terms = [
            metric._query_values(self._whole_output(role, truth), truth, 1)[None]
            for role in self._record.roles
        ]
        levels, units = (picked(each, bounds[:-1]) for each in codes)
        return Block(levels, units, [weights] * len(terms), terms, np.diff(bounds))
