"""Rows as bins, kept twice: by feature for partitioning, and by row for histograms.

A feature is stored in one of three ways. The choice changes the speed, never the model.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from boostgate.data.matrix import DenseMatrix, Matrix, SparseMatrix
from boostgate.runtime.jit import bare_kernel
from boostgate.runtime.memory import aligned_zeros
from boostgate.runtime.threads import run_blocks
from boostgate.tree.binning import Binning, bin_values, by_feature
from boostgate.tree.source import Source, as_source, load_feature

BYTE, WIDE, SPARSE = 0, 1, 2
TILE_FEATURES = 32  # half a cache line of bins, and a table that stays near the first-level cache
_SPARSE_TILE_CELLS = 16_384
_BLOCK_ROWS = 256
_VALUES_PER_TASK = 1 << 17

# In order of storage. `index` is the user's numbering, `column` counts within the storage.
# If that is -1, the last two find its bins in `Columns.by_row`.
_FEATURE_FIELDS = "index storage column first_cell n_bins zero_bin categorical first_byte row_bytes"
FEATURE = np.dtype([(name, "i8") for name in _FEATURE_FIELDS.split()])
# Neighbouring features whose histograms are built in one pass. `start` locates the tile's rows.
TILE = np.dtype(
    [(name, "i8") for name in ("storage", "first", "stop", "first_cell", "stop_cell", "start", "row_words")]
)


class Columns(NamedTuple):
    features: np.ndarray
    bytes: np.ndarray  # uint8 (columns, rows)
    wide: np.ndarray  # uint16 (columns, rows)
    entry_starts: np.ndarray  # compressed sparse columns; other rows are in the feature's `zero_bin`
    entry_rows: np.ndarray
    entry_bins: np.ndarray
    by_row: np.ndarray  # uint8; if not empty, the tiles' words, and `bytes` holds only some features


class Tiles(NamedTuple):
    tiles: np.ndarray
    words: np.ndarray  # uint64: for each BYTE tile, each row's bins
    row_starts: np.ndarray  # for each SPARSE tile, (rows + 1) positions in `cells`
    cells: np.ndarray


def count_cells(features: np.ndarray) -> int:
    return int(features["n_bins"].sum())


def lay_out_features(binning: Binning, sparse: bool) -> np.ndarray:
    storage = np.where(binning.n_bins <= 256, BYTE, WIDE)
    if sparse:
        storage[:] = SPARSE
    order = np.argsort(storage, kind="stable")
    features = np.zeros(len(order), FEATURE)
    features["index"], features["storage"] = order, storage[order]
    features["column"] = np.arange(len(order)) - np.searchsorted(storage[order], storage[order])
    features["n_bins"], features["categorical"] = binning.n_bins[order], binning.categorical[order]
    features["first_cell"] = np.cumsum(features["n_bins"]) - features["n_bins"]
    return features


def empty_columns(features: np.ndarray, n_rows: int) -> Columns:
    n_bytes, n_wide, n_sparse = np.bincount(features["storage"], minlength=3)
    dense = np.empty((n_bytes, n_rows), np.uint8), np.empty((n_wide, n_rows), np.uint16)
    entries = np.zeros(n_sparse + 1, np.int64), np.zeros(0, np.uint32), np.zeros(0, np.uint16)
    return Columns(features, *dense, *entries, np.zeros(0, np.uint8))


def bin_matrix(matrix: Matrix, binning: Binning, n_threads: int) -> Columns:
    columns = empty_columns(lay_out_features(binning, isinstance(matrix, SparseMatrix)), matrix.shape[0])
    if isinstance(matrix, DenseMatrix):
        fill_columns(columns, 0, matrix, binning, n_threads)
        return columns
    starts, rows, values = by_feature(matrix)
    bins = np.empty(len(rows), np.uint16)
    _bin_sparse(binning, starts, values, columns.features, bins, *_block_scratch())
    return columns._replace(entry_starts=starts, entry_rows=rows, entry_bins=bins)


def fill_columns(
    columns: Columns, first_row: int, batch: DenseMatrix, binning: Binning, n_threads: int
) -> None:
    source = as_source(batch)

    def fill(start: int, stop: int) -> None:
        _bin_dense(binning, source, start, stop, columns, first_row, *_block_scratch())

    run_blocks(
        fill,
        batch.shape[0],
        _BLOCK_ROWS * (1 + _VALUES_PER_TASK // (_BLOCK_ROWS * batch.shape[1])),
        n_threads,
    )


def _block_scratch() -> tuple[np.ndarray, np.ndarray]:
    return np.zeros(_BLOCK_ROWS), np.zeros(_BLOCK_ROWS, np.int64)


@bare_kernel
def _bin_dense(
    binning: Binning,
    source: Source,
    start: int,
    stop: int,
    columns: Columns,
    shift: int,
    values: np.ndarray,
    bins: np.ndarray,
) -> None:
    for row in range(start, stop, len(values)):
        n = min(len(values), stop - row)
        for feature in columns.features:
            load_feature(source, feature.index, row, values[:n])
            bin_values(binning, feature.index, values[:n], bins)
            if feature.storage == BYTE:
                narrow = columns.bytes[feature.column][shift + row :]
                for i in range(n):
                    narrow[i] = bins[i]
            else:
                wide = columns.wide[feature.column][shift + row :]
                for i in range(n):
                    wide[i] = bins[i]


@bare_kernel
def _bin_sparse(
    binning: Binning,
    starts: np.ndarray,
    values: np.ndarray,
    features: np.ndarray,
    out: np.ndarray,
    zeros: np.ndarray,
    bins: np.ndarray,
) -> None:
    for feature in features:
        bin_values(binning, feature.index, zeros[:1], bins)
        feature.zero_bin = bins[0]
        for start in range(starts[feature.index], starts[feature.index + 1], len(bins)):
            stop = min(start + len(bins), starts[feature.index + 1])
            bin_values(binning, feature.index, values[start:stop], bins)
            for i in range(stop - start):
                out[start + i] = bins[i]


def make_tiles(columns: Columns, n_threads: int) -> Tiles:
    n_rows = columns.bytes.shape[1]
    tiles, n_words = lay_out_tiles(columns.features, n_rows, n_threads)
    words, is_sparse = columns.by_row.view(np.uint64), tiles["storage"] == SPARSE
    if not len(words):
        words = aligned_zeros((n_words,), np.uint64)
        pack_bytes(columns, tiles[tiles["storage"] == BYTE], words.view(np.uint8), n_threads)

    row_starts = np.zeros(is_sparse.sum() * (n_rows + 1) + 1, np.int64)
    cells = np.empty(len(columns.entry_rows), np.uint32)
    if is_sparse.any():
        _pack_entries(columns, tiles[is_sparse], row_starts, cells)
    return Tiles(tiles, words, row_starts, cells)


def lay_out_tiles(features: np.ndarray, n_rows: int, n_threads: int) -> tuple[np.ndarray, int]:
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


def pack_bytes(columns: Columns, tiles: np.ndarray, out: np.ndarray, n_threads: int) -> None:
    block = _BLOCK_ROWS * (1 + 4 * _VALUES_PER_TASK // (_BLOCK_ROWS * len(columns.features)))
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
    tiles["first"], tiles["stop"], tiles["storage"] = (
        bounds[:-1],
        bounds[1:],
        features["storage"][bounds[:-1]],
    )
    tiles["first_cell"], tiles["stop_cell"] = cell_starts[bounds[:-1]], cell_starts[bounds[1:]]
    tiles["row_words"] = -(-np.diff(bounds) // 8)
    return tiles


@bare_kernel
def _pack_rows(columns: np.ndarray, tiles: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    for row in range(start, stop, _BLOCK_ROWS):
        for tile in tiles:
            step = 8 * tile.row_words
            for column in range(tile.first, tile.stop):
                bins = columns[column][row : min(row + _BLOCK_ROWS, stop)]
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
