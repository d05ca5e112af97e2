"""The training data column by column, as coordinate descent reads it.

Categories become one-hot columns. A column that is mostly zeros keeps only its other entries, whichever
form the input had, so sparse and dense copies of the same data give the same model. Values are centred
(unless that would fill the zeros) and scaled before they are rounded to float32.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.errors import DataError
from boostgate.learning import Problem
from boostgate.linear.weights import LinearWeights, category_column, column_starts_of, finite_value
from boostgate.runtime.jit import bare_kernel, inline, read_only
from boostgate.runtime.threads import run_blocks

_SPARSE_SHARE = 0.25  # of entries that aren't 0. Above it, reading the whole column is quicker
_TILE_ROWS = 64  # so many rows stay in cache while their features are visited
_BLOCK_CELLS = 1 << 23  # in one call of a kernel, so that Ctrl-C is seen soon
_COUNT, _SUM, _LOW, _HIGH, _UNKNOWN = range(5)  # per column; _UNKNOWN is the weight of non-finite entries


class LinearColumns(NamedTuple):
    starts: np.ndarray  # int64 (columns + 1,) into `rows` and `values`; empty for a dense column
    rows: np.ndarray  # uint32
    values: np.ndarray  # float32
    slots: np.ndarray  # int64 (columns,) the row of `dense`, or -1
    dense: np.ndarray  # float32 (dense columns, rows)
    centres: np.ndarray
    scales: np.ndarray  # a stored value is (x − centre) / scale; inf for a constant column


@inline
def _note(statistics: np.ndarray, column: int, value: float, weight: float) -> None:
    statistics[column, _COUNT] += 1
    if abs(value) < np.inf:
        statistics[column, _SUM] += weight * value
        statistics[column, _LOW] = min(statistics[column, _LOW], value)
        statistics[column, _HIGH] = max(statistics[column, _HIGH], value)
    else:
        statistics[column, _UNKNOWN] += weight


@inline
def _place(columns: tuple[np.ndarray, ...], ends: np.ndarray, row: int, column: int, value: float) -> None:
    _, rows, values, slots, dense, centres, scales = columns
    stored = (value - centres[column]) / scales[column]
    if slots[column] >= 0:
        dense[slots[column], row] = stored
    else:
        rows[ends[column]], values[ends[column]] = row, stored
        ends[column] += 1


@bare_kernel
def _visit_dense(
    flat: np.ndarray,
    row_step: int,
    feature_step: int,
    first: int,
    last: int,
    model: tuple[np.ndarray, ...],
    weights: np.ndarray,
    statistics: np.ndarray,
    columns: tuple[np.ndarray, ...],
    ends: np.ndarray,
) -> None:
    """Note every entry that is not 0 or, once there are `ends` to write at, place it."""
    _, _, column_starts, categorical, fills, extremes = model
    for start in range(first, last, _TILE_ROWS):
        for feature in range(len(fills)):
            for row in range(start, min(start + _TILE_ROWS, last)):
                column = column_starts[feature]
                value: float = np.float64(flat[row * row_step + feature * feature_step])
                if categorical[feature]:
                    column, value = category_column(value, feature, column_starts), 1.0
                if value == 0 or column < 0:
                    continue
                if len(ends):
                    _place(columns, ends, row, column, finite_value(value, feature, fills, extremes))
                else:
                    _note(statistics, column, value, weights[row])


@bare_kernel
def _visit_sparse(
    row_starts: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    first: int,
    last: int,
    model: tuple[np.ndarray, ...],
    weights: np.ndarray,
    statistics: np.ndarray,
    columns: tuple[np.ndarray, ...],
    ends: np.ndarray,
) -> None:
    fills, extremes = model[4], model[5]
    for row in range(first, last):
        for entry in range(row_starts[row], row_starts[row + 1]):
            column, value = features[entry], values[entry]
            if value == 0:
                continue
            if len(ends):
                _place(columns, ends, row, column, finite_value(value, column, fills, extremes))
            else:
                _note(statistics, column, value, weights[row])


def read_columns(problem: Problem, start: LinearWeights | None) -> tuple[LinearColumns, LinearWeights]:
    """The columns, and the weights to begin with: `start`, or zeros that know the data's means."""
    matrix = problem.train.matrix
    n_rows = matrix.shape[0]
    weights = read_only(np.ones(n_rows) if problem.weights is None else problem.weights)
    model = start or _zero_weights(problem, np.zeros((3, column_starts_of(problem.n_categories)[-1])))
    statistics = np.tile([0, 0, np.inf, -np.inf, 0], (len(model.means), 1))
    nothing = _allocate(np.zeros(0), 0, np.zeros((3, 0)))
    _visit(matrix, model, weights, statistics, nothing, np.zeros(0, np.int64))
    summary = _summarise(statistics, weights)
    if not np.isfinite(summary).all() or not np.isfinite(summary[2] - summary[1]).all():
        raise DataError("A feature is too large for a linear model: its sum overflows. Rescale it.")
    model = start or _zero_weights(problem, summary)
    if start is not None:  # its stand-ins for NaN and ±inf may lie outside this data's range
        unknown = np.flatnonzero(statistics[:, _UNKNOWN] > 0)
        features = np.searchsorted(start.column_starts, unknown, side="right") - 1
        summary[1, unknown] = np.minimum(summary[1, unknown], start.extremes[features, 0])
        summary[2, unknown] = np.maximum(summary[2, unknown], start.extremes[features, 1])
    columns = _allocate(statistics[:, _COUNT], n_rows, summary)
    if len(model.means):
        _visit(matrix, model, weights, statistics, columns, columns.starts[:-1].copy())
    return columns, model


