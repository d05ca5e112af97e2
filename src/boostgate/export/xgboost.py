"""Models in XGBoost's format, for scripts that save `get_booster()` and load the file with XGBoost.

XGBoost works in float32, so its predictions agree with ours to about seven digits. The base margin goes into
the first trees, so that a `base_margin` given to XGBoost, which replaces its own, acts as our offset does.
"""

from __future__ import annotations

import itertools
import json
import os
from typing import Any

import numpy as np

from boostgate.data.feature import FeatureKind
from boostgate.data.messages import listed, shown
from boostgate.errors import ParameterError
from boostgate.export.float32 import Damage, as_typed, damaged_features
from boostgate.export.trees import ExportedFeature, exported_features, plain_forest
from boostgate.importers.ubjson import to_ubjson
from boostgate.model.core import ModelCore
from boostgate.model.storage import needs_its_code
from boostgate.objectives.base import Objective
from boostgate.predictions import TaskKind
from boostgate.support.files import atomic_write
from boostgate.tree.arrays import CATEGORICAL, MISSING_LEFT, ZERO_IS_MISSING
from boostgate.tree.forest import Forest

_VERSION = [3, 1, 0]  # the first that records categories
_NO_PARENT = 2**31 - 1
_INT64 = 15  # XGBoost's number for the type of integer categories
_FLOAT32_MAX = np.finfo(np.float32).max


def to_xgboost(core: ModelCore, path: str | os.PathLike[str]) -> None:
    """JSON if the name ends in .json, and otherwise UBJSON, as XGBoost writes them."""
    document = _document(core)
    content = json.dumps(document).encode() if os.fspath(path).endswith(".json") else to_ubjson(document)
    with atomic_write(path) as file:
        file.write(content)


def _document(core: ModelCore) -> dict[str, Any]:
    forest = plain_forest(core, "XGBoost")
    columns = exported_features(core, forest, "XGBoost")
    _check(core, forest)
    objective = _objective(core.objective)
    n_outputs, is_softmax = len(core.base_margin), objective["name"] == "multi:softprob"
    # Each output's first tree takes the base margin.
    outputs, firsts = np.unique(forest.tree_outputs, return_index=True)
    if len(outputs) < n_outputs:
        raise ParameterError("The model has no trees to write in XGBoost's format. Train at least one round.")
    bases = np.zeros(forest.n_trees)
    bases[firsts] = core.base_with_offset
    # Only a model that came from XGBoost has a base margin that an offset replaces.
    replaced = core.base_margin - core.base_with_offset
    base_scores = replaced if is_softmax else core.objective.prediction_of_row(replaced)
    model = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(forest.n_trees)},
        "iteration_indptr": forest.round_starts.tolist(),
        "tree_info": forest.tree_outputs.tolist(),
        "trees": [_tree(forest, at, base, columns) for at, base in enumerate(bases)],
    }
    if core.schema.named and any(column.levels for column in columns):
        model["cats"] = _categories(columns)
    is_category = [column.is_in_sets or column.feature.is_categorical for column in columns]
    learner = {
        "attributes": {},
        "feature_names": list(core.schema.names) if core.schema.named else [],
        "feature_types": ["c" if each else "float" for each in is_category] if any(is_category) else [],
        "gradient_booster": {"name": "gbtree", "model": model},
        "learner_model_param": {
            "base_score": str(base_scores.tolist()),
            "boost_from_average": "0",
            "num_class": str(n_outputs if is_softmax else 0),
            "num_feature": str(len(columns)),
            "num_target": str(1 if is_softmax else n_outputs),
        },
        "objective": objective,
    }
    return {"learner": learner, "version": _VERSION}


def _check(core: ModelCore, forest: Forest) -> None:
    coarse = [shown(name) for name in damaged_features(core, Damage.MANY_ROWS)]
    if coarse:
        has_times = any(feature.kind is FeatureKind.TIME for feature in core.schema.features)
        raise ParameterError(
            f"XGBoost {'takes no dates, and ' * has_times}rounds numbers to float32, which is too coarse for "
            f"{listed(coarse)}. Use boostgate.to_lightgbm or boostgate.onnx.export."
        )
    if np.any(forest.flags & ZERO_IS_MISSING):
        raise ParameterError("XGBoost's format can't read 0 as missing. Use boostgate.to_lightgbm.")


