"""Gradients as integers, whose sums don't depend on the order of the rows.

A histogram cell is two int64: the gradient's sum, and the hessian's sum shifted above the row count.
A row is one int64, in one of two forms:

- exact: its float32 gradient and hessian. They are scaled when read, so finely that the sum of all
  rows just fits in a float64.
- packed: gradient, hessian and a count of 1 in one integer, so that a histogram update is one narrow add.
  The values keep 12 bits and are rounded at random, without bias (Shi and others, 2022). `scales` decides
  for each tree whether that is fine enough.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from boostgate.runtime.hashing import quick_bits
from boostgate.runtime.intrinsics import float64_from_bits
from boostgate.runtime.jit import inline
from boostgate.runtime.vectors import (
    MAGIC,
    MAGIC_BITS,
    convert,
    lane,
    lane_numbers,
    load,
    repeat,
    shuffler,
    store,
    view_as,
    where,
    with_lane,
)


def record(integers: str, floats: str = "") -> np.dtype:
    """A record of int64 and then float64 fields with these names."""
    return np.dtype([(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()])


# How one tree's gradients become integers. `noise_gain` is about what a split by a coin toss gains.
# When sampling by size, a row's chance is its gradient times `per_threshold`, from `least_chance` up to 1,
# and `share` of the rows are expected. Otherwise the three are 0, 1 and 1.
SCALE = record(
    "count_bits packed",
    "gradient_unit hessian_unit per_gradient per_hessian mean_hessian noise_gain "
    "per_threshold least_chance share",
)

VALUE_BITS = 12
PACKED_ROWS = 8191  # so many packed rows add up without overflow: 13 bits more for each of the three fields
_HESSIAN_SHIFT, _GRADIENT_SHIFT = 13, 38
LEFT_OUT = -0x7FFFFFFF00000000  # a row that is not sampled: gradient 0 and a hessian just below it
SIZE_BITS = 0x7FFFFFFF  # those of a float32 but its sign
_WITHOUT_HESSIAN_SIGN = 2**63 - 1

# Of two vectors of four cells or rows each, the first halves and the second ones.
firsts, seconds = shuffler(range(0, 16, 2)), shuffler(range(1, 16, 2))


@inline
def to_float(whole: int) -> float:
    """Exact below 2**51. Unlike a cast, it vectorises without AVX-512."""
    return float64_from_bits(whole + MAGIC_BITS) - MAGIC


@inline
def hessian_of(hessian_count: int, count_bits: int) -> float:
    return to_float(np.int64(np.uint64(hessian_count) >> np.uint64(count_bits)))


@inline
def hessians_of(hessian_counts: Any, count_bits: int) -> Any:
    """The same for a vector."""
    return convert(view_as(view_as(hessian_counts, np.uint64) >> count_bits, np.int64), np.float64)


@inline
def eight_cells(cells: np.ndarray, first: int) -> tuple[Any, Any]:
    """Their gradients, and their hessians with counts."""
    low, high = load(cells, 2 * first, 8), load(cells, 2 * first + 8, 8)
    return firsts(low, high), seconds(low, high)


@inline
def load_rows(rows: np.ndarray, first: int, stop: int) -> Any:
    """Eight rows. Those from `stop` on are LEFT_OUT."""
    if first + 8 <= stop:
        return load(rows, first, 8)
    few = repeat(LEFT_OUT, 8)
    for i in range(stop - first):
        few = with_lane(few, i, rows[first + i])
    return few


@inline
def store_rows(rows: np.ndarray, first: int, stop: int, eight: Any) -> None:
    if first + 8 <= stop:
        store(rows, first, eight)
    else:
        for i in range(stop - first):
            rows[first + i] = lane(eight, i)


@inline
def unpack(packed: Any, count_bits: int) -> tuple[Any, Any]:
    """A sum of packed rows as a cell's two words; or the same for a vector of them."""
    hessian = (packed >> _HESSIAN_SHIFT) & ((1 << (_GRADIENT_SHIFT - _HESSIAN_SHIFT)) - 1)
    return packed >> _GRADIENT_SHIFT, hessian << count_bits | packed & PACKED_ROWS


@inline
def units(scale: Any) -> tuple[bool, float, float, int]:
    """What the functions below need, copied out of memory that a loop might write to."""
    return scale.packed != 0, scale.per_gradient, scale.per_hessian, scale.count_bits & 63


@inline
def as_exact_cell(row: int, row_units: tuple[bool, float, float, int]) -> Any:
    _, per_gradient, per_hessian, count_bits = row_units
    values = convert(view_as(repeat(row & _WITHOUT_HESSIAN_SIGN, 1), np.float32), np.float64)
    whole = convert(values * with_lane(repeat(per_gradient, 2), 1, per_hessian), np.int64)
    return whole << with_lane(repeat(0, 2), 1, count_bits) | lane_numbers(np.int64, 2)


@inline
def as_cell(row: int, row_units: tuple[bool, float, float, int]) -> Any:
    """A row in either form, as a vector of a cell's two words."""
    if not row_units[0]:
        return as_exact_cell(row, row_units)
    gradient, hessian_count = unpack(row, row_units[3])
    return with_lane(repeat(gradient, 2), 1, hessian_count)


@inline
def _factors(row_units: tuple[bool, float, float, int]) -> Any:
    return where((lane_numbers(np.int32, 16) & 1) == 0, repeat(row_units[1], 16), row_units[2])


@inline
def as_exact_cells(rows: Any, row_units: tuple[bool, float, float, int]) -> Any:
    """Eight exact rows' gradients and hessians as integers, in turn."""
    values = convert(view_as(rows & _WITHOUT_HESSIAN_SIGN, np.float32), np.float64)
    return convert(values * _factors(row_units), np.int64)


@inline
def rounded(rows: Any, key: int, first_row: int, row_units: tuple[bool, float, float, int]) -> Any:
    """The same, rounded at random to VALUE_BITS. `first_row` counts in the whole data."""
    draws = quick_bits(key, lane_numbers(np.uint32, 16) + 2 * first_row)
    # Steps so coarse that adding one to an integer under 8,192 never rounds up.
    chances = convert(draws >> 22, np.float32) * 2.0**-10
    values = view_as(rows, np.float32) * convert(_factors(row_units), np.float32)
    lift = 1 << VALUE_BITS  # truncation rounds only positive numbers down
    return convert(values + lift + chances, np.int32) - lift


@inline
def pack(whole: Any) -> Any:
    """Eight `rounded` rows."""
    pairs = view_as(whole, np.uint64)
    return view_as(pairs << _GRADIENT_SHIFT | (pairs >> 32) << _HESSIAN_SHIFT | 1, np.int64)
