"""The best constant margin and the link, for objectives that have no formula for them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

_NEWTON_STEPS = 25  # a bound only: a smooth loss needs a handful
_SEARCH_STEPS = 100  # enough halvings for all the digits of a float64
_TOLERANCE = 1e-7  # of the mean gradient, against the mean size of a row's

# For a constant margin: the means of the gradient, of its absolute value and of the hessian.
Derivatives = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


def minimise(derivatives: Derivatives, start: np.ndarray) -> np.ndarray:
    """Newton's method with a line search on the slope, since objectives don't state their loss."""
    margin = start
    gradient, size, hessian = derivatives(margin)
    for _ in range(_NEWTON_STEPS):
        if not (np.abs(gradient) > _TOLERANCE * size).any():
            break
        direction = -gradient / np.where(hessian > 0, hessian, 1.0)
        margin, settled = _search(derivatives, margin, direction, float(-gradient @ direction))
        if settled:
            break
        gradient, size, hessian = derivatives(margin)
    return margin


def _search(
    derivatives: Derivatives, margin: np.ndarray, direction: np.ndarray, descent: float
) -> tuple[np.ndarray, bool]:
    """A point along `direction` where the slope has mostly gone, and whether it is a kink of the loss."""
    low, high, step = 0.0, np.inf, 1.0
    for _ in range(_SEARCH_STEPS):
        slope = derivatives(margin + step * direction)[0] @ direction
        if abs(slope) <= 0.4 * descent:
            return margin + step * direction, False
        low, high = (step, high) if slope < 0 else (low, step)  # an overflow counts as too far
        if high - low < 1e-12 * low:
            break
        step = 4 * step if high == np.inf else (low + high) / 2
    return margin + low * direction, True


def invert(transform: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray | None:
    """The margins that a rising, elementwise transform maps to `values`, or None if there are none."""
    with np.errstate(all="ignore"):
        if np.array_equal(transform(values), values):
            return values
        low, high = np.full(len(values), -700.0), np.full(len(values), 700.0)  # arcsinh of the margin
        if transform(low).shape != values.shape:
            return None
        reachable = ~(transform(np.sinh(low)) >= values) & ~(transform(np.sinh(high)) <= values)
        for _ in range(_SEARCH_STEPS):
            middle = (low + high) / 2
            reached = transform(np.sinh(middle))
            below = np.where(np.isnan(reached), middle < 0, reached < values)
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        margins = np.sinh(high)
        return margins if reachable.all() and np.allclose(transform(margins), values, 1e-6, 0) else None
