"""Sums of gradients by bin: the step that most of a fit's time goes to.

A histogram is a flat int64 array with a cell of two words for each bin of each feature: see `fixed_point`.
Features of one byte are summed tile by tile in a scratch `table`, which is then emptied into their cells.
Wider and sparse ones are summed in the histogram itself.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from boostgate.runtime.intrinsics import add_to_cell, prefetch, stack_array
from boostgate.runtime.jit import inline, inner, view
from boostgate.runtime.memory import aligned_zeros, first_cache_bytes
from boostgate.runtime.vectors import lane, lane_numbers, load, repeat, shuffler, store, where
from boostgate.tree.binning.columns import BYTE, WIDE, Columns, padded_bins
from boostgate.tree.binning.tiles import TILE_BYTES, Tiles
from boostgate.tree.grow.fixed_point import PACKED_ROWS, as_cell, units, unpack
from boostgate.tree.grow.table import FRONT, STRIDE, Pass, fetch, fill_table

_CELLS_AHEAD = 512  # words between a prefetch and its use, on the way through a histogram
# A table that overflows the first-level cache is filled in passes over so many rows. The first pass fetches
# rows just before their use, and the second one the next block, which then waits in the second-level cache.
_ROWS_IN_PASSES = 511
_CLOSE_ROWS = 4  # the processor itself fetches the next block of rows that lie less far apart
_ROWS_AT_ONCE = PACKED_ROWS // 4
_CACHED_BYTES = 1 << 19  # bins up to this size stay in any second-level cache, and need no prefetching
_UPDATES_AHEAD = 1000  # a row is fetched so many updates before its use: the time of a trip to memory
_ENTRIES_AHEAD = 16  # in rows, for sparse data

_interleave = shuffler([0, 4, 1, 5, 2, 6, 3, 7])
# Of a vector of four cells, with zeros as the second argument:
_one_cell_up, _two_cells_up = shuffler([8, 9, 0, 1, 2, 3, 4, 5]), shuffler([8, 9, 10, 11, 0, 1, 2, 3])
_last_cell = shuffler([6, 7] * 4)
_halves_swapped, _cells_swapped = shuffler([4, 5, 6, 7, 0, 1, 2, 3]), shuffler([2, 3, 0, 1, 6, 7, 4, 5])


class Bins(NamedTuple):
    """What histograms are summed from."""

    columns: Columns
    tiles: Tiles
    is_needed: np.ndarray  # for each byte of the tiles, whether the present tree may use one of its features
    table_bytes: int  # the most that one pass should update
    prefetches: int  # whether they are too many for the cache


class NodeRows(NamedTuple):
    """A node's rows in some shards."""

    order: np.ndarray
    ranges: np.ndarray  # into `order`, for each shard
    gradients: np.ndarray
    scale: Any


def new_bins(columns: Columns, tiles: Tiles) -> Bins:
    # A few misses of the first-level cache cost less than a second pass.
    table_bytes, prefetches = first_cache_bytes() * 4 // 3, int(tiles.bytes.nbytes > _CACHED_BYTES)
    return Bins(columns, tiles, np.ones(len(tiles.members), bool), table_bytes, prefetches)


def new_histograms(n: int, n_cells: int) -> np.ndarray:
    """Each starts on a cache line."""
    return aligned_zeros((n, 2 * n_cells), np.int64)


@view
def cells_of(histogram: np.ndarray, feature: Any) -> np.ndarray:
    """With the empty ones that fill its last cache line."""
    return histogram[2 * feature.first_cell : 2 * (feature.first_cell + padded_bins(feature.n_bins))]


@inline
def add(target: np.ndarray, other: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] += other[i]


@inline
def total(cells: np.ndarray) -> tuple[int, int]:
    gradient = hessian_count = 0
    for i in range(len(cells) >> 1):
        gradient, hessian_count = gradient + cells[2 * i], hessian_count + cells[2 * i + 1]
    return gradient, hessian_count


