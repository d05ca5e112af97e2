"""Where a prediction's offsets come from: the argument, a Dataset, or the column that training used."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from boostgate.data.dataset import Dataset
from boostgate.data.frames import Frame, take_in
from boostgate.data.labels import read_offsets
from boostgate.data.messages import name_rows
from boostgate.data.names import find_columns, match_columns
from boostgate.errors import DataError

# The offset columns of training: several if each output has its own, none if it was given as values, and None
# if there was no offset.
Names = str | tuple[str, ...] | None


class Exposure(str):
    """The name of a column whose logarithm is the offset."""

    def offsets(self, exposures: np.ndarray) -> np.ndarray:
        if (bad := exposures <= 0).any():
            raise DataError(
                f"Column {str(self)!r}: the exposure is 0 or less in {name_rows(bad)}. "
                "Correct or remove such rows."
            )
        return np.log(exposures)


def from_exposure(data: Dataset) -> None:
    """Take a dataset's offset column, if it has one, for an exposure."""
    if data.offsets is not None:
        data.offset_name = Exposure(data.offset_name)
        data.offsets = data.offset_name.offsets(data.offsets)


def as_names(columns: Names) -> tuple[str, ...]:
    return (columns,) if isinstance(columns, str) else columns or ()


def for_rows(X: Any, offset: Any, columns: Names, shape: tuple[int, int]) -> np.ndarray | None:
    """Checked offsets of shape (rows,) or (rows, outputs), or None."""
    n_rows, n_outputs = shape
    if offset is None and isinstance(X, Dataset):
        offset = X.offsets
    elif offset is None and columns and isinstance(frame := take_in(X), Frame) and frame.named:
        positions = _positions(columns, frame.names)
        offset = frame.select(positions) if positions else None
        if positions and isinstance(columns, Exposure):
            offset = columns.offsets(read_offsets(offset, n_rows, columns))
    if offset is None:
        _refuse_if_forgotten(columns)
        return None
    offsets = read_offsets(np.full(n_rows, offset) if isinstance(offset, numbers.Real) else offset, n_rows)
    if offsets.ndim == 2 and offsets.shape[1] != n_outputs:
        raise DataError(
            f"The offset has {offsets.shape[1]} columns, but the model has {n_outputs} output(s)."
        )
    return offsets


def for_row(row: Any, offset: Any, columns: Names, n_outputs: int) -> Any:
    """One number, or one for each output."""
    if offset is None and columns and hasattr(row, "keys"):
        if isinstance(columns, str) and columns in row:
            offset = [row[columns]]
        else:
            keys = list(row.keys())
            offset = [row[keys[at]] for at in _positions(columns, list(map(str, keys)))] or None
        if offset is not None and isinstance(columns, Exposure):
            offset = columns.offsets(read_offsets(offset, 1, columns))
    if offset is None:
        _refuse_if_forgotten(columns)
        return 0.0
    values = offset if isinstance(offset, list) else np.ravel(offset).tolist()
    if len(values) == 1 and isinstance(values[0], float) and math.isfinite(values[0]):
        return values[0]
    return np.reshape(for_rows(None, [values], None, (1, n_outputs)), -1)  # type: ignore[arg-type]


def _positions(columns: Names, names: Sequence[str]) -> list[int]:
    """Where the offset columns stand, or nothing if they are all absent."""
    if set(match_columns(as_names(columns), names)) == {None}:
        return []
    return find_columns(as_names(columns), names, "offset column")


def _refuse_if_forgotten(columns: Names) -> None:
    """Without its offset, a model of claims by exposure would be wrong by the size of a typical exposure."""
    if isinstance(columns, Exposure):
        raise DataError(
            f"The model was trained with the exposure {str(columns)!r}, which this data lacks. "
            "Include that column, or pass its logarithm as offset= (0 for a rate)."
        )
    if columns:
        raise DataError(
            f"The model was trained with the offset {columns!r}, which this data lacks. "
            "Include that column, or pass offset= (0 to predict without one)."
        )
    if columns is not None:
        raise DataError(
            "The model was trained with an offset, and this data has none. "
            "Pass offset= (0 to predict without one)."
        )
