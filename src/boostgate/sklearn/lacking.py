"""The peers' features that we lack. A parameter of one is accepted only where it would change nothing."""

from __future__ import annotations

from collections.abc import Set
from typing import Any, NamedTuple

import numpy as np

from boostgate.errors import ParameterError


class Lacking(NamedTuple):
    """A feature that we lack.

    Attributes:
        names: Its parameter, with the aliases.
        harmless: The values that don't ask for it.
        acts_on: It changes a fit only if that has one of these traits: see `refuse_lacking`. None: any fit.
    """

    names: str
    harmless: tuple[Any, ...]
    hint: str
    acts_on: str | None = None


_CATEGORIES = "Category splits are restrained by category_smoothing and category_penalty."
_MONOTONE = "The constraints hold without it."
_ONE_TREE = "A round grows one tree for each output."
_RANKING = "LambdaRank has one setting of its pairs, lambdarank_truncation_level."
_LACKING = (
    Lacking("linear_tree linear_trees", (False,), "Leaves are constants; booster='gblinear' is linear."),
    Lacking("extra_trees extra_tree", (False,), "split_noise randomises the choice of splits."),
    Lacking("num_parallel_tree", (1,), _ONE_TREE),
    Lacking("multi_strategy", ("one_output_per_tree",), _ONE_TREE, "outputs"),
    Lacking("process_type", ("default",), "Trees are never refreshed; init_model adds new ones."),
    Lacking("poisson_max_delta_step", (0.7,), "The Poisson objective bounds its steps by itself.", "poisson"),
    Lacking("use_missing", (True,), "Fill the gaps in X."),
    Lacking("max_bin_by_feature forcedbins_filename", (), "Round those columns, or set max_bin."),
    Lacking("cat_l2", (10,), _CATEGORIES, "categories"),
    Lacking("min_data_per_group", (100,), _CATEGORIES, "categories"),
    Lacking("max_cat_threshold", (32, 64), _CATEGORIES, "categories"),
    Lacking("max_cat_to_onehot", (4,), _CATEGORIES, "categories"),
    Lacking(
        "pos_bagging_fraction pos_bagging pos_sub_row pos_subsample", (1,), "Use class_weight.", "bagging"
    ),
    Lacking(
        "neg_bagging_fraction neg_bagging neg_sub_row neg_subsample", (1,), "Use class_weight.", "bagging"
    ),
    Lacking("bagging_by_query", (False,), "subsample draws rows.", "bagging"),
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
        _MONOTONE,
        "monotone",
    ),
    Lacking("monotone_penalty monotone_splits_penalty mc_penalty ms_penalty", (0,), _MONOTONE, "monotone"),
    Lacking("reg_sqrt", (False,), "Use scikit-learn's TransformedTargetRegressor.", "regression"),
    Lacking("sigmoid", (1,), "Scale learning_rate instead.", "logistic ranking"),
    Lacking("auc_mu_weights", (), "Give a function as eval_metric."),
    Lacking("lambdarank_pair_method", ("topk",), _RANKING, "ranking"),
    Lacking(
        "lambdarank_norm lambdarank_normalization lambdarank_score_normalization",
        (True,),
        _RANKING,
        "ranking",
    ),
    Lacking(
        "lambdarank_unbiased lambdarank_position_bias_regularization",
        (0,),
        "Weight rows by position.",
        "ranking",
    ),
    Lacking("num_machines num_machine", (1,), "boostgate.dask.train uses several machines."),
    Lacking("task", ("train",), "Call the estimator's methods."),
)
LACKING = {name: entry for entry in _LACKING for name in entry.names.split()}


def refuse_lacking(name: str, value: Any, traits: Set[str]) -> None:
    """`traits` are the fit's objective and task, and whether it has "categories", "monotone" constraints,
    "bagging" or several "outputs"."""
    entry = LACKING[name]
    if isinstance(value, str | list | tuple) and not value:
        return
    if entry.acts_on is not None and traits.isdisjoint(entry.acts_on.split()):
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
