"""Pieces of the errors and warnings about data."""

from __future__ import annotations

import contextlib
import contextvars
import errno
import inspect
import os
import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from boostgate.errors import BoostgateError, DataError
from boostgate.support.urls import without_password

_FIRST_ROW = contextvars.ContextVar("first_row", default=0)


class DataWarning(UserWarning):
    """The data can be used, but may not be what was meant."""


def warn(message: str) -> None:
    """Warn at the line of the user's code that called into boostgate."""
    level = 1
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith(("boostgate.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DataWarning, stacklevel=level)


class about_column:
    """Put a column's name before the errors about its values. A class is the quicker, for wide tables."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if isinstance(error, DataError):
            raise DataError(f"Column {shown(self._name)}: {error}") from None


@contextlib.contextmanager
def about_file(path: str | os.PathLike[str]) -> Iterator[None]:
    """Put a file's name before the errors about it, once, and without a URL's password."""
    try:
        yield
    except (DataError, OSError) as error:
        if isinstance(error, BrokenPipeError) or getattr(error, "errno", None) == errno.ENOSPC:
            raise  # no fault of the file
        name, fault = without_password(os.fspath(path)), without_password(str(error))
        is_named = name.endswith(fault.partition(": ")[0]) and ": " in fault
        raise DataError(f"{name}: {fault.partition(': ')[2] if is_named else fault}") from None


@contextlib.contextmanager
def refusing(fault: str) -> Iterator[None]:
    """Turn whatever a library raises on a bad file, and they raise every kind, into a DataError."""
    try:
        yield
    except (BoostgateError, MemoryError):
        raise
    except Exception as error:
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise
        raise DataError(f"{fault}: {' '.join(without_password(str(error)).split())[:200]}") from None


def listed(items: Sequence[object], limit: int = 5, total: int = 0) -> str:
    """'a', 'a and b', 'a, b and 3 more'. `total` counts items that are not even given."""
    words = [str(item) for item in items[:limit]]
    if (total := total or len(items)) > limit:
        words.append(f"{total - limit:,} more")
    return " and ".join([", ".join(words[:-1]), words[-1]]) if len(words) > 1 else "".join(words)


@contextlib.contextmanager
def counting_from(first_row: int) -> Iterator[None]:
    """Let the errors about one batch name its rows by their place in the whole file."""
    token = _FIRST_ROW.set(first_row)
    try:
        yield
    finally:
        _FIRST_ROW.reset(token)


def first_of_batch() -> int:
    """The row that `counting_from` has set."""
    return _FIRST_ROW.get()


def name_rows(bad: np.ndarray, first_row: int = 0) -> str:
    """'row 3' or 'rows 3 and 7', from a mask with one entry or one row of entries for each row."""
    rows = np.flatnonzero(bad if bad.ndim == 1 else bad.any(axis=1)) + first_row + _FIRST_ROW.get()
    return f"{'row' if len(rows) == 1 else 'rows'} {listed(rows.tolist())}"


def shown(value: object) -> str:
    """A value as it goes in a message: quoted, on one line and short."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:56]}...{text[-1]}"
