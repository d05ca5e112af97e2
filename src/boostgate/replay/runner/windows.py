"""Cutting a log into windows of time."""

from __future__ import annotations

import datetime as dt
import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.columns import is_text
from boostgate.data.messages import name_rows, shown
from boostgate.data.values import as_time, is_number, parse_number
from boostgate.errors import DataError, ParameterError
from boostgate.replay.columns import levels_of, require_path, type_at, values_at
from boostgate.replay.runner.dataset import ReplayData

MOST_WINDOWS = 10_000  # over a year of hours
_DAY = 86_400
_UNITS = {"s": 1, "min": 60, "h": 3600, "d": _DAY, "w": 7 * _DAY}
_FIRST_MONDAY = 4 * _DAY  # of 1970, so that weeks start on Mondays


@dataclass(frozen=True)
class Windows:
    """Those that have rows, oldest first."""

    of_rows: np.ndarray
    starts: list[Any]  # times, or numbers
    names: list[str]


def cut_into_windows(data: ReplayData, time: str, window: Any) -> Windows:
    """The edges don't depend on the rows, so they stay where they are as the log grows."""
    path = require_path(data.schema, time, "time column")
    kind = type_at(data.schema, path)
    are_numbers = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    length = _step(window, time) if are_numbers else _seconds(window)
    column = pa.chunked_array(values_at(batch, path) for batch in data.scan([path[0]]))
    values = np.asarray(column, np.float64) if are_numbers else _clock_seconds(column.combine_chunks(), time)
    if not np.isfinite(values).all():
        raise DataError(
            f"The time column {shown(time)} has no date or time in {name_rows(~np.isfinite(values), 0)}. "
            "Correct or remove such rows."
        )
    origin = 0 if are_numbers else _FIRST_MONDAY
    numbers, of_rows = np.unique((values - origin) // length, return_inverse=True)
    if len(numbers) > MOST_WINDOWS:
        hint = " For seconds since 1970, a day is --window 86400." if are_numbers else ""
        raise DataError(
            f"{shown(time)} falls into {len(numbers):,} windows, and the limit is {MOST_WINDOWS:,}. "
            f"Give a longer --window.{hint}"
        )
    edges = (origin + numbers * length).tolist()
    if are_numbers:
        starts = [int(edge) if edge.is_integer() else edge for edge in edges]
        return Windows(of_rows, starts, [f"{time} {start:.15g}" for start in starts])
    form = "%Y-%m-%d" if length % _DAY == 0 else "%Y-%m-%d %H:%M" if length % 60 == 0 else "%Y-%m-%d %H:%M:%S"
    moments = list(pd.to_datetime(edges, unit="s"))
    return Windows(of_rows, moments, [moment.strftime(form) for moment in moments])


def _seconds(window: Any) -> float:
    if window is None:
        return _DAY
    found = re.fullmatch(rf"(\d+) ?({'|'.join(_UNITS)})", str(window).strip().lower())
    length = int(found[1]) * _UNITS[found[2]] if found else 0.0
    if isinstance(window, dt.timedelta):
        length = window.total_seconds()
    if length <= 0:
        raise ParameterError(f"window is {window!r}. Give a length such as 30min, 6h, 1d or 2w.")
    return length


def _step(window: Any, time: str) -> float:
    step = 1 if window is None else parse_number(window) if isinstance(window, str) else window
    if step is None or not is_number(step) or not 0 < step < math.inf:
        raise ParameterError(
            f"{shown(time)} holds numbers, and window is {window!r}. Give a number in the column's own unit."
        )
    return float(step)


def _clock_seconds(values: pa.Array, time: str) -> np.ndarray:
    """As the clock of the column's own zone shows them, so that a day starts at its midnight."""
    if pa.types.is_timestamp(values.type) and values.type.tz:
        values = pc.local_timestamp(values)
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        return np.asarray(values.cast(pa.timestamp("us"), safe=False).cast(pa.int64()), np.float64) / 1e6
    if not is_text(values.type):
        raise DataError(
            f"The time column {shown(time)} is {values.type}. Give one of dates, times or numbers."
        )
    codes, texts = levels_of(values)
    return np.array([as_time(text) for text in texts], np.float64)[codes]
