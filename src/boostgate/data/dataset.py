"""Features with their labels, checked and encoded once."""

from __future__ import annotations

import copy
import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from boostgate.data.columns import Column, Numbers
from boostgate.data.feature import Feature, FeatureKind, text_marks
from boostgate.data.frames import Frame, as_frame, take_in
from boostgate.data.labels import compact, read_groups, read_labels, read_offsets, read_weights
from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.data.messages import about_file
from boostgate.data.names import ColumnNames, array_names, find_column
from boostgate.data.schema import Schema
from boostgate.data.streamed import StreamedMatrix
from boostgate.data.suspects import (
    check_text_numbers,
    warn_about_spellings,
    warn_about_suspects,
    warn_about_units,
)
from boostgate.data.ties import read_entities, read_times
from boostgate.errors import DataError, ParameterError
from boostgate.support.garbage import collection_paused
from boostgate.support.parameters import checked_keywords

if TYPE_CHECKING:
    from boostgate.data.io.options import ReadOptions
    from boostgate.data.loading import FileRows, Roles, StreamedFeatures

Names = str | int | Sequence[str | int] | None

_VECTORS = ("labels", "weights", "groups", "offsets", "entities", "times")


class _Origin(Protocol):
    """What a file said that the dataset's own schema has lost, and another may need."""

    def take(self, rows: np.ndarray) -> _Origin: ...

    def restore(self, features: Frame | Matrix, schema: Schema) -> Frame | Matrix: ...


