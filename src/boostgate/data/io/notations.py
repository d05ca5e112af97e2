"""The ways in which text spells numbers, truth values and dates."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.messages import shown
from boostgate.data.values import MONTHS, as_time
from boostgate.errors import DataError

TIME = pa.timestamp("us")


@dataclass(frozen=True, eq=False)
class Notation:
    name: str
    type: pa.DataType
    pattern: str
    convert: Callable[[pa.Array], pa.Array]  # of texts that fit, or nulls
    unless: str = ""

    def fits(self, texts: pa.Array) -> np.ndarray:
        fitting = matches(texts, self.pattern)
        return fitting & ~matches(texts, self.unless) if self.unless and fitting.any() else fitting


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    if len(texts) < 500:  # Arrow compiles its pattern anew for each call
        fits = re.compile(pattern, re.ASCII | re.IGNORECASE).fullmatch
        return np.array([fits(text) is not None for text in texts.to_pylist()], bool)
    return pc.match_substring_regex(texts, f"(?i)^(?:{pattern})$").to_numpy(zero_copy_only=False)


def _replace(texts: pa.Array, pattern: str, replacement: str = "") -> pa.Array:
    return pc.replace_substring_regex(texts, pattern, replacement)


_SIGN = "[-+−]?"
_GAPS = " '’\xa0\u202f\u2009"  # noqa: RUF001


def _decimal_pattern(point: str, thousands: str) -> str:
    grouped = (
        rf"[1-9]\d{{0,2}}(?:[{thousands}{_GAPS}]\d{{3}})+|[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    )
    return rf"(?:(?:\d+|{grouped})(?:[{point}]\d*)?|[{point}]\d+)(?:e[-+]?\d+)?"


def _to_float(texts: pa.Array, point: str, symbol: str) -> pa.Array:
    thousands = "," if point == "." else "."
    texts = _replace(_replace(texts, f"[{thousands}{_GAPS}{symbol})]"), "[−(]", "-")
    texts = _replace(texts, "^(.*)-$", r"-\1")
    numbers = pc.replace_substring(texts, ",", ".").cast(pa.float64())
    return pc.divide(numbers, 100.0) if symbol == "%" else numbers


def _to_whole(texts: pa.Array) -> pa.Array:
    return _replace(_replace(texts, r"^\+|\.0*$"), "−", "-").cast(pa.int64())


def _decimal(point: str, symbol: str) -> Notation:
    digits = _decimal_pattern(point, "," if point == "." else ".")
    mark = f"[{_GAPS}]?[{symbol}][{_GAPS}]?" if symbol else ""
    amount = f"(?:{mark}{digits}|{digits}{mark})" if symbol else digits
    pattern = rf"{_SIGN}{amount}|{mark}{_SIGN}{digits}|\({amount}\)|{mark}\({digits}\)|{amount}-"
    pattern += "" if symbol else f"|{_SIGN}inf(?:inity)?"
    return Notation(point, pa.float64(), pattern, partial(_to_float, point=point, symbol=symbol))


_YEAR = r"(?P<year>[12]\d{3}|9999|0001)"
_SHORT_YEAR = r"(?P<year>[12]\d{3}|9999|\d\d)"
_MONTH = r"(?P<month>0?[1-9]|1[0-2])"
_MONTH_NAME = rf"(?P<month>{'|'.join(MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_DAY = r"(?P<day>0?[1-9]|[12]\d|3[01])"
_CLOCK = (
    r"(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r" ?(?P<half>[ap]m)?"
)
_TIME = rf"(?:(?:T|,? +){_CLOCK} ?(?:Z|UTC|GMT|(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?"
_VERSION = r"\d\.\d+\.\d\d|\d\d\.\d\.\d\d"  # 1.2.10 is no date, though 01.02.10 is


class _Fields:
    """The named groups of a pattern, for texts without nulls."""

    def __init__(self, texts: pa.Array, pattern: str) -> None:
        self._groups = pc.extract_regex(pc.ascii_lower(texts), f"(?i)^(?:{pattern})$")

    def text(self, name: str) -> pa.Array:
        return self._groups.field(name)

    def number(self, name: str) -> np.ndarray:
        return pc.utf8_lpad(self.text(name), 1, "0").cast(pa.int64()).to_numpy()

    def equals(self, name: str, word: str) -> np.ndarray:
        return pc.equal(self.text(name), word).to_numpy(zero_copy_only=False)

    def microseconds(self) -> np.ndarray:
        hour, afternoon = self.number("hour"), self.equals("half", "pm")
        hour = np.where(afternoon | self.equals("half", "am"), hour % 12 + 12 * afternoon, hour)
        fraction = pc.utf8_rpad(self.text("fraction"), 9, "0").cast(pa.int64()).to_numpy() // 1000
        return ((hour * 60 + self.number("minute")) * 60 + self.number("second")) * 10**6 + fraction


def _to_timestamp(texts: pa.Array, pattern: str) -> pa.Array:
    encoded = pc.dictionary_encode(texts)
    fields = _Fields(encoded.dictionary, pattern)
    year = fields.number("year")
    is_short = pc.binary_length(fields.text("year")).to_numpy() == 2
    year = np.where(is_short, year + np.where(year < 69, 2000, 1900), year)  # POSIX's rule
    if "jan" in pattern:
        month = pc.index_in(fields.text("month"), pa.array(MONTHS)).to_numpy()
    else:
        month = fields.number("month") - 1
    months = ((year - 1970) * 12 + month).astype("M8[M]")
    days = months.astype("M8[D]") + (fields.number("day") - 1)
    if (overflowed := np.flatnonzero(days.astype("M8[M]") != months)).size:
        raise DataError(f"{shown(encoded.dictionary[overflowed[0]].as_py())} is not a day. Correct it.")
    zone = (fields.number("zone_hour") * 60 + fields.number("zone_minute")) * 60 * 10**6
    clock = fields.microseconds() + np.where(fields.equals("sign", "-"), zone, -zone)
    return pa.array(days.astype("M8[us]") + clock).take(encoded.indices)


def _to_time_of_day(texts: pa.Array) -> pa.Array:
    encoded = pc.dictionary_encode(texts)
    return pa.array(_Fields(encoded.dictionary, _CLOCK).microseconds(), pa.time64("us")).take(encoded.indices)


def _to_month(texts: pa.Array) -> pa.Array:
    return pa.array([text and int(as_time(text) or 0) * 10**6 for text in texts.to_pylist()], TIME)


def _date(name: str, pattern: str) -> Notation:
    return Notation(name, TIME, pattern + _TIME, partial(_to_timestamp, pattern=pattern + _TIME), _VERSION)


_INT64 = r"(?:\d{1,18}|[1-8]\d{18})"
WHOLE = Notation("whole", pa.int64(), _SIGN + _INT64, _to_whole)
WHOLE_POINT = Notation("whole with a point", pa.int64(), rf"{_SIGN}{_INT64}(?:\.0*)?", _to_whole)
POINT, COMMA = _decimal(".", ""), _decimal(",", "")
ISO_DATE = _date("ymd", rf"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}")
_ERA, _MM = r"(?:19|20|21)\d\d", "(?:0[1-9]|1[0-2])"
MONTH = Notation("month", TIME, f"{_ERA}[-/]{_MM}|(?:{_MM}[-/]|{_MONTH_NAME}[- ]){_ERA}", _to_month)
_OTHERS = (
    Notation("truth", pa.bool_(), "true|false", lambda texts: pc.equal(pc.ascii_lower(texts), "true")),
    Notation("clock", pa.time64("us"), _CLOCK, _to_time_of_day),
    ISO_DATE,
    _date("dmy", rf"{_DAY}[-/.]{_MONTH}[-/.]{_SHORT_YEAR}"),
    _date("mdy", rf"{_MONTH}[-/]{_DAY}[-/]{_SHORT_YEAR}"),
    _date("day and month name", rf"{_DAY}\.?[- ]{_MONTH_NAME},?[- ]{_SHORT_YEAR}"),
    _date("month name and day", rf"{_MONTH_NAME} {_DAY},? {_YEAR}"),
    MONTH,
)


@cache
def notations(symbol: str) -> tuple[Notation, ...]:
    """In order of preference. `symbol` is a currency or percent sign that every number of the column has."""
    if symbol:
        return _decimal(".", symbol), _decimal(",", symbol)
    return WHOLE, WHOLE_POINT, POINT, COMMA, *_OTHERS


@cache
def any_notation(symbol: str) -> str:
    return re.sub(r"\?P<\w+>", "?:", "|".join(notation.pattern for notation in notations(symbol)))


def symbol_in(text: str) -> str:
    return next((character for character in text if character in "$€£¥₹%"), "")
