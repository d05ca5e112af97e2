"""Finds one feature's best split of a node, by scanning the running sums of its histogram."""

from __future__ import annotations

from typing import Any

import numpy as np

from boostgate.runtime.hashing import derive_key
from boostgate.runtime.intrinsics import bits_of, float64_from_bits, opaque
from boostgate.runtime.jit import inline, inner
from boostgate.tree.grow.categories import (
    BUCKET_CELLS,
    BUCKET_OF_BIN,
    CATEGORY_COUNTS,
    NOISE_GAINS,
    RUNNING_GRADIENTS,
    RUNNING_HESSIANS,
    category_price,
    noise_gains,
    sort_into_buckets,
)
from boostgate.tree.grow.fixed_point import hessian_of, to_float
from boostgate.tree.grow.gain import NodeTerms, child_values, node_terms, shrunk, sides_of, unbounded_score

NOISE_OFFSETS = 4096
# A candidate's number rides in the last bits of its score, so that one integer maximum finds the best.
_INDEX_MASK = 0xFFFF
_ROUNDING = 1e-13  # a gain under this share of the score is no gain
_SLACK = 1e-3  # far more than a scan's score can differ from the one that counts


@inline
def _running_sums(cells: np.ndarray, sums: np.ndarray) -> None:
    gradients, hessian_counts = sums[RUNNING_GRADIENTS], sums[RUNNING_HESSIANS]
    gradient = hessian_count = 0
    for i in range(len(cells) >> 1):
        gradient += cells[np.uint64(2 * i)]
        hessian_count += cells[np.uint64(2 * i + 1)]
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
    hessian_counts: np.ndarray, extra: int, count: int, hessian: int, both: bool, bits: int
) -> int:
    """The first candidate whose left side reaches `both` the count and the hessian, or else either."""
    first, possible = 0, len(hessian_counts) + 1
    while possible > 1:
        half = possible >> 1
        left = hessian_counts[np.uint64(first + half - 1)] + extra
        lacks_count = (left & ((1 << bits) - 1)) - count  # if negative
        lacks_hessian = (left >> bits) - hessian
        lacks = lacks_count | lacks_hessian if both else lacks_count & lacks_hessian
        first, possible = first + (half & opaque(lacks >> 63)), possible - half
    return first


@inline
def _scan(
    sums: np.ndarray, n: int, extra: tuple[int, int], t: NodeTerms, bonus: np.ndarray, weight: float
) -> tuple[int, float]:
    """The best candidate or -1, and its score. Left sides get `extra`, and scores `weight * bonus`."""
    # Each side only grows or only shrinks, so the allowed candidates are one run.
    # Missing values alone on the left would only mirror the split that has them alone on the right.
    least, most = max(t.min_count, (extra[1] & ((1 << t.count_bits) - 1)) + 1), t.count - t.min_count
    lightest = int(np.ceil(min(t.min_hessian * t.per_hessian, 2.0**60)))
    heaviest = int(np.floor(max((t.hessian - t.min_hessian) * t.per_hessian, -1.0)))
    hessian_counts = sums[RUNNING_HESSIANS][:n]
    first = _first_with(hessian_counts, extra[1], least, lightest, True, t.count_bits)
    stop = max(first, _first_with(hessian_counts, extra[1], most + 1, heaviest + 1, False, t.count_bits))
    gradients, hessian_counts = sums[RUNNING_GRADIENTS][first:stop], hessian_counts[first:stop]
    bonus = bonus[first:stop]
    # The loop stays in fixed-point units, which saves it a quarter of its work.
    per_gradient, per_hessian = t.per_gradient, t.per_hessian
    pull, l1, ridge = t.pull * per_gradient, t.l1 * per_gradient, t.ridge * per_hessian
    gradient, curvature = t.gradient * per_gradient - 2 * pull, t.hessian * per_hessian + 2 * ridge
    weight *= per_gradient * per_gradient * t.hessian_unit
    best = -1
    for i in range(stop - first):
        left = to_float(gradients[i] + extra[0]) - pull
        left_curvature = hessian_of(hessian_counts[i] + extra[1], t.count_bits) + ridge
        right, right_curvature = gradient - left, curvature - left_curvature
        if l1:
            left, right = shrunk(left, l1), shrunk(right, l1)
        score = unbounded_score(left, left_curvature, right, right_curvature) + weight * bonus[i]
        best = max(best, (bits_of(score) | _INDEX_MASK) - i)
    score = float64_from_bits(best) * t.gradient_unit * t.gradient_unit * per_hessian
    return -1 if best < 0 else first + _INDEX_MASK - (best & _INDEX_MASK), score


