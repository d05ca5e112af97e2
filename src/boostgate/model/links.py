"""The ways from margins to predictions that other formats have names for."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from boostgate.objectives.base import Objective

MIN_STEP = 1e-6  # between neighbouring outputs of the link "steps"


def _softmax(margins: np.ndarray) -> np.ndarray:
    powers = np.exp(margins - margins.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def _steps(margins: np.ndarray) -> np.ndarray:
    """XGBoost's expectiles: each margin after the first is a positive step up from the output before."""
    return np.cumsum(np.hstack([margins[:, :1], MIN_STEP + np.logaddexp(0, margins[:, 1:])]), axis=1)


# Each takes margins of shape (rows, outputs).
LINKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": np.copy,
    "exp": np.exp,
    "sigmoid": lambda margins: 1 / (1 + np.exp(-margins)),
    "softmax": _softmax,
    "softplus": lambda margins: np.logaddexp(0, margins),
    "signed_square": lambda margins: margins * np.abs(margins),
    "steps": _steps,
}


def link_of(objective: Objective) -> str | None:
    """The link that does what a built-in or imported objective does, if there is one.

    It is found by trial, so that no exporter has a list of objectives that a new one could be missing from.
    """
    margins = np.random.default_rng(0).uniform(-8, 8, (32, objective.n_outputs))
    expected = objective.predictions_of_margins(margins.T.copy()).output
    return next(
        (name for name, link in LINKS.items() if np.allclose(link(margins), expected, 1e-11, 0)), None
    )
