"""Chooses each feature's bins from a sample of the rows. Bin 0 is always for missing values."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from boostgate.data.matrix import DenseMatrix, Matrix, SparseMatrix
from boostgate.runtime.hashing import make_key, mark_sample
from boostgate.runtime.jit import bare_kernel
from boostgate.runtime.threads import run_blocks

MAX_BINS = 65_535
_SAMPLE_ROWS = 150_000
_SAMPLE_KEY = make_key("bins")
# Where a feature is nearly constant, bins for its few other values are at most this much finer than usual.
_FINEST_BIN = 32
# A feature with more categories than a byte holds pools those with fewer rows than this in one bin.
_MIN_CATEGORY_ROWS = 4
_RARE_BIN = 1
_FEATURES_PER_TASK = 16


class Binning(NamedTuple):
    n_bins: np.ndarray
    categorical: np.ndarray
    starts: np.ndarray  # (features + 1,) into `table`
    table: np.ndarray  # a numeric feature's cuts, or the bin of each code of a categorical one


def sample_rows(first_row: int, stop_row: int, n_rows: int) -> np.ndarray:
    """Which rows of a range, counted from its start, belong to the sample of all `n_rows`."""
    chosen = np.ones(stop_row - first_row, bool)
    if n_rows > _SAMPLE_ROWS:
        mark_sample(_SAMPLE_KEY, first_row, _SAMPLE_ROWS / n_rows, chosen)
    return np.flatnonzero(chosen)


def find_bins(
    sample: Matrix, n_rows: int, n_categories: np.ndarray, max_bins: int, n_threads: int
) -> Binning:
    """The order of the sample's rows doesn't matter, nor whether it is sparse."""
    n_sampled, n_features = sample.shape
    sparse = by_feature(sample) if isinstance(sample, SparseMatrix) else None
    tables: list[np.ndarray] = [np.zeros(0)] * n_features

    def find(start: int, stop: int) -> None:
        if isinstance(sample, DenseMatrix):
            columns = list(np.array(sample.values[:, start:stop].T, order="C"))
        elif sparse is not None:
            columns = [sparse.values[sparse.starts[f] : sparse.starts[f + 1]] for f in range(start, stop)]
        for feature, values in enumerate(columns, start):
            n_zeros = n_sampled - len(values)
            if n_categories[feature] < 0:
                tables[feature] = _cuts(values, n_zeros, max_bins)
            else:
                tables[feature] = _category_bins(values, n_zeros, n_categories[feature], n_sampled / n_rows)

    run_blocks(find, n_features, min(_FEATURES_PER_TASK, -(-n_features // n_threads)), n_threads)
    categorical = n_categories >= 0
    n_bins = [t.max(initial=0) + 1 if c else len(t) + 2 for t, c in zip(tables, categorical, strict=True)]
    starts = np.cumsum([0, *map(len, tables)])
    return Binning(np.array(n_bins, np.int64), categorical, starts, np.concatenate(tables))


def _category_bins(codes: np.ndarray, n_zeros: int, n_categories: int, sampled_share: float) -> np.ndarray:
    if n_categories < 256:
        return np.arange(1.0, n_categories + 1)
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.int64), minlength=n_categories)
    counts[0] += n_zeros
    commonest = np.argsort(-counts, kind="stable")[: MAX_BINS - _RARE_BIN]
    kept = np.sort(commonest[counts[commonest] >= _MIN_CATEGORY_ROWS * sampled_share])
    bins = np.full(n_categories, float(_RARE_BIN))
    bins[kept] = _RARE_BIN + 1 + np.arange(len(kept))
    return bins


def _cuts(values: np.ndarray, n_zeros: int, max_bins: int) -> np.ndarray:
    values.sort()
    distinct, counts = np.empty(len(values) + 1), np.empty(len(values) + 1, np.int64)
    return distinct[: _choose_cuts(values.astype(np.float64), n_zeros, max_bins, distinct, counts)].copy()


@bare_kernel
def _choose_cuts(
    rising: np.ndarray, n_zeros: int, max_bins: int, distinct: np.ndarray, counts: np.ndarray
) -> int:
    """Bins of equal counts, where a common value has one to itself. The cuts overwrite `distinct`."""
    n = n_rows = 0
    for i in range(len(rising) + 1):
        x = rising[i] if i < len(rising) else np.nan
        if n_zeros and not x < 0:
            distinct[n], counts[n] = 0.0, n_zeros
            n, n_rows, n_zeros = n + 1, n_rows + n_zeros, 0
        if x != x:  # sorted last
            break
        if n == 0 or x != distinct[n - 1]:
            distinct[n], counts[n] = x, 0
            n += 1
        counts[n - 1] += 1
        n_rows += 1

    common = n_rows / max_bins
    free_bins, other_rows = max_bins, n_rows
    for i in range(n):
        if counts[i] >= common:
            free_bins, other_rows = free_bins - 1, other_rows - counts[i]
    n_cuts = filled = 0
    for i in range(n - 1):
        if n > max_bins and counts[i] < common:
            filled += counts[i]
            is_full = filled * free_bins >= other_rows and filled * _FINEST_BIN >= common
            if free_bins <= 1 or not (is_full or counts[i + 1] >= common):
                continue
            free_bins, other_rows = free_bins - 1, other_rows - filled
        if n_cuts < max_bins - 1:
            middle = distinct[i] / 2 + distinct[i + 1] / 2
            distinct[n_cuts] = middle if distinct[i] <= middle < distinct[i + 1] else distinct[i]
            n_cuts, filled = n_cuts + 1, 0
    return n_cuts


class SparseColumns(NamedTuple):
    starts: np.ndarray
    rows: np.ndarray
    values: np.ndarray


def by_feature(matrix: SparseMatrix) -> SparseColumns:
    starts = np.concatenate(([0], np.cumsum(np.bincount(matrix.features, minlength=matrix.n_features))))
    columns = SparseColumns(starts, np.empty(starts[-1], np.uint32), np.empty(starts[-1]))
    _transpose(matrix.row_starts, matrix.features, matrix.values, starts.copy(), columns.rows, columns.values)
    return columns


@bare_kernel
def _transpose(
    row_starts: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    next_entry: np.ndarray,
    rows_out: np.ndarray,
    values_out: np.ndarray,
) -> None:
    for row in range(len(row_starts) - 1):
        for entry in range(row_starts[row], row_starts[row + 1]):
            at = next_entry[features[entry]]
            rows_out[at], values_out[at] = row, values[entry]
            next_entry[features[entry]] = at + 1
