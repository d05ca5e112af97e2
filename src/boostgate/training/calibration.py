"""Fits what `model/intervals.py` needs, from the held-out predictions that a fit has made anyway.

The spread must not be judged on the errors that it was fitted to, or intervals would be too narrow. So the
held-out rows are halved, a forest is fitted to each half, and each error is divided by the spread that the
other half's forest predicts. The model keeps the mean of the two.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from boostgate.data.feature import MANY_LEVELS
from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.learning import DataShape, Problem, Rows
from boostgate.model.core import ModelCore
from boostgate.model.intervals import (
    LOG_ODDS,
    Calibration,
    ErrorModel,
    central_outputs,
    of_each_class,
    spread_features,
)
from boostgate.objectives.base import Objective
from boostgate.objectives.positive import Gamma
from boostgate.objectives.targets import Targets
from boostgate.predictions import PredictionKind, TaskKind
from boostgate.tree.booster import GBTree
from boostgate.tree.forest import Forest

MOST_ROWS = 8000  # they settle a coverage to half a point, and keep this to a few percent of a fit
_LEAST_ROWS = 20  # fewer say nothing of a 90% interval
_LEAST_SPREAD_ROWS = 200  # with fewer, a spread is mostly noise, and all rows get the same
_MOST_COLUMNS = 24  # the spread reads those that the model gains most from
_RANGE_ROWS, _MOST_RANGES = 500, 8  # each range of the prediction has its own quantiles
_SHARED_BY = 5  # an extreme that so many rows have is a limit of the target, and nobody's own value
_MOSTLY_LOWEST = 0.2  # where this share of the targets is the lowest value, no interval may leave it out
_TAIL_ROWS = 10  # past the last row, quantiles go on as an exponential tail through so many
_MOST_NARROWING = 1 - 1.25**-0.5

# Sizes of errors are very noisy, so the trees are few and small.
_SPREAD_TREES = GBTree(
    learning_rate=0.25, max_leaves=6, max_bins=32, l2=10.0, split_noise=0.0, colsample_node=1.0, subsample=1.0
)
_SPREAD_LEAF_ROWS = 40
_ROUNDS_PER_CHECK, _MOST_CHECKS = 3, 10
_LEAST_GAIN = 0.001  # in the mean log-likelihood, from one check to the next


def needs_features(objective: Objective) -> bool:
    return objective.task_kind == TaskKind.REGRESSION and not objective.label_column_roles()


def calibrate(
    core: ModelCore, margins: np.ndarray, targets: np.ndarray, matrix: Matrix | None, halves: np.ndarray
) -> Calibration | None:
    """From held-out rows. `halves` is true for about half of them, and keeps each unit on one side."""
    objective, n_rows = core.objective, len(targets)
    if n_rows < _LEAST_ROWS or objective.label_column_roles():
        return None
    predictions = objective.predictions_of_margins(np.array(margins, order="C"))
    predicted, are_probabilities = predictions.output, predictions.kind is PredictionKind.PROBABILITY
    if not np.isfinite(predicted).all() or predicted.shape[1] != objective.n_outputs:
        return None
    if are_probabilities and core.classes is not None and not (targets % 1).any():
        return Calibration(n_rows, true_class=_true_class_quantiles(predicted, targets[:, 0]))
    are_shares = are_probabilities and objective.task_kind == TaskKind.BINARY_CLASSIFICATION
    if not (are_shares or predictions.kind is PredictionKind.VALUE):
        return None
    columns = np.zeros(0, np.int64) if matrix is None else _telling_columns(core)
    rows = DenseMatrix(np.zeros((n_rows, 0))) if matrix is None else matrix
    errors = [
        _error_model(core, rows, columns, predicted[:, output], targets[:, at % targets.shape[1]], halves)
        for at, output in enumerate(central_outputs(objective))
    ]
    return Calibration(n_rows, tuple(errors))


def narrowed(
    found: Calibration, objective: Objective, targets: np.ndarray, seen: np.ndarray, unseen: np.ndarray
) -> Calibration:
    """For a model with a quarter more rows, given some rows' margins with and without training on them.

    More rows do nothing for noise, and shrink the rest of an error by about their root. The more of its
    error a row loses by being trained on, the more of it is of that second kind.
    """
    predicted = [objective.predictions_of_margins(np.array(own, order="C")).output for own in (seen, unseen)]
    errors = []
    for at, (output, model) in enumerate(zip(central_outputs(objective), found.errors, strict=True)):
        observed = targets[:, at % targets.shape[1]]
        inside, outside = (np.abs(observed - own[:, output]).mean() for own in predicted)
        lost = 1 - inside / outside if inside < outside else 0.0
        errors.append(dataclasses.replace(model, quantiles=model.quantiles * (1 - _MOST_NARROWING * lost)))
    return dataclasses.replace(found, errors=tuple(errors))


def _true_class_quantiles(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    own = of_each_class(probabilities)[np.arange(len(labels)), labels.astype(np.intp)].clip(1e-15, 1 - 1e-15)
    return _quantiles(np.log(own / (1 - own)))


def _quantiles(values: np.ndarray) -> np.ndarray:
    """At LOG_ODDS. A new value lies below the k-th of n with a chance of k / (n + 1), exactly."""
    values, ranks = np.sort(values), np.arange(1, len(values) + 1)
    odds, inner = np.log(ranks / ranks[::-1]), min(_TAIL_ROWS, len(values) // 2)
    span = odds[inner] - odds[0]
    below = (values[inner] - values[0]) / span * np.minimum(LOG_ODDS - odds[0], 0)
    above = (values[-1] - values[-1 - inner]) / span * np.maximum(LOG_ODDS - odds[-1], 0)
    return np.interp(LOG_ODDS, odds, values) + below + above


def _telling_columns(core: ModelCore) -> np.ndarray:
    gains = core.importances(core.ensemble.importance_kinds[0])
    n_categories = core.schema.n_categories
    gains = np.where((n_categories == 0) | (n_categories > MANY_LEVELS), 0, gains)
    best = np.argsort(-gains, kind="stable")[:_MOST_COLUMNS]
    return np.sort(best[gains[best] > 0]).astype(np.int64)


def _error_model(
    core: ModelCore,
    matrix: Matrix,
    columns: np.ndarray,
    predicted: np.ndarray,
    observed: np.ndarray,
    halves: np.ndarray,
) -> ErrorModel:
    power = _spread_power(core.objective, predicted)
    errors = (observed - predicted) / predicted**power
    features = spread_features(matrix, columns, predicted)
    n_categories = np.append(core.schema.n_categories[columns], -1)
    forest, log_spreads = _fit_spread(features, n_categories, np.abs(errors), halves, core.seed)
    ratios, limits = errors / np.exp(log_spreads), _limits(observed)
    ranges = _ranges(predicted)
    return ErrorModel(
        forest=forest,
        columns=columns,
        power=power,
        centres=np.array([predicted[rows].mean() for rows in ranges]),
        quantiles=np.array([_quantiles(ratios[rows]) for rows in ranges]),
        from_lowest=np.array([np.mean(observed[rows] == limits[0]) >= _MOSTLY_LOWEST for rows in ranges]),
        limits=limits,
    )


def _spread_power(objective: Objective, predicted: np.ndarray) -> float:
    """Half the power of the mean by which the loss takes the variance to grow."""
    if not (objective.predicts_mean_by_log() and (predicted > 0).all()):
        return 0.0
    return float(getattr(objective, "power", 2 if isinstance(objective, Gamma) else 1)) / 2


def _ranges(predicted: np.ndarray) -> list[np.ndarray]:
    """Masks of about equally many rows, by rising prediction. Equal predictions stay together."""
    n_ranges = min(max(len(predicted) // _RANGE_ROWS, 1), _MOST_RANGES)
    places = np.searchsorted(np.quantile(predicted, np.arange(1, n_ranges) / n_ranges), predicted)
    if (np.bincount(places)[places] < _LEAST_ROWS).any():
        return [np.ones(len(predicted), bool)]
    return [places == place for place in np.unique(places)]


def _limits(observed: np.ndarray) -> np.ndarray:
    low, high = observed.min(), observed.max()
    lowest = 0 if low >= 0 else -np.inf
    highest = 0 if high <= 0 else 1 if low >= 0 and high <= 1 else np.inf
    least = max(_SHARED_BY, len(observed) // 1000)
    return np.array(
        [
            low if (observed == low).sum() >= least else lowest,
            high if (observed == high).sum() >= least else highest,
        ],
        np.float64,
    )


def _fit_spread(
    features: DenseMatrix, n_categories: np.ndarray, sizes: np.ndarray, halves: np.ndarray, seed: int
) -> tuple[Forest, np.ndarray]:
    """The forest, and the logarithm of each row's spread by the half that did not see it."""
    log_spreads, sides = np.zeros(len(sizes)), [np.flatnonzero(halves), np.flatnonzero(~halves)]
    largest = np.quantile(sizes, 0.995)
    if 2 * min(map(len, sides)) < _LEAST_SPREAD_ROWS or not largest > 0:
        return Forest.join([]), log_spreads
    sizes = np.minimum(sizes, largest)  # so that no wild error decides alone
    sizes = np.maximum(sizes / sizes.mean(), 1e-3)
    others = [Rows(features.take(rows), np.zeros((1, len(rows)))) for rows in sides[::-1]]
    learners = [
        _spread_learner(others[1 - side].matrix, n_categories, sizes[sides[side]], others[side], seed)
        for side in (0, 1)
    ]
    best, checkpoints = sizes.mean(), [learner.checkpoint() for learner in learners]
    for _ in range(_MOST_CHECKS):
        trial = np.empty(len(sizes))
        for learner, other, rows in zip(learners, others, sides[::-1], strict=True):
            for _ in range(_ROUNDS_PER_CHECK):
                learner.step(_SPREAD_TREES.learning_rate)
            trial[rows] = other.margins[0]
        loss = np.mean(trial + sizes * np.exp(-trial))  # of errors that follow Laplace's law
        if not loss < best - _LEAST_GAIN:
            break
        best, log_spreads, checkpoints = loss, trial, [learner.checkpoint() for learner in learners]
    both = Forest.join([learner.ensemble(at) for learner, at in zip(learners, checkpoints, strict=True)])
    return (both.rescaled(0, 0.5, 0.0) if both.n_rounds else both), log_spreads


def _spread_learner(
    matrix: Matrix, n_categories: np.ndarray, sizes: np.ndarray, other: Rows, seed: int
) -> Any:
    objective, targets = Gamma(), Targets(sizes[:, None])
    leaf_rows = max(_SPREAD_LEAF_ROWS, math.isqrt(len(sizes)))
    booster = dataclasses.replace(_SPREAD_TREES, min_samples_leaf=leaf_rows)
    problem = Problem(
        train=Rows(matrix, np.zeros((1, len(sizes)))),
        n_categories=n_categories,
        feature_names=tuple(map(str, range(len(n_categories)))),
        targets=targets.values,
        weights=None,
        groups=None,
        objective=objective,
        write_gradients=objective.gradient_writer(targets),
        watched=[other],
        seed=seed,
        n_threads=1,
    )
    return booster.resolved(DataShape(*matrix.shape), objective).new_learner(problem, None)
