"""Cells of text, from CSV or a sheet, as typed columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.files.base import Table
from boostgate.data.files.column_types import ColumnType, Survey
from boostgate.data.files.options import ReadOptions
from boostgate.data.frames import about_column
from boostgate.data.messages import warn
from boostgate.errors import DataError
from boostgate.runtime.threads import available_cores, run_tasks

_PADDING = " \t\n\r\0\x1a\xa0\u200b\u202f\u3000\ufeff"
_MIN_THREADED_ROWS = 5_000
_MAX_THREADS = 8


class Cells(Protocol):
    names: tuple[str, ...]
    separator: str

    def blocks(self) -> Iterator[list[pa.Array]]: ...


class TextTable(Table):
    def __init__(self, path: str, cells: Cells, options: ReadOptions) -> None:
        self.path, self.names, self._cells, self._options = path, cells.names, cells, options

    def _blocks(
        self, positions: Sequence[int], kinds: Sequence[str | None], size: int | None
    ) -> Iterator[list[pa.Array]]:
        # Streaming reads the file twice, so that every batch has the types that the whole file has.
        kept = list(self._trimmed()) if size is None else None
        types = self._types(positions, kinds, kept or self._trimmed())
        for number, block in enumerate(kept or self._trimmed()):
            if number == 0:
                self._refuse_units(
                    block, [at for at, own in zip(positions, types, strict=True) if own.notation]
                )
            converted = _each_column(self._converted, positions, types, [block[at] for at in positions])
            block.clear()
            yield converted

    def _converted(self, at: int, column_type: ColumnType, cells: pa.Array) -> pa.Array:
        with about_column(self.names[at]):
            return column_type.convert(cells)

    def _trimmed(self) -> Iterator[list[pa.Array]]:
        """At least one block of trimmed cells. Empty rows go, or only those below the last full one."""
        n_rows = n_waiting = 0
        for block in self._cells.blocks():
            block = _each_column(lambda cells: pc.utf8_trim(cells, _PADDING), block)
            filled = _filled_rows(block)
            if not len(filled):
                n_waiting += len(block[0])
                continue
            if self.keeps_empty_rows and n_waiting:
                yield self._empty_rows(n_waiting)
            n_rows, n_waiting = n_rows + len(filled), len(block[0]) - 1 - filled[-1]
            if len(filled) == len(block[0]):
                yield block
            else:
                yield [
                    column[: filled[-1] + 1] if self.keeps_empty_rows else column.take(filled)
                    for column in block
                ]
        if self.keeps_empty_rows and n_waiting:
            warn(f"{self.path}: {n_waiting:,} row(s) without any value at the end of the file are left out.")
        if not n_rows:
            yield self._empty_rows(0)

    def _refuse_units(self, block: list[pa.Array], typed: Sequence[int]) -> None:
        """Among numbers a dash is a missing value, but a first row of dashes may be no row of data."""
        first = [column[:1].to_pylist() for column in block]
        has_dash = "-" not in (self._options.missing or ()) and any(first[at] == ["-"] for at in typed)
        if has_dash and all(cell in (["-"], [""]) for cell in first):
            raise DataError(
                "Its first row holds only dashes, and may be a row of units under the header. Delete it; "
                "or, if its values are missing, say so with missing=['-'] (--missing)."
            )

    def _empty_rows(self, n_rows: int) -> list[pa.Array]:
        return [pa.repeat("", n_rows)] * len(self.names)

    def _types(
        self, positions: Sequence[int], kinds: Sequence[str | None], blocks: Iterable[list[pa.Array]]
    ) -> list[ColumnType]:
        surveys = {
            at: Survey(self.names[at], self._options)
            for at, kind in zip(positions, kinds, strict=True)
            if kind != "text"
        }
        for block in blocks if surveys else ():
            _each_column(Survey.add, list(surveys.values()), [block[at] for at in surveys])
        habits = {survey.habit() for survey in surveys.values()}
        as_written = ColumnType(None, ("", *(self._options.missing or ())), as_written=True)
        types = []
        for at, kind in zip(positions, kinds, strict=True):
            with about_column(self.names[at]):
                types.append(
                    as_written if kind == "text" else surveys[at].decide(kind, habits, self._cells.separator)
                )
        return types


def _each_column(work: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
    """`map`, on threads if the last argument's columns are long enough for Arrow to free the GIL for long."""
    results: list[Any] = [None] * len(arguments[0])

    def run(at: int, _: int) -> None:
        results[at] = work(*(values[at] for values in arguments))

    is_long = results and len(arguments[-1][0]) >= _MIN_THREADED_ROWS
    run_tasks(run, len(results), min(available_cores(), _MAX_THREADS) if is_long else 1)
    return results


def _filled_rows(block: list[pa.Array]) -> np.ndarray:
    filled = np.zeros(len(block[0]), bool)
    for column in block:
        if not filled.all():
            filled |= pc.binary_length(column).to_numpy() > 0
    return np.flatnonzero(filled)
