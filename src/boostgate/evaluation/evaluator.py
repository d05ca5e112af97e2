"""The evaluator: predictions in, an action out."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from boostgate import metrics as all_metrics
from boostgate.errors import ParameterError, suggest
from boostgate.evaluation.actions import Continue, EvalAction, NewBest, Skip, Stop
from boostgate.evaluation.results import EvalResult, History, RoundEvalResults
from boostgate.evaluation.sets import (
    EvalSet,
    Scorer,
    choosing_metric,
    default_metric,
    distinct_names,
    may_choose,
    scorer_of,
)
from boostgate.metrics.base import Metric
from boostgate.predictions import Predictions
from boostgate.support.parameters import check_choice, check_integer, check_number, checked_keywords

__all__ = ["EarlyStoppingConfig", "EvalSet", "Evaluator"]


@checked_keywords
@dataclass(frozen=True)
class EarlyStoppingConfig:
    """Stop after `patience` evaluations that don't beat the best score by more than `min_delta`.

    Attributes:
        enabled: Whether to stop at all.
        patience: Evaluations, not rounds.
        min_delta: In the metric's own unit.
        eval_set: The name of the set that decides. By default the first that is not the training rows.
        mode: With several metrics, which must plateau. The first always names the best round.
    """

    enabled: bool = False
    patience: int = 10
    min_delta: float = 0.0
    eval_set: str | None = None
    mode: Literal["first", "any", "all"] = "first"

    def __post_init__(self) -> None:
        if self.enabled not in (True, False):
            raise ParameterError(f"enabled is {self.enabled!r}. Give True or False, and patience by name.")
        check_integer("patience", self.patience, 1)
        check_number("min_delta", self.min_delta)
        check_choice("mode", self.mode, ("first", "any", "all"))


@dataclass
class _Plateau:
    """One metric's best value, and the evaluations since."""

    best: float = math.nan
    waited: int = 0

    def improves(self, result: EvalResult, min_delta: float) -> bool:
        if result.higher_is_better:
            better = result.value > self.best + min_delta
        else:
            better = result.value < self.best - min_delta
        improved = math.isfinite(result.value) and (better or math.isnan(self.best))
        self.best, self.waited = (result.value, 0) if improved else (self.best, self.waited + 1)
        return improved


