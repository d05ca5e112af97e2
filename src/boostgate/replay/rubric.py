"""How to read and judge saved scores. It is stored with them, so deciding needs none of the suite's code."""

from __future__ import annotations

import pydantic

from boostgate import metrics
from boostgate.predictions import PredictionKind
from boostgate.replay.config import Criterion, Task

CANDIDATE, BASELINE = "candidate", "baseline"
CONTEXT = "by_"  # the prefix of a column copied from the dataset
VIOLATION = "violation_"  # the prefix of a text column that is null unless the row breaks that constraint


class Reading(pydantic.BaseModel):
    """What the predictions of a tabular run turned out to be."""

    model_config = pydantic.ConfigDict(frozen=True)

    task: Task
    default_metric: str
    kinds: dict[str, PredictionKind]  # by role
    classes: tuple[bool | int | float | str | None, ...] | None = None  # binary: negative, positive
    weight: str | None = None
    group: str | None = None

    def metric(self, name: str | None = None) -> metrics.Metric:
        """The default metric, or the named one; a bare "pinball" has the run's own quantiles."""
        default = metrics.get(self.default_metric)
        if self.task != "ranking":
            default.name = default.name.partition("@")[0]
        return default if name is None else metrics.get(name, like=default)


class Rubric(pydantic.BaseModel):
    """A suite as plain data. It has `scores` that are means over rows, or a `reading` for the metrics."""

    model_config = pydantic.ConfigDict(frozen=True)

    suite: str
    criteria: dict[str, Criterion]
    scores: dict[str, bool] = {}  # whether higher is better
    reading: Reading | None = None
    perfect: str | None = None  # a score that must be 1 in every row
    counts: tuple[str, ...] = ()  # columns whose means are shown, and never judged
    cluster: str | None = None
    keep: tuple[str, ...] = ()  # columns of the dataset that are always saved
    notes: tuple[str, ...] = ()
