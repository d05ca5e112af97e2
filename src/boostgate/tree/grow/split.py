"""Finds one feature's best split of a node.

A numeric feature's cells hold running sums, so each is the left side of one candidate, and eight are scored
at once. Most features can't beat the best one so far, which a test without divisions shows in half the time.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from boostgate.runtime.hashing import derive_key
from boostgate.runtime.intrinsics import float64_from_bits
from boostgate.runtime.jit import inline, inner
from boostgate.runtime.vectors import (
    convert,
    greatest_lane,
    lane_numbers,
    load,
    mask_bits,
    repeat,
    shuffler,
    view_as,
    where,
)
from boostgate.tree.binning.columns import padded_bins
from boostgate.tree.grow.categories import (
    BUCKET_CELLS,
    BUCKET_OF_BIN,
    NOISE_GAINS,
    find_noise_gains,
    sort_into_buckets,
)
from boostgate.tree.grow.fixed_point import eight_cells, hessians_of
from boostgate.tree.grow.gain import child_values, sides_of, unbounded_score

NOISE_OFFSETS = 4096  # where in one fixed row of random numbers a node and feature may start
# A candidate's number rides in the last bits of its score, so that one maximum finds the best.
_INDEX_MASK = 0xFFFF
_SIGN = -(2**63)
_ROUNDING = 1e-13  # a gain under this share of the score is no gain
_FEW_BINS = 16  # so many are scanned as quickly as they are tested
_SLACK = 1e-3  # far more than a scan's score can differ from the one that counts

# Eight cells' gradients, and their hessians, in the order that costs the CPU least.
_any_gradients, _any_hessians = shuffler([0, 8, 2, 10, 4, 12, 6, 14]), shuffler([1, 9, 3, 11, 5, 13, 7, 15])


@inline
def _may_gain(cells: np.ndarray, n: int, extra: tuple[int, int], t: Any, gain: float) -> bool:
    """False only if none of the `n` candidates, eight or more, gains so much. Left sides get `extra`.

    With sums G and H, of which L and C lie on the left, a score is at most
    G² / H + H (L - C G / H)² / (C (H - C)). Penalties, bounds and the least sizes of leaves only lower it.
    """
    curvature, mean = t.fixed_curvature, t.fixed_mean
    wanted = (t.unsplit + gain - _SLACK * abs(gain) - _SLACK**3 * abs(t.unsplit)) * t.fixed_per_score
    factor = (wanted - mean * t.fixed_gradient) * t.per_fixed_curvature
    if not factor > 0:
        return True
    pull, ridge, count_bits = t.fixed_pull, t.fixed_ridge, t.count_bits & 63
    all_fall_short, last = repeat(_SIGN, 8), padded_bins(n) - 8
    for first in range(0, n, 8):
        low, high = load(cells, 2 * min(first, last), 8), load(cells, 2 * min(first, last) + 8, 8)
        left_curvature = hessians_of(_any_hessians(low, high) + extra[1], count_bits) + ridge
        excess = convert(_any_gradients(low, high) + extra[0], np.float64) - pull - mean * left_curvature
        surplus = excess * excess - factor * left_curvature * (curvature - left_curvature)
        all_fall_short &= view_as(surplus, np.int64)
    return mask_bits(all_fall_short == 0) != 0


@inline
def _shrunk(gradients: Any, l1: float) -> Any:
    excess = view_as(view_as(gradients, np.int64) & ~_SIGN, np.float64) - l1
    return where(excess > 0.0, excess, 0.0)


@inline
def _scan(
    cells: np.ndarray, n: int, extra: tuple[int, int], least: int, t: Any, bonus: np.ndarray, weight: float
) -> tuple[int, float]:
    """The best candidate with `least` rows on its left, or -1; and its score with `weight * bonus` added."""
    count_bits, most = t.count_bits & 63, t.count - t.min_count
    lightest, heaviest = t.lightest << count_bits, ((t.heaviest + 1) << count_bits) - 1
    gradient, curvature = t.fixed_gradient, t.fixed_curvature
    pull, l1, ridge, weight = t.fixed_pull, t.fixed_l1, t.fixed_ridge, weight * t.fixed_per_score
    best, numbers = repeat(-1.0, 8), lane_numbers(np.int64, 8)
    for first in range(0, n, 8):
        gradients, hessian_counts = eight_cells(cells, first)
        hessian_counts += extra[1]
        counts = hessian_counts & ((1 << count_bits) - 1)
        # Negative if any limit is broken.
        room = (counts - least) | (most - counts) | (n - 1 - numbers)
        room |= (hessian_counts - lightest) | (heaviest - hessian_counts)
        left = convert(gradients + extra[0], np.float64) - pull
        left_curvature = hessians_of(hessian_counts, count_bits) + ridge
        right, right_curvature = gradient - left, curvature - left_curvature
        if l1:
            left, right = _shrunk(left, l1), _shrunk(right, l1)
        scores = unbounded_score(left, left_curvature, right, right_curvature) + weight * load(
            bonus, first, 8
        )
        marked = view_as(((view_as(scores, np.int64) | _INDEX_MASK) - numbers) | (room & _SIGN), np.float64)
        best, numbers = where(marked > best, marked, best), numbers + 8
    bits = greatest_lane(view_as(best, np.int64))
    return -1 if bits < 0 else _INDEX_MASK - (bits & _INDEX_MASK), float64_from_bits(bits) * t.score_unit


@inner
def _scan_within_bounds(
    cells: np.ndarray, n: int, extra: tuple[int, int], t: Any, bonus: np.ndarray, weight: float, rules: Any
) -> tuple[int, float]:
    """`rules` has the first candidate and the feature's monotone direction."""
    (first, direction), best, best_score = rules, -1, -np.inf
    for i in range(first, n):
        gradient, hessian_count = cells[2 * i] + extra[0], cells[2 * i + 1] + extra[1]
        left, right, score = child_values(gradient, hessian_count, t)
        score += weight * bonus[i]
        if score > best_score and direction * (right - left) >= 0 and sides_of(gradient, hessian_count, t)[0]:
            best, best_score = i, score
    return best, best_score


