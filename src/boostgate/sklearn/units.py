"""The peers' penalties and limits, in the units of our trees.

XGBoost and LightGBM compare `min_child_weight`, `reg_lambda`, `reg_alpha` and `gamma` with sums of gradients
and hessians as they come. Our trees see those sums scaled, so that their defaults suit any data: weights have
a mean of 1, and an objective whose hessians follow the size of the targets divides by a typical one.

If the peers' gradients are g times ours and their hessians h times, a limit on hessians is divided by h, one
on gradients by g, and one on the gain, which is gradient² / hessian, by g² / h.
"""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from boostgate import objectives
from boostgate.objectives.base import Objective
from boostgate.objectives.targets import Targets
from boostgate.runtime.sums import exact_mean
from boostgate.sklearn.parameters import Settings
from boostgate.tree.booster import GBTree

_POISSON_STEP = 0.7  # both peers multiply Poisson's hessians by exp of this, to shorten their steps
_IN_OUR_UNITS = ("l1", "l2", "l2_leaf_reg")  # CatBoost scales its penalty by the mean weight too


def uses_peers_units(settings: Settings) -> list[str]:
    """Those of the trees' settings that were given in the peers' units."""
    names = ("min_child_weight", "min_split_gain", "l1", "l2")
    return [name for name in names if settings.get(name) and settings.spelling(name) not in _IN_OUR_UNITS]


def in_our_units(booster: GBTree, settings: Settings, objective: Objective, targets: Targets) -> GBTree:
    """`targets` has the weights as the peer would see them, the classes' included."""
    mean_weight = 1.0
    if targets.weights is not None:
        targets = targets.take(np.flatnonzero(targets.weights))
        mean_weight = float(exact_mean(np.asarray(targets.weights)))
        targets = dataclasses.replace(targets, weights=np.asarray(targets.weights) / mean_weight)
    unit, curvature = _of_objective(objective, targets, settings)
    gradient, hessian = mean_weight * unit, mean_weight * unit * curvature
    divisors = {
        "min_child_weight": hessian,
        "l2": hessian,
        "l1": gradient,
        "min_split_gain": gradient * (gradient / hessian),
    }
    changes = {name: getattr(booster, name) / divisors[name] for name in uses_peers_units(settings)}
    return dataclasses.replace(booster, **changes)


def _of_objective(objective: Objective, targets: Targets, settings: Settings) -> tuple[float, float]:
    """What the objective divides its derivatives by, and the peer's hessians over its own before that."""
    if isinstance(objective, objectives.Softmax) and settings.dialect.peer == "XGBoost":
        return 1.0, 2 * (1 - 1 / objective.n_outputs)  # it doubles p(1 − p), where we take K / (K − 1) times
    if not (objective.predicts_mean_by_log() or isinstance(objective, objectives.PseudoHuber)):
        return 1.0, 1.0
    objective = objective.tuned_to_targets(targets)
    base_margin = objective.initial_margins(targets)
    unit = objective.hessian_unit(targets, base_margin)
    if not objective.predicts_mean_by_log():
        return unit, 1.0
    # Training takes a safer curvature than the true one, which is the peers'. They are compared at the start.
    margins = targets.margins(base_margin)
    written = np.empty((*margins.shape, 2), np.float32)
    objective.gradient_writer(targets, unit)(margins, written, 1)
    true = np.average(objective.checked_derivatives(margins, targets)[1][0], weights=targets.weights)
    step = (
        settings.get("max_delta_step", _POISSON_STEP) if settings.dialect.peer == "XGBoost" else _POISSON_STEP
    )
    padding = math.exp(step) if isinstance(objective, objectives.Poisson) else 1.0
    return unit, float(padding * true / (unit * written[..., 1].mean(dtype=np.float64)))
