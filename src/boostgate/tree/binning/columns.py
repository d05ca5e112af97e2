"""Rows as bins, feature by feature, which is how partitioning reads them.

A feature is stored in one of three ways. The choice changes the speed, never the model.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from boostgate.data.matrix import DenseMatrix, Matrix, SparseMatrix
from boostgate.data.streamed import StreamedMatrix
from boostgate.runtime.intrinsics import stack_array
from boostgate.runtime.jit import bare_kernel, inline, inner
from boostgate.runtime.threads import run_blocks
from boostgate.tree.binning.cuts import Binning, by_feature
from boostgate.tree.cut_index import CutIndex, count_cuts_below, index_cuts
from boostgate.tree.matrix_view import MatrixView, load_feature, view_of

BYTE, WIDE, SPARSE = 0, 1, 2  # one byte a row; two, for over 256 bins; only the rows with an entry
_LINE_CELLS = 4  # of a histogram, in a cache line
_BLOCK_ROWS = 256  # binned feature by feature, so that row-major values stay in cache
_VALUES_PER_TASK = 1 << 17  # a few hundred microseconds: worth a thread

# In order of storage. `index` is the user's numbering, `column` counts within the storage.
# If that is -1, the last two find its bins in `Columns.by_row`.
_FEATURE_FIELDS = "index storage column first_cell n_bins zero_bin categorical first_byte row_bytes"
FEATURE = np.dtype([(name, "i8") for name in _FEATURE_FIELDS.split()])


class Columns(NamedTuple):
    features: np.ndarray
    bytes: np.ndarray  # uint8 (columns, rows)
    wide: np.ndarray  # uint16 (columns, rows)
    entry_starts: np.ndarray  # compressed sparse columns; other rows are in the feature's `zero_bin`
    entry_rows: np.ndarray
    entry_bins: np.ndarray
    by_row: np.ndarray  # uint8; if not empty, the tiles' bytes, and `bytes` holds only some features


class IndexedBinning(NamedTuple):
    binning: Binning
    cuts: CutIndex


def index_binning(binning: Binning) -> IndexedBinning:
    n_cuts = np.where(binning.categorical, 0, np.diff(binning.starts))
    return IndexedBinning(binning, index_cuts(binning.table, binning.starts[:-1], n_cuts))


@inline
def padded_bins(n_bins: int) -> int:
    """A feature's cells in a histogram, which fill whole cache lines."""
    return (n_bins + _LINE_CELLS - 1) & -_LINE_CELLS


def _cell_counts(features: np.ndarray) -> np.ndarray:
    return (features["n_bins"] + _LINE_CELLS - 1) & -_LINE_CELLS


def count_cells(features: np.ndarray) -> int:
    """Those of a histogram, with a line more for a scan to run into."""
    return int(_cell_counts(features).sum()) + _LINE_CELLS


def lay_out_features(binning: Binning, sparse: bool) -> np.ndarray:
    storage = np.where(binning.n_bins <= 256, BYTE, WIDE)
    if sparse:
        storage[:] = SPARSE
    order = np.argsort(storage, kind="stable")
    features = np.zeros(len(order), FEATURE)
    features["index"], features["storage"] = order, storage[order]
    features["column"] = np.arange(len(order)) - np.searchsorted(storage[order], storage[order])
    features["n_bins"], features["categorical"] = binning.n_bins[order], binning.categorical[order]
    features["first_cell"] = np.cumsum(_cell_counts(features)) - _cell_counts(features)
    return features


def empty_columns(features: np.ndarray, n_rows: int) -> Columns:
    n_bytes, n_wide, n_sparse = np.bincount(features["storage"], minlength=3)
    dense = np.empty((n_bytes, n_rows), np.uint8), np.empty((n_wide, n_rows), np.uint16)
    entries = np.zeros(n_sparse + 1, np.int64), np.zeros(0, np.uint32), np.zeros(0, np.uint16)
    return Columns(features, *dense, *entries, np.zeros(0, np.uint8))


def bin_matrix(matrix: Matrix, binning: Binning, n_threads: int) -> Columns:
    columns = empty_columns(lay_out_features(binning, isinstance(matrix, SparseMatrix)), matrix.shape[0])
    index = index_binning(binning)
    if not isinstance(matrix, SparseMatrix):
        for place, batch in (
            matrix.batches() if isinstance(matrix, StreamedMatrix) else [(slice(0, 0), matrix)]
        ):
            fill_columns(columns, place.start, batch, index, n_threads)
        return columns
    starts, rows, values = by_feature(matrix)
    columns = columns._replace(
        entry_starts=starts, entry_rows=rows, entry_bins=np.empty(len(rows), np.uint16)
    )
    _bin_sparse(index, values, columns)
    return columns


def fill_columns(
    columns: Columns, first_row: int, batch: DenseMatrix, index: IndexedBinning, n_threads: int
) -> None:
    fill = functools.partial(_bin_dense, index, view_of(batch), columns, first_row)
    run_blocks(
        fill,
        batch.shape[0],
        _BLOCK_ROWS * (1 + _VALUES_PER_TASK // (_BLOCK_ROWS * batch.shape[1])),
        n_threads,
    )


@inner
def _bin_values(index: IndexedBinning, feature: int, values: np.ndarray, bins: np.ndarray) -> None:
    """`bins` is int64."""
    binning = index.binning
    if binning.categorical[feature]:
        table = binning.table[binning.starts[feature] : binning.starts[feature + 1]]
        for i in range(len(values)):
            bins[i] = int(table[int(values[i])]) if 0 <= values[i] < len(table) else 0
    else:
        count_cuts_below(index.cuts, feature, values, bins)
        for i in range(len(values)):
            bins[i] += values[i] == values[i]


@bare_kernel
def _bin_dense(
    index: IndexedBinning, matrix: MatrixView, columns: Columns, shift: int, start: int, stop: int
) -> None:
    values, bins = stack_array(_BLOCK_ROWS).view(np.float64), stack_array(_BLOCK_ROWS)
    for row in range(start, stop, _BLOCK_ROWS):
        n = min(_BLOCK_ROWS, stop - row)
        for feature in columns.features:
            load_feature(matrix, feature.index, row, values[:n])
            _bin_values(index, feature.index, values[:n], bins)
            if feature.storage == BYTE:
                narrow = columns.bytes[feature.column][shift + row :]
                for i in range(n):
                    narrow[i] = bins[i]
            else:
                wide = columns.wide[feature.column][shift + row :]
                for i in range(n):
                    wide[i] = bins[i]


@bare_kernel
def _bin_sparse(index: IndexedBinning, values: np.ndarray, columns: Columns) -> None:
    zero, bins, starts = stack_array(1).view(np.float64), stack_array(_BLOCK_ROWS), columns.entry_starts
    zero[0] = 0
    for feature in columns.features:
        _bin_values(index, feature.index, zero, bins)
        feature.zero_bin = bins[0]
        for start in range(starts[feature.index], starts[feature.index + 1], _BLOCK_ROWS):
            stop = min(start + _BLOCK_ROWS, starts[feature.index + 1])
            _bin_values(index, feature.index, values[start:stop], bins)
            for i in range(stop - start):
                columns.entry_bins[start + i] = bins[i]
