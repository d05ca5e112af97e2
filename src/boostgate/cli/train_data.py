"""The rows that `boostgate train` fits, and those that it validates on."""

from __future__ import annotations

import dataclasses
import itertools
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.cli.csv_output import write_csv
from boostgate.cli.model_input import has_exposure
from boostgate.cli.train_flags import Flags
from boostgate.data.dataset import Dataset, as_list, load_dataset
from boostgate.data.io.opening import open_table
from boostgate.data.io.options import ReadOptions
from boostgate.data.loading import Roles
from boostgate.data.matrix import DenseMatrix
from boostgate.data.messages import about_file, name_rows, warn
from boostgate.data.names import find_column
from boostgate.data.schema import Schema
from boostgate.data.values import Lookup
from boostgate.errors import DataError, ParameterError, suggest
from boostgate.evaluation.sets import EvalSet
from boostgate.linear.booster import GBLinear
from boostgate.model.model import Model
from boostgate.model.offsets import Exposure, from_exposure
from boostgate.support.files import atomic_write
from boostgate.support.parameters import check_number
from boostgate.support.urls import without_password
from boostgate.training.task import Task, are_soft, labels_of
from boostgate.training.validation import Split, holdout

_VALID_FRACTION = 0.2
_FEWEST_ROWS_TO_SPLIT = 20
_MOST_VALUES_IN_MEMORY = 250_000_000


def load_training_data(flags: Flags, start: Model | None) -> Dataset:
    roles = _roles(flags, start)
    if start is not None:
        roles = dataclasses.replace(roles, classes=start.classes, like=start.core.schema)
    data = _load(flags, start, flags.data, roles, flags.reading)
    if not data.n_rows:
        raise DataError(f"{without_password(flags.data)}: It has no rows.")
    return data


def validation_sets(
    flags: Flags, data: Dataset, task: Task, start: Model | None
) -> tuple[Dataset, list[EvalSet], Callable[[], None]]:
    """The rows to fit, the eval sets, and a function that writes the file of --held-out."""
    held_out = np.zeros(0, np.int64)
    rows, eval_sets = data, []
    if flags.valid:
        eval_sets = _files(flags, data, task, start)
    elif flags.valid_fraction is None and data.n_rows < _FEWEST_ROWS_TO_SPLIT:
        warn(f"{data.n_rows} rows are too few to hold any out, so there is no validation score.")
    elif flags.valid_fraction != 0:
        fraction = flags.valid_fraction or _VALID_FRACTION
        if flags.valid_by is None:
            fitted, held_out = holdout(data, task.objective, fraction, flags.seed or 0)
        else:
            ((fitted, held_out),) = splits_by_time(flags, data, task, [1 - fraction])
        rows, eval_sets = data.subset(fitted), [EvalSet(data.take(held_out), "valid")]

    def write_held_out() -> None:
        if flags.held_out is not None:
            with atomic_write(flags.held_out) as file:
                write_csv(pa.table({"row": held_out}), file)

    return rows, eval_sets, write_held_out


def splits_by_time(flags: Flags, data: Dataset, task: Task, shares: Sequence[float]) -> list[Split]:
    """A split at each share of the rows, in the order of --valid-by. Equal times and groups stay whole."""
    times = _times(flags, data, task)
    if data.groups is not None:
        latest = np.full(data.groups.max() + 1, -np.inf)
        np.maximum.at(latest, data.groups, times)
        times = latest[data.groups]
    rows = np.arange(data.n_rows) if data.weights is None else np.flatnonzero(data.weights)
    _, places, counts = np.unique(times[rows], return_inverse=True, return_counts=True)
    if len(counts) <= len(shares):
        raise DataError(
            f"Column {flags.valid_by!r} has {len(counts)} different time(s), too few to split by."
        )
    before = np.cumsum(counts)[:-1] / len(rows)
    cuts = sorted({1 + int(np.abs(before - share).argmin()) for share in shares})
    if len(cuts) < len(shares):
        raise DataError(f"Column {flags.valid_by!r} has too many equal times for these folds. Lower --cv.")
    return [
        (rows[places < cut], rows[(cut <= places) & (places < end)])
        for cut, end in itertools.pairwise([*cuts, len(counts)])
    ]


