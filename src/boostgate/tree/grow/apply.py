"""Adds a finished tree to the margins, in whichever of two ways costs less. Both add the same numbers."""

from __future__ import annotations

import numpy as np

from boostgate.runtime.board import share
from boostgate.runtime.intrinsics import stack_array
from boostgate.runtime.jit import bare_kernel, inline, task
from boostgate.tree.binning.columns import BYTE, SPARSE
from boostgate.tree.grow.nodes import ROOT, TreeNodes
from boostgate.tree.grow.partition import Routes, rows_of, split_rows

_PARTITIONED_ROWS = 32_768  # so many stay in cache on their way through a whole tree
_CACHED_MARGINS = 100_000
_MAX_SWEPT_NODES = 256  # a byte names one
# Cycles for a row:
_NUMBER, _FEW_CATEGORIES, _ANY_BINS = 0.08, 0.5, 2.5  # to sweep it past a split on these
_ADD, _ADD_CACHED, _ADD_UNCACHED = 2, 3, 10  # to add its value after a sweep, or from a leaf's list
_PARTITION = 25  # to send it through a whole tree


@bare_kernel
def add_tree(
    board: np.ndarray, routes: Routes, is_routed: bool, tree: TreeNodes, rate: float, margins: np.ndarray
) -> None:
    """With `is_routed`, the rows that grew the tree are still in its leaves."""
    share(board, len(routes.ranges), len(margins), _add_to_shard(routes, is_routed, tree, rate, margins))


@task
def _add_to_shard(
    shard: int, _: int, routes: Routes, is_routed: bool, tree: TreeNodes, rate: float, margins: np.ndarray
) -> None:
    start, stop, root = routes.shard_starts[shard], routes.shard_starts[shard + 1], routes.ranges[shard, ROOT]
    n_rows, unrouted = stop - start, root.stop if is_routed else start
    cost_by_leaves = n_rows * (_ADD_CACHED if n_rows < _CACHED_MARGINS else _ADD_UNCACHED)
    cost_by_leaves += (stop - unrouted) * _PARTITION
    if n_rows * _sweep_cost(routes.columns.features, tree.nodes) < cost_by_leaves:
        for first in range(start, stop, routes.places.shape[1]):
            _sweep(routes, tree, first, routes.places[shard][: stop - first], rate, margins[first:])
        return
    if is_routed:
        _add_leaf_values(routes, shard, tree.nodes, rate, margins)
    else:
        order = routes.order[0][start:stop]
        for i in range(len(order)):
            order[i] = start + i
    for first in range(unrouted, stop, _PARTITIONED_ROWS):
        root.start, root.stop = first, min(first + _PARTITIONED_ROWS, stop)
        for number in range(len(tree.nodes)):
            if tree.nodes[number].left:
                split_rows(routes, shard, tree, number)
        _add_leaf_values(routes, shard, tree.nodes, rate, margins)


@inline
def _add_leaf_values(routes: Routes, shard: int, nodes: np.ndarray, rate: float, margins: np.ndarray) -> None:
    for number in range(len(nodes)):
        if nodes[number].left == 0:
            value, rows = rate * nodes[number].value, rows_of(routes, shard, nodes, number)
            for i in range(len(rows)):
                margins[rows[i]] += value


@inline
def _sweep_cost(features: np.ndarray, nodes: np.ndarray) -> float:
    cost = float(_ADD) if len(nodes) <= _MAX_SWEPT_NODES else np.inf
    for node in nodes:
        if node.left:
            feature = features[node.split.feature]
            if feature.storage == SPARSE or feature.column < 0:
                return np.inf
            is_number = feature.storage == BYTE and not feature.categorical
            cost += _NUMBER if is_number else _FEW_CATEGORIES if feature.n_bins <= 32 else _ANY_BINS
    return cost


@inline
def _move(places: np.ndarray, i: int, number: int, to_left: int, is_right: bool) -> None:
    """Arithmetic on bytes, which vectorises. A child's number is above its parent's."""
    places[i] += np.uint8(np.uint8(to_left + is_right) * (places[i] == np.uint8(number)))


@inline
def _sweep(
    routes: Routes, tree: TreeNodes, first: int, places: np.ndarray, rate: float, margins: np.ndarray
) -> None:
    """Show every split to all rows of a block. `places` holds the node at which each of them stands."""
    nodes, n = tree.nodes, len(places)
    places[:] = ROOT
    for number in range(len(nodes)):
        if not nodes[number].left:
            continue
        split, to_left, sides = nodes[number].split, nodes[number].left - number, tree.sides[number]
        feature = routes.columns.features[split.feature]
        if feature.storage != BYTE:
            wide = routes.columns.wide[feature.column][first:]
            for i in range(n):
                _move(places, i, number, to_left, ~sides[np.uint64(wide[i] >> 5)] >> (wide[i] & 31) & 1)
            continue
        bins = routes.columns.bytes[feature.column][first:]
        if not feature.categorical:  # subtracting 1 wraps the missing bin round to the top
            wrap = np.uint8(1 - split.missing_left)
            last_left = np.uint8(split.position - wrap)
            for i in range(n):
                _move(places, i, number, to_left, np.uint8(bins[i] - wrap) > last_left)
        elif feature.n_bins <= 32:
            rights = np.uint32(~sides[0])
            for i in range(n):
                _move(places, i, number, to_left, np.uint32(rights >> np.uint32(bins[i] & 31)) & 1)
        else:
            for i in range(n):
                _move(places, i, number, to_left, ~sides[np.uint64(bins[i] >> 5)] >> (bins[i] & 31) & 1)
    values = stack_array(_MAX_SWEPT_NODES).view(np.float64)
    for number in range(len(nodes)):
        values[number] = rate * nodes[number].value
    for i in range(n):
        margins[i] += values[places[i]]
