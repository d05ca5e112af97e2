"""Where the table stands in the first rows of a text file or a sheet, and whether it has a header."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Sequence

from boostgate.data import limits
from boostgate.data.io.options import ReadOptions
from boostgate.data.messages import shown, warn
from boostgate.data.names import folded, headless_names
from boostgate.data.values import NO_NUMBER
from boostgate.errors import DataError

SAMPLE_ROWS = 300
_MAX_TITLE_ROWS = 60
_ENOUGH_COLUMNS = 100  # of numbers or dates, to tell a header from data
_VALUE = re.compile(r"[-+−($€£]*[.,]?\d[\d.,:/' \xa0eETZ+%)-]*|[-+]?inf|true|false", re.IGNORECASE)
_PERIOD = re.compile(r"(?:1[89]|2[01])\d\d(?:[-/.]\d\d?){0,2}|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?")
_PROSE = re.compile(r"[#*(©].*|[^:]*[^\W\d]:(\s.*)?|\S+\s+\S+\s+\S.*", re.DOTALL)

Row = Sequence[str]


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it."""
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def find_header(
    rows: Sequence[Row], options: ReadOptions, expected: Sequence[str], file_name: str
) -> tuple[tuple[str, ...], int, int]:
    """The names, the first row of data, and the cells of a row, of which those beyond the names are empty.

    `rows` are trimmed. `expected` names, which the caller will ask for, give the header away.
    """
    header, filled = options.header, [at for at, row in enumerate(rows) if any(row)]
    if not filled:
        raise DataError("It is empty.")
    width = usual_width(rows)[0]
    if width > limits.MAX_FILE_COLUMNS:
        raise DataError(f"It has {width:,} columns, and the limit is {limits.MAX_FILE_COLUMNS:,}.")
    body = _Body([rows[at] for at in filled], width)
    candidates = filled[: _MAX_TITLE_ROWS if options.skip_rows is None else 1]
    at = None if header is False else _header_row(rows, candidates, body, expected, bool(header))
    if at is None:
        start = next((at for at in candidates if not body.stands_apart(rows, at)), filled[0])
        names = headless_names(body.used)
        if header is None:
            warn(
                f"{file_name} seems to have no header, so its columns are called {names[0]} to {names[-1]}. "
                "Say so with header=False (--no-header), or the opposite with header=True (--header)."
            )
    else:
        is_indexed = len(rows[at]) == body.used - 1 and body.counts_rows()  # as R writes a table
        start, names = at + 1, _names(["", *rows[at]] if is_indexed else rows[at], body.used)
    if n_skipped := filled.index(start if at is None else at):
        warn(f"{file_name}: {n_skipped} line(s) above the table are skipped. See skip_rows= (--skip-rows).")
    return names, start, max(width, len(names))


def is_prose(cell: str) -> bool:
    """Whether a cell reads like a note: "Source: census", "(120 rows)", or three words and more."""
    return _PROSE.fullmatch(cell) is not None


def is_sparse(row: Row, n_columns: int) -> bool:
    """Whether a row has so few cells that it may be a note."""
    n_more = sum(map(bool, row[1:]))
    return not n_more or (2 * (n_more + 1) <= n_columns and is_prose(row[0]))


def count_notes(rows: Sequence[Row], n_columns: int) -> int:
    """How many of the last rows are notes below the table, rather than rows with a first cell alone."""
    last = next((at for at in reversed(range(len(rows))) if not is_sparse(rows[at], n_columns)), None)
    if last is None or n_columns < 2:
        return 0
    above = rows[last][0]
    for at in range(last + 1, len(rows)):
        cell = "".join(rows[at][:1])
        if cell.lower() in NO_NUMBER or _VALUE.fullmatch(cell):
            continue
        follows_gap = not any(rows[at - 1]) and any(rows[last - 1])
        if follows_gap or _VALUE.fullmatch(above) or (is_prose(cell) and not is_prose(above)):
            return len(rows) - at
    return 0


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a date."""
    return _VALUE.fullmatch(cell) is not None


class _Body:
    """What the rows of data look like."""

    def __init__(self, rows: Sequence[Row], width: int) -> None:
        self.width = width
        self.rows = [row for row in rows if len(row) == width]
        self.used = width if any(row[-1] for row in self.rows) else max(map(_filled_width, self.rows))
        # The later rows, since a title and a header may be among the first.
        later = self.rows[len(self.rows) // 2 :][-40:]
        columns = (at for at in range(self.used) if _are_values([row[at] for row in later]))
        self.value_columns = list(itertools.islice(columns, _ENOUGH_COLUMNS))

    def count(self, row: Row) -> tuple[int, int]:
        """The words, and the numbers or dates, that a row has where data has numbers or dates."""
        cells = [row[at] for at in self.value_columns if at < len(row) and row[at].lower() not in NO_NUMBER]
        n_values = sum(_VALUE.fullmatch(cell) is not None for cell in cells)
        return len(cells) - n_values, n_values

    def names_periods(self, row: Row) -> bool:
        """Whether a row's numbers are years or dates, above columns that hold something else."""
        places = [at for at in range(min(len(row), self.used)) if _VALUE.fullmatch(row[at])]
        periods = [row[at] for at in places]
        if not places or not all(map(_PERIOD.fullmatch, periods)) or len(set(periods)) < len(periods):
            return False
        if _are_steps(periods) and not _are_steps([self.rows[-1][at] for at in places]):
            return True
        below = [other[at] for other in self.rows[-40:] if other is not row for at in places if other[at]]
        is_alone = len(places) == 1 and (self.recurs(row) or _is_like_those(row[places[0]], below))
        return not is_alone and 2 * sum(_PERIOD.fullmatch(cell) is not None for cell in below) < len(below)

    def counts_rows(self) -> bool:
        numbers = [row[0] for row in self.rows]
        return len(numbers) > 1 and all(map(str.isdecimal, numbers)) and len(set(numbers)) == len(numbers)

    def is_title(self, row: Row) -> bool:
        return not any(row[1:]) and self.used > 1 and not _VALUE.fullmatch(row[0])

    def stands_apart(self, rows: Sequence[Row], at: int) -> bool:
        """Without a header below it, a row of one word may be data, unless its width or a gap says not."""
        is_above_gap = at + 1 < len(rows) and not any(rows[at + 1])
        return self.is_title(rows[at]) and (len(rows[at]) != self.width or is_above_gap)

    def n_names(self, row: Row) -> int:
        return len(set(row) - {""}) + (not row[0])  # pandas and R leave the index unnamed

    def recurs(self, row: Row) -> bool:
        """Whether most cells of a row come again in their columns, as values do and names do not."""
        again = [sum(r[at] == cell for r in self.rows) > 1 for at, cell in enumerate(row[: self.width])]
        return 2 * sum(again) > len(again)


