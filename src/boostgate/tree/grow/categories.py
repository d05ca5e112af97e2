"""Puts a node's categories in order, so that they can be searched like numbers, and prices that freedom."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from boostgate.runtime.intrinsics import add_to_cell, bits_of, float64_from_bits
from boostgate.runtime.jit import inline, inner
from boostgate.tree.grow.fixed_point import hessian_of, to_float

N_BUCKETS = 256
_FEW_CATEGORIES = 24  # so many are ranked exactly
# The rows of a thread's scratch array for searching one feature.
SCRATCH_ROWS = 6
RUNNING_GRADIENTS, RUNNING_HESSIANS, NOISE_GAINS, BUCKET_OF_BIN, BUCKET_CELLS, CATEGORY_COUNTS = range(6)
# At the root, a category's own effect can be overfitted only once. Every deeper node brings fresh noise.
_ROOT_DISCOUNT = 0.8


@inner
def sort_into_buckets(cells: np.ndarray, node: Any, settings: Any, scale: Any, scratch: np.ndarray) -> int:
    """Rank categories by their mean gradient, shrunk towards the node's. Returns the number of buckets.

    Fills three rows of `scratch`; CATEGORY_COUNTS gets how many categories with rows lie up to each bucket.
    A category without rows lands where the node's mean does.
    """
    n_bins, count_bits = len(cells) >> 1, scale.count_bits & 63
    places, buckets, counts = scratch[BUCKET_OF_BIN], scratch[BUCKET_CELLS], scratch[CATEGORY_COUNTS]
    ratios = buckets.view(np.float64)
    mean = node.gradient / max(node.hessian_count >> count_bits, 1)
    prior = settings.category_smoothing * scale.mean_hessian * scale.per_hessian + 1
    lowest = highest = 0
    for i in range(n_bins):
        hessian = hessian_of(cells[2 * i + 1], count_bits)
        ratios[i] = ratio = (to_float(cells[2 * i]) - mean * hessian) / (hessian + prior)
        # Positive floats compare like their bits, and integer maxima vectorise.
        lowest, highest = max(lowest, bits_of(-ratio)), max(highest, bits_of(ratio))

    if n_bins <= _FEW_CATEGORIES:
        n_buckets = n_bins
        for i in range(n_bins):
            rank = 0
            for other in range(n_bins):
                rank += ratios[other] < ratios[i]
            places[i] = rank
    else:  # equal steps between the extremes need no sort
        n_buckets = min(N_BUCKETS, 4 * n_bins)
        start, span = -float64_from_bits(lowest), float64_from_bits(lowest) + float64_from_bits(highest)
        per_bucket = (n_buckets - 1) / span if span > 1e-300 else 0.0
        for i in range(n_bins):
            places[i] = np.int32((ratios[i] - start) * per_bucket + 0.5)

    for i in range(n_buckets):
        buckets[2 * i] = buckets[2 * i + 1] = counts[i] = 0
    for i in range(n_bins):
        place = np.uint64(places[i])
        add_to_cell(buckets, places[i], (cells[2 * i], cells[2 * i + 1]))
        counts[place] += cells[2 * i + 1] != 0
    seen = 0
    for i in range(n_buckets):
        seen += counts[i]
        counts[i] = seen
    return n_buckets


@inline
def noise_gains(category_counts: np.ndarray, out: np.ndarray) -> None:
    """What a split after each bucket may gain from noise, as the same gradients set the order and judge it.

    It follows the entropy of the choice, so a few outstanding categories cost far less than half of all.
    """
    n_categories = to_float(max(category_counts[-1], 1))
    factor, most = 4 / (n_categories * n_categories), max(n_categories - 2, 0.0)
    for i in range(len(category_counts)):
        n_left = to_float(category_counts[i])
        balance = math.sqrt(factor * n_left * (n_categories - n_left))
        out[i] = most * balance * math.sqrt(balance)


@inline
def category_price(node: Any, settings: Any, scale: Any) -> float:
    return settings.category_penalty * scale.noise_gain * (1 - _ROOT_DISCOUNT * node.count / settings.n_rows)
