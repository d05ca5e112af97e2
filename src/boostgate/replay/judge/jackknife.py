"""The jackknife over independent units, from each row's first-order influence on a metric.

A level is a slice, and a unit a cluster or a single row. Leaving a unit out of a weighted mean moves it by
exactly influence / (1 - the unit's share of the weight). Other metrics are treated alike.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from boostgate.replay.columns import Codes

_MOST_PAIRS = 1 << 22  # of a cluster and a level; beyond this, only those that occur get a number

_TAIL_UNITS = 11  # with more than ten outlying units, no one of them hides the others
_BLOCK = 1 << 16  # units at a time, which bounds the memory of their products


class Grouping:
    """Without `levels` all rows are one level, and without `clusters` each row is a unit of its own.

    With both, a unit is the part of a cluster that lies in one level.
    """

    def __init__(self, levels: Codes | None, clusters: Codes | None) -> None:
        self._levels, self._clusters = levels, clusters
        self.n_levels = 1 if levels is None else len(levels.values)
        self.n_units = None if clusters is None else len(clusters.values) * self.n_levels
        self._occurring: Codes | None = None
        if levels is not None and self.n_units is not None and self.n_units > _MOST_PAIRS:
            self._occurring = Codes(pa.array(units) for _, units in self.chunks())
            self.n_units = len(self._occurring.values)

    def by(self, levels: Codes) -> Grouping:
        """The same clusters, in other levels."""
        return Grouping(levels, self._clusters)

    def chunks(self) -> Iterator[tuple[np.ndarray | None, np.ndarray | None]]:
        """(levels, units) of each chunk of rows; endless if there are neither."""
        sources = (
            codes or itertools.repeat(None) for codes in (self._levels, self._occurring or self._clusters)
        )
        return itertools.starmap(self._paired, zip(*sources, strict=False))

    def whole(self) -> tuple[np.ndarray | None, np.ndarray | None]:
        return self._paired(
            *(codes and codes.whole() for codes in (self._levels, self._occurring or self._clusters))
        )

    def unit_levels(self) -> np.ndarray | None:
        if self._levels is None or self.n_units is None:
            return None
        pairs = np.arange(self.n_units) if self._occurring is None else self._occurring.values.to_numpy()
        return pairs % self.n_levels

    def close(self) -> None:
        """Closes what it made, not what it was given."""
        if self._occurring is not None:
            self._occurring.close()

    def _paired(self, levels: Any, units: Any) -> tuple[np.ndarray | None, np.ndarray | None]:
        if levels is None or units is None or self._occurring is not None:
            return levels, units
        return levels, units * np.int64(self.n_levels) + levels


def level_sums(values: np.ndarray, levels: np.ndarray | None, n_levels: int) -> np.ndarray:
    """From (quantities, rows) to (quantities, levels)."""
    if levels is None:
        return values.sum(axis=1, keepdims=True)
    return np.array([np.bincount(levels, row, n_levels) for row in values])


def picked(codes: np.ndarray | None, rows: np.ndarray | slice | None) -> np.ndarray | None:
    return codes if codes is None or rows is None else codes[rows]


class Extremes(NamedTuple):
    """How far single units move an estimate."""

    down: float
    up: float
    typical: float  # the mean size
    skew: float  # of the estimate, from -1 to 1: the sum of the cubes over the sum of the squares to the 3/2


_NO_EXTREMES = Extremes(0.0, 0.0, 1.0, 0.0)


class Tails(NamedTuple):
    """The units that move the difference most, the furthest first, and the sums of powers of all units."""

    lowest: np.ndarray
    highest: np.ndarray
    squares: float
    cubes: float

    def with_units(self, values: np.ndarray) -> Tails:
        lowest, highest = np.append(self.lowest, values), -np.append(self.highest, values)
        ends = (
            np.sort(np.partition(each, min(_TAIL_UNITS, len(each)) - 1)[:_TAIL_UNITS])
            for each in (lowest, highest)
        )
        squares = values**2
        return Tails(
            next(ends), -next(ends), self.squares + squares.sum(), self.cubes + (squares * values).sum()
        )


@dataclass(frozen=True)
class Variances:
    """How one level's metric varies: in the candidate, in the baseline, and in their difference."""

    n_units: int
    effective_units: float  # fewer than n_units when their weights differ
    candidate: float
    baseline: float
    difference: float
    covariance: float  # of the difference with the baseline
    candidate_extremes: Extremes = _NO_EXTREMES
    difference_extremes: Extremes = _NO_EXTREMES
    tails: Tails | None = field(default=None, compare=False)  # only where all rows are one level

    def of_difference(self, slope: float) -> float:
        """The variance of the difference minus `slope` times the baseline."""
        return max(0.0, self.difference - 2 * slope * self.covariance + slope**2 * self.baseline)


