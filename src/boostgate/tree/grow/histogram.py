"""Sums of gradients by bin. A histogram is a flat int64 array of two words a cell: see `fixed_point`."""

from __future__ import annotations

from typing import Any

import numpy as np

from boostgate.runtime.intrinsics import add_to_cell, prefetch
from boostgate.runtime.jit import inline, inner, view
from boostgate.runtime.memory import aligned_zeros
from boostgate.tree.binning.columns import BYTE, WIDE, Columns
from boostgate.tree.binning.tiles import TILE_FEATURES, Tiles
from boostgate.tree.grow.fixed_point import PACKED_ROWS, as_cell, units, unpack

# BYTE tiles are summed in a table with a fixed stride, so that a feature's place is a constant in the code.
# The padding keeps the features' first bins from competing for the same cache sets.
_STRIDE = 256 + 8
_AHEAD = 16  # rows between a prefetch and its use
# A whole tile's table overflows the first-level cache. So the pass that gathers a block of rows sums only
# the last two words of their bins, and sets the others aside, with the gradients, for a pass each.
_BLOCKS_PER_TABLE = 4
_BLOCK_ROWS = PACKED_ROWS // _BLOCKS_PER_TABLE
_ASIDE = 2 * (TILE_FEATURES + 1) * _STRIDE  # where that is, behind the table
TABLE_WORDS = _ASIDE + 3 * _BLOCK_ROWS


def new_histograms(n: int, n_cells: int) -> np.ndarray:
    """Each starts on a cache line."""
    return aligned_zeros((n, -(-n_cells // 4) * 8), np.int64)


@inline
def _add_bytes(table: np.ndarray, first: int, word: int, count: int, addend: Any) -> None:
    for byte in range(count):
        add_to_cell(table, (first + byte) * _STRIDE + (word >> (8 * byte) & 255), addend)


@inline
def _add_word(table: np.ndarray, first: int, word: int, n_features: int, addend: Any) -> None:
    # Straight code with fixed offsets, which is left early.
    _add_bytes(table, first, word, 2, addend)
    if n_features > 2:
        _add_bytes(table, first + 2, word >> 16, 2, addend)
        if n_features > 4:
            _add_bytes(table, first + 4, word >> 32, 2, addend)
            if n_features > 6:
                _add_bytes(table, first + 6, word >> 48, 2, addend)


@inline
def _add_words(table: np.ndarray, words: np.ndarray, at: int, n_features: int, addend: Any) -> None:
    if n_features > 8:
        _add_bytes(table, 0, np.int64(words[np.uint64(at)]), 8, addend)
        _add_word(table, 8, np.int64(words[np.uint64(at + 1)]), n_features - 8, addend)
    else:
        _add_word(table, 0, np.int64(words[np.uint64(at)]), n_features, addend)


@inline
def _later(rows: np.ndarray, i: int) -> int:
    return np.int64(rows[np.uint64(min(i + _AHEAD, len(rows) - 1))])  # type: ignore[return-value]


@inline
def _sum_block(
    table: np.ndarray, words: np.ndarray, tile: Any, gradients: np.ndarray, rows: np.ndarray, row_units: Any
) -> None:
    packed, start, step, aside = row_units[0], tile.start, tile.row_words, table[_ASIDE:]
    n_rows, word_cells = min(len(rows), _BLOCK_ROWS), 8 * _STRIDE * (2 - packed)
    n_aside = max((tile.stop - tile.first - 9) >> 3, 0)
    part, n_features = table[n_aside * word_cells :], tile.stop - tile.first - 8 * n_aside
    for i in range(n_rows):
        prefetch(words, start + _later(rows, i) * step)
        prefetch(gradients, _later(rows, i))
        at, row = start + rows[i] * step, gradients[rows[i]]
        if n_aside:
            aside[3 * i] = row
            aside[3 * i + 1], aside[3 * i + 2] = words[np.uint64(at)], words[np.uint64(at + 1)]
        if packed:
            _add_words(part, words, at + n_aside, n_features, row)
        else:
            _add_words(part, words, at + n_aside, n_features, as_cell(row, row_units))
    coming = rows[n_rows:] if len(rows) >= 2 * n_rows else rows
    for number in range(n_aside):
        part, bins = table[number * word_cells :], aside[1 + number :]
        for i in range(n_rows):
            prefetch(gradients, np.int64(coming[i]))
            if packed:
                _add_bytes(part, 0, bins[3 * i], 8, aside[3 * i])
            else:
                _add_bytes(part, 0, bins[3 * i], 8, as_cell(aside[3 * i], row_units))


@inner
def _fill_table(
    table: np.ndarray, words: np.ndarray, tile: Any, gradients: np.ndarray, rows: np.ndarray, scale: Any
) -> None:
    """Sum the first block of `rows`. The others are only prefetched."""
    _, per_gradient, per_hessian, count_bits = units(scale)
    if scale.packed:  # as a constant, so that each case has loops of its own
        _sum_block(table, words, tile, gradients, rows, (True, per_gradient, per_hessian, count_bits))
    else:
        _sum_block(table, words, tile, gradients, rows, (False, per_gradient, per_hessian, count_bits))


@inner
def _empty_table(table: np.ndarray, features: np.ndarray, scale: Any, histogram: np.ndarray) -> None:
    count_bits = scale.count_bits & 63
    # With an odd number of features, a byte of padding was summed too.
    padding = len(features) * _STRIDE * (1 if scale.packed else 2)
    table[padding] = table[padding + 1] = 0
    for number in range(len(features)):
        n_bins = features[number].n_bins
        cells = histogram[2 * features[number].first_cell :]
        if scale.packed:
            sums = table[number * _STRIDE :]
            for i in range(n_bins):
                gradient, hessian_count = unpack(sums[i], count_bits)
                cells[2 * i] += gradient
                cells[2 * i + 1] += hessian_count
                sums[i] = 0
        else:
            sums = table[2 * number * _STRIDE :]
            for i in range(2 * n_bins):
                cells[i] += sums[i]
                sums[i] = 0


@inner
def accumulate(
    columns: Columns,
    tiles: Tiles,
    tile: Any,
    gradients: np.ndarray,
    rows: np.ndarray,
    scale: Any,
    table: np.ndarray,
    histogram: np.ndarray,
) -> None:
    """Add `rows` to a tile's cells. The sums in `table` are all zeros before and after."""
    row_units = units(scale)
    if tile.storage == BYTE:
        n_blocks = -(-len(rows) // _BLOCK_ROWS)
        for block in range(n_blocks):
            _fill_table(table, tiles.words, tile, gradients, rows[block * _BLOCK_ROWS :], scale)
            if block + 1 == n_blocks or (scale.packed and block % _BLOCKS_PER_TABLE == _BLOCKS_PER_TABLE - 1):
                _empty_table(table, columns.features[tile.first : tile.stop], scale, histogram)
    elif tile.storage == WIDE:
        bins, first_cell = columns.wide[columns.features[tile.first].column], tile.first_cell
        for row in rows:
            add_to_cell(histogram, first_cell + bins[row], as_cell(gradients[row], row_units))
    else:
        starts = tiles.row_starts[tile.start :]
        for i in range(len(rows)):
            prefetch(starts, _later(rows, i + _AHEAD))
            prefetch(tiles.cells, starts[_later(rows, i)])
            prefetch(gradients, _later(rows, i))
            cell = as_cell(gradients[rows[i]], row_units)
            for entry in range(starts[rows[i]], starts[rows[i] + 1]):
                add_to_cell(histogram, np.int64(tiles.cells[np.uint64(entry)]), cell)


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
