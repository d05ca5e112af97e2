"""Any matrix as one kernel argument, so that no input type compiles a kernel of its own."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from boostgate.data.matrix import Matrix, SparseMatrix
from boostgate.runtime.jit import inline, inner, read_only


class MatrixView(NamedTuple):
    """Exactly one of `singles` and `doubles` holds the values. `row_starts` is empty unless sparse."""

    singles: np.ndarray
    doubles: np.ndarray
    row_step: int
    feature_step: int
    row_starts: np.ndarray
    features: np.ndarray


_EMPTY = MatrixView(
    read_only(np.zeros(0, np.float32)),
    read_only(np.zeros(0, np.float64)),
    0,
    0,
    read_only(np.zeros(0, np.int64)),
    read_only(np.zeros(0, np.int32)),
)


def view_of(matrix: Matrix) -> MatrixView:
    if isinstance(matrix, SparseMatrix):
        return MatrixView(_EMPTY.singles, matrix.values, 0, 0, matrix.row_starts, matrix.features)
    flat, row_step, feature_step = matrix.flat()
    if flat.dtype == np.float32:
        return MatrixView(read_only(flat), _EMPTY.doubles, row_step, feature_step, *_EMPTY[4:])
    return MatrixView(_EMPTY.singles, read_only(flat, np.float64), row_step, feature_step, *_EMPTY[4:])


@inline
def first_at_least(rising: np.ndarray, start: int, stop: int, value: float) -> int:
    while start < stop:
        middle = (start + stop) >> 1
        if rising[middle] < value:
            start = middle + 1
        else:
            stop = middle
    return start


@inline
def load_row(matrix: MatrixView, row: int, out: np.ndarray, holds_last: bool) -> None:
    """For a sparse matrix, `out` holds the row before or else zeros."""
    if len(matrix.row_starts):
        for entry in range(matrix.row_starts[row - holds_last], matrix.row_starts[row + 1]):
            out[matrix.features[entry]] = matrix.doubles[entry] if entry >= matrix.row_starts[row] else 0.0
    else:
        for feature in range(len(out)):
            at = np.uint64(row * matrix.row_step + feature * matrix.feature_step)
            out[feature] = np.float64(matrix.singles[at]) if len(matrix.singles) else matrix.doubles[at]


@inner
def load_feature(matrix: MatrixView, feature: int, first_row: int, out: np.ndarray) -> None:
    """Copy `len(out)` values of one feature of a dense matrix."""
    at = first_row * matrix.row_step + feature * matrix.feature_step
    if len(matrix.singles):
        for i in range(len(out)):
            out[i] = matrix.singles[np.uint64(at + i * matrix.row_step)]
    else:
        for i in range(len(out)):
            out[i] = matrix.doubles[np.uint64(at + i * matrix.row_step)]
