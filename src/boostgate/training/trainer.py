"""The one trainer, which runs a prepared fit round by round. It need not hold the rows."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from boostgate.data.dataset import Dataset
from boostgate.errors import ParameterError
from boostgate.evaluation.results import History
from boostgate.evaluation.sets import EvalSet
from boostgate.learning import Booster, Learner
from boostgate.model.model import Model
from boostgate.objectives.base import Objective
from boostgate.predictions import Predictions
from boostgate.support.parameters import check_number, checked_keywords
from boostgate.training.bags import BaggedRows, Bagging
from boostgate.training.finish import Findings, HeldOut, finish
from boostgate.training.local import LocalRows
from boostgate.training.prepare import PreparedFit, prepare
from boostgate.training.request import FitRequest
from boostgate.training.rows import T

_RISE = 0.8  # a rising rate goes from so much under its mean to as much over it


@dataclass(frozen=True, eq=False)
class _Checkpoint:
    learner: Learner
    state: object
    shift: float = 0.0  # what is added to its margins, so that it matches the training total


class TrainerCore:
    """The trainer as the loop and internal validation see it. Users hold a `Trainer`, which wraps it."""

    def __init__(self, fit: PreparedFit) -> None:
        self.plan, self.rows, self.eval_sets = fit.plan, fit.rows, fit.eval_sets
        self.n_rounds = 0 if fit.plan.start is None else fit.plan.start.n_rounds
        self.learning_rate = float(fit.plan.booster.learning_rate or 0)
        self.history: History | None = None  # the curve that chooses the rounds
        self.holds_out, self._held_out_sample = fit.holds_out, fit.held_out_sample
        self._learner, self._record = fit.rows.learner, fit.record
        self._findings = Findings(eval_sample=fit.eval_sample)
        self._is_broken = False
        if fit.plan.n_bags > 1:
            self.rows.restart(Bagging(fit.plan.n_bags), fit.plan.tree_settings())
        self.checkpoint = _Checkpoint(self._learner, self._learner.checkpoint())

    @classmethod
    def local(cls, request: FitRequest, data: Dataset, eval_sets: Any, n_threads: int | None) -> TrainerCore:
        return cls(prepare(request, LocalRows(data, eval_sets, n_threads)))

    def advance(self) -> None:
        """Run one round."""
        if self._is_broken:
            raise ParameterError(
                "The last round was interrupted. Go on in a new Trainer, with init_model=trainer.model()."
            )
        self._is_broken = True  # a round that ends early may leave the margins half updated
        self._learner.step(self.rate_of(self.n_rounds))
        self.checkpoint = _Checkpoint(self._learner, self._learner.checkpoint())
        self.n_rounds += 1
        self._is_broken = False

    def rate_of(self, round: int) -> float:
        """The learning rate, which over the booster's `rising_rounds` is only their mean."""
        n_rising = getattr(self.plan.booster, "rising_rounds", None) or 0
        if round >= n_rising:
            return self.learning_rate
        return self.learning_rate * (1 + _RISE * ((2 * round + 1) / n_rising - 1))

    def set_rate(self, learning_rate: float) -> None:
        """From the next round on, exactly."""
        self.learning_rate = learning_rate
        if getattr(self.plan.booster, "rising_rounds", None):
            self.plan = self.plan.with_settings(rising_rounds=0)

    def predictions(self) -> list[tuple[Predictions, EvalSet]]:
        return list(zip(self.rows.eval_predictions(self.checkpoint.shift), self.eval_sets, strict=True))

    def model(self, checkpoint: object = None) -> Model:
        checkpoint = self.checkpoint if checkpoint is None else checkpoint
        if not isinstance(checkpoint, _Checkpoint) or checkpoint.learner is not self._learner:
            raise ParameterError("That checkpoint is not from this trainer's checkpoint().")
        ensemble = self._learner.ensemble(checkpoint.state)
        history = History(self.history, self.history.best_round) if self.history else None
        findings = dataclasses.replace(self._findings, history=history)
        model = finish(self.plan, ensemble, findings, checkpoint.shift, self.rows)
        return Model(self._record.added_to(model.core))

    def default_rounds(self, has_eval_set: bool) -> int:
        return self.plan.booster.default_rounds(self.plan.shape, self.plan.objective, has_eval_set)

    def has_converged(self) -> bool:
        return bool(getattr(self._learner, "converged", False))

    def match_training_total(self) -> None:
        """Make the present model's predictions add up to the targets, if the link is a logarithm.

        A fit that stops early falls short of the total. One that runs to its optimum needs no help.
        """
        if not (self.plan.booster.can_overfit and self.plan.objective.predicts_mean_by_log()):
            return
        try:
            observed, predicted = map(sum, zip(*self.gather(BaggedRows.totals), strict=True))
        except OverflowError:
            return
        if observed > 0 and predicted > 0:
            self.checkpoint = dataclasses.replace(self.checkpoint, shift=math.log(observed / predicted))

    # What internal validation needs. It runs before the first round.

    def gather(self, method: Callable[..., list[T]], *arguments: Any) -> list[T]:
        """Call a method of `BaggedRows` wherever there are rows, and join the results."""
        return self.rows.gather(method, *arguments)

    def begin_validation(self, bagging: Bagging, **settings: Any) -> None:
        """Start the learner anew, without these folds, and with some of the booster's settings changed."""
        self.rows.restart(bagging, self.plan.with_settings(**settings).tree_settings())

    def boost_for_validation(self, n_rounds: int, learning_rate: float) -> None:
        for _ in range(n_rounds):
            self._learner.step(learning_rate)

    def settle(self, findings: Findings, **settings: Any) -> None:
        """Take on what internal validation has chosen, and go back to the start with all the rows."""
        self.plan = self.plan.with_settings(**settings)
        self.learning_rate = float(self.plan.booster.learning_rate or 0)
        self.rows.restart(Bagging(self.plan.n_bags, factors=findings.bag_factors), self.plan.tree_settings())
        self._findings = dataclasses.replace(findings, held_out=self._usable(findings.held_out))

    def _usable(self, held_out: HeldOut | None) -> HeldOut | None:
        """With the features that intervals need. None in a warm start, whose model may have seen the rows."""
        if held_out is None or self.plan.start is not None:
            return None
        return held_out if self._held_out_sample is None else held_out.with_features(self._held_out_sample)


