"""Sends rows down splits.

Row numbers live in two buffers. A node of depth d owns a range of buffer d % 2, and hands the same range
of the other buffer to its children: left rows fill it from the start and right ones from the end, so one pass
does, and a node's rows always rise or fall. A split is a set of bins, one bit each, that go left.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from boostgate.runtime.intrinsics import stack_array
from boostgate.runtime.jit import inline, inner, view
from boostgate.runtime.memory import aligned_zeros
from boostgate.runtime.pinned import pin
from boostgate.runtime.vectors import load, look_up, mask_bits, permute, repeat, store, with_lane
from boostgate.tree.binning.columns import BYTE, WIDE, Columns
from boostgate.tree.grow.nodes import TreeNodes
from boostgate.tree.matrix_view import first_at_least

# For each pattern of eight rows' sides: the left rows in order and then the right ones in reverse.
_IS_LEFT = np.arange(256)[:, None] >> np.arange(8) & 1
_ORDERS = np.argsort(np.where(_IS_LEFT, np.arange(8), 15 - np.arange(8))).astype(np.uint32).ravel()
_N_LEFT, _AS_BYTES = _IS_LEFT.sum(axis=1), _IS_LEFT.astype(np.uint8).view(np.int64).ravel()
_BITS = np.array([1 << (bit % 8) for bit in range(16)], np.uint8)
# The sets of one bin, 0 or 1, for bins that only say whether a row goes left.
_ONLY = np.eye(1, 32, dtype=np.uint8) * np.array([[1], [2]], np.uint8)
_PATTERN_WORDS = 16  # the sides of 1,024 rows are found before any is moved, so that the loads overlap
_SWEPT_ROWS = 16_384  # their places stay in the first-level cache while `apply` shows them every split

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
    n_rows, padding = columns.bytes.shape[1], 64  # which keeps two shards off one cache line
    return pin(
        Routes(
            columns,
            np.arange(n_shards + 1) * n_rows // n_shards,
            np.empty((2, n_rows), np.uint32),
            np.zeros((n_shards, max_nodes + padding), RANGE),
            np.zeros((n_shards, (columns.features["n_bins"].max() + 2 * padding) & -8), np.uint8),
            aligned_zeros((n_shards, _SWEPT_ROWS), np.uint8),
            np.zeros(n_rows if len(columns.entry_starts) > 1 else 0, np.uint8),
        )
    )


@inline
def are_in(bins: Any, low: Any, high: Any) -> Any:
    """Which of a vector of bytes are in a set, whose bits are the 16 bytes `low` and the 16 bytes `high`."""
    places = ((bins >> 3) & 15) | (bins & 128)
    eights = look_up(low, places) | look_up(high, places ^ 128)
    return (eights & look_up(load(_BITS, 0, 16), bins & 7)) != 0


@inline
def deal_eight(rows: Any, pattern: int, out: np.ndarray, n_left: int, n_done: int) -> int:
    """Move eight rows to the ends of `out`, where 16 places must be free. Returns the new `n_left`.

    All go to both ends. What doesn't belong there is overwritten later.
    """
    ordered = permute(rows, load(_ORDERS, 8 * pattern, 8))
    store(out, n_left, ordered)
    store(out, len(out) - 8 - n_done + n_left, ordered)
    return n_left + _N_LEFT[np.uint64(pattern)]


@inline
def deal_one(row: int, goes_left: int, out: np.ndarray, n_left: int, n_done: int) -> int:
    out[np.uint64(n_left)] = out[np.uint64(len(out) - 1 - n_done + n_left)] = row
    return n_left + goes_left


@inline
def _byte_of(bins: np.ndarray, as_bytes: np.ndarray, row: int) -> int:
    return as_bytes[bins[row]] if bins.itemsize > 1 else np.uint8(bins[row])  # type: ignore[return-value]


@inner
def _divide(
    bins: np.ndarray, as_bytes: np.ndarray, left_bins: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> int:
    """Returns the number of left rows. Bins of two bytes are first looked up in `as_bytes`."""
    patterns, low, high = stack_array(_PATTERN_WORDS), load(left_bins, 0, 16), load(left_bins, 16, 16)
    sixteens, eights = patterns.view(np.uint16), patterns.view(np.uint8)
    n_left, n_in_vectors = 0, max(len(rows) - 8, 0) & -16
    for first in range(0, n_in_vectors, 64 * _PATTERN_WORDS):
        n = min(64 * _PATTERN_WORDS, n_in_vectors - first)
        for at in range(n >> 4):
            own = repeat(np.uint8(0), 16)
            for i in range(16):
                own = with_lane(own, i, _byte_of(bins, as_bytes, rows[np.uint64(first + 16 * at + i)]))
            sixteens[at] = mask_bits(are_in(own, low, high))
        for at in range(n >> 3):
            n_left = deal_eight(load(rows, first + 8 * at, 8), eights[at], out, n_left, first + 8 * at)
    for i in range(n_in_vectors, len(rows)):
        row = rows[np.uint64(i)]
        byte = np.int64(_byte_of(bins, as_bytes, row))
        n_left = deal_one(row, left_bins[np.uint64(byte >> 3)] >> (byte & 7) & 1, out, n_left, i)
    return n_left


@inline
def _divide_sparse(
    routes: Routes, feature: Any, goes_left: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> int:
    """Mark the rows that don't go where zeros go, and divide by the marks."""
    columns, marks = routes.columns, routes.marks
    # A node's rows rise or fall, so its ends bound the entries that matter.
    first, stop = columns.entry_starts[feature.column], columns.entry_starts[feature.column + 1]
    first = first_at_least(columns.entry_rows, first, stop, np.int64(min(rows[0], rows[-1])))
    stop = first_at_least(columns.entry_rows, first, stop, np.int64(max(rows[0], rows[-1])) + 1)
    entry_rows, entry_bins = columns.entry_rows[first:stop], columns.entry_bins[first:stop]
    usual = goes_left[feature.zero_bin]
    for i in range(len(entry_rows)):
        marks[entry_rows[i]] = goes_left[entry_bins[i]] ^ usual
    n_left = _divide(marks, goes_left, _ONLY[1 - usual], rows, out)
    for i in range(len(entry_rows)):
        marks[entry_rows[i]] = 0
    return n_left