def _header_row(
    rows: Sequence[Row], candidates: Sequence[int], body: _Body, expected: Sequence[str], certain: bool
) -> int | None:
    leading = []
    for at in candidates:
        leading.append(at)
        n_words, n_values = body.count(rows[at])
        if len(rows[at]) == body.width and n_values and not n_words and not body.is_title(rows[at]):
            break
    wanted = {folded(name) for name in expected}
    wide = [at for at in leading if not body.is_title(rows[at])] or leading
    if any(not _VALUE.fullmatch(name) for name in wanted):
        known = [at for at in wide if wanted <= set(map(folded, rows[at]))]
        if known:
            return max(known, key=lambda at: body.n_names(rows[at]))
    if not body.value_columns:
        at = next((at for at in wide if 2 * sum(map(bool, rows[at])) > body.used), wide[0])
        return at if certain or not body.recurs(rows[at]) else None
    numbered = [at for at in wide if _counts_columns(rows[at]) or body.names_periods(rows[at])]
    wordy = [at for at in wide if body.count(rows[at])[0] or at in numbered]
    if not wordy:
        return wide[0] if certain else None
    # The fullest row; of equals, one that follows an empty row, and else the first.
    at = max(wordy, key=lambda at: (min(body.n_names(rows[at]), body.used), at > 0 and not any(rows[at - 1])))
    n_words, n_values = body.count(rows[at])
    if n_values > n_words and not certain and at not in numbered:
        raise DataError(
            f"The row that starts with {shown(rows[at][0])} mixes names and numbers, and may be the "
            "header. Say which with header=True (--header) or header=False (--no-header)."
        )
    return at


def _counts_columns(row: Row) -> bool:
    """0, 1, 2, ...: how pandas names the columns of an array."""
    numbers = [cell for cell in row if _VALUE.fullmatch(cell)]
    return len(numbers) > 2 and numbers == [str(number) for number in range(len(numbers))]


def _are_steps(cells: Sequence[str]) -> bool:
    """Whether three or more whole numbers rise evenly, as years across a table do."""
    numbers = [int(cell) for cell in cells if cell.isdecimal()]
    return len(cells) == len(numbers) > 2 and len({b - a for a, b in itertools.pairwise(numbers)}) == 1


def _is_like_those(year: str, cells: Sequence[str]) -> bool:
    """Whether what looks like a year may be one more of these whole numbers, such as prices."""
    return all(map(str.isdecimal, cells)) and any(len(cell) == len(year) for cell in cells)


def _are_values(cells: Sequence[str]) -> bool:
    found = [bool(_VALUE.fullmatch(cell)) for cell in cells if cell.lower() not in NO_NUMBER]
    return 5 * sum(found) >= 4 * len(found) > 0


def _filled_width(row: Row) -> int:
    return next((at + 1 for at in reversed(range(len(row))) if row[at]), 0)


def _names(header: Row, used: int) -> tuple[str, ...]:
    if len(header) < used:
        raise DataError(
            f"The header names {len(header)} columns, but the rows have {used}. Name every column, or say "
            "where the table starts (skip_rows=, --skip-rows) or what divides it (separator=, --separator)."
        )
    defaults = headless_names(max(used, _filled_width(header)))
    return tuple(name or default for name, default in zip(header, defaults, strict=False))
