"""What every metric is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from boostgate.errors import DataError, ParameterError
from boostgate.predictions import PredictionKind, Predictions

Scorer = Callable[[Predictions, int], float]

_HINTS = {
    PredictionKind.MARGIN: "Use predict, not predict_raw, or a metric that takes margins, such as auc.",
    PredictionKind.CLASS_INDEX: "Give probabilities, or use a metric of labels, such as accuracy.",
}


class Metric(ABC):
    """A score of predictions against targets.

    A subclass sets `name`, `higher_is_better` and `expected_prediction_kind`, and writes `compute`.
    It may list more kinds in `accepted_kinds`.
    """

    name: str
    higher_is_better: bool
    expected_prediction_kind: PredictionKind

    needs_query_groups = False
    _keeps_rows = True  # whether a `shard_part` grows with its rows

    @property
    def accepted_kinds(self) -> tuple[PredictionKind, ...]:
        """Every kind of prediction on which the value is well defined."""
        return (self.expected_prediction_kind,)

    @abstractmethod
    def compute(
        self, predictions: Predictions, targets: Any, weights: Any = None, groups: Any = None
    ) -> float:
        """The score. Class targets come encoded: 0 and 1, or the index of the class."""

    def __repr__(self) -> str:
        return f"<metric {self.full_name}>"

    @property
    def full_name(self) -> str:
        """The name with its settings, as `metrics.get` reads it."""
        return self.name

    def check_scorable(
        self, kind: PredictionKind, n_outputs: int, has_groups: bool = False, n_targets: int | None = None
    ) -> None:
        """Refuse predictions of a kind or a shape that this metric can't score."""
        if kind not in self.accepted_kinds:
            accepted = " or ".join(PredictionKind(each).name for each in self.accepted_kinds)
            hint = _HINTS.get(kind, "Choose a metric that suits the objective.")
            raise ParameterError(
                f"Metric {self.name!r} needs {accepted} predictions, not {kind.name}. {hint}"
            )
        if self.needs_query_groups and not has_groups:
            raise ParameterError(f"Metric {self.name!r} needs groups. Give one query id per row.")
        self._check_shape(kind, n_outputs, n_targets)

    def _check_shape(self, kind: PredictionKind, n_outputs: int, n_targets: int | None) -> None:  # noqa: B027
        """Refuse outputs that don't pair with `n_targets` target columns (None: not known yet)."""

    def bind_targets(self, targets: Any, weights: Any = None, groups: Any = None) -> Scorer:
        """A function of (predictions, n_threads), for targets that are scored again and again."""

        def score(predictions: Predictions, n_threads: int) -> float:
            return float(self.compute(predictions, targets, weights, groups))

        return score

    def shard_part(
        self, predictions: Predictions, targets: Any, weights: Any = None, groups: Any = None
    ) -> Any:
        """What `merge_shard_parts` needs of one shard of rows. No query may span two shards."""
        columns = (predictions.output, targets, weights, groups)
        return predictions.kind, *(None if column is None else np.array(column) for column in columns)

    def merge_shard_parts(self, parts: Sequence[Any]) -> float:
        """The score of all the rows of these parts."""
        if not parts:
            raise DataError(f"Metric {self.name!r} has no rows to score.")
        kinds, *columns = zip(*parts, strict=True)
        output, targets, weights, groups = (None if c[0] is None else np.concatenate(c) for c in columns)
        return float(self.compute(Predictions(kinds[0], np.asarray(output)), targets, weights, groups))