class Jackknife:
    """Adds up influences by unit, and their squares by level."""

    def __init__(self, grouping: Grouping) -> None:
        self._grouping = grouping
        self._by_unit = None if grouping.n_units is None else np.zeros((4, grouping.n_units))
        self._moments = np.zeros((6, grouping.n_levels))
        # Of the candidate and of the contrast: the largest unit down and up, and sums of three powers.
        self._extremes = np.zeros((2, 2, grouping.n_levels))
        self._tails = Tails(np.empty(0), np.empty(0), 0.0, 0.0)
        self._powers = np.zeros((2, 3, grouping.n_levels))

    def add(
        self,
        levels: np.ndarray | None,
        units: np.ndarray | None,
        shares: np.ndarray,
        influences: np.ndarray,
        contrasts: np.ndarray | None = None,
    ) -> None:
        """`influences` has a row for the candidate and, if there is one, for the baseline.

        The difference's extremes are those of `contrasts`, which by default is the difference of the two.
        """
        contrasts = influences[0] - influences[-1] if contrasts is None else contrasts
        columns = (shares, influences[0], influences[-1], contrasts)
        if self._by_unit is None or units is None:
            self._add_units(levels, *columns)
            return
        for totals, values in zip(self._by_unit, columns, strict=True):
            np.add.at(totals, units, values.astype(np.float64, copy=False))

    def variations(self) -> list[Variances]:
        """One for each level. Call it once, after the last `add`."""
        if self._by_unit is not None:
            self._add_units(self._grouping.unit_levels(), *self._by_unit)
        counts, squared_shares = self._moments[:2]
        variances = self._moments[2:] * (counts - 1) / counts
        sizes, squares, cubes = self._powers.swapaxes(0, 1)
        skews = np.divide(cubes, squares**1.5, out=np.zeros_like(cubes), where=squares**1.5 > 0)
        extremes = np.dstack([self._extremes[:, 0], self._extremes[:, 1], sizes / counts, skews])
        tails, found = self._tails if len(self._tails.lowest) else None, []
        for level in range(len(counts)):
            candidate, baseline, difference, covariance = variances[:, level].tolist()
            of_candidate, of_difference = map(Extremes._make, extremes[:, level].tolist())
            units = int(counts[level]), float(1 / squared_shares[level])
            found.append(
                Variances(
                    *units, candidate, baseline, difference, covariance, of_candidate, of_difference, tails
                )
            )
        return found

    def _add_units(self, levels: np.ndarray | None, shares: np.ndarray, *influences: np.ndarray) -> None:
        n_levels = self._grouping.n_levels
        for start in range(0, len(shares), _BLOCK):
            rows = slice(start, start + _BLOCK)
            share, at = shares[rows].astype(np.float64, copy=False), picked(levels, rows)
            rest = np.maximum(1 - share, 1e-12)
            ours, theirs, contrast = (each[rows] / rest for each in influences)
            if at is None:
                self._tails = self._tails.with_units(contrast * rest)
            gap = ours - theirs
            products = np.array([share > 0, share**2, ours**2, theirs**2, gap**2, gap * theirs])
            self._moments += level_sums(products, at, n_levels)
            for powers, extremes, values in zip(self._powers, self._extremes, (ours, contrast), strict=True):
                squares = values**2
                powers += level_sums(np.array([abs(values), squares, squares * values]), at, n_levels)
                for largest, moves in zip(extremes, (-values, values), strict=True):
                    if at is None:
                        largest[0] = moves.max(initial=largest[0])
                    else:
                        np.maximum.at(largest, at, moves)
