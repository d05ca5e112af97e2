"""What a tabular run's task and outputs turned out to be. It is saved with the scores."""

from __future__ import annotations

from enum import StrEnum
from typing import Literal

import pydantic

from boostgate import metrics
from boostgate.predictions import PredictionKind


class Task(StrEnum):
    REGRESSION = "regression"
    BINARY = "binary"
    MULTICLASS = "multiclass"
    MULTILABEL = "multilabel"
    QUANTILE = "quantile"
    RANKING = "ranking"
    SURVIVAL = "survival"
    CLASSIFICATION = "classification"  # until the classes have been counted


# How something is known. The last two are checked against the data.
Source = Literal["settings", "criteria", "model", "names", "values", "convention", "guess"]


class Meaning(pydantic.BaseModel):
    """How one model's outputs were read."""

    model_config = pydantic.ConfigDict(frozen=True)

    kind_from: Source  # labels, probabilities, scores or quantities
    order_from: Source | None = None  # which class or target each column or index stands for
    inputs_from: Source | None = None  # a guess where the model takes its features by position
    serves_labels: bool = False  # beside its probabilities; they are saved as its "decision"


class TabularTask(pydantic.BaseModel):
    """What the predictions of a tabular run turned out to be."""

    model_config = pydantic.ConfigDict(frozen=True)

    task: Task
    default_metric: str
    kinds: dict[str, PredictionKind]  # by role
    classes: tuple[bool | int | float | str | None, ...] | None = None  # binary: negative, positive
    weight: str | None = None
    group: str | None = None
    band_levels: tuple[float, ...] | None = None  # of the saved "bands", where a model has any
    task_from: Source | None = None
    positive_from: Source | None = None  # which of two classes is the positive one
    meanings: dict[str, Meaning] = {}  # by role; format 1 has none

    def output(self, role: str, of_labels: bool) -> tuple[str, PredictionKind]:
        """The saved column and its kind. Metrics of labels get the labels that the model serves, if any."""
        if of_labels and role in self.meanings and self.meanings[role].serves_labels:
            return f"{role}_decision", PredictionKind.CLASS_INDEX
        return f"{role}_prediction", self.kinds[role]

    def metric(self, name: str | None = None) -> metrics.Metric:
        """The default metric, or the named one; a bare "pinball" has the run's own quantiles."""
        default = metrics.get(self.default_metric)
        if self.task is not Task.RANKING:
            default.name = default.name.partition("@")[0]
        return default if name is None else metrics.get(name, like=default)
