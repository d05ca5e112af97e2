"""The peers' keywords of `predict`: which rounds to use, and what to give for each row."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from boostgate.data.messages import warn
from boostgate.errors import ParameterError, suggest
from boostgate.model.model import Model
from boostgate.peers import MEANING, NO_EFFECT
from boostgate.predictions import PredictionKind, Predictions
from boostgate.sklearn.parameters import Settings, n_threads
from boostgate.support.parameters import check_integer

PREDICT_KEYWORDS = {
    **{name: name for name in ("start_iteration", "num_iteration", "iteration_range", "validate_features")},
    **{name: name for name in ("offset", "raw_score", "pred_leaf", "pred_contrib", "verbose")},
    **{name: "n_jobs" for name, meaning in MEANING.items() if meaning == "n_jobs"},
    "base_margin": "offset",
    "output_margin": "raw_score",
    "pred_contribs": "pred_contrib",
}


class BestRound(int):
    """The best round, counted from 0. As `num_iteration` it stands for all rounds up to and including it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class Output:
    """What one call asks of a model. `counts_from_0` says that the user has a `best_iteration_` that does."""

    def __init__(
        self, model: Model, keywords: Mapping[str, Any], n_jobs: Any = None, counts_from_0: bool = False
    ) -> None:
        for name in keywords.keys() - PREDICT_KEYWORDS.keys() - NO_EFFECT:
            raise ParameterError(f"predict has no parameter {name!r}. {suggest(name, PREDICT_KEYWORDS)}")
        if isinstance(keywords.get("offset"), bool):  # LightGBM's second argument
            keywords = {**keywords, "offset": None, "raw_score": keywords["offset"]}
        self._asked = asked = Settings(keywords, PREDICT_KEYWORDS)
        self._threads = n_threads(asked.get("n_jobs", n_jobs))
        start, stop = _rounds(asked, model.n_rounds, counts_from_0)
        self.model = model if stop == model.n_rounds else model.first_rounds(stop)
        self._skipped = model.first_rounds(start) if start else None
        # LightGBM keeps the base score in its first tree, and XGBoost apart from the trees.
        self._keeps_base = asked.get("iteration_range") is not None
        self.offset = asked.get("offset")

    @property
    def _no_offset(self) -> float | None:
        """What makes the skipped rounds start from the same base as the others."""
        return None if self.offset is None and not self.model.core.has_offset else 0.0

    @property
    def _base(self) -> np.ndarray:
        core = self.model.core
        return (core.base_margin if self._no_offset is None else core.base_with_offset) * self._keeps_base

    def special(self, X: Any) -> np.ndarray | None:
        """Leaves, contributions or margins, if one of them was asked for."""
        if self._asked.get("pred_leaf"):
            return self.leaves(X)
        if self._asked.get("pred_contrib"):
            shares = self.model.shap_values(X, self.offset, self._threads)
            if self._skipped is not None:
                shares -= self._skipped.shap_values(X, self._no_offset, self._threads)
                shares[:, :, -1] += self._base
            return shares.reshape(len(shares), -1)
        return self.margins(X).values if self._asked.get("raw_score") else None

    def leaves(self, X: Any) -> np.ndarray:
        leaves = self.model.leaf_indices(X, self._threads)
        return leaves if self._skipped is None else leaves[:, self._skipped.leaf_indices(X).shape[1] :]

    def margins(self, X: Any) -> Predictions:
        margins = self.model.predict_raw(X, self.offset, self._threads)
        if self._skipped is None:
            return margins
        earlier = self._skipped.predict_raw(X, self._no_offset, self._threads)
        return Predictions(PredictionKind.MARGIN, margins.output - earlier.output + self._base)

    def predictions(self, X: Any) -> Predictions:
        if self._skipped is None:
            return self.model.predict(X, self.offset, self._threads)
        return self.model.objective.transform_prediction(self.margins(X))


def _rounds(asked: Settings, n_rounds: int, counts_from_0: bool) -> tuple[int, int]:
    """The first round to use, and one past the last."""
    span = asked.get("iteration_range")
    if span is not None:
        start, stop = (check_integer("An end of iteration_range", end, 0) for end in span)
        if stop > n_rounds:
            warn(f"iteration_range ends at {stop}, but the model keeps only {n_rounds} rounds.")
        stop = min(stop or n_rounds, n_rounds)
        return min(start, stop), stop
    start = min(max(0, check_integer("start_iteration", asked.get("start_iteration", 0), -1)), n_rounds)
    count = asked.get("num_iteration", 0)
    if isinstance(count, BestRound):
        return min(start, count + 1), min(count + 1, n_rounds)
    if check_integer("num_iteration", count, -1) <= 0:
        return start, n_rounds
    if counts_from_0 and start == 0 and count == n_rounds - 1:
        raise ParameterError(
            f"num_iteration={count} may be best_iteration_, which counts from 0 here, and would leave out "
            f"the best round. Leave num_iteration out, or give iteration_range=(0, {count})."
        )
    return start, min(start + count, n_rounds)
