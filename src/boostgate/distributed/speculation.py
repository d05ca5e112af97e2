"""Grows the best-first tree in few round trips, by splitting many leaves before their turn has come.

A node's split depends only on its rows and its path, so the order of growth only decides which nodes the tree
has. The grower's order is replayed over the gains known so far, and the nodes it never reaches are pruned.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from boostgate.runtime.jit import bare_kernel
from boostgate.tree.binning.tiles import MEMBER
from boostgate.tree.grow.histogram import cells_of, total
from boostgate.tree.grow.nodes import (
    NEVER_EVICTED,
    NO_NODE,
    ROOT,
    SPLIT,
    GrowingTree,
    TreeNodes,
    is_full,
    may_split,
    new_tree,
    next_leaf,
    open_root,
    priority,
    split_leaf,
)
from boostgate.tree.grow.search import SplitSearch, begin_search, end_search, new_search, search_features
from boostgate.tree.settings import TreeSettings

# Divide the rows of `parent` by `split` between `left` and the next node, then sum those of `built`.
# `subtracted` gets what is left of the parent's histogram. Any of the three may be NO_NODE.
EXPANSION = np.dtype(
    [*((name, "i8") for name in ("parent", "left", "built", "subtracted")), ("split", SPLIT)]
)
ROOT_EXPANSION = np.array([(NO_NODE, NO_NODE, ROOT, NO_NODE, 0)], EXPANSION)

ROOM = 3  # splits that may be tried, for each that the tree keeps
# A leaf is split early if its gain is within about 20% of the least that the last tree kept.
_LEEWAY = int(0.3 * 2**37)


class _Replay(NamedTuple):
    """The best-first tree as far as it is known, numbered as one machine would."""

    tried: np.ndarray  # per node, its number among those that were tried; NO_NODE if it doesn't exist yet
    priorities: np.ndarray
    order: np.ndarray  # the nodes in the order that they are split


class SpeculativeTree:
    """The decisions about one tree. It holds histograms, and no rows."""

    def __init__(self, features: np.ndarray, settings: TreeSettings) -> None:
        max_leaves = settings.max_leaves
        self.tried = new_tree(features, settings.record, settings.constraints, ROOM * max_leaves)
        self._search = new_search(features, 1, 1)
        self._replay = _Replay(*np.zeros((3, 2 * max_leaves), np.int64))
        self._expansions, self._members = np.zeros(2 * max_leaves, EXPANSION), np.zeros(len(features), MEMBER)
        self._members["feature"] = np.arange(len(features))

    def start(self, key: int, scale: np.void, floor: int) -> None:
        """`floor` is that of the last tree for this output."""
        self.tried.scale[0], self._key, self.floor, self._n_tried = scale, key, floor, 1

    def take(self, expansions: np.ndarray, histograms: np.ndarray) -> None:
        """`histograms` has a row for each expansion that sums rows."""
        _search(
            self.tried,
            self._search,
            self._members,
            self._key,
            expansions[expansions["built"] != NO_NODE],
            histograms,
        )

    def next_expansions(self, limit: int) -> np.ndarray:
        """What the shards do next, for at most `limit` leaves. Once none sums rows, the tree is whole."""
        n, self._n_tried = _plan(self.tried, self._n_tried, self._replay, self.floor, limit, self._expansions)
        return self._expansions[:n].copy()

    def pruned(self) -> tuple[TreeNodes, np.ndarray]:
        """The finished tree; and for each node that was tried, its own there or the leaf with its rows."""
        n_nodes, least = _replay(self.tried.nodes, self.tried.settings, self._replay)
        kept, order = self._replay.tried[:n_nodes], self._replay.order[: n_nodes // 2]
        nodes, places = self.tried.nodes[kept], np.full(self._n_tried, NO_NODE)
        nodes["left"] = 0
        nodes["left"][order], places[kept] = np.arange(1, n_nodes, 2), np.arange(n_nodes)
        for number in np.flatnonzero(places == NO_NODE):
            places[number] = places[self.tried.nodes["parent"][number]]
        self.floor = least - _LEEWAY if n_nodes + 1 == len(self._expansions) else 0
        return TreeNodes(nodes, self.tried.sides[kept]), places


@bare_kernel
def _search(
    tree: GrowingTree,
    search: SplitSearch,
    members: np.ndarray,
    key: int,
    expansions: np.ndarray,
    histograms: np.ndarray,
) -> None:
    for at in range(len(expansions)):
        pair = expansions[at].built, expansions[at].subtracted
        if pair[0] == ROOT:  # every row is in one of the first feature's bins
            open_root(tree, key, total(cells_of(histograms[at], tree.features[0])))
        begin_search(tree, search, pair)
        tree.histograms[tree.nodes[pair[0]].slot][:] = 0
        search_features(tree, search, pair, members, histograms[at : at + 1], 0, 0)
        end_search(tree, search, pair, 1)


@bare_kernel
def _replay(nodes: np.ndarray, settings: np.ndarray, replay: _Replay) -> tuple[int, int]:
    """As if no child that is still unknown would be split. Returns its size and least priority."""
    tried, priorities, n_nodes, least = replay.tried, replay.priorities, 1, NEVER_EVICTED
    tried[ROOT], priorities[ROOT] = ROOT, priority(nodes[ROOT], settings[0])
    while True:
        parent = next_leaf(priorities[:n_nodes], settings[0])
        if parent == NO_NODE:
            return n_nodes, least
        replay.order[n_nodes // 2], least = parent, min(least, priorities[parent])
        left, priorities[parent] = nodes[tried[parent]].left, 0
        for side in range(2):
            tried[n_nodes + side] = left + side if left else NO_NODE
            priorities[n_nodes + side] = priority(nodes[left + side], settings[0]) if left else 0
        n_nodes += 2


@bare_kernel
def _plan(
    tree: GrowingTree, n_tried: int, replay: _Replay, floor: int, limit: int, out: np.ndarray
) -> tuple[int, int]:
    """Returns the number of expansions, and that of the nodes tried."""
    settings, n_splits = tree.settings[0], _replay(tree.nodes, tree.settings, replay)[0] // 2
    n = n_awaited = 0
    limit, first = min(limit, len(tree.owners) - 2), -1
    for turn in range(n_splits):
        parent = replay.tried[replay.order[turn]]
        node = tree.nodes[parent]
        if node.left or n_awaited == limit:
            continue
        if n_awaited == 0:  # its turn has surely come
            first, floor = turn, floor if priority(node, settings) >= floor else 0
        elif priority(node, settings) < floor:
            continue
        elif n_tried + 2 * (settings.max_leaves - first) >= len(tree.nodes):
            break  # the room that is left may be needed for sure splits
        smaller, larger = split_leaf(tree, parent, n_tried)
        step, n, n_tried = out[n], n + 1, n_tried + 2
        step.parent, step.split, step.left = parent, node.split, node.left
        step.built = step.subtracted = NO_NODE
        if is_full(2 * turn + 3, settings) or not may_split(tree.nodes[larger], settings):
            continue  # a turn can only come later, so the children of the last stay leaves
        step.built, n_awaited = smaller, n_awaited + 1
        if node.slot >= 0:
            step.subtracted, tree.priorities[parent] = larger, NEVER_EVICTED
        else:
            step, n = out[n], n + 1
            step.parent, step.built, step.subtracted = NO_NODE, larger, NO_NODE
    return n, n_tried
