"""Settings that follow the data's size. docs/methods.md gives the reasons.

The constants were chosen by test loss on real tables. None depends on the eval sets.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any, NamedTuple

from boostgate.learning import DataShape
from boostgate.objectives.base import Objective
from boostgate.predictions import TaskKind
from boostgate.tree.settings import why_no_vector_leaves

MAX_SHRINKAGE = 200.0  # of total shrinkage, the rounds times the learning rate. Few fits improve beyond

# With three classes, a tree for each is a little better and not much slower.
_MIN_VECTOR_OUTPUTS = 4
# One tree a round gets about half as far as a tree for each output, so it needs the rounds for that.
_VECTOR_SHRINKAGE, _MIN_VECTOR_ROUNDS = 2.0, 100
_MIN_TARGET_CORRELATION = 0.3  # unrelated targets want different splits, and lose by sharing them
_MOST_VECTOR_LEAVES, _ROWS_PER_VECTOR_LEAF = 160, 20

# So many rows find a tree's splits as well as any more do, if its leaves are then set from all.
_SAMPLED_ROWS, _SAMPLED_SHARES = 200_000, (0.1, 0.5)
# With fewer features, the passes over all rows cost what the sample saves. More are mostly sparse, and a
# sample has too few rows of a rare feature, as it has of a rare category.
_SAMPLED_FEATURES, _MOST_SAMPLED_CATEGORIES = range(16, 501), 32
_SAMPLED_TASKS = (TaskKind.REGRESSION, TaskKind.BINARY_CLASSIFICATION, TaskKind.MULTICLASS_CLASSIFICATION)

_GROW_WITH_COPIES = (
    "min_samples_leaf",
    "min_child_weight",
    "l2",
    "smoothing",
    "split_noise",
    "category_smoothing",
    "category_penalty",
)


class _Style(NamedTuple):
    """What differs between kinds of tree."""

    leaves: float  # times the usual number
    columns: float  # the share of the features that a node may use
    split_noise: float
    l2: float
    min_child_weight: float = 1e-3
    smoothing: float = 20.0
    is_vector: bool = False


def choose(given: dict[str, Any], shape: DataShape, objective: Objective) -> dict[str, Any]:
    """`given`, the settings that the user has made, and a value for all others."""
    if shape.repeats > 1:  # copies tell nothing new, yet they multiply every count and gain
        once = dataclasses.replace(shape, n_rows=round(shape.n_rows / shape.repeats), repeats=1.0)
        chosen = choose(given, once, objective)
        scaled = {name: chosen[name] * shape.repeats for name in _GROW_WITH_COPIES}
        return chosen | scaled | {"min_samples_leaf": round(scaled["min_samples_leaf"])} | given
    is_multiclass = objective.task_kind == TaskKind.MULTICLASS_CLASSIFICATION
    has_vectors = given.get("vector_leaves", _suits_vector_leaves(given, shape, objective))
    style = _vector_style(objective) if has_vectors and objective.n_outputs > 1 else _style(shape, objective)
    # Where a few rows hold most of the weight, penalties sized for the mean would freeze all the others.
    row = float(f"{_clip(2 * shape.typical_weight, 1e-9, 1):.1g}")
    # A tree learns from its class's rows. Where those are a sliver of all, count in them.
    density = float(f"{_clip(10 * shape.minority_share, 1e-6, 1):.2g}")
    sampling, subsample = _row_sampling(given, shape, objective)
    # A sample is noise enough, and who turns sampling off wants no randomness.
    is_quiet = sampling == "goss" or (given.get("subsample") == 1 and given.get("colsample_node") == 1)
    # A sampled row stands for several, and brings their weight with the noise of one.
    smoothing = style.smoothing / density / (subsample if sampling == "goss" else 1)
    columns = _clip(4 / shape.n_features, style.columns, 1)
    rate = _clip(0.035 * (shape.n_rows / 1000) ** 0.2, 0.03, 0.15) * (1.5 if is_multiclass else 1)
    return {
        "learning_rate": round(rate, 3),
        "max_leaves": _max_leaves(given, shape.n_rows * density, style),
        "min_samples_leaf": _min_samples_leaf(shape, objective, style),
        "min_child_weight": style.min_child_weight * row,
        "l2": min(style.l2, shape.n_rows / 200) * row,
        # Who sets l2 has said how leaves are to shrink.
        "smoothing": 0.0 if "l2" in given else min(smoothing, shape.n_rows / 30) * row,
        "split_noise": 0.0 if is_quiet else min(round(style.split_noise, 2), shape.n_rows / 100),
        "sampling": sampling,
        "subsample": subsample,
        "colsample_node": 1.0 if given["colsample_tree"] < 1 else round(columns, 2),
        "category_smoothing": min(30.0, shape.n_rows / 30) * row,
        "category_penalty": 1.0,
        "vector_leaves": has_vectors,
    } | given


def _suits_vector_leaves(given: dict[str, Any], shape: DataShape, objective: Objective) -> bool:
    has_size = "max_leaves" in given or "max_depth" in given  # which is meant for a tree of one output
    is_multiclass = objective.task_kind == TaskKind.MULTICLASS_CLASSIFICATION
    return (
        objective.n_outputs >= _MIN_VECTOR_OUTPUTS
        and (is_multiclass or shape.target_correlation >= _MIN_TARGET_CORRELATION)
        and (shape.n_rounds is None or shape.n_rounds >= _MIN_VECTOR_ROUNDS)
        and not has_size
        and not why_no_vector_leaves(given, objective)
    )


def _style(shape: DataShape, objective: Objective) -> _Style:
    if objective.task_kind != TaskKind.MULTICLASS_CLASSIFICATION:
        return _Style(leaves=0.5 if shape.has_noisy_targets else 1, columns=0.5, split_noise=2.0, l2=1.0)
    # A tree for each class overfits sooner than one tree does, and more chance holds that back. But among
    # very many classes each tree has little to go on, and can afford neither chance nor thin leaves.
    crowded = _clip(math.log(objective.n_outputs / 32, 3), 0, 1)
    return _Style(
        leaves=1.25 - crowded / 4,
        columns=0.33 + 0.67 * crowded,
        split_noise=5 - 5 * crowded,
        # Each of many classes has small hessians; a larger penalty would take thousands of rounds to undo.
        l2=round(0.05 + 0.45 * crowded, 2),
        min_child_weight=round(1e-3 + 0.3 * crowded, 3),
    )


def _vector_style(objective: Objective) -> _Style:
    """One tree has to serve all outputs, so it is larger, and its thin leaves need more smoothing."""
    # A few classes that overlap overfit soon. Among many, which of them a tree follows is noise enough.
    few = _clip(math.log2(16 / objective.n_outputs), 0, 1)
    return _Style(
        leaves=math.sqrt(objective.n_outputs) * (1 - 0.2 * few),
        columns=0.5 - 0.1 * few,
        split_noise=1 + 2 * few,
        l2=0.05 if objective.task_kind == TaskKind.MULTICLASS_CLASSIFICATION else 1.0,
        smoothing=40.0,
        is_vector=True,
    )


def for_precise_data(booster: Any) -> dict[str, float]:
    """What goes with larger trees, for a fit that is still improving late: vector leaves need less chance."""
    if not booster.vector_leaves:
        return {}
    return {"split_noise": booster.split_noise / 2, "colsample_node": max(booster.colsample_node, 0.7)}


def _row_sampling(given: dict[str, Any], shape: DataShape, objective: Objective) -> tuple[str, float]:
    """The kind of sampling and its share."""
    if "sampling" in given or "subsample" in given:
        sampling = given.get("sampling", "uniform")
        return sampling, given.get("subsample", 0.3 if sampling == "goss" else 1.0)
    share = _SAMPLED_ROWS / shape.n_rows
    pays = (
        share <= _SAMPLED_SHARES[1]
        and shape.n_features in _SAMPLED_FEATURES
        and shape.most_categories <= _MOST_SAMPLED_CATEGORIES
        and objective.task_kind in _SAMPLED_TASKS
        and objective.leaf_quantiles() is None
    )
    return ("goss", round(_clip(share, *_SAMPLED_SHARES), 2)) if pays else ("uniform", 1.0)


def default_rounds(learning_rate: float, shape: DataShape, has_vectors: bool, has_eval_set: bool) -> int:
    """By total shrinkage. With an eval set, it is a bound that is seldom reached."""
    if has_eval_set:
        shrinkage = MAX_SHRINKAGE
    elif shape.has_noisy_targets:
        shrinkage = 5.0
    else:
        shrinkage = _clip(7 * (shape.n_rows / 1000) ** 0.2, 8, 30) * (_VECTOR_SHRINKAGE if has_vectors else 1)
    return max(20, rounds_for(shrinkage, learning_rate))


def rounds_for(shrinkage: float, learning_rate: float) -> int:
    return min(math.ceil(shrinkage / learning_rate), 20_000)


def _max_leaves(given: dict[str, Any], n_rows: float, style: _Style) -> int:
    if "max_depth" in given:
        return 2 ** min(given["max_depth"], 12)
    most = min(_MOST_VECTOR_LEAVES, n_rows / _ROWS_PER_VECTOR_LEAF) if style.is_vector else 127
    leaves = _clip(14.5 * (n_rows / 1000) ** 0.28 * style.leaves, 8, most)
    return 2 ** round(math.log2(leaves)) if given["growth"] == "depth" else round(leaves)


def _min_samples_leaf(shape: DataShape, objective: Objective, style: _Style) -> int:
    n_rows = shape.n_rows
    quantiles = objective.leaf_quantiles()
    if quantiles is not None:
        # Smoothing doesn't reach a refitted leaf, so it needs some rows beyond its quantile.
        rows = min(10 / min(quantiles.min(), 1 - quantiles.max()), math.sqrt(n_rows))
    elif shape.has_noisy_targets:
        rows = math.sqrt(n_rows) / 2
    elif objective.task_kind == TaskKind.MULTICLASS_CLASSIFICATION and not style.is_vector:
        rows = min(math.sqrt(n_rows) / 5, 20)  # most rows are of other classes
    else:
        rows = min(math.sqrt(n_rows) / 20, 20)
    return round(_clip(rows, 1, n_rows / 20))


def _clip(value: float, low: float, high: float) -> float:
    return max(low, min(value, high))
