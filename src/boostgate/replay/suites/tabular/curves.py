"""Estimates of AUC, average precision and concordance. For AUC on single rows, the spread is DeLong's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from boostgate.metrics.curves import AUC, CurveMetric, add_influences
from boostgate.metrics.survival import Concordance, pairs_of_rows
from boostgate.metrics.truth import Truth, frozen, read_truth
from boostgate.predictions import PredictionKind
from boostgate.replay.judge.intervals import Estimate
from boostgate.replay.judge.jackknife import Grouping, Jackknife, picked

# A model's kind of prediction, and how to load its outputs: they are large, so one is held at a time.
ScoredModel = tuple[PredictionKind, Callable[[], np.ndarray]]


def _area(
    metric: CurveMetric,
    kind: PredictionKind,
    output: np.ndarray,
    truth: Truth,
    influences: np.ndarray,
    shares: np.ndarray,
) -> tuple[float, float]:
    """The area, and the rows of the rarest class. Each row's influence and share are written out."""
    areas, support = [], np.inf
    shares[:] = 0
    for column, is_positive in metric.curves(kind, output, truth):
        scores, positive = frozen(output[:, column]), frozen(is_positive)
        areas.append(metric.one_area(scores, metric.sides(positive, truth), 1))
        if np.isnan(areas[-1]):
            break
        all_positive = float((positive * truth.weights).sum() if len(truth.weights) else positive.sum())
        totals = all_positive, max(truth.total_weight - all_positive, 1e-16 * all_positive)
        is_roc = isinstance(metric, AUC)
        add_influences(
            scores, scores.argsort(), positive, truth.weights, totals, areas[-1], is_roc, influences, shares
        )
        support = min(support, int(np.count_nonzero(positive)), int(np.count_nonzero(positive != 1)))
    influences /= len(areas)
    shares /= len(areas)
    return sum(areas) / len(areas), support


def _concordance(
    kind: PredictionKind, output: np.ndarray, truth: Truth, influences: np.ndarray, shares: np.ndarray
) -> tuple[float, float]:
    """As `_area`. Events are the rare class."""
    agreeing, pairs = (truth.row_weights() * each for each in pairs_of_rows(kind, output, truth))
    value = agreeing.sum() / pairs.sum()
    influences[:], shares[:] = 2 * (agreeing - value * pairs) / pairs.sum(), pairs / pairs.sum()
    return value, int(np.count_nonzero(truth.columns[1]))


def estimate_curves(
    metric: CurveMetric | Concordance, models: Sequence[ScoredModel], truth: Truth, grouping: Grouping
) -> list[Estimate]:
    """One for each level."""
    of_level = _concordance if isinstance(metric, Concordance) else partial(_area, metric)
    levels, units = (picked(codes, truth.kept) for codes in grouping.whole())
    sizes = np.array([truth.n_rows]) if levels is None else np.bincount(levels, minlength=grouping.n_levels)
    order = None if levels is None else np.argsort(levels, kind="stable")  # each level's rows together
    areas, supports = np.full((len(models), len(sizes)), np.nan), np.zeros(len(sizes))
    influences = np.zeros((len(models), truth.n_rows), np.float32)  # these dominate the gate's memory
    shares = np.zeros(truth.n_rows, np.float32)
    for model, (kind, load) in enumerate(models):
        output = load()
        for level, stop in zip(np.flatnonzero(sizes), sizes.cumsum()[sizes > 0], strict=True):
            span = slice(stop - sizes[level], stop)
            rows, part = (span, truth) if order is None else (order[span], _subset(truth, order[span]))
            found = of_level(kind, output[rows], part, influences[model, span], shares[span])
            areas[model, level], supports[level] = found
        del output
    jackknife = Jackknife(grouping)
    jackknife.add(picked(levels, order), picked(units, order), shares, influences)
    # A perfect ranking has no spread to measure, but the next row might be its first mistake.
    steps = np.where(areas[0] == 1, 0.5 / supports, 0.0)
    return [
        Estimate(
            float(areas[0, at]),
            float(areas[-1, at]),
            int(sizes[at]),
            variation,
            supports[at],
            step=steps[at],
            is_area=True,
        )
        for at, variation in enumerate(jackknife.variations())
    ]


def _subset(truth: Truth, rows: np.ndarray) -> Truth:
    return read_truth("", truth.columns[:, rows].T, truth.weights[rows] if len(truth.weights) else None)
