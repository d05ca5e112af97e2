"""The steps that both importers take: from their arrays to a forest, a schema and a checked model."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from boostgate.data.feature import Feature, FeatureKind
from boostgate.data.messages import shown, warn
from boostgate.data.names import find_column
from boostgate.data.peer_rules import PeerRules
from boostgate.data.schema import Schema
from boostgate.data.values import plain
from boostgate.errors import ModelFileError
from boostgate.learning import Ensemble
from boostgate.model.core import ModelCore
from boostgate.model.model import CLASS_TASKS, Model
from boostgate.model.storage import check_parts
from boostgate.objectives.base import Objective
from boostgate.support.model_files import require, require_at_most
from boostgate.tree.arrays import ARRAY_TYPES, CATEGORICAL, PER_NODE
from boostgate.tree.booster import GBTree
from boostgate.tree.forest import Forest

# A few bytes of another library's file can declare any number of these.
MAX_IMPORTED_FEATURES = 2**22
MAX_IMPORTED_CATEGORY_BITS = 2**29  # over all splits, each with a bit for every code up to its highest

# By a column's name or position: its categories, in the order of their codes in training.
Categories = Mapping[Any, Iterable[Any]]


@dataclass(frozen=True)
class ImportedTree:
    """One tree in the terms of `TreeArrays`, unchecked, and perhaps with unreachable or misplaced nodes."""

    output: int
    features: np.ndarray
    thresholds: np.ndarray
    flags: np.ndarray
    left: np.ndarray
    right: np.ndarray
    values: np.ndarray
    covers: np.ndarray
    gains: np.ndarray
    left_categories: dict[int, np.ndarray]  # by node: the codes that go left


def integers(values: Any, name: str, length: int | None = None) -> np.ndarray:
    """A checked flat int64 array whose values also fit int32."""
    array = np.asarray(values)
    require(array.size == 0 or array.dtype.kind in "biu", f"{name!r} holds other things than integers")
    require((array >= -(2**31)) & (array < 2**31), f"{name!r} holds an integer that is too large")
    return _of_length(array.astype(np.int64), name, length)


def floats(values: Any, name: str, length: int | None = None, precision: type = np.float64) -> np.ndarray:
    """A checked flat float64 array, rounded to the precision in which its source works."""
    return _of_length(np.asarray(values, precision).astype(np.float64), name, length)


def _of_length(array: np.ndarray, name: str, length: int | None) -> np.ndarray:
    require(array.ndim == 1 and length in (None, len(array)), f"{name!r} has the wrong length")
    return array


def assemble(trees: Sequence[ImportedTree], round_starts: np.ndarray) -> Forest:
    orders = [_node_order(tree) for tree in trees]
    parts: dict[str, list[np.ndarray]] = {name: [np.zeros(0, ARRAY_TYPES[name])] for name in PER_NODE}
    category_sets: dict[int, np.ndarray] = {}
    tree_starts = np.cumsum([0, *map(len, orders)])
    for tree, order, start in zip(trees, orders, tree_starts, strict=False):
        position = np.full(len(tree.features) + 1, -1)  # the last entry maps a leaf's -1 to itself
        position[order] = np.arange(len(order))
        for name in PER_NODE:
            column = getattr(tree, name)[order]
            parts[name].append(position[column] if name in ("left", "right") else column)
        for node, codes in tree.left_categories.items():
            if position[node] >= 0 and len(codes):
                category_sets[start + position[node]] = codes
    category_starts, category_words = _bit_sets(category_sets, tree_starts[-1])
    return Forest(
        round_starts=round_starts,
        tree_starts=tree_starts,
        tree_outputs=np.array([tree.output for tree in trees], np.int32),
        category_starts=category_starts,
        category_words=category_words,
        **{name: np.concatenate(columns) for name, columns in parts.items()},
    )


def _node_order(tree: ImportedTree) -> np.ndarray:
    """The reachable nodes, parents first. The source's numbers are kept where they allow it."""
    n_nodes = len(tree.features)
    splits = np.flatnonzero(tree.features >= 0)
    children = np.stack([tree.left[splits], tree.right[splits]])
    require(n_nodes > 0, "a tree has no nodes")
    require((children > 0) & (children < n_nodes), "a child lies outside its tree")
    require(np.bincount(children.ravel()) <= 1, "a node has several parents")
    if children.size == n_nodes - 1 and np.all(children > splits):
        return np.arange(n_nodes)
    order = [0]
    for node in order:  # it ends, as the root is nobody's child and no node is a child twice
        if tree.features[node] >= 0:
            order += [tree.left[node], tree.right[node]]
    return np.array(order)


