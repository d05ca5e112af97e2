"""Confidence intervals and one-sided tests, by a method that suits the metric."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from boostgate.replay.judge.jackknife import Variances

MIN_UNITS = 10  # fewer rows, clusters or positive rows give no interval worth trusting
_POWER = 0.8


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
    discordance: float | None = (
        None  # the share of the weight on which they differ, if every row scores 0 or 1
    )
    effective_rows: float = math.nan
    baseline_rows: int | None = (
        None  # where the baseline was scored on other rows than the candidate's `n_rows`
    )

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

    def interval(self, confidence: float) -> tuple[float, float]:
        critical = float(stdtrit(self.degrees, (1 + confidence) / 2))
        if self.score is None:
            return self.estimate - critical * self.error, self.estimate + critical * self.error
        low, high = self.bounds
        return _solve(self.score, critical, low, self.estimate), _solve(
            self.score, -critical, self.estimate, high
        )

    def p_value(self, value: float, below: bool) -> float:
        """Two-sided against `value` when the estimate lies on the named side of it, else 1."""
        if (self.estimate < value) != below or self.estimate == value:
            return 1.0
        if self.score is not None:
            statistic = self.score(value) if self.bounds[0] < value < self.bounds[1] else math.inf
        else:
            statistic = (self.estimate - value) / self.error if self.error else math.inf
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
    return Evidence(gap, degrees, math.sqrt(variance + 2 * estimate.step**2))


def of_candidate(estimate: Estimate) -> Evidence | None:
    value, variance = estimate.candidate, estimate.variation.candidate
    if estimate.n_independent < MIN_UNITS or not math.isfinite(variance + value):
        return None
    if estimate.discordance is not None:
        n, degrees = _effective_rows(estimate, variance, value * (1 - value))
        return Evidence(
            value, degrees, score=lambda p: _ratio(value - p, p * (1 - p) / n), bounds=(0, 1)
        )  # Wilson
    return Evidence(value, estimate.degrees, math.sqrt(variance + 2 * estimate.step**2))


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
    return (
        distance / math.sqrt(variance)
        if variance > 0
        else math.copysign(math.inf, distance)
        if distance
        else 0.0
    )


def _solve(falling: Callable[[float], float], target: float, low: float, high: float) -> float:
    for _ in range(60):  # importing SciPy's root finders would take longer than deciding does
        middle = (low + high) / 2
        low, high = (middle, high) if falling(middle) > target else (low, middle)
    return (low + high) / 2


def rows_needed(n_rows: int, reach: float, distance: float, confidence: float) -> int | None:
    """The rows for an 80% chance of clearing a limit `distance` away, from an interval of that `reach`."""
    critical = ndtri((1 + confidence) / 2)
    factor = (
        (reach / distance * (critical + ndtri(_POWER)) / critical) ** 2 if distance > reach * 1e-6 else None
    )
    return None if factor is None else _rounded_up(n_rows * factor)


def _rounded_up(count: float) -> int:
    unit = 10 ** max(0, len(str(int(count))) - 2)
    return math.ceil(count / unit) * unit


def holm(p_values: np.ndarray) -> np.ndarray:
    """P-values that keep the chance of any false alarm within the level they are compared with."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)))
    return adjusted
