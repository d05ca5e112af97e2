"""Columns of labels or outputs: a summary of their values, and their coding as matrices for the metrics."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.labels import numeric_labels
from boostgate.data.limits import MAX_CLASSES
from boostgate.data.values import Lookup, plain
from boostgate.predictions import PredictionKind
from boostgate.replay.columns import levels_of, to_matrix, width_of

Coder = Callable[[pa.Array], np.ndarray]

_IMPOSSIBLE_MARGIN = -1e300


@dataclass
class ValueSummary:
    """Values that are not finite are passed over."""

    n_rows: int = 0
    width: int = 1
    is_float: bool = False
    is_text: bool = False
    low: float = np.inf
    high: float = -np.inf
    worst_sum: float = 0.0  # the furthest that a row's sum is from 1
    values: set[Any] = field(default_factory=set)  # all of them, unless there are too many for classes

    def add(self, column: pa.Array) -> None:
        self.n_rows += len(column)
        self.width = width_of(column.type)
        self.is_float = pa.types.is_floating(column.type) or self.width > 1
        if self.is_float:
            matrix = to_matrix(column).astype(np.float64, copy=False)
            if not (finite := np.isfinite(matrix)).all():
                matrix = matrix[finite.all(axis=1)]
            self.low, self.high = float(matrix.min(initial=self.low)), float(matrix.max(initial=self.high))
            if self.width > 1:
                self.worst_sum = float(np.abs(matrix.sum(axis=1) - 1).max(initial=self.worst_sum))
            column = pa.array(matrix.ravel())
        if self.is_few:
            self.values.update(map(plain, pc.unique(column)[: MAX_CLASSES + 1].to_pylist()))
            self.is_text = any(isinstance(value, str) for value in self.values)

    @property
    def is_few(self) -> bool:
        return len(self.values) <= MAX_CLASSES

    @property
    def is_discrete(self) -> bool:
        return self.is_few and not any(isinstance(value, float) for value in self.values)

    @property
    def sums_to_one(self) -> bool:
        return self.worst_sum <= 0.01

    @property
    def is_unit(self) -> bool:
        return self.is_float and self.low >= -1e-6 and self.high <= 1 + 1e-6


def number_coder(column: pa.Array) -> np.ndarray:
    return numeric_labels(to_matrix(column))


def signed_time_coder(column: pa.Array) -> np.ndarray:
    """Time and event, from XGBoost's one column, in which a censored time is negative."""
    times = number_coder(column)
    return np.hstack([np.abs(times), times > 0])


def class_coder(classes: Sequence[Any], folds: bool = False) -> Coder:
    """Labels as class indices. One that no class has gets the next index, and one that is not finite NaN."""
    lookup = Lookup(classes, folds)

    def index(label: Any) -> float:
        if isinstance(label, float) and not np.isfinite(label):
            return np.nan
        found = lookup.find(plain(label))
        return len(classes) if found is None else found

    def encode(column: pa.Array) -> np.ndarray:
        codes, levels = levels_of(column)
        return np.array([index(label) for label in levels], np.float64)[codes, None]

    return encode


def reordering_coder(order: Sequence[int]) -> Coder:
    return lambda column: number_coder(column)[:, order]


def index_coder(places: np.ndarray) -> Coder:
    """From a model's class indices to the run's. `places` holds the run's index of each of its classes."""

    def encode(column: pa.Array) -> np.ndarray:
        matrix = to_matrix(column)
        finite = np.isfinite(matrix)
        return np.where(finite, places[np.where(finite, matrix, 0).astype(np.int64)], np.nan)

    return encode


def column_coder(places: np.ndarray, n_classes: int, kind: PredictionKind, is_binary: bool) -> Coder:
    """From a model's order of columns to the run's. A binary task keeps only the positive class."""
    is_probability = kind is PredictionKind.PROBABILITY

    def encode(column: pa.Array) -> np.ndarray:
        matrix = to_matrix(column)
        if is_binary and matrix.shape[1] == 1:
            return matrix if places[-1] == 1 else is_probability - matrix
        arranged = np.full((len(matrix), n_classes), 0.0 if is_probability else _IMPOSSIBLE_MARGIN)
        arranged[:, places] = matrix
        arranged[~np.isfinite(matrix).all(axis=1)] = np.nan
        if not is_binary:
            return arranged
        return arranged[:, 1:] if is_probability else np.diff(arranged)

    return encode
