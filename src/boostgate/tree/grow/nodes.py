"""A growing tree: its nodes, which leaf is split next, and which nodes keep a histogram. It holds no rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from boostgate.runtime.hashing import derive_key, uniform
from boostgate.runtime.intrinsics import bits_of
from boostgate.runtime.jit import inline, inner
from boostgate.runtime.pinned import pin
from boostgate.tree.binning.columns import count_cells
from boostgate.tree.grow.fixed_point import SCALE, record
from boostgate.tree.grow.gain import TERMS, best_value, child_values, set_terms
from boostgate.tree.grow.histogram import new_histograms

ROOT, NO_NODE = 0, -1
MAX_DEPTH = 32_766  # so that a level fits in a priority, above the gain
# Past this, the leaves least likely to be split give up their histograms, and rebuild them if they are.
HISTOGRAM_BYTES = 256 << 20
NEVER_EVICTED = 2**63 - 2  # a priority at which a node never loses its histogram

# Random streams of a tree's key, and of a node's. A node's streams from 2 on belong to its features.
_ROOT_STREAM, _TREE_FEATURE_STREAM, ROW_STREAM, ROUNDING_STREAM, PROJECTION_STREAM = range(5)
_NODE_FEATURE_STREAM = -1


# GBTree's settings; see `TreeSettings` for the others. With `presampled`, some rows come marked as LEFT_OUT.
SETTINGS = record(
    "max_leaves max_depth depth_wise min_samples_leaf constrained presampled by_size "
    "n_rows n_outliers may_pack in_log_odds",
    "min_child_weight min_split_gain max_delta_step l1 l2 smoothing subsample colsample_tree colsample_node "
    "category_smoothing category_penalty split_noise",
)

# `gradient` and `hessian_count` are the left side's sums, as in a histogram cell. `feature` counts in order
# of storage. `position` is the last bin on the left or, for categories, the last bucket. Splits compete by
# `merit`, which is the gain with noise added.
SPLIT = record("feature position missing_left gradient hessian_count", "gain merit")

# `left` is the first of two neighbouring children, or 0. `slot` says where the node's histogram is, or -1.
# `key` depends on the path from the root alone, so the order of growth changes no random choice.
# `value`, before the learning rate, lies between the monotone bounds `lowest` and `highest`.
_NODE = record("parent left depth slot key count gradient hessian_count", "value lowest highest")
NODE = np.dtype([*_NODE.descr, ("split", SPLIT)])


class Constraints(NamedTuple):
    """By the user's numbering of the features."""

    monotone: np.ndarray  # int64 (features,)
    groups: np.ndarray  # bool (groups, features): a path stays within one group; no groups, no constraint


class TreeNodes(NamedTuple):
    nodes: np.ndarray
    sides: np.ndarray  # uint32 (nodes, words): the bins that go left


class GrowingTree(NamedTuple):
    """It is allocated once and used for tree after tree, as kernels allocate nothing.

    Its members can't be replaced, but `settings` and `usable` are its own, and may be written between trees.
    """

    settings: np.ndarray  # one record
    scale: np.ndarray  # one record
    terms: np.ndarray  # TERMS of the two nodes that are being searched
    features: np.ndarray
    constraints: Constraints
    usable: np.ndarray  # bool (features,)
    in_tree: np.ndarray  # those of them that `colsample_tree` has left
    nodes: np.ndarray
    sides: np.ndarray
    priorities: np.ndarray  # per node; 0 unless it is a leaf with a split
    histograms: np.ndarray  # a row per slot
    owners: np.ndarray  # per slot, its node or NO_NODE


