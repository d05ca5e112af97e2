"""Matrices as Arrow columns: plain numbers for one output, lists for several."""

from __future__ import annotations

import numpy as np
import pyarrow as pa


def from_matrix(matrix: np.ndarray) -> pa.Array:
    values = pa.array(matrix.ravel())
    return values if matrix.shape[1] == 1 else pa.FixedSizeListArray.from_arrays(values, matrix.shape[1])


def to_matrix(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    if not pa.types.is_nested(column.type):
        return np.asarray(column)[:, None]
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return np.asarray(column.flatten()).reshape(len(column), -1)


def width_of(kind: pa.DataType) -> int:
    return kind.list_size if pa.types.is_fixed_size_list(kind) else 1
