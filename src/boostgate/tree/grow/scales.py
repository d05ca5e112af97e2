"""Chooses the units in which a tree's gradients are summed, and the threshold for sampling them by size.

Both follow from how many gradients and hessians there are of each *magnitude*: the exponent and first
mantissa bits of a float32. Such counts take one pass, add up across threads and workers, and bound the sums
to within an eighth.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from boostgate.runtime.intrinsics import float32_from_bits
from boostgate.runtime.jit import bare_kernel, inline, inner
from boostgate.runtime.vectors import load, mask_bits
from boostgate.tree.grow.fixed_point import VALUE_BITS

_OCTAVE_BITS = 3
N_MAGNITUDES = 256 << _OCTAVE_BITS
_FIRST_INVALID = 255 << _OCTAVE_BITS  # infinity and NaN
# A constant hessian would make each count wait for the one before, so rows take turns among copies.
N_COPIES = 2
_SUM_BITS = 51  # so that `to_float` is exact
_OUTLIER_FACTOR = 4.0  # in the noise gain, an outlier counts as at most so many times the next gradient
# Octaves from the smallest tenth of the values to the largest one. Beyond, 12 bits leave those under 3.
_MAX_PACKED_SPREAD = 9
# In log odds, rounding moves a leaf by at most about sqrt(unit / ridge) / 2: under 0.05 with this many units.
_MIN_RIDGE_UNITS = 128
# No row's chance is under this part of the sample's share, as a small gradient may have a large hessian.
_LEAST_CHANCE = 0.5
_HEADROOM = 1.001  # for the rounding of a weight


@inline
def _count(counts: np.ndarray, row: int) -> None:
    counts[(row >> (23 - _OCTAVE_BITS)) & (N_MAGNITUDES - 1)] += 1
    counts[N_MAGNITUDES + ((row >> (32 + 23 - _OCTAVE_BITS)) & (N_MAGNITUDES - 1))] += 1


@inline
def count_magnitudes(rows: np.ndarray, counts: np.ndarray) -> None:
    """Fill `counts[0]`, of uint32 (N_COPIES, 2 * N_MAGNITUDES): gradients first, then hessians."""
    first, second = counts[0], counts[1]
    for magnitude in range(2 * N_MAGNITUDES):
        first[magnitude] = second[magnitude] = 0
    for i in range(len(rows) >> 1):
        one, other = rows[2 * i], rows[2 * i + 1]
        _count(first, one)
        _count(second, other)
    if len(rows) & 1:
        _count(first, rows[-1])
    for magnitude in range(2 * N_MAGNITUDES):
        first[magnitude] += second[magnitude]


@inline
def _upper_bound(magnitude: int) -> np.float64:
    return np.float64(float32_from_bits(np.uint32(((magnitude + 1) << (23 - _OCTAVE_BITS)) - 1)))


@inline
def _occupied(counts: np.ndarray) -> tuple[int, int]:
    """A range that holds all finite magnitudes with a count, but that of zero."""
    first, stop = 1, _FIRST_INVALID
    while first + 32 < stop and not mask_bits(load(counts, first, 32) != 0):
        first += 32
    while first + 32 < stop and not mask_bits(load(counts, stop - 32, 32) != 0):
        stop -= 32
    return first, stop


@inner
def _summarise(
    counts: np.ndarray, n_outliers: int, per_threshold: float, least: float
) -> tuple[float, float, float, int]:
    """Upper bounds of the sum, the sum of squares and the largest value; and the spread in octaves.

    In the squares, the `n_outliers` largest values count as at most a few times the next one, and each is
    divided by its chance to be sampled.
    """
    first, stop = _occupied(counts)
    usual, seen = stop - 1, 0
    while usual > 0 and seen + counts[usual] <= n_outliers:
        usual, seen = usual - 1, seen + counts[usual]
    cap = _OUTLIER_FACTOR * _upper_bound(usual)
    total = squares = largest = 0.0
    n = top = 0
    for magnitude in range(first, stop):
        if counts[magnitude]:
            largest = _upper_bound(magnitude)
            total += counts[magnitude] * largest
            own = counts[magnitude] * min(largest, cap) * min(largest, cap)
            squares += own / _chance(largest, per_threshold, least) if per_threshold else own
            n, top = n + counts[magnitude], magnitude
    low, seen = top, 0
    while 10 * seen < 9 * n:
        seen += counts[low]
        low -= 1
    return total, squares, largest, (top - low) >> _OCTAVE_BITS


@inline
def _chance(size: float, per_threshold: float, least: float) -> float:
    return min(max(size * per_threshold, least), 1.0)


@inner
def _choose_threshold(counts: np.ndarray, n_rows: int, share: float, scale: Any) -> None:
    """By bisection, the least threshold at which no more than `share` of the rows are expected."""
    first, stop = _occupied(counts)
    # Thresholds between these two have an inverse in float32.
    low, high, least = 1 << _OCTAVE_BITS, _FIRST_INVALID - (4 << _OCTAVE_BITS), _LEAST_CHANCE * share
    while high - low > 1:
        middle = (low + high) >> 1
        per_threshold, expected = 1 / _upper_bound(middle), counts[0] * least
        for magnitude in range(first, stop):
            expected += counts[magnitude] * _chance(_upper_bound(magnitude), per_threshold, least)
        low, high = (middle, high) if expected > share * n_rows else (low, middle)
    scale.per_threshold, scale.least_chance, scale.share = 1 / _upper_bound(high), least, share


@inline
def _unit(bound: float, bits: int) -> float:
    """The power of two in which `bound` is just under 2**bits."""
    return math.ldexp(1.0, math.frexp(bound)[1] - bits)


@bare_kernel
def choose_scales(counts: np.ndarray, settings: np.ndarray, scales: np.ndarray) -> bool:
    """A scale for each tree, from the magnitudes of all its rows. False if a value is not finite."""
    for at in range(len(scales)):
        for magnitude in range(_FIRST_INVALID, N_MAGNITUDES):
            if counts[at, magnitude] or counts[at, N_MAGNITUDES + magnitude]:
                return False
        _choose_scale(counts[at, :N_MAGNITUDES], counts[at, N_MAGNITUDES:], settings[0], scales[at])
    return True


@inline
def _choose_scale(gradient_counts: np.ndarray, hessian_counts: np.ndarray, settings: Any, scale: Any) -> None:
    n_rows, n_outliers = settings.n_rows, settings.n_outliers
    scale.per_threshold, scale.least_chance, scale.share = 0.0, 1.0, 1.0
    if settings.by_size:
        _choose_threshold(gradient_counts, n_rows, settings.subsample, scale)
    gradients, squares, largest_gradient, gradient_spread = _summarise(
        gradient_counts, n_outliers, scale.per_threshold, scale.least_chance
    )
    hessians, _, largest_hessian, hessian_spread = _summarise(hessian_counts, n_outliers, 0.0, 1.0)
    scale.mean_hessian = hessians / n_rows
    scale.noise_gain = squares / hessians if hessians else 0.0
    ridge = settings.l2 + settings.smoothing * scale.mean_hessian
    if settings.by_size:  # the bounds must hold for the weighted rows
        most_weight = _HEADROOM / scale.least_chance
        gradients, hessians, largest_hessian = (
            gradients * most_weight,
            hessians * most_weight,
            largest_hessian * most_weight,
        )
        largest_gradient *= _HEADROOM / _chance(largest_gradient, scale.per_threshold, scale.least_chance)

    scale.count_bits = math.frexp(float(n_rows))[1]
    # Values too small to be counted are under 2**-129, which bounds their part of a sum.
    dust = n_rows * 2.0**-129 / scale.least_chance
    scale.gradient_unit = _unit(gradients + dust, _SUM_BITS)
    scale.hessian_unit = _unit(hessians + dust, min(_SUM_BITS, 63 - scale.count_bits))
    gradient_step, hessian_step = _unit(largest_gradient, VALUE_BITS), _unit(largest_hessian, VALUE_BITS)
    are_alike = max(gradient_spread, hessian_spread) <= _MAX_PACKED_SPREAD
    is_damped = settings.in_log_odds and ridge >= _MIN_RIDGE_UNITS * max(gradient_step, hessian_step)
    scale.packed = (
        settings.may_pack
        and (are_alike or is_damped)
        and min(largest_gradient, largest_hessian) > 2.0**-100
        and hessian_step > 2 * scale.hessian_unit
    )
    if scale.packed:
        scale.gradient_unit, scale.hessian_unit = gradient_step, hessian_step
    scale.per_gradient, scale.per_hessian = 1 / scale.gradient_unit, 1 / scale.hessian_unit
