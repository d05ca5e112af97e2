"""Sets leaves to a quantile of their residuals, for losses whose gradient says nothing about distance.

Each pass divides the range that holds a quantile into buckets, and keeps one. Only the buckets' weights and
extremes leave the rows, so these may lie on several machines. Integer weights add up in any order.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from boostgate.runtime.board import share, thread_count
from boostgate.runtime.intrinsics import bits_of
from boostgate.runtime.jit import bare_kernel, task
from boostgate.tree.grow.partition import RANGE, Routes, rows_of

_LOWEST, _HIGHEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max
_BUCKETS_PER_PASS = 1 << 15  # for all quantiles together: under a megabyte for each worker to send
_WEIGHT, _LEAST, _GREATEST = range(3)  # of a bucket

# A quantile lies from `low` to `high`, and needs the weight `missing` from there. `following` is the next.
_BRACKET = np.dtype([*((name, "i8") for name in ("segment", "low", "high", "following")), ("missing", "f8")])

# Given brackets and a number of buckets, the buckets of all the rows.
Tally = Callable[[np.ndarray, int], np.ndarray]


class Candidates(NamedTuple):
    """The values here, in a segment for each quantile. Those that are ruled out are dropped."""

    keys: np.ndarray  # integers in the order of the values
    weights: np.ndarray
    bounds: np.ndarray  # RANGE (shards, segments)


def _reordered(bits: np.ndarray) -> np.ndarray:
    """Turns the bits of floats into integers of the same order, and back."""
    return bits ^ (bits >> 63 & _HIGHEST)


def as_candidates(values: np.ndarray, weights: np.ndarray, sizes: np.ndarray) -> Candidates:
    bounds = np.zeros((1, len(sizes)), RANGE)
    bounds["start"], bounds["stop"] = np.cumsum(sizes) - sizes, np.cumsum(sizes)
    return Candidates(_reordered((values + 0.0).view(np.int64)), weights, bounds)


def find_quantiles(tally: Tally, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each segment, the least value with its level's share of the weight at or below it (0 without rows);
    and the next greater value where that share is met exactly, or else NaN."""
    brackets = np.zeros(len(levels), _BRACKET)
    brackets["segment"], brackets["missing"] = np.arange(len(levels)), levels
    brackets["low"], brackets["high"], brackets["following"] = _LOWEST, _HIGHEST, _HIGHEST
    unsettled, is_first = brackets, True
    while len(unsettled):
        buckets = tally(unsettled, min(max(_BUCKETS_PER_PASS // len(unsettled), 16), 256))
        _narrow(brackets, unsettled, np.require(buckets, requirements=["A", "W"]), is_first)
        unsettled, is_first = brackets[brackets["low"] < brackets["high"]], False
    found = np.where(brackets["low"] == brackets["high"], brackets["low"], 0)
    return _reordered(found).view(np.float64), _reordered(brackets["following"]).view(np.float64)


@bare_kernel
def _narrow(brackets: np.ndarray, unsettled: np.ndarray, all_buckets: np.ndarray, is_first: bool) -> None:
    for at in range(len(unsettled)):
        bracket, buckets = brackets[unsettled[at].segment], all_buckets[at]
        if is_first:  # `missing` is still the level
            weight = 0
            for i in range(len(buckets)):
                weight += buckets[i, _WEIGHT]
            bracket.missing *= weight
        kept = below = 0
        while kept < len(buckets) - 1 and below + buckets[kept, _WEIGHT] < bracket.missing:
            below, kept = below + buckets[kept, _WEIGHT], kept + 1
        bracket.low, bracket.high = buckets[kept, _LEAST], buckets[kept, _GREATEST]
        for i in range(kept + 1, len(buckets)):
            bracket.following = min(bracket.following, buckets[i, _LEAST])
        if bracket.low >= bracket.high and below + buckets[kept, _WEIGHT] > bracket.missing:
            bracket.following = _HIGHEST
        bracket.missing -= below


def tally(board: np.ndarray, candidates: Candidates, brackets: np.ndarray, n_buckets: int) -> np.ndarray:
    buckets = np.empty((len(brackets), n_buckets, 3), np.int64)
    _tally(board, candidates, brackets.copy(), buckets)
    return buckets


def merge_tallies(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    for field, join in ((_WEIGHT, np.add), (_LEAST, np.minimum), (_GREATEST, np.maximum)):
        join(ours[..., field], theirs[..., field], out=ours[..., field])
    return ours


@bare_kernel
def _tally(board: np.ndarray, candidates: Candidates, brackets: np.ndarray, buckets: np.ndarray) -> None:
    n_tasks = thread_count(board)
    share(board, n_tasks, buckets.size, _tally_some(n_tasks, candidates, brackets, buckets))


@task
def _tally_some(
    first: int, thread: int, step: int, candidates: Candidates, brackets: np.ndarray, all_buckets: np.ndarray
) -> None:
    for at in range(first, len(brackets), step):
        low, buckets, shift = np.uint64(brackets[at].low), all_buckets[at], np.uint64(0)
        span = np.uint64(brackets[at].high) - low
        while span >> shift >= np.uint64(len(buckets)):
            shift += np.uint64(1)
        for i in range(len(buckets)):
            buckets[i, _WEIGHT], buckets[i, _LEAST], buckets[i, _GREATEST] = 0, _HIGHEST, _LOWEST
        for shard in range(len(candidates.bounds)):
            own, n_kept = candidates.bounds[shard, brackets[at].segment], np.uint64(0)
            keys, weights = candidates.keys[own.start : own.stop], candidates.weights[own.start : own.stop]
            for i in range(len(keys)):
                keys[n_kept], weights[n_kept] = keys[i], weights[i]
                n_kept += np.uint64(np.uint64(keys[i]) - low <= span)
            own.stop = own.start + np.int64(n_kept)
            for i in range(n_kept):
                key, bucket = keys[i], buckets[(np.uint64(keys[i]) - low) >> shift]
                bucket[_WEIGHT] += weights[i]
                bucket[_LEAST], bucket[_GREATEST] = min(bucket[_LEAST], key), max(bucket[_GREATEST], key)


class LeafRows(NamedTuple):
    nodes: np.ndarray
    leaves: np.ndarray  # pairs (leaf, segment), in the order of the segments
    targets: np.ndarray
    margins: np.ndarray
    weights: np.ndarray  # from `whole_weights`


@bare_kernel
def gather_residuals(board: np.ndarray, routes: Routes, rows: LeafRows, out: Candidates, first: int) -> None:
    """Fill `out` from the position `first` on."""
    share(board, len(routes.ranges), len(rows.targets), _gather_shard(routes, rows, out, first))


@task
def _gather_shard(shard: int, _: int, routes: Routes, rows: LeafRows, out: Candidates, first: int) -> None:
    (nodes, leaves, targets, margins, weights), at, last = rows, first + routes.shard_starts[shard], -1
    for i in range(len(leaves)):
        own, segment = rows_of(routes, shard, nodes, leaves[i, 0]), leaves[i, 1]
        keys, own_weights = out.keys[at:], out.weights[at:]
        for j in range(len(own)):
            bits = bits_of(targets[own[j]] - margins[own[j]] + 0.0)
            keys[j], own_weights[j] = bits ^ (bits >> 63 & _HIGHEST), weights[own[j]] if len(weights) else 1
        if segment != last:
            out.bounds[shard, segment].start = at
        at, last = at + len(own), segment
        out.bounds[shard, segment].stop = at


def whole_weights(weights: np.ndarray | None, n_rows: int) -> np.ndarray:
    """Weights of mean 1 as positive integers whose sum is exact in a float64; empty for none."""
    if weights is None:
        return np.zeros(0, np.int64)
    return np.ceil(weights * 2.0 ** (51 - n_rows.bit_length())).astype(np.int64)


def restore_order(nodes: np.ndarray, directions: np.ndarray) -> None:
    """Clip refitted leaves to monotone bounds. `directions` holds the constraint of each node's feature."""
    left, count, value = nodes["left"], nodes["count"], nodes["value"]
    splits = np.flatnonzero(left)
    for node in splits[::-1]:
        children = slice(left[node], left[node] + 2)
        value[node] = value[children] @ count[children] / count[node]
    bounds = np.tile([-np.inf, np.inf], (len(nodes), 1))
    for node in splits:
        children = slice(left[node], left[node] + 2)
        value[children] = np.clip(value[children], *bounds[node])
        bounds[children] = bounds[node]
        if directions[node]:
            lower, higher = (left[node], left[node] + 1)[:: directions[node]]
            bounds[lower, 1] = bounds[higher, 0] = value[children].mean()
            value[children] = np.clip(value[children], *bounds[children].T)
