"""Cells of text, from CSV files or sheets, as typed columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.conventions import Conventions
from boostgate.data.io import files as io_files
from boostgate.data.io.cells import Cells, ColumnType, plain_together, starts_with
from boostgate.data.io.notations import POINT
from boostgate.data.io.options import ReadOptions
from boostgate.data.io.parts import column_names
from boostgate.data.io.survey import ColumnSurvey, KnownColumn
from boostgate.data.io.table import PADDING, ColumnRequest, Table, on_threads
from boostgate.data.messages import about_column, about_file, listed, warn
from boostgate.data.names import match_columns, only_count
from boostgate.data.totals import LABEL_COLUMNS, NUMBER_COLUMNS, TotalsFinder, labelled_rows
from boostgate.errors import DataError

# Short columns are cast in groups, as calls would cost more than cells.
_GROUP_COLUMNS, _GROUP_CELLS, _FEW_COLUMNS = 250, 50_000, 30


class TextTable(Table):
    """A part has `names`, a `separator`, `n_notes`, and `blocks` of text, with a sheet's typed cells."""

    def __init__(
        self,
        path: str,
        files: list[io_files.DataFile],
        opener: Callable[[io_files.DataFile], Any],
        options: ReadOptions,
        known: Conventions,
    ) -> None:
        self.path, self.files, self.known, self._parts = path, files, known, []
        self._options = options.also_missing(self.known.missing)
        for file in files:
            with about_file(file.name):
                self._parts.append(opener(file))
            if self._parts[-1].separator != self._parts[0].separator and len(self._parts[0].names) > 1:
                raise DataError(f"{files[0].name} and {file.name} have different separators. Give them one.")
        stored, self.separator = [part.names for part in self._parts], self._parts[0].separator
        if files[0].name != path and stored[0][0] == "column_1" and not only_count(stored[0]):
            stored = [names[1:] for names in stored]  # the unnamed index in Dask's parts
        self._stored, self.names = stored[0], column_names(files, stored)
        self.surveys: list[ColumnSurvey] = []
        self.types: dict[str, ColumnType] = {}  # of the numbers and dates of the last `select`
        self._totals: list[int] = []  # the rows that are left out

    def _blocks(
        self, requests: Sequence[ColumnRequest], size: int | None, coded: bool
    ) -> Iterator[list[pa.Array]]:
        # Streaming surveys the file first, so that every batch has the types that the whole file has.
        everything, block_size = range(len(self.names)), io_files.BLOCK_CHARACTERS * (1 if size else 32)
        kept = None if size else list(self._cells(everything, block_size))
        if not self.surveys:
            self._totals = self._survey(kept or self._cells(everything, block_size))
            if self._totals:
                kept = None if size else list(self._cells(everything, block_size))
                self._survey(kept or self._cells(everything, block_size))
            self._warn_of_left_out()
        coded &= kept is None or len(kept) == 1  # blocks that are joined need the same types
        types, is_first = self._types(requests), True
        positions = sorted({*everything[:_FEW_COLUMNS], *(request.position for request in requests)})
        for block in kept or self._cells(positions, block_size):
            if is_first and any(own.notation for own in types):
                self._refuse_units(block)
            jobs = [
                (self.names[r.position], block[r.position], own, coded)
                for r, own in zip(requests, types, strict=True)
            ]
            columns, is_first = on_threads(_converted, jobs, len(block[0].raw)), False
            block.clear()
            yield columns

    def _survey(self, blocks: Iterable[dict[int, Cells]]) -> list[int]:
        """Survey every column, and find the rows of totals on the way."""
        surveys, finder = [ColumnSurvey(name, self._options) for name in self.names], TotalsFinder()
        summed: list[int] | None = None
        for block in blocks:
            pairs = list(zip(surveys, block.values(), strict=True))
            on_threads(lambda pair: pair[0].add(pair[1]), pairs, len(block[0].raw))
            if summed is None:
                numeric = (at for at, survey in enumerate(surveys) if survey.likeliest_number(self.separator))
                summed = list(islice(numeric, NUMBER_COLUMNS))
            numbers = [
                block[at].numbers(surveys[at].likeliest_number(self.separator) or POINT) for at in summed
            ]
            finder.add(numbers, [_labelled_rows(cells) for _, cells in pairs[:LABEL_COLUMNS]])
        self.surveys = surveys
        return finder.rows()

    def _warn_of_left_out(self) -> None:
        if self._totals:
            warn(f"{self.path}: Totals are left out, in row(s) {listed(self._totals)}.")
        if n_notes := sum(part.n_notes for part in self._parts):
            warn(f"{self.path}: {n_notes} line(s) of notes below the table are left out.")

    def _cells(self, positions: Sequence[int], block_size: int) -> Iterator[dict[int, Cells]]:
        first_row = 0
        for block in self._filled(block_size):
            rows = np.arange(first_row, first_row + len(block)) if self._totals else None
            first_row += len(block)
            block = block if rows is None else block.filter(~np.isin(rows, self._totals))
            step = min(_GROUP_COLUMNS, max(1, _GROUP_CELLS // (len(block) or _GROUP_CELLS)))
            groups = [positions[start : start + step] for start in range(0, len(positions), step)]
            found = on_threads(partial(self._cells_at, block.columns), groups, len(block))
            yield dict(zip(positions, chain.from_iterable(found), strict=True))

    def _cells_at(self, columns: list[pa.ChunkedArray], group: Sequence[int]) -> list[Cells]:
        texts, missing = [_whole(columns[at]) for at in group], self._options.missing or ()
        if len(columns) > len(self.names):
            typed = [_whole(columns[at + len(self.names)]) for at in group if at < len(self._stored)]
            typed = [None if cells.type == pa.null() else cells for cells in typed]
            return [Cells(raw, missing, cells) for raw, cells in zip_longest(texts, typed)]
        plain = plain_together(texts) if len(texts) > _FEW_COLUMNS and not missing else ()
        return [Cells(raw, missing, plain=values) for raw, values in zip_longest(texts, plain)]

    def _filled(self, block_size: int) -> Iterator[pa.Table]:
        """At least one block. Empty rows go, or only those below the last full one."""
        n_rows = n_waiting = 0
        for file, part in zip(self.files, self._parts, strict=True):
            with about_file(file.name):
                for block in part.blocks(block_size):
                    block = _without_headers(block, part.names)
                    filled, n_read = _filled_rows(block, len(part.names)), len(block)
                    if len(filled):
                        if self.keeps_empty_rows and n_waiting:
                            yield self._empty_rows(n_waiting)
                        if len(filled) < n_read:
                            block = block[: filled[-1] + 1] if self.keeps_empty_rows else block.take(filled)
                        n_rows, n_waiting = n_rows + len(filled), -1 - filled[-1]
                        yield block if self.names == part.names else self._aligned(block, file, part.names)
                    n_waiting += n_read
        if self.keeps_empty_rows and n_waiting:
            warn(f"{self.path}: {n_waiting:,} row(s) without any value at the end of the file are left out.")
        if not n_rows:
            yield self._empty_rows(0)

    def _aligned(self, block: pa.Table, file: io_files.DataFile, names: Sequence[str]) -> pa.Table:
        """A part's columns in the first part's order, and those that its folders name."""
        keys = [
            pa.repeat(pa.scalar(file.partition.get(key), "string"), len(block))
            for key in self.names[len(self._stored) :]
        ]
        order = [names.index(name) for name in self._stored]
        columns = [*(block[at] for at in order), *keys]
        columns += [block[at + len(names)] for at in order if block.num_columns > len(names)]
        return pa.table(columns, names=[""] * len(columns))

    def _empty_rows(self, n_rows: int) -> pa.Table:
        return pa.table([pa.nulls(n_rows, pa.string())] * len(self.names), names=self.names)

    def _types(self, requests: Sequence[ColumnRequest]) -> list[ColumnType]:
        trained = {**self.known.notations, **self.known.units, **self.known.centuries}
        names = dict(zip(match_columns(list(trained), self.names), trained, strict=True))
        names |= {request.position: request.name for request in requests if request.name in trained}
        known = {at: KnownColumn.of(self.known, name) for at, name in names.items()}
        unknown = KnownColumn.of(self.known, "")
        asked = {request.position for request in requests if request.kind != "text"}
        # Between commas, a column that nobody asks for may well be a list such as "1,2".
        proven = {
            at: mark
            for at, survey in enumerate(self.surveys)
            if (mark := survey.proven()) and (at in asked or (mark, self.separator) != (",", ","))
        }
        proofs = set(proven.values())
        # A column that is written as it was in training says nothing against the training of another.
        news = {
            mark
            for at, mark in proven.items()
            if mark != Conventions.meaning(known.get(at, unknown).style)[0]
        }
        found = {self.names[at]: self.surveys[at].style(mark) for at, mark in proven.items()}
        types, units, centuries = [], {}, {}
        for name, at, kind in requests:
            if kind == "text":
                types.append(ColumnType())
                continue
            survey, own = self.surveys[at], known.get(at, unknown)
            evidence = proofs if own.style is None else news | ({Conventions.meaning(own.style)[0]} & proofs)
            with about_column(self.names[at]):
                types.append(survey.decide(kind, evidence, own, self.separator))
            if notation := types[-1].notation:
                found[name] = survey.style(notation.name, proofs)
                units[name], centuries[name] = survey.unit, types[-1].century
        self.conventions = Conventions.found(found, units, centuries, self._options.missing)
        self.types = {request.name: own for request, own in zip(requests, types, strict=True) if own.notation}
        return types

    def _refuse_units(self, block: dict[int, Cells]) -> None:
        """Among numbers a dash is a missing value, but a first row of dashes may be no row of data."""
        first = (cells.raw[0].as_py() or "" for cells in block.values() if len(cells.raw))
        if "-" not in (self._options.missing or ()) and _are_dashes(first):
            raise DataError(
                "Its first row holds only dashes, and may be a row of units under the header. Delete it; "
                "or, if its values are missing, say so with missing=['-'] (--missing)."
            )


def _whole(cells: pa.ChunkedArray) -> pa.Array:
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()


def _converted(job: tuple[str, Cells, ColumnType, bool]) -> pa.Array:
    name, cells, column_type, coded = job
    with about_column(name):
        return cells.read_as(column_type, coded)


def _are_dashes(cells: Iterable[str]) -> bool:
    filled = filter(None, map(str.strip, cells))
    return next(filled, None) == "-" and all(cell == "-" for cell in filled)


def _labelled_rows(cells: Cells) -> np.ndarray:
    if cells.codes is None or not len(cells.raw):
        return np.zeros(0, np.intp)
    return labelled_rows(cells.code_array(), len(cells.texts), lambda code: cells.texts[code].as_py())


def _without_headers(block: pa.Table, names: Sequence[str]) -> pa.Table:
    """Files that were joined end to end repeat their header. Its first cell may be blank, or have a mark."""
    if len(names) < 2:
        return block
    repeats = pc.equal(block[len(names) - 1], names[-1])
    if not pc.any(repeats).as_py():
        return block
    for at, name in enumerate(names[:-1]):
        cells = pc.utf8_trim(block[at].fill_null(f"column_{at + 1}"), PADDING)
        repeats = pc.and_(repeats, pc.equal(cells, name))
    return block.filter(pc.invert(repeats.fill_null(False)))


def _filled_rows(block: pa.Table, n_columns: int) -> np.ndarray:
    empty = np.concatenate(
        [~starts_with(cells, "!", "~") for cells in block[0].chunks]
    )  # saves trimming most
    for at in range(n_columns):
        if not empty.any():
            break
        cells = pc.utf8_trim(block[at].filter(empty), PADDING)
        empty[empty] = pc.binary_length(cells).fill_null(0).to_numpy() == 0
    return np.flatnonzero(~empty)
