"""Files as a stream of small Datasets, with memory that does not grow with their rows."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.data.arrow_columns import from_arrow
from boostgate.data.columns import Numbers
from boostgate.data.dataset import Dataset
from boostgate.data.feature import Feature, FeatureKind
from boostgate.data.files.base import BATCH_ROWS, Table, about_file
from boostgate.data.files.libsvm import LibsvmFile
from boostgate.data.files.loading import check_libsvm_roles, labelled_rows, report_unlabelled, sparse_dataset
from boostgate.data.files.options import ReadOptions
from boostgate.data.files.roles import Plan, Roles
from boostgate.data.files.tables import PathLike, open_file, open_table
from boostgate.data.frames import about_column
from boostgate.data.labels import distinct_labels
from boostgate.data.limits import MAX_CLASSES
from boostgate.data.messages import counting_from
from boostgate.data.schema import Schema
from boostgate.data.values import Plain, sorted_values
from boostgate.data.vectors import label_values, read_labels, read_weights
from boostgate.errors import DataError


@dataclass(frozen=True)
class Batch:
    dataset: Dataset  # its groups number the queries of the whole stream, in order of appearance
    first_row: int
    kept: pa.Table | None = None


@dataclass(frozen=True)
class Census:
    """What training must know before its first batch. Rows of weight 0 are left out of all of it."""

    schema: Schema
    n_rows: int
    labels: tuple[Plain, ...] | None  # sorted and distinct; None if they are too many to be classes


def stream(
    paths: Sequence[PathLike],
    schema: Schema,
    roles: Roles,
    options: ReadOptions,
    batch_rows: int = BATCH_ROWS,
) -> Iterator[Batch]:
    """The rows of the files in order, encoded by the schema. Each file gives at least one batch."""
    queries: dict[Any, int] = {}
    for path in paths:
        opened = open_file(path, options, roles.expected_names(schema))
        with about_file(opened.path):
            if isinstance(opened, LibsvmFile):
                pieces = _sparse_pieces(opened, schema, roles)
            else:
                pieces = _table_pieces(opened, schema, roles, batch_rows)
            n_read = n_kept = 0
            for dataset, ids, kept, n_rows in pieces:
                if ids is not None:
                    codes = [queries.setdefault(query, len(queries)) for query in ids.tolist()]
                    dataset.groups = np.array(codes, np.int64)
                yield Batch(dataset, n_read, kept)
                n_read, n_kept = n_read + n_rows, n_kept + dataset.n_rows
        report_unlabelled(opened.path, n_read - n_kept, n_read)


def take_census(
    paths: Sequence[PathLike], roles: Roles, options: ReadOptions, batch_rows: int = BATCH_ROWS
) -> Census:
    """One pass for the schema that the files' rows of positive weight would have in memory."""
    schema: Schema | None = None
    labels: set[Plain] | None = set()
    numeric: set[str] = set()
    n_rows = 0
    for path in paths:
        table = open_table(path, options, roles.expected_names(None))
        with about_file(table.path):
            plan = Plan(table, roles, None)
            first_row = 0
            for batch in table.select(plan.requests, batch_rows):
                with counting_from(first_row):
                    rows, found = _counted_rows(labelled_rows(batch, plan, roles), plan)
                    part = _schema_of(rows, plan, numeric)
                schema = part if schema is None else Schema.merged([schema, part])
                if labels is not None:
                    labels.update(found)
                    labels = labels if len(labels) <= MAX_CLASSES else None
                first_row, n_rows = first_row + batch.num_rows, n_rows + rows.num_rows
    assert schema is not None
    for feature in schema.features:
        if feature.name in numeric and feature.kind is not FeatureKind.NUMBER:
            raise DataError(
                f"Column {feature.name!r} holds numbers in some files and not in others. Convert it."
            )
    return Census(schema, n_rows, None if labels is None else sorted_values(labels))


_Piece = tuple[Dataset, np.ndarray | None, pa.Table | None, int]  # with query ids, kept columns and rows read


def _table_pieces(table: Table, schema: Schema, roles: Roles, batch_rows: int) -> Iterator[_Piece]:
    plan = Plan(table, roles, schema)
    n_used, first_row = len(plan.requests), 0
    for batch in table.select(plan.requests + plan.kept, batch_rows):
        rows = labelled_rows(batch, plan, roles)
        with counting_from(first_row):
            dataset = Dataset._encoded_by(schema, rows.select(range(n_used)), *plan.special_columns())
        ids = (
            None
            if dataset.group_name is None
            else label_values(rows.select(range(n_used))[dataset.group_name])[0]
        )
        yield (
            dataset,
            ids,
            rows.select(range(n_used, rows.num_columns)) if plan.kept else None,
            batch.num_rows,
        )
        first_row += batch.num_rows


def _sparse_pieces(file: LibsvmFile, schema: Schema, roles: Roles) -> Iterator[_Piece]:
    check_libsvm_roles(roles)
    first_row = 0
    for rows in file.blocks():
        if not (roles.target or roles.needs_target):  # then a placeholder such as nan is no fault
            rows = dataclasses.replace(rows, labels=np.zeros(len(rows.labels)))
        with counting_from(first_row):
            dataset = sparse_dataset(rows, roles, schema)
        ids = None if rows.queries is None else rows.queries[np.isfinite(rows.labels)]
        yield dataset, ids, None, len(rows.labels)
        first_row += len(rows.labels)


def _counted_rows(rows: pa.Table, plan: Plan) -> tuple[pa.Table, tuple[Plain, ...]]:
    """The rows of positive weight, and their distinct labels."""
    target, weight, _, _ = plan.special_columns()
    labels = read_labels(rows.select(list(target)), rows.num_rows, target[0]) if target else np.zeros(0)
    if weight:
        counted = read_weights(rows[weight[0]], rows.num_rows, weight[0]) > 0
        rows, labels = rows.filter(counted), labels[counted] if target else labels
    return rows, distinct_labels(labels)[: MAX_CLASSES + 1]


def _schema_of(rows: pa.Table, plan: Plan, numeric: set[str]) -> Schema:
    """Also adds to `numeric` the columns that really hold numbers, and are not just empty."""
    features = []
    for at, request in enumerate(plan.features):
        with about_column(request.name):
            column = from_arrow(rows.column(at))
            if request.kind == "category" and isinstance(column, Numbers):
                column = column.as_levels()
            if isinstance(column, Numbers) and not column.is_time and not column.absent().all():
                numeric.add(request.name)
            features.append(Feature.of(request.name, column))
    return Schema(tuple(features))
