"""Exact interventional SHAP values: a feature that is unknown takes the value of a background row.

Mix a row with one background row, feature by feature. A leaf is reached if every feature on its path comes
from a row that its splits let through. Say that they stop the background row in b features and the row in r
others. Then the leaf gives each of the b features value * (b - 1)! r! / (b + r)!, and takes
value * b! (r - 1)! / (b + r)! from each of the r. If a feature stops both, no mix reaches the leaf
(Lundberg et al., 2020).

So a leaf cares only for the set of features that stop a background row. Many background rows have the same
set, and each set is worked out once, for a whole block of rows in vector instructions.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from boostgate.data.matrix import Matrix, feature_block
from boostgate.runtime.hashing import derive_key
from boostgate.runtime.jit import bare_kernel, inner, read_only
from boostgate.runtime.threads import run_blocks
from boostgate.tree.shap import TREES_PER_CALL, Edges, LinkedNodes, TreeShap, decide

_BLOCK_ROWS = 512  # each block walks the background through the trees again
_BLOCK_FLOATS = 2**23  # very deep trees get fewer rows in a block instead of more memory


class Path(NamedTuple):
    """By depth, for the rows of the block and then those of the background."""

    goes_left: np.ndarray
    passes: np.ndarray  # 1 if all splits so far on this edge's feature let the row through
    n_stops: np.ndarray  # the features that stop it
    stop_keys: np.ndarray  # (depths, background rows) a hash of the set of those


class LeafScratch(NamedTuple):
    last_met: np.ndarray  # (slots,) the leaf that last met each feature
    depths: np.ndarray  # of the last edge on each feature of the path
    slots: np.ndarray  # those features
    table: np.ndarray  # (cells, 2) the leaf that filled the cell, and a set of stops
    examples: np.ndarray  # for each set of stops, a background row that has it
    set_weights: np.ndarray  # and the weight of all that do
    shares: np.ndarray  # (features + 1, 2, rows) by the size of a set: what a row's features gain, and lose
    rows: np.ndarray  # (2, rows) the current set's weight where a mix reaches the leaf, and the sum of losses


def add_background_values(
    forest: TreeShap,
    matrix: Matrix,
    background: Matrix,
    weights: np.ndarray,
    shap: np.ndarray,
    n_threads: int,
) -> None:
    """Add to `shap` (rows, outputs, features or more), but no bias. The background's weights sum to 1."""
    references = feature_block(background, forest.columns, 0, background.shape[0])
    n_references, n_slots, weights = background.shape[0], len(forest.features), read_only(weights, np.float64)
    n_depths = int(forest.edges.depths.max(initial=0)) + 1
    shapley = _shapley_weights(int(forest.edges.n_distinct.max(initial=0)))

    def add(start: int, stop: int) -> None:
        n_rows = stop - start
        columns = np.concatenate([feature_block(matrix, forest.columns, start, stop), references], axis=1)
        goes_left, passes = np.ones((2, n_depths, n_rows + n_references))
        path = Path(
            goes_left, passes, np.zeros(passes.shape, np.int64), np.zeros((n_depths, n_references), np.int64)
        )
        scratch = LeafScratch(
            last_met=np.zeros(n_slots, np.int64),
            depths=np.zeros(n_depths, np.int64),
            slots=np.zeros(n_depths, np.int64),
            table=np.zeros((2 << n_references.bit_length(), 2), np.int64),
            examples=np.zeros(n_references, np.int64),
            set_weights=np.zeros(n_references),
            shares=np.zeros((len(shapley), 2, n_rows)),
            rows=np.zeros((2, n_rows)),
        )
        values = np.zeros((shap.shape[1], n_slots, n_rows))
        for first in range(0, len(forest.trees), TREES_PER_CALL):
            trees = forest.trees[first : first + TREES_PER_CALL]
            _add_trees(forest.nodes, forest.edges, trees, columns, weights, shapley, path, scratch, values)
        shap[start:stop, :, forest.features] += values.transpose(2, 0, 1)

    run_blocks(add, len(shap), max(1, min(_BLOCK_ROWS, _BLOCK_FLOATS // (5 * n_depths + n_slots))), n_threads)


def _shapley_weights(most: int) -> np.ndarray:
    """[a, b] is (a - 1)! b! / (a + b)!, and 0 where a is 0."""
    own, others = np.arange(1, most + 1)[:, None], np.arange(1, most + 1)
    steps = np.hstack([1 / own, others / (own + others)])
    return np.vstack([np.zeros(most + 1), np.cumprod(steps, axis=1)])


@bare_kernel
def _add_trees(
    nodes: LinkedNodes,
    edges: Edges,
    trees: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    shapley: np.ndarray,
    path: Path,
    scratch: LeafScratch,
    shap: np.ndarray,
) -> None:
    """Add to `shap` (outputs, slots, rows). A line of `trees` starts with a split root and its output."""
    for tree in range(len(trees)):
        root = node = trees[tree, 0]
        while True:
            if nodes.slots[node] >= 0:
                decide(nodes, node, columns[nodes.columns[node]], path.goes_left[edges.depths[node]])
                node = nodes.left[node]
            else:
                _add_leaf(nodes, edges, node, weights, shapley, path, scratch, shap[trees[tree, 1]])
                while node != root and node == nodes.right[edges.parents[node]]:
                    node = edges.parents[node]
                if node == root:
                    break
                node = nodes.right[edges.parents[node]]
            _descend(nodes, edges, node, path)


@inner
def _descend(nodes: LinkedNodes, edges: Edges, node: int, path: Path) -> None:
    depth, parent = edges.depths[node], edges.parents[node]
    passes, before = path.passes[depth], path.passes[edges.depths[edges.earlier[node]]]
    goes_left, side = path.goes_left[depth - 1], 1.0 if nodes.left[parent] == node else 0.0
    n_stops, n_before = path.n_stops[depth], path.n_stops[depth - 1]
    for row in range(len(passes)):
        passes[row] = before[row] if goes_left[row] == side else 0.0
    for row in range(len(passes)):
        n_stops[row] = n_before[row] + (passes[row] != before[row])
    keys, keys_before = path.stop_keys[depth], path.stop_keys[depth - 1]
    first, own = len(passes) - len(keys), derive_key(0, nodes.slots[parent])
    for row in range(len(keys)):
        keys[row] = keys_before[row] ^ (own if passes[first + row] != before[first + row] else 0)


@inner
def _add_leaf(
    nodes: LinkedNodes,
    edges: Edges,
    leaf: int,
    weights: np.ndarray,
    shapley: np.ndarray,
    path: Path,
    scratch: LeafScratch,
    shap: np.ndarray,
) -> None:
    n_rows, n_stops = shap.shape[1], path.n_stops[edges.depths[leaf]]
    n_features = _list_features(nodes, edges, leaf, scratch)
    reached, losses = scratch.rows[0], scratch.rows[1]
    for size in range(n_features + 1):
        for row in range(n_rows):
            scratch.shares[size, 0, row] = shapley[size, np.uintp(n_stops[row])]
            scratch.shares[size, 1, row] = shapley[np.uintp(n_stops[row]), size]
    for row in range(n_rows):
        losses[row] = 0.0
    for stops in range(_list_sets(leaf, path.stop_keys[edges.depths[leaf]], weights, scratch)):
        example, amount = n_rows + scratch.examples[stops], scratch.set_weights[stops] * nodes.values[leaf]
        for row in range(n_rows):
            reached[row] = amount
        for at in range(n_features):
            passes = path.passes[scratch.depths[at]]
            for row in range(0 if passes[example] else n_rows):
                reached[row] *= passes[row]
        gain, loss = scratch.shares[n_stops[example], 0], scratch.shares[n_stops[example], 1]
        for row in range(n_rows):
            losses[row] += reached[row] * loss[row]
        for at in range(n_features):
            own = shap[scratch.slots[at]]
            for row in range(0 if path.passes[scratch.depths[at], example] else n_rows):
                own[row] += reached[row] * gain[row]
    for at in range(n_features):
        own, passes = shap[scratch.slots[at]], path.passes[scratch.depths[at]]
        for row in range(n_rows):
            own[row] -= losses[row] * (1 - passes[row])


@inner
def _list_features(nodes: LinkedNodes, edges: Edges, leaf: int, scratch: LeafScratch) -> int:
    """Each feature on the way to the leaf, with its last edge, which speaks for all of them."""
    count, node = 0, leaf
    while edges.parents[node] >= 0:
        slot = nodes.slots[edges.parents[node]]
        if scratch.last_met[slot] != leaf:  # a leaf is never node 0, with which the scratch starts
            scratch.last_met[slot] = leaf
            scratch.depths[count], scratch.slots[count] = edges.depths[node], slot
            count += 1
        node = edges.parents[node]
    return count


@inner
def _list_sets(leaf: int, keys: np.ndarray, weights: np.ndarray, scratch: LeafScratch) -> int:
    """The distinct sets of features that stop the background's rows."""
    count, table = 0, scratch.table
    for row in range(len(keys)):
        cell = keys[row] & (len(table) - 1)
        while table[cell, 0] == leaf and keys[scratch.examples[table[cell, 1]]] != keys[row]:
            cell = (cell + 1) & (len(table) - 1)
        if table[cell, 0] != leaf:
            table[cell, 0], table[cell, 1] = leaf, count
            scratch.examples[count], scratch.set_weights[count] = row, 0.0
            count += 1
        scratch.set_weights[table[cell, 1]] += weights[row]
    return count