def _bit_sets(category_sets: dict[int, np.ndarray], n_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    sizes = np.zeros(n_nodes + 1, np.int64)
    for node, codes in category_sets.items():
        require(codes >= 0, "a split has a negative category")
        sizes[node + 1] = codes.max() // 32 + 1
    starts = np.cumsum(sizes)
    require_at_most(32 * int(starts[-1]), MAX_IMPORTED_CATEGORY_BITS, "category bits in its splits")
    words = np.zeros(starts[-1], np.uint32)
    for node, codes in category_sets.items():
        np.bitwise_or.at(words, starts[node] + codes // 32, (1 << codes % 32).astype(np.uint32))
    return starts, words


def feature_count(count: int) -> int:
    require(count > 0, "it has no features")
    require_at_most(count, MAX_IMPORTED_FEATURES, "features")
    return count


def by_position(categories: Categories, schema: Schema) -> dict[int, list[Any]]:
    return {find_column(key, schema.names, "feature"): list(values) for key, values in categories.items()}


def numeric_schema(names: Sequence[str] | None, n_features: int) -> Schema:
    if not names:
        return Schema.numeric(n_features)
    are_text = all(isinstance(name, str) for name in names)
    require(are_text and len(set(names)) == len(names) == n_features, "the features' names don't fit them")
    return Schema(tuple(map(Feature, names)))


def with_categories(schema: Schema, categories: Mapping[int, Sequence[Any]]) -> Schema:
    """Any other feature reaches the trees as it is, also where they read it as a category's code."""
    features = list(schema.features)
    for position, values in categories.items():
        name = features[position].name
        levels: tuple[Any, ...] = tuple(map(plain, values))
        if None in levels:
            raise ModelFileError(
                f"{name!r} has a blank category, and boostgate reads blank text as missing. Name it, in "
                "the data and with categories=, which takes each column's categories in the order of training"
            )
        require(len(set(levels)) == len(levels), f"the categories of {name!r} are not distinct")
        features[position] = Feature(name, FeatureKind.CATEGORY, levels)
    return Schema(tuple(features), schema.named)


def with_orders(schema: Schema, forest: Forest) -> Schema:
    """LightGBM splits an ordered category by thresholds on its codes, so those are its order."""
    compared = set(forest.features[forest.flags & CATEGORICAL == 0].tolist())
    features = (
        replace(feature, order=feature.categories) if feature.is_categorical and at in compared else feature
        for at, feature in enumerate(schema.features)
    )
    return Schema(tuple(features), schema.named)


def with_rules(schema: Schema, **rules: Any) -> Schema:
    """The schema that reads data as the source does. `rules` are those of PeerRules that differ by source."""
    found = PeerRules(arrays_hold_codes=bool((schema.n_categories >= 0).any()), **rules)
    return schema if found == PeerRules() else replace(schema, peer_rules=found)


def constraints(
    settings: Mapping[str, Any], schema: Schema, unlisted: Literal["alone", "unused"] = "unused"
) -> GBTree | None:
    """The source's constraints, if it has any, as settings that further training keeps to."""
    directions, groups = (settings.get(f"{kind}_constraints") for kind in ("monotone", "interaction"))
    if isinstance(directions, str):  # "(1,0,-1)", "1,0,-1" or "1 0 -1"
        directions = list(map(int, re.findall(r"-?\d+", directions)))
    if isinstance(groups, str):  # "[[0,1],[2]]" or "[0,1],[2]"
        groups = [list(map(int, re.findall(r"\d+", group))) for group in re.findall(r"\[([\d, ]+)\]", groups)]
    if not isinstance(directions, Mapping):
        directions = dict(zip(schema.names, directions or (), strict=False))
    monotone = {name: direction for name, direction in directions.items() if direction}
    for name in (
        f.name for f in schema.features if f.is_categorical and not f.is_ordered and f.name in monotone
    ):
        warn(f"Further training won't keep the model monotone in {shown(name)}, an unordered category.")
        del monotone[name]
    if groups:
        return GBTree(monotone=monotone or None, interactions=groups, unlisted=unlisted)
    return GBTree(monotone=monotone) if monotone else None


def checked_model(
    ensemble: Ensemble,
    objective: Objective,
    base_margin: np.ndarray,
    schema: Schema,
    labels: Any,
    booster: GBTree | None,
) -> Model:
    """`labels` are a scikit-learn estimator's classes. Without them, the classes are 0, 1, ..."""
    classes = None
    if objective.task_kind in CLASS_TASKS:
        classes = list(range(max(2, objective.n_outputs)))
        if labels is not None and len(labels) == len(classes):
            classes = np.asarray(labels).tolist()
    parts: dict[str, Any] = {
        "ensemble": ensemble,
        "objective": objective,
        "base_margin": base_margin,
        "schema": schema,
        "classes": classes,
    }
    check_parts(**parts)
    return Model(ModelCore(**parts, booster=booster))
