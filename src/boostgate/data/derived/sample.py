"""The rows that derived features are fitted to, and the test by which one earns its place.

A feature that is made from targets must not show a training row its own. Nor may it show the row the target
of its copy, or of the same customer's other visit, which a new row won't have. So everything here goes by
*units*, the rows that validation keeps together: a unit lies in one fold, and "other rows" are other units'.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from boostgate.data.matrix import DenseMatrix
from boostgate.data.schema import Schema
from boostgate.data.splits import deal, drawn, hashed_folds
from boostgate.runtime.hashing import make_key
from boostgate.runtime.jit import bare_kernel

FOLD_BITS = 2
N_FOLDS = 1 << FOLD_BITS
MIN_Z = 3.5  # noise passes about once in 4,000 tries

# Beyond these, more rows cost more time and memory than they improve the statistics.
_MAX_ROWS = 1 << 20
_MAX_VALUES = 1 << 24
_MIN_CLUSTERS = 200  # a z-score from n clusters is at most the root of n / 2, so few units are cut into more
_MAX_STEPS = 32  # into which a number is cut, to take its own effect out
_VALUES_FOR_CUTS = 4096


def sampled(row_numbers: np.ndarray, n_rows: int, row_width: int) -> np.ndarray:
    """A mask of the rows, given by their numbers among all `n_rows`, that belong to the sample."""
    return drawn(row_numbers, min(_MAX_ROWS, _MAX_VALUES / row_width) / n_rows, make_key("derived"))


class _Runs(NamedTuple):
    """The rows that share their unit or owner with others, one run for each. In most tables they are few."""

    rows: np.ndarray
    starts: np.ndarray  # into `rows`, and last its length

    @classmethod
    def of(cls, places: np.ndarray | None) -> _Runs:
        if places is None:
            return cls(np.zeros(0, np.int64), np.zeros(1, np.int64))
        sizes = np.bincount(places)
        rows = np.flatnonzero(sizes[places] > 1)
        return cls(rows[np.argsort(places[rows], kind="stable")], np.append(0, sizes[sizes > 1].cumsum()))


@dataclass(frozen=True)
class Sample:
    """Sums over these rows never go through BLAS, whose order of adding depends on its threads."""

    schema: Schema
    matrix: DenseMatrix
    row_numbers: np.ndarray  # among all training rows, rising
    signal: np.ndarray  # (outputs, rows): how far each row's target lies above the expected, times its weight
    weights: np.ndarray  # of mean 1
    is_complete: bool  # whether it has all the training rows, and all outputs
    units: np.ndarray | None = None  # None: each row is its own
    owners: np.ndarray | None = None  # equal for the rows of one person: copies, or one entity or group

    def __len__(self) -> int:
        return len(self.row_numbers)

    def take(self, rows: np.ndarray) -> Sample:
        if len(rows) == len(self):
            return self
        vectors = {name: getattr(self, name) for name in ("row_numbers", "weights", "units", "owners")}
        kept = {name: vector[rows] for name, vector in vectors.items() if vector is not None}
        return dataclasses.replace(self, matrix=self.matrix.take(rows), signal=self.signal[:, rows], **kept)

    def thinned(self, n_rows: int) -> np.ndarray:
        """The positions of about so many rows."""
        return np.flatnonzero(drawn(self.row_numbers, n_rows / len(self), make_key("thinned")))

    @cached_property
    def folds(self) -> np.ndarray:
        if self.unit_places is None:
            return hashed_folds(self.row_numbers, FOLD_BITS)
        return deal(self.unit_places, N_FOLDS, make_key("folds"))  # even a few units fill all folds

    @cached_property
    def unit_places(self) -> np.ndarray | None:
        """The units numbered from 0, or None if no two rows share one."""
        if self.units is None:
            return None
        distinct, places = np.unique(self.units, return_inverse=True)
        return None if len(distinct) == len(self) else places

    def codes(self, column: int) -> np.ndarray:
        return codes_of(self.matrix.values[:, column])

    def steps(self, column: int) -> np.ndarray:
        """A column as small integers from 0: its categories, or equally filled ranges of its numbers."""
        if self.schema.features[column].is_categorical:
            return self.codes(column) + 1
        values, n_steps = self.matrix.values[:, column], int(np.clip(np.sqrt(len(self)) / 4, 2, _MAX_STEPS))
        some = np.sort(values[:: 1 + len(values) // _VALUES_FOR_CUTS])
        cuts = np.unique(some[len(some) * np.arange(1, n_steps) // n_steps])
        # A binary search among so few mispredicts its branches, and is several times slower.
        steps, values = np.full(len(values), len(cuts), np.int8), np.ascontiguousarray(values)
        for cut in cuts:
            steps -= ~np.isnan(values) if np.isnan(cut) else values < cut
        return steps.astype(np.int64)

    def others(self, groups: np.ndarray) -> Others:
        """For each row, the totals of its group without its own unit. A row of the group -1 is alone."""
        totals, by_group = np.empty_like(self._terms), np.zeros((2, groups.max(initial=0) + 1))
        n_cells = _sum_other_units(
            groups.astype(np.int64, copy=False), self._terms, self._units, by_group, totals
        )
        return Others(totals, len(self) / n_cells)

    def count_owners(self, groups: np.ndarray) -> np.ndarray:
        """For each group from 0, how many owners have rows in it."""
        counts = np.bincount(groups + 1)
        if self.unit_places is not None and self.owners is not None:
            _uncount_repeats(groups + 1, self._owners, np.full(len(counts), -1), counts)
        return counts[1:]

    @cached_property
    def _terms(self) -> np.ndarray:
        return np.ascontiguousarray(np.vstack([np.ones(len(self)), self.weights, self.signal]))

    @cached_property
    def _units(self) -> _Runs:
        return _Runs.of(self.unit_places)

    @cached_property
    def _owners(self) -> _Runs:
        return _Runs.of(None if self.owners is None else places_of(self.owners))

    def z_score(self, guesses: np.ndarray, signal: np.ndarray | None = None) -> float:
        """How surely guesses that were made without each unit's own signal agree with it, in standard errors.

        The standard error is cluster-robust: the rows of a unit count as one observation.
        """
        products = (guesses * (self.signal if signal is None else signal)).sum(axis=0)
        if self._clusters is not None:
            products = np.bincount(self._clusters, products)
        # Any two rows vouch for each other, so every product counts twice.
        return float(products.sum() / np.sqrt(2 * (products * products).sum() + 1e-300))

    def goes_with(self, values: np.ndarray) -> bool:
        """Whether numbers that owe nothing to the target go with some output of it, in either direction."""
        centred = values - values.mean()
        return any(abs(self.z_score(centred, each[None])) > MIN_Z for each in self.signal)

    @cached_property
    def _clusters(self) -> np.ndarray | None:
        if self.unit_places is None:
            return None
        n_pieces = math.ceil(_MIN_CLUSTERS / (self.unit_places.max() + 1))
        return self.unit_places * n_pieces + deal(self.row_numbers, n_pieces, make_key("clusters"))


@dataclass(frozen=True)
class Others:
    """What the other units of each row's group add up to."""

    totals: np.ndarray  # (2 + outputs, rows): the rows, their weight, and their signal
    unit_rows: float  # how many rows a unit typically has in a group

    @property
    def counts(self) -> np.ndarray:
        return self.totals[0]

    def means(self, prior: float) -> np.ndarray:
        """(outputs, rows): the mean signal, shrunk by `prior` rows of 0."""
        return self.totals[2:] / (self.totals[1] + prior)


