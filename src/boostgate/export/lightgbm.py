"""Models in LightGBM's text format, which many scorers read."""

from __future__ import annotations

import dataclasses
import json
import numbers
import os
import re
from typing import Any

import numpy as np

from boostgate.data.messages import listed, shown, warn
from boostgate.data.schema import FeatureKind, Schema
from boostgate.errors import ParameterError
from boostgate.export.trees import ExportedFeature, exported_features, plain_forest
from boostgate.importers.lightgbm import DEFAULT_LEFT, IS_CATEGORICAL, NAN_MISSING, ZERO_MISSING
from boostgate.model.core import ModelCore
from boostgate.model.model import Model, model_of
from boostgate.model.storage import needs_its_code
from boostgate.objectives.base import Objective
from boostgate.support.files import atomic_write
from boostgate.tree.arrays import CATEGORICAL, MISSING_LEFT, ZERO_IS_MISSING
from boostgate.tree.forest import Forest

_VERSION = "v3"  # v4 only adds linear leaves, and some scorers stop at v3
_MAX_COUNT = 2**30  # LightGBM's counts are int32
_NOT_IN_NAMES = re.compile(r'[\s\x00-\x1f",:=\\\[\]{}]')
_SAME_LOSS = {
    "absolute": "regression_l1",
    "quantile": "quantile",
    "lambdarank": "lambdarank",
    "gamma": "gamma",
    "tweedie": "tweedie",
}
_BY_LINK = {
    "identity": "regression",
    "exp": "poisson",
    "sigmoid": "binary sigmoid:1",
    "softplus": "cross_entropy_lambda",
    "signed_square": "regression sqrt",
}
_BY_LINK_OF_SEVERAL = {
    "identity": "custom",
    "softmax": "multiclass num_class:{}",
    "sigmoid": "multiclassova num_class:{} sigmoid:1",
}


def to_lightgbm(
    model: Model, path: str | os.PathLike[str], *, raw: bool = False, offset: float | None = None
) -> None:
    """Write a model of trees, or a fitted estimator's, as a file for `lightgbm.Booster(model_file=path)`.

    LightGBM matches columns by position, and takes categorical ones with pandas' category type.

    Args:
        raw: Give margins, as `predict_raw` does.
        offset: One for all rows, as the format has none for each. 0 gives a rate for one unit of exposure.

    Raises:
        ParameterError: If LightGBM would not predict as the model does. The file is then left alone.

    Example:
        ```python
        bg.to_lightgbm(model, "churn.txt")
        lightgbm.Booster(model_file="churn.txt").predict(X)
        ```
    """
    text = lightgbm_text(model_of(model), raw, offset)
    with atomic_write(path) as file:
        file.write(text.encode())


def lightgbm_text(model: Model, raw: bool = False, offset: float | None = None) -> str:
    if model.core.has_offset and offset is None and not raw:
        raise ParameterError(
            "The model was trained with an offset, which LightGBM's format lacks. Export with offset=0, or "
            "with raw=True for margins to which you add each row's offset."
        )
    if offset is not None and not (isinstance(offset, numbers.Real) and np.isfinite(offset)):
        raise ParameterError(f"offset is {shown(offset)}. Give one finite number.")
    core, objective = model.core, _objective_line(model.objective, raw)
    forest = _with_missing_marker(plain_forest(core, "LightGBM"), core)
    columns = exported_features(core, forest, "LightGBM")
    times = [shown(column.feature.name) for column in columns if column.feature.kind is FeatureKind.TIME]
    if times:  # it refuses them as they are
        warn(f"LightGBM takes no dates, so give it {listed(times)} as seconds since 1970, in UTC.")
    base_margin = core.base_margin if offset is None else core.base_with_offset + offset
    blocks = _blocks(forest, base_margin, columns)
    header = {
        "version": _VERSION,
        "num_class": len(base_margin),
        "num_tree_per_iteration": len(base_margin),
        "label_index": 0,
        "max_feature_idx": len(columns) - 1,
        "objective": objective,
        "feature_names": _names(core.schema),
        "feature_infos": list(map(_range_of, columns)),
        "tree_sizes": list(map(len, blocks)),
    }
    parameters = "".join(
        f"[{key}: {value}]\n" for key, value in _parameters(core.objective, objective).items()
    )
    levels = [column.levels for column in columns if column.feature.is_categorical]
    return (
        f"tree\n{_lines(header)}\n{''.join(blocks)}end of trees\n\nfeature_importances:\n\n"
        f"parameters:\n{parameters}\nend of parameters\n\n"
        f"pandas_categorical:{json.dumps(levels or None)}\n"
    )