@inline
def complete(built: np.ndarray, sibling: np.ndarray, start: int, stop: int, as_running_sums: bool) -> None:
    """Turn these words of `built` into running sums, and subtract them from `sibling` unless it is empty."""
    zeros = carried = repeat(0, 8)
    for at in range(start, stop, 8):
        cells = load(built, at, 8)
        if as_running_sums:
            cells += _one_cell_up(cells, zeros)
            cells += _two_cells_up(cells, zeros)
            cells, carried = cells + carried, _last_cell(cells, zeros) + carried
            store(built, at, cells)
        if len(sibling):
            prefetch(sibling, at + _CELLS_AHEAD)
            store(sibling, at, load(sibling, at, 8) - cells)


@inline
def _take_digit(table: np.ndarray, first: int, member: Any, scale: Any, cells: np.ndarray) -> None:
    """Add the margin of a byte's highest digit to `cells`, and leave the table of the lower digits."""
    packed, count_bits, lower, zeros = (
        scale.packed != 0,
        scale.count_bits & 63,
        stack_array(512),
        repeat(0, 8),
    )
    size, n_digits, first_bin = member.stride * (2 - packed), member.n_digits, member.first_bin
    for digit in range(n_digits):
        sums = zeros
        for at in range(0, size, 8):
            own = where(lane_numbers(np.int64, 8) < size - at, load(table, first + digit * size + at, 8), 0)
            sums += own
            store(lower, at, own + load(lower, at, 8) if digit else own)
        sums += _halves_swapped(sums, zeros)
        sums += _cells_swapped(sums, zeros)
        even, odd = lane(sums, 0), lane(sums, 1)
        add_to_cell(cells, first_bin + digit, unpack(even + odd, count_bits) if packed else (even, odd))
    for at in range(0, n_digits * size, 8):
        store(table, first + at, load(lower, at, 8) if at < size else zeros)


@inline
def _take_bins(table: np.ndarray, first: int, scale: Any, cells: np.ndarray, is_first: bool) -> None:
    """Move the sums from the word `first` on to `cells`."""
    packed, count_bits = scale.packed != 0, scale.count_bits & 63
    for at in range(0, len(cells), 8):
        if packed:
            gradients, hessian_counts = unpack(load(table, first + (at >> 1), 4), count_bits)
            sums = _interleave(gradients, hessian_counts)
            store(table, first + (at >> 1), repeat(0, 4))
        else:
            sums = load(table, first + at, 8)
            store(table, first + at, repeat(0, 8))
        prefetch(cells, at + _CELLS_AHEAD)
        store(cells, at, sums if is_first else sums + load(cells, at, 8))


@inner
def _empty_table(
    table: np.ndarray,
    bins: Bins,
    tile: Any,
    chosen: np.ndarray,
    scale: Any,
    histogram: np.ndarray,
    is_first: bool,
) -> None:
    """Add the table to the features' cells or, the first time, put it in their place."""
    members, packed, at = bins.tiles.members, scale.packed != 0, tile.first
    for slot in range(len(chosen)):
        byte, first = tile.first_byte + chosen[slot], FRONT + slot * STRIDE * (2 - packed)
        while members[at].byte < byte:
            at += 1
        while at + 1 < tile.stop and members[at + 1].byte == byte:
            cells = cells_of(histogram, bins.columns.features[members[at].feature])
            if is_first:
                cells[:] = 0
            _take_digit(table, first, members[at], scale, cells)
            at += 1
        cells = cells_of(histogram, bins.columns.features[members[at].feature])
        _take_bins(table, first - members[at].first_bin * (2 - packed), scale, cells, is_first)


@inline
def _choose_bytes(is_needed: np.ndarray, chosen: np.ndarray) -> int:
    """List the bytes to sum, and count them. Leaving out only a few saves less than the list costs."""
    n_chosen = 0
    for byte in range(len(is_needed)):
        chosen[n_chosen] = byte
        n_chosen += is_needed[byte]
    if 5 * n_chosen <= 4 * len(is_needed):
        return n_chosen
    for byte in range(len(is_needed)):
        chosen[byte] = byte
    return len(is_needed)


