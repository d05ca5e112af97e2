"""Sums of gradients by bin. A histogram is a flat int64 array of two words a cell: see `fixed_point`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from boostgate.runtime.intrinsics import add_to_cell, load_word, opaque, prefetch, prefetch_far
from boostgate.runtime.jit import inline, inner, view
from boostgate.runtime.memory import aligned_zeros
from boostgate.tree.binning.columns import BYTE, WIDE, Columns
from boostgate.tree.binning.tiles import TILE_BYTES, Tiles
from boostgate.tree.grow.fixed_point import PACKED_ROWS, as_cell, as_exact_cell, units, unpack

# BYTE tiles are summed in a table with a fixed stride, so that a byte's place is a constant in the code.
# The padding keeps the features' first bins from competing for the same cache sets.
_STRIDE = 256 + 8
_AHEAD = 16  # rows between a prefetch and its use
# A whole tile's table overflows the first-level cache. So a block of rows is gathered first, and then summed
# word by word of its bins. Behind the table lie the block's words, and its gradients at two words a row.
_BLOCK_ROWS = PACKED_ROWS // 8
_GATHERED, _GATHERED_STRIDE = 2 * (TILE_BYTES + 1) * _STRIDE, _BLOCK_ROWS + 9
_GRADIENTS = _GATHERED + TILE_BYTES // 8 * _GATHERED_STRIDE
TABLE_WORDS = _GRADIENTS + 2 * _GATHERED_STRIDE


class NodeRows(NamedTuple):
    """A node's rows in some shards."""

    order: np.ndarray
    ranges: np.ndarray  # into `order`, for each shard
    gradients: np.ndarray
    scale: Any