@inline
def _scan_within_bounds(
    sums: np.ndarray,
    n: int,
    extra: tuple[int, int],
    t: NodeTerms,
    bonus: np.ndarray,
    weight: float,
    direction: int,
) -> tuple[int, float]:
    best, best_score = -1, -np.inf
    for i in range(n):
        gradient, hessian_count = sums[RUNNING_GRADIENTS, i] + extra[0], sums[RUNNING_HESSIANS, i] + extra[1]
        left, right, score = child_values(gradient, hessian_count, t)
        score += weight * bonus[i]
        if score > best_score and direction * (right - left) >= 0 and sides_of(gradient, hessian_count, t)[0]:
            best, best_score = i, score
    return best, best_score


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
    to_beat: float,
    scratch: np.ndarray,
    best: Any,
) -> bool:
    """Write all but the feature's number of its best split to `best`; False if none gains enough.

    Thresholds compete with noise of the size `jitter` on their gains. A merit well under `to_beat` is none.
    """
    t = node_terms(node, settings, scale)
    noise = noise[derive_key(node.key, feature.index + 2) & (NOISE_OFFSETS - 1) :]
    missing, bonus, weight = (cells[0], cells[1]), noise[1:], jitter
    if feature.categorical:
        n_buckets = sort_into_buckets(cells, node, settings, scale, scratch)
        cells, missing = scratch[BUCKET_CELLS][: 2 * n_buckets], (0, 0)
        bonus, weight = scratch[NOISE_GAINS].view(np.float64), -category_price(node, settings, scale)
        noise_gains(scratch[CATEGORY_COUNTS][:n_buckets], bonus)
    else:
        cells = cells[2:]
    n = len(cells) >> 1
    _running_sums(cells, scratch)

    best.gain, luck = -np.inf, settings.split_noise * scale.noise_gain * noise[0]
    for missing_left in range(1 + (missing[1] != 0)):
        extra = (missing[0] * missing_left, missing[1] * missing_left)
        if settings.constrained:
            i, score = _scan_within_bounds(scratch, n, extra, t, bonus, weight, direction)
        else:
            i, score = _scan(scratch, n, extra, t, bonus, weight)
        estimate = score - t.unsplit
        if i < 0 or estimate + luck + _SLACK * abs(estimate) + _SLACK**3 * abs(score) < to_beat:
            continue
        gradient = scratch[RUNNING_GRADIENTS, i] + extra[0]
        hessian_count = scratch[RUNNING_HESSIANS, i] + extra[1]
        score = child_values(gradient, hessian_count, t)[2]
        gain = score - t.unsplit + (weight * bonus[i] if feature.categorical else 0.0)
        if gain > max(best.gain, settings.min_split_gain + _ROUNDING * abs(score)):
            best.gain, best.gradient, best.hessian_count = gain, gradient, hessian_count
            best.position = _middle_of_gap(scratch[RUNNING_HESSIANS][:n], i) + 1 - feature.categorical
            is_larger = 2 * (hessian_count & ((1 << t.count_bits) - 1)) >= t.count
            best.missing_left = missing_left if missing[1] else is_larger
    best.merit = best.gain + luck
    return best.gain > -np.inf


@inner
def record_sides(
    node: Any,
    feature: Any,
    cells: np.ndarray,
    settings: Any,
    scale: Any,
    scratch: np.ndarray,
    sides: np.ndarray,
) -> None:
    """Turn a node's chosen split into the set of bins that go left, while its histogram is at hand."""
    n_words, position = (feature.n_bins + 31) >> 5, node.split.position
    if feature.categorical:
        sort_into_buckets(cells, node, settings, scale, scratch)
        sides[:n_words] = 0
        for i in range(feature.n_bins):
            sides[i >> 5] |= (scratch[BUCKET_OF_BIN, i] <= position) << (i & 31)
        node.split.missing_left = sides[0] & 1
    else:
        for word in range(n_words):
            sides[word] = (1 << min(max(position + 1 - 32 * word, 0), 32)) - 1
        sides[0] ^= 1 - node.split.missing_left
