"""Errors, deviances and pinball loss. With several outputs, each is a mean over them."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from boostgate.errors import ParameterError
from boostgate.metrics import losses
from boostgate.metrics.summed import SummedMetric, Sums, mean_loss
from boostgate.metrics.truth import Truth
from boostgate.predictions import PredictionKind


class _RowLoss(SummedMetric):
    higher_is_better = False
    expected_prediction_kind = PredictionKind.VALUE
    _loss: Any  # a kernel of `losses`
    _settings: tuple[float, ...] = (0.0,)

    def row_terms(self, kind: PredictionKind, output: np.ndarray, truth: Truth, rows: slice) -> np.ndarray:
        return mean_loss(self._loss, self._settings, output[rows], truth.columns[:, rows])


class RMSE(_RowLoss):
    """The root of the mean squared error. On probabilities it is the root of the Brier score."""

    name = "rmse"
    _other_kinds = (PredictionKind.PROBABILITY,)
    _loss = staticmethod(losses.squared_error)

    def from_means(self, means: np.ndarray) -> Any:
        return np.sqrt(means[0])


class MAE(_RowLoss):
    """The mean absolute error."""

    name = "mae"
    _other_kinds = (PredictionKind.PROBABILITY,)
    _loss = staticmethod(losses.absolute_error)


class MAPE(_RowLoss):
    """The mean absolute error relative to the target, in percent."""

    name = "mape"
    _loss = staticmethod(losses.percentage_error)

    def caveat(self, truth: Truth) -> str | None:
        return None if truth.columns.all() else "some targets are 0, and it divides by them"


class Pinball(_RowLoss):
    """The quantile loss, with one output for each quantile.

    Args:
        quantiles: One for each output, strictly between 0 and 1.

    Example:
        ```python
        bg.metrics.Pinball([0.1, 0.9]).compute(band.predict(X), y)
        ```
    """

    name = "pinball"
    _loss = staticmethod(losses.pinball_loss)

    def __init__(self, quantiles: float | Sequence[float] = 0.5) -> None:
        values = list(np.atleast_1d(np.asarray(quantiles, dtype=object)))
        if not values or not all(isinstance(q, numbers.Real) and 0 < float(q) < 1 for q in values):
            raise ParameterError(f"Pinball got quantiles {quantiles!r}. Give numbers between 0 and 1.")
        self._settings = tuple(float(q) for q in values)

    @property
    def quantiles(self) -> tuple[float, ...]:
        return self._settings

    @property
    def full_name(self) -> str:
        return "pinball@" + ",".join(map(repr, self._settings))

    def _check_shape(self, kind: PredictionKind, n_outputs: int, n_targets: int | None) -> None:
        if len(self._settings) == n_outputs and n_targets in (None, 1, n_outputs):
            return
        if len(self._settings) != 1 or n_targets not in (None, n_outputs):
            hint = f"Its quantiles are {self._settings}; give one for each output, as in 'pinball@0.1,0.9'."
            self._refuse_shape(n_outputs, n_targets, hint)


class TweedieDeviance(_RowLoss):
    """The mean deviance of a Tweedie distribution: power 1 is Poisson's, and 2 is gamma's.

    Example:
        ```python
        bg.metrics.TweedieDeviance(1.3).compute(model.predict(X), costs)
        ```
    """

    name = "tweedie_deviance"
    _loss = staticmethod(losses.tweedie_deviance)
    undefined_when = "a prediction is negative or not finite"

    def __init__(self, power: float = 1.5) -> None:
        if not isinstance(power, numbers.Real) or not (power == 0 or 1 <= float(power) < math.inf):
            raise ParameterError(f"The Tweedie power is {power!r}. Give 0, or a number from 1 up.")
        self._settings = (float(power),)

    @property
    def power(self) -> float:
        return self._settings[0]

    @property
    def full_name(self) -> str:
        return f"tweedie_deviance@{self.power!r}" if self.name.startswith("tweedie") else self.name

    def check_targets(self, truth: Truth) -> None:
        if self.power >= 2:
            truth.require(truth.columns > 0, self.name, "above 0")
        elif self.power >= 1:
            truth.require(truth.columns >= 0, self.name, "0 or more")


class PoissonDeviance(TweedieDeviance):
    name = "poisson_deviance"

    def __init__(self) -> None:
        super().__init__(1.0)


class GammaDeviance(TweedieDeviance):
    name = "gamma_deviance"

    def __init__(self) -> None:
        super().__init__(2.0)


class R2(SummedMetric):
    """The share of the targets' variance that the predictions explain."""

    name = "r2"
    higher_is_better = True
    expected_prediction_kind = PredictionKind.VALUE
    _other_kinds = (PredictionKind.PROBABILITY,)
    undefined_when = "the targets are all equal or a prediction is not finite"

    def row_terms(self, kind: PredictionKind, output: np.ndarray, truth: Truth, rows: slice) -> np.ndarray:
        targets = truth.columns[:, rows]
        terms = np.empty((3, *targets.shape))
        np.subtract(output[rows].T, targets, out=terms[0])
        np.square(terms[0], out=terms[0])
        np.subtract(targets, truth.origin[:, None], out=terms[1])
        np.square(terms[1], out=terms[2])
        return terms.reshape(-1, targets.shape[1])

    def from_means(self, means: np.ndarray) -> Any:
        error, first, second = means.reshape(3, -1, *means.shape[1:])
        variance = second - first * first
        varies = variance.real > 1e-13 * second.real
        with np.errstate(all="ignore"):
            return np.where(varies, 1 - error / variance, np.nan).mean(axis=0)

    def _pooled(self, parts: Sequence[Sums]) -> np.ndarray:
        total = np.zeros((3, len(parts[0].origin)))
        for part in parts:
            error, first, second = part.terms.reshape(3, -1)
            shift = part.origin - parts[0].origin
            total += [error, first + shift * part.weight, second + shift * (2 * first + shift * part.weight)]
        return total.ravel()