def new_histograms(n: int, n_cells: int) -> np.ndarray:
    """Each starts on a cache line."""
    return aligned_zeros((n, -(-n_cells // 4) * 8), np.int64)


@view
def cells_of(histogram: np.ndarray, feature: Any) -> np.ndarray:
    return histogram[2 * feature.first_cell : 2 * (feature.first_cell + feature.n_bins)]


@inline
def add(target: np.ndarray, other: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] += other[i]


@inline
def subtract(target: np.ndarray, other: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] -= other[i]


@inline
def total(cells: np.ndarray) -> tuple[int, int]:
    gradient = hessian_count = 0
    for i in range(len(cells) >> 1):
        gradient, hessian_count = gradient + cells[2 * i], hessian_count + cells[2 * i + 1]
    return gradient, hessian_count


@inline
def _add_two(table: np.ndarray, first: int, word: int, addend: Any) -> int:
    """Returns the word's other bytes. Left to itself, the compiler spends more steps on picking each."""
    add_to_cell(table, first * _STRIDE + (word & 255), addend)
    add_to_cell(table, (first + 1) * _STRIDE + (word >> 8 & 255), addend)
    return opaque(word >> 16)


@inline
def _add_word(table: np.ndarray, word: int, n_bytes: int, addend: Any) -> None:
    # Straight code with fixed offsets, which is left early.
    word = _add_two(table, 0, word, addend)
    if n_bytes > 2:
        word = _add_two(table, 2, word, addend)
        if n_bytes > 4:
            word = _add_two(table, 4, word, addend)
            if n_bytes > 6:
                _add_two(table, 6, word, addend)


@inline
def _later(rows: np.ndarray, i: int) -> int:
    return np.int64(rows[np.uint64(min(i + _AHEAD, len(rows) - 1))])  # type: ignore[return-value]


@inline
def _gather(
    table: np.ndarray, bins: np.ndarray, tile: Any, rows: np.ndarray, gradients: np.ndarray, scale: Any
) -> None:
    words, addends, row_units = table[_GATHERED:], table[_GRADIENTS:], units(scale)
    step, n_words = tile.row_bytes, (tile.n_bytes + 7) >> 3
    for i in range(len(rows)):
        at, addends[i] = rows[i] * step, gradients[rows[i]]
        words[i] = load_word(bins, at)
        if n_words > 1:
            words[i + _GATHERED_STRIDE] = load_word(bins, at + 8)
            if n_words > 2:
                words[i + 2 * _GATHERED_STRIDE] = load_word(bins, at + 16)
                if n_words > 3:
                    words[i + 3 * _GATHERED_STRIDE] = load_word(bins, at + 24)
    if tile.n_bytes & 1:  # bytes are summed in twos, and the one beyond may be another part's
        last, own = words[(n_words - 1) * _GATHERED_STRIDE :], (1 << 8 * (tile.n_bytes & 7)) - 1
        for i in range(len(rows)):
            last[i] &= own
    if not scale.packed:
        hessians = addends[_GATHERED_STRIDE:]
        for i in range(len(rows)):
            addends[i], hessians[i] = as_exact_cell(addends[i], row_units)


@inner
def _fill_table(
    table: np.ndarray, bins: np.ndarray, tile: Any, rows: np.ndarray, gradients: np.ndarray, scale: Any
) -> None:
    """Sum the first block of `rows`. Meanwhile the next one is fetched: its bins and gradients in turn."""
    n_rows, n_words, addends = min(len(rows), _BLOCK_ROWS), (tile.n_bytes + 7) >> 3, table[_GRADIENTS:]
    _gather(table, bins, tile, rows[:n_rows], gradients, scale)
    for number in range(n_words):
        words, n_bytes = table[_GATHERED + number * _GATHERED_STRIDE :], tile.n_bytes - 8 * number
        wanted, size = (gradients.view(np.uint8), 8) if number & 1 else (bins, tile.row_bytes)
        slower = n_words >> 2 & 1  # with four words, each fetches for half of the block
        coming = rows[min(len(rows) - n_rows, n_rows) + (number >> 1) * (n_rows >> 1) * slower :]
        if scale.packed:
            part = table[8 * _STRIDE * number :]
            for i in range(n_rows):
                prefetch_far(wanted, coming[np.uint64(i >> slower)] * size)
                _add_word(part, words[i], n_bytes, addends[i])
        else:
            part = table[16 * _STRIDE * number :]
            for i in range(n_rows):
                prefetch_far(wanted, coming[np.uint64(i >> slower)] * size)
                _add_word(part, words[i], n_bytes, (addends[i], addends[i + _GATHERED_STRIDE]))


@inner
def _fill_table_in_place(table: np.ndarray, bins: np.ndarray, tile: Any, gradients: np.ndarray) -> None:
    """Sum packed rows that are neighbours, as the root's are. They need no gathering."""
    n_rows, step = len(gradients), tile.row_bytes
    for number in range((tile.n_bytes + 7) >> 3):
        part, n_bytes = table[8 * _STRIDE * number :], tile.n_bytes - 8 * number
        own, coming = (1 << 8 * n_bytes) - 1 if n_bytes < 8 else -1, n_rows * (step + 8 * number)
        for i in range(n_rows):
            prefetch_far(bins, coming + 8 * i)
            _add_word(part, load_word(bins, i * step + 8 * number) & own, n_bytes, gradients[i])


@inline
def _take_digit(sums: np.ndarray, member: Any, packed: bool, count_bits: int, cells: np.ndarray) -> None:
    """Add the margin of a byte's highest digit to `cells`, and leave the table of the lower digits."""
    size = member.stride * (2 - packed)
    for digit in range(member.n_digits):
        own = sums[digit * size : (digit + 1) * size]
        first, second = total(own)
        if packed:
            first, second = unpack(first + second + own[size - 1] * (size & 1), count_bits)
        add_to_cell(cells, digit, (first, second))
        if digit:
            add(sums[:size], own)
    sums[size : member.n_digits * size] = 0


@inner
def _empty_table(
    table: np.ndarray, tile: Any, members: np.ndarray, features: np.ndarray, scale: Any, histogram: np.ndarray
) -> None:
    packed, count_bits = scale.packed != 0, scale.count_bits & 63
    padding = tile.n_bytes * _STRIDE * (2 - packed)  # with an odd number of bytes, a zero was summed too
    table[padding] = table[padding + 1] = 0
    for at in range(tile.first, tile.stop):
        member = members[at]
        sums = table[(member.byte - tile.first_byte) * _STRIDE * (2 - packed) :]
        cells = histogram[2 * (features[member.feature].first_cell + member.first_bin) :]
        if at + 1 < tile.stop and members[at + 1].byte == member.byte:
            _take_digit(sums, member, packed, count_bits, cells)
        elif packed:
            for i in range(member.n_digits):
                gradient, hessian_count = unpack(sums[i], count_bits)
                cells[2 * i] += gradient
                cells[2 * i + 1] += hessian_count
                sums[i] = 0
        else:
            for i in range(2 * member.n_digits):
                cells[i] += sums[i]
                sums[i] = 0


@inner
def sum_tile(
    columns: Columns, tiles: Tiles, tile: Any, rows: NodeRows, table: np.ndarray, histogram: np.ndarray
) -> None:
    """Set the cells of a tile's features to the rows' sums. Those in `table` are zeros before and after."""
    features, gradients, scale, row_units = columns.features, rows.gradients, rows.scale, units(rows.scale)
    for member in tiles.members[tile.first : tile.stop]:
        cells_of(histogram, features[member.feature])[:] = 0
    n_in_table = 0
    for shard in rows.ranges:
        own = rows.order[shard.start : shard.stop]
        if tile.storage == BYTE:
            for first in range(0, len(own), _BLOCK_ROWS):
                n_rows = min(len(own) - first, _BLOCK_ROWS)
                if scale.packed and n_in_table + n_rows > PACKED_ROWS:
                    _empty_table(table, tile, tiles.members, features, scale, histogram)
                    n_in_table = 0
                bins, start = tiles.bytes[tile.start :], np.int64(own[first])
                if scale.packed and own[first + n_rows - 1] == start + n_rows - 1:
                    neighbours = gradients[start : start + n_rows]
                    _fill_table_in_place(table, bins[start * tile.row_bytes :], tile, neighbours)
                else:
                    _fill_table(table, bins, tile, own[first:], gradients, scale)
                n_in_table += n_rows
        elif tile.storage == WIDE:
            feature = features[tiles.members[tile.first].feature]
            wide, first_cell = columns.wide[feature.column], feature.first_cell
            for i in range(len(own)):
                add_to_cell(histogram, first_cell + wide[own[i]], as_cell(gradients[own[i]], row_units))
        else:
            starts = tiles.row_starts[tile.start :]
            for i in range(len(own)):
                prefetch(starts, _later(own, i + _AHEAD))
                prefetch(tiles.cells, starts[_later(own, i)])
                prefetch(gradients, _later(own, i))
                cell = as_cell(gradients[own[i]], row_units)
                for entry in range(starts[own[i]], starts[own[i] + 1]):
                    add_to_cell(histogram, np.int64(tiles.cells[np.uint64(entry)]), cell)
    if n_in_table:
        _empty_table(table, tile, tiles.members, features, scale, histogram)
