"""XGBoost's JSON and UBJSON models: gbtree, dart and gblinear."""

from __future__ import annotations

import dataclasses
import itertools
import json
import numbers
import os
import re
import warnings
from typing import Any

import numpy as np

from boostgate import objectives
from boostgate.data.schema import Schema
from boostgate.errors import ModelFileError, ParameterError
from boostgate.importers import UnknownCategories, parts
from boostgate.importers.parts import ImportedTree, assemble, floats, integers
from boostgate.importers.ubjson import parse_ubjson
from boostgate.learning import Ensemble
from boostgate.linear.weights import LinearWeights
from boostgate.model.imported_objective import ImportedObjective
from boostgate.model.model import Model
from boostgate.objectives.base import Objective
from boostgate.objectives.compiled import MAX_OUTPUTS
from boostgate.objectives.links import MIN_STEP
from boostgate.predictions import PredictionKind, TaskKind
from boostgate.support.model_files import read_file, refusing, require, require_at_most
from boostgate.tree.arrays import ABSENT_IS_MISSING, CATEGORICAL, MISSING_LEFT, ZERO_IS_MISSING
from boostgate.tree.forest import Forest

# What is known of the training beside the model itself, under the names of XGBoost's estimators.
_Settings = dict[str, Any]

_CATEGORY_CODES = 2**24
_PAST_FLOAT32 = 2.0**128  # where infinity stands when a number is rounded to float32
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[)')
_UBJSON_START = re.compile(rb"\{[iUIlL#]")
_OLD_BINARY_START = re.compile(rb"binf|.{136,148}(reg|binary|multi|count|rank|survival):", re.DOTALL)


def from_xgboost(
    source: Any, *, categories: parts.Categories | None = None, missing: float | None = None
) -> Model:
    """Import a Booster, a scikit-learn estimator of XGBoost's, or the path of a `.json` or `.ubj` file.

    It predicts with the rounds that the source would: all of a Booster's, and up to the best of an estimator
    that stopped early, saved or not.

    Args:
        categories: Columns' categories in the order of their codes, for a model that doesn't record them
            (before XGBoost 3.1). Without it such columns take the codes.
        missing: The number that marks a missing value in the data that the model will get, such as -999.
            NaN always does. By default it is what the estimator was told, which a file doesn't record.

    Returns:
        An ordinary Model.

    Example:
        ```python
        model = bg.from_xgboost("churn.json", missing=-999)
        ```
    """
    if missing is not None and not isinstance(missing, numbers.Real):
        raise ParameterError(f"missing is {missing!r}. Give a number, or NaN.")
    given: _Settings = {} if missing is None else {"missing": missing}
    if isinstance(source, str | os.PathLike):
        return parse(read_file(source), repr(os.fspath(source)), categories, given)
    is_estimator = hasattr(source, "get_booster")
    booster = source.get_booster() if is_estimator else source
    if not hasattr(booster, "save_raw"):
        raise ParameterError(f"from_xgboost takes an XGBoost model or a path, not {type(source).__name__}.")
    settings = _constraint_settings(json.loads(booster.save_config()))
    if is_estimator:
        settings |= {"is_estimator": True, "classes_": getattr(source, "classes_", None)}
        settings["missing"] = getattr(source, "missing", None)
    return parse(bytes(booster.save_raw("ubj")), "the XGBoost model", categories, settings | given)


def is_xgboost(content: bytes) -> bool:
    return any(start.match(content) for start in (_JSON_START, _UBJSON_START, _OLD_BINARY_START))


