"""A straight line in time, which carries a steady rise or fall past the last date. Trees can't.

The rows are cut into periods of time, and each period's level is fitted on the scale of the margins, together
with the other columns' own effects. A line through those levels is kept only if it would have helped before:
from each of several origins, the slope until then must forecast the next stretch much better than "no change"
does. A level that only wanders fails that, and so does a rise that has ended. The trees are then fitted to
what the line leaves.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from boostgate.data.derived.base import Derived
from boostgate.data.derived.dates import DAY
from boostgate.data.derived.operations import Operations, Value
from boostgate.data.derived.sample import Derivatives, Sample, sums
from boostgate.data.feature import FeatureKind
from boostgate.data.schema import Schema

_N_PERIODS, _N_STRETCHES = 64, 8
_FIRST_FORECAST = 3  # a slope needs three stretches behind it
_MOST_ERROR = 0.3  # of the squared error of "no change"; a random walk gets under it about once in 30
# Levels that only scatter around a clear line can't be a random walk, and their noise hides part of the gain.
_MOST_ERROR_IF_CLEAR, _CLEAR_Z, _LEAST_DURBIN_WATSON = 0.7, 5.0, 1.2
_REACH = 2.0  # in spans of the training times. Beyond it the line stays level, as an exponent would explode
_STRAY_DATES = 0.002  # the share at each end that may be placeholders, such as 1970 or 9999
_YEAR = 365.2425 * DAY
_SEASONAL_YEARS = (1.8, 12)  # a shorter span can't tell seasons from a trend, and a longer averages them out
_HARMONICS = 3
# By the years spanned: the share of the variance around the line that seasons must explain. Over two years,
# they often fit half of a random walk by chance.
_SEASONAL_SHARES = ((2.5, 3.5), (0.75, 0.35))
_SWEEPS = 3


@dataclass(frozen=True, eq=False)
class Trend(Derived):
    """A term of the margins: each output's slope times the time since `centre`. 0 for a missing time."""

    kind: ClassVar[str] = "trend"
    array_types: ClassVar[dict[str, type]] = {"slopes": np.float64}
    file_version = 3

    centre: float  # the mean time in training, so that the term's mean there is about 0
    first: float  # earlier times count as this one
    last: float  # and later ones as this one
    slopes: np.ndarray  # per second

    @property
    def titles(self) -> list[str]:
        return ["trend"] * len(self.slopes)

    def compute(self, operations: Operations) -> list[Value]:
        seconds = operations.clip(operations.number(self.columns[0]), self.first, self.last)
        since = operations.fill(seconds - self.centre, 0.0)
        return [since * slope for slope in self.slopes.tolist()]

    def is_sound(self, schema: Schema) -> bool:
        times = self.centre, self.first, self.last
        return (
            [schema.features[at].kind for at in self.columns] == [FeatureKind.TIME]
            and all(type(time) is float for time in times)
            and self.slopes.ndim == 1
            and bool(np.isfinite([*times, *self.slopes]).all())
        )


def find_trend(sample: Sample, column: int, derivatives: Derivatives) -> Trend | None:
    times = sample.matrix.values[:, column].astype(np.float64)
    is_dated = np.isfinite(times)
    if is_dated.sum() < _N_STRETCHES:
        return None
    first, last = np.quantile(times[is_dated], (_STRAY_DATES, 1 - _STRAY_DATES), method="nearest").tolist()
    times = np.clip(times, first, last)
    cuts = np.unique(np.quantile(times[is_dated], np.arange(_N_PERIODS) / _N_PERIODS, method="inverted_cdf"))
    if len(cuts) < _N_STRETCHES:
        return None
    periods = np.where(is_dated, np.searchsorted(cuts, times, "right") - 1, len(cuts))
    others = [
        sample.steps(at) for at, f in enumerate(sample.schema.features) if f.kind is not FeatureKind.TIME
    ]
    levels = _period_levels(periods, others, sample, derivatives)[:, : len(cuts)]
    weights = np.bincount(periods[is_dated], sample.weights[is_dated])
    middles = np.bincount(periods[is_dated], (times * sample.weights)[is_dated]) / weights
    centre = float(np.average(middles, weights=weights))
    years = (middles - centre) / _YEAR
    slopes = np.array([_steady_slope(years, _without_seasons(years, own), weights) for own in levels])
    if not slopes.any() or not np.isfinite(slopes).all():
        return None
    span = last - first
    slopes = (slopes / _YEAR).astype(np.float32).astype(np.float64)  # drops the digits that depend on LAPACK
    return Trend((column,), centre, first - span / _N_PERIODS, last + _REACH * span, slopes)


