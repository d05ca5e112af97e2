"""Predictions that say what they are."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from boostgate.errors import ParameterError


class PredictionKind(StrEnum):
    MARGIN = "margin"
    VALUE = "value"
    PROBABILITY = "probability"
    CLASS_INDEX = "class_index"
    RANK_SCORE = "rank_score"


class TaskKind(StrEnum):
    REGRESSION = "regression"
    BINARY_CLASSIFICATION = "binary_classification"
    MULTICLASS_CLASSIFICATION = "multiclass_classification"
    MULTILABEL_CLASSIFICATION = "multilabel_classification"
    RANKING = "ranking"


class TargetSchema(StrEnum):
    PER_ROW = "per_row"
    PER_OUTPUT_PER_ROW = "per_output_per_row"
    PER_ROW_OR_PER_OUTPUT_PER_ROW = "per_row_or_per_output_per_row"


@dataclass(frozen=True, eq=False)
class Predictions:
    """A matrix of shape (rows, outputs), and the kind of number that it holds."""

    kind: PredictionKind
    output: np.ndarray

    def __post_init__(self) -> None:
        output = np.asarray(self.output)
        if output.ndim not in (1, 2):
            raise ParameterError(f"Predictions need shape (rows, outputs), not {output.shape}.")
        object.__setattr__(self, "kind", PredictionKind(self.kind))
        object.__setattr__(self, "output", output[:, None] if output.ndim == 1 else output)

    @property
    def values(self) -> np.ndarray:
        """1-D for one output, else the matrix."""
        return self.output[:, 0] if self.output.shape[1] == 1 else self.output

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.output)
