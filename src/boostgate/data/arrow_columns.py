"""Arrow arrays as columns."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from boostgate.data.columns import Column, Levels, Numbers, from_array, from_objects, zoned
from boostgate.errors import DataError


def is_text(kind: pa.DataType) -> bool:
    return types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)


def is_list(kind: pa.DataType) -> bool:
    return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)


def from_arrow(array: pa.Array | pa.ChunkedArray) -> Column:
    kind = array.type
    if isinstance(array, pa.ChunkedArray) and array.num_chunks < 2:
        array = array.chunk(0) if array.num_chunks else pa.nulls(0, kind)
    if types.is_floating(kind) or (types.is_integer(kind) and not array.null_count):
        return Numbers(_numpy(array))
    if types.is_dictionary(kind):
        return _levels(array)
    if types.is_string_view(kind) or types.is_binary_view(kind):
        return from_arrow(array.cast(pa.large_string() if is_text(kind) else pa.large_binary()))
    if is_text(kind) or types.is_binary(kind) or types.is_large_binary(kind):
        return _levels(pc.dictionary_encode(array))
    if types.is_integer(kind) or types.is_boolean(kind):
        if not array.null_count:
            return Numbers(_numpy(array))
        return Numbers(_numpy(array.fill_null(pa.scalar(0).cast(kind))), _numpy(array.is_null()))
    if types.is_timestamp(kind) and kind.tz:
        return zoned(from_array(_numpy(array)))
    if types.is_timestamp(kind) or types.is_date(kind) or types.is_duration(kind):
        return from_array(_numpy(array))
    if types.is_decimal(kind):
        # Through text, which rounds correctly, as float(Decimal) does. The direct cast does not.
        return from_arrow(array.cast(pa.large_string()).cast(pa.float64()))
    if types.is_time(kind):
        return from_arrow(array.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns")))
    if types.is_null(kind):
        return Numbers(np.full(len(array), np.nan, np.float32))
    if types.is_nested(kind) and not types.is_run_end_encoded(kind):
        raise DataError("it holds lists or records, not single values. Flatten it, or leave it out.")
    return from_objects(array.to_pylist())


def _numpy(array: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return array.to_numpy(zero_copy_only=False)


def _levels(array: pa.Array | pa.ChunkedArray) -> Levels:
    is_ordered = array.type.ordered
    if isinstance(array, pa.ChunkedArray):
        is_ordered &= all(chunk.dictionary.equals(array.chunk(0).dictionary) for chunk in array.chunks)
        if array.num_chunks > 1 and any(chunk.dictionary.null_count for chunk in array.chunks):
            array = pc.dictionary_encode(array.cast(array.type.value_type))  # Arrow can't merge those
        if array.num_chunks > 1:  # the chunks' dictionaries together may outgrow a narrow index
            array = array.cast(pa.dictionary(pa.int32(), array.type.value_type))
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    codes = array.indices
    if array.null_count or not types.is_signed_integer(codes.type):
        codes = codes.cast(pa.int64()).fill_null(-1)
    levels = array.dictionary.to_pylist()
    return Levels(_numpy(codes), levels, levels if is_ordered else ())
