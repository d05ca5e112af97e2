"""How a fit without an eval set chooses its rounds: by internal validation.

A quick fit leaves out one fold of the validation plan, and is scored on it until the score stops improving.
Boosting with many small steps ends up close to boosting with a few large ones, as long as the *total
shrinkage*, the rounds times the learning rate, is the same. So the quick fit takes large steps, and only
its best total shrinkage carries over to the final fit, which has all the rows.

Two things make the final fit cheaper. Only the early trees need small steps, as they decide on the large
effects, so its learning rate rises from round to round. And a fit that is still improving late lacks
capacity: it tries larger trees, which get further in fewer rounds where features interact deeply.

Under log loss, long fits grow overconfident while they still rank the rows better and better. So each check
also tries *temperature scaling*: the new trees multiplied by a factor a little under 1.
"""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from boostgate import metrics
from boostgate.errors import DataError, ParameterError
from boostgate.evaluation.results import EvalResult, History, RoundEvalResults
from boostgate.metrics.base import Metric
from boostgate.predictions import PredictionKind, TaskKind
from boostgate.training.bag_kinds import N_KINDS, bag_factors, choose_weights
from boostgate.training.bags import BaggedRows, Bagging
from boostgate.training.criterion import Criterion
from boostgate.training.finish import Findings, HeldOut
from boostgate.training.plan import FitPlan
from boostgate.training.trainer import TrainerCore
from boostgate.tree import defaults

_MIN_ROWS = 50  # a fifth of fewer says less than a rule of thumb
_WANTED_ROWS, _MAX_FOLDS = 1200, 4  # to score on; smaller data is validated on several folds
_WANTED_UNDER_TIME = 6000, 5  # the same, where neighbouring rows say much the same
_ROWS_OF_A_UNIT = 10  # more than these add little to what the unit says
_MAX_WEIGHT = 100  # times the typical one, so that no row decides alone

# The quick fit's rate is so many times the final one's, within limits where total shrinkage carries over.
# A rate for classes is higher to begin with, and larger steps would make it choose too low a temperature.
_SPEED_UP, _SPEED_UP_FOR_CLASSES, _QUICK_RATES = 4.5, 3, (0.15, 0.3)
# The score is flat near its best, so checks 12% apart are enough, and a long fit may take longer steps.
_CHECK_GROWTH, _ROUNDS_PER_DOUBLING = 1.12, 100
# It ends once the last third of its rounds gained less than this share of the loss, or of all the gain.
_PATIENCE, _TOLERANCE = 1.5, 0.002
_LEAST_GAIN_UNDER_TIME = 0.003  # of the loss. What gains less on held-out stretches tends to lose later on
# On so many rows the score is flat for long before it turns. The fit then does without the last bit, which
# would be half of the wait: this share of the loss, or of all the gain if that is less.
_MANY_ROWS, _SPARED_LOSS, _SPARED_GAIN = 400_000, 0.003, 0.01
_MIN_SHRINKAGE = 3.0  # an interaction may take this long to show

# The final fit has more rows and takes smaller steps, so it overfits later. Under time that is cancelled out:
# the future is further from the training rows than a held-out stretch is.
_LONGER = 1.35
# A rising rate has the loss of a constant one at a mean so many times as high, and more in a long fit.
_RISING_GAIN, _LONG_SHRINKAGE, _HIGHEST_MEAN_RATE = 1.6, 12.0, 0.15
_FEWEST_ROUNDS, _MOST_ROUNDS = 40, 1600  # beyond these an automatic learning rate gives way

# Larger trees are tried if the last third of this shrinkage gained this share of the loss.
_LATE_SHRINKAGE, _LATE_GAIN = 16.0, 0.005
# With three times the leaves a tree takes up to twice as long, so they must do as well in half the rounds.
_MORE_LEAVES, _ROWS_PER_LEAF = 3, 30
_EARLY_LEAD = 1.4  # halfway through their trial, those that go on to win are so many times as far or more
_MOST_SHRINKAGE_OF_LARGER = 50.0  # it takes them further than the limit takes the usual trees, in less time

_TEMPERATURES = [round(0.95**step, 3) for step in range(16)]
_MIN_TEMPERATURE_GAIN = 0.003  # of the loss. Less is likely to be chance


class _Check(NamedTuple):
    loss: float
    shrinkage: float
    temperature: float = 1.0


