"""How well a band of predictions holds the targets. Its ends are each row's lowest and highest output."""

from __future__ import annotations

import numpy as np

from boostgate.metrics.summed import SummedMetric
from boostgate.metrics.truth import Truth
from boostgate.predictions import PredictionKind


class BandMetric(SummedMetric):
    expected_prediction_kind = PredictionKind.VALUE

    def _check_shape(self, kind: PredictionKind, n_outputs: int, n_targets: int | None) -> None:
        if n_outputs < 2 or n_targets not in (None, 1):
            hint = "It needs one target, and a low and a high output, such as two quantiles."
            self._refuse_shape(n_outputs, n_targets, hint)


class Coverage(BandMetric):
    """The share of targets that lie in their band, or on its ends."""

    name = "coverage"
    higher_is_better = True

    def row_terms(self, kind: PredictionKind, output: np.ndarray, truth: Truth, rows: slice) -> np.ndarray:
        low, high, targets = output[rows].min(axis=1), output[rows].max(axis=1), truth.columns[:, rows]
        return np.where(np.isnan(low), np.nan, (low <= targets) & (targets <= high))


class IntervalWidth(BandMetric):
    """The mean distance between a band's ends."""

    name = "interval_width"
    higher_is_better = False

    def row_terms(self, kind: PredictionKind, output: np.ndarray, truth: Truth, rows: slice) -> np.ndarray:
        return np.ptp(output[rows], axis=1)[None]
