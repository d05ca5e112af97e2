"""A hash of each row's values, which is the same however the row was stored.

A row's hash is the sum of its cells' hashes, and a zero adds nothing, so sparse and dense rows agree. Numbers
count as float32 holds them, which survives a CSV file, and categories count by their text, whatever their
codes. Model files hold sums of these hashes, so nothing here may change.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from boostgate.data.feature import Feature
from boostgate.data.matrix import DenseMatrix, Matrix, SparseMatrix
from boostgate.data.schema import Schema
from boostgate.data.values import TRUTH, Plain, gist, parse_number, plain
from boostgate.runtime.hashing import derive_key
from boostgate.runtime.intrinsics import stack_array
from boostgate.runtime.jit import bare_kernel, inline
from boostgate.runtime.threads import run_blocks

EXACT_FLOAT32 = 2.0**24  # from here on float32 would merge ids and times, so whole numbers are kept instead
_SPACE = 32  # it and the control characters before it are not hashed
_BLOCK_ROWS = 1 << 15
_TILE_ROWS = 256  # their sums and cells stay in the cache, whether the matrix is stored by row or by column


class RowHashes(NamedTuple):
    """int64 for each row. `fine` leaves out the flags: small whole numbers, gaps and the named categories."""

    whole: np.ndarray
    fine: np.ndarray


def by_value(schema: Schema) -> Schema:
    """The same columns without categories, so that encoded rows keep the text of every one."""
    features = (Feature(f.name, f.kind, is_text=True) if f.is_categorical else f for f in schema.features)
    return dataclasses.replace(schema, features=tuple(features))


def row_hashes(matrix: Matrix, schema: Schema, flags: Collection[int] = (), n_threads: int = 1) -> RowHashes:
    """`flags` are the categorical features that `fine` leaves out. A streamed matrix is read into memory."""
    whole, fine = np.zeros((2, matrix.shape[0]), np.int64)
    if isinstance(matrix, SparseMatrix):
        _add_entries(matrix.row_starts, matrix.features, matrix.values, whole, fine)
        return RowHashes(whole, fine)
    flat, row_step, feature_step = matrix.flat()
    numeric = np.flatnonzero(schema.n_categories < 0)

    def add_numbers(start: int, stop: int) -> None:
        rows = slice(start, stop)
        _add_cells(flat[start * row_step :], row_step, feature_step, numeric, whole[rows], fine[rows])

    run_blocks(add_numbers, len(whole), _BLOCK_ROWS, n_threads)
    for at in np.flatnonzero(schema.n_categories >= 0).tolist():
        categories = schema.features[at].categories
        if at in matrix.unseen or len(categories) > len(whole):
            hashes = _category_hashes(matrix, schema, at)
            whole += hashes
            fine += hashes * (at not in flags)
        else:
            _add_codes(
                flat[at * feature_step :],
                row_step,
                _value_hashes(categories, at),
                at not in flags,
                whole,
                fine,
            )
    return RowHashes(whole, fine)


def _category_hashes(matrix: DenseMatrix, schema: Schema, at: int) -> np.ndarray:
    """Of each row's value in one categorical feature. 0 where it is missing."""
    levels = schema.features[at].decode(matrix.values[:, at], matrix.unseen.get(at))
    if len(levels.levels) > len(levels.codes):
        levels = levels.trimmed()
    return np.append(_value_hashes(levels.levels, at), 0)[levels.codes]


def _value_hashes(values: Sequence[Plain], at: int) -> np.ndarray:
    texts = list(map(_text_of, values))
    stops = np.fromiter(map(len, texts), np.int64, len(texts)).cumsum()
    hashes = np.empty(len(texts), np.int64)
    _hash_texts(np.frombuffer("".join(texts).encode("utf-32-le", "replace"), np.uint32), stops, at, hashes)
    return hashes


def _text_of(value: Plain) -> str:
    """The same for all that a model may take for one category: "Red" and "red ", or 7 and "007"."""
    if not isinstance(value, str):
        return str(value + 0)  # True is 1
    if len(value) > 5 and value.isascii() and value[-1].isalpha():  # the usual case, in a third of the time
        return value.lower()
    text = gist(value)
    number = parse_number(text) if text[-1:].isdigit() or text in TRUTH else None
    return text if number is None else str(plain(number + 0))


@bare_kernel
def _hash_texts(characters: np.ndarray, stops: np.ndarray, feature: int, hashes: np.ndarray) -> None:
    start = 0
    for text in range(len(stops)):
        key = derive_key(1, feature)
        for at in range(start, stops[text]):
            if characters[at] > _SPACE:
                key = derive_key(key, np.int64(characters[at]))
        hashes[text], start = key, stops[text]


@inline
def _cell_hash(value: float, feature: int) -> int:
    rounded = np.float64(np.float32(value)) if abs(value) < EXACT_FLOAT32 else np.rint(value)
    bits = -1 if np.isnan(value) else np.float64(rounded).view(np.int64)
    return 0 if rounded == 0 else derive_key(bits, feature)


@inline
def _is_fine(value: float) -> bool:
    """Yes and no are written as 0 and 1, as 1 and 2, or as -1 and 1."""
    return (value != 1) & (value != 2) & (value != -1) & (value == value)


@bare_kernel
def _add_cells(
    flat: np.ndarray,
    row_step: int,
    feature_step: int,
    features: np.ndarray,
    whole: np.ndarray,
    fine: np.ndarray,
) -> None:
    values = stack_array(_TILE_ROWS).view(np.float64)  # side by side, they are hashed in vectors
    for start in range(0, len(whole), _TILE_ROWS):
        sums, fine_sums, n_rows = whole[start:], fine[start:], min(_TILE_ROWS, len(whole) - start)
        for feature in features:
            column = flat[start * row_step + feature * feature_step :]
            for row in range(n_rows):
                values[row] = column[np.uint64(row * row_step)]
            for row in range(n_rows):
                cell = _cell_hash(values[row], feature)
                sums[row] += cell
                fine_sums[row] += cell * _is_fine(values[row])


@bare_kernel
def _add_codes(
    flat: np.ndarray, row_step: int, hashes: np.ndarray, is_fine: bool, whole: np.ndarray, fine: np.ndarray
) -> None:
    for row in range(len(whole)):
        code = flat[row * row_step]
        if 0 <= code < len(hashes):  # not NaN
            whole[row] += hashes[int(code)]
            fine[row] += hashes[int(code)] * is_fine


@bare_kernel
def _add_entries(
    row_starts: np.ndarray, features: np.ndarray, values: np.ndarray, whole: np.ndarray, fine: np.ndarray
) -> None:
    for row in range(len(whole)):
        for entry in range(row_starts[row], row_starts[row + 1]):
            cell = _cell_hash(values[entry], np.int64(features[entry]))
            whole[row] += cell
            fine[row] += cell * _is_fine(values[entry])
