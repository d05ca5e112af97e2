"""SHAP values against a background, and in the units of the prediction.

Margins add up, and predictions don't. So a row is compared with one reference at a time, and its features'
shares of the difference in the margin are scaled by the link's mean slope between the two (the rescale rule
of Shrikumar et al., 2017). They then add up to the difference in the prediction. The references are the rows
of the background or, without one, the mean margin in training.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from boostgate.data.dataset import Dataset
from boostgate.data.matrix import Matrix
from boostgate.errors import DataError, ParameterError
from boostgate.model.core import ModelCore
from boostgate.objectives.base import Objective
from boostgate.objectives.quantile import Quantile
from boostgate.predictions import PredictionKind
from boostgate.runtime.threads import resolve_threads
from boostgate.support.parameters import check_choice

_LEAST_STEP = 1e-6  # between nearer margins, rounding would spoil the slope
_COUPLED_LINKS = (None, "steps")  # of several outputs, one of these may depend on all the margins


def shap_values(
    core: ModelCore,
    matrix: Matrix,
    offsets: np.ndarray | None,
    background: Any,
    output: str,
    n_threads: int | None,
) -> np.ndarray:
    """(rows, outputs, features + 1). A row's offset is in its bias, so a background's own don't count."""
    check_choice("output", output, ("margin", "prediction"))
    objective, n_threads = core.objective, resolve_threads(n_threads)
    if output == "prediction" and not can_rescale(core):
        raise ParameterError(
            f"The predictions of the objective {objective.name!r} can't be shared among the features. "
            "Use output='margin'."
        )
    is_sorted = isinstance(objective, Quantile) and objective.sort
    if output == "margin" or is_sorted or objective.declared_link() == "identity":
        if background is None:
            shap = core.shap_values(matrix, offsets, n_threads)
        else:
            shap = core.shap_against(matrix, offsets, *_encoded(core, background), n_threads)
        return _in_quantile_order(objective, shap) if output == "prediction" and is_sorted else shap
    total = np.zeros((matrix.shape[0], objective.n_outputs, matrix.shape[1] + 1))
    for weight, shap in _by_reference(core, matrix, offsets, background, n_threads):
        total += weight * _rescaled(objective, shap)
    return total


def can_rescale(core: ModelCore) -> bool:
    objective, like = core.objective, core.base_prediction()
    if like.kind is PredictionKind.CLASS_INDEX or like.output.shape[1] != objective.n_outputs:
        return False
    is_coupled = objective.n_outputs > 1 and objective.declared_link() in _COUPLED_LINKS
    return not is_coupled or isinstance(objective, Quantile)


def _encoded(core: ModelCore, background: Any) -> tuple[Matrix, np.ndarray]:
    """The background's rows, and their weights, which sum to 1."""
    matrix = core.encode(background)
    given = background.weights if isinstance(background, Dataset) else None
    weights = np.ones(matrix.shape[0]) if given is None else np.asarray(given, np.float64)
    if not weights.any():
        raise DataError("The background has no rows. Give some, such as 100 of the training rows.")
    return matrix, weights / weights.sum()


def _by_reference(
    core: ModelCore, matrix: Matrix, offsets: np.ndarray | None, background: Any, n_threads: int
) -> Iterator[tuple[float, np.ndarray]]:
    if background is None:
        yield 1.0, core.shap_values(matrix, offsets, n_threads)
        return
    references, weights = _encoded(core, background)
    for row in np.flatnonzero(weights):
        one = references.take(np.array([row]))
        yield weights[row], core.shap_against(matrix, offsets, one, np.ones(1), n_threads)


def _rescaled(objective: Objective, shap: np.ndarray) -> np.ndarray:
    def predicted(margins: np.ndarray) -> np.ndarray:
        return objective.predictions_of_margins(np.array(margins.T, order="C")).output

    shares, start = shap[:, :, :-1], shap[:, :, -1]
    step = shares.sum(axis=2)
    if objective.declared_link() == "softmax":
        shares = _through_softmax(shares, start, start + step)
    else:
        slack = np.where(np.abs(step) < _LEAST_STEP, _LEAST_STEP, 0)
        slopes = (predicted(start + step + slack) - predicted(start - slack)) / (step + 2 * slack)
        shares = shares * slopes[:, :, None]
    return np.concatenate([shares, predicted(start)[:, :, None]], axis=2)


def _through_softmax(shares: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """A class gains by its own margin and loses by those of all, as in the derivative of softmax.

    With the logarithmic mean of the two probabilities in place of either, that rule is exact for any step.
    """
    from scipy.special import exprel, log_softmax

    before, after = log_softmax(start, axis=1), log_softmax(end, axis=1)
    means = (np.exp(np.maximum(before, after)) * exprel(-np.abs(after - before)))[:, :, None]
    return means * (shares - (means * shares).sum(axis=1, keepdims=True) / means.sum(axis=1, keepdims=True))


def _in_quantile_order(objective: Any, shap: np.ndarray) -> np.ndarray:
    """Where a row's margins cross, each quantile gets the shares of the margin that it is sorted from."""
    ordered = np.empty_like(shap)
    rising = np.argsort(shap.sum(axis=2), axis=1, kind="stable")[:, :, None]
    ordered[:, np.argsort(objective.quantiles, kind="stable")] = np.take_along_axis(shap, rising, axis=1)
    return ordered
