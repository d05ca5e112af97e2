"""The steps that both importers take."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from boostgate.data.feature import Feature, FeatureKind
from boostgate.data.names import find_column
from boostgate.data.schema import Schema
from boostgate.data.values import plain
from boostgate.errors import ModelFileError
from boostgate.learning import Ensemble
from boostgate.model.model import CLASS_TASKS, Model
from boostgate.model.reading import MAX_IMPORTED_FEATURES, require, require_at_most
from boostgate.model.storage import check_parts
from boostgate.objectives.base import Objective

# By a column's name or position: its categories, in the order of their codes in training.
Categories = Mapping[Any, Iterable[Any]]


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


def checked_model(
    ensemble: Ensemble, objective: Objective, base_margin: np.ndarray, schema: Schema, labels: Any
) -> Model:
    """`labels` are a scikit-learn estimator's classes. A file has none, and its classes are 0, 1, ..."""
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
    return Model(**parts)
