"""Grows the best-first tree in few round trips, by splitting many leaves before their turn has come.

A node's split depends only on its rows and its path, so the order of growth only decides which nodes the tree
has. That order is replayed over the gains known so far, and the nodes that it never reaches are pruned.
"""

from __future__ import annotations

import heapq
from typing import NamedTuple

import numpy as np

from boostgate.runtime.jit import bare_kernel, kernel
from boostgate.tree.binned import Columns, Tiles, make_tiles
from boostgate.tree.fixed_point import choose_scale
from boostgate.tree.grower import (
    children_by_size,
    collect_splits,
    hand_down_slot,
    open_leaf,
    open_tree,
    plan_histograms,
    priority,
)
from boostgate.tree.histogram import cells_of
from boostgate.tree.nodes import may_split
from boostgate.tree.plan import Plan
from boostgate.tree.tasks import search_features
from boostgate.tree.workspace import Workspace, new_workspace

# Divide the rows of `parent` by `feature` between `left` and the next node, then sum those of `built`.
# `derived` gets what is left of the parent's histogram. Any of the three nodes may be -1.
JOB = np.dtype([(name, "i8") for name in ("parent", "feature", "left", "built", "derived")])
ROOT_JOB = np.array([(-1, -1, -1, 0, -1)], JOB)

_ROOM = 3  # splits that may be tried, for each that the tree keeps
_AWAITED = np.iinfo(np.int64).max - 1  # the priority that keeps a parent's histogram until its child's comes
# A leaf is split early if its gain is within about 20% of the least that the last tree kept.
_LEEWAY = int(0.3 * 2**37)


def roomy_workspace(columns: Columns, tiles: Tiles, plan: Plan, n_threads: int) -> Workspace:
    """A workspace with room for the nodes that will be pruned."""
    settings = plan.settings.copy()
    settings["max_leaves"] *= _ROOM
    w = new_workspace(columns, tiles, settings, plan.constraints, n_threads)
    w.settings[:] = plan.settings
    return w


class Pruned(NamedTuple):
    nodes: np.ndarray  # as one machine would have numbered them
    sides: np.ndarray
    places: np.ndarray  # for each node that was tried, its own among `nodes`, or the leaf that holds its rows


class Sapling:
    """The decisions about one tree. It holds histograms, and no rows."""

    def __init__(self, no_rows: Columns, plan: Plan) -> None:
        self.w = roomy_workspace(no_rows, make_tiles(no_rows, 1), plan, 1)
        max_leaves = int(plan.settings["max_leaves"][0])
        self._order, self._jobs = np.zeros(max_leaves, np.int64), np.zeros(2 * max_leaves, JOB)
        self._n_splits = self._floor = 0

    def start(self, key: int, learning_rate: float, magnitudes: np.ndarray, floor: int) -> None:
        """`floor` is that of the last tree for this output."""
        self.w.settings["key"], self.w.settings["learning_rate"] = key, learning_rate
        _set_scale(magnitudes, self.w.settings, self.w.scale)
        self._floor = floor

    def next_jobs(self, limit: int) -> np.ndarray:
        """What the shards do next, for at most `limit` leaves. Once none sums rows, the tree is whole."""
        self._n_splits = _replay(self.w.nodes, self.w.settings, self._order)
        n_jobs = _plan_jobs(self.w, self._floor, limit, self._order[: self._n_splits], self._jobs)
        return self._jobs[:n_jobs].copy()

    def take(self, jobs: np.ndarray, histograms: np.ndarray) -> None:
        """`histograms` has a row for each job that sums rows."""
        _search_histograms(self.w, jobs, histograms)

    def pruned(self) -> tuple[Pruned, int]:
        """The finished tree, and the floor for the next."""
        tried = self.w.nodes[: self.w.state["n_nodes"][0]]
        nodes = np.empty(2 * self._n_splits + 1, tried.dtype)
        kept, places = np.empty(len(nodes), np.int64), np.empty(len(tried), np.int64)
        least = _prune(tried, self._order[: self._n_splits], self.w.settings, nodes, kept, places)
        is_full = self._n_splits + 1 == len(self._order)
        return Pruned(nodes, self.w.sides[kept], places), least - _LEEWAY if is_full else 0


