"""Finds the best splits of two siblings over all features, given the histogram of one of them.

That one is *built* from its rows. The other's is *subtracted*: it is their parent's less the built one.
The cells of numeric features become running sums on the way. Those subtract just as well, so they are made
once for both siblings. A search is begun once, goes through the features in any number of tasks, and is
ended once.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from boostgate.runtime.intrinsics import add_to_cell
from boostgate.runtime.jit import inline, inner
from boostgate.runtime.memory import aligned_zeros
from boostgate.runtime.pinned import pin
from boostgate.tree.binning.columns import SPARSE, padded_bins
from boostgate.tree.grow.categories import N_BUCKETS, SCRATCH_ROWS
from boostgate.tree.grow.gain import set_terms
from boostgate.tree.grow.histogram import add, cells_of, complete, total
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

BUILT, SUBTRACTED = 0, 1  # a pair of nodes is in this order; the second may be NO_NODE
_TRIAL = 2
_SPLITS_PER_TASK = 8  # so many fill whole cache lines, which tasks then don't share
_JITTER_SHARE = 0.1  # of the best gain, for each unit of `split_noise`
_OVERRUN = 16  # items that a loop over vectors may read or write past its last one


class SplitSearch(NamedTuple):
    allowed: np.ndarray  # bool (2, features): what the BUILT node and the SUBTRACTED one may split by
    found: np.ndarray  # for each task, the best split so far for each of the two, and the one on _TRIAL
    scratch: np.ndarray  # for each thread
    noise: np.ndarray


def new_search(features: np.ndarray, n_tasks: int, n_threads: int) -> SplitSearch:
    max_bins = int(features["n_bins"].max())
    # Fixed bell-shaped numbers of variance 1, all positive. The bit generator's stream never changes.
    raw = np.random.PCG64(0).random_raw((NOISE_OFFSETS + max_bins + _OVERRUN, 3)) >> np.uint64(40)
    row_words = (max(max_bins, 2 * N_BUCKETS) + _OVERRUN) & -8
    return pin(
        SplitSearch(
            np.zeros((2, len(features)), bool),
            aligned_zeros((n_tasks, _SPLITS_PER_TASK), SPLIT),
            aligned_zeros((n_threads, SCRATCH_ROWS, row_words), np.int64),
            (raw[:, 0] + raw[:, 1] + raw[:, 2]) * 2.0**-23,
        )
    )


@inner
def begin_search(tree: GrowingTree, search: SplitSearch, pair: tuple[int, int]) -> None:
    assign_histograms(tree, pair[BUILT], pair[SUBTRACTED])
    for side in range(2):
        if pair[side] != NO_NODE and may_split(tree.nodes[pair[side]], tree.settings[0]):
            choose_features(tree, pair[side], search.allowed[side])
            set_terms(tree.terms[side], tree.nodes[pair[side]], tree.settings[0], tree.scale[0])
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
    node, found, features = tree.nodes[pair[BUILT]], search.found[task], tree.features
    built, scratch = tree.histograms[node.slot], search.scratch[thread]
    other = built[:0] if pair[SUBTRACTED] == NO_NODE else tree.histograms[tree.nodes[pair[SUBTRACTED]].slot]
    found[BUILT].feature = found[SUBTRACTED].feature = -1
    for member in members:
        number, feature = member.feature, features[np.uint64(member.feature)]
        index, start = np.uint64(feature.index), 2 * feature.first_cell
        if not tree.in_tree[index]:
            continue
        for shard in range(len(addends)):
            add(cells_of(built, feature), cells_of(addends[shard], feature))
        if feature.storage == SPARSE:  # the rows without an entry
            gradient, hessian_count = total(cells_of(built, feature))
            rest = node.gradient - gradient, node.hessian_count - hessian_count
            add_to_cell(built, feature.first_cell + feature.zero_bin, rest)
        complete(built, other, start, start + 2 * padded_bins(feature.n_bins), not feature.categorical)
        for side in range(2):
            if not search.allowed[side, index]:
                continue
            cells, best, trial = (other if side else built)[start:], found[side], found[_TRIAL]
            to_beat = best.merit if best.feature >= 0 else -np.inf
            direction, t = tree.constraints.monotone[index], tree.terms[side]
            if search_feature(cells, feature, direction, t, search.noise, 0.0, to_beat, scratch, trial):
                trial.feature = number
                if _outranks(trial, best, features):
                    found[side] = trial


@inner
def end_search(tree: GrowingTree, search: SplitSearch, pair: tuple[int, int], n_tasks: int) -> None:
    """Give each node the best split that any task has found, and its priority."""
    settings, scratch, trial = tree.settings[0], search.scratch[0], search.found[0, _TRIAL]
    for side in range(1 + (pair[SUBTRACTED] != NO_NODE)):
        number, best, t = pair[side], search.found[0, side], tree.terms[side]
        for task in range(1, n_tasks):
            if _outranks(search.found[task, side], best, tree.features):
                best = search.found[task, side]
        node = tree.nodes[number]
        node.split = best
        if best.feature >= 0:
            feature = tree.features[best.feature]
            cells = tree.histograms[node.slot][2 * feature.first_cell :]
            if settings.split_noise and not feature.categorical:
                # Thresholds that vary from tree to tree add up to a smooth curve.
                jitter = settings.split_noise * (tree.scale[0].noise_gain + _JITTER_SHARE * best.gain)
                direction = tree.constraints.monotone[feature.index]
                if search_feature(
                    cells, feature, direction, t, search.noise, jitter, -np.inf, scratch, trial
                ):
                    trial.feature = best.feature
                    node.split = trial
            record_sides(node.split, feature, cells, t, scratch, tree.sides[number])
        tree.priorities[number] = priority(node, settings)


@inline
def _outranks(split: Any, best: Any, features: np.ndarray) -> bool:
    """Ties go to the user's first feature, so neither storage nor threads decide."""
    if split.feature < 0 or best.feature < 0:
        return split.feature >= 0
    if split.merit == best.merit:
        return features[split.feature].index < features[best.feature].index
    return split.merit > best.merit
