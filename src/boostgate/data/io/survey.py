"""What a column of text holds, and how it is written.

Every cell has a say, to the last row: a survey counts the cells that each notation can read. If one reads
them all, the column has its type. If two do (1.200, 01/02/2024), other columns or the model decide, or the
user must. If none does, the column is text, unless it is a quantity with a few other cells, which is refused.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.conventions import Conventions
from boostgate.data.io import notations as written
from boostgate.data.io.cells import TEXT_MARKERS, Cells, ColumnType, PlainValues, joined
from boostgate.data.io.notations import (
    DURATION,
    ISO_DATE,
    MONTH,
    POINT,
    TIME,
    WEEK,
    WHOLE,
    WHOLE_POINT,
    Notation,
    matches,
)
from boostgate.data.io.options import ReadOptions
from boostgate.data.messages import first_of_batch, shown, warn
from boostgate.data.totals import TOTAL
from boostgate.errors import DataError

_RIVALS = {".": ",", ",": ".", "dmy": "mdy", "mdy": "dmy"}
# Only training has the option.
_HINTS = dict.fromkeys(["feature", "label"], "name it in categorical= (--categorical)")
_OTHER_HINT = "give the table as Parquet, whose types count"
_CONVERT = "Convert the column first; or, if it holds categories, name it in categorical=."
_IS_CODE = re.compile(r"[A-Z]+-?\d[\w.]*|\d+[A-Z]\w*").fullmatch
_FRACTIONS = ColumnType(POINT)
_FEW = 10  # distinct values, which lose little as categories. More numbers than this are a quantity
_MANY, _ROWS_PER_CATEGORY = 64, 30  # up to so many lose little too, with so many rows for each
_FEW_UNITS = 5  # more words after numbers are no units, but streets or the like
_ZONE_SAMPLE = 128  # times of each block, enough to meet summer and winter
_ID_DIGITS = 16  # a float holds fewer


class KnownColumn(NamedTuple):
    """How a column was written in training."""

    style: str | None = None
    unit: str = ""
    century: int | None = None

    @classmethod
    def of(cls, known: Conventions, name: str) -> KnownColumn:
        century = known.centuries.get(name, None if known.revision > 1 else written.POSIX_CENTURY)
        return cls(known.notations.get(name), known.units.get(name, ""), century)

    def check_unit(self, unit: str) -> None:
        """Bare numbers are taken to be in the unit of training."""
        if unit and unit != self.unit:
            had = f"were in {shown(self.unit)}" if self.unit else "had no unit"
            raise DataError(f"its numbers are in {shown(unit)}, but {had} in training. Convert them.")


class ColumnSurvey:
    """Counts, block by block, the cells of one column that each notation can read."""

    # The class holds the initial values, since a file may have 100,000 columns.
    _n_rows = _n_cells = _n_codes = _n_amounts = _n_digits = 0
    _symbol: str | None = None  # the currency sign, percent sign or unit
    _marks = ""  # the points and commas seen
    _example = _padded = ""
    _widths: frozenset[int] = frozenset()
    _years: frozenset[int] = frozenset()  # of two digits
    _zoned: tuple[str, ...] = ()  # some of the times, from the blocks in which any states its offset
    # Some of the distinct texts: those that are amounts or dates, other words, markers, and units.
    _amounts = _words = _markers = _units = frozenset[str]()
    _plain: tuple[pa.Array, ...] = ()  # the first and the last block of plain values
    _has_yes = _has_grade = is_guess = False
    _fit_all: list[Notation] | None = None  # what `fitting` has found since the last block

    def __init__(self, name: str, options: ReadOptions, is_file: bool = True) -> None:
        """A frame's text has no options to be read with, and no slips of typing."""
        self.name, self._options, self._is_file = name, options, is_file
        self._fitting: defaultdict[str, int] = defaultdict(int)
        self._misfits: dict[str, tuple[str, int | None]] = {}  # for each notation, the first, with its row

    def add(self, cells: Cells) -> None:
        plain, n_values, self._fit_all = cells.plain, cells.n_values, None
        is_ruled_out = self._symbol or (plain and plain.notations[0] == "." and self._options.decimal == ",")
        if n_values and plain and not is_ruled_out:
            self._add_plain(cells.values, plain, n_values)
        elif n_values:
            self._add_any(cells)
        elif not self._n_cells:
            self._markers = _gathered(self._markers, cells.texts.drop_null())
        if cells.typed is not None:
            n_values += self._add_typed(cells.typed)
            self._widths |= _extreme_widths(cells.raw)
        self._n_cells, self._n_rows = self._n_cells + n_values, self._n_rows + len(cells.raw)

    def _add_plain(self, texts: pa.Array, plain: PlainValues, n_values: int) -> None:
        self._symbol, self._plain = "", (*self._plain[:1], texts)
        self._n_amounts += n_values
        for name in plain.notations:
            self._fitting[name] += n_values
        if plain.notations[0] == WHOLE.name:
            self._padded, self._widths = self._padded or plain.example, self._widths | {plain.width}
            self._n_digits += n_values * (plain.width >= _ID_DIGITS)
        elif plain.notations[0] == "." and (plain.example or "," not in plain.notations):
            self._marks, self._example = self._marks + ".", self._example or plain.example
        elif plain.notations[0] == ISO_DATE.name and plain.example:
            self._add_zoned(texts.drop_null())

    def _add_typed(self, typed: pa.Array) -> int:
        """A sheet's numbers and dates fit every notation of their type, and so prove none."""
        n_typed, types = len(typed) - typed.null_count, (typed.type, typed.type == WHOLE.type and POINT.type)
        for notation in written.notations(self._symbol or ""):
            self._fitting[notation.name] += n_typed * (notation.type in types)
        self._plain, self._n_amounts = (*self._plain[:1], typed), self._n_amounts + n_typed
        return n_typed

    def _add_any(self, cells: Cells) -> None:
        texts, places = cells.values.drop_null(), np.flatnonzero(cells.values.is_valid())
        if self._symbol is None:
            self._symbol = Counter(map(written.symbol_in, texts[:9].to_pylist())).most_common(1)[0][0]
        short = np.flatnonzero(np.diff(joined(texts)[1]) <= 5)
        if len(short):
            words = texts.take(short)
            are_codes = matches(words, "(?-i:[A-Z]{2,5})") & ~matches(words, "true|false")
            self._n_codes += cells.count(places[short[are_codes]])
            self._has_yes |= bool(matches(words, "yes").any())
            self._has_grade |= bool(matches(words, r"\d-").any())
        self._widths |= _extreme_widths(texts)
        readable = matches(texts, written.any_notation(self._symbol))
        if not readable.any():  # as in most columns of text
            self._add_others(cells, texts, places)
            first = (texts[0].as_py(), self._row_of(cells, int(places[0])))
            self._misfits = {notation.name: first for notation in self._notations()} | self._misfits
            return
        self._add_others(cells, texts.filter(~readable), places[~readable])
        values = texts.filter(readable)
        rows: dict[int, tuple[str, int | None]] = {}
        for notation in self._notations():
            fits = readable.copy()
            fits[readable] = notation.fits(values)
            self._fitting[notation.name] += cells.count(places[fits])
            if notation.name not in self._misfits and not fits.all():
                at = int(places[fits.argmin()])
                rows[at] = rows.get(at) or (cells.values[at].as_py(), self._row_of(cells, at))
                self._misfits[notation.name] = rows[at]
        self._add_readable(cells, values, places[readable])

    def _add_readable(self, cells: Cells, values: pa.Array, places: np.ndarray) -> None:
        self._n_amounts += cells.count(places)
        self._n_digits += cells.count(places[matches(values, rf"\d{{{_ID_DIGITS},}}")])
        self._amounts = _gathered(self._amounts, values)
        self._marks += "".join(mark for mark in ".," if mark.encode() in joined(values)[0])
        self._padded = self._padded or _first(values, r"0\d+")
        self._example = self._example or _first(values, r".*\d[-.,/].*")
        if any(self._fitting.get(notation.name) for notation in self._notations() if notation.type is TIME):
            self._years |= written.short_years_in(values)
            if written.have_zones(values):
                self._add_zoned(values)

    def _add_zoned(self, times: pa.Array) -> None:
        self._zoned += tuple(times.take(np.arange(0, len(times), 1 + len(times) // _ZONE_SAMPLE)).to_pylist())

    def _add_others(self, cells: Cells, texts: pa.Array, places: np.ndarray) -> None:
        """Of the texts that no notation reads, some are amounts all the same. Codes such as 12A are not."""
        are_amounts = matches(texts, written.AMOUNT)
        if are_amounts.any():
            are_amounts &= ~matches(texts, r"(?-i:\d+[A-Z]+\d?)")
            amounts = texts.filter(are_amounts)
            self._n_amounts += cells.count(places[are_amounts])
            self._amounts = _gathered(self._amounts, amounts)
            self._units = _gathered(
                self._units, pc.extract_regex(amounts, f"(?i)^{written.AMOUNT}$").field("unit")
            )
        self._words = _gathered(self._words, texts.filter(~are_amounts))

    def _row_of(self, cells: Cells, at: int) -> int | None:
        if cells.repeats is not None:
            return None
        first = self._n_rows if self._is_file else first_of_batch()
        return first + (at if cells.codes is None else pc.index(cells.codes, at).as_py())

    def _notations(self) -> Sequence[Notation]:
        return _allowed(self._symbol or "", self._options.decimal, self._options.date_order)

    def fitting(self) -> list[Notation]:
        """The notations that read every cell."""
        if not self._n_cells:
            return list(self._notations())
        if self._fit_all is None:
            names = frozenset([name for name, count in self._fitting.items() if count == self._n_cells])
            self._fit_all = _named(names, self._symbol or "", self._options.decimal, self._options.date_order)
        return self._fit_all

    def likeliest_number(self, separator: str) -> Notation | None:
        """The notation of numbers that reads most cells so far, unless most are something else."""
        decimals = [n for n in self._notations() if n.name in (".", ",")][:: -1 if separator == ";" else 1]
        best = max(decimals, key=lambda notation: self._fitting.get(notation.name, 0))
        return best if 2 * self._fitting.get(best.name, 0) > self._n_cells else None

    @property
    def unit(self) -> str:
        return str(self._symbol) if written.is_unit(self._symbol) else ""

    def proven(self) -> str | None:
        """The decimal mark or the order of dates, if only one fits this column."""
        names = [notation.name for notation in self.fitting() if notation.name in _RIVALS]
        return names[0] if len(names) == 1 else None

    def style(self, name: str, of_file: Collection[str | None] = ()) -> str | None:
        """What a model remembers of this column, if it is in the notation of that name."""
        if name in (WHOLE.name, ".", ",") and not self._marks:  # a later 1.200 is 1200 if the file had commas
            return "1,5" if "," in of_file and "." not in of_file else None
        return Conventions.STYLES.get((name, _RIVALS.get(name, "none") in self._marks))

    def decide(
        self, kind: str | None, proofs: Collection[str | None], known: KnownColumn, separator: str
    ) -> ColumnType:
        """`proofs` are the marks and orders that other columns show."""
        if kind in ("feature", "number") and not self._symbol and self.fitting() == [POINT]:
            return _FRACTIONS  # as most columns of a wide file are
        is_known, hint = kind in ("number", "time"), _HINTS.get(kind or "", _OTHER_HINT)
        fitting = [n for n in self.fitting() if not is_known or (n.type is TIME) == (kind == "time")]
        if kind == "category":
            return ColumnType(WHOLE_POINT) if WHOLE_POINT in fitting and not self._padded else self._text()
        if not self._n_cells:  # "none" and "unknown" alone are categories
            is_text = not is_known and len(self._markers - set(TEXT_MARKERS)) > 1
            return self._text() if is_text else ColumnType(ISO_DATE if kind == "time" else POINT)
        if not is_known and self._holds_codes(fitting, kind):
            return self._text()
        if not fitting:
            self._refuse_strays(kind, hint)
            return self._text()
        if is_known:
            known.check_unit(self.unit)
        if not is_known and len(self._padded) > 2 and fitting[0] is WHOLE:
            warn(
                f"Column {shown(self.name)} is read as numbers, without their leading zeros. "
                f"If it holds codes, {hint}."
            )
        notation, *others = (n for n in fitting if n is not WHOLE_POINT)
        has_rival = others and others[0].name == _RIVALS.get(notation.name)
        if has_rival and (notation.name != "." or self._marks):
            is_first = self._settle(notation.name, proofs, known.style, separator) == notation.name
            notation = notation if is_first else others[0]
        if notation.type is not TIME:
            return ColumnType(notation)
        zone = None
        if self._zoned and kind in ("feature", "time"):  # a model has its own zone, and needs only instants
            zone = written.zone_in(self._zoned, notation) if kind == "feature" else "UTC"
        has_short_years = self._years and notation.name in written.WITH_SHORT_YEARS
        century = (known.century or self._century()) if has_short_years else None
        return ColumnType(notation, None, century, zone)

    def _holds_codes(self, fitting: list[Notation], kind: str | None) -> bool:
        """Whether cells that could be read as amounts or dates are better left as they are."""
        if self._has_grade and max(self._widths) <= 2:  # 1, 1- and 2+
            return True
        is_one_width = len(self._widths) == 1 and 0 not in self._widths
        # 007 and 450. Who holds 007 and 12 as text in a frame means codes too.
        if len(self._padded) > 2 and (is_one_width or not self._is_file) and fitting[:1] in ([], [WHOLE]):
            return True
        if self._n_digits == self._n_cells and WHOLE not in fitting:  # ids too long for any integer
            return True
        if self.unit and (kind is None or self._n_distinct() <= _FEW):  # 3G and 4G
            return True
        # Without a kind, the text may be for a model of another library, which was trained on it as text.
        as_text = {"feature": [], "label": [[MONTH], [WEEK]]}.get(kind or "", [[MONTH], [WEEK], [DURATION]])
        return fitting in as_text

    def _n_distinct(self) -> int:
        """Of the amounts, counted at least until they are many."""
        return max([len(self._amounts), *(len(block.drop_null().unique()) for block in self._plain)])

    def _century(self) -> int:
        if (century := written.century_of(self._years)) is None:
            raise DataError("its years of two digits span more than a century. Write them with four digits.")
        return century

    def _settle(self, first: str, proofs: Collection[str | None], known: str | None, separator: str) -> str:
        """The mark or order of a column that reads both ways, as other values."""
        remembered, had_thousands = Conventions.meaning(known)
        proven = [name for name in (first, _RIVALS[first]) if name in proofs]
        if len(proven) == 1:
            return proven[0]
        is_remembered = remembered in (first, _RIVALS[first])
        if is_remembered and (had_thousands or _RIVALS[str(remembered)] not in self._marks or first == "dmy"):
            return str(remembered)
        # Thousands that training never had are as likely decimals, as commas between the cells would prove.
        is_disputed = known == Conventions.DISPUTED or (is_remembered and separator != ",")
        if first == "dmy":
            raise DataError(
                f"dates such as {shown(self._example)} may have the day or the month first. "
                + ("Say which with date_order='dmy' or 'mdy' (--date-order)." if self._is_file else _CONVERT)
            )
        if "," in self._marks or separator == ";" or proven or is_disputed:
            raise DataError(
                f"in numbers such as {shown(self._example)} the mark may divide thousands or decimals. "
                + (
                    "Name the decimal mark with decimal='.' or ',' (--decimal)."
                    if self._is_file
                    else _CONVERT
                )
            )
        self.is_guess = True
        return first

    def _refuse_strays(self, kind: str | None, as_categories: str) -> None:
        """No notation reads every cell. As categories, a quantity or a date would lose its order."""
        is_known = kind in ("number", "time")
        # Seasons such as 2011-12 and 2012-13 are no faulty months.
        choices = (
            n
            for n in self._notations()
            if ((n.type is TIME) == (kind == "time") if is_known else n is not MONTH)
        )
        best = max(choices, key=lambda notation: self._fitting[notation.name], default=ISO_DATE)
        n_fitting, what = self._fitting[best.name], "date" if best.type == TIME else "number"
        if not is_known and not self._is_quantity(n_fitting, kind):
            return
        if best.name not in self._misfits:
            fault = f"other values than the {what}s that the model needs" if is_known else "several notations"
            raise DataError(f"it holds {fault}. Convert it{'' if is_known else f', or {as_categories}'}.")
        text, row = self._misfits[best.name]
        fault = f"{'a row' if row is None else f'row {row}'} holds {shown(text)}, which is not a {what}"
        fault += f" in {shown(self.unit)}" if self.unit else ""
        hint = "Correct it, or make it a missing value"
        hint += f" with missing=[{shown(text)}] (--missing)" * self._is_file
        hint = "If that is a row of totals, remove it" if TOTAL.fullmatch(text) else hint
        if is_known:
            raise DataError(f"{fault}, though the model needs one. {hint}.")
        raise DataError(
            f"{fault} like {n_fitting:,} of its {self._n_cells:,} values. {hint}; or, if the column holds "
            f"categories, {as_categories}."
        )

    def _is_quantity(self, n_fitting: int, kind: str | None) -> bool:
        """Whether the cells that don't fit are slips or remarks among amounts, rather than more codes."""
        n_others = self._n_cells - n_fitting
        is_mostly = n_fitting >= 9 * n_others
        # 0, 1, 2 and 3+ are fine categories, as are years from <1 to >20. But a slip would add a class.
        if self._n_distinct() <= max(_FEW, min(_MANY, self._n_cells // _ROWS_PER_CATEGORY)):
            return (is_mostly and kind != "feature") or (n_others < min(3, n_fitting) and self._is_file)
        if len(self._words) > _FEW and all(map(_IS_CODE, self._words)):  # diagnoses such as 250 and V45
            return False
        if is_mostly or not n_fitting or len(self._units - {""}) > _FEW_UNITS:
            return is_mostly
        return len(self._words) <= _FEW or 10 * self._n_amounts >= 9 * self._n_cells

    def _text(self) -> ColumnType:
        is_code = 2 * self._n_codes > self._n_cells and not self._has_yes  # NA is Namibia, or North America
        return ColumnType(None, TEXT_MARKERS[is_code:] if self._options.missing is None else ())


def _gathered(seen: frozenset[str], texts: pa.Array) -> frozenset[str]:
    """Distinct texts, until they are many."""
    if len(seen) > _MANY or not len(texts):
        return seen
    first = seen.union(texts[: _MANY + 1].to_pylist())
    if len(first) > _MANY or len(texts) <= _MANY:
        return first
    return seen.union(texts.unique()[: _MANY + 1].to_pylist())


def _first(texts: pa.Array, pattern: str) -> str:
    return "".join(texts.filter(matches(texts, pattern))[:1].to_pylist())


def _extreme_widths(texts: pa.Array) -> set[int]:
    return set(pc.min_max(pc.binary_length(texts)).as_py().values())


@lru_cache(maxsize=256)
def _allowed(symbol: str, decimal: str | None, date_order: str | None) -> Sequence[Notation]:
    ruled_out = [_RIVALS[name] for name in (decimal, date_order) if name]
    ruled_out += [WHOLE_POINT.name] if decimal == "," else []
    return [notation for notation in written.notations(symbol) if notation.name not in ruled_out]


@lru_cache(maxsize=256)
def _named(names: frozenset[str], symbol: str, decimal: str | None, date_order: str | None) -> list[Notation]:
    """A file's thousands of columns have few such sets."""
    return [notation for notation in _allowed(symbol, decimal, date_order) if notation.name in names]


def partition_values(name: str, texts: Sequence[str | None], kind: str | None) -> pa.Array:
    """The values that the names of folders spell. Unless all are numbers or ISO dates, they stay text."""
    cells = Cells(pa.array(texts, pa.string()), ())
    survey = ColumnSurvey(name, ReadOptions(decimal=".", missing=()))
    survey.add(cells)
    is_typed = {n.name for n in survey.fitting()} & {".", "truth", ISO_DATE.name, MONTH.name}
    if not is_typed or kind == "text":
        return cells.read_as(ColumnType())
    values = cells.read_as(survey.decide(kind, (), KnownColumn(), ""))
    are_apart = len(values.drop_null().unique()) == len(
        cells.values.drop_null().unique()
    )  # unlike 1.1 and 1.10
    return values if are_apart or kind in ("number", "time") else cells.read_as(ColumnType())
