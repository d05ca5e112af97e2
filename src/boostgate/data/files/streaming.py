"""A file as a stream of small Datasets, with memory that does not grow with its rows."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.data.arrow_columns import from_arrow
from boostgate.data.columns import Numbers
from boostgate.data.dataset import Dataset
from boostgate.data.feature import Feature
from boostgate.data.files.base import BATCH_ROWS, Table, about_file
from boostgate.data.files.libsvm import LibsvmFile
from boostgate.data.files.loading import check_libsvm_roles, labelled_rows, report_unlabelled, sparse_dataset
from boostgate.data.files.options import ReadOptions
from boostgate.data.files.roles import Plan, Roles
from boostgate.data.files.tables import PathLike, open_file
from boostgate.data.frames import about_column
from boostgate.data.messages import counting_from
from boostgate.data.schema import Schema
from boostgate.data.vectors import label_values, read_weights


@dataclass(frozen=True)
class Batch:
    dataset: Dataset  # its groups number the queries of the whole stream, in order of appearance
    first_row: int
    kept: pa.Table | None = None


def stream(
    path: PathLike, schema: Schema, roles: Roles, options: ReadOptions, batch_rows: int = BATCH_ROWS
) -> Iterator[Batch]:
    """The file's rows in at least one batch, encoded by the schema."""
    opened = open_file(path, options, roles.expected_names(schema))
    queries: dict[Any, int] = {}
    n_read = n_kept = 0
    with about_file(opened.path):
        if isinstance(opened, LibsvmFile):
            pieces = _sparse_pieces(opened, schema, roles)
        else:
            pieces = _table_pieces(opened, schema, roles, batch_rows)
        for dataset, ids, kept, n_rows in pieces:
            if ids is not None:
                codes = [queries.setdefault(query, len(queries)) for query in ids.tolist()]
                dataset.groups = np.array(codes, np.int64)
            yield Batch(dataset, n_read, kept)
            n_read, n_kept = n_read + n_rows, n_kept + dataset.n_rows
    report_unlabelled(opened.path, n_read - n_kept, n_read)


def infer_schema(table: Table, roles: Roles, batch_rows: int = BATCH_ROWS) -> Schema:
    """One pass for the schema that the table's rows of positive weight would have in memory."""
    schema: Schema | None = None
    first_row = 0
    with about_file(table.path):
        plan = Plan(table, roles, None)
        for batch in table.select(plan.requests, batch_rows):
            with counting_from(first_row):
                part = _schema_of(_counted_rows(labelled_rows(batch, plan, roles), plan), plan)
            schema = part if schema is None else Schema.merged([schema, part])
            first_row += batch.num_rows
    assert schema is not None
    return schema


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


def _counted_rows(rows: pa.Table, plan: Plan) -> pa.Table:
    _, weight, _, _ = plan.special_columns()
    return rows.filter(read_weights(rows[weight[0]], rows.num_rows, weight[0]) > 0) if weight else rows


def _schema_of(rows: pa.Table, plan: Plan) -> Schema:
    features = []
    for at, request in enumerate(plan.features):
        with about_column(request.name):
            column = from_arrow(rows.column(at))
            if request.kind == "category" and isinstance(column, Numbers):
                column = column.as_levels()
            features.append(Feature.of(request.name, column))
    return Schema(tuple(features))
