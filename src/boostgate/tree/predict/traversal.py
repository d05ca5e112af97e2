"""Prediction by walking each row down each tree: for a few rows, huge trees, and leaf indices."""

from __future__ import annotations

from typing import Any

import numpy as np

from boostgate.runtime.jit import bare_kernel, inline
from boostgate.tree.arrays import CATEGORICAL, MISSING_LEFT, ZERO_BAND, ZERO_IS_MISSING, TreeArrays
from boostgate.tree.matrix_view import MatrixView, value_at

# `number` is a threshold or a leaf's value; `children` count from the forest's first node.
_STEP = np.dtype(
    [
        ("number", "f8"),
        ("feature", "i4"),
        ("flags", "u4"),
        ("left", "u4"),
        ("right", "u4"),
        ("first_word", "u4"),
        ("n_words", "u4"),
    ]
)


def lay_out(forest: TreeArrays) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The first arguments of this module's kernels. A node takes half a cache line."""
    steps = np.empty(len(forest.features), _STEP)
    steps["number"] = np.where(forest.features < 0, forest.values, forest.thresholds)
    steps["feature"], steps["flags"] = forest.features, forest.flags
    steps["left"], steps["right"] = forest.children()
    steps["first_word"], steps["n_words"] = forest.category_starts[:-1], np.diff(forest.category_starts)
    return steps, forest.category_words, forest.tree_starts, forest.tree_outputs


@inline
def _child(step: Any, words: np.ndarray, x: float) -> int:
    if x != x or (step.flags & ZERO_IS_MISSING and abs(x) <= ZERO_BAND):
        goes_left = step.flags & MISSING_LEFT != 0
    elif step.flags & CATEGORICAL:
        code = int(x) if -1 < x < 2.0**31 else 2**31
        goes_left = code >> 5 < step.n_words and words[step.first_word + (code >> 5)] >> (code & 31) & 1 != 0
    else:
        goes_left = x <= step.number
    return step.left if goes_left else step.right


@bare_kernel
def add_row(
    steps: np.ndarray,
    words: np.ndarray,
    roots: np.ndarray,
    outputs: np.ndarray,
    row: np.ndarray,
    out: np.ndarray,
) -> None:
    for tree in range(len(outputs)):
        step = steps[roots[tree]]
        while step.feature >= 0:
            step = steps[_child(step, words, row[np.uint64(step.feature)])]
        out[outputs[tree]] += step.number


@bare_kernel
def walk_rows(
    steps: np.ndarray,
    words: np.ndarray,
    roots: np.ndarray,
    outputs: np.ndarray,
    matrix: MatrixView,
    start: int,
    stop: int,
    margins: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Add to `margins` (outputs, rows) or, if that is empty, fill `leaves` (rows, trees)."""
    for tree in range(len(outputs)):
        for row in range(start, stop):
            node = roots[tree]
            while steps[node].feature >= 0:
                node = _child(steps[node], words, value_at(matrix, row, steps[node].feature))
            if margins.size:
                margins[outputs[tree], row] += steps[node].number
            else:
                leaves[row, tree] = node - roots[tree]
