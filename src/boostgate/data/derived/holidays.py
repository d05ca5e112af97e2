"""Dates of the year on which the target is unusual, year after year. They are found, not taken from a list.

One day in 366 moves neither its month's mean nor that of its day of the month, so those parts miss it. Here
each day is compared with the days around it and with its weekday. The differences are replaced by normal
scores of their ranks, so that one wild day can't make a holiday, whatever the target's distribution. A date's
scores are summed over the years, and the Benjamini-Hochberg rule picks the dates that stand out.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from boostgate.data.derived.dates import DAY, OfLocalTime, dated_rows, month_and_day, zone_table
from boostgate.data.derived.operations import Operations, Table, Value
from boostgate.data.derived.sample import Sample, sums
from boostgate.data.schema import Schema

_DAYS_OF_A_MONTH = 31
_N_KEYS = 13 * _DAYS_OF_A_MONTH
_NEIGHBOURS = 10  # days on each side; their median survives a week of closure
_FALSE_DISCOVERY_RATE = 0.03


@dataclass(frozen=True, eq=False)
class Holidays(OfLocalTime):
    """How far the target lay from the usual on each listed date, and 0 on all others."""

    kind: ClassVar[str] = "holidays"
    array_types: ClassVar[dict[str, type]] = OfLocalTime.array_types | {
        "keys": np.int64,
        "values": np.float32,
    }
    file_version = 3

    keys: np.ndarray  # rising; see `_keys_of`
    values: np.ndarray  # (keys, outputs)

    @property
    def titles(self) -> list[str]:
        return ["holiday effect"] * self.values.shape[1]

    @cached_property
    def table(self) -> Table:
        return Table(self.keys, self.values)

    def compute(self, operations: Operations) -> list[Value]:
        return operations.look_up(self.table, _keys_of(self.local_seconds(operations) // DAY))

    def is_sound(self, schema: Schema) -> bool:
        return super().is_sound(schema) and self.table.is_sound(_N_KEYS)


def _keys_of(days: Value) -> Value:
    month, day = month_and_day(days)
    return month * _DAYS_OF_A_MONTH + day


def find_holidays(sample: Sample, column: int) -> Holidays | None:
    from scipy.special import ndtr

    sample, seconds = dated_rows(sample, column)
    days, places = np.unique(seconds // DAY, return_inverse=True)
    keys = _keys_of(days).astype(np.int64)
    n_years = np.bincount(keys, minlength=_N_KEYS)
    tested = np.flatnonzero(n_years > 1)
    if not len(tested) or len(days) <= 2 * _NEIGHBOURS:
        return None
    weights = np.bincount(places, sample.weights)
    excess = _beyond_the_usual(sums(places, sample.signal, len(days)) / weights, days)
    # A day of few rows is often extreme by chance.
    scores = _normal_scores(excess * np.sqrt(np.minimum(weights, np.median(weights))))
    z_scores = np.abs(sums(keys, scores, _N_KEYS)[:, tested]).max(axis=0) / np.sqrt(n_years[tested])
    found = tested[_discoveries(2 * len(scores) * ndtr(-z_scores))]
    if not len(found):
        return None
    effects = sums(keys, excess, _N_KEYS)[:, found] / n_years[found]
    zone = zone_table(sample.schema.features[column])
    return Holidays((column,), found, np.array(effects.T, np.float32, order="C"), **zone)


def _beyond_the_usual(means: np.ndarray, days: np.ndarray) -> np.ndarray:
    """Daily means (outputs, days), less the median of their weekday and that of the days around."""
    from scipy.ndimage import median_filter

    def less_neighbours(values: np.ndarray) -> np.ndarray:
        return values - median_filter(values, (1, 2 * _NEIGHBOURS + 1), mode="reflect")

    rough, without_weekdays = less_neighbours(means), means.copy()
    for weekday in np.unique(days % 7):
        own = days % 7 == weekday
        without_weekdays[:, own] -= np.median(rough[:, own], axis=1, keepdims=True)
    return less_neighbours(without_weekdays)


def _normal_scores(values: np.ndarray) -> np.ndarray:
    """Along each row, the normal quantile of each value's rank. Ties share their mean rank."""
    from scipy.special import ndtri

    ranks = [
        np.searchsorted(ordered, row, "left") + np.searchsorted(ordered, row, "right")
        for row, ordered in zip(values, np.sort(values, axis=1), strict=True)
    ]
    return ndtri(np.array(ranks) / (2 * values.shape[1]))


def _discoveries(p_values: np.ndarray) -> np.ndarray:
    """A mask, by the Benjamini-Hochberg rule."""
    ordered = np.sort(p_values)
    passing = ordered[ordered <= _FALSE_DISCOVERY_RATE * np.arange(1, len(ordered) + 1) / len(ordered)]
    return p_values <= passing.max(initial=-1)
