"""Rows as bins, feature by feature, which is how partitioning reads them.

A feature is stored in one of three ways. The choice changes the speed, never the model.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from boostgate.data.matrix import DenseMatrix, Matrix, SparseMatrix
from boostgate.data.streamed import StreamedMatrix
from boostgate.runtime.jit import bare_kernel
from boostgate.runtime.threads import run_blocks
from boostgate.tree.binning.cuts import Binning, bin_values, by_feature
from boostgate.tree.matrix_view import MatrixView, load_feature, view_of

BYTE, WIDE, SPARSE = 0, 1, 2
BLOCK_ROWS = 256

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
    by_row: np.ndarray  # uint8; if not empty, the tiles' words, and `bytes` holds only some features


def rows_per_task(n_features: int, n_values: int) -> int:
    return BLOCK_ROWS * (1 + n_values // (BLOCK_ROWS * n_features))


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
    if not isinstance(matrix, SparseMatrix):
        for place, batch in (
            matrix.batches() if isinstance(matrix, StreamedMatrix) else [(slice(0, 0), matrix)]
        ):
            fill_columns(columns, place.start, batch, binning, n_threads)
        return columns
    starts, rows, values = by_feature(matrix)
    bins = np.empty(len(rows), np.uint16)
    _bin_sparse(binning, starts, values, columns.features, bins, *_block_scratch())
    return columns._replace(entry_starts=starts, entry_rows=rows, entry_bins=bins)


def fill_columns(
    columns: Columns, first_row: int, batch: DenseMatrix, binning: Binning, n_threads: int
) -> None:
    matrix = view_of(batch)

    def fill(start: int, stop: int) -> None:
        _bin_dense(binning, matrix, start, stop, columns, first_row, *_block_scratch())

    run_blocks(fill, batch.shape[0], rows_per_task(batch.shape[1], 1 << 17), n_threads)


def _block_scratch() -> tuple[np.ndarray, np.ndarray]:
    return np.zeros(BLOCK_ROWS), np.zeros(BLOCK_ROWS, np.int64)


@bare_kernel
def _bin_dense(
    binning: Binning,
    matrix: MatrixView,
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
            load_feature(matrix, feature.index, row, values[:n])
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
