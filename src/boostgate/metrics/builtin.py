"""The steps that all our own metrics share: check, prepare the targets once, score."""

from __future__ import annotations

import math
import warnings
from abc import abstractmethod
from typing import Any

import numpy as np

from boostgate.errors import DataError, ParameterError
from boostgate.metrics.base import Metric, Scorer
from boostgate.metrics.truth import Truth, as_numbers, read_truth
from boostgate.predictions import PredictionKind, Predictions
from boostgate.runtime.threads import available_cores

THREADED_ROWS = 100_000  # below this, waking a thread costs more than it saves


class BuiltinMetric(Metric):
    """A metric whose targets are checked once, however often they are scored."""

    _other_kinds: tuple[PredictionKind, ...] = ()
    undefined_when = "a prediction is not finite"

    @property
    def accepted_kinds(self) -> tuple[PredictionKind, ...]:
        return (self.expected_prediction_kind, *self._other_kinds)

    def compute(self, predictions: Any, targets: Any, weights: Any = None, groups: Any = None) -> float:
        """The score. A bare array is taken to hold the expected kind of prediction."""
        predictions = self._as_predictions(predictions)
        truth = self.checked_truth(targets, weights, groups)
        output = self.checked_output(predictions, truth)
        self._check_values(predictions.kind, output)
        n_threads = available_cores() if len(output) >= THREADED_ROWS else 1
        return self._score(predictions.kind, output, truth, n_threads)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, BuiltinMetric)
            and type(other) is type(self)
            and other.full_name == self.full_name
        )

    def __hash__(self) -> int:
        return hash(self.full_name)

    @abstractmethod
    def _value(self, kind: PredictionKind, output: np.ndarray, truth: Truth, n_threads: int) -> float:
        """The score of checked input with at least one row."""

    def check_targets(self, truth: Truth) -> None:
        """Refuse targets outside the metric's domain."""

    def caveat(self, truth: Truth) -> str | None:
        """Why the value on these targets, though finite, means little."""
        return None

    def _check_shape(self, kind: PredictionKind, n_outputs: int, n_targets: int | None) -> None:
        if n_targets not in (None, n_outputs):
            self._refuse_shape(n_outputs, n_targets, "It needs one output for each target column.")

    def _refuse_shape(self, n_outputs: int, n_targets: int | None, hint: str) -> None:
        against = "" if n_targets is None else f" against {n_targets} target column(s)"
        raise ParameterError(f"Metric {self.name!r} can't score {n_outputs} output(s){against}. {hint}")

    @property
    def _is_customised(self) -> bool:
        """A subclass that overrides `compute` must be called through it."""
        return type(self).compute is not BuiltinMetric.compute or "compute" in vars(self)

    def bind_targets(self, targets: Any, weights: Any = None, groups: Any = None) -> Scorer:
        if self._is_customised:
            return super().bind_targets(targets, weights, groups)
        truth = self.checked_truth(targets, weights, groups)

        def score(predictions: Predictions, n_threads: int) -> float:
            return self._score(predictions.kind, self.checked_output(predictions, truth), truth, n_threads)

        return score

    def _as_predictions(self, predictions: Any) -> Predictions:
        if isinstance(predictions, Predictions):
            return predictions
        return Predictions(self.expected_prediction_kind, as_numbers(predictions, "Predictions"))

    def checked_truth(self, targets: Any, weights: Any, groups: Any) -> Truth:
        truth = read_truth(self.name, targets, weights, groups)
        self.check_targets(truth)
        if caveat := self.caveat(truth):
            warnings.warn(f"Metric {self.name!r} means little: {caveat}.", RuntimeWarning, stacklevel=3)
        return truth

    def checked_output(self, predictions: Predictions, truth: Truth) -> np.ndarray:
        """The float64 matrix of the rows that count, once its kind and shape are known to fit."""
        output = predictions.output
        self.check_scorable(predictions.kind, output.shape[1], truth.groups is not None, truth.n_targets)
        if len(output) != truth.n_given:
            raise DataError(
                f"Metric {self.name!r} got {len(output)} predictions for {truth.n_given} targets."
            )
        if output.dtype != np.float64:
            output = as_numbers(output, "Predictions")
        return output if truth.kept is None else output[truth.kept]

    def _check_values(self, kind: PredictionKind, output: np.ndarray) -> None:
        """Catch margins that were passed as probabilities."""
        if kind is PredictionKind.PROBABILITY and len(output):
            low, high = output.min(), output.max()
            if -np.inf < low < -1e-6 or 1 + 1e-6 < high < np.inf:
                raise DataError(
                    f"Metric {self.name!r} got probabilities from {low:g} to {high:g}, outside 0 to 1. "
                    "If they are margins, pass them as Predictions(PredictionKind.MARGIN, ...)."
                )

    def _score(self, kind: PredictionKind, output: np.ndarray, truth: Truth, n_threads: int) -> float:
        if truth.n_rows == 0:
            return self._no_rows()
        return self._noting_nan(
            self._value(kind, output, truth, n_threads if len(output) >= THREADED_ROWS else 1)
        )

    def _no_rows(self) -> float:
        raise DataError(f"Metric {self.name!r} has no rows to score: there are none, or all weigh 0.")

    def _noting_nan(self, value: float) -> float:
        if math.isnan(value):
            message = f"Metric {self.name!r} is NaN: it is undefined when {self.undefined_when}."
            warnings.warn(message, RuntimeWarning, stacklevel=4)
        return value