def choose_rounds(trainer: TrainerCore, seconds: float = math.inf) -> int:
    """The number of rounds to add. The trainer is left at its start, with the settings that go with them."""
    deadline, bagging = time.monotonic() + seconds, _validation_bagging(trainer)
    if bagging is None:
        return trainer.default_rounds(has_eval_set=False)
    fit = _QuickFit(trainer, bagging, deadline)
    if not fit.checks:
        trainer.settle(Findings())
        return trainer.default_rounds(has_eval_set=False)
    fit = _with_best_capacity(fit, _larger_trees(trainer.plan))
    fit.run(until=_MOST_SHRINKAGE_OF_LARGER if fit.settings else math.inf)

    best, plan = fit.best(), trainer.plan
    chosen = fit.first_as_good(best)
    longer = _LONGER if plan.validation.folds_by_time is None else 1.0
    rate, rises = _final_rate(plan, longer * chosen.shrinkage)

    def n_rounds(check: _Check) -> int:
        return defaults.rounds_for(longer * check.shrinkage, rate)

    trainer.history = fit.history(chosen, lambda check: trainer.n_rounds + n_rounds(check) - 1)
    settings = fit.settings | {"learning_rate": rate} | ({"rising_rounds": n_rounds(chosen)} if rises else {})
    findings = _with_bag_weights(Findings(chosen.temperature, fit.held_out_at(best)), plan, fit.metric)
    trainer.settle(findings, **settings)
    return n_rounds(chosen)


def validate_rounds(trainer: TrainerCore, n_rounds: int, seconds: float = math.inf) -> None:
    """Predict held-out rows after the given rounds, for a model that is calibrated on them."""
    deadline, bagging = time.monotonic() + seconds, _validation_bagging(trainer)
    if bagging is None or trainer.plan.start is not None:
        return
    trainer.begin_validation(bagging)
    for round in range(n_rounds):
        trainer.boost_for_validation(1, trainer.rate_of(round))
        if time.monotonic() >= deadline:
            break
    trainer.settle(Findings(held_out=HeldOut.joined(trainer.gather(BaggedRows.held_out_rows, 1.0))))


def _with_best_capacity(fit: _QuickFit, larger_trees: dict[str, Any]) -> _QuickFit:
    """This fit, or one with larger trees if it is still improving late and they do better."""
    fit.run(until=_LATE_SHRINKAGE)
    if not larger_trees or fit.has_ended() or fit.recent_gain() <= _LATE_GAIN * abs(fit.best().loss):
        return fit
    resume, larger = fit.paused_for(**larger_trees)
    larger.run(until=fit.shrinkage / 4)
    if larger.loss_at(larger.shrinkage) <= fit.loss_at(_EARLY_LEAD * larger.shrinkage):
        larger.run(until=fit.shrinkage / 2)
    if larger.best().loss <= fit.best().loss:
        return larger
    resume()
    return fit


def _larger_trees(plan: FitPlan) -> dict[str, Any]:
    """Their settings; none if the user has set the trees' size, or if the rows are too few."""
    booster: Any = plan.booster
    leaves = min(
        _MORE_LEAVES * booster.max_leaves, int(plan.shape.n_rows / plan.shape.repeats) // _ROWS_PER_LEAF
    )
    is_open = {"max_leaves", "max_depth"} <= plan.open_settings
    if not is_open or leaves < 1.5 * booster.max_leaves:
        return {}
    others = defaults.for_precise_data(booster)
    return {"max_leaves": leaves} | {name: others[name] for name in others.keys() & plan.open_settings}


def _with_bag_weights(findings: Findings, plan: FitPlan, metric: Metric) -> Findings:
    """With the weights that score best, and the held-out margins of that mean."""
    held_out = findings.held_out
    if held_out is None or held_out.bag_margins is None:
        return findings
    targets = held_out.targets
    labels = targets.values[:, 0] if targets.values.shape[1] == 1 else targets.values

    def loss(margins: np.ndarray) -> float:
        predictions = plan.objective.predictions_of_margins(np.ascontiguousarray(margins))
        score = metric.merge_shard_parts(
            [metric.shard_part(predictions, labels, targets.weights, targets.groups)]
        )
        return math.inf if math.isnan(score) else -score if metric.higher_is_better else score

    weights = choose_weights(held_out.bag_margins, loss)
    margins = np.einsum("b,bor->or", weights, held_out.bag_margins)
    held_out = dataclasses.replace(held_out, margins=margins, bag_margins=None)
    return dataclasses.replace(findings, held_out=held_out, bag_factors=bag_factors(weights, plan.n_bags))


def _final_rate(plan: FitPlan, shrinkage: float) -> tuple[float, bool]:
    """The mean learning rate, and whether it is to rise."""
    rate = float(plan.booster.learning_rate or 0)
    if "learning_rate" not in plan.open_settings:
        return rate, False
    rises = "rising_rounds" in plan.open_settings and plan.start is None
    if rises:
        gain = max(_RISING_GAIN, math.sqrt(shrinkage / _LONG_SHRINKAGE))
        rate = max(rate, min(gain * rate, _HIGHEST_MEAN_RATE))
    return float(f"{min(max(rate, shrinkage / _MOST_ROUNDS), shrinkage / _FEWEST_ROUNDS):.3g}"), rises


