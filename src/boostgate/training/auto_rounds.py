"""How a fit without an eval set chooses its rounds: by internal validation.

A quick fit leaves out one fold of the validation plan, and is scored on it until the score stops improving.
Boosting with many small steps ends up close to boosting with a few large ones, as long as the *total
shrinkage*, the rounds times the learning rate, is the same. So the quick fit takes large steps, and only
its best total shrinkage carries over to the final fit, which has all the rows.

Under log loss, long fits grow overconfident while they still rank the rows better and better. So each check
also tries *temperature scaling*: the new trees multiplied by a factor a little under 1.
"""

from __future__ import annotations

import math
import time
from typing import NamedTuple

import numpy as np

from boostgate import metrics
from boostgate.errors import DataError, ParameterError
from boostgate.evaluation.results import EvalResult, History, RoundEvalResults
from boostgate.metrics.base import Metric
from boostgate.predictions import PredictionKind, TaskKind
from boostgate.training.bags import BaggedRows, Bagging
from boostgate.training.criterion import Criterion
from boostgate.training.finish import Findings, HeldOut
from boostgate.training.trainer import TrainerCore
from boostgate.tree import defaults

_MIN_ROWS = 50  # a fifth of fewer says less than a rule of thumb
_WANTED_ROWS, _MAX_FOLDS = 1200, 4  # to score on; smaller data is validated on several folds
_ROWS_OF_A_UNIT = 10  # more than these add little to what the unit says
_MAX_BAGS = 4  # the mean of more bags wants the same rounds
_MAX_WEIGHT = 100  # times the typical one, so that no row decides alone

# The quick fit's rate is so many times the final one's, within limits where total shrinkage carries over.
_SPEED_UP, _QUICK_RATES = 3, (0.1, 0.3)
# The score is flat near its best, so checks 12% apart are enough, and a long fit may take longer steps.
_CHECK_GROWTH, _ROUNDS_PER_DOUBLING = 1.12, 100
# It ends once the last third of its rounds gained less than this share of the loss, or of all the gain.
_PATIENCE, _TOLERANCE = 1.5, 0.002
_MIN_SHRINKAGE = 3.0  # an interaction may take this long to show

# The final fit has more rows and takes smaller steps, so it overfits later. Under time that is cancelled out:
# the future is further from the training rows than a held-out stretch is.
_LONGER = 1.35
_FEWEST_ROUNDS, _MOST_ROUNDS = 50, 1600  # beyond these an automatic learning rate gives way
_TEMPERATURES = [round(0.95**step, 3) for step in range(16)]
_MIN_TEMPERATURE_GAIN = 0.003  # of the loss. Less is likely to be chance


class _Check(NamedTuple):
    loss: float
    shrinkage: float
    temperature: float = 1.0


def choose_rounds(trainer: TrainerCore, seconds: float = math.inf) -> int:
    """The number of rounds to add. The trainer is left at its start, with the rate that goes with them."""
    deadline, bagging = time.monotonic() + seconds, _validation_bagging(trainer)
    if bagging is None:
        return trainer.default_rounds(has_eval_set=False)
    with trainer.validating(bagging):
        checks, held_out = _run_checks(trainer, deadline)
    if not checks:
        return trainer.default_rounds(has_eval_set=False)
    best = _best_of(checks)
    longer = _LONGER if trainer.plan.validation.folds_by_time is None else 1.0
    shrinkage, rate = longer * best.shrinkage, trainer.learning_rate
    if trainer.plan.rate_is_automatic:
        rate = float(f"{min(max(rate, shrinkage / _MOST_ROUNDS), shrinkage / _FEWEST_ROUNDS):.3g}")
    trainer.settle(rate, Findings(best.temperature, HeldOut.joined(held_out[best])))
    trainer.history = _history(trainer, checks, best, rate, longer)
    return defaults.rounds_for(shrinkage, rate)


def validate_rounds(trainer: TrainerCore, n_rounds: int, seconds: float = math.inf) -> None:
    """Predict held-out rows after the given rounds, for a model that is calibrated on them."""
    deadline, bagging = time.monotonic() + seconds, _validation_bagging(trainer)
    if bagging is None or trainer.plan.start is not None:
        return
    with trainer.validating(bagging):
        for _ in range(n_rounds):
            trainer.boost_for_validation(1, trainer.learning_rate)
            if time.monotonic() >= deadline:
                break
        held_out = HeldOut.joined(trainer.gather(BaggedRows.held_out_rows, 1.0))
    trainer.settle(trainer.learning_rate, Findings(held_out=held_out))


def _metric(trainer: TrainerCore) -> Metric:
    """The training rows have their class weights already, and none is absurd."""
    plan = trainer.plan
    return Criterion(plan.criterion.n_targets).adjusted(metrics.get(plan.objective.default_metric))


