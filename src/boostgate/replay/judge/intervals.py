"""Confidence intervals and one-sided tests, by a method that suits the metric.

A mean, or a smooth function of means, gets Student's interval on the jackknife's variance, with room for
heavy tails. Proportions get score intervals (Wilson's, and Tango's for pairs), which stay right with few
mistakes. An area under a curve gets its interval on the logit scale, as it is skewed near 1.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit, logit, ndtri, stdtr, stdtrit

from boostgate.replay.judge.jackknife import Extremes, Variances

MIN_UNITS = 10  # fewer rows, clusters or positive rows give no interval worth trusting
POWER = 0.8  # the chance of a verdict at the number of rows that is said to be needed

# Chosen by simulation (benchmarks/evidence.py), for few false passes at little cost on normal errors.
_OUTLIER_CHANCE = 0.12  # that a sample of normal errors has a unit beyond the usual largest
_OUTLIER_GAIN = 40.0  # the room sets in steeply beyond that size
_OUTLIER_CUBE = 60.0  # but is small while the unit is a small share of the standard error
_MOST_ERRORS = 3.0  # more would prevent few false passes, and hide plain gains
_UNSEEN_MISTAKE = 0.15  # of a curve, in rows of the rarer class
_LOGIT_ROWS = 100  # of the rarer class; with more, the logit scale fades into the plain one


@dataclass(frozen=True)
class Estimate:
    """A metric of both models on one set of rows. Without a baseline, the candidate stands for both."""

    candidate: float
    baseline: float
    n_rows: int
    variation: Variances
    support: float = math.inf  # the rows of the rarer class, for a curve
    n_differing: float = math.inf  # the rows on which the models differ
    step: float = 0.0  # what one changed decision does to a metric of counts
    discordance: float | None = None  # the share of the weight on which they differ, if rows score 0 or 1
    effective_rows: float = math.nan
    baseline_rows: int | None = None  # where they are not the candidate's `n_rows`
    usual_tail: float = math.inf  # see MeanMeasure
    overstated: tuple[float, float] = (0.0, 0.0)  # the most bias of the candidate's value and the baseline's
    is_area: bool = False  # under a curve, from 0 to 1
    least: float = -math.inf  # that the metric can be

    @property
    def scored_rows(self) -> tuple[int, int]:
        return self.n_rows, self.n_rows if self.baseline_rows is None else self.baseline_rows

    @property
    def n_independent(self) -> int:
        return int(min(self.variation.n_units, self.support, *self.scored_rows))

    @property
    def degrees(self) -> float:
        """Of freedom. Units of unequal weight are worth fewer than their number."""
        return max(1.0, min(self.n_independent, self.variation.effective_units) - 1)

    @property
    def tolerance(self) -> float:
        """A difference that the order of summation could cause."""
        deviation = math.sqrt(self.variation.baseline * self.variation.n_units)
        return 1e-12 * max(
            abs(self.candidate), abs(self.baseline), deviation if deviation < math.inf else 0.0
        )


@dataclass(frozen=True)
class Evidence:
    """What the rows say of one number. `score` is a test statistic of a supposed true value."""

    estimate: float
    degrees: float
    error: float = math.nan
    score: Callable[[float], float] | None = None  # in place of (estimate - value) / error
    bounds: tuple[float, float] = (-math.inf, math.inf)
    unseen: tuple[float, float] = (0.0, 0.0)  # room below and above, for extreme units that the sample lacks
    reaches: Callable[[float], tuple[float, float]] | None = None  # on another scale, for a critical value

    def _ends(self, critical: float) -> tuple[float, float]:
        scaled = self.reaches(critical) if self.reaches else (0.0, 0.0)
        below, above = (
            max(critical * self.error + room, own) for room, own in zip(self.unseen, scaled, strict=True)
        )
        return max(self.bounds[0], self.estimate - below), min(self.bounds[1], self.estimate + above)

    def interval(self, confidence: float) -> tuple[float, float]:
        return self.ends(float(stdtrit(self.degrees, (1 + confidence) / 2)))

    def ends(self, critical: float) -> tuple[float, float]:
        if self.score is None:
            return self._ends(critical)
        low = _solve(self.score, critical, self.bounds[0], self.estimate)
        return low, _solve(self.score, -critical, self.estimate, self.bounds[1])

    def p_value(self, value: float, below: bool) -> float:
        """Two-sided against `value` when the estimate lies on the named side of it, else 1."""
        if (self.estimate < value) != below or self.estimate == value:
            return 1.0
        if self.score is not None:
            statistic = self.score(value) if self.bounds[0] < value < self.bounds[1] else math.inf
        elif self.reaches is not None:
            sign = -1 if below else 1
            statistic = _solve(lambda critical: sign * self._ends(critical)[below], sign * value, 0, 40)
        else:
            distance = max(0.0, abs(self.estimate - value) - self.unseen[below])
            statistic = distance / self.error if self.error else math.inf
        return float(2 * stdtr(self.degrees, -abs(statistic)))


def of_difference(estimate: Estimate, slope: float = 0.0) -> Evidence | None:
    """Candidate minus baseline. Against a limit of `slope` times the baseline, its noise counts too."""
    variance = estimate.variation.of_difference(slope)
    gap = estimate.candidate - estimate.baseline
    if estimate.n_independent < MIN_UNITS or not math.isfinite(variance + gap):
        return None
    if estimate.discordance is not None:
        discordance = max(estimate.discordance, abs(gap))
        n, degrees = _effective_rows(estimate, variance, discordance - gap**2)
        return Evidence(gap, degrees, score=lambda value: _tango(gap, discordance, n, value), bounds=(-1, 1))
    # A difference made by a handful of rows has only their degrees of freedom.
    degrees = estimate.degrees if slope else min(estimate.degrees, max(1, estimate.n_differing - 1))
    error = math.sqrt(variance + 2 * estimate.step**2)
    if estimate.is_area:
        return Evidence(gap, degrees, error, reaches=partial(_paired_area_reaches, estimate, 1 + slope))
    variation = estimate.variation
    below, above = _unseen(estimate, variation.difference_extremes, variation.difference, error)
    ours, theirs = estimate.overstated
    return Evidence(gap, degrees, error, unseen=(below + ours, above + theirs))


def of_candidate(estimate: Estimate) -> Evidence | None:
    value, variance = estimate.candidate, estimate.variation.candidate
    if estimate.n_independent < MIN_UNITS or not math.isfinite(variance + value):
        return None
    if estimate.discordance is not None:
        n, degrees = _effective_rows(estimate, variance, value * (1 - value))
        # Wilson's interval
        return Evidence(value, degrees, score=lambda p: _ratio(value - p, p * (1 - p) / n), bounds=(0, 1))
    error = math.sqrt(variance + 2 * estimate.step**2)
    if estimate.is_area:
        reaches = partial(_area_reaches, value, variance, estimate.n_independent)
        return Evidence(value, estimate.degrees, error, bounds=(0, 1), reaches=reaches)
    below, above = _unseen(estimate, estimate.variation.candidate_extremes, variance, error)
    unseen = below + estimate.overstated[0], above
    return Evidence(value, estimate.degrees, error, bounds=(estimate.least, math.inf), unseen=unseen)


def _unseen(estimate: Estimate, extremes: Extremes, variance: float, error: float) -> tuple[float, float]:
    """The room to leave below and above, where a unit is larger than normal errors would give.

    A sample that has missed a heavy tail's worst has both a low mean and a low variance, so Student's
    interval is too short just when it matters. The room grows with the largest unit's share of the error.
    """
    if not variance > 0:
        return 0.0, 0.0
    usual = (
        estimate.usual_tail * ndtri(_OUTLIER_CHANCE / 2 / estimate.variation.n_units) ** 2 * extremes.typical
    )

    def room(largest: float) -> float:
        excess, share = (each / math.sqrt(variance) for each in (max(0.0, largest - usual), largest))
        return error * float(
            min(_OUTLIER_GAIN * excess, _OUTLIER_CUBE * estimate.usual_tail**2 * share**3, _MOST_ERRORS)
        )

    return room(extremes.down), room(extremes.up)


def _area_reaches(area: float, variance: float, n: int, critical: float) -> tuple[float, float]:
    """Below and above, on the logit scale: near 1, a sample that flatters the area hides its variance."""
    least = _UNSEEN_MISTAKE / n
    error, inner = math.sqrt(variance + least**2), min(max(area, least), 1 - least)
    half = critical * error / (inner * (1 - inner))
    scaled = area - expit(logit(inner) - half), expit(logit(inner) + half) - area
    below, above = (
        float(critical * error + min(1, _LOGIT_ROWS / n) * (each - critical * error)) for each in scaled
    )
    return max(0.0, below), max(0.0, above)


def _paired_area_reaches(estimate: Estimate, factor: float, critical: float) -> tuple[float, float]:
    """Of the candidate minus `factor` times the baseline, from each one's own interval (the MOVER method)."""
    variation, n = estimate.variation, estimate.n_independent
    if variation.difference == 0:  # the same ranking
        return 0.0, 0.0
    ours = _area_reaches(estimate.candidate, variation.candidate, n, critical)
    theirs = [factor * each for each in _area_reaches(estimate.baseline, variation.baseline, n, critical)]
    scale = math.sqrt(variation.candidate * variation.baseline)
    correlation = (variation.covariance + variation.baseline) / scale if scale else 0.0
    below, above = (
        math.sqrt(max(0.0, a**2 + b**2 - 2 * correlation * a * b))
        for a, b in zip(ours, theirs[::-1], strict=True)
    )
    return below, above