@checked_keywords
class Trainer:
    """The steps of `train`, for a loop of your own.

    The arguments are those of `train`, less those that steer the rounds.

    Example:
        ```python
        trainer, evaluator = Trainer(data, eval_sets=[valid]), Evaluator()
        for round in range(100):
            action = evaluator.evaluate(round, trainer.step())
            if action.is_new_best:
                best = trainer.checkpoint()
        model = trainer.model(best)
        ```
    """

    def __init__(
        self,
        data: Dataset,
        objective: str | Objective | None = None,
        *,
        booster: Booster | None = None,
        eval_sets: Sequence[EvalSet | Dataset] | None = (),
        n_bags: int = 1,
        init_model: Model | None = None,
        base_score: float | Sequence[float] | None = None,
        positive_label: Any = None,
        classes: Sequence[Any] | None = None,
        n_threads: int | None = None,
        seed: int | None = None,
    ) -> None:
        request = FitRequest.checked(
            objective,
            booster=booster,
            n_bags=n_bags,
            init_model=init_model,
            base_score=base_score,
            positive_label=positive_label,
            classes=classes,
            seed=seed,
        )
        self.core = TrainerCore.local(request, data, eval_sets, n_threads)

    @property
    def n_rounds(self) -> int:
        """The rounds so far, a warm start's included: the number of the next round."""
        return self.core.n_rounds

    @property
    def objective(self) -> Objective:
        """The loss and its link."""
        return self.core.plan.objective

    @property
    def booster(self) -> Booster:
        """The settings in use, with every automatic one chosen."""
        return self.core.plan.booster

    @property
    def learning_rate(self) -> float:
        """The rate of the next round, or the mean of a rising one. It may be set between rounds."""
        return self.core.learning_rate

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        self.core.set_rate(check_number("learning_rate", rate))

    def step(self) -> list[tuple[Predictions, EvalSet]]:
        """Run one round, and return `predictions()`."""
        self.core.advance()
        return self.core.predictions()

    def predictions(self) -> list[tuple[Predictions, EvalSet]]:
        """Each eval set with its current predictions, as `Evaluator.evaluate` takes them."""
        return self.core.predictions()

    def checkpoint(self) -> object:
        """A cheap token from which `model` can later build the model as it is now."""
        return self.core.checkpoint

    def model(self, checkpoint: object = None) -> Model:
        """The model at a checkpoint, by default the current one. Further rounds don't change it."""
        return self.core.model(checkpoint)


def as_trainer(core: TrainerCore) -> Trainer:
    """What callbacks see of a fit."""
    trainer = Trainer.__new__(Trainer)
    trainer.core = core
    return trainer