@inline
def _sum_bytes(bins: Bins, tile: Any, node: NodeRows, table: np.ndarray, histogram: np.ndarray) -> None:
    room = stack_array(TILE_BYTES)
    chosen = room[: _choose_bytes(bins.is_needed[tile.first_byte : tile.first_byte + tile.n_bytes], room)]
    if not len(chosen):
        return
    words, own_bins, step = 2 - node.scale.packed, bins.tiles.bytes[tile.start :], tile.row_bytes
    size, most = 8 * words * tile.n_digits * len(chosen), bins.table_bytes * tile.n_bytes
    halvings = (size > most) + (size > 2 * most)  # one, two or four passes
    per_pass = (len(chosen) + (1 << halvings) - 1) >> halvings
    block = _ROWS_IN_PASSES if halvings else _ROWS_AT_ONCE
    ahead = bins.prefetches * _UPDATES_AHEAD // (len(chosen) + 8)
    n_in_table, is_first = 0, True
    for shard in node.ranges:
        own = node.order[shard.start : shard.stop]
        for i in range(min(ahead, len(own))):
            fetch(own_bins, step, node.gradients, own, i)
        for first in range(0, len(own), block):
            rows = own[first : first + block]
            if node.scale.packed and n_in_table + len(rows) > PACKED_ROWS:
                _empty_table(table, bins, tile, chosen, node.scale, histogram, is_first)
                n_in_table, is_first = 0, False
            coming = own[first + ahead :] if ahead else own[:0]
            are_close = abs(np.int64(rows[-1]) - np.int64(rows[0])) < _CLOSE_ROWS * len(rows)
            for slot in range(0, len(chosen), per_pass):
                part, some = table[FRONT + slot * STRIDE * words :], chosen[slot : slot + per_pass]
                fill_table(Pass(part, own_bins, step, node.gradients, rows, coming), some, node.scale)
                coming = coming[:0] if slot or are_close else coming[block:]
            n_in_table += len(rows)
    _empty_table(table, bins, tile, chosen, node.scale, histogram, is_first)


@inline
def _later(rows: np.ndarray, i: int) -> int:
    return np.int64(rows[np.uint64(min(i + _ENTRIES_AHEAD, len(rows) - 1))])  # type: ignore[return-value]


@inner
def _sum_directly(bins: Bins, tile: Any, node: NodeRows, histogram: np.ndarray) -> None:
    """For a WIDE or SPARSE tile, whose features are neighbours in the histogram."""
    tiles, gradients, row_units = bins.tiles, node.gradients, units(node.scale)
    first = bins.columns.features[tiles.members[tile.first].feature]
    last = bins.columns.features[tiles.members[tile.stop - 1].feature]
    histogram[2 * first.first_cell : 2 * (last.first_cell + padded_bins(last.n_bins))] = 0
    for shard in node.ranges:
        own = node.order[shard.start : shard.stop]
        if tile.storage == WIDE:
            wide, cells = bins.columns.wide[first.column], cells_of(histogram, first)
            for i in range(len(own)):
                add_to_cell(cells, np.int64(wide[own[i]]), as_cell(gradients[own[i]], row_units))
            continue
        starts, entries = tiles.row_starts[tile.start :], tiles.cells
        for i in range(len(own)):
            prefetch(starts, _later(own, i + _ENTRIES_AHEAD))
            prefetch(entries, starts[_later(own, i)])
            prefetch(gradients, _later(own, i))
            cell = as_cell(gradients[own[i]], row_units)
            for entry in range(starts[own[i]], starts[own[i] + 1]):
                add_to_cell(histogram, np.int64(entries[np.uint64(entry)]), cell)


@inner
def sum_tile(bins: Bins, tile: Any, node: NodeRows, table: np.ndarray, histogram: np.ndarray) -> None:
    """Set the cells of a tile's needed features to the rows' sums. `table` is all zeros before and after."""
    if tile.storage == BYTE:
        _sum_bytes(bins, tile, node, table, histogram)
    elif tile.storage != WIDE or bins.is_needed[tile.first_byte]:
        _sum_directly(bins, tile, node, histogram)