def _effective_rows(estimate: Estimate, variance: float, row_variance: float) -> tuple[float, float]:
    """How many independent rows the clusters are worth, and the degrees of freedom.

    One imagined cluster is added whose rows all agree with each other. So with no disagreement to learn
    from, a cluster counts as a single row.
    """
    rows, variation = estimate.effective_rows, estimate.variation
    if variation.n_units >= estimate.n_rows:
        return rows, math.inf
    design_effect = (rows**2 * variance + rows / variation.effective_units) / (rows * row_variance + 1)
    return rows / max(1.0, design_effect), estimate.degrees


def _tango(gap: float, discordance: float, n: float, value: float) -> float:
    """Tango's score statistic for a difference of paired proportions."""
    losses = (discordance - gap) / 2
    linear = (2 - gap) * value - discordance
    fitted_losses = (math.sqrt(max(0.0, linear**2 + 8 * losses * value * (1 - value))) - linear) / 4
    return _ratio(gap - value, (2 * fitted_losses + value * (1 - value)) / n)


def _ratio(distance: float, variance: float) -> float:
    if variance > 0:
        return distance / math.sqrt(variance)
    return math.copysign(math.inf, distance) if distance else 0.0


def _solve(falling: Callable[[float], float], target: float, low: float, high: float) -> float:
    for _ in range(60):  # importing SciPy's root finders would take longer than deciding does
        middle = (low + high) / 2
        low, high = (middle, high) if falling(middle) > target else (low, middle)
    return (low + high) / 2


def rows_needed(n_rows: int, reach: float, distance: float, confidence: float) -> int | None:
    """The rows for an 80% chance of clearing a limit `distance` away, from an interval of that `reach`."""
    critical = ndtri((1 + confidence) / 2)
    if not distance > reach * 1e-6:
        return None
    return rounded_up(n_rows * (reach / distance * (critical + ndtri(POWER)) / critical) ** 2)


def rounded_up(count: float) -> int:
    unit = 10 ** max(0, len(str(int(count))) - 2)
    return math.ceil(count / unit) * unit


def holm(p_values: np.ndarray) -> np.ndarray:
    """P-values that keep the chance of any false alarm within the level they are compared with."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)))
    return adjusted
