"""What a model costs to run, as the replay measured it."""

from __future__ import annotations

from typing import Any

import numpy as np

from boostgate.errors import ParameterError
from boostgate.replay.judge.intervals import MIN_UNITS, Estimate
from boostgate.replay.judge.jackknife import Grouping, Variances
from boostgate.replay.judge.means import TermBlock, estimate_means
from boostgate.replay.judge.measures import Measure
from boostgate.replay.scores import ScoresFile


class RunningCost(Measure):
    higher_is_better = False
    is_of_rows = False
    _key: str  # in the run's provenance

    def __init__(self, record: ScoresFile) -> None:
        self.record = record
        if self._key not in record.run.provenance:
            raise ParameterError(f"This run didn't measure {self.name}. Replay with it under `metrics`.")
        self._values: list[Any] = [record.run.provenance[self._key][role] for role in record.roles]
        if None in self._values:
            role = record.roles[self._values.index(None)]
            raise ParameterError(
                f"The {role} has no {self.name}: it is neither a file nor a picklable model."
            )

    def source_column(self, role: str) -> str:
        return "row"


class Latency(RunningCost):
    """The mean, over some rows, of the median time of a call on that row alone."""

    name, _key = "latency_ms", "latency_ms"

    def estimates(self, grouping: Grouping) -> list[Estimate]:
        times = [np.array([each]) for each in self._values]
        block = TermBlock(None, None, [np.ones(each.size) for each in times], times)
        return estimate_means(lambda: [block], Grouping(None, None), is_plain_mean=False)


class ModelSize(RunningCost):
    """No sample statistic, so its interval is a point."""

    name, _key = "model_mb", "model_bytes"

    def estimates(self, grouping: Grouping) -> list[Estimate]:
        n = max(self.record.n_rows, MIN_UNITS)
        return [Estimate(self._values[0] / 1e6, self._values[-1] / 1e6, n, Variances(n, n, 0, 0, 0, 0))]


RUNNING_MEASURES = {kind.name: kind for kind in (Latency, ModelSize)}
