"""The score that chooses the round, where it must differ from the score that is reported.

- With class weights, the fit is asked for a weighted loss. Unweighted, its very first round would look best.
- Several targets each count in their own unit: by the geometric mean of their losses. In a pooled loss the
  target with the largest numbers would decide for all.
- A held-out row with an absurd target doesn't count.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from boostgate import metrics
from boostgate.metrics.base import Metric, Scorer
from boostgate.metrics.summed import SummedMetric
from boostgate.objectives.targets import as_columns
from boostgate.predictions import PredictionKind, Predictions
from boostgate.training.absurd import is_absurd
from boostgate.training.class_weights import row_factors

_LEAST_LOSS = 1e-300  # of a target that is fitted exactly, which has no logarithm


@dataclass(frozen=True, eq=False)
class Criterion:
    n_targets: int = 1  # quantities, each with an output of its own
    class_factors: np.ndarray | None = None
    limits: np.ndarray | None = None  # beyond which a target is absurd

    def adjusted(self, metric: Metric) -> Metric:
        """The metric that chooses in this one's place. Mostly it is the same."""
        is_loss = isinstance(metric, SummedMetric) and not metric.higher_is_better
        n_views = self.n_targets if is_loss else 1
        if n_views == 1 and self.class_factors is None and self.limits is None:
            return metric
        return _Adjusted(metric, self, n_views)

    def weights(self, targets: np.ndarray, given: np.ndarray | None) -> np.ndarray | None:
        weights = given
        if self.class_factors is not None:
            weights = row_factors(self.class_factors, as_columns(targets)) * (1.0 if given is None else given)
        if self.limits is not None:
            weights = ~is_absurd(targets, self.limits) * (1.0 if weights is None else weights)
        return weights


class _Adjusted(Metric):
    """A metric under other weights, and on each target column apart if there are several views."""

    def __init__(self, metric: Metric, criterion: Criterion, n_views: int) -> None:
        self.name, self.higher_is_better = metric.name, metric.higher_is_better
        self.expected_prediction_kind = metric.expected_prediction_kind
        self._metric, self._criterion = metric, criterion
        self._views = [metric] * n_views
        if isinstance(metric, metrics.Pinball) and len(metric.quantiles) == n_views:
            self._views = list(map(metrics.Pinball, metric.quantiles))

    def check_scorable(
        self, kind: PredictionKind, n_outputs: int, has_groups: bool = False, n_targets: int | None = None
    ) -> None:
        self._metric.check_scorable(kind, n_outputs, has_groups, n_targets)

    def compute(
        self, predictions: Predictions, targets: Any, weights: Any = None, groups: Any = None
    ) -> float:
        return self.bind_targets(targets, weights, groups)(predictions, 1)

    def bind_targets(self, targets: Any, weights: Any = None, groups: Any = None) -> Scorer:
        weights = self._criterion.weights(targets, weights)
        scorers = self._each(lambda view, own: view.bind_targets(own, weights, groups), targets)

        def score(predictions: Predictions, n_threads: int) -> float:
            pairs = zip(scorers, self._apart(predictions), strict=True)
            return _geometric_mean([scorer(own, n_threads) for scorer, own in pairs])

        return score

    def shard_part(
        self, predictions: Predictions, targets: Any, weights: Any = None, groups: Any = None
    ) -> Any:
        weights, apart = self._criterion.weights(targets, weights), iter(self._apart(predictions))
        return self._each(lambda view, own: view.shard_part(next(apart), own, weights, groups), targets)

    def merge_shard_parts(self, parts: Sequence[Any]) -> float:
        views = enumerate(self._views)
        return _geometric_mean([view.merge_shard_parts([part[at] for part in parts]) for at, view in views])

    def _each(self, function: Callable[[Metric, np.ndarray], Any], targets: np.ndarray) -> list[Any]:
        columns = [targets] if len(self._views) == 1 else np.ascontiguousarray(targets.T)
        return [function(view, own) for view, own in zip(self._views, columns, strict=True)]

    def _apart(self, predictions: Predictions) -> list[Predictions]:
        if len(self._views) == 1:
            return [predictions]
        return [Predictions(predictions.kind, column) for column in predictions.output.T]


def _geometric_mean(losses: list[float]) -> float:
    if len(losses) == 1:
        return losses[0]
    telling = [loss for loss in losses if not loss <= _LEAST_LOSS]
    return math.exp(math.fsum(map(math.log, telling)) / len(telling)) if telling else 0.0
