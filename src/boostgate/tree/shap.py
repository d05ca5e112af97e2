"""Exact path-dependent TreeSHAP by quadrature, on a block of rows at a time.

For each feature j on the path to a leaf, let z be the share of the training data that its splits let through,
and o be 1 if they let the row through, else 0. With g(t) = o t + z (1 - t), the leaf gives feature i

    value * (o_i - z_i) * (the integral over [0, 1] of the product of g_j(t) for j != i).

That is a polynomial of degree under d, the number of distinct features on the path, so ceil(d / 2)
Gauss-Legendre points integrate it exactly. Products are passed down the tree and their sums back up, at a
cost of O(nodes * d) a row. A later split on a feature replaces the earlier one's g and takes back its share.

Two features i and k share half the integral of value * (o_i - z_i) * (o_k - z_k) * (the other g_j) each way,
so an edge meets each feature above it once, at a cost of O(nodes * d * d) a row.

An edge is named by the node that it leads to. The forest has passed its `check` or came from a learner.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss

from boostgate.data.matrix import Matrix, feature_block
from boostgate.errors import ParameterError
from boostgate.runtime.jit import bare_kernel, inline, inner, read_only
from boostgate.runtime.threads import run_blocks
from boostgate.tree.arrays import CATEGORICAL, MISSING_LEFT, ZERO_BAND, ZERO_IS_MISSING, TreeArrays

MAX_PATH_FEATURES = 1000

_BLOCK_ROWS = 128
_BLOCK_FLOATS = 2**23  # very deep trees get fewer rows in a block instead of more memory
TREES_PER_CALL = 512  # so that Ctrl-C is seen soon
# How a row stands with the splits on an edge's feature, from the root down to that edge.
_LOST_EARLIER, _LOST_HERE, _THROUGH = 0.0, 1.0, 2.0


class LinkedNodes(NamedTuple):
    """A forest's nodes, with children counted through the whole forest."""

    slots: np.ndarray  # the feature that the split is credited to, counted among those in use; -1 at a leaf
    columns: np.ndarray  # the one that it reads, likewise
    thresholds: np.ndarray
    flags: np.ndarray
    left: np.ndarray
    right: np.ndarray
    values: np.ndarray
    category_starts: np.ndarray
    category_words: np.ndarray


class Edges(NamedTuple):
    parents: np.ndarray  # -1 at a root
    depths: np.ndarray
    earlier: np.ndarray  # the nearest edge above on the same feature, or else the root
    n_distinct: np.ndarray  # features on the path
    shares: np.ndarray  # of the parent's training data
    feature_shares: np.ndarray  # z; 1 at a root
    reach: np.ndarray  # the share of all training data


class PathScratch(NamedTuple):
    """One entry for each depth of the current path."""

    goes_left: np.ndarray  # (depths, rows)
    standing: np.ndarray  # (depths, rows)
    products: np.ndarray  # (depths, points, rows)
    sums: np.ndarray  # (depths, points, rows)
    last_met: np.ndarray  # (slots,) not by depth: the edge that last met each feature above it


