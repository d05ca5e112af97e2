"""A resolved GBTree in the form that the kernels read."""

from __future__ import annotations

import dataclasses
import functools
import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from boostgate.errors import DataError, ParameterError, suggest
from boostgate.learning import BagKind
from boostgate.objectives.base import Objective
from boostgate.predictions import TaskKind
from boostgate.tree.grow.nodes import MAX_DEPTH, SETTINGS, Constraints, GrowingTree

MAX_ROWS = 2**30  # beyond, a histogram cell has too few bits for hessians beside the count
MIN_PACKED_ROWS = 1 << 13  # on fewer, the fixed costs of nodes outweigh what packing gradients saves
_PROJECTED_CLASSES = 6  # a tree that follows more classes at once tells none of them apart well
_CLASSIFICATIONS = (
    TaskKind.BINARY_CLASSIFICATION,
    TaskKind.MULTICLASS_CLASSIFICATION,
    TaskKind.MULTILABEL_CLASSIFICATION,
)
_FEWEST_LEAVES = 4  # of a bag of small trees, which should still find interactions
_ROWS_PER_LEAF = 30  # that a bag of large trees must be able to afford


@dataclass(frozen=True)
class TreeSettings:
    record: np.ndarray  # one of SETTINGS
    constraints: Constraints
    leaf_quantiles: np.ndarray | None  # by output, if leaves are refitted
    seed: int
    width: int  # the outputs of one tree: several with vector leaves
    n_projected: int  # those among them whose gradients a tree is grown on
    sums_leaves: bool  # whether leaves are set from all rows once a tree is grown
    bag_kinds: tuple[BagKind, ...] = ()
    trees_of_a_bag: int = 1  # in one round

    @property
    def n_rows(self) -> int:
        return int(self.record["n_rows"][0])

    @property
    def max_leaves(self) -> int:
        """Of any bag's trees."""
        records = [record for record, _ in self._by_kind] or [self.record]
        return int(max(record["max_leaves"][0] for record in records))

    def pace(self, tree: int) -> float:
        """The factor of the learning rate, by a tree's number within its round."""
        return self.bag_kinds[self._kind_of(tree)].pace if self.bag_kinds else 1.0

    def load(self, tree: int, into: GrowingTree) -> None:
        """Before a tree is grown, give it the settings and the features of its bag."""
        if self.bag_kinds:
            into.settings[:], into.usable[:] = self._by_kind[self._kind_of(tree)]

    def _kind_of(self, tree: int) -> int:
        return tree // self.trees_of_a_bag % len(self.bag_kinds)

    @functools.cached_property
    def _by_kind(self) -> list[tuple[np.ndarray, np.ndarray]]:
        found, leaves = [], int(self.record["max_leaves"][0])
        most = max(leaves, self.n_rows // max(int(self.record["min_samples_leaf"][0]), _ROWS_PER_LEAF))
        for kind in self.bag_kinds:
            record, usable = self.record.copy(), np.ones(len(self.constraints.monotone), bool)
            record["max_leaves"] = max(min(leaves, _FEWEST_LEAVES), min(round(leaves * kind.leaves), most))
            usable[list(kind.hidden)] = False
            found.append((record, usable))
        return found

    def for_bags(self, n_bags: int) -> TreeSettings:
        """For so many copies of the outputs, whose gradients mark the rows that each leaves out; or 0."""
        if not n_bags:
            return self
        record = self.record.copy()
        record["presampled"] = True
        quantiles = None if self.leaf_quantiles is None else np.tile(self.leaf_quantiles, n_bags)
        return dataclasses.replace(self, record=record, leaf_quantiles=quantiles)


def tree_settings(
    values: Mapping[str, Any],
    objective: Objective,
    seed: int,
    n_rows: int,
    names: Sequence[str],
    n_categories: np.ndarray,
    bag_kinds: tuple[BagKind, ...] = (),
) -> TreeSettings:
    """`values` holds the fields of a resolved GBTree."""
    if n_rows > MAX_ROWS:
        raise DataError(
            f"The data has {n_rows:,} rows, and trees train on at most {MAX_ROWS:,}. Take a sample."
        )
    constraints = Constraints(
        _monotone(values["monotone"], names, n_categories),
        _groups(values["interactions"], values["unlisted"], names),
    )
    settings = np.zeros(1, SETTINGS)
    for name in set(SETTINGS.names or ()) & set(values) - {"max_depth"}:
        settings[name] = values[name]
    settings["max_leaves"] = max(1, min(values["max_leaves"], n_rows // values["min_samples_leaf"]))
    settings["max_depth"] = min(values["max_depth"] or MAX_DEPTH, MAX_DEPTH)
    settings["depth_wise"] = values["growth"] == "depth"
    settings["max_delta_step"] = values["max_delta_step"] or math.inf
    settings["constrained"] = constraints.monotone.any() or values["max_delta_step"] > 0
    settings["n_rows"], settings["may_pack"] = n_rows, n_rows >= MIN_PACKED_ROWS
    is_regression, quantiles = objective.task_kind == TaskKind.REGRESSION, objective.leaf_quantiles()
    # The few large gradients of a rare class are no outliers: they are the noise.
    settings["n_outliers"] = math.isqrt(n_rows) // 2 if is_regression else 0
    settings["in_log_odds"] = objective.task_kind in _CLASSIFICATIONS
    # A quantile loss has gradients of two sizes, which say nothing of how much a row matters.
    by_size = values["sampling"] == "goss" and values["subsample"] < 1 and quantiles is None
    settings["by_size"] = by_size

    width = objective.n_outputs if values["vector_leaves"] else 1
    reason = why_no_vector_leaves(values, objective)
    if width > 1 and reason:
        raise ParameterError(f"vector_leaves=True can't be used {reason}. Leave it out.")
    # Targets may differ in scale, and then the largest would decide every sum. So they take turns.
    n_projected = min((width + 1) // 2, _PROJECTED_CLASSES) if objective.task_kind in _CLASSIFICATIONS else 1
    return TreeSettings(
        settings,
        constraints,
        quantiles,
        seed,
        width,
        n_projected,
        by_size or width > 1,
        bag_kinds,
        objective.n_outputs // width,
    )


def why_no_vector_leaves(values: Mapping[str, Any], objective: Objective) -> str | None:
    monotone = values.get("monotone") or ()
    if any(monotone.values() if isinstance(monotone, Mapping) else monotone):
        return "with monotone constraints"
    if objective.leaf_quantiles() is not None:
        return "with an absolute or quantile loss, whose leaves are quantiles of their own output's rows"
    return None


def _position(feature: str | int, names: Sequence[str], setting: str) -> int:
    if feature in names:
        return names.index(feature)
    # A position that was a key in JSON or TOML comes back as text.
    if (isinstance(feature, numbers.Integral) or str(feature).isdecimal()) and 0 <= int(feature) < len(names):
        return int(feature)
    raise ParameterError(f"{setting} names {feature!r}, which is not a feature. {suggest(feature, names)}")


def monotone_directions(given: Any, names: Sequence[str]) -> np.ndarray:
    directions = np.zeros(len(names), np.int64)
    if isinstance(given, Mapping):
        for feature, direction in given.items():
            directions[_position(feature, names, "monotone")] = direction
    elif given is not None:
        if len(given) != len(names):
            raise ParameterError(
                f"monotone has {len(given)} entries for {len(names)} features. "
                "Give one for each, or a dict by feature name."
            )
        directions[:] = given
    return directions


def _monotone(given: Any, names: Sequence[str], n_categories: np.ndarray) -> np.ndarray:
    directions = monotone_directions(given, names)
    for feature in np.flatnonzero((directions != 0) & (n_categories >= 0)).tolist():
        raise ParameterError(
            f"monotone constrains {names[feature]!r}, whose categories have no order. Give it as an ordered "
            "category (for a warm start, with no new one out of order), or as numbers."
        )
    return directions


def _groups(
    given: Sequence[Sequence[str | int]] | None, unlisted: str | None, names: Sequence[str]
) -> np.ndarray:
    if not given:
        return np.zeros((0, len(names)), bool)
    groups = np.zeros((len(given), len(names)), bool)
    for group, features in zip(groups, given, strict=True):
        group[[_position(feature, names, "interactions") for feature in features]] = True
    rest = ~groups.any(axis=0)
    if unlisted == "unused":
        return groups
    if unlisted == "alone":
        return np.vstack([groups, np.flatnonzero(rest)[:, None] == np.arange(len(names))])
    return np.vstack([groups, rest])