def parse(
    content: bytes, source: str, categories: parts.Categories | None = None, settings: _Settings | None = None
) -> Model:
    with refusing(source):
        document, saved_settings = _document(content)
        learner, settings = document["learner"], saved_settings | (settings or {})
        version = tuple(integers(document.get("version", []), "version").tolist())
        sizes = learner["learner_model_param"]
        n_features = parts.feature_count(int(sizes["num_feature"]))
        n_outputs = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)), 1)
        require_at_most(n_outputs, MAX_OUTPUTS, "outputs")
        objective = _objective(learner["objective"], n_outputs, version)
        base_margin = _base_margin(sizes["base_score"], objective, version)
        booster = learner["gradient_booster"]
        model = booster.get("gbtree", booster).get("model", {})
        schema = _schema(learner.get("feature_names"), n_features, model, categories or {})
        ensemble: Ensemble
        coded: tuple[int, ...] = ()
        constraints, marker = None, _marker(settings, schema)
        match booster["name"]:
            case "gbtree" | "dart":
                forest = _forest(model, booster.get("weight_drop"), n_outputs, settings)
                ensemble = forest = _up_to_best(forest, settings)
                if marker == 0 and not np.any(forest.flags & CATEGORICAL):
                    ensemble, marker = _with_zero_as_missing(forest), None
                constraints = parts.constraints(settings, schema, unlisted="alone")
                schema = _with_unused_categories(schema, forest, learner.get("feature_types") or [])
                coded = _known_by_codes(forest, schema)
                if coded:
                    warnings.warn(UnknownCategories([schema.names[at] for at in coded]), stacklevel=3)
            case "gblinear":
                marker = marker or None  # a missing value adds nothing, just as 0 does
                ensemble = _linear_weights(model, n_features, n_outputs)
                base_margin = np.full_like(base_margin, base_margin[0])  # it knows only the first
            case name:
                raise ModelFileError(f"XGBoost's booster {str(name)[:40]!r} is not supported")
        has_base = bool(np.any(base_margin))
        schema = parts.with_rules(schema, missing=marker, offset_replaces_base=has_base, coded=coded)
        labels = settings.get("classes_")
        return parts.checked_model(ensemble, objective, base_margin, schema, labels, constraints)


def _with_unused_categories(schema: Schema, forest: Forest, types: list[str]) -> Schema:
    """A column of categories that no tree reads may hold anything, also where the model records none."""
    unused = np.setdiff1d(np.flatnonzero(schema.n_categories < 0), forest.features).tolist()
    return parts.with_categories(schema, {at: () for at in unused if types[at : at + 1] == ["c"]})


def _known_by_codes(forest: Forest, schema: Schema) -> tuple[int, ...]:
    """The named features with splits by category, whose categories the model doesn't record."""
    in_sets = forest.features[forest.flags & CATEGORICAL > 0]
    found = np.intersect1d(in_sets, np.flatnonzero(schema.n_categories < 0)).tolist()
    return tuple(found) if schema.named else ()


def _document(content: bytes) -> tuple[dict[str, Any], _Settings]:
    if _JSON_START.match(content):
        document = json.loads(content)
    elif _UBJSON_START.match(content):
        document = parse_ubjson(content)
    elif _OLD_BINARY_START.match(content):
        raise ModelFileError(
            "it is in XGBoost's old binary format. Load it there and save it as .json or .ubj"
        )
    else:
        raise ModelFileError("it is not an XGBoost model in JSON or UBJSON")
    settings: _Settings = {}
    if isinstance(document, dict) and "Model" in document:  # a checkpoint, which also holds the configuration
        document, settings = document["Model"], _constraint_settings(document.get("Config"))
    if not isinstance(document, dict) or "learner" not in document:
        raise ModelFileError("it is not what XGBoost's or LightGBM's save_model writes; a dump is not enough")
    attributes = document["learner"].get("attributes", {})
    if "scikit_learn" in attributes:  # before XGBoost 2.0, it holds all the estimator's parameters
        settings |= json.loads(attributes["scikit_learn"]) | {"is_estimator": True}
    return document, settings | attributes


def _constraint_settings(configuration: Any) -> _Settings:
    """Each version keeps them at another depth of its configuration."""
    found: _Settings = {}
    for key, value in configuration.items() if isinstance(configuration, dict) else ():
        found |= {key: value} if key.endswith("_constraints") else _constraint_settings(value)
    return found


def _marker(settings: _Settings, schema: Schema) -> float | None:
    """The number beside NaN that stands for a missing value."""
    missing = settings.get("missing")
    if missing is None or np.isnan(missing):
        return None
    if 0 <= missing < schema.n_categories.max() and missing == int(missing):
        raise ModelFileError(
            f"it has categories and missing={missing:g}, which XGBoost also takes for a category's code. "
            "Replace that number, and that category of each column, with NaN in the data, and say so: "
            "from_xgboost(model, missing=float('nan'))"
        )
    return float(missing)


