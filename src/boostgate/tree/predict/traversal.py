"""Prediction by walking one row down the trees: for a few rows, huge trees, and leaf indices.

Many trees take a step in turn, so that their loads overlap and no branch depends on a comparison. The whole
forest is one int32 array, since each argument of a kernel costs as much as walking ten trees:

    the number of trees; each one's root and output; the splits; the leaves; the sets of categories

A link is a split's position in the array, or the complement of a leaf's.
"""

from __future__ import annotations

import numpy as np

from boostgate.runtime.intrinsics import stack_array
from boostgate.runtime.jit import bare_kernel, inline, inner
from boostgate.tree.arrays import CATEGORICAL, MISSING_LEFT, ZERO_BAND, ZERO_IS_MISSING, TreeArrays
from boostgate.tree.matrix_view import MatrixView, load_row

# `number` is a threshold, the position of a set, or a leaf's value. A set begins with its size.
_SPLIT = np.dtype([("number", "f8"), *((name, "i4") for name in ("left", "right", "feature", "flags"))])
_LEAF = np.dtype([("number", "f8"), ("node", "i4"), ("padding", "i4")])
_LEFT, _FEATURE, _FLAGS, _NODE = map(np.uint64, (2, 4, 5, 2))
_HEADER = 2
_TREES_AT_ONCE = 128


def lay_out(forest: TreeArrays) -> np.ndarray:
    is_split = forest.features >= 0
    splits, leaves = np.zeros(is_split.sum(), _SPLIT), np.zeros((~is_split).sum(), _LEAF)
    first_split, first_leaf, first_set = np.cumsum(
        [_HEADER + 2 * forest.n_trees, splits.nbytes // 4, leaves.nbytes // 4]
    )
    is_set = forest.flags[is_split] & CATEGORICAL != 0
    set_starts, set_sizes = (
        own[is_split][is_set] for own in (forest.category_starts[:-1], np.diff(forest.category_starts))
    )
    sets = np.insert(forest.category_words.view(np.int32), set_starts, set_sizes)
    if first_set + len(sets) >= 2**31:
        raise MemoryError("The trees take more than 8 GiB, which is the limit for prediction.")

    links = np.empty(len(is_split), np.int32)
    links[is_split] = first_split + np.arange(len(splits)) * (_SPLIT.itemsize // 4)
    links[~is_split] = ~(first_leaf + np.arange(len(leaves)) * (_LEAF.itemsize // 4))
    splits["number"], splits["feature"] = forest.thresholds[is_split], forest.features[is_split]
    splits["number"][is_set] = first_set + set_starts + np.arange(len(set_starts))
    splits["left"], splits["right"] = links[forest.children()[:, is_split]]
    splits["flags"] = forest.flags[is_split] & (MISSING_LEFT | CATEGORICAL | ZERO_IS_MISSING)
    leaves["number"] = forest.values[~is_split]
    leaves["node"] = (np.arange(len(is_split)) - forest.per_node(forest.tree_starts[:-1]))[~is_split]
    trees = np.column_stack((links[forest.tree_starts[:-1]], forest.tree_outputs)).ravel()
    return np.concatenate(
        (np.array([forest.n_trees, 0], np.int32), trees, splits.view(np.int32), leaves.view(np.int32), sets)
    )


@inline
def _goes_right(layout: np.ndarray, flags: int, number: float, x: float) -> bool:
    if x != x or (flags & ZERO_IS_MISSING and abs(x) <= ZERO_BAND):
        return flags & MISSING_LEFT == 0
    if flags & CATEGORICAL:
        code, at = int(x) if -1 < x < 2.0**31 else 2**31, int(number)
        return code >> 5 >= layout[at] or layout[np.uint64(at + 1 + (code >> 5))] >> (code & 31) & 1 == 0
    return x > number


@inner
def _walk(layout: np.ndarray, row: np.ndarray, margins: np.ndarray, leaves: np.ndarray) -> None:
    """Fill `leaves` by tree or, if that is empty, add to `margins` by output."""
    numbers, one = layout[: len(layout) & -2].view(np.float64), np.uint64(1)
    links, walking = stack_array(_TREES_AT_ONCE), stack_array(_TREES_AT_ONCE)
    for first in range(0, layout[0], _TREES_AT_ONCE):
        trees, n_trees, n_walking = layout[_HEADER + 2 * first :], min(_TREES_AT_ONCE, layout[0] - first), 0
        for tree in range(n_trees):
            links[tree], walking[np.uint64(n_walking)] = trees[2 * tree], tree
            n_walking += trees[2 * tree] >= 0
        while n_walking:
            n_stepping, n_walking = n_walking, 0
            for i in range(n_stepping):
                own = np.uint64(walking[i])
                at = np.uint64(links[own])
                x = row[np.uint32(layout[at + _FEATURE])]
                number, flags = numbers[at >> one], layout[at + _FLAGS]
                is_right = x > number
                if flags > MISSING_LEFT or x != x:
                    is_right = _goes_right(layout, flags, number, x)
                links[own] = link = layout[at + _LEFT + np.uint64(is_right)]
                walking[np.uint64(n_walking)] = own
                n_walking += link >= 0
        if len(leaves):
            for tree in range(n_trees):
                leaves[first + tree] = layout[np.uint64(~links[tree]) + _NODE]
        elif len(margins) == 1:  # the sum stays in a register
            margin = margins[0]
            for tree in range(n_trees):
                margin += numbers[np.uint64(~links[tree]) >> one]
            margins[0] = margin
        else:
            for tree in range(n_trees):
                margins[np.uint32(trees[2 * tree + 1])] += numbers[np.uint64(~links[tree]) >> one]


@bare_kernel
def add_row(layout: np.ndarray, row: np.ndarray, margins: np.ndarray) -> None:
    _walk(layout, row, margins, layout[:0])


@bare_kernel
def walk_rows(
    layout: np.ndarray,
    matrix: MatrixView,
    first: int,
    row: np.ndarray,
    margins: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """`margins` and `leaves` have a row for each from `first` on. `row` is scratch space, all zeros."""
    for i in range(len(margins)):
        load_row(matrix, first + i, row, i > 0)
        _walk(layout, row, margins[i], leaves[i])
