"""Any matrix as one kernel argument, so that no input type compiles a kernel of its own."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from boostgate.data.matrix import Matrix, SparseMatrix
from boostgate.runtime.intrinsics import prefetch
from boostgate.runtime.jit import inline, inner, read_only
from boostgate.runtime.vectors import convert, load, shuffler, store

# The three stages of transposing eight vectors of eight lanes: by ones, twos and fours.
_low_ones, _high_ones = shuffler([0, 8, 1, 9, 4, 12, 5, 13]), shuffler([2, 10, 3, 11, 6, 14, 7, 15])
_low_twos, _high_twos = shuffler([0, 1, 8, 9, 4, 5, 12, 13]), shuffler([2, 3, 10, 11, 6, 7, 14, 15])
_low_fours, _high_fours = shuffler([0, 1, 2, 3, 8, 9, 10, 11]), shuffler([4, 5, 6, 7, 12, 13, 14, 15])
_AHEAD = 32  # values within a row between a prefetch and its use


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


@inline
def _four_rows(flat: np.ndarray, at: int, step: int) -> tuple[Any, Any, Any, Any]:
    """Eight values of each, transposed within the two halves."""
    for row in range(4):
        prefetch(flat, at + row * step + _AHEAD)
    a, b = load(flat, at, 8), load(flat, at + step, 8)
    c, d = load(flat, at + 2 * step, 8), load(flat, at + 3 * step, 8)
    a, b, c, d = _low_ones(a, b), _high_ones(a, b), _low_ones(c, d), _high_ones(c, d)
    return _low_twos(a, c), _high_twos(a, c), _low_twos(b, d), _high_twos(b, d)


@inline
def _store_features(out: np.ndarray, feature: int, first: int, upper: Any, lower: Any) -> None:
    store(out[feature], first, convert(_low_fours(upper, lower), np.float64))
    store(out[feature + 4], first, convert(_high_fours(upper, lower), np.float64))


@inner
def _transpose(flat: np.ndarray, at: int, step: int, n_rows: int, out: np.ndarray) -> None:
    for first in range(0, n_rows & -8, 8):
        upper, lower = (
            _four_rows(flat, at + first * step, step),
            _four_rows(flat, at + (first + 4) * step, step),
        )
        _store_features(out, 0, first, upper[0], lower[0])
        _store_features(out, 1, first, upper[1], lower[1])
        _store_features(out, 2, first, upper[2], lower[2])
        _store_features(out, 3, first, upper[3], lower[3])
    for row in range(n_rows & -8, n_rows):
        for feature in range(8):
            out[feature, row] = flat[at + row * step + feature]


@inline
def load_eight_features(
    matrix: MatrixView, feature: int, first_row: int, n_rows: int, out: np.ndarray
) -> bool:
    """Copy values of this feature and the next seven to the rows of `out`, if they are stored by row.

    Past the last feature they are the next row's, so it refuses where there is none.
    """
    at, size = first_row * matrix.row_step + feature, len(matrix.singles) + len(matrix.doubles)
    if matrix.feature_step != 1 or at + (n_rows - 1) * matrix.row_step + 8 > size:
        return False
    if len(matrix.singles):
        _transpose(matrix.singles, at, matrix.row_step, n_rows, out)
    else:
        _transpose(matrix.doubles, at, matrix.row_step, n_rows, out)
    return True
