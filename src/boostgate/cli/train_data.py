"""The rows that `boostgate train` fits, and those that it validates on."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.cli.csv_output import write_csv
from boostgate.cli.group import say
from boostgate.cli.model_input import has_exposure
from boostgate.cli.train_flags import Flags
from boostgate.data.dataset import Dataset, as_list, load_dataset
from boostgate.data.io.options import ReadOptions
from boostgate.data.messages import about_file
from boostgate.data.roles import Roles
from boostgate.data.schema import Schema
from boostgate.errors import DataError
from boostgate.evaluation.sets import EvalSet
from boostgate.linear.booster import GBLinear
from boostgate.model.model import Model
from boostgate.model.offsets import Exposure, from_exposure
from boostgate.support.files import atomic_write
from boostgate.support.urls import without_password
from boostgate.training.task import Task
from boostgate.training.validation import Split, holdout

_VALID_FRACTION = 0.2
_FEWEST_ROWS_TO_SPLIT = 20  # a score on fewer than four rows would only mislead
_MOST_VALUES_IN_MEMORY = 250_000_000  # 2 GB of float64


def load_training_data(flags: Flags, start: Model | None) -> Dataset:
    roles = _roles(flags, start)
    if start is not None:
        roles = dataclasses.replace(roles, classes=start.classes, like=start.core.schema)
    data = _load(flags, start, flags.data, roles, flags.reading)
    if not data.n_rows:
        raise DataError(f"{without_password(flags.data)}: It has no rows.")
    return data


def held_out_split(flags: Flags, data: Dataset, task: Task) -> Split | None:
    """The rows to fit and to score for the printed score. None if there is to be no such split."""
    if flags.valid or flags.valid_fraction == 0:
        return None
    fraction, seed = flags.valid_fraction or _VALID_FRACTION, flags.seed or 0
    if flags.valid_fraction is not None or flags.valid_by is not None:
        return holdout(data, task.objective, fraction, seed, latest=True)
    if data.n_rows >= _FEWEST_ROWS_TO_SPLIT:
        with contextlib.suppress(DataError):  # such as the rows of one entity
            return holdout(data, task.objective, fraction, seed, latest=True)
    say(f"{data.n_rows:,} rows are too few, or too alike, to hold any out, so there is no validation score.")
    return None


def write_held_out(path: str | None, split: Split | None) -> None:
    if path is not None:
        with atomic_write(path) as file:
            write_csv(pa.table({"row": np.zeros(0, np.int64) if split is None else split[1]}), file)


def validation_files(flags: Flags, data: Dataset, task: Task, start: Model | None) -> list[EvalSet]:
    if not flags.valid:
        return []
    roles = dataclasses.replace(_roles(flags, start), categorical=(), text=None, classes=task.classes)
    roles = dataclasses.replace(roles, time=(), optional=("weight", "entity", "drop"))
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
        for role in ("target", "weight", "group", "offset", "entity")
    }
    return Roles(
        **special,
        time=as_list(flags.valid_by or recorded.get("time")),
        categorical=flags.categorical,
        text=flags.text or None,
        drop=flags.drop,
        drop_unlabelled=flags.drop_unlabelled,
        needs_target=True,
    )
