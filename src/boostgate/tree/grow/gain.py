"""What a node's value is, and what a split gains.

A child's value w minimises  g w + (h + l2) w² / 2 + l1 |w| + s (w - parent's value)² / 2,  where s is
`smoothing` rows' worth of hessian. Its score is minus twice that loss, and a split's gain is the children's
scores less their parent's, as in XGBoost and LightGBM. Smoothing adds s to the curvature, with l2 the
*ridge*, and takes s times the parent's value, the *pull*, from the gradient.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from boostgate.runtime.jit import inline, inner
from boostgate.tree.grow.fixed_point import hessian_of, record, to_float

# At the root, a category's own effect can be overfitted only once. Every deeper node brings fresh noise.
_ROOT_DISCOUNT = 0.8

# What scoring needs to know about a node, worked out once for all its features.
TERMS = record(
    # `lightest` and `heaviest` bound a left side's hessian, in fixed-point units.
    "key count count_bits min_count lightest heaviest constrained",
    "gradient hessian gradient_unit hessian_unit min_hessian l1 ridge pull lowest highest min_gain "
    # The score of leaving the node as it is, and the unit of the random part of a split's merit.
    "unsplit noise_unit "
    # In fixed-point units, in which a scan saves a quarter of its work. The first two are both sides' sums.
    "fixed_gradient fixed_curvature fixed_l1 fixed_ridge fixed_pull fixed_per_score score_unit "
    "fixed_mean per_fixed_curvature "
    "mean_gradient category_prior category_price",
)


@inner
def set_terms(t: Any, node: Any, settings: Any, scale: Any) -> None:
    t.key, t.count, t.count_bits = node.key, node.count, scale.count_bits
    t.min_count, t.min_gain, t.constrained = (
        settings.min_samples_leaf,
        settings.min_split_gain,
        settings.constrained,
    )
    t.gradient_unit, t.hessian_unit = scale.gradient_unit, scale.hessian_unit
    t.gradient = node.gradient * scale.gradient_unit
    t.hessian = (node.hessian_count >> scale.count_bits) * scale.hessian_unit
    t.min_hessian = max(settings.min_child_weight, scale.hessian_unit)
    t.lightest = int(np.ceil(min(t.min_hessian * scale.per_hessian, 2.0**60)))
    t.heaviest = int(np.floor(max((t.hessian - t.min_hessian) * scale.per_hessian, -1.0)))

    prior, w = settings.smoothing * scale.mean_hessian, node.value
    t.l1, t.ridge, t.pull = settings.l1, settings.l2 + prior, prior * w
    t.lowest, t.highest = node.lowest, node.highest
    t.unsplit = _score_at(w, t.gradient, t.hessian + settings.l2, settings.l1) + 2 * prior * w * w
    t.noise_unit = settings.split_noise * scale.noise_gain

    t.fixed_l1, t.fixed_pull = t.l1 * scale.per_gradient, t.pull * scale.per_gradient
    t.fixed_ridge = t.ridge * scale.per_hessian
    t.fixed_gradient = t.gradient * scale.per_gradient - 2 * t.fixed_pull
    t.fixed_curvature = t.hessian * scale.per_hessian + 2 * t.fixed_ridge
    t.fixed_per_score = scale.per_gradient * scale.per_gradient * scale.hessian_unit
    t.score_unit, t.per_fixed_curvature = 1 / t.fixed_per_score, 1 / t.fixed_curvature
    t.fixed_mean = t.fixed_gradient * t.per_fixed_curvature

    t.mean_gradient = node.gradient / max(node.hessian_count >> scale.count_bits, 1)
    t.category_prior = settings.category_smoothing * scale.mean_hessian * scale.per_hessian + 1
    discount = 1 - _ROOT_DISCOUNT * node.count / (settings.n_rows * scale.share)
    t.category_price = settings.category_penalty * scale.noise_gain * discount


@inline
def _score_at(value: float, gradient: float, curvature: float, l1: float) -> float:
    return -(2 * gradient * value + curvature * value * value + 2 * l1 * abs(value))


@inline
def shrunk(gradient: float, l1: float) -> float:
    excess = abs(gradient) - l1
    return excess if excess > 0 else 0.0


@inline
def best_value(gradient: float, curvature: float, l1: float, lowest: float, highest: float) -> float:
    value = -math.copysign(shrunk(gradient, l1), gradient) / curvature if curvature > 0 else 0.0
    return min(max(value, lowest), highest)


@inline
def sides_of(gradient: int, hessian_count: int, t: Any) -> tuple[bool, float, float, float, float]:
    """Whether a split with these sums on its left is allowed, and each side's gradient and curvature."""
    count = hessian_count & ((1 << t.count_bits) - 1)
    left = to_float(gradient) * t.gradient_unit
    hessian = hessian_of(hessian_count, t.count_bits) * t.hessian_unit
    other = t.hessian - hessian
    allowed = (count >= t.min_count) & (count <= t.count - t.min_count)
    allowed &= (hessian >= t.min_hessian) & (other >= t.min_hessian)
    return allowed, left - t.pull, hessian + t.ridge, t.gradient - left - t.pull, other + t.ridge


@inline
def child_values(gradient: int, hessian_count: int, t: Any) -> tuple[float, float, float]:
    """The left and right values, and their score."""
    _, left_gradient, left_curvature, right_gradient, right_curvature = sides_of(gradient, hessian_count, t)
    left = best_value(left_gradient, left_curvature, t.l1, t.lowest, t.highest)
    right = best_value(right_gradient, right_curvature, t.l1, t.lowest, t.highest)
    score = _score_at(left, left_gradient, left_curvature, t.l1)
    return left, right, score + _score_at(right, right_gradient, right_curvature, t.l1)


@inline
def unbounded_score(left: float, left_curvature: float, right: float, right_curvature: float) -> float:
    """The score of `child_values` where no bound applies, from `shrunk` gradients, with one division."""
    return (left * left * right_curvature + right * right * left_curvature) / (
        left_curvature * right_curvature
    )
