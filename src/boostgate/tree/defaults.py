"""Settings that follow the data's size. docs/trees.md gives the reasons.

None depends on the number of rounds or on the eval sets, so a longer fit always begins like a shorter one.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any

from boostgate.learning import DataShape
from boostgate.objectives.base import Objective
from boostgate.predictions import TaskKind

MAX_DISTANCE = 200.0

_GROW_WITH_COPIES = (
    "min_samples_leaf",
    "min_child_weight",
    "l2",
    "smoothing",
    "split_noise",
    "category_smoothing",
    "category_penalty",
)


def choose(given: dict[str, Any], shape: DataShape, objective: Objective) -> dict[str, Any]:
    """`given`, the settings that the user has made, and a value for all others."""
    if shape.repeats > 1:  # copies tell nothing new, yet they multiply every count and gain
        once = dataclasses.replace(shape, n_rows=round(shape.n_rows / shape.repeats), repeats=1.0)
        chosen = choose(given, once, objective)
        scaled = {name: chosen[name] * shape.repeats for name in _GROW_WITH_COPIES}
        return chosen | scaled | {"min_samples_leaf": round(scaled["min_samples_leaf"])} | given
    thousands = shape.n_rows / 1000
    is_multiclass = objective.task_kind == TaskKind.MULTICLASS_CLASSIFICATION
    is_unsampled = given.get("subsample") == 1 and given.get("colsample_node") == 1
    # Where a few rows hold most of the weight, penalties sized for the mean would freeze all the others.
    row = float(f"{_clip(2 * shape.typical_weight, 1e-9, 1):.1g}")
    # A tree learns from its class's rows. Where those are a sliver of all, count in them.
    density = float(f"{_clip(10 * shape.minority_share, 1e-6, 1):.2g}")
    # A tree for each class overfits sooner than one tree does, and more chance holds that back. But among
    # very many classes each tree has little to go on, and can afford neither chance nor thin leaves.
    crowded = _clip(math.log(objective.n_outputs / 32, 3), 0, 1) if is_multiclass else 0
    leaves = 1.25 - crowded / 4 if is_multiclass else 0.5 if shape.has_noisy_targets else 1
    columns, noise = (0.33 + 0.67 * crowded, 5 - 5 * crowded) if is_multiclass else (0.5, 2.0)
    columns = _clip(4 / shape.n_features, columns, 1)
    return {
        "learning_rate": round(_clip(0.035 * thousands**0.2, 0.03, 0.15) * (1.5 if is_multiclass else 1), 3),
        "max_leaves": _max_leaves(given, thousands * density, leaves),
        "min_samples_leaf": _min_samples_leaf(shape, objective),
        "min_child_weight": round(1e-3 + 0.3 * crowded, 3) * row,
        # Each of many classes has small hessians; a larger penalty would take thousands of rounds to undo.
        "l2": min(round(0.05 + 0.45 * crowded, 2) if is_multiclass else 1.0, shape.n_rows / 200) * row,
        # Who sets l2 has said how leaves are to shrink, and who turns sampling off wants no randomness.
        "smoothing": 0.0 if "l2" in given else min(20 / density, shape.n_rows / 30) * row,
        "split_noise": 0.0 if is_unsampled else min(round(noise, 2), shape.n_rows / 100),
        "subsample": 0.3 if given["sampling"] == "goss" else 1.0,
        "colsample_node": 1.0 if given["colsample_tree"] < 1 else round(columns, 2),
        "category_smoothing": min(30.0, shape.n_rows / 30) * row,
        "category_penalty": 1.0,
        "vector_leaves": False,
    } | given


def default_rounds(learning_rate: float, shape: DataShape, objective: Objective, has_eval_set: bool) -> int:
    """Rounds times rate is how far boosting goes. With an eval set, it is a bound that is seldom reached."""
    if has_eval_set:
        distance = MAX_DISTANCE
    elif shape.has_noisy_targets:
        distance = 5.0
    else:
        distance = _clip(7 * (shape.n_rows / 1000) ** 0.2, 8, 30)
    return max(20, rounds_for(distance, learning_rate))


def rounds_for(distance: float, learning_rate: float) -> int:
    return min(math.ceil(distance / learning_rate), 20_000)


def _max_leaves(given: dict[str, Any], thousands: float, factor: float) -> int:
    if "max_depth" in given:
        return 2 ** min(given["max_depth"], 12)
    leaves = _clip(14.5 * thousands**0.28 * factor, 8, 127)
    return 2 ** round(math.log2(leaves)) if given["growth"] == "depth" else round(leaves)


def _min_samples_leaf(shape: DataShape, objective: Objective) -> int:
    n_rows = shape.n_rows
    if (quantiles := objective.leaf_quantiles()) is not None:
        # Smoothing doesn't reach a refitted leaf, so it needs some rows beyond its quantile.
        rows = min(10 / min(quantiles.min(), 1 - quantiles.max()), math.sqrt(n_rows))
    elif shape.has_noisy_targets:
        rows = math.sqrt(n_rows) / 2
    elif objective.task_kind == TaskKind.MULTICLASS_CLASSIFICATION:
        rows = min(math.sqrt(n_rows) / 5, 20)  # most rows are of other classes
    else:
        rows = min(math.sqrt(n_rows) / 20, 20)
    return round(_clip(rows, 1, n_rows / 20))


def _clip(value: float, low: float, high: float) -> float:
    return max(low, min(value, high))
