"""Target means and counts for the levels of a category, or of a pair of categories."""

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
    means_of_others,
    sums,
    tells,
    z_score,
)
from boostgate.data.feature import MANY_LEVELS
from boostgate.data.limits import MAX_CATEGORIES
from boostgate.data.schema import Schema

PAIR_BASE = MAX_CATEGORIES  # a pair's key is first code * this + second code

_PRIOR_ROWS = (1.0, 4.0, 16.0)
_THIN_ROWS = 32  # a tree judges a level of more rows well enough by itself
_THIN_SHARE = 0.15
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
        keys, values = self.keys, self.values
        return (
            len(self.columns) in (1, 2)
            and all(schema.features[at].is_categorical for at in self.columns)
            and (keys.ndim, values.ndim) == (1, 2)
            and len(keys) == len(values) > 0 < values.shape[1]
            and bool(keys[0] >= 0 and (keys[1:] > keys[:-1]).all() and np.isfinite(values).all())
            and keys[-1] < PAIR_BASE ** len(self.columns)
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


def _grouped(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rising keys, and each row's place among them. A row without a key gets a later place to itself."""
    import pandas as pd

    absent = keys < 0
    places, distinct = pd.factorize(keys, sort=True)
    if absent.any():
        distinct, places = distinct[1:], places - 1
        places[absent] = len(distinct) + np.arange(absent.sum())
    return distinct, places


def is_thin(sample: Sample, *columns: int) -> bool:
    """Whether a column, or a pair, has many levels, and many rows in levels that have few."""
    keys, groups = _grouped(_keys([sample.codes(at) for at in columns]))
    counts = np.bincount(groups)[: len(keys)]
    return len(keys) > MANY_LEVELS and bool(counts[counts < _THIN_ROWS].sum() > _THIN_SHARE * counts.sum())


def fit_table(sample: Sample, columns: tuple[int, ...]) -> tuple[LevelTable, np.ndarray] | None:
    """The table, and the sample's own values, which leave out each row's fold. None if it tells nothing."""
    keys, groups = _grouped(_keys([sample.codes(at) for at in columns]))
    signal, weights = sample.signal, sample.weights
    trials = {prior: means_of_others(groups, signal, weights, prior) for prior in _PRIOR_ROWS}
    prior = min(trials, key=lambda p: (trials[p] * (trials[p] * weights - 2 * signal)).sum())
    counts = np.bincount(groups)
    if z_score(trials[prior], signal) < MIN_Z and not tells(np.log(counts[groups]), signal):
        return None
    terms = np.vstack([weights, signal])
    totals = sums(groups, terms, len(counts))
    _, cells = _grouped(groups * N_FOLDS + sample.folds)
    outside = totals.take(groups, axis=1) - sums(cells, terms, len(cells)).take(cells, axis=1)
    values = np.vstack([counts, totals[1:] / (totals[0] + prior)])[:, : len(keys)]
    own = np.vstack([counts[groups] - 1, outside[1:] / (outside[0] + prior)])
    return LevelTable(columns, keys, np.array(values.T, np.float32, order="C")), own.T


def telling_pairs(
    sample: Sample, columns: list[int], may_meet: Callable[[int, int], bool]
) -> list[tuple[int, int]]:
    """Pairs whose means explain what those of single columns and of the pairs before them don't."""
    rows = sample.thinned(_SCREENING_VALUES // len(sample.signal))
    signal, weights = sample.signal[:, rows], sample.weights[rows]
    codes = {at: sample.codes(at)[rows] for at in columns}

    def guesses(*of: int) -> np.ndarray:
        keys, groups = _grouped(_keys([codes[at] for at in of]))
        if len(of) == 2 and len(keys) <= MANY_LEVELS:
            return np.zeros_like(signal)
        return means_of_others(groups, signal, weights, _PRIOR_ROWS[1])

    singles = {at: guesses(at) for at in columns}
    strongest = sorted(sorted(columns, key=lambda at: -z_score(singles[at], signal))[:_MAX_PAIRED_COLUMNS])
    fit = _Stepwise(signal, weights)
    for at in strongest:
        fit.add(singles[at])
    pairs = {pair: guesses(*pair) for pair in itertools.combinations(strongest, 2) if may_meet(*pair)}
    pairs = {pair: fit.new_part(each) for pair, each in pairs.items() if each.any()}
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


class _Stepwise:
    """Weighted least squares that grows by one predictor at a time, by Gram-Schmidt."""

    def __init__(self, signal: np.ndarray, weights: np.ndarray) -> None:
        self._rest, self._weights = signal, weights
        self._basis: list[tuple[np.ndarray, np.ndarray]] = []  # unit vectors, plain and times the weights

    def new_part(self, guesses: np.ndarray, only_last: bool = False) -> np.ndarray:
        for unit, weighted in self._basis[-1:] if only_last else self._basis:
            guesses = guesses - _dot(guesses, weighted) * unit
        return guesses

    def gain(self, new_part: np.ndarray) -> float:
        """The share of the remaining variance that it explains; 0 if that may be chance."""
        length = _dot(new_part, new_part * self._weights)
        if length < 1e-9 or z_score(new_part, self._rest) < MIN_Z:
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
