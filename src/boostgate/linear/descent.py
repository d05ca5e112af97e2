"""Coordinate descent on the quadratic model of the loss that gradients and hessians give.

Each coefficient moves together with the bias, as if its column were centred under the hessians. That is
what makes features of any mean converge quickly. The bias's part is kept as one number, `shift`: a row's
true gradient is `gradients[row] + shift * hessians[row]`, so a sparse column touches only its own rows.
"""

from __future__ import annotations

import numpy as np

from boostgate.runtime.jit import bare_kernel, inner, kernel

# Entries of a sweep's state.
GRADIENT_SUM, HESSIAN_SUM, SHIFT, GAIN = range(4)

_LANES = 256  # partial sums, in a fixed order, that the compiler may keep in vectors
_MIN_VARIANCE = 1e-4  # of the uncentred curvature: below this, float32 can't tell it from 0


@inner
def _dense_sums(
    values: np.ndarray, gradients: np.ndarray, hessians: np.ndarray, lanes: np.ndarray
) -> tuple[float, float, float]:
    for lane in range(3 * _LANES):
        lanes[lane] = 0
    for start in range(0, len(values), _LANES):
        tile, tile_gradients, tile_hessians = values[start:], gradients[start:], hessians[start:]
        for lane in range(min(_LANES, len(tile))):
            weighted = tile_hessians[lane] * tile[lane]
            lanes[lane] += tile_gradients[lane] * tile[lane]
            lanes[_LANES + lane] += weighted
            lanes[2 * _LANES + lane] += weighted * tile[lane]
    slope = mass = curvature = 0.0
    for lane in range(_LANES):
        slope += lanes[lane]
        mass += lanes[_LANES + lane]
        curvature += lanes[2 * _LANES + lane]
    return slope, mass, curvature


@inner
def _sparse_sums(
    rows: np.ndarray, values: np.ndarray, gradients: np.ndarray, hessians: np.ndarray
) -> tuple[float, float, float]:
    slope = mass = curvature = 0.0
    for entry in range(len(rows)):
        weighted = hessians[rows[entry]] * values[entry]
        slope += gradients[rows[entry]] * values[entry]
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
    gradients: np.ndarray,
    hessians: np.ndarray,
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
            slope, mass, curvature = _dense_sums(dense[slots[column]], gradients, hessians, lanes)
        else:
            slope, mass, curvature = _sparse_sums(own_rows, own_values, gradients, hessians)
        gains[column] = 0
        if not curvature > 0:
            continue
        scale, centre = scales[column], mass / state[HESSIAN_SUM]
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
                gradients[row] += move * hessians[row] * column_values[row]
        for entry in range(len(own_rows)):
            gradients[own_rows[entry]] += move * hessians[own_rows[entry]] * own_values[entry]


@bare_kernel
def unpack(pairs: np.ndarray, gradients: np.ndarray, hessians: np.ndarray) -> tuple[float, float, float]:
    """Part interleaved derivatives. Returns the sums of the gradients, the hessians and |gradients|."""
    gradient_sum = hessian_sum = size = 0.0
    for row in range(len(gradients)):
        gradients[row], hessians[row] = pairs[2 * row], pairs[2 * row + 1]
        gradient_sum += gradients[row]
        hessian_sum += hessians[row]
        size += abs(gradients[row])
    return gradient_sum, hessian_sum, size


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
