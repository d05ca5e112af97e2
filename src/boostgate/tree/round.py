"""One boosting round of trees. Its steps are written here once, for rows in this process and on a cluster."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from boostgate.errors import DataError
from boostgate.runtime.hashing import make_key
from boostgate.tree.assemble import GrownTree
from boostgate.tree.grow.fixed_point import SCALE, choose_scales
from boostgate.tree.grow.nodes import TreeNodes
from boostgate.tree.grow.refit import find_quantiles, restore_order
from boostgate.tree.grow.sampling import GossRule, goss_rule
from boostgate.tree.settings import TreeSettings


class TreeGroup(Protocol):
    """The rows, as the trees of some outputs see them. These go through the steps together."""

    outputs: range

    def count_magnitudes(self) -> np.ndarray:
        """For each tree, how many gradients and hessians there are of each size."""

    def thin_out(self, rules: Sequence[GossRule]) -> None:
        """Leave rows out, and weight the others up."""

    def grow(self, keys: Sequence[int], scales: np.ndarray) -> Sequence[TreeNodes]:
        """The best-first trees. The rows stay in their leaves."""

    def gather_residuals(self) -> None:
        """Make the residuals of each node a segment for `tally`, tree after tree. Only leaves have any."""

    def tally(self, brackets: np.ndarray, n_buckets: int) -> np.ndarray:
        """See `refit`."""

    def apply(self, learning_rate: float) -> None:
        """Add the trees, with the values that their nodes have now, to all margins: the eval sets' too."""


class TrainingRows(Protocol):
    features: np.ndarray  # in order of storage

    def write_gradients(self) -> None:
        """Those of the present margins."""

    def by_group(self, add_trees: Callable[[TreeGroup], list[GrownTree]]) -> list[GrownTree]:
        """Call `add_trees` on groups that between them have every output, and join the results in order."""


def grow_round(
    rows: TrainingRows, settings: TreeSettings, number: int, learning_rate: float
) -> list[GrownTree]:
    """A tree for each output."""
    rows.write_gradients()
    return rows.by_group(functools.partial(_add_trees, settings, rows.features, number, learning_rate))


def _add_trees(
    settings: TreeSettings, features: np.ndarray, number: int, learning_rate: float, group: TreeGroup
) -> list[GrownTree]:
    keys = [make_key(settings.seed, number, output) for output in group.outputs]
    if settings.goss_share is not None:
        counted = zip(keys, group.count_magnitudes(), strict=True)
        group.thin_out([goss_rule(make_key(key, "goss"), own, settings.goss_share) for key, own in counted])
    scales = np.empty(len(keys), SCALE)
    if not choose_scales(group.count_magnitudes(), settings.n_rows, settings.n_outliers, scales):
        raise DataError(
            f"Round {number}: the gradients are not all finite in float32. "
            "Rescale the target, lower learning_rate, or raise l2."
        )
    trees = group.grow(keys, scales)
    if settings.leaf_quantiles is not None:
        _refit(
            group,
            trees,
            settings.leaf_quantiles[group.outputs],
            settings.constraints.monotone[features["index"]],
        )
    group.apply(float(learning_rate))
    return [GrownTree.of(tree, features, learning_rate) for tree in trees]


def _refit(group: TreeGroup, trees: Sequence[TreeNodes], levels: np.ndarray, directions: np.ndarray) -> None:
    """Set each leaf to its residuals' quantile, or halfway to the next residual on a tie."""
    group.gather_residuals()
    sizes = [len(tree.nodes) for tree in trees]
    values, following = find_quantiles(group.tally, np.repeat(levels, sizes))
    values = np.where(following < np.inf, values / 2 + following / 2, values)
    for (nodes, _), own in zip(trees, np.split(values, np.cumsum(sizes)), strict=False):
        nodes["value"] = own
        if directions.any():
            restore_order(nodes, directions[nodes["split"]["feature"]])
