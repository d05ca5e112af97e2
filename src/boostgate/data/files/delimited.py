"""CSV and its relatives, as cells of text.

Arrow's engine reads each block of plain lines. Python's reads the blocks with anything unusual in them (empty
or ragged rows, line breaks in a cell, a space before a quote), and knows the line of a fault.
"""

from __future__ import annotations

import contextlib
import csv
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.csv

from boostgate.data import limits
from boostgate.data.files.encodings import open_text, read_block, read_line
from boostgate.data.files.layout import SAMPLE_ROWS, Row, find_layout, usual_width
from boostgate.data.files.options import ReadOptions
from boostgate.data.files.unpacking import PlainFile
from boostgate.data.names import folded
from boostgate.data.values import parse_number
from boostgate.errors import DataError

# Of two that fit equally well the earlier wins, since commas also stand in numbers and in prose.
_SEPARATORS = ("\t", ";", "|", ",")


class Delimited:
    def __init__(
        self, file: PlainFile, encoding: str, options: ReadOptions, expected: Sequence[str], file_name: str
    ) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_BYTES))
        self._file, self._encoding, self._quote = file, encoding, options.quote
        self._n_skipped = options.skip_rows or 0
        lines = self._sample()
        declared = None
        if lines and lines[0].strip('"\n').lower().startswith("sep=") and len(lines[0].strip('"\n')) == 5:
            declared, lines = lines[0].strip('"\n')[4], lines[1:]  # Excel's own hint
            self._n_skipped += 1
        if len(expected) == 1 and lines and folded(lines[0]) == folded(expected[0]):
            declared = "\x1f"  # one column, in which a comma is part of a value
        self.separator = options.separator or declared or self._detect_separator(lines)
        rows, ends = self._sample_rows(lines, self.separator)
        layout = find_layout(rows, options.header, options.skip_rows is not None, expected, file_name)
        self.names, self._width = layout.names, layout.width
        self._n_skipped += ends[layout.first_data_row - 1] if layout.first_data_row else 0

    def blocks(self) -> Iterator[list[pa.Array]]:
        """The cells as they stand, one array for each name."""
        with open_text(self._file.path, self._encoding) as file:
            n_lines = sum(1 for _ in itertools.islice(iter(lambda: read_line(file), ""), self._n_skipped))
            while block := read_block(file):
                n_read = block.count("\n")
                columns = self._read_plain(block, n_read)
                if columns is None:
                    lines = itertools.chain(_lines(block), iter(lambda: read_line(file), ""))
                    columns, n_read = self._read_carefully(lines, n_read, n_lines)
                n_lines += n_read
                yield columns

    def _sample(self) -> list[str]:
        lines: list[str] = []
        size = 0
        with open_text(self._file.path, self._encoding) as file:
            for line in itertools.islice(iter(lambda: read_line(file), ""), self._n_skipped, None):
                lines.append(line)
                size += len(line)
                if len(lines) >= SAMPLE_ROWS or (size > 1 << 19 and len(lines) >= 10):
                    break
        return lines

    def _reader(self, lines: Iterable[str], separator: str, strict: bool = False) -> Any:
        if separator == " ":
            lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
        quoting: Any = csv.QUOTE_MINIMAL if self._quote else csv.QUOTE_NONE
        return csv.reader(
            lines,
            delimiter=separator,
            quotechar=self._quote or None,
            quoting=quoting,
            skipinitialspace=True,
            strict=strict,
        )

    def _sample_rows(self, lines: Sequence[str], separator: str) -> tuple[list[Row], list[int]]:
        """Trimmed rows, and the line on which each ends."""
        reader = self._reader(lines, separator)
        rows: list[Row] = []
        ends = []
        with contextlib.suppress(csv.Error):
            for row in reader:
                rows.append([cell.strip() for cell in row])
                ends.append(reader.line_num)
        return rows, ends

    def _detect_separator(self, lines: Sequence[str]) -> str:
        best, most = ",", 0.0
        for separator in _SEPARATORS:
            if any(separator in line for line in lines):
                rows = self._sample_rows(lines, separator)[0]
                n_alike = usual_width([row for row in rows if len(row) > 1])[1]
                share = n_alike / max(1, sum(map(any, rows)))
                if share > most and (separator == "," or usual_width(rows)[0] > 1):
                    best, most = separator, share
        if not most and lines:
            rows = self._sample_rows(lines, " ")[0]
            rows = [row for row in rows if any(row)] or [[]]
            is_even = len(rows[0]) == len(rows[-1]) > 1 or lines[0].startswith("#")
            if is_even and any(parse_number(cell) is not None for cell in rows[-1]):
                return " "
        return best

    def _read_plain(self, block: str, n_lines: int) -> list[pa.Array] | None:
        """None unless every line is one full row."""
        if self.separator == " " or (self._quote and f"{self.separator} {self._quote}" in block):
            return None
        names = [str(at) for at in range(self._width)]
        data = block.encode(errors="replace")
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator, quote_char=self._quote or False, newlines_in_values=True
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != n_lines or "\n" in table.column(self._width - 1)[-1].as_py():
            return None
        columns = [column.combine_chunks() for column in table.columns]
        if any(column.unique().to_pylist() != [""] for column in columns[len(self.names) :]):
            return None
        return columns[: len(self.names)]

    def _read_carefully(
        self, lines: Iterator[str], n_wanted: int, n_before: int
    ) -> tuple[list[pa.Array], int]:
        """Rows until `n_wanted` lines are used and the last row is whole, and the lines that it took."""
        raw: list[str] = []
        reader = self._reader(_recorded(lines, raw), self.separator)
        rows, n_names = [], len(self.names)
        while reader.line_num < n_wanted:
            number = n_before + reader.line_num + 1
            raw.clear()
            try:
                row = next(reader)
                if len(raw) > 1 or (row and row[-1].endswith("\n")):
                    list(self._reader(raw, self.separator, strict=True))
            except csv.Error:
                raise DataError(
                    f"Line {number} opens a quotation that is never closed. Correct it; if quotation "
                    "marks are ordinary characters in this file, say so with quote='' (--quote '')."
                ) from None
            if not "".join(row).strip(" \t\0\x1a\xa0"):
                if len(row) >= n_names or n_names == 1:
                    rows.append([""] * n_names)
                continue
            if len(row) < n_names or "".join(row[n_names:]).strip():
                raise DataError(
                    f"Line {number} has {len(row)} cells, but the table has {n_names} columns. Correct it, "
                    f"or, if {self.separator!r} does not divide the cells, give separator= (--separator)."
                )
            rows.append(row)
        return columns_of(rows, n_names), reader.line_num


def columns_of(rows: Sequence[Row], n_columns: int) -> list[pa.Array]:
    return [pa.array([row[at] for row in rows], pa.string()) for at in range(n_columns)]


def _lines(block: str) -> Iterator[str]:
    return (line + "\n" for line in block[:-1].split("\n"))


def _recorded(lines: Iterator[str], record: list[str]) -> Iterator[str]:
    for line in lines:
        record.append(line)
        yield line
