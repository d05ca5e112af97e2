"""The peers' features that we lack. A parameter of one is accepted only where it would change nothing."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from boostgate.errors import ParameterError


class Lacking(NamedTuple):
    """A feature that we lack, and the values of its parameter that don't ask for it."""

    names: str
    harmless: tuple[Any, ...]
    hint: str


_CATEGORIES = "Category splits are restrained by category_smoothing and category_penalty."
_RANKING = "LambdaRank has one setting of its pairs, lambdarank_truncation_level."
_LACKING = (
    Lacking("linear_tree linear_trees", (False,), "Leaves are constants; booster='gblinear' is linear."),
    Lacking("extra_trees extra_tree", (False,), "split_noise randomises the choice of splits."),
    Lacking("num_parallel_tree", (1,), "A round grows one tree for each output."),
    Lacking("multi_strategy", ("one_output_per_tree",), "A round grows one tree for each output."),
    Lacking("tree_method", ("auto", "hist", "approx", "gpu_hist"), "Raise max_bin for finer splits."),
    Lacking("process_type", ("default",), "Trees are never refreshed; init_model adds new ones."),
    Lacking("max_delta_step max_tree_output max_leaf_output", (0,), "reg_lambda restrains leaf values."),
    Lacking("poisson_max_delta_step", (0.7,), "The Poisson objective bounds its steps by itself."),
    Lacking("missing", (math.nan,), "Replace that value by NaN in X."),
    Lacking("use_missing", (True,), "Fill the gaps in X."),
    Lacking("zero_as_missing", (False,), "Replace 0 by NaN in X."),
    Lacking("min_data_in_bin", (1, 3), "Lower max_bin for coarser bins."),
    Lacking("max_bin_by_feature forcedbins_filename", (), "Round those columns, or set max_bin."),
    Lacking("cat_l2", (10,), _CATEGORIES),
    Lacking("min_data_per_group", (100,), _CATEGORIES),
    Lacking("max_cat_threshold", (32, 64), _CATEGORIES),
    Lacking("max_cat_to_onehot", (4,), _CATEGORIES),
    Lacking("pos_bagging_fraction pos_bagging pos_sub_row pos_subsample", (1,), "Use class_weight."),
    Lacking("neg_bagging_fraction neg_bagging neg_sub_row neg_subsample", (1,), "Use class_weight."),
    Lacking("bagging_by_query", (False,), "subsample draws rows."),
    Lacking("feature_weights feature_contri feature_contrib feature_penalty fc fp", (), "Drop weak columns."),
    Lacking("cegb_penalty_split", (0,), "min_split_gain prices a split."),
    Lacking("cegb_penalty_feature_lazy cegb_penalty_feature_coupled", (), "Drop the costly columns."),
    Lacking(
        "forcedsplits_filename forced_splits_filename forced_splits_file forced_splits fs",
        (),
        "Fit a model for each part.",
    ),
    Lacking(
        "monotone_constraints_method monotone_constraining_method mc_method",
        ("basic",),
        "The constraints hold without it.",
    ),
    Lacking(
        "monotone_penalty monotone_splits_penalty mc_penalty ms_penalty",
        (0,),
        "The constraints hold without it.",
    ),
    Lacking("use_quantized_grad", (False,), "Gradients are always summed as integers, at full precision."),
    Lacking("reg_sqrt", (False,), "Use scikit-learn's TransformedTargetRegressor."),
    Lacking("sigmoid", (1,), "Scale learning_rate instead."),
    Lacking("multi_error_top_k", (1,), "Give a function as eval_metric."),
    Lacking("auc_mu_weights", (), "Give a function as eval_metric."),
    Lacking("lambdarank_pair_method", ("topk",), _RANKING),
    Lacking("lambdarank_norm lambdarank_normalization lambdarank_score_normalization", (True,), _RANKING),
    Lacking("lambdarank_unbiased lambdarank_position_bias_regularization", (0,), "Weight rows by position."),
    Lacking("ndcg_exp_gain", (True,), "A grade's gain is 2**grade - 1: give log2(1 + gain) as the grade."),
    Lacking("num_machines num_machine", (1,), "boostgate.dask.train uses several machines."),
    Lacking("task", ("train",), "Call the estimator's methods."),
)
LACKING = {name: entry for entry in _LACKING for name in entry.names.split()}


def refuse_lacking(name: str, value: Any) -> None:
    entry = LACKING[name]
    if value is None or (isinstance(value, str | list | tuple) and not value):
        return
    if not any(is_same(value, harmless) for harmless in entry.harmless):
        raise lacks(name, value, entry.hint)


def lacks(name: str, value: Any, hint: str) -> ParameterError:
    return ParameterError(f"boostgate lacks {name}={value!r}, which would change the model. {hint}")


def is_same(first: Any, second: Any) -> bool:
    """Equality that takes NaN for NaN, and never gives an array."""
    if np.isscalar(first) and np.isscalar(second):
        return bool(first == second or (first != first and second != second))
    return first is second
