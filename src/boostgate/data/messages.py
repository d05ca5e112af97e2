"""Pieces of the errors and warnings about data."""

from __future__ import annotations

import contextlib
import contextvars
import sys
import warnings
from collections.abc import Iterator, Sequence
from types import FrameType

import numpy as np

_FIRST_ROW = contextvars.ContextVar("first_row", default=0)


class DataWarning(UserWarning):
    """The data can be used, but may not be what was meant."""


def warn(message: str) -> None:
    """Warn at the line of the user's code that called into boostgate."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("boostgate."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DataWarning, stacklevel=level)


def listed(items: Sequence[object], limit: int = 5) -> str:
    """'a', 'a and b', 'a, b and 3 more'."""
    words = [str(item) for item in items[:limit]]
    if len(items) > limit:
        words.append(f"{len(items) - limit:,} more")
    return " and ".join([", ".join(words[:-1]), words[-1]]) if len(words) > 1 else "".join(words)


@contextlib.contextmanager
def counting_from(first_row: int) -> Iterator[None]:
    """Let the errors about one batch name its rows by their place in the whole file."""
    token = _FIRST_ROW.set(first_row)
    try:
        yield
    finally:
        _FIRST_ROW.reset(token)


def name_rows(bad: np.ndarray, first_row: int = 0) -> str:
    """'row 3' or 'rows 3 and 7', from a mask with one entry or one row of entries for each row."""
    rows = np.flatnonzero(bad if bad.ndim == 1 else bad.any(axis=1)) + first_row + _FIRST_ROW.get()
    return f"{'row' if len(rows) == 1 else 'rows'} {listed(rows.tolist())}"


def shown(value: object) -> str:
    """A value as it goes in a message: quoted, on one line and short."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:56]}...{text[-1]}"
