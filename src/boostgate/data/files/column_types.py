"""What a column of text holds. All of its cells are surveyed, so that no late row changes the answer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.files.notations import (
    COMMA,
    ISO_DATE,
    POINT,
    WHOLE,
    WHOLE_WITH_POINT,
    ImpossibleDate,
    Notation,
    matches,
    notations,
    symbol_in,
)
from boostgate.data.files.options import ReadOptions
from boostgate.data.messages import shown, warn
from boostgate.data.values import MISSING_MARKERS
from boostgate.errors import DataError

# What exports write for "no value" in a column of text. Among numbers, all of MISSING_MARKERS count.
_TEXT_MARKERS = ("?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
_RIVALS = {".": ",", ",": ".", "dmy": "mdy", "mdy": "dmy"}
_PLAIN_FLOAT_BYTES = b"0123456789.-eE"


@dataclass(frozen=True)
class ColumnType:
    """How to turn a column's cells into values. Without a notation they stay text."""

    notation: Notation | None
    markers: tuple[str, ...]  # cells that are missing, as written
    as_written: bool = False
    is_plain: bool = False  # Arrow's own cast reads every cell

    def convert(self, cells: pa.Array) -> pa.Array:
        cells = without(cells, self.markers)
        if self.notation is None:
            return cells if self.as_written or _bytes(cells).isascii() else pc.utf8_normalize(cells, "NFC")
        if self.is_plain and self.notation is not WHOLE_WITH_POINT:
            return cells.cast(pa.int64() if self.notation is WHOLE else pa.float64())
        try:
            return self.notation.convert(cells)
        except ImpossibleDate as error:
            raise DataError(f"{shown(str(error))} is not a day of the calendar. Correct it.") from None


def without(cells: pa.Array, markers: Sequence[str]) -> pa.Array:
    if list(markers) == [""]:
        missing = pc.equal(pc.binary_length(cells), 0)
    else:
        missing = pc.is_in(cells, pa.array(markers, pa.string()))
    return pc.if_else(missing, pa.scalar(None, pa.string()), cells) if missing.true_count else cells


