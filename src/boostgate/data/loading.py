"""A file as a Dataset's parts: the roles of its columns, and its rows at once, in batches or streamed."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.columns import Column, from_arrow, is_text
from boostgate.data.feature import text_marks
from boostgate.data.frames import Frame, as_frame, take_in
from boostgate.data.inference import Tally
from boostgate.data.io.libsvm import LibsvmFile, SparseRows, resized, shift_for, shifted
from boostgate.data.io.notations import COMMA, notations
from boostgate.data.io.opening import open_table
from boostgate.data.io.options import ReadOptions
from boostgate.data.io.survey import KnownColumn
from boostgate.data.io.table import BATCH_ROWS, PADDING, ColumnRequest, Table
from boostgate.data.io.text_table import TextTable
from boostgate.data.labels import label_values, read_weights
from boostgate.data.matrix import DenseMatrix, Matrix, SparseMatrix
from boostgate.data.messages import about_file, counting_from, warn
from boostgate.data.names import ColumnNames, check_unique, find_column, headless_names, match_columns
from boostgate.data.schema import Conventions, Schema
from boostgate.data.streamed import StreamedMatrix
from boostgate.data.values import as_number
from boostgate.errors import DataError, ParameterError, suggest

_GLANCE = 4096  # rows, which show whether a column's values repeat
_BATCH_VALUES = 1 << 21  # 16 MB as floats
_MOST_TALLIES = 8

Keys = Sequence[str | int]


@dataclass(frozen=True)
class Roles:
    """Columns by name or position."""

    target: Keys = ()
    weight: Keys = ()
    group: Keys = ()
    offset: Keys = ()
    categorical: Keys = ()
    drop: Keys = ()
    drop_unlabelled: bool = False
    keep: Keys = ()  # passed through as they are written, for output beside predictions
    optional: Sequence[str] = ()  # those of "weight", "group", "offset" and "drop" that the file may lack
    classes: Sequence[Any] | None = None  # of a fitted model, which decide how labels are read
    needs_target: bool = False
    text: Keys | None = None
    like: Schema | None = None  # of a warm start: its features and their types, but not its categories
    entity: Keys = ()
    time: Keys = ()  # a feature too, unless it is dropped

    def expected_names(self, schema: Schema | None) -> list[str]:
        names = [key for key in self.target if isinstance(key, str)]
        schema = schema or self.like
        return [*names, *schema.names] if schema is not None and schema.named else names


class ColumnChoice:
    """What to ask a table for: `features`, the `special` columns, and those that are `kept` as they are."""

    def __init__(self, table: Table, roles: Roles, schema: Schema | None) -> None:
        names = self._names = table.names
        found = {role: self._find(roles, role) for role in ("target", "weight", "group", "offset", "entity")}
        categorical, text = self._find(roles, "categorical"), self._find(roles, "text")
        self.text_marks = text_marks(names, None if roles.text is None else text, categorical)
        declared = {*categorical, *text, *map(names.index, table.categorical)}
        special = [at for positions in found.values() for at in positions]
        if len(set(special)) < len(special):
            twice = names[max(special, key=special.count)]
            raise DataError(
                f"Column {twice!r} is given two roles. A target, weight, group, offset or entity has one."
            )
        if roles.needs_target and not roles.target:
            raise DataError(f"Name the column of labels with --target. {suggest('', names)}")
        taken = {*special, *self._find(roles, "drop")}
        free = [at for at in range(len(names)) if at not in taken]
        self.kept = [ColumnRequest(names[at], at, "text") for at in self._find(roles, "keep")]
        if schema is not None:
            self.features = self._features_of(schema, free, {request.position for request in self.kept})
        elif roles.like is not None:
            pairs = zip(self._features_of(roles.like, free, set()), roles.like.features, strict=True)
            self.features = [
                r._replace(kind="text" if f.is_text or _are_literal(f.categories) else f.kind.value)
                for r, f in pairs
            ]
        else:
            self.features = [
                ColumnRequest(names[at], at, "category" if at in declared else "feature") for at in free
            ]
            check_unique([request.name for request in self.features])
        if not self.features:
            raise DataError("The data has no feature columns.")
        # Where a file has nothing but features, an empty row is one whose features are all missing.
        table.keeps_empty_rows = schema is not None and len(self.features) == len(names)
        self.special = [
            ColumnRequest(names[at], at, _kind(role, at in declared, roles.classes or (), schema is None))
            for role, positions in found.items()
            for at in positions
        ]
        *self.special_names, entity = [
            ColumnNames(names[at] for at in positions) or None for positions in found.values()
        ]
        # `ties` are arguments of Dataset. A time that has no other role is read only to be dropped again.
        times, read = self._find(roles, "time"), [*self.features, *self.special]
        self.time = next((request for request in self.features if request.position in times), None)
        unread = [at for at in times if all(request.position != at for request in read)]
        self.special += [ColumnRequest(names[at], at, "feature") for at in unread]
        time = ColumnNames(next((r.name for r in read if r.position == at), names[at]) for at in times)
        self.ties = {"entity": entity, "time": time or None, "drop": [names[at] for at in unread]}
        self.declared_targets = [names[at] for at in found["target"] if at in declared]
        self._n_checked = len(found["target"]) * roles.drop_unlabelled

    def labelled(self, rows: pa.Table, first_target: int) -> pa.Table:
        """Without the rows that lack a label, if those are to be dropped."""
        missing = np.any([label_values(rows[first_target + at])[1] for at in range(self._n_checked)], axis=0)
        return rows.filter(~missing) if missing.any() else rows

    def _features_of(self, schema: Schema, free: list[int], kept: set[int]) -> list[ColumnRequest]:
        if not schema.named and len(free) > len(schema):
            free = [at for at in free if at not in kept]
        names = tuple(self._names[at] for at in free)
        is_headless = self._names == headless_names(len(self._names))
        if is_headless and len(free) == len(schema) and schema.names != names:
            positions: Sequence[int] = range(len(free))  # the numbering differs once the target is gone
        else:
            positions = schema.positions_in(names)
        return [
            ColumnRequest(feature.name, free[at], "text" if feature.is_categorical else feature.kind.value)
            for feature, at in zip(schema.features, positions, strict=True)
        ]

    def _find(self, roles: Roles, role: str) -> list[int]:
        found, what = [], "column to drop" if role == "drop" else f"{role} column"
        for key in map(self._key, getattr(roles, role) or ()):
            if role == "drop" and key in self._names:  # all of that name
                found += [at for at, name in enumerate(self._names) if name == key]
            elif (
                role not in roles.optional
                or isinstance(key, int)
                or match_columns([key], self._names) != [None]
            ):
                found.append(find_column(key, self._names, what))
            elif role != "drop":
                return []
        return found

    def _key(self, key: str | int) -> str | int:
        """A command line has only text: "3" is the third column and "-1" the last, unless one is so named."""
        if isinstance(key, str) and key not in self._names and key.removeprefix("-").isdecimal() and int(key):
            return int(key) - 1 if 0 < int(key) <= len(self._names) else int(key)
        return key


def _kind(role: str, is_declared: bool, classes: Sequence[Any], is_training: bool) -> str | None:
    if role == "target":
        is_category = is_declared or any(isinstance(label, str) for label in classes)
        if is_category:
            return "text" if _are_literal(classes) else "category"
        return "label" if is_training or not classes else None
    return "category" if role in ("group", "entity") else "number"


def _are_literal(known: Sequence[Any]) -> bool:
    """Whether known categories show that cells such as 007 or NA are text, not a number or a gap."""
    return any(isinstance(value, str) and as_number(value) is not None for value in known)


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
    if n_kept < n_read:
        warn(f"{opened.path}: Dropped {n_read - n_kept:,} of {n_read:,} rows, which have no label.")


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


@dataclass(frozen=True)
class Spellings:
    """The text of the columns that another schema may take for categories, or read in another way."""

    texts: pa.Table
    guessed: frozenset[str] = frozenset()  # those in which 1.200 was taken for 1.2, for want of evidence
    between_commas: bool = False
    rows: np.ndarray | None = None
    units: tuple[tuple[str, str], ...] = ()  # by column
    short_years: tuple[tuple[str, str], ...] = ()  # the notation of each column of dates that has them

    @classmethod
    def of(cls, table: Any, features: Sequence[ColumnRequest], texts: pa.Table) -> Spellings:
        guessed = frozenset(request.name for request in features if table.surveys[request.position].is_guess)
        short_years = {name: table.types[name].notation.name for name in table.conventions.centuries}
        if len(texts) >= _GLANCE:  # the text of measurements is large, and no model's categories
            repeat = list(map(_repeat, texts.columns))
            needed = guessed.union(short_years, table.conventions.units)
            texts = texts.select([at for at, r in enumerate(features) if repeat[at] or r.name in needed])
        units = tuple(table.conventions.units.items())
        return cls(texts, guessed, table.separator == ",", None, units, tuple(short_years.items()))

    def take(self, rows: np.ndarray) -> Spellings:
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def restore(self, features: Frame | Matrix, schema: Schema) -> Frame | Matrix:
        assert isinstance(features, Frame)
        theirs = dict(zip(match_columns(schema.names, features.names), schema.features, strict=True))
        places = {name: at for at, name in enumerate(self.texts.column_names)}

        def read(at: int) -> Column:
            name, feature, column = features.names[at], theirs.get(at), None
            if feature is not None and name in places:
                text = self.texts[places[name]]
                text = text if self.rows is None else text.take(self.rows)
                known = KnownColumn.of(schema.conventions, feature.name)
                column = text if feature.is_categorical else self._read_again(name, text, known)
            return features.read(at) if column is None else from_arrow(column)

        return replace(features, read=read)

    def _read_again(self, name: str, text: pa.ChunkedArray, known: KnownColumn) -> pa.Array | None:
        """Numbers or dates as a model reads them. None if that is as they were read."""
        known.check_unit(dict(self.units).get(name, ""))
        if known.century and name in dict(self.short_years):
            notation = next(n for n in notations("") if n.name == dict(self.short_years)[name])
            return notation.convert(_only_numbers(text), known.century)
        if name in self.guessed and known.style == "1.234,5":
            return COMMA.convert(_only_numbers(text))
        if name in self.guessed and known.style == "1,5" and not self.between_commas:
            raise DataError(
                "its points may divide thousands or decimals. Read the file with decimal= (--decimal)."
            )
        return None


def _repeat(cells: pa.ChunkedArray) -> bool:
    """Whether a twentieth of the first cells come again. An eighth of those settle most columns."""
    n_first, n_needed = _GLANCE // 8, _GLANCE // 20 + 1
    n_repeats = n_first - len(cells[:n_first].unique())
    if not n_repeats or n_repeats >= n_needed:
        return n_repeats > 0
    return _GLANCE - len(cells[:_GLANCE].unique()) >= n_needed


def _only_numbers(texts: pa.ChunkedArray) -> pa.Array:
    cells = pc.utf8_trim(texts.cast(pa.string()), PADDING)
    return pc.if_else(pc.match_substring_regex(cells, r"\d"), cells, None).combine_chunks()


@dataclass(frozen=True)
class AnyWidth:
    """A libsvm file is only as wide as its highest index, and may count from 1, so it fits many models."""

    shift: int = 0  # by which its indices have been lowered
    first_index: int | None = None  # as the user stated it
    is_fitted: bool = False  # to a model, so that its features are where that one has them

    def take(self, rows: np.ndarray) -> AnyWidth:
        return self

    def restore(self, features: Frame | Matrix, schema: Schema) -> Frame | Matrix:
        if not isinstance(features, SparseMatrix):
            return features
        if not self.is_fitted:
            stated = shifted(features, -self.shift)
            features = shifted(stated, shift_for(schema.conventions, len(schema), self.first_index, [stated]))
        return resized(features, len(schema))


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
        self.n_labelled, n_read = len(data), sum(map(len, batches))
        if len(data) < n_read:
            warn(f"{self._path}: Dropped {n_read - len(data):,} of {n_read:,} rows, which have no label.")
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
