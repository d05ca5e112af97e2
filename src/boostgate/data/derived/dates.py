"""The parts of dates and times that recur, on the clock and calendar of the column's own zone."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from boostgate.data.derived.base import Derived
from boostgate.data.derived.operations import Operations, Steps, Value
from boostgate.data.derived.sample import MIN_Z, Sample, sums
from boostgate.data.feature import Feature, FeatureKind
from boostgate.data.schema import Schema
from boostgate.data.zones import NO_ZONE, offset_changes

DAY = 86_400

# The days after which each part recurs. Data that doesn't span them is served as well by the time itself.
_PERIODS = {"hour": 1, "weekday": 7, "day of month": 31, "month": 366}
_PRIOR_ROWS = 8  # the shrinkage of the means by which a part is tested; the outcome hardly depends on it
# The p-values at which months must repeat from year to year: if the rows speak for them too, and if not.
_SEASON_LEVELS = (0.05, 0.001)
_LEAST_REPEATS = 4  # months that have come round again; fewer can't tell


@dataclass(frozen=True, eq=False)
class OfLocalTime(Derived):
    """A feature of one column of times. It holds their zone's offsets, as `offset_changes` gives them."""

    array_types: ClassVar[dict[str, type]] = {"changes": np.float64, "offsets": np.float64}

    changes: np.ndarray = field(default_factory=lambda: np.zeros(0), kw_only=True)
    offsets: np.ndarray = field(default_factory=lambda: np.zeros(1), kw_only=True)

    def local_seconds(self, operations: Operations) -> Value:
        seconds = operations.number(self.columns[0])
        if not len(self.changes):
            return seconds + float(self.offsets[0])
        return seconds + operations.step(self._steps, seconds)

    def is_sound(self, schema: Schema) -> bool:
        changes, offsets = self.changes, self.offsets
        return (
            [schema.features[at].kind for at in self.columns] == [FeatureKind.TIME]
            and changes.ndim == 1
            and offsets.shape == (len(changes) + 1,)
            and bool(
                (np.diff(changes) > 0).all() and np.isfinite(changes).all() and np.isfinite(offsets).all()
            )
        )

    @cached_property
    def _steps(self) -> Steps:
        return Steps(self.changes, self.offsets)


@dataclass(frozen=True, eq=False)
class DatePart(OfLocalTime):
    """Hours and months have fractions, so that trees can split within one."""

    kind: ClassVar[str] = "date part"

    part: str

    @property
    def titles(self) -> tuple[str]:
        return (self.part,)

    @property
    def file_version(self) -> int:
        return 3 if self.offsets.any() else 2

    def compute(self, operations: Operations) -> list[Value]:
        return [part_of(self.local_seconds(operations), self.part)]

    def is_sound(self, schema: Schema) -> bool:
        return self.part in _PERIODS and super().is_sound(schema)


def part_of(seconds: Value, part: str) -> Value:
    if part == "hour":
        return seconds % DAY / 3600
    days = seconds // DAY
    if part == "weekday":
        return (days + 3) % 7  # 0 is Monday
    month, day = month_and_day(days)
    return day + 1 if part == "day of month" else month + day / 31


def month_and_day(days: Value) -> tuple[Value, Value]:
    """From days since 1970: the month from 1, and the day of the month from 0.

    It is Howard Hinnant's civil_from_days. The calendar repeats after 400 years, and a year that starts on
    the 1st of March has its leap day last.
    """
    in_era = (days + 719_468) % 146_097
    year = (in_era - in_era // 1460 + in_era // 36_524 - in_era // 146_096) // 365
    in_year = in_era - (year * 365 + year // 4 - year // 100)
    month = (in_year * 5 + 2) // 153
    return (month + 2) % 12 + 1, in_year - (month * 153 + 2) // 5


def zone_table(feature: Feature) -> dict[str, Any]:
    """The fields of an `OfLocalTime` for this column."""
    changes, offsets = offset_changes(feature.zone or NO_ZONE)
    return {"changes": changes, "offsets": offsets}


def dated_rows(sample: Sample, column: int) -> tuple[Sample, np.ndarray]:
    """The rows that have a time, and what their clocks showed, in seconds since 1970."""
    seconds = sample.matrix.values[:, column].astype(np.float64)
    rows = np.flatnonzero(np.isfinite(seconds))
    steps = Steps(*zone_table(sample.schema.features[column]).values())
    return sample.take(rows), seconds[rows] + steps.of_values(seconds[rows])


def telling_parts(sample: Sample, rest: Sample, column: int) -> list[DatePart]:
    """Those that the target depends on. The hour and the weekday may do so only together.

    The other columns' effects are gone from `sample`, and from `rest` also the slow changes over time.
    """
    rest, seconds = dated_rows(rest, column)
    span = np.ptp(seconds) / DAY if len(seconds) else 0
    values = {part: part_of(seconds, part) for part, days in _PERIODS.items() if span > days}
    steps = {part: each.astype(np.int64) for part, each in values.items() if np.ptp(each)}

    def tells(groups: np.ndarray) -> bool:
        return rest.z_score(rest.others(groups).means(_PRIOR_ROWS)) > MIN_Z

    kept = {part for part, groups in steps.items() if tells(groups)}
    chance = _chance_of_seasons(*dated_rows(sample, column)) if "month" in steps else None
    if chance is not None:
        kept = kept - {"month"} | ({"month"} if chance < _SEASON_LEVELS["month" not in kept] else set())
    daily = {"hour", "weekday"}
    if daily <= steps.keys() and (daily & kept or tells(24 * steps["weekday"] + steps["hour"])):
        kept |= daily
    zone = zone_table(sample.schema.features[column])
    return [DatePart((column,), part, **zone) for part in _PERIODS if part in kept]


def _chance_of_seasons(sample: Sample, seconds: np.ndarray) -> float | None:
    """The p-value of the F-test that months are alike, beside a trend. None if too few months recur.

    Each month of each year is one observation. By its many rows, any slow drift would pass for a season.
    """
    from scipy.special import fdtrc

    days = seconds // DAY
    month, day = month_and_day(days)
    starts, firsts, places = np.unique(days - day, return_index=True, return_inverse=True)
    totals = np.bincount(places, sample.weights)
    roots = np.sqrt(np.minimum(totals, np.median(totals)))[:, None]
    means = (sums(places, sample.signal, len(starts)) / totals).T * roots
    by_month = month[firsts, None] == np.unique(month[firsts])
    n_months, n_spare = by_month.shape[1], len(starts) - by_month.shape[1] - 1
    if n_spare < _LEAST_REPEATS or n_months < 2:
        return None

    def left_by(levels: np.ndarray) -> float:
        design = np.column_stack([levels, (starts - starts.mean()) / np.ptp(starts)]) * roots
        return float(((means - design @ np.linalg.lstsq(design, means, rcond=None)[0]) ** 2).sum()) + 1e-300

    ratio = (left_by(np.ones(len(starts))) / left_by(by_month) - 1) * n_spare / (n_months - 1)
    return float(fdtrc((n_months - 1) * means.shape[1], n_spare * means.shape[1], max(ratio, 0)))
