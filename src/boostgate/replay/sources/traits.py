"""What the estimator inside a pyfunc says of itself. By duck typing, to import none of its libraries."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from boostgate.replay.sources.base import ModelTraits


def estimator_of(pyfunc: Any) -> Any:
    """None for a custom pyfunc, and where the model was saved to serve another method than `predict`."""
    with contextlib.suppress(Exception):
        if pyfunc.metadata.flavors["python_function"].get("predict_fn", "predict") in (
            "predict",
            "predict_proba",
        ):
            return pyfunc.get_raw_model()
    return None


def traits_of(estimator: Any) -> ModelTraits:
    booster = _attribute(estimator, "booster_") or estimator
    if hasattr(estimator, "get_booster"):
        booster = estimator.get_booster()
    names = _feature_names(estimator, booster)
    categorical = _categorical(booster, names or ())
    classes = _attribute(estimator, "classes_")
    has_classes = isinstance(classes, np.ndarray) and classes.ndim == 1
    return ModelTraits(
        classes=tuple(classes.tolist()) if has_classes else None,
        has_probabilities=has_classes and hasattr(estimator, "predict_proba"),
        feature_names=names,
        text_is_categorical=bool(_attribute(booster, "pandas_categorical") or categorical),
        categorical=categorical,
    )


def _feature_names(estimator: Any, booster: Any) -> tuple[str, ...] | None:
    if hasattr(booster, "pandas_categorical"):  # LightGBM
        names = booster.feature_name()
    elif hasattr(booster, "feature_types"):  # XGBoost
        names = booster.feature_names
    else:
        names = _attribute(estimator, "feature_names_in_")
    return None if names is None else tuple(map(str, names))


def _categorical(booster: Any, names: tuple[str, ...]) -> tuple[str, ...]:
    """The features that were pandas categories in training. Parquet keeps that type only for text."""
    if kinds := _attribute(booster, "feature_types"):
        return tuple(name for name, kind in zip(names, kinds, strict=False) if kind == "c")
    if category_lists := _attribute(booster, "pandas_categorical"):
        indices = booster.params.get("categorical_feature") or booster.params.get("categorical_column") or ()
        if len(indices) == len(category_lists) and all(isinstance(index, int) for index in indices):
            return tuple(names[index] for index in indices)
    return ()


def _attribute(owner: Any, name: str) -> Any:
    try:
        return getattr(owner, name)
    except Exception:  # properties of estimators raise all sorts
        return None
