"""XGBoost's JSON and UBJSON models: gbtree, dart and gblinear."""

from __future__ import annotations

import itertools
import json
import os
import re
from typing import Any

import numpy as np

from boostgate import objectives
from boostgate.data.messages import listed, shown, warn
from boostgate.data.schema import Schema
from boostgate.errors import ModelFileError, ParameterError
from boostgate.importers import parts
from boostgate.importers.trees import floats, integers
from boostgate.importers.ubjson import parse_ubjson
from boostgate.importers.xgboost_trees import read_forest
from boostgate.learning import Ensemble
from boostgate.linear.weights import LinearWeights
from boostgate.model.imported_objective import ImportedObjective
from boostgate.model.model import Model
from boostgate.model.reading import read_file, refusing, require, require_at_most
from boostgate.objectives.base import Objective
from boostgate.objectives.compiled import MAX_OUTPUTS
from boostgate.predictions import PredictionKind, TaskKind
from boostgate.tree.forest import CATEGORICAL, Forest

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[)')
_UBJSON_START = re.compile(rb"\{[iUIlL#]")
_OLD_BINARY_START = re.compile(rb"binf|.{136,148}(reg|binary|multi|count|rank|survival):", re.DOTALL)


def from_xgboost(source: Any, *, categories: parts.Categories | None = None) -> Model:
    """Import a Booster, a scikit-learn estimator of XGBoost's, or the path of a `.json` or `.ubj` file.

    It predicts with the rounds that the source would: all of a Booster's, and up to the best of an estimator
    that stopped early, saved or not. `categories` gives columns' categories in the order of their codes, for
    a model that doesn't record them (before XGBoost 3.1); without it such columns take the codes.
    """
    if isinstance(source, str | os.PathLike):
        return parse(read_file(source), repr(os.fspath(source)), categories)
    is_estimator = hasattr(source, "get_booster")
    booster = source.get_booster() if is_estimator else source
    if not hasattr(booster, "save_raw"):
        raise ParameterError(f"from_xgboost takes an XGBoost model or a path, not {type(source).__name__}.")
    missing = getattr(source, "missing", None)
    if missing is not None and not np.isnan(missing):
        raise ModelFileError(
            f"Can't load an XGBoost estimator with missing={missing}, as only NaN is missing here. "
            "Import its get_booster(), and replace that value with NaN in the data."
        )
    return parse(
        bytes(booster.save_raw("ubj")), "the XGBoost model", categories, source if is_estimator else None
    )


def is_xgboost(content: bytes) -> bool:
    return any(start.match(content) for start in (_JSON_START, _UBJSON_START, _OLD_BINARY_START))


def parse(
    content: bytes, source: str, categories: parts.Categories | None = None, estimator: Any = None
) -> Model:
    with refusing(source):
        learner = _learner(content)
        sizes = learner["learner_model_param"]
        n_features = parts.feature_count(int(sizes["num_feature"]))
        n_outputs = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)), 1)
        require_at_most(n_outputs, MAX_OUTPUTS, "outputs")
        objective = _objective(learner["objective"], n_outputs)
        base_margin = _base_margin(sizes["base_score"], objective)
        ensemble, model = _ensemble(learner["gradient_booster"], n_features, n_outputs)
        if isinstance(ensemble, LinearWeights):  # gblinear starts every output from the first base score
            base_margin = np.full_like(base_margin, base_margin[0])
        attributes = learner.get("attributes", {})
        stops_at_best = estimator is not None or "scikit_learn" in attributes
        if stops_at_best and "best_iteration" in attributes and isinstance(ensemble, Forest):
            n_rounds = int(attributes["best_iteration"]) + 1
            require(0 < n_rounds <= ensemble.n_rounds, "its best iteration is not among its rounds")
            ensemble = ensemble.first_rounds(n_rounds)
        schema = _schema(learner.get("feature_names"), n_features, model, categories or {})
        labels = getattr(estimator, "classes_", None)
        imported = parts.checked_model(ensemble, objective, base_margin, schema, labels)
    if schema.named and isinstance(ensemble, Forest):
        _warn_about_codes(ensemble, schema)
    return imported


def _warn_about_codes(forest: Forest, schema: Schema) -> None:
    """XGBoost would read a category column's codes, and we read its values."""
    used = np.unique(forest.features[forest.flags & CATEGORICAL > 0])
    if names := [shown(schema.names[at]) for at in used if schema.n_categories[at] < 0]:
        warn(
            f"This XGBoost model doesn't record the categories of {listed(names)}, so it needs their codes "
            "as numbers. To match them by value, import it with categories={name: X[name].cat.categories}."
        )


def _learner(content: bytes) -> dict[str, Any]:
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
    if isinstance(document, dict) and "Model" in document:  # a checkpoint, which also holds the configuration
        document = document["Model"]
    if not isinstance(document, dict) or "learner" not in document:
        raise ModelFileError("it is not what XGBoost's or LightGBM's save_model writes; a dump is not enough")
    return document["learner"]


def _ensemble(booster: dict[str, Any], n_features: int, n_outputs: int) -> tuple[Ensemble, dict[str, Any]]:
    """The ensemble, and the "model" object that it came from."""
    match booster["name"]:
        case "gbtree" | "dart":
            model = booster.get("gbtree", booster)["model"]
            tree_weights = booster["weight_drop"] if booster["name"] == "dart" else None
            return read_forest(model, model.get("weight_drop", tree_weights), n_outputs), model
        case "gblinear":
            return _linear_weights(booster["model"], n_features, n_outputs), booster["model"]
        case name:
            raise ModelFileError(f"XGBoost's booster {str(name)[:40]!r} is not supported")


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


def _objective(record: dict[str, Any], n_outputs: int) -> Objective:
    match name := record["name"]:
        case "reg:squarederror" | "reg:linear":
            return objectives.Squared(n_outputs)
        case "reg:absoluteerror":
            return objectives.Absolute(n_outputs)
        case "reg:pseudohubererror":
            slope = record.get("pseudo_huber_param", {}).get("huber_slope", 1)
            return objectives.PseudoHuber(_numbers(slope)[0], n_outputs)
        case "reg:quantileerror":
            return objectives.Quantile(_numbers(record["quantile_loss_param"]["quantile_alpha"]))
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


def _base_margin(text: str, objective: Objective) -> np.ndarray:
    """XGBoost stores its intercept as a prediction, but for softmax as margins."""
    scores = np.broadcast_to(floats(_numbers(text), "base_score", None, np.float32), objective.n_outputs)
    if isinstance(objective, ImportedObjective):
        return np.log(scores) if objective.link == "exp" else scores
    if isinstance(objective, objectives.Logistic):
        # In float32 as XGBoost does, whose rounding shows near a probability of 1.
        return -np.log(1 / scores.astype(np.float32) - 1, dtype=np.float64)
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
        if position not in categories and (values := _categories(entry, schema.names[position])):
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
