"""The estimators' parameters, under the names that XGBoost's and LightGBM's estimators have."""

from __future__ import annotations

import dataclasses
import functools
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from sklearn.utils import check_random_state

from boostgate.errors import ParameterError, suggest
from boostgate.evaluation.evaluator import EarlyStoppingConfig, Evaluator
from boostgate.linear.booster import GBLinear
from boostgate.objectives.base import Objective
from boostgate.runtime.threads import available_cores
from boostgate.support.parameters import OUR_NAME
from boostgate.tree.booster import GBTree

_BOOSTERS: dict[str, Any] = {"gbtree": GBTree, "gblinear": GBLinear}
_NOT_NEEDED = (
    "enable_categorical",
    "tree_method",
    "subsample_freq",
    "bagging_freq",
    "num_class",
    "use_label_encoder",
)
_SPECIAL_NAMES = {
    "boosting_type": "booster",
    "cat_features": "categorical_features",
    "categorical_feature": "categorical_features",
    "early_stopping": "early_stopping_rounds",
    "is_unbalance": "class_weight",
    "max_iter": "n_estimators",
    "metric": "eval_metric",
    "scale_pos_weight": "class_weight",
    "verbosity": "verbose",
}
_Class = TypeVar("_Class", bound=type)


@dataclass(kw_only=True, repr=False, eq=False)
class _BoosterSettings:
    learning_rate: float | None = None
    max_leaves: int | None = None
    num_leaves: int | None = None
    max_depth: int | None = None
    min_samples_leaf: int | None = None
    min_child_samples: int | None = None
    min_child_weight: float | None = None
    min_split_gain: float | None = None
    gamma: float | None = None
    reg_alpha: float | None = None
    reg_lambda: float | None = None
    max_bin: int | None = None
    subsample: float | None = None
    colsample_bytree: float | None = None
    colsample_bynode: float | None = None
    monotone_constraints: Any = None
    interaction_constraints: Any = None


@dataclass(kw_only=True, repr=False, eq=False)
class Parameters(_BoosterSettings):
    """As scikit-learn asks, they are stored as given and only checked in `fit`."""

    objective: str | Objective | None = None
    booster: str | GBTree | GBLinear = "gbtree"
    n_estimators: int | None = None
    categorical_features: Sequence[str | int] | None = None
    early_stopping_rounds: int | None = None
    validation_fraction: float = 0.1
    eval_metric: Any = None
    callbacks: Sequence[Any] | None = None
    importance_type: str | None = None
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    def _booster(self) -> GBTree | GBLinear:
        booster: Any = self.booster
        if not isinstance(booster, GBTree | GBLinear):
            if not isinstance(booster, str) or booster not in _BOOSTERS:
                raise ParameterError(f"booster is {booster!r}. {suggest(booster, _BOOSTERS)}")
            booster = _BOOSTERS[booster]()
        known = {field.name for field in dataclasses.fields(booster)}
        given: dict[str, str] = {}
        for name in (field.name for field in dataclasses.fields(_BoosterSettings)):
            value, ours = getattr(self, name), OUR_NAME.get(name, name)
            if value is None or (name == "max_depth" and value in (0, -1)):  # the peers' "no limit"
                continue
            if ours not in known:
                raise ParameterError(f"{name} is for trees, and the booster is linear. Leave it at None.")
            if given.setdefault(ours, name) != name:
                raise ParameterError(f"{given[ours]} and {name} are the same setting. Give one of them.")
        return dataclasses.replace(booster, **{ours: getattr(self, name) for ours, name in given.items()})

    def _evaluator(self) -> Evaluator:
        if self.early_stopping_rounds is None:
            return Evaluator(metric=self.eval_metric)
        stopping = EarlyStoppingConfig(enabled=True, patience=self.early_stopping_rounds)
        return Evaluator(metric=self.eval_metric, early_stopping=stopping)

    def _seed(self) -> Any:
        if self.random_state is None or isinstance(self.random_state, numbers.Integral):
            return self.random_state
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _n_threads(self) -> int | None:
        if isinstance(self.n_jobs, int) and self.n_jobs < 0:  # joblib's rule: -2 leaves one core free
            return max(1, available_cores() + 1 + self.n_jobs)
        return self.n_jobs


def refuse_unknown(names: Iterable[str], estimator: Any) -> None:
    known = estimator._get_param_names()
    for name in names:
        if name in known:
            continue
        ours = OUR_NAME.get(name, name)
        here = _SPECIAL_NAMES.get(name) or next((k for k in known if OUR_NAME.get(k, k) == ours), None)
        if name in _NOT_NEEDED:
            cure = "It is not needed: leave it out."
        elif here in known:
            cure = f"The estimators call it {here!r}."
        elif owner := next((kind for kind in _BOOSTERS.values() if ours in kind.__dataclass_fields__), None):
            cure = f"Pass booster={owner.__name__}({ours}=...)."
        else:
            cure = suggest(name, known, limit=40)
        raise ParameterError(f"{type(estimator).__name__} has no parameter {name!r}. {cure}")


def checked_keywords(estimator_class: _Class) -> _Class:
    """Make an unknown keyword a ParameterError that says what to use. It goes above `@dataclass`."""
    initialise = estimator_class.__init__  # type: ignore[misc]

    @functools.wraps(initialise)
    def checked(self: Any, **parameters: Any) -> None:
        refuse_unknown(parameters, self)
        initialise(self, **parameters)

    estimator_class.__init__ = checked  # type: ignore[misc]
    return estimator_class
