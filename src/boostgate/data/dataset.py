"""Features with their labels, checked and encoded once."""

from __future__ import annotations

import copy
import dataclasses
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from boostgate.data.columns import Column, Numbers
from boostgate.data.feature import Feature, FeatureKind
from boostgate.data.frames import Frame, as_frame, take_in
from boostgate.data.inference import GivenColumns, Tally, infer
from boostgate.data.labels import (
    are_categories,
    compact,
    read_groups,
    read_labels,
    read_offsets,
    read_weights,
)
from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.data.messages import about_file, listed, warn
from boostgate.data.names import ColumnNames
from boostgate.data.picking import Names, Picker, as_list, positions_of
from boostgate.data.schema import Schema
from boostgate.data.streamed import StreamedMatrix
from boostgate.data.suspects import warn_about_suspects
from boostgate.data.ties import read_entities, read_times
from boostgate.data.totals import totals_in
from boostgate.errors import DataError, ParameterError
from boostgate.support.garbage import collection_paused
from boostgate.support.parameters import checked_keywords

if TYPE_CHECKING:
    from boostgate.data.io.options import ReadOptions
    from boostgate.data.loading import FileRows, StreamedFeatures
    from boostgate.data.roles import Roles

__all__ = ["Dataset", "Names", "StreamedDataset", "as_list", "load_dataset"]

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
        categorical: The columns of numbers to treat as categories. Text is, unless it spells numbers or
            dates, or is free text. Naming the target makes classes of its numbers.
        entity: The customer, patient or device of each row. Validation keeps an entity's rows together.
        time: Dates or numbers. Validation holds out whole periods. A column stays a feature unless dropped.
        drop: The columns to leave out.
        text: The columns of free text, whose words a model uses. None tells them from the data.

    Example:
        ```python
        data = Dataset({"age": [31, 58], "plan": ["pro", "basic"], "churn": ["no", "yes"]}, "churn")
        data.feature_names  # ("age", "plan")
        ```
    """

    schema: Schema
    matrix: Matrix
    # Older pickles lack these.
    entities: np.ndarray | None = None
    times: np.ndarray | None = None
    entity_name: str | None = None
    time_name: str | None = None
    class_factors: np.ndarray | None = None  # those that `weights` include; see training/class_weights.py
    has_classes = False  # whether the labels were given as categories, and so are classes even if numbers
    _given: GivenColumns | None = None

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
        data = _without_totals(take_in(X), [y, weight, group, offset, entity, time])
        features = self._take_special_columns(data, y, weight, group, offset, drop, entity, time)
        self._infer_schema(features, categorical, text)

    def _infer_schema(self, features: Frame | Matrix, categorical: Names, text: Names) -> None:
        keys, targets = as_list(categorical), as_list(self.target_name)
        others = [key for key in keys if not (isinstance(key, str) and key in targets)]
        self.has_classes |= len(others) < len(keys)
        declared, texts = positions_of(others, features, "categorical"), positions_of(text, features, "text")
        self.schema, self.matrix, self._given = infer(features, declared, None if text is None else texts)
        with np.errstate(all="ignore"):
            warn_about_suspects(self.schema, self.matrix, self.labels, self.target_name)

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
        """Read CSV and its relatives, Parquet, Arrow, a workbook or libsvm, packed or not, or a Delta table.

        The arguments that name columns are those of `Dataset`, with `target` for `y`.

        Args:
            path: A file, a folder of parts or a glob, here or in an object store such as `s3://`.
            drop_unlabelled: Leave out the rows without a label, which are otherwise an error.
            like: A model or a training set. Only its features are read, and as its types.
            stream: Leave the features in the file. Trees are then trained on their bins alone.
            **options: The layout is detected. Where it is ambiguous, `separator`, `quote`, `decimal`,
                `encoding`, `header`, `skip_rows`, `missing`, `date_order`, `sheet`, `query_file`,
                `first_index` and `format` settle it.

        Example:
            ```python
            train = Dataset.from_file("sales/2024-*.csv", target="sold")
            valid = Dataset.from_file("sales/2025-01.csv", target="sold", like=train)
            ```
        """
        from boostgate.data.io.options import ReadOptions
        from boostgate.data.roles import Roles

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
        """What the reader gave, under a model's schema or else its own."""
        labels, weights, groups, offsets = rows.special
        dataset: Dataset = Dataset.__new__(Dataset)
        data = take_in(rows.data)
        if schema is None and rows.conventions is None:  # the reader of text has seen to totals itself
            data = _without_totals(data, rows.special)
        features = dataset._take_special_columns(data, labels, weights, groups, offsets, **rows.ties)
        if schema is None:
            dataset._infer_schema(features, rows.categorical, None)
            conventions = rows.conventions or dataset.schema.conventions
            dataset.schema = dataclasses.replace(dataset.schema, conventions=conventions)
        else:
            dataset.schema, dataset.matrix = schema, schema.encode(features)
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
        dataset: Dataset = cls.__new__(cls)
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
        picker = Picker(data)
        n_rows = data.n_rows if isinstance(data, Frame) else data.shape[0]
        y, self.target_name = picker.resolve(y, "target column")
        weight, self.weight_name = picker.resolve(weight, "weight column")
        group, self.group_name = picker.resolve(group, "group column")
        offset, self.offset_name = picker.resolve(offset, "offset column")
        self.labels = None if y is None else read_labels(y, n_rows, _one(self.target_name))
        self.has_classes = self.labels is not None and self.labels.dtype.kind in "iuf" and are_categories(y)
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
        part: Dataset = copy.copy(self)
        part._keep_features_of(positions)
        for name in _VECTORS:
            if (values := getattr(self, name)) is not None:
                setattr(part, name, values[positions])
        if self._given is not None:
            part._given = self._given.take(positions)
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
        part: Dataset = self.take(rows)
        if part.groups is not None:
            part.groups = read_groups(part.groups, part.n_rows)
        if (self.schema.n_categories >= 0).any():
            part._drop_unseen_categories()
        return part

    def _keep_features_of(self, rows: np.ndarray) -> None:
        self.matrix = self.matrix.take(rows)

    def _drop_unseen_categories(self) -> None:
        decoded, features = self._decoded(only_known=True).cached(), list(self.schema.features)
        for at in np.flatnonzero(self.schema.n_categories >= 0).tolist():
            _, counts = Feature.counted(features[at].name, decoded.read(at))
            features[at] = dataclasses.replace(features[at].with_categories(counts), has_rare=False)
        self.schema = dataclasses.replace(self.schema, features=tuple(features))
        self.matrix = self.schema.encode_table(decoded)

    def features_for(self, schema: Schema) -> Frame | Matrix:
        """The features as the user gave them, for another schema to encode."""
        features = self._as_given()
        return features if self._origin is None else self._origin.restore(features, schema)

    def tally(self) -> Tally:
        """That of the columns as they were given, to be merged with those of other rows."""
        given = self._given or GivenColumns((), {}, frozenset(), {})
        return Tally.of(as_frame(self._as_given()), given.declared, given.text_marks)

    @property
    def counters(self) -> set[str]:
        """The columns that are no features because they only number the rows."""
        return set() if self._given is None else set(self._given.columns).difference(self.schema.names)

    def _as_given(self) -> Frame | Matrix:
        if self._given is not None and self._given.columns:
            return self._given.restore(self._decoded())
        is_plain = all(feature.kind is FeatureKind.NUMBER for feature in self.schema.features)
        return self.matrix if is_plain and not self.schema.named else self._decoded()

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
        self.has_classes |= self.target_name in rows.categorical
        self.labels = None if self.labels is None else compact(self.labels)
        if schema is None:
            place, first = next(self.matrix.batches())
            with np.errstate(all="ignore"):
                labels = None if self.labels is None else self.labels[place]
                warn_about_suspects(self.schema, first, labels, self.target_name)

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
    from boostgate.data.loading import StreamedFeatures, read_rows
    from boostgate.data.roles import ColumnChoice

    known = next((own.for_reading for own in (schema, roles.like) if own), None)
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


def _without_totals(data: Frame | Matrix, special: Sequence[Any]) -> Frame | Matrix:
    """Rows can be left out only if the `special` columns are the table's own, and not arrays beside it."""
    if not isinstance(data, Frame) or not data.named:
        return data
    data = data.cached()
    totals = totals_in(data)
    if not totals:
        return data
    if not all(given is None or isinstance(given, str | ColumnNames) for given in special):
        raise DataError(f"Row(s) {listed(totals)} hold totals of other rows. Remove them, with their labels.")
    warn(f"Totals are left out, in row(s) {listed(totals)}.")
    return data.take(np.delete(np.arange(data.n_rows), totals))


def _one(name: str | tuple[str, ...] | None) -> str | None:
    return ", ".join(name) if isinstance(name, tuple) else name
