"""Areas under the ROC and the precision-recall curves. Tied scores count as one step of the curve."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from boostgate.metrics.classification import ClassMetric
from boostgate.metrics.truth import NO_WEIGHTS, Truth, frozen
from boostgate.predictions import PredictionKind
from boostgate.runtime.jit import bare_kernel
from boostgate.runtime.threads import run_tasks


class Side(NamedTuple):
    """The positive or the negative rows of one curve. A soft label puts a row on both sides."""

    rows: np.ndarray
    weights: np.ndarray  # empty when all are 1


@bare_kernel
def _areas(
    positives: np.ndarray, positive_weights: np.ndarray, negatives: np.ndarray, negative_weights: np.ndarray
) -> tuple[float, float]:
    """ROC AUC and average precision. Scores ascend and hold no NaN; weights are empty or as long as they."""
    i, j = len(positives) - 1, len(negatives) - 1
    hits = false_alarms = misordered = precisions = 0.0
    while i >= 0:
        score = positives[i]
        step = tied = 0.0
        while j >= 0 and negatives[j] > score:
            false_alarms += negative_weights[j] if len(negative_weights) else 1.0
            j -= 1
        while j >= 0 and negatives[j] == score:
            tied += negative_weights[j] if len(negative_weights) else 1.0
            j -= 1
        while i >= 0 and positives[i] == score:
            step += positive_weights[i] if len(positive_weights) else 1.0
            i -= 1
        misordered += step * (false_alarms + 0.5 * tied)
        hits += step
        false_alarms += tied
        precisions += step * (hits / (hits + false_alarms))
    while j >= 0:
        false_alarms += negative_weights[j] if len(negative_weights) else 1.0
        j -= 1
    return 1.0 - misordered / hits / false_alarms, precisions / hits


def _side(share: np.ndarray, truth: Truth) -> Side:
    rows = np.flatnonzero(share)
    if len(truth.weights):
        return Side(rows, share[rows] * (truth.weights[rows] / truth.weights.max()))
    return Side(rows, NO_WEIGHTS if truth.is_whole else share[rows])


def _sorted(scores: np.ndarray, side: Side) -> tuple[np.ndarray, np.ndarray]:
    scores = scores[side.rows]
    if len(side.weights) == 0:
        scores.sort()
        return frozen(scores), NO_WEIGHTS
    order = scores.argsort()
    return frozen(scores[order]), frozen(side.weights[order])


class CurveMetric(ClassMetric):
    """With several classes or labels: the plain mean of one curve for each, against the rest."""

    higher_is_better = True
    _other_kinds = (PredictionKind.MARGIN, PredictionKind.RANK_SCORE)
    undefined_when = "the targets have only one class, a class has no rows, or a prediction is NaN"
    _area: int

    def curves(
        self, kind: PredictionKind, output: np.ndarray, truth: Truth
    ) -> Iterator[tuple[int, np.ndarray]]:
        """The output of each curve, and how positive each row is."""
        if not self._is_multiclass(kind, output, truth):
            yield from enumerate(truth.columns)
            return
        for k in range(output.shape[1]) if output.shape[1] > 2 else [1]:
            yield k, truth.columns[0] == k

    def _value(self, kind: PredictionKind, output: np.ndarray, truth: Truth, n_threads: int) -> float:
        sides = truth.layout = truth.layout or {}
        areas = []
        for k, positive in self.curves(kind, output, truth):
            pair = sides.get(k) or self.sides(positive, truth)
            if output.shape[1] == 1:  # with many classes, the rows of every curve would outweigh the data
                sides[k] = pair
            areas.append(self.one_area(output[:, k], pair, n_threads))
        return sum(areas) / len(areas)

    def sides(self, positive: np.ndarray, truth: Truth) -> tuple[Side, Side]:
        return _side(positive, truth), _side(positive != 1 if truth.is_whole else 1 - positive, truth)

    def one_area(self, scores: np.ndarray, sides: tuple[Side, Side], n_threads: int) -> float:
        if not all(len(side.rows) for side in sides):
            return np.nan
        ordered = {}
        run_tasks(lambda i, _: ordered.update({i: _sorted(scores, sides[i])}), 2, n_threads)
        if np.isnan(ordered[0][0][-1]) or np.isnan(ordered[1][0][-1]):  # NaN sorts last
            return np.nan
        return _areas(*ordered[0], *ordered[1])[self._area]


class AUC(CurveMetric):
    """The chance that a positive row scores above a negative one; a tie counts half."""

    name = "auc"
    _area = 0


class AveragePrecision(CurveMetric):
    """The area under the precision-recall curve, as a step function."""

    name = "average_precision"
    _area = 1


@bare_kernel
def add_influences(
    scores: np.ndarray,
    order: np.ndarray,
    positive: np.ndarray,
    weights: np.ndarray,
    totals: tuple[float, float],
    area: float,
    is_roc: bool,
    influences: np.ndarray,
    shares: np.ndarray,
) -> None:
    """An influence is a row's weight times the area's derivative by it. `order` sorts NaN-free `scores`."""
    all_positive, all_negative = totals
    positive_below = negative_below = gains = dilutions = 0.0
    start = 0
    while start < len(order):
        stop, tied_positive, tied_negative = start, 0.0, 0.0
        while stop < len(order) and scores[order[stop]] == scores[order[start]]:
            weight = weights[order[stop]] if len(weights) else 1.0
            tied_positive += weight * positive[order[stop]]
            tied_negative += weight * (1.0 - positive[order[stop]])
            stop += 1
        if is_roc:
            if_positive = ((negative_below + tied_negative / 2) / all_negative - area) / all_positive
            if_negative = (1 - (positive_below + tied_positive / 2) / all_positive - area) / all_negative
        else:  # a row also changes the precision at every positive row that scores no higher
            hits = max(all_positive - positive_below, tied_positive)
            flagged = hits + max(all_negative - negative_below, tied_negative)
            gains += tied_positive / flagged
            dilutions += tied_positive / flagged * hits / flagged
            if_positive = (hits / flagged - area + gains - dilutions) / all_positive
            if_negative = -dilutions / all_positive
        for row in order[start:stop]:
            weight = weights[row] if len(weights) else 1.0
            as_positive, as_negative = weight * positive[row], weight * (1.0 - positive[row])
            influences[row] += as_positive * if_positive + as_negative * if_negative
            shares[row] += (as_positive / all_positive + as_negative / all_negative) / 2
        positive_below += tied_positive
        negative_below += tied_negative
        start = stop
