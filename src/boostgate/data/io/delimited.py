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
from boostgate.data.io.header import SAMPLE_ROWS, find_header, usual_width
from boostgate.data.io.options import ReadOptions
from boostgate.data.io.table import PADDING, on_threads
from boostgate.data.names import folded
from boostgate.data.values import parse_number
from boostgate.errors import DataError


class DelimitedFile:
    def __init__(self, file: DataFile, options: ReadOptions, expected: Sequence[str]) -> None:
        self._file, self._encoding, self._quote = file, options.encoding or file.encoding(), options.quote
        self._n_skipped, stated = options.skip_rows or 0, None
        with self._text() as text:
            lines = [read_lines(text) for _ in range(10)]
            lines += (line + "\n" for line in read_lines(text, 1 << 19).split("\n", SAMPLE_ROWS - 10)[:-1])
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

        def parse_next(_: int) -> tuple[int, pa.Table] | None:
            with lock:  # one thread reads while the others parse
                found = next(pieces, None)
            return found and (found[0], self._parsed(found[1]))

        while tables := dict(filter(None, on_threads(parse_next, range(n_characters // size)))):
            yield pa.concat_tables(tables[at] for at in sorted(tables))

    def _whole_rows(self, size: int) -> Iterator[str]:
        """Arrow lets an open quotation swallow the rows below it without a word, so they are checked."""
        q, s = (f"\\x{ord(mark):02x}" for mark in (self._quote or "\0", self.separator))
        on_one_line = f"(?:{q}(?:[^{q}\n]|{q}{q})*{q})?[^{q}{s}\n][^{s}\n]*"
        cell = f"(?:{on_one_line}|{q}(?:[^{q}]|{q}{q})*{q}|)"
        rows, rest = f"(?:{cell}(?:{s}{cell})*\n)*", ""
        with self._text() as text:
            while len(rest) <= limits.MAX_LINE_BYTES and (piece := read_lines(text, size)):
                piece, rest = self._unpadded(rest + piece, self.separator), ""
                if self._quote and self._quote in piece and not _is_all(piece, rows):
                    end = len(re.findall("^" + rows.replace("*", "*+"), piece)[0])
                    piece, rest = piece[:end], piece[end:]
                yield from filter(None, [piece])
        if rest:
            raise DataError(
                f"Line {self._line_of(rest)} opens a quotation that is never closed. Correct it; if "
                "quotation marks are ordinary characters in this file, say so with quote='' (--quote '')."
            )

    def _parsed(self, piece: str) -> pa.Table:
        names, n_named = [str(at) for at in range(self._width)], len(self.names)
        data, uneven = piece.encode(errors="replace"), dict[str, str]()
        reading = pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False)
        dialect = pyarrow.csv.ParseOptions(delimiter=self.separator, quote_char=self._quote or False)
        dialect.newlines_in_values, dialect.ignore_empty_lines = True, n_named > 1
        dialect.invalid_row_handler = lambda row: uneven.setdefault(row.text, "skip")
        as_text = pyarrow.csv.ConvertOptions(null_values=[""], strings_can_be_null=True, check_utf8=False)
        as_text.column_types = dict.fromkeys(names, pa.string())
        table = pyarrow.csv.read_csv(pa.BufferReader(data), reading, dialect, as_text)
        if any(table[at].null_count < len(table) for at in range(n_named, self._width)):
            uneven |= {row: "" for row in piece.split("\n") if not row.endswith(self.separator)}
        if evened := {row: even for row in uneven if (even := self._evened(row)) != row}:
            return self._parsed("\n".join(evened.get(row, row) for row in piece.split("\n")))
        return table.select(range(n_named))

    def _evened(self, row: str) -> str:
        """A row with as many separators after its last cell as the others have. A blank one stays."""
        cells, n_named = next(self._reader([row], self.separator), list[str]()), len(self.names)
        if len(cells) < n_named and not "".join(cells).strip(PADDING):
            return row
        if len(cells) < n_named or "".join(cells[n_named:]).strip() or "\n" in row:
            raise DataError(
                f"Line {self._line_of(row)} has {len(cells)} cells, but the table has {n_named} columns. "
                f"Correct it, or, if {self.separator!r} does not divide them, give separator= (--separator)."
            )
        return row.rsplit(self.separator, len(cells) - n_named)[0] + self.separator * (self._width - n_named)

    def _line_of(self, rows: str) -> int:
        with self._text() as text:
            lines, wanted = enumerate(text, self._n_skipped + 1), "".join(rows.partition("\n")[0].split())
            return next((number for number, line in lines if "".join(line.split()) == wanted), 0)


def _is_all(text: str, pattern: str) -> bool:
    return pc.match_substring_regex(pa.scalar(text), f"^{pattern}$").as_py()


def _likeliest_separator(lines: Sequence[str], sample: Callable[[str], Any]) -> str:
    """The one that gives most rows one width. The sniffers of libraries stumble over titles and prose."""
    best, most = ",", 0.0
    for separator in "\t;|,":  # of equals the first wins, since commas also stand in numbers
        if any(separator in line for line in lines):
            rows = sample(separator)[0]
            share = usual_width([row for row in rows if len(row) > 1])[1] / max(1, sum(map(any, rows)))
            if share > most and (separator == "," or usual_width(rows)[0] > 1):
                best, most = separator, share
    rows = [] if most else list(filter(any, sample(" ")[0]))
    is_even = rows and (len(rows[0]) == len(rows[-1]) > 1 or lines[0].startswith("#"))
    return " " if is_even and any(parse_number(cell) is not None for cell in rows[-1]) else best
