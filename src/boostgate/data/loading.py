"""A file as a Dataset's parts: its rows at once, in batches or streamed."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.data.columns import is_text
from boostgate.data.frames import as_frame, take_in
from boostgate.data.inference import Tally
from boostgate.data.io.libsvm import LibsvmFile, SparseRows, resized, shift_for, shifted
from boostgate.data.io.opening import open_table
from boostgate.data.io.options import ReadOptions
from boostgate.data.io.table import BATCH_ROWS, Table
from boostgate.data.io.text_table import TextTable
from boostgate.data.labels import read_weights
from boostgate.data.matrix import DenseMatrix
from boostgate.data.messages import about_file, counting_from, warn
from boostgate.data.origins import AnyWidth, Spellings
from boostgate.data.roles import ColumnChoice, Roles
from boostgate.data.schema import Conventions, Schema
from boostgate.data.streamed import StreamedMatrix
from boostgate.errors import DataError, ParameterError

_BATCH_VALUES = 1 << 21  # 16 MB as floats
_MOST_TALLIES = 8


@dataclass(frozen=True)
class FileRows:
    data: Any  # the features, and those of the special columns that `special` gives by name
    special: Sequence[Any]  # labels, weights, groups and offsets
    first_row: int = 0
    categorical: Sequence[str | int] = ()
    kept: pa.Table | None = None
    origin: Spellings | AnyWidth | None = None
    conventions: Conventions | None = None  # None where the file's columns have types, as a frame's do
    ties: dict[str, Any] = field(default_factory=dict)  # see ColumnChoice


def read_rows(
    opened: Table | LibsvmFile, roles: Roles, schema: Schema | None, batch_rows: int | None = None
) -> Iterator[FileRows]:
    """The labelled rows, at once without `batch_rows`. With a schema, only its features, as its types."""
    n_read = n_kept = 0
    read: Any = _sparse_rows if isinstance(opened, LibsvmFile) else _table_rows
    with about_file(opened.path):
        for rows, n_rows in read(opened, roles, schema, batch_rows):
            yield replace(rows, first_row=n_read)
            n_read, n_kept = n_read + n_rows, n_kept + rows.data.shape[0]
    _warn_of_unlabelled(opened.path, n_read, n_kept)


def _warn_of_unlabelled(path: str, n_read: int, n_kept: int) -> None:
    if n_kept < n_read:
        warn(f"{path}: Dropped {n_read - n_kept:,} of {n_read:,} rows, which have no label.")


def _table_rows(
    table: Table, roles: Roles, schema: Schema | None, size: int | None
) -> Iterator[tuple[FileRows, int]]:
    choice = ColumnChoice(table, roles, schema)
    # The text is kept too, in case another schema says that a column of digits holds codes.
    is_spelt = schema is None and size is None and isinstance(table, TextTable)
    texts = [r._replace(kind="text") for r in choice.features] if is_spelt else choice.kept
    batches = table.select([*choice.features, *choice.special, *texts], size, coded=not choice.kept)
    for batch in batches if size else [pa.concat_tables(batches)]:
        labelled, n_used = choice.labelled(batch, len(choice.features)), batch.num_columns - len(texts)
        data, rest = labelled.select(range(n_used)), labelled.select(range(n_used, batch.num_columns))
        # The reader has weighed the text of a file cell by cell, so it is not doubted again.
        categorical = [
            request.name
            for request, kind in zip(choice.features, data.schema.types, strict=False)
            if request.kind in ("category", "text")
            or (table.is_settled(request) and (is_text(kind) or pa.types.is_dictionary(kind)))
        ] + choice.declared_targets
        origin = Spellings.of(table, choice.features, rest) if is_spelt else None
        kept = rest if choice.kept else None
        yield (
            FileRows(
                data, choice.special_names, 0, categorical, kept, origin, table.conventions, choice.ties
            ),
            len(batch),
        )


def _sparse_rows(
    file: LibsvmFile, roles: Roles, schema: Schema | None, size: int | None
) -> Iterator[tuple[FileRows, int]]:
    for role in ("weight", "group", "offset", "entity", "time", "keep"):
        if getattr(roles, role) and role not in roles.optional:
            raise DataError(
                f"It is libsvm, which has no {role} column. Queries come from qid or a .query file, "
                "and weights from a .weight file."
            )
    if roles.drop and schema is None:
        raise DataError("Features can't be dropped from libsvm, since the others would change their numbers.")
    categorical = [int(key) if str(key).isdecimal() else key for key in roles.categorical]
    whole = None if size else [SparseRows.joined(file.blocks())]
    shift, conventions = file.first_index or 0, None
    if schema is not None:
        matrices = (rows.matrix for rows in whole or file.blocks())
        shift = shift_for(schema.conventions, len(schema), file.first_index, matrices)
    for matrix, labels, weights, queries in whole or file.blocks():
        if size and not (roles.target or roles.needs_target):  # then a placeholder such as nan is no fault
            labels = np.zeros(len(labels))
        if schema is None:
            is_from_0 = file.first_index == 0 or (matrix.features == 0).any()
            indices = "shifted" if shift else "from 0" if is_from_0 else "from 1"
            conventions = replace(Conventions.found(), indices=indices)
        matrix = shifted(matrix, shift) if schema is None else resized(shifted(matrix, shift), len(schema))
        special = [labels, weights, queries]
        if roles.drop_unlabelled:
            kept = np.flatnonzero(np.isfinite(labels))
            matrix, special = matrix.take(kept), [None if own is None else own[kept] for own in special]
        origin = AnyWidth(shift, file.first_index, is_fitted=schema is not None)
        yield FileRows(matrix, [*special, None], 0, categorical, None, origin, conventions), len(labels)


class StreamedFeatures:
    """Features that stay in their file, and are read again whenever they are needed."""

    def __init__(self, path: str, roles: Roles, options: ReadOptions, table: Table | None = None) -> None:
        self._path, self._roles = path, roles
        self._options = options.also_missing(table.known.missing if table else None)
        self.n_labelled = 0
        self.chosen: np.ndarray | None = None  # a mask of the labelled rows; None is all
        vars(self).update({"table": table} if table else {})

    def __getstate__(self) -> dict[str, Any]:  # an open table may hold a password, or a temporary copy
        return {name: value for name, value in vars(self).items() if name != "table"}

    @cached_property
    def table(self) -> Table:
        return open_table(self._path, self._options, self._roles.expected_names(None))

    @property
    def _batch_rows(self) -> int:
        return min(BATCH_ROWS, max(1024, _BATCH_VALUES // len(self.table.names)))

    def infer_schema(self) -> Schema:
        """One pass for the schema that the rows of positive weight would have in memory."""
        parts: list[Tally] = []
        n_read = 0
        for rows, n_rows in _table_rows(self.table, self._roles, None, self._batch_rows):
            data, weight = rows.data, rows.special[1]
            if weight:
                data = data.filter(read_weights(data[weight[0]], len(data), weight[0], n_read) > 0)
            special = [*rows.special, rows.ties["entity"], rows.ties["drop"]]
            data = data.drop_columns([name for names in special for name in names or ()])
            declared = {at for at, name in enumerate(data.column_names) if name in rows.categorical}
            parts.append(Tally.of(as_frame(take_in(data)), declared))
            # Now and then, as merging costs as much as all that is tallied so far.
            parts, n_read = parts if len(parts) < _MOST_TALLIES else [Tally.merged(parts)], n_read + n_rows
        schema = Tally.merged(parts).schema()
        return replace(schema, conventions=self.table.conventions or schema.conventions)

    def special_columns(self, schema: Schema) -> FileRows:
        """The labels and the other special columns of all rows."""
        choice = ColumnChoice(self.table, self._roles, schema)
        batches = list(
            self.table.select([choice.time or choice.features[0], *choice.special], self._batch_rows)
        )
        data = pa.concat_tables(choice.labelled(batch, 1) for batch in batches)
        self.n_labelled = len(data)
        _warn_of_unlabelled(self._path, sum(map(len, batches)), len(data))
        return FileRows(data, choice.special_names, categorical=choice.declared_targets, ties=choice.ties)

    def take(self, rows: np.ndarray) -> StreamedFeatures:
        if (np.diff(rows) <= 0).any():
            raise ParameterError("The rows of a streamed dataset can't be reordered or repeated. Sort them.")
        part = copy.copy(self)
        part.table, part.chosen = self.table, np.zeros(self.n_labelled, bool)
        part.chosen[rows if self.chosen is None else np.flatnonzero(self.chosen)[rows]] = True
        return part

    def matrix(self, schema: Schema) -> StreamedMatrix:
        n_rows = self.n_labelled if self.chosen is None else int(np.count_nonzero(self.chosen))
        return StreamedMatrix((n_rows, len(schema)), lambda: self._encoded(schema))

    def _encoded(self, schema: Schema) -> Iterator[DenseMatrix]:
        n_read = n_labelled = 0
        with about_file(self._path):
            self.table.known = schema.for_reading
            choice = ColumnChoice(self.table, self._roles, schema)
            special = choice.special if self._roles.drop_unlabelled else []
            for batch in self.table.select([*choice.features, *special], self._batch_rows, coded=True):
                rows = choice.labelled(batch, len(schema))
                with counting_from(n_read):
                    matrix: Any = schema.encode(rows.select(range(len(schema))))
                if self.chosen is not None:
                    matrix = matrix.take(np.flatnonzero(self.chosen[n_labelled:][: len(rows)]))
                yield matrix
                n_read, n_labelled = n_read + len(batch), n_labelled + len(rows)
            if n_labelled != self.n_labelled:
                raise DataError("It has changed since it was first read. Open it again.")
        pa.default_memory_pool().release_unused()
