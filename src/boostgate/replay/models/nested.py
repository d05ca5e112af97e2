"""Nested Arrow columns as plain lists and dicts, column by column: several times faster than `to_pylist`."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.data.arrow_columns import is_list


def list_offsets(column: pa.Array) -> np.ndarray:
    """Where each list starts in `column.flatten()`, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(column.value_lengths().fill_null(0).to_numpy())])


def plain_values(column: pa.Array, keep_width: bool = False) -> list[Any]:
    """`keep_width` gives 32-bit numbers as NumPy scalars: a signature that asks for them takes no others."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return plain_values(column.dictionary_decode(), keep_width)
    if pa.types.is_map(kind):
        return column.to_pylist(maps_as_pydicts="lossy")
    if pa.types.is_struct(kind):
        names = [field.name for field in kind]
        fields = [plain_values(field, keep_width) for field in column.flatten()]
        values: list[Any] = list(map(dict, map(zip, itertools.repeat(names), zip(*fields, strict=True))))
    elif is_list(kind):
        items = plain_values(column.flatten(), keep_width)
        values = [items[start:stop] for start, stop in itertools.pairwise(list_offsets(column).tolist())]
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind):
        numbers = (column.fill_null(0) if column.null_count else column).to_numpy()
        values = list(numbers) if keep_width and kind.bit_width == 32 else numbers.tolist()
    elif pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return column.to_numpy(zero_copy_only=False).tolist()
    else:
        return column.to_pylist()
    if column.null_count:
        for row in np.flatnonzero(column.is_null().to_numpy(zero_copy_only=False)).tolist():
            values[row] = None
    return values
