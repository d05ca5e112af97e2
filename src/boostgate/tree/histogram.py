"""Sums of gradients by bin. A histogram is a flat int64 array of two words a cell: see `fixed_point`."""

from __future__ import annotations

from typing import Any

import numpy as np

from boostgate.runtime.intrinsics import add_to_cell, prefetch
from boostgate.runtime.jit import inline, inner
from boostgate.tree.binned import BYTE, TILE_FEATURES, WIDE, Columns, Tiles
from boostgate.tree.fixed_point import PACKED_ROWS, as_cell, units, unpack

# BYTE tiles are summed in a table with a fixed stride, so that a feature's place is a constant in the code.
# The padding keeps the features' first bins from competing for the same cache sets.
_STRIDE = 256 + 8
TABLE_WORDS = 2 * (TILE_FEATURES + 1) * _STRIDE
_AHEAD = 16  # rows between a prefetch and its use


@inline
def _add_bytes(table: np.ndarray, first: int, word: int, count: int, addend: Any) -> None:
    for byte in range(count):
        add_to_cell(table, (first + byte) * _STRIDE + (word >> (8 * byte) & 255), addend)


@inline
def _add_row(table: np.ndarray, words: np.ndarray, at: int, n_features: int, addend: Any) -> None:
    # All counts are constants, so this unrolls to straight code with fixed offsets, and leaves it early.
    for number in range(TILE_FEATURES // 8):
        word = np.int64(words[np.uint64(at + number)])
        if n_features < 8 * number + 7:
            _add_bytes(table, 8 * number, word, 2, addend)
            if n_features > 8 * number + 2:
                _add_bytes(table, 8 * number + 2, word >> 16, 2, addend)
            if n_features > 8 * number + 4:
                _add_bytes(table, 8 * number + 4, word >> 32, 2, addend)
            return
        _add_bytes(table, 8 * number, word, 8, addend)
        if n_features <= 8 * number + 8:
            return


@inline
def _later(rows: np.ndarray, i: int) -> int:
    return np.int64(rows[np.uint64(min(i + _AHEAD, len(rows) - 1))])  # type: ignore[return-value]


@inner
def _fill_table(
    table: np.ndarray, words: np.ndarray, tile: Any, gradients: np.ndarray, rows: np.ndarray, scale: Any
) -> None:
    start, step, n_features, row_units = tile.start, tile.row_words, tile.stop - tile.first, units(scale)
    if scale.packed:
        for i in range(len(rows)):
            prefetch(words, start + _later(rows, i) * step)
            prefetch(gradients, _later(rows, i))
            _add_row(table, words, start + rows[i] * step, n_features, gradients[rows[i]])
    else:
        for i in range(len(rows)):
            prefetch(words, start + _later(rows, i) * step)
            prefetch(gradients, _later(rows, i))
            _add_row(table, words, start + rows[i] * step, n_features, as_cell(gradients[rows[i]], row_units))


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
    """Add `rows` to a tile's cells. `table` is all zeros before and after."""
    row_units = units(scale)
    if tile.storage == BYTE:
        block = PACKED_ROWS if scale.packed else len(rows) + 1
        for start in range(0, len(rows), block):
            _fill_table(table, tiles.words, tile, gradients, rows[start : start + block], scale)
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


@inline
def cells_of(feature: Any) -> tuple[int, int]:
    return 2 * feature.first_cell, 2 * (feature.first_cell + feature.n_bins)


@inline
def add(target: np.ndarray, other: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] += other[i]


@inline
def subtract(target: np.ndarray, other: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] -= other[i]


@inline
def fill_zero_bin(cells: np.ndarray, zero_bin: int, gradient: int, hessian_count: int) -> None:
    """Give a sparse feature's zero bin what its other bins lack of the node's totals."""
    for i in range(len(cells) >> 1):
        gradient, hessian_count = gradient - cells[2 * i], hessian_count - cells[2 * i + 1]
    add_to_cell(cells, zero_bin, (gradient, hessian_count))
