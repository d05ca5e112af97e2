"""The parts of dates and times that recur. They are in UTC, as times are."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from boostgate.data.derived.base import Derived
from boostgate.data.derived.operations import Operations, Value
from boostgate.data.derived.sample import MIN_Z, Sample, means_of_others, z_score
from boostgate.data.feature import FeatureKind
from boostgate.data.schema import Schema

_DAY = 86_400
# The days after which each part recurs. Data that doesn't span them is served as well by the time itself.
_PERIODS = {"hour": 1, "weekday": 7, "day of month": 31, "month": 366}
_PRIOR_ROWS = 8


@dataclass(frozen=True, eq=False)
class DatePart(Derived):
    kind: ClassVar[str] = "date part"

    part: str

    @property
    def titles(self) -> tuple[str]:
        return (self.part,)

    def compute(self, operations: Operations) -> list[Value]:
        return [self.of_seconds(operations.number(self.columns[0]))]

    def is_sound(self, schema: Schema) -> bool:
        return self.part in _PERIODS and [schema.features[at].kind for at in self.columns] == [
            FeatureKind.TIME
        ]

    def of_seconds(self, seconds: Any) -> Any:
        """Only arithmetic, to serve floats, arrays and ONNX alike. Hours and months have fractions."""
        if self.part == "hour":
            return seconds % _DAY / 3600
        days = seconds // _DAY
        if self.part == "weekday":
            return (days + 3) % 7  # 0 is Monday
        # Howard Hinnant's civil_from_days: the calendar repeats after 400 years, each from the 1st of March.
        in_era = (days + 719_468) % 146_097
        year = (in_era - in_era // 1460 + in_era // 36_524 - in_era // 146_096) // 365
        in_year = in_era - (year * 365 + year // 4 - year // 100)
        month = (in_year * 5 + 2) // 153
        day = in_year - (month * 153 + 2) // 5
        return day + 1 if self.part == "day of month" else (month + 2) % 12 + 1 + day / 31


def telling_parts(sample: Sample, column: int) -> list[DatePart]:
    """Those that the target depends on. The hour and the weekday may do so only together."""
    seconds = sample.matrix.values[:, column].astype(np.float64)
    rows = np.flatnonzero(np.isfinite(seconds))
    seconds, signal, weights = seconds[rows], sample.signal[:, rows], sample.weights[rows]
    span = np.ptp(seconds) / _DAY if len(rows) else 0
    values = {p: DatePart((column,), p).of_seconds(seconds) for p, days in _PERIODS.items() if span > days}
    steps = {part: each.astype(np.int64) for part, each in values.items() if np.ptp(each)}

    def tells(groups: np.ndarray) -> bool:
        return z_score(means_of_others(groups, signal, weights, _PRIOR_ROWS), signal) > MIN_Z

    kept = {part for part, groups in steps.items() if tells(groups)}
    daily = {"hour", "weekday"}
    if daily <= steps.keys() and (daily & kept or tells(24 * steps["weekday"] + steps["hour"])):
        kept |= daily
    return [DatePart((column,), part) for part in _PERIODS if part in kept]
