"""A forest, translated into steps that each handle one node for a whole block of rows.

Everything lives in rows of bytes, one byte per data row: the constants 0 to 255, registers, and columns.
A step compares a column with a limit and picks each row's leaf number from one of its children's rows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from boostgate.runtime.jit import kernel
from boostgate.tree.arrays import CATEGORICAL, MISSING_LEFT, ZERO_IS_MISSING, TreeArrays
from boostgate.tree.cut_index import CutIndex, index_cuts

# A byte can name 255 leaves and "none of these", so a larger tree is cut into pieces.
PIECE_LEAVES = 255
FIRST_REGISTER = 256
FIRST_COLUMN = 512
MISSING_CODE = 255
_COLUMN_CUTS = 254

STEP = np.dtype(
    [
        *((name, "u4") for name in ("out", "column", "left", "right")),
        *((name, "u1") for name in ("add", "mask", "limit")),
        ("table", "i4"),  # if not -1, look the column's categories up in this table first
    ],
    align=True,
)
_PIECE = np.dtype([(name, "i8") for name in ("stop", "result", "first_leaf", "output")])
_COLUMN = np.dtype([(name, "i8") for name in ("feature", "first_cut", "stop_cut", "zero_is_missing")])


class Program(NamedTuple):
    steps: np.ndarray
    pieces: np.ndarray
    leaf_values: np.ndarray
    columns: np.ndarray  # categorical ones first; a numeric one holds how many of its cuts are below x
    n_categorical: int
    cuts: np.ndarray
    cut_index: CutIndex
    # A table's byte says for one category which of eight steps go right. Its first byte is for missing
    # values, and its last for all categories beyond.
    table_starts: np.ndarray
    tables: np.ndarray
    by_feature: np.ndarray  # column numbers in feature order
    feature_starts: np.ndarray  # into `by_feature`, up to the last feature that is used


def translate(forest: TreeArrays) -> Program:
    is_split = forest.features >= 0
    is_categorical = is_split & (forest.flags & CATEGORICAL != 0)
    tests = np.zeros(len(is_split), STEP)
    tests["table"] = -1
    category_features, numbers = np.unique(forest.features[is_categorical], return_inverse=True)
    tests["column"][is_categorical] = FIRST_COLUMN + numbers
    columns, cuts = _numeric_columns(
        forest, np.flatnonzero(is_split & ~is_categorical), tests, category_features
    )

    arrays = (forest.tree_starts, forest.tree_outputs, forest.left, forest.right, forest.values)
    nodes, links, pieces, leaf_values = _schedule(*arrays)
    steps = tests[nodes]
    steps["out"], steps["left"], steps["right"] = links.T
    table_starts, tables = _category_tables(forest, nodes, np.flatnonzero(is_categorical[nodes]), steps)

    by_feature = np.argsort(columns["feature"], kind="stable")
    feature_starts = np.concatenate(([0], np.cumsum(np.bincount(columns["feature"]))))
    return Program(
        steps,
        pieces.view(_PIECE).ravel(),
        leaf_values,
        columns,
        len(category_features),
        cuts,
        index_cuts(cuts, columns["first_cut"], columns["stop_cut"] - columns["first_cut"]),
        table_starts,
        tables,
        by_feature,
        feature_starts,
    )


def _rank_within_runs(keys: np.ndarray) -> np.ndarray:
    return np.arange(len(keys)) - np.searchsorted(keys, keys)


def _numeric_columns(
    forest: TreeArrays, nodes: np.ndarray, tests: np.ndarray, category_features: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """All columns and their cuts, with the `tests` of the numeric `nodes` filled in."""
    keys = forest.features[nodes].astype(np.int64) * 2 + (forest.flags[nodes] & ZERO_IS_MISSING != 0)
    order = np.lexsort((forest.thresholds[nodes], keys))
    nodes, keys = nodes[order], keys[order]
    thresholds = forest.thresholds[nodes]
    is_new = np.ones(len(nodes), bool)
    is_new[1:] = (keys[1:] != keys[:-1]) | (thresholds[1:] != thresholds[:-1])
    cut_of_node, cut_keys = np.cumsum(is_new) - 1, keys[is_new]
    position = _rank_within_runs(cut_keys) % _COLUMN_CUTS
    first_cuts = np.flatnonzero(position == 0)

    columns = np.zeros(len(category_features) + len(first_cuts), _COLUMN)
    columns["feature"] = np.concatenate((category_features, cut_keys[first_cuts] // 2))
    numeric = columns[len(category_features) :]
    numeric["first_cut"], numeric["stop_cut"] = first_cuts, np.append(first_cuts, len(cut_keys))[1:]
    numeric["zero_is_missing"] = cut_keys[first_cuts] % 2

    # Adding 1 wraps the missing code round to 0, which is below every limit.
    missing_left = forest.flags[nodes] & MISSING_LEFT
    tests["column"][nodes] = FIRST_COLUMN + len(category_features) + np.cumsum(position == 0)[cut_of_node] - 1
    tests["add"][nodes], tests["mask"][nodes] = missing_left, 255
    tests["limit"][nodes] = position[cut_of_node] + missing_left
    return columns, thresholds[is_new]


def _category_tables(
    forest: TreeArrays, nodes: np.ndarray, categorical: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One table for every eight steps on a feature, with those `categorical` steps filled in."""
    categorical = categorical[np.argsort(steps["column"][categorical], kind="stable")]
    bits = _rank_within_runs(steps["column"][categorical]) % 8
    table_of, firsts = np.cumsum(bits == 0) - 1, np.flatnonzero(bits == 0)
    steps["mask"][categorical] = 1 << bits
    steps["table"][categorical[firsts]] = np.arange(len(firsts))

    nodes = nodes[categorical]
    first_words, stop_words = forest.category_starts[nodes], forest.category_starts[nodes + 1]
    sizes = 32 * np.maximum.reduceat(stop_words - first_words, firsts) + 16
    starts = np.concatenate(([0], np.cumsum(sizes)))
    tables = np.full(starts[-1], 255, np.uint8)
    if len(nodes):
        where = np.column_stack((starts[table_of], bits, first_words, stop_words))
        _clear_left_bits(tables, where, forest.flags[nodes], forest.category_words)
    # Past its last category that goes left, a table needs one entry. It is read in sixteens.
    places = np.arange(len(tables)) - np.repeat(starts[:-1], sizes)
    needed = (np.maximum.reduceat(places * (tables != 255), starts[:-1]) + 17) & -16
    return np.concatenate(([0], np.cumsum(needed))), tables[places < np.repeat(needed, sizes)]