def new_tree(
    features: np.ndarray, settings: np.ndarray, constraints: Constraints, max_leaves: int
) -> GrowingTree:
    n_cells = count_cells(features)
    # Only as many leaves as there are splits left can still be split, so half of them need a histogram.
    n_slots = max(3, min(max_leaves // 2 + 2, HISTOGRAM_BYTES // (16 * n_cells)))
    tree = GrowingTree(
        settings.copy(),
        np.zeros(1, SCALE),
        np.zeros(2, TERMS),
        features,
        constraints,
        np.ones(len(features), bool),
        np.zeros(len(features), bool),
        *new_nodes(features, max_leaves),
        np.zeros(2 * max_leaves, np.int64),
        new_histograms(n_slots, n_cells),
        np.zeros(n_slots, np.int64),
    )
    return pin(tree)


def new_nodes(features: np.ndarray, max_leaves: int) -> TreeNodes:
    n_words = -(-features["n_bins"].max(initial=256) // 32)  # a byte's set is always read whole
    return TreeNodes(np.zeros(2 * max_leaves, NODE), np.zeros((2 * max_leaves, n_words), np.uint32))


@inline
def priority(node: Any, settings: Any) -> int:
    """The higher, the sooner a leaf is split; 0 if it can't be."""
    if node.split.feature < 0:
        return 0
    level = MAX_DEPTH - node.depth if settings.depth_wise else 0
    return (level + 1) << 48 | bits_of(node.split.gain) >> 15


@inline
def is_full(n_nodes: int, settings: Any) -> bool:
    return n_nodes >= 2 * settings.max_leaves - 1


@inline
def next_leaf(priorities: np.ndarray, settings: Any) -> int:
    """Of the nodes so far, the one to split next; NO_NODE if the tree is complete. Ties go to the oldest."""
    highest = best = 0
    for number in range(len(priorities)):
        highest = max(highest, priorities[number])
    while priorities[best] != highest:
        best += 1
    return NO_NODE if highest == 0 or is_full(len(priorities), settings) else best


@inline
def may_split(node: Any, settings: Any) -> bool:
    return node.depth < settings.max_depth and node.count >= 2 * settings.min_samples_leaf


@inline
def _start(node: Any, parent: int, depth: int, key: int, sums: tuple[int, int], scale: Any) -> None:
    node.parent, node.left, node.depth, node.slot, node.key = parent, 0, depth, -1, key
    node.gradient, node.hessian_count = sums
    node.count = sums[1] & ((1 << scale.count_bits) - 1)
    node.split.feature = -1


@inner
def open_root(tree: GrowingTree, key: int, sums: tuple[int, int]) -> None:
    """Begin a new tree, whose rows have these sums."""
    root, settings, scale = tree.nodes[ROOT], tree.settings[0], tree.scale[0]
    _start(root, NO_NODE, 0, derive_key(key, _ROOT_STREAM), sums, scale)
    root.lowest, root.highest = -settings.max_delta_step, settings.max_delta_step
    gradient, hessian = sums[0] * scale.gradient_unit, (sums[1] >> scale.count_bits) * scale.hessian_unit
    root.value = best_value(gradient, hessian + settings.l2, settings.l1, root.lowest, root.highest)
    tree.priorities[ROOT] = 0
    tree.owners[:] = NO_NODE
    for i in range(len(tree.in_tree)):
        tree.in_tree[i] = tree.usable[i]
    _keep_share(tree.in_tree, settings.colsample_tree, derive_key(key, _TREE_FEATURE_STREAM))


@inner
def split_leaf(tree: GrowingTree, number: int, first: int) -> tuple[int, int]:
    """Give a leaf the children `first` and `first + 1`. Returns the one with fewer rows, then the other."""
    node, left, right, scale = tree.nodes[number], tree.nodes[first], tree.nodes[first + 1], tree.scale[0]
    node.left = first
    sums = node.split.gradient, node.split.hessian_count
    rest = node.gradient - sums[0], node.hessian_count - sums[1]
    _start(left, number, node.depth + 1, derive_key(node.key, 0), sums, scale)
    _start(right, number, node.depth + 1, derive_key(node.key, 1), rest, scale)
    set_terms(tree.terms[0], node, tree.settings[0], scale)
    left.value, right.value, _ = child_values(sums[0], sums[1], tree.terms[0])
    left.lowest = right.lowest = node.lowest
    left.highest = right.highest = node.highest
    direction = tree.constraints.monotone[tree.features[node.split.feature].index]
    if direction > 0:
        left.highest = right.lowest = (left.value + right.value) / 2
    elif direction < 0:
        left.lowest = right.highest = (left.value + right.value) / 2
    tree.priorities[number] = tree.priorities[first] = tree.priorities[first + 1] = 0
    return (first, first + 1) if left.count <= right.count else (first + 1, first)


@inline
def assign_histograms(tree: GrowingTree, built: int, subtracted: int) -> None:
    """`subtracted`, if there is one, inherits its parent's histogram. `built` takes the least wanted slot."""
    nodes, owners = tree.nodes, tree.owners
    if subtracted != NO_NODE:
        nodes[subtracted].slot = nodes[nodes[subtracted].parent].slot
        owners[nodes[subtracted].slot] = subtracted
    slot, lowest = 0, NEVER_EVICTED + 1
    for other in range(len(owners)):
        owner = owners[other]
        worth = (
            -1 if owner == NO_NODE else NEVER_EVICTED + 1 if owner == subtracted else tree.priorities[owner]
        )
        if worth < lowest:
            slot, lowest = other, worth
    if owners[slot] != NO_NODE:
        nodes[owners[slot]].slot = -1
    owners[slot], nodes[built].slot = built, slot


@inner
def _keep_share(allowed: np.ndarray, share: float, key: int) -> None:
    """Keep a random share of the allowed features, and at least one."""
    if share >= 1:
        return
    remaining = 0
    for i in range(len(allowed)):
        remaining += allowed[i]
    wanted = max(1, int(share * remaining + 0.5))
    for i in range(len(allowed)):
        if allowed[i]:
            allowed[i] = uniform(key, i) * remaining < wanted
            remaining, wanted = remaining - 1, wanted - allowed[i]


@inline
def choose_features(tree: GrowingTree, number: int, allowed: np.ndarray) -> None:
    """Mark the features that a node may split by."""
    nodes, groups, in_tree = tree.nodes, tree.constraints.groups, tree.in_tree
    for i in range(len(allowed)):
        allowed[i] = in_tree[i] & (len(groups) == 0)
    for group in range(len(groups)):
        above = nodes[number].parent
        while above != NO_NODE and groups[group, tree.features[nodes[above].split.feature].index]:
            above = nodes[above].parent
        if above == NO_NODE:
            for i in range(len(allowed)):
                allowed[i] |= in_tree[i] & groups[group, i]
    _keep_share(allowed, tree.settings[0].colsample_node, derive_key(nodes[number].key, _NODE_FEATURE_STREAM))
