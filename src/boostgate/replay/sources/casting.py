"""Casting a column to the type in a model's signature, where nothing is lost."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.columns import is_list, is_text
from boostgate.replay.sources.base import CastError

if TYPE_CHECKING:
    from mlflow.types.schema import Array, Object

_ARROW_TYPES = {
    "boolean": pa.bool_(),
    "integer": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.large_string(),
    "binary": pa.large_binary(),
    "datetime": pa.timestamp("ns"),
}
_REFUSED = (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError)


def cast_to_signature(name: str, column: pa.Array, declared: Any) -> pa.Array:
    """`declared` is one of MLflow's column types. Raises CastError."""
    from mlflow.types.schema import Array, DataType, Object

    if isinstance(declared, DataType):
        return cast_scalars(name, column, _ARROW_TYPES[declared.name], declared.name)
    if isinstance(declared, Array) and is_list(column.type):
        return _cast_lists(name, column, declared)
    if isinstance(declared, Object) and pa.types.is_struct(column.type):
        return _cast_structs(name, column, declared)
    if isinstance(declared, Array | Object) and not (
        pa.types.is_null(column.type) or pa.types.is_map(column.type)
    ):
        raise CastError(
            name, None, f"it holds {column.type}, and the signature asks for {type(declared).__name__}"
        )
    return column


def cast_scalars(name: str, column: pa.Array, kind: pa.DataType, kind_name: str) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type == kind:
        return column
    if not _can_cast(column.type, kind) and column.null_count < len(column):
        raise CastError(name, None, f"it holds {column.type}, and the signature asks for {kind_name}")
    if (cast := _lossless(column, kind)) is not None:
        return cast
    row = _first_loss(column, kind)
    raise CastError(name, row, f"{column[row].as_py()!r} can't become the signature's {kind_name} unchanged")


def _can_cast(source: pa.DataType, target: pa.DataType) -> bool:
    if pa.types.is_timestamp(target):  # MLflow's datetime has no time zone
        is_naive = pa.types.is_timestamp(source) and source.tz in (None, "UTC", "+00:00")
        return is_naive or pa.types.is_date(source) or is_text(source)
    if is_text(target):  # a float has no one spelling
        return is_text(source) or pa.types.is_integer(source) or pa.types.is_date(source)
    return not (pa.types.is_nested(source) or pa.types.is_temporal(source))


def _lossless(column: pa.Array, kind: pa.DataType) -> pa.Array | None:
    source = column.type
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    try:
        if pa.types.is_decimal(source) and pa.types.is_floating(kind):
            return column.cast(pa.string()).cast(kind)  # by way of text, to get the nearest float
        if not (pa.types.is_integer(source) or pa.types.is_floating(source)) or is_text(kind):
            return column.cast(kind)
        # Arrow's own check lets 2 become true and 0.1 lose digits, and refuses large integers that fit.
        cast = column.cast(kind, safe=not pa.types.is_floating(kind))
        if _is_same(cast.cast(source, safe=False), column) or _spells_the_same(cast, column):
            return cast
    except _REFUSED:
        pass
    return None


def _is_same(left: pa.Array, right: pa.Array) -> bool:
    return bool(pc.all(_matches(left, right)).as_py())


def _matches(left: pa.Array, right: pa.Array) -> pa.Array:
    return pc.or_(pc.equal(left, right), pc.and_(pc.not_equal(left, left), pc.not_equal(right, right)))


def _spells_the_same(cast: pa.Array, column: pa.Array) -> bool:
    """The double 0.1, as read from a text file, loses nothing as the float that also prints as 0.1."""
    if (column.type, cast.type) != (pa.float64(), pa.float32()):
        return False
    reread = cast.cast(pa.string()).cast(pa.float64())
    return bool(pc.all(pc.or_(_matches(reread, column), _matches(cast.cast(pa.float64()), column))).as_py())


def _first_loss(column: pa.Array, kind: pa.DataType) -> int:
    start, stop = 0, len(column)
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (start, middle) if _lossless(column[start:middle], kind) is None else (middle, stop)
    return start


def _cast_lists(name: str, column: pa.Array, declared: Array) -> pa.Array:
    offsets = list_offsets(column)
    try:
        items = cast_to_signature(name, column.flatten(), declared.dtype)
    except CastError as error:
        row = None if error.row is None else int(np.searchsorted(offsets, error.row, "right")) - 1
        raise CastError(error.column, row, error.problem) from None
    return pa.LargeListArray.from_arrays(pa.array(offsets, pa.int64()), items, mask=column.is_null())


def _cast_structs(name: str, column: pa.Array, declared: Object) -> pa.Array:
    """Fields that the signature doesn't name are left out, as such columns are."""
    properties = {entry.name: entry for entry in declared.properties}
    present = {field.name: values for field, values in zip(column.type, column.flatten(), strict=True)}
    for entry in properties.values():
        if entry.required and entry.name not in present:
            raise CastError(name, None, f"it has no field {entry.name!r}, which the signature requires")
    fields = {
        field: cast_to_signature(f"{name}.{field}", values, properties[field].dtype)
        for field, values in present.items()
        if field in properties
    }
    if not fields:
        return column
    return pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=column.is_null())


def list_offsets(column: pa.Array) -> np.ndarray:
    """Where each list starts in `column.flatten()`, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(column.value_lengths().fill_null(0).to_numpy())])
