"""Target means and counts for the levels of a category, or of a pair of categories.

A tree can't judge a level of a few rows: it sorts the levels by their noise, and learns that by heart. A
level's shrunken mean, as a number, is something that it can learn to trust as far as it deserves. For that, a
training row gets the mean of the other folds, as good and as noisy as the one that a new row will get.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from boostgate.data.derived.base import Derived
from boostgate.data.derived.operations import Operations, Table, Value
from boostgate.data.derived.sample import (
    MIN_Z,
    N_FOLDS,
    Sample,
    places_of,
    sums,
)
from boostgate.data.feature import MANY_LEVELS
from boostgate.data.limits import MAX_CATEGORIES
from boostgate.data.schema import Schema

PAIR_BASE = MAX_CATEGORIES  # a pair's key is first code * this + second code

_PRIOR_UNITS = (1.0, 4.0, 16.0)  # the shrinkage of means; the one that best predicts left-out units is taken
_THIN_ROWS = 32  # a tree judges a level of more rows well enough by itself
_THIN_SHARE = 0.15  # of the rows; fewer in thin levels aren't worth the features
# These three bound the time that the search for pairs takes, and the width that it adds.
_MAX_PAIRED_COLUMNS = 12
_MAX_PAIRS = 8
_SCREENING_VALUES = 1 << 16
# Of the variance that is left. What a pair with well-filled levels tells, trees mostly find by themselves.
_MIN_PAIR_GAIN, _MIN_FILLED_PAIR_GAIN = 0.002, 0.1


@dataclass(frozen=True, eq=False)
class LevelTable(Derived):
    """A level that is missing or not listed gets zeros: no other row has it, and its mean is the prior."""

    kind: ClassVar[str] = "level table"
    array_types: ClassVar[dict[str, type]] = {"keys": np.int64, "values": np.float32}
    uses_target: ClassVar[bool] = True
    reads_codes: ClassVar[bool] = True

    keys: np.ndarray  # rising
    values: np.ndarray  # (keys, 1 + outputs)

    @property
    def titles(self) -> list[str]:
        return ["count"] + ["target mean"] * (self.values.shape[1] - 1)

    @functools.cached_property
    def table(self) -> Table:
        return Table(self.keys, self.values)

    def compute(self, operations: Operations) -> list[Value]:
        key = operations.number(self.columns[0])
        if len(self.columns) == 2:
            key = key * PAIR_BASE + operations.number(self.columns[1])
        return operations.look_up(self.table, key)

    def is_sound(self, schema: Schema) -> bool:
        return (
            len(self.columns) in (1, 2)
            and all(schema.features[at].is_categorical for at in self.columns)
            and self.table.is_sound(PAIR_BASE ** len(self.columns))
        )


@dataclass(frozen=True, eq=False)
class Presence(Derived):
    """1 where a category has a value, even one that training never saw; 0 where it is missing."""

    kind: ClassVar[str] = "presence"
    titles: ClassVar[tuple[str]] = ("present",)

    def compute(self, operations: Operations) -> list[Value]:
        return [operations.is_present(self.columns[0])]

    def is_sound(self, schema: Schema) -> bool:
        return len(self.columns) == 1 and schema.features[self.columns[0]].keeps_unseen


def _keys(codes: Sequence[np.ndarray]) -> np.ndarray:
    if len(codes) == 1:
        return codes[0]
    first, second = codes
    return np.where((first < 0) | (second < 0), -1, first * PAIR_BASE + second)


def _levels(codes: Sequence[np.ndarray]) -> np.ndarray:
    """As `_keys`, but small enough to count by."""
    if len(codes) == 1:
        return codes[0]
    first, second = codes
    levels = first * (second.max(initial=0) + 1) + second
    if levels.max(initial=0) > len(levels):
        levels = places_of(levels)
    levels[(first | second) < 0] = -1
    return levels


def _grouped(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rising keys, and each row's place among them. A row without a key gets a later place to itself."""
    import pandas as pd

    absent = keys < 0
    places, distinct = pd.factorize(keys, sort=True)
    if absent.any():
        distinct, places = distinct[1:], places - 1
        places[absent] = len(distinct) + np.arange(absent.sum())
    return distinct, places


def _level_sizes(sample: Sample, columns: Sequence[int]) -> np.ndarray:
    """The units in each level of a column or a pair. A value that was too rare to keep is a level of one."""
    levels = _levels([sample.codes(at) for at in columns])
    is_rare = levels < 0
    for at in columns if is_rare.any() else ():
        is_rare &= _is_present(sample, at)
    sizes = sample.count_owners(levels)
    return np.append(sizes[sizes > 0], np.ones(np.count_nonzero(is_rare), np.int64))


def _is_present(sample: Sample, column: int) -> np.ndarray:
    return Presence((column,)).of_rows(sample.matrix, sample.schema)[0] > 0


def is_thin(sample: Sample, *columns: int) -> bool:
    """Whether a column, or a pair, has many levels, and many rows in levels that have few."""
    sizes = _level_sizes(sample, columns)
    return len(sizes) > MANY_LEVELS and bool(sizes[sizes < _THIN_ROWS].sum() > _THIN_SHARE * sizes.sum())


def share_alone(sample: Sample, column: int) -> float:
    """Of the rows, those that are alone in their level. About that share of new rows will have a new one."""
    return np.count_nonzero(_level_sizes(sample, [column]) == 1) / len(sample)


