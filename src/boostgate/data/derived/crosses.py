"""Differences, sums, ratios and products of two numbers.

A tree splits on one column at a time, so it needs a staircase of splits to follow a price per square metre,
and the rows to pay for each step. Given the ratio, it needs one. Every cross of the strongest columns is cut
into steps on a few thousand rows, and two greedy searches pick from them. One takes those that explain what
all the columns, each on its own, leave unexplained. The other takes those that beat both of their columns.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from boostgate.data.derived.base import Derived
from boostgate.data.derived.operations import Operations, Value
from boostgate.data.derived.sample import Sample, sums
from boostgate.data.feature import FeatureKind
from boostgate.data.schema import Schema

_OPERATORS = ("difference", "sum", "ratio", "product")
_MOST_COLUMNS = 16  # these make 480 crosses
_MOST_OF_A_SEARCH = 6  # each cross costs as much time as a column, in every round
_N_STEPS = 16
_VALUES_FOR_CUTS = 256
_PRIOR_ROWS = 2
_DEVIATIONS = 4  # the best of hundreds of useless crosses lies so far above their mean
_ROUGH_FIT = 0.7  # of a chosen cross's effect is taken out, so that a near relative may still follow it


@dataclass(frozen=True, eq=False)
class Cross(Derived):
    """Missing if either number is, and for a ratio to 0."""

    kind: ClassVar[str] = "cross"
    file_version = 3

    operator: str

    @property
    def titles(self) -> tuple[str]:
        return (self.operator,)

    def compute(self, operations: Operations) -> list[Value]:
        first, second = map(operations.number, self.columns)
        match self.operator:
            case "difference":
                return [first - second]
            case "sum":
                return [first + second]
            case "product":
                return [first * second]
        return [operations.divide(first, second)]

    def is_sound(self, schema: Schema) -> bool:
        kinds = [schema.features[at].kind for at in self.columns]
        is_pair = len(set(self.columns)) == len(kinds) == 2
        return is_pair and self.operator in _OPERATORS and FeatureKind.CATEGORY not in kinds


def strengths(sample: Sample, columns: Sequence[int]) -> dict[int, float]:
    """What each explains on its own, over the most that chance would."""
    steps = _in_steps(sample.matrix.values[:, columns].T)
    chance = _by_chance(sample.signal, sample.weights, 2)
    return {
        at: _fit(own, sample.signal, sample.weights)[1] / chance
        for at, own in zip(columns, steps, strict=True)
    }


def _by_chance(signal: np.ndarray, weights: np.ndarray, n_deviations: float) -> float:
    """Of a useless column, the explained sum of squares is about chi-squared."""
    degrees = _N_STEPS * len(signal)
    return (degrees + n_deviations * math.sqrt(2 * degrees)) * float(
        np.mean(signal * signal / weights)
    ) + 1e-300


def telling_crosses(
    sample: Sample, rest: Sample, columns: Sequence[int], may_meet: np.ndarray
) -> list[Cross]:
    """`rest` is the sample less each column's own effect. The strongest `columns` come first."""
    features, columns = sample.schema.features, sorted(columns[:_MOST_COLUMNS])
    candidates = [
        Cross(pair, operator)
        for pair in itertools.combinations(columns, 2)
        if may_meet[pair] and features[pair[0]].kind is features[pair[1]].kind
        for operator in (_OPERATORS[:1] if features[pair[0]].kind is FeatureKind.TIME else _OPERATORS)
    ]
    if not candidates:
        return []
    steps = _in_steps(np.array([each.of_rows(sample.matrix, sample.schema)[0] for each in candidates]))
    own_steps = dict(zip(columns, _in_steps(sample.matrix.values[:, columns].T), strict=True))

    def beyond_chance(signal: np.ndarray) -> np.ndarray:
        return np.array(_by_chance(signal, sample.weights, _DEVIATIONS))

    def beyond_columns(signal: np.ndarray) -> np.ndarray:
        alone = {at: _fit(own, signal, sample.weights)[1] for at, own in own_steps.items()}
        return np.maximum(
            [max(map(alone.__getitem__, each.columns)) for each in candidates], beyond_chance(signal)
        )

    chosen = _greedy(steps, rest, beyond_chance, 1.0) + _greedy(steps, sample, beyond_columns, _ROUGH_FIT)
    return [candidates[at] for at in sorted(set(chosen))]


def _greedy(
    steps: np.ndarray, sample: Sample, needed: Callable[[np.ndarray], np.ndarray], share: float
) -> list[int]:
    """The candidates that explain most beyond what is `needed`, each once those before it are taken out."""
    signal, chosen = sample.signal, list[int]()
    alive = np.arange(len(steps))
    while len(chosen) < _MOST_OF_A_SEARCH and len(alive):
        explained = np.array([_fit(steps[at], signal, sample.weights)[1] for at in alive])
        gains = explained - np.broadcast_to(needed(signal), len(steps))[alive]
        if gains.max() <= 0:
            break
        chosen.append(int(alive[gains.argmax()]))
        means = _fit(steps[chosen[-1]], signal, sample.weights)[0]
        signal = signal - share * means.take(steps[chosen[-1]], axis=1) * sample.weights
        alive = alive[(gains > 0) & (alive != chosen[-1])]
    return chosen


def _in_steps(values: np.ndarray) -> np.ndarray:
    """Each row of `values` cut into equally filled ranges, numbered from 0. NaN gets one of its own."""
    some = np.sort(values[:, :: 1 + values.shape[1] // _VALUES_FOR_CUTS], axis=1)
    steps = np.zeros(values.shape, np.uint8)
    for cut in some[:, some.shape[1] * np.arange(1, _N_STEPS) // _N_STEPS].T:
        steps += values > cut[:, None]
    steps[np.isnan(values)] = _N_STEPS
    return steps


def _fit(steps: np.ndarray, signal: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean signal of each step, and the sum of squares that those explain."""
    steps = steps.astype(np.intp, copy=False)
    totals = np.bincount(steps, weights)
    means = sums(steps, signal, len(totals)) / (totals + _PRIOR_ROWS)
    return means, float((means * means * totals).sum())
