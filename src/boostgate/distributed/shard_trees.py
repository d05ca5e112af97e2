"""One worker's part in growing trees: it routes its rows and sums their histograms, and decides nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from boostgate.distributed.speculation import EXPANSION, ROOM, ROOT_EXPANSION
from boostgate.runtime.board import MIN_SHARED_COST, share, thread_count
from boostgate.runtime.jit import bare_kernel, task
from boostgate.tree.binning.columns import count_cells
from boostgate.tree.grow.fixed_point import SCALE
from boostgate.tree.grow.histogram import add, new_histograms
from boostgate.tree.grow.nodes import NO_NODE, ROOT, TreeNodes, new_nodes
from boostgate.tree.grow.partition import split_rows
from boostgate.tree.grow.sharing import SharedRows, sample_root, sum_shard
from boostgate.tree.rows import HeldGroup, HeldRows

_MIN_VALUES_PER_THREAD = 200_000

# For one of a group's trees: its place in the group, and as bytes its expansions and their sides.
Step = tuple[int, bytes, bytes]


class ShardTrees(HeldGroup):
    def __init__(self, held: HeldRows, size: int, n_threads: int) -> None:
        features, max_leaves = held.columns.features, ROOM * held.settings.max_leaves
        n_threads = max(1, min(n_threads, held.margins.shape[1] * len(features) // _MIN_VALUES_PER_THREAD))
        super().__init__(held, size, max_leaves, n_threads)
        self._tried = [TreeNodes(*new_nodes(features, max_leaves)) for _ in range(size)]
        self._sums = new_histograms(0, count_cells(features))

    def choose(self, trees: range) -> None:
        self.trees = trees

    def start(self, keys: Sequence[int], scales: bytes) -> np.ndarray:
        """Returns the histogram of each tree's root."""
        for at, (tree, scale) in enumerate(zip(self.trees, np.frombuffer(scales, SCALE), strict=True)):
            self.rows[at].scale[0] = scale
            _sample(self.rows[at], self.held.settings.record, tree, keys[at])
        no_sides = bytes(self._tried[0].sides[0].nbytes)
        return self.expand([(at, ROOT_EXPANSION.tobytes(), no_sides) for at in range(len(keys))])

    def expand(self, steps: Sequence[Step]) -> np.ndarray:
        """A histogram for each expansion that asks for one. The next call overwrites them."""
        expansions = [np.frombuffer(own, EXPANSION) for _, own, _ in steps]
        firsts = np.cumsum([0, *(np.count_nonzero(own["built"] != NO_NODE) for own in expansions)]).tolist()
        # The sums of each thread but the first lie behind those of the whole shard.
        if len(self._sums) < firsts[-1] * self.n_threads:
            self._sums = new_histograms(firsts[-1] * self.n_threads, self._sums.shape[1] // 2)
        for (at, _, sides), own, first in zip(steps, expansions, firsts, strict=False):
            _note_splits(self._tried[at], own, np.frombuffer(sides, np.uint32))
            _expand(self.rows[at], self._tried[at], own, self._sums[first:], firsts[-1])
        return self._sums[: firsts[-1]]

    def finish(self, sizes: Sequence[int]) -> None:
        """Each tree has tried so many nodes."""
        self.grown = [
            TreeNodes(nodes[:n], sides) for (nodes, sides), n in zip(self._tried, sizes, strict=False)
        ]

    def set_values(self, values: Sequence[np.ndarray]) -> None:
        for tree, own in zip(self.grown, values, strict=True):
            tree.nodes["value"] = own


@bare_kernel
def _sample(rows: SharedRows, settings: np.ndarray, tree: int, key: int) -> None:
    sample_root(rows, settings[0], tree, key)


@bare_kernel
def _note_splits(tree: TreeNodes, expansions: np.ndarray, their_sides: np.ndarray) -> None:
    """Record as much of the tree as routing needs."""
    nodes, sides = tree
    n_words = sides.shape[1]
    for at in range(len(expansions)):
        step = expansions[at]
        if step.built == ROOT:
            nodes[ROOT].left = 0
        if step.parent != NO_NODE:
            parent = nodes[step.parent]
            parent.left, parent.split = step.left, step.split
            for child in range(step.left, step.left + 2):
                nodes[child].left, nodes[child].depth = 0, parent.depth + 1
            for word in range(n_words):
                sides[step.parent, word] = their_sides[at * n_words + word]


@bare_kernel
def _expand(rows: SharedRows, tree: TreeNodes, expansions: np.ndarray, sums: np.ndarray, stride: int) -> None:
    n_threads, n_built = thread_count(rows.sharing.board), 0
    share(rows.sharing.board, n_threads, MIN_SHARED_COST, _expand_shard(rows, tree, expansions, sums, stride))
    for step in expansions:
        n_built += step.built != NO_NODE
    share(rows.sharing.board, n_threads, MIN_SHARED_COST, _add_up(n_threads, n_built, sums, stride))


@task
def _expand_shard(
    shard: int, thread: int, rows: SharedRows, tree: TreeNodes, expansions: Any, sums: Any, stride: int
) -> None:
    at = shard * stride
    for step in expansions:
        if step.parent != NO_NODE:
            split_rows(rows.routes, shard, tree, step.parent)
        if step.built != NO_NODE:
            sum_shard(rows, shard, thread, tree.nodes, step.built, sums[at])
            at += 1


@task
def _add_up(first: int, thread: int, n_threads: int, n_built: int, sums: np.ndarray, stride: int) -> None:
    for at in range(first, n_built, n_threads):
        for shard in range(1, n_threads):
            add(sums[at], sums[shard * stride + at])
