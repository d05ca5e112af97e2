"""The coverage and width of the models' prediction intervals.

A band is what a model's `predict_interval` gives, or else its lowest and highest output.

A censored time may or may not lie in its band. So each miss that was seen counts for the inverse of its
chance to be seen, which the Kaplan-Meier estimate of the censoring gives (Graf and others, 1999). Nothing can
be seen after the follow-up ends, so times and bands are both cut off at a horizon.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from boostgate import metrics
from boostgate.errors import ParameterError
from boostgate.metrics.bands import BandMetric, Coverage
from boostgate.metrics.truth import read_truth
from boostgate.predictions import PredictionKind
from boostgate.replay.columns import to_matrix, width_of
from boostgate.replay.judge.measures import MeanMeasure
from boostgate.replay.report.wording import number
from boostgate.replay.scores import ScoresFile
from boostgate.replay.suites.tabular.measures import are_identical
from boostgate.replay.suites.tabular.task import TabularTask, Task

BAND_METRICS = ("coverage", "interval_width")
DEFAULT_LEVEL = 0.9  # that of `predict_interval`
_LEAST_FOLLOWED = 0.1  # of the rows, at the horizon; so no row counts more than ten times


def band_level(name: str) -> float | None:
    """The level that a name such as "coverage@0.8" asks for. None for any other metric."""
    family, mark, setting = name.strip().lower().partition("@")
    if family not in BAND_METRICS:
        return None
    try:
        level = float(setting) if mark else DEFAULT_LEVEL
    except ValueError:
        level = np.nan
    if not 0 < level < 1:
        raise ParameterError(f"Metric {name!r} needs a share after '@', as in '{family}@0.8'.")
    return level


class BandMeasure(MeanMeasure):
    def __init__(self, name: str, record: ScoresFile, task: TabularTask) -> None:
        metric = metrics.get(name.partition("@")[0])
        assert isinstance(metric, BandMetric)
        self.name, self.record, self._task, self._metric = name, record, task, metric
        self.higher_is_better = metric.higher_is_better
        self.other_columns = ["target", "weight"] if task.weight else ["target"]
        is_survival = task.task is Task.SURVIVAL
        if task.task not in (Task.REGRESSION, Task.QUANTILE, Task.SURVIVAL):
            raise ParameterError(f"{name} is for quantities and times, and this task is {task.task}.")
        if not is_survival and width_of(record.schema.field("target").type) > 1:
            raise ParameterError(f"{name} takes one target column. Judge each in a run of its own.")
        self._sources = {role: self._source(role) for role in record.roles}
        self._censoring = None
        if is_survival and isinstance(metric, Coverage):
            weights = record.matrix("weight")[:, 0] if task.weight else None
            times, events = record.matrix("target").T
            self._censoring = Censoring(times, events, weights)
            if self._censoring.horizon < np.inf:
                self.detail = (
                    f"times up to {number(self._censoring.horizon)}, as few rows are followed longer"
                )

    def _source(self, role: str) -> tuple[str, list[int] | slice]:
        """The saved column, and the places of the band in it."""
        level, task = band_level(self.name), self._task
        if f"{role}_bands" in self.record.schema.names:
            if not task.band_levels or level not in task.band_levels:
                raise ParameterError(f"This run didn't measure {self.name}. Replay with it under `metrics`.")
            first = 2 * task.band_levels.index(level)
            return f"{role}_bands", [first, first + 1]
        column = f"{role}_prediction"
        if (
            width_of(self.record.schema.field(column).type) < 2
            or task.kinds[role] is not PredictionKind.VALUE
        ):
            raise ParameterError(
                f"{self.name} needs a band, and the {role} gives none. Replay with it under `metrics`, and "
                "models that have `predict_interval` or give a low and a high column."
            )
        if "@" not in self.name or task.task is not Task.QUANTILE or level is None:
            return column, slice(None)
        quantiles = [round(each, 9) for each in getattr(task.metric(), "quantiles", ())]
        ends = [round((1 + sign * level) / 2, 9) for sign in (-1, 1)]
        if not set(ends) <= set(quantiles):
            raise ParameterError(
                f"{self.name} needs the quantiles {ends[0]} and {ends[1]}. Without '@', any two do."
            )
        return column, [quantiles.index(end) for end in ends]

    def source_column(self, role: str) -> str:
        return self._sources[role][0]

    def models_are_identical(self) -> bool:
        columns = [self.source_column(role) for role in self.record.roles]
        return are_identical(self.record, self._task) and all(
            chunk[0].equals(chunk[1]) for chunk in self.record.chunks(columns)
        )

    def terms(self, rows: pa.RecordBatch, role: str) -> np.ndarray:
        column, places = self._sources[role]
        band, targets = to_matrix(rows[column])[:, places], to_matrix(rows["target"])
        if self._censoring is None:
            truth = read_truth(self.name, targets[:, 0])
            values = self._metric.row_terms(PredictionKind.VALUE, band, truth, slice(None))[0]
        else:
            values = 1 - self._censoring.misses(band.min(axis=1), band.max(axis=1), *targets.T)
        values = np.where(np.isfinite(band).all(axis=1), values, np.nan)
        return np.where(self.weights(rows, role) > 0, values, 0.0)[None]


class Censoring:
    """The chance that a row is still followed at a time. It is taken to be the same for all rows."""

    def __init__(self, times: np.ndarray, events: np.ndarray, weights: np.ndarray | None = None) -> None:
        weights = np.ones(len(times)) if weights is None else weights
        self._times, places = np.unique(times, return_inverse=True)
        ending, censored = (np.bincount(places, each) for each in (weights, weights * (events == 0)))
        # An event comes before a censoring at the same time.
        at_risk = np.cumsum(ending[::-1])[::-1] - ending + censored
        hazards = np.divide(censored, at_risk, out=np.zeros(len(ending)), where=at_risk > 0)
        self._followed = np.append(1.0, np.cumprod(1 - hazards))
        too_late = self._times[self._followed[1:] < _LEAST_FOLLOWED]
        self.horizon = float(too_late[0]) if len(too_late) else np.inf

    def misses(self, low: np.ndarray, high: np.ndarray, times: np.ndarray, events: np.ndarray) -> np.ndarray:
        """Each row's part in the share of times that are outside their band."""
        is_early = (events != 0) & (times < np.minimum(low, self.horizon))
        is_late = (times > high) & (high < self.horizon)
        seen_early = self._followed[self._times.searchsorted(times, "left")]
        seen_late = self._followed[self._times.searchsorted(high, "right")]
        return 1 / np.where(is_early, seen_early, np.where(is_late, seen_late, np.inf))
