"""The rows that derived features are fitted to, and the test by which one earns its place."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from boostgate.data.matrix import DenseMatrix
from boostgate.data.schema import Schema
from boostgate.runtime.hashing import make_key, mark_sample

FOLD_BITS = 2
N_FOLDS = 1 << FOLD_BITS
MIN_Z = 3.5  # noise passes about once in 4,000 tries

_MAX_ROWS = 1 << 20
_MAX_VALUES = 1 << 24


def sampled(row_numbers: np.ndarray, n_rows: int, row_width: int) -> np.ndarray:
    """A mask of the rows, given by their rising numbers among all `n_rows`, that belong to the sample."""
    share = min(_MAX_ROWS, _MAX_VALUES / row_width) / n_rows
    return _drawn("derived", row_numbers, share) if share < 1 else np.ones(len(row_numbers), bool)


def _drawn(purpose: str, row_numbers: np.ndarray, share: float) -> np.ndarray:
    if not len(row_numbers):
        return np.zeros(0, bool)
    chosen = np.empty(row_numbers[-1] - row_numbers[0] + 1, bool)
    mark_sample(make_key(purpose), int(row_numbers[0]), share, chosen)
    return chosen[row_numbers - row_numbers[0]]


@dataclass(frozen=True)
class Sample:
    """Sums over these rows never go through BLAS, whose order of adding depends on its threads."""

    schema: Schema
    matrix: DenseMatrix
    row_numbers: np.ndarray  # among all training rows, rising
    signal: np.ndarray  # (outputs, rows): how far each row's target lies above the expected, times its weight
    weights: np.ndarray  # of mean 1
    is_complete: bool  # whether it has all the training rows, and all outputs

    def __len__(self) -> int:
        return len(self.row_numbers)

    @cached_property
    def folds(self) -> np.ndarray:
        return sum(
            _drawn(f"fold {bit}", self.row_numbers, 0.5).astype(int) << bit for bit in range(FOLD_BITS)
        )  # type: ignore[return-value]

    def codes(self, column: int) -> np.ndarray:
        return codes_of(self.matrix.values[:, column])

    def thinned(self, n_rows: int) -> np.ndarray:
        """The positions of about so many rows."""
        return np.flatnonzero(_drawn("thinned", self.row_numbers, n_rows / len(self)))


def codes_of(column: np.ndarray) -> np.ndarray:
    """A categorical column as integers, with -1 for NaN."""
    return np.fmax(column, -1).astype(np.int64)


def sums(groups: np.ndarray, values: np.ndarray, n_groups: int) -> np.ndarray:
    """(outputs, groups), of values (outputs, rows)."""
    return np.array([np.bincount(groups, each, n_groups) for each in values])


def means_of_others(groups: np.ndarray, signal: np.ndarray, weights: np.ndarray, prior: float) -> np.ndarray:
    """(outputs, rows): the mean signal of the other rows of each row's group, shrunk by `prior` rows of 0."""
    totals = np.bincount(groups, weights)
    return (sums(groups, signal, len(totals)).take(groups, axis=1) - signal) / (
        totals[groups] - weights + prior
    )


def tells(values: np.ndarray, signal: np.ndarray) -> bool:
    """Whether numbers that owe nothing to the target go with some output of it, in either direction."""
    centred = values - values.mean()
    return any(abs(z_score(centred, each[None])) > MIN_Z for each in signal)


def z_score(guesses: np.ndarray, signal: np.ndarray) -> float:
    """How surely guesses that were made without each row's own signal agree with it, in standard errors."""
    products = (guesses * signal).sum(axis=0)
    # Any two rows vouch for each other, so every product counts twice.
    return float(products.sum() / np.sqrt(2 * (products * products).sum() + 1e-300))