def _times(flags: Flags, data: Dataset, task: Task) -> np.ndarray:
    """The column is read on its own, as it may be dropped, or left in the file by streaming."""
    expected = [*as_list(data.target_name), flags.valid_by]
    names = open_table(flags.data, flags.reading, expected).names
    at = find_column(flags.valid_by, names, "column of --valid-by")
    target = as_list(data.target_name) if flags.drop_unlabelled else []
    others = [place for place, name in enumerate(names) if place != at and name not in target]
    roles = Roles(target, drop=others, drop_unlabelled=flags.drop_unlabelled, classes=task.classes)
    with warnings.catch_warnings(action="ignore"):  # the first reading has given them
        column = load_dataset(flags.data, roles, flags.reading)
    if column.schema.features[0].is_categorical:
        raise DataError(f"Column {names[at]!r} of --valid-by holds text. Name one of dates or numbers.")
    assert isinstance(column.matrix, DenseMatrix)
    times = column.matrix.values[:, 0]
    if np.isnan(times).any():
        raise DataError(
            f"Column {names[at]!r} has no time in {name_rows(np.isnan(times))}. Correct or remove such rows."
        )
    return times


def class_factors(flags: Flags, data: Dataset, task: Task) -> np.ndarray | None:
    """The weight of each class by --class-weight."""
    given = flags.value("class_weight")
    if given is None:
        return None
    if task.classes is None or are_soft(labels_of(data)):
        raise ParameterError(f"--class-weight needs classes, and {task.objective.name!r} has none here.")
    if given == "balanced":
        totals = np.bincount(_class_indices(data, task), data.weights, len(task.classes))
        return totals.mean() / np.where(totals > 0, totals, totals.mean())
    if not isinstance(given, dict):
        raise ParameterError(f"--class-weight is {given!r}. Give balanced, or weights such as yes=5,no=1.")
    factors, lookup = np.ones(len(task.classes)), Lookup(task.classes)
    for label, weight in given.items():
        if (at := lookup.find(label)) is None:
            raise ParameterError(
                f"--class-weight names {label!r}, which is no class. {suggest(label, task.classes)}"
            )
        factors[at] = check_number(f"The weight of class {label!r}", weight, positive=True)
    return factors


def weigh_classes(data: Dataset, task: Task, factors: np.ndarray | None) -> None:
    if factors is not None:
        data.weights = factors[_class_indices(data, task)] * (1 if data.weights is None else data.weights)


def _class_indices(data: Dataset, task: Task) -> np.ndarray:
    return task.targets(data).values[:, 0].astype(np.int64)


def _files(flags: Flags, data: Dataset, task: Task, start: Model | None) -> list[EvalSet]:
    roles = dataclasses.replace(
        _roles(flags, start), categorical=(), text=None, optional=("weight", "drop"), classes=task.classes
    )
    reading = dataclasses.replace(flags.reading, query_file=None)
    schema = data.schema if start is None else start.core.schema.extended(data.schema)
    names = ["valid", *(os.path.basename(without_password(path)) for path in flags.valid[1:])]
    return [
        EvalSet(_load(flags, start, path, roles, reading, schema), name)
        for path, name in zip(flags.valid, names, strict=True)
    ]


def _load(
    flags: Flags,
    start: Model | None,
    path: str,
    roles: Roles,
    reading: ReadOptions,
    schema: Schema | None = None,
) -> Dataset:
    """Streaming gives the same model, a little slower, so it is chosen where it saves gigabytes."""
    booster = flags.booster_for(start) or (start and start.booster)
    may_stream = flags.stream is None and not isinstance(booster, GBLinear)
    data = load_dataset(
        path, roles, reading, schema, bool(flags.stream), _MOST_VALUES_IN_MEMORY if may_stream else np.inf
    )
    if has_exposure(roles):
        with about_file(without_password(path)):
            from_exposure(data)
    return data


def _roles(flags: Flags, start: Model | None) -> Roles:
    recorded = {} if start is None else start.columns | {"offset": start.core.offset_columns}
    if flags.exposure is not None:
        recorded["offset"] = Exposure(flags.exposure)
    special: dict[str, Any] = {
        role: as_list(getattr(flags, role) or recorded.get(role))
        for role in ("target", "weight", "group", "offset")
    }
    return Roles(
        **special,
        categorical=flags.categorical,
        text=flags.text or None,
        drop=flags.drop,
        drop_unlabelled=flags.drop_unlabelled,
        needs_target=True,
    )
