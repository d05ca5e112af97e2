"""Takes all rows through a finished tree: to add its values to their margins, or to note their leaves.

There are two ways, and the cheaper one is taken. A *sweep* shows every split to all rows, 32 or more at a
time. Otherwise rows are partitioned as in growing, which those that grew the tree have behind them.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from boostgate.runtime.board import share
from boostgate.runtime.intrinsics import stack_array
from boostgate.runtime.jit import bare_kernel, inline, task
from boostgate.runtime.vectors import load, repeat, store, where
from boostgate.tree.binning.columns import BYTE, SPARSE
from boostgate.tree.grow.nodes import ROOT, TreeNodes
from boostgate.tree.grow.partition import Routes, are_in, rows_of, split_rows

_PARTITIONED_ROWS = 32_768  # so many stay in cache on their way through a whole tree
_CACHED_MARGINS = 100_000
_MAX_SWEPT_NODES = 256  # a byte names one
# Measured cycles for a row:
_NUMBER, _CATEGORY, _WIDE = 0.08, 0.15, 2.5  # to sweep it past a split on these
_ADD, _ADD_CACHED, _ADD_UNCACHED = 1.5, 2, 10  # to add its value after a sweep, or from a leaf's list
_PARTITION = 14  # to send it through a whole tree
_NO_MARGINS, _NO_LEAVES = np.zeros(0), np.zeros(0, np.uint16)


class _Target(NamedTuple):
    """Either `margins` get the nodes' values times `rate`, or `leaves` get the nodes' `labels`."""

    rate: float
    margins: np.ndarray
    labels: np.ndarray
    leaves: np.ndarray


def add_tree(
    board: np.ndarray, routes: Routes, is_routed: bool, tree: TreeNodes, rate: float, margins: np.ndarray
) -> None:
    """With `is_routed`, the rows that grew the tree are still in its leaves."""
    _route(board, routes, is_routed, *tree, rate, margins, _NO_LEAVES, _NO_LEAVES)


def find_leaves(
    board: np.ndarray,
    routes: Routes,
    is_routed: bool,
    tree: TreeNodes,
    labels: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Write the label of each row's leaf. Both arrays are uint16."""
    _route(board, routes, is_routed, *tree, 0.0, _NO_MARGINS, labels, leaves)


@bare_kernel
def _route(
    board: np.ndarray,
    routes: Routes,
    is_routed: bool,
    nodes: np.ndarray,
    sides: np.ndarray,
    rate: float,
    margins: np.ndarray,
    labels: np.ndarray,
    leaves: np.ndarray,
) -> None:
    job = _route_shard(routes, is_routed, TreeNodes(nodes, sides), _Target(rate, margins, labels, leaves))
    share(board, len(routes.ranges), routes.order.shape[1], job)


@task
def _route_shard(
    shard: int, _: int, routes: Routes, is_routed: bool, tree: TreeNodes, target: _Target
) -> None:
    start, stop, root = routes.shard_starts[shard], routes.shard_starts[shard + 1], routes.ranges[shard, ROOT]
    n_rows, unrouted = stop - start, root.stop if is_routed else start
    cost_by_leaves = n_rows * (_ADD_CACHED if n_rows < _CACHED_MARGINS else _ADD_UNCACHED)
    cost_by_leaves += (stop - unrouted) * _PARTITION
    if n_rows * _sweep_cost(routes.columns.features, tree.nodes) < cost_by_leaves:
        for first in range(start, stop, routes.places.shape[1]):
            places = routes.places[shard][: stop - first]
            _sweep(routes, tree, first, places)
            _deliver_block(tree.nodes, places, first, target)
        return
    if is_routed:
        _deliver_by_leaves(routes, shard, tree.nodes, target)
    else:
        order = routes.order[0][start:stop]
        for i in range(len(order)):
            order[i] = start + i
    for first in range(unrouted, stop, _PARTITIONED_ROWS):
        root.start, root.stop = first, min(first + _PARTITIONED_ROWS, stop)
        for number in range(len(tree.nodes)):
            if tree.nodes[number].left:
                split_rows(routes, shard, tree, number)
        _deliver_by_leaves(routes, shard, tree.nodes, target)


@inline
def _deliver_by_leaves(routes: Routes, shard: int, nodes: np.ndarray, target: _Target) -> None:
    rate, margins, labels, leaves = target
    for number in range(len(nodes)):
        if nodes[number].left:
            continue
        rows = rows_of(routes, shard, nodes, number)
        if len(labels):
            label = labels[number]
            for i in range(len(rows)):
                leaves[rows[i]] = label
        else:
            value = rate * nodes[number].value
            for i in range(len(rows)):
                margins[rows[i]] += value


@inline
def _deliver_block(nodes: np.ndarray, places: np.ndarray, first: int, target: _Target) -> None:
    if len(target.labels):
        labels, leaves = target.labels, target.leaves[first:]
        for i in range(len(places)):
            leaves[i] = labels[places[i]]
        return
    values, margins = stack_array(_MAX_SWEPT_NODES).view(np.float64), target.margins[first:]
    for number in range(len(nodes)):
        values[number] = target.rate * nodes[number].value
    for i in range(len(places)):
        margins[i] += values[places[i]]


@inline
def _sweep_cost(features: np.ndarray, nodes: np.ndarray) -> float:
    cost = _ADD if len(nodes) <= _MAX_SWEPT_NODES else np.inf
    for node in nodes:
        if node.left:
            feature = features[node.split.feature]
            if feature.storage == SPARSE or feature.column < 0:
                return np.inf
            cost += _WIDE if feature.storage != BYTE else _CATEGORY if feature.categorical else _NUMBER
    return cost


@inline
def _move_one_by_one(places: np.ndarray, number: int, left: int, bins: np.ndarray, sides: np.ndarray) -> None:
    """Arithmetic on bytes, without a branch. A child's number is above its parent's."""
    for i in range(len(places)):
        is_right = ~sides[np.uint64(bins[i] >> 5)] >> (bins[i] & 31) & 1
        places[i] += np.uint8(np.uint8(left - number + is_right) * (places[i] == np.uint8(number)))


@inline
def _move(places: np.ndarray, at: int, number: int, children: Any) -> None:
    old = load(places, at, 32)
    store(places, at, where(old == number, children, old))


@inline
def _sweep(routes: Routes, tree: TreeNodes, first: int, places: np.ndarray) -> None:
    """Show every split to all rows of a block. `places` holds the node at which each of them stands."""
    nodes, n_in_vectors = tree.nodes, len(places) & -32
    places[:] = ROOT
    for number in range(len(nodes)):
        left, split, sides = nodes[number].left, nodes[number].split, tree.sides[number]
        if not left:
            continue
        feature, lefts = routes.columns.features[split.feature], repeat(np.uint8(left), 32)
        if feature.storage != BYTE:
            _move_one_by_one(places, number, left, routes.columns.wide[feature.column][first:], sides)
            continue
        bins = routes.columns.bytes[feature.column][first:]
        if feature.categorical:
            low, high = load(sides.view(np.uint8), 0, 16), load(sides.view(np.uint8), 16, 16)
            for at in range(0, n_in_vectors, 32):
                _move(places, at, number, where(are_in(load(bins, at, 32), low, high), lefts, left + 1))
        else:  # subtracting 1 wraps the missing bin round to the top
            wrap = 1 - split.missing_left
            last_left = split.position - wrap
            for at in range(0, n_in_vectors, 32):
                _move(places, at, number, where(load(bins, at, 32) - wrap <= last_left, lefts, left + 1))
        _move_one_by_one(places[n_in_vectors:], number, left, bins[n_in_vectors:], sides)