@checked_keywords
class Dataset:
    """Rows to train on, to evaluate on or to predict.

    `y`, `weight`, `group`, `offset` and `entity` are arrays, or the names of columns of `X`, which then are
    not features. The first four are kept as `labels`, `weights`, `groups` and `offsets`, beside `n_rows`,
    `n_features` and `feature_names`.

    Args:
        X: A NumPy array, a SciPy sparse matrix, or a pandas, Polars or Arrow table. A contiguous float32 or
            float64 array is used in place and never written to.
        y: Numbers, text or booleans. Several columns are several targets, or a time and an event.
        weight: 0 or more for each row.
        group: One query id for each row.
        offset: Added to the margin, such as the logarithm of an exposure.
        categorical: The columns of numbers to treat as categories. Strings always are, but for free text.
        entity: The customer, patient or device of each row. Validation keeps an entity's rows together.
        time: Dates or numbers. Validation holds out whole periods. A column stays a feature unless dropped.
        drop: The columns to leave out.
        text: The columns of free text, whose words a model uses. None tells them from the data.
    """

    schema: Schema
    matrix: Matrix
    # Older pickles lack these.
    entities: np.ndarray | None = None
    times: np.ndarray | None = None
    entity_name: str | None = None
    time_name: str | None = None
    class_factors: np.ndarray | None = None  # those that `weights` include; see training/class_weights.py

    def __init__(
        self,
        X: Any,
        y: Any = None,
        weight: Any = None,
        group: Any = None,
        offset: Any = None,
        categorical: Names = None,
        *,
        entity: Any = None,
        time: Any = None,
        drop: Names = None,
        text: Names = None,
    ) -> None:
        features = self._take_special_columns(take_in(X), y, weight, group, offset, drop, entity, time)
        declared, texts = _positions(categorical, features, "categorical"), _positions(text, features, "text")
        schema, self.matrix = Schema.infer(features, declared | texts)
        self.schema = schema.marked(text_marks(schema.names, None if text is None else texts, declared))
        for at in sorted(set(np.flatnonzero(schema.n_categories > 0).tolist()) - texts):
            if at not in declared:
                check_text_numbers(self.schema.features[at])
            warn_about_spellings(self.schema.features[at])
            warn_about_units(self.schema.features[at])
        with np.errstate(all="ignore"):
            warn_about_suspects(self.schema, self.matrix, self.labels)

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        target: Names = None,
        weight: str | int | None = None,
        group: str | int | None = None,
        offset: Names = None,
        categorical: Names = None,
        *,
        entity: str | int | None = None,
        time: str | int | None = None,
        drop: Names = None,
        text: Names = None,
        drop_unlabelled: bool = False,
        like: Any = None,
        stream: bool = False,
        **options: Any,
    ) -> Dataset:
        """Read CSV, TSV, Parquet, Arrow, xlsx or libsvm, compressed or not, or a Delta table.

        `path` is a file, a folder of parts or a glob, here or in an object store such as `s3://`.

        The layout is detected; `separator`, `decimal`, `encoding`, `header`, `skip_rows`, `missing`,
        `date_order`, `sheet`, `query_file` and `format` settle it where it is ambiguous. With `like`, a
        model or a training set, only its features are read, and as its types.

        `stream=True` leaves the features in the file: trees are then trained on their bins alone.
        """
        from boostgate.data.io.options import ReadOptions
        from boostgate.data.loading import Roles

        columns: list[Any] = [as_list(keys) for keys in (target, weight, group, offset, categorical, drop)]
        roles = dataclasses.replace(
            Roles(*columns),
            text=None if text is None else as_list(text),
            entity=as_list(entity),
            time=as_list(time),
            drop_unlabelled=drop_unlabelled,
            classes=getattr(like, "classes", None),
        )
        schema = getattr(getattr(like, "core", like), "schema", like)  # of a model, or of a Dataset
        if not isinstance(schema, Schema | None):
            raise ParameterError(f"like is a {type(schema).__name__}. Give a model or a Dataset.")
        return load_dataset(path, roles, ReadOptions.from_keywords(options), schema, stream)

    @classmethod
    def of_rows(cls, rows: FileRows, schema: Schema | None) -> Dataset:
        labels, weights, groups, offsets = rows.special
        if schema is None:
            dataset = Dataset(rows.data, labels, weights, groups, offsets, rows.categorical, **rows.ties)
            if rows.conventions.to_json():
                dataset.schema = dataclasses.replace(dataset.schema, conventions=rows.conventions)
        else:
            dataset = Dataset.encoded_by(schema, rows.data, labels, weights, groups, offsets, **rows.ties)
        dataset._origin = rows.origin
        return dataset

    @classmethod
    def encoded_by(
        cls,
        schema: Schema,
        X: Any,
        y: Any = None,
        weight: Any = None,
        group: Any = None,
        offset: Any = None,
        **ties: Any,
    ) -> Dataset:
        """A dataset under a schema that is already fixed: an eval set, or one batch of larger data."""
        dataset = cls.__new__(cls)
        features = dataset._take_special_columns(take_in(X), y, weight, group, offset, **ties)
        dataset.schema, dataset.matrix = schema, schema.encode(features)
        return dataset

    def _take_special_columns(
        self,
        data: Frame | Matrix,
        y: Any,
        weight: Any,
        group: Any,
        offset: Any,
        drop: Names = None,
        entity: Any = None,
        time: Any = None,
    ) -> Frame | Matrix:
        """Check and keep what goes with the rows, and return the columns that are left as features."""
        picker = _Picker(data)
        n_rows = data.n_rows if isinstance(data, Frame) else data.shape[0]
        y, self.target_name = picker.resolve(y, "target column")
        weight, self.weight_name = picker.resolve(weight, "weight column")
        group, self.group_name = picker.resolve(group, "group column")
        offset, self.offset_name = picker.resolve(offset, "offset column")
        self.labels = None if y is None else read_labels(y, n_rows, _one(self.target_name))
        self.weights = None if weight is None else read_weights(weight, n_rows, self.weight_name)
        self.groups = None if group is None else read_groups(group, n_rows, self.group_name)
        self.offsets = None if offset is None else read_offsets(offset, n_rows, _one(self.offset_name))
        entity, self.entity_name = picker.resolve(entity, "entity column")
        time, self.time_name = picker.resolve(time, "time column", is_feature=True)
        self.entities = None if entity is None else read_entities(entity, n_rows, self.entity_name)
        self.times = None if time is None else read_times(time, n_rows, self.time_name)
        if self.entities is not None:
            picker.take_entity(self.entity_name, self.entities)
        self._origin: _Origin | None = None
        return picker.rest(as_list(drop))

    def __setstate__(self, state: dict[str, Any]) -> None:
        stored_as = {"_schema": "schema", "_matrix": "matrix"}  # in the pickles of releases 1 and 2
        vars(self).update({stored_as.get(name, name): value for name, value in state.items()})

    @property
    def n_rows(self) -> int:
        return self.matrix.shape[0]

    @property
    def n_features(self) -> int:
        return self.matrix.shape[1]

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.schema.names

    def __len__(self) -> int:
        return self.n_rows

    def __repr__(self) -> str:
        parts = [f"{self.n_rows:,} rows", f"{self.n_features:,} features"]
        if n_categorical := int((self.schema.n_categories >= 0).sum()):
            parts[-1] += f" ({n_categorical} categorical)"
        if self.labels is not None:
            parts.append("labelled" if self.target_name is None else f"target {self.target_name!r}")
        parts += [name for name in _VECTORS[1:] if getattr(self, name) is not None]
        return f"Dataset({', '.join(parts)})"

    def take(self, rows: Any) -> Dataset:
        """Some rows, given as positions, a mask or a slice, under the same schema."""
        try:
            positions = np.arange(self.n_rows)[rows].ravel()
        except IndexError as error:
            raise ParameterError(f"These are not rows of a dataset of {self.n_rows:,}: {error}.") from None
        part = copy.copy(self)
        part._keep_features_of(positions)
        for name in _VECTORS:
            if (values := getattr(self, name)) is not None:
                setattr(part, name, values[positions])
        if self._origin is not None:
            part._origin = self._origin.take(positions)
        return part

    def without_zero_weights(self) -> Dataset:
        """The dataset that the rows of positive weight would have made on their own."""
        if self.weights is None or self.weights.all():
            return self
        if not self.weights.any():
            raise DataError("Every weight is 0, so no row is left. Give some rows a positive weight.")
        return self.subset(self.weights > 0)

    def subset(self, rows: np.ndarray) -> Dataset:
        """`take`, without the categories and groups that only other rows have."""
        part = self.take(rows)
        if part.groups is not None:
            part.groups = read_groups(part.groups, part.n_rows)
        if (self.schema.n_categories >= 0).any():
            part._drop_unseen_categories()
        return part

    def _keep_features_of(self, rows: np.ndarray) -> None:
        self.matrix = self.matrix.take(rows)

    def _drop_unseen_categories(self) -> None:
        marks = {feature.name: feature.is_text for feature in self.schema.features}
        schema, self.matrix = Schema.infer(self._decoded(only_known=True))
        schema = schema.marked(marks)
        self.schema = dataclasses.replace(schema, conventions=self.schema.conventions)

    def features_for(self, schema: Schema) -> Frame | Matrix:
        """The features as the user gave them, for another schema to encode."""
        is_plain = all(feature.kind is FeatureKind.NUMBER for feature in self.schema.features)
        features = self.matrix if is_plain and not self.schema.named else self._decoded()
        return features if self._origin is None else self._origin.restore(features, schema)

    def _decoded(self, only_known: bool = False) -> Frame:
        """`only_known` leaves out the categories that the schema lacks, though not free text."""
        matrix = self.matrix if isinstance(self.matrix, DenseMatrix) else self.matrix.densified()

        def read(at: int) -> Column:
            feature, column = self.schema.features[at], matrix.values[:, at]
            if feature.is_categorical:
                return feature.decode(
                    column, None if only_known and not feature.is_text else matrix.unseen.get(at)
                )
            return Numbers(
                column, is_time=feature.kind is FeatureKind.TIME, form=feature.form, zone=feature.zone
            )

        return Frame(self.schema.names, self.n_rows, read, self.schema.named)