def _validation_bagging(trainer: TrainerCore) -> Bagging | None:
    """None if there is too little to hold out."""
    plan = trainer.plan
    validation = plan.validation
    if not trainer.holds_out or plan.shape.n_rows < _MIN_ROWS or not validation.usable_folds:
        return None
    n_scored = (
        min(_effective_rows(trainer) / plan.shape.repeats, _ROWS_OF_A_UNIT * validation.n_units)
        * validation.scored_share
    )
    wanted, most = (_WANTED_ROWS, _MAX_FOLDS) if validation.folds_by_time is None else _WANTED_UNDER_TIME
    n_folds = min(math.ceil(round(wanted / max(n_scored, 1), 6)), most, len(validation.usable_folds))
    n_bags = min(plan.n_bags, N_KINDS)  # the mean of more bags wants the same rounds
    if plan.objective.task_kind != TaskKind.REGRESSION:
        return Bagging(n_bags, n_folds)
    # One wild target, or one row with most of the weight, would end the validation at once.
    return Bagging(n_bags, n_folds, _target_limits(trainer), _MAX_WEIGHT * plan.shape.typical_weight)


def _effective_rows(trainer: TrainerCore) -> float:
    """How many ordinary rows would tell as much as these, whose weights may be skewed or classes rare."""
    plan = trainer.plan
    n_rows = plan.shape.n_rows**2 / float(sum(trainer.gather(BaggedRows.squared_weights)))
    base = plan.objective.predictions_of_margins(plan.base_margin[:, None].copy())
    if base.kind is not PredictionKind.PROBABILITY:
        return n_rows
    return n_rows * min(1.0, 10 * float((base.output * (1 - base.output)).sum()))


def _target_limits(trainer: TrainerCore) -> np.ndarray:
    """Bounds far outside the bulk of the targets."""
    count = 1 + math.isqrt(trainer.plan.shape.n_rows) // 2
    extremes = np.sort(np.concatenate(trainer.gather(BaggedRows.extreme_targets, count)), axis=0)
    low, high = extremes[count - 1], extremes[-count]
    span = np.where(high > low, high - low, np.inf)
    return np.array([low - span, high + span])


