"""Counts the cuts below each value of a column: that is its bin in training, and its code in prediction.

A table over equal steps of the value says where to start, and mostly leaves one cut to compare with.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from boostgate.runtime.jit import bare_kernel, inline, inner, read_only

FEW_CUTS = 16  # up to here, comparing with every cut in vectors is fastest
_STEPS_PER_CUT = 4  # then most steps hold one cut at most, also where values are bell-shaped

# A value is in step `(value - low) * scale`, and `n_halvings` of binary search from its start find it.
_COLUMN = np.dtype(
    [
        *((name, "i8") for name in ("n_cuts", "first_cut", "first_step", "n_steps", "n_halvings")),
        *((name, "f8") for name in ("low", "scale")),
    ]
)


class CutIndex(NamedTuple):
    columns: np.ndarray
    cuts: np.ndarray  # each column's are padded with infinity, to a power of two
    step_starts: np.ndarray


def index_cuts(cuts: np.ndarray, starts: np.ndarray, n_cuts: np.ndarray) -> CutIndex:
    """Each column has `n_cuts` rising cuts from its start on, and at most 65,535."""
    columns = np.zeros(len(starts), _COLUMN)
    room, n_steps = np.maximum(1 << np.frexp(n_cuts)[1], 4), _STEPS_PER_CUT * n_cuts * (n_cuts > FEW_CUTS)
    columns["n_cuts"], columns["first_cut"] = n_cuts, np.cumsum(room) - room
    columns["n_steps"], columns["first_step"] = n_steps, np.cumsum(n_steps) - n_steps
    index = CutIndex(columns, np.full(room.sum(), np.inf), np.zeros(n_steps.sum(), np.uint16))
    _fill(index, read_only(cuts, np.float64), read_only(starts, np.int64))
    return index


@inline
def _step(value: float, low: float, scale: float, last: float) -> np.int32:
    """It never falls as the value rises. NaN is in the first."""
    step = (value - low) * scale
    step = step if step > 0 else 0.0
    return np.int32(step if step < last else last)


@bare_kernel
def _fill(index: CutIndex, given: np.ndarray, starts: np.ndarray) -> None:
    for number in range(len(starts)):
        column = index.columns[number]
        n, cuts = column.n_cuts, index.cuts[column.first_cut :]
        step_starts = index.step_starts[column.first_step :]
        for i in range(n):
            cuts[i] = given[starts[number] + i]
        if not column.n_steps:
            continue
        scale = (column.n_steps - 2) / (cuts[n - 2] - cuts[1])  # the outermost cuts may be infinite
        column.low, column.scale = cuts[1], scale if 0 < scale < np.inf else 0.0
        below = most = 0
        for step in range(column.n_steps):
            step_starts[step] = below
            while below < n and _step(cuts[below], column.low, column.scale, column.n_steps - 1.0) == step:
                below += 1
            most = max(most, below - step_starts[step])
        column.n_halvings = math.frexp(float(most))[1]
        last_start = (1 << math.frexp(float(n))[1]) - (1 << column.n_halvings)
        for step in range(column.n_steps):
            step_starts[step] = min(step_starts[step], last_start)


@inner
def count_cuts_below(index: CutIndex, number: int, values: np.ndarray, counts: np.ndarray) -> None:
    """`searchsorted` in one column's cuts. NaN counts 0. `counts` is int64."""
    column, n = index.columns[number], len(values)
    cuts = index.cuts[column.first_cut :]
    if not column.n_steps:
        for i in range(n):
            counts[i] = 0
        for at in range(0, column.n_cuts, 4):
            a, b, c, d = cuts[at], cuts[at + 1], cuts[at + 2], cuts[at + 3]
            for i in range(n):
                x = values[i]
                counts[i] += np.int64(a < x) + np.int64(b < x) + np.int64(c < x) + np.int64(d < x)
        return
    low, scale, last = column.low, column.scale, column.n_steps - 1.0
    for i in range(n):
        counts[i] = _step(values[i], low, scale, last)
    # The values don't wait for each other. A shift, unlike a choice, is made a branch under no CPU's tuning.
    step_starts, halving = index.step_starts[column.first_step :], (column.n_halvings - 1) & 63
    middles = cuts[(1 << halving) - 1 :]
    for i in range(n):
        start = step_starts[np.uint64(counts[i])]
        counts[i] = np.int64(start) + (np.int64(middles[start] < values[i]) << halving)
    while halving:
        halving = (halving - 1) & 63
        middles = cuts[(1 << halving) - 1 :]
        for i in range(n):
            counts[i] += np.int64(middles[np.uint64(counts[i])] < values[i]) << halving
