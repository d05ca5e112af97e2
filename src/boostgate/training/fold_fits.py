"""Brings the fits of a cross-validation to one number of rounds.

The predictions of models that stop at different rounds are on different scales, and can't be pooled.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boostgate.evaluation.actions import Continue, Stop
from boostgate.evaluation.evaluator import Evaluator
from boostgate.evaluation.results import History, RoundEvalResults
from boostgate.model.model import Model
from boostgate.training.callback import Progress
from boostgate.training.loop import Loop
from boostgate.training.trainer import TrainerCore


class _Scored(NamedTuple):
    results: RoundEvalResults
    choosing: RoundEvalResults  # the scores by which the round is chosen
    checkpoint: object


class FoldFit:
    """One fold, run through the loop. It remembers each scored round, and can go on past its own stop."""

    def __init__(self, trainer: TrainerCore, loop: Loop) -> None:
        self._trainer, self._loop = trainer, loop
        self._scored: dict[int, _Scored] = {}
        self.rates: dict[int, float] = {}
        loop.run(trainer, self._record)
        self.was_cut_short = loop.was_stopped_by_callback
        self._evaluator = Evaluator(loop.evaluator.metrics)

    @property
    def scored_rounds(self) -> list[int]:
        return list(self._scored)

    def results(self, round: int) -> RoundEvalResults:
        return self._scored[round].results

    def choosing_results(self, round: int) -> RoundEvalResults:
        return self._scored[round].choosing

    def model(self, round: int, history: History) -> Model:
        self._trainer.history = history
        return self._trainer.model(self._scored[round].checkpoint)

    def history(self, best: int | None, last: int) -> History:
        return History((own.results for round, own in self._scored.items() if round <= last), best)

    def reach(self, round: int, rates: dict[int, float]) -> bool:
        """Train up to a round, without callbacks, and score it. False if it was passed unscored."""
        trainer = self._trainer
        if round >= trainer.n_rounds:
            while round >= trainer.n_rounds:
                trainer.learning_rate = rates[trainer.n_rounds]
                trainer.advance()
            self._evaluator.evaluate(round, self._loop.predictions(trainer))
            self._note_scores(round, self._evaluator)
        return round in self._scored

    def _record(self, progress: Progress) -> None:
        self.rates[progress.round] = progress.trainer.learning_rate
        if progress.action.results is not None:
            self._note_scores(progress.round, progress.evaluator)

    def _note_scores(self, round: int, evaluator: Evaluator) -> None:
        choosing = RoundEvalResults(round, evaluator.latest_choosing)
        self._scored[round] = _Scored(evaluator.history[-1], choosing, self._trainer.checkpoint)


def common_rounds(fits: Sequence[FoldFit], loop: Loop) -> tuple[int | None, int]:
    """The best round and the last, as the loop would find them on the folds' mean score.

    The longest fit sets the limit and the learning rates, unless a callback has stopped one earlier.
    """
    cut_short = [fit for fit in fits if fit.was_cut_short]
    leader = (min if cut_short else max)(cut_short or fits, key=lambda fit: len(fit.rates))
    evaluator, last = loop.evaluator, 0
    evaluator.forget_scores()
    for round in leader.scored_rounds:
        if not all(fit.reach(round, leader.rates) for fit in fits):
            continue
        last, mean = round, _mean([fit.results(round) for fit in fits])
        action = evaluator.decide(mean, _mean([fit.choosing_results(round) for fit in fits]).results)
        if isinstance(action, Stop) or (isinstance(action, Continue) and loop.has_stalled(round)):
            break
    return evaluator.best_round, last


def _mean(folds: Sequence[RoundEvalResults]) -> RoundEvalResults:
    """Over the folds that have a score: one with a single class has no AUC."""
    values = np.array([[result.value for result in fold.results] for fold in folds])
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    means = np.nansum(values, axis=0) / np.where(counts > 0, counts, np.nan)
    pairs = zip(folds[0].results, means.tolist(), strict=True)
    return RoundEvalResults(folds[0].round, tuple(dataclasses.replace(r, value=value) for r, value in pairs))
