"""Runs a forest's `program` on blocks of rows: values become codes, codes masks, and masks leaves."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from boostgate.runtime.intrinsics import lowest_bit, opaque, stack_array
from boostgate.runtime.jit import bare_kernel, inline, inner
from boostgate.runtime.memory import aligned_zeros
from boostgate.runtime.vectors import convert, load, look_up, mask_bits, repeat, store, view_as, where
from boostgate.tree.arrays import ZERO_BAND
from boostgate.tree.cut_index import FEW_CUTS, count_cuts_below
from boostgate.tree.matrix_view import MatrixView, load_eight_features, load_feature
from boostgate.tree.predict.masks import (
    ALL_ROWS,
    BLOCK_ROWS,
    NO_ROWS,
    SLOT,
    all_bits_set,
    mark_at_most,
    to_planes,
    write_labels,
)
from boostgate.tree.predict.program import LABELS, MISSING_CODE, PIECES_AT_ONCE, Program

_BEYOND = 2**31 - 1
_MAX_SHUFFLED_TABLE = 240  # looked up by sixteens. Its places fit in a byte, with one for "beyond"
_TRANSPOSED_ROWS = 128  # their lines, and eight features' values, stay in the first-level cache
_SIFTED_ENTRIES = 512
_WITHOUT_SIGN = 2**63 - 1


class BlockScratch(NamedTuple):
    """One thread's working memory."""

    slots: np.ndarray
    places: np.ndarray  # per categorical column and row, the place in a table
    low_places: np.ndarray  # the same, up to 255
    values: np.ndarray  # of eight neighbouring features, and of one
    counts: np.ndarray


def new_scratch(program: Program) -> BlockScratch:
    slots = aligned_zeros((program.n_words,), np.uint64)
    slots[ALL_ROWS : ALL_ROWS + SLOT] = 2**64 - 1
    places = np.zeros((program.n_categorical, BLOCK_ROWS), np.uint32)
    values = np.zeros((9, BLOCK_ROWS + 8))  # the padding keeps the rows off each other's cache sets
    return BlockScratch(slots, places, places.astype(np.uint8), values, np.zeros(BLOCK_ROWS, np.int64))


@inline
def _table_place(x: float) -> int:
    return 0 if x != x else (int(x) + 1 if -1 < x < _BEYOND else _BEYOND)


@inline
def _missing_band(column: Any) -> float:
    """A value is missing unless its size is above this, which that of NaN never is."""
    return ZERO_BAND if column.zero_is_missing else -1.0


@inline
def _code(column: Any, cuts: np.ndarray, x: float) -> int:
    if not abs(x) > _missing_band(column):
        return MISSING_CODE
    # Halve without a branch on the value, and compare the last sixteen cuts at once.
    first, n = column.first_cut, column.stop_cut - column.first_cut
    while n > 16:
        half = n >> 1
        first, n = first + (half & -opaque(np.int64(cuts[np.uint64(first + half - 1)] < x))), n - half
    return first + lowest_bit(~mask_bits(load(cuts, first, 16) < x) | 1 << n) - column.first_cut


@inline
def _encode_values(
    program: Program, number: int, values: np.ndarray, n: int, counts: np.ndarray, codes: np.ndarray
) -> None:
    """`values` and `codes` have room for a multiple of 16."""
    column = program.columns[number]
    cuts, band = program.cuts[column.first_cut : column.stop_cut], _missing_band(column)
    if len(cuts) > FEW_CUTS:
        count_cuts_below(program.cut_index, number, values[:n], counts)
    else:
        for first in range(0, n, 16):
            x, below = load(values, first, 16), repeat(0, 16)
            for cut in cuts:
                below += where(x > cut, repeat(1, 16), 0)
            store(counts, first, below)  # narrowed here, the compiler would narrow every comparison
    for first in range(0, n, 16):
        is_known = view_as(view_as(load(values, first, 16), np.int64) & _WITHOUT_SIGN, np.float64) > band
        store(codes, first, convert(where(is_known, load(counts, first, 16), MISSING_CODE), np.uint8))