class _QuickFit:
    """A fit that holds folds out. It takes over the trainer's learner, so only the latest one can `run`."""

    def __init__(self, trainer: TrainerCore, bagging: Bagging, deadline: float, **settings: Any) -> None:
        """It has no `checks` if the objective's metric can't score these rows."""
        self._trainer, self._bagging, self._deadline, self.settings = trainer, bagging, deadline, settings
        # The training rows have their class weights already, and none is absurd.
        plan = trainer.plan
        self.metric = Criterion(plan.criterion.n_targets).adjusted(metrics.get(plan.objective.default_metric))
        self._held_out: dict[_Check, list[HeldOut]] = {}  # for the checks that may yet be chosen
        self._lowest = 0  # the position of the best temperature so far
        trainer.begin_validation(bagging, **settings)
        try:
            (loss,) = self._losses([1.0])
        except (DataError, ParameterError):
            loss = math.inf
        self.checks = [_Check(loss, 0.0)] if math.isfinite(loss) else []

    @property
    def shrinkage(self) -> float:
        return self.checks[-1].shrinkage

    def paused_for(self, **settings: Any) -> tuple[Callable[[], None], _QuickFit]:
        """A function that gives the learner back to this fit, and a new fit with other settings."""
        return self._trainer.rows.pause(), _QuickFit(self._trainer, self._bagging, self._deadline, **settings)

    def run(self, until: float = math.inf) -> None:
        while len(self.checks) == 1 or (self.shrinkage < until and not self.has_ended()):
            self._check(self._boost())

    def has_ended(self) -> bool:
        if time.monotonic() >= self._deadline or self.shrinkage >= defaults.MAX_SHRINKAGE / _LONGER:
            return True
        best = min(check.loss for check in self.checks)
        gain = self.checks[0].loss - best
        tolerance = max(_TOLERANCE * min(gain, max(abs(best), gain / 20)), self._spared(best))
        return self.recent_gain() <= tolerance and self.shrinkage >= _MIN_SHRINKAGE

    def recent_gain(self) -> float:
        """What the last third of the shrinkage has taken off the best loss."""
        earlier = min(check.loss for check in self.checks if check.shrinkage <= self.shrinkage / _PATIENCE)
        return earlier - min(check.loss for check in self.checks)

    def loss_at(self, shrinkage: float) -> float:
        """Without temperature scaling, on a straight line between the checks."""
        losses, shrinkages, _ = zip(*(check for check in self.checks if check.temperature == 1), strict=True)
        return float(np.interp(shrinkage, shrinkages, losses))

    def best(self) -> _Check:
        best, plain = self._leaders()
        return best if best.loss < plain.loss * (1 - _MIN_TEMPERATURE_GAIN) else plain

    def first_as_good(self, best: _Check) -> _Check:
        spared = self._spared(best.loss)
        near = [check for check in self._rivals_of(best) if 0 <= check.loss - best.loss < spared]
        return min([best, *near], key=lambda check: (check.shrinkage, check.loss))

    def held_out_at(self, check: _Check) -> HeldOut:
        return HeldOut.joined(self._held_out[check])

    def history(self, chosen: _Check, round_of: Callable[[_Check], int]) -> History:
        """Each check's score, at the round that the final fit would have ended on had it been the best."""
        losses = dict[int, float]()
        for check in self._rivals_of(chosen):
            losses[round_of(check)] = min(check.loss, losses.get(round_of(check), math.inf))
        name, higher = self.metric.name, bool(self.metric.higher_is_better)
        results = (
            EvalResult("internal validation", name, -v if higher else v, higher) for v in losses.values()
        )
        return History(map(RoundEvalResults, losses, zip(results)), round_of(chosen))

    def _spared(self, best: float) -> float:
        """How much more than this loss is as good."""
        if self._trainer.plan.shape.n_rows < _MANY_ROWS:
            return 0.0
        return min(_SPARED_LOSS * abs(best), _SPARED_GAIN * (self.checks[0].loss - best))

    def _rivals_of(self, best: _Check) -> list[_Check]:
        """The checks after some trees; those with temperature scaling only if it has proved useful."""
        return [check for check in self.checks[1:] if check.temperature == 1 or best.temperature != 1]

    def _boost(self) -> float:
        """Go on to the next check, and return its total shrinkage."""
        final_rate = self._trainer.learning_rate
        is_multiclass = self._trainer.plan.objective.task_kind == TaskKind.MULTICLASS_CLASSIFICATION
        speed_up = _SPEED_UP_FOR_CLASSES if is_multiclass else _SPEED_UP
        wanted = max(speed_up * final_rate, self.shrinkage / _ROUNDS_PER_DOUBLING)
        rate = max(final_rate, float(np.clip(wanted, *_QUICK_RATES)))
        n_rounds = max(1, math.ceil(self.shrinkage * (_CHECK_GROWTH - 1) / rate))
        self._trainer.boost_for_validation(n_rounds, rate)
        return self.shrinkage + n_rounds * rate

    def _check(self, shrinkage: float) -> None:
        # The longer the trees fit, the more overconfident they are, so the best factor only falls.
        n_tried = 3 if self.metric.name in ("logloss", "mlogloss") else 1
        tried = _TEMPERATURES[self._lowest : self._lowest + n_tried]
        temperatures = list(dict.fromkeys([1.0, *tried[:2]]))
        losses = self._losses(temperatures)
        if len(tried) > 2 and losses[-1] < losses[-2]:  # otherwise, being convex, it can only rise further
            temperatures, losses = temperatures + tried[2:], losses + self._losses(tried[2:])
        self.checks += [
            _Check(loss, shrinkage, each) for loss, each in zip(losses, temperatures, strict=True)
        ]
        self._lowest = max(self._lowest, _TEMPERATURES.index(temperatures[int(np.argmin(losses))]))
        self._held_out = {
            check: self._held_out.get(check)
            or self._trainer.gather(BaggedRows.held_out_rows, check.temperature)
            for check in set(self._leaders())
        }

    def _leaders(self) -> tuple[_Check, _Check]:
        """The best check of all, and the best without temperature scaling."""
        has_time = self._trainer.plan.validation.folds_by_time is not None
        checks, least_gain = self.checks[1:], _LEAST_GAIN_UNDER_TIME * has_time
        return _best_of(checks, least_gain), _best_of([c for c in checks if c.temperature == 1], least_gain)

    def _losses(self, temperatures: list[float]) -> list[float]:
        metric = self.metric
        parts = zip(*self._trainer.gather(BaggedRows.held_out_scores, metric, temperatures), strict=True)
        # Rounded, since the last digits depend on how the rows are divided.
        values = [float(f"{metric.merge_shard_parts(own):.7g}") for own in parts]
        return [math.inf if math.isnan(v) else -v if metric.higher_is_better else v for v in values]


def _best_of(checks: list[_Check], least_gain: float) -> _Check:
    """Of equals the longest, as a metric that counts errors can't see the margins still improve."""
    best = checks[0]
    for check in checks[1:]:
        is_longer = check.shrinkage > best.shrinkage
        if check.loss <= best.loss - least_gain * abs(best.loss) if is_longer else check.loss < best.loss:
            best = check
    return best
