"""Reading the training data that the user names, to compare its rows with the dataset's."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from boostgate.data.columns import is_text
from boostgate.data.dataset import Dataset
from boostgate.data.drift import drift_between
from boostgate.data.feature import Feature, FeatureKind
from boostgate.data.io.files import DataFile
from boostgate.data.io.opening import find_files
from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.data.names import match_columns
from boostgate.data.row_hashes import by_value, row_hashes
from boostgate.data.schema import Schema
from boostgate.errors import DataError
from boostgate.replay.runner.copied_rows import HashedRows, copied_rows
from boostgate.replay.runner.dataset import DatasetLocation, ReplayData, locate, locate_frame, open_data
from boostgate.replay.runner.plan import PlannedModel, ReplayPlan
from boostgate.replay.runner.request import ReplayRequest

_BLOCK_ROWS = 1 << 16


def compare_with_training_data(
    plan: ReplayPlan, request: ReplayRequest, location: DatasetLocation, folder: Path
) -> tuple[np.ndarray, dict[str, float]]:
    """A mask of the dataset's copied rows, and each column's drift. Both are empty without such data."""
    given = location.training if request.training_data is None else request.training_data
    if given is None:
        return np.zeros(0, bool), {}
    names = plain_features(plan, plan.models[0])
    targets = [name for name in plan.suite.hidden if _is_plain(plan.data, name)]
    if isinstance(given, Dataset):
        names = _shared(names, given.feature_names) if given.schema.named else names
        training, target_schema = None, None
    else:
        training = _opened(given, plan, request, folder)
        names = _shared(names, training.schema.names)
        has_targets = targets and _shared(targets, training.schema.names) == targets
        target_schema = _schema_of(plan.data, targets) if has_targets else None
    if not names:
        if request.training_data is None:
            return np.zeros(0, bool), {}
        raise DataError(
            "The training data has none of the candidate's plain columns, so it can't be compared."
        )
    schema = _schema_of(plan.data, names)
    try:
        if training is None:
            then, now = _with_dataset(given, plan.data, schema, targets)  # type: ignore[arg-type]
        else:
            then, now = (_hashed(data, schema, target_schema) for data in (training, plan.data))
    except DataError as error:
        raise DataError(f"The training data can't be compared with the dataset. {error}") from None
    drift = (
        {} if then.sample is None or now.sample is None else drift_between(then.sample, now.sample, schema)
    )
    return copied_rows(then, now), drift


def _with_dataset(
    given: Dataset, data: ReplayData, schema: Schema, targets: Sequence[str]
) -> tuple[HashedRows, HashedRows]:
    matrix = schema.encode(given)
    blocks = (
        [block for _, block in matrix.blocks(_BLOCK_ROWS)] if isinstance(matrix, DenseMatrix) else [matrix]
    )
    if given.labels is None or given.labels.ndim != 1 or len(targets) != 1:
        return HashedRows.of(blocks, given.n_rows, schema, None), _hashed(data, schema, None)
    target_schema = _schema_of(data, targets)
    labels = row_hashes(target_schema.encode(pa.table({targets[0]: given.labels})), target_schema).whole
    return HashedRows.of(blocks, given.n_rows, schema, labels), _hashed(data, schema, target_schema)


def _hashed(data: ReplayData, schema: Schema, target_schema: Schema | None) -> HashedRows:
    def blocks(of: Schema) -> Iterator[Matrix]:
        return map(of.encode, tables_of(data, spelt_as(data, of.names)))

    targets = None
    if target_schema is not None:
        targets = np.concatenate([row_hashes(block, target_schema).whole for block in blocks(target_schema)])
    return HashedRows.of(blocks(schema), data.n_rows, schema, targets)


def _opened(given: object, plan: ReplayPlan, request: ReplayRequest, folder: Path) -> ReplayData:
    folder.mkdir()
    if isinstance(given, DataFile):
        location = DatasetLocation(given.name, find_files(given))
    elif isinstance(given, str | os.PathLike):
        location = locate(given, is_training=True)
    else:
        location = locate_frame(given, folder)
    source = plan.models[0].source
    return open_data(location, folder, source.column_kinds(), request.reading, source.conventions())


def _schema_of(data: ReplayData, names: Sequence[str]) -> Schema:
    """One that encodes these columns by value, whichever table they come from."""
    features = []
    for name in names:
        kind = data.schema.field(name).type
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            features.append(Feature(name, FeatureKind.TIME))
        elif is_text(kind) or pa.types.is_dictionary(kind) or pa.types.is_binary(kind):
            features.append(Feature(name, FeatureKind.CATEGORY))
        else:
            features.append(Feature(name))
    return by_value(Schema(tuple(features)))


def plain_features(plan: ReplayPlan, model: PlannedModel) -> list[str]:
    """The dataset's plain columns that the model sees. Of logged predictions, all that it may have seen."""
    seen = plan.inputs(plan.sample(1), model).schema.names
    if model.source.logged_columns(plan.data.schema):
        logged = {*plan.suite.hidden, *spelt_as(plan.data, model.info.withheld)}
        seen = [name for name in plan.data.schema.names if name not in logged]
    return [name for name in spelt_as(plan.data, seen) if _is_plain(plan.data, name)]


def _is_plain(data: ReplayData, name: str) -> bool:
    return not pa.types.is_nested(data.schema.field(name).type)


def spelt_as(data: ReplayData, wanted: Sequence[str]) -> list[str]:
    """Those that the data has, as it spells them."""
    return [data.schema.names[at] for at in match_columns(wanted, data.schema.names) if at is not None]


def _shared(names: Sequence[str], others: Sequence[str]) -> list[str]:
    return [name for name, at in zip(names, match_columns(names, others), strict=True) if at is not None]


def tables_of(data: ReplayData, names: Sequence[str]) -> Iterator[pa.Table]:
    return (pa.Table.from_batches([batch]) for batch in data.scan(names))
