"""Single values: what counts as missing, as a number, as a time and as the same category."""

from __future__ import annotations

import datetime as dt
import enum
import itertools
import math
import numbers
import re
import unicodedata
import uuid
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cached_property
from pathlib import PurePath
from typing import Any

import numpy as np

from boostgate.data.messages import shown
from boostgate.errors import DataError

Plain = str | int | float | bool

# What stands for "no value" among numbers and dates, in lower case.
MISSING_MARKERS = frozenset(
    ["", *r"? - -- – — . na n/a n.a. #n/a #na <na> nan -nan nat null (null) none nil missing \n".split()]  # noqa: SIM905
)
# The same, with what statistics offices and surveys write for a number that nobody knows.
NO_NUMBER = MISSING_MARKERS | frozenset(
    word.strip()
    for word in """.., ..., …, :, *, **, ***, ****, *****, ---, ??, ???, n.a, n/k, n/d, n.d., nd, unk,
    unknown, not known, undefined, unspecified, not specified, not stated, not given, not provided,
    not reported, not recorded, not measured, not available, unavailable, not applicable, not answered,
    no answer, no response, no data, no value, refused, declined, withheld, undisclosed, suppressed,
    don't know, don\u2019t know, dont know, do not know, not sure, prefer not to say, prefer not to answer,
    tbd, blank, (blank), empty, k.a., unbekannt, inconnu, desconocido""".split(",")  # noqa: SIM905
)
TRUTH = {"true": True, "false": False}

_PLAIN_PUNCTUATION = str.maketrans("‘’“”–—", "''\"\"--")  # noqa: RUF001
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff"))  # spaces without width
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.ASCII)
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_YEAR_FIRST = re.compile(r"(?P<year>[12]\d{3})[-/](?P<month>0[1-9]|1[0-2])", re.ASCII)
_QUARTER = re.compile(r"([12]\d{3})[- ]?q([1-4])", re.ASCII | re.IGNORECASE)
_MONTH_FIRST = re.compile(
    rf"(?P<month>0[1-9]|1[0-2]|{'|'.join(MONTHS)})[a-z.]*[-/ ](?P<year>[12]\d{{3}})", re.ASCII
)
_WHOLE = re.compile(r"[+-]?\d{1,40}", re.ASCII)


def is_missing(value: Any) -> bool:
    """None, NaN, NaT, pandas' NA and blank text."""
    if isinstance(value, str):
        return not value.strip()
    if value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType"):
        return True
    if isinstance(value, Decimal):
        return value.is_nan()
    return isinstance(value, float | np.generic) and bool(value != value)


def is_number(value: object) -> bool:
    return isinstance(value, numbers.Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64)


def is_time(value: object) -> bool:
    return isinstance(value, dt.date | np.datetime64)


def is_duration(value: object) -> bool:
    return isinstance(value, dt.timedelta | dt.time | np.timedelta64)


def plain(value: Any) -> Plain | None:
    """A category as a model file stores it, or None for a missing one. 7.0 is 7."""
    if type(value) is str:
        return value if value.strip() else None
    if type(value) is int:
        return value
    if isinstance(value, enum.Enum):
        return plain(value.value)
    if is_missing(value):
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if is_number(value):
        if not isinstance(value, numbers.Integral) and not math.isfinite(value):
            return str(float(value))
        return int(value) if value == int(value) else float(value)
    if isinstance(value, bytes):
        return plain(value.decode(errors="backslashreplace"))
    if is_time(value):
        moment = _EPOCH + dt.timedelta(seconds=seconds(value))
        return moment.replace(tzinfo=None).isoformat().removesuffix("T00:00:00")
    if is_duration(value):
        return plain(seconds(value))
    if isinstance(value, str | uuid.UUID | PurePath) or type(value).__name__ in ("Interval", "Period"):
        return str(value)
    raise DataError(
        f"{shown(value)} is of type {type(value).__name__}, not a number, a text or a date. "
        "Convert the column, or leave it out."
    )


def sorted_values(values: Iterable[Plain]) -> tuple[Plain, ...]:
    """Distinct values in their one fixed order: numbers, then text."""
    distinct = dict.fromkeys(values)  # unlike a set, it reads them in the order that they lie in memory
    texts = sorted(value for value in distinct if isinstance(value, str))
    return (*sorted(value for value in distinct if not isinstance(value, str)), *texts)


def parse_number(text: str) -> int | float | None:
    """The number that a text spells plainly, if it does."""
    word = text.strip().lower()
    if _WHOLE.fullmatch(word):
        return int(word)
    return float(word) if _NUMBER.fullmatch(word) else TRUTH.get(word)