@inner
def _encode_dense(
    program: Program, matrix: MatrixView, first_row: int, n_rows: int, scratch: BlockScratch
) -> None:
    columns, order, codes = program.columns, program.by_feature, scratch.slots.view(np.uint8)
    step = _TRANSPOSED_ROWS if matrix.feature_step == 1 else BLOCK_ROWS
    for first in range(0, n_rows, step):
        n, row, loaded = min(step, n_rows - first), first_row + first, -8  # the first of eight features
        for at in range(len(order)):
            number, feature = order[at], columns[order[at]].feature
            # Eight neighbours cost as much as three single features.
            is_dense = at + 2 < len(order) and columns[order[at + 2]].feature < feature + 8
            if (
                feature >= loaded + 8
                and is_dense
                and load_eight_features(matrix, feature, row, n, scratch.values)
            ):
                loaded = feature
            values = scratch.values[min(feature - loaded, 8)]
            if feature >= loaded + 8:
                load_feature(matrix, feature, row, values[:n])
            if number < program.n_categorical:
                places = scratch.places[number][first:]
                for i in range(n):
                    places[i] = _table_place(values[i])
            else:
                _encode_values(
                    program, number, values, n, scratch.counts, codes[8 * columns[number].codes + first :]
                )


@inner
def _encode_entries(
    program: Program, matrix: MatrixView, entries: np.ndarray, rows: np.ndarray, scratch: BlockScratch
) -> None:
    starts, codes = program.feature_starts, scratch.slots.view(np.uint8)
    for i in range(len(entries)):
        feature, x = np.uint32(matrix.features[np.uint64(entries[i])]), matrix.doubles[np.uint64(entries[i])]
        for at in range(starts[feature], starts[feature + np.uint32(1)]):
            number = program.by_feature[np.uint64(at)]
            column = program.columns[np.uint64(number)]
            if number < program.n_categorical:
                scratch.places[number, rows[i]] = _table_place(x)
            else:
                codes[np.uint64(8 * column.codes + rows[i])] = _code(column, program.cuts, x)


@inner
def _encode_sparse(
    program: Program, matrix: MatrixView, first_row: int, n_rows: int, scratch: BlockScratch
) -> None:
    columns, codes = program.columns, scratch.slots.view(np.uint8)
    for number in range(len(columns)):
        if number < program.n_categorical:
            scratch.places[number] = _table_place(0.0)
        else:
            codes[8 * columns[number].codes :][:BLOCK_ROWS] = _code(columns[number], program.cuts, 0.0)
    # The entries of features that no tree uses are sifted out first, as a branch could not foresee them.
    starts, n_features = program.feature_starts, len(program.feature_starts) - 1
    entries, rows = stack_array(_SIFTED_ENTRIES), stack_array(_SIFTED_ENTRIES)
    n_sifted = 0
    for i in range(n_rows):
        for entry in range(matrix.row_starts[first_row + i], matrix.row_starts[first_row + i + 1]):
            feature = np.int64(matrix.features[np.uint64(entry)])
            entries[np.uint64(n_sifted)], rows[np.uint64(n_sifted)] = entry, i
            n_sifted += (
                starts[np.uint64(min(feature, n_features))] < starts[np.uint64(min(feature + 1, n_features))]  # type: ignore[arg-type]
            )
            if n_sifted == _SIFTED_ENTRIES:
                _encode_entries(program, matrix, entries, rows, scratch)
                n_sifted = 0
    _encode_entries(program, matrix, entries[:n_sifted], rows, scratch)


@inner
def _mark_columns(program: Program, scratch: BlockScratch) -> None:
    """From the numeric columns' codes to the masks that conditions are made of."""
    slots = scratch.slots
    for column in program.columns[program.n_categorical :]:
        planes, n_highs = column.codes, column.n_highs
        highs = planes + SLOT * (8 + column.n_lows)
        to_planes(slots, planes)
        mark_at_most(slots, planes, column.n_lows, planes + 8 * SLOT)
        mark_at_most(slots, planes + 4 * SLOT, n_highs, highs)
        missing = all_bits_set(slots, planes)
        for high in range(n_highs):
            under = load(slots, highs + SLOT * (high - 1) if high else NO_ROWS, SLOT)
            store(slots, highs + SLOT * (n_highs + high), under | missing)
    for number in range(program.n_categorical):
        places, low_places = scratch.places[number], scratch.low_places[number]
        for i in range(BLOCK_ROWS):
            low_places[i] = min(places[i], np.uint32(255))


