"""Grows one tree, best leaf first, inside a single kernel call.

The leading thread takes the decisions and posts the heavy steps as jobs.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from boostgate.runtime.board import claim, finish, next_ticket, post, task_count, wait_until_finished
from boostgate.runtime.hashing import derive_key
from boostgate.runtime.intrinsics import bits_of
from boostgate.runtime.jit import bare_kernel, inline, inner
from boostgate.tree.fixed_point import choose_scale
from boostgate.tree.histogram import cells_of
from boostgate.tree.nodes import (
    TREE_FEATURE_STREAM,
    choose_features,
    keep_share,
    may_split,
    open_children,
    open_root,
    record_sides,
)
from boostgate.tree.tasks import APPLY, FEATURES, MEASURE, ROWS, START, find_split, outranks, run_task
from boostgate.tree.workspace import Workspace

DONE = -1
MAX_DEPTH = 32_766
# Costs are in histogram updates, about half a nanosecond each.
_MIN_SHARED_COST = 2_000
_CELL_COST = 6
_JITTER_SHARE = 0.1  # of the best gain, for each unit of `split_noise`


@inline
def priority(node: Any, settings: Any) -> int:
    """The higher, the sooner a leaf is split; 0 if it can't be."""
    if node.split.feature < 0:
        return 0
    level = MAX_DEPTH - node.depth if settings.depth_wise else 0
    return (level + 1) << 48 | bits_of(node.split.gain) >> 15


@inline
def _take_slot(w: Workspace, number: int, keep: int) -> None:
    slot, lowest = 0, 2**63 - 1
    for other in range(len(w.owners)):
        owner = w.owners[other]
        worth = -1 if owner < 0 else w.priorities[owner]
        if worth < lowest and other != keep:
            slot, lowest = other, worth
    if w.owners[slot] >= 0:
        w.nodes[w.owners[slot]].slot = -1
    w.owners[slot], w.nodes[number].slot = number, slot


@inline
def plan_histograms(w: Workspace, parent: int, built: int, derived: int) -> None:
    job, settings, n_shards = w.state[0], w.settings[0], len(w.shard_sums)
    job.parent, job.built, job.derived = parent, built, derived
    _take_slot(w, built, w.nodes[derived].slot if derived >= 0 else -1)
    job.search_built = may_split(w.nodes[built], settings)
    job.search_derived = derived >= 0 and may_split(w.nodes[derived], settings)
    for side in range(1 + (derived >= 0)):
        choose_features(
            w.nodes,
            derived if side else built,
            w.columns.features,
            w.constraints.groups,
            w.allowed[2],
            settings.colsample_node,
            w.allowed[side],
        )
    is_large = w.nodes[built].count * job.row_cost > _MIN_SHARED_COST + 2 * n_shards * job.n_cells
    job.by_rows = n_shards > 1 and is_large and len(w.tiles.tiles) < 4 * n_shards


@inline
def collect_splits(w: Workspace) -> None:
    job, features = w.state[0], w.columns.features
    for side in range(1 + (job.derived >= 0)):
        number, best = job.derived if side else job.built, w.found[0, side]
        for task in range(1, len(w.shard_sums) if job.by_rows else len(w.parts)):
            if outranks(w.found[task, side], best, features):
                best = w.found[task, side]
        node = w.nodes[number]
        node.split = best
        if best.feature >= 0 and w.settings[0].split_noise and not features[best.feature].categorical:
            # Thresholds that vary from tree to tree add up to a smooth curve.
            jitter = w.settings[0].split_noise * (w.scale[0].noise_gain + _JITTER_SHARE * best.gain)
            if find_split(w, node, best.feature, jitter, 0, w.found[0, 2]):
                node.split = w.found[0, 2]
        if best.feature >= 0:
            low, high = cells_of(features[best.feature])
            cells = w.histograms[node.slot][low:high]
            record_sides(
                node, features[best.feature], cells, w.settings[0], w.scale[0], w.work[0], w.sides[number]
            )
        w.priorities[number] = priority(node, w.settings[0])


@inline
def open_tree(w: Workspace) -> None:
    gradient = hessian_count = 0
    for shard in range(len(w.shard_sums)):
        gradient, hessian_count = gradient + w.shard_sums[shard, 0], hessian_count + w.shard_sums[shard, 1]
    settings = w.settings[0]
    open_root(w.nodes[0], (gradient, hessian_count), settings, w.scale[0])
    w.state[0].n_nodes, w.priorities[0] = 1, 0
    w.owners[:] = -1
    w.allowed[2] = True
    keep_share(w.allowed[2], settings.colsample_tree, derive_key(settings.key, TREE_FEATURE_STREAM))