def _with_zero_as_missing(forest: Forest) -> Forest:
    """The trees have a rule of their own for this, under which sparse data stays sparse."""
    flags = np.where(forest.features >= 0, forest.flags & MISSING_LEFT | ZERO_IS_MISSING, 0)
    return dataclasses.replace(forest, flags=flags)


def _up_to_best(forest: Forest, settings: _Settings) -> Forest:
    if not (settings.get("is_estimator") and settings.get("best_iteration") is not None):
        return forest
    n_rounds = int(settings["best_iteration"]) + 1
    require(0 < n_rounds <= forest.n_rounds, "its best iteration is not among its rounds")
    return forest.first_rounds(n_rounds)


def _parallel_trees(model: dict[str, Any], outputs: np.ndarray, settings: _Settings) -> int:
    """How many trees each output gets in a round, which XGBoost 1.0 to 1.5 record only indirectly."""
    if "num_parallel_tree" in model["gbtree_model_param"]:
        return int(model["gbtree_model_param"]["num_parallel_tree"])
    if outputs.any():
        return int(np.argmax(outputs > 0))
    if settings.get("best_ntree_limit") and settings.get("best_iteration") is not None:
        return int(settings["best_ntree_limit"]) // (int(settings["best_iteration"]) + 1)
    return int(settings.get("num_parallel_tree") or 1)


def _forest(model: dict[str, Any], tree_weights: Any, n_outputs: int, settings: _Settings) -> Forest:
    """`model` is the booster's "model" object, and `tree_weights` are DART's, or None."""
    n_trees = len(model["trees"])
    require(int(model["gbtree_model_param"]["num_trees"]) == n_trees, "'num_trees' does not match the trees")
    outputs = integers(model["tree_info"], "tree_info", n_trees)
    tree_weights = model.get("weight_drop", tree_weights)  # where they are from XGBoost 3.4 on
    weights = np.ones(n_trees) if tree_weights is None else floats(tree_weights, "weight_drop", n_trees)
    groups = [_read_trees(*entry, n_outputs) for entry in zip(model["trees"], outputs, weights, strict=True)]
    if "iteration_indptr" in model:
        round_starts = integers(model["iteration_indptr"], "iteration_indptr")
    else:  # before XGBoost 2.0
        per_round = n_outputs * _parallel_trees(model, outputs, settings)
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


