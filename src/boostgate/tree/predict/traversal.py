"""Prediction by walking one row down the trees: for a few rows, huge trees, and leaf indices.

Eight trees take a step in turn, so that their loads overlap, and no branch depends on a comparison. A step
is `next = first child + (not input <= threshold)`, and all special cases are moved out of it into the row's
*inputs*: a feature's value as one kind of node needs it. A missing value is NaN for the nodes that send it
right, and minus infinity for the others. A leaf is its own first child, and its input is always minus
infinity, so a tree that has ended stays where it is.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from boostgate.runtime.intrinsics import bits_of, float64_from_bits, stack_array
from boostgate.runtime.jit import bare_kernel, inline, inner, kernel
from boostgate.runtime.memory import aligned_zeros
from boostgate.runtime.pinned import pin
from boostgate.tree.arrays import CATEGORICAL, MISSING_LEFT, ZERO_BAND, ZERO_IS_MISSING, TreeArrays
from boostgate.tree.matrix_view import MatrixView, load_row

# `number` is a threshold or a leaf's value. At a categorical split, whose `input` has its top bit set, it is
# two uint32: the first word of its set and the number of bits. A node's position counts in eight bytes.
_NODE = np.dtype([("number", "f8"), ("input", "u4"), ("child", "u4")])
_INPUT = np.dtype([("feature", "u4"), ("flags", "u4")])
_IS_SET = 1 << 31
STACK_INPUTS = 4096
# A category's input is a NaN, which goes right, whose low half is its bit in a set, which may take it left.
# A set's first word is for the special cases.
_NAN_BITS, _NO_BIT, _MISSING_BIT, _FIRST_BIT = 0x7FF8 << 48, 0, 31, 32


class Layout(NamedTuple):
    numbers: np.ndarray  # the nodes as float64
    links: np.ndarray  # and as uint32
    roots: np.ndarray  # filled up to a multiple of eight
    outputs: np.ndarray
    inputs: np.ndarray  # but for the leaves', which is the first
    sets: np.ndarray  # a word of zeros, and then those of the categorical splits
    originals: np.ndarray  # each node's number in the forest
    tree_starts: np.ndarray
    vectors: np.ndarray  # the forest's values if leaves have several, or else no rows


def lay_out(forest: TreeArrays) -> Layout:
    """Siblings become neighbours: a tree's j-th split has the children 2 j + 1 and 2 j + 2."""
    splits, starts = np.flatnonzero(forest.features >= 0), forest.tree_starts
    trees = forest.per_node(np.arange(forest.n_trees))[splits]
    children = trees + 1 + 2 * np.arange(len(splits))  # a tree has one node more than twice its splits
    positions = forest.per_node(starts[:-1])
    positions[forest.children()[:, splits]] = children, children + 1
    originals = np.empty(len(positions), np.int32)
    originals[positions] = np.arange(len(positions))

    nodes, flags, at = aligned_zeros((len(positions),), _NODE), forest.flags[splits], positions[splits]
    nodes["child"] = 2 * np.arange(len(nodes))
    if forest.values.ndim == 1:
        nodes["number"] = forest.values[originals]
    is_set = flags & CATEGORICAL != 0
    kinds = np.where(is_set, CATEGORICAL, flags & (MISSING_LEFT | ZERO_IS_MISSING))
    distinct, numbers = np.unique(forest.features[splits].astype(np.int64) * 8 + kinds, return_inverse=True)
    inputs = np.zeros(len(distinct), _INPUT)
    inputs["feature"], inputs["flags"] = np.divmod(distinct, 8)
    nodes["child"][at], nodes["input"][at] = 2 * children, 1 + numbers + _IS_SET * is_set
    nodes["number"][at] = forest.thresholds[splits]
    sets, nodes["number"][at[is_set]] = _sets(forest, splits[is_set])

    roots = 2 * starts[np.minimum(np.arange(-(-forest.n_trees // 8) * 8), forest.n_trees - 1)]
    vectors = forest.values if forest.values.ndim == 2 else forest.values[:0, None]
    numbers, links = nodes.view(np.float64), nodes.view(np.uint32)
    return pin(Layout(numbers, links, roots, forest.tree_outputs, inputs, sets, originals, starts, vectors))


def _sets(forest: TreeArrays, splits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The words of these categorical splits' sets, and the `number` of each."""
    firsts, sizes = forest.category_starts[splits], np.diff(forest.category_starts)[splits]
    specials = (forest.flags[splits] & MISSING_LEFT).astype(np.uint32) << _MISSING_BIT
    words = np.concatenate((np.zeros(1, np.uint32), np.insert(forest.category_words, firsts, specials)))
    if len(words) >= 2**32:
        raise MemoryError("The trees' categories take more than 16 GiB, which is the limit for prediction.")
    n_bits = np.minimum(_FIRST_BIT + 32 * sizes, 2**31 - 1)
    return words, (1 + firsts + np.arange(len(splits)) + (n_bits << 32)).view(np.float64)


@inline
def _prepare(layout: Layout, row: np.ndarray, inputs: np.ndarray) -> None:
    inputs[0] = -np.inf
    for at in range(len(layout.inputs)):
        x, flags = row[layout.inputs[at].feature], layout.inputs[at].flags
        if flags & CATEGORICAL:
            bit = _FIRST_BIT + int(x) if -1 < x < 2.0**31 else _NO_BIT if x == x else _MISSING_BIT
            x = float64_from_bits(_NAN_BITS | bit)
        elif x != x or (flags & ZERO_IS_MISSING and abs(x) <= ZERO_BAND):
            x = -np.inf if flags & MISSING_LEFT else np.nan
        inputs[np.uint64(at + 1)] = x


@inline
def _step(layout: Layout, inputs: np.ndarray, at: int, has_sets: bool) -> int:
    links, number = layout.links, layout.numbers[np.uint64(at)]
    which, child = np.int64(links[np.uint64(2 * at + 2)]), np.int64(links[np.uint64(2 * at + 3)])
    if not has_sets:
        return child + 2 * np.int64(not inputs[np.uint64(which)] <= number)  # type: ignore[return-value]
    x, place = inputs[np.uint64(which & (_IS_SET - 1))], bits_of(number) & -(which >> 31)
    bit = bits_of(x) & 0xFFFFFFFF
    bit &= (bit - (place >> 32)) >> 63  # none, past the set's end
    is_in_set = np.int64(layout.sets[np.uint64((place & 0xFFFFFFFF) + (bit >> 5))]) >> (bit & 31) & 1
    return child + 2 * (np.int64(not x <= number) - is_in_set)


@inline
def _step_four(layout: Layout, inputs: np.ndarray, four: Any, has_sets: bool) -> tuple[int, int, int, int]:
    return (
        _step(layout, inputs, four[0], has_sets),
        _step(layout, inputs, four[1], has_sets),
        _step(layout, inputs, four[2], has_sets),
        _step(layout, inputs, four[3], has_sets),
    )


@inline
def _walk_eight(
    layout: Layout, inputs: np.ndarray, roots: np.ndarray, has_sets: bool, ends: np.ndarray
) -> None:
    a, b, progress = (roots[0], roots[1], roots[2], roots[3]), (roots[4], roots[5], roots[6], roots[7]), -1
    while True:
        a, b = _step_four(layout, inputs, a, has_sets), _step_four(layout, inputs, b, has_sets)
        before, progress = progress, a[0] + a[1] + a[2] + a[3] + b[0] + b[1] + b[2] + b[3]
        if progress == before:  # children come after their parents, so none has moved
            break
    ends[0], ends[1], ends[2], ends[3] = a
    ends[4], ends[5], ends[6], ends[7] = b


@inner
def _walk(
    layout: Layout, row: np.ndarray, inputs: np.ndarray, margins: np.ndarray, leaves: np.ndarray
) -> None:
    """Fill `leaves` by tree or, if that is empty, add to `margins` by output."""
    _prepare(layout, row, inputs)
    ends, n_trees = stack_array(8), len(layout.outputs)
    for first in range(0, n_trees, 8):
        if len(layout.sets) > 1:
            _walk_eight(layout, inputs, layout.roots[first:], True, ends)
        else:
            _walk_eight(layout, inputs, layout.roots[first:], False, ends)
        n, outputs = min(8, n_trees - first), layout.outputs[first:]
        if len(leaves):
            for i in range(n):
                leaves[first + i] = layout.originals[ends[i] >> 1] - layout.tree_starts[first + i]
        elif len(layout.vectors):
            for i in range(n):
                values, own = layout.vectors[layout.originals[ends[i] >> 1]], margins[outputs[i] :]
                for output in range(len(values)):
                    own[output] += values[output]
        elif len(margins) == 1:  # the sum stays in a register
            margin = margins[0]
            for i in range(n):
                margin += layout.numbers[np.uint64(ends[i])]
            margins[0] = margin
        else:
            for i in range(n):
                margins[np.uint32(outputs[i])] += layout.numbers[np.uint64(ends[i])]


@bare_kernel
def add_row(layout: Layout, row: np.ndarray, margins: np.ndarray) -> None:
    """For fewer than STACK_INPUTS inputs. Allocating room for them would cost as much as thirty trees."""
    _walk(layout, row, stack_array(STACK_INPUTS).view(np.float64), margins, layout.originals[:0])


@kernel
def walk_rows(
    layout: Layout, matrix: MatrixView, n_features: int, first: int, margins: np.ndarray, leaves: np.ndarray
) -> None:
    """`margins` and `leaves` have a row for each from `first` on."""
    row, inputs = np.zeros(n_features), np.empty(len(layout.inputs) + 1)
    for i in range(len(margins)):
        load_row(matrix, first + i, row, i > 0)
        _walk(layout, row, inputs, margins[i], leaves[i])
