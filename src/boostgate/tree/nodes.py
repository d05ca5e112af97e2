"""The bookkeeping of a growing tree: sums, values, bounds, and the features that a node may use."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from boostgate.runtime.hashing import derive_key, uniform
from boostgate.runtime.jit import inline, inner
from boostgate.tree.categories import BUCKET_OF_BIN, sort_into_buckets
from boostgate.tree.split import best_value, child_values, node_terms

# Streams of a tree's key, and of a node's. A node's streams from 2 on belong to its features.
ROOT_STREAM, TREE_FEATURE_STREAM, ROW_STREAM, ROUNDING_STREAM = 0, 1, 2, 3
_NODE_FEATURE_STREAM = -1


class Constraints(NamedTuple):
    """By the user's numbering of the features."""

    monotone: np.ndarray  # int64 (features,)
    groups: np.ndarray  # bool (groups, features): a path stays within one group; no groups, no constraint


@inline
def _start(node: Any, parent: int, depth: int, key: int, sums: tuple[int, int], scale: Any) -> None:
    node.parent, node.left, node.depth, node.slot, node.key = parent, 0, depth, -1, key
    node.gradient, node.hessian_count = sums
    node.count = sums[1] & ((1 << scale.count_bits) - 1)
    node.split.feature = -1


@inner
def open_root(root: Any, sums: tuple[int, int], settings: Any, scale: Any) -> None:
    _start(root, -1, 0, derive_key(settings.key, ROOT_STREAM), sums, scale)
    root.lowest, root.highest = -np.inf, np.inf
    hessian = (sums[1] >> scale.count_bits) * scale.hessian_unit
    root.value = best_value(
        sums[0] * scale.gradient_unit, hessian + settings.l2, settings.l1, -np.inf, np.inf
    )


@inner
def open_children(
    nodes: np.ndarray, number: int, first: int, direction: int, settings: Any, scale: Any
) -> None:
    """Give node `number` the children `first` and `first + 1`. `direction` is its feature's constraint."""
    node, left, right = nodes[number], nodes[first], nodes[first + 1]
    node.left = first
    sums = node.split.gradient, node.split.hessian_count
    rest = node.gradient - sums[0], node.hessian_count - sums[1]
    _start(left, number, node.depth + 1, derive_key(node.key, 0), sums, scale)
    _start(right, number, node.depth + 1, derive_key(node.key, 1), rest, scale)
    left.value, right.value, _ = child_values(sums[0], sums[1], node_terms(node, settings, scale))
    left.lowest = right.lowest = node.lowest
    left.highest = right.highest = node.highest
    if direction > 0:
        left.highest = right.lowest = (left.value + right.value) / 2
    elif direction < 0:
        left.lowest = right.highest = (left.value + right.value) / 2


@inline
def may_split(node: Any, settings: Any) -> bool:
    return node.depth < settings.max_depth and node.count >= 2 * settings.min_samples_leaf


@inner
def record_sides(
    node: Any, feature: Any, cells: np.ndarray, settings: Any, scale: Any, work: np.ndarray, sides: np.ndarray
) -> None:
    """Turn a node's chosen split into the set of bins that go left, while its histogram is at hand."""
    n_words, position = (feature.n_bins + 31) >> 5, node.split.position
    if feature.categorical:
        sort_into_buckets(cells, node, settings, scale, work)
        sides[:n_words] = 0
        for i in range(feature.n_bins):
            sides[i >> 5] |= (work[BUCKET_OF_BIN, i] <= position) << (i & 31)
        node.split.missing_left = sides[0] & 1
    else:
        for word in range(n_words):
            sides[word] = (1 << min(max(position + 1 - 32 * word, 0), 32)) - 1
        sides[0] ^= 1 - node.split.missing_left


@inner
def keep_share(allowed: np.ndarray, share: float, key: int) -> None:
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


@inner
def choose_features(
    nodes: np.ndarray,
    number: int,
    features: np.ndarray,
    groups: np.ndarray,
    in_tree: np.ndarray,
    share: float,
    allowed: np.ndarray,
) -> None:
    for i in range(len(allowed)):
        allowed[i] = in_tree[i] & (len(groups) == 0)
    for group in range(len(groups)):
        above = nodes[number].parent
        while above >= 0 and groups[group, features[nodes[above].split.feature].index]:
            above = nodes[above].parent
        if above < 0:
            for i in range(len(allowed)):
                allowed[i] |= in_tree[i] & groups[group, i]
    keep_share(allowed, share, derive_key(nodes[number].key, _NODE_FEATURE_STREAM))
