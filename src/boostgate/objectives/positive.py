"""Counts and amounts: the Tweedie family with a log link, from Poisson (power 1) to gamma (power 2).

With A = y·μ^(1−p) and B = μ^(2−p), the gradient is B − A and a leaf's best value is log(ΣA / ΣB). Newton's
step towards it is unbounded, so training takes (A + B) / 2 as the curvature. The step 2(ΣA − ΣB) / (ΣA + ΣB)
is then closer to that logarithm, and never exceeds 2. A target of 0, whose own best margin is −∞, gets more
curvature still: data that is mostly zeros takes half steps.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from boostgate import metrics
from boostgate.errors import DataError, ParameterError
from boostgate.metrics.base import Metric
from boostgate.objectives.compiled import MIN_SHARE, Elementwise, KernelCall, store
from boostgate.objectives.targets import Targets, TargetSummary, refuse_targets
from boostgate.predictions import PredictionKind, TargetSchema, TaskKind
from boostgate.runtime.jit import bare_kernel
from boostgate.runtime.maths import exp
from boostgate.support.parameters import check_number, checked_keywords

_MAX_TERM = 1e30  # keeps a weighted gradient inside float32
_NOISY_ZEROS = 0.05  # with a larger share of zeros, counts are small and one row says little


@bare_kernel
def _tweedie_gradients(
    margins: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    power: float,
    per_unit: float,
    exact: bool,
) -> None:
    for row in range(len(margins)):
        observed = min(per_unit * targets[row] * exp((1 - power) * margins[row]), _MAX_TERM)
        expected = min(per_unit * exp((2 - power) * margins[row]), _MAX_TERM)
        safe = (observed + expected) / 2 if observed > 0 else 1.5 * expected
        hessian = (power - 1) * observed + (2 - power) * expected if exact else safe
        store(out, row, weights[row], expected - observed, hessian)


@bare_kernel
def exponentiate(values: np.ndarray) -> None:
    for index in range(len(values)):
        values[index] = exp(values[index])


def log_of_base_score(base_score: np.ndarray, name: str) -> np.ndarray:
    if not np.all(np.greater(base_score, 0)):
        raise ParameterError(f"base_score is {base_score}. For {name} it is a prediction, above 0.")
    return np.log(base_score)


def _is_zero(targets: Targets) -> np.ndarray:
    return (targets.values == 0).astype(np.float64)


class _LogLink(Elementwise):
    n_outputs = 1
    task_kind = TaskKind.REGRESSION
    target_schema = TargetSchema.PER_ROW
    _output_kind = PredictionKind.VALUE
    _link = "exp"

    @property
    @abstractmethod
    def _power(self) -> float: ...

    def has_noisy_targets(self, summary: TargetSummary) -> bool:
        # Counts that are hardly ever 0 are large, and so precise.
        return self._power == 2 or bool(summary.mean(_is_zero)[0] > _NOISY_ZEROS)

    def predicts_mean_by_log(self) -> bool:
        return True

    def check_targets(self, targets: np.ndarray) -> None:
        hint = f"The {self.name} objective needs targets of 0 or more; 'squared' takes any."
        refuse_targets(targets, targets < 0, hint)

    def base_score_to_margin(self, base_score: np.ndarray) -> np.ndarray:
        return log_of_base_score(base_score, self.name)

    def _kernel(self, unit: float, exact: bool) -> KernelCall:
        return _tweedie_gradients, (self._power, 1 / unit, exact)

    def _link_inverse(self, margins: np.ndarray) -> None:
        exponentiate(margins.reshape(-1))

    def _best_constant(self, summary: TargetSummary) -> np.ndarray:
        observed, expected = self._mean_terms(summary)
        return np.log([(observed or MIN_SHARE) / expected])

    def hessian_unit(self, summary: TargetSummary, base_margin: np.ndarray) -> float:
        observed, expected = self._mean_terms(summary)
        return float(expected * ((observed or MIN_SHARE) / expected) ** (2 - self._power))

    def _mean_terms(self, summary: TargetSummary) -> np.ndarray:
        """The means of A and B at a base margin of 0."""
        means = summary.mean(self._terms)
        if not means[1] > 0:
            raise DataError(f"The offsets are too large for {self.name}. Pass the logarithm of the exposure.")
        return means

    def _terms(self, targets: Targets) -> np.ndarray:
        if targets.offsets is None:
            return np.hstack([targets.values, np.ones_like(targets.values)])
        factors = np.array([[1 - self._power], [2 - self._power]]) * targets.offsets.T
        factors[np.abs(factors) > 700] = np.nan
        self._link_inverse(factors)
        factors[0] *= targets.values[:, 0]
        return factors.T


@dataclass(frozen=True)
class Poisson(_LogLink):
    """Counts or rates. An offset carries the logarithm of the exposure.

    Example:
        ```python
        bg.train(bg.Dataset(X, claims, offset=np.log(years)), "poisson")
        ```
    """

    name = "poisson"
    _power = 1.0

    @property
    def default_metric(self) -> Metric:
        return metrics.get("poisson_deviance")


@dataclass(frozen=True)
class Gamma(_LogLink):
    """Positive amounts whose spread grows with their mean.

    Example:
        ```python
        bg.train(bg.Dataset(frame, "claim_cost"), "gamma")
        ```
    """

    name = "gamma"
    _power = 2.0

    @property
    def default_metric(self) -> Metric:
        return metrics.get("gamma_deviance")

    def check_targets(self, targets: np.ndarray) -> None:
        hint = "The gamma objective needs targets above 0; 'tweedie' also takes 0, and 'squared' takes any."
        refuse_targets(targets, targets <= 0, hint)


@checked_keywords
@dataclass(frozen=True)
class Tweedie(_LogLink):
    """Amounts that are often exactly 0. It predicts the mean.

    Args:
        power: Between 1, which is Poisson, and 2, which is gamma.

    Example:
        ```python
        bg.train(data, bg.objectives.Tweedie(power=1.3))
        ```
    """

    power: float = 1.5
    name = "tweedie"

    def __post_init__(self) -> None:
        self._set("power", check_number("power", self.power))
        if not 1 <= self.power < 2:
            raise ParameterError(f"power is {self.power}. Give a number from 1 to below 2; 2 is 'gamma'.")

    @property
    def _power(self) -> float:
        return self.power

    @property
    def default_metric(self) -> Metric:
        return metrics.TweedieDeviance(self.power)
