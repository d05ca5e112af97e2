"""What the loop drives. It need not hold the rows: they may be on disk, or on other machines."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

from boostgate.errors import ParameterError
from boostgate.evaluation.sets import EvalSet
from boostgate.learning import Booster, Learner
from boostgate.model.model import Model
from boostgate.objectives.base import Objective
from boostgate.predictions import Predictions
from boostgate.support.parameters import check_number
from boostgate.training.plan import FitPlan


@dataclass(frozen=True, eq=False)
class _LearnerState:
    learner: Learner
    state: object


class Stepper(ABC):
    """A plan and the learner that carries it out. Subclasses say where the eval sets' predictions are."""

    def __init__(self, plan: FitPlan, learner: Learner) -> None:
        self._plan = plan
        self._learner = learner
        self._n_rounds = 0 if plan.start is None else plan.start.n_rounds
        self._learning_rate = float(plan.booster.learning_rate or 0)
        self._latest = _LearnerState(learner, learner.checkpoint())
        self._is_broken = False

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
        return self._plan.model(self._learner.ensemble(checkpoint.state))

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

    def _default_rounds(self, has_eval_set: bool) -> int:
        return self.booster._default_rounds(self._plan.shape, self.objective, has_eval_set)

    def _has_converged(self) -> bool:
        return bool(getattr(self._learner, "converged", False))

    def _is_training_data(self, eval_set: EvalSet) -> bool:
        return False