def _objective(objective: Objective) -> dict[str, Any]:
    """XGBoost's objective with the same link."""
    link = None if needs_its_code(objective) else objective.declared_link()
    unweighted = {"reg_loss_param": {"scale_pos_weight": "1"}}
    if link == "identity" and objective.task_kind == TaskKind.RANKING:
        return {"name": "rank:ndcg", "lambdarank_param": {}}
    if link == "identity" and objective.name == "hinge":
        return {"name": "binary:hinge"}
    if link == "identity":
        return {"name": "reg:squarederror"} | unweighted
    if link == "sigmoid":
        return {"name": "binary:logistic"} | unweighted
    if link == "softmax":
        classes = {"num_class": str(objective.n_outputs)}
        return {"name": "multi:softprob", "softmax_multiclass_param": classes}
    if link == "exp" and objective.name == "gamma":
        return {"name": "reg:gamma"} | unweighted
    if link == "exp" and hasattr(objective, "power"):
        power = {"tweedie_variance_power": str(objective.power)}
        return {"name": "reg:tweedie", "tweedie_regression_param": power}
    if link == "exp":
        return {"name": "count:poisson", "poisson_regression_param": {"max_delta_step": "0.7"}}
    raise ParameterError(
        f"XGBoost's format can't turn margins into predictions as this model's {objective.name!r} does. "
        "Use boostgate.onnx.export."
    )


def _tree(forest: Forest, tree: int, base: float, columns: list[ExportedFeature]) -> dict[str, Any]:
    """Nodes are numbered level by level, as XGBoost takes a right child to follow the left one."""
    start = forest.tree_starts[tree]
    order, parents, sets = [start], [_NO_PARENT], {}
    for number, node in enumerate(order):
        if forest.features[node] < 0:
            continue
        children = [start + forest.left[node], start + forest.right[node]]
        if forest.flags[node] & CATEGORICAL:  # listed categories go right, and all else left
            missing_left = bool(forest.flags[node] & MISSING_LEFT)
            sets[number] = columns[forest.features[node]].set_of(forest.left_codes(node), missing_left)
            children = children if missing_left else children[::-1]
        order += children
        parents += [number, number]
    nodes = np.array(order)
    is_split, flags, values = forest.features[nodes] >= 0, forest.flags[nodes], forest.values[nodes] + base
    left = np.where(is_split, 2 * np.cumsum(is_split) - 1, -1)
    conditions = np.where(is_split, _conditions(forest.thresholds[nodes]), values)
    sizes = [len(codes) for codes in sets.values()]
    return {
        "id": tree,
        "tree_param": {
            "num_deleted": "0",
            "num_feature": str(len(columns)),
            "num_nodes": str(len(nodes)),
            "size_leaf_vector": "1",
        },
        "parents": parents,
        "left_children": left.tolist(),
        "right_children": (left + is_split).tolist(),
        "split_indices": np.maximum(forest.features[nodes], 0).tolist(),
        "split_type": (flags & CATEGORICAL > 0).astype(int).tolist(),
        "split_conditions": conditions.tolist(),
        "default_left": (flags & (MISSING_LEFT | CATEGORICAL) > 0).astype(int).tolist(),
        "base_weights": values.tolist(),
        "loss_changes": np.nan_to_num(forest.gains[nodes]).tolist(),
        "sum_hessian": forest.covers[nodes].tolist(),
        "categories_nodes": list(sets),
        "categories_sizes": sizes,
        "categories_segments": [0, *itertools.accumulate(sizes)][:-1],
        "categories": [code for codes in sets.values() for code in codes.tolist()],
    }


def _conditions(thresholds: np.ndarray) -> np.ndarray:
    """The c for which XGBoost's `float32(x) < c` says what `x <= threshold` does, for the likeliest x.

    The values that round to the same float32 as the threshold must all go one way. That is the way of the
    threshold's own short number, if it has one, and otherwise that of the float32 itself.
    """
    typed = as_typed(thresholds)
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        goes_left = np.where(np.isnan(typed), nearest, typed) <= thresholds
        conditions = np.where(goes_left, np.nextafter(nearest, np.float32(np.inf)), nearest)
    return np.clip(conditions, -_FLOAT32_MAX, _FLOAT32_MAX).astype(np.float64)


def _categories(columns: list[ExportedFeature]) -> dict[str, Any]:
    """By these, XGBoost matches a frame's categories by value."""
    entries, ranks = [], []
    for column in columns:
        levels = column.levels
        if column.feature.has_rare or (column.feature.is_categorical and not levels):
            raise ParameterError(
                f"XGBoost refuses a category that its file doesn't list, and the model keeps no list of all "
                f"those of {shown(column.feature.name)}. Use boostgate.to_lightgbm or boostgate.onnx.export."
            )
        if all(isinstance(level, str) and level.isascii() for level in levels):
            offsets = [0, *itertools.accumulate(map(len, levels))] if levels else []
            entries.append({"offsets": offsets, "values": list("".join(levels).encode())})
        elif all(type(level) is int and abs(level) < 2**63 for level in levels):
            entries.append({"type": _INT64, "values": levels})  # type: ignore[dict-item]
        else:
            raise ParameterError(
                f"XGBoost's format holds categories that are all integers or all ASCII text, unlike those of "
                f"{shown(column.feature.name)}. Use boostgate.to_lightgbm or boostgate.onnx.export."
            )
        ranks += sorted(range(len(levels)), key=levels.__getitem__)
    starts = [0, *itertools.accumulate(len(column.levels) for column in columns)]
    return {"enc": entries, "feature_segments": starts, "sorted_idx": ranks}
