"""What the loop drives. It need not hold the rows: they may be on disk, or on other machines."""

from __future__ import annotations

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np

from boostgate.errors import ParameterError
from boostgate.evaluation.sets import EvalSet
from boostgate.learning import Booster, Learner
from boostgate.model.model import Model
from boostgate.objectives.base import Objective
from boostgate.predictions import Predictions
from boostgate.support.parameters import check_number
from boostgate.training.bags import BaggedRows, Bagging
from boostgate.training.plan import FitPlan, FitRequest
from boostgate.tree.booster import GBTree
from boostgate.tree.forest import Forest

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class _LearnerState:
    learner: Learner
    state: object
    shift: float = 0.0  # what is added to its margins, so that it matches the training total


class Stepper(ABC):
    """A plan and the learner that carries it out. Subclasses know where the rows are."""

    def __init__(self, request: FitRequest, plan: FitPlan, learner: Learner) -> None:
        self._plan = plan
        self._learner = learner
        self._n_rounds = self._first_round = 0 if plan.start is None else plan.start.n_rounds
        self._learning_rate = float(plan.booster.learning_rate or 0)
        self._latest = _LearnerState(learner, learner.checkpoint())
        self._is_broken = False
        self._rate_is_automatic = request.booster.learning_rate is None
        self._grows_trees = isinstance(plan.booster, GBTree)
        self._scale = 1.0  # of the new trees
        self._bagging = Bagging()
        if request.n_bags > 1:
            n_units = max(self._gather(BaggedRows.count_units))
            self._bagging = Bagging(request.n_bags, n_units=n_units, seed=plan.seed)
            self._restart(self._bagging)

    @property
    def n_rounds(self) -> int:
        """The rounds so far, a warm start's included: the number of the next round."""
        return self._n_rounds

    @property
    def objective(self) -> Objective:
        return self._plan.objective

    @property
    def booster(self) -> Booster:
        """The settings in use, with every automatic one chosen."""
        return self._plan.booster

    @property
    def learning_rate(self) -> float:
        """The rate of the next round. It may be changed between rounds."""
        return self._learning_rate

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        self._learning_rate = check_number("learning_rate", rate)

    def step(self) -> list[tuple[Predictions, EvalSet]]:
        """Run one round, and return `predictions()`."""
        self._advance()
        return self.predictions()

    @abstractmethod
    def predictions(self) -> list[tuple[Predictions, EvalSet]]:
        """Each eval set with its current predictions, as `Evaluator.evaluate` takes them."""

    def checkpoint(self) -> object:
        """A cheap token from which `model` can later build the model as it is now."""
        return self._latest

    def model(self, checkpoint: object = None) -> Model:
        """The model at a checkpoint, by default the current one. Further rounds don't change it."""
        checkpoint = self._latest if checkpoint is None else checkpoint
        if not isinstance(checkpoint, _LearnerState) or checkpoint.learner is not self._learner:
            raise ParameterError("That checkpoint is not from this trainer's checkpoint().")
        ensemble = self._learner.ensemble(checkpoint.state)
        if ensemble.n_rounds > self._first_round and (self._scale != 1 or checkpoint.shift):
            ensemble = _corrected(cast(Forest, ensemble), self._first_round, self._scale, checkpoint.shift)
        return self._plan.model(ensemble)

    @abstractmethod
    def _gather(self, method: Callable[..., list[T]], *arguments: Any) -> list[T]:
        """Call a method of `BaggedRows` wherever there are rows, and join the results."""

    @abstractmethod
    def _restart(self, bagging: Bagging) -> None:
        """Drop the learner's new trees, and begin again on the same bins. Never after a plain round."""

    def _settle(self, learning_rate: float, scale: float) -> None:
        """Take on what trials have chosen."""
        booster = dataclasses.replace(cast(GBTree, self.booster), learning_rate=learning_rate)
        self._plan = dataclasses.replace(self._plan, booster=booster)
        self._learning_rate, self._scale = learning_rate, scale

    def _match_total(self) -> None:
        """Make the current model's predictions add up to the targets, if the link is a logarithm."""
        if not (self._grows_trees and self.objective.predicts_mean_by_log()):
            return
        try:
            observed, predicted = map(sum, zip(*self._gather(BaggedRows.totals), strict=True))
        except OverflowError:
            return
        if observed > 0 and predicted > 0:
            self._latest = dataclasses.replace(self._latest, shift=math.log(observed / predicted))

    def _advance(self) -> None:
        if self._is_broken:
            raise ParameterError(
                "The last round was interrupted. Go on in a new Trainer, with init_model=trainer.model()."
            )
        self._is_broken = True  # a round that ends early may leave the margins half updated
        self._learner.step(self._learning_rate)
        self._latest = _LearnerState(self._learner, self._learner.checkpoint())
        self._n_rounds += 1
        self._is_broken = False

    def default_rounds(self, has_eval_set: bool) -> int:
        return self.booster.default_rounds(self._plan.shape, self.objective, has_eval_set)

    def _has_converged(self) -> bool:
        return bool(getattr(self._learner, "converged", False))

    def _is_training_data(self, eval_set: EvalSet) -> bool:
        return False


def _corrected(forest: Forest, first_round: int, scale: float, shift: float) -> Forest:
    """The shift goes into the last round, so that the base score and the earlier rounds stay as they are."""
    first, last = forest.tree_starts[forest.round_starts[[first_round, -2]]]
    values = np.array(forest.values)
    values[first:] *= scale
    n_trees = forest.n_trees - forest.round_starts[-2]
    values[last:] += (forest.features[last:] < 0) * (shift / n_trees)
    return dataclasses.replace(forest, values=values)
