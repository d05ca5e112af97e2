"""A Dataset whose features stay in their file, and are read again whenever they are needed."""

from __future__ import annotations

import copy
import dataclasses
import os
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.fs

from boostgate.data.dataset import Dataset
from boostgate.data.feature import Feature
from boostgate.data.files.base import BATCH_ROWS, Request, about_file
from boostgate.data.files.loading import labelled_rows, report_unlabelled
from boostgate.data.files.options import ReadOptions
from boostgate.data.files.roles import Plan, Roles
from boostgate.data.files.streaming import infer_schema
from boostgate.data.files.tables import PathLike, open_table
from boostgate.data.frames import take_in
from boostgate.data.matrix import DenseMatrix
from boostgate.data.messages import counting_from
from boostgate.data.schema import Schema
from boostgate.data.streamed import StreamedMatrix
from boostgate.data.suspects import warn_about_suspects
from boostgate.data.values import sorted_values
from boostgate.errors import DataError, ParameterError

_BATCH_VALUES = 1 << 21
_LEAST_ROW_BYTES = 8  # a label, or a prediction


class StreamedDataset(Dataset):
    """Only the labels, weights, offsets and groups are in memory."""

    def __init__(
        self, path: PathLike, roles: Roles, options: ReadOptions, schema: Schema | None = None
    ) -> None:
        if not isinstance(schema, Schema | None):
            raise ParameterError(f"like is a {type(schema).__name__}. Give a model or a Dataset.")
        self._table, self._roles = open_table(path, options, roles.expected_names(schema)), roles
        with about_file(self._table.path):
            self._table.require_room(_LEAST_ROW_BYTES, "Take a sample, or use boostgate.dask.")
        self._batch_rows = min(BATCH_ROWS, max(1024, _BATCH_VALUES // len(self._table.names)))
        self._schema = schema or infer_schema(self._table, roles, self._batch_rows)
        self._chosen: np.ndarray | None = None  # a mask of the file's labelled rows; None is all
        with about_file(self._table.path):
            self._read_special_columns()
        if schema is None:
            first = next(self._encoded(self._schema))
            with np.errstate(all="ignore"):
                warn_about_suspects(
                    self._schema, first, None if self.labels is None else self.labels[: first.shape[0]]
                )

    @property
    def _matrix(self) -> StreamedMatrix:  # type: ignore[override]
        return self._features_for(self._schema)

    def _features_for(self, schema: Schema) -> StreamedMatrix:
        return StreamedMatrix((self._n_rows, len(schema)), lambda: self._encoded(schema))

    def _keep_features_of(self, rows: np.ndarray) -> None:
        if (np.diff(rows) <= 0).any():
            raise ParameterError("The rows of a streamed dataset can't be reordered or repeated. Sort them.")
        chosen = np.zeros(self._n_labelled, bool)
        chosen[rows if self._chosen is None else np.flatnonzero(self._chosen)[rows]] = True
        self._chosen, self._n_rows = chosen, len(rows)

    def _drop_unseen_categories(self) -> None:
        categorical = Schema(tuple(feature for feature in self._schema.features if feature.is_categorical))
        seen = {feature.name: np.zeros(len(feature.categories), bool) for feature in categorical.features}
        for batch in self._encoded(categorical):
            for codes, marks in zip(batch.values.T, seen.values(), strict=True):
                marks[codes[~np.isnan(codes)].astype(np.intp)] = True

        def narrowed(feature: Feature) -> Feature:
            kept = np.flatnonzero(seen.get(feature.name, ())).tolist()
            return dataclasses.replace(
                feature, categories=sorted_values(feature.categories[at] for at in kept)
            )

        self._schema = dataclasses.replace(self._schema, features=tuple(map(narrowed, self._schema.features)))

    def _read_special_columns(self) -> None:
        plan = Plan(self._table, self._roles, self._schema)
        batches = list(self._select(plan, plan.features[:1], all_special=True))
        rows = pa.concat_tables(batch for batch, _ in batches)
        target, weight, group, offset = plan.special_columns()
        self._take_special_columns(take_in(rows), target, weight, group, offset, None)
        self._n_rows = self._n_labelled = rows.num_rows
        self.labels = None if self.labels is None else _compact(self.labels)
        n_read = sum(n_rows for _, n_rows in batches)
        report_unlabelled(self._table.path, n_read - rows.num_rows, n_read)

    def _encoded(self, schema: Schema) -> Iterator[DenseMatrix]:
        n_read = n_labelled = 0
        with about_file(self._table.path):
            plan = Plan(self._table, self._roles, schema)
            for batch, n_rows in self._select(plan, plan.features, self._roles.drop_unlabelled):
                with counting_from(n_read):
                    matrix = schema.encode(batch.select(range(len(schema))))
                assert isinstance(matrix, DenseMatrix)
                if self._chosen is not None:
                    matrix = matrix.take(np.flatnonzero(self._chosen[n_labelled:][: batch.num_rows]))
                n_read, n_labelled = n_read + n_rows, n_labelled + batch.num_rows
                yield matrix
            if n_labelled != self._n_labelled:
                raise DataError("It has changed since it was first read. Open it again.")
        pa.default_memory_pool().release_unused()

    def _select(
        self, plan: Plan, features: Sequence[Request], all_special: bool
    ) -> Iterator[tuple[pa.Table, int]]:
        """Batches of labelled rows, each with the number of rows that were read for it."""
        special = plan.requests[len(plan.features) :] if all_special else []
        narrow = copy.copy(plan)
        narrow.features = list(features)
        for batch in self._table.select([*features, *special], self._batch_rows):
            yield labelled_rows(batch, narrow, self._roles), batch.num_rows


def count_parquet_values(path: PathLike) -> int:
    """Rows times columns, from the footers alone. Anything but sound Parquet counts 0."""
    path = os.path.expanduser(path)
    if not (os.path.isfile(path) or os.path.isdir(path)):  # a pipe can be read only once
        return 0
    try:
        found = pyarrow.dataset.dataset(path, format="parquet", filesystem=pyarrow.fs.LocalFileSystem())
        return found.count_rows() * len(found.schema)
    except (pa.ArrowException, OSError):
        return 0


def _compact(labels: np.ndarray) -> np.ndarray:
    """The same values in the type that costs a fit least. It makes its own float64 copy of any other."""
    if labels.dtype.kind not in "iuf" or not labels.size:
        return labels
    low, high = labels.min(), labels.max()
    if labels.dtype.kind != "f":
        fits = (
            kind
            for kind in (np.int8, np.int16, np.int32)
            if np.iinfo(kind).min <= low <= high <= np.iinfo(kind).max
        )
        return labels.astype(next(fits, labels.dtype))
    are_few_and_whole = -2048 <= low <= high <= 2048 and (labels == np.floor(labels)).all()
    return labels.astype(np.float16 if are_few_and_whole else np.float64)
