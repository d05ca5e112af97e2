"""Whatever a model returned, as one output for each row."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from boostgate.data.messages import shown
from boostgate.data.names import match_columns
from boostgate.errors import suggest
from boostgate.replay.errors import OutputError
from boostgate.replay.sources.base import ModelInfo, ModelOutputs


def unwrapped(outputs: Any) -> Any:
    """A list, an array or a frame, out of JSON text or a mapping of columns."""
    if isinstance(outputs, str | bytes):
        with contextlib.suppress(ValueError, RecursionError):
            outputs = json.loads(outputs)
    if isinstance(outputs, Mapping) and outputs:
        if list(outputs) == ["predictions"]:
            return unwrapped(outputs["predictions"])
        with contextlib.suppress(ValueError, TypeError):
            outputs = pd.DataFrame({name: _column(values) for name, values in outputs.items()})
    if isinstance(outputs, pd.DataFrame | list | tuple):
        return outputs
    if hasattr(outputs, "__array__") and np.ndim(outputs) > 0:
        return np.asarray(outputs)
    raise OutputError(f"expected a list, an array or a frame with one output a row, not {shown(outputs)}.")


def _column(values: Any) -> Any:
    return list(values) if isinstance(values, np.ndarray) and values.ndim > 1 else values


def counted(outputs: Any, n_rows: int) -> Any:
    outputs = unwrapped(outputs)
    if len(outputs) != n_rows:
        raise OutputError(f"expected one output for each of {n_rows:,} rows, and got {len(outputs):,}.")
    return outputs


def rows_of(outputs: Any, n_rows: int) -> list[Any]:
    """A list with one output a row. A frame of several columns gives dicts."""
    outputs = counted(outputs, n_rows)
    if isinstance(outputs, pd.DataFrame):
        return outputs.iloc[:, 0].tolist() if outputs.shape[1] == 1 else outputs.to_dict("records")
    return outputs.tolist() if isinstance(outputs, np.ndarray) else list(outputs)


def as_frame(outputs: Any) -> pd.DataFrame | None:
    """Outputs whose columns have names: a frame, a mapping of columns, or a mapping for each row."""
    outputs = unwrapped(outputs)
    if isinstance(outputs, np.ndarray) and outputs.dtype.names:
        return pd.DataFrame(outputs)
    if not isinstance(outputs, pd.DataFrame):
        is_records = len(outputs) and all(isinstance(row, Mapping) for row in outputs)
        return pd.DataFrame(list(outputs)) if is_records else None
    if outputs.shape[1] == 1 and (inner := as_frame(outputs.iloc[:, 0])) is not None:
        return inner
    return outputs


def for_batch(outputs: Any, batch: pa.RecordBatch, column: str | None) -> Any:
    """The outputs in the order of the batch's rows; and of several named columns, only `column`."""
    if isinstance(outputs, Mapping) and list(outputs) == ["predictions"]:
        outputs = outputs["predictions"]
    if isinstance(outputs, Mapping) and any(isinstance(each, pd.Series) for each in outputs.values()):
        # Each on its own: a frame of them would sort some by their index and leave the arrays.
        outputs = {name: _in_order(each, batch, column) for name, each in outputs.items()}
    frame = None if column is None else as_frame(_in_order(outputs, batch, column))
    if frame is None or frame.shape[1] == 1:
        return _in_order(outputs, batch, column)
    names = [str(name) for name in frame.columns]
    (at,) = match_columns([str(column)], names)
    if at is None:
        raise OutputError(f"it has no column {column!r}. {suggest(str(column), names)}", row=0)
    return _in_order(frame, batch, column).iloc[:, [at]]


def _in_order(outputs: Any, batch: pa.RecordBatch, picked: str | None) -> Any:
    """A model that sorts or groups its frame returns the rows in another order, with their index or ids."""
    if not isinstance(outputs, pd.DataFrame | pd.Series) or len(outputs) != len(batch):
        return outputs
    index = outputs.index.get_level_values(-1)
    keys = {index.name: index}
    if outputs.ndim == 2 and outputs.shape[1] > 1:
        keys |= {name: pd.Index(values) for name, values in outputs.items() if name != picked}
    for name, returned in keys.items():
        is_input = name in batch.schema.names and not pa.types.is_nested(batch[name].type)
        if is_input and (order := _order(returned, pd.Index(batch[name].to_pandas()))) is not None:
            return outputs.iloc[order].reset_index(drop=True)
    if index.dtype.kind in "iu" and (order := _order(index, pd.RangeIndex(len(batch)))) is not None:
        # A lookup by id is in order, though its index of ids may look like shuffled positions.
        ids = (each for each in batch.columns if pa.types.is_integer(each.type))
        if not index.is_monotonic_increasing and not any(np.array_equal(each, index) for each in ids):
            outputs = outputs.iloc[order]
    return outputs.reset_index(drop=True)


def _order(returned: pd.Index, given: pd.Index) -> np.ndarray | None:
    """Where each given key is among the returned ones, if both are the same distinct keys."""
    try:
        order = returned.get_indexer(given) if returned.is_unique and given.is_unique else None
    except TypeError:  # a column of lists
        return None
    return None if order is None or (order < 0).any() else order


def by_class(outputs: ModelOutputs, info: ModelInfo, n_rows: int) -> list[dict[Any, float]] | None:
    """Each row's probabilities, from the estimator or from a model that says that it serves them."""
    if info.probabilities:
        matrix, classes = outputs.probabilities, info.classes
    elif info.metadata.get("prediction_kind") == "probability":
        matrix, classes = outputs.served, info.metadata.get("classes")
    else:
        return None
    matrix = np.asarray(counted(matrix, n_rows), np.float64).reshape(n_rows, -1)
    matrix = np.hstack([1 - matrix, matrix]) if matrix.shape[1] == 1 else matrix
    return [dict(zip(classes or range(len(row)), row, strict=False)) for row in matrix.tolist()]
