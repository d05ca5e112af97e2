"""The peers' metrics that are not among ours, with the peers' values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from boostgate import metrics
from boostgate.metrics.base import Metric, Scorer
from boostgate.objectives.targets import as_columns
from boostgate.predictions import PredictionKind, Predictions

_SCORES = (PredictionKind.RANK_SCORE, PredictionKind.PROBABILITY, PredictionKind.MARGIN)
_LEAST_ROWS_FOR_AUC = 3  # XGBoost leaves smaller queries out


@dataclass(repr=False)
class Formula(Metric):
    """The mean of a loss of (targets, predictions) over the rows, or its sum."""

    name: str
    expected_prediction_kind: PredictionKind
    loss: Callable[[np.ndarray, np.ndarray], np.ndarray]
    is_summed: bool = False
    higher_is_better = False

    def compute(
        self, predictions: Predictions, targets: Any, weights: Any = None, groups: Any = None
    ) -> float:
        with np.errstate(all="ignore"):
            losses = self.loss(as_columns(targets), predictions.output)
        mean, total_weight = np.average(losses.mean(axis=1), weights=weights, returned=True)
        return float(mean * total_weight if self.is_summed else mean)


class PartialLikelihood(Metric):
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


class Converted(Metric):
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


class OfScores(Metric):
    """A function of one output's (targets, scores, weights), where higher is better.

    With `by_query` it is the mean over the queries for which the function is not NaN. With several classes it
    is the mean of each against the rest. XGBoost weights that by the classes' sizes for the ROC curve alone.
    """

    higher_is_better = True
    expected_prediction_kind = PredictionKind.RANK_SCORE

    def __init__(self, name: str, function: Callable[..., float], by_query: bool = False) -> None:
        self.name, self._function, self.needs_query_groups = name, function, by_query

    @property
    def accepted_kinds(self) -> tuple[PredictionKind, ...]:
        return _SCORES

    def compute(
        self, predictions: Predictions, targets: Any, weights: Any = None, groups: Any = None
    ) -> float:
        scores, labels = predictions.output, as_columns(targets)
        weights = np.ones(len(labels)) if weights is None else np.asarray(weights)
        if self.needs_query_groups:
            order = np.argsort(groups, kind="stable")
            queries = np.split(order, np.unique(np.asarray(groups)[order], return_index=True)[1][1:])
            values = np.array(
                [self._function(labels[rows, 0], scores[rows, 0], weights[rows]) for rows in queries]
            )
            return float(np.nanmean(values)) if np.isfinite(values).any() else np.nan
        shares = None
        if labels.shape[1] < scores.shape[1]:
            labels = (labels == np.arange(scores.shape[1])).astype(np.float64)
            shares = weights @ labels if self._function is roc_area else None
        values = np.array([self._function(*pair, weights) for pair in zip(labels.T, scores.T, strict=True)])
        return float(np.average(values, weights=shares))


def roc_area(labels: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
    return metrics.get("auc").compute(Predictions(PredictionKind.RANK_SCORE, scores), labels, weights)


def ordered_pairs(grades: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
    """XGBoost's AUC of a query: the share of pairs that it orders by grade, or if equal by row."""
    if len(grades) < _LEAST_ROWS_FOR_AUC:
        return np.nan
    ranked = scores[np.argsort(-grades, kind="stable")]
    # Row by row, as a long query's pairs would not fit in memory at once.
    balance = sum(np.sign(score - ranked[at + 1 :]).sum() for at, score in enumerate(ranked))
    return 0.5 + balance / (len(ranked) * (len(ranked) - 1))


def interpolated_precision(labels: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
    """XGBoost's aucpr. Between two points of the curve, false positives grow in proportion to true ones.

    Precision is then t / (slope·t + intercept) in the true positives t, and that is integrated exactly.
    """
    steps = np.unique(-scores, return_inverse=True)[1]
    hits, misses = np.bincount(steps, weights * labels), np.bincount(steps, weights * (1 - labels))
    if not (hits.sum() > 0 and misses.sum() > 0):
        return np.nan
    rises = hits > 0
    seen, found = (hits + misses).cumsum()[rises], hits.cumsum()[rises]
    hits, sizes = hits[rises], (hits + misses)[rises]
    slopes = sizes / hits
    intercepts = seen - slopes * found
    growth = np.log(seen / np.where(seen > sizes, seen - sizes, seen))  # the first step's intercept is 0
    return float(((hits - intercepts / slopes * growth) / slopes).sum() / found[-1])


def top_precision(k: int, labels: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
    return float(labels[np.argsort(-scores, kind="stable")[:k]].mean())


def zero_if_irrelevant(metric: Metric, grades: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
    """XGBoost's "ndcg-" and "map-" of a query. Without the sign, one with no relevant row scores 1."""
    predictions = Predictions(PredictionKind.RANK_SCORE, scores)
    return metric.compute(predictions, grades, None, np.zeros(len(grades))) if grades.any() else 0.0


def outside_top(k: int, classes: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """LightGBM's multi_error: whether more than k classes are at least as likely as the true one."""
    own = np.take_along_axis(probabilities, classes.astype(np.intp), axis=1)
    return (probabilities >= own).sum(axis=1, keepdims=True) > k