def fit_table(sample: Sample, columns: tuple[int, ...]) -> tuple[LevelTable, np.ndarray] | None:
    """The table, and the sample's own values, which leave out each row's fold. None if it tells nothing."""
    keys, groups = _grouped(_keys([sample.codes(at) for at in columns]))
    if not len(keys):
        return None
    signal, weights, others = sample.signal, sample.weights, sample.others(groups)
    trials = {units * others.unit_rows: others.means(units * others.unit_rows) for units in _PRIOR_UNITS}
    prior = min(trials, key=lambda p: (trials[p] * (trials[p] * weights - 2 * signal)).sum())
    if sample.z_score(trials[prior]) < MIN_Z and not sample.goes_with(np.log1p(others.counts)):
        return None
    terms, counts = np.vstack([weights, signal]), np.bincount(groups)
    totals = sums(groups, terms, len(counts))
    cells = places_of(groups * N_FOLDS + sample.folds)
    outside = totals.take(groups, axis=1) - sums(cells, terms, len(cells)).take(cells, axis=1)
    values = np.vstack([counts, totals[1:] / (totals[0] + prior)])[:, : len(keys)]
    own = np.vstack([others.counts, outside[1:] / (outside[0] + prior)])
    if len(columns) == 1 and sample.schema.features[columns[0]].has_rare:
        # A new row of a level that training had once finds no entry. So neither does one with one other.
        own[:, others.counts < 2] = 0
    return LevelTable(columns, keys, np.array(values.T, np.float32, order="C")), own.T


def telling_pairs(
    sample: Sample, columns: list[int], may_meet: Callable[[int, int], bool]
) -> list[tuple[int, int]]:
    """Pairs whose means explain what those of single columns and of the pairs before them don't."""
    few = sample.take(sample.thinned(_SCREENING_VALUES // len(sample.signal)))
    codes = {at: few.codes(at) for at in columns}

    def guesses(levels: np.ndarray) -> np.ndarray:
        others = few.others(levels)
        return others.means(_PRIOR_UNITS[1] * others.unit_rows)

    singles = {at: guesses(codes[at]) for at in columns}
    strongest = sorted(sorted(columns, key=lambda at: -few.z_score(singles[at]))[:_MAX_PAIRED_COLUMNS])
    pairs = {}
    for pair in itertools.combinations(strongest, 2):
        if may_meet(*pair) and _may_tell(few, levels := _levels([codes[at] for at in pair])):
            pairs[pair] = guesses(levels)
    if not pairs:
        return []
    fit = _Stepwise(few)
    for at in strongest:
        fit.add(singles[at])
    pairs = {pair: fit.new_part(each) for pair, each in pairs.items()}
    is_thin_pair = functools.cache(functools.partial(is_thin, sample))

    def gains_enough(pair: tuple[int, int], gain: float) -> bool:
        return gain > _MIN_FILLED_PAIR_GAIN or (gain > _MIN_PAIR_GAIN and is_thin_pair(*pair))

    chosen: list[tuple[int, int]] = []
    while len(chosen) < _MAX_PAIRS:
        gains = {pair: fit.gain(each) for pair, each in pairs.items()}
        pairs = {pair: each for pair, each in pairs.items() if gains_enough(pair, gains[pair])}
        if not pairs:
            break
        chosen.append(max(pairs, key=gains.__getitem__))
        fit.add(pairs.pop(chosen[-1]))
        pairs = {pair: fit.new_part(each, only_last=True) for pair, each in pairs.items()}
    return chosen


def _may_tell(sample: Sample, levels: np.ndarray) -> bool:
    """A quick test, which most pairs fail: their levels are well filled, and their means explain little."""
    sizes = sample.count_owners(levels)
    if np.count_nonzero(sizes) <= MANY_LEVELS:
        return False
    if sizes[sizes >= _THIN_ROWS].sum() < (1 - _THIN_SHARE) * (sizes.sum() + np.count_nonzero(levels < 0)):
        return True
    weights = np.bincount(levels + 1, sample.weights)
    explained = (sums(levels + 1, sample.signal, len(weights)) ** 2 / (weights + 1)).sum()
    return bool(explained > _MIN_FILLED_PAIR_GAIN / 2 * _dot(sample.signal, sample.signal / sample.weights))


class _Stepwise:
    """Weighted least squares that grows by one predictor at a time, by Gram-Schmidt."""

    def __init__(self, sample: Sample) -> None:
        self._sample, self._rest, self._weights = sample, sample.signal, sample.weights
        self._basis: list[tuple[np.ndarray, np.ndarray]] = []  # unit vectors, plain and times the weights

    def new_part(self, guesses: np.ndarray, only_last: bool = False) -> np.ndarray:
        for unit, weighted in self._basis[-1:] if only_last else self._basis:
            guesses = guesses - _dot(guesses, weighted) * unit
        return guesses

    def gain(self, new_part: np.ndarray) -> float:
        """The share of the remaining variance that it explains; 0 if that may be chance."""
        length = _dot(new_part, new_part * self._weights)
        if length < 1e-9 or self._sample.z_score(new_part, self._rest) < MIN_Z:
            return 0.0
        return _dot(new_part, self._rest) ** 2 / length / _dot(self._rest, self._rest / self._weights)

    def add(self, guesses: np.ndarray) -> None:
        unit = self.new_part(guesses)
        if (length := _dot(unit, unit * self._weights)) >= 1e-9:
            unit = unit / np.sqrt(length)
            self._basis.append((unit, unit * self._weights))
            self._rest = self._rest - _dot(unit, self._rest) * self._basis[-1][1]


def _dot(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.einsum("ij,ij->", first, second))