def _read_trees(tree: dict[str, Any], output: int, weight: float, n_outputs: int) -> list[ImportedTree]:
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
    converted = ImportedTree(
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


def _linear_weights(model: dict[str, Any], n_features: int, n_outputs: int) -> LinearWeights:
    weights = floats(model["weights"], "weights", (n_features + 1) * n_outputs, np.float32)
    by_feature = weights.reshape(n_features + 1, n_outputs)
    n_rounds = int(model.get("boosted_rounds", 0))
    require(0 <= n_rounds < 2**31, "the number of rounds is not valid")
    return LinearWeights(
        coefficients=by_feature[:-1].T,
        bias=by_feature[-1],
        column_starts=np.arange(n_features + 1),
        categorical=np.zeros(n_features, bool),
        fills=np.zeros(n_features),
        means=np.zeros(n_features),
        extremes=np.tile([-_FLOAT32_MAX, _FLOAT32_MAX], (n_features, 1)),
        n_rounds=n_rounds,
    )


def _objective(record: dict[str, Any], n_outputs: int, version: tuple[int, ...]) -> Objective:
    name = record["name"]
    match name:
        case "reg:squarederror" | "reg:linear":
            return objectives.Squared(n_outputs)
        case "reg:absoluteerror":
            return objectives.Absolute(n_outputs)
        case "reg:pseudohubererror":
            slope = record.get("pseudo_huber_param", {}).get("huber_slope", 1)
            return objectives.PseudoHuber(_numbers(slope)[0], n_outputs)
        case "reg:quantileerror":
            levels = _numbers(record["quantile_loss_param"]["quantile_alpha"])
            return objectives.Quantile(levels, sort=len(levels) > 1 and version >= (3, 4))
        case "reg:expectileerror":
            return ImportedObjective(name, "steps" if n_outputs > 1 else "identity", n_outputs)
        case "binary:logistic" | "reg:logistic":
            return objectives.Logistic(n_outputs)
        case "multi:softprob" | "multi:softmax":
            return objectives.Softmax(n_outputs)
        case "rank:ndcg" | "rank:pairwise" | "rank:map":
            return objectives.LambdaRank()
        case "count:poisson" if n_outputs == 1:
            return objectives.Poisson()
        case "reg:gamma" if n_outputs == 1:
            return objectives.Gamma()
        case "reg:tweedie" if n_outputs == 1:
            return objectives.Tweedie(
                _numbers(record["tweedie_regression_param"]["tweedie_variance_power"])[0]
            )
        case "survival:cox" if n_outputs == 1:
            return objectives.Cox()
        case "survival:aft" if n_outputs == 1:
            noise = record["aft_loss_param"]
            scale = _numbers(noise["aft_loss_distribution_scale"])[0]
            return objectives.AFT(noise["aft_loss_distribution"], scale)
        case "binary:hinge" if n_outputs == 1:
            return objectives.Hinge()
        case "binary:hinge" | "binary:logitraw":
            task = objectives.Logistic(n_outputs).task_kind
            return ImportedObjective(name, "identity", n_outputs, task, PredictionKind.MARGIN, "accuracy")
        case "count:poisson" | "reg:gamma" | "reg:tweedie" | "survival:cox" | "survival:aft":
            return ImportedObjective(name, "exp", n_outputs)
        case "reg:squaredlogerror":
            return ImportedObjective(name, "identity", n_outputs)
    raise ModelFileError(f"XGBoost's objective {str(name)[:40]!r} is not supported")


def _base_margin(text: str, objective: Objective, version: tuple[int, ...]) -> np.ndarray:
    """XGBoost stores its intercept as a prediction, but for softmax as margins."""
    scores = np.broadcast_to(floats(_numbers(text), "base_score", None, np.float32), objective.n_outputs)
    is_probability = objective.name == "binary:logitraw" and () < version < (1, 3)
    if is_probability or isinstance(objective, objectives.Logistic):
        # In float32 as XGBoost does, whose rounding shows near a probability of 1.
        return -np.log(1 / scores.astype(np.float32) - 1, dtype=np.float64)
    if isinstance(objective, ImportedObjective) and objective.link == "steps":
        steps = np.maximum(np.diff(scores) - MIN_STEP, MIN_STEP)
        return np.append(scores[0], steps + np.log(-np.expm1(-steps)))
    if isinstance(objective, ImportedObjective):
        return np.log(scores) if objective.link == "exp" else scores
    is_margin = objective.task_kind == TaskKind.MULTICLASS_CLASSIFICATION
    return scores if is_margin else objective.base_score_to_margin(scores)


def _numbers(text: Any) -> list[float]:
    """From "0.5", "[0.1,0.9]" or "(0.1, 0.9)", without the noise of a float32 printed in full."""
    return [float(str(np.float32(part))) for part in str(text).strip("[]()").split(",") if part.strip()]


def _schema(names: Any, n_features: int, model: dict[str, Any], given: parts.Categories) -> Schema:
    schema = parts.numeric_schema(names, n_features)
    categories = parts.by_position(given, schema)
    recorded = model.get("cats", {}).get("enc", [])
    require(len(recorded) in (0, n_features), "the categories don't fit the features")
    for position, entry in enumerate(recorded):
        values = [] if position in categories else _categories(entry, schema.names[position])
        if values:
            categories[position] = values
    return parts.with_categories(schema, categories)


def _categories(entry: dict[str, Any], name: str) -> list[Any]:
    if "offsets" not in entry:
        return np.asarray(entry["values"]).tolist()
    text = integers(entry["values"], "values").astype(np.uint8).tobytes()
    offsets = integers(entry["offsets"], "offsets")
    if not text.isascii():
        # It counts such text in characters but cuts it in bytes, so the names in its file are garbled.
        raise ModelFileError(
            f"XGBoost does not save category names outside ASCII reliably, and {name!r} has some. "
            f"Give them: from_xgboost(model, categories={{{name!r}: X[{name!r}].cat.categories}})"
        )
    bounds = list(itertools.pairwise(offsets))
    require([0 <= start <= stop <= len(text) for start, stop in bounds], "a category's name is cut off")
    return [text[start:stop].decode() for start, stop in bounds]