def _period_levels(
    periods: np.ndarray, others: list[np.ndarray], sample: Sample, derivatives: Derivatives
) -> np.ndarray:
    """(outputs, periods), by backfitting an additive model of steps.

    The periods go first. So a column that only counts the time, such as the year, takes nothing from them.
    """
    margins, levels = np.zeros_like(sample.signal), np.zeros((len(sample.signal), periods.max() + 1))
    most = derivatives.most_step
    for groupings in [[periods]] * _SWEEPS + [[*others, periods]] * _SWEEPS:
        signal, curvature = derivatives.at(margins)
        for groups in groupings:
            n_groups = groups.max() + 1
            prior = curvature.mean(axis=1, keepdims=True) * (1e-3 if groups is periods else 4) + 1e-300
            steps = np.clip(
                sums(groups, signal, n_groups) / (sums(groups, curvature, n_groups) + prior), -most, most
            )
            by_row = steps.take(groups, axis=1)
            margins, signal = margins + by_row, signal - curvature * by_row
            levels += steps if groups is periods else 0
    return levels


def _without_seasons(years: np.ndarray, levels: np.ndarray) -> np.ndarray:
    if not _SEASONAL_YEARS[0] < np.ptp(years) < _SEASONAL_YEARS[1] or len(years) < _N_PERIODS // 4:
        return levels
    angles = 2 * np.pi * np.outer(years, np.arange(1, _HARMONICS + 1))
    design = np.column_stack([np.ones(len(years)), years, np.sin(angles), np.cos(angles)])
    coefficients = np.linalg.lstsq(design, levels, rcond=1e-6)[0]
    around_line = levels - np.polyval(np.polyfit(years, levels, 1), years)
    needed = np.interp(np.ptp(years), *_SEASONAL_SHARES)
    if np.var(levels - design @ coefficients) > (1 - needed) * np.var(around_line):
        return levels
    return levels - design[:, 2:] @ coefficients[2:]


def _steady_slope(years: np.ndarray, levels: np.ndarray, weights: np.ndarray) -> float:
    """Per year; 0 unless forecasts from earlier stretches bear it out."""
    stretches = np.arange(len(years)) * _N_STRETCHES // len(years)
    totals = np.bincount(stretches, weights)
    gaps, changes = (np.diff(np.bincount(stretches, each * weights) / totals) for each in (years, levels))
    known = [stretches < origin for origin in range(_FIRST_FORECAST, _N_STRETCHES)]
    forecasts = [_slope(years[own], levels[own], weights[own]) for own in known] * gaps[-len(known) :]
    changes = changes[-len(known) :]
    errors = changes - forecasts
    most_error = _MOST_ERROR_IF_CLEAR if _is_clear_line(years, levels, weights) else _MOST_ERROR
    has_helped = (errors**2).sum() < most_error * (changes**2).sum()
    still_helps = abs(errors[-2:].sum()) < abs(changes[-2:].sum())
    return _slope(years, levels, weights) if has_helped and still_helps else 0.0


def _is_clear_line(years: np.ndarray, levels: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the slope is far beyond its standard error, and the errors are hardly autocorrelated."""
    line = _slope(years, levels, weights) * (years - years.mean())
    errors = levels - levels.mean() - line
    is_steep = (line**2).sum() > _CLEAR_Z**2 * errors.var()
    return bool(is_steep and (np.diff(errors) ** 2).sum() > _LEAST_DURBIN_WATSON * (errors**2).sum())


def _slope(years: np.ndarray, levels: np.ndarray, weights: np.ndarray) -> float:
    centred = years - np.average(years, weights=weights)
    return float((weights * centred * levels).sum() / (weights * centred**2).sum())