@kernel
def _clear_left_bits(tables: np.ndarray, where: np.ndarray, flags: np.ndarray, words: np.ndarray) -> None:
    for i in range(len(flags)):
        start, bit, first_word, stop_word = where[i, 0], where[i, 1], where[i, 2], where[i, 3]
        tables[start] ^= (flags[i] & MISSING_LEFT) << bit
        for code in range(32 * (stop_word - first_word)):
            tables[start + 1 + code] ^= (words[first_word + (code >> 5)] >> (code & 31) & 1) << bit


def _schedule(
    tree_starts: np.ndarray, outputs: np.ndarray, left: np.ndarray, right: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each step's node and its rows (out, left, right), the pieces, and their leaf values."""
    n_nodes = np.diff(tree_starts)
    n_pieces = -(-((n_nodes + 1) // 2) // PIECE_LEAVES)
    steps = np.empty((int(n_pieces @ (n_nodes // 2)), 4), np.int32)
    pieces = np.empty((n_pieces.sum(), 4), np.int64)
    leaf_values = np.zeros(len(values) + len(pieces))
    scratch = np.empty((3, n_nodes.max(initial=0) + FIRST_COLUMN), np.int64)
    n_steps = _schedule_pieces(tree_starts, outputs, left, right, values, steps, pieces, leaf_values, scratch)
    return steps[:n_steps, 0], steps[:n_steps, 1:], pieces, leaf_values


@kernel
def _schedule_pieces(
    tree_starts: np.ndarray,
    outputs: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    values: np.ndarray,
    steps: np.ndarray,
    pieces: np.ndarray,
    leaf_values: np.ndarray,
    scratch: np.ndarray,
) -> int:
    # Every node but a root has one parent, which comes before it. Constant 0 is "none of these": it adds 0.
    rank, row_of, free = scratch[0], scratch[1], scratch[2]
    n_steps = n_pieces = n_values = 0
    for tree in range(len(outputs)):
        root, n_nodes = tree_starts[tree], tree_starts[tree + 1] - tree_starts[tree]
        for node in range(n_nodes - 1, -1, -1):  # for now, `row_of` counts the leaves below
            row_of[node] = (
                1 if left[root + node] < 0 else row_of[left[root + node]] + row_of[right[root + node]]
            )
        n_leaves, rank[0] = row_of[0], 0
        for node in range(n_nodes):
            if left[root + node] >= 0:
                rank[left[root + node]] = rank[node]
                rank[right[root + node]] = rank[node] + row_of[left[root + node]]
        for first in range(0, n_leaves, PIECE_LEAVES):
            n_free, unused = 0, FIRST_REGISTER
            for node in range(n_nodes - 1, -1, -1):
                row_of[node] = 0
                if left[root + node] < 0:
                    if first <= rank[node] < first + PIECE_LEAVES:
                        row_of[node] = rank[node] - first + 1
                        leaf_values[n_values + row_of[node]] = values[root + node]
                    continue
                low, high = row_of[left[root + node]], row_of[right[root + node]]
                if low == 0 and high == 0:
                    continue
                for row in (low, high):
                    free[n_free] = row
                    n_free += row >= FIRST_REGISTER
                if n_free == 0:
                    free[0], n_free, unused = unused, 1, unused + 1
                n_free -= 1
                row_of[node] = free[n_free]
                steps[n_steps, 0], steps[n_steps, 1] = root + node, row_of[node]
                steps[n_steps, 2], steps[n_steps, 3] = low, high
                n_steps += 1
            pieces[n_pieces, 0], pieces[n_pieces, 1] = n_steps, row_of[0]
            pieces[n_pieces, 2], pieces[n_pieces, 3] = n_values, outputs[tree]
            n_pieces += 1
            n_values += min(PIECE_LEAVES, n_leaves - first) + 1
    return n_steps