class TreeShap:
    """What TreeSHAP needs of a forest, worked out once."""

    def __init__(self, forest: TreeArrays, credited: np.ndarray | None = None) -> None:
        """Features that are `credited` to the same one count as one: they are known or unknown together."""
        is_split = forest.features >= 0
        read = forest.features[is_split]
        self.columns, columns = np.unique(read, return_inverse=True)
        self.features, slots = np.unique(read if credited is None else credited[read], return_inverse=True)
        self.nodes = _linked_nodes(forest, slots, columns)
        self.edges = _edges(self.nodes, forest.covers)
        roots = forest.tree_starts[:-1]
        self._expected = np.bincount(forest.per_node(forest.tree_outputs), self.edges.reach * forest.values)
        n_distinct = np.maximum.reduceat(self.edges.n_distinct, roots)
        if n_distinct.max(initial=0) > MAX_PATH_FEATURES:
            raise ParameterError(
                f"SHAP values need trees with at most {MAX_PATH_FEATURES} features on a path."
            )
        n_points = (n_distinct + 1) // 2
        self._quadrature, firsts = _quadrature(n_points)
        self.trees = np.column_stack([roots, forest.tree_outputs, firsts, firsts + n_points])[is_split[roots]]
        self._path_shape = (int(self.edges.depths.max(initial=0)) + 1, int(n_points.max(initial=1)))

    def add_values(self, matrix: Matrix, shap: np.ndarray, n_threads: int) -> None:
        def add(start: int, stop: int) -> None:
            values, _ = self._explain(matrix, start, stop, shap.shape[1], 0)
            shap[start:stop, :, self.features] += values.transpose(2, 0, 1)

        shap[:, : len(self._expected), -1] += self._expected
        run_blocks(add, len(shap), self._block_rows(0), n_threads)

    def add_interaction_values(self, matrix: Matrix, shap: np.ndarray, n_threads: int) -> None:
        n_outputs, features, slots = shap.shape[1], self.features, np.arange(len(self.features))

        def add(start: int, stop: int) -> None:
            values, pairs = self._explain(matrix, start, stop, n_outputs, len(features))
            pairs = (pairs + pairs.swapaxes(1, 2)) / 2
            pairs[:, slots, slots] = values - pairs.sum(axis=2)
            shap[start:stop, :, features[:, None], features] += pairs.transpose(3, 0, 1, 2)

        shap[:, : len(self._expected), -1, -1] += self._expected
        run_blocks(add, len(shap), self._block_rows(n_outputs * len(features) ** 2), n_threads)

    def _block_rows(self, pairs_of_a_row: int) -> int:
        return max(1, min(_BLOCK_ROWS, _BLOCK_FLOATS // (math.prod(self._path_shape) + pairs_of_a_row)))

    def _explain(
        self, matrix: Matrix, start: int, stop: int, n_outputs: int, n_paired: int
    ) -> tuple[np.ndarray, np.ndarray]:
        columns = feature_block(matrix, self.columns, start, stop)
        n_slots, n_rows, (n_depths, n_points) = len(self.features), stop - start, self._path_shape
        goes_left, standing = np.empty((2, n_depths, n_rows))
        products, sums = np.zeros((2, n_depths, n_points, n_rows))
        scratch = PathScratch(goes_left, standing, products, sums, np.zeros(n_slots, np.int64))
        values = np.zeros((n_outputs, n_slots, n_rows))
        pairs = np.zeros((n_outputs, n_paired, n_paired, n_rows))
        for first in range(0, len(self.trees), TREES_PER_CALL):
            trees = self.trees[first : first + TREES_PER_CALL]
            _add_tree_shap(self.nodes, self.edges, trees, self._quadrature, columns, scratch, values, pairs)
        return values, pairs


def _linked_nodes(forest: TreeArrays, slots: np.ndarray, columns: np.ndarray) -> LinkedNodes:
    """`slots` and `columns` are of the splits alone."""
    left, right = read_only(forest.children())
    by_node = np.full((2, len(left)), -1, np.int64)
    by_node[:, forest.features >= 0] = slots, columns
    return LinkedNodes(
        slots=read_only(by_node[0]),
        columns=read_only(by_node[1]),
        thresholds=forest.thresholds,
        flags=forest.flags,
        left=left,
        right=right,
        values=forest.values,
        category_starts=forest.category_starts,
        category_words=forest.category_words,
    )


def _edges(nodes: LinkedNodes, covers: np.ndarray) -> Edges:
    n_nodes = len(covers)
    edges = Edges(np.full(n_nodes, -1, np.int64), *np.zeros((3, n_nodes), np.int64), *np.ones((3, n_nodes)))
    _describe_edges(nodes, covers, edges)
    return edges


def _quadrature(n_points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points on [0, 1] with their weights for every size in use, and where each tree's rule starts."""
    sizes, size_of_tree = np.unique(np.maximum(n_points, 1), return_inverse=True)
    rules = [np.column_stack(leggauss(size)) / 2 + (0.5, 0.0) for size in sizes]
    return np.concatenate([np.zeros((0, 2)), *rules]), (np.cumsum(sizes) - sizes)[size_of_tree]


@bare_kernel
def _describe_edges(nodes: LinkedNodes, covers: np.ndarray, edges: Edges) -> None:
    """Fill in `edges`, which arrives with the values of a root everywhere."""
    for node in range(len(covers)):
        if nodes.slots[node] < 0:
            continue
        earlier = node
        while edges.parents[earlier] >= 0 and nodes.slots[edges.parents[earlier]] != nodes.slots[node]:
            earlier = edges.parents[earlier]
        total = covers[nodes.left[node]] + covers[nodes.right[node]]
        for child in (nodes.left[node], nodes.right[node]):
            share = covers[child] / total if total > 0 else 0.5
            edges.parents[child] = node
            edges.depths[child] = edges.depths[node] + 1
            edges.earlier[child] = earlier
            edges.n_distinct[child] = edges.n_distinct[node] + (edges.parents[earlier] < 0)
            edges.shares[child] = share
            edges.feature_shares[child] = edges.feature_shares[earlier] * share
            edges.reach[child] = edges.reach[node] * share


@bare_kernel
def _add_tree_shap(
    nodes: LinkedNodes,
    edges: Edges,
    trees: np.ndarray,
    quadrature: np.ndarray,
    columns: np.ndarray,
    scratch: PathScratch,
    shap: np.ndarray,
    pairs: np.ndarray,
) -> None:
    """Add to `shap` (outputs, slots, rows) for `columns` of rows, and to `pairs` unless it is empty.

    A line of `trees` holds a root that is no leaf, its output, and its span of `quadrature` (points, 2).
    """
    for point in range(scratch.products.shape[1]):
        for row in range(columns.shape[1]):
            scratch.products[0, point, row] = 1.0
            scratch.standing[0, row] = _THROUGH
    for tree in range(len(trees)):
        root, output = trees[tree, 0], trees[tree, 1]
        points = quadrature[trees[tree, 2] : trees[tree, 3]]
        node = root
        while True:
            if nodes.slots[node] >= 0:
                decide(nodes, node, columns[nodes.columns[node]], scratch.goes_left[edges.depths[node]])
                node = nodes.left[node]
            else:
                finished = True
                while finished and node != root:
                    parent = edges.parents[node]
                    _ascend(edges, node, points, scratch, shap[output, nodes.slots[parent]])
                    if pairs.shape[1]:
                        _add_pairs(nodes, edges, node, points, scratch, pairs[output])
                    finished = node == nodes.right[parent]
                    node = parent if finished else nodes.right[parent]
                if finished:
                    break
            _descend(nodes, edges, node, points, scratch)


@inner
def decide(nodes: LinkedNodes, node: int, column: np.ndarray, goes_left: np.ndarray) -> None:
    """Write 1 for each value that the split sends left, and 0 for the others."""
    flags = nodes.flags[node]
    missing_left = 1.0 if flags & MISSING_LEFT else 0.0
    if flags & CATEGORICAL:
        words = nodes.category_words[nodes.category_starts[node] : nodes.category_starts[node + 1]]
        for row in range(len(column)):
            x = column[row]
            if -1 < x < 32 * len(words):
                goes_left[row] = (words[int(x) >> 5] >> (int(x) & 31)) & 1
            else:
                goes_left[row] = missing_left if np.isnan(x) else 0.0
        return
    threshold = nodes.thresholds[node]
    band = ZERO_BAND if flags & ZERO_IS_MISSING else -1.0
    for row in range(len(column)):
        x = column[row]
        goes_left[row] = (1.0 if x <= threshold else 0.0) if abs(x) > band else missing_left


@inline
def _by_standing(standing: float, through: float, lost_here: float, lost_earlier: float) -> float:
    return through if standing == _THROUGH else (lost_here if standing == _LOST_HERE else lost_earlier)


@inner
def _descend(nodes: LinkedNodes, edges: Edges, node: int, points: np.ndarray, scratch: PathScratch) -> None:
    depth, earlier = edges.depths[node], edges.earlier[node]
    standing, before = scratch.standing[depth], scratch.standing[edges.depths[earlier]]
    goes_left = scratch.goes_left[depth - 1]
    side = 1.0 if nodes.left[edges.parents[node]] == node else 0.0
    for row in range(len(standing)):
        here = _THROUGH if goes_left[row] == side else _LOST_HERE
        standing[row] = here if before[row] == _THROUGH else _LOST_EARLIER
    z, z_before = edges.feature_shares[node], edges.feature_shares[earlier]
    share, value = edges.shares[node], nodes.values[node]  # the value of a split is 0
    for point in range(len(points)):
        t = points[point, 0]
        replaced = 1.0 / (t + z_before * (1 - t))
        through, lost = (t + z * (1 - t)) * replaced, z * (1 - t) * replaced
        above, products = scratch.products[depth - 1, point], scratch.products[depth, point]
        sums = scratch.sums[depth, point]
        for row in range(len(standing)):
            product = above[row] * _by_standing(standing[row], through, lost, share)
            products[row] = product
            sums[row] = product * value


@inline
def _edge_terms(edges: Edges, node: int, t: float, weight: float) -> tuple[float, float]:
    """What an edge changes of its feature's (o - z) / g(t), for a row let through and for one lost here."""
    z, z_before = edges.feature_shares[node], edges.feature_shares[edges.earlier[node]]
    taken_back = (1 - z_before) / (t + z_before * (1 - t))
    return weight * ((1 - z) / (t + z * (1 - t)) - taken_back), weight * (-1 / (1 - t) - taken_back)


@inner
def _ascend(edges: Edges, node: int, points: np.ndarray, scratch: PathScratch, shap: np.ndarray) -> None:
    depth = edges.depths[node]
    standing = scratch.standing[depth]
    for point in range(len(points)):
        through, lost = _edge_terms(edges, node, points[point, 0], points[point, 1])
        sums, above = scratch.sums[depth, point], scratch.sums[depth - 1, point]
        for row in range(len(standing)):
            below = sums[row]
            shap[row] += below * _by_standing(standing[row], through, lost, 0.0)
            above[row] += below


@inner
def _add_pairs(
    nodes: LinkedNodes, edges: Edges, node: int, points: np.ndarray, scratch: PathScratch, pairs: np.ndarray
) -> None:
    """After `_ascend`, whose sums it overwrites. Adds above the diagonal of `pairs` (slots, slots, rows)."""
    depth, own = edges.depths[node], nodes.slots[edges.parents[node]]
    standing = scratch.standing[depth]
    for point in range(len(points)):
        through, lost = _edge_terms(edges, node, points[point, 0], points[point, 1])
        sums = scratch.sums[depth, point]
        for row in range(len(standing)):
            sums[row] *= _by_standing(standing[row], through, lost, 0.0)
    scratch.last_met[own], above = node, edges.parents[node]
    while edges.parents[above] >= 0:
        other = nodes.slots[edges.parents[above]]
        if scratch.last_met[other] != node:  # the nearest edge on a feature speaks for all of them
            scratch.last_met[other] = node
            z, standing = edges.feature_shares[above], scratch.standing[edges.depths[above]]
            pair = pairs[min(own, other), max(own, other)]
            for point in range(len(points)):
                t, sums = points[point, 0], scratch.sums[depth, point]
                through, lost = (1 - z) / (t + z * (1 - t)), -1 / (1 - t)
                for row in range(len(standing)):
                    pair[row] += sums[row] * (through if standing[row] == _THROUGH else lost)
        above = edges.parents[above]