@bare_kernel
def _set_scale(magnitudes: np.ndarray, settings: np.ndarray, scale: np.ndarray) -> None:
    choose_scale(magnitudes, settings[0].n_rows, scale[0])


@bare_kernel
def _search_histograms(w: Workspace, jobs: np.ndarray, histograms: np.ndarray) -> None:
    at = 0
    for job in jobs:
        if job.built < 0:
            continue
        histogram, at = histograms[at], at + 1
        if job.built == 0:  # every row is in one of the first feature's bins
            w.shard_sums[0, 0] = w.shard_sums[0, 1] = 0
            low, high = cells_of(w.columns.features[0])
            for i in range(low, high):
                w.shard_sums[0, i & 1] += histogram[i]
            open_tree(w)
        if job.derived >= 0:
            hand_down_slot(w, job.parent, job.derived)
        plan_histograms(w, job.parent, job.built, job.derived)
        w.state[0].by_rows = True  # as if one shard had summed its rows
        slot = w.histograms[w.nodes[job.built].slot]
        for i in range(len(slot)):
            slot[i] = histogram[i]
        search_features(w, 0, 0, len(w.columns.features), 0)
        collect_splits(w)


@kernel
def _replay(nodes: np.ndarray, settings: np.ndarray, order: np.ndarray) -> int:
    """List and count the nodes in the order that they are split, as if no unknown child would be."""
    queue, n = [(-priority(nodes[0], settings[0]), np.int64(0), np.int64(0))], 0
    while len(queue) and queue[0][0] < 0 and n < settings[0].max_leaves - 1:
        order[n] = heapq.heappop(queue)[2]
        left = nodes[order[n]].left
        for side in range(2 if left else 0):  # ties go to the lower number in the final tree
            entry = -priority(nodes[left + side], settings[0]), np.int64(2 * n + 1 + side), left + side
            heapq.heappush(queue, entry)
        n += 1
    return n


@bare_kernel
def _plan_jobs(w: Workspace, floor: int, limit: int, order: np.ndarray, jobs: np.ndarray) -> int:
    settings = w.settings[0]
    n_jobs = n_awaited = 0
    limit, first = min(limit, len(w.owners) - 2), -1
    for turn in range(len(order)):
        parent = order[turn]
        node = w.nodes[parent]
        if node.left or n_awaited == limit:
            continue
        if n_awaited == 0:  # its turn has surely come
            first, floor = turn, floor if priority(node, settings) >= floor else 0
        elif priority(node, settings) < floor:
            continue
        elif w.state[0].n_nodes + 2 * (settings.max_leaves - first) >= len(w.nodes):
            break  # the room that is left may be needed for sure splits
        open_leaf(w, parent)
        smaller, larger = children_by_size(w, parent)
        job, n_jobs = jobs[n_jobs], n_jobs + 1
        job.parent, job.feature, job.left = parent, node.split.feature, node.left
        job.built = job.derived = -1
        if turn == settings.max_leaves - 2 or not may_split(w.nodes[larger], settings):
            continue  # a turn can only come later, so the children of the last stay leaves
        job.built, n_awaited = smaller, n_awaited + 1
        if node.slot >= 0:
            job.derived, w.priorities[parent] = larger, _AWAITED
        else:
            job, n_jobs = jobs[n_jobs], n_jobs + 1
            job.parent, job.built, job.derived = -1, larger, -1
    return n_jobs


@bare_kernel
def _prune(
    tried: np.ndarray,
    order: np.ndarray,
    settings: np.ndarray,
    nodes: np.ndarray,
    kept: np.ndarray,
    places: np.ndarray,
) -> int:
    """Returns the least priority of a split."""
    places[:] = -1
    kept[0] = places[0] = 0
    nodes[0] = tried[0]
    nodes[0].left, least = 0, _AWAITED
    for turn in range(len(order)):
        parent = places[order[turn]]
        nodes[parent].left, least = 2 * turn + 1, min(least, priority(nodes[parent], settings[0]))
        for side in range(2):
            place, child = 2 * turn + 1 + side, tried[order[turn]].left + side
            kept[place], places[child], nodes[place] = child, place, tried[child]
            nodes[place].parent, nodes[place].left = parent, 0
    for number in range(len(tried)):
        if places[number] < 0:
            places[number] = places[tried[number].parent]
    return least
