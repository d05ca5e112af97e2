"""A sheet of a workbook. Only its cells of text are parsed; numbers and dates keep their values."""

from __future__ import annotations

import datetime as dt
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from boostgate.data.io.files import DataFile
from boostgate.data.io.header import SAMPLE_ROWS, count_notes, find_header
from boostgate.data.io.options import ReadOptions
from boostgate.data.messages import listed, refusing, shown
from boostgate.errors import DataError, suggest

_FORMULA_WITHOUT_RESULT = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^<]*(</f>)?(<v ?/>|<v></v>)?</c>')


class Sheet:
    separator = ""

    def __init__(self, file: DataFile, options: ReadOptions, expected: Sequence[str]) -> None:
        with refusing("It is not a readable workbook, or has a password. Save it again"):
            read = _xlsx_rows if _is_xlsx(file) else _other_rows
            rows = read(file, options.sheet)[options.skip_rows or 0 :]
        width = max(map(len, rows), default=0)
        first = min((next(at for at, cell in enumerate(row) if cell != "") for row in rows if row), default=0)
        rows = [(row + [""] * (width - len(row)))[first:] for row in rows]
        sample = [list(map(_text, row)) for row in rows[:SAMPLE_ROWS]]
        self.names, first_row, _ = find_header(sample, options, expected, file.name)
        rows = rows[first_row:]
        last_rows = [list(map(_text, row)) for row in rows[-SAMPLE_ROWS:]]
        self.n_notes = count_notes(last_rows, len(self.names))
        rows = rows[: len(rows) - self.n_notes]
        if stray := [cell for row in rows for cell in row[len(self.names) :] if cell != ""]:
            raise DataError(
                f"The cell {shown(stray[0])} stands beside the table. Name its column, or remove it."
            )
        columns = [[row[at] for row in rows] for at in range(len(self.names))]
        texts = [pa.array([_text(cell) or None for cell in column], pa.string()) for column in columns]
        self._block = pa.table([*texts, *map(_typed, columns)], names=self.names * 2)

    def blocks(self, n_characters: int) -> Iterator[pa.Table]:
        yield self._block


def _is_xlsx(file: DataFile) -> bool:
    if not file.head(2).startswith(b"PK"):
        return False
    with zipfile.ZipFile(file.path) as archive:
        return "xl/workbook.xml" in archive.namelist()


def _other_rows(file: DataFile, name: str | None) -> list[list[Any]]:
    """xls, xlsb and ods. This library knows no formats or formulas, which is why xlsx has another."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with open(file.path, "rb") as stream:
        book = CalamineWorkbook.from_filelike(stream)
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]

    def rows_of(title: str, n_rows: int | None = None) -> list[list[Any]]:
        rows = book.get_sheet_by_name(title).to_python(skip_empty_area=False, nrows=n_rows)
        return [_trimmed([int(v) if type(v) is float and v.is_integer() else v for v in row]) for row in rows]

    return rows_of(_chosen_sheet(name, book.sheet_names, visible, lambda title: rows_of(title, SAMPLE_ROWS)))


def _xlsx_rows(file: DataFile, name: str | None) -> list[list[Any]]:
    import openpyxl

    with open(file.path, "rb") as stream, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which are not read
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some writers state a wrong size, which would cut the table short
        visible = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]

        def first_rows(title: str) -> list[list[Any]]:
            return [_values(row) for row in book[title].iter_rows(max_row=SAMPLE_ROWS)]

        sheet = book[_chosen_sheet(name, book.sheetnames, visible, first_rows)]
        with sheet._get_source() as source:  # noqa: SLF001
            if _FORMULA_WITHOUT_RESULT.search(source.read()):
                raise DataError("It has formulas without stored results. Open and save it in a spreadsheet.")
        return [_values(row) for row in sheet.iter_rows()]


def _chosen_sheet(
    name: str | None, titles: list[str], visible: list[str], first_rows: Callable[[str], list[list[Any]]]
) -> str:
    """The named sheet, or else the only one with a table."""
    if name is not None:
        if name not in titles:
            raise DataError(f"It has no sheet {shown(name)}. {suggest(name, titles)}")
        return name
    tables = [title for title in visible if sum(len(row) > 1 for row in first_rows(title)) > 1]
    if len(tables) > 1:
        choices = listed(list(map(shown, tables)))
        raise DataError(f"It has tables on the sheets {choices}. Choose one with sheet= (--sheet).")
    return (tables or visible)[0]


def _values(row: Sequence[Any]) -> list[Any]:
    return _trimmed([_as_shown(cell) for cell in row])


def _as_shown(cell: Any) -> Any:
    """A code such as 007 is a number with a format."""
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else cell.value


def _trimmed(row: Sequence[Any]) -> list[Any]:
    values = list(map(_value, row))
    while values and values[-1] == "":
        values.pop()
    return values


def _value(value: Any) -> Any:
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
