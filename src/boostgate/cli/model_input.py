"""A file as the batches that a fitted model takes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa

from boostgate.data.dataset import Dataset, as_list
from boostgate.data.io.opening import open_file
from boostgate.data.io.options import ReadOptions
from boostgate.data.io.table import BATCH_ROWS
from boostgate.data.labels import label_values
from boostgate.data.loading import read_rows
from boostgate.data.messages import about_file, counting_from, warn
from boostgate.data.roles import Roles
from boostgate.errors import DataError, ParameterError
from boostgate.model.model import Model
from boostgate.model.offsets import Exposure, from_exposure
from boostgate.objectives.base import Objective
from boostgate.predictions import PredictionKind
from boostgate.support.parameters import check_number

_BATCH_CELLS = 1 << 23


class InputBatch(NamedTuple):
    dataset: Dataset  # its groups number the queries of the whole file, in order of appearance
    first_row: int
    kept: pa.Table | None
    given: Any  # the features as the file has them, with the categories that the model doesn't know


def recorded_roles(model: Model, wanted: Sequence[str], **given: Any) -> Roles:
    """The roles that flags give, and for the other `wanted` ones the columns of training."""
    if exposure := given.pop("exposure", None):
        if given.get("offset"):
            raise ParameterError("--exposure can't be combined with --offset. Leave one out.")
        require_log_link(model.objective)
        given["offset"] = [Exposure(exposure)]
    columns = model.columns | {"offset": model.core.offset_columns}
    recorded: dict[str, Any] = {role: as_list(columns.get(role)) for role in wanted if not given.get(role)}
    return Roles(
        **(given | recorded),
        optional=[role for role in recorded if role != "target"],
        classes=model.classes,
    )


def require_log_link(objective: Objective) -> None:
    if objective.declared_link() != "exp":
        raise ParameterError(
            f"An exposure multiplies the prediction, which the objective {objective.name!r} doesn't allow. "
            "It is for poisson, tweedie and gamma; --offset adds to any margin."
        )


def check_threshold(model: Model, threshold: float, raw: bool = False) -> None:
    check_number("--threshold", threshold, high=1)
    like = model.core.base_prediction()
    if raw or like.kind is not PredictionKind.PROBABILITY or like.output.shape[1] != 1:
        given = "--raw writes margins" if raw else f"this model's objective is {model.objective.name!r}"
        raise ParameterError(f"--threshold is for the one probability of two classes, and {given}.")


def has_exposure(roles: Roles) -> bool:
    return any(isinstance(name, Exposure) for name in roles.offset)


def batches_for(
    model: Model, path: str, roles: Roles, reading: ReadOptions, n_results: int
) -> Iterator[InputBatch]:
    """`n_results` is how many numbers the caller makes of each row."""
    batch_rows = min(BATCH_ROWS, max(64, _BATCH_CELLS // (len(model.feature_names) + n_results)))
    schema, queries = model.core.schema, dict[Any, int]()
    opened = open_file(path, reading, roles.expected_names(schema), schema.for_reading)
    for rows in read_rows(opened, roles, schema, batch_rows):
        with about_file(opened.path), counting_from(rows.first_row):
            dataset = Dataset.of_rows(rows, schema)
            if has_exposure(roles):
                from_exposure(dataset)
        if dataset.groups is not None:
            ids = (
                rows.special[2]
                if dataset.group_name is None
                else label_values(rows.data[dataset.group_name])[0]
            )
            dataset.groups = np.array(
                [queries.setdefault(query, len(queries)) for query in ids.tolist()], np.int64
            )
        if model.core.has_offset and dataset.offsets is None:
            _refuse_without_offset(opened.path, roles)
        if rows.first_row == 0 and roles.weight and dataset.weights is None:
            warn(f"{opened.path} lacks the weight column {roles.weight[0]!r} of training, so rows weigh 1.")
        yield InputBatch(dataset, rows.first_row, rows.kept, rows.data)


def _refuse_without_offset(path: str, roles: Roles) -> NoReturn:
    role, neutral = ("exposure", 1) if has_exposure(roles) else ("offset", 0)
    column = f"the {role} column {str(roles.offset[0])!r}" if roles.offset else "the offset"
    raise DataError(
        f"{path} lacks {column} that the model was trained with. Add it, or name another with --{role} COL. "
        f"A column of {neutral}s predicts without one."
    )