@inner
def split_rows(routes: Routes, shard: int, tree: TreeNodes, number: int) -> None:
    columns, node = routes.columns, tree.nodes[number]
    ranges, goes_left = routes.ranges[shard], routes.goes_left[shard]
    feature, left_bins = columns.features[node.split.feature], tree.sides[number].view(np.uint8)
    start, stop = ranges[number].start, ranges[number].stop
    rows, out = routes.order[node.depth & 1][start:stop], routes.order[1 - (node.depth & 1)][start:stop]
    if feature.storage != BYTE:
        eights = goes_left.view(np.int64)
        for i in range((feature.n_bins + 7) >> 3):
            eights[i] = _AS_BYTES[left_bins[i]]
    if start == stop:
        n_left = 0
    elif feature.storage == BYTE and feature.column < 0:
        n_left = _divide(
            columns.by_row[feature.first_byte :: feature.row_bytes], goes_left, left_bins, rows, out
        )
    elif feature.storage == BYTE:
        n_left = _divide(columns.bytes[feature.column], goes_left, left_bins, rows, out)
    elif feature.storage == WIDE:
        n_left = _divide(columns.wide[feature.column], goes_left, _ONLY[1], rows, out)
    else:
        n_left = _divide_sparse(routes, feature, goes_left, rows, out)
    ranges[node.left].start, ranges[node.left].stop = start, start + n_left
    ranges[node.left + 1].start, ranges[node.left + 1].stop = start + n_left, stop


@view
def rows_of(routes: Routes, shard: int, nodes: np.ndarray, number: int) -> np.ndarray:
    own = routes.ranges[shard, number]
    return routes.order[nodes[number].depth & 1][own.start : own.stop]
