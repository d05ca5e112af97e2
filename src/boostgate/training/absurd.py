"""Targets that can't be meant, such as 999999 for a price that nobody knew.

Under a smooth loss one such row pulls the base score and every leaf that it falls in, and so spoils the
predictions of all the others. A long tail is another matter, and must keep its weight in the mean. What
tells them apart is a gap: a tail thins out step by step, while an absurd value lies far beyond all the rest.
"""

from __future__ import annotations

import copy

import numpy as np

from boostgate.data.dataset import Dataset
from boostgate.objectives.base import Objective
from boostgate.objectives.registry import is_built_in
from boostgate.objectives.targets import as_columns
from boostgate.predictions import TaskKind

_N_EXTREMES = 16  # of each end
_MIN_ROWS = 50  # fewer don't show what is usual
# More rows than this, and one more in every so many, are a kind of their own, which a feature may explain.
_MOST_ROWS, _ROWS_FOR_ONE_MORE = 3, 10_000
# The gap, in ranges of the other rows. Who names a log link expects a tail as long as that of claims.
_GAP, _GAP_FOR_LOG_LINK = 10, 100


def extreme_labels(labels: np.ndarray) -> np.ndarray | None:
    """The least and the greatest numbers of each column. Those of several parts can be stacked."""
    if labels.dtype.kind not in "iuf":
        return None
    columns = labels.reshape(len(labels), -1)
    if len(columns) > 2 * _N_EXTREMES:
        columns = np.partition(columns, (_N_EXTREMES - 1, -_N_EXTREMES), axis=0)
        columns = np.concatenate((columns[:_N_EXTREMES], columns[-_N_EXTREMES:]))
    return columns.astype(np.float64)


def can_be_spoilt(objective: Objective, has_offsets: bool) -> bool:
    """Quantiles and survival times shrug an outlier off, and a large exposure explains a large count."""
    return (
        is_built_in(objective)
        and objective.task_kind == TaskKind.REGRESSION
        and objective.has_smooth_loss()
        and not objective.label_column_roles()
        and not (has_offsets and objective.predicts_mean_by_log())
    )


def plausible_limits(extremes: np.ndarray | None, n_rows: int, objective: Objective) -> np.ndarray | None:
    """(2, target columns): the least and the greatest target that is not absurd."""
    if extremes is None or n_rows < _MIN_ROWS:
        return None
    gap = _GAP_FOR_LOG_LINK if objective.predicts_mean_by_log() else _GAP
    most = min(_MOST_ROWS + n_rows // _ROWS_FOR_ONE_MORE, _N_EXTREMES - 1)
    return np.array([_column_limits(column, most, gap) for column in np.sort(extremes, axis=0).T]).T


def _column_limits(ordered: np.ndarray, most: int, gap: float) -> tuple[float, float]:
    """The range of the bulk grows by each value that is near enough, from the inside out."""
    if ordered[_N_EXTREMES - 1] == ordered[-_N_EXTREMES]:  # all but a few are equal: those are the signal
        return -np.inf, np.inf
    low, high = ordered[most], ordered[-1 - most]
    outer = [*ordered[:most], *ordered[-most:]]
    for value in sorted(outer, key=lambda value: max(low - value, value - high)):
        if max(low - value, value - high) <= gap * (high - low):
            low, high = min(low, value), max(high, value)
    return low - gap * (high - low), high + gap * (high - low)


def is_absurd(labels: np.ndarray, limits: np.ndarray) -> np.ndarray:
    columns = as_columns(labels)
    return ((columns < limits[0]) | (columns > limits[1])).any(axis=1)


def without_absurd_rows(data: Dataset, limits: np.ndarray) -> Dataset:
    """The same rows, where those have weight 0."""
    assert data.labels is not None
    kept = copy.copy(data)
    kept.weights = ~is_absurd(data.labels, limits) * (1.0 if data.weights is None else data.weights)
    return kept