def as_number(value: Any) -> float | None:
    """A value as a numeric feature holds it: NaN if it is missing, None if it is no number."""
    if isinstance(value, str):
        if value.strip().lower() in MISSING_MARKERS:
            return math.nan
        number = parse_number(value)
        return None if number is None else float(number)
    if is_missing(value):
        return math.nan
    if is_duration(value):
        return seconds(value)
    try:
        return float(value) if is_number(value) else None
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def as_time(value: Any) -> float | None:
    """A date as seconds since 1970 in UTC: NaN if it is missing, None if it is no date."""
    if isinstance(value, str):
        if value.strip().lower() in MISSING_MARKERS:
            return math.nan
        try:
            value = dt.datetime.fromisoformat(value.strip())
        except ValueError:
            value = _first_of_month(value.strip())
            if value is None:
                return None
    if is_missing(value):
        return math.nan
    return seconds(value) if is_time(value) else None


def _first_of_month(text: str) -> dt.datetime | None:
    if quarter := _QUARTER.fullmatch(text):
        return dt.datetime(int(quarter[1]), 3 * int(quarter[2]) - 2, 1)
    found = _YEAR_FIRST.fullmatch(text) or _MONTH_FIRST.fullmatch(text.lower())
    if found is None:
        return None
    month = found["month"]
    return dt.datetime(int(found["year"]), int(month) if month.isdecimal() else MONTHS.index(month) + 1, 1)


def seconds(value: Any) -> float:
    """A date, duration or time of day in seconds, rounded exactly as `array_seconds` rounds it."""
    if hasattr(value, "asm8"):  # pandas keeps nanoseconds
        value = value.asm8
    if isinstance(value, np.datetime64 | np.timedelta64):
        return float(array_seconds(np.array([value]))[0])
    if isinstance(value, dt.time):
        return value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 10**6
    if isinstance(value, dt.datetime):
        value = (value if value.tzinfo else value.replace(tzinfo=dt.UTC)) - _EPOCH
    elif isinstance(value, dt.date):
        value = value - _EPOCH.date()
    return value.days * 86400 + value.seconds + value.microseconds / 10**6


def array_seconds(times: np.ndarray) -> np.ndarray:
    """datetime64 or timedelta64 in seconds. An instant gives the same float in every unit."""
    ticks = {"ms": 10**3, "us": 10**6, "ns": 10**9}.get(np.datetime_data(times.dtype)[0])
    if ticks is None:
        times, ticks = times.astype(f"{times.dtype.kind}8[s]"), 1
    whole, part = np.divmod(times.astype(np.int64), ticks)
    return np.where(np.isnat(times), np.nan, whole + part / ticks)


class Lookup:
    """The position of a value among categories or classes.

    Files lose types and padding, so the number 7 finds "7" or "007", "7" finds 7 and "a" finds " a", where
    only one of them fits. If it `folds`, a text also finds the only one with other spaces, or else the only
    one with the same `gist`. Two texts that differ otherwise never match: "7" is not "007".
    """

    folds = False

    def __init__(self, known: Sequence[Any], folds: bool = False) -> None:
        self.exact, self.folds = dict(zip(known, itertools.count())), folds
        self._aliases: dict[Plain, int | None] | None = None

    def find(self, value: Plain | None) -> int | None:
        position = self.exact.get(value)
        if position is not None or value is None:
            return position
        if not isinstance(value, str):
            return self._rounded(value) if type(value) is int and abs(value) > 2**53 else self._alias(value)
        position = self._alias(_tidy(value))
        if position is None:
            position = self.exact.get(parse_number(value), None)
        if position is None and self.folds:
            by_spacing, by_gist = self._folded
            position = by_spacing.get(spaced(value), by_gist.get(gist(value)))
        return position

    @cached_property
    def _folded(self) -> list[dict[str, int | None]]:
        tables: list[dict[str, int | None]] = [{}, {}]
        for known, at in self.exact.items():
            for table, key in (
                zip(tables, (spaced(known), gist(known)), strict=True) if isinstance(known, str) else ()
            ):
                table[key] = None if key in table else at
        return tables

    def _rounded(self, value: int) -> int | None:
        """Release 1 learnt the huge integers of an array as floats, and its models still know them so."""
        position = self.exact.get(float(value)) if abs(value) <= 2**64 else None
        if position is None or any(type(known) is int and known != float(known) for known in self.exact):
            return self._alias(value)
        return position

    def _alias(self, key: Plain) -> int | None:
        if self._aliases is None:
            aliases: dict[Plain, int | None] = {}
            for known, at in self.exact.items():
                for alias in (_tidy(known), parse_number(known)) if isinstance(known, str) else ():
                    if alias is not None:
                        aliases[alias] = None if alias in aliases else at
            self._aliases = aliases
        return self._aliases.get(key)


def spaced(text: str) -> str:
    """A text with single, plain spaces and no padding."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_INVISIBLE)
    return " ".join(text.split())


def gist(text: str) -> str:
    """A text without the differences that typing and word processors bring in."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_PLAIN_PUNCTUATION | _INVISIBLE)
    return " ".join(text.casefold().split()).removesuffix(".")


def _tidy(text: str) -> str:
    text = unicodedata.normalize("NFC", text.strip())
    # pandas gives the interval (2, 5] as (2.0, 5.0] where its column has gaps.
    return re.sub(r"\.0(?=[,\])])", "", text) if text.startswith(("(", "[")) else text
