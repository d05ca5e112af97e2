"""Gradients as integers, whose sums don't depend on the order of the rows.

A histogram cell is two int64: the gradient's sum, and the hessian's sum shifted above the row count.
A row is one int64, in one of two forms:

- exact: its float32 gradient and hessian. They are scaled when read, so finely that the sum of all
  rows just fits in a float64.
- packed: gradient, hessian and a count of 1 in one integer, so that a histogram update is one narrow add.
  The values keep 12 bits and are rounded at random, without bias. This is used only on large data whose
  gradients are of similar size: never with outliers, heavy tails or widely spread weights.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from boostgate.runtime.hashing import quick_bits
from boostgate.runtime.intrinsics import bits_of, float32_from_bits, float64_from_bits, stack_array
from boostgate.runtime.jit import bare_kernel, inline, inner

SCALE = np.dtype(
    [
        ("gradient_unit", "f8"),
        ("hessian_unit", "f8"),
        ("per_gradient", "f8"),
        ("per_hessian", "f8"),
        ("count_bits", "i8"),
        ("packed", "i8"),
        ("mean_hessian", "f8"),
        ("noise_gain", "f8"),  # about what a split by a coin toss gains
    ]
)

PACKED_ROWS = 8191  # so many packed rows add up without overflow
_VALUE_BITS, _HESSIAN_SHIFT, _GRADIENT_SHIFT = 12, 13, 38
_MIN_PACKED_ROWS = 1 << 15
_MAX_PACKED_SPREAD = 9  # octaves from the smallest tenth of the values to the largest one
_PACKED_AT_ONCE = 512
_SUM_BITS = 51
_OUTLIER_FACTOR = 4.0
_MAGIC = 1.5 * 2.0**52

# Values are counted by their float32 exponent and first mantissa bits.
OCTAVE_BITS = 3
N_MAGNITUDES = 256 << OCTAVE_BITS
_FIRST_INVALID = 255 << OCTAVE_BITS
# A constant hessian would make each count wait for the one before, so rows take turns among copies.
N_COPIES = 2
LEFT_OUT = -0x7FFFFFFF00000000  # a row that is not sampled: gradient 0 and a hessian just below it


@inline
def as_floats(row: int) -> tuple[np.float32, np.float32]:
    return float32_from_bits(np.uint32(row)), float32_from_bits(np.uint32(row >> 32))


@inline
def to_float(whole: int) -> float:
    """Exact below 2**51. Unlike a cast, it vectorises without AVX-512."""
    return float64_from_bits(whole + bits_of(_MAGIC)) - _MAGIC


@inline
def to_whole(value: float) -> int:
    """`int`, likewise."""
    return bits_of(np.trunc(value) + _MAGIC) - bits_of(_MAGIC)


@inline
def hessian_of(hessian_count: int, count_bits: int) -> float:
    return to_float(np.int64(np.uint64(hessian_count) >> np.uint64(count_bits)))


@inline
def magnitude_of(bits: int) -> int:
    return (bits >> (23 - OCTAVE_BITS)) & (N_MAGNITUDES - 1)


@inline
def unpack(packed: int, count_bits: int) -> tuple[int, int]:
    hessian = (packed & ((1 << _GRADIENT_SHIFT) - 1)) >> _HESSIAN_SHIFT
    return packed >> _GRADIENT_SHIFT, hessian << count_bits | packed & PACKED_ROWS


@inline
def units(scale: Any) -> tuple[bool, float, float, int]:
    """What `as_cell` needs, copied out of memory that a loop might write to."""
    return scale.packed != 0, scale.per_gradient, scale.per_hessian, scale.count_bits & 63


@inline
def as_exact_cell(row: int, row_units: tuple[bool, float, float, int]) -> tuple[int, int]:
    _, per_gradient, per_hessian, count_bits = row_units
    gradient, hessian = as_floats(row)
    return to_whole(gradient * per_gradient), to_whole(abs(hessian) * per_hessian) << count_bits | 1


@inline
def as_cell(row: int, row_units: tuple[bool, float, float, int]) -> tuple[int, int]:
    return unpack(row, row_units[3]) if row_units[0] else as_exact_cell(row, row_units)


@inline
def _count(counts: np.ndarray, row: int) -> None:
    counts[magnitude_of(row)] += 1
    counts[N_MAGNITUDES + magnitude_of(row >> 32)] += 1


@inline
def count_magnitudes(rows: np.ndarray, counts: np.ndarray) -> None:
    """Fill `counts[0]`, of uint32 (N_COPIES, 2 * N_MAGNITUDES): gradients first, then hessians."""
    counts[:] = 0
    first, second = counts[0], counts[1]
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
    return np.float64(float32_from_bits(np.uint32(((magnitude + 1) << (23 - OCTAVE_BITS)) - 1)))


@inner
def _summarise(counts: np.ndarray, n_outliers: int) -> tuple[float, float, float, int]:
    """Upper bounds of the sum, the sum of squares and the largest value; and the spread in octaves.

    In the squares, the `n_outliers` largest values count as at most a few times the next one.
    """
    usual, seen = _FIRST_INVALID - 1, 0
    while usual > 0 and seen + counts[usual] <= n_outliers:
        usual, seen = usual - 1, seen + counts[usual]
    cap = _OUTLIER_FACTOR * _upper_bound(usual)
    total = squares = largest = 0.0
    n = top = 0
    for magnitude in range(1, _FIRST_INVALID):
        if counts[magnitude]:
            largest = _upper_bound(magnitude)
            total += counts[magnitude] * largest
            squares += counts[magnitude] * min(largest, cap) * min(largest, cap)
            n, top = n + counts[magnitude], magnitude
    low, seen = top, 0
    while 10 * seen < 9 * n:
        seen += counts[low]
        low -= 1
    return total, squares, largest, (top - low) >> OCTAVE_BITS


@inline
def _unit(bound: float, bits: int) -> float:
    """The power of two in which `bound` is just under 2**bits."""
    return math.ldexp(1.0, math.frexp(bound)[1] - bits)


@bare_kernel
def choose_scales(counts: np.ndarray, n_rows: int, n_outliers: int, scales: np.ndarray) -> bool:
    """A scale for each tree, from the magnitudes of all `n_rows` rows. False if a value is not finite."""
    for at in range(len(scales)):
        for magnitude in range(_FIRST_INVALID, N_MAGNITUDES):
            if counts[at, magnitude] or counts[at, N_MAGNITUDES + magnitude]:
                return False
        _choose_scale(counts[at], n_rows, n_outliers, scales[at])
    return True


@inline
def _choose_scale(counts: np.ndarray, n_rows: int, n_outliers: int, scale: Any) -> None:
    gradients, squares, largest_gradient, gradient_spread = _summarise(counts[:N_MAGNITUDES], n_outliers)
    hessians, _, largest_hessian, hessian_spread = _summarise(counts[N_MAGNITUDES:], n_outliers)
    scale.count_bits = math.frexp(float(n_rows))[1]
    # Values too small to be counted are under 2**-129, which bounds their part of a sum.
    dust = n_rows * 2.0**-129
    scale.gradient_unit = _unit(gradients + dust, _SUM_BITS)
    scale.hessian_unit = _unit(hessians + dust, min(_SUM_BITS, 63 - scale.count_bits))
    scale.packed = (
        n_rows >= _MIN_PACKED_ROWS
        and max(gradient_spread, hessian_spread) <= _MAX_PACKED_SPREAD
        and min(largest_gradient, largest_hessian) > 2.0**-100
        and _unit(largest_hessian, _VALUE_BITS) > 2 * scale.hessian_unit
    )
    if scale.packed:
        scale.gradient_unit = _unit(largest_gradient, _VALUE_BITS)
        scale.hessian_unit = _unit(largest_hessian, _VALUE_BITS)
    scale.per_gradient, scale.per_hessian = 1 / scale.gradient_unit, 1 / scale.hessian_unit
    scale.mean_hessian = hessians / n_rows
    scale.noise_gain = squares / hessians if hessians else 0.0


@inline
def _rounded(value: np.float32, key: int, index: int) -> Any:
    step = np.float32(2.0**-10)  # coarse enough that adding it to an integer under 8,192 never rounds up
    lift = np.float32(1 << _VALUE_BITS)  # a cast rounds positive numbers down, and vectorises
    chance = np.float32(np.int32(quick_bits(key, index) >> 22)) * step
    return np.int32(value + lift + chance) - (1 << _VALUE_BITS)


@inner
def pack_rows(rows: np.ndarray, first_row: int, key: int, scale: Any) -> None:
    per_gradient, per_hessian = np.float32(scale.per_gradient), np.float32(scale.per_hessian)
    packed = stack_array(_PACKED_AT_ONCE)  # a loop that wrote over what it reads would not be vectorised
    for first in range(0, len(rows), _PACKED_AT_ONCE):
        own, start = rows[first : first + _PACKED_AT_ONCE], 2 * (first_row + first)
        for i in range(len(own)):
            gradient, hessian = as_floats(own[i])
            high = _rounded(gradient * per_gradient, key, start + 2 * i)
            low = _rounded(hessian * per_hessian, key, start + 2 * i + 1)
            packed[i] = high << _GRADIENT_SHIFT | low << _HESSIAN_SHIFT | 1
        for i in range(len(own)):
            own[i] = packed[i]


@inner
def sum_rows(rows: np.ndarray, chosen: np.ndarray, scale: Any) -> tuple[int, int]:
    """`chosen` rises."""
    row_units = units(scale)
    gradient = hessian_count = 0
    if len(chosen) and chosen[-1] - chosen[0] == len(chosen) - 1:  # neighbours vectorise
        run = rows[chosen[0] : chosen[-1] + 1]
        for i in range(len(run)):
            cell = as_cell(run[i], row_units)
            gradient, hessian_count = gradient + cell[0], hessian_count + cell[1]
        return gradient, hessian_count
    for row in chosen:
        cell = as_cell(rows[row], row_units)
        gradient, hessian_count = gradient + cell[0], hessian_count + cell[1]
    return gradient, hessian_count
