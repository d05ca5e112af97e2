"""Other libraries' objectives that we can predict with, but not train."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from boostgate.errors import ModelFileError, ParameterError
from boostgate.objectives.base import Objective
from boostgate.objectives.links import LINKS, Link
from boostgate.predictions import PredictionKind, Predictions, TargetSchema, TaskKind


@dataclass(frozen=True)
class ImportedObjective(Objective):
    source_name: str
    link: Link = "identity"
    n_outputs: int = 1
    task_kind: TaskKind = TaskKind.REGRESSION
    output_kind: PredictionKind = PredictionKind.VALUE
    default_metric: str = "rmse"

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> ImportedObjective:
        kinds: dict[str, Any] = {
            "task_kind": TaskKind(fields["task_kind"]),
            "output_kind": PredictionKind(fields["output_kind"]),
        }
        objective = cls(**fields | kinds)
        texts = (objective.source_name, objective.default_metric)
        is_typed = all(type(text) is str for text in texts) and type(objective.n_outputs) is int
        if not is_typed or objective.link not in LINKS:
            raise ModelFileError("its imported objective is damaged")
        return objective

    @property
    def name(self) -> str:
        return self.source_name

    @property
    def target_schema(self) -> TargetSchema:
        return TargetSchema.PER_ROW_OR_PER_OUTPUT_PER_ROW

    def declared_link(self) -> Link:
        return self.link

    def transform_prediction(self, raw: Predictions) -> Predictions:
        with np.errstate(over="ignore"):
            return Predictions(self.output_kind, LINKS[self.link](raw.output))

    def check_targets(self, targets: np.ndarray) -> NoReturn:
        raise ParameterError(
            f"boostgate predicts with the imported objective {self.name!r}, but can't train with it. "
            "To continue on another loss with the same margins, name it with objective=."
        )

    def compute_gradients(self, margins: np.ndarray, targets: np.ndarray) -> NoReturn:
        self.check_targets(targets)
