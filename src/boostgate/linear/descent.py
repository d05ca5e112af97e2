"""Coordinate descent on the quadratic model of the loss that gradients and hessians give.

Each coefficient moves together with the bias, as if its column were centred under the hessians. That is
what makes features of any mean converge quickly. The bias's part is kept as one number, `shift`: a row's
true gradient is its stored one plus `shift` times its hessian, so a sparse column touches only its own rows.
`pairs` holds each row's gradient and hessian side by side, in one cache line.
"""

from __future__ import annotations

import numpy as np

from boostgate.runtime.intrinsics import prefetch
from boostgate.runtime.jit import bare_kernel, inner, kernel

# Entries of a sweep's state.
GRADIENT_SUM, HESSIAN_SUM, SHIFT, GAIN = range(4)

_LANES = 256  # partial sums, in a fixed order, that the compiler may keep in vectors
_AHEAD = 32  # entries, by which a row's gradient is fetched before it is needed
_MIN_VARIANCE = 1e-4  # of the uncentred curvature: below this, float32 can't tell it from 0


@inner
def _dense_sums(values: np.ndarray, pairs: np.ndarray, lanes: np.ndarray) -> tuple[float, float, float]:
    for lane in range(3 * _LANES):
        lanes[lane] = 0
    for start in range(0, len(values), _LANES):
        tile, tile_pairs = values[start:], pairs[2 * start :]
        for lane in range(min(_LANES, len(tile))):
            weighted = tile_pairs[2 * lane + 1] * tile[lane]
            lanes[lane] += tile_pairs[2 * lane] * tile[lane]
            lanes[_LANES + lane] += weighted
            lanes[2 * _LANES + lane] += weighted * tile[lane]
    slope = mass = curvature = 0.0
    for lane in range(_LANES):
        slope += lanes[lane]
        mass += lanes[_LANES + lane]
        curvature += lanes[2 * _LANES + lane]
    return slope, mass, curvature


@inner
def _sparse_sums(rows: np.ndarray, values: np.ndarray, pairs: np.ndarray) -> tuple[float, float, float]:
    slope = mass = curvature = 0.0
    for entry in range(len(rows)):
        prefetch(pairs, 2 * rows[min(entry + _AHEAD, len(rows) - 1)])
        weighted = pairs[2 * rows[entry] + 1] * values[entry]
        slope += pairs[2 * rows[entry]] * values[entry]
        mass += weighted
        curvature += weighted * values[entry]
    return slope, mass, curvature


@inner
def _best_step(weight: float, slope: float, curvature: float, l1: float, l2: float) -> tuple[float, float]:
    """The move to the elastic net's minimum along one coordinate, and about twice what it gains."""
    pull = curvature * weight - slope
    if abs(pull) <= l1:
        step = -weight
    else:
        step = -(slope + l2 * weight + (l1 if pull > 0 else -l1)) / (curvature + l2)
    return step, (curvature + l2) * step * step


@kernel
def sweep(
    columns: tuple[np.ndarray, ...],
    order: np.ndarray,
    pairs: np.ndarray,
    state: np.ndarray,
    coefficients: np.ndarray,
    gains: np.ndarray,
    l1: float,
    l2: float,
    rate: float,
) -> None:
    """Update the coefficients in `order`, and write what each could gain. A rate of 0 only measures."""
    starts, rows, values, slots, dense, _, scales = columns
    lanes = np.empty(3 * _LANES, np.float32)
    for column in order:
        own_rows, own_values = rows[starts[column] : starts[column + 1]], values[starts[column] :]
        if slots[column] >= 0:
            slope, mass, curvature = _dense_sums(dense[slots[column]], pairs, lanes)
        else:
            slope, mass, curvature = _sparse_sums(own_rows, own_values, pairs)
        gains[column] = 0
        scale, centre = scales[column], mass / state[HESSIAN_SUM]
        if not (curvature > 0 and l2 / scale / scale < np.inf):
            continue
        slope += state[SHIFT] * mass - centre * state[GRADIENT_SUM]
        curvature = max(curvature - centre * mass, _MIN_VARIANCE * curvature)
        weight = coefficients[column] * scale
        step, gains[column] = _best_step(weight, slope, curvature, l1 / scale, l2 / scale / scale)
        if step == 0 or rate == 0:
            continue
        if step == -weight:  # all the way, or a rate below 1 would never give an exact zero
            coefficients[column] = 0
        else:
            step *= rate
            coefficients[column] += step / scale
        state[SHIFT] -= centre * step
        state[GAIN] += gains[column]
        move = np.float32(step)
        if slots[column] >= 0:
            column_values = dense[slots[column]]
            for row in range(len(column_values)):
                gradient, hessian = pairs[2 * row], pairs[2 * row + 1]
                # Storing both lets the loop be vectorised; `abs` keeps the compiler from dropping one.
                pairs[2 * row], pairs[2 * row + 1] = (
                    gradient + move * hessian * column_values[row],
                    abs(hessian),
                )
        for entry in range(len(own_rows)):
            pairs[2 * own_rows[entry]] += move * pairs[2 * own_rows[entry] + 1] * own_values[entry]


@bare_kernel
def totals(pairs: np.ndarray) -> tuple[float, float, float]:
    """The sums of the gradients, of the hessians and of the gradients' sizes."""
    gradient = hessian = size = 0.0
    for row in range(len(pairs) // 2):
        gradient += pairs[2 * row]
        hessian += pairs[2 * row + 1]
        size += abs(pairs[2 * row])
    return gradient, hessian, size


@bare_kernel
def slopes(
    old_margins: np.ndarray, margins: np.ndarray, old_pairs: np.ndarray, pairs: np.ndarray
) -> tuple[float, float]:
    """The loss's slope along the move from the old margins to the new, at both ends. All are flat."""
    before = after = 0.0
    for at in range(len(margins)):
        move = margins[at] - old_margins[at]
        before += old_pairs[2 * at] * move
        after += pairs[2 * at] * move
    return before, after
