"""The calibration error, whose sample value is too high: chance leaves a gap in every bin.

That would flatter a candidate beside a well calibrated baseline, so intervals leave room for the most that
chance adds.
"""

from __future__ import annotations

import copy
import dataclasses
import math
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.metrics.classification import CalibrationError
from boostgate.replay.judge.intervals import Estimate
from boostgate.replay.judge.jackknife import Grouping
from boostgate.replay.judge.measures import SummedMeasure
from boostgate.replay.scores import ScoresFile, TabularTask


class CalibrationMeasure(SummedMeasure):
    _of_spread = False  # whether it measures the sum of the bins' standard deviations instead

    def __init__(self, metric: CalibrationError, record: ScoresFile, task: TabularTask) -> None:
        super().__init__(metric, record, task)
        self.is_local = False

    def terms(self, rows: pa.RecordBatch, role: str) -> np.ndarray:
        return super().terms(rows, role) ** (2 if self._of_spread else 1)

    def combine(self, means: np.ndarray) -> Any:
        return np.sqrt(means).sum(axis=0) if self._of_spread else super().combine(means)

    def estimates(self, grouping: Grouping) -> list[Estimate]:
        spread = copy.copy(self)
        spread._of_spread = True
        found, spreads = [], SummedMeasure.estimates(spread, grouping)
        for own, sizes in zip(super().estimates(grouping), spreads, strict=True):
            scale = math.sqrt(2 / math.pi / own.effective_rows)  # the mean size of a normal error
            overstated = scale * sizes.candidate, scale * sizes.baseline
            found.append(dataclasses.replace(own, overstated=overstated, least=0))
        return found
