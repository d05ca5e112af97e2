"""What a column of text holds, and how it is written. Every cell has a say, to the last row."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.io import notations as written
from boostgate.data.io.notations import (
    ISO_DATE,
    MONTH,
    POINT,
    TIME,
    WHOLE,
    WHOLE_WITH_POINT,
    Notation,
    matches,
)
from boostgate.data.io.options import ReadOptions
from boostgate.data.io.table import PADDING
from boostgate.data.messages import shown, warn
from boostgate.data.schema import Conventions
from boostgate.data.values import MISSING_MARKERS
from boostgate.errors import DataError

TOTAL = re.compile(r"(?i)(grand |sub-? ?)?(total[es]?|sum|summe|gesamt|gesamtergebnis|totaal)( \w+)?\W*")
# What exports write for "no value" in a column of text. Among numbers, all of MISSING_MARKERS count.
_TEXT_MARKERS = ("NA", "?", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
_RIVALS = {".": ",", ",": ".", "dmy": "mdy", "mdy": "dmy"}
_LONG = 1000
_STARTS_AS_ISO, _STARTS_AS_NUMBER = re.compile(rb"[12]\d{3}-\d\d-\d\d").match, re.compile(rb"[-.\d]").match
_IS_FRACTION = re.compile(rb"(-?0?\.\d*|.*\.(\d?|\d{3,}))[1-9]").fullmatch  # neither 1.234 nor 1.0
_TO_FLOAT, _TO_WHOLE = pc.CastOptions(POINT.type), pc.CastOptions(WHOLE.type)
_WHOLE_NAMES = (WHOLE.name, WHOLE_WITH_POINT.name, ".", ",")
_NAME_IT = "name it in categorical= (--categorical)"


class ColumnType(NamedTuple):
    notation: Notation | None = None  # None: text
    markers: Sequence[str] | None = None  # of missing text. None: it stays exactly as it is written


class _Plain(NamedTuple):
    """Texts that Arrow's own cast reads, as it does most: no pattern need be tried on each."""

    values: pa.Array
    notations: Sequence[str]  # those that fit
    example: str = ""  # of digits with a leading zero, or of a point that may divide thousands
    width: int = 0  # of whole numbers, if all have the same


class Cells:
    """One block of one column: its `texts`, only the distinct ones if there are `codes` that point at them.

    `values` are the texts without the markers of missing numbers. `typed` has a sheet's other cells.
    """

    def __init__(self, raw: pa.Array, missing: Sequence[str], typed: pa.Array | None = None) -> None:
        self.raw, self.missing, self.typed, self.codes = raw, missing, typed, None
        if typed is not None:
            self.typed = pc.if_else(_without(raw, missing).is_valid(), typed, None)
            raw = pc.if_else(typed.is_valid(), None, raw)
        self.texts = self.values = _without(raw, missing)
        self.plain = _plain(self.texts)
        if self.plain is None and len(raw) > _LONG and _plain(_without(self.texts[:99], _TEXT_MARKERS)):
            self.values = _without(self.texts, _TEXT_MARKERS)
            self.plain = _plain(self.values)
        if self.plain is None:
            encoded = raw.dictionary_encode()
            self.codes = encoded.indices
            self.texts = _without(pc.utf8_trim(encoded.dictionary, PADDING), ("", *missing))
            self.values = _without(self.texts, list(MISSING_MARKERS), pc.ascii_lower(self.texts))
            self.plain = _plain(self.values)

    def read_as(self, column_type: ColumnType, coded: bool = False) -> pa.Array:
        notation, markers = column_type
        if notation is None and self.typed is not None:
            return Cells(self.raw, self.missing).read_as(column_type, coded)
        if notation is None:
            values = _without(self.texts, markers or ())
            if markers is not None and not _bytes(values)[0].isascii():
                values = pc.utf8_normalize(values, "NFC")
            if coded and self.codes is not None:
                return pa.DictionaryArray.from_arrays(self.codes, values, safe=False)
        elif self.plain is not None and self.plain.notations[0] == notation.name:
            values = self.plain.values
        elif self.plain is not None and notation is POINT:
            values = self.plain.values.cast(POINT.type, safe=False)
        else:
            values = notation.convert(self.values)
        values = values if self.codes is None else values.take(self.codes)
        return values if self.typed is None else pc.coalesce(self.typed.cast(values.type, safe=False), values)


