"""One boosting round of trees. Its steps are written here once, for rows in this process and on a cluster."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from boostgate.errors import DataError
from boostgate.runtime.hashing import make_key
from boostgate.tree.assemble import GrownTree
from boostgate.tree.grow.fixed_point import SCALE
from boostgate.tree.grow.leaves import find_values, leaf_units
from boostgate.tree.grow.nodes import TreeNodes
from boostgate.tree.grow.refit import find_quantiles, restore_order
from boostgate.tree.grow.scales import choose_scales
from boostgate.tree.settings import TreeSettings


class TreeGroup(Protocol):
    """The rows, as some of a round's trees see them. These go through the steps together."""

    trees: range  # their numbers within the round. Tree t has `width` outputs, from t times that on

    def project(self, keys: Sequence[int], lead: int) -> None:
        """For vector leaves: give each tree one gradient and hessian for each row. See `leaves`."""

    def count_magnitudes(self) -> np.ndarray:
        """For each tree, how many gradients and hessians there are of each size."""

    def grow(self, keys: Sequence[int], scales: np.ndarray) -> Sequence[TreeNodes]:
        """The best-first trees. The rows stay in their leaves."""

    def gather_residuals(self) -> None:
        """Make the residuals of each node a segment for `tally`, tree after tree. Only leaves have any."""

    def tally(self, brackets: np.ndarray, n_buckets: int) -> np.ndarray:
        """See `refit`."""

    def apply(self, learning_rate: float) -> None:
        """Add the trees, with the values that their nodes have now, to all margins: the eval sets' too."""

    def find_largest(self) -> np.ndarray:
        """For each tree, see `leaves`."""

    def sum_leaves(self, units: np.ndarray, n_nodes: int) -> np.ndarray:
        """For each tree, see `leaves`. No tree has more nodes than that."""

    def add_values(self, values: Sequence[np.ndarray]) -> None:
        """After `sum_leaves`, in place of `apply`: add each tree's values, (outputs, nodes)."""


class TrainingRows(Protocol):
    features: np.ndarray  # in order of storage

    def write_gradients(self) -> None:
        """Those of the present margins."""

    def by_group(self, add_trees: Callable[[TreeGroup], list[GrownTree]]) -> list[GrownTree]:
        """Call `add_trees` on groups that between them have every tree, and join the results in order."""


def grow_round(
    rows: TrainingRows, settings: TreeSettings, number: int, learning_rate: float
) -> list[GrownTree]:
    """A tree for each output, or one with vector leaves for all."""
    rows.write_gradients()
    return rows.by_group(functools.partial(_add_trees, settings, rows.features, number, float(learning_rate)))


def _add_trees(
    settings: TreeSettings, features: np.ndarray, number: int, learning_rate: float, group: TreeGroup
) -> list[GrownTree]:
    keys = [make_key(settings.seed, number, tree) for tree in group.trees]
    if settings.width > 1:
        group.project(keys, number % settings.width)  # so every output has its turn
    scales = np.empty(len(keys), SCALE)
    if not choose_scales(group.count_magnitudes(), settings.record, scales):
        raise _not_finite(number)
    trees = group.grow(keys, scales)
    if settings.sums_leaves:
        values = _values_from_all_rows(group, trees, settings, features, number)
        for own, tree in zip(values, group.trees, strict=True):
            own *= learning_rate * settings.pace(tree)
        group.add_values(values)
        return [GrownTree.with_values(tree, features, own) for tree, own in zip(trees, values, strict=True)]
    if settings.leaf_quantiles is not None:
        directions = settings.constraints.monotone[features["index"]]
        _refit(group, trees, settings.leaf_quantiles[group.trees], directions)
    if settings.bag_kinds:
        for grown, tree in zip(trees, group.trees, strict=True):
            grown.nodes["value"] *= settings.pace(tree)
    group.apply(learning_rate)
    return [GrownTree.of(tree, features, learning_rate) for tree in trees]


def _not_finite(number: int) -> DataError:
    return DataError(
        f"Round {number}: the gradients are not all finite in float32. "
        "Rescale the target, lower learning_rate, or raise l2."
    )


def _values_from_all_rows(
    group: TreeGroup, trees: Sequence[TreeNodes], settings: TreeSettings, features: np.ndarray, number: int
) -> list[np.ndarray]:
    units = leaf_units(group.find_largest(), settings.n_rows)
    if units is None:
        raise _not_finite(number)
    sums = np.require(
        group.sum_leaves(units, max(len(tree.nodes) for tree in trees)), requirements=["A", "W"]
    )
    directions = settings.constraints.monotone[features["index"]]
    values = [np.empty((settings.width, len(tree.nodes))) for tree in trees]
    for at, tree in enumerate(trees):
        find_values(tree.nodes, sums[at], units[at], settings.record, directions, values[at])
    return values


def _refit(group: TreeGroup, trees: Sequence[TreeNodes], levels: np.ndarray, directions: np.ndarray) -> None:
    """Set each leaf to its residuals' quantile, or halfway to the next residual on a tie."""
    group.gather_residuals()
    sizes = [len(tree.nodes) for tree in trees]
    values, following = find_quantiles(group.tally, np.repeat(levels, sizes))
    values = np.where(following < np.inf, values / 2 + following / 2, values)
    for (nodes, _), own in zip(trees, np.split(values, np.cumsum(sizes)), strict=False):
        nodes["value"] = own.clip(nodes[0]["lowest"], nodes[0]["highest"])  # by `max_delta_step`
        if directions.any():
            restore_order(nodes, directions[nodes["split"]["feature"]])
