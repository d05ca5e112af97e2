"""One view of every table that users bring. A library is imported only when the input comes from it."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from boostgate.data.columns import (
    Column,
    Levels,
    Numbers,
    exact_in_float32,
    from_array,
    from_arrow,
    from_objects,
    settle,
    zoned,
)
from boostgate.data.matrix import DenseMatrix, Matrix, SparseMatrix
from boostgate.data.messages import about_column, shown
from boostgate.data.names import array_names
from boostgate.data.zones import name_of, zone_of
from boostgate.errors import DataError


@dataclass(frozen=True)
class Frame:
    """Columns that are converted only when asked for, so that those nobody uses can hold anything."""

    names: Sequence[str]
    n_rows: int
    read: Callable[[int], Column]
    named: bool = True

    def column(self, position: int) -> Column:
        with about_column(self.names[position]):
            return self.read(position)

    def select(self, positions: Sequence[int]) -> Frame:
        names = [self.names[at] for at in positions]
        return Frame(names, self.n_rows, lambda at: self.read(positions[at]), self.named)

    def take(self, rows: np.ndarray) -> Frame:
        return Frame(self.names, len(rows), lambda at: self.read(at).take(rows), self.named)

    def blanked(self, names: Collection[str]) -> Frame:
        """With no values in some columns, which keep their places."""
        blank = Numbers(np.full(self.n_rows, np.nan, np.float32))
        return replace(self, read=lambda at: blank if self.names[at] in names else self.read(at))

    def cached(self) -> Frame:
        """One that converts each column only once."""
        return Frame(self.names, self.n_rows, functools.cache(self.read), self.named)


def take_in(data: Any) -> Frame | Matrix:
    """A matrix for arrays of numbers, without a copy where possible, and a frame for everything else."""
    if isinstance(data, np.ndarray):
        return _from_array(data)
    if isinstance(data, Frame | DenseMatrix | SparseMatrix):
        return data
    if _is(data, "pandas", "DataFrame"):
        return _from_pandas(data)
    if _is(data, "polars", "DataFrame"):
        return Frame(data.columns, data.height, lambda at: as_column(data.to_series(at)))
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data):
        return _from_sparse(data)
    if isinstance(data, str | bytes | os.PathLike):
        raise DataError("A path or a text is not a table. Read a file with Dataset.from_file.")
    if isinstance(data, Mapping):
        return _from_columns(data)
    if isinstance(data, list | tuple):
        return _from_rows(data)
    if (table := _as_arrow(data)) is not None:
        return Frame(table.column_names, table.num_rows, lambda at: from_arrow(table.column(at)))
    if hasattr(data, "__array__"):
        return _from_array(np.asarray(data))
    raise DataError(
        f"A {type(data).__name__} can't be used as data. "
        "Give a NumPy array, a SciPy sparse matrix, or a pandas, Polars or Arrow table."
    )


def as_frame(data: Frame | Matrix) -> Frame:
    """A matrix as unnamed columns."""
    if isinstance(data, Frame):
        return data
    values = data.values if isinstance(data, DenseMatrix) else data.densified().values
    return Frame(array_names(values.shape[1]), len(values), lambda at: Numbers(values[:, at]), named=False)


def as_column(vector: Any) -> Column:
    """A 1-D array, series or list."""
    if isinstance(vector, Numbers | Levels):
        return vector
    if _is(vector, "pandas", "Series") or _is(vector, "pandas", "Index"):
        return _from_pandas_array(vector.array)
    if _is(vector, "pandas.api.extensions", "ExtensionArray"):
        return _from_pandas_array(vector)
    if _is(vector, "polars", "Series"):
        vector = (
            vector.to_list() if str(vector.dtype) in ("Object", "Int128", "UInt128") else vector.to_arrow()
        )
    if _is(vector, "pyarrow", "Array") or _is(vector, "pyarrow", "ChunkedArray"):
        return from_arrow(vector)
    if isinstance(vector, list | tuple | range):
        is_numeric = set(map(type, vector)) in ({float}, {int}) and np.array(vector).dtype.kind in "if"
        return Numbers(np.array(vector)) if is_numeric else from_objects(vector)
    array = np.asanyarray(vector)
    if array.ndim != 1:
        raise DataError(f"it needs one value for each row, not {shown(vector)}.")
    return from_array(array)


def _is(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _from_array(array: np.ndarray) -> Frame | Matrix:
    if array.dtype.names and array.ndim == 1:
        names = array.dtype.names
        return Frame(names, len(array), lambda at: from_array(array[names[at]]))
    if array.ndim != 2:
        raise DataError(
            f"The data needs the shape (rows, features), not {array.shape}. "
            "Reshape your data: X.reshape(-1, 1) for one feature, X.reshape(1, -1) for one row."
        )
    is_masked = type(array).__name__ == "MaskedArray"
    if not is_masked:
        array = np.asarray(array)
    # Floats would merge such integers, which may be categories.
    has_ids = array.dtype.kind in "iu" and array.dtype.itemsize == 8 and _has_huge(array)
    if is_masked or has_ids or array.dtype.kind not in "biuf":
        return Frame(
            array_names(array.shape[1]), len(array), lambda at: from_array(array[:, at]), named=False
        )
    if array.dtype.kind == "f":
        dtype = np.float32 if array.dtype.itemsize <= 4 else np.float64
    else:
        dtype = np.float32 if exact_in_float32(array) else np.float64
    if array.dtype == dtype and array.flags.forc and array.flags.aligned:
        return DenseMatrix(array)
    return DenseMatrix(
        np.array(array, dtype, order="F" if abs(array.strides[0]) < abs(array.strides[1]) else "C")
    )


def _from_sparse(matrix: Any) -> SparseMatrix:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise DataError(f"A sparse matrix needs two dimensions of real numbers, not {shown(matrix)}.")
    try:
        if matrix.format in ("csr", "csc"):
            # A second object on the same arrays: the checks, and their cached flags, leave the user's alone.
            matrix = type(matrix)((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
            matrix.check_format(full_check=True)
        rows = matrix.tocsr()
    except ValueError as error:
        raise DataError(f"The sparse matrix is damaged: {error}.") from None
    if not rows.has_canonical_format:
        rows = rows.astype(np.float64, copy=True)
        rows.sum_duplicates()
    return SparseMatrix(rows.indptr, rows.indices, rows.data, rows.shape[1])


def _from_pandas(frame: Any) -> Frame | Matrix:
    names = [name if isinstance(name, str) else _flat_name(name) for name in frame.columns.tolist()]
    if hasattr(frame, "_get_column_array"):  # a twentieth of the time that making a Series takes
        return Frame(names, len(frame), lambda at: _from_pandas_array(frame._get_column_array(at)))  # noqa: SLF001
    return Frame(names, len(frame), lambda at: _from_pandas_array(frame.iloc[:, at].array))


def _flat_name(name: object) -> str:
    return "_".join(str(part) for part in name if part != "") if isinstance(name, tuple) else str(name)


def _from_pandas_array(array: Any) -> Column:
    import pandas as pd

    dtype = array.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        levels = dtype.categories.tolist()
        return Levels(array.codes, levels, levels if dtype.ordered else (), is_category=True)
    if isinstance(dtype, pd.PeriodDtype):
        return _from_pandas_array(array.to_timestamp())
    if isinstance(dtype, pd.DatetimeTZDtype):
        zone = name_of(dtype.tz) or zone_of(array[~array.isna()].to_pydatetime()) or "UTC"
        return zoned(from_array(np.asarray(array.tz_convert(None))), zone)
    if isinstance(array, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
        return Numbers(array.to_numpy(dtype.numpy_dtype, na_value=0), array.isna())
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return as_column(array.__arrow_array__())
    values = np.asarray(array)
    if values.dtype != object:
        return from_array(values)
    try:
        codes, levels = pd.factorize(values)
    except TypeError:
        return from_objects(values.tolist())
    return settle(Levels(codes, levels.tolist()))


def _from_columns(columns: Mapping[Any, Any]) -> Frame:
    vectors = list(columns.values())
    lengths = {len(v) if hasattr(v, "__len__") and not isinstance(v, str) else -1 for v in vectors}
    if len(lengths) != 1 or -1 in lengths:
        raise DataError(
            "A dict needs one list of the same length for each column. For one row, use predict_row."
        )
    return Frame([str(name) for name in columns], lengths.pop(), lambda at: as_column(vectors[at]))


def _from_rows(rows: Sequence[Any]) -> Frame | Matrix:
    if rows and all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        return _from_columns({name: [row.get(name) for row in rows] for name in names})
    try:
        array = np.array(rows)
    except ValueError:
        raise DataError("The rows of the data differ in length.") from None
    is_exact = array.dtype.kind in "biu" or (array.dtype.kind == "f" and not _has_huge(array))
    return _from_array(array if is_exact else np.array(rows, object))


def _has_huge(array: np.ndarray) -> bool:
    return bool(array.size) and bool(
        np.fmax.reduce(array, None) > 2**53 or np.fmin.reduce(array, None) < -(2**53)
    )


def _as_arrow(data: Any) -> Any:
    if _is(data, "pyarrow", "Table") or _is(data, "pyarrow", "RecordBatch"):
        return data
    if getattr(data, "ndim", 2) != 2 or len(getattr(data, "shape", "..")) != 2:
        return None
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.DataFrame):
        return frame.to_arrow()
    if hasattr(data, "__arrow_c_stream__"):
        import pyarrow as pa

        return pa.table(data)
    return None
