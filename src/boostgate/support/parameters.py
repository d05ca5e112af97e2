"""Checks of users' settings, with our name for a setting that XGBoost or LightGBM calls otherwise."""

from __future__ import annotations

import functools
import inspect
import math
import numbers
from collections.abc import Collection, Iterable
from typing import Any, TypeVar

from boostgate.errors import ParameterError, suggest

_Checked = TypeVar("_Checked")

_PEER_NAMES = {
    "learning_rate": "eta shrinkage_rate",
    "max_leaves": "num_leaves max_leaf_nodes",
    "max_depth": "depth",
    "growth": "grow_policy",
    "min_samples_leaf": "min_data_in_leaf min_child_samples min_data",
    "min_child_weight": "min_sum_hessian_in_leaf min_hessian",
    "min_split_gain": "gamma min_split_loss min_gain_to_split",
    "l1": "alpha reg_alpha lambda_l1",
    "l2": "lambda reg_lambda lambda_l2 l2_leaf_reg l2_regularization",
    "max_bins": "max_bin border_count",
    "subsample": "bagging_fraction bagging_freq subsample_freq",
    "sampling": "sampling_method data_sample_strategy top_rate other_rate",
    "colsample_tree": "colsample_bytree feature_fraction",
    "colsample_node": "colsample_bynode colsample_bylevel feature_fraction_bynode max_features",
    "monotone": "monotone_constraints monotonic_cst",
    "interactions": "interaction_constraints interaction_cst",
    "smoothing": "path_smooth",
    "category_smoothing": "cat_smooth",
    "category_penalty": "cat_l2 min_data_per_group max_cat_threshold",
    "selector": "feature_selector",
    "quantiles": "quantile_alpha",
    "delta": "huber_slope",
    "power": "tweedie_variance_power",
    "truncation": "lambdarank_truncation_level",
    "n_rounds": "num_boost_round num_iterations num_round n_estimators iterations",
    "n_threads": "nthread num_threads n_jobs thread_count",
    "seed": "random_state random_seed",
    "eval_sets": "evals valid_sets eval_set",
    "evaluator": "early_stopping_rounds early_stopping_round eval_metric metric feval",
    "init_model": "xgb_model",
    "booster": "boosting boosting_type params",
    "categorical": "categorical_feature cat_features enable_categorical",
    "weight": "sample_weight scale_pos_weight",
    "offset": "base_margin init_score",
    "group": "qid",
    "y": "label",
}
# Where our name for the most usual meaning would mislead.
ADVICE = {
    "alpha": "That is 'l1' of a booster, 'quantiles' of the quantile objective, or 'delta' of pseudo_huber.",
    "scale_pos_weight": "Give the positive rows that weight, as BoostgateClassifier and --class-weight do.",
    "bagging_freq": "'subsample' draws new rows in every round without it.",
    "subsample_freq": "'subsample' draws new rows in every round without it.",
    "enable_categorical": "Columns of text or of a category type are categories without it.",
}
OUR_NAME = {theirs: ours for ours, names in _PEER_NAMES.items() for theirs in names.split()}


def refuse_unknown(names: Iterable[str], known: Collection[str], owner: str) -> None:
    for name in names:
        if name in known:
            continue
        ours = OUR_NAME.get(name)
        if name in ADVICE:
            cure = ADVICE[name]
        elif ours is None:
            cure = suggest(name, known, limit=24)
        else:
            cure = f"boostgate calls it {ours!r}{'' if ours in known else ', and takes it elsewhere'}."
        raise ParameterError(f"{owner} has no parameter {name!r}. {cure}")


def checked_keywords(target: _Checked) -> _Checked:
    """Make an unknown keyword of a function or class a ParameterError. It goes above `@dataclass`."""
    decorated: Any = target
    function = decorated.__init__ if isinstance(target, type) else decorated
    known = [name for name in inspect.signature(function).parameters if name != "self"]

    @functools.wraps(function)
    def checked(*args: Any, **keywords: Any) -> Any:
        refuse_unknown(keywords, known, decorated.__name__)
        return function(*args, **keywords)

    if isinstance(target, type):
        decorated.__init__ = checked
        return target
    return checked  # type: ignore[return-value]


def check_integer(name: str, value: Any, low: int, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ParameterError(f"{name} is {value!r}. Give an integer {span}.")
    return int(value)


def check_number(name: str, value: Any, *, positive: bool = False, high: float = math.inf) -> float:
    """A finite number from 0 (above 0, if `positive`) to `high`."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
    if not is_number or not 0 <= value <= high or (positive and value == 0):
        span = ("above 0" if positive else "of at least 0") + (f" and at most {high}" * (high < math.inf))
        raise ParameterError(f"{name} is {value!r}. Give a finite number {span}.")
    return float(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ParameterError(f"{name} is {value!r}. {suggest(value, choices)}")
    return value