@dataclass(frozen=True)
class Derivatives:
    """The loss of a sample's rows, for fitting terms by Newton's method."""

    # From additions to the margins (outputs, rows): the weighted negative gradients and hessians.
    at: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    most_step: float


def codes_of(column: np.ndarray) -> np.ndarray:
    """A categorical column as integers, with -1 for NaN."""
    return np.fmax(column, -1).astype(np.int64)


def places_of(keys: np.ndarray) -> np.ndarray:
    """The keys numbered from 0, in the order of their first rows. Hashing is quicker than sorting."""
    import pandas as pd

    return pd.factorize(keys)[0]


def sums(groups: np.ndarray, values: np.ndarray, n_groups: int) -> np.ndarray:
    """(outputs, groups), of values (outputs, rows)."""
    return np.array([np.bincount(groups, each, n_groups) for each in values])


@bare_kernel
def _sum_other_units(
    groups: np.ndarray, terms: np.ndarray, units: _Runs, by_group: np.ndarray, out: np.ndarray
) -> int:
    """Returns the number of cells, each of them one unit's rows in one group. `terms[0]` is all ones."""
    totals, of_unit, n_cells = by_group[0], by_group[1], len(groups)
    for term in range(len(terms)):
        values, others = terms[term], out[term]
        totals[:] = 0
        for row in range(len(groups)):
            if groups[row] >= 0:
                totals[groups[row]] += values[row]
        for row in range(len(groups)):
            others[row] = totals[groups[row]] - values[row] if groups[row] >= 0 else 0.0
        for unit in range(len(units.starts) - 1):
            rows = units.rows[units.starts[unit] : units.starts[unit + 1]]
            for row in rows:
                if groups[row] >= 0:
                    n_cells -= term == 0 and of_unit[groups[row]] > 0
                    of_unit[groups[row]] += values[row]
            for row in rows:
                if groups[row] >= 0:
                    others[row] = totals[groups[row]] - of_unit[groups[row]]
            for row in rows:
                of_unit[groups[row]] = 0
    return n_cells


@bare_kernel
def _uncount_repeats(groups: np.ndarray, owners: _Runs, last_owner: np.ndarray, counts: np.ndarray) -> None:
    for owner in range(len(owners.starts) - 1):
        for row in owners.rows[owners.starts[owner] : owners.starts[owner + 1]]:
            counts[groups[row]] -= last_owner[groups[row]] == owner
            last_owner[groups[row]] = owner
