"""Finds the best splits of two siblings over all features, given the histogram of one of them.

That one is *built* from its rows. The other is *derived*, by histogram subtraction from their parent's.
A search is begun once, goes through the features in any number of tasks, and is ended once.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from boostgate.runtime.intrinsics import add_to_cell
from boostgate.runtime.jit import inline, inner
from boostgate.runtime.memory import aligned_zeros
from boostgate.tree.binning.columns import SPARSE
from boostgate.tree.grow.categories import N_BUCKETS, SCRATCH_ROWS
from boostgate.tree.grow.histogram import add, cells_of, subtract, total
from boostgate.tree.grow.nodes import (
    NO_NODE,
    SPLIT,
    GrowingTree,
    assign_histograms,
    choose_features,
    may_split,
    priority,
)
from boostgate.tree.grow.split import NOISE_OFFSETS, record_sides, search_feature

BUILT, DERIVED = 0, 1  # a pair of nodes is in this order; the second may be NO_NODE
_TRIAL = 2
_SPLITS_PER_TASK = 8  # so many fill whole cache lines, which tasks then don't share
_JITTER_SHARE = 0.1  # of the best gain, for each unit of `split_noise`


class SplitSearch(NamedTuple):
    allowed: np.ndarray  # bool (2, features): what the BUILT node and the DERIVED one may split by
    found: np.ndarray  # for each task, the best split so far for BUILT and DERIVED, and the one on _TRIAL
    scratch: np.ndarray  # for each thread
    noise: np.ndarray


def new_search(features: np.ndarray, n_tasks: int, n_threads: int) -> SplitSearch:
    max_bins = features["n_bins"].max()
    # Fixed bell-shaped numbers of variance 1, all positive. The bit generator's stream never changes.
    raw = np.random.PCG64(0).random_raw((NOISE_OFFSETS + max_bins, 3))
    return SplitSearch(
        np.zeros((2, len(features)), bool),
        aligned_zeros((n_tasks, _SPLITS_PER_TASK), SPLIT),
        aligned_zeros((n_threads, SCRATCH_ROWS, max(max_bins, 2 * N_BUCKETS) + 24), np.int64),
        (raw >> np.uint64(40)).sum(axis=1) * 2.0**-23,
    )


@inner
def begin_search(tree: GrowingTree, search: SplitSearch, pair: tuple[int, int]) -> None:
    assign_histograms(tree, pair[BUILT], pair[DERIVED])
    for side in range(2):
        if pair[side] != NO_NODE and may_split(tree.nodes[pair[side]], tree.settings[0]):
            choose_features(tree, pair[side], search.allowed[side])
        else:
            search.allowed[side] = False


@inner
def search_features(
    tree: GrowingTree,
    search: SplitSearch,
    pair: tuple[int, int],
    members: np.ndarray,
    addends: np.ndarray,
    task: int,
    thread: int,
) -> None:
    """Complete the pair's histograms and search them, one feature at a time while it is in cache.

    The built node's histogram is the sum of the one in its slot and the rows of `addends`.
    """
    built, found, features = tree.nodes[pair[BUILT]], search.found[task], tree.features
    found[BUILT].feature = found[DERIVED].feature = -1
    for member in members:
        number, feature = member.feature, features[member.feature]
        cells = cells_of(tree.histograms[built.slot], feature)
        for other in range(len(addends)):
            add(cells, cells_of(addends[other], feature))
        if feature.storage == SPARSE:  # the rows without an entry
            gradient, hessian_count = total(cells)
            add_to_cell(
                cells, feature.zero_bin, (built.gradient - gradient, built.hessian_count - hessian_count)
            )
        if pair[DERIVED] != NO_NODE:
            subtract(cells_of(tree.histograms[tree.nodes[pair[DERIVED]].slot], feature), cells)
        for side in range(2):
            if search.allowed[side, feature.index]:
                to_beat = found[side].merit if found[side].feature >= 0 else -np.inf
                _try_feature(
                    tree, search, tree.nodes[pair[side]], number, 0.0, to_beat, thread, found[_TRIAL]
                )
                if _outranks(found[_TRIAL], found[side], features):
                    found[side] = found[_TRIAL]


@inner
def end_search(tree: GrowingTree, search: SplitSearch, pair: tuple[int, int], n_tasks: int) -> None:
    """Give each node the best split that any task has found, and its priority."""
    settings, scale, trial = tree.settings[0], tree.scale[0], search.found[0, _TRIAL]
    for side in range(1 + (pair[DERIVED] != NO_NODE)):
        number, best = pair[side], search.found[0, side]
        for task in range(1, n_tasks):
            if _outranks(search.found[task, side], best, tree.features):
                best = search.found[task, side]
        node = tree.nodes[number]
        node.split = best
        if best.feature >= 0:
            feature = tree.features[best.feature]
            if settings.split_noise and not feature.categorical:
                # Thresholds that vary from tree to tree add up to a smooth curve.
                jitter = settings.split_noise * (scale.noise_gain + _JITTER_SHARE * best.gain)
                _try_feature(tree, search, node, best.feature, jitter, -np.inf, 0, trial)
                node.split = trial if trial.feature >= 0 else best
            cells = cells_of(tree.histograms[node.slot], feature)
            record_sides(node, feature, cells, settings, scale, search.scratch[0], tree.sides[number])
        tree.priorities[number] = priority(node, settings)


@inline
def _try_feature(
    tree: GrowingTree,
    search: SplitSearch,
    node: Any,
    number: int,
    jitter: float,
    to_beat: float,
    thread: int,
    out: Any,
) -> None:
    feature, settings, scale = tree.features[number], tree.settings[0], tree.scale[0]
    cells, direction = cells_of(tree.histograms[node.slot], feature), tree.constraints.monotone[feature.index]
    scratch = search.scratch[thread]
    gains = search_feature(
        cells, feature, direction, node, settings, scale, search.noise, jitter, to_beat, scratch, out
    )
    out.feature = number if gains else -1


@inline
def _outranks(split: Any, best: Any, features: np.ndarray) -> bool:
    """Ties go to the user's first feature, so neither storage nor threads decide."""
    if split.feature < 0 or best.feature < 0:
        return split.feature >= 0
    if split.merit == best.merit:
        return features[split.feature].index < features[best.feature].index
    return split.merit > best.merit
