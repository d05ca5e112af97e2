"""The pinball loss, for one quantile or several at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from boostgate import metrics
from boostgate.errors import ParameterError
from boostgate.metrics.base import Metric
from boostgate.objectives.compiled import MAX_OUTPUTS, Elementwise, store
from boostgate.objectives.targets import Targets, TargetSummary
from boostgate.predictions import PredictionKind, TargetSchema, TaskKind
from boostgate.runtime.jit import Compiled, bare_kernel
from boostgate.runtime.parameters import check_integer, check_number, checked_keywords


@bare_kernel
def pinball_gradients(
    margins: np.ndarray, targets: np.ndarray, weights: np.ndarray, out: np.ndarray, above: float, below: float
) -> None:
    for row in range(len(margins)):
        error = margins[row] - targets[row]
        slope = above * (error > 0) + below * (error < 0)
        store(out, row, weights[row], np.float32(slope), np.float32(1))


@checked_keywords
@dataclass(frozen=True, init=False)
class Quantile(Elementwise):
    """One output for each quantile. `sort=True` reorders a row's predictions so that they never cross."""

    quantiles: tuple[float, ...]
    sort: bool
    name = "quantile"
    task_kind = TaskKind.REGRESSION
    target_schema = TargetSchema.PER_ROW_OR_PER_OUTPUT_PER_ROW
    _output_kind = PredictionKind.VALUE

    def __init__(self, quantiles: float | Sequence[float] = 0.5, sort: bool = False) -> None:
        levels = np.atleast_1d(np.asarray(quantiles, object))
        check_integer("The number of quantiles", len(levels), 1, MAX_OUTPUTS)
        if not isinstance(sort, bool | np.bool_):
            raise ParameterError(f"sort is {sort!r}. Give True or False, and all quantiles in one list.")
        self._set("quantiles", tuple(check_number("A quantile", level) for level in levels))
        if not 0 < min(self.quantiles) <= max(self.quantiles) < 1:
            raise ParameterError(f"The quantiles are {quantiles!r}. Give numbers strictly between 0 and 1.")
        self._set("sort", bool(sort))

    @property
    def n_outputs(self) -> int:
        return len(self.quantiles)

    @property
    def default_metric(self) -> Metric:
        return metrics.Pinball(self.quantiles)

    def _sized(self, n_columns: int, n_classes: int | None) -> Self:
        if self.n_outputs == 1 and n_columns > 1:
            return self._replace(quantiles=self.quantiles * n_columns, sort=False)
        return self

    def _kernel(self, output: int, unit: float, exact: bool) -> tuple[Compiled, tuple[float, ...]]:
        return pinball_gradients, (1 - self.quantiles[output], -self.quantiles[output])

    def _link_inverse(self, margins: np.ndarray) -> None:
        if self.sort:
            margins[np.argsort(self.quantiles, kind="stable")] = np.sort(margins, axis=0)

    def _best_constant(self, summary: TargetSummary) -> np.ndarray:
        return summary.quantiles(Targets.residuals, self._leaf_quantiles())

    def _leaf_quantiles(self) -> np.ndarray:
        return np.array(self.quantiles)

    def _is_smooth(self) -> bool:
        return False
