"""What a fitted estimator predicts, where its numbers could be mistaken for a regression's.

A risk, a quantile or a ranking score looks like any quantity, and judged by RMSE a useless one may beat a
good one. Each library is asked by duck typing, so that none is imported. The answer has the keys of a
boostgate model's metadata.
"""

from __future__ import annotations

import contextlib
import json
import re
from typing import Any

import numpy as np

_RISK = {"default_metric": "concordance", "prediction_kind": "rank_score"}
_TIME = {"default_metric": "concordance", "prediction_kind": "value"}
_RANKING = {"task_kind": "ranking"}
# By the objective's name in XGBoost, LightGBM or CatBoost, in lower case.
_PURPOSES = {
    **dict.fromkeys(("survival:cox", "cox"), _RISK),
    **dict.fromkeys(("survival:aft", "survivalaft"), _TIME),
    **dict.fromkeys(("rank:pairwise", "rank:ndcg", "rank:map", "lambdarank", "rank_xendcg"), _RANKING),
    **dict.fromkeys(
        ("yetirank", "yetirankpairwise", "pairlogit", "pairlogitpairwise", "lambdamart"), _RANKING
    ),
}
_LIGHTGBM_ALPHA = 0.9  # its default


def purpose_of(estimator: Any, booster: Any) -> dict[str, Any]:
    """Empty for a classifier, a plain regressor, and whatever doesn't say. `booster` is its inner model."""
    with contextlib.suppress(Exception):  # properties of estimators raise all sorts
        if hasattr(getattr(estimator, "model_", None), "core"):
            return _of_ours(estimator.model_.core.metadata())
        if hasattr(booster, "save_config"):
            objective = json.loads(booster.save_config())["learner"]["objective"]
            levels = objective.get("quantile_loss_param", {}).get("quantile_alpha")
            return _of_quantiles(levels) if levels else _PURPOSES.get(objective["name"], {})
        if hasattr(booster, "pandas_categorical"):
            name, level = booster.params["objective"], booster.params.get("alpha", _LIGHTGBM_ALPHA)
            return _of_quantiles(level) if name == "quantile" else _PURPOSES.get(name, {})
        if hasattr(booster, "tree_count_"):
            return _of_catboost(booster.get_all_params()["loss_function"])
        return _of_scikit_learn(estimator)
    return {}


def _of_ours(metadata: dict[str, Any]) -> dict[str, Any]:
    columns = {role: name for role, name in metadata["columns"].items() if role in ("entity", "group")}
    found = {"columns": columns} if columns else {}
    metric = metadata["default_metric"]
    if metric == "concordance" or metric.startswith("pinball"):
        return found | {"default_metric": metric, "prediction_kind": metadata["prediction_kind"]}
    return found | (_RANKING if metadata["task_kind"] == "ranking" else {})


def _of_catboost(loss: str) -> dict[str, Any]:
    name, _, settings = loss.lower().partition(":")
    if name in ("quantile", "multiquantile"):
        levels = re.search(r"alpha=([^;]+)", settings)
        return _of_quantiles(levels[1] if levels else 0.5)
    return _PURPOSES.get(name, {})


def _of_scikit_learn(estimator: Any) -> dict[str, Any]:
    if any(kind.__name__ == "SurvivalAnalysisMixin" for kind in type(estimator).__mro__):  # scikit-survival
        return _RISK if getattr(estimator, "_predict_risk_score", True) else _TIME
    settings = estimator.get_params(deep=False)
    if settings.get("loss") == "quantile" or type(estimator).__name__ == "QuantileRegressor":
        return _of_quantiles(settings.get("quantile") or settings["alpha"])
    return {}


def _of_quantiles(levels: Any) -> dict[str, Any]:
    """XGBoost keeps them as text, in single precision."""
    numbers = re.findall(r"[\d.]+(?:[eE]-?\d+)?", levels) if isinstance(levels, str) else np.ravel(levels)
    return {"default_metric": "pinball@" + ",".join(repr(round(float(each), 6)) for each in numbers)}
