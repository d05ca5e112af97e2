"""SHAP values of a forest."""

from __future__ import annotations

import numpy as np
from numpy.polynomial.legendre import leggauss

from boostgate.data.matrix import Matrix
from boostgate.errors import ParameterError
from boostgate.explain.blocks import feature_block
from boostgate.explain.tree_kernels import Edges, Nodes, Scratch, add_tree_shap, describe_edges
from boostgate.runtime.jit import read_only
from boostgate.runtime.threads import run_blocks
from boostgate.tree.forest import Forest

MAX_PATH_FEATURES = 1000

_BLOCK_ROWS = 128
_BLOCK_FLOATS = 2**23  # very deep trees get fewer rows in a block instead of more memory
_TREES_PER_CALL = 512  # so that Ctrl-C is seen soon


class TreeExplainer:
    """What TreeSHAP needs of a forest, worked out once."""

    def __init__(self, forest: Forest, n_outputs: int) -> None:
        is_split = forest.features >= 0
        self._features = np.unique(forest.features[is_split])
        self._nodes = _linked_nodes(forest, self._features)
        self._edges = _edges(self._nodes, forest.covers)
        roots = forest.tree_starts[:-1]
        node_outputs = np.repeat(forest.tree_outputs, np.diff(forest.tree_starts))
        self._expected = np.bincount(node_outputs, self._edges.reach * forest.values, n_outputs)
        n_distinct = np.maximum.reduceat(self._edges.n_distinct, roots)
        if n_distinct.max(initial=0) > MAX_PATH_FEATURES:
            raise ParameterError(
                f"SHAP values need trees with at most {MAX_PATH_FEATURES} features on a path."
            )
        n_points = (n_distinct + 1) // 2
        self._quadrature, firsts = _quadrature(n_points)
        self._trees = np.column_stack([roots, forest.tree_outputs, firsts, firsts + n_points])[
            is_split[roots]
        ]
        self._path_shape = (int(self._edges.depths.max(initial=0)) + 1, int(n_points.max(initial=1)))

    def shap_values(self, matrix: Matrix, n_threads: int) -> np.ndarray:
        """(rows, outputs, features + 1). The last entry is the forest's mean, without the base margin."""
        n_rows, n_outputs = matrix.shape[0], len(self._expected)
        shap = np.zeros((n_rows, n_outputs, matrix.shape[1] + 1))
        n_depths, n_points = self._path_shape

        def explain_block(start: int, stop: int) -> None:
            rows = stop - start
            columns = feature_block(matrix, self._features, start, stop)
            scratch = Scratch(*np.empty((2, n_depths, rows)), *np.zeros((2, n_depths, n_points, rows)))
            block = np.zeros((n_outputs, *columns.shape))
            for first in range(0, len(self._trees), _TREES_PER_CALL):
                trees = self._trees[first : first + _TREES_PER_CALL]
                add_tree_shap(self._nodes, self._edges, trees, self._quadrature, columns, scratch, block)
            shap[start:stop, :, self._features] = block.transpose(2, 0, 1)

        shap[:, :, -1] = self._expected
        block_rows = max(1, min(_BLOCK_ROWS, _BLOCK_FLOATS // (n_depths * n_points)))
        run_blocks(explain_block, n_rows, block_rows, n_threads)
        return shap


def _linked_nodes(forest: Forest, features: np.ndarray) -> Nodes:
    roots = np.repeat(forest.tree_starts[:-1], np.diff(forest.tree_starts))
    return Nodes(
        slots=read_only(np.where(forest.features >= 0, np.searchsorted(features, forest.features), -1)),
        thresholds=forest.thresholds,
        flags=forest.flags,
        left=read_only(roots + forest.left),
        right=read_only(roots + forest.right),
        values=forest.values,
        category_starts=forest.category_starts,
        category_words=forest.category_words,
    )


def _edges(nodes: Nodes, covers: np.ndarray) -> Edges:
    n_nodes = len(covers)
    edges = Edges(np.full(n_nodes, -1, np.int64), *np.zeros((3, n_nodes), np.int64), *np.ones((3, n_nodes)))
    describe_edges(nodes, covers, edges)
    return edges


def _quadrature(n_points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points on [0, 1] with their weights for every size in use, and where each tree's rule starts."""
    sizes, size_of_tree = np.unique(np.maximum(n_points, 1), return_inverse=True)
    rules = [np.column_stack(leggauss(size)) / 2 + (0.5, 0.0) for size in sizes]
    return np.concatenate([np.zeros((0, 2)), *rules]), (np.cumsum(sizes) - sizes)[size_of_tree]