class StreamedDataset(Dataset):
    """Only the labels, weights, offsets and groups are in memory. The features stay in their file."""

    def __init__(self, features: StreamedFeatures, schema: Schema | None) -> None:
        self._features, self.schema = features, schema or features.infer_schema()
        rows = features.special_columns(self.schema)
        labels, weights, groups, offsets = rows.special
        self._take_special_columns(take_in(rows.data), labels, weights, groups, offsets, **rows.ties)
        self.labels = None if self.labels is None else compact(self.labels)
        if schema is None:
            place, first = next(self.matrix.batches())
            with np.errstate(all="ignore"):
                warn_about_suspects(self.schema, first, None if self.labels is None else self.labels[place])

    @property
    def matrix(self) -> StreamedMatrix:  # type: ignore[override]
        return self._features.matrix(self.schema)

    def features_for(self, schema: Schema) -> StreamedMatrix:
        return self._features.matrix(schema)

    def _keep_features_of(self, rows: np.ndarray) -> None:
        self._features = self._features.take(rows)

    def _drop_unseen_categories(self) -> None:
        categorical = Schema(tuple(feature for feature in self.schema.features if feature.is_categorical))
        seen = {feature.name: np.zeros(len(feature.categories), bool) for feature in categorical.features}
        for _, batch in self._features.matrix(categorical).batches():
            for codes, marks in zip(batch.values.T, seen.values(), strict=True):
                marks[codes[~np.isnan(codes)].astype(np.intp)] = True

        def narrowed(feature: Feature) -> Feature:
            kept = np.flatnonzero(seen.get(feature.name, ())).tolist()
            return feature.with_categories(feature.categories[at] for at in kept)

        self.schema = dataclasses.replace(self.schema, features=tuple(map(narrowed, self.schema.features)))


