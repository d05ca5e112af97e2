"""The training loop: it asks the trainer for rounds, has them scored, and tells the callbacks."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any, assert_never

from boostgate.data.dataset import as_list
from boostgate.data.messages import warn
from boostgate.errors import ParameterError
from boostgate.evaluation.actions import Continue, EvalAction, NewBest, Skip, Stop
from boostgate.evaluation.evaluator import Evaluator
from boostgate.evaluation.sets import EvalSet
from boostgate.model.model import Model
from boostgate.predictions import Predictions
from boostgate.support.parameters import check_integer
from boostgate.training.auto_rounds import choose_rounds, validate_rounds
from boostgate.training.callback import AnyCallback, Callback, FunctionCallback, Progress
from boostgate.training.trainer import TrainerCore, as_trainer

# With n_rounds=None and no word on early stopping: give up after this long without a new best.
_AUTOMATIC_ROUNDS = 50
_AUTOMATIC_EVALUATIONS = 3


class TrainingInterrupted(KeyboardInterrupt):
    """Ctrl-C during `train`. `model` is the best so far, or None if there was no round yet."""

    def __init__(self, model: Model | None) -> None:
        super().__init__()
        self.model = model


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
        self.restore_best = restore_best

    def run(self, trainer: TrainerCore, observer: Callable[[Progress], None] | None = None) -> Model:
        """`observer` sees each round just before the callbacks do."""
        self._observer, self.was_stopped_by_callback = observer, False
        self._start(trainer)
        try:
            with contextlib.ExitStack() as stack:
                stack.callback(self.evaluator.release_data)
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

    def _start(self, trainer: TrainerCore) -> None:
        self._has_eval_set = bool(trainer.eval_sets)
        self._eval_set_chooses = self.evaluator.start_run(trainer.predictions())
        if self._eval_set_chooses:
            trainer.history = self.evaluator.history
        first = trainer.n_rounds
        count = self._rounds_to_add(trainer)
        self._best: object = None
        self._progress = Progress(as_trainer(trainer), self.evaluator, first, first + count, first)

    def _rounds_to_add(self, trainer: TrainerCore) -> int:
        if self._n_rounds is None and self._eval_set_chooses:
            return trainer.default_rounds(has_eval_set=True)
        if self._n_rounds is not None and not (self._n_rounds and trainer.holds_out):
            return self._n_rounds
        seconds = min((callback.before_validation() for callback in self._callbacks), default=math.inf)
        try:
            if self._n_rounds is None:
                return choose_rounds(trainer, seconds)
            validate_rounds(trainer, self._n_rounds, seconds)
            return self._n_rounds
        except KeyboardInterrupt as interrupt:
            raise TrainingInterrupted(None).with_traceback(interrupt.__traceback__) from None

    def _boost(self, trainer: TrainerCore) -> None:
        for round in range(self._progress.first_round, self._progress.end_round):
            for callback in self._callbacks:
                callback.before_round(self._at(round, Skip()))
            trainer.advance()
            converged = self._n_rounds is None and trainer.has_converged()
            action = self._evaluate(round, force=converged or round + 1 == self._progress.end_round)
            stop = self._obey(round, action) or converged
            if stop and isinstance(action, Skip):  # this became the last round
                action = self._evaluate(round, force=True)
                if self._has_eval_set:
                    self._obey(round, action)
            if stop:
                return

    def _evaluate(self, round: int, force: bool) -> EvalAction:
        if not (force or (self._has_eval_set and self.evaluator.is_due(round))):
            return Skip()
        predictions = self.predictions(self._progress.trainer.core)
        return self.evaluator.evaluate(round, predictions, force=True) if predictions else Skip()

    def predictions(self, trainer: TrainerCore) -> list[tuple[Predictions, EvalSet]]:
        """Those of the model as it would be returned now, so that its score is the one that is reported."""
        if self._n_rounds is None:
            trainer.match_training_total()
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
                self._best = self._progress.trainer.checkpoint() if self.restore_best else None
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
        if self._n_rounds is not None or evaluator.has_stopping_rule:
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