def _with_missing_marker(forest: Forest, core: ModelCore) -> Forest:
    """The format can read 0 as missing, and no other number."""
    marker = core.schema.peer_rules and core.schema.peer_rules.missing
    if marker is None:
        return forest
    if marker != 0:
        raise ParameterError(
            f"LightGBM's format can't read {marker:g} as missing, as this model does. Use "
            "boostgate.onnx.export, or put NaN in its place in the data and make the model without missing=."
        )
    is_number = (forest.features >= 0) & (core.schema.n_categories[forest.features] < 0)
    is_number &= forest.flags & CATEGORICAL == 0
    return dataclasses.replace(forest, flags=forest.flags | ZERO_IS_MISSING * is_number)


def _objective_line(objective: Objective, raw: bool) -> str:
    link = "identity" if raw else None if needs_its_code(objective) else objective.declared_link()
    lines = _BY_LINK if objective.n_outputs == 1 else _BY_LINK_OF_SEVERAL
    if link not in lines:
        raise ParameterError(
            f"LightGBM's format can't turn margins into predictions as this model's {objective.name!r} does. "
            "Export its margins with raw=True."
        )
    if objective.n_outputs == 1 and not raw and objective.name in _SAME_LOSS:
        return _SAME_LOSS[objective.name]
    return lines[link].format(objective.n_outputs)


def _parameters(objective: Any, line: str) -> dict[str, Any]:
    """Those that say what the loss is, for further training and for the `shap` package."""
    name = line.split()[0]
    parameters = {"boosting": "gbdt", "objective": name, "num_class": objective.n_outputs}
    if name == "quantile" and hasattr(objective, "quantiles"):
        parameters["alpha"] = objective.quantiles[0]
    if name == "tweedie" and hasattr(objective, "power"):
        parameters["tweedie_variance_power"] = objective.power
    return parameters


def _blocks(forest: Forest, base_margin: np.ndarray, columns: list[ExportedFeature]) -> list[str]:
    """LightGBM has one tree for each output in each round, and no base margin but in its first trees."""
    by_output = [np.flatnonzero(forest.tree_outputs == at) for at in range(len(base_margin))]
    blocks: list[str] = []
    for number in range(max(1, *map(len, by_output))):
        for trees, base in zip(by_output, base_margin * (number == 0), strict=True):
            fields = _tree(forest, trees[number], base, columns) if number < len(trees) else _leaf(base, 1)
            blocks.append(_lines({"Tree": len(blocks)} | fields | {"shrinkage": 1}) + "\n\n")
    return blocks


def _range_of(column: ExportedFeature) -> str:
    """A number's lowest and highest value, or a category's codes."""
    if not column.feature.is_categorical:
        return "[-inf:inf]"
    if column.is_compared and not column.is_in_sets:
        return f"[0:{len(column.levels) - 1}]"
    return ":".join(map(str, [-1, *np.flatnonzero(column.our_codes >= 0).tolist()]))