class Survey:
    """Counts, block by block, the cells of one column that each notation can read."""

    def __init__(self, name: str, options: ReadOptions) -> None:
        self.name, self._options = name, options
        self._stated = ("", *(options.missing or ()))
        self._markers: set[str] = set()
        self._n_rows = self._n_cells = self._n_codes = self._n_distinct = 0
        self._fitting: Counter[str] = Counter()
        self._misfits: dict[str, dict[str, int]] = {}  # for each notation, a few texts with their first row
        self._symbol: str | None = None
        self._example = ""
        self._widths: set[int] = set()
        self._padded = ""
        self._is_plain, self._has_yes = True, False

    def add(self, cells: pa.Array) -> None:
        present = without(cells, self._stated).drop_null()
        if len(present) and not self._add_plain_numbers(present):
            self._is_plain = False
            self._add_any(present, cells)
        self._n_rows += len(cells)

    def _add_plain_numbers(self, present: pa.Array) -> bool:
        """The common case, without a pattern for each cell."""
        if (
            self._symbol
            or self._options.decimal == ","
            or _bytes(present).translate(None, _PLAIN_FLOAT_BYTES)
        ):
            return False
        is_whole = not _bytes(present).translate(None, b"0123456789-")
        # Texts such as 1.234 or 12.0 fit further notations, unless one of the first rules those out.
        if not is_whole and any(n.fits(present[:50]).all() for n in (COMMA, WHOLE_WITH_POINT)):
            return False
        try:
            present[:50].cast(pa.float64())
            present.cast(pa.int64() if is_whole else pa.float64())
        except pa.ArrowInvalid:
            return False
        self._symbol = ""
        self._n_cells += len(present)
        self._n_distinct = max(self._n_distinct, len(present[:200].unique()))
        for name in (WHOLE.name, WHOLE_WITH_POINT.name, ".", ",") if is_whole else (".",):
            self._fitting[name] += len(present)
        if is_whole:
            self._note_padding(present)
        return True

    def _add_any(self, present: pa.Array, cells: pa.Array) -> None:
        texts, counts = pc.value_counts(present).flatten()
        is_marker = pc.is_in(pc.ascii_lower(texts), pa.array(list(MISSING_MARKERS)))
        self._markers.update(texts.filter(is_marker).to_pylist())
        texts, counts = texts.filter(pc.invert(is_marker)), counts.filter(pc.invert(is_marker)).to_numpy()
        if not len(texts):
            return
        if self._symbol is None:
            self._symbol = Counter(map(symbol_in, texts[:9].to_pylist())).most_common(1)[0][0]
        self._n_cells += int(counts.sum())
        self._n_distinct = max(self._n_distinct, len(texts))
        self._n_codes += int(counts[matches(texts, "(?-i:[A-Z]{2,5})") & ~matches(texts, "true|false")].sum())
        self._has_yes |= bool(matches(texts, "yes").any())
        self._note_padding(texts)
        if not self._example and (found := np.flatnonzero(~WHOLE.fits(texts))).size:
            self._example = texts[found[0]].as_py()
        for notation in self._notations():
            fits = notation.fits(texts)
            self._fitting[notation.name] += int(counts[fits].sum())
            misfits = self._misfits.setdefault(notation.name, {})
            for at in np.flatnonzero(~fits)[: max(0, 2 - len(misfits))]:
                misfits.setdefault(texts[at].as_py(), self._n_rows + pc.index(cells, texts[at]).as_py())

    def _note_padding(self, texts: pa.Array) -> None:
        widths = pc.binary_length(texts)
        self._widths.update(pc.min_max(widths).as_py().values())
        if not self._padded:
            suspects = texts.filter(pc.and_(pc.starts_with(texts, "0"), pc.greater(widths, 1)))
            found = np.flatnonzero(matches(suspects, r"0\d+"))
            self._padded = suspects[found[0]].as_py() if found.size else ""

    def _notations(self) -> list[Notation]:
        ruled_out = {
            _RIVALS.get(choice or "") for choice in (self._options.decimal, self._options.date_order)
        }
        if self._options.decimal == ",":
            ruled_out.add(WHOLE_WITH_POINT.name)
        return [notation for notation in notations(self._symbol or "") if notation.name not in ruled_out]

    def _complete(self) -> list[Notation]:
        return [n for n in self._notations() if self._fitting[n.name] == self._n_cells]

    def habit(self) -> str | None:
        """The decimal mark or the order of dates that this column proves the file to use."""
        proven = [notation.name for notation in self._complete() if notation.name in _RIVALS]
        return proven[0] if len(proven) == 1 else None

    def decide(self, kind: str | None, habits: set[str | None], separator: str) -> ColumnType:
        """`kind` is what the caller knows the column to be; `habits` are those of the file's columns."""
        fitting = [n for n in self._complete() if kind not in ("number", "time") or n.kind == kind]
        if kind == "category":
            is_whole = WHOLE_WITH_POINT in fitting and self._n_cells and not self._padded
            return self._typed(WHOLE_WITH_POINT) if is_whole else self._text()
        if not self._n_cells:
            return self._typed(ISO_DATE if kind == "time" else POINT)
        if kind is None and self._holds_codes(bool(fitting)):
            return self._text()
        if not fitting:
            self._refuse_or_warn(kind)
            return self._text()
        if kind is None and fitting[0] is WHOLE and len(self._padded) > 2:
            warn(
                f"Column {shown(self.name)} is read as numbers, though {shown(self._padded)} looks like "
                "a code. If it is one, name the column in categorical= (--categorical)."
            )
        if fitting[0] is WHOLE:
            return self._typed(WHOLE)
        return self._typed(self._settle([n for n in fitting if n is not WHOLE_WITH_POINT], habits, separator))

    def _holds_codes(self, is_readable: bool) -> bool:
        """Digits of one width with leading zeros, such as 007 and 450."""
        has_fractions = is_readable and self._fitting[POINT.name] != self._fitting[WHOLE.name]
        return len(self._padded) > 2 and len(self._widths) == 1 and not has_fractions

    def _settle(self, fitting: Sequence[Notation], habits: set[str | None], separator: str) -> Notation:
        first = fitting[0]
        if len(fitting) == 1 or fitting[1].name != _RIVALS.get(first.name):
            return first
        if first.name == "." and "." not in self._example and "," not in self._example:
            return first
        if len(habitual := [notation for notation in fitting if notation.name in habits]) == 1:
            return habitual[0]
        if first.name == "dmy":
            raise DataError(
                f"dates such as {shown(self._example)} may have the day or the month first. "
                "Say which with date_order='dmy' or 'mdy' (--date-order)."
            )
        if "," not in self._example and separator != ";" and "," not in habits:
            return first
        raise DataError(
            f"in numbers such as {shown(self._example)} the mark may divide thousands or decimals. "
            "Name the decimal mark with decimal='.' or ',' (--decimal)."
        )

    def _refuse_or_warn(self, kind: str | None) -> None:
        """No notation reads every cell. That is plain text, unless most cells are numbers or dates."""
        candidates = [n for n in self._notations() if kind in (None, n.kind)] or [ISO_DATE]
        best = max(candidates, key=lambda notation: self._fitting[notation.name])
        n_fitting, misfits = self._fitting[best.name], self._misfits.get(best.name)
        n_others = self._n_cells - n_fitting
        what = "date" if best.kind == "time" else "number"
        if not misfits:
            if kind is not None:
                raise DataError(f"it holds other values than the {what}s that the model needs. Convert it.")
            raise DataError(
                "it mixes ways of writing numbers. Use one, or name it in categorical= (--categorical)."
            )
        text, row = next(iter(misfits.items()))
        fault = f"row {row} holds {shown(text)}, which is not a {what}"
        cure = f"Correct it, or make it a missing value with missing=[{shown(text)}] (--missing)"
        if kind is not None:
            raise DataError(f"{fault}, though the model needs one. {cure}.")
        one_word = len(misfits) == 1 and self._n_distinct > 20
        if n_fitting >= 9 * n_others or n_others < min(3, n_fitting) or one_word:
            raise DataError(
                f"{fault} like {n_fitting:,} of its {self._n_cells:,} values. {cure}; "
                "or, if the column holds categories, name it in categorical= (--categorical)."
            )
        if n_fitting >= n_others or (n_fitting and len(misfits) == 1):
            warn(
                f"Column {shown(self.name)} is read as categories, though {n_fitting:,} of its "
                f"{self._n_cells:,} values are {what}s: {fault}. {cure}; "
                "or name the column in categorical= (--categorical)."
            )

    def _typed(self, notation: Notation) -> ColumnType:
        is_plain = self._is_plain and notation.kind == "number"
        return ColumnType(notation, (*self._stated, *self._markers), is_plain=is_plain)

    def _text(self) -> ColumnType:
        markers = self._markers.intersection(_TEXT_MARKERS if self._options.missing is None else ())
        if 2 * self._n_codes > self._n_cells and not self._has_yes:
            markers -= {"NA"}  # Namibia, or North America
        return ColumnType(None, (*self._stated, *markers))


def _bytes(texts: pa.Array) -> bytes:
    """The texts, end to end."""
    _, offsets, data = texts.buffers()
    if data is None or not len(texts):
        return b""
    bounds = np.frombuffer(offsets, np.int32)
    return data[int(bounds[texts.offset]) : int(bounds[texts.offset + len(texts)])].to_pybytes()
