"""What the estimator inside a pyfunc says of itself. By duck typing, to import none of its libraries."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from boostgate.replay.sources.base import ModelTraits
from boostgate.replay.sources.purpose import purpose_of

_HELD_AS = ("sklearn_model", "xgb_model", "lgb_model", "cb_model")  # before MLflow had `get_raw_model`


def estimator_of(pyfunc: Any) -> Any:
    """None for a custom pyfunc, and where the model was saved to serve another method than `predict`."""
    method = pyfunc.metadata.flavors["python_function"].get("predict_fn", "predict")
    if method not in ("predict", "predict_proba"):
        return None
    with contextlib.suppress(Exception):
        return pyfunc.get_raw_model()
    wrapper = _attribute(pyfunc, "_model_impl")  # MLflow has no public way to some flavours' estimators
    held = (_attribute(wrapper, name) for name in _HELD_AS)
    return next((each for each in held if each is not None), None)


def traits_of(estimator: Any) -> ModelTraits:
    first, last = _innermost(estimator, 0), _innermost(estimator, -1)
    names = _feature_names(_booster(first)) or _feature_names(estimator)
    inner_names = _feature_names(_booster(last)) or ()
    categorical = _categorical(_booster(last), inner_names)
    classes = _attribute(estimator, "classes_")
    has_classes = isinstance(classes, np.ndarray) and classes.ndim == 1 and len(classes) > 0
    return ModelTraits(
        classes=tuple(classes.tolist()) if has_classes else None,
        has_probabilities=has_classes and hasattr(estimator, "predict_proba"),
        feature_names=names,
        text_is_categorical=first is last
        and bool(_attribute(_booster(last), "pandas_categorical") or categorical),
        categorical=categorical if first is last else (),
        purpose=purpose_of(last, _booster(last)),
        has_interval=_has_interval(estimator),
        coded=categorical if categorical and _knows_only_codes(_booster(last)) else (),
        inner_names=() if names else inner_names,
        training=training_of(last) if first is last else None,
        is_positional=not (names or inner_names) and _n_features(_booster(first)) > 1,
    )


def training_of(model: Any) -> tuple[Any, Any, Any] | None:
    """Of a boostgate model or estimator. Plain values, as they may come from another release's process."""
    core = _attribute(_attribute(model, "model_") or model, "core")
    record = _attribute(core, "training_record")
    return None if record is None else (core.schema.to_json(), *record.stored())


def _has_interval(estimator: Any) -> bool:
    try:
        return "coverage" in inspect.signature(estimator.predict_interval).parameters
    except (AttributeError, TypeError, ValueError):
        return False


def bands_of(estimator: Any, data: Any, levels: Sequence[float]) -> list[Any] | None:
    return [estimator.predict_interval(data, coverage=level) for level in levels] or None


def _innermost(estimator: Any, step: int) -> Any:
    """The first or last estimator that sees the data, inside pipelines, searches and other wrappers."""
    if isinstance(steps := _attribute(estimator, "steps"), list):
        real = [each for _, each in steps if not (each is None or isinstance(each, str))]
        return _innermost(real[step], step) if real else estimator
    if calibrated := _attribute(estimator, "calibrated_classifiers_"):
        return _innermost(calibrated[0].estimator, step)
    if _attribute(estimator, "estimators_") is None:  # an ensemble's `estimator_` is only a template
        for name in ("best_estimator_", "regressor_", "estimator_"):
            if (inner := _attribute(estimator, name)) is not None:
                return _innermost(inner, step)
    return estimator


def _booster(estimator: Any) -> Any:
    if hasattr(estimator, "get_booster"):
        return estimator.get_booster()
    return _attribute(estimator, "booster_") or estimator


def _feature_names(booster: Any) -> tuple[str, ...] | None:
    """None also where a library only numbered the columns of an array."""
    if hasattr(booster, "pandas_categorical"):  # LightGBM
        names = booster.feature_name()
    elif hasattr(booster, "feature_types"):  # XGBoost
        names = _attribute(booster, "feature_names")  # its estimators have none
    else:
        names = _attribute(
            booster, "feature_names_" if hasattr(booster, "tree_count_") else "feature_names_in_"
        )
    names = () if names is None else tuple(map(str, names))
    numbered = ([f"{prefix}{at}" for at in range(len(names))] for prefix in ("Column_", ""))
    return None if list(names) in numbered else names


def _n_features(booster: Any) -> int:
    if hasattr(booster, "tree_count_"):  # CatBoost
        return len(booster.feature_names_)
    count = _attribute(booster, "num_feature") or _attribute(booster, "num_features")
    return count() if callable(count) else _attribute(booster, "n_features_in_") or 0


def _knows_only_codes(booster: Any) -> bool:
    """XGBoost stores its categories from 3.1 on, and not if it was fitted before that or on codes."""
    if not hasattr(booster, "feature_types"):
        return False
    if not hasattr(booster, "get_categories"):
        return True
    return all(values is None for _, values in booster.get_categories(export_to_arrow=True).to_arrow() or ())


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
