"""Making the record of training rows, in one pass over rows that may be in a file or on Dask's workers."""

from __future__ import annotations

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np

from boostgate.data.dataset import Dataset
from boostgate.data.drift import SAMPLED_ROWS, Profile, Sample
from boostgate.data.matrix import DenseMatrix
from boostgate.data.row_hashes import RowHashes, row_hashes
from boostgate.data.schema import Schema
from boostgate.data.splits import drawn
from boostgate.data.training_record import CountSketch, TrainingRecord
from boostgate.errors import ParameterError
from boostgate.model.core import ModelCore
from boostgate.objectives.targets import Targets
from boostgate.runtime.hashing import make_key
from boostgate.training.rows import Blocks, NumberedRows

_MOST_FLAG_VALUES = 3  # yes, no and unknown
_MOST_SAMPLED_VALUES = 1 << 22


@dataclass(frozen=True)
class RecordDraft:
    """All of the record that doesn't depend on the trees."""

    sketch: CountSketch
    sample: Sample | None  # sparse rows have none
    earlier: TrainingRecord | None = None  # of the model that a warm start goes on from

    def added_to(self, core: ModelCore) -> ModelCore:
        profile = (
            Profile() if self.sample is None else self.sample.profile(core.schema, core.importances("gain"))
        )
        return core.replace(training_record=TrainingRecord((self.sketch,), profile).after(self.earlier))


def flag_columns(schema: Schema) -> list[int]:
    return np.flatnonzero((schema.n_categories > 0) & (schema.n_categories <= _MOST_FLAG_VALUES)).tolist()


def draft_record(schema: Schema, n_threads: int, blocks: Blocks) -> RecordDraft:
    """`schema` has encoded the rows, and still has their rare categories."""
    flags = flag_columns(schema)
    share = min(SAMPLED_ROWS, _MOST_SAMPLED_VALUES / len(schema)) / blocks.n_rows
    parts = blocks.map(functools.partial(_hashed, schema, frozenset(flags), share, n_threads))
    hashes = RowHashes(*(np.concatenate(each) for each in zip(*(own for own, _ in parts), strict=True)))
    sampled = [rows for _, rows in parts if rows is not None]
    sample = Sample(NumberedRows.joined(sampled).matrix.values, schema) if sampled else None
    return RecordDraft(
        CountSketch.of(hashes, flags, 0.0 if sample is None else sample.chance_equal()), sample
    )


def _hashed(
    schema: Schema, flags: frozenset[int], share: float, n_threads: int, rows: NumberedRows
) -> tuple[RowHashes, NumberedRows | None]:
    hashes = row_hashes(rows.matrix, schema, flags, n_threads)
    if not isinstance(rows.matrix, DenseMatrix):
        return hashes, None
    without_texts = dataclasses.replace(rows, matrix=DenseMatrix(rows.matrix.values))
    return hashes, without_texts.where(drawn(rows.row_numbers, share, make_key("profile")))


def with_record_of(core: ModelCore, data: Dataset) -> ModelCore:
    """For a model that has no record, such as an imported one, from the rows that it was trained on."""
    if not isinstance(data, Dataset):
        raise ParameterError(f"training_data is a {type(data).__name__}. Give the Dataset of training.")
    if core.training_record is not None:
        return core
    schema = core.schema.extended(data.schema)
    matrix = schema.encode(data)
    no_targets = Targets(np.empty((data.n_rows, 0)))
    return draft_record(
        schema, 1, Blocks.of(NumberedRows(matrix, no_targets, np.arange(data.n_rows)))
    ).added_to(core)
