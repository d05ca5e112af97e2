"""The gap between the groups that a metric rates highest and lowest.

Which groups those are is itself uncertain. So the error is the largest of any pair that could be the
extremes, widened for their number. With two groups that clearly differ, it is the usual one.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from boostgate.errors import ParameterError
from boostgate.replay.judge.intervals import Estimate, Evidence, of_candidate, of_difference
from boostgate.replay.judge.jackknife import Grouping, Variances
from boostgate.replay.judge.measures import Measure
from boostgate.replay.judge.slices import MIN_ROWS, levels_of_column
from boostgate.replay.report.wording import number, plural

_MOST_GROUPS = 30  # the pairs of pairs of groups must fit in memory
_LEVEL = 0.95  # at which a group's own interval, whatever its method, is turned into an error


class GroupGap(Measure):
    higher_is_better = False
    is_of_rows = False

    def __init__(self, name: str, inner: Measure, column: str) -> None:
        if not inner.is_of_rows:
            raise ParameterError(f"{inner.name} is no measure of rows, so it has no gap between groups.")
        self.name, self.record, self._inner = name, inner.record, inner
        self._column = inner.record.context_column(column, "group")

    def source_column(self, role: str) -> str:
        return self._inner.source_column(role)

    def models_are_identical(self) -> bool:
        return self._inner.models_are_identical()

    def why_undefined(self) -> str:
        return f"it needs two groups of {MIN_ROWS} rows, and a value of {self._inner.name} in each"

    def estimates(self, grouping: Grouping) -> list[Estimate]:
        groups = self._groups(grouping)
        n_units = min((each.n_independent for each in groups), default=0)
        ours, theirs = (np.array([getattr(g, role) for g in groups]) for role in ("candidate", "baseline"))
        gaps = [float(np.ptp(values)) if len(groups) > 1 else math.nan for values in (ours, theirs)]
        errors = _errors(groups, ours, theirs) if math.isfinite(sum(gaps)) else (math.nan,) * 3
        candidate, baseline, difference = (error**2 for error in errors)
        covariance = (candidate - baseline - difference) / 2
        variation = Variances(n_units, math.inf, candidate, baseline, difference, covariance)
        return [Estimate(gaps[0], gaps[1], sum(each.n_rows for each in groups), variation, least=0)]

    def _groups(self, grouping: Grouping) -> list[Estimate]:
        codes, names, _ = levels_of_column(self.record, self._column)
        with contextlib.closing(codes), contextlib.closing(grouping.by(codes)) as by_group:
            found = dict(zip(names, self._inner.estimates(by_group), strict=True))
        kept = {
            name: each
            for name, each in found.items()
            if each.n_rows >= MIN_ROWS and (math.isfinite(each.candidate) or math.isfinite(each.baseline))
        }
        if len(kept) > _MOST_GROUPS:
            raise ParameterError(f"{self.name} has {len(kept)} groups, and the limit is {_MOST_GROUPS}.")
        ends = [end(kept, key=lambda name: kept[name].candidate) for end in (min, max)] if kept else []
        self.detail = " to ".join(f"{number(kept[name].candidate, 3)} ({name})" for name in ends)
        if len(kept) < len(found):
            self.detail += f"; {plural(len(found) - len(kept), 'group')} too small or without a value"
        return list(kept.values())


def _errors(groups: Sequence[Estimate], ours: np.ndarray, theirs: np.ndarray) -> tuple[float, float, float]:
    """Of the candidate's gap, the baseline's, and their difference."""
    own = np.array([_error(of_candidate(each)) for each in groups])
    paired = np.array([_error(of_difference(each)) for each in groups])
    other = np.array([_error(of_candidate(_swapped(each))) for each in groups])
    if not np.isfinite(own + paired + other).all():
        return math.nan, math.nan, math.nan
    first, second = _contenders(ours, own), _contenders(theirs, other)
    a, b = first[:, None], second[None]
    # A group on the same side of both gaps adds the error of its own paired difference.
    parts = np.where((a == b) & (a != 0), paired, np.abs(a) * own + np.abs(b) * other)
    return (
        _widest(first * own, len(first)),
        _widest(second * other, len(second)),
        _widest(parts, max(len(first), len(second))),
    )


def _contenders(values: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """(pairs, groups), with 1 for the higher and -1 for the lower: those whose gap could be the widest."""
    unit = np.eye(len(values))
    pairs = np.array([unit[high] - unit[low] for high, low in itertools.permutations(range(len(values)), 2)])
    gaps, reach = pairs @ values, ndtri((1 + _LEVEL) / 2) * np.sqrt(pairs**2 @ errors**2)
    return pairs[gaps + reach >= (gaps - reach).max()]


def _widest(parts: np.ndarray, n_pairs: int) -> float:
    widening = ndtri((1 - _LEVEL) / 2 / n_pairs) / ndtri((1 - _LEVEL) / 2)
    return float(np.sqrt((parts**2).sum(axis=-1).max()) * widening)


def _error(evidence: Evidence | None) -> float:
    if evidence is None:
        return math.nan
    return max(abs(end - evidence.estimate) for end in evidence.interval(_LEVEL)) / ndtri((1 + _LEVEL) / 2)


def _swapped(estimate: Estimate) -> Estimate:
    variation = dataclasses.replace(estimate.variation, candidate=estimate.variation.baseline)
    return dataclasses.replace(estimate, candidate=estimate.baseline, variation=variation)
