"""Sends rows down splits.

Row numbers live in two buffers. A node of depth d owns a range of buffer d % 2, and hands the same range
of the other buffer to its children. A split is a set of bins, one bit each, that go left.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from boostgate.runtime.intrinsics import store_permuted
from boostgate.runtime.jit import inline, inner, view
from boostgate.runtime.memory import aligned_zeros
from boostgate.tree.binning.columns import BYTE, WIDE, Columns
from boostgate.tree.grow.nodes import TreeNodes
from boostgate.tree.matrix_view import first_at_least

# For each pattern of eight rows' sides: the left rows in order and then the right ones in reverse.
_IS_LEFT = np.arange(256)[:, None] >> np.arange(8) & 1
_ORDERS = np.argsort(np.where(_IS_LEFT, np.arange(8), 15 - np.arange(8))).astype(np.uint32)
_N_LEFT, _AS_BYTES = _IS_LEFT.sum(axis=1), _IS_LEFT.astype(np.uint8).view(np.int64).ravel()
_SWEPT_ROWS = 16_384

RANGE = np.dtype([("start", "i8"), ("stop", "i8")])


class Routes(NamedTuple):
    """Where a set of rows stands in a tree. Shards of rows are routed independently."""

    columns: Columns
    shard_starts: np.ndarray  # a shard is one thread's rows
    order: np.ndarray  # uint32 (2, rows)
    ranges: np.ndarray  # RANGE (shards, nodes)
    goes_left: np.ndarray  # uint8 (shards, bins), scratch
    places: np.ndarray  # uint8 (shards, rows of a block), scratch
    marks: np.ndarray  # uint8 (rows,), all zeros between splits; empty without sparse features


def new_routes(columns: Columns, n_shards: int, max_nodes: int) -> Routes:
    n_rows, padding = columns.bytes.shape[1], 64
    return Routes(
        columns,
        np.arange(n_shards + 1) * n_rows // n_shards,
        np.empty((2, n_rows), np.uint32),
        np.zeros((n_shards, max_nodes + padding), RANGE),
        np.zeros((n_shards, (columns.features["n_bins"].max() + 2 * padding) & -8), np.uint8),
        aligned_zeros((n_shards, _SWEPT_ROWS), np.uint8),
        np.zeros(n_rows if len(columns.entry_starts) > 1 else 0, np.uint8),
    )


@inline
def _divide(bins: np.ndarray, goes_left: np.ndarray, rows: np.ndarray, out: np.ndarray) -> int:
    """Left rows fill `out` from its start, right ones from its end, without a branch."""
    left = done = 0
    # Eight rows at a time go to both ends. What doesn't belong there is overwritten later.
    while done + 16 <= len(rows):
        pattern = 0
        for i in range(8):
            pattern |= np.int64(goes_left[bins[rows[np.uint64(done + i)]]]) << i  # type: ignore[assignment]
        store_permuted(out, (left, len(rows) - 8 - done + left), rows, done, _ORDERS, pattern)
        left, done = left + _N_LEFT[np.uint64(pattern)], done + 8
    for i in range(done, len(rows)):
        row = rows[np.uint64(i)]
        out[np.uint64(left)] = out[np.uint64(len(rows) - 1 - i + left)] = row
        left += goes_left[bins[row]]
    return left


@inline
def _divide_sparse(
    routes: Routes, feature: Any, goes_left: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> int:
    columns, marks = routes.columns, routes.marks
    # A node's rows rise or fall, so its ends bound the entries that matter.
    first, stop = columns.entry_starts[feature.column], columns.entry_starts[feature.column + 1]
    first = first_at_least(columns.entry_rows, first, stop, np.int64(min(rows[0], rows[-1])))
    stop = first_at_least(columns.entry_rows, first, stop, np.int64(max(rows[0], rows[-1])) + 1)
    entry_rows, entry_bins = columns.entry_rows[first:stop], columns.entry_bins[first:stop]
    usual = goes_left[feature.zero_bin]
    for i in range(len(entry_rows)):
        marks[entry_rows[i]] = goes_left[entry_bins[i]] ^ usual
    goes_left[0], goes_left[1] = usual, 1 - usual
    n_left = _divide(marks, goes_left, rows, out)
    for i in range(len(entry_rows)):
        marks[entry_rows[i]] = 0
    return n_left


@inner
def split_rows(routes: Routes, shard: int, tree: TreeNodes, number: int) -> None:
    columns, node = routes.columns, tree.nodes[number]
    ranges, goes_left = routes.ranges[shard], routes.goes_left[shard]
    feature, left_bins = columns.features[node.split.feature], tree.sides[number]
    start, stop = ranges[number].start, ranges[number].stop
    rows, out = routes.order[node.depth & 1][start:stop], routes.order[1 - (node.depth & 1)][start:stop]
    eights, patterns = goes_left.view(np.int64), left_bins.view(np.uint8)
    for i in range((feature.n_bins + 7) >> 3):
        eights[i] = _AS_BYTES[patterns[i]]
    if start == stop:
        n_left = 0
    elif feature.storage == BYTE and feature.column < 0:
        n_left = _divide(columns.by_row[feature.first_byte :: feature.row_bytes], goes_left, rows, out)
    elif feature.storage == BYTE:
        n_left = _divide(columns.bytes[feature.column], goes_left, rows, out)
    elif feature.storage == WIDE:
        n_left = _divide(columns.wide[feature.column], goes_left, rows, out)
    else:
        n_left = _divide_sparse(routes, feature, goes_left, rows, out)
    ranges[node.left].start, ranges[node.left].stop = start, start + n_left
    ranges[node.left + 1].start, ranges[node.left + 1].stop = start + n_left, stop


@view
def rows_of(routes: Routes, shard: int, nodes: np.ndarray, number: int) -> np.ndarray:
    own = routes.ranges[shard, number]
    return routes.order[nodes[number].depth & 1][own.start : own.stop]
