"""A sheet of an Excel workbook, as cells of text."""

from __future__ import annotations

import datetime as dt
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

import openpyxl
import pyarrow as pa

from boostgate.data.files.delimited import columns_of
from boostgate.data.files.layout import SAMPLE_ROWS, find_layout
from boostgate.data.files.options import ReadOptions
from boostgate.data.files.unpacking import PlainFile, decompressed_limit, too_large
from boostgate.data.messages import listed, shown
from boostgate.errors import DataError, suggest

_FORMULA_WITHOUT_RESULT = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^<]*(</f>)?(<v ?/>|<v></v>)?</c>')


class Workbook:
    separator = ""

    def __init__(
        self, file: PlainFile, options: ReadOptions, expected: Sequence[str], file_name: str
    ) -> None:
        try:
            rows = _read_sheet(file, options.sheet)[options.skip_rows or 0 :]
        except (DataError, MemoryError):
            raise
        except Exception as error:  # openpyxl lets every kind of parsing error through
            raise DataError(f"It is not a readable xlsx workbook ({error}). Save it again.") from None
        width = max(map(len, rows), default=0)
        first = min((next(at for at, cell in enumerate(row) if cell) for row in rows if row), default=0)
        rows = [(row + [""] * (width - len(row)))[first:] for row in rows]
        layout = find_layout(
            rows[:SAMPLE_ROWS], options.header, options.skip_rows is not None, expected, file_name
        )
        self.names = layout.names
        rows = rows[layout.first_data_row :]
        if stray := next((cell for row in rows for cell in row[len(self.names) :] if cell), None):
            raise DataError(
                f"The cell {shown(stray)} stands beside the table. Name its column, or remove it."
            )
        self._columns = columns_of(rows, len(self.names))

    def blocks(self) -> Iterator[list[pa.Array]]:
        yield self._columns


def _read_sheet(file: PlainFile, name: str | None) -> list[list[str]]:
    with zipfile.ZipFile(file.path) as archive:
        if sum(member.file_size for member in archive.infolist()) > (limit := decompressed_limit(file.path)):
            raise too_large(limit)
    with open(file.path, "rb") as stream, warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", module="openpyxl"
        )  # about styles and extensions, which are not read
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some writers state a wrong size, which would cut the table short
        sheet = _choose(book, name)
        with sheet._get_source() as source:
            if _FORMULA_WITHOUT_RESULT.search(source.read()):
                raise DataError(
                    "It has formulas without stored results. Open it in a spreadsheet and save it."
                )
        return [_texts(row) for row in sheet.iter_rows()]


def _choose(book: Any, name: str | None) -> Any:
    if name is not None:
        if name not in book.sheetnames:
            raise DataError(f"It has no sheet {shown(name)}. {suggest(name, book.sheetnames)}")
        return book[name]
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    tables = [s for s in visible if sum(len(_texts(row)) > 1 for row in s.iter_rows(max_row=SAMPLE_ROWS)) > 1]
    if len(tables) > 1:
        titles = listed([shown(sheet.title) for sheet in tables])
        raise DataError(f"It has tables on the sheets {titles}. Choose one with sheet= (--sheet).")
    return (tables or visible)[0]


def _texts(row: Sequence[Any]) -> list[str]:
    texts = [_text(cell) for cell in row]
    while texts and not texts[-1]:
        texts.pop()
    return texts


def _text(cell: Any) -> str:
    match cell.value:
        case None:
            return ""
        case bool(value):
            return str(value).lower()
        case int(value) if re.fullmatch("0+", cell.number_format or ""):
            return str(value).zfill(len(cell.number_format))  # a code such as 007, as the sheet shows it
        case dt.date() | dt.time() as value:
            return value.isoformat().removesuffix("T00:00:00")
        case dt.timedelta() as value:
            return repr(value.total_seconds())
        case value:
            return str(value).strip()
