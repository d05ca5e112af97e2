"""The estimators' parameters: stored as they are spelled, and read by what they mean."""

from __future__ import annotations

import dataclasses
import functools
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from boostgate.data.values import TRUTH
from boostgate.errors import ParameterError, suggest
from boostgate.linear.booster import GBLinear
from boostgate.objectives.base import Objective
from boostgate.peers import MEANING, NO_EFFECT, PREVAILS, Peer
from boostgate.runtime.threads import available_cores
from boostgate.sklearn.lacking import LACKING, is_same
from boostgate.tree.booster import GBTree

BOOSTER_SETTINGS = {field.name for kind in (GBTree, GBLinear) for field in dataclasses.fields(kind)}

_FURTHER_NAMES = frozenset({*BOOSTER_SETTINGS, *MEANING, *NO_EFFECT, *LACKING})
_Class = TypeVar("_Class", bound=type)


@dataclass(frozen=True)
class Dialect:
    """Whose script a fit comes from, and whose names and rules its scores follow. None is ours."""

    peer: Peer | None = None
    scores: Peer | None = None


class Settings:
    """Values by their meaning. Two spellings of one setting must agree, unless the peers let one prevail.

    Attributes:
        names: All the names that were given a value.
        overruled: Each name that lost to another, with that other.
        dialect: A fit sets it, as it takes the keywords of `fit` to tell.
    """

    def __init__(self, spelled: Mapping[str, Any], meanings: Mapping[str, str] = MEANING) -> None:
        self._given: dict[str, tuple[str, Any]] = {}
        self.names = [name for name, value in spelled.items() if value is not None]
        self.overruled: dict[str, str] = {}
        self.dialect = Dialect()
        for name in self.names:
            winner = next((other for other in self.names if (other, name) in PREVAILS), None)
            if winner is None:
                self.add(meanings.get(name, name), name, _unquoted(spelled[name]))
            elif not is_same(_unquoted(spelled[winner]), _unquoted(spelled[name])):
                self.overruled[name] = winner

    def add(self, meaning: str, name: str, value: Any) -> None:
        first, held = self._given.setdefault(meaning, (name, value))
        if not is_same(held, value):
            raise ParameterError(f"{first} and {name} are the same setting. Give one of them.")

    def get(self, meaning: str, default: Any = None) -> Any:
        return self._given[meaning][1] if meaning in self._given else default

    def spelling(self, meaning: str) -> str | None:
        return self._given[meaning][0] if meaning in self._given else None

    def seed(self) -> Any:
        state = self.get("random_state")
        if state is None or isinstance(state, numbers.Integral):
            return state and int(state) % 2**63  # the peers take negative ones
        if isinstance(state, np.random.Generator):
            return int(state.integers(2**31 - 1))
        return int(check_random_state(state).randint(2**31 - 1))


def _unquoted(value: Any) -> Any:
    """LightGBM takes truth values as text too."""
    return TRUTH.get(value.lower(), value) if isinstance(value, str) else value


def n_threads(n_jobs: Any) -> int | None:
    if isinstance(n_jobs, numbers.Integral) and int(n_jobs) < 0:  # joblib's rule: -2 leaves one core free
        return max(1, available_cores() + 1 + int(n_jobs))
    return n_jobs or None


@dataclass(kw_only=True, repr=False, eq=False)
class Parameters(BaseEstimator):
    """As scikit-learn asks, they are stored as given and only checked in `fit`.

    The boosters' other settings and the peers' spellings are parameters too, once they have been given.
    """

    learning_rate: float | None = None
    max_leaves: int | None = None
    num_leaves: int | None = None
    max_depth: int | None = None
    growth: str | None = None
    min_samples_leaf: int | None = None
    min_child_samples: int | None = None
    min_child_weight: float | None = None
    min_split_gain: float | None = None
    gamma: float | None = None
    alpha: float | None = None
    reg_alpha: float | None = None
    reg_lambda: float | None = None
    smoothing: float | None = None
    max_bin: int | None = None
    subsample: float | None = None
    sampling: str | None = None
    colsample_bytree: float | None = None
    colsample_bynode: float | None = None
    split_noise: float | None = None
    category_smoothing: float | None = None
    category_penalty: float | None = None
    monotone_constraints: Any = None
    interaction_constraints: Any = None
    objective: str | Objective | Callable[..., Any] | None = None
    booster: str | GBTree | GBLinear = "gbtree"
    n_estimators: int | None = None
    n_bags: int = 1
    categorical_features: Sequence[str | int] | None = None
    early_stopping_rounds: int | None = None
    validation_fraction: float = 0.1
    eval_metric: Any = None
    callbacks: Sequence[Any] | None = None
    importance_type: str | None = None
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        further = {name: value for name, value in vars(self).items() if name in _FURTHER_NAMES}
        return super().get_params(deep) | further

    def set_params(self, **parameters: Any) -> Self:
        _refuse_unknown((name.partition("__")[0] for name in parameters), self)
        for name in sorted(parameters, key=lambda name: "__" in name):
            owner, _, setting = name.partition("__")
            value = parameters[name]
            if setting:  # boosters and objectives are frozen, and have no set_params
                value = _with_setting(owner, getattr(self, owner, None), setting, value)
            setattr(self, owner, value)
        return self

    def _settings(self) -> Settings:
        spelled = self.get_params(deep=False)
        if is_same(spelled.get("booster"), "gbtree"):  # the default must not contradict boosting_type
            del spelled["booster"]
        return Settings(spelled)

    def _n_threads(self) -> int | None:
        jobs = (value for name, value in vars(self).items() if MEANING.get(name) == "n_jobs")
        return n_threads(next((value for value in jobs if value is not None), None))


def _with_setting(name: str, owner: Any, setting: str, value: Any) -> Any:
    if not dataclasses.is_dataclass(owner) or isinstance(owner, type):
        raise ParameterError(f"{name} is {owner!r}, which has no settings. Set {setting} on the estimator.")
    return dataclasses.replace(owner, **{setting: value})


def _refuse_unknown(names: Iterable[str], estimator: Any) -> None:
    own = sorted(field.name for field in dataclasses.fields(estimator))
    for name in names:
        if name not in own and name not in _FURTHER_NAMES:
            hint = suggest(name, _FURTHER_NAMES.union(own))
            if not hint.startswith("Did you mean"):  # the peers' hundreds of names are too many to list
                hint = suggest(name, own, limit=len(own))
            raise ParameterError(f"{type(estimator).__name__} has no parameter {name!r}. {hint}")


def any_spelling(estimator_class: _Class) -> _Class:
    """Let the class take the further names as keywords, and refuse the rest. It goes above `@dataclass`."""
    initialise = estimator_class.__init__  # type: ignore[misc]
    fields = {field.name for field in dataclasses.fields(estimator_class)}

    @functools.wraps(initialise)
    def checked(self: Any, **parameters: Any) -> None:
        _refuse_unknown(parameters.keys() - fields, self)
        initialise(self, **{name: value for name, value in parameters.items() if name in fields})
        vars(self).update({name: value for name, value in parameters.items() if name not in fields})

    estimator_class.__init__ = checked  # type: ignore[misc]
    return estimator_class
