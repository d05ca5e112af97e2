"""Finds one feature's best split of a node.

A child's value w minimises  g w + (h + l2) w² / 2 + l1 |w| + s (w - parent's value)² / 2,  where s is
`smoothing` rows' worth of hessian. A gain is twice the fall of that loss, as in XGBoost and LightGBM.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from boostgate.runtime.hashing import derive_key
from boostgate.runtime.intrinsics import bits_of, float64_from_bits
from boostgate.runtime.jit import inline, inner

N_BUCKETS = 256
NOISE_OFFSETS = 4096
# A candidate's number rides in the last bits of its score, so that one integer maximum finds the best.
_INDEX_MASK = 0xFFFF
_MAGIC = 1.5 * 2.0**52


class Terms(NamedTuple):
    """What scoring needs to know about a node."""

    gradient: float
    hessian: float
    count: int
    count_bits: int
    gradient_unit: float
    hessian_unit: float
    min_count: int
    min_hessian: float
    l1: float
    ridge: float
    pull: float
    lowest: float
    highest: float
    unsplit: float  # the score of leaving the node as it is


@inline
def node_terms(node: Any, settings: Any, scale: Any) -> Terms:
    gradient = node.gradient * scale.gradient_unit
    hessian = (node.hessian_count >> scale.count_bits) * scale.hessian_unit
    prior, w = settings.smoothing * scale.mean_hessian, node.value
    return Terms(
        gradient,
        hessian,
        node.count,
        scale.count_bits & 63,
        scale.gradient_unit,
        scale.hessian_unit,
        settings.min_samples_leaf,
        max(settings.min_child_weight, scale.hessian_unit),
        settings.l1,
        settings.l2 + prior,
        prior * w,
        node.lowest,
        node.highest,
        _score_at(w, gradient, hessian + settings.l2, settings.l1) + 2 * prior * w * w,
    )


@inline
def _score_at(value: float, gradient: float, curvature: float, l1: float) -> float:
    return -(2 * gradient * value + curvature * value * value + 2 * l1 * abs(value))


@inline
def _shrunk(gradient: float, l1: float) -> float:
    excess = abs(gradient) - l1
    return excess if excess > 0 else 0.0


@inline
def best_value(gradient: float, curvature: float, l1: float, lowest: float, highest: float) -> float:
    value = -math.copysign(_shrunk(gradient, l1), gradient) / curvature if curvature > 0 else 0.0
    return min(max(value, lowest), highest)


@inline
def _to_float(whole: int) -> float:
    """Exact below 2**51. Unlike a cast, it vectorises without AVX-512."""
    return float64_from_bits(whole + bits_of(_MAGIC)) - _MAGIC


@inline
def _sides(gradient: int, hessian_count: int, t: Terms) -> tuple[bool, float, float, float, float]:
    """Whether a split with these sums on its left is allowed, and each side's gradient and curvature."""
    count = hessian_count & ((1 << t.count_bits) - 1)
    left = _to_float(gradient) * t.gradient_unit
    hessian = _to_float(np.int64(np.uint64(hessian_count) >> np.uint64(t.count_bits))) * t.hessian_unit
    other = t.hessian - hessian
    allowed = (count >= t.min_count) & (count <= t.count - t.min_count)
    allowed &= (hessian >= t.min_hessian) & (other >= t.min_hessian)
    return allowed, left - t.pull, hessian + t.ridge, t.gradient - left - t.pull, other + t.ridge


@inline
def child_values(gradient: int, hessian_count: int, t: Terms) -> tuple[float, float, float]:
    """The left and right values, and their score."""
    _, left_gradient, left_curvature, right_gradient, right_curvature = _sides(gradient, hessian_count, t)
    left = best_value(left_gradient, left_curvature, t.l1, t.lowest, t.highest)
    right = best_value(right_gradient, right_curvature, t.l1, t.lowest, t.highest)
    score = _score_at(left, left_gradient, left_curvature, t.l1)
    return left, right, score + _score_at(right, right_gradient, right_curvature, t.l1)


@inline
def _running_sums(cells: np.ndarray, first: int, sums: np.ndarray) -> int:
    """Fill `sums` with the gradients, hessian-counts and numbers of the bins that hold rows."""
    gradients, hessian_counts, bins = sums[0], sums[1], sums[2]
    gradient = hessian_count = 0
    n = np.uint64(0)
    for i in range(first, len(cells) >> 1):
        added = cells[np.uint64(2 * i + 1)]
        gradient, hessian_count = gradient + cells[np.uint64(2 * i)], hessian_count + added
        gradients[n], hessian_counts[n], bins[n] = gradient, hessian_count, i
        n += np.uint64(added != 0)
    return np.int64(n)  # type: ignore[return-value]


