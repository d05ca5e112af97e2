"""Encoded features, as the kernels read them.

Every value is a float. A category is its position among the feature's sorted categories. NaN is missing.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from boostgate.data.columns import Levels
from boostgate.data.limits import MAX_DENSIFIED_CELLS
from boostgate.errors import DataError


@dataclass(frozen=True)
class DenseMatrix:
    """A float32 or float64 array of shape (rows, features), in C or Fortran order. Maybe the user's own."""

    values: np.ndarray
    # By feature, the text of values that have no code. It tells them from missing ones, and has their words.
    unseen: Mapping[int, Levels] = field(default_factory=dict)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"unseen": {}} | state)

    @classmethod
    def stacked(cls, parts: Sequence[DenseMatrix]) -> DenseMatrix:
        unseen = {
            at: Levels.joined([p.unseen.get(at, Levels(np.full(p.shape[0], -1), ())) for p in parts])
            for at in {at for part in parts for at in part.unseen}
        }
        return DenseMatrix(np.concatenate([part.values for part in parts]), unseen)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def flat(self) -> tuple[np.ndarray, int, int]:
        """A read-only 1-D view, with the steps to the next row and feature: one signature for both orders."""
        n_rows, n_features = self.shape
        by_row = self.values.flags.c_contiguous or not self.values.flags.f_contiguous
        flat = self.values.ravel("C" if by_row else "F")
        flat.flags.writeable = False
        return (flat, n_features, 1) if by_row else (flat, 1, n_rows)

    def take(self, rows: np.ndarray) -> DenseMatrix:
        if self.values.flags.f_contiguous:
            return DenseMatrix(self.values.T.take(rows, axis=1).T, self.unseen_of(rows))
        return DenseMatrix(self.values.take(rows, axis=0), self.unseen_of(rows))

    def blocks(self, n_rows: int) -> Iterator[tuple[slice, DenseMatrix]]:
        """Views of at most so many rows, each with its place. There is always one."""
        for start in range(0, self.shape[0] or 1, n_rows):
            rows = slice(start, min(start + n_rows, self.shape[0]))
            yield rows, DenseMatrix(self.values[rows], self.unseen_of(rows))

    def unseen_of(self, rows: np.ndarray | slice) -> dict[int, Levels]:
        return {at: Levels(own.codes[rows], own.levels).trimmed() for at, own in self.unseen.items()}


class RowWithUnseen(np.ndarray):
    """One encoded row, with the text of its values that have no code."""

    unseen: dict[int, str]


@dataclass(frozen=True)
class SparseMatrix:
    """Compressed rows, validated: a row's features rise strictly. An absent entry is a zero."""

    row_starts: np.ndarray  # int64 (rows + 1,)
    features: np.ndarray  # int32
    values: np.ndarray  # float64
    n_features: int

    def __post_init__(self) -> None:
        for name, dtype in (("row_starts", np.int64), ("features", np.int32), ("values", np.float64)):
            view = np.ascontiguousarray(getattr(self, name), dtype).view()
            view.flags.writeable = False
            object.__setattr__(self, name, view)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_starts) - 1, self.n_features

    def take(self, rows: np.ndarray) -> SparseMatrix:
        lengths = self.row_starts[rows + 1] - self.row_starts[rows]
        starts = np.concatenate(([0], np.cumsum(lengths)))
        entries = np.repeat(self.row_starts[rows] - starts[:-1], lengths) + np.arange(starts[-1])
        return SparseMatrix(starts, self.features[entries], self.values[entries], self.n_features)

    def without_zeros(self) -> SparseMatrix:
        return self.filtered(self.values != 0, self.n_features)

    def filtered(self, kept: np.ndarray, n_features: int) -> SparseMatrix:
        """Only the entries that a mask keeps, at another width. The arrays are shared if it keeps all."""
        if kept.all():
            return SparseMatrix(self.row_starts, self.features, self.values, n_features)
        starts = np.concatenate(([0], np.cumsum(kept)))[self.row_starts]
        return SparseMatrix(starts, self.features[kept], self.values[kept], n_features)

    def densified(self) -> DenseMatrix:
        n_rows = self.shape[0]
        if n_rows * self.n_features > MAX_DENSIFIED_CELLS:
            raise DataError(
                f"A sparse matrix of {n_rows:,} x {self.n_features:,} would have to be made dense here, as "
                f"it must for categorical features, and the limit is {MAX_DENSIFIED_CELLS:,} cells."
            )
        dense = np.zeros(self.shape, order="F")
        dense[np.repeat(np.arange(n_rows), np.diff(self.row_starts)), self.features] = self.values
        return DenseMatrix(dense)


Matrix = DenseMatrix | SparseMatrix


def feature_block(matrix: Matrix, features: np.ndarray, start: int, stop: int) -> np.ndarray:
    """float64 (features, rows), C-contiguous. `features` must rise."""
    if isinstance(matrix, DenseMatrix):
        return np.array(matrix.values[start:stop, features].T, np.float64, order="C")
    entries = slice(matrix.row_starts[start], matrix.row_starts[stop])
    rows = np.repeat(np.arange(stop - start), np.diff(matrix.row_starts[start : stop + 1]))
    stored = matrix.features[entries]
    wanted = np.isin(stored, features)
    block = np.zeros((len(features), stop - start))
    block[np.searchsorted(features, stored[wanted]), rows[wanted]] = matrix.values[entries][wanted]
    return block