@inner
def _look_up_categories(program: Program, step: Any, n_rows: int, scratch: BlockScratch) -> None:
    """Give a categorical column the masks of the rows that go right at its next eight steps."""
    table = program.tables[program.table_starts[step.table] : program.table_starts[step.table + 1]]
    planes = program.columns[step.column].codes
    out = scratch.slots.view(np.uint8)[8 * planes :]
    if len(table) <= _MAX_SHUFFLED_TABLE:
        low_places = scratch.low_places[step.column]
        for first in range(0, n_rows, 32):
            places, go_left = load(low_places, first, 32), repeat(np.uint8(0), 32)
            for start in range(0, len(table), 16):
                # Any place but these sixteen ends up at 128 or more, and so finds 0.
                own = places - start
                go_left |= look_up(load(table, start, 16) ^ 255, where(own < 16, own, 16) + 112)
            store(out, first, go_left ^ 255)
    else:
        wide_places, last = scratch.places[step.column], np.uint32(len(table) - 1)
        for i in range(n_rows):
            out[i] = table[min(wide_places[i], last)]
    to_planes(scratch.slots, planes)


@inner
def _add_pieces(
    leaf_values: np.ndarray, firsts: np.ndarray, labels: np.ndarray, margins: np.ndarray, rows: Any
) -> None:
    """Add the values of PIECES_AT_ONCE pieces in turn. `rows` has the first one and their number."""
    first_row, n_rows = rows
    for output in range(len(leaf_values)):
        values, out = leaf_values[output], margins[output][first_row:]
        a, b, c, d = values[firsts[0] :], values[firsts[1] :], values[firsts[2] :], values[firsts[3] :]
        for i in range(n_rows):
            two = out[i] + a[labels[i]] + b[labels[np.uint64(i + BLOCK_ROWS)]]
            out[i] = two + c[labels[np.uint64(i + 2 * BLOCK_ROWS)]] + d[labels[np.uint64(i + 3 * BLOCK_ROWS)]]


@inner
def _run(program: Program, first_row: int, n_rows: int, scratch: BlockScratch, margins: np.ndarray) -> None:
    slots, pieces, firsts = scratch.slots, program.pieces, stack_array(PIECES_AT_ONCE)
    labels, first_step, n_waiting = slots.view(np.uint8)[8 * LABELS :], 0, 0
    for number in range(len(pieces)):
        piece = pieces[number]
        for step in program.steps[first_step : piece.stop]:
            if step.table >= 0:
                _look_up_categories(program, step, n_rows, scratch)
            is_met = load(slots, step.below, SLOT) | (
                load(slots, step.high, SLOT) & load(slots, step.low, SLOT)
            )
            reach = load(slots, step.reach, SLOT)
            store(slots, step.chosen, reach & is_met)
            store(slots, step.others, reach ^ (reach & is_met))
        if piece.before_leaves < 0:
            labels[BLOCK_ROWS * n_waiting :][:BLOCK_ROWS] = 1
        else:
            write_labels(slots, piece.before_leaves, piece.n_leaves, LABELS + 8 * SLOT * n_waiting)
        firsts[n_waiting], n_waiting, first_step = piece.first_value, n_waiting + 1, piece.stop
        if (
            n_waiting == PIECES_AT_ONCE
            or number + 1 == len(pieces)
            or pieces[number + 1].output != piece.output
        ):
            firsts[n_waiting:] = 0  # the pieces that lack add the value of "none"
            labels[BLOCK_ROWS * n_waiting : BLOCK_ROWS * PIECES_AT_ONCE] = 0
            _add_pieces(program.leaf_values, firsts, labels, margins[piece.output :], (first_row, n_rows))
            n_waiting = 0


@bare_kernel
def add_blocks(
    program: Program, matrix: MatrixView, start: int, stop: int, scratch: BlockScratch, margins: np.ndarray
) -> None:
    for first_row in range(start, stop, BLOCK_ROWS):
        n_rows = min(BLOCK_ROWS, stop - first_row)
        if len(matrix.row_starts):
            _encode_sparse(program, matrix, first_row, n_rows, scratch)
        else:
            _encode_dense(program, matrix, first_row, n_rows, scratch)
        _mark_columns(program, scratch)
        _run(program, first_row, n_rows, scratch, margins)
