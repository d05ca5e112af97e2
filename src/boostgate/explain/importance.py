"""How much each feature matters to a model."""

from __future__ import annotations

from typing import Any

import numpy as np

from boostgate.errors import ParameterError, suggest
from boostgate.tree.forest import Forest


def importances(ensemble: Any, n_features: int, kind: str | None) -> np.ndarray:
    is_forest = isinstance(ensemble, Forest)
    kinds = ("gain", "split") if is_forest else ("weight",)
    if kind not in (None, *kinds):
        model = "A model of trees" if is_forest else "A linear model"
        raise ParameterError(f"{model} has no importance {kind!r}. {suggest(kind, kinds)}")
    if is_forest:
        is_split = ensemble.features >= 0
        features, amounts = ensemble.features[is_split], None if kind == "split" else ensemble.gains[is_split]
    else:
        features = np.repeat(np.arange(n_features), np.diff(ensemble.column_starts))
        amounts = np.abs(ensemble.coefficients).sum(axis=0)
    return np.bincount(features, amounts, n_features).astype(np.float64)
