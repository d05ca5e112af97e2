"""Sets leaves to a quantile of their residuals, for losses whose gradient says nothing about distance."""

from __future__ import annotations

import numpy as np

from boostgate.runtime.jit import inline, kernel
from boostgate.tree.partition import Routes


@inline
def _weighted_quantile(values: np.ndarray, weights: np.ndarray, quantile: float) -> float:
    """The least value with that share of the weight at or below it, or halfway to the next on a tie.

    Weights are integers, so the answer doesn't depend on the order. Both arrays are rearranged.
    """
    total = 0
    for weight in weights:
        total += weight
    goal, below, above = quantile * total, 0, np.inf
    n = len(values)
    while True:
        a, b, c = values[0], values[n >> 1], values[n - 1]
        pivot = max(min(a, b), min(max(a, b), c))
        less = equal = 0
        for i in range(n):
            less += weights[i] * (values[i] < pivot)
            equal += weights[i] * (values[i] == pivot)
        is_lower = below + less >= goal and less > 0
        if not is_lower and (below + less + equal >= goal or equal == 0):
            if below + less + equal > goal:
                return pivot
            for i in range(n):
                if pivot < values[i] < above:
                    above = values[i]
            return pivot / 2 + above / 2 if above < np.inf else pivot
        kept = np.uint64(0)
        for i in range(n):
            value = values[i]
            values[kept], weights[kept] = value, weights[i]
            kept += np.uint64(value < pivot if is_lower else value > pivot)
        n = np.int64(kept)  # type: ignore[assignment]
        if is_lower:
            above = pivot
        else:
            below += less + equal


@kernel
def refit_leaves(
    nodes: np.ndarray,
    leaves: np.ndarray,
    routes: Routes,
    targets: np.ndarray,
    margins: np.ndarray,
    weights: np.ndarray,
    quantile: float,
) -> None:
    """`weights` comes from `whole_weights`."""
    for leaf in leaves:
        node = nodes[leaf]
        residuals, own_weights = np.empty(node.count), np.empty(node.count, np.int64)
        order, n = routes.order[node.depth & 1], 0
        for shard in range(len(routes.ranges)):
            for row in order[routes.ranges[shard, leaf, 0] : routes.ranges[shard, leaf, 1]]:
                residuals[n], own_weights[n] = (
                    targets[row] - margins[row],
                    weights[row] if len(weights) else 1,
                )
                n += 1
        node.value = _weighted_quantile(residuals, own_weights, quantile) if n else 0.0


def whole_weights(weights: np.ndarray | None, n_rows: int) -> np.ndarray:
    """Weights of mean 1 as positive integers whose sum is exact in a float64; empty for none."""
    if weights is None:
        return np.zeros(0, np.int64)
    return np.ceil(weights * 2.0 ** (51 - n_rows.bit_length())).astype(np.int64)


def restore_order(nodes: np.ndarray, directions: np.ndarray) -> None:
    """Clip refitted leaves to monotone bounds. `directions` holds the constraint of each node's feature."""
    left, count, value = nodes["left"], nodes["count"], nodes["value"]
    splits = np.flatnonzero(left)
    for node in splits[::-1]:
        children = slice(left[node], left[node] + 2)
        value[node] = value[children] @ count[children] / count[node]
    bounds = np.tile([-np.inf, np.inf], (len(nodes), 1))
    for node in splits:
        children = slice(left[node], left[node] + 2)
        value[children] = np.clip(value[children], *bounds[node])
        bounds[children] = bounds[node]
        if directions[node]:
            lower, higher = (left[node], left[node] + 1)[:: directions[node]]
            bounds[lower, 1] = bounds[higher, 0] = value[children].mean()
            value[children] = np.clip(value[children], *bounds[children].T)