@inline
def _scan(
    sums: np.ndarray, n: int, extra: tuple[int, int], t: Terms, noise: np.ndarray, strength: float
) -> int:
    """The best candidate, with `extra` added to every left side; -1 if none is allowed."""
    gradients, hessian_counts = sums[0], sums[1]
    best = -1
    for i in range(n):
        allowed, left, left_curvature, right, right_curvature = _sides(
            gradients[i] + extra[0], hessian_counts[i] + extra[1], t
        )
        left, right = _shrunk(left, t.l1), _shrunk(right, t.l1)
        score = (left * left * right_curvature + right * right * left_curvature) / (
            left_curvature * right_curvature
        )
        ranked = (bits_of(score + strength * noise[i]) | _INDEX_MASK) - i
        best = max(best, ranked if allowed else -1)
    return best if best < 0 else _INDEX_MASK - (best & _INDEX_MASK)


@inline
def _scan_within_bounds(sums: np.ndarray, n: int, extra: tuple[int, int], t: Terms, direction: int) -> int:
    best, best_score = -1, -np.inf
    for i in range(n):
        gradient, hessian_count = sums[0, i] + extra[0], sums[1, i] + extra[1]
        left, right, score = child_values(gradient, hessian_count, t)
        if score > best_score and direction * (right - left) >= 0 and _sides(gradient, hessian_count, t)[0]:
            best, best_score = i, score
    return best


@inner
def sort_into_buckets(cells: np.ndarray, t: Terms, prior: float, work: np.ndarray) -> int:
    """Rank categories by their mean gradient, shrunk towards the node's, without a sort.

    Fills `work[3]` with each bin's bucket, and `work[4]` with the buckets' cells. Returns their number.
    A category without rows lands where the node's mean does.
    """
    n_bins, places, buckets = len(cells) >> 1, work[3], work[4]
    mean = t.gradient / t.hessian
    lowest = highest = 0
    for i in range(n_bins):
        hessian = _to_float(np.int64(np.uint64(cells[2 * i + 1]) >> np.uint64(t.count_bits))) * t.hessian_unit
        ratio = (_to_float(cells[2 * i]) * t.gradient_unit - mean * hessian) / (hessian + prior)
        places[i] = bits_of(ratio)
        # Sizes of floats compare like their bits, and integer maxima vectorise.
        lowest, highest = max(lowest, bits_of(-ratio)), max(highest, bits_of(ratio))
    n_buckets = min(N_BUCKETS, 8 * n_bins)
    start, span = -float64_from_bits(lowest), float64_from_bits(lowest) + float64_from_bits(highest)
    per_bucket = (n_buckets - 1) / span if span > 1e-300 else 0.0
    for i in range(n_bins):
        places[i] = np.int32((float64_from_bits(places[i]) - start) * per_bucket + 0.5)
    for i in range(2 * n_buckets):
        buckets[i] = 0
    for i in range(n_bins):
        buckets[np.uint64(2 * places[i])] += cells[2 * i]
        buckets[np.uint64(2 * places[i] + 1)] += cells[2 * i + 1]
    return n_buckets


@inline
def category_prior(settings: Any, scale: Any) -> float:
    return settings.category_smoothing * scale.mean_hessian + scale.hessian_unit


@inner
def search_feature(
    cells: np.ndarray,
    feature: Any,
    number: int,
    direction: int,
    node: Any,
    settings: Any,
    scale: Any,
    noise: np.ndarray,
    work: np.ndarray,
    best: Any,
) -> bool:
    """Write the feature's best split to `best`; False if it has none that gains enough."""
    t = node_terms(node, settings, scale)
    first, missing, penalty = 1, (cells[0], cells[1]), 0.0
    if feature.categorical:
        n_present = 0
        for i in range(feature.n_bins):
            n_present += cells[2 * i + 1] != 0
        # Sorting by the very gradients that judge the split gains something even from noise.
        penalty = settings.category_penalty * scale.noise_gain * max(n_present - 2, 0)
        n_buckets = sort_into_buckets(cells, t, category_prior(settings, scale), work)
        cells, first, missing = work[4][: 2 * n_buckets], 0, (0, 0)
    n = _running_sums(cells, first, work)
    noise = noise[derive_key(node.key, feature.index + 2) % NOISE_OFFSETS :]
    strength = 0.0 if settings.constrained else settings.split_noise * scale.noise_gain

    best.merit = -np.inf
    for missing_left in range(1 + (missing[1] != 0)):
        extra = (missing[0] * missing_left, missing[1] * missing_left)
        if settings.constrained:
            i = _scan_within_bounds(work, n, extra, t, direction)
        else:
            i = _scan(work, n, extra, t, noise, strength)
        if i < 0:
            continue
        gradient, hessian_count = work[0, i] + extra[0], work[1, i] + extra[1]
        score = child_values(gradient, hessian_count, t)[2]
        gain = score - t.unsplit - penalty
        if gain > settings.min_split_gain + 1e-13 * abs(score) and gain + strength * noise[i] > best.merit:
            best.gain, best.merit, best.feature = gain, gain + strength * noise[i], number
            best.gradient, best.hessian_count = gradient, hessian_count
            # Cut halfway across the empty bins; after the last value, nothing but missing goes right.
            best.position = (work[2, i] + work[2, i + 1] - 1) >> 1 if i + 1 < n else feature.n_bins - 1
            is_larger = 2 * (hessian_count & ((1 << t.count_bits) - 1)) >= t.count
            best.missing_left = missing_left if missing[1] else is_larger
    return best.merit > -np.inf
