"""Every invariant that the kernels assume of a forest. They check no bounds themselves."""

from __future__ import annotations

import numpy as np

from boostgate.model.reading import MAX_NODES, require, require_at_most
from boostgate.tree.forest import ARRAY_TYPES, CATEGORICAL, MISSING_LEFT, ZERO_IS_MISSING, Forest
from boostgate.tree.sparse_rule import ABSENT_IS_MISSING

_KNOWN_FLAGS = MISSING_LEFT | CATEGORICAL | ZERO_IS_MISSING | ABSENT_IS_MISSING
_PER_NODE = ("thresholds", "flags", "left", "right", "values", "covers", "gains")


def check_forest(forest: Forest, n_features: int, n_outputs: int) -> None:
    _check_lengths(forest)
    require((forest.tree_outputs >= 0) & (forest.tree_outputs < n_outputs), "a tree adds to no known output")
    require((forest.features >= -1) & (forest.features < n_features), "a split uses an unknown feature")
    require(~np.isnan(forest.thresholds), "a threshold is not a number")
    require(np.isfinite(forest.values), "a leaf value is not finite")
    require(np.isfinite(forest.covers) & (forest.covers >= 0), "a node's cover is negative or not finite")
    require(forest.flags | _KNOWN_FLAGS == _KNOWN_FLAGS, "a node has unknown flags")
    is_categorical = (forest.flags & CATEGORICAL > 0) & (forest.features >= 0)
    require(
        is_categorical | (np.diff(forest.category_starts) == 0), "a node has categories but no such split"
    )
    require(forest.flags[is_categorical] & ZERO_IS_MISSING == 0, "a categorical split has a numeric flag")
    _check_links(forest)


def _check_lengths(forest: Forest) -> None:
    require([getattr(forest, name).ndim == 1 for name in ARRAY_TYPES], "an array of the trees is not flat")
    n_nodes = len(forest.features)
    require_at_most(n_nodes, MAX_NODES, "nodes")
    for name in _PER_NODE:
        require(len(getattr(forest, name)) == n_nodes, f"{name!r} does not have one entry for each node")
    require(len(forest.tree_starts) == forest.n_trees + 1, "'tree_starts' does not match the trees")
    require(len(forest.category_starts) == n_nodes + 1, "'category_starts' does not match the nodes")
    totals = {
        "round_starts": forest.n_trees,
        "tree_starts": n_nodes,
        "category_starts": len(forest.category_words),
    }
    for name, total in totals.items():
        starts = getattr(forest, name)
        spans = len(starts) > 0 and starts[0] == 0 and starts[-1] == total
        require(spans and np.all(starts[:-1] <= starts[1:]), f"{name!r} does not rise from 0 to {total}")
    require(np.diff(forest.tree_starts) > 0, "a tree has no nodes")


def _check_links(forest: Forest) -> None:
    """Children follow their parent within its tree, and every node but a root has exactly one parent."""
    sizes = np.diff(forest.tree_starts)
    is_leaf = forest.features < 0
    require((forest.left[is_leaf] == -1) & (forest.right[is_leaf] == -1), "a leaf has children")
    splits = np.flatnonzero(~is_leaf)
    require(forest.values[splits] == 0, "a split has a leaf value")
    roots = np.repeat(forest.tree_starts[:-1], sizes)[splits]
    ends = np.repeat(forest.tree_starts[1:], sizes)[splits]
    children = roots + np.stack([forest.left[splits], forest.right[splits]])
    require((children > splits) & (children < ends), "a child lies before its parent or outside its tree")
    n_parents = np.bincount(children.ravel(), minlength=len(is_leaf))
    n_parents[forest.tree_starts[:-1]] += 1
    require(n_parents == 1, "a node has no parent, or several")
