"""Finds one feature's best split of a node.

A child's value w minimises  g w + (h + l2) w² / 2 + l1 |w| + s (w - parent's value)² / 2,  where s is
`smoothing` rows' worth of hessian. A gain is twice the fall of that loss, as in XGBoost and LightGBM.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from boostgate.runtime.hashing import derive_key
from boostgate.runtime.intrinsics import bits_of
from boostgate.runtime.jit import inline, inner
from boostgate.tree.categories import (
    BUCKET_CELLS,
    CATEGORY_COUNTS,
    category_price,
    chance_gains,
    sort_into_buckets,
)
from boostgate.tree.fixed_point import hessian_of, to_float

NOISE_OFFSETS = 4096
# A candidate's number rides in the last bits of its score, so that one integer maximum finds the best.
_INDEX_MASK = 0xFFFF
_ROUNDING = 1e-13  # a gain under this share of the score is no gain


class Terms(NamedTuple):
    """What scoring needs to know about a node."""

    gradient: float
    hessian: float
    count: int  # type: ignore[assignment]  # hides tuple.count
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
def _sides(gradient: int, hessian_count: int, t: Terms) -> tuple[bool, float, float, float, float]:
    """Whether a split with these sums on its left is allowed, and each side's gradient and curvature."""
    count = hessian_count & ((1 << t.count_bits) - 1)
    left = to_float(gradient) * t.gradient_unit
    hessian = hessian_of(hessian_count, t.count_bits) * t.hessian_unit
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
def _running_sums(cells: np.ndarray, sums: np.ndarray) -> None:
    gradients, hessian_counts = sums[0], sums[1]
    gradient = hessian_count = 0
    for i in range(len(cells) >> 1):
        gradient, hessian_count = (
            gradient + cells[np.uint64(2 * i)],
            hessian_count + cells[np.uint64(2 * i + 1)],
        )
        gradients[i], hessian_counts[i] = gradient, hessian_count


@inline
def _middle_of_gap(hessian_counts: np.ndarray, i: int) -> int:
    """Halfway across the empty bins around `i`; or the last bin, if no row has a higher value."""
    low = high = i
    while low > 0 and hessian_counts[low - 1] == hessian_counts[i]:
        low -= 1
    while high + 1 < len(hessian_counts) and hessian_counts[high + 1] == hessian_counts[i]:
        high += 1
    return (low + high) >> 1 if high + 1 < len(hessian_counts) else high


@inline
def _first_with(
    hessian_counts: np.ndarray, extra: int, count: int, hessian: float, both: bool, t: Terms
) -> int:
    """The first candidate whose left side reaches `both` the count and the hessian, or else passes either."""
    first, possible = 0, len(hessian_counts) + 1
    while possible > 1:
        half = possible >> 1
        left = hessian_counts[np.uint64(first + half - 1)] + extra
        has_count, own = left & ((1 << t.count_bits) - 1) >= count, (left >> t.count_bits) * t.hessian_unit
        reached = has_count & (own >= hessian) if both else has_count | (own > hessian)
        first, possible = first + half * (1 - reached), possible - half
    return first


