"""What a column of text holds, and how it is written. Every cell has a say, to the last row."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.conventions import Conventions
from boostgate.data.io import notations as written
from boostgate.data.io.cells import TEXT_MARKERS, Cells, ColumnType, PlainValues, joined
from boostgate.data.io.notations import ISO_DATE, MONTH, POINT, TIME, WHOLE, WHOLE_POINT, Notation, matches
from boostgate.data.io.options import ReadOptions
from boostgate.data.messages import shown, warn
from boostgate.errors import DataError

TOTAL = re.compile(r"(?i)(grand |sub-? ?)?(total[es]?|sum|summe|gesamt|gesamtergebnis|totaal)( \w+)?\W*")
_RIVALS = {".": ",", ",": ".", "dmy": "mdy", "mdy": "dmy"}
# Only training has the option.
_CURES = dict.fromkeys(["feature", "label"], "name it in categorical= (--categorical)")
_OTHER_CURE = "give the table as Parquet, whose types count"


class ColumnSurvey:
    """Counts, block by block, the cells of one column that each notation can read."""

    # The class holds the initial values, since a file may have 100,000 columns.
    _n_rows = _n_cells = _n_codes = 0
    _symbol: str | None = None  # the currency or percent sign
    _marks = ""  # the points and commas seen
    _example = _padded = ""
    _widths: frozenset[int] = frozenset()
    _some: pa.Array | None = None  # of the cells
    _has_yes = _has_grade = is_guess = False

    def __init__(self, name: str, options: ReadOptions) -> None:
        self.name, self._options = name, options
        self._fitting: defaultdict[str, int] = defaultdict(int)
        self._misfits: dict[str, dict[str, int]] = {}  # for each notation, two texts with their first row

    def add(self, cells: Cells) -> None:
        plain, n_values = cells.plain, cells.n_values
        is_ruled_out = self._symbol or (plain and plain.notations[0] == "." and self._options.decimal == ",")
        if n_values and plain and not is_ruled_out:
            self._add_plain(plain, n_values)
        elif n_values:
            self._add_any(cells)
        if cells.typed is not None:
            n_values += self._add_typed(cells.typed)
            self._widths |= _extreme_widths(cells.raw)
        self._some = self._some or (cells.raw if n_values else None)
        self._n_cells, self._n_rows = self._n_cells + n_values, self._n_rows + len(cells.raw)

    def _add_plain(self, plain: PlainValues, n_values: int) -> None:
        self._symbol = ""
        for name in plain.notations:
            self._fitting[name] += n_values
        if plain.notations[0] == WHOLE.name:
            self._padded, self._widths = self._padded or plain.example, self._widths | {plain.width}
        elif plain.notations[0] == "." and (plain.example or "," not in plain.notations):
            self._marks, self._example = self._marks + ".", self._example or plain.example

    def _add_typed(self, typed: pa.Array) -> int:
        """A sheet's numbers and dates fit every notation of their type, and so prove none."""
        n_typed, types = len(typed) - typed.null_count, (typed.type, typed.type == WHOLE.type and POINT.type)
        for notation in written.notations(self._symbol or ""):
            self._fitting[notation.name] += n_typed * (notation.type in types)
        return n_typed

    def _add_any(self, cells: Cells) -> None:
        texts, places = cells.values.drop_null(), np.flatnonzero(cells.values.is_valid())
        if self._symbol is None:
            self._symbol = Counter(map(written.symbol_in, texts[:9].to_pylist())).most_common(1)[0][0]
        are_codes = matches(texts, "(?-i:[A-Z]{2,5})") & ~matches(texts, "true|false")
        self._n_codes += cells.count(places[are_codes])
        self._has_yes |= bool(matches(texts, "yes").any())
        self._has_grade |= bool(matches(texts, r"\d-").any())
        self._widths |= _extreme_widths(texts)
        readable = matches(texts, written.any_notation(self._symbol))
        values = texts.filter(readable)
        for notation in self._notations():
            fits = readable.copy()
            if len(values):
                fits[readable] = notation.fits(values)
                self._fitting[notation.name] += cells.count(places[fits])
            misfits = self._misfits.setdefault(notation.name, {})
            for at in places[~fits][: 2 - len(misfits)].tolist():
                row = at if cells.codes is None else pc.index(cells.codes, at).as_py()
                misfits.setdefault(cells.values[at].as_py(), self._n_rows + row)
        if len(values):
            self._marks += "".join(mark for mark in ".," if mark.encode() in joined(values)[0])
            self._padded = self._padded or _first(values, r"0\d+")
            self._example = self._example or _first(values, r".*\d[-.,/].*")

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
        is_known, cure = kind in ("number", "time"), _CURES.get(kind or "", _OTHER_CURE)
        fitting = [n for n in self.fitting() if not is_known or (n.type is TIME) == (kind == "time")]
        if kind == "category":
            return ColumnType(WHOLE_POINT) if WHOLE_POINT in fitting and not self._padded else self._text()
        if not self._n_cells:
            return ColumnType(ISO_DATE if kind == "time" else POINT)
        if not is_known and self._has_grade and max(self._widths) <= 2:  # 1, 1- and 2+ are no amounts
            return self._text()
        if not is_known and len(self._padded) > 2:  # digits of one width with leading zeros are a code
            if len(self._widths) == 1 and 0 not in self._widths and (not fitting or fitting[0] is WHOLE):
                return self._text()
            if fitting[:1] == [WHOLE]:
                warn(
                    f"Column {shown(self.name)} is read as numbers, though {shown(self._padded)} looks "
                    f"like a code. If it is one, {cure}."
                )
        if not fitting:
            self._refuse_or_warn(kind if is_known else None, cure)
        if not fitting or (kind not in ("feature", "time") and fitting == [MONTH]):
            return self._text()
        first, *others = (n for n in fitting if n is not WHOLE_POINT)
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

    def _refuse_or_warn(self, kind: str | None, as_categories: str) -> None:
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
            raise DataError(f"it holds {fault}. Convert it{'' if kind else f', or {as_categories}'}.")
        text, row = next(iter(misfits.items()))
        fault = f"row {row} holds {shown(text)}, which is not a {what}"
        cure = f"Correct it, or make it a missing value with missing=[{shown(text)}] (--missing)"
        cure = "If that is a row of totals, remove it" if TOTAL.fullmatch(text) else cure
        if kind:
            raise DataError(f"{fault}, though the model needs one. {cure}.")
        fault += f" like {n_fitting:,} of its {self._n_cells:,} values. {cure}; "
        fault += f"or, if the column holds categories, {as_categories}."
        is_one_word = len(misfits) == 1 and self._some is not None and len(self._some[:4096].unique()) > 20
        if n_fitting >= 9 * n_others or n_others < min(3, n_fitting) or (is_one_word and n_fitting):
            raise DataError(fault)
        if n_fitting >= n_others or (n_fitting and len(misfits) == 1):
            warn(f"Column {shown(self.name)} is read as categories: {fault}")

    def _text(self) -> ColumnType:
        is_code = 2 * self._n_codes > self._n_cells and not self._has_yes  # NA is Namibia, or North America
        return ColumnType(None, TEXT_MARKERS[is_code:] if self._options.missing is None else ())


def _first(texts: pa.Array, pattern: str) -> str:
    return "".join(texts.filter(matches(texts, pattern))[:1].to_pylist())


def _extreme_widths(texts: pa.Array) -> set[int]:
    return set(pc.min_max(pc.binary_length(texts)).as_py().values())


@cache
def _allowed(symbol: str, decimal: str | None, date_order: str | None) -> Sequence[Notation]:
    ruled_out = [_RIVALS[name] for name in (decimal, date_order) if name]
    ruled_out += [WHOLE_POINT.name] if decimal == "," else []
    return [notation for notation in written.notations(symbol) if notation.name not in ruled_out]


def partition_values(name: str, texts: Sequence[str | None], kind: str | None) -> pa.Array:
    """The values that the names of folders spell. Unless all are numbers or ISO dates, they stay text."""
    cells = Cells(pa.array(texts, pa.string()), ())
    survey = ColumnSurvey(name, ReadOptions(decimal=".", missing=()))
    survey.add(cells)
    is_typed = {n.name for n in survey.fitting()} & {".", "truth", ISO_DATE.name, MONTH.name}
    return cells.read_as(survey.decide(kind, (), None, "") if is_typed and kind != "text" else ColumnType())
