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

from boostgate.metrics.classification import N_CALIBRATION_BINS, CalibrationError
from boostgate.metrics.truth import read_truth
from boostgate.predictions import PredictionKind
from boostgate.replay.columns import to_matrix
from boostgate.replay.judge.intervals import Estimate
from boostgate.replay.judge.jackknife import Grouping
from boostgate.replay.outcome import CalibrationBin
from boostgate.replay.scores import ScoresFile
from boostgate.replay.suites.tabular.measures import SummedMeasure
from boostgate.replay.suites.tabular.task import TabularTask, Task


class CalibrationMeasure(SummedMeasure):
    of_spread = False  # whether it measures the sum of the bins' standard deviations instead

    def __init__(self, metric: CalibrationError, record: ScoresFile, task: TabularTask) -> None:
        super().__init__(metric, record, task)
        self._is_local = False

    def terms(self, rows: pa.RecordBatch, role: str) -> np.ndarray:
        return super().terms(rows, role) ** (2 if self.of_spread else 1)

    def combine(self, means: np.ndarray) -> Any:
        return np.sqrt(means).sum(axis=0) if self.of_spread else super().combine(means)

    def estimates(self, grouping: Grouping) -> list[Estimate]:
        spread = copy.copy(self)
        spread.of_spread = True
        found, spreads = [], SummedMeasure.estimates(spread, grouping)
        for own, sizes in zip(super().estimates(grouping), spreads, strict=True):
            scale = math.sqrt(2 / math.pi / own.effective_rows)  # the mean size of a normal error
            overstated = scale * sizes.candidate, scale * sizes.baseline
            found.append(dataclasses.replace(own, overstated=overstated, least=0))
        return found


def calibration_bins(record: ScoresFile, task: TabularTask) -> tuple[CalibrationBin, ...]:
    """For the report's curve: the bins of `calibration_error`, for each model that gives probabilities."""
    if task.task not in (Task.BINARY, Task.MULTICLASS):
        return ()
    roles = [role for role in record.roles if task.kinds[role] is PredictionKind.PROBABILITY]
    return tuple(each for role in roles for each in _bins_of(record, task, role))


def _bins_of(record: ScoresFile, task: TabularTask, role: str) -> list[CalibrationBin]:
    metric, totals = CalibrationError(), np.zeros((4, N_CALIBRATION_BINS))
    for chunk in record.chunks([f"{role}_prediction", "target", *["weight"] * bool(task.weight)]):
        outputs = to_matrix(chunk.column(0))
        weights = np.asarray(chunk["weight"]) if task.weight else np.ones(len(chunk))
        counts = np.isfinite(outputs).all(axis=1) & (weights > 0)
        if not counts.any():
            continue
        truth, weights = read_truth(metric.name, to_matrix(chunk["target"])[counts]), weights[counts]
        (bins,), (chances,), (outcomes,) = metric.binned(PredictionKind.PROBABILITY, outputs[counts], truth)
        sums = (None, weights, weights * chances, weights * outcomes)
        totals += [np.bincount(bins, each, N_CALIBRATION_BINS) for each in sums]
    return [
        CalibrationBin(role, predicted / weight, observed / weight, int(n_rows))
        for n_rows, weight, predicted, observed in totals.T.tolist()
        if n_rows
    ]
