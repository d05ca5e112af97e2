"""Settings that follow the data's size."""

from __future__ import annotations

from typing import Any

from boostgate.learning import DataShape
from boostgate.objectives.base import Objective


def choose(given: dict[str, Any], shape: DataShape, objective: Objective) -> dict[str, Any]:
    """A value for every setting. `given` holds those that the user has set."""
    return {
        "learning_rate": 0.05,
        "max_leaves": 63,
        "min_samples_leaf": 20 if shape.n_rows >= 200 else 1,
        "min_child_weight": 1e-3,
        "l2": 0.0,
        "smoothing": 0.0,
        "subsample": 0.3 if given.get("sampling") == "goss" else 1.0,
        "colsample_node": 1.0,
        "category_smoothing": 10.0,
        "category_penalty": 0.3,
        "split_noise": 0.0,
    } | given


def default_rounds(learning_rate: float, shape: DataShape, objective: Objective, has_eval_set: bool) -> int:
    return 2000 if has_eval_set else 200
