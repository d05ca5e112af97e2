"""A tabular run's rows as they are saved: encoded targets, predictions, and each row's loss."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from boostgate import metrics
from boostgate.errors import BoostgateError
from boostgate.metrics.ranking import RankingMetric
from boostgate.metrics.summed import SummedMetric
from boostgate.metrics.truth import read_truth
from boostgate.replay.rubric import CONTEXT, Reading
from boostgate.replay.suites.base import Rows
from boostgate.replay.suites.matrices import from_matrix
from boostgate.replay.suites.tabular.coders import Coder


def finished_rows(rows: Rows, reading: Reading, coders: Mapping[str, Coder]) -> Iterator[pa.RecordBatch]:
    metric = reading.metric()
    query_losses = _query_losses(metric, rows, reading, coders) if isinstance(metric, RankingMetric) else None
    start = 0
    for batch in rows():
        columns = {
            name: batch.column(name)
            for name in batch.schema.names
            if not name.endswith("_output") or name.startswith(CONTEXT)
        }
        targets = coders["label"](batch.column("label"))
        if reading.classes is None:
            del columns["label"]
        columns["target"] = from_matrix(targets)
        for role in reading.kinds:
            output = coders[role](batch.column(f"{role}_output"))
            columns[f"{role}_prediction"] = from_matrix(output)
            if query_losses is None:
                columns[f"{role}_loss"] = _row_losses(metric, reading, role, output, targets)
            else:
                columns[f"{role}_loss"] = query_losses[role][start : start + len(batch)]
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
) -> dict[str, pa.Array]:
    """1 minus each query's score, on the query's first row."""

    def whole(name: str, coder: Coder) -> np.ndarray:
        return np.concatenate([coder(batch.column(name)) for batch in rows()])

    ids = pa.chunked_array(
        [batch.column(f"{CONTEXT}{reading.group}") for batch in rows()]
    ).dictionary_encode()
    truth = metric._truth(
        whole("label", coders["label"]), None, np.concatenate([c.indices for c in ids.chunks])
    )
    queries = metric._queries(truth)
    first_rows = queries.bounds[:-1] if queries.order is None else queries.order[queries.bounds[:-1]]
    is_first = np.zeros(truth.n_rows, bool)
    is_first[first_rows] = True
    losses = {}
    for role, kind in reading.kinds.items():
        output = whole(f"{role}_output", coders[role])
        metric._check(kind, output.shape[1], True, truth.n_targets)
        values = np.zeros(truth.n_rows)
        values[first_rows] = 1 - metric._query_values(output, truth, 1)
        losses[role] = pa.array(values, mask=~is_first)
    return losses
