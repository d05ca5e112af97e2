"""LightGBM's text models."""

from __future__ import annotations

import json
import os
import re
from typing import Any, NamedTuple

import numpy as np

from boostgate import objectives
from boostgate.data.messages import warn
from boostgate.data.schema import Schema
from boostgate.errors import ModelFileError, ParameterError
from boostgate.importers import parts
from boostgate.importers.parts import ImportedTree, assemble, floats, integers
from boostgate.model.imported_objective import ImportedObjective
from boostgate.model.model import Model
from boostgate.objectives.base import Objective
from boostgate.objectives.compiled import MAX_OUTPUTS
from boostgate.predictions import PredictionKind, TaskKind
from boostgate.support.model_files import read_file, refusing, require, require_at_most
from boostgate.tree.arrays import CATEGORICAL, MISSING_LEFT, ZERO_BAND, ZERO_IS_MISSING

# A decision type holds two flags, and above them what counts as missing.
IS_CATEGORICAL, DEFAULT_LEFT = 1, 2
NOTHING_MISSING, ZERO_MISSING, NAN_MISSING = 0, 1, 2

_MAX_PLACEMENT_STEPS = 2_000_000
_START = re.compile(rb"(\xef\xbb\xbf)?tree\r?\n")
_TREE_START = re.compile(r"^Tree=\d+\n", re.MULTILINE)
_END_OF_TREES = "end of trees"
_FOOTER_START = re.compile(rf"^({_END_OF_TREES}|feature importances:)$", re.MULTILINE)
_PARAMETER = re.compile(r"^\[(\w+): (.*)\]$", re.MULTILINE)
_VERSIONS = ("v2", "v3", "v4")