def _tree(forest: Forest, tree: int, base: float, columns: list[ExportedFeature]) -> dict[str, Any]:
    nodes = np.arange(forest.tree_starts[tree], forest.tree_starts[tree + 1])
    is_split, flags, values = forest.features[nodes] >= 0, forest.flags[nodes], forest.values[nodes] + base
    covers, counts = forest.covers[nodes], _counts(forest.covers[nodes])
    if len(nodes) == 1:
        return _leaf(values[0], counts[0])
    has_set, missing_left = is_split & (flags & CATEGORICAL > 0), flags & MISSING_LEFT > 0
    children = np.stack([forest.left[nodes], forest.right[nodes]])
    for node in np.flatnonzero(is_split)[::-1]:
        pair = children[:, node]
        total = covers[pair].sum()
        values[node] = values[pair] @ covers[pair] / total if total else values[pair].mean()
    # Leaves count down from -1.
    places = np.where(is_split, np.cumsum(is_split) - 1, -np.cumsum(~is_split, dtype=np.int64))
    left, right = places[np.where(has_set & missing_left, children[::-1], children)[:, is_split]]
    missing = np.where(flags & ZERO_IS_MISSING, ZERO_MISSING, NAN_MISSING) << 2
    sets = [
        _bit_set(columns[forest.features[node]].set_of(forest.left_codes(node), is_left))
        for node, is_left in zip(nodes[has_set], missing_left[has_set], strict=True)
    ]
    thresholds = forest.thresholds[nodes].astype(object)
    thresholds[has_set] = range(len(sets))
    fields = {
        "num_leaves": len(left) + 1,
        "num_cat": len(sets),
        "split_feature": forest.features[nodes][is_split],
        "split_gain": np.nan_to_num(forest.gains[nodes][is_split]),
        "threshold": thresholds[is_split],
        "decision_type": (missing | np.where(has_set, IS_CATEGORICAL, DEFAULT_LEFT * missing_left))[is_split],
        "left_child": left,
        "right_child": right,
    }
    for kind, own in (("leaf", ~is_split), ("internal", is_split)):
        fields |= {f"{kind}_value": values[own], f"{kind}_weight": covers[own], f"{kind}_count": counts[own]}
    if sets:
        fields |= {"cat_boundaries": np.cumsum([0, *map(len, sets)]), "cat_threshold": np.concatenate(sets)}
    return fields


def _leaf(value: float, count: int) -> dict[str, Any]:
    of_splits = ("split_feature", "split_gain", "threshold", "decision_type", "left_child", "right_child")
    of_nodes = {"leaf_value": value, "leaf_weight": count, "leaf_count": count}
    of_nodes |= dict.fromkeys(("internal_value", "internal_weight", "internal_count"), "")  # type: ignore[arg-type]
    return {"num_leaves": 1, "num_cat": 0} | dict.fromkeys(of_splits, "") | of_nodes


def _counts(covers: np.ndarray) -> np.ndarray:
    """LightGBM's SHAP values follow counts, so XGBoost's sums of hessians are scaled up to integers."""
    are_counts = np.array_equal(covers, np.round(covers)) and covers.max() <= _MAX_COUNT
    return np.round(covers if are_counts else covers * (_MAX_COUNT / covers.max())).astype(np.int64)


def _bit_set(codes: np.ndarray) -> np.ndarray:
    bits = np.zeros(codes.max(initial=0) // 32 * 32 + 32, bool)
    bits[codes] = True
    return np.packbits(bits, bitorder="little").view("<u4")


def _names(schema: Schema) -> list[str]:
    names: dict[str, None] = {}
    for at, name in enumerate(schema.names):
        name = _NOT_IN_NAMES.sub("_", name) if schema.named and name else f"Column_{at}"
        while name in names:
            name += "_"
        names[name] = None
    return list(names)


def _lines(fields: dict[str, Any]) -> str:
    """Python prints the shortest digits that read back as the same float."""
    words = {
        key: value if isinstance(value, list) else np.ravel(value).tolist() for key, value in fields.items()
    }
    return "".join(f"{key}={' '.join(map(str, values))}\n" for key, values in words.items())
