"""Times until an event, some of which are censored. The labels are two columns: the time, and 1 or 0.

Cox's model asks at each event how likely it was to strike that row of all those still at risk. So a row's
gradient is its expected events less its observed ones, and all rows share one running sum over time. The
accelerated failure time model is a regression on the log time, in which a censored row contributes the
chance of outlasting its time.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from boostgate import metrics
from boostgate.errors import DataError, ParameterError
from boostgate.metrics.base import Metric
from boostgate.objectives.base import GradientWriter
from boostgate.objectives.compiled import MIN_HESSIAN, BuiltIn, store, useful_threads, weight_blocks
from boostgate.objectives.positive import exponentiate, log_of_base_score
from boostgate.objectives.targets import Targets, TargetSummary, refuse_targets
from boostgate.predictions import PredictionKind, TargetSchema, TaskKind
from boostgate.runtime.jit import bare_kernel, inline, read_only
from boostgate.runtime.maths import exp
from boostgate.runtime.threads import run_tasks
from boostgate.support.parameters import check_choice, check_number, checked_keywords

_BLOCK_ROWS = 1 << 15
_LEAST_LOG_RISK = -300.0  # below the highest, so that the square of a risk set's inverse is finite
_EVENT_SHARE = 0.05  # of a row's curvature. Its inverse bounds the step where no event was expected
_NORMAL, _LOGISTIC, _EXTREME = range(3)
_DISTRIBUTIONS = ("normal", "logistic", "extreme")
_LEAST_SCALE = 1e-3  # times that differ less are all the same
_MOST_NEWTON_STEPS = 100  # about ten are usual


@bare_kernel
def _cox_risks(margins: np.ndarray, highest: float, risks: np.ndarray) -> None:
    for row in range(len(margins)):
        risks[row] = exp(max(margins[row] - highest, _LEAST_LOG_RISK))


@bare_kernel
def _cox_hazards(
    risks: np.ndarray, weights: np.ndarray, steps: np.ndarray, deaths: np.ndarray, hazards: np.ndarray
) -> None:
    """For each step, the sums up to it of deaths / S and deaths / S², where S is the risk still present."""
    # every step < len(deaths) == len(hazards); step 0 comes before the first event
    for step in range(len(deaths)):
        hazards[step, 0] = hazards[step, 1] = 0.0
    for row in range(len(risks)):
        hazards[steps[row], 0] += weights[row] * risks[row]
    present = 0.0
    for step in range(len(deaths) - 1, 0, -1):
        present += hazards[step, 0]
        hazards[step, 0] = present
    hazards[0, 0] = first = second = 0.0
    for step in range(1, len(deaths)):
        inverse = 1 / hazards[step, 0]
        first += deaths[step] * inverse
        second += deaths[step] * inverse * inverse
        hazards[step, 0], hazards[step, 1] = first, second


@bare_kernel
def _cox_gradients(
    risks: np.ndarray,
    events: np.ndarray,
    weights: np.ndarray,
    steps: np.ndarray,
    hazards: np.ndarray,
    out: np.ndarray,
    exact: bool,
) -> None:
    for row in range(len(risks)):
        risk, step = risks[row], steps[row]
        expected = risk * hazards[step, 0]
        if exact:
            hessian = expected - weights[row] * risk * risk * hazards[step, 1]
        else:
            hessian = expected + _EVENT_SHARE * (events[row] - expected)
        store(out, row, weights[row], expected - events[row], max(hessian, MIN_HESSIAN))


@inline
def _normal_hazard(z: float) -> float:
    if z > 30:  # the tail underflows
        return z + 1 / z - 2 / (z * z * z)
    return math.sqrt(2 / math.pi) * exp(-z * z / 2) / math.erfc(z / math.sqrt(2))


@inline
def _aft_derivatives(z: float, is_event: bool, distribution: int) -> tuple[float, float]:
    """Those of minus the log of the density at z, or of the chance to outlast it."""
    if distribution == _NORMAL:
        if is_event:
            return z, 1.0
        hazard = _normal_hazard(z)
        return hazard, min(hazard * (hazard - z), 1.0)
    if distribution == _LOGISTIC:
        share = 1 / (1 + exp(-z))
        return (1 + is_event) * share - is_event, (1 + is_event) * share * (1 - share)
    hazard = exp(min(z, 30.0))
    return hazard - is_event, hazard


@bare_kernel
def _aft_gradients(
    margins: np.ndarray,
    log_times: np.ndarray,
    events: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    distribution: int,
    scale: float,
    unit: float,
    exact: bool,
) -> None:
    per_scale = 1 / scale
    factor = per_scale / unit
    for row in range(len(margins)):
        z = (log_times[row] - margins[row]) * per_scale
        slope, curvature = _aft_derivatives(z, events[row] > 0, distribution)
        if not exact:  # where the loss is straight, no step goes much further than the row's own error
            curvature = max(curvature, abs(slope) / (1 + abs(z)), MIN_HESSIAN)
        store(out, row, weights[row] * factor, -slope, curvature * per_scale)


class _Survival(BuiltIn):
    n_outputs = 1
    task_kind = TaskKind.REGRESSION
    _link = "exp"
    target_schema = TargetSchema.PER_ROW

    @property
    def default_metric(self) -> Metric:
        return metrics.get("concordance")

    def check_targets(self, targets: np.ndarray) -> None:
        times, events = targets[:, :1], targets[:, 1:]
        hint = f"The {self.name} objective takes the time first, then 1 for an event or 0 if it is censored."
        refuse_targets(events, (events != 0) & (events != 1), hint)
        refuse_targets(times, times < 0, f"The {self.name} objective needs times of 0 or more.")

    def base_score_to_margin(self, base_score: np.ndarray) -> np.ndarray:
        return log_of_base_score(base_score, self.name)

    def label_column_roles(self) -> tuple[str, ...]:
        return "time", "event"

    def tuned_to_targets(self, summary: TargetSummary) -> Self:
        if not isinstance(summary, Targets):
            raise ParameterError(f"The {self.name} objective can't be distributed. Use boostgate.train.")
        if not summary.mean(lambda targets: targets.values[:, 1:])[0] > 0:
            raise DataError(f"Every row is censored, and {self.name} needs some events, marked by 1.")
        return self

    def _link_inverse(self, margins: np.ndarray) -> None:
        exponentiate(margins.reshape(-1))

    def gradient_writer(self, targets: Targets, unit: float = 1.0) -> GradientWriter:
        return self._writer(targets, unit, exact=False)

    def _exact_writer(self, targets: Targets) -> GradientWriter:
        return self._writer(targets, 1.0, exact=True)

    @abstractmethod
    def _writer(self, targets: Targets, unit: float, exact: bool) -> GradientWriter: ...


@dataclass(frozen=True)
class Cox(_Survival):
    """Proportional hazards, by the partial likelihood with Breslow's ties. It predicts a relative risk.

    Example:
        ```python
        bg.train(bg.Dataset(frame, ["days", "died"]), "cox")
        ```
    """

    name = "cox"
    _output_kind = PredictionKind.RANK_SCORE

    def _best_constant(self, summary: TargetSummary) -> np.ndarray:
        return np.zeros(1)  # the likelihood only compares rows

    def _writer(self, targets: Targets, unit: float, exact: bool) -> GradientWriter:
        times, events = targets.values.T
        weights = read_only(np.ones(len(times)) if targets.weights is None else targets.weights, np.float64)
        steps = read_only(_event_times_reached(times, events * weights > 0), np.int32)
        deaths = np.bincount(steps, events * weights)
        events = read_only(events, np.float32)
        risks, hazards = np.empty(len(times)), np.empty((len(deaths), 2))
        blocks = [rows for rows, _ in weight_blocks(Targets(targets.values), _BLOCK_ROWS)]

        def write(margins: np.ndarray, out: np.ndarray, n_threads: int) -> None:
            def find_risks(index: int, thread: int) -> None:
                _cox_risks(margins[0, blocks[index]], highest, risks[blocks[index]])

            def write_block(index: int, thread: int) -> None:
                rows = blocks[index]
                columns = risks[rows], events[rows], weights[rows], steps[rows]
                _cox_gradients(*columns, hazards, out[0, rows].reshape(-1), exact)

            highest, n_threads = float(margins.max()), useful_threads(margins.size, n_threads)
            run_tasks(find_risks, len(blocks), n_threads)
            _cox_hazards(risks, weights, steps, deaths, hazards)
            run_tasks(write_block, len(blocks), n_threads)

        return write


def _event_times_reached(times: np.ndarray, is_event: np.ndarray) -> np.ndarray:
    """For each row, the number of distinct times of events up to its own time."""
    distinct, places = np.unique(times, return_inverse=True)
    return np.cumsum(np.bincount(places[is_event], minlength=len(distinct)) > 0)[places]


@checked_keywords
@dataclass(frozen=True)
class AFT(_Survival):
    """Accelerated failure time: log(time) is the margin, plus `scale` times noise of that distribution.

    It predicts exp(margin), which is the median time unless the noise is "extreme" (Weibull times).
    `scale=None` is estimated by maximum likelihood, which heeds the censored rows. The model records it.

    Args:
        distribution: Of the noise: "normal", "logistic" or "extreme".
        scale: Of the noise, above 0.

    Example:
        ```python
        bg.train(bg.Dataset(frame, ["days", "died"]), bg.objectives.AFT("extreme"))
        ```
    """

    distribution: Literal["normal", "logistic", "extreme"] = "normal"
    scale: float | None = None
    name = "aft"
    _output_kind = PredictionKind.VALUE

    def __post_init__(self) -> None:
        check_choice("distribution", self.distribution, _DISTRIBUTIONS)
        if self.scale is not None:
            self._set("scale", check_number("scale", self.scale, positive=True))

    def tuned_to_targets(self, summary: TargetSummary) -> Self:
        super().tuned_to_targets(summary)
        if self.scale is not None:
            return self
        assert isinstance(summary, Targets)
        return self._replace(scale=self.likeliest_scale(summary))

    def likeliest_scale(self, targets: Targets) -> float:
        """By maximum likelihood, together with a constant that is added to the offsets.

        The events alone would give too small a scale, since the censored times are the long ones. In the
        variables a = 1 / scale and b = constant / scale the log-likelihood is concave (Olsen, 1978), so
        Newton's method finds its maximum.
        """
        errors, events = _log_errors(targets)[:, 0], targets.values[:, 1]
        weights = np.ones(len(errors)) if targets.weights is None else targets.weights
        if errors[events > 0].std() < _LEAST_SCALE:
            return 1.0
        spread, n_events = errors.std(), (weights * events).sum()
        errors, standard = (errors - errors.mean()) / spread, self._replace(scale=1.0)
        at_time_one, terms = (
            Targets(np.column_stack([np.ones(len(errors)), events])),
            np.array([errors, -(errors**0)]),
        )
        point = np.array([1.0, 0.0])
        for _ in range(_MOST_NEWTON_STEPS):
            # With a time of 1 and a scale of 1, the standardised error is minus the margin.
            slopes, curvatures = standard.checked_derivatives(
                -(point[:, None] * terms).sum(0)[None], at_time_one
            )
            gradient = -(terms * slopes * weights).sum(axis=1) - [n_events / point[0], 0]
            hessian = (terms[:, None] * terms * curvatures * weights).sum(axis=2)
            hessian[0, 0] += n_events / point[0] ** 2
            step = np.linalg.solve(hessian, gradient)
            point -= step / max(1, 2 * abs(step[0]) / point[0], abs(step[1]))  # far away, in short steps
            if np.abs(step).max() < 1e-6 * point[0]:
                break
        return float(f"{max(spread / point[0], _LEAST_SCALE):.5g}")

    def _best_constant(self, summary: TargetSummary) -> np.ndarray:
        return self._minimised(summary, summary.mean(_log_errors))

    def hessian_unit(self, summary: TargetSummary, base_margin: np.ndarray) -> float:
        return (self.scale or 1.0) ** -2

    def _writer(self, targets: Targets, unit: float, exact: bool) -> GradientWriter:
        log_times, events = read_only(_log_times(targets)), read_only(targets.values[:, 1], np.float32)
        settings = _DISTRIBUTIONS.index(self.distribution), self.scale or 1.0, unit, exact
        blocks = weight_blocks(targets, _BLOCK_ROWS)

        def write(margins: np.ndarray, out: np.ndarray, n_threads: int) -> None:
            def write_block(index: int, thread: int) -> None:
                rows, weights = blocks[index]
                columns = margins[0, rows], log_times[rows], events[rows], weights
                _aft_gradients(*columns, out[0, rows].reshape(-1), *settings)

            run_tasks(write_block, len(blocks), n_threads)

        return write


def _log_times(targets: Targets) -> np.ndarray:
    """A time of 0 was too short for the clock, and counts as half the shortest that it measured."""
    times = targets.values[:, 0]
    if not times.all():
        times = np.where(times > 0, times, times[times > 0].min(initial=times.max() or 1.0) / 2)
    return np.log(times)


def _log_errors(targets: Targets) -> np.ndarray:
    return _log_times(targets)[:, None] - (0.0 if targets.offsets is None else targets.offsets)
