"""XGBoost's trees, with its rules folded into ours."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from boostgate.errors import ModelFileError
from boostgate.importers.trees import Tree, assemble, floats, integers
from boostgate.model.reading import require
from boostgate.tree.forest import CATEGORICAL, MISSING_LEFT, Forest
from boostgate.tree.sparse_rule import ABSENT_IS_MISSING

_CATEGORY_CODES = 2**24
_PAST_FLOAT32 = 2.0**128  # where infinity stands when a number is rounded to float32


def read_forest(model: dict[str, Any], tree_weights: Any, n_outputs: int) -> Forest:
    """`model` is the booster's "model" object, and `tree_weights` are DART's, or None."""
    n_trees = len(model["trees"])
    require(int(model["gbtree_model_param"]["num_trees"]) == n_trees, "'num_trees' does not match the trees")
    outputs = integers(model["tree_info"], "tree_info", n_trees)
    weights = np.ones(n_trees) if tree_weights is None else floats(tree_weights, "weight_drop", n_trees)
    groups = [_read_trees(*entry, n_outputs) for entry in zip(model["trees"], outputs, weights, strict=True)]
    if "iteration_indptr" in model:
        round_starts = integers(model["iteration_indptr"], "iteration_indptr")
    else:  # before XGBoost 2.0
        per_round = n_outputs * int(model["gbtree_model_param"].get("num_parallel_tree", 1))
        round_starts = np.append(np.arange(0, n_trees, per_round), n_trees)
    require((round_starts >= 0) & (round_starts <= n_trees), "a round starts outside the trees")
    group_starts = np.cumsum([0, *map(len, groups)])
    return assemble([tree for group in groups for tree in group], group_starts[round_starts])


def float64_thresholds(conditions: np.ndarray) -> np.ndarray:
    """The t for which `x <= t` says what XGBoost's `float32(x) < condition` does, for every float64 x."""
    below = np.nextafter(conditions.astype(np.float32), np.float32(-np.inf))
    bounds = np.clip([below, conditions], -_PAST_FLOAT32, _PAST_FLOAT32, dtype=np.float64)
    middle = bounds.mean(axis=0)
    return np.where(middle.astype(np.float32) == below, middle, np.nextafter(middle, -np.inf))


def _read_trees(tree: dict[str, Any], output: int, weight: float, n_outputs: int) -> list[Tree]:
    """One tree, or one for each output if its leaves are vectors."""
    n_nodes = int(tree["tree_param"]["num_nodes"])
    left, right = (integers(tree[key], key, n_nodes) for key in ("left_children", "right_children"))
    conditions, covers, gains = (
        floats(tree[key], key, n_nodes, np.float32) if key in tree else _refuse_old_vector_leaves(tree, key)
        for key in ("split_conditions", "sum_hessian", "loss_changes")
    )
    is_split = left != -1
    features = integers(tree["split_indices"], "split_indices", n_nodes)
    require(features[is_split] >= 0, "a split uses an unknown feature")
    split_types = integers(tree.get("split_type", np.zeros_like(left)), "split_type", n_nodes)
    is_categorical = is_split & (split_types == 1)
    require(~is_split | is_categorical | (split_types == 0), "a split is of an unknown type")
    # XGBoost sends the listed categories right and all others left, so those nodes are mirrored.
    missing_left = (integers(tree["default_left"], "default_left", n_nodes) != 0) ^ is_categorical
    flags = ABSENT_IS_MISSING | MISSING_LEFT * missing_left | CATEGORICAL * is_categorical
    converted = Tree(
        output=output,
        features=np.where(is_split, features, -1),
        thresholds=np.where(is_split & ~is_categorical, float64_thresholds(conditions), 0.0),
        flags=np.where(is_split, flags, 0),
        left=np.where(is_categorical, right, left),
        right=np.where(is_categorical, left, np.where(is_split, right, -1)),
        values=np.where(is_split, 0.0, conditions * weight),
        covers=covers,
        gains=np.where(is_split, gains, 0.0),
        left_categories=_category_sets(tree, is_categorical),
    )
    leaf_size = int(tree["tree_param"].get("size_leaf_vector", 1))
    if leaf_size <= 1:
        return [converted]
    require(leaf_size == n_outputs, "a leaf does not have one value for each output")
    # At a leaf, the right child is its place among the leaf vectors.
    vectors = floats(tree["leaf_weights"], "leaf_weights", None, np.float32).reshape(-1, leaf_size)
    require(right[~is_split] >= 0, "a leaf has no values")
    values = np.zeros((n_nodes, leaf_size))
    values[~is_split] = vectors[right[~is_split]] * weight
    shared = dataclasses.replace(converted, gains=converted.gains / leaf_size)
    return [dataclasses.replace(shared, output=k, values=values[:, k]) for k in range(leaf_size)]


def _refuse_old_vector_leaves(tree: dict[str, Any], key: str) -> np.ndarray:
    if int(tree["tree_param"].get("size_leaf_vector", 1)) > 1:
        raise ModelFileError("multi_output_tree models are supported only from XGBoost 3.2 on")
    raise KeyError(key)


def _category_sets(tree: dict[str, Any], is_categorical: np.ndarray) -> dict[int, np.ndarray]:
    if not is_categorical.any():
        return {}
    codes = integers(tree["categories"], "categories")
    require(codes < _CATEGORY_CODES, "a split has a category that XGBoost does not allow")
    nodes = integers(tree["categories_nodes"], "categories_nodes")
    starts, sizes = (integers(tree[k], k, len(nodes)) for k in ("categories_segments", "categories_sizes"))
    is_inside = (starts >= 0) & (sizes >= 0) & (starts + sizes <= len(codes))
    require(is_inside.all() and sizes.sum() <= len(codes), "a split's categories lie outside their list")
    sets = {node: codes[start : start + size] for node, start, size in zip(nodes, starts, sizes, strict=True)}
    require(
        [node in sets for node in np.flatnonzero(is_categorical)], "a categorical split lists no categories"
    )
    return {int(node): sets[node] for node in np.flatnonzero(is_categorical)}
