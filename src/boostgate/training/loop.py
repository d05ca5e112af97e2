"""The training loop."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any, assert_never

from boostgate.data.dataset import Dataset, as_list
from boostgate.data.messages import warn
from boostgate.errors import ParameterError
from boostgate.evaluation.actions import Continue, EvalAction, NewBest, Skip, Stop
from boostgate.evaluation.evaluator import Evaluator
from boostgate.evaluation.sets import EvalSet
from boostgate.learning import Booster
from boostgate.model.model import Model
from boostgate.objectives.base import Objective
from boostgate.predictions import Predictions
from boostgate.support.parameters import check_integer, checked_keywords
from boostgate.training.callback import AnyCallback, Callback, FunctionCallback, Progress
from boostgate.training.round_search import choose_rounds
from boostgate.training.stepper import Stepper
from boostgate.training.trainer import Trainer

# With n_rounds=None and no word on early stopping: give up after this long without a new best.
_AUTOMATIC_ROUNDS = 50
_AUTOMATIC_EVALUATIONS = 3


class TrainingInterrupted(KeyboardInterrupt):
    """Ctrl-C during `train`. `model` is the best so far, or None if there was no round yet."""

    def __init__(self, model: Model | None) -> None:
        super().__init__()
        self.model = model


@checked_keywords
def train(
    data: Dataset,
    objective: str | Objective | None = None,
    *,
    booster: Booster | None = None,
    n_rounds: int | None = None,
    n_bags: int = 1,
    eval_sets: Sequence[EvalSet | Dataset] | None = (),
    evaluator: Evaluator | None = None,
    callbacks: Sequence[AnyCallback] | None = (),
    init_model: Model | None = None,
    restore_best: bool = True,
    base_score: float | Sequence[float] | None = None,
    positive_label: Any = None,
    classes: Sequence[Any] | None = None,
    n_threads: int | None = None,
    seed: int | None = None,
) -> Model:
    """Fit a model.

    Args:
        data: The training rows, with their labels.
        objective: A name, such as "logistic", or an `Objective`. None infers it from the labels.
        booster: A `GBTree`, which is the default, or a `GBLinear`.
        n_rounds: None stops once the eval set's score no longer improves. Without an eval set, trials on
            held-out rows then choose the rounds for a fit on all rows.
        n_bags: Above 1, the model is the mean of so many fits on parts of the rows.
        eval_sets: Rows to score while training.
        evaluator: The metrics, their period and early stopping. It holds the history afterwards.
        callbacks: Functions of a `Progress`, or `Callback`s.
        init_model: A model that gets `n_rounds` more rounds. It supplies the objective, booster and seed
            that are not given.
        restore_best: With an eval set, return the model of the best round. False keeps the last.
        base_score: The first prediction, as a probability or a mean. None fits it.
        positive_label: The class whose probability is predicted. By default the later in sorted order.
        classes: Every class, if these rows lack some.
        n_threads: By default all cores.
        seed: By default 0.
    """
    loop = Loop(n_rounds, evaluator, callbacks, restore_best)
    trainer = Trainer(
        data,
        objective,
        booster=booster,
        eval_sets=eval_sets,
        n_bags=n_bags,
        init_model=init_model,
        base_score=base_score,
        positive_label=positive_label,
        classes=classes,
        n_threads=n_threads,
        seed=seed,
    )
    return loop.run(trainer)


class Loop:
    """The arguments of `train` that steer the rounds, checked before any data is prepared."""

    def __init__(
        self,
        n_rounds: int | None = None,
        evaluator: Evaluator | None = None,
        callbacks: Sequence[AnyCallback] | None = (),
        restore_best: bool = True,
    ) -> None:
        if n_rounds is not None:
            check_integer("n_rounds", n_rounds, 0)
        if restore_best not in (True, False):
            raise ParameterError(f"restore_best is {restore_best!r}. Give True or False.")
        if not isinstance(evaluator, Evaluator | None):
            raise ParameterError(f"evaluator is {evaluator!r}. Give Evaluator(metric=...).")
        self.evaluator = evaluator or Evaluator()
        self._n_rounds = n_rounds
        self._callbacks = _as_callbacks(callbacks)
        self._restore_best = restore_best

    def run(self, trainer: Stepper, observer: Callable[[Progress], None] | None = None) -> Model:
        """`observer` sees each round just before the callbacks do."""
        self._observer, self.was_stopped_by_callback = observer, False
        self._start(trainer)
        try:
            with contextlib.ExitStack() as stack:
                stack.callback(self.evaluator._release)
                for callback in self._callbacks:
                    callback.on_start(self._progress)
                    stack.callback(self._finish, callback)
                self._boost(trainer)
        except KeyboardInterrupt as interrupt:
            model = self._progress.model()
            stopped = TrainingInterrupted(model if model.n_rounds else None)
            raise stopped.with_traceback(interrupt.__traceback__) from None
        if self.evaluator.history and self.evaluator.best_round is None:
            warn("The eval set never had a finite score, so the last round is kept.")
        return self._progress.model()

    def _start(self, trainer: Stepper) -> None:
        watched = self.evaluator._prepare(trainer.predictions())
        self._has_eval_set = watched is not None
        chooses_by_it = self._restore_best or self.evaluator.early_stopping.enabled
        if watched is not None and chooses_by_it and trainer._is_training_data(watched):
            warn(
                f"The eval set {watched.name!r}, which picks the best round, is the training data. "
                "Put held-out data first, or name it in EarlyStoppingConfig(eval_set=...).",
            )
        first = trainer.n_rounds
        count = self._automatic_rounds(trainer) if self._n_rounds is None else self._n_rounds
        self._best: object = None
        self._progress = Progress(trainer, self.evaluator, first, first + count, first)

    def _automatic_rounds(self, trainer: Stepper) -> int:
        if self._has_eval_set:
            return trainer.default_rounds(has_eval_set=True)
        seconds = min((callback._before_trials() for callback in self._callbacks), default=math.inf)
        try:
            return choose_rounds(trainer, seconds)
        except KeyboardInterrupt as interrupt:
            raise TrainingInterrupted(None).with_traceback(interrupt.__traceback__) from None

    def _boost(self, trainer: Stepper) -> None:
        for round in range(self._progress.first_round, self._progress.end_round):
            for callback in self._callbacks:
                callback.before_round(self._at(round, Skip()))
            trainer._advance()
            converged = self._n_rounds is None and trainer._has_converged()
            action = self._evaluate(round, force=converged or round + 1 == self._progress.end_round)
            stop = self._obey(round, action) or converged
            if stop and isinstance(action, Skip):  # this became the last round
                action = self._evaluate(round, force=True)
                if self._has_eval_set:
                    self._obey(round, action)
            if stop:
                return

    def _evaluate(self, round: int, force: bool) -> EvalAction:
        if not (force or (self._has_eval_set and self.evaluator._is_due(round))):
            return Skip()
        predictions = self.predictions(self._progress.trainer)
        return self.evaluator.evaluate(round, predictions, force=True) if predictions else Skip()

    def predictions(self, trainer: Stepper) -> list[tuple[Predictions, EvalSet]]:
        """Those of the model as it would be returned now, so that its score is the one that is reported."""
        if self._n_rounds is None:
            trainer._match_total()
        return trainer.predictions()

    def _obey(self, round: int, action: EvalAction) -> bool:
        """Act on the evaluator's word and tell the callbacks. Returns whether to stop."""
        stop = False
        match action:
            case Skip():
                pass
            case Continue():
                stop = self.has_stalled(round)
            case NewBest():
                self._best = self._progress.trainer.checkpoint() if self._restore_best else None
            case Stop():
                stop = True
            case _:
                assert_never(action)
        self._progress = self._at(round, action)
        if self._observer is not None:
            self._observer(self._progress)
        requests = [callback.after_round(self._progress) for callback in self._callbacks]
        self.was_stopped_by_callback |= any(requests)
        return stop or any(requests)

    def has_stalled(self, round: int) -> bool:
        evaluator = self.evaluator
        if self._n_rounds is not None or evaluator._stopping_was_given:
            return False
        best = self._progress.first_round if evaluator.best_round is None else evaluator.best_round
        return round - best >= max(_AUTOMATIC_ROUNDS, _AUTOMATIC_EVALUATIONS * evaluator.eval_period)

    def _at(self, round: int, action: EvalAction) -> Progress:
        last = self._progress
        return Progress(
            last.trainer, last.evaluator, last.first_round, last.end_round, round, action, self._best
        )

    def _finish(self, callback: Callback) -> None:
        callback.on_end(self._progress)


def _as_callbacks(given: Any) -> list[Callback]:
    listed = as_list(given)
    for callback in listed:
        if isinstance(callback, type) or not (isinstance(callback, Callback) or callable(callback)):
            raise ParameterError(
                f"{callback!r} is not a callback. Give a function of one argument, or a Callback instance."
            )
    return [each if isinstance(each, Callback) else FunctionCallback(each) for each in listed]
