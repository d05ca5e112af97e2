"""Metrics under the peers' names or as plain functions."""

from __future__ import annotations

import copy
import functools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from boostgate import metrics
from boostgate.errors import ParameterError
from boostgate.metrics.base import Metric
from boostgate.metrics.names import NAMES
from boostgate.objectives.base import Objective
from boostgate.objectives.targets import Targets
from boostgate.peers import METRIC_SYNONYMS
from boostgate.predictions import PredictionKind, Predictions, TaskKind
from boostgate.sklearn import peer_metrics
from boostgate.sklearn.losses import LIGHTGBM_ALPHA, PERCENTAGE_ERRORS, FunctionObjective, UserFunction
from boostgate.sklearn.parameters import Settings
from boostgate.sklearn.peer_metrics import Converted, Formula, OfScores, PartialLikelihood
from boostgate.support.parameters import check_integer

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
_NO_METRIC = ("", "none", "null", "na", "custom")
_EVERY_ROW = 10**9
_XGBOOST_TOP = 32  # how many rows of a query its "pre" looks at


@dataclass(frozen=True)
class MetricReader:
    """Turns what a user gave as a metric into Metrics. `sample` is an eval set's targets."""

    objective: Objective
    sample: Targets
    settings: Settings
    eval_at: Sequence[int] | None

    @property
    def as_lightgbm(self) -> bool:
        return self.settings.dialect.scores == "LightGBM"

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
        if spelling in PERCENTAGE_ERRORS:
            return self._named("mean_absolute_percentage_error")
        own = metrics.get(self.objective.default_metric)
        if not self.as_lightgbm:
            return [own]
        name = _LIGHTGBM_DEFAULTS.get(getattr(self.objective, "like", self.objective).name)
        return self._named(name) if name else [_renamed(own, METRIC_SYNONYMS.get(own.name, [own.name])[0])]

    def _named(self, name: str) -> list[Metric]:
        if name in _NO_METRIC:
            return []
        if name.endswith("-") and name.startswith(("ndcg", "map")):
            function = functools.partial(peer_metrics.zero_if_irrelevant, self._named(name[:-1])[-1])
            return [OfScores(name, function, by_query=True)]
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
        if metric.name.startswith("multi_error@"):
            return [metric]
        return [_renamed(metric, key if self.as_lightgbm and not at and name != "aucpr" else name)]

    def _for_task(self, key: str) -> str:
        """LightGBM's classifier takes either name for two classes and for more."""
        is_multiclass = self.objective.task_kind == TaskKind.MULTICLASS_CLASSIFICATION
        for pair in (("binary_logloss", "multi_logloss"), ("binary_error", "multi_error")):
            if key in pair:
                return pair[is_multiclass]
        return key

    def _built(self, key: str, name: str, setting: float | None) -> Metric:
        """`key` is the first of the name's synonyms, and `setting` what follows its "@"."""
        loss = self._loss(key, name, setting)
        if loss is not None:
            return Formula(name, PredictionKind.VALUE, loss, is_summed=key == "gamma_deviance")
        of_scores = self._of_scores(key, name)
        if of_scores is not None:
            return of_scores
        match key:
            case "l2":
                return Converted(metrics.get("rmse"), np.square)
            case "cox-nloglik":
                return PartialLikelihood()
            case "rmsle":
                squares = Formula(name, PredictionKind.VALUE, lambda y, p: (np.log1p(p) - np.log1p(y)) ** 2)
                return Converted(squares, np.sqrt)
            case "binary_error" if setting is not None:
                return Formula(name, PredictionKind.PROBABILITY, lambda y, p: (p > setting) != y)
            case "multi_error" if self.settings.get("multi_error_top_k", 1) != 1:
                k = check_integer("multi_error_top_k", self.settings.get("multi_error_top_k"), 1)
                top = functools.partial(peer_metrics.outside_top, k)
                return Formula(f"multi_error@{k}", PredictionKind.PROBABILITY, top)
            case "binary_error" | "multi_error":
                return Converted(metrics.get("accuracy"), lambda accuracy: 1 - accuracy)
            case "ndcg" | "map" if "@" not in name:
                return metrics.get(f"{key}@{_EVERY_ROW}")
            case "quantile" if name == key and not hasattr(self.objective, "quantiles"):
                usual = LIGHTGBM_ALPHA if self.as_lightgbm else 0.5
                return metrics.Pinball(np.ravel(self.settings.get("quantiles", self._alpha(usual))).tolist())
        ours = next((each for each in METRIC_SYNONYMS.get(key, ()) if each in NAMES), name)
        ours = "logloss" if key == "cross_entropy" else name if "@" in name else ours
        return metrics.get(ours, like=metrics.get(self.objective.default_metric))

    def _loss(self, key: str, name: str, setting: float | None) -> Callable[..., np.ndarray] | None:
        """Of (targets, predictions). As in the peers, a metric reads its parameter under any objective."""
        get = self.settings.get
        power = setting or get("power", getattr(self.objective, "power", 1.5))
        delta, c = get("delta", getattr(self.objective, "delta", None)), get("fair_c", 1.0)
        losses: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
            "poisson": lambda y, p: p - y * np.log(p),
            "poisson-nloglik": lambda y, p: p - y * np.log(p) + special.gammaln(y + 1),
            "gamma": lambda y, p: y / p + np.log(p),
            "tweedie": lambda y, p: p ** (2 - power) / (2 - power) - y * p ** (1 - power) / (1 - power),
            "huber": lambda y, p: special.huber(delta or self._alpha(LIGHTGBM_ALPHA), y - p),
            "mphe": lambda y, p: special.pseudo_huber(delta or 1.0, y - p),
            "fair": lambda y, p: c * np.abs(y - p) - c * c * np.log1p(np.abs(y - p) / c),
        }
        if self.settings.dialect.scores or name != key:  # ours is in percent
            losses["mape"] = lambda y, p: np.abs(y - p) / np.maximum(int(self.as_lightgbm), np.abs(y))
        if self.as_lightgbm:  # which adds it up, where XGBoost and we take the mean
            losses["gamma_deviance"] = lambda y, p: 2 * (y / p - np.log(y / p) - 1)
        return losses.get(key)

    def _alpha(self, default: float) -> float:
        return self.settings.get("alpha", default) if self.settings.dialect.peer == "LightGBM" else default

    def _of_scores(self, key: str, name: str) -> Metric | None:
        """XGBoost's areas and precisions. LightGBM's are ours, and take a ranker's rows as one list."""
        by_query = self.objective.task_kind == TaskKind.RANKING and self.settings.dialect.peer != "LightGBM"
        is_multiclass = self.objective.task_kind == TaskKind.MULTICLASS_CLASSIFICATION
        if name == "aucpr":
            return OfScores(name, peer_metrics.interpolated_precision, by_query)
        if name == "auc" and by_query:
            return OfScores(name, peer_metrics.ordered_pairs, by_query)
        if name == "auc" and is_multiclass and self.settings.dialect.scores == "XGBoost":
            return OfScores(name, peer_metrics.roc_area)
        if key == "pre":
            k = int(name.partition("@")[2] or _XGBOOST_TOP)
            return OfScores(name, functools.partial(peer_metrics.top_precision, k), by_query=True)
        return None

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


def _renamed(metric: Metric, name: str) -> Metric:
    if metric.name in (name, name.partition("@")[0]):
        return metric
    metric = copy.copy(metric)
    metric.name = name
    return metric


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
