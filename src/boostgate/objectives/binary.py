"""Two classes, or several independent labels."""

from __future__ import annotations

import operator
from dataclasses import dataclass

import numpy as np

from boostgate import metrics
from boostgate.errors import ParameterError
from boostgate.metrics.base import Metric
from boostgate.objectives.compiled import (
    MIN_HESSIAN,
    MIN_SHARE,
    TILE_ROWS,
    Elementwise,
    KernelCall,
    OnePerColumn,
    store,
)
from boostgate.objectives.targets import Targets, TargetSummary, refuse_targets
from boostgate.predictions import PredictionKind, TargetSchema, TaskKind
from boostgate.runtime.jit import bare_kernel, kernel
from boostgate.runtime.maths import exp, exp32


@kernel
def _logistic_gradients(
    margins: np.ndarray, targets: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    # A loop's widest type sets its lanes, so the margins are narrowed in a loop of their own.
    odds = np.empty(TILE_ROWS, np.float32)
    one = np.float32(1)
    for start in range(0, len(margins), TILE_ROWS):
        size = min(TILE_ROWS, len(margins) - start)
        tile, pairs = margins[start:], out[2 * start :]
        tile_targets, tile_weights = targets[start:], weights[start:]
        for row in range(size):
            odds[row] = tile[row]
        for row in range(size):
            odds[row] = exp32(odds[row])
        for row in range(size):
            negative = one / (one + odds[row])
            positive, target = odds[row] * negative, tile_targets[row]
            gradient = (one - target) * positive - target * negative  # p − y, without cancelling near p = 1
            store(pairs, row, tile_weights[row], gradient, max(positive * negative, np.float32(MIN_HESSIAN)))


@bare_kernel
def _hinge_gradients(margins: np.ndarray, targets: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(margins)):
        sign = 2 * targets[row] - 1
        store(out, row, weights[row], -sign * (sign * margins[row] < 1), 1.0)


@bare_kernel
def _sigmoid(values: np.ndarray) -> None:
    for index in range(len(values)):
        values[index] = 1 / (1 + exp(-values[index]))


@dataclass(frozen=True)
class Logistic(OnePerColumn):
    """The log loss of two classes or of soft labels in [0, 1]. With several target columns: multi-label.

    Args:
        n_outputs: The number of target columns. By default it follows the data.

    Example:
        ```python
        bg.train(bg.Dataset(frame, "churned"), "logistic")
        ```
    """

    n_outputs: int = 1
    name = "logistic"
    target_schema = TargetSchema.PER_ROW_OR_PER_OUTPUT_PER_ROW
    _output_kind = PredictionKind.PROBABILITY
    _link = "sigmoid"
    _target_type = np.float32

    @property
    def task_kind(self) -> TaskKind:
        return TaskKind.BINARY_CLASSIFICATION if self.n_outputs == 1 else TaskKind.MULTILABEL_CLASSIFICATION

    @property
    def default_metric(self) -> Metric:
        return metrics.get("logloss")

    def check_targets(self, targets: np.ndarray) -> None:
        hint = "The logistic objective needs two classes or soft labels in [0, 1]; 'softmax' takes more."
        refuse_targets(targets, (targets < 0) | (targets > 1), hint)

    def base_score_to_margin(self, base_score: np.ndarray) -> np.ndarray:
        share = np.asarray(base_score, np.float64)
        if not ((share > 0) & (share < 1)).all():
            raise ParameterError(f"base_score is {base_score}. Give a probability strictly between 0 and 1.")
        return np.log(share) - np.log1p(-share)

    def _kernel(self, unit: float, exact: bool) -> KernelCall:
        return _logistic_gradients, ()

    def _link_inverse(self, margins: np.ndarray) -> None:
        _sigmoid(margins.reshape(-1))

    def _best_constant(self, summary: TargetSummary) -> np.ndarray:
        shares = np.resize(summary.mean(operator.attrgetter("values")), self.n_outputs)
        margin = self.base_score_to_margin(np.clip(shares, MIN_SHARE, 1 - MIN_SHARE))
        return self._minimised(summary, margin) if summary.has_offsets else margin


@dataclass(frozen=True)
class Hinge(Elementwise):
    """The loss of a support vector machine. It predicts a margin; above 0 means the positive class.

    Example:
        ```python
        labels = bg.train(data, "hinge").predict_labels(X)
        ```
    """

    name = "hinge"
    n_outputs = 1
    task_kind = TaskKind.BINARY_CLASSIFICATION
    target_schema = TargetSchema.PER_ROW
    _output_kind = PredictionKind.MARGIN

    @property
    def default_metric(self) -> Metric:
        return metrics.get("accuracy")

    def check_targets(self, targets: np.ndarray) -> None:
        hint = "The hinge objective needs two classes; 'logistic' takes soft labels."
        refuse_targets(targets, (targets != 0) & (targets != 1), hint)

    def _kernel(self, unit: float, exact: bool) -> KernelCall:
        return _hinge_gradients, ()

    def _best_constant(self, summary: TargetSummary) -> np.ndarray:
        # Each row's loss has a kink at its sign. The slope is 0 once the positives' share of them is passed.
        share = summary.mean(operator.attrgetter("values"))
        if share[0] == 0.5 and not summary.has_offsets:
            return np.zeros(1)
        return summary.quantiles(_kinks, np.maximum(share, MIN_SHARE))

    def has_smooth_loss(self) -> bool:
        return False


def _kinks(targets: Targets) -> np.ndarray:
    return targets.residuals() + targets.values - 1
