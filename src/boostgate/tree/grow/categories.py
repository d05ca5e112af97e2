"""Puts a node's categories in order, so that they can be searched like numbers, and prices that freedom.

For a convex loss, the best division of categories in two is a cut in their order by mean gradient (Fisher,
1958). Many categories are not sorted but dealt into buckets of equal steps of that mean.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from boostgate.runtime.intrinsics import float64_from_bits, lowest_bit
from boostgate.runtime.jit import inline, inner
from boostgate.runtime.vectors import (
    convert,
    greatest_lane,
    lane_numbers,
    load,
    mask_bits,
    repeat,
    square_root,
    store,
    view_as,
    where,
)
from boostgate.tree.grow.fixed_point import eight_cells, hessians_of
from boostgate.tree.grow.histogram import complete

N_BUCKETS = 256
_FEW_CATEGORIES = 24  # so many are ranked exactly, by comparing each with all
# The rows of a thread's scratch array for searching one feature.
SCRATCH_ROWS = 5
NOISE_GAINS, BUCKET_OF_BIN, BUCKET_CELLS, CATEGORY_COUNTS, _HAS_ROWS = range(SCRATCH_ROWS)


@inline
def _find_ratios(
    cells: np.ndarray, n_bins: int, t: Any, ratios: np.ndarray, has_rows: np.ndarray
) -> tuple[float, float]:
    """How far each category's smoothed mean gradient is from the node's. Returns the least and greatest."""
    mean, prior, count_bits = t.mean_gradient, t.category_prior, t.count_bits & 63
    lowest = highest = repeat(0.0, 8)
    for first in range(0, n_bins, 8):
        gradients, hessian_counts = eight_cells(cells, first)
        hessians, is_own = hessians_of(hessian_counts, count_bits), lane_numbers(np.int64, 8) < n_bins - first
        ratio = where(is_own, (convert(gradients, np.float64) - mean * hessians) / (hessians + prior), 0.0)
        store(ratios, first, ratio)
        has_rows[np.uint64(first >> 3)] = mask_bits(is_own & (hessian_counts != 0))
        lowest, highest = where(ratio < lowest, ratio, lowest), where(ratio > highest, ratio, highest)
    # Positive floats compare like their bits.
    below, above = greatest_lane(view_as(0.0 - lowest, np.int64)), greatest_lane(view_as(highest, np.int64))
    return -float64_from_bits(below), float64_from_bits(above)


@inner
def sort_into_buckets(cells: np.ndarray, n_bins: int, t: Any, scratch: np.ndarray) -> int:
    """Returns the number of buckets, whose running sums and numbers of categories are then in `scratch`.

    A category without rows lands where the node's mean does.
    """
    places, buckets, counts = scratch[BUCKET_OF_BIN], scratch[BUCKET_CELLS], scratch[CATEGORY_COUNTS]
    ratios, has_rows = buckets.view(np.float64), scratch[_HAS_ROWS]
    has_rows[n_bins >> 6] = 0
    lowest, highest = _find_ratios(cells, n_bins, t, ratios, has_rows.view(np.uint8))
    if n_bins <= _FEW_CATEGORIES:
        n_buckets = n_bins
        for first in range(0, n_bins, 8):
            own, ranks = load(ratios, first, 8), repeat(0, 8)
            for other in range(n_bins):
                ranks = where(own > ratios[other], ranks + 1, ranks)
            store(places, first, ranks)
    else:
        n_buckets = min(N_BUCKETS, 4 * n_bins)
        per_bucket = (n_buckets - 1) / (highest - lowest) if highest - lowest > 1e-300 else 0.0
        for first in range(0, n_bins, 8):
            steps = (load(ratios, first, 8) - lowest) * per_bucket + 0.5
            store(places, first, convert(convert(steps, np.int32), np.int64))

    for first in range(0, n_buckets, 8):
        store(buckets, 2 * first, repeat(0, 16))
        store(counts, first, repeat(0, 8))
    # Deep in a tree most categories are empty, and all of those would queue for one bucket.
    for word in range((n_bins + 63) >> 6):
        remaining = has_rows[word]
        while remaining:
            i, remaining = np.uint64(64 * word + lowest_bit(remaining)), remaining & (remaining - 1)
            place = np.uint64(places[i])
            buckets[place + place] += cells[i + i]
            counts[place] += 1
            buckets[place + place + np.uint64(1)] += cells[i + i + np.uint64(1)]
    complete(buckets, buckets[:0], 0, 2 * n_buckets, True)
    return n_buckets


@inner
def find_noise_gains(n_buckets: int, scratch: np.ndarray) -> None:
    """What a split after each bucket may gain from noise, as the same gradients set the order and judge it.

    It follows the entropy of the choice, so a few outstanding categories cost far less than half of all.
    """
    counts, out, seen = scratch[CATEGORY_COUNTS], scratch[NOISE_GAINS].view(np.float64), 0
    for i in range(n_buckets):
        seen += counts[i]
        counts[i] = seen
    n_categories = float(max(seen, 1))
    factor, most = 4 / (n_categories * n_categories), max(n_categories - 2, 0.0)
    for first in range(0, n_buckets, 8):
        n_left = convert(load(counts, first, 8), np.float64)
        balance = square_root(factor * n_left * (n_categories - n_left))
        store(out, first, most * balance * square_root(balance))
