"""The settings of boosted trees."""

from __future__ import annotations

import dataclasses
import functools
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from boostgate.errors import ParameterError
from boostgate.learning import DataShape, Ensemble, Learner, Problem
from boostgate.objectives.base import Objective
from boostgate.support.parameters import check_choice, check_integer, check_number, checked_keywords
from boostgate.tree import defaults
from boostgate.tree.binning.cuts import MAX_BINS
from boostgate.tree.forest import Forest
from boostgate.tree.learner import TreeLearner
from boostgate.tree.settings import tree_settings

MAX_LEAVES = 32_768  # so that two bytes name any node


@checked_keywords
@dataclass(frozen=True, kw_only=True)
class GBTree:
    """Boosted histogram trees. A setting left at None follows the data; `model.booster` has the value chosen.

    Attributes:
        learning_rate: The share of each tree's values that is added.
        rising_rounds: Over so many first rounds, the rate rises from 0.2 to 1.8 times `learning_rate`.
        max_leaves: The most leaves of a tree.
        max_depth: The most splits on a path; None is no limit.
        growth: "leaf" splits the leaf that gains most; "depth" completes each level first.
        min_samples_leaf: The fewest training rows of a leaf.
        min_child_weight: The least sum of hessians of a leaf.
        min_split_gain: What a split must gain.
        max_delta_step: The largest size of a leaf's value, before the learning rate; 0 is no limit.
        l1: The L1 penalty on leaf values.
        l2: The L2 penalty on leaf values.
        smoothing: Draws each node towards its parent's value, with the weight of so many rows.
        max_bins: The most bins of a numeric feature. Up to 255 is fastest.
        subsample: The share of rows that each tree sees.
        sampling: "uniform", or "goss", which favours rows with large gradients and then sets the leaves
            from all rows. Large data gets "goss", unless you give this or `subsample`.
        colsample_tree: The share of features that each tree may use.
        colsample_node: The share of those that each node may use.
        split_noise: Random noise on the gains by which a node's splits compete, in noise gains.
        category_smoothing: Draws each category towards the node's mean, with the weight of so many rows.
        category_penalty: What each category beyond two costs a split, in noise gains.
        monotone: 1, -1 or 0 for each feature: a list, or a dict by name or position.
        interactions: Groups of features; a path stays within one.
        unlisted: What becomes of the features in none of those groups. "together", the default, makes them
            one more group; "alone" lets none interact, as in XGBoost; "unused" drops them, as in LightGBM.
        derived_features: Split also on statistics of categories, parts of dates and words, where they help.
            False takes the columns as they are.
        vector_leaves: With several classes or targets, grow one tree a round with a value for each in every
            leaf, instead of a tree for each. The default from four on, unless you give the trees' size.

    Example:
        ```python
        booster = bg.GBTree(max_leaves=16, monotone={"income": 1})
        model = bg.train(data, booster=booster)
        ```
    """

    kind: ClassVar[str] = Forest.kind
    can_overfit: ClassVar[bool] = True

    learning_rate: float | None = None
    rising_rounds: int | None = None
    max_leaves: int | None = None
    max_depth: int | None = None
    growth: Literal["leaf", "depth"] = "leaf"
    min_samples_leaf: int | None = None
    min_child_weight: float | None = None
    min_split_gain: float = 0.0
    max_delta_step: float = 0.0
    l1: float = 0.0
    l2: float | None = None
    smoothing: float | None = None
    max_bins: int = 255
    subsample: float | None = None
    sampling: Literal["uniform", "goss"] | None = None
    colsample_tree: float = 1.0
    colsample_node: float | None = None
    split_noise: float | None = None
    category_smoothing: float | None = None
    category_penalty: float | None = None
    monotone: Mapping[Any, int] | Sequence[int] | None = None
    interactions: Sequence[Sequence[str | int]] | None = None
    unlisted: Literal["together", "alone", "unused"] | None = None
    derived_features: bool | None = None
    vector_leaves: bool | None = None

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            checked = (
                field.default if value is None else _CHECKS.get(field.name, check_number)(field.name, value)
            )
            object.__setattr__(self, field.name, checked)

    def resolved(self, shape: DataShape, objective: Objective) -> GBTree:
        given = {name: value for name, value in vars(self).items() if value is not None}
        return GBTree(**defaults.choose({"derived_features": True} | given, shape, objective))

    def default_rounds(self, shape: DataShape, objective: Objective, has_eval_set: bool) -> int:
        assert self.learning_rate is not None
        return defaults.default_rounds(self.learning_rate, shape, bool(self.vector_leaves), has_eval_set)

    def new_learner(self, problem: Problem, start: Ensemble | None) -> Learner:
        if start is not None and not isinstance(start, Forest):
            raise ParameterError("init_model is a linear model, which GBTree can't continue. Use GBLinear.")
        features = problem.feature_names, problem.n_categories
        settings = tree_settings(
            vars(self), problem.objective, problem.seed, len(problem.targets), *features, problem.bag_kinds
        )
        return TreeLearner(problem, settings, self.max_bins, start)


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _check_feature(name: str, feature: Any) -> str | int:
    return str(feature) if isinstance(feature, str) else check_integer(f"A feature in {name}", feature, 0)


def _check_monotone(name: str, value: Any) -> Mapping[Any, int] | Sequence[int]:
    def direction(entry: Any) -> int:
        if not isinstance(entry, numbers.Real) or entry not in (-1, 0, 1):
            raise ParameterError(f"{name} holds {entry!r}. Use 1 for rising, -1 for falling and 0 for free.")
        return int(float(entry))

    if isinstance(value, Mapping):
        return {str(_check_feature(name, feature)): direction(entry) for feature, entry in value.items()}
    if not _is_list(value):
        raise ParameterError(f"{name} is {value!r}. Give a list with an entry for each feature, or a dict.")
    return tuple(map(direction, value))


def _check_interactions(name: str, value: Any) -> Sequence[Sequence[str | int]]:
    groups = list(value) if _is_list(value) else [value]
    if not all(map(_is_list, groups)):
        raise ParameterError(f"{name} is {value!r}. Give lists of features, such as [['a', 'b'], ['c']].")
    return tuple(tuple(_check_feature(name, feature) for feature in group) for group in groups)


def _check_flag(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise ParameterError(f"{name} is {value!r}. Give True or False.")
    return bool(value)


_check_share = functools.partial(check_number, positive=True, high=1)
_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "learning_rate": functools.partial(check_number, positive=True),
    "rising_rounds": functools.partial(check_integer, low=0),
    "max_leaves": functools.partial(check_integer, low=2, high=MAX_LEAVES),
    "max_depth": functools.partial(check_integer, low=1),
    "growth": functools.partial(check_choice, choices=("leaf", "depth")),
    "min_samples_leaf": functools.partial(check_integer, low=1, high=2**31),
    "max_bins": functools.partial(check_integer, low=2, high=MAX_BINS),
    "subsample": _check_share,
    "sampling": functools.partial(check_choice, choices=("uniform", "goss")),
    "colsample_tree": _check_share,
    "colsample_node": _check_share,
    "derived_features": _check_flag,
    "vector_leaves": _check_flag,
    "monotone": _check_monotone,
    "interactions": _check_interactions,
    "unlisted": functools.partial(check_choice, choices=("together", "alone", "unused")),
}