def from_lightgbm(source: Any, *, categories: parts.Categories | None = None) -> Model:
    """Import a Booster, a scikit-learn estimator of LightGBM's, or the path of a text model.

    It predicts with the rounds that the source would: up to the best, if it stopped early.

    Args:
        categories: The pandas category columns, each with its categories in the order of their codes. They
            are needed only in the rare case that the model leaves them unclear.

    Returns:
        An ordinary Model. Reading a file doesn't need LightGBM.

    Example:
        ```python
        model = bg.from_lightgbm("churn.txt")
        ```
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
            if header.get("version", "v2") == "v2" and objective.declared_link() != "identity":
                objective = _early_forest_objective(objective, trees, footer)
        converted = [_read_tree(fields, index % n_outputs, scale) for index, fields in enumerate(trees)]
        forest = assemble(converted, np.arange(n_rounds + 1) * n_outputs)
        schema = parts.with_orders(_schema(header, parameters, footer, categories), forest)
        schema = parts.with_rules(schema, rounds_arrays=True)
        constraints = parts.constraints(parameters | header, schema)
        return parts.checked_model(forest, objective, np.zeros(n_outputs), schema, labels, constraints)


def _sections(content: bytes) -> tuple[dict[str, str], list[dict[str, str]], str]:
    """The fields of the header and of each tree, and the text after the trees."""
    if not is_lightgbm(content):
        raise ModelFileError(
            "it is not the text that LightGBM's save_model writes; a JSON dump is not enough"
        )
    text = content.decode("utf-8-sig").replace("\r\n", "\n")
    end = _FOOTER_START.search(text)
    footer = text[end.start() :] if end else ""
    if not end or not _is_complete(footer):
        raise ModelFileError("it is truncated. Copy or save it again")
    header, *trees = (
        {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}
        for block in _TREE_START.split(text[: end.start()])
    )
    if "version" not in header and not all("num_cat" in fields for fields in trees):
        raise ModelFileError(
            "it is from a LightGBM of early 2017, whose splits follow other rules. Train it again"
        )
    if header.get("version", "v2") not in _VERSIONS:
        raise ModelFileError(f"version {header['version'][:20]!r} of LightGBM's format is not supported")
    require(
        "tree_sizes" not in header or len(header["tree_sizes"].split()) == len(trees), "a tree is missing"
    )
    return header, trees, footer


def _is_complete(footer: str) -> bool:
    last_line = footer.rstrip().rpartition("\n")[2]
    if last_line.startswith("pandas_categorical:"):  # which only the Python package adds
        return True
    if footer.startswith(_END_OF_TREES):
        return last_line in ("end of parameters", "end of parser")
    return footer.endswith("\n")  # before LightGBM 2.2, the importances come last


def _early_forest_objective(objective: Objective, trees: list[dict[str, str]], footer: str) -> Objective:
    """Up to LightGBM 2.2.2 a random forest's leaves hold predictions, and from 2.2.3 on margins.

    A file of 2.2 doesn't say which it is, so the leaves have to.
    """
    kind = objective.predictions_of_margins(np.zeros((objective.n_outputs, 1))).kind
    if footer.startswith(_END_OF_TREES):
        leaves = np.array([word for fields in trees for word in fields["leaf_value"].split()], float)
        if np.any(leaves < 0) or (kind is PredictionKind.PROBABILITY and np.any(leaves > 1)):
            return objective
        if kind is not PredictionKind.PROBABILITY:
            warn("This random forest is read as LightGBM 2.2.3 does. If it is older, use predict_raw.")
            return objective
    metric = getattr(objective.default_metric, "name", objective.default_metric)
    name = f"averaged {objective.name}"
    return ImportedObjective(name, "identity", objective.n_outputs, objective.task_kind, kind, str(metric))


def _read_tree(fields: dict[str, str], output: int, scale: float) -> ImportedTree:
    """Splits keep their numbers, and leaf i follows them as node `splits + i`."""
    if fields.get("is_linear", "0") != "0":
        raise ModelFileError(
            "it has linear models in its leaves (linear_tree), which boostgate can't represent"
        )
    n_leaves = int(fields["num_leaves"])
    leaf_values = _floats(fields, "leaf_value", n_leaves) * scale
    n_splits = n_leaves - 1
    decisions = _integers(fields, "decision_type", n_splits)
    features = _integers(fields, "split_feature", n_splits)
    require(features >= 0, "a split uses an unknown feature")
    require((decisions >= 0) & (decisions >> 2 <= NAN_MISSING), "a split is of an unknown type")
    thresholds = _floats(fields, "threshold", n_splits)
    is_categorical = decisions & IS_CATEGORICAL > 0
    flags = np.where(is_categorical, CATEGORICAL, _numeric_flags(decisions, thresholds))
    left, right = (_integers(fields, key, n_splits) for key in ("left_child", "right_child"))
    require(np.maximum(left, right) < n_splits, "a child lies outside its tree")
    leaf_counts = _floats(fields, "leaf_count", n_leaves) if n_splits else np.ones(1)

    def with_leaves(splits: np.ndarray, filler: int) -> np.ndarray:
        return np.concatenate([splits, np.full(n_leaves, filler)])

    return ImportedTree(
        output=output,
        features=with_leaves(features, -1),
        thresholds=with_leaves(np.where(is_categorical, 0.0, _around_zero(thresholds)), 0),
        flags=with_leaves(flags, 0),
        left=with_leaves(np.where(left < 0, n_splits + ~left, left), -1),
        right=with_leaves(np.where(right < 0, n_splits + ~right, right), -1),
        values=np.concatenate([np.zeros(n_splits), leaf_values]),
        covers=np.concatenate([_floats(fields, "internal_count", n_splits), leaf_counts]),
        gains=with_leaves(_floats(fields, "split_gain", n_splits), 0),
        left_categories=_category_sets(fields, thresholds, is_categorical),
    )


def _numeric_flags(decisions: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    missing = decisions >> 2
    # A split that met no missing value in training reads NaN as 0.
    missing_left = np.where(missing == NOTHING_MISSING, thresholds >= 0, decisions & DEFAULT_LEFT > 0)
    return MISSING_LEFT * missing_left | ZERO_IS_MISSING * (missing == ZERO_MISSING)


def _around_zero(thresholds: np.ndarray) -> np.ndarray:
    """LightGBM reads every value in a band around 0 as 0, so no threshold may divide the band."""
    outside = np.where(thresholds >= 0, ZERO_BAND, np.nextafter(-ZERO_BAND, -1.0))
    return np.where(np.abs(thresholds) <= ZERO_BAND, outside, thresholds)


def _category_sets(
    fields: dict[str, str], thresholds: np.ndarray, is_categorical: np.ndarray
) -> dict[int, np.ndarray]:
    """A categorical split's threshold is the number of its bit set."""
    nodes = np.flatnonzero(is_categorical)
    if not len(nodes):
        return {}
    bounds = _integers(fields, "cat_boundaries", len(nodes) + 1)
    words = np.array(fields["cat_threshold"].split(), "<u4")
    require(bounds[0] == 0 and bounds[-1] == len(words) and all(np.diff(bounds) >= 0), "a bit set is cut off")
    require(np.sort(thresholds[nodes]) == np.arange(len(nodes)), "a split has no bit set of its own")
    bits = [words[bounds[i] : bounds[i + 1]].view(np.uint8) for i in thresholds[nodes].astype(np.int64)]
    return {
        int(n): np.flatnonzero(np.unpackbits(b, bitorder="little")) for n, b in zip(nodes, bits, strict=True)
    }


