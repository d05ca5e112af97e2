"""The rows that `boostgate train` fits, and those that it validates on."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.cli.csv_output import write_csv
from boostgate.cli.train_flags import Flags
from boostgate.data.dataset import Dataset, as_list, load_dataset
from boostgate.data.io.options import ReadOptions
from boostgate.data.messages import warn
from boostgate.data.roles import Roles
from boostgate.data.schema import Schema
from boostgate.errors import DataError
from boostgate.evaluation.sets import EvalSet
from boostgate.linear.booster import GBLinear
from boostgate.model.model import Model
from boostgate.support.files import atomic_write
from boostgate.support.urls import without_password
from boostgate.training.folds import holdout
from boostgate.training.task import Task

_VALID_FRACTION = 0.2
_FEWEST_ROWS_TO_SPLIT = 20
_MOST_VALUES_IN_MEMORY = 250_000_000


def load_training_data(flags: Flags, start: Model | None) -> Dataset:
    roles = _roles(flags, start)
    if start is not None:
        roles = dataclasses.replace(roles, classes=start.classes, like=start._schema)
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
        fitted, held_out = holdout(data, task.objective, fraction, flags.seed or 0)
        rows, eval_sets = data._subset(fitted), [EvalSet(data.take(held_out), "valid")]

    def write_held_out() -> None:
        if flags.held_out is not None:
            with atomic_write(flags.held_out) as file:
                write_csv(pa.table({"row": held_out}), file)

    return rows, eval_sets, write_held_out


def _files(flags: Flags, data: Dataset, task: Task, start: Model | None) -> list[EvalSet]:
    roles = dataclasses.replace(
        _roles(flags, start), categorical=(), optional=("weight", "drop"), classes=task.classes
    )
    reading = dataclasses.replace(flags.reading, query_file=None)
    schema = data._schema if start is None else start._schema.extended(data._schema)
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
    return load_dataset(
        path, roles, reading, schema, bool(flags.stream), _MOST_VALUES_IN_MEMORY if may_stream else np.inf
    )


def _roles(flags: Flags, start: Model | None) -> Roles:
    recorded = {} if start is None else start.columns
    special: dict[str, Any] = {
        role: as_list(getattr(flags, role) or recorded.get(role))
        for role in ("target", "weight", "group", "offset")
    }
    return Roles(
        **special,
        categorical=flags.categorical,
        drop=flags.drop,
        drop_unlabelled=flags.drop_unlabelled,
        needs_target=True,
    )
