"""What XGBoost, LightGBM, CatBoost and scikit-learn call our settings, objectives and metrics.

This is the one table of those names. The estimators accept them all. The library accepts none, and its errors
look here to say what we call the thing.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

Peer = Literal["LightGBM", "XGBoost"]


class Names(NamedTuple):
    """The names of one thing, with spaces between. One that a single peer knows shows whose script it is."""

    common: str = ""
    lightgbm: str = ""
    xgboost: str = ""

    def all(self) -> list[str]:
        return " ".join(self).split()


# The estimators' parameters, by the name that we read them under.
_PARAMETERS = {
    # the boosters' settings
    "learning_rate": Names("eta", "shrinkage_rate"),
    "max_leaves": Names("max_leaf_nodes", "num_leaves num_leaf max_leaf"),
    "max_depth": Names("depth"),
    "growth": Names(xgboost="grow_policy"),
    "min_samples_leaf": Names(lightgbm="min_child_samples min_data_in_leaf min_data_per_leaf min_data"),
    "min_child_weight": Names(
        lightgbm="min_sum_hessian_in_leaf min_sum_hessian_per_leaf min_sum_hessian min_hessian"
    ),
    "min_split_gain": Names("", "min_gain_to_split", "gamma min_split_loss"),
    "l1": Names("reg_alpha", "lambda_l1 l1_regularization"),
    "l2": Names("reg_lambda lambda l2_regularization l2_leaf_reg", "lambda_l2"),
    "smoothing": Names(lightgbm="path_smooth"),
    "max_delta_step": Names(lightgbm="max_tree_output max_leaf_output"),
    "max_bins": Names("max_bin border_count"),
    "subsample": Names(lightgbm="bagging_fraction bagging sub_row"),
    "sampling": Names("", "data_sample_strategy", "sampling_method"),
    "colsample_tree": Names("colsample_bytree", "feature_fraction sub_feature"),
    "colsample_node": Names("colsample_bynode max_features", "feature_fraction_bynode sub_feature_bynode"),
    "split_noise": Names("random_strength"),
    "category_smoothing": Names(lightgbm="cat_smooth"),
    "monotone": Names("monotone_constraints monotonic_cst", "monotone_constraint mc"),
    "interactions": Names("interaction_constraints interaction_cst"),
    "selector": Names(xgboost="feature_selector"),
    "top_k": Names("topk"),
    # the peers' that decide one of those
    "colsample_bylevel": Names("rsm", xgboost="colsample_bylevel"),
    "subsample_freq": Names(lightgbm="subsample_freq bagging_freq"),
    "top_rate": Names(lightgbm="top_rate"),
    "other_rate": Names(lightgbm="other_rate"),
    "tree_method": Names(xgboost="tree_method"),
    "min_data_in_bin": Names(lightgbm="min_data_in_bin"),
    "missing": Names(xgboost="missing"),
    "zero_as_missing": Names(lightgbm="zero_as_missing"),
    # the objectives' and the metrics' settings
    "fair_c": Names(lightgbm="fair_c"),
    "multi_error_top_k": Names(lightgbm="multi_error_top_k"),
    "ndcg_exp_gain": Names(xgboost="ndcg_exp_gain"),
    "objective": Names("loss loss_function", "objective_type application app"),
    "alpha": Names(),
    "quantiles": Names("quantile", xgboost="quantile_alpha"),
    "delta": Names(xgboost="huber_slope"),
    "power": Names("tweedie_variance_power"),
    "truncation": Names("", "lambdarank_truncation_level", "lambdarank_num_pair_per_sample"),
    "label_gain": Names(lightgbm="label_gain"),
    "distribution": Names(xgboost="aft_loss_distribution"),
    "scale": Names(xgboost="aft_loss_distribution_scale"),
    "base_score": Names(),
    "boost_from_average": Names(),
    "class_weight": Names(),
    "scale_pos_weight": Names(),
    "is_unbalance": Names(lightgbm="unbalance unbalanced_sets"),
    # the fit's
    "booster": Names(lightgbm="boosting_type boosting boost"),
    "n_estimators": Names(
        "n_rounds num_boost_round num_round nrounds max_iter iterations",
        "num_iterations num_iteration num_rounds num_tree num_trees n_iter",
    ),
    "categorical_features": Names(
        "cat_features", "categorical_feature categorical_column cat_feature cat_column"
    ),
    "feature_types": Names(xgboost="feature_types"),
    "early_stopping_rounds": Names("n_iter_no_change od_wait", "early_stopping_round"),
    "early_stopping": Names(),
    "early_stopping_min_delta": Names("tol"),
    "first_metric_only": Names(lightgbm="first_metric_only"),
    "metric": Names(lightgbm="metric metrics metric_types"),
    "eval_at": Names(lightgbm="eval_at ndcg_eval_at ndcg_at map_eval_at map_at"),
    "n_jobs": Names("n_threads nthread thread_count", "nthreads num_thread num_threads"),
    "random_state": Names("seed random_seed"),
    "device": Names("task_type", "device_type"),
}

# Where a script gives one setting under two names, the name that its library heeds and those it ignores.
# Any other two must agree: the libraries differ on `lambda` and `reg_lambda`, and `max_leaves` is ours.
_PREVAILS = {
    "seed": "random_state random_seed",
    "random_seed": "random_state",
    "nthread": "n_jobs",
    "num_threads": "n_jobs nthread",
    "learning_rate": "eta shrinkage_rate",
    "min_split_loss": "gamma",
    "num_iterations": "n_estimators num_boost_round num_round",
    "min_data_in_leaf": "min_child_samples min_data",
    "min_data": "min_child_samples",
    "min_sum_hessian_in_leaf": "min_child_weight min_hessian",
    "min_hessian": "min_child_weight",
    "min_gain_to_split": "min_split_gain",
    "lambda_l1": "reg_alpha",
    "lambda_l2": "reg_lambda lambda",
    "bagging_fraction": "subsample sub_row",
    "sub_row": "subsample",
    "bagging_freq": "subsample_freq",
    "feature_fraction": "colsample_bytree sub_feature",
    "sub_feature": "colsample_bytree",
    "feature_fraction_bynode": "colsample_bynode",
    "early_stopping_round": "early_stopping_rounds",
    "boosting": "boosting_type",
    "device_type": "device",
}

# The keywords of the estimators' `fit`.
_KEYWORDS = {
    "offset": Names("", "init_score", "base_margin"),
    "group": Names("qid group_id"),
    "init_model": Names(xgboost="xgb_model"),
    "eval_set": Names(),
    "X_val": Names(lightgbm="eval_X"),
    "y_val": Names(lightgbm="eval_y"),
    "sample_weight_val": Names(),
    "eval_sample_weight": Names(xgboost="sample_weight_eval_set"),
    "eval_offset": Names("", "eval_init_score", "base_margin_eval_set"),
    "eval_group": Names("eval_qid"),
    "eval_class_weight": Names(lightgbm="eval_class_weight"),
    "eval_names": Names(lightgbm="eval_names"),
    "eval_metric": Names(),
    "eval_at": Names(lightgbm="eval_at"),
    "early_stopping_rounds": Names(),
    "callbacks": Names(),
    "categorical_features": Names("cat_features", "categorical_feature"),
    "feature_name": Names(lightgbm="feature_name"),
    "feature_weights": Names(),
    "verbose": Names(),
}

# How the peers compute, log or read a file, and settings of features that stay off.
_NO_EFFECT = Names(
    common="""
    verbosity silent logging_level metric_period allow_writing_files train_dir num_class num_classes
    rate_drop skip_drop seed_per_iteration verbose_eval
    """,
    lightgbm="""
    metric_freq output_freq is_provide_training_metric training_metric is_training_metric train_metric
    deterministic force_col_wise force_row_wise histogram_pool_size hist_pool_size
    subsample_for_bin bin_construct_sample_cnt feature_pre_filter two_round two_round_loading
    use_two_round_loading is_enable_sparse is_sparse enable_sparse sparse enable_bundle is_enable_bundle
    bundle precise_float_parser save_binary is_save_binary is_save_binary_file saved_feature_importance_type
    tree_learner tree_learner_type tree_type tree pre_partition is_pre_partition time_out
    num_gpu gpu_device_id gpu_device_id_list gpu_platform_id gpu_use_dp
    bagging_seed bagging_fraction_seed feature_fraction_seed data_random_seed data_seed drop_seed extra_seed
    objective_seed drop_rate max_drop uniform_drop xgboost_dart_mode
    linear_lambda cegb_tradeoff refit_decay_rate
    use_quantized_grad num_grad_quant_bins quant_train_renew_leaf stochastic_rounding
    pred_early_stop pred_early_stop_freq pred_early_stop_margin predict_disable_shape_check
    """,
    xgboost="""
    disable_default_eval_metric validate_parameters enable_categorical use_label_encoder max_cached_hist_node
    predictor gpu_id n_gpus one_drop sample_type normalize_type lambdarank_bias_norm
    sketch_eps refresh_leaf single_precision_histogram deterministic_histogram
    """,
)

# By the nearest objective of ours.
_OBJECTIVES = {
    "squared": Names(
        "l2 mse mean_squared_error rmse root_mean_squared_error squared_error",
        "regression regression_l2 l2_root",
        "reg:squarederror reg:linear",
    ),
    "absolute": Names("l1 mae mean_absolute_error absolute_error", "regression_l1", "reg:absoluteerror"),
    "pseudo_huber": Names("huber", xgboost="reg:pseudohubererror"),
    "poisson": Names(xgboost="count:poisson"),
    "gamma": Names(xgboost="reg:gamma"),
    "tweedie": Names(xgboost="reg:tweedie"),
    "quantile": Names("pinball", xgboost="reg:quantileerror"),
    "logistic": Names(
        "logloss log_loss crossentropy", "binary cross_entropy xentropy", "binary:logistic reg:logistic"
    ),
    "hinge": Names(xgboost="binary:hinge"),
    "softmax": Names("", "multiclass", "multi:softprob multi:softmax"),
    "lambdarank": Names("yetirank", "rank_xendcg", "rank:ndcg rank:pairwise rank:map"),
    "cox": Names(xgboost="survival:cox"),
    "aft": Names("survivalaft", xgboost="survival:aft"),
}

# The nearest metric of ours, then names for one and the same number. LightGBM reports it under the first.
_METRICS = [
    ("rmse", "l2 mse mean_squared_error regression regression_l2"),
    ("rmse", "rmse l2_root root_mean_squared_error"),
    ("mae", "l1 mae mean_absolute_error regression_l1"),
    ("mape", "mape mean_absolute_percentage_error"),
    ("logloss", "binary_logloss logloss binary log_loss"),
    ("logloss", "cross_entropy xentropy"),
    ("mlogloss", "multi_logloss mlogloss multiclass softmax"),
    ("accuracy", "binary_error error"),
    ("multiclass_accuracy", "multi_error merror"),
    ("auc", "auc roc_auc auroc"),
    ("average_precision", "average_precision prauc pr_auc aucpr"),  # but XGBoost interpolates its aucpr
    ("brier", "brier brierscore brier_score brier_score_loss"),
    ("calibration_error", "calibration_error ece"),
    ("pinball", "quantile pinball"),
    ("poisson_deviance", "poisson"),
    ("poisson_deviance", "poisson-nloglik"),
    ("gamma_deviance", "gamma gamma-nloglik"),
    ("gamma_deviance", "gamma_deviance gamma-deviance"),
    ("tweedie_deviance", "tweedie tweedie-nloglik"),
    ("concordance", "concordance c_index c-index cindex"),
    ("concordance", "cox-nloglik"),
    ("concordance", "aft-nloglik"),
    ("ndcg@10", "ndcg lambdarank"),
    ("map@10", "map mean_average_precision"),
]

# Where the library's name is not the estimators', and the arguments of the peers' `train` and datasets.
_IN_THE_LIBRARY = {
    "n_rounds": "n_estimators",
    "n_threads": "n_jobs",
    "seed": "random_state",
    "booster": "params",
    "eval_sets": "eval_set evals valid_sets",
    "evaluator": "early_stopping_rounds eval_metric metric feval",
    "categorical": "categorical_features enable_categorical",
    "weight": "sample_weight scale_pos_weight",
    "y": "label",
    "l1": "alpha",
    "subsample": "subsample_freq",
    "sampling": "top_rate other_rate",
    "colsample_node": "colsample_bylevel",
    "category_penalty": "cat_l2 min_data_per_group max_cat_threshold",
}

# Where our name for the most usual meaning would mislead.
ADVICE = {
    "alpha": "That is 'l1' of a booster, 'quantiles' of the quantile objective, or 'delta' of pseudo_huber.",
    "scale_pos_weight": "Give the positive rows that weight, as BoostgateClassifier and --class-weight do.",
    "bagging_freq": "'subsample' draws new rows in every round without it.",
    "subsample_freq": "'subsample' draws new rows in every round without it.",
    "enable_categorical": "Columns of text or of a category type are categories without it.",
}


def _meanings(table: dict[str, Names]) -> dict[str, str]:
    return {name: meaning for meaning, names in table.items() for name in (meaning, *names.all())}


def _owners(*entries: Names) -> dict[str, Peer]:
    owners: dict[str, Peer] = {}
    for names in entries:
        owners.update(dict.fromkeys(names.lightgbm.split(), "LightGBM"))
        owners.update(dict.fromkeys(names.xgboost.split(), "XGBoost"))
    return owners


def _library_names() -> dict[str, str]:
    renamed = {theirs: ours for ours, names in _IN_THE_LIBRARY.items() for theirs in names.split()}
    found = {name: renamed.get(meaning, meaning) for name, meaning in (MEANING | FIT_KEYWORDS).items()}
    return {theirs: ours for theirs, ours in (found | renamed).items() if theirs != ours}


MEANING = _meanings(_PARAMETERS)
FIT_KEYWORDS = _meanings(_KEYWORDS)
PREVAILS = frozenset((first, other) for first, others in _PREVAILS.items() for other in others.split())
NO_EFFECT = frozenset(_NO_EFFECT.all())
OUR_NAME = _library_names()
OUR_OBJECTIVE = _meanings(_OBJECTIVES)
OUR_METRIC = {name: ours for ours, names in _METRICS for name in names.split()}
METRIC_SYNONYMS = {name: names.split() for _, names in _METRICS for name in names.split()}

# The one peer that knows a name.
PEER_OF_PARAMETER = _owners(*_PARAMETERS.values(), *_KEYWORDS.values(), _NO_EFFECT)
PEER_OF_OBJECTIVE = _owners(*_OBJECTIVES.values())
