"""What a node's value is, and what a split gains.

A child's value w minimises  g w + (h + l2) w² / 2 + l1 |w| + s (w - parent's value)² / 2,  where s is
`smoothing` rows' worth of hessian. Its score is minus twice that loss, and a split's gain is the children's
scores less their parent's, as in XGBoost and LightGBM.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from boostgate.runtime.jit import inline
from boostgate.tree.grow.fixed_point import hessian_of, to_float


class NodeTerms(NamedTuple):
    """What scoring needs to know about a node."""

    gradient: float
    hessian: float
    count: int  # type: ignore[assignment]  # hides tuple.count
    count_bits: int
    gradient_unit: float
    hessian_unit: float
    per_gradient: float
    per_hessian: float
    min_count: int
    min_hessian: float
    l1: float
    ridge: float
    pull: float
    lowest: float
    highest: float
    unsplit: float  # the score of leaving the node as it is


@inline
def node_terms(node: Any, settings: Any, scale: Any) -> NodeTerms:
    gradient = node.gradient * scale.gradient_unit
    hessian = (node.hessian_count >> scale.count_bits) * scale.hessian_unit
    prior, w = settings.smoothing * scale.mean_hessian, node.value
    return NodeTerms(
        gradient,
        hessian,
        node.count,
        scale.count_bits & 63,
        scale.gradient_unit,
        scale.hessian_unit,
        scale.per_gradient,
        scale.per_hessian,
        settings.min_samples_leaf,
        max(settings.min_child_weight, scale.hessian_unit),
        settings.l1,
        settings.l2 + prior,
        prior * w,
        node.lowest,
        node.highest,
        _score_at(w, gradient, hessian + settings.l2, settings.l1) + 2 * prior * w * w,
    )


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
def sides_of(gradient: int, hessian_count: int, t: NodeTerms) -> tuple[bool, float, float, float, float]:
    """Whether a split with these sums on its left is allowed, and each side's gradient and curvature."""
    count = hessian_count & ((1 << t.count_bits) - 1)
    left = to_float(gradient) * t.gradient_unit
    hessian = hessian_of(hessian_count, t.count_bits) * t.hessian_unit
    other = t.hessian - hessian
    allowed = (count >= t.min_count) & (count <= t.count - t.min_count)
    allowed &= (hessian >= t.min_hessian) & (other >= t.min_hessian)
    return allowed, left - t.pull, hessian + t.ridge, t.gradient - left - t.pull, other + t.ridge


@inline
def child_values(gradient: int, hessian_count: int, t: NodeTerms) -> tuple[float, float, float]:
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