def load_dataset(
    path: str | os.PathLike[str],
    roles: Roles,
    options: ReadOptions,
    schema: Schema | None = None,
    stream: bool = False,
    most_values: float = float("inf"),
) -> Dataset:
    """With a schema, only its features are read. A table that states more than `most_values` is streamed."""
    from boostgate.data.io.opening import open_file, open_table
    from boostgate.data.io.table import Table
    from boostgate.data.loading import ColumnChoice, StreamedFeatures, read_rows

    known = next((own.conventions for own in (schema, roles.like) if own), None)
    opened = (open_table if stream else open_file)(path, options, roles.expected_names(schema), known)
    with about_file(opened.path):
        if isinstance(opened, Table) and (stream or opened.n_rows * len(opened.names) > most_values):
            dataset: Dataset = StreamedDataset(StreamedFeatures(opened.path, roles, options, opened), schema)
        else:
            with collection_paused():
                (dataset,) = [Dataset.of_rows(rows, schema) for rows in read_rows(opened, roles, schema)]
        if schema is None and isinstance(opened, Table):
            dataset.schema = dataset.schema.marked(ColumnChoice(opened, roles, None).text_marks)
    return dataset


@dataclasses.dataclass
class _Picker:
    """Takes the columns that have another role out of the features."""

    data: Frame | Matrix
    taken: set[int] = dataclasses.field(default_factory=set)

    def resolve(self, given: Any, role: str, is_feature: bool = False) -> tuple[Any, Any]:
        """The values of a special column, and its name (a tuple for several columns) if it has one."""
        if isinstance(given, str | ColumnNames) or self._lists_columns(given):
            if not isinstance(self.data, Frame):
                raise DataError(
                    f"The {role} is given as the name {given!r}, but the data has no column names."
                )
            positions = [find_column(key, self.data.names, role) for key in as_list(given)]
            self.taken.update(() if is_feature else positions)
            given = self.data.select(positions)
            names = tuple(given.names)
        elif role in ("weight column", "offset column"):
            return given, None  # np.log(frame.exposure) keeps its name, but is not that column
        else:
            names = tuple(getattr(given, "columns", [getattr(given, "name", None)]))
        if not names or not all(isinstance(name, str) and name for name in names):
            return given, None
        return given, names[0] if len(names) == 1 else names

    def take_entity(self, name: str | None, entities: np.ndarray) -> None:
        """`entity=frame.customer` means the same as `entity="customer"`."""
        if isinstance(self.data, Frame) and name in self.data.names:
            at = self.data.names.index(name)
            if at not in self.taken and np.array_equal(
                read_entities(self.data.read(at), len(entities)), entities
            ):
                self.taken.add(at)

    def _lists_columns(self, given: Any) -> bool:
        if not isinstance(self.data, Frame) or not isinstance(given, list | tuple):
            return False
        return 0 < len(given) != self.data.n_rows and all(
            isinstance(n, str) and n in self.data.names for n in given
        )

    def rest(self, dropped: Sequence[str | int]) -> Frame | Matrix:
        data = self.data
        if dropped or self.taken:
            frame = as_frame(data)
            self.taken.update(find_column(key, frame.names, "column to drop") for key in dropped)
            data = frame.select([at for at in range(len(frame.names)) if at not in self.taken])
            if not frame.named:
                data = dataclasses.replace(data, names=array_names(len(data.names)))
        if not (len(data.names) if isinstance(data, Frame) else data.shape[1]):
            raise DataError("The data has no feature columns.")
        return data


def as_list(keys: Any) -> list[Any]:
    if keys is None:
        return []
    return list(keys) if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys]


def _one(name: str | tuple[str, ...] | None) -> str | None:
    return ", ".join(name) if isinstance(name, tuple) else name


def _positions(given: Names, features: Frame | Matrix, role: str) -> set[int]:
    keys = as_list(given)
    if not keys:
        return set()
    names = features.names if isinstance(features, Frame) else array_names(features.shape[1])
    if len(keys) == len(names) and all(isinstance(key, bool | np.bool_) for key in keys):
        return {at for at, key in enumerate(keys) if key}
    if not all(isinstance(key, str | int | np.integer) and not isinstance(key, bool) for key in keys):
        raise ParameterError(f"{role} takes column names, positions, or one boolean for each feature.")
    return {find_column(key, names, f"{role} column") for key in keys}
