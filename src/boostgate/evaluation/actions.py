"""What the evaluator tells the training loop to do."""

from __future__ import annotations

from dataclasses import dataclass

from boostgate.evaluation.results import RoundEvalResults


class _Action:
    @property
    def is_new_best(self) -> bool:
        """Whether this is a `NewBest`."""
        return isinstance(self, NewBest)

    @property
    def should_stop(self) -> bool:
        """Whether this is a `Stop`."""
        return isinstance(self, Stop)


@dataclass(frozen=True)
class Skip(_Action):
    """Not an evaluation round: nothing was computed."""

    @property
    def results(self) -> None:
        return None


@dataclass(frozen=True)
class Continue(_Action):
    """Evaluated, and no better than before."""

    results: RoundEvalResults


@dataclass(frozen=True)
class NewBest(_Action):
    """The best score so far: keep a checkpoint."""

    results: RoundEvalResults


@dataclass(frozen=True)
class Stop(_Action):
    """Patience has run out. This round is never the best one."""

    results: RoundEvalResults


EvalAction = Skip | Continue | NewBest | Stop
"""What `Evaluator.evaluate` returns. Each has `results`, `is_new_best` and `should_stop`."""
