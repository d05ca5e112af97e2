"""Scores of probabilities, and of the decisions that follow from them.

One output is a binary task. Several are classes against one target column, and labels against as many.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from boostgate.errors import DataError
from boostgate.metrics import losses
from boostgate.metrics.builtin import BuiltinMetric
from boostgate.metrics.summed import SummedMetric, Sums, mean_loss
from boostgate.metrics.truth import Truth, frozen
from boostgate.predictions import PredictionKind
from boostgate.support.parameters import check_number

MAX_CLASSES = 1 << 16
_NO_SETTING = (0.0,)
N_CALIBRATION_BINS = 10
_BIN_EDGES = np.arange(1, N_CALIBRATION_BINS) / N_CALIBRATION_BINS  # a bin holds its upper edge


class ClassMetric(BuiltinMetric):
    """The checks that metrics of classes share."""

    expected_prediction_kind = PredictionKind.PROBABILITY

    def _check_shape(self, kind: PredictionKind, n_outputs: int, n_targets: int | None) -> None:
        if kind is PredictionKind.CLASS_INDEX or n_targets != 1:
            super()._check_shape(kind, n_outputs, n_targets)

    def check_targets(self, truth: Truth) -> None:
        if truth.highest <= 1 or truth.n_targets > 1:
            self._require_unit_targets(truth)
        else:
            self._require_classes(truth, MAX_CLASSES)

    def _require_unit_targets(self, truth: Truth) -> None:
        truth.require((truth.columns >= 0) & (truth.columns <= 1), self.name, "from 0 to 1")

    def _require_classes(self, truth: Truth, n_classes: int) -> None:
        targets = truth.columns
        valid = (targets >= 0) & (targets < n_classes) & (targets == np.floor(targets))
        truth.require(valid, self.name, f"class indices from 0 to {n_classes - 1}")

    def _is_multiclass(self, kind: PredictionKind, output: np.ndarray, truth: Truth) -> bool:
        """Whether the targets are class indices. It also ensures that the outputs cover them."""
        n_outputs = output.shape[1]
        if truth.n_targets > 1:
            return False
        if n_outputs > 1:
            if truth.highest >= n_outputs or not truth.is_whole:
                self._require_classes(truth, n_outputs)
            return True
        if kind is PredictionKind.CLASS_INDEX:
            return truth.is_whole
        if truth.highest > 1:
            self._require_unit_targets(truth)
        return False

    def _check_values(self, kind: PredictionKind, output: np.ndarray) -> None:
        super()._check_values(kind, output)
        if kind is PredictionKind.CLASS_INDEX:
            invalid = (output < 0) | (output >= MAX_CLASSES) | (output > np.floor(output))
            if invalid.any():
                raise DataError(f"Metric {self.name!r} got {output[invalid][0]:g} as the index of a class.")


class DecisionMetric(ClassMetric, SummedMetric):
    """A score of the chosen classes. A label is positive above `threshold`, which is a probability."""

    higher_is_better = True
    _other_kinds: tuple[PredictionKind, ...] = (PredictionKind.MARGIN, PredictionKind.CLASS_INDEX)
    _threshold: float | None = None

    def __init__(self, threshold: float | None = None) -> None:
        if threshold is not None:
            self._threshold = check_number("The threshold", threshold, high=1)
            self.name, self._other_kinds = f"{self.name}@{threshold:.15g}", ()

    def _check_shape(self, kind: PredictionKind, n_outputs: int, n_targets: int | None) -> None:
        if self._threshold is not None and n_targets not in (None, n_outputs):
            self._refuse_shape(n_outputs, n_targets, "A threshold is for one probability of each label.")
        super()._check_shape(kind, n_outputs, n_targets)

    def _cut(self, kind: PredictionKind) -> float:
        default = 0.0 if kind is PredictionKind.MARGIN else 0.5
        return default if self._threshold is None else self._threshold


def _chosen_classes(output: np.ndarray) -> np.ndarray:
    """Class indices as floats, NaN where a row holds NaN."""
    if output.shape[1] == 1:
        return output[:, 0]
    # Column by column, which is quick for few classes in either memory order.
    best, chosen = output[:, 0].copy(), np.zeros(len(output))
    for k in range(1, output.shape[1]):
        np.maximum(chosen, k * (output[:, k] > best), out=chosen)
        np.maximum(best, output[:, k], out=best)
    chosen[np.isnan(best)] = np.nan
    return chosen


class LogLoss(ClassMetric, SummedMetric):
    """Binary cross-entropy, also for soft labels and for several labels a row."""

    name = "logloss"
    higher_is_better = False

    def _check_shape(self, kind: PredictionKind, n_outputs: int, n_targets: int | None) -> None:
        if n_targets not in (None, n_outputs) and (n_outputs, n_targets) != (2, 1):
            self._refuse_shape(n_outputs, n_targets, "For one probability per class, use 'mlogloss'.")

    def check_targets(self, truth: Truth) -> None:
        self._require_unit_targets(truth)

    def row_terms(self, kind: PredictionKind, output: np.ndarray, truth: Truth, rows: slice) -> np.ndarray:
        loss = losses.hard_log_loss if truth.is_whole else losses.soft_log_loss
        return mean_loss(loss, _NO_SETTING, output[rows, -truth.n_targets :], truth.columns[:, rows])


class MultiLogLoss(ClassMetric, SummedMetric):
    """Cross-entropy of one probability per class."""

    name = "mlogloss"
    higher_is_better = False

    def _check_shape(self, kind: PredictionKind, n_outputs: int, n_targets: int | None) -> None:
        if n_outputs < 2 or n_targets not in (None, 1):
            self._refuse_shape(n_outputs, n_targets, "It needs one probability per class; use 'logloss'.")

    def _check_values(self, kind: PredictionKind, output: np.ndarray) -> None:
        super()._check_values(kind, output)
        if (np.abs(output.sum(axis=1) - 1) > 1e-3).any():
            message = f"Metric {self.name!r} got rows of probabilities that don't sum to 1."
            warnings.warn(message, RuntimeWarning, stacklevel=3)

    def row_terms(self, kind: PredictionKind, output: np.ndarray, truth: Truth, rows: slice) -> np.ndarray:
        self._is_multiclass(kind, output, truth)
        classes = truth.classes[rows]
        given = output[rows][np.arange(len(classes)), classes]
        return mean_loss(losses.hard_log_loss, _NO_SETTING, given[:, None], frozen(np.ones((1, len(given)))))


class Accuracy(DecisionMetric):
    """The share of right decisions. With several labels a row, each label is one decision."""

    name = "accuracy"

    def row_terms(self, kind: PredictionKind, output: np.ndarray, truth: Truth, rows: slice) -> np.ndarray:
        if not self._is_multiclass(kind, output, truth):
            return mean_loss(losses.agreement, (self._cut(kind),), output[rows], truth.columns[:, rows])
        chosen = _chosen_classes(output[rows])
        return np.where(np.isnan(chosen), np.nan, chosen == truth.columns[:, rows])


class MulticlassAccuracy(Accuracy):
    """The share of rows whose most likely class is the right one."""

    name = "multiclass_accuracy"

    def _as_predictions(self, predictions: Any) -> Any:
        given = super()._as_predictions(predictions)
        if given is not predictions and given.output.shape[1] == 1 and not (given.output % 1).any():
            return type(given)(PredictionKind.CLASS_INDEX, given.output)
        return given


class _HitRate(DecisionMetric):
    """The hits of the positive class over a count of its rows; with more classes or labels, the mean."""

    _counts: tuple[float, float]  # how much an actual row counts, and how much a predicted one

    # Terms come in pairs for each class: twice the hits, and the rows that count.
    # Two pairs mean a binary task, where the first doesn't count; labels get an empty first pair to match.

    def row_terms(self, kind: PredictionKind, output: np.ndarray, truth: Truth, rows: slice) -> np.ndarray:
        scores, targets = output[rows], truth.columns[:, rows]
        if self._is_multiclass(kind, output, truth):
            chosen = _chosen_classes(scores)
            n_classes = self._n_classes(output, truth)
            every = np.arange(n_classes)[:, None]
            predicted, actual = chosen == every, targets == every
        else:
            predicted, actual = self._cut(kind) < scores.T, targets
            padding = np.zeros((1, len(scores)))
            predicted, actual = np.concatenate([padding, predicted]), np.concatenate([padding, actual])
        terms = np.empty((len(actual), 2, len(scores)))
        terms[:, 0], terms[:, 1] = 2.0 * predicted * actual, self._counted(actual, predicted)
        terms[:, :, np.isnan(scores).any(axis=1)] = np.nan
        return terms.reshape(-1, len(scores))

    def _n_classes(self, output: np.ndarray, truth: Truth) -> int:
        if output.shape[1] > 1:
            return output.shape[1]
        return int(min(max(1, truth.highest, np.fmax.reduce(output, axis=None)), MAX_CLASSES)) + 1

    def _sums(self, kind: PredictionKind, output: np.ndarray, truth: Truth, n_threads: int) -> np.ndarray:
        if not self._is_multiclass(kind, output, truth):
            return super()._sums(kind, output, truth, n_threads)
        # Counting costs one step a row, where the terms cost one for every class.
        chosen, n_classes = _chosen_classes(output), self._n_classes(output, truth)
        if np.isnan(chosen).any():
            return np.full(2 * n_classes, np.nan)
        weights = truth.row_weights()
        hits = np.bincount(truth.classes, weights * (chosen == truth.classes), n_classes)
        sizes = (np.bincount(each, weights, n_classes) for each in (truth.classes, chosen.astype(int)))
        return np.column_stack([2 * hits, self._counted(*sizes)]).ravel()

    def _counted(self, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return self._counts[0] * actual + self._counts[1] * predicted

    def from_means(self, means: np.ndarray) -> Any:
        hits, both = (means[2::2], means[3::2]) if len(means) == 4 else (means[0::2], means[1::2])
        occurs = both.real != 0
        with np.errstate(all="ignore"):
            return np.where(occurs, hits / both, 0).sum(axis=0) / occurs.sum(axis=0)

    def _pooled(self, parts: Sequence[Sums]) -> np.ndarray:
        total = np.zeros(max(len(part.terms) for part in parts))
        for part in parts:
            total[: len(part.terms)] += part.terms
        return total


class F1(_HitRate):
    name = "f1"
    _counts = 1.0, 1.0
    undefined_when = "no row is positive or predicted to be, or a prediction is NaN"


class Precision(_HitRate):
    name = "precision"
    _counts = 0.0, 2.0
    undefined_when = "no row is predicted to be positive, or a prediction is NaN"


class Recall(_HitRate):
    name = "recall"
    _counts = 2.0, 0.0
    undefined_when = "no row is positive, or a prediction is NaN"


class Brier(ClassMetric, SummedMetric):
    """The mean squared error of a probability. Those of more than two classes are added up."""

    name = "brier"
    higher_is_better = False

    def row_terms(self, kind: PredictionKind, output: np.ndarray, truth: Truth, rows: slice) -> np.ndarray:
        if not self._is_multiclass(kind, output, truth):
            return mean_loss(losses.squared_error, _NO_SETTING, output[rows], truth.columns[:, rows])
        errors = output[rows] - (truth.classes[rows, None] == np.arange(output.shape[1]))
        return np.square(errors).sum(axis=1)[None] / (2 if output.shape[1] == 2 else 1)


class CalibrationError(ClassMetric, SummedMetric):
    """The mean gap between probability and outcome, in ten bins of equal width.

    With more than two classes the probability is that of the likeliest. Several labels share the bins.
    """

    name = "calibration_error"
    higher_is_better = False

    def binned(
        self, kind: PredictionKind, output: np.ndarray, truth: Truth, rows: slice = slice(None)
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each probability's bin, the probability, and whether it came true. Each is (labels, rows)."""
        chances, outcomes = output[rows].T, truth.columns[:, rows]
        if self._is_multiclass(kind, output, truth):
            if len(chances) > 2:
                outcomes = outcomes == _chosen_classes(output[rows])
            chances = chances.max(axis=0)[None] if len(chances) > 2 else chances[1:]
        return np.searchsorted(_BIN_EDGES, chances), chances, outcomes

    def row_terms(self, kind: PredictionKind, output: np.ndarray, truth: Truth, rows: slice) -> np.ndarray:
        bins, chances, outcomes = self.binned(kind, output, truth, rows)
        terms = np.zeros((N_CALIBRATION_BINS, chances.shape[1]))
        for places, gaps in zip(bins, chances - outcomes, strict=True):
            terms[places, np.arange(len(gaps))] += gaps
        return terms / len(chances)

    def from_means(self, means: np.ndarray) -> Any:
        return (means * np.sign(means.real)).sum(axis=0)
