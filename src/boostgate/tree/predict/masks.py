"""Sets of a block's rows as bit masks, and the way between those and a byte for each row.

A block has 512 rows, so a mask is one cache line: a *slot* of eight uint64, named by its first word.
Row r has bit r // 64 of byte r % 64. In that order, the eight bit planes of 512 bytes are the transpose of
eight slots, which takes only shifts and logic.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from boostgate.runtime.jit import inline, inner
from boostgate.runtime.vectors import load, repeat, store

BLOCK_ROWS = 512
SLOT = 8
NO_ROWS, ALL_ROWS = 0, SLOT  # the first two slots never change


@inline
def _exchange(low: Any, high: Any, shift: int, pattern: int) -> tuple[Any, Any]:
    """Swap the bits of `high` under `pattern` with those of `low` that are `shift` above."""
    differences = ((low >> shift) ^ high) & pattern
    return low ^ (differences << shift), high ^ differences


@inline
def _store_transposed(slots: np.ndarray, first: int, eight: Any) -> None:
    """Bit j of each byte of the i-th mask becomes bit i of that byte in the j-th slot."""
    a, b, c, d, e, f, g, h = eight
    fours, twos, ones = 0x0F0F0F0F0F0F0F0F, 0x3333333333333333, 0x5555555555555555
    (a, e), (b, f) = _exchange(a, e, 4, fours), _exchange(b, f, 4, fours)
    (c, g), (d, h) = _exchange(c, g, 4, fours), _exchange(d, h, 4, fours)
    (a, c), (b, d) = _exchange(a, c, 2, twos), _exchange(b, d, 2, twos)
    (e, g), (f, h) = _exchange(e, g, 2, twos), _exchange(f, h, 2, twos)
    _store_two(slots, first, _exchange(a, b, 1, ones))
    _store_two(slots, first + 2 * SLOT, _exchange(c, d, 1, ones))
    _store_two(slots, first + 4 * SLOT, _exchange(e, f, 1, ones))
    _store_two(slots, first + 6 * SLOT, _exchange(g, h, 1, ones))


@inline
def _store_two(slots: np.ndarray, first: int, two: Any) -> None:
    store(slots, first, two[0])
    store(slots, first + SLOT, two[1])


@inline
def _load_four(slots: np.ndarray, first: int) -> tuple[Any, Any, Any, Any]:
    return (
        load(slots, first, SLOT),
        load(slots, first + SLOT, SLOT),
        load(slots, first + 2 * SLOT, SLOT),
        load(slots, first + 3 * SLOT, SLOT),
    )


@inner
def to_planes(slots: np.ndarray, first: int) -> None:
    """Turn eight slots with a byte for each row into a mask for each bit."""
    _store_transposed(slots, first, _load_four(slots, first) + _load_four(slots, first + 4 * SLOT))


@inline
def _if_bit(mask: Any, number: int, bit: int) -> Any:
    return mask & -(number >> bit & 1)


@inline
def _compare_bit(above: Any, plane: Any, limit: int, bit: int) -> Any:
    """Whether numbers exceed `limit` up to this bit, given whether they do below it."""
    return (above & plane) | _if_bit(above | plane, ~limit, bit)


@inline
def mark_at_most(slots: np.ndarray, planes: int, n_limits: int, out: int) -> None:
    """For each limit from 0 on, the rows whose number in these four planes is at most that."""
    a, b, c, d = _load_four(slots, planes)
    for limit in range(n_limits):
        above = _compare_bit(_compare_bit(_if_bit(a, ~limit, 0), b, limit, 1), c, limit, 2)
        store(slots, out + SLOT * limit, _compare_bit(above, d, limit, 3) ^ -1)


@inline
def all_bits_set(slots: np.ndarray, planes: int) -> Any:
    (a, b, c, d), (e, f, g, h) = _load_four(slots, planes), _load_four(slots, planes + 4 * SLOT)
    return a & b & c & d & e & f & g & h


@inner
def write_labels(slots: np.ndarray, first: int, n_labels: int, out: int) -> None:
    """Give each row a byte: which of the `n_labels` slots after `first` has it, counted from 1, or else 0."""
    a = b = c = d = e = f = g = h = zeros = repeat(np.uint64(0), SLOT)
    n_eights = (n_labels + 8) >> 3
    for label in range(n_labels + 1, 8 * n_eights):
        store(slots, first + SLOT * label, zeros)
    for eight in range(n_eights):
        m0, m1, m2, m3 = _load_four(slots, first + 8 * SLOT * eight)
        m4, m5, m6, m7 = _load_four(slots, first + 8 * SLOT * eight + 4 * SLOT)
        upper = m4 | m5 | (m6 | m7)
        a, b, c = a | m1 | m3 | m5 | m7, b | (m2 | m3) | (m6 | m7), c | upper
        whole = m0 | m1 | (m2 | m3) | upper
        d, e, f = d | _if_bit(whole, eight, 0), e | _if_bit(whole, eight, 1), f | _if_bit(whole, eight, 2)
        g, h = g | _if_bit(whole, eight, 3), h | _if_bit(whole, eight, 4)
    _store_transposed(slots, out, (a, b, c, d, e, f, g, h))
