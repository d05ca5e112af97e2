"""The jackknife over independent units, from each row's first-order influence on a metric.

Leaving a unit out of a weighted mean moves it by exactly influence / (1 - the unit's share of the weight).
Other metrics are treated alike. For a plain mean of single rows this gives the paired t interval.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from boostgate.replay.statistics.grouping import Grouping, level_sums, picked

_BLOCK = 1 << 16


@dataclass(frozen=True)
class Variation:
    """How one level's metric varies: in the candidate, in the baseline, and in their difference."""

    n_units: int
    effective_units: float  # fewer than n_units when their weights differ
    candidate: float
    baseline: float
    difference: float
    covariance: float  # of the difference with the baseline

    def of_difference(self, slope: float) -> float:
        """The variance of the difference minus `slope` times the baseline."""
        return max(0.0, self.difference - 2 * slope * self.covariance + slope**2 * self.baseline)


class Spread:
    """Adds up influences by unit, and their squares by level."""

    def __init__(self, grouping: Grouping) -> None:
        self._grouping = grouping
        self._by_unit = None if grouping.n_units is None else np.zeros((3, grouping.n_units))
        self._moments = np.zeros((6, grouping.n_levels))

    def add(
        self, levels: np.ndarray | None, units: np.ndarray | None, shares: np.ndarray, influences: np.ndarray
    ) -> None:
        """`influences` has a row for the candidate and, if there is one, for the baseline."""
        columns = (shares, influences[0], influences[-1])
        if self._by_unit is None or units is None:
            self._add_units(levels, *columns)
            return
        for totals, values in zip(self._by_unit, columns, strict=True):
            np.add.at(totals, units, values.astype(np.float64, copy=False))

    def variations(self) -> list[Variation]:
        """One for each level. Call it once, after the last `add`."""
        if self._by_unit is not None:
            self._add_units(self._grouping.unit_levels(), *self._by_unit)
        counts, squared_shares = self._moments[:2]
        variances = self._moments[2:] * (counts - 1) / counts
        return [
            Variation(int(count), float(1 / squares), *column)
            for count, squares, column in zip(counts, squared_shares, variances.T.tolist(), strict=True)
        ]

    def _add_units(
        self, levels: np.ndarray | None, shares: np.ndarray, candidate: np.ndarray, baseline: np.ndarray
    ) -> None:
        for start in range(0, len(shares), _BLOCK):
            rows = slice(start, start + _BLOCK)
            share = shares[rows].astype(np.float64, copy=False)
            rest = np.maximum(1 - share, 1e-12)
            ours, theirs = candidate[rows] / rest, baseline[rows] / rest
            gap = ours - theirs
            products = np.array([share > 0, share**2, ours**2, theirs**2, gap**2, gap * theirs])
            self._moments += level_sums(products, picked(levels, rows), self._grouping.n_levels)