def _history(trainer: TrainerCore, checks: list[_Check], best: _Check, rate: float, longer: float) -> History:
    """Each check's score, at the last round that the final fit would have had if it had been the best."""
    metric, losses = _metric(trainer), dict[int, float]()

    def round_of(check: _Check) -> int:
        return trainer.n_rounds + defaults.rounds_for(longer * check.shrinkage, rate) - 1

    for check in checks[1:]:
        if check.temperature == 1 or best.temperature != 1:
            losses[round_of(check)] = min(check.loss, losses.get(round_of(check), math.inf))
    sign, higher = -1 if metric.higher_is_better else 1, bool(metric.higher_is_better)
    entries = (
        RoundEvalResults(round, (EvalResult("internal validation", metric.name, sign * loss, higher),))
        for round, loss in losses.items()
    )
    return History(entries, round_of(best))


def _validation_bagging(trainer: TrainerCore) -> Bagging | None:
    """None if there is too little to hold out."""
    plan = trainer.plan
    validation = plan.validation
    if not trainer.holds_out or plan.shape.n_rows < _MIN_ROWS or not validation.usable_folds:
        return None
    n_scored = min(_effective_rows(trainer), _ROWS_OF_A_UNIT * validation.n_units) * validation.scored_share
    n_folds = min(
        math.ceil(round(_WANTED_ROWS / max(n_scored, 1), 6)), _MAX_FOLDS, len(validation.usable_folds)
    )
    n_bags = min(plan.n_bags, _MAX_BAGS)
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


def _run_checks(trainer: TrainerCore, deadline: float) -> tuple[list[_Check], dict[_Check, list[HeldOut]]]:
    """Boost and score until the loss has settled. No checks if the objective's metric can't score the rows.

    The held-out rows' margins are kept for the checks that may yet be chosen.
    """
    held_out: dict[_Check, list[HeldOut]] = {}
    metric = _metric(trainer)
    try:
        checks = [_Check(_losses(trainer, metric, [1.0])[0], 0.0)]
    except (DataError, ParameterError):
        return [], {}
    if not math.isfinite(checks[0].loss):
        return [], {}
    n_temperatures, lowest = 3 if metric.name in ("logloss", "mlogloss") else 1, 0
    while len(checks) == 1 or (not _have_settled(checks) and time.monotonic() < deadline):
        shrinkage = _boost_to_next_check(trainer, checks[-1].shrinkage)
        # The longer the trees fit, the more overconfident they are, so the best factor only falls.
        temperatures = list(dict.fromkeys([1.0, *_TEMPERATURES[lowest : lowest + n_temperatures]]))
        losses = _losses(trainer, metric, temperatures)
        checks += [_Check(loss, shrinkage, each) for loss, each in zip(losses, temperatures, strict=True)]
        lowest = max(lowest, _TEMPERATURES.index(temperatures[int(np.argmin(losses))]))
        held_out = {
            check: held_out.get(check) or trainer.gather(BaggedRows.held_out_rows, check.temperature)
            for check in set(_leaders(checks))
        }
    return checks, held_out


def _leaders(checks: list[_Check]) -> tuple[_Check, _Check]:
    """The best check of all, and the best without temperature scaling."""
    # Of equals the longest, as a metric that counts errors can't see the margins still improve.
    ranked = sorted(checks[1:], key=lambda check: (check.loss, -check.shrinkage))
    return ranked[0], next(check for check in ranked if check.temperature == 1)


def _best_of(checks: list[_Check]) -> _Check:
    best, plain = _leaders(checks)
    return best if best.loss < plain.loss * (1 - _MIN_TEMPERATURE_GAIN) else plain


def _boost_to_next_check(trainer: TrainerCore, shrinkage: float) -> float:
    """Takes the total shrinkage so far, and returns the new one."""
    wanted = max(_SPEED_UP * trainer.learning_rate, shrinkage / _ROUNDS_PER_DOUBLING)
    rate = max(trainer.learning_rate, float(np.clip(wanted, *_QUICK_RATES)))
    n_rounds = max(1, math.ceil(shrinkage * (_CHECK_GROWTH - 1) / rate))
    trainer.boost_for_validation(n_rounds, rate)
    return shrinkage + n_rounds * rate


def _losses(trainer: TrainerCore, metric: Metric, temperatures: list[float]) -> list[float]:
    parts = zip(*trainer.gather(BaggedRows.held_out_scores, metric, temperatures), strict=True)
    # Rounded, since the last digits depend on how the rows are divided.
    values = [float(f"{metric.merge_shard_parts(own):.7g}") for own in parts]
    return [math.inf if math.isnan(v) else -v if metric.higher_is_better else v for v in values]


def _have_settled(checks: list[_Check]) -> bool:
    shrinkage = checks[-1].shrinkage
    if not _MIN_SHRINKAGE <= shrinkage < defaults.MAX_DISTANCE / _LONGER:
        return shrinkage >= _MIN_SHRINKAGE
    best = min(check.loss for check in checks)
    earlier = min(check.loss for check in checks if check.shrinkage <= shrinkage / _PATIENCE)
    gain = checks[0].loss - best
    return earlier - best <= _TOLERANCE * min(gain, max(abs(best), gain / 20))
