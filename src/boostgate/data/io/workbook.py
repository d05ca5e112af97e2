"""A sheet of an Excel workbook. Only its cells of text are parsed; numbers and dates keep their values."""

from __future__ import annotations

import datetime as dt
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from boostgate.data.io.files import DataFile
from boostgate.data.io.header import SAMPLE_ROWS, find_header
from boostgate.data.io.options import ReadOptions
from boostgate.data.messages import listed, refusing, shown
from boostgate.errors import DataError, suggest

_FORMULA_WITHOUT_RESULT = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^<]*(</f>)?(<v ?/>|<v></v>)?</c>')


class Sheet:
    separator = ""

    def __init__(self, file: DataFile, options: ReadOptions, expected: Sequence[str]) -> None:
        with refusing("It is not a readable xlsx workbook. Save it again"):
            rows = _read_rows(file, options.sheet)[options.skip_rows or 0 :]
        width = max(map(len, rows), default=0)
        first = min((next(at for at, cell in enumerate(row) if cell != "") for row in rows if row), default=0)
        rows = [(row + [""] * (width - len(row)))[first:] for row in rows]
        sample = [list(map(_text, row)) for row in rows[:SAMPLE_ROWS]]
        self.names, first_row, _ = find_header(sample, options, expected, file.name)
        rows = rows[first_row:]
        if stray := [cell for row in rows for cell in row[len(self.names) :] if cell != ""]:
            raise DataError(
                f"The cell {shown(stray[0])} stands beside the table. Name its column, or remove it."
            )
        columns = [[row[at] for row in rows] for at in range(len(self.names))]
        texts = [pa.array([_text(cell) or None for cell in column], pa.string()) for column in columns]
        self._block = pa.table([*texts, *map(_typed, columns)], names=self.names * 2)

    def blocks(self, n_characters: int) -> Iterator[pa.Table]:
        yield self._block


def _read_rows(file: DataFile, name: str | None) -> list[list[Any]]:
    import openpyxl

    with open(file.path, "rb") as stream, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which are not read
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some writers state a wrong size, which would cut the table short
        if name is not None and name not in book.sheetnames:
            raise DataError(f"It has no sheet {shown(name)}. {suggest(name, book.sheetnames)}")
        sheet = _only_table(book) if name is None else book[name]
        with sheet._get_source() as source:
            if _FORMULA_WITHOUT_RESULT.search(source.read()):
                raise DataError("It has formulas without stored results. Open and save it in a spreadsheet.")
        return [_values(row) for row in sheet.iter_rows()]


def _only_table(book: Any) -> Any:
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    tables = [s for s in visible if sum(len(_values(r)) > 1 for r in s.iter_rows(max_row=SAMPLE_ROWS)) > 1]
    if len(tables) > 1:
        titles = listed([shown(sheet.title) for sheet in tables])
        raise DataError(f"It has tables on the sheets {titles}. Choose one with sheet= (--sheet).")
    return (tables or visible)[0]


def _values(row: Sequence[Any]) -> list[Any]:
    values = [_value(cell) for cell in row]
    while values and values[-1] == "":
        values.pop()
    return values


def _value(cell: Any) -> Any:
    value = "" if cell.value is None else cell.value
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # a code such as 007, as the sheet shows it
    if type(value) is int and abs(value) >= 2**63:
        return float(value)
    if type(value) is dt.date:
        return dt.datetime.combine(value, dt.time())
    if type(value) is dt.timedelta:
        return value.total_seconds()
    return value.strip() if type(value) is str else value


def _text(value: Any) -> str:
    if isinstance(value, dt.date | dt.time):
        return value.isoformat().removesuffix("T00:00:00")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _typed(column: Sequence[Any]) -> pa.Array:
    """The cells of the commonest type but text, and null for the rest."""
    kinds = [float if type(cell) is int else type(cell) for cell in column]
    counts = Counter(kind for kind in kinds if kind is not str)
    commonest = max(counts, key=counts.__getitem__, default=None)
    cells = [cell if kind is commonest else None for cell, kind in zip(column, kinds, strict=True)]
    return pa.array([c and float(c) for c in cells] if float in set(map(type, cells)) else cells)
