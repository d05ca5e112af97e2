"""Whatever a model returned, as one output for each row."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from boostgate.data.messages import shown
from boostgate.replay.errors import OutputError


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
