"""A metric or a suite's score, measured on saved rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.replay.judge.intervals import Estimate
from boostgate.replay.judge.jackknife import Grouping, picked
from boostgate.replay.judge.means import TermBlock, estimate_means, slopes_of
from boostgate.replay.scores import ROLES, ScoresFile

BLOCK_CELLS = 1 << 20  # of terms at a time, which bounds the memory


class Measure(ABC):
    """What a name in the criteria file stands for, on one run's scores."""

    name: str
    higher_is_better: bool
    record: ScoresFile
    keeps_rows = False  # whether it holds all rows in memory at once
    is_of_rows = True  # any part of the rows has a value of its own, so slices can be judged by it
    is_a_difference = False  # it is 0 for identical models
    detail: str | None = None  # to show beside its value; set by `estimates`

    @abstractmethod
    def estimates(self, grouping: Grouping) -> list[Estimate]:
        """One for each level of the grouping."""

    @abstractmethod
    def source_column(self, role: str) -> str:
        """The saved column that a model's value comes from."""

    def why_undefined(self) -> str:
        """What leaves it without a value, given that every output is finite."""
        return "every row is left out of it"

    def why_blind(self) -> str | None:
        """Why any model would get the same value on these rows, if so. Asked after `estimates`."""
        return self.record.description.blind.get(self.name)

    def models_are_identical(self) -> bool:
        """Whether they agree in a way that two different models would not by chance."""
        return False

    def harms(self, rows: pa.RecordBatch) -> np.ndarray:
        """How much worse the candidate is in each row, for the search for segments. NaN leaves a row out."""
        raise NotImplementedError

    def can_slice_by(self, column: str) -> bool:
        return True


class MeanMeasure(Measure):
    """Declares each row's terms and how their weighted means combine. Intervals and slices follow from that.

    A ratio has two terms. A gap between groups has a value and a count for each group, 0 outside it.
    A measure of both models together reads both in the candidate's terms, and gives zeros for the baseline's.
    """

    other_columns: Sequence[str] = ()  # what it reads besides "row" and the models' source columns
    counts_decisions = False  # the terms count right and wrong decisions, so the value moves in steps
    is_plain_mean = True  # if all terms are then 0 or 1, it gets the interval of a proportion
    usual_tail = 1.0  # the largest term to expect of normal errors, against that of their squares
    block_rows = BLOCK_CELLS  # fewer where a row has many terms

    @abstractmethod
    def terms(self, rows: pa.RecordBatch, role: str) -> np.ndarray:
        """(terms, rows), finite wherever the weight is 0."""

    def weights(self, rows: pa.RecordBatch, role: str) -> np.ndarray:
        """0 leaves a row out."""
        return np.asarray(rows["weight"]) if "weight" in self.other_columns else np.ones(len(rows))

    def combine(self, means: np.ndarray) -> Any:
        """The value, along axis 0. Complex input must work, as that is how it is differentiated."""
        return means[0]

    def estimates(self, grouping: Grouping) -> list[Estimate]:
        blocks = partial(self._blocks, grouping)
        return estimate_means(
            blocks, grouping, self.combine, self.counts_decisions, self.is_plain_mean, self.usual_tail
        )

    def harms(self, rows: pa.RecordBatch) -> np.ndarray:
        weights = np.minimum(*(self.weights(rows, role) for role in ROLES))
        ours, theirs = (self.terms(rows, role) for role in ROLES)
        means = (ours + theirs) @ weights / (2 * weights.sum())
        changes = slopes_of(self.combine, means[:, None])[:, 0] @ (ours - theirs)
        return np.where(weights > 0, changes * weights * (-1 if self.higher_is_better else 1), np.nan)

    def _blocks(self, grouping: Grouping) -> Iterator[TermBlock]:
        roles, first_row = self.record.roles, 0
        chunks = self.record.chunks([*self.other_columns, *map(self.source_column, roles)])
        for chunk, (levels, units) in zip(chunks, grouping.chunks(), strict=False):
            chunk = chunk.append_column("row", pa.array(np.arange(first_row, first_row + len(chunk))))
            first_row += len(chunk)
            for start in range(0, len(chunk), self.block_rows):
                span = slice(start, start + self.block_rows)
                weights = [self.weights(chunk[span], role) for role in roles]
                if any(each.any() for each in weights):
                    terms = [self.terms(chunk[span], role) for role in roles]
                    yield TermBlock(picked(levels, span), picked(units, span), weights, terms)


class SuiteScore(MeanMeasure):
    """The mean of a column. Null rows are left out."""

    def __init__(self, name: str, record: ScoresFile) -> None:
        self.name, self.record, self.higher_is_better = name, record, record.description.scores[name]

    def source_column(self, role: str) -> str:
        return f"{role}_{self.name}"

    def terms(self, rows: pa.RecordBatch, role: str) -> np.ndarray:
        return np.asarray(rows[self.source_column(role)].fill_null(0))[None]

    def weights(self, rows: pa.RecordBatch, role: str) -> np.ndarray:
        return np.asarray(rows[self.source_column(role)].is_valid(), np.float64)
