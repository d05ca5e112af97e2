"""Where a prediction's offsets come from: the argument, a Dataset, or the column that training used."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

from boostgate.data.dataset import Dataset
from boostgate.data.frames import Frame, take_in
from boostgate.data.messages import warn
from boostgate.data.names import match_columns
from boostgate.data.vectors import read_offsets
from boostgate.errors import DataError


def for_rows(X: Any, offset: Any, column: str | None, shape: tuple[int, int]) -> np.ndarray | None:
    """Checked offsets of shape (rows,) or (rows, outputs), or None."""
    n_rows, n_outputs = shape
    if offset is None and isinstance(X, Dataset):
        offset = X.offsets
    elif offset is None and column is not None:
        offset = _column_of(take_in(X), column)
    if offset is None:
        _warn_if_forgotten(column)
        return None
    offsets = read_offsets(np.full(n_rows, offset) if isinstance(offset, numbers.Real) else offset, n_rows)
    if offsets.ndim == 2 and offsets.shape[1] != n_outputs:
        raise DataError(
            f"The offset has {offsets.shape[1]} columns, but the model has {n_outputs} output(s)."
        )
    return offsets


def for_row(row: Any, offset: Any, column: str | None, n_outputs: int) -> float | np.ndarray:
    if offset is None and column is not None and hasattr(row, "keys"):
        names = [column] if column in row else [str(name) for name in row.keys()]  # noqa: SIM118
        if (position := match_columns([column], names)[0]) is not None:
            offset = [row[names[position]]]
    if offset is None:
        _warn_if_forgotten(column)
        return 0.0
    values = offset if isinstance(offset, list | tuple) else np.ravel(offset).tolist()
    if len(values) == 1 and isinstance(values[0], float) and math.isfinite(values[0]):
        return values[0]
    return np.ravel(for_rows(None, [values], None, (1, n_outputs)))  # type: ignore[arg-type]


def _column_of(data: Any, name: str) -> Any:
    position = match_columns([name], data.names)[0] if isinstance(data, Frame) and data.named else None
    return None if position is None else data.column(position)


def _warn_if_forgotten(column: str | None) -> None:
    if column is not None:
        warn(
            f"The model was trained with the offset {column!r}, which this data lacks, so it counts as 0. "
            "Include that column, or pass offset= (0 if that is what you mean)."
        )
