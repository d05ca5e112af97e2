"""A whole file as one Dataset."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.data.arrow_columns import from_arrow, is_text
from boostgate.data.columns import Column, Levels
from boostgate.data.dataset import Dataset
from boostgate.data.files.base import Request, Table, about_file
from boostgate.data.files.libsvm import LibsvmFile, SparseRows, resized
from boostgate.data.files.options import ReadOptions
from boostgate.data.files.roles import Plan, Roles
from boostgate.data.files.tables import PathLike, open_file
from boostgate.data.files.text_table import TextTable
from boostgate.data.frames import Frame
from boostgate.data.matrix import Matrix, SparseMatrix
from boostgate.data.messages import warn
from boostgate.data.names import match_columns
from boostgate.data.schema import Schema
from boostgate.data.vectors import label_values
from boostgate.errors import DataError, ParameterError

_GLANCE = 4096


def load_dataset(path: PathLike, roles: Roles, options: ReadOptions, schema: Schema | None = None) -> Dataset:
    """With a schema, only its features are read, as its types."""
    if schema is not None and not isinstance(schema, Schema):
        raise ParameterError(f"like is a {type(schema).__name__}. Give a model or a Dataset.")
    opened = open_file(path, options, roles.expected_names(schema))
    with about_file(opened.path):
        if isinstance(opened, LibsvmFile):
            check_libsvm_roles(roles)
            rows = opened.read()
            dataset = sparse_dataset(rows, roles, schema)
            dataset._origin = _AnyWidth()
            n_rows = len(rows.labels)
        else:
            dataset, n_rows = _table_dataset(opened, roles, schema)
    report_unlabelled(opened.path, n_rows - dataset.n_rows, n_rows)
    return dataset


def report_unlabelled(path: str, n_dropped: int, n_rows: int) -> None:
    if n_dropped:
        warn(f"{path}: Dropped {n_dropped:,} of {n_rows:,} rows, which have no label.")


def labelled_rows(table: pa.Table, plan: Plan, roles: Roles) -> pa.Table:
    """The table of a plan's requests, without the rows that lack a label if those are to be dropped."""
    if not roles.drop_unlabelled or not plan.special["target"]:
        return table
    targets = range(len(plan.features), len(plan.features) + len(plan.special["target"]))
    missing = np.any([label_values(table.column(at))[1] for at in targets], axis=0)
    return table.filter(~missing) if missing.any() else table


def check_libsvm_roles(roles: Roles) -> None:
    for role in ("weight", "group", "offset", "keep"):
        if getattr(roles, role) and role not in roles.optional:
            raise DataError(
                f"It is libsvm, which has no {role} column. Queries come from qid or a .query file, "
                "and weights from a .weight file."
            )


def sparse_dataset(rows: SparseRows, roles: Roles, schema: Schema | None) -> Dataset:
    matrix = rows.matrix if schema is None else resized(rows.matrix, len(schema))
    special: list[Any] = [rows.labels, rows.weights, rows.queries]
    if roles.drop_unlabelled:
        kept = np.flatnonzero(np.isfinite(rows.labels))
        matrix, special = matrix.take(kept), [None if values is None else values[kept] for values in special]
    if schema is not None:
        return Dataset._encoded_by(schema, matrix, *special)
    if roles.drop:
        raise DataError("Features can't be dropped from libsvm, since the others would change their numbers.")
    labels, weights, queries = special
    categorical = [int(key) if str(key).isdecimal() else key for key in roles.categorical]
    return Dataset(matrix, labels, weights, queries, categorical=categorical)


def _table_dataset(table: Table, roles: Roles, schema: Schema | None) -> tuple[Dataset, int]:
    plan = Plan(table, roles, schema)
    # The text is kept too, in case a training set's schema says that a column of digits holds codes.
    spelt = plan.features if schema is None and isinstance(table, TextTable) else []
    requests = plan.requests + [Request(r.name, r.position, "text") for r in spelt]
    whole = pa.concat_tables(table.select(requests, None))
    labelled = labelled_rows(whole, plan, roles)
    data = labelled.select(range(len(plan.requests)))
    if schema is not None:
        return Dataset._encoded_by(schema, data, *plan.special_columns()), whole.num_rows
    labels, weights, groups, offsets = plan.special_columns()
    # The reader has weighed the text of a CSV file cell by cell, so it is not doubted again.
    categorical = [
        request.name
        for at, request in enumerate(plan.features)
        if request.kind in ("category", "text") or (spelt and is_text(data.column(at).type))
    ]
    dataset = Dataset(data, labels, weights, groups, offsets, categorical)
    if spelt:
        dataset._origin = _Spellings.of(spelt, data.columns, labelled.columns[len(plan.requests) :])
    return dataset, whole.num_rows


@dataclass(frozen=True)
class _Spellings:
    """The text of the columns that another schema may take for categories."""

    columns: dict[str, Levels]

    @classmethod
    def of(cls, requests: Sequence[Request], typed: Sequence[Any], texts: Sequence[Any]) -> _Spellings:
        columns = {}
        for request, values, text in zip(requests, typed, texts, strict=False):
            if is_text(values.type) and values.null_count == text.null_count:
                continue
            if len(text[:_GLANCE].unique()) < _GLANCE * 0.95:  # else measurements, whose text is large
                column = from_arrow(text)
                assert isinstance(column, Levels)
                columns[request.name] = column
        return cls(columns)

    def take(self, rows: np.ndarray) -> _Spellings:
        return _Spellings({name: Levels(c.codes[rows], c.levels) for name, c in self.columns.items()})

    def restore(self, features: Frame | Matrix, schema: Schema) -> Frame | Matrix:
        assert isinstance(features, Frame)
        categorical = set(
            match_columns([f.name for f in schema.features if f.is_categorical], features.names)
        )

        def read(at: int) -> Column:
            name = features.names[at]
            return self.columns[name] if at in categorical and name in self.columns else features.read(at)

        return replace(features, read=read)


class _AnyWidth:
    """A libsvm file is only as wide as its highest index, so it fits a wider model."""

    def take(self, rows: np.ndarray) -> _AnyWidth:
        return self

    def restore(self, features: Frame | Matrix, schema: Schema) -> Frame | Matrix:
        return resized(features, len(schema)) if isinstance(features, SparseMatrix) else features
