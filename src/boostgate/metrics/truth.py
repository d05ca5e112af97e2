"""Targets, weights and groups, checked and laid out for the kernels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from boostgate.errors import DataError


def frozen(array: np.ndarray) -> np.ndarray:
    """A contiguous, read-only float64 view, so that each kernel has one signature."""
    view = np.ascontiguousarray(array, np.float64)
    view = view.view() if view.flags.aligned else view.copy()
    view.setflags(write=False)
    return view


NO_WEIGHTS = frozen(np.empty(0))


@dataclass(eq=False)
class Truth:
    """What predictions are scored against. Rows of weight 0 are already gone."""

    columns: np.ndarray  # (target columns, rows)
    weights: np.ndarray  # empty when every row weighs 1
    groups: np.ndarray | None
    kept: np.ndarray | None  # the caller's rows that remain, or None for all
    n_given: int
    origin: np.ndarray  # a typical target of each column, subtracted before squaring
    first_row: int = 0  # the number by which errors call the caller's first row
    layout: Any = None  # what the metric has worked out from the above, to use again

    @property
    def n_rows(self) -> int:
        return self.columns.shape[1]

    @property
    def n_targets(self) -> int:
        return self.columns.shape[0]

    @cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum()) if len(self.weights) else float(self.n_rows)

    @cached_property
    def highest(self) -> float:
        return float(self.columns.max(initial=0))

    @cached_property
    def is_whole(self) -> bool:
        return bool((self.columns == np.floor(self.columns)).all())

    @cached_property
    def classes(self) -> np.ndarray:
        return self.columns[0].astype(np.int64)

    def row_weights(self) -> np.ndarray:
        return self.weights if len(self.weights) else np.ones(self.n_rows)

    def require(self, valid: np.ndarray, metric: str, needed: str) -> None:
        """Refuse the targets unless `valid`, which has their shape, is true throughout."""
        if valid.all():
            return
        row = int(np.argmin(valid.all(axis=0)))
        value = self.columns[np.argmin(valid[:, row]), row]
        row = self.first_row + (row if self.kept is None else int(self.kept[row]))
        raise DataError(f"Metric {metric!r} needs targets that are {needed}, but row {row} has {value:g}.")


def read_truth(metric: str, targets: Any, weights: Any = None, groups: Any = None) -> Truth:
    """Check the caller's arrays."""
    matrix = as_numbers(targets, f"The targets of metric {metric!r}")
    if matrix.ndim not in (1, 2) or 0 in matrix.shape[1:]:
        raise DataError(f"Targets need shape (rows,) or (rows, outputs), not {matrix.shape}.")
    columns = matrix[None] if matrix.ndim == 1 else matrix.T
    n_rows = len(matrix)
    if groups is not None:
        groups = _one_per_row(np.asarray(groups), n_rows, "Groups")
    kept = None
    if weights is not None:
        weights = _checked_weights(weights, n_rows)
        if not weights.all():
            kept = np.flatnonzero(weights)
            columns, weights = columns[:, kept], weights[kept]
            groups = None if groups is None else groups[kept]
    origin = columns[:, 0].copy() if columns.shape[1] else np.zeros(len(columns))
    truth = Truth(
        frozen(columns), NO_WEIGHTS if weights is None else frozen(weights), groups, kept, n_rows, origin
    )
    truth.require(np.isfinite(columns), metric, "finite")
    return truth


def as_numbers(values: Any, what: str) -> np.ndarray:
    """Float64 values. Text is refused even where it would parse."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "biufO":
            return array.astype(np.float64, copy=False)
    except (TypeError, ValueError):
        pass
    raise DataError(
        f"{what} must be numbers. Encode class labels as 0 and 1, or as indices into model.classes."
    )


def _one_per_row(values: np.ndarray, n_rows: int, what: str) -> np.ndarray:
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise DataError(f"{what} have shape {values.shape}, for {n_rows} targets. Give one per row.")
    return values.reshape(n_rows)


def _checked_weights(weights: Any, n_rows: int) -> np.ndarray:
    weights = _one_per_row(as_numbers(weights, "Weights"), n_rows, "Weights")
    valid = (weights >= 0) & (weights < np.inf)
    if not valid.all():
        row = int(np.argmin(valid))
        raise DataError(f"Row {row}: weight {weights[row]} is negative or not finite. Use 0 to ignore a row.")
    return weights
