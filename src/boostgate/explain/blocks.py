"""Dense blocks of chosen features, from either kind of matrix."""

from __future__ import annotations

import numpy as np

from boostgate.data.matrix import DenseMatrix, Matrix


def feature_block(matrix: Matrix, features: np.ndarray, start: int, stop: int) -> np.ndarray:
    """float64 (features, rows), C-contiguous. `features` must rise."""
    if isinstance(matrix, DenseMatrix):
        return np.array(matrix.values[start:stop, features].T, np.float64, order="C")
    entries = slice(matrix.row_starts[start], matrix.row_starts[stop])
    rows = np.repeat(np.arange(stop - start), np.diff(matrix.row_starts[start : stop + 1]))
    stored = matrix.features[entries]
    wanted = np.isin(stored, features)
    block = np.zeros((len(features), stop - start))
    block[np.searchsorted(features, stored[wanted]), rows[wanted]] = matrix.values[entries][wanted]
    return block
