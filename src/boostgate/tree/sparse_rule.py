"""XGBoost's reading of sparse input, kept for its trees: an absent entry is missing, a stored zero is not.

The kernels read an absent entry as zero. So its trees are told to treat zero as missing, and stored zeros
are moved just outside the band that counts as zero, along with any threshold that they would cross.
"""

from __future__ import annotations

import dataclasses
import weakref

import numpy as np

from boostgate.data.matrix import Matrix, SparseMatrix
from boostgate.errors import DataError
from boostgate.tree.forest import CATEGORICAL, ZERO_BAND, ZERO_IS_MISSING, Forest

ABSENT_IS_MISSING = 8  # a bit of `Forest.flags`

_STORED_ZERO = float(np.nextafter(ZERO_BAND, 1.0))
_VARIANTS: weakref.WeakKeyDictionary[Forest, Forest | None] = weakref.WeakKeyDictionary()


def adapted(forest: Forest, matrix: Matrix) -> tuple[Forest, Matrix]:
    """What the kernels are to get: the two themselves, unless XGBoost's trees meet sparse input."""
    if not isinstance(matrix, SparseMatrix):
        return forest, matrix
    if forest not in _VARIANTS:
        _VARIANTS[forest] = _variant(forest)
    variant = _VARIANTS[forest]
    return (forest, matrix) if variant is None else (variant, _with_zeros_marked(matrix))


def _variant(forest: Forest) -> Forest | None:
    follows_rule = forest.flags & ABSENT_IS_MISSING > 0
    if not follows_rule.any():
        return None
    if np.any(forest.flags[follows_rule] & CATEGORICAL):
        raise DataError(
            "A model with XGBoost's categorical splits can't take sparse input. Pass a dense array."
        )
    crossed = (forest.thresholds >= 0) & (forest.thresholds < _STORED_ZERO)
    return dataclasses.replace(
        forest,
        flags=np.where(follows_rule, forest.flags ^ ABSENT_IS_MISSING | ZERO_IS_MISSING, forest.flags),
        thresholds=np.where(crossed, _STORED_ZERO, forest.thresholds),
    )


def _with_zeros_marked(matrix: SparseMatrix) -> SparseMatrix:
    is_zero = np.abs(matrix.values) <= ZERO_BAND
    if not is_zero.any():
        return matrix
    marks = np.where(matrix.values < 0, -_STORED_ZERO, _STORED_ZERO)
    return dataclasses.replace(matrix, values=np.where(is_zero, marks, matrix.values))
