"""Smooth losses on the difference between margin and target."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from boostgate import metrics
from boostgate.metrics.base import Metric
from boostgate.objectives.compiled import KernelCall, OnePerColumn, store
from boostgate.objectives.targets import Targets, TargetSummary, refuse_targets
from boostgate.predictions import PredictionKind, TargetSchema, TaskKind
from boostgate.runtime.jit import bare_kernel
from boostgate.support.parameters import check_number, checked_keywords

_MAX_TARGET = 1e30  # gradients are float32, and weights may enlarge them
_MAX_CURVATURE = 1000.0  # in typical rows': one that is fitted exactly must not pin the model down
_NORMAL_MAD = 0.6745  # the median absolute deviation of a standard normal


@bare_kernel
def _squared_gradients(
    margins: np.ndarray, targets: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(margins)):
        store(out, row, weights[row], np.float32(margins[row] - targets[row]), np.float32(1))


@bare_kernel
def _pseudo_huber_gradients(
    margins: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    per_delta: float,
    per_unit: float,
    exact: bool,
) -> None:
    for row in range(len(margins)):
        error = margins[row] - targets[row]
        damping = 1 / math.sqrt(1 + (error * per_delta) * (error * per_delta))
        # The true hessian vanishes so fast that Newton's steps diverge. The parabola above the loss is safe.
        hessian = damping * damping * damping if exact else min(damping, _MAX_CURVATURE / per_unit)
        store(out, row, weights[row] * per_unit, error * damping, hessian)


class _Regression(OnePerColumn):
    task_kind = TaskKind.REGRESSION
    target_schema = TargetSchema.PER_ROW_OR_PER_OUTPUT_PER_ROW
    _output_kind = PredictionKind.VALUE

    def check_targets(self, targets: np.ndarray) -> None:
        largest = max(targets.max(initial=0), -targets.min(initial=0))
        if largest > _MAX_TARGET or 0 < largest < 1 / _MAX_TARGET:
            hint = f"Rescale it, so that the largest is from {1 / _MAX_TARGET:g} to {_MAX_TARGET:g}."
            refuse_targets(targets, np.abs(targets) >= min(largest, _MAX_TARGET), hint)

    def _medians(self, summary: TargetSummary) -> np.ndarray:
        return summary.quantiles(Targets.residuals, np.full(self.n_outputs, 0.5))


@checked_keywords
@dataclass(frozen=True)
class Squared(_Regression):
    """Half the squared error. It predicts the mean.

    Args:
        n_outputs: The number of target columns. By default it follows the data.

    Example:
        ```python
        bg.train(bg.Dataset(frame, "price"), "squared")
        ```
    """

    n_outputs: int = 1
    name = "squared"

    @property
    def default_metric(self) -> Metric:
        return metrics.get("rmse")

    def _kernel(self, unit: float, exact: bool) -> KernelCall:
        return _squared_gradients, ()

    def _best_constant(self, summary: TargetSummary) -> np.ndarray:
        return np.resize(summary.mean(Targets.residuals), self.n_outputs)


@checked_keywords
@dataclass(frozen=True)
class PseudoHuber(_Regression):
    """Squared for errors well under `delta`, and absolute for those well over it.

    Args:
        delta: In the targets' unit. By default a robust standard deviation of them, which the model records.
        n_outputs: The number of target columns. By default it follows the data.

    Example:
        ```python
        bg.train(data, bg.objectives.PseudoHuber(delta=5.0))
        ```
    """

    delta: float | None = None
    n_outputs: int = 1
    name = "pseudo_huber"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.delta is not None:
            self._set("delta", check_number("delta", self.delta, positive=True))

    @property
    def default_metric(self) -> Metric:
        return metrics.get("mae")

    def _kernel(self, unit: float, exact: bool) -> KernelCall:
        return _pseudo_huber_gradients, (1 / (self.delta or 1.0), 1 / unit, exact)

    def tuned_to_targets(self, summary: TargetSummary) -> Self:
        if self.delta is not None:
            return self
        medians = self._medians(summary)

        def deviations(targets: Targets) -> np.ndarray:
            return np.abs(targets.residuals() - medians)

        spread = summary.quantiles(deviations, np.full(self.n_outputs, 0.5)).mean() / _NORMAL_MAD
        return self._replace(delta=float(spread or summary.mean(deviations).mean() or 1.0))

    def _best_constant(self, summary: TargetSummary) -> np.ndarray:
        return self._minimised(summary, self._medians(summary))

    def hessian_unit(self, summary: TargetSummary, base_margin: np.ndarray) -> float:
        def errors(targets: Targets) -> np.ndarray:
            return np.abs(targets.residuals() - base_margin)

        typical = summary.quantiles(errors, np.full(self.n_outputs, 0.5)).mean()
        return 1 / math.hypot(1, typical / (self.delta or 1.0))
