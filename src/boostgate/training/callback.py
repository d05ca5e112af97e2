"""How user code takes part in the training loop."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from boostgate.evaluation.actions import EvalAction, Skip
from boostgate.evaluation.evaluator import Evaluator

if TYPE_CHECKING:
    from boostgate.model.model import Model
    from boostgate.training.trainer import Trainer


@dataclass(frozen=True)
class Progress:
    """Where a fit stands. Rounds count from 0, and a warm start goes on from its model's.

    Attributes:
        trainer: It runs the rounds.
        evaluator: It holds the scores so far.
        first_round: The number of the fit's first round.
        end_round: One past its last round, unless training stops early.
        round: The present one.
        action: What the evaluator made of this round.
    """

    trainer: Trainer
    evaluator: Evaluator
    first_round: int
    end_round: int
    round: int
    action: EvalAction = Skip()  # noqa: RUF009
    _kept: object = None

    def model(self) -> Model:
        """The model that `train` would return if it stopped now."""
        return self.trainer.model(self._kept)


class Callback:
    """Override any of the methods. A plain function serves as `after_round`."""

    def on_start(self, progress: Progress) -> None:
        """Called once for each fit, when its arguments have been checked."""

    def before_round(self, progress: Progress) -> None:
        """The place to set `progress.trainer.learning_rate`."""

    def after_round(self, progress: Progress) -> bool | None:
        """Sees the round's action, `Skip` and `Stop` included. Return True to stop training."""
        return None

    def on_end(self, progress: Progress) -> None:
        """Called however the fit ends, with the last finished round."""

    def before_validation(self) -> float:
        """Called first if internal validation is to choose the rounds. Returns the seconds it may take."""
        return math.inf


class FunctionCallback(Callback):
    def __init__(self, function: Callable[[Progress], object]) -> None:
        self._function = function

    def after_round(self, progress: Progress) -> bool:
        return bool(self._function(progress))


AnyCallback = Callback | Callable[[Progress], object]
