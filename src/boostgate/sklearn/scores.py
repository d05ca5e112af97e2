"""Metrics under the peers' names or as plain functions, and their results under any of those names."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from boostgate import metrics
from boostgate.errors import ParameterError
from boostgate.evaluation.results import History
from boostgate.metrics.base import Metric, Scorer
from boostgate.metrics.names import NAMES
from boostgate.objectives.base import Objective
from boostgate.objectives.targets import Targets, as_columns
from boostgate.peers import METRIC_SYNONYMS
from boostgate.predictions import PredictionKind, Predictions, TaskKind
from boostgate.sklearn.losses import FunctionObjective, UserFunction

_LIGHTGBM_DEFAULTS = {"squared": "l2", "pseudo_huber": "huber", "lambdarank": "ndcg"} | {
    name: name for name in ("poisson", "gamma", "tweedie")
}
_XGBOOST_DEFAULTS = {
    "count:poisson": "poisson-nloglik",
    "reg:gamma": "gamma-deviance",
    "reg:tweedie": "tweedie-nloglik@{power:g}",
    "reg:pseudohubererror": "mphe",
    "reg:logistic": "rmse",
    "survival:cox": "cox-nloglik",
    "rank:ndcg": "ndcg@32",
    "rank:pairwise": "ndcg@32",
}
_NO_METRIC = ("none", "null", "na", "custom")
_EVERY_ROW = 10**9


@dataclass(frozen=True)
class MetricReader:
    """Turns what a user gave as a metric into Metrics. `sample` is an eval set's targets."""

    objective: Objective
    sample: Targets
    as_lightgbm: bool
    as_xgboost: bool
    eval_at: Sequence[int] | None

    def read(self, given: Any) -> list[Metric]:
        if isinstance(given, str):
            names = [given] if "@" in given else given.split(",")
            return [metric for name in names for metric in self._named(name.strip().lower())]
        if isinstance(given, list | tuple | set):
            listed = sorted(given, key=str) if isinstance(given, set) else given
            return [metric for each in listed for metric in self.read(each)]
        if callable(given) and not isinstance(given, Metric | type):
            return self._of_function(UserFunction(given))
        return [] if given is None else [metrics.get(given)]

    def default(self, spelling: Any) -> list[Metric]:
        """The objective's own metric, or that of the peer whose name it was given by."""
        if isinstance(spelling, str) and spelling in _XGBOOST_DEFAULTS:
            return self._named(_XGBOOST_DEFAULTS[spelling].format_map(vars(self.objective)))
        own = metrics.get(self.objective.default_metric)
        if not self.as_lightgbm:
            return [own]
        name = _LIGHTGBM_DEFAULTS.get(getattr(self.objective, "like", self.objective).name)
        return self._named(name) if name else [_renamed(own, METRIC_SYNONYMS.get(own.name, [own.name])[0])]

    def _named(self, name: str) -> list[Metric]:
        if name in _NO_METRIC:
            return []
        family, at, setting = name.partition("@")
        key = self._for_task(METRIC_SYNONYMS.get(family, [family])[0])
        if key in ("ndcg", "map") and not at and self.as_lightgbm:
            return [metrics.get(f"{key}@{k}") for k in self.eval_at or range(1, 6)]
        try:
            metric = self._built(
                key, name, float(setting) if key in ("binary_error", "tweedie") and at else None
            )
        except ValueError as error:
            raise ParameterError(f"{error} A function of (y_true, y_pred) is a metric too.") from None
        return [_renamed(metric, key if self.as_lightgbm and not at else name)]

    def _for_task(self, key: str) -> str:
        """LightGBM's classifier takes either name for two classes and for more."""
        is_multiclass = self.objective.task_kind == TaskKind.MULTICLASS_CLASSIFICATION
        for pair in (("binary_logloss", "multi_logloss"), ("binary_error", "multi_error")):
            if key in pair:
                return pair[is_multiclass]
        return key

    def _built(self, key: str, name: str, setting: float | None) -> Metric:
        power = setting or getattr(self.objective, "power", 1.5)
        delta = getattr(self.objective, "delta", None) or (0.9 if key == "huber" else 1.0)
        formulas: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
            "poisson": lambda y, p: p - y * np.log(p),
            "poisson-nloglik": lambda y, p: p - y * np.log(p) + special.gammaln(y + 1),
            "gamma": lambda y, p: y / p + np.log(p),
            "tweedie": lambda y, p: p ** (2 - power) / (2 - power) - y * p ** (1 - power) / (1 - power),
            "huber": lambda y, p: special.huber(delta, y - p),
            "mphe": lambda y, p: special.pseudo_huber(delta, y - p),
        }
        if key == "mape" and (self.as_lightgbm or self.as_xgboost or name != key):  # ours is in percent
            formulas[key] = lambda y, p: np.abs(y - p) / np.maximum(int(self.as_lightgbm), np.abs(y))
        if key == "binary_error" and setting is not None:
            return _Formula(name, PredictionKind.PROBABILITY, lambda y, p: (p > setting) != y)
        if key in formulas:
            return _Formula(name, PredictionKind.VALUE, formulas[key])
        match key:
            case "l2":
                return _Derived(metrics.get("rmse"), np.square)
            case "cox-nloglik":
                return _PartialLikelihood()
            case "rmsle":
                return _Derived(_Formula(name, PredictionKind.VALUE, _squared_log_error), np.sqrt)
            case "binary_error" | "multi_error":
                return _Derived(metrics.get("accuracy"), lambda accuracy: 1 - accuracy)
            case "ndcg" | "map" if "@" not in name:
                return metrics.get(f"{key}@{_EVERY_ROW}")
        ours = next((each for each in METRIC_SYNONYMS.get(key, ()) if each in NAMES), name)
        ours = "logloss" if key == "cross_entropy" else name if "@" in name else ours
        return metrics.get(ours, like=metrics.get(self.objective.default_metric))

    def _of_function(self, function: UserFunction) -> list[Metric]:
        """A function tells its names and directions by its results, so it is tried once before training."""
        n_rows, n_outputs = len(self.sample.values), self.objective.n_outputs
        margins = np.random.default_rng(0).uniform(0.5, 1.5, (n_outputs, n_rows))
        like = self.objective.predictions_of_margins(margins)
        scores = _FunctionScores(function, isinstance(self.objective, FunctionObjective), self.objective)
        with warnings.catch_warnings(action="ignore"):
            results = scores(like, self.sample.values, self.sample.weights, self.sample.groups)
        return [
            _OfFunction(str(name), bool(is_higher), like.kind, scores, at)
            for at, (name, _, is_higher) in enumerate(results)
        ]