@inline
def open_leaf(w: Workspace, number: int) -> None:
    job = w.state[0]
    direction = w.constraints.monotone[w.columns.features[w.nodes[number].split.feature].index]
    open_children(w.nodes, number, job.n_nodes, direction, w.settings[0], w.scale[0])
    w.priorities[number] = w.priorities[job.n_nodes] = w.priorities[job.n_nodes + 1] = 0
    job.n_nodes += 2


@inline
def hand_down_slot(w: Workspace, parent: int, child: int) -> None:
    w.nodes[child].slot = w.nodes[parent].slot
    w.owners[w.nodes[child].slot] = child


@inline
def _split_best_leaf(w: Workspace) -> int:
    """Open the best leaf's children, and return it; -1 if the tree is complete."""
    job, settings = w.state[0], w.settings[0]
    number = 0
    for other in range(job.n_nodes):
        if w.priorities[other] > w.priorities[number]:
            number = other
    if w.priorities[number] == 0 or job.n_nodes >= 2 * settings.max_leaves - 1:
        return -1
    open_leaf(w, number)
    return number


@inline
def children_by_size(w: Workspace, parent: int) -> tuple[int, int]:
    """The smaller child, then the larger."""
    left = w.nodes[parent].left
    return (left, left + 1) if w.nodes[left].count <= w.nodes[left + 1].count else (left + 1, left)


@inner
def _plan_next_job(w: Workspace) -> int:
    """Take in the results of the job that has ended, and set up the next. Returns its kind."""
    job, settings = w.state[0], w.settings[0]
    if job.kind == APPLY:
        return DONE
    if job.kind == MEASURE:
        total = w.magnitudes[0, 0]
        for shard in range(1, len(w.magnitudes)):
            for i in range(len(total)):
                total[i] += w.magnitudes[shard, 0, i]
        choose_scale(total, settings.n_rows, w.scale[0])
        return DONE if w.scale[0].n_invalid else START
    if job.kind == ROWS and job.built >= 0:
        return FEATURES

    parent = built = derived = -1
    if job.kind == START:
        open_tree(w)
        built = 0
    elif job.kind == FEATURES:
        collect_splits(w)
        if job.parent >= 0 and job.derived < 0:  # the parent had lost its histogram
            built = children_by_size(w, job.parent)[1]
    if built < 0:
        parent = _split_best_leaf(w)
        if parent < 0:
            return APPLY
        built, larger = children_by_size(w, parent)
        if job.n_nodes >= 2 * settings.max_leaves - 1 or not may_split(w.nodes[larger], settings):
            job.parent, job.built, job.by_rows = parent, -1, False
            return ROWS
        if w.nodes[parent].slot >= 0:
            derived = larger
            hand_down_slot(w, parent, larger)
    plan_histograms(w, parent, built, derived)
    return ROWS


@inline
def _size_of_job(w: Workspace) -> tuple[int, int]:
    """Its number of tasks, and its cost."""
    job, n_shards = w.state[0], len(w.shard_sums)
    if job.kind == FEATURES:
        if job.by_rows:
            return n_shards, _CELL_COST * job.n_cells
        return len(w.parts), _CELL_COST * job.n_cells + w.nodes[job.built].count * job.row_cost
    if job.kind == ROWS and not job.by_rows:
        return n_shards, 2 * w.nodes[job.parent].count if job.parent >= 0 else 0
    return n_shards, 2 * len(w.routes.order[0]) + _MIN_SHARED_COST * job.by_rows


@bare_kernel
def work(
    w: Workspace, gradients: np.ndarray, margins: np.ndarray, thread: int, first: int, until: int
) -> None:
    """Thread 0 runs jobs from the kind `first` up to `until`. The others help until the board is closed.

    `gradients` holds one output's rows as in `fixed_point`, and is overwritten.
    """
    job, n_threads, ticket = w.state[0], len(w.shard_sums), 0
    if thread == 0:
        job.kind = first
    while True:
        if thread:
            ticket = next_ticket(w.board, ticket)
            if ticket < 0:
                return
            n_tasks, is_shared = task_count(ticket), True
        else:
            n_tasks, cost = _size_of_job(w)
            is_shared = n_threads > 1 and n_tasks > 1 and cost >= _MIN_SHARED_COST
            if is_shared:
                ticket = post(w.board, n_tasks)
        n_done = 0
        for turn in range(n_tasks):
            # A thread starts with its own tasks, whose data is in its cache.
            task = (turn + thread * n_tasks // n_threads) % n_tasks
            if not is_shared or claim(w.board, ticket, task):
                run_task(w, task, thread, gradients, margins)
                n_done += 1
        if is_shared and n_done:
            finish(w.board, n_done)
        if thread == 0:
            if is_shared:
                wait_until_finished(w.board, ticket)
            job.kind = _plan_next_job(w)
            if job.kind == DONE or job.kind == until:
                return
