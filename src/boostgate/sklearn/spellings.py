"""What XGBoost, LightGBM, CatBoost and scikit-learn call a setting, and what becomes of those that we lack.

Each of their parameters is ours under another name, or can't change the model, or is one that we lack and so
accept only at the value that turns it off. docs/migrating.md has the table.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from boostgate.errors import ParameterError

_ALIASES = {
    # the boosters' settings
    "learning_rate": "eta shrinkage_rate",
    "max_leaves": "num_leaves num_leaf max_leaf max_leaf_nodes",
    "max_depth": "depth",
    "growth": "grow_policy",
    "min_samples_leaf": "min_child_samples min_data_in_leaf min_data_per_leaf min_data",
    "min_child_weight": "min_sum_hessian_in_leaf min_sum_hessian_per_leaf min_sum_hessian min_hessian",
    "min_split_gain": "gamma min_split_loss min_gain_to_split",
    "l1": "reg_alpha lambda_l1 l1_regularization",
    "l2": "reg_lambda lambda lambda_l2 l2_regularization l2_leaf_reg",
    "smoothing": "path_smooth",
    "max_bins": "max_bin border_count",
    "subsample": "bagging_fraction bagging sub_row",
    "sampling": "sampling_method data_sample_strategy",
    "colsample_tree": "colsample_bytree feature_fraction sub_feature",
    "colsample_node": "colsample_bynode feature_fraction_bynode sub_feature_bynode max_features",
    "split_noise": "random_strength",
    "category_smoothing": "cat_smooth",
    "monotone": "monotone_constraints monotone_constraint monotonic_cst mc",
    "interactions": "interaction_constraints interaction_cst",
    "selector": "feature_selector",
    "top_k": "topk",
    # the peers' that decide one of those
    "colsample_bylevel": "rsm",
    "subsample_freq": "bagging_freq",
    "top_rate": "",
    "other_rate": "",
    # the objectives' settings
    "objective": "objective_type application app loss loss_function",
    "alpha": "",
    "quantiles": "quantile_alpha quantile",
    "delta": "huber_slope",
    "power": "tweedie_variance_power",
    "truncation": "lambdarank_truncation_level lambdarank_num_pair_per_sample",
    "label_gain": "",
    "distribution": "aft_loss_distribution",
    "scale": "aft_loss_distribution_scale",
    "base_score": "",
    "boost_from_average": "",
    "class_weight": "",
    "scale_pos_weight": "",
    "is_unbalance": "unbalance unbalanced_sets",
    # the fit's
    "booster": "boosting_type boosting boost",
    "n_estimators": "n_rounds num_boost_round num_iterations num_iteration num_round num_rounds nrounds "
    "num_tree num_trees n_iter max_iter iterations",
    "categorical_features": "categorical_feature categorical_column cat_feature cat_features cat_column",
    "feature_types": "",
    "early_stopping_rounds": "early_stopping_round n_iter_no_change od_wait",
    "early_stopping": "",
    "early_stopping_min_delta": "tol",
    "first_metric_only": "",
    "metric": "metrics metric_types",
    "eval_at": "ndcg_eval_at ndcg_at map_eval_at map_at",
    "n_jobs": "n_threads nthread nthreads num_thread num_threads thread_count",
    "random_state": "seed random_seed",
    "device": "device_type task_type",
}
MEANING = {name: ours for ours, theirs in _ALIASES.items() for name in (ours, *theirs.split())}

# How the peers compute, log or read a file, and settings of features that stay off.
NO_EFFECT = frozenset(
    """
    verbosity silent logging_level metric_freq output_freq metric_period allow_writing_files train_dir
    is_provide_training_metric training_metric is_training_metric train_metric disable_default_eval_metric
    validate_parameters enable_categorical use_label_encoder num_class num_classes
    deterministic force_col_wise force_row_wise histogram_pool_size hist_pool_size max_cached_hist_node
    subsample_for_bin bin_construct_sample_cnt feature_pre_filter two_round two_round_loading
    use_two_round_loading is_enable_sparse is_sparse enable_sparse sparse enable_bundle is_enable_bundle
    bundle precise_float_parser save_binary is_save_binary is_save_binary_file saved_feature_importance_type
    tree_learner tree_learner_type tree_type tree pre_partition is_pre_partition time_out
    predictor gpu_id n_gpus num_gpu gpu_device_id gpu_device_id_list gpu_platform_id gpu_use_dp
    bagging_seed bagging_fraction_seed feature_fraction_seed data_random_seed data_seed drop_seed extra_seed
    objective_seed seed_per_iteration
    drop_rate rate_drop max_drop skip_drop one_drop uniform_drop xgboost_dart_mode sample_type normalize_type
    linear_lambda fair_c cegb_tradeoff refit_decay_rate lambdarank_bias_norm
    num_grad_quant_bins quant_train_renew_leaf stochastic_rounding
    pred_early_stop pred_early_stop_freq pred_early_stop_margin predict_disable_shape_check
    """.split()  # noqa: SIM905
)


class Lacking(NamedTuple):
    """A feature that we lack, and the values of its parameter that don't ask for it."""

    names: str
    harmless: tuple[Any, ...]
    cure: str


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
        raise lacks(name, value, entry.cure)


def lacks(name: str, value: Any, cure: str) -> ParameterError:
    return ParameterError(f"boostgate lacks {name}={value!r}, which would change the model. {cure}")


def is_same(first: Any, second: Any) -> bool:
    """Equality that takes NaN for NaN, and never gives an array."""
    if np.isscalar(first) and np.isscalar(second):
        return bool(first == second or (first != first and second != second))
    return first is second