def is_ours(metric: Any) -> bool:
    """Whether `bg.train` takes it too."""
    try:
        metrics.get(metric)
    except ParameterError:
        return False
    return True


def _renamed(metric: Metric, name: str) -> Metric:
    if metric.name in (name, name.partition("@")[0]):
        return metric
    metric = copy.copy(metric)
    metric.name = name
    return metric


def _squared_log_error(targets: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    return np.square(np.log1p(predictions) - np.log1p(targets))


@dataclass(repr=False)
class _Formula(Metric):
    name: str
    expected_prediction_kind: PredictionKind
    loss: Callable[[np.ndarray, np.ndarray], np.ndarray]
    higher_is_better = False

    def compute(
        self, predictions: Predictions, targets: Any, weights: Any = None, groups: Any = None
    ) -> float:
        with np.errstate(all="ignore"):
            losses = self.loss(as_columns(targets), predictions.output)
        return float(np.average(losses.mean(axis=1), weights=weights))


class _PartialLikelihood(Metric):
    """The mean loss of Cox's events, with Breslow's rule for ties. Like XGBoost's, it takes no weights."""

    name = "cox-nloglik"
    higher_is_better = False
    expected_prediction_kind = PredictionKind.RANK_SCORE

    def compute(
        self, predictions: Predictions, targets: Any, weights: Any = None, groups: Any = None
    ) -> float:
        times, events = as_columns(targets).T
        places = np.unique(-times, return_inverse=True)[1]
        at_risk = np.bincount(places, predictions.values).cumsum()[places]
        return float(np.log(at_risk / predictions.values)[events > 0].mean())


class _Derived(Metric):
    """A loss that is a function of another metric."""

    name = ""
    higher_is_better = False

    def __init__(self, source: Metric, convert: Callable[[float], float]) -> None:
        self._source, self._convert = source, convert
        self.expected_prediction_kind = source.expected_prediction_kind

    @property
    def accepted_kinds(self) -> tuple[PredictionKind, ...]:
        return self._source.accepted_kinds

    def compute(
        self, predictions: Predictions, targets: Any, weights: Any = None, groups: Any = None
    ) -> float:
        return self.bind_targets(targets, weights, groups)(predictions, 1)

    def bind_targets(self, targets: Any, weights: Any = None, groups: Any = None) -> Scorer:
        score = self._source.bind_targets(targets, weights, groups)
        return lambda predictions, n_threads: self._convert(score(predictions, n_threads))


@dataclass(frozen=True)
class _FunctionScores:
    """A function's results as (name, value, higher is better), whichever peer it was written for."""

    function: UserFunction
    takes_margins: bool  # as both peers' do when the loss is a function too
    objective: Objective

    def __call__(self, predictions: Predictions, targets: Any, weights: Any, groups: Any) -> list[Any]:
        output = predictions.output
        if self.takes_margins and predictions.kind is PredictionKind.PROBABILITY:
            is_multiclass = self.objective.task_kind == TaskKind.MULTICLASS_CLASSIFICATION
            output = (np.log if is_multiclass else special.logit)(np.clip(output, 1e-300, 1 - 1e-16))
        result = self.function(targets, output, weights, groups)
        if isinstance(result, list | tuple):
            results = result if isinstance(result, list) else [result]
        else:
            results = [(self.function.name, result)]
        return [each if len(each) == 3 else (*each, _sounds_like_a_score(each[0])) for each in results]


def _sounds_like_a_score(name: str) -> bool:
    """By XGBoost's rule for the names to maximise, and by scikit-learn's."""
    return name.endswith("_score") or (name != "mape" and name.startswith(("auc", "pre", "map", "ndcg")))


@dataclass(repr=False)
class _OfFunction(Metric):
    name: str
    higher_is_better: bool
    expected_prediction_kind: PredictionKind
    scores: _FunctionScores
    position: int

    def compute(
        self, predictions: Predictions, targets: Any, weights: Any = None, groups: Any = None
    ) -> float:
        return float(self.scores(predictions, targets, weights, groups)[self.position][1])


class _Aliased(dict[str, Any]):
    """A dict that also answers to other names, which it does not list."""

    def __init__(self, listed: Mapping[str, Any], unlisted: Mapping[str, Any]) -> None:
        super().__init__(listed)
        self._unlisted = unlisted

    def __missing__(self, name: str) -> Any:
        return self._unlisted[name]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self._unlisted

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def results_by_set(
    history: History, set_names: Sequence[Sequence[str]], pick: Callable[[np.ndarray], Any]
) -> dict[str, Any]:
    """What `pick` makes of each curve, by eval set and metric. `set_names` has all the names of each set."""
    curves: dict[str, dict[str, np.ndarray]] = {names[0]: {} for names in set_names}
    for (name, metric), values in history.curves().items():
        curves.setdefault(name, {})[metric] = values
    listed = {name: _by_metric(own, pick) for name, own in curves.items() if own}
    return _Aliased(
        listed, {alias: listed[name] for name, *rest in set_names if name in listed for alias in rest}
    )


def _by_metric(curves: Mapping[str, np.ndarray], pick: Callable[[np.ndarray], Any]) -> dict[str, Any]:
    unlisted = {alias: values for name, values in curves.items() for alias in METRIC_SYNONYMS.get(name, ())}
    if "rmse" in unlisted:
        unlisted = {"l2": np.square(unlisted["rmse"])} | unlisted
    elif "l2" in unlisted:
        unlisted["rmse"] = np.sqrt(unlisted["l2"])
    return _Aliased(*({name: pick(values) for name, values in part.items()} for part in (curves, unlisted)))


class BestScore(float):
    """The score that chose the best round. As in LightGBM, `score[eval set][metric]` gives the others."""

    __iter__ = None  # it is a number to NumPy and pandas

    def __new__(cls, value: float, scores: Mapping[str, Any]) -> BestScore:
        return super().__new__(cls, value)

    def __init__(self, value: float, scores: Mapping[str, Any]) -> None:
        self._scores = scores
        self.keys, self.items, self.get = scores.keys, scores.items, scores.get

    def __getitem__(self, name: str) -> Any:
        return self._scores[name]

    def __contains__(self, name: str) -> bool:
        return name in self._scores

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)