def _without(texts: pa.Array, markers: Sequence[str], keys: pa.Array | None = None) -> pa.Array:
    missing = pc.is_in(texts if keys is None else keys, pa.array(markers, pa.string())) if markers else None
    return pc.if_else(missing, None, texts) if missing is not None and missing.true_count else texts


def _bytes(texts: pa.Array) -> tuple[bytes, np.ndarray]:
    """The texts end to end, and where each starts and the last one ends."""
    _, offsets, data = texts.buffers()
    if data is None or not len(texts):
        return b"", np.zeros(len(texts) + 1, np.int32)
    bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    return bytes(memoryview(data)[bounds[0] : bounds[-1]]), bounds - bounds[0] if bounds[0] else bounds


def _plain(texts: pa.Array) -> _Plain | None:
    if len(texts) > _LONG and texts[:99].null_count < 99 and not _plain(texts[:99]):  # a cast is slow to fail
        return None
    data, bounds = _bytes(texts)
    try:
        if _STARTS_AS_ISO(data):
            zone = "UTC" if b"Z" in data or b"+" in data else None
            return _Plain(texts.cast(pa.timestamp("us", zone)).view(TIME), [ISO_DATE.name])
        # Of letters, Arrow reads only those of inf and nan as numbers, and hexadecimals.
        if not _STARTS_AS_NUMBER(data) or any(map(data.__contains__, b"nNxX")):
            return None
        if b"." in data or b"e" in data or b"E" in data:
            return _fractions(texts, pc.call_function("cast", [texts], _TO_FLOAT), data, bounds)
        values = pc.call_function("cast", [texts], _TO_WHOLE)
    except pa.ArrowInvalid:
        return None
    widths = bounds[1:] - bounds[:-1]
    padded = (np.frombuffer(data, np.uint8).take(bounds[:-1], mode="clip") == ord("0")) & (widths > 1)
    at, width = padded.argmax(), int(widths[widths.argmax()])
    is_even = width * (len(texts) - texts.null_count) == len(data)
    return _Plain(values, _WHOLE_NAMES, texts[at].as_py() if padded[at] else "", width * is_even)


def _fractions(texts: pa.Array, values: pa.Array, data: bytes, bounds: np.ndarray) -> _Plain:
    if _IS_FRACTION(data[: bounds[1]]):  # one such cell rules the other notations out
        return _Plain(values, ["."])
    sizes = np.abs(values.to_numpy(zero_copy_only=False))
    grouped = np.frombuffer(data, np.uint8).take(bounds[1:] - 4, mode="clip") == ord(".")
    grouped &= (bounds[1:] - bounds[:-1] > 4) & (sizes >= 1) & (sizes < 1000)
    if np.count_nonzero(grouped) == data.count(b".") > 0:
        example, names = texts[grouped.argmax()].as_py(), [".", ","]
    else:
        example, names = "", ["."] if b"." in data else [".", ","]
    is_whole = not ((sizes > np.floor(sizes)) | (sizes > 2**62)).any() and b"e" not in data.lower()
    return _Plain(values, names + [WHOLE_WITH_POINT.name] * is_whole, example)


