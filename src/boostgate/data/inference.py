"""From the columns of training data to a schema.

A column's type says most. The rest is told from its values: text may spell numbers or dates, integers may be
ids that floats would merge, categories may be spelt in several ways, and a column may only count the rows.
All of that is decided once, from a tally of the whole column. Batches and Dask's partitions are tallied apart
and merged, so they give the schema that the rows would give in memory.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from boostgate.data.columns import Column, Levels, Numbers
from boostgate.data.conventions import Conventions
from boostgate.data.feature import Feature, FeatureKind, text_marks
from boostgate.data.frames import Frame, as_frame
from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.data.messages import about_column, shown, warn
from boostgate.data.names import check_unique
from boostgate.data.schema import Schema
from boostgate.data.spelling import other_spellings
from boostgate.data.values import MONTHS, Plain
from boostgate.data.zones import NO_ZONE
from boostgate.errors import DataError
from boostgate.runtime.threads import available_cores

# How pandas, Arrow and this reader name an index, and how people name a key.
_COUNTER_NAME = re.compile(r"(?i)\s*(|id|index|level_0|unnamed: 0(\.\d+)*|__index_level_0__|column_1)\s*")
_MAY_BE_TYPED = re.compile(
    rf"(?i)\W*(\d|(true|false)\W*$|({'|'.join(MONTHS)}|usd|eur|gbp|chf)\w*\W+\d)"
).match
_GLANCE = 32  # values, of which one must look like a number or a date for the reader to try the column
_FEWEST_KEYS = 20  # fewer integers may all differ by chance
_EXACT_IN_FLOAT = 2**53
_ROWS_FOR_THREADS = 200_000  # fewer are copied before a thread has started


class ColumnTally(NamedTuple):
    feature: Feature  # without its categories
    counts: Mapping[Plain, int]  # of its categories
    is_declared: bool  # whether the user, or the column's type, says that it holds categories
    integers: np.ndarray | None = None  # in order, where they may be a counter or long ids

    @classmethod
    def of(cls, name: str, column: Column, is_declared: bool) -> ColumnTally:
        if is_declared and isinstance(column, Numbers):
            column = column.as_levels()
        feature, counts = Feature.counted(name, column)
        if isinstance(column, Levels):
            return cls(feature, counts, is_declared or column.is_category)
        return cls(feature, counts, False, _telling_integers(name, column))

    @classmethod
    def merged(cls, parts: Sequence[ColumnTally]) -> ColumnTally:
        counts = Counter[Plain]()
        for part in parts:
            counts.update(part.counts)
        filled = [part.feature for part in parts if part.counts or not part.feature.is_categorical]
        arrays = [part.integers for part in parts if part.integers is not None]
        is_whole = len(arrays) == len(parts) or any(map(_are_long, arrays))
        return cls(
            _merged_feature(filled or [parts[0].feature]),
            counts,
            any(part.is_declared for part in parts),
            np.concatenate(arrays, dtype=np.result_type(*arrays)) if is_whole else None,
        )


@dataclass(frozen=True)
class Tally:
    columns: Sequence[ColumnTally]
    named: bool
    text_marks: Mapping[str, bool]  # the user's word on which columns are free text

    @classmethod
    def of(cls, frame: Frame, declared: Collection[int], marks: Mapping[str, bool] = {}) -> Tally:
        check_unique(frame.names)
        columns = []
        for at, name in enumerate(frame.names):
            with about_column(name):
                columns.append(ColumnTally.of(name, frame.read(at), at in declared))
        return cls(columns, frame.named, marks)

    @classmethod
    def merged(cls, tallies: Iterable[Tally]) -> Tally:
        """That of all the rows, from those of their parts."""
        first, *others = tallies
        parts = [{column.feature.name: column for column in part.columns} for part in (first, *others)]
        for part in parts:
            if differing := part.keys() ^ parts[0].keys():
                raise DataError(
                    f"Column {shown(min(differing))} is in some parts of the data and not in others."
                )
        return replace(
            first, columns=[ColumnTally.merged([part[name] for part in parts]) for name in parts[0]]
        )

    def schema(self) -> Schema:
        texts = {column.feature.name: column.counts for column in self.columns if _may_be_typed(column)}
        typed, conventions = dict[str, Column](), Conventions.found()
        if texts:  # Arrow is slow to import
            from boostgate.data.io.frame_text import read_for_training

            typed, conventions = read_for_training(texts)
        columns = [_retyped(column, typed.get(column.feature.name)) for column in self.columns]
        names = {column.feature.name for column in columns}
        counters = {c.feature.name for c in columns if self.named and _counts_rows(c, names)}
        if counters == names:
            counters = set()
        for name in sorted(counters):
            warn(f"Column {shown(name)} only numbers the rows, so it is no feature. To use it, rename it.")
        features = (_feature(column) for column in columns if column.feature.name not in counters)
        return Schema(tuple(features), self.named, conventions).marked(self.text_marks)


@dataclass(frozen=True)
class GivenColumns:
    """The columns whose values a schema has changed or left out. Another schema may read them otherwise."""

    names: Sequence[str]  # of all columns
    columns: Mapping[str, Column]
    declared: frozenset[int]
    text_marks: Mapping[str, bool]

    def take(self, rows: np.ndarray) -> GivenColumns:
        return replace(self, columns={name: column.take(rows) for name, column in self.columns.items()})

    def restore(self, decoded: Frame) -> Frame:
        """All columns as they were given, from the features as the schema decodes them."""
        places = {name: at for at, name in enumerate(decoded.names)}

        def read(at: int) -> Column:
            name = self.names[at]
            return self.columns[name] if name in self.columns else decoded.read(places[name])

        return Frame(self.names, decoded.n_rows, read, decoded.named)


def infer(
    data: Frame | Matrix, categorical: set[int], text: set[int] | None
) -> tuple[Schema, Matrix, GivenColumns | None]:
    """The schema of training data, and the data encoded by it. The user has named these columns' kinds."""
    declared = categorical | (text or set())
    if not isinstance(data, Frame) and not declared:
        return (
            _array_schema(data.shape[1]),
            data if isinstance(data, DenseMatrix) else data.without_zeros(),
            None,
        )
    frame = as_frame(data).cached()
    tally = Tally.of(frame, declared, text_marks(frame.names, text, categorical))
    schema = tally.schema()
    features, changed = dict(zip(schema.names, schema.features, strict=True)), {}
    for at, (found, _, _, integers) in enumerate(tally.columns):
        feature = features.get(found.name)
        if feature is None or feature.kind is not found.kind or feature.spellings or integers is not None:
            changed[found.name] = frame.read(at)
    declared = {at for at, column in enumerate(tally.columns) if column.is_declared}
    given = GivenColumns(frame.names, changed, frozenset(declared), tally.text_marks)
    n_threads = min(available_cores(), 8) if frame.n_rows >= _ROWS_FOR_THREADS else 1
    kept = frame.select([at for at, name in enumerate(frame.names) if name in features])
    return schema, schema.encode_table(kept if len(features) < len(frame.names) else frame, n_threads), given