def _visit(
    matrix: Matrix,
    model: LinearWeights,
    weights: np.ndarray,
    statistics: np.ndarray,
    columns: LinearColumns,
    ends: np.ndarray,
) -> None:
    if isinstance(matrix, DenseMatrix):
        visit, source = _visit_dense, matrix.flat()
    else:
        visit, source = _visit_sparse, (matrix.row_starts, matrix.features, matrix.values)  # type: ignore[assignment]
    rest = model.kernel_arrays, weights, statistics, tuple(columns), ends
    block = max(1, _BLOCK_CELLS * len(weights) // max(1, matrix.values.size))
    run_blocks(lambda *rows: visit(*source, *rows, *rest), len(weights), block, 1)


def _summarise(statistics: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each column's mean, least and greatest finite value, with shape (3, columns)."""
    count, total, low, high, unknown = statistics.T
    has_zero = (count < len(weights)) | (low > high)
    low, high = np.where(has_zero, np.minimum(low, 0), low), np.where(has_zero, np.maximum(high, 0), high)
    mean = total / np.maximum(weights.sum() - unknown, weights.min())
    return np.stack([np.where(np.isfinite(mean), np.clip(mean, low, high), np.nan), low, high])


def _zero_weights(problem: Problem, summary: np.ndarray) -> LinearWeights:
    starts, numeric = column_starts_of(problem.n_categories), problem.n_categories < 0
    per_feature = np.zeros((3, len(numeric)))
    per_feature[:, numeric] = summary[:, starts[:-1][numeric]]
    zeros = np.zeros((problem.objective.n_outputs, starts[-1]))
    bias = np.zeros(len(zeros))
    return LinearWeights(zeros, bias, starts, ~numeric, per_feature[0], summary[0], per_feature[1:].T, 0)


def _allocate(counts: np.ndarray, n_rows: int, summary: np.ndarray) -> LinearColumns:
    mean, low, high = summary
    is_dense = counts > _SPARSE_SHARE * n_rows
    centres, scales = np.where(is_dense, mean, 0.0), np.where(high > low, high - low, np.inf)
    starts = np.concatenate(([0], np.cumsum(np.where(is_dense, 0, counts).astype(np.int64))))
    dense = np.empty((is_dense.sum(), n_rows), np.float32)
    dense[:] = (-centres / scales)[is_dense, None]
    slots = np.where(is_dense, np.cumsum(is_dense) - 1, -1)
    rows, values = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32)
    return LinearColumns(starts, rows, values, slots, dense, centres, scales)
