"""Chooses each feature's bins from a sample of the rows. Bin 0 is always for missing values.

A split can only fall between bins, so a numeric feature's bins hold about equally many rows, and a common
value gets one to itself. A sample finds such quantiles well enough, but can miss a rare value altogether.
So features with bins to spare are counted in all the rows, which is their *census*.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from boostgate.data.matrix import DenseMatrix, Matrix, SparseMatrix
from boostgate.data.streamed import StreamedMatrix
from boostgate.runtime.hashing import make_key, mark_sample
from boostgate.runtime.jit import bare_kernel
from boostgate.runtime.threads import run_blocks

MAX_BINS = 65_535  # with the one for missing values, they fit in two bytes
_SAMPLE_ROWS = 150_000  # some 600 for each of 255 bins, which fixes a bin's share to about 4%
_SAMPLE_KEY = make_key("bins")
# Where a feature is nearly constant, bins for its few other values are at most this much finer than usual.
_FINEST_BIN = 32
# A feature with more categories than a byte holds pools those with fewer rows than this in one bin.
_MIN_CATEGORY_ROWS, _BYTE_BINS = 2, 256
_RARE_BIN = 1
_FEATURES_PER_TASK = 16  # a cache line of a row of float32
_CENSUS_ROWS = 1 << 16  # so many values are sorted within the cache

T = TypeVar("T")


class ValueCounts(NamedTuple):
    values: np.ndarray  # distinct, rising and never NaN
    counts: np.ndarray


# For some features, the counts of their values in all the rows.
Census = Callable[[np.ndarray], list[ValueCounts]]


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
    sample: Matrix, n_categories: np.ndarray, max_bins: int, n_threads: int, census: Census | None = None
) -> Binning:
    """The order of the sample's rows doesn't matter, nor whether it is sparse.

    `census` is for a sample that is not all the rows. It is asked about the features with bins to spare for
    values that the sample may have missed, and about those whose rare categories are pooled.
    """

    def table_of(feature: int, counted: ValueCounts) -> np.ndarray:
        if n_categories[feature] >= 0:
            return _category_bins(counted, n_categories[feature])
        cuts = np.empty(max_bins)
        return cuts[: _choose_cuts(*counted, max_bins, cuts)].copy()

    def from_sample(feature: int, counted: ValueCounts) -> np.ndarray | None:
        has_few = n_categories[feature] < 0 and len(counted.values) < min(max_bins, _BYTE_BINS)
        return (
            None
            if census and (has_few or n_categories[feature] >= _BYTE_BINS)
            else table_of(feature, counted)
        )

    found = _for_counts(from_sample, sample, np.arange(sample.shape[1]), n_threads)
    unsure = np.flatnonzero([table is None for table in found])
    exact = dict(zip(unsure.tolist(), census(unsure), strict=True)) if census and len(unsure) else {}
    tables = [table_of(at, exact[at]) if table is None else table for at, table in enumerate(found)]
    categorical = n_categories >= 0
    n_bins = [t.max(initial=0) + 1 if c else len(t) + 2 for t, c in zip(tables, categorical, strict=True)]
    starts = np.cumsum([0, *map(len, tables)])
    return Binning(np.array(n_bins, np.int64), categorical, starts, np.concatenate(tables))


def count_values(matrix: Matrix, features: np.ndarray, n_threads: int) -> list[ValueCounts]:
    """The census of these rows."""
    batches = [matrix]
    if isinstance(matrix, StreamedMatrix):
        batches = (batch for _, batch in matrix.batches())  # type: ignore[assignment]
    elif isinstance(matrix, DenseMatrix):  # sorting short pieces is faster, and copies less at a time
        starts = range(0, matrix.shape[0], _CENSUS_ROWS)
        batches = [DenseMatrix(matrix.values[start : start + _CENSUS_ROWS]) for start in starts]
    parts = (_for_counts(_compact, batch, features, n_threads) for batch in batches)
    return functools.reduce(
        merge_counts, parts, [ValueCounts(np.zeros(0), np.zeros(0, np.int64))] * len(features)
    )


def merge_counts(ours: list[ValueCounts], theirs: list[ValueCounts]) -> list[ValueCounts]:
    merged = []
    for pair in zip(ours, theirs, strict=True):
        values, counts = map(np.concatenate, zip(*pair, strict=True))
        distinct, places = np.unique(values, return_inverse=True)
        merged.append(ValueCounts(distinct, np.bincount(places, counts, len(distinct)).astype(np.int64)))
    return merged


def _compact(feature: int, counted: ValueCounts) -> ValueCounts:
    return ValueCounts(counted.values.copy(), counted.counts.copy())


def _for_counts(
    use: Callable[[int, ValueCounts], T], matrix: Matrix, features: np.ndarray, n_threads: int
) -> list[T]:
    """What `use` makes of each of these features' counts, which are too large to keep for all."""
    sparse = by_feature(matrix) if isinstance(matrix, SparseMatrix) else None
    results: dict[int, T] = {}

    def count(start: int, stop: int) -> None:
        own = features[start:stop]
        if isinstance(matrix, DenseMatrix):
            is_run = own[-1] - own[0] == len(own) - 1  # a slice is copied only once
            columns = list(
                np.array(matrix.values[:, slice(own[0], own[-1] + 1) if is_run else own].T, order="C")
            )
        elif sparse is not None:
            columns = [sparse.values[sparse.starts[f] : sparse.starts[f + 1]] for f in own]
        for feature, values in zip(own.tolist(), columns, strict=True):
            values.sort()
            distinct, counts = np.empty(len(values) + 1), np.empty(len(values) + 1, np.int64)
            n = _count_distinct(values.astype(np.float64), matrix.shape[0] - len(values), distinct, counts)
            results[feature] = use(feature, ValueCounts(distinct[:n], counts[:n]))

    run_blocks(count, len(features), min(_FEATURES_PER_TASK, -(-len(features) // n_threads)), n_threads)
    return [results[feature] for feature in features.tolist()]


def _category_bins(counted: ValueCounts, n_categories: int) -> np.ndarray:
    if n_categories < _BYTE_BINS:
        return np.arange(1.0, n_categories + 1)
    commonest = np.argsort(-counted.counts, kind="stable")[: MAX_BINS - _RARE_BIN]
    kept = np.sort(counted.values[commonest[counted.counts[commonest] >= _MIN_CATEGORY_ROWS]]).astype(
        np.int64
    )
    bins = np.full(n_categories, float(_RARE_BIN))
    bins[kept] = _RARE_BIN + 1 + np.arange(len(kept))
    return bins


@bare_kernel
def _count_distinct(rising: np.ndarray, n_zeros: int, distinct: np.ndarray, counts: np.ndarray) -> int:
    """`n_zeros` more zeros are implied."""
    n = 0
    for i in range(len(rising) + 1):
        x = rising[i] if i < len(rising) else np.nan
        if n_zeros and not x < 0:
            distinct[n], counts[n] = 0.0, n_zeros
            n, n_zeros = n + 1, 0
        if x != x:  # sorted last
            break
        if n == 0 or x != distinct[n - 1]:
            distinct[n], counts[n] = x + 0.0, 0
            n += 1
        counts[n - 1] += 1
    return n


@bare_kernel
def _choose_cuts(distinct: np.ndarray, counts: np.ndarray, max_bins: int, cuts: np.ndarray) -> int:
    """Bins of equal counts, where a common value has one to itself."""
    n, n_rows = len(distinct), 0
    for count in counts:
        n_rows += count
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
            cuts[n_cuts] = middle if distinct[i] <= middle < distinct[i + 1] else distinct[i]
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