@lru_cache(maxsize=2)
def _array_schema(n_features: int) -> Schema:
    return replace(Schema.numeric(n_features), conventions=Conventions.found())


def _merged_feature(parts: Sequence[Feature]) -> Feature:
    name = parts[0].name
    # A part in which the column is empty can't know its kind, and calls it a number.
    kinds = {part.kind for part in parts} - {FeatureKind.NUMBER}
    if len(kinds) > 1:
        raise DataError(f"Column {shown(name)} holds dates in some parts of the data, and text in others.")
    zones = {part.zone for part in parts if part.zone is not None}
    if len(zones) > 1 and NO_ZONE in zones:
        raise DataError(
            f"Column {shown(name)} has a time zone in some parts of the data, and none in others."
        )
    orders = {part.order for part in parts if part.is_categorical}
    return replace(
        next((part for part in parts if part.kind in kinds), parts[0]),
        order=orders.pop() if len(orders) == 1 else (),
        form=max(part.form for part in parts),
        zone="UTC" if len(zones) > 1 else next(iter(zones), None),
    )


def _telling_integers(name: str, column: Numbers) -> np.ndarray | None:
    values = column.values
    if values.dtype.kind == "f" and not column.is_time and _COUNTER_NAME.fullmatch(name):
        are_whole = (np.abs(values) < _EXACT_IN_FLOAT).all() and (values == np.floor(values)).all()
        return values.astype(np.int64) if are_whole and column.missing is None else None
    if values.dtype.kind not in "iu" or not (_COUNTER_NAME.fullmatch(name) or _are_long(values)):
        return None
    return values if column.missing is None else values[~column.missing]


def _are_long(integers: np.ndarray) -> bool:
    return (
        integers.itemsize == 8
        and max(int(integers.max(initial=0)), -int(integers.min(initial=0))) > _EXACT_IN_FLOAT
    )


def _may_be_typed(column: ColumnTally) -> bool:
    if not column.counts or column.is_declared or column.feature.form == "converted":
        return False
    return any(_MAY_BE_TYPED(str(value)) for value in islice(column.counts, _GLANCE))


def _retyped(column: ColumnTally, typed: Column | None) -> ColumnTally:
    """`typed` has what each of the column's texts spells."""
    if typed is None:
        return column
    repeats = np.array(list(column.counts.values()))
    rows = np.repeat(np.arange(len(repeats)), repeats)
    return ColumnTally.of(column.feature.name, typed.take(rows), is_declared=False)


def _counts_rows(column: ColumnTally, names: Collection[str]) -> bool:
    """An index or a key: it goes up by one, or it is different in every row, as after a shuffle."""
    name, values = column.feature.name, column.integers
    if values is None or len(values) < 3 or not _COUNTER_NAME.fullmatch(name):
        return False
    if name == "column_1" and ("column_2" in names or "column_3" in names):  # of a file without a header
        return False
    is_key = name.strip().lower() == "id"
    steps = np.diff(values)
    # Frames that were joined count from 0 again, whereas an id that comes again is a customer's.
    if (steps == 1).all() or ((steps == 1).mean() >= 0.9 and not is_key and name.strip().lower() != "index"):
        return True
    is_sparse = name.strip().lower() == "index" and values.max() > 10 * len(values)  # as one of prices is
    return len(values) >= _FEWEST_KEYS and not is_sparse and len(np.unique(values)) == len(values)


def _feature(column: ColumnTally) -> Feature:
    feature = column.feature
    if feature.is_categorical:
        others = set() if feature.order else other_spellings(column.counts)
        with about_column(feature.name):
            feature = feature.with_categories(value for value in column.counts if value not in others)
        return replace(feature, spellings=tuple(sorted(map(str, others)))) if others else feature
    if column.integers is not None and _are_long(column.integers):
        ids = np.unique(column.integers)
        n_merged = len(ids) - len(np.unique(ids.astype(np.float64)))
        # Times in nanoseconds are as long, and a few of them fall together.
        if n_merged and (100 * n_merged > len(ids) or 2 * len(ids) <= len(column.integers)):
            return Feature(feature.name, FeatureKind.CATEGORY, tuple(ids.tolist()), folds=True)
    return feature