@checked_keywords
class Evaluator:
    """Scores predictions and tracks the best round. It neither logs nor sees a model.

    Args:
        metric: A name, a `Metric` or a list of them. None takes the objective's default.
        eval_period: Every so many rounds are scored, and the last one.
        early_stopping: When to stop. Any config turns off the automatic stop of `n_rounds=None`.

    Attributes:
        history (History): The results of each evaluated round of the latest fit.

    Example:
        ```python
        evaluator = Evaluator("auc", early_stopping=EarlyStoppingConfig(enabled=True, patience=20))
        model = train(data, eval_sets=[valid], evaluator=evaluator)
        print(evaluator.best_round, evaluator.best_value)
        ```
    """

    def __init__(
        self,
        metric: str | Metric | Sequence[str | Metric] | None = None,
        eval_period: int = 1,
        early_stopping: EarlyStoppingConfig | None = None,
    ) -> None:
        check_integer("eval_period", eval_period, 1)
        if not isinstance(early_stopping, EarlyStoppingConfig | None):
            raise ParameterError(
                f"early_stopping is {early_stopping!r}. Give EarlyStoppingConfig(enabled=True, patience=...)."
            )
        self.metric = metric
        self.eval_period = eval_period
        self.early_stopping = early_stopping or EarlyStoppingConfig()
        self._stopping_was_given = early_stopping is not None
        for requested in self._requested():
            all_metrics.get(requested)
        self.reset()

    def reset(self) -> None:
        """Forget the best round and start a new history."""
        self.history = History()
        self._metrics: tuple[Metric, ...] = ()
        self._metric_names: list[str] = []
        self._plateaus: list[_Plateau] = []
        self._best: RoundEvalResults | None = None
        self._best_value, self._may_choose = math.nan, True
        self.latest_choosing: Sequence[EvalResult] = ()  # the scores that the last action was decided on
        self.release_data()

    @property
    def best_round(self) -> int | None:
        """None until a finite score has been seen."""
        return self.history.best_round

    @property
    def best_value(self) -> float:
        """The first metric on the watched set at the best round; NaN if there is none yet."""
        return self._best_value

    @property
    def best_results(self) -> RoundEvalResults | None:
        """Every score of the best round."""
        return self._best

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """The metrics of this run. Empty until the objective or the first predictions have been seen."""
        return self._metrics

    def evaluate(
        self, round: int, predictions: Iterable[tuple[Predictions, EvalSet]], force: bool = False
    ) -> EvalAction:
        """Score each eval set's predictions after a round, counted from 0. `force` overrides the period."""
        check_integer("round", round, 0)
        if not force and not self.is_due(round):
            return Skip()
        pairs = _checked_pairs(predictions)
        names = distinct_names([eval_set for _, eval_set in pairs])
        watched = self._watched(pairs)
        if not pairs:
            return Continue(RoundEvalResults(round, ()))
        if not self._metrics:
            self._choose_metrics(*pairs[watched])
        scores = [self._score(name, *pair) for name, pair in zip(names, pairs, strict=True)]
        results = RoundEvalResults(round, tuple(result for of_set in scores for result in of_set))
        self._may_choose = may_choose(pairs[watched][1])
        self.latest_choosing = self._choosing_scores(scores[watched], *pairs[watched])
        return self.decide(results, self.latest_choosing)

    def __repr__(self) -> str:
        return f"Evaluator({self.metric!r}, {self.eval_period}, {self.early_stopping})"

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_scorers": {}, "_choosing_scorers": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickles of releases 1 and 2 have the best value only in the first plateau."""
        best = state["_plateaus"][0].best if state["_plateaus"] else math.nan
        vars(self).update({"_best_value": best, "_choosing_scorers": {}} | state)

    # The next six members are for the training loop.

    @property
    def has_stopping_rule(self) -> bool:
        return self._stopping_was_given

    def decide(self, results: RoundEvalResults, choosing: Sequence[EvalResult]) -> EvalAction:
        """If no set may choose, the model is that of the last round, so each round is the best so far."""
        config = self.early_stopping
        self.history.append(results)
        improved = [p.improves(r, config.min_delta) for p, r in zip(self._plateaus, choosing, strict=True)]
        # A new best outranks another metric's plateau, or the best round would have no checkpoint.
        if improved[0] or not self._may_choose:
            self._best, self.history.best_round = results, results.round
            self._best_value = next(r.value for r in results.results if r.name == choosing[0].name)
            return NewBest(results)
        spent = [plateau.waited >= config.patience for plateau in self._plateaus]
        if config.enabled and {"first": spent[0], "any": any(spent), "all": all(spent)}[config.mode]:
            return Stop(results)
        return Continue(results)

    def forget_scores(self) -> None:
        """`reset`, but for the metrics that were chosen."""
        self.history, self._best, self._best_value = History(), None, math.nan
        self._plateaus = [_Plateau() for _ in self._metrics]

    def release_data(self) -> None:
        """Let go of the eval sets' data."""
        self._scorers: dict[EvalSet, list[Scorer]] = {}
        self._choosing_scorers: dict[EvalSet, list[Scorer | None]] = {}

    def start_run(self, pairs: Sequence[tuple[Predictions, EvalSet]]) -> bool:
        """Refuse now whatever `evaluate` would refuse. Returns whether a set will choose the round."""
        self.reset()
        watched = self._watched(pairs)
        if not pairs:
            return False
        self._choose_metrics(*pairs[watched])
        for predictions, eval_set in pairs:
            self._scorers_of(eval_set, predictions)
        return may_choose(pairs[watched][1])

    def is_due(self, round: int) -> bool:
        return round % self.eval_period == 0

    def _score(self, name: str, predictions: Predictions, eval_set: EvalSet) -> list[EvalResult]:
        return [
            EvalResult(name, label, float(scorer(predictions)), bool(metric.higher_is_better))
            for metric, label, scorer in zip(
                self._metrics, self._metric_names, self._scorers_of(eval_set, predictions), strict=True
            )
        ]

    def _choosing_scores(
        self, reported: list[EvalResult], predictions: Predictions, eval_set: EvalSet
    ) -> list[EvalResult]:
        """Mostly those that are reported. See `training/criterion.py` for when they are not."""
        if eval_set not in self._choosing_scorers:
            pairs = [(metric, choosing_metric(eval_set, metric)) for metric in self._metrics]
            self._choosing_scorers[eval_set] = [
                None if own is metric else scorer_of(eval_set, own, predictions) for metric, own in pairs
            ]
        return [
            result if scorer is None else replace(result, value=float(scorer(predictions)))
            for result, scorer in zip(reported, self._choosing_scorers[eval_set], strict=True)
        ]

    def _scorers_of(self, eval_set: EvalSet, like: Predictions) -> list[Scorer]:
        """Labels are encoded and checked once for each set, not once a round."""
        if eval_set not in self._scorers:
            if len(self._scorers) > 100:  # the caller makes new sets every round
                self.release_data()
            self._scorers[eval_set] = [scorer_of(eval_set, metric, like) for metric in self._metrics]
        return self._scorers[eval_set]

    def _requested(self) -> list[str | Metric]:
        if self.metric is None:
            return []
        if not isinstance(self.metric, list | tuple):
            return [self.metric]  # type: ignore[list-item]
        if not self.metric:
            raise ParameterError("The list of metrics is empty. Give None for the objective's default.")
        return list(self.metric)

    def _choose_metrics(self, like: Predictions, eval_set: EvalSet) -> None:
        default = default_metric(eval_set, like)
        self._metrics = tuple(all_metrics.get(each, like=default) for each in self._requested())
        if not self._metrics:
            if default is None:
                raise ParameterError(f"{like.kind.name} predictions have no default metric. Name one.")
            self._metrics = (default,)
        names = [metric.name for metric in self._metrics]
        self._metric_names = [m.full_name if names.count(m.name) > 1 else m.name for m in self._metrics]
        self._plateaus = [_Plateau() for _ in self._metrics]

    def _watched(self, pairs: Sequence[tuple[Predictions, EvalSet]]) -> int:
        """The position of the set that decides, or of the first if none may."""
        config, sets = self.early_stopping, [eval_set for _, eval_set in pairs]
        names = distinct_names(sets)
        if config.enabled and not names:
            raise ParameterError(
                "Early stopping needs an eval set. Pass eval_sets=[EvalSet(valid)], or turn it off."
            )
        if config.eval_set is None or not names:
            return next((at for at, eval_set in enumerate(sets) if may_choose(eval_set)), 0)
        if config.eval_set not in names:
            raise ParameterError(
                f"No eval set is named {config.eval_set!r}. {suggest(config.eval_set, names)}"
            )
        if not may_choose(sets[names.index(config.eval_set)]):
            raise ParameterError(
                f"The eval set {config.eval_set!r} is the training data, whose score can't choose the round. "
                "Name a set of held-out rows, or none."
            )
        return names.index(config.eval_set)


def _checked_pairs(given: Iterable[tuple[Predictions, EvalSet]]) -> list[tuple[Predictions, EvalSet]]:
    pairs = list(given) if isinstance(given, Iterable) else [given]
    for pair in pairs:
        match pair:
            case (Predictions(), EvalSet()):
                pass
            case _:
                raise ParameterError(
                    "evaluate takes a list of (Predictions, EvalSet) pairs. "
                    "Wrap an array as Predictions(kind, array), and a Dataset as EvalSet(dataset)."
                )
    return pairs
