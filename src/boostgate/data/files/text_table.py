"""Cells of text, from CSV or a sheet, as typed columns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.files.base import Table
from boostgate.data.files.column_types import ColumnType, Survey
from boostgate.data.files.options import ReadOptions
from boostgate.data.frames import about_column

_PADDING = " \t\n\r\0\x1a\xa0\u200b\u202f\u3000\ufeff"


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
        for block in kept or self._trimmed():
            converted = []
            for at, column_type in zip(positions, types, strict=True):
                with about_column(self.names[at]):
                    converted.append(column_type.convert(block[at]))
            block.clear()
            yield converted

    def _trimmed(self) -> Iterator[list[pa.Array]]:
        """At least one block of cells without padding, and without the rows that are wholly empty."""
        is_empty = True
        for block in self._cells.blocks():
            block = [pc.utf8_trim(column, _PADDING) for column in block]
            filled = pc.not_equal(block[0], "")
            for column in block[1:]:
                if filled.true_count < len(filled):
                    filled = pc.or_(filled, pc.not_equal(column, ""))
            if filled.true_count:
                is_empty = False
                yield block if filled.true_count == len(filled) else [c.filter(filled) for c in block]
        if is_empty:
            yield [pa.array([], pa.string()) for _ in self.names]

    def _types(
        self, positions: Sequence[int], kinds: Sequence[str | None], blocks: Iterable[list[pa.Array]]
    ) -> list[ColumnType]:
        surveys = {
            at: Survey(self.names[at], self._options)
            for at, kind in zip(positions, kinds, strict=True)
            if kind != "text"
        }
        for block in blocks if surveys else ():
            for at, survey in surveys.items():
                survey.add(block[at])
        habits = {survey.habit() for survey in surveys.values()}
        as_written = ColumnType(None, ("", *(self._options.missing or ())), as_written=True)
        types = []
        for at, kind in zip(positions, kinds, strict=True):
            with about_column(self.names[at]):
                types.append(
                    as_written if kind == "text" else surveys[at].decide(kind, habits, self._cells.separator)
                )
        return types
