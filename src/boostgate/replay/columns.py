"""Arrow columns: nested fields by dotted name, matrices, and codes for distinct values."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.columns import is_text
from boostgate.data.names import match_columns
from boostgate.errors import DataError, suggest

FieldPath = tuple[str, ...]


def _paths(fields: Sequence[pa.Field], above: FieldPath = ()) -> list[FieldPath]:
    paths = []
    for field in fields:
        paths.append((*above, field.name))
        if pa.types.is_struct(field.type):
            paths += _paths(list(field.type), paths[-1])
    return paths


def plain_paths(schema: pa.Schema) -> list[FieldPath]:
    """The columns and fields that hold one value a row."""
    return [path for path in _paths(list(schema)) if not pa.types.is_nested(type_at(schema, path))]


def find_path(schema: pa.Schema, name: str) -> FieldPath | None:
    """The steps to a field, apart from case and padding. A field of `input` needs no prefix."""
    paths = _paths(list(schema))
    found = match_columns([name, f"input.{name}"], [".".join(path) for path in paths])
    return next((paths[at] for at in found if at is not None), None)


def require_path(schema: pa.Schema, name: str, role: str) -> FieldPath:
    path = find_path(schema, name)
    if path is None:
        hint = suggest(name, [".".join(path) for path in _paths(list(schema))])
        raise DataError(f"The dataset has no {role} {name!r}. {hint}")
    return path


def type_at(schema: pa.Schema, path: FieldPath) -> pa.DataType:
    kind = schema.field(path[0]).type
    for step in path[1:]:
        kind = kind.field(step).type
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def values_at(batch: pa.RecordBatch, path: FieldPath) -> pa.Array:
    """The field's values, which are null wherever a struct above them is."""
    column = batch.column(path[0])
    return decoded(pc.struct_field(column, list(path[1:])) if len(path) > 1 else column)


def decoded(values: pa.Array) -> pa.Array:
    """Values in a type that Arrow can hash, sort and take from."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    return values.cast(pa.string()) if pa.types.is_string_view(values.type) else values


def without_blanks(column: pa.Array) -> pa.Array:
    """The decoded values, with null for NaN and for blank text."""
    values = decoded(column)
    if pa.types.is_floating(values.type):
        return pc.if_else(pc.is_nan(values), None, values)
    if is_text(values.type):
        return pc.if_else(pc.equal(pc.utf8_trim_whitespace(values), ""), None, values)
    return values


def flattened(lists: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """All the items, and the row of each. A null list is an empty one."""
    if pa.types.is_null(lists.type):
        return lists[:0], np.empty(0, np.int64)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return decoded(lists.flatten()), np.repeat(np.arange(len(lists)), lengths)


def member(items: pa.Array, name: str) -> pa.Array | None:
    """One field of structs, apart from case and padding; None if they have no such field."""
    if pa.types.is_null(items.type):
        return items
    if not pa.types.is_struct(items.type):
        return None
    (at,) = match_columns([name], [field.name for field in items.type])
    return None if at is None else decoded(pc.struct_field(items, [at]))


def levels_of(values: pa.Array) -> tuple[np.ndarray, list]:
    """Each value's position among the distinct ones, and those as Python values. Null is one of them."""
    if pa.types.is_null(values.type):
        return np.zeros(len(values), np.int64), [None]
    encoded = pc.dictionary_encode(values, null_encoding="encode")
    return encoded.indices.to_numpy().astype(np.int64), encoded.dictionary.to_pylist()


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


class Codes:
    """Each row's position among a column's distinct values, chunk by chunk. A long column waits on disk."""

    def __init__(self, chunks: Iterable[pa.Array]) -> None:
        self._file = tempfile.SpooledTemporaryFile(1 << 20)  # noqa: SIM115
        self._bounds = [0]
        self.values: pa.Array = pa.nulls(0)
        pending: list[pa.Array] = []
        for chunk in chunks:
            pending.append(chunk.cast(pa.int8()) if pa.types.is_null(chunk.type) else chunk)
            self._bounds.append(self._bounds[-1] + len(chunk))
            # The known values are hashed again each time, so wait for as many new rows.
            if sum(map(len, pending)) >= len(self.values):
                self._encode(pending)
        if pending:
            self._encode(pending)

    def _encode(self, pending: list[pa.Array]) -> None:
        n_known = len(self.values)
        joined = pa.concat_arrays([self.values, *pending] if n_known else pending)
        encoded = pc.dictionary_encode(joined, null_encoding="encode")  # in order of first appearance
        self._file.write(encoded.indices[n_known:].to_numpy().tobytes())
        self.values = encoded.dictionary
        pending.clear()

    def __iter__(self) -> Iterator[np.ndarray]:
        for start, stop in itertools.pairwise(self._bounds):
            self._file.seek(4 * start)
            yield np.frombuffer(self._file.read(4 * (stop - start)), np.int32)

    def whole(self) -> np.ndarray:
        self._file.seek(0)
        return np.frombuffer(self._file.read(), np.int32)

    def close(self) -> None:
        self._file.close()
