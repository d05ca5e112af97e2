"""The links: the ways from margins to predictions that have a name, here and in other formats."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import numpy as np

# Each is named for what it does to a margin: "exp" is the inverse of the log link.
Link = Literal["identity", "exp", "sigmoid", "softmax", "softplus", "signed_square", "steps"]

MIN_STEP = 1e-6  # between neighbouring outputs of the link "steps"


def _softmax(margins: np.ndarray) -> np.ndarray:
    powers = np.exp(margins - margins.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def _steps(margins: np.ndarray) -> np.ndarray:
    """XGBoost's expectiles: each margin after the first is a positive step up from the output before."""
    return np.cumsum(np.hstack([margins[:, :1], MIN_STEP + np.logaddexp(0, margins[:, 1:])]), axis=1)


# Each takes margins of shape (rows, outputs).
LINKS: dict[Link, Callable[[np.ndarray], np.ndarray]] = {
    "identity": np.copy,
    "exp": np.exp,
    "sigmoid": lambda margins: 1 / (1 + np.exp(-margins)),
    "softmax": _softmax,
    "softplus": lambda margins: np.logaddexp(0, margins),
    "signed_square": lambda margins: margins * np.abs(margins),
    "steps": _steps,
}
