"""What the training loop drives when the rows are on a cluster."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from boostgate import metrics
from boostgate.distributed.learner import ClusterLearner
from boostgate.evaluation.sets import EvalSet, Scorer
from boostgate.metrics.base import Metric
from boostgate.predictions import Predictions
from boostgate.training.bags import Bagging
from boostgate.training.plan import FitRequest
from boostgate.training.stepper import Stepper, T


class _Scores:
    """Fetches all scores of a round in one trip, when the first is asked for."""

    def __init__(self, learner: ClusterLearner) -> None:
        self._learner = learner
        self._wanted: list[list[Metric]] = [[] for _ in learner.watched]
        self._round, self._values = -1, list[list[float]]()
        self.shift = 0.0  # of the margins

    def default_metric(self) -> Metric:
        return metrics.get(self._learner.plan.objective.default_metric)

    def scorer(self, number: int, metric: Metric, like: Predictions) -> Scorer:
        summary, wanted = self._learner.watched[number], self._wanted[number]
        metric.check_scorable(like.kind, like.output.shape[1], summary.queries is not None, summary.n_targets)
        if metric not in wanted:
            wanted.append(metric)
            self._round = -1

        def score(_: Predictions) -> float:
            if self._round != self._learner.checkpoint():
                self._values = self._learner.scores(self._wanted, self.shift)
                self._round = self._learner.checkpoint()
            return self._values[number][wanted.index(metric)]

        return score


class _RemoteSet(EvalSet):
    _scores: _Scores
    _number: int

    def __init__(self, given: EvalSet, number: int, scores: _Scores) -> None:
        vars(self).update(vars(given), _number=number, _scores=scores)

    def _default_metric(self, like: Predictions) -> Metric:
        return self._scores.default_metric()

    def _scorer(self, metric: Metric, like: Predictions) -> Scorer:
        return self._scores.scorer(self._number, metric, like)


class ClusterTrainer(Stepper):
    def __init__(
        self, request: FitRequest, learner: ClusterLearner, rows: Any, eval_sets: list[EvalSet]
    ) -> None:
        self._cluster, self._scores, self._rows = learner, _Scores(learner), rows
        super().__init__(request, learner.plan, learner)
        self._watched = [_RemoteSet(given, number, self._scores) for number, given in enumerate(eval_sets)]

    def predictions(self) -> list[tuple[Predictions, EvalSet]]:
        """They stay on the workers. These have no rows, and stand for them before an evaluator."""
        self._scores.shift = self._latest.shift
        one = self.objective.predictions_of_margins(self._plan.base_margin[:, None].copy())
        none = Predictions(one.kind, np.array(one.output[:0]))
        return [(none, eval_set) for eval_set in self._watched]

    def _gather(self, method: Callable[..., list[T]], *arguments: Any) -> list[T]:
        return self._cluster.gather(method, *arguments)

    def _restart(self, bagging: Bagging) -> None:
        self._cluster.restart(bagging)

    def _is_training_data(self, eval_set: EvalSet) -> bool:
        return eval_set.dataset is self._rows
