"""Rows as bins, row by row, which is how histograms read them. A tile holds a few neighbouring features."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from boostgate.data.matrix import DenseMatrix
from boostgate.data.streamed import StreamedMatrix
from boostgate.runtime.jit import bare_kernel
from boostgate.runtime.memory import aligned_zeros
from boostgate.runtime.threads import run_blocks
from boostgate.tree.binning.columns import (
    BLOCK_ROWS,
    BYTE,
    SPARSE,
    WIDE,
    Columns,
    count_cells,
    empty_columns,
    fill_columns,
    lay_out_features,
    rows_per_task,
)
from boostgate.tree.binning.cuts import Binning

TILE_FEATURES = 32  # half a cache line of bins, and a table that stays near the first-level cache
_SPARSE_TILE_CELLS = 16_384
_BATCH_VALUES = 1 << 22
_TREES_PER_REFRESH = 10

# `first` and `stop` are features in order of storage. `start` locates the tile's rows.
_TILE_FIELDS = "storage first stop first_cell stop_cell start row_words"
TILE = np.dtype([(name, "i8") for name in _TILE_FIELDS.split()])


class Tiles(NamedTuple):
    tiles: np.ndarray
    words: np.ndarray  # uint64: for each BYTE tile, each row's bins
    row_starts: np.ndarray  # for each SPARSE tile, (rows + 1) positions in `cells`
    cells: np.ndarray


def make_tiles(columns: Columns, n_threads: int) -> Tiles:
    n_rows = columns.bytes.shape[1]
    tiles, n_words = _lay_out_tiles(columns.features, n_rows, n_threads)
    words, is_sparse = columns.by_row.view(np.uint64), tiles["storage"] == SPARSE
    if not len(words):
        words = aligned_zeros((n_words,), np.uint64)
        _pack_bytes(columns, tiles[tiles["storage"] == BYTE], words.view(np.uint8), n_threads)

    row_starts = np.zeros(is_sparse.sum() * (n_rows + 1) + 1, np.int64)
    cells = np.empty(len(columns.entry_rows), np.uint32)
    if is_sparse.any():
        _pack_entries(columns, tiles[is_sparse], row_starts, cells)
    return Tiles(tiles, words, row_starts, cells)


def _lay_out_tiles(features: np.ndarray, n_rows: int, n_threads: int) -> tuple[np.ndarray, int]:
    """The tiles, and the number of their words."""
    tiles = _plan_tiles(features, n_threads)
    is_byte, is_sparse = tiles["storage"] == BYTE, tiles["storage"] == SPARSE
    sizes = tiles["row_words"][is_byte] * -(-n_rows // 8) * 8
    tiles["start"][is_byte] = np.cumsum(sizes) - sizes
    tiles["start"][is_sparse] = np.arange(is_sparse.sum()) * (n_rows + 1)
    return tiles, int(sizes.sum())


def cut_tiles(tiles: np.ndarray, features: np.ndarray, n_threads: int) -> np.ndarray:
    """The tiles, with the BYTE ones cut between words if they are too few to give each thread one."""
    cell_starts = np.append(features["first_cell"], count_cells(features))
    is_byte = tiles["storage"] == BYTE
    most_parts = max(1, n_threads // max(1, int(is_byte.sum())))
    counts = np.where(is_byte, np.minimum(most_parts, tiles["row_words"]), 1)
    parts = np.repeat(tiles, counts)
    places = np.arange(len(parts)) - np.repeat(np.cumsum(counts) - counts, counts)
    skipped_words = places * parts["row_words"] // np.repeat(counts, counts)
    parts["start"] += skipped_words
    parts["first"] += 8 * skipped_words
    parts["stop"] = np.append(parts["first"][1:], len(features))
    parts["first_cell"], parts["stop_cell"] = cell_starts[parts["first"]], cell_starts[parts["stop"]]
    return parts


def _pack_bytes(columns: Columns, tiles: np.ndarray, out: np.ndarray, n_threads: int) -> None:
    block = rows_per_task(len(columns.features), 1 << 19)
    run_blocks(
        lambda a, b: _pack_rows(columns.bytes, tiles, a, b, out), columns.bytes.shape[1], block, n_threads
    )


def _plan_tiles(features: np.ndarray, n_threads: int) -> np.ndarray:
    cell_starts = np.append(features["first_cell"], count_cells(features))
    first_wide, first_sparse = np.searchsorted(features["storage"], [WIDE, SPARSE])
    n_sparse = min(n_threads, 1 + (cell_starts[-1] - cell_starts[first_sparse]) // _SPARSE_TILE_CELLS)
    bounds = np.unique(
        np.concatenate(
            (
                np.linspace(0, first_wide, 1 + -(-first_wide // TILE_FEATURES)).astype(np.int64),
                np.arange(first_wide, first_sparse),
                np.searchsorted(
                    cell_starts, np.linspace(cell_starts[first_sparse], cell_starts[-1], n_sparse + 1)
                ),
            )
        )
    )
    tiles = np.zeros(len(bounds) - 1, TILE)
    tiles["first"], tiles["stop"] = bounds[:-1], bounds[1:]
    tiles["storage"] = features["storage"][bounds[:-1]]
    tiles["first_cell"], tiles["stop_cell"] = cell_starts[bounds[:-1]], cell_starts[bounds[1:]]
    tiles["row_words"] = -(-np.diff(bounds) // 8)
    return tiles


@bare_kernel
def _pack_rows(columns: np.ndarray, tiles: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    for row in range(start, stop, BLOCK_ROWS):
        for tile in tiles:
            step = 8 * tile.row_words
            for column in range(tile.first, tile.stop):
                bins = columns[column][row : min(row + BLOCK_ROWS, stop)]
                at = 8 * tile.start + row * step + column - tile.first
                for i in range(len(bins)):
                    out[np.uint64(at + i * step)] = bins[i]


@bare_kernel
def _pack_entries(columns: Columns, tiles: np.ndarray, row_starts: np.ndarray, cells: np.ndarray) -> None:
    # A counting sort: `row_starts` holds counts, then each row's end, and at last each row's start.
    for tile in tiles:
        first, last = columns.features[tile.first].column, columns.features[tile.stop - 1].column
        for entry in range(columns.entry_starts[first], columns.entry_starts[last + 1]):
            row_starts[tile.start + columns.entry_rows[entry]] += 1
    for i in range(1, len(row_starts)):
        row_starts[i] += row_starts[i - 1]
    for tile in tiles:
        for feature in columns.features[tile.first : tile.stop]:
            for entry in range(
                columns.entry_starts[feature.column], columns.entry_starts[feature.column + 1]
            ):
                row = tile.start + columns.entry_rows[entry]
                row_starts[row] -= 1
                cells[row_starts[row]] = feature.first_cell + columns.entry_bins[entry]


def _batches(matrix: StreamedMatrix | DenseMatrix) -> Iterator[tuple[slice, DenseMatrix]]:
    if isinstance(matrix, StreamedMatrix):
        yield from matrix.batches()
        return
    size = 1 + _BATCH_VALUES // matrix.shape[1]
    for start in range(0, matrix.shape[0], size):
        yield slice(start, start + size), DenseMatrix(matrix.values[start : start + size])


def bin_by_row(
    matrix: StreamedMatrix | DenseMatrix, binning: Binning, n_copies: int, n_threads: int
) -> Columns:
    """For rows too many to keep twice: only the tiles, and room for `n_copies` in a `ColumnCache`."""
    n_rows, features = matrix.shape[0], lay_out_features(binning, sparse=False)
    tiles, n_words = _lay_out_tiles(features, n_rows, n_threads)
    tiles = tiles[tiles["storage"] == BYTE]
    for tile in tiles:
        own = features[tile["first"] : tile["stop"]]
        own["first_byte"], own["row_bytes"] = 8 * tile["start"] + np.arange(len(own)), 8 * tile["row_words"]
    columns = empty_columns(features, 0)
    by_row, wide = aligned_zeros((8 * n_words,), np.uint8), np.empty((len(columns.wide), n_rows), np.uint16)
    for place, batch in _batches(matrix):
        binned, shifted = empty_columns(features, batch.shape[0]), tiles.copy()
        fill_columns(binned, 0, batch, binning, n_threads)
        shifted["start"] += place.start * tiles["row_words"]
        _pack_bytes(binned, shifted, by_row, n_threads)
        wide[:, place] = binned.wide
    is_byte = features["storage"] == BYTE
    features["column"][is_byte] = -1
    copies = np.empty((min(n_copies, is_byte.sum()), n_rows), np.uint8)
    return columns._replace(bytes=copies, wide=wide, by_row=by_row)


class ColumnCache:
    """Keeps by feature, too, the bins of those features that divide the most rows: they partition faster."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._loads = np.zeros(len(columns.features))
        self._n_trees = 0

    def note(self, nodes: np.ndarray) -> None:
        """Take in a finished tree, while no other one grows."""
        splits = nodes[nodes["left"] != 0]
        self._loads += np.bincount(splits["split"]["feature"], splits["count"], len(self._loads))
        self._n_trees += 1
        if self._n_trees % _TREES_PER_REFRESH == 1:
            self._refresh()
            self._loads /= 2

    def _refresh(self) -> None:
        features, copies = self._columns.features, self._columns.bytes
        candidates = np.flatnonzero(features["storage"] == BYTE)
        wanted, others = np.split(candidates[np.argsort(-self._loads[candidates])], [len(copies)])
        features["column"][others] = -1
        free = set(range(len(copies))) - set(features["column"][wanted])
        for number in wanted[features["column"][wanted] < 0]:
            column, feature = free.pop(), features[number]
            copies[column] = self._columns.by_row[feature["first_byte"] :: feature["row_bytes"]][
                : copies.shape[1]
            ]
            feature["column"] = column
