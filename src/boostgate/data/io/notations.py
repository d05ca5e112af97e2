"""The ways in which text spells numbers, truth values and dates."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.messages import shown
from boostgate.data.values import MONTHS, as_time
from boostgate.data.zones import zone_of
from boostgate.errors import DataError

TIME = pa.timestamp("us")
SYMBOLS = "$€£¥₹%"
POSIX_CENTURY = 1969  # the first of the years that two digits stand for in POSIX


@dataclass(frozen=True, eq=False)
class Notation:
    name: str
    type: pa.DataType
    pattern: str
    convert: Callable[..., pa.Array]  # of texts that fit, or nulls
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
_CURRENCY = re.compile(r"USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|Rs\.?|kr\.?|(?:R|US|CA?|AU?)\$")
_UNIT = r"[A-Za-zµμ°Ωа-я一-龥][A-Za-zµμ°Ω²³/.łčа-я一-龥]{0,11}(?: [a-z]{1,6}\.?)?[23]?"
# A number with any symbol or unit, or with a bound such as < 5 or 65+.
AMOUNT = (
    rf"[<>≤≥~]? ?{_SIGN}(?:(?P<before>{_CURRENCY.pattern}|[{SYMBOLS}]) ?)?\d(?:[\d.,{_GAPS}]*\d)?\+?"
    rf"[{_GAPS}]?(?P<unit>{_UNIT}|[{SYMBOLS}])?"
)


def _decimal_pattern(point: str, thousands: str) -> str:
    grouped = (
        rf"[1-9]\d{{0,2}}(?:[{thousands}{_GAPS}]\d{{3}})+|[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    )
    return rf"(?:(?:\d+|{grouped})(?:[{point}]\d*)?|[{point}]\d+)(?:e[-+]?\d+)?"


def is_unit(symbol: str | None) -> bool:
    return bool(symbol) and symbol not in list(SYMBOLS)


def _mark(symbol: str) -> str:
    """Case tells mW from MW. A word may have its plural."""
    return f"(?-i:{re.escape(symbol)}{'s?' * (len(symbol) > 1 and symbol.isalpha())})"


def _to_float(texts: pa.Array, point: str, symbol: str) -> pa.Array:
    thousands = "," if point == "." else "."
    texts = _replace(texts, _mark(symbol)) if symbol else texts
    texts = _replace(_replace(texts, f"[{thousands}{_GAPS})]"), "[−(]", "-")
    texts = _replace(texts, "^(.*)-$", r"-\1")
    numbers = pc.replace_substring(texts, ",", ".").cast(pa.float64())
    return pc.divide(numbers, 100.0) if symbol == "%" else numbers


def _to_whole(texts: pa.Array) -> pa.Array:
    return _replace(_replace(texts, r"^\+|\.0*$"), "−", "-").cast(pa.int64())


def _decimal(point: str, symbol: str) -> Notation:
    digits = _decimal_pattern(point, "," if point == "." else ".")
    mark = f"[{_GAPS}]?{_mark(symbol)}[{_GAPS}]?" if symbol else ""
    if is_unit(symbol) and not _CURRENCY.fullmatch(symbol):
        return Notation(
            point, pa.float64(), _SIGN + digits + mark, partial(_to_float, point=point, symbol=symbol)
        )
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
# As pandas, Python and spreadsheets write it: -1 days +23:00:00; 2 days, 1:30:00; 37:30:00.
_DURATION = (
    r"(?:(?P<day_sign>-?)(?P<days>\d{1,6}) days?,? ?)?"
    r"(?:(?P<sign>[-+]?)(?P<hour>\d{1,6}):(?P<minute>[0-5]\d):(?P<second>[0-5]\d)(?:\.(?P<fraction>\d{1,9}))?)?"
    r"(?P<half>)"
)
_SHORT_YEAR_AT = r"^\d\d?\.?[-/. ]\w+[.,]*[-/. ](?P<found>\d\d)(?:$|[T, ])"
_ZONE_AT = r"(?i):\d\d(?:[.,]\d+)? ?(?:[ap]m ?)?(?P<found>Z|UTC|GMT|[-+]\d\d:?(?:\d\d)?)$"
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


def _to_timestamp(texts: pa.Array, century: int = POSIX_CENTURY, *, pattern: str) -> pa.Array:
    encoded = pc.dictionary_encode(texts)
    fields = _Fields(encoded.dictionary, pattern)
    year = fields.number("year")
    is_short = pc.binary_length(fields.text("year")).to_numpy() == 2
    year = np.where(is_short, century + (year - century) % 100, year)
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


def _to_week(texts: pa.Array) -> pa.Array:
    return ISO_DATE.convert(pc.utf8_slice_codeunits(texts, 0, len("2024-01-31")))


def _to_duration(texts: pa.Array) -> pa.Array:
    encoded = pc.dictionary_encode(texts)
    fields = _Fields(encoded.dictionary, _DURATION)
    days = np.where(fields.equals("day_sign", "-"), -1, 1) * fields.number("days") * 86_400 * 10**6
    clock = np.where(fields.equals("sign", "-"), -1, 1) * fields.microseconds()
    return pa.array(days + clock, pa.duration("us")).take(encoded.indices)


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
MONTH = Notation(
    "month", TIME, f"{_ERA}(?:[-/]{_MM}|[- ]?q[1-4])|(?:{_MM}[-/]|{_MONTH_NAME}[- ]){_ERA}", _to_month
)
_DAYS = rf"{_ERA}-{_MM}-\d\d"
WEEK = Notation("week", TIME, f"{_DAYS}/{_DAYS}", _to_week)
DURATION = Notation("duration", pa.duration("us"), _DURATION, _to_duration)
WITH_SHORT_YEARS = ("dmy", "mdy", "day and month name")
_OTHERS = (
    Notation("truth", pa.bool_(), "true|false", lambda texts: pc.equal(pc.ascii_lower(texts), "true")),
    Notation("clock", pa.time64("us"), _CLOCK, _to_time_of_day),
    ISO_DATE,
    _date("dmy", rf"{_DAY}[-/.]{_MONTH}[-/.]{_SHORT_YEAR}"),
    _date("mdy", rf"{_MONTH}[-/]{_DAY}[-/]{_SHORT_YEAR}"),
    _date("day and month name", rf"{_DAY}\.?[- ]{_MONTH_NAME},?[- ]{_SHORT_YEAR}"),
    _date("month name and day", rf"{_MONTH_NAME} {_DAY},? {_YEAR}"),
    MONTH,
    WEEK,
    DURATION,
)


@lru_cache(maxsize=256)
def notations(symbol: str) -> tuple[Notation, ...]:
    """In order of preference. `symbol` is the sign or unit that every number of the column has."""
    if symbol:
        return _decimal(".", symbol), _decimal(",", symbol)
    return WHOLE, WHOLE_POINT, POINT, COMMA, *_OTHERS


@lru_cache(maxsize=256)
def any_notation(symbol: str) -> str:
    return re.sub(r"\?P<\w+>", "?:", "|".join(notation.pattern for notation in notations(symbol)))


def symbol_in(text: str) -> str:
    """The currency sign, percent sign or unit of a text that may be an amount."""
    amount = re.fullmatch(AMOUNT, text)
    unit = (amount["before"] or amount["unit"] or "") if amount else ""
    if is_unit(unit) and not re.fullmatch(any_notation(""), text, re.IGNORECASE):
        return unit.removesuffix("s") if len(unit) > 2 and unit.isalpha() else unit
    return next((character for character in text if character in SYMBOLS), "")


def have_zones(texts: pa.Array) -> bool:
    return bool(pc.match_substring_regex(texts, _ZONE_AT).true_count)


def zone_in(texts: Sequence[str], notation: Notation) -> str:
    """The zone of some times that state their offsets from UTC."""
    times = []
    for text, instant in zip(texts, notation.convert(pa.array(texts)).to_pylist(), strict=True):
        found = re.search(_ZONE_AT, text)
        offset = found and found["found"].replace(":", "").ljust(5, "0")
        zone = offset and (dt.datetime.strptime(offset, "%z").tzinfo if offset[0] in "+-" else dt.UTC)
        times.append(instant.replace(tzinfo=dt.UTC).astimezone(zone) if zone else instant)
    return zone_of(times)


def short_years_in(texts: pa.Array) -> set[int]:
    return set(
        map(int, pc.extract_regex(texts, _SHORT_YEAR_AT).drop_null().field("found").unique().to_pylist())
    )


def century_of(years: Collection[int]) -> int | None:
    """The first of the hundred years that a column's two-digit years stand for. None if it has them all.

    The years lie on a circle, which is cut in the middle of its widest gap: so births from 40 to 05 stay in
    order, which no fixed cut would ensure. A gap between 26 and 68, where programs cut, counts double. As on
    Windows, the last year is at most 2049.
    """
    ordered = sorted(years)
    gaps = [
        (last, (first - last - 1) % 100)
        for last, first in zip(ordered, [*ordered[1:], ordered[0]], strict=True)
    ]

    def weight(gap: tuple[int, int]) -> int:
        last, width = gap
        return width * (1 + any(26 <= (last + step) % 100 <= 68 for step in range(1, width + 1)))

    last, width = max(gaps, key=weight)
    return 1950 + (last - 50) % 100 + width // 2 - 99 if width else None
