"""Runs a forest's program on blocks of rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from boostgate.runtime.intrinsics import LANES, clear_by_table, select_bytes
from boostgate.runtime.jit import bare_kernel, inline, inner
from boostgate.runtime.memory import aligned_zeros
from boostgate.tree.arrays import ZERO_BAND
from boostgate.tree.cut_index import count_cuts_below
from boostgate.tree.matrix_view import MatrixView, first_at_least, load_feature
from boostgate.tree.predict.program import FIRST_COLUMN, FIRST_REGISTER, MISSING_CODE, Program

_BEYOND = 2**31 - 1
_MAX_SHUFFLED_TABLE = 128


class BlockScratch(NamedTuple):
    """One thread's working memory."""

    lanes: np.ndarray
    slots: np.ndarray  # per categorical column and row, the place in a table
    low_slots: np.ndarray  # the same, up to 255
    values: np.ndarray
    counts: np.ndarray


def new_scratch(program: Program) -> BlockScratch:
    lanes = aligned_zeros((FIRST_COLUMN + len(program.columns), LANES), np.uint8)
    lanes[:FIRST_REGISTER] = np.arange(FIRST_REGISTER, dtype=np.uint8)[:, None]
    slots = np.zeros((program.n_categorical, LANES), np.uint32)
    return BlockScratch(lanes, slots, slots.astype(np.uint8), np.zeros(LANES), np.zeros(LANES, np.int64))


@inline
def _table_slot(x: float) -> int:
    return 0 if x != x else (int(x) + 1 if -1 < x < _BEYOND else _BEYOND)


@inline
def _missing_band(column: Any) -> float:
    """A value is missing unless its size is above this, which that of NaN never is."""
    return ZERO_BAND if column.zero_is_missing else -1.0


@inline
def _code(column: Any, cuts: np.ndarray, x: float) -> int:
    if not abs(x) > _missing_band(column):
        return MISSING_CODE
    return first_at_least(cuts, column.first_cut, column.stop_cut, x) - column.first_cut


@inner
def _encode_dense(
    program: Program, matrix: MatrixView, first_row: int, n: int, scratch: BlockScratch
) -> None:
    values = scratch.values[:n]
    for number in range(len(program.columns)):
        column = program.columns[number]
        load_feature(matrix, column.feature, first_row, values)
        if number < program.n_categorical:
            for i in range(n):
                scratch.slots[number, i] = _table_slot(values[i])
        else:
            count_cuts_below(program.cut_index, number, values, scratch.counts)
            codes, counts, band = scratch.lanes[FIRST_COLUMN + number], scratch.counts, _missing_band(column)
            for i in range(n):
                codes[i] = counts[i] if abs(values[i]) > band else MISSING_CODE


@inner
def _encode_sparse(
    program: Program, matrix: MatrixView, first_row: int, n: int, scratch: BlockScratch
) -> None:
    for number in range(len(program.columns)):
        if number < program.n_categorical:
            scratch.slots[number] = _table_slot(0.0)
        else:
            scratch.lanes[FIRST_COLUMN + number] = _code(program.columns[number], program.cuts, 0.0)
    for i in range(n):
        for entry in range(matrix.row_starts[first_row + i], matrix.row_starts[first_row + i + 1]):
            feature, x = matrix.features[entry], matrix.doubles[entry]
            if feature >= len(program.feature_starts) - 1:
                break
            for at in range(program.feature_starts[feature], program.feature_starts[feature + 1]):
                number = program.by_feature[at]
                if number < program.n_categorical:
                    scratch.slots[number, i] = _table_slot(x)
                else:
                    scratch.lanes[FIRST_COLUMN + number, i] = _code(program.columns[number], program.cuts, x)


@inline
def _look_up(table: np.ndarray, slots: np.ndarray, low_slots: np.ndarray, out: np.ndarray) -> None:
    if len(table) <= _MAX_SHUFFLED_TABLE:
        out[:] = 255
        if clear_by_table(out, low_slots, table, 0):
            for first in range(16, len(table), 16):
                clear_by_table(out, low_slots, table, first)
            return
    last = np.uint32(len(table) - 1)
    for i in range(len(slots)):
        out[i] = table[min(slots[i], last)]


@bare_kernel
def add_blocks(
    program: Program, matrix: MatrixView, start: int, stop: int, scratch: BlockScratch, margins: np.ndarray
) -> None:
    lanes = scratch.lanes
    for first_row in range(start, stop, LANES):
        n = min(LANES, stop - first_row)
        if len(matrix.row_starts):
            _encode_sparse(program, matrix, first_row, n, scratch)
        else:
            _encode_dense(program, matrix, first_row, n, scratch)
        for number in range(program.n_categorical):
            slots, low_slots = scratch.slots[number], scratch.low_slots[number]
            for i in range(n):
                low_slots[i] = min(slots[i], np.uint32(255))
        first_step = 0
        for piece in program.pieces:
            for step in program.steps[first_step : piece.stop]:
                if step.table >= 0:
                    table = program.tables[
                        program.table_starts[step.table] : program.table_starts[step.table + 1]
                    ]
                    number = step.column - FIRST_COLUMN
                    _look_up(table, scratch.slots[number][:n], scratch.low_slots[number], lanes[step.column])
                select_bytes(
                    lanes, (step.out, step.column, step.left, step.right), (step.add, step.mask, step.limit)
                )
            first_step = piece.stop
            leaves, values = lanes[piece.result], program.leaf_values[piece.first_leaf :]
            out = margins[piece.output][first_row:]
            for i in range(n):
                out[i] += values[leaves[i]]
