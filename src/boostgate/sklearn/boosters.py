"""The booster that an estimator's parameters describe."""

from __future__ import annotations

import ast
import dataclasses
import numbers
from typing import Any

from boostgate.data.messages import warn
from boostgate.errors import ParameterError, suggest
from boostgate.linear.booster import GBLinear
from boostgate.sklearn.lacking import is_same, lacks
from boostgate.sklearn.parameters import BOOSTER_SETTINGS, Settings
from boostgate.support.parameters import check_number
from boostgate.tree.booster import GBTree

_BOOSTERS: dict[str, GBTree | GBLinear] = {
    "gbtree": GBTree(),
    "gblinear": GBLinear(),
    "gbdt": GBTree(),
    "gbrt": GBTree(),
    "goss": GBTree(sampling="goss"),
}
# The peers' words for a value. None is their "no limit", which leaves the setting to the data.
_VALUES: dict[str, dict[Any, Any]] = {
    "max_leaves": {0: None},
    "min_samples_leaf": {0: 1},
    "top_k": {0: None},
    "growth": {"depthwise": "depth", "lossguide": "leaf", "Depthwise": "depth", "Lossguide": "leaf"},
    "sampling": {"bagging": "uniform", "gradient_based": "goss"},
    "updater": {"coord_descent": "sequential"},
}


def chosen_booster(settings: Settings) -> GBTree | GBLinear:
    booster = _named(settings)
    given = {name: _value(name, settings.get(name)) for name in sorted(BOOSTER_SETTINGS)}
    given = {name: value for name, value in given.items() if value is not None}
    for name in given.keys() - {field.name for field in dataclasses.fields(booster)}:
        roles = ("trees", "linear") if isinstance(booster, GBLinear) else ("linear models", "trees")
        raise ParameterError(
            f"{settings.spelling(name)} is for {roles[0]}, and the booster is {roles[1]}. Leave it at None."
        )
    if str(settings.get("device", "cpu")).lower() != "cpu":
        warn(f"{settings.spelling('device')} is {settings.get('device')!r}, but boostgate uses the CPU.")
    booster = dataclasses.replace(booster, **given)
    return _with_sampling(booster, settings) if isinstance(booster, GBTree) else booster


def _named(settings: Settings) -> GBTree | GBLinear:
    booster, name = settings.get("booster", "gbtree"), settings.spelling("booster")
    if isinstance(booster, GBTree | GBLinear):
        return booster
    if booster in ("dart", "rf", "random_forest"):
        raise ParameterError(f"{name} is {booster!r}, which boostgate lacks. Leave it out for boosted trees.")
    if not isinstance(booster, str) or booster not in _BOOSTERS:
        raise ParameterError(f"{name} is {booster!r}. {suggest(booster, _BOOSTERS)}")
    return _BOOSTERS[booster]


def _value(name: str, value: Any) -> Any:
    if name in ("monotone", "interactions"):
        value = _parsed(name, value) if isinstance(value, str) else value
        return None if value is None or (hasattr(value, "__len__") and not len(value)) else value
    if name == "max_depth" and isinstance(value, numbers.Integral) and int(value) <= 0:
        return None
    return next((ours for theirs, ours in _VALUES.get(name, {}).items() if is_same(value, theirs)), value)


def _parsed(name: str, text: str) -> Any:
    """Constraints written as text, such as "(1,0,-1)" or "[[0, 1], [2]]"."""
    try:
        value = ast.literal_eval(text.strip() or "()")
    except (ValueError, SyntaxError):
        raise ParameterError(f"The {name} constraints are the text {text!r}. Give a list.") from None
    return [value] if isinstance(value, int) else value


def _with_sampling(booster: GBTree, settings: Settings) -> GBTree:
    """Apply the peers' settings of sampling that have no twin here."""
    changes: dict[str, Any] = {}
    if (by_level := settings.get("colsample_bylevel", 1)) != 1:
        share = check_number("colsample_bylevel", by_level, positive=True, high=1)
        changes["colsample_node"] = share * (booster.colsample_node or 1)
    if booster.sampling != "goss":
        if settings.get("subsample_freq") == 0:  # LightGBM's way to turn sampling off
            changes["subsample"] = 1.0
    elif _is_lightgbm_goss(settings):
        top, other = settings.get("top_rate", 0.2), settings.get("other_rate", 0.1)
        if abs(top - 2 * other) > 1e-9:
            raise lacks(
                "top_rate", top, "Large gradients are two thirds of the sample: make it 2 * other_rate."
            )
        changes["subsample"] = min(1.0, top + other)
    return dataclasses.replace(booster, **changes)


def _is_lightgbm_goss(settings: Settings) -> bool:
    """There the two rates size the sample, and `subsample` does not."""
    has_rates = settings.spelling("top_rate") or settings.spelling("other_rate")
    by_name = (
        is_same(settings.get("booster"), "goss") or settings.spelling("sampling") == "data_sample_strategy"
    )
    return bool(has_rates or by_name)