class ColumnSurvey:
    """Counts, block by block, the cells of one column that each notation can read."""

    # The class holds the initial values, since a file may have 100,000 columns.
    _n_rows = _n_cells = _n_codes = 0
    _symbol: str | None = None  # the currency or percent sign
    _marks = ""  # the points and commas seen
    _example = _padded = ""
    _widths: frozenset[int] = frozenset()
    _some: pa.Array | None = None  # of the cells
    _has_yes = is_guess = False

    def __init__(self, name: str, options: ReadOptions) -> None:
        self.name, self._options = name, options
        self._fitting: defaultdict[str, int] = defaultdict(int)
        self._misfits: dict[str, dict[str, int]] = {}  # for each notation, two texts with their first row

    def add(self, cells: Cells) -> None:
        texts, plain, names = cells.values, cells.plain, list[str]()
        n_values = len(texts) - texts.null_count
        if n_values and cells.codes is not None:
            n_values = texts.is_valid().take(cells.codes).true_count
        if (
            n_values
            and plain
            and not self._symbol
            and (plain.notations[0], self._options.decimal) != (".", ",")
        ):
            self._symbol, self._widths, names = "", self._widths | {plain.width}, list(plain.notations)
            if names[0] == WHOLE.name:
                self._padded = self._padded or plain.example
            elif names[0] == "." and (plain.example or "," not in names):
                self._marks, self._example = self._marks + ".", self._example or plain.example
        elif n_values:
            self._add_any(cells)
        for name in names:
            self._fitting[name] += n_values
        if cells.typed is not None:
            n_values += (n_typed := len(cells.typed) - cells.typed.null_count)
            types = (cells.typed.type, POINT.type if cells.typed.type == WHOLE.type else None)
            for notation in written.notations(self._symbol or ""):
                self._fitting[notation.name] += n_typed * (notation.type in types)
            self._widths |= set(pc.min_max(pc.binary_length(cells.raw)).as_py().values())
        self._some = self._some or (cells.raw if n_values else None)
        self._n_cells, self._n_rows = self._n_cells + n_values, self._n_rows + len(cells.raw)

    def _add_any(self, cells: Cells) -> None:
        texts, places = cells.values.drop_null(), np.flatnonzero(cells.values.is_valid())
        counts = np.bincount(places if cells.codes is None else cells.codes.drop_null())[places]
        if self._symbol is None:
            self._symbol = Counter(map(written.symbol_in, texts[:9].to_pylist())).most_common(1)[0][0]
        self._n_codes += int(counts[matches(texts, "(?-i:[A-Z]{2,5})") & ~matches(texts, "true|false")].sum())
        self._has_yes |= bool(matches(texts, "yes").any())
        self._widths |= set(pc.min_max(pc.binary_length(texts)).as_py().values())
        readable = matches(texts, written.any_notation(self._symbol))
        values = texts.filter(readable)
        for notation in self._notations():
            fits = readable.copy()
            if len(values):
                fits[readable] = notation.fits(values)
                self._fitting[notation.name] += int(counts[fits].sum())
            misfits = self._misfits.setdefault(notation.name, {})
            for at in places[~fits][: 2 - len(misfits)].tolist():
                row = at if cells.codes is None else pc.index(cells.codes, at).as_py()
                misfits.setdefault(cells.values[at].as_py(), self._n_rows + row)
        if len(values):
            self._marks += "".join(mark for mark in ".," if mark.encode() in _bytes(values)[0])
            self._padded = self._padded or "".join(values.filter(matches(values, r"0\d+"))[:1].to_pylist())
            self._example = self._example or "".join(
                values.filter(matches(values, r".*\d[-.,/].*"))[:1].to_pylist()
            )

    def _notations(self) -> Sequence[Notation]:
        return _allowed(self._symbol or "", self._options.decimal, self._options.date_order)

    def fitting(self) -> list[Notation]:
        """The notations that read every cell."""
        return [n for n in self._notations() if self._fitting.get(n.name, 0) == self._n_cells]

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
        self, kind: str | None, proofs: Collection[str | None], known: str | None, separator: str
    ) -> ColumnType:
        """`proofs` are the marks and orders that other columns show. `known` is its style in training."""
        is_known = kind in ("number", "time")
        fitting = [n for n in self.fitting() if not is_known or (n.type is TIME) == (kind == "time")]
        if kind == "category":
            return (
                ColumnType(WHOLE_WITH_POINT)
                if WHOLE_WITH_POINT in fitting and not self._padded
                else self._text()
            )
        if not self._n_cells:
            return ColumnType(ISO_DATE if kind == "time" else POINT)
        if not is_known and len(self._padded) > 2:  # digits of one width with leading zeros are a code
            if len(self._widths) == 1 and 0 not in self._widths and (not fitting or fitting[0] is WHOLE):
                return self._text()
            if fitting[:1] == [WHOLE]:
                warn(
                    f"Column {shown(self.name)} is read as numbers, though {shown(self._padded)} looks "
                    f"like a code. If it is one, {_NAME_IT}."
                )
        if not fitting:
            self._refuse_or_warn(kind if is_known else None)
        if not fitting or (kind is None and fitting == [MONTH]):
            return self._text()
        first, *others = (n for n in fitting if n is not WHOLE_WITH_POINT)
        if not others or others[0].name != _RIVALS.get(first.name) or (first.name == "." and not self._marks):
            return ColumnType(first)
        return ColumnType(
            first if self._settle(first.name, proofs, known, separator) == first.name else others[0]
        )

    def _settle(self, first: str, proofs: Collection[str | None], known: str | None, separator: str) -> str:
        """The mark or order of a column that reads both ways, as other values."""
        remembered, had_thousands = Conventions.meaning(known)
        proven = [name for name in (first, _RIVALS[first]) if name in proofs]
        if len(proven) == 1:
            return proven[0]
        if remembered in (first, _RIVALS[first]):
            if had_thousands or _RIVALS[remembered] not in self._marks or first == "dmy":
                return remembered
            if separator != (";" if remembered == "." else ","):  # or the separator speaks against it
                warn(
                    f"Column {shown(self.name)}: {shown(self._example)} is read as thousands, since the "
                    f"decimal mark was {remembered!r} in training. decimal= (--decimal) names another."
                )
                return remembered
        if first == "dmy":
            raise DataError(
                f"dates such as {shown(self._example)} may have the day or the month first. "
                "Say which with date_order='dmy' or 'mdy' (--date-order)."
            )
        if "," in self._marks or separator == ";" or proven or known == Conventions.DISPUTED:
            raise DataError(
                f"in numbers such as {shown(self._example)} the mark may divide thousands or decimals. "
                "Name the decimal mark with decimal='.' or ',' (--decimal)."
            )
        self.is_guess = True
        return first

    def _refuse_or_warn(self, kind: str | None) -> None:
        """No notation reads every cell. That is plain text, unless most cells are numbers or dates."""
        # Seasons such as 2011-12 and 2012-13 are no faulty months.
        choices = (
            n for n in self._notations() if ((n.type is TIME) == (kind == "time") if kind else n is not MONTH)
        )
        best = max(choices, key=lambda notation: self._fitting[notation.name], default=ISO_DATE)
        n_fitting, misfits = self._fitting[best.name], self._misfits.get(best.name)
        n_others, what = self._n_cells - n_fitting, "date" if best.type == TIME else "number"
        if not misfits:
            fault = f"other values than the {what}s that the model needs" if kind else "several notations"
            raise DataError(f"it holds {fault}. Convert it{'' if kind else f', or {_NAME_IT}'}.")
        text, row = next(iter(misfits.items()))
        fault = f"row {row} holds {shown(text)}, which is not a {what}"
        cure = f"Correct it, or make it a missing value with missing=[{shown(text)}] (--missing)"
        cure = "If that is a row of totals, remove it" if TOTAL.fullmatch(text) else cure
        if kind:
            raise DataError(f"{fault}, though the model needs one. {cure}.")
        fault += f" like {n_fitting:,} of its {self._n_cells:,} values. {cure}; "
        fault += f"or, if the column holds categories, {_NAME_IT}."
        is_one_word = len(misfits) == 1 and self._some is not None and len(self._some[:4096].unique()) > 20
        if n_fitting >= 9 * n_others or n_others < min(3, n_fitting) or (is_one_word and n_fitting):
            raise DataError(fault)
        if n_fitting >= n_others or (n_fitting and len(misfits) == 1):
            warn(f"Column {shown(self.name)} is read as categories: {fault}")

    def _text(self) -> ColumnType:
        is_code = 2 * self._n_codes > self._n_cells and not self._has_yes  # NA is Namibia, or North America
        return ColumnType(None, _TEXT_MARKERS[is_code:] if self._options.missing is None else ())


@cache
def _allowed(symbol: str, decimal: str | None, date_order: str | None) -> Sequence[Notation]:
    ruled_out = (
        _RIVALS.get(decimal or ""),
        _RIVALS.get(date_order or ""),
        decimal == "," and WHOLE_WITH_POINT.name,
    )
    return [notation for notation in written.notations(symbol) if notation.name not in ruled_out]


def partition_values(name: str, texts: Sequence[str | None], kind: str | None) -> pa.Array:
    """The values that the names of folders spell. Unless all are numbers or ISO dates, they stay text."""
    cells = Cells(pa.array(texts, pa.string()), ())
    survey = ColumnSurvey(name, ReadOptions(decimal=".", missing=()))
    survey.add(cells)
    is_typed = {n.name for n in survey.fitting()} & {".", "truth", ISO_DATE.name, MONTH.name}
    return cells.read_as(survey.decide(kind, (), None, "") if is_typed and kind != "text" else ColumnType())
