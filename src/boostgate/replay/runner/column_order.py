"""Whether a baseline that takes unnamed columns got them in its own order.

In another order it looks worse than it is, and a poor candidate passes. A model says nothing of its order, so
the data must: if the order is wrong, some swap of two columns makes the baseline better. Every swap is tried
on a few rows, and the most promising are then tested on other rows.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from scipy.special import ndtri

from boostgate.data.messages import shown
from boostgate.errors import BoostgateError
from boostgate.replay.judge.bands import as_numbers
from boostgate.replay.runner.plan import ReplayPlan
from boostgate.replay.scores import BASELINE
from boostgate.replay.sources.base import SEED, CastError, ModelFailure, RunningModel
from boostgate.replay.sources.local import PythonObject

Swap = tuple[int, int]

_MOST_COLUMNS = 64  # whose 2,016 swaps take half a million predictions
_SEARCHED_ROWS, _TESTED_ROWS = 256, 4096
_N_TESTED = 3  # swaps
_FALSE_ALARMS = 0.01
_HINT = "List them in its order under baseline_features."


def doubted_order(plan: ReplayPlan, is_local: bool) -> str | None:
    """Why the baseline's columns may be out of order, if so. `is_local`: the models run on this machine."""
    model = plan.models[-1]
    if model.role != BASELINE or not model.info.is_positional or not plan.suite.has_row_losses:
        return None
    rows = _sample(plan)
    offered = plan.inputs(rows, model).schema
    numeric = [at for at, kind in enumerate(offered.types) if _is_number(kind)]
    unchecked = f"The baseline takes its columns by position, and their order could not be checked. {_HINT}"
    if len(numeric) < 2 or len(rows) < 4:
        return None
    if len(numeric) > _MOST_COLUMNS or not is_local:
        return unchecked
    # With the caller's frame, it would get that frame's values in place of the swapped ones.
    source = (
        dataclasses.replace(model.source, frame=None)
        if isinstance(model.source, PythonObject)
        else model.source
    )
    try:
        with contextlib.closing(source.start(model.params, plan.timeout)) as process:
            process.loaded.result()
            process.arrange(model.layout)
            swap = _better_swap(plan, process, rows, list(itertools.combinations(numeric, 2)))
    except (ModelFailure, CastError, BoostgateError, _NoLosses):
        return unchecked
    if swap is None:
        return None
    first, second = (shown(offered.names[at]) for at in swap)
    return (
        f"The baseline takes its columns by position, and is clearly better with {first} and {second} "
        f"swapped. {_HINT}"
    )


class _NoLosses(Exception):
    """The outputs are scores on an unknown scale."""


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)


def _sample(plan: ReplayPlan) -> pa.RecordBatch:
    """In random order, as a file may be sorted."""
    rng, share = np.random.default_rng(SEED), (_SEARCHED_ROWS + _TESTED_ROWS) / plan.data.n_rows
    parts = [batch.filter(rng.random(len(batch)) < share) for batch in plan.data.scan()]
    rows = pa.Table.from_batches(parts)
    return rows.take(rng.permutation(len(rows))).combine_chunks().to_batches()[0]


def _better_swap(
    plan: ReplayPlan, process: RunningModel, rows: pa.RecordBatch, swaps: Sequence[Swap]
) -> Swap | None:
    if len(swaps) > _N_TESTED:
        n_searched = min(_SEARCHED_ROWS, len(rows) // 2)
        scores = _gains(plan, process, rows[:n_searched], swaps)
        swaps, rows = [swaps[at] for at in np.argsort(-scores)[:_N_TESTED]], rows[n_searched:]
    scores = _gains(plan, process, rows, swaps)
    return swaps[int(scores.argmax())] if scores.max() > -ndtri(_FALSE_ALARMS / len(swaps)) else None


def _gains(
    plan: ReplayPlan, process: RunningModel, rows: pa.RecordBatch, swaps: Sequence[Swap]
) -> np.ndarray:
    """How much each swap lowers the loss, in standard errors."""
    losses = _losses(plan, process, rows, [(0, 0), *swaps])
    as_given, scores = next(losses), []
    if len(as_given) and np.isnan(as_given).all():
        raise _NoLosses
    for swapped in losses:
        gains = (as_given - swapped)[np.isfinite(as_given - swapped)]
        scores.append(
            gains.mean() / gains.std() * math.sqrt(len(gains)) if gains.any() and gains.std() else 0.0
        )
    return np.array(scores)


def _losses(
    plan: ReplayPlan, process: RunningModel, rows: pa.RecordBatch, swaps: Sequence[Swap]
) -> Iterator[np.ndarray]:
    """Each row's, under each swap. Many swaps share a call of the model."""
    model, suite = plan.models[-1], plan.suite
    inputs, shared = plan.inputs(rows, model), suite.saved_of_rows(plan.config, rows, 0)
    columns = [pa.array(as_numbers(each)) if _is_number(each.type) else each for each in inputs.columns]
    step = max(1, plan.batch_size // len(rows))
    for start in range(0, len(swaps), step):
        variants = []
        for first, second in swaps[start : start + step]:
            swapped = list(columns)
            swapped[first], swapped[second] = columns[second], columns[first]
            variants.append(pa.record_batch(swapped, inputs.schema.names))
        batch = pa.Table.from_batches(variants).combine_chunks().to_batches()[0]
        scores = suite.scored(batch, process.predict(batch, 0, SEED).result(), model.info)
        for at in range(0, len(batch), len(rows)):
            yield suite.row_losses(shared, scores[at : at + len(rows)], BASELINE)
