"""The booster that an estimator's parameters describe."""

from __future__ import annotations

import ast
import dataclasses
import numbers
from typing import Any

from boostgate.data.messages import warn
from boostgate.data.values import parse_number
from boostgate.errors import ParameterError, suggest
from boostgate.linear.booster import GBLinear
from boostgate.sklearn.lacking import is_same, lacks
from boostgate.sklearn.parameters import BOOSTER_SETTINGS, Settings
from boostgate.support.parameters import check_choice, check_integer, check_number
from boostgate.tree.binning.cuts import MAX_BINS
from boostgate.tree.booster import MAX_LEAVES, GBTree

_BOOSTERS: dict[str, GBTree | GBLinear] = {
    "gbtree": GBTree(),
    "gblinear": GBLinear(),
    "gbdt": GBTree(),
    "gbrt": GBTree(),
    "goss": GBTree(sampling="goss"),
}
_LIMITS = {"max_leaves": MAX_LEAVES, "max_bins": MAX_BINS}
# The peers' words for a value. None is their "no limit", which leaves the setting to the data.
_VALUES: dict[str, dict[Any, Any]] = {
    "max_leaves": {0: None},
    "min_samples_leaf": {0: 1},
    "top_k": {0: None},
    "growth": {"depthwise": "depth", "lossguide": "leaf", "Depthwise": "depth", "Lossguide": "leaf"},
    "sampling": {"bagging": "uniform", "gradient_based": "goss"},
    "updater": {"coord_descent": "sequential"},
}


_HISTOGRAM_METHODS = ("auto", "hist", "approx", "gpu_hist")
_EXACT_METHODS = ("exact", "gpu_exact")
_USUAL_ROWS_IN_BIN = 3  # LightGBM's default. As few rows make no difference here.


def chosen_booster(settings: Settings, n_rows: int, n_features: int) -> GBTree | GBLinear:
    booster = _named(settings)
    given = {name: _value(name, settings.get(name)) for name in sorted(BOOSTER_SETTINGS)}
    if isinstance(booster, GBTree) and str(given["updater"]).startswith("grow_"):  # XGBoost's old tree_method
        given["updater"] = None
    given = {name: value for name, value in given.items() if value is not None}
    for name in given.keys() - {field.name for field in dataclasses.fields(booster)}:
        roles = ("trees", "linear") if isinstance(booster, GBLinear) else ("linear models", "trees")
        raise ParameterError(
            f"{settings.spelling(name)} is for {roles[0]}, and the booster is {roles[1]}. Leave it at None."
        )
    if str(settings.get("device", "cpu")).lower() != "cpu":
        warn(f"{settings.spelling('device')} is {settings.get('device')!r}, but boostgate uses the CPU.")
    booster = dataclasses.replace(booster, **given)
    if isinstance(booster, GBLinear):
        return booster
    changes = _sampling(booster, settings) | _bins(booster, settings, n_rows)
    return dataclasses.replace(booster, **changes, **_constraints(booster, settings, n_features))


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
    if isinstance(value, str) and parse_number(value) is not None:  # as read from a file of settings
        value = parse_number(value)
    if name == "max_depth" and isinstance(value, numbers.Integral) and int(value) <= 0:
        return None
    if name in _LIMITS and isinstance(value, numbers.Integral) and value:  # so large a number means no limit
        return min(int(value), _LIMITS[name])
    return next((ours for theirs, ours in _VALUES.get(name, {}).items() if is_same(value, theirs)), value)


def _parsed(name: str, text: str) -> Any:
    """Constraints written as text, such as "(1,0,-1)" or "[[0, 1], [2]]"."""
    try:
        value = ast.literal_eval(text.strip() or "()")
    except (ValueError, SyntaxError):
        raise ParameterError(f"The {name} constraints are the text {text!r}. Give a list.") from None
    return [value] if isinstance(value, int) else value


def _bins(booster: GBTree, settings: Settings, n_rows: int) -> dict[str, Any]:
    method = check_choice(
        "tree_method", settings.get("tree_method", "hist"), _HISTOGRAM_METHODS + _EXACT_METHODS
    )
    if method in _EXACT_METHODS:  # every value that a feature has gets a bin of its own
        return {"max_bins": MAX_BINS}
    rows_in_bin = check_integer("min_data_in_bin", settings.get("min_data_in_bin", 1), 1)
    if rows_in_bin > _USUAL_ROWS_IN_BIN:  # bins hold about equally many rows
        return {"max_bins": max(2, min(booster.max_bins, n_rows // rows_in_bin))}
    return {}


def _constraints(booster: GBTree, settings: Settings, n_features: int) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    is_lightgbm = settings.dialect.peer == "LightGBM"
    is_peers = settings.spelling("interactions") == "interaction_constraints"
    if booster.interactions and is_peers and not settings.spelling("unlisted"):
        changes["unlisted"] = "unused" if is_lightgbm else "alone"
    if settings.dialect.peer == "XGBoost" and isinstance(booster.monotone, tuple):  # it takes a short list
        changes["monotone"] = booster.monotone + (0,) * (n_features - len(booster.monotone))
    return changes


def _sampling(booster: GBTree, settings: Settings) -> dict[str, Any]:
    """The peers' settings of sampling that have no twin here."""
    changes: dict[str, Any] = {}
    by_level = settings.get("colsample_bylevel", 1)
    if by_level != 1:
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
    return changes


def _is_lightgbm_goss(settings: Settings) -> bool:
    """There the two rates size the sample, and `subsample` does not."""
    has_rates = settings.spelling("top_rate") or settings.spelling("other_rate")
    by_name = (
        is_same(settings.get("booster"), "goss") or settings.spelling("sampling") == "data_sample_strategy"
    )
    return bool(has_rates or by_name)
