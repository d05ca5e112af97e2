"""Grows one tree, best leaf first, inside a single kernel call.

Every leaf knows its best split. The one that gains most is split, its rows are handed to its children, and
their best splits are found, until the tree has its leaves or nothing gains.
"""

from __future__ import annotations

import numpy as np

from boostgate.runtime.jit import bare_kernel
from boostgate.tree.grow.nodes import (
    NO_NODE,
    ROOT,
    GrowingTree,
    is_full,
    may_split,
    next_leaf,
    open_root,
    split_leaf,
)
from boostgate.tree.grow.search import SplitSearch
from boostgate.tree.grow.sharing import SharedRows, find_splits, note_features, partition, sample_root


@bare_kernel
def grow_tree(
    tree: GrowingTree, search: SplitSearch, rows: SharedRows, scales: np.ndarray, output: int, key: int
) -> int:
    """Returns the number of nodes. `scales` has one record."""
    settings, n_nodes = tree.settings[0], 1
    tree.scale[0] = rows.scale[0] = scales[0]
    open_root(tree, key, sample_root(rows, settings, output, key))
    note_features(tree, rows)
    find_splits(tree, search, rows, NO_NODE, ROOT, NO_NODE)
    while True:
        parent = next_leaf(tree.priorities[:n_nodes], settings)
        if parent == NO_NODE:
            return n_nodes
        smaller, larger = split_leaf(tree, parent, n_nodes)
        n_nodes += 2
        if is_full(n_nodes, settings) or not may_split(tree.nodes[larger], settings):
            partition(tree, rows, parent)  # both children stay leaves
        elif tree.nodes[parent].slot >= 0:
            # Only the smaller child's rows are summed. The larger's histogram is the parent's less that.
            find_splits(tree, search, rows, parent, smaller, larger)
        else:  # the parent has lost its histogram to the limit on memory
            find_splits(tree, search, rows, parent, smaller, NO_NODE)
            find_splits(tree, search, rows, NO_NODE, larger, NO_NODE)
