"""Estimates of AUC and average precision. For AUC on single rows, the spread is DeLong's."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from boostgate.metrics.curves import AUC, CurveMetric
from boostgate.metrics.truth import Truth, frozen, read_truth
from boostgate.predictions import PredictionKind
from boostgate.replay.statistics.grouping import Grouping, picked
from boostgate.replay.statistics.intervals import Estimate
from boostgate.replay.statistics.spread import Spread
from boostgate.runtime.jit import bare_kernel

# A model's kind of prediction, and how to load its outputs: they are large, so one is held at a time.
Model = tuple[PredictionKind, Callable[[], np.ndarray]]


@bare_kernel
def _add_influences(
    scores: np.ndarray,
    order: np.ndarray,
    positive: np.ndarray,
    weights: np.ndarray,
    totals: tuple[float, float],
    area: float,
    is_roc: bool,
    out: np.ndarray,
) -> None:
    """Add each row's weight times the area's derivative by it. `order` sorts `scores`, which hold no NaN."""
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
            out[row] += weight * (positive[row] * if_positive + (1.0 - positive[row]) * if_negative)
        positive_below += tied_positive
        negative_below += tied_negative
        start = stop


def _one_level(
    metric: CurveMetric, kind: PredictionKind, output: np.ndarray, truth: Truth
) -> tuple[float, np.ndarray, np.ndarray, float]:
    """The area, each row's influence and share, and the rows of the rarest class."""
    influences, shares = np.zeros(truth.n_rows), np.zeros(truth.n_rows)
    areas, support = [], np.inf
    weights = truth.weights if len(truth.weights) else 1.0
    for column, is_positive in metric._curves(kind, output, truth):
        scores, positive = frozen(output[:, column]), frozen(is_positive)
        areas.append(metric._one_area(scores, metric._sides(positive, truth), 1))
        if np.isnan(areas[-1]):
            break
        totals = float(np.sum(positive * weights)), float(np.sum((1 - positive) * weights))
        is_roc = isinstance(metric, AUC)
        _add_influences(
            scores, scores.argsort(), positive, truth.weights, totals, areas[-1], is_roc, influences
        )
        shares += (positive * (0.5 / totals[0] - 0.5 / totals[1]) + 0.5 / totals[1]) * weights
        support = min(support, np.count_nonzero(positive), np.count_nonzero(positive != 1))
    influences /= len(areas)
    shares /= len(areas)
    return sum(areas) / len(areas), influences, shares, support


def estimate_curves(
    metric: CurveMetric, models: Sequence[Model], truth: Truth, grouping: Grouping
) -> list[Estimate]:
    """One for each level."""
    levels, units = (picked(codes, truth.kept) for codes in grouping.whole())
    members: list = [slice(None)]
    if levels is not None:
        members = np.split(
            np.argsort(levels, kind="stable"), np.bincount(levels, minlength=grouping.n_levels).cumsum()[:-1]
        )
    areas = np.full((len(models), grouping.n_levels), np.nan)
    supports, sizes = np.zeros((2, grouping.n_levels))
    influences, shares = np.zeros((len(models), truth.n_rows)), np.zeros(truth.n_rows)
    for model, (kind, load) in enumerate(models):
        output = load()
        for level, rows in enumerate(members):
            part = truth if levels is None else _subset(truth, rows)
            sizes[level] = part.n_rows
            if part.n_rows:
                found = _one_level(metric, kind, output[rows], part)
                areas[model, level], influences[model, rows], shares[rows], supports[level] = found
                del found
    spread = Spread(grouping)
    spread.add(levels, units, shares, influences)
    return [
        Estimate(
            float(areas[0, level]),
            float(areas[-1, level]),
            int(sizes[level]),
            variation,
            float(supports[level]),
        )
        for level, variation in enumerate(spread.variations())
    ]


def _subset(truth: Truth, rows: np.ndarray) -> Truth:
    return read_truth("", truth.columns[:, rows].T, truth.weights[rows] if len(truth.weights) else None)
