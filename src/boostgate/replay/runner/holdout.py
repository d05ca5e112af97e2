"""Whether the dataset is fit to judge: are a model's training rows in it, and is it like them?"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pydantic
from scipy.special import ndtri

from boostgate.data.drift import DRIFTED, sampled
from boostgate.data.frames import as_frame, take_in
from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.data.messages import listed, name_rows
from boostgate.data.row_hashes import RowHashes, by_value, row_hashes
from boostgate.data.schema import Schema
from boostgate.data.training_record import Overlap, TrainingRecord
from boostgate.errors import DataError
from boostgate.replay.outcome import RunInfo
from boostgate.replay.runner.copied_rows import is_beyond_repeats
from boostgate.replay.runner.dataset import DatasetLocation
from boostgate.replay.runner.plan import PlannedModel, ReplayPlan
from boostgate.replay.runner.request import ReplayRequest
from boostgate.replay.runner.training_data import (
    compare_with_training_data,
    plain_features,
    spelt_as,
    tables_of,
)
from boostgate.replay.scores import CANDIDATE
from boostgate.replay.sources.base import ModelTraits
from boostgate.sketch import TrainingSketch

IN_TRAINING = "in_training"  # the column of the saved scores that marks the copied rows
_FALSE_ALARMS = 0.003
_SLACK = (
    0.01  # a share of known rows that is allowed, as the share that repeats explain is itself an estimate
)
_FEWEST_SAMPLED = 3


class Finding(NamedTuple):
    overlap: Overlap
    is_leak: bool
    drift: dict[str, float]  # by column


def check_holdout(
    run: RunInfo,
    plan: ReplayPlan,
    traits: Sequence[ModelTraits],
    request: ReplayRequest,
    location: DatasetLocation,
    scratch: Path,
) -> tuple[RunInfo, dict[str, np.ndarray]]:
    """The run, with what was found among its doubts and warnings, and columns to save with the scores."""
    copied, drift = compare_with_training_data(plan, request, location, scratch / "training")
    if copied.any():
        holder = "The training data" if request.training_data is not None else "training.parquet"
        doubt = (
            f"{holder} holds copies of {copied.sum():,} of the dataset's {len(copied):,} rows "
            f"({name_rows(copied)}), beyond coincidence. That flatters the candidate: judge on rows that it "
            "has not seen. To list them, save the scores (--scores FILE) and take those where "
            f"`{IN_TRAINING}` is true."
        )
        run = run.extended({"copied_rows": int(copied.sum())}, doubts=[doubt])
    for model, own in zip(plan.models, traits, strict=True):
        is_candidate = model.role == CANDIDATE
        try:
            found = (
                _by_sketch(plan, model) if own.training is None else _by_record(plan, model, *own.training)
            )
        except DataError as error:
            if is_candidate and request.training_data is None:
                doubt = f"{model} can't be checked against its training rows: {error} Give --training-data."
                run = run.extended(doubts=[doubt])
            continue
        if found is None:
            continue
        leaks = [_leak_in_words(model, found.overlap)] if found.is_leak else []
        if is_candidate:
            facts = {
                "training_overlap": {key: round(value, 3) for key, value in found.overlap._asdict().items()}
            }
            run, drift = run.extended(facts, doubts=() if copied.any() else leaks), found.drift
        else:  # a flattered baseline only makes a PASS harder
            run = run.extended(warnings=leaks)
    return run.extended(warnings=_drift_warnings(drift)), {IN_TRAINING: copied} if copied.any() else {}


def is_leak(overlap: Overlap, n_tests: int = 1) -> bool:
    """For a record's estimate: significantly more known rows than the training rows' own repeats explain."""
    expected = min(overlap.expected_share, 1)
    allowed = overlap.n_sampled * (overlap.expected_share + _SLACK)
    noise = math.sqrt(overlap.noise**2 + overlap.n_sampled * expected * (1 - expected))
    return overlap.n_known - allowed > -ndtri(_FALSE_ALARMS / n_tests) * noise


def look_up(record: TrainingRecord, schema: Schema, blocks: Iterable[Matrix], n_rows: int) -> Finding:
    """What the record knows of rows that `by_value(schema)` has encoded."""
    encoding, flags = by_value(schema), {sketch.flags or () for sketch in record.sketches}
    parts: dict[tuple[int, ...], list[RowHashes]] = {each: [] for each in flags}
    samples, start = [], 0
    for block in blocks:
        for each in flags:
            parts[each].append(row_hashes(block, encoding, each))
        if record.profile.columns and isinstance(block, DenseMatrix):
            samples.append(sampled(block, start, n_rows))
        start += block.shape[0]
    hashes = {each: RowHashes(*map(np.concatenate, zip(*own, strict=True))) for each, own in parts.items()}
    found = record.find([hashes[sketch.flags or ()] for sketch in record.sketches])
    leaks = [each for each in found if is_leak(each, len(found))]
    drift = record.profile.drift(DenseMatrix.stacked(samples), schema) if samples else {}
    return Finding(max(leaks or found, key=lambda each: each.n_known), bool(leaks), drift)


def _by_record(plan: ReplayPlan, model: PlannedModel, columns: Any, fields: Any, arrays: Any) -> Finding:
    schema, record = Schema.from_json(columns), TrainingRecord.from_stored(fields, arrays)
    record.profile.check(schema)
    given = (
        model.source.fitted_input(plan.inputs(batch, model), first_row, model.layout)
        for batch, first_row in _numbered(plan.data.scan())
    )
    return look_up(record, schema, map(by_value(schema).encode, given), plan.data.n_rows)


def _by_sketch(plan: ReplayPlan, model: PlannedModel) -> Finding | None:
    path = model.source.training_sketch()
    if path is None:
        return None
    try:
        sketch = TrainingSketch.model_validate_json(path.read_bytes())
    except pydantic.ValidationError:
        raise DataError(f"its {path.name} is damaged.") from None
    wanted = [column.name for column in sketch.columns]
    names = spelt_as(plan.data, wanted) if sketch.named else plain_features(plan, model)
    if len(names) != len(wanted):
        raise DataError("it was trained on other columns.")
    frames = (as_frame(take_in(table)) for table in tables_of(plan.data, names))
    overlap, drift = sketch.compare(frames, plan.data.n_rows)
    if overlap.n_sampled < min(_FEWEST_SAMPLED, plan.data.n_rows) and not sketch.is_whole:
        raise DataError("its sketch samples too few of them for so small a dataset.")
    return Finding(overlap, is_beyond_repeats(overlap), drift)


def _leak_in_words(model: PlannedModel, overlap: Overlap) -> str:
    return (
        f"{model} was trained on about {min(overlap.n_known / overlap.n_sampled, 1):.0%} of the dataset's "
        f"rows, where repeats would explain {overlap.expected_share:.0%}. That flatters it: judge on rows "
        "that it has not seen. With --training-data the gate tells which they are."
    )


def _drift_warnings(drift: dict[str, float]) -> list[str]:
    names = sorted((name for name in drift if drift[name] > DRIFTED), key=lambda name: -drift[name])
    if not names:
        return []
    columns = listed([f"{name} ({drift[name]:.2f})" for name in names])
    return [f"These columns have drifted since training, by their population stability index: {columns}."]


def _numbered(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[pa.RecordBatch, int]]:
    first_row = 0
    for batch in batches:
        yield batch, first_row
        first_row += len(batch)