@inline
def _middle_of_gap(cells: np.ndarray, first: int, n: int, i: int) -> int:
    """Halfway across the empty bins around `i`; or the last bin, if no row has a higher value."""
    low, high, hessian_count = i, i, cells[np.uint64(2 * i + 1)]
    while low > first and cells[np.uint64(2 * low - 1)] == hessian_count:
        low -= 1
    while high + 1 < n and cells[np.uint64(2 * high + 3)] == hessian_count:
        high += 1
    return (low + high) >> 1 if high + 1 < n else high


@inline
def _is_nearly_constant(cells: np.ndarray, usual: int, t: Any) -> bool:
    """Whether too few rows for a leaf lie outside the `usual` bin, as with sparse data in small nodes."""
    inside = cells[np.uint64(2 * usual + 1)] - (cells[np.uint64(2 * usual - 1)] if usual else 0)
    return t.count - (inside & ((1 << t.count_bits) - 1)) < t.min_count


@inline
def search_feature(
    cells: np.ndarray,
    feature: Any,
    direction: int,
    t: Any,
    noise: np.ndarray,
    jitter: float,
    to_beat: float,
    scratch: np.ndarray,
    best: Any,
) -> bool:
    """Write all but the feature's number of its best split to `best`; False if none gains enough.

    `cells` is the histogram from the feature on. Thresholds compete with noise of the size `jitter` on
    their gains. A merit well under `to_beat` is none.
    """
    n, is_numeric = feature.n_bins, not feature.categorical
    if t.lightest > t.heaviest or (is_numeric and _is_nearly_constant(cells, feature.zero_bin, t)):
        return False
    bonus = noise[derive_key(t.key, feature.index + 2) & (NOISE_OFFSETS - 1) :]
    missing, weight, luck = (cells[0], cells[1]), jitter, t.noise_unit * bonus[0]
    if not is_numeric:
        n = sort_into_buckets(cells, n, t, scratch)
        cells, missing = scratch[BUCKET_CELLS], (0, 0)
        bonus, weight = scratch[NOISE_GAINS].view(np.float64), -t.category_price

    best.gain = -np.inf
    for missing_left in range(1 + (missing[1] != 0)):
        # The running sums start with the missing values. Those alone on the left would only mirror the
        # split that has them alone on the right.
        extra = (0, 0) if missing_left else (-missing[0], -missing[1])
        least = max(t.min_count, missing_left * (missing[1] & ((1 << t.count_bits) - 1)) + 1)
        if n > _FEW_BINS and not _may_gain(cells, n, extra, t, to_beat - luck):
            continue
        if not is_numeric:
            find_noise_gains(n, scratch)
        if t.constrained:
            i, score = _scan_within_bounds(cells, n, extra, t, bonus, weight, (int(is_numeric), direction))
        else:
            i, score = _scan(cells, n, extra, least, t, bonus, weight)
        estimate = score - t.unsplit
        if i < 0 or estimate + luck + _SLACK * abs(estimate) + _SLACK**3 * abs(score) < to_beat:
            continue
        gradient, hessian_count = cells[2 * i] + extra[0], cells[2 * i + 1] + extra[1]
        score = child_values(gradient, hessian_count, t)[2]
        gain = score - t.unsplit + (0.0 if is_numeric else weight * bonus[i])
        if gain > max(best.gain, t.min_gain + _ROUNDING * abs(score)):
            best.gain, best.gradient, best.hessian_count = gain, gradient, hessian_count
            best.position = _middle_of_gap(cells, int(is_numeric), n, i)
            is_larger = 2 * (hessian_count & ((1 << t.count_bits) - 1)) >= t.count
            best.missing_left = missing_left if missing[1] else is_larger
    best.merit = best.gain + luck
    return best.gain > -np.inf


@inner
def record_sides(
    split: Any, feature: Any, cells: np.ndarray, t: Any, scratch: np.ndarray, sides: np.ndarray
) -> None:
    """Turn a node's chosen split into the set of bins that go left, while its histogram is at hand."""
    if feature.categorical:
        sort_into_buckets(cells, feature.n_bins, t, scratch)
        places, eights = scratch[BUCKET_OF_BIN], sides.view(np.uint8)
        for first in range(0, feature.n_bins, 8):
            eights[first >> 3] = mask_bits(load(places, first, 8) <= split.position)
        split.missing_left = sides[0] & 1
    else:
        for word in range((feature.n_bins + 31) >> 5):
            sides[word] = (1 << min(max(split.position + 1 - 32 * word, 0), 32)) - 1
        sides[0] ^= 1 - split.missing_left
