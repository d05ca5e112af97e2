"""A tabular run's rows as they are saved: encoded targets, predictions, and each row's loss."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from boostgate import metrics
from boostgate.errors import BoostgateError
from boostgate.metrics.ranking import RankingMetric
from boostgate.metrics.summed import SummedMetric
from boostgate.metrics.truth import read_truth
from boostgate.replay.rubric import CONTEXT, Reading
from boostgate.replay.statistics.grouping import Codes
from boostgate.replay.suites.base import Rows
from boostgate.replay.suites.matrices import from_matrix
from boostgate.replay.suites.tabular.coders import Coder


def finished_rows(rows: Rows, reading: Reading, coders: Mapping[str, Coder]) -> Iterator[pa.RecordBatch]:
    metric = reading.metric()
    query_losses = _query_losses(metric, rows, reading, coders) if isinstance(metric, RankingMetric) else None
    start = 0
    for batch in rows():
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        targets = coders["label"](batch.column("label"))
        if reading.classes is None:
            del columns["label"]
        columns["target"] = from_matrix(targets)
        for role in reading.kinds:
            output = coders[role](columns.pop(f"{role}_output"))
            columns[f"{role}_prediction"] = from_matrix(output)
            if query_losses is None:
                columns[f"{role}_loss"] = _row_losses(metric, reading, role, output, targets)
            else:
                first_rows, losses = query_losses
                columns[f"{role}_loss"] = _scattered(first_rows, losses[role], start, len(batch))
        start += len(batch)
        yield pa.record_batch(columns)


def _row_losses(
    metric: metrics.Metric, reading: Reading, role: str, output: np.ndarray, targets: np.ndarray
) -> pa.Array:
    """The default metric's term, lower being better. Null where that metric doesn't apply."""
    try:
        truth = read_truth(metric.name, targets)
        metric._check(reading.kinds[role], output.shape[1], False, truth.n_targets)
        if isinstance(metric, SummedMetric):
            metric._check_targets(truth)
            term = metric._terms(reading.kinds[role], output, truth, slice(None))[0]
            return pa.array(1 - term if metric.higher_is_better else term)
    except BoostgateError:
        pass
    return pa.nulls(len(output), pa.float64())


def _query_losses(
    metric: RankingMetric, rows: Rows, reading: Reading, coders: Mapping[str, Coder]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Each query's first row, which is where its loss is saved, and by role 1 minus its score."""

    def whole(name: str, coder: Coder) -> np.ndarray:
        return np.concatenate([coder(batch.column(name)) for batch in rows()])

    with contextlib.closing(Codes(batch.column(f"{CONTEXT}{reading.group}") for batch in rows())) as ids:
        truth = metric._truth(whole("label", coders["label"]), None, ids.whole())
    queries = metric._queries(truth)
    first_rows = queries.bounds[:-1] if queries.order is None else queries.order[queries.bounds[:-1]]
    order = np.argsort(first_rows)
    losses = {}
    for role, kind in reading.kinds.items():
        output = whole(f"{role}_output", coders[role])
        metric._check(kind, output.shape[1], True, truth.n_targets)
        losses[role] = 1 - metric._query_values(output, truth, 1)[order]
        del output
    return first_rows[order], losses


def _scattered(rows: np.ndarray, values: np.ndarray, start: int, n_rows: int) -> pa.Array:
    """The values of the ascending `rows` that lie in this batch, and null elsewhere."""
    within = slice(*rows.searchsorted([start, start + n_rows]))
    column, is_null = np.zeros(n_rows), np.ones(n_rows, bool)
    column[rows[within] - start], is_null[rows[within] - start] = values[within], False
    return pa.array(column, mask=is_null)
