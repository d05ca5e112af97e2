"""The loss of each row. Every kernel takes (predictions, targets, setting, out), all of one length.

A prediction that is NaN, or outside the loss's domain, gives NaN.
"""

from __future__ import annotations

import math

import numpy as np

from boostgate.runtime.jit import bare_kernel, inline
from boostgate.runtime.maths import log

EPSILON = float(np.finfo(np.float64).eps)


@bare_kernel
def squared_error(predictions: np.ndarray, targets: np.ndarray, unused: float, out: np.ndarray) -> None:
    for i in range(len(out)):
        error = predictions[i] - targets[i]
        out[i] = error * error


@bare_kernel
def absolute_error(predictions: np.ndarray, targets: np.ndarray, unused: float, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = abs(predictions[i] - targets[i])


@bare_kernel
def percentage_error(predictions: np.ndarray, targets: np.ndarray, unused: float, out: np.ndarray) -> None:
    for i in range(len(out)):
        size = abs(targets[i])
        out[i] = 100.0 * abs(predictions[i] - targets[i]) / (size if size > 0.0 else EPSILON)


@bare_kernel
def pinball_loss(predictions: np.ndarray, targets: np.ndarray, quantile: float, out: np.ndarray) -> None:
    for i in range(len(out)):
        error = targets[i] - predictions[i]
        out[i] = error * (quantile if error >= 0.0 else quantile - 1.0)


@bare_kernel
def tweedie_deviance(predictions: np.ndarray, targets: np.ndarray, power: float, out: np.ndarray) -> None:
    for i in range(len(out)):
        mean, y = predictions[i], targets[i]
        if power == 0.0:
            half = 0.5 * (y - mean) * (y - mean)
        elif not mean >= 0.0:
            half = np.nan
        elif y == 0.0:
            half = mean if power == 1.0 else mean ** (2.0 - power) / (2.0 - power)
        elif mean == 0.0:
            half = np.inf
        elif power == 1.0:
            half = y * math.log(y / mean) - y + mean
        elif power == 2.0:
            half = math.log(mean / y) + y / mean - 1.0
        else:
            scale = mean ** (1.0 - power)
            half = (y ** (2.0 - power) / (1.0 - power) + mean * scale) / (2.0 - power) - y * scale / (
                1.0 - power
            )
        out[i] = 2.0 * half


@inline
def _surprise(probability: float) -> float:
    """Minus the logarithm, clipped so that one confident mistake costs 36 and not infinity."""
    clipped = EPSILON if probability < EPSILON else 1.0 if probability > 1.0 else probability
    return probability * 0.0 - log(clipped)


@bare_kernel
def hard_log_loss(predictions: np.ndarray, targets: np.ndarray, unused: float, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = _surprise(targets[i] * predictions[i] + (1.0 - targets[i]) * (1.0 - predictions[i]))


@bare_kernel
def soft_log_loss(predictions: np.ndarray, targets: np.ndarray, unused: float, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = targets[i] * _surprise(predictions[i]) + (1.0 - targets[i]) * _surprise(1.0 - predictions[i])


@bare_kernel
def agreement(predictions: np.ndarray, targets: np.ndarray, threshold: float, out: np.ndarray) -> None:
    for i in range(len(out)):
        hit = targets[i] if predictions[i] > threshold else 1.0 - targets[i]
        out[i] = hit if predictions[i] == predictions[i] else np.nan
