"""LightGBM's text models."""

from __future__ import annotations

import json
import os
import re
from typing import Any

import numpy as np

from boostgate import objectives
from boostgate.data.schema import Schema
from boostgate.errors import ModelFileError, ParameterError
from boostgate.importers import parts
from boostgate.importers.lightgbm_categories import place_categories
from boostgate.importers.lightgbm_trees import read_tree
from boostgate.importers.trees import assemble
from boostgate.model.imported_objective import ImportedObjective
from boostgate.model.model import Model
from boostgate.model.reading import read_file, refusing, require, require_at_most
from boostgate.objectives.base import Objective
from boostgate.objectives.compiled import MAX_OUTPUTS
from boostgate.predictions import PredictionKind, TaskKind

_START = re.compile(rb"(\xef\xbb\xbf)?tree\r?\n")
_TREE_START = re.compile(r"^Tree=\d+\n", re.MULTILINE)
_PARAMETER = re.compile(r"^\[(\w+): (.*)\]$", re.MULTILINE)
_VERSIONS = ("v2", "v3", "v4")


def from_lightgbm(source: Any, *, categories: parts.Categories | None = None) -> Model:
    """Import a Booster, a scikit-learn estimator of LightGBM's, or the path of a text model.

    It predicts with the rounds that the source would: up to the best, if it stopped early. `categories` gives
    the pandas category columns with their categories, in the rare case that the model leaves them unclear.
    """
    if isinstance(source, str | os.PathLike):
        return parse(read_file(source), repr(os.fspath(source)), categories)
    booster = source.booster_ if hasattr(type(source), "booster_") else source
    if not hasattr(booster, "model_to_string"):
        raise ParameterError(f"from_lightgbm takes a LightGBM model or a path, not {type(source).__name__}.")
    content = booster.model_to_string().encode()
    return parse(content, "the LightGBM model", categories, getattr(source, "classes_", None))


def is_lightgbm(content: bytes) -> bool:
    return _START.match(content) is not None


def parse(
    content: bytes, source: str, categories: parts.Categories | None = None, labels: Any = None
) -> Model:
    with refusing(source):
        header, trees, footer = _sections(content)
        parameters = dict(_PARAMETER.findall(footer))
        n_outputs = int(header["num_tree_per_iteration"])
        require_at_most(n_outputs, MAX_OUTPUTS, "outputs")
        require(n_outputs > 0 and len(trees) % n_outputs == 0, "its last round is not complete")
        n_rounds = len(trees) // n_outputs
        objective, scale = _objective(header.get("objective", "custom"), parameters, n_outputs)
        if "average_output" in header:  # a random forest
            scale /= max(1, n_rounds)
        converted = [read_tree(fields, index % n_outputs, scale) for index, fields in enumerate(trees)]
        forest = assemble(converted, np.arange(n_rounds + 1) * n_outputs)
        schema = _schema(header, parameters, footer, categories)
        return parts.checked_model(forest, objective, np.zeros(n_outputs), schema, labels)


def _sections(content: bytes) -> tuple[dict[str, str], list[dict[str, str]], str]:
    """The fields of the header and of each tree, and the text after the trees."""
    if not is_lightgbm(content):
        raise ModelFileError(
            "it is not the text that LightGBM's save_model writes; a JSON dump is not enough"
        )
    body, end, footer = content.decode("utf-8-sig").replace("\r\n", "\n").partition("\nend of trees\n")
    # Only the Python package adds the line of categories after the parameters.
    last_line = footer.rstrip().rpartition("\n")[2]
    if not end or not (last_line == "end of parameters" or last_line.startswith("pandas_categorical:")):
        raise ModelFileError("it is truncated. Copy or save it again")
    header, *trees = (
        {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}
        for block in _TREE_START.split(body)
    )
    if header["version"] not in _VERSIONS:
        raise ModelFileError(f"version {header['version'][:20]!r} of LightGBM's format is not supported")
    require(
        "tree_sizes" not in header or len(header["tree_sizes"].split()) == len(trees), "a tree is missing"
    )
    return header, trees, footer


def _objective(line: str, parameters: dict[str, str], n_outputs: int) -> tuple[Objective, float]:
    """The objective, and the factor that turns LightGBM's raw scores into its margins."""
    name, *words = line.split()
    options = {key: value for key, _, value in (word.partition(":") for word in words)}
    scale = float(options.get("sigmoid", 1))
    require(scale > 0, "the sigmoid's slope is not positive")
    if "sqrt" in options:
        return ImportedObjective(f"{name} sqrt", "signed_square"), scale
    return _named_objective(name, parameters, n_outputs), scale


def _named_objective(name: str, parameters: dict[str, str], n_outputs: int) -> Objective:
    match name:
        case "regression":
            return objectives.Squared()
        case "regression_l1":
            return objectives.Absolute()
        case "poisson":
            return objectives.Poisson()
        case "gamma":
            return objectives.Gamma()
        case "tweedie":
            return objectives.Tweedie(float(parameters.get("tweedie_variance_power", 1.5)))
        case "quantile":
            return objectives.Quantile([float(parameters.get("alpha", 0.9))])
        case "binary" | "cross_entropy":
            return objectives.Logistic()
        case "multiclass":
            return objectives.Softmax(n_outputs)
        case "lambdarank" | "rank_xendcg":
            return objectives.LambdaRank()
        case "multiclassova":
            task, kind = TaskKind.MULTICLASS_CLASSIFICATION, PredictionKind.PROBABILITY
            return ImportedObjective(name, "sigmoid", n_outputs, task, kind, "multiclass_accuracy")
        case "huber" | "fair" | "mape":
            return ImportedObjective(name, default_metric="mape" if name == "mape" else "mae")
        case "cross_entropy_lambda":
            return ImportedObjective(name, "softplus")
        case "custom":
            return ImportedObjective(name, n_outputs=n_outputs)
    raise ModelFileError(f"LightGBM's objective {name[:40]!r} is not supported")


def _schema(
    header: dict[str, str], parameters: dict[str, str], footer: str, given: parts.Categories | None
) -> Schema:
    names = header["feature_names"].split(" ")
    n_features = parts.feature_count(int(header["max_feature_idx"]) + 1)
    require(len(names) == n_features, "the features' names don't fit them")
    is_unnamed = names == [f"Column_{position}" for position in range(n_features)]
    schema = parts.numeric_schema(None if is_unnamed else names, n_features)
    if given is not None:
        renamed = {key.replace(" ", "_") if isinstance(key, str) else key: v for key, v in given.items()}
        return parts.with_categories(schema, parts.by_position(renamed, schema))
    _, found, recorded = footer.rpartition("\npandas_categorical:")
    lists = json.loads(recorded) if found else None
    if not lists:
        return schema
    ranges = header["feature_infos"].split(" ")
    require(len(ranges) == n_features, "'feature_infos' does not fit the features")
    declared = {
        int(word) for word in parameters.get("categorical_feature", "").split(",") if word.isdecimal()
    }
    return parts.with_categories(schema, place_categories(lists, ranges, declared))
