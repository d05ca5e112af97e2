"""Losses with a kink at an error of 0, whose leaves are refitted to a quantile.

The refit sets the leaves' values, so gradients only choose the splits. A bare sign would lead those to chase
the rows next to the kink. Training rounds the kink off over a typical error, which generalises better.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from boostgate import metrics
from boostgate.errors import ParameterError
from boostgate.metrics.base import Metric
from boostgate.objectives.compiled import MAX_OUTPUTS, Elementwise, KernelCall, OnePerColumn, store
from boostgate.objectives.links import Link
from boostgate.objectives.targets import Targets, TargetSummary
from boostgate.predictions import PredictionKind, TargetSchema, TaskKind
from boostgate.runtime.jit import bare_kernel
from boostgate.runtime.maths import clip, log
from boostgate.support.parameters import check_integer, check_number, checked_keywords

_LOG_STEPS = 2.0**21  # logarithms are added as integers, so that the order of the rows doesn't matter
_TINY = 1e-300  # an error below it counts as none, and has no logarithm


@bare_kernel
def _pinball_gradients(
    margins: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    above: float,
    below: float,
    per_width: float,
) -> None:
    for row in range(len(margins)):
        side = clip((margins[row] - targets[row]) * per_width, -1.0, 1.0)
        store(out, row, weights[row], np.float32(side * (above if side > 0 else below)), np.float32(1))


@bare_kernel
def _sum_log_errors(margins: np.ndarray, targets: np.ndarray) -> tuple[int, int]:
    total = count = 0
    for row in range(len(margins)):
        error = min(abs(margins[row] - targets[row]), 1 / _TINY)
        total += int(np.int32(log(error if error > _TINY else 1.0) * _LOG_STEPS))
        count += error > _TINY
    return total, count


class _Kinked(Elementwise):
    task_kind = TaskKind.REGRESSION
    target_schema = TargetSchema.PER_ROW_OR_PER_OUTPUT_PER_ROW
    _output_kind = PredictionKind.VALUE

    @abstractmethod
    def _slopes(self, output: int) -> tuple[float, float]:
        """How fast the loss grows above the target, and below it."""

    @abstractmethod
    def leaf_quantiles(self) -> np.ndarray: ...

    def _kernel(self, unit: float, exact: bool) -> KernelCall:
        return _pinball_gradients, ()

    def round_sums(self, margins: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.array([_sum_log_errors(own, columns[at % len(columns)]) for at, own in enumerate(margins)])

    def _kernels(self, n_outputs: int, unit: float, exact: bool, sums: np.ndarray | None) -> list[KernelCall]:
        kernel, _ = self._kernel(unit, exact)
        calls: list[KernelCall] = []
        for output in range(n_outputs):
            total, count = (0, 0) if sums is None else sums[output].tolist()
            width = math.exp(total / count / _LOG_STEPS) if count else _TINY  # the errors' geometric mean
            calls.append((kernel, (*self._slopes(output), 1 / width)))
        return calls

    def _best_constant(self, summary: TargetSummary) -> np.ndarray:
        return summary.quantiles(Targets.residuals, self.leaf_quantiles())

    def has_smooth_loss(self) -> bool:
        return False


@dataclass(frozen=True)
class Absolute(_Kinked, OnePerColumn):
    """The absolute error. It predicts the median.

    Args:
        n_outputs: The number of target columns. By default it follows the data.

    Example:
        ```python
        bg.train(bg.Dataset(frame, "minutes"), "absolute")
        ```
    """

    n_outputs: int = 1
    name = "absolute"

    @property
    def default_metric(self) -> Metric:
        return metrics.get("mae")

    def _slopes(self, output: int) -> tuple[float, float]:
        return 1.0, 1.0

    def leaf_quantiles(self) -> np.ndarray:
        return np.full(self.n_outputs, 0.5)


@checked_keywords
@dataclass(frozen=True, init=False)
class Quantile(_Kinked):
    """The pinball loss, with one output for each quantile.

    Args:
        quantiles: Numbers strictly between 0 and 1.
        sort: Reorder a row's predictions so that they never cross. By default it does, unless each output
            has a target of its own.
        calibrate: Shift each output by a constant, so that the right share of held-out rows lies below it.
            With `n_rounds` given and no eval set, that takes a second fit.
    """

    quantiles: tuple[float, ...]
    sort: bool | None
    calibrate: bool
    name = "quantile"

    def __init__(
        self, quantiles: float | Sequence[float] = 0.5, sort: bool | None = None, calibrate: bool = True
    ) -> None:
        levels = np.atleast_1d(np.asarray(quantiles, object))
        check_integer("The number of quantiles", len(levels), 1, MAX_OUTPUTS)
        self._set("quantiles", tuple(check_number("A quantile", level) for level in levels))
        if not 0 < min(self.quantiles) <= max(self.quantiles) < 1:
            raise ParameterError(f"The quantiles are {quantiles!r}. Give numbers strictly between 0 and 1.")
        sort = False if sort is None and len(levels) == 1 else sort
        for name, flag in (("sort", sort), ("calibrate", calibrate)):
            if not isinstance(flag, bool | np.bool_) and (name, flag) != ("sort", None):
                raise ParameterError(
                    f"{name} is {flag!r}. Give True or False, and all quantiles in one list."
                )
            self._set(name, None if flag is None else bool(flag))

    @property
    def n_outputs(self) -> int:
        return len(self.quantiles)

    @property
    def default_metric(self) -> Metric:
        return metrics.Pinball(self.quantiles)

    def sized_for_targets(self, n_columns: int, n_classes: int | None) -> Self:
        if self.n_outputs == 1 and n_columns > 1:
            return self._replace(quantiles=self.quantiles * n_columns, sort=False)
        return self._replace(sort=False) if self.sort is None and n_columns > 1 else self

    def tuned_to_targets(self, summary: TargetSummary) -> Self:
        return self._replace(sort=True) if self.sort is None else self

    def _slopes(self, output: int) -> tuple[float, float]:
        return 1 - self.quantiles[output], self.quantiles[output]

    def leaf_quantiles(self) -> np.ndarray:
        return np.array(self.quantiles)

    def declared_link(self) -> Link | None:
        return None if self.sort is not False and self.n_outputs > 1 else "identity"

    def _link_inverse(self, margins: np.ndarray) -> None:
        if self.sort is not False:
            margins[np.argsort(self.quantiles, kind="stable")] = np.sort(margins, axis=0)

    def wants_calibration(self) -> bool:
        return self.calibrate
