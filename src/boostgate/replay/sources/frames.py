"""A batch of rows in the form that a model takes."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.columns import is_list
from boostgate.replay.sources.base import CastError, InputLayout
from boostgate.replay.sources.casting import cast_scalars, cast_to_signature, list_offsets

if TYPE_CHECKING:  # a model without a signature needs no MLflow
    from mlflow.types.schema import Schema, TensorSpec

_WITHOUT_NULLS = ("integer", "long")


def model_input(rows: pa.RecordBatch, signature: Schema | None, layout: InputLayout) -> Any:
    """A pandas frame, or arrays for a tensor signature. The model may write to it. Raises CastError."""
    if signature is not None and signature.is_tensor_spec():
        return _tensors(rows, signature)
    declared = _declared_types(rows, signature)
    columns = {
        name: _values(name, column, declared.get(name), layout)
        for name, column in zip(rows.schema.names, rows.columns, strict=True)
    }
    frame = pd.DataFrame(columns, copy=True)
    if signature is not None and signature.has_input_names():
        # A model fitted on unnamed columns has numbers for names.
        frame.columns = pd.Index([{str(n): n for n in signature.input_names()}.get(c, c) for c in columns])
    return frame


def _declared_types(rows: pa.RecordBatch, signature: Schema | None) -> dict[str, Any]:
    if signature is None:
        return {}
    if signature.has_input_names():
        return {str(spec.name): spec.type for spec in signature.inputs}
    _check_width(rows, len(signature.inputs))
    return dict(zip(rows.schema.names, signature.input_types(), strict=True))


def _check_width(rows: pa.RecordBatch, width: int) -> None:
    if rows.num_columns != width:
        raise CastError(
            "",
            None,
            f"its signature has {width} unnamed inputs, and the data has {rows.num_columns}. "
            "List them in order under `features` in the configuration",
        )


def _values(name: str, column: pa.Array, declared: Any, layout: InputLayout) -> Any:
    if name in layout.categories:
        return _categorical(column, layout.categories[name])
    if declared is not None:
        column = cast_to_signature(name, column, declared)
    if pa.types.is_nested(column.type):
        values = plain_values(column, keep_width=declared is not None)
        return np.fromiter(values, dtype=object, count=len(values))
    if getattr(declared, "name", None) in _WITHOUT_NULLS:
        _refuse_nulls(name, column, declared.name)
    elif name in layout.with_nulls and pa.types.is_integer(column.type):
        column = cast_scalars(name, column, pa.float64(), "double")
    elif name in layout.with_nulls and pa.types.is_boolean(column.type):
        return column.to_numpy(zero_copy_only=False).astype(object)
    return column.to_pandas()


def _refuse_nulls(name: str, column: pa.Array, kind_name: str) -> None:
    if column.null_count:
        raise CastError(
            name,
            pc.index(column.is_null(), True).as_py(),
            f"it is null, which the signature's {kind_name} can't hold. Declare the column as double",
        )


def _categorical(column: pa.Array, categories: pa.Array) -> pd.Categorical:
    codes = pc.index_in(column.cast(categories.type), value_set=categories).fill_null(-1)
    return pd.Categorical.from_codes(codes.to_numpy(), categories=pd.Index(categories.to_pandas()))


def _tensors(rows: pa.RecordBatch, signature: Schema) -> Any:
    specs: list[Any] = signature.inputs
    if signature.has_input_names():
        return {spec.name: _tensor(rows.select([spec.name]), spec) for spec in specs}
    spec = specs[0]
    if not any(is_list(field.type) for field in rows.schema) and -1 not in spec.shape[1:]:
        _check_width(rows, int(np.prod(spec.shape[1:])))
    return _tensor(rows, spec)


def _tensor(rows: pa.RecordBatch, spec: TensorSpec) -> np.ndarray:
    blocks = []
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        while is_list(column.type):
            if column.null_count or len(pc.unique(column.value_lengths())) > 1:
                raise CastError(name, None, "its lists differ in length, and the signature asks for a tensor")
            column = column.flatten()
        if spec.type.kind in "biuf":
            try:
                column = cast_scalars(name, column, pa.from_numpy_dtype(spec.type), spec.type.name)
                if spec.type.kind != "f":
                    _refuse_nulls(name, column, spec.type.name)
            except CastError as error:
                row = error.row and error.row * len(rows) // len(column)
                raise CastError(name, row, error.problem) from None
        blocks.append(column.to_numpy(zero_copy_only=False).reshape(len(rows), -1))
    return np.hstack(blocks).astype(spec.type, copy=False).reshape(len(rows), *spec.shape[1:])


def plain_values(column: pa.Array, keep_width: bool = False) -> list[Any]:
    """`keep_width` gives 32-bit numbers as NumPy scalars: a signature that asks for them takes no others."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return plain_values(column.dictionary_decode(), keep_width)
    if pa.types.is_map(kind):
        entries = column.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
        pairs = plain_values(entries)
        return [None if row is None else dict(map(dict.values, row)) for row in pairs]  # type: ignore[arg-type]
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
