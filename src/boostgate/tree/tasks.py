"""The steps of growing a tree that threads share: some by shards of rows, some by slices of features."""

from __future__ import annotations

from typing import Any

import numpy as np

from boostgate.runtime.hashing import derive_key, quick_bits
from boostgate.runtime.jit import inline, inner
from boostgate.tree.binned import SPARSE
from boostgate.tree.fixed_point import LEFT_OUT, count_magnitudes, pack_rows, sum_rows
from boostgate.tree.histogram import accumulate, add, cells_of, fill_zero_bin, subtract
from boostgate.tree.nodes import ROUNDING_STREAM, ROW_STREAM
from boostgate.tree.partition import add_leaf_values, route_and_add, split_rows
from boostgate.tree.split import search_feature
from boostgate.tree.workspace import Workspace

MEASURE, START, ROWS, FEATURES, APPLY = range(5)


@inline
def start_rows(w: Workspace, start: int, stop: int, first_row: int, gradients: np.ndarray) -> int:
    """Put the sampled rows first and count them, and bring the gradients to scale.

    `first_row` is the number of row `start` in the whole data.
    """
    settings, scale = w.settings[0], w.scale[0]
    order, own = w.routes.order[0][start:stop], gradients[start:stop]
    n_sampled = len(own)
    if settings.subsample == 1 and not settings.presampled:
        for i in range(len(own)):
            order[i] = start + i
    else:
        key, limit = derive_key(settings.key, ROW_STREAM), int(settings.subsample * 2**32)
        n_sampled = 0
        for i in range(len(own)):
            order[np.uint64(n_sampled)] = order[np.uint64(len(own) - 1 - i + n_sampled)] = start + i
            n_sampled += (own[i] != LEFT_OUT) & (quick_bits(key, first_row + i) < limit)
    if scale.packed:
        pack_rows(own, first_row, derive_key(settings.key, ROUNDING_STREAM), scale)
    return n_sampled


@inline
def _start_shard(w: Workspace, shard: int, gradients: np.ndarray) -> None:
    start, order, scale = w.shard_starts[shard], w.routes.order[0][w.shard_starts[shard] :], w.scale[0]
    n_sampled = start_rows(w, start, w.shard_starts[shard + 1], start, gradients)
    w.routes.ranges[shard, 0, 0], w.routes.ranges[shard, 0, 1] = start, start + n_sampled
    w.shard_sums[shard, 0], w.shard_sums[shard, 1] = sum_rows(gradients, order[:n_sampled], scale)


@inline
def apply_to_shard(w: Workspace, shard: int, margins: np.ndarray) -> None:
    nodes, rate, root = w.nodes[: w.state[0].n_nodes], w.settings[0].learning_rate, w.routes.ranges[shard, 0]
    add_leaf_values(w.routes, shard, nodes, rate, margins)
    if root[1] < w.shard_starts[shard + 1]:
        root[0], root[1] = root[1], w.shard_starts[shard + 1]
        route_and_add(w.columns, w.routes, shard, nodes, w.sides, rate, margins)


@inline
def _build(
    w: Workspace, tiles: np.ndarray, shards: range, slot: int, thread: int, gradients: np.ndarray
) -> None:
    number, histogram = w.state[0].built, w.histograms[slot]
    order = w.routes.order[w.nodes[number].depth & 1]
    for tile in tiles:
        histogram[2 * tile.first_cell : 2 * tile.stop_cell] = 0
        for shard in shards:
            rows = order[w.routes.ranges[shard, number, 0] : w.routes.ranges[shard, number, 1]]
            accumulate(w.columns, w.tiles, tile, gradients, rows, w.scale[0], w.tables[thread], histogram)


@inline
def outranks(split: np.void, best: np.void, features: np.ndarray) -> bool:
    """Ties go to the user's first feature, so neither storage nor threads decide."""
    if split["feature"] < 0 or best["feature"] < 0:
        return split["feature"] >= 0
    if split["merit"] == best["merit"]:
        return features[split["feature"]].index < features[best["feature"]].index
    return split["merit"] > best["merit"]


@inline
def find_split(w: Workspace, node: Any, number: int, jitter: float, thread: int, out: Any) -> bool:
    feature = w.columns.features[number]
    low, high = cells_of(feature)
    cells, direction = w.histograms[node.slot][low:high], w.constraints.monotone[feature.index]
    out.feature = number
    return search_feature(
        cells, feature, direction, node, w.settings[0], w.scale[0], w.noise, jitter, w.work[thread], out
    )


@inline
def search_features(w: Workspace, task: int, first: int, stop: int, thread: int) -> None:
    """Complete the two nodes' histograms and search them, one feature at a time while it is in cache."""
    job, found, features = w.state[0], w.found[task], w.columns.features
    built = w.nodes[job.built]
    found[0].feature = found[1].feature = -1
    for number in range(first, stop):
        feature = features[number]
        low, high = cells_of(feature)
        cells = w.histograms[built.slot][low:high]
        if job.by_rows:
            for slot in range(len(w.owners), len(w.histograms)):
                add(cells, w.histograms[slot][low:high])
        if feature.storage == SPARSE:
            fill_zero_bin(cells, feature.zero_bin, built.gradient, built.hessian_count)
        if job.derived >= 0:
            subtract(w.histograms[w.nodes[job.derived].slot][low:high], cells)
        for side in range(2):
            if (job.search_derived if side else job.search_built) and w.allowed[side, feature.index]:
                node = w.nodes[job.derived if side else job.built]
                if find_split(w, node, number, 0.0, thread, found[2]) and outranks(
                    found[2], found[side], features
                ):
                    found[side] = found[2]


@inner
def run_task(w: Workspace, task: int, thread: int, gradients: np.ndarray, margins: np.ndarray) -> None:
    """One task of the job in `w.state`.

    A large node is summed by rows, each shard into a histogram of its own that FEATURES then adds up.
    A small one, or one with many tiles, is summed by parts of the tiles, straight into its slot.
    """
    job = w.state[0]
    if job.kind == MEASURE:
        count_magnitudes(gradients[w.shard_starts[task] : w.shard_starts[task + 1]], w.magnitudes[task])
    elif job.kind == START:
        _start_shard(w, task, gradients)
    elif job.kind == APPLY:
        apply_to_shard(w, task, margins)
    elif job.kind == ROWS:
        if job.parent >= 0:
            split_rows(w.columns, w.routes, task, w.nodes, w.sides, job.parent)
        if job.by_rows:
            slot = len(w.owners) + task - 1 if task else w.nodes[job.built].slot
            _build(w, w.tiles.tiles, range(task, task + 1), slot, thread, gradients)
    else:
        if job.by_rows:
            first, stop = w.slice_starts[task], w.slice_starts[task + 1]
        else:
            first, stop, slot = w.parts[task].first, w.parts[task].stop, w.nodes[job.built].slot
            _build(w, w.parts[task : task + 1], range(len(w.shard_sums)), slot, thread, gradients)
        search_features(w, task, first, stop, thread)
