"""Exact weighted quantiles of values that are spread over shards.

Each round trip divides the range that holds a quantile into buckets, and keeps one. Only the buckets' total
weights and extremes travel. Weights are integers, so no order of adding them matters.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from boostgate.distributed.calls import Shards
from boostgate.runtime.jit import bare_kernel

_WEIGHT, _LEAST, _GREATEST = range(3)
_LOWEST, _HIGHEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max
_BUCKETS_PER_TRIP = 1 << 15


def _reordered(bits: np.ndarray) -> np.ndarray:
    """Turns the bits of floats into integers of the same order, and back."""
    return bits ^ (bits >> 63 & _HIGHEST)


class Candidates:
    """One shard's values, in a segment for each quantile. Those that are ruled out are dropped."""

    def __init__(self, values: np.ndarray, weights: np.ndarray, sizes: np.ndarray) -> None:
        self._keys, self._weights = _reordered((values + 0.0).view(np.int64)), weights
        self._bounds = np.column_stack((np.cumsum(sizes) - sizes, np.cumsum(sizes)))

    def tally(self, ranges: np.ndarray, n_buckets: int) -> np.ndarray:
        """`ranges` has a row (segment, lowest key, highest key) for each quantile that is still sought."""
        tallies = np.empty((3, len(ranges), n_buckets), np.int64)
        tallies[_WEIGHT], tallies[_LEAST], tallies[_GREATEST] = 0, _HIGHEST, _LOWEST
        _tally(self._keys, self._weights, self._bounds, ranges.copy(), tallies)
        return tallies


@bare_kernel
def _tally(
    keys: np.ndarray, weights: np.ndarray, bounds: np.ndarray, ranges: np.ndarray, tallies: np.ndarray
) -> None:
    for at in range(len(ranges)):
        segment, low, high = ranges[at, 0], ranges[at, 1], ranges[at, 2]
        shift = np.uint64(0)
        while (np.uint64(high) - np.uint64(low)) >> shift >= np.uint64(tallies.shape[2]):
            shift += np.uint64(1)
        kept = bounds[segment, 0]
        for i in range(bounds[segment, 0], bounds[segment, 1]):
            key, weight = keys[i], weights[i]
            if low <= key <= high:
                bucket = (np.uint64(key) - np.uint64(low)) >> shift
                tallies[_WEIGHT, at, bucket] += weight
                tallies[_LEAST, at, bucket] = min(tallies[_LEAST, at, bucket], key)
                tallies[_GREATEST, at, bucket] = max(tallies[_GREATEST, at, bucket], key)
                keys[kept], weights[kept] = key, weight
                kept += 1
        bounds[segment, 1] = kept


def _merge_tallies(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    for field, join in ((_WEIGHT, np.add), (_LEAST, np.minimum), (_GREATEST, np.maximum)):
        join(ours[field], theirs[field], out=ours[field])
    return ours


class Quantiles(NamedTuple):
    values: np.ndarray  # the least value with the level's share of the weight at or below it; 0 without rows
    following: np.ndarray  # the next greater value where that share is met exactly, or else NaN


def find_quantiles(shards: Shards, levels: np.ndarray) -> Quantiles:
    """`levels` has an entry for each segment of the shards' current `candidates`."""
    ranges = np.column_stack(np.broadcast_arrays(np.arange(len(levels)), _LOWEST, _HIGHEST))
    found, following = np.zeros(len(levels), np.int64), np.full(len(levels), _HIGHEST)
    missing = None  # the weight that each quantile still needs from its range
    while len(ranges):
        n_buckets = min(max(_BUCKETS_PER_TRIP // len(ranges), 16), 256)
        weights, least, greatest = shards.ask("candidates.tally", ranges, n_buckets, merge=_merge_tallies)
        segments, rows, reached = ranges[:, 0], np.arange(len(ranges)), weights.cumsum(axis=1)
        if missing is None:
            missing = levels * reached[:, -1]
        bucket = (reached >= missing[segments, None]).argmax(axis=1)
        later = np.where(np.arange(n_buckets) > bucket[:, None], least, _HIGHEST).min(axis=1)
        following[segments] = np.minimum(following[segments], later)
        low, high = least[rows, bucket], greatest[rows, bucket]
        found[segments] = np.where(low <= high, low, 0)
        following[segments[(low >= high) & (reached[rows, bucket] > missing[segments])]] = _HIGHEST
        missing[segments] -= (reached - weights)[rows, bucket]
        ranges = np.column_stack((segments, low, high))[low < high]
    return Quantiles(_reordered(found).view(np.float64), _reordered(following).view(np.float64))