@inline
def _scan(
    sums: np.ndarray, n: int, extra: tuple[int, int], t: Terms, bonus: np.ndarray, weight: float
) -> int:
    """The best candidate, with `extra` added to each left side and `weight * bonus` to each score; or -1."""
    # Each side only grows or only shrinks, so the allowed candidates are one run.
    # Missing values alone on the left would only mirror the split that has them alone on the right.
    least, most = max(t.min_count, (extra[1] & ((1 << t.count_bits) - 1)) + 1), t.count - t.min_count
    first = _first_with(sums[1][:n], extra[1], least, t.min_hessian, True, t)
    stop = max(first, _first_with(sums[1][:n], extra[1], most + 1, t.hessian - t.min_hessian, False, t))
    gradients, hessian_counts, bonus = sums[0][first:stop], sums[1][first:stop], bonus[first:stop]
    # The loop stays in fixed-point units, which saves it a quarter of its work.
    per_gradient, per_hessian = 1 / t.gradient_unit, 1 / t.hessian_unit
    pull, l1, ridge = t.pull * per_gradient, t.l1 * per_gradient, t.ridge * per_hessian
    gradient, curvature = t.gradient * per_gradient - 2 * pull, t.hessian * per_hessian + 2 * ridge
    weight *= per_gradient * per_gradient * t.hessian_unit
    best = -1
    for i in range(stop - first):
        left = to_float(gradients[i] + extra[0]) - pull
        left_curvature = hessian_of(hessian_counts[i] + extra[1], t.count_bits) + ridge
        right, right_curvature = gradient - left, curvature - left_curvature
        if l1:
            left, right = _shrunk(left, l1), _shrunk(right, l1)
        score = left * left * right_curvature + right * right * left_curvature
        score = score / (left_curvature * right_curvature) + weight * bonus[i]
        best = max(best, (bits_of(score) | _INDEX_MASK) - i)
    return -1 if best < 0 else first + _INDEX_MASK - (best & _INDEX_MASK)


@inline
def _scan_within_bounds(
    sums: np.ndarray,
    n: int,
    extra: tuple[int, int],
    t: Terms,
    bonus: np.ndarray,
    weight: float,
    direction: int,
) -> int:
    best, best_score = -1, -np.inf
    for i in range(n):
        gradient, hessian_count = sums[0, i] + extra[0], sums[1, i] + extra[1]
        left, right, score = child_values(gradient, hessian_count, t)
        score += weight * bonus[i]
        if score > best_score and direction * (right - left) >= 0 and _sides(gradient, hessian_count, t)[0]:
            best, best_score = i, score
    return best


@inner
def search_feature(
    cells: np.ndarray,
    feature: Any,
    direction: int,
    node: Any,
    settings: Any,
    scale: Any,
    noise: np.ndarray,
    jitter: float,
    work: np.ndarray,
    best: Any,
) -> bool:
    """Write all but the feature's number of its best split to `best`; False if none gains enough.

    Thresholds compete with noise of the size `jitter` on their gains.
    """
    t = node_terms(node, settings, scale)
    noise = noise[derive_key(node.key, feature.index + 2) & (NOISE_OFFSETS - 1) :]
    missing, bonus, weight = (cells[0], cells[1]), noise[1:], jitter
    if feature.categorical:
        n_buckets = sort_into_buckets(cells, node, settings, scale, work)
        cells, missing = work[BUCKET_CELLS][: 2 * n_buckets], (0, 0)
        bonus, weight = work[2].view(np.float64), -category_price(node, settings, scale)
        chance_gains(work[CATEGORY_COUNTS][:n_buckets], bonus)
    else:
        cells = cells[2:]
    n = len(cells) >> 1
    _running_sums(cells, work)

    best.gain = -np.inf
    for missing_left in range(1 + (missing[1] != 0)):
        extra = (missing[0] * missing_left, missing[1] * missing_left)
        if settings.constrained:
            i = _scan_within_bounds(work, n, extra, t, bonus, weight, direction)
        else:
            i = _scan(work, n, extra, t, bonus, weight)
        if i < 0:
            continue
        gradient, hessian_count = work[0, i] + extra[0], work[1, i] + extra[1]
        score = child_values(gradient, hessian_count, t)[2]
        gain = score - t.unsplit + (weight * bonus[i] if feature.categorical else 0.0)
        if gain > max(best.gain, settings.min_split_gain + _ROUNDING * abs(score)):
            best.gain, best.gradient, best.hessian_count = gain, gradient, hessian_count
            best.position = _middle_of_gap(work[1][:n], i) + 1 - feature.categorical
            is_larger = 2 * (hessian_count & ((1 << t.count_bits) - 1)) >= t.count
            best.missing_left = missing_left if missing[1] else is_larger
    best.merit = best.gain + settings.split_noise * scale.noise_gain * noise[0]
    return best.gain > -np.inf
