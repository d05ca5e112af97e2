"""Metrics that are a function of weighted means of per-row terms, and so merge from small parts."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from boostgate.metrics.builtin import BuiltinMetric
from boostgate.metrics.truth import Truth, frozen
from boostgate.predictions import PredictionKind, Predictions
from boostgate.runtime.jit import Compiled, bare_kernel
from boostgate.runtime.threads import run_blocks

BLOCK = 1 << 15  # fixed, so that the order of summation never depends on the threads


@bare_kernel
def add_up(terms: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """The weighted sum of each row of `terms`, which is overwritten. `weights` is empty or a row long."""
    for index in range(len(terms)):
        row = terms[index]
        for i in range(len(weights)):
            row[i] *= weights[i]
        # Folding in halves is pairwise summation, in loops that vectorise without reordering.
        n = len(row)
        while n > 1:
            half = n // 2
            low, high = row[:half], row[n - half : n]
            for i in range(half):
                low[i] += high[i]
            n -= half
        sums[index] = row[0]


class Sums(NamedTuple):
    """One shard's part of a metric."""

    weight: float
    terms: np.ndarray
    origin: np.ndarray


class SummedMetric(BuiltinMetric):
    """A smooth function of the weighted means of a few terms per row."""

    _keeps_rows = False

    @abstractmethod
    def row_terms(self, kind: PredictionKind, output: np.ndarray, truth: Truth, rows: slice) -> np.ndarray:
        """A new C-ordered float64 array (terms, rows), for these rows of `output` and of `truth`."""

    def from_means(self, means: np.ndarray) -> Any:
        """The value, along axis 0. Complex input must work: intervals differentiate it that way."""
        return means[0]

    def _value(self, kind: PredictionKind, output: np.ndarray, truth: Truth, n_threads: int) -> float:
        return float(self.from_means(self._sums(kind, output, truth, n_threads) / truth.total_weight))

    def _sums(self, kind: PredictionKind, output: np.ndarray, truth: Truth, n_threads: int) -> np.ndarray:
        block = max(256, min(BLOCK, 16 * BLOCK // output.shape[1]))
        blocks = {}

        def add(start: int, stop: int) -> None:
            terms = self.row_terms(kind, output, truth, slice(start, stop))
            blocks[start] = sums = np.empty(len(terms))
            add_up(terms, truth.weights[start:stop], sums)

        if truth.n_rows <= block:
            add(0, truth.n_rows)
            return blocks[0]
        run_blocks(add, truth.n_rows, block, n_threads)
        return np.sum([blocks[start] for start in sorted(blocks)], axis=0)

    def shard_part(
        self, predictions: Predictions, targets: Any, weights: Any = None, groups: Any = None
    ) -> Any:
        if self._is_customised:
            return super().shard_part(predictions, targets, weights, groups)
        truth = self.checked_truth(targets, weights, groups)
        output = self.checked_output(predictions, truth)
        if truth.n_rows == 0:
            return None
        return Sums(truth.total_weight, self._sums(predictions.kind, output, truth, 1), truth.origin)

    def merge_shard_parts(self, parts: Sequence[Any]) -> float:
        if self._is_customised:
            return super().merge_shard_parts(parts)
        parts = [part for part in parts if part is not None]
        if not parts:
            return self._no_rows()
        means = self._pooled(parts) / sum(part.weight for part in parts)
        return self._noting_nan(float(self.from_means(means)))

    def _pooled(self, parts: Sequence[Sums]) -> np.ndarray:
        return np.sum([part.terms for part in parts], axis=0)


def mean_loss(
    loss: Compiled, settings: Sequence[float], output: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """One term per row: the mean over outputs of `loss(predictions, targets, setting, out)`.

    A single setting or a single row of `targets` serves every output.
    """
    n_rows, n_outputs = output.shape
    total = np.empty((1, n_rows))
    loss(frozen(output[:, 0]), targets[0], settings[0], total[0])
    if n_outputs > 1:
        one = np.empty(n_rows)
        for k in range(1, n_outputs):
            loss(frozen(output[:, k]), targets[k % len(targets)], settings[k % len(settings)], one)
            total += one
        total /= n_outputs
    return total
