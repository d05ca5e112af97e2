"""How a fit without an eval set chooses its rounds: by quick trials that hold some of its rows out.

What carries over from a trial is its *distance*, the rounds times the learning rate.
"""

from __future__ import annotations

import math
import time
from typing import NamedTuple

import numpy as np

from boostgate import metrics
from boostgate.errors import DataError, ParameterError
from boostgate.metrics.base import Metric
from boostgate.predictions import PredictionKind, TaskKind
from boostgate.training.bags import TRIAL_FOLDS, BaggedRows, Bagging
from boostgate.training.stepper import Stepper
from boostgate.tree import defaults

_MIN_ROWS = 50
_WANTED_ROWS, _MAX_TRIALS = 1200, 4  # to score on; smaller data gets more trials
_ROWS_OF_A_GROUP = 10  # more than these add little to what the group says
_MAX_TRIAL_BAGS = 4
_MAX_WEIGHT = 100  # times the typical one
_SPEED_UP, _TRIAL_RATES = 3, (0.1, 0.3)
_CHECK_GROWTH, _ROUNDS_PER_DOUBLING = 1.12, 100
# Trials end once the last third of their rounds gained less than this share of the loss, or of all the gain.
_PATIENCE, _TOLERANCE, _MIN_DISTANCE = 1.5, 0.002, 3.0
_STRETCH = 1.35  # the fit has more rows than a trial, and takes smaller steps
_FEWEST_ROUNDS, _MOST_ROUNDS = 50, 1600  # beyond these an automatic learning rate gives way
_SCALES = [round(0.95**step, 3) for step in range(16)]
_MIN_SCALE_GAIN = 0.003


class _Check(NamedTuple):
    loss: float
    distance: float
    scale: float = 1.0


def choose_rounds(trainer: Stepper, seconds: float = math.inf) -> int:
    """The number of rounds to add. The trainer is left at its start, with the rate and scale for them."""
    deadline, bagging = time.monotonic() + seconds, _trial_bagging(trainer)
    best = None
    if bagging is not None:
        trainer._restart(bagging)
        best = _best_check(trainer, deadline)
        trainer._restart(trainer._bagging)
    if best is None:
        return trainer.default_rounds(has_eval_set=False)
    distance, rate = _STRETCH * best.distance, trainer.learning_rate
    if trainer._rate_is_automatic:
        rate = float(f"{min(max(rate, distance / _MOST_ROUNDS), distance / _FEWEST_ROUNDS):.3g}")
    trainer._settle(rate, best.scale)
    return defaults.rounds_for(distance, rate)


def _trial_bagging(trainer: Stepper) -> Bagging | None:
    """None if there is too little to hold out."""
    plan = trainer._plan
    if not trainer._grows_trees or plan.shape.n_rows < _MIN_ROWS:
        return None
    if (n_units := max(trainer._gather(BaggedRows.count_units))) < 2:
        return None
    n_rows = min(_effective_rows(trainer), _ROWS_OF_A_GROUP * n_units)
    n_trials = min(math.ceil(_WANTED_ROWS * TRIAL_FOLDS / max(n_rows, 1)), _MAX_TRIALS, n_units)
    n_bags = min(trainer._bagging.n_bags, _MAX_TRIAL_BAGS)
    if plan.objective.task_kind != TaskKind.REGRESSION:
        return Bagging(n_bags, n_trials, n_units, plan.seed)
    # One wild target, or one row with most of the weight, would end the trials at once.
    return Bagging(
        n_bags, n_trials, n_units, plan.seed, _target_limits(trainer), _MAX_WEIGHT * plan.shape.typical_weight
    )


def _effective_rows(trainer: Stepper) -> float:
    """How many ordinary rows would tell as much as these, whose weights may be skewed or classes rare."""
    plan = trainer._plan
    n_rows = plan.shape.n_rows**2 / float(sum(trainer._gather(BaggedRows.squared_weights)))
    base = plan.objective.predictions_of_margins(plan.base_margin[:, None].copy())
    if base.kind is not PredictionKind.PROBABILITY:
        return n_rows
    return n_rows * min(1.0, 10 * float((base.output * (1 - base.output)).sum()))


def _target_limits(trainer: Stepper) -> np.ndarray:
    """Bounds far outside the bulk of the targets."""
    count = 1 + math.isqrt(trainer._plan.shape.n_rows) // 2
    extremes = np.sort(np.concatenate(trainer._gather(BaggedRows.extreme_targets, count)), axis=0)
    low, high = extremes[count - 1], extremes[-count]
    span = np.where(high > low, high - low, np.inf)
    return np.array([low - span, high + span])


def _best_check(trainer: Stepper, deadline: float) -> _Check | None:
    """None if the objective's metric can't score these rows."""
    metric = metrics.get(trainer.objective.default_metric)
    try:
        checks = [_Check(_losses(trainer, metric, [1.0])[0], 0.0)]
    except (DataError, ParameterError):
        return None
    if not math.isfinite(checks[0].loss):
        return None
    n_scales, coolest = 3 if metric.name in ("logloss", "mlogloss") else 1, 0
    while len(checks) == 1 or (not _have_settled(checks) and time.monotonic() < deadline):
        distance = _go_on(trainer, checks[-1].distance)
        # The longer the trees fit, the more they need cooling, so the best scale only moves one way.
        scales = list(dict.fromkeys([1.0, *_SCALES[coolest : coolest + n_scales]]))
        losses = _losses(trainer, metric, scales)
        checks += [_Check(loss, distance, scale) for loss, scale in zip(losses, scales, strict=True)]
        coolest = max(coolest, _SCALES.index(scales[int(np.argmin(losses))]))
    # Of equals the longest, as a metric that counts errors can't see the margins still improve.
    ranked = sorted(checks[1:], key=lambda check: (check.loss, -check.distance))
    plain = next(check for check in ranked if check.scale == 1)
    return ranked[0] if ranked[0].loss < plain.loss * (1 - _MIN_SCALE_GAIN) else plain


def _go_on(trainer: Stepper, distance: float) -> float:
    """Boost to the next check, in steps that grow with the distance. Returns the new one."""
    wanted = max(_SPEED_UP * trainer.learning_rate, distance / _ROUNDS_PER_DOUBLING)
    rate = max(trainer.learning_rate, float(np.clip(wanted, *_TRIAL_RATES)))
    n_rounds = max(1, math.ceil(distance * (_CHECK_GROWTH - 1) / rate))
    for _ in range(n_rounds):
        trainer._learner.step(rate)
    return distance + n_rounds * rate


def _losses(trainer: Stepper, metric: Metric, scales: list[float]) -> list[float]:
    parts = zip(*trainer._gather(BaggedRows.trial_parts, metric, scales), strict=True)
    # Rounded, since the last digits depend on how the rows are divided.
    values = [float(f"{metric.merge_shard_parts(own):.7g}") for own in parts]
    return [math.inf if math.isnan(v) else -v if metric.higher_is_better else v for v in values]


def _have_settled(checks: list[_Check]) -> bool:
    distance = checks[-1].distance
    if not _MIN_DISTANCE <= distance < defaults.MAX_DISTANCE / _STRETCH:
        return distance >= _MIN_DISTANCE
    best = min(check.loss for check in checks)
    earlier = min(check.loss for check in checks if check.distance <= distance / _PATIENCE)
    gain = checks[0].loss - best
    return earlier - best <= _TOLERANCE * min(gain, max(abs(best), gain / 20))
