"""What ties rows to each other: the entity that each belongs to, and its time. Validation respects both."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np

from boostgate.data.columns import Column, Levels
from boostgate.data.conventions import Conventions
from boostgate.data.frames import Frame, as_column
from boostgate.data.messages import name_rows, shown
from boostgate.data.values import plain
from boostgate.errors import DataError

NO_ENTITY = np.iinfo(np.int64).min


def read_entities(given: Any, n_rows: int, name: str | None = None) -> np.ndarray:
    """An int64 key for each row's id, or `NO_ENTITY`. It follows from the id alone, so partitions agree."""
    column = _one_column(given, n_rows, "The entity" if name is None else f"The entity {shown(name)}")
    if isinstance(column, Levels):
        return np.array([*map(_key, column.levels), NO_ENTITY], np.int64)[column.codes]
    values = column.values
    if values.dtype.kind == "f":
        is_whole = (values == np.floor(values)) & (np.abs(values) < 2.0**63)
        whole = np.where(is_whole, values, 0).astype(np.int64)
        values = np.where(is_whole, whole, values.astype(np.float64).view(np.int64))
    return np.where(column.absent(), NO_ENTITY, values.astype(np.int64))


def read_times(given: Any, n_rows: int, name: str | None = None) -> np.ndarray:
    """float64: seconds since 1970, or the user's own numbers."""
    what = "The time" if name is None else f"The time {shown(name)}"
    column = _one_column(given, n_rows, what)
    if isinstance(column, Levels):
        from boostgate.data.io.frame_text import read_as_trained  # Arrow is slow to import

        try:
            column = read_as_trained(column, what, "feature", Conventions.found())
        except DataError as error:
            raise DataError(f"{what}: {error}") from None
    if isinstance(column, Levels):
        raise DataError(f"{what} holds text. Give dates or numbers.")
    missing = column.absent() | ~np.isfinite(column.values)
    if missing.any():
        raise DataError(f"{what} is missing in {name_rows(missing)}. Correct or remove such rows.")
    return column.values.astype(np.float64)


def _one_column(given: Any, n_rows: int, what: str) -> Column:
    try:
        if not isinstance(given, Frame):
            column = as_column(given)
        elif len(given.names) == 1:
            column = given.read(0)
        else:
            raise DataError("it has several columns. Give one.")
    except DataError as error:
        raise DataError(f"{what} can't be used: {error}") from None
    if len(column) != n_rows:
        raise DataError(f"{what} has {len(column):,} values, but the data has {n_rows:,} rows.")
    return column


def _key(level: Any) -> int:
    value = plain(level)
    if value is None:
        return NO_ENTITY
    if not isinstance(value, str) and value == int(value) and abs(value) < 2**63:
        return int(value)
    digest = hashlib.blake2b(str(value).encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)
