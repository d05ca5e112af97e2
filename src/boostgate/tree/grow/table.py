"""The innermost loop: adds rows to a scratch table with a slot for each byte of their tile.

A core makes about one update a cycle, and does little else here. Slots have a fixed stride, so that a byte's
place is a constant in the code. Bins are read a word at a time and picked apart in registers, as a load that
follows a store to an unknown address has to wait on some systems.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from boostgate.runtime.intrinsics import add_to_cell, load_word, opaque, prefetch
from boostgate.runtime.jit import inline, inner
from boostgate.tree.binning.tiles import TILE_BYTES
from boostgate.tree.grow.fixed_point import as_exact_cell, units

STRIDE = 256 + 8  # the padding keeps the features' first bins from competing for the same cache sets
FRONT = 8  # words of zeros before the table, which are read for a bin that a byte leaves out
TABLE_WORDS = FRONT + 2 * TILE_BYTES * STRIDE


class Pass(NamedTuple):
    """Sum `rows`. Meanwhile fetch one of the `coming` for each."""

    table: np.ndarray
    bins: np.ndarray
    row_bytes: int
    gradients: np.ndarray
    rows: np.ndarray
    coming: np.ndarray


@inline
def fetch(bins: np.ndarray, row_bytes: int, gradients: np.ndarray, coming: np.ndarray, i: int) -> None:
    if i < len(coming):
        row = np.int64(coming[np.uint64(i)])
        prefetch(bins, row * row_bytes)
        prefetch(gradients, row)


@inline
def _add_two(table: np.ndarray, slot: int, word: int, n_bytes: int, addend: Any) -> int:
    """Returns the word's other bytes. Left to itself, the compiler spends more steps on picking each."""
    add_to_cell(table, slot * STRIDE + (word & 255), addend)
    if n_bytes > slot + 1:
        add_to_cell(table, (slot + 1) * STRIDE + (word >> 8 & 255), addend)
    return opaque(word >> 16)


@inline
def _add_word(table: np.ndarray, slot: int, word: int, n_bytes: int, addend: Any) -> None:
    word = _add_two(table, slot, word, n_bytes, addend)
    if n_bytes > slot + 2:
        word = _add_two(table, slot + 2, word, n_bytes, addend)
        if n_bytes > slot + 4:
            word = _add_two(table, slot + 4, word, n_bytes, addend)
            if n_bytes > slot + 6:
                _add_two(table, slot + 6, word, n_bytes, addend)


@inline
def _add_row(table: np.ndarray, bins: np.ndarray, start: int, n_bytes: int, addend: Any) -> None:
    """Straight code with fixed offsets, which is left early."""
    _add_word(table, 0, load_word(bins, start), n_bytes, addend)
    if n_bytes > 8:
        _add_word(table, 8, load_word(bins, start + 8), n_bytes, addend)
        if n_bytes > 16:
            _add_word(table, 16, load_word(bins, start + 16), n_bytes, addend)
            if n_bytes > 24:
                _add_word(table, 24, load_word(bins, start + 24), n_bytes, addend)


@inline
def _add_packed(job: Pass, n_bytes: int) -> None:
    table, bins, row_bytes, gradients, rows, coming = job
    for i in range(len(rows)):
        fetch(bins, row_bytes, gradients, coming, i)
        _add_row(table, bins, rows[i] * row_bytes, n_bytes, gradients[rows[i]])


@inline
def _add_packed_of_four(job: Pass, n_bytes: int, least: int) -> None:
    """A loop of its own for each number of bytes from `least` on, in which the tests of it are gone."""
    if n_bytes == least:
        _add_packed(job, least)
    elif n_bytes == least + 1:
        _add_packed(job, least + 1)
    elif n_bytes == least + 2:
        _add_packed(job, least + 2)
    else:
        _add_packed(job, least + 3)


@inline
def _add_packed_of_sixteen(job: Pass, n_bytes: int, least: int) -> None:
    if n_bytes < least + 4:
        _add_packed_of_four(job, n_bytes, least)
    elif n_bytes < least + 8:
        _add_packed_of_four(job, n_bytes, least + 4)
    elif n_bytes < least + 12:
        _add_packed_of_four(job, n_bytes, least + 8)
    else:
        _add_packed_of_four(job, n_bytes, least + 12)


@inline
def _add_some_of_row(
    table: np.ndarray, bins: np.ndarray, start: int, chosen: np.ndarray, addend: Any
) -> None:
    for slot in range(len(chosen)):
        add_to_cell(table, slot * STRIDE + bins[np.uint64(start + chosen[slot])], addend)


@inner
def _add_packed_neighbours(job: Pass, n_bytes: int) -> None:
    if n_bytes <= 16:
        _add_packed_of_sixteen(job, n_bytes, 1)
    else:
        _add_packed_of_sixteen(job, n_bytes, 17)


@inner
def fill_table(job: Pass, chosen: np.ndarray, scale: Any) -> None:
    """Sum these bytes of the rows, which rise, in the table's slots from the first on."""
    table, bins, row_bytes, gradients, rows, coming = job
    row_units, n_bytes, own = units(scale), len(chosen), bins[chosen[0] :]
    are_neighbours = chosen[n_bytes - 1] - chosen[0] == n_bytes - 1
    if are_neighbours and scale.packed:
        _add_packed_neighbours(Pass(table, own, row_bytes, gradients, rows, coming), n_bytes)
    elif are_neighbours:
        for i in range(len(rows)):
            fetch(own, row_bytes, gradients, coming, i)
            _add_row(table, own, rows[i] * row_bytes, n_bytes, as_exact_cell(gradients[rows[i]], row_units))
    elif scale.packed:
        for i in range(len(rows)):
            fetch(bins, row_bytes, gradients, coming, i)
            _add_some_of_row(table, bins, rows[i] * row_bytes, chosen, gradients[rows[i]])
    else:
        for i in range(len(rows)):
            fetch(bins, row_bytes, gradients, coming, i)
            cell = as_exact_cell(gradients[rows[i]], row_units)
            _add_some_of_row(table, bins, rows[i] * row_bytes, chosen, cell)
