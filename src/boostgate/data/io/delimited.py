"""CSV and its relatives, as cells of text."""

from __future__ import annotations

import contextlib
import csv
import functools
import itertools
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from boostgate.data import limits
from boostgate.data.io.files import DataFile, read_lines
from boostgate.data.io.header import (
    SAMPLE_ROWS,
    count_notes,
    find_header,
    is_prose,
    is_sparse,
    is_value,
    usual_width,
)
from boostgate.data.io.kernels import split_rows
from boostgate.data.io.options import ReadOptions
from boostgate.data.io.table import PADDING, on_threads
from boostgate.data.names import folded
from boostgate.data.values import parse_number
from boostgate.errors import DataError

_SAMPLE_CHARACTERS = 1 << 19  # so a very wide table is judged by fewer rows
_MAX_NOTES = 60  # lines below the table
_FEWEST_SHORT_ROWS = 3  # one or two have lost a cell, or are one row with a line break in it


class DelimitedFile:
    """The layout is told from the first rows. Then the text is cut into pieces of whole rows."""

    def __init__(
        self, file: DataFile, options: ReadOptions, expected: Sequence[str], code_pages: Sequence[str] = ()
    ) -> None:
        self._file, self._quote, self.n_notes = file, options.quote, 0
        self._encoding = options.encoding or file.encoding(code_pages)
        self._n_skipped, stated = options.skip_rows or 0, None
        with self._text() as text:
            lines = [read_lines(text) for _ in range(10)]
            n_more = min(SAMPLE_ROWS - len(lines), _SAMPLE_CHARACTERS // max(1, *map(len, lines)))
            lines += filter(None, (read_lines(text) for _ in range(n_more)))
        if hint := re.fullmatch(r'(?i)"?sep=(.)"?\n', lines[0]):  # Excel's
            stated, lines, self._n_skipped = hint[1], lines[1:], self._n_skipped + 1
        if len(expected) == 1 and folded(lines[0]) == folded(expected[0]):
            stated = "\x1f"  # one column, in which a comma is part of a value
        sample = functools.cache(functools.partial(self._sample, lines))
        self.separator = options.separator or stated or _likeliest_separator(lines, sample)
        rows, starts = sample(self.separator)
        rows = [list(map(str.strip, row)) for row in rows]
        self.names, first_row, self._width = find_header(rows, options, expected, file.name)
        self._n_skipped += starts[first_row]
        self._first_rows = rows[first_row:]

    @contextlib.contextmanager
    def _text(self) -> Iterator[Any]:
        with self._file.text(self._encoding) as text:
            sum(1 for _ in itertools.islice(iter(lambda: read_lines(text), ""), self._n_skipped))
            yield text

    def _reader(self, lines: Iterable[str], separator: str) -> Any:
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_BYTES))
        return csv.reader(lines, delimiter=separator, quotechar=self._quote or None, skipinitialspace=True)

    def _sample(self, lines: Sequence[str], separator: str) -> tuple[list[list[str]], list[int]]:
        """Rows of any width, which Arrow can't give, and the lines before each."""
        reader = self._reader(
            [self._unpadded(line, " ") for line in lines] if separator == " " else lines, separator
        )
        rows = [(row, reader.line_num) for row in reader]
        return [row for row, _ in rows], [0, *(end for _, end in rows)]

    def _unpadded(self, text: str, separator: str) -> str:
        """Spaces before a quotation would hide it, and spaces as separators come in runs."""
        q, s = re.escape(self._quote or "\0"), re.escape(separator)
        quoted = f"{q}(?:[^{q}]++|{q}{q})*+{q}?"
        if separator == " ":
            text = re.sub(rf"(?<!\S)({quoted})|([ \t])[ \t]*", lambda found: found[1] or " ", text)
            return re.sub("(?m)^ | $", "", text)
        is_padded = self._quote and self._quote in text and f" {self._quote}" in text
        return re.sub(f"(?<![^{s}\n]) *({quoted})", r"\1", text) if is_padded else text

    def blocks(self, n_characters: int) -> Iterator[pa.Table]:
        """The cells as they stand, with null for an empty one."""
        size = min(n_characters, max(1 << 21, 2048 * self._width))  # each piece costs some time per column
        pieces, lock = enumerate(self._whole_rows(size)), threading.Lock()
        short_rows: list[str] = []

        def parse_next(_: int) -> tuple[int, pa.Table] | None:
            with lock:  # one thread reads while the others parse
                found = next(pieces, None)
            return found and (found[0], self._parsed(found[1], short_rows))

        while tables := dict(filter(None, on_threads(parse_next, range(n_characters // size)))):
            yield pa.concat_tables(tables[at] for at in sorted(tables))
        for row in short_rows if len(short_rows) < _FEWEST_SHORT_ROWS else ():
            if not self._ends_in_place(self._cells(row)):
                raise self._uneven(row)

    def _ends_in_place(self, cells: list[str]) -> bool:
        """Whether a short row's last cell suits its own column and not the next, so that none is lost."""
        at = len(cells) - 1
        own, following = (
            {is_value(row[place]) for row in self._first_rows if len(row) > at + 1 and row[place]}
            for place in (at, at + 1)
        )
        return (
            at > 0 and is_value(cells[at].strip()) in own - following and (own != {True} or bool(following))
        )

    def _whole_rows(self, size: int) -> Iterator[str]:
        """Arrow lets an open quotation swallow the rows below it without a word, so they are checked."""
        q, s = (f"\\x{ord(mark):02x}" for mark in (self._quote or "\0", self.separator))
        on_one_line = f"(?:{q}(?:[^{q}\n]|{q}{q})*{q})?[^{q}{s}\n][^{s}\n]*"
        cell = f"(?:{on_one_line}|{q}(?:[^{q}]|{q}{q})*{q}|)"
        rows, rest = f"(?:{cell}(?:{s}{cell})*\n)*", ""
        with self._text() as text:
            following = read_lines(text, size)
            while len(rest) <= limits.MAX_LINE_BYTES and following:
                piece, following = rest + following, read_lines(text, size)
                piece = piece if following else self._without_notes(piece)
                piece, rest = self._unpadded(piece, self.separator), ""
                if self._quote and self._quote in piece and not _is_all(piece, rows):
                    end = len(re.findall("^" + rows.replace("*", "*+"), piece)[0])
                    piece, rest = piece[:end], piece[end:]
                yield from filter(None, [piece])
        if rest:
            raise DataError(
                f"Line {self._line_of(rest)} opens a quotation that is never closed. Correct it; if "
                "quotation marks are ordinary characters in this file, say so with quote='' (--quote '')."
            )

    def _without_notes(self, piece: str) -> str:
        rows: list[list[str]] = []  # from the last line upwards
        starts, n_full = [len(piece)], 0
        while starts[-1] and len(rows) < _MAX_NOTES and n_full < 2:
            start = piece.rfind("\n", 0, starts[-1] - 1) + 1
            line = piece[start : starts[-1] - 1]
            if self._quote and line.count(self._quote) % 2:  # it ends a row that has a line break
                rows.append(["cell"] * len(self.names))
                break
            starts.append(start)
            rows.append(list(map(str.strip, self._cells(line))))
            n_full += not is_sparse(rows[-1], len(self.names))
        self.n_notes = count_notes(rows[::-1], len(self.names))
        return piece[: starts[self.n_notes]]

    def _cells(self, row: str) -> list[str]:
        return next(self._reader([row], self.separator), list[str]())

    def _parsed(self, piece: str, short_rows: list[str]) -> pa.Table:
        """`short_rows` gains the first few rows that leave out their last cells."""
        names, n_named = [str(at) for at in range(self._width)], len(self.names)
        data, uneven = piece.encode(errors="replace"), list[str]()
        columns = split_rows(data, self.separator, self._quote, self._width) if n_named > 1 else None
        if columns is not None and all(cells.null_count == len(cells) for cells in columns[n_named:]):
            return pa.table(columns[:n_named], names[:n_named])
        reading = pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False)
        dialect = pyarrow.csv.ParseOptions(delimiter=self.separator, quote_char=self._quote or False)
        dialect.newlines_in_values, dialect.ignore_empty_lines = True, n_named > 1

        def skip(row: Any) -> str:
            uneven.append(row.text)
            return "skip"

        dialect.invalid_row_handler = skip
        as_text = pyarrow.csv.ConvertOptions(null_values=[""], strings_can_be_null=True, check_utf8=False)
        as_text.column_types = dict.fromkeys(names, pa.string())
        table = pyarrow.csv.read_csv(pa.BufferReader(data), reading, dialect, as_text)
        if any(table[at].null_count < len(table) for at in range(n_named, self._width)):
            uneven += [row for row in piece.split("\n") if not row.endswith(self.separator)]
        evened = {row: self._evened(row, short_rows) for row in uneven}
        if all(row == even for row, even in evened.items()):
            return table.select(range(n_named))
        for row in [row for row in evened if "\n" in row]:
            piece = f"\n{piece}".replace(f"\n{row}\n", f"\n{evened[row]}\n")[1:]
        return self._parsed("\n".join(evened.get(row, row) for row in piece.split("\n")), short_rows)

    def _evened(self, row: str, short_rows: list[str]) -> str:
        """A row with as many separators after its last cell as the others have. A blank one stays."""
        cells, n_named = self._cells(row), len(self.names)
        if len(cells) >= n_named:
            if "".join(cells[n_named:]).strip():
                raise self._uneven(row)
            row = row.rsplit(self.separator, len(cells) - n_named)[0]
        elif not "".join(cells).strip(PADDING):
            return row
        elif self.separator == " " or (len(cells) == 1 and is_prose(cells[0])):
            raise self._uneven(row)  # between spaces, any cell may be the absent one
        elif len(short_rows) < _FEWEST_SHORT_ROWS:
            short_rows.append(row)
        return row + self.separator * (self._width - min(len(cells), n_named))

    def _uneven(self, row: str) -> DataError:
        return DataError(
            f"Line {self._line_of(row)} has {len(self._cells(row))} cells, but the table has "
            f"{len(self.names)} columns. Correct it, or, if {self.separator!r} does not divide them, give "
            "separator= (--separator)."
        )

    def _line_of(self, rows: str) -> int:
        with self._text() as text:
            lines, wanted = enumerate(text, self._n_skipped + 1), "".join(rows.partition("\n")[0].split())
            return next((number for number, line in lines if "".join(line.split()) == wanted), 0)


def _is_all(text: str, pattern: str) -> bool:
    return pc.match_substring_regex(pa.scalar(text), f"^{pattern}$").as_py()


def _likeliest_separator(lines: Sequence[str], sample: Callable[[str], Any]) -> str:
    """The one that divides most rows, and evenly. Libraries' sniffers stumble over titles and prose."""
    best, most = ",", (0.0, 0.0)
    for separator in "\t;|,":  # of equals the first wins, since commas also stand in numbers
        if any(separator in line for line in lines):
            rows = list(filter(any, sample(separator)[0]))
            width, n_even = usual_width([row for row in rows if len(row) > 1])
            # Rows may leave out their last cells, so the header may be wider than most.
            widest = next((len(row) for row in rows if len(row) >= width), 0)
            n_fitting = sum(1 < len(row) <= widest or (len(row) == 1 and is_value(row[0])) for row in rows)
            shares = n_fitting / max(1, len(rows)), n_even / max(1, len(rows))
            if n_even and shares > most and (separator == "," or usual_width(rows)[0] > 1):
                best, most = separator, shares
    rows = [] if most[0] else list(filter(any, sample(" ")[0]))
    n_unnamed = lines[0].startswith('"')  # R has no name for the numbers of its rows
    is_even = rows and len(rows[0]) > 1 and 0 <= len(rows[-1]) - len(rows[0]) <= n_unnamed
    is_even = is_even or (rows and lines[0].startswith("#"))
    return " " if is_even and any(parse_number(cell) is not None for cell in rows[-1]) else best