def _integers(fields: dict[str, str], key: str, length: int) -> np.ndarray:
    return integers(np.array(fields[key].split() if length else [], np.int64), key, length)


def _floats(fields: dict[str, str], key: str, length: int) -> np.ndarray:
    return floats(fields[key].split() if length else [], key, length)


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
        case "tweedie" if "tweedie_variance_power" in parameters:
            return objectives.Tweedie(float(parameters["tweedie_variance_power"]))
        case "quantile" if "alpha" in parameters:
            return objectives.Quantile([float(parameters["alpha"])])
        case "tweedie":  # enough to predict, but training would have to guess the power or the level
            return ImportedObjective(name, "exp")
        case "binary" | "cross_entropy" | "xentropy":
            return objectives.Logistic()
        case "multiclass":
            return objectives.Softmax(n_outputs)
        case "lambdarank" | "rank_xendcg":
            return objectives.LambdaRank()
        case "multiclassova":
            task, kind = TaskKind.MULTICLASS_CLASSIFICATION, PredictionKind.PROBABILITY
            return ImportedObjective(name, "sigmoid", n_outputs, task, kind, "multiclass_accuracy")
        case "huber" | "fair" | "mape" | "quantile":
            return ImportedObjective(name, default_metric="mape" if name == "mape" else "mae")
        case "cross_entropy_lambda" | "xentlambda":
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
    return parts.with_categories(schema, _place_categories(lists, ranges, declared))


class _Placement(NamedTuple):
    score: tuple[int, int]  # lists on categorical features; lists whose last code is the feature's highest
    features: tuple[int, ...]
    is_tied: bool


def _place_categories(lists: list[list[Any]], ranges: list[str], declared: set[int]) -> dict[int, list[Any]]:
    """Which features the lists of pandas categories belong to.

    LightGBM stores one list for each column of category type, in order, but not the columns. Those are
    usually its categorical features; however it treats an ordered category as a number, and integers can be
    declared categorical. Then each feature's recorded range has to settle it: "[low:high]" for a number,
    "code:code:..." for a category, "none" for a constant.
    """
    require(all(isinstance(values, list) for values in lists), "'pandas_categorical' is not a list of lists")
    highest = [_highest_code(text) for text in ranges]
    categorical = [i for i, text in enumerate(ranges) if i in declared or text[:1] not in ("[", "n")]
    if len(categorical) == len(lists) and all(
        highest[i] < len(v) for i, v in zip(categorical, lists, strict=True)
    ):
        return dict(zip(categorical, lists, strict=True))
    best = _best_placement([len(values) for values in lists], highest, set(categorical))
    if best is None or best.is_tied:
        raise ModelFileError(
            "it doesn't say which columns its pandas categories belong to. Give them: from_lightgbm(model, "
            "categories={name: X[name].cat.categories for name in X.select_dtypes('category')})"
        )
    return dict(zip(best.features, lists, strict=True))


def _highest_code(text: str) -> float:
    """Infinite for a feature whose values can't be codes."""
    if text == "none":
        return -1
    values = [float(word) for word in text.strip("[]").split(":")]
    are_codes = all(value.is_integer() and (value >= 0 or text[0] != "[") for value in values)
    return max(values) if are_codes else float("inf")


def _best_placement(sizes: list[int], highest: list[float], categorical: set[int]) -> _Placement | None:
    if (
        len(sizes) ** 2 * len(highest) > 50 * _MAX_PLACEMENT_STEPS
        or len(sizes) * len(highest) > _MAX_PLACEMENT_STEPS
    ):
        return None
    best = {0: _Placement((0, 0), (), False)}  # by the number of lists placed on the features so far
    for feature, code in enumerate(highest):
        for n_placed, so_far in sorted(best.items(), reverse=True):
            if n_placed == len(sizes) or code >= sizes[n_placed]:
                continue
            score = (
                so_far.score[0] + (feature in categorical),
                so_far.score[1] + (code == sizes[n_placed] - 1),
            )
            rival = best.get(n_placed + 1)
            if rival is None or score > rival.score:
                best[n_placed + 1] = _Placement(score, (*so_far.features, feature), so_far.is_tied)
            elif score == rival.score:
                best[n_placed + 1] = rival._replace(is_tied=True)
    return best.get(len(sizes))
