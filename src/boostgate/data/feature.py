"""One feature: its name, its kind, and how its values become floats."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

from boostgate.data.columns import Column, Levels, Mapped, Numbers, as_numbers
from boostgate.data.limits import MAX_CATEGORIES
from boostgate.data.messages import shown, warn
from boostgate.data.values import Lookup, Plain, as_number, as_time, gist, is_number, plain, sorted_values
from boostgate.errors import DataError

_MAX_NEAR_MISSES = 1000


class FeatureKind(StrEnum):
    NUMBER = "number"
    TIME = "time"  # a number too: seconds since 1970, in UTC
    CATEGORY = "category"


@dataclass(frozen=True)
class Feature:
    """A category's code is its position in `categories`, which are sorted when they come from data."""

    name: str
    kind: FeatureKind = FeatureKind.NUMBER
    categories: tuple[Plain, ...] = ()

    def __post_init__(self) -> None:
        if type(self.kind) is not FeatureKind:
            object.__setattr__(self, "kind", FeatureKind(self.kind))
        if type(self.categories) is not tuple:
            object.__setattr__(self, "categories", tuple(self.categories))
        if len(self.categories) > MAX_CATEGORIES:
            raise DataError(
                f"{shown(self.name)} has {len(self.categories):,} categories, and the limit is "
                f"{MAX_CATEGORIES:,}. Leave it out if it is an id, or group its rare values."
            )

    @classmethod
    def of(cls, name: str, column: Column) -> Feature:
        """The feature that a column of training data makes."""
        if isinstance(column, Numbers):
            return cls(name, FeatureKind.TIME if column.is_time else FeatureKind.NUMBER)
        values = (value for value in map(plain, column.used()) if value is not None)
        return cls(name, FeatureKind.CATEGORY, sorted_values(values))

    @property
    def is_categorical(self) -> bool:
        return self.kind is FeatureKind.CATEGORY

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.categories)

    def encode(self, column: Column) -> Numbers | Mapped:
        if self.is_categorical:
            levels = column.trimmed() if isinstance(column, Levels) else column.as_levels()
            codes = [self.lookup.find(plain(level)) for level in levels.levels]
            if None in codes:
                self._warn_of_near_miss(levels, codes)
            return Mapped(levels.codes, np.array([*codes, None], np.float32))
        is_time = self.kind is FeatureKind.TIME
        if isinstance(column, Levels):
            return as_numbers(column, is_time)
        if column.is_time != is_time and not column.absent().all():
            have, want = ("numbers", "dates") if is_time else ("dates", "numbers")
            raise DataError(f"it holds {have}, but held {want} in training. Convert it to {want}.")
        return column

    def _warn_of_near_miss(self, column: Levels, codes: list[int | None]) -> None:
        unseen = [at for at, code in enumerate(codes) if code is None and isinstance(column.levels[at], str)]
        for at in unseen[:_MAX_NEAR_MISSES]:
            if (known := self._gists.get(gist(column.levels[at]))) and (column.codes == at).any():
                warn(
                    f"Column {shown(self.name)} has {shown(column.levels[at])}, which training never saw, so "
                    f"it counts as missing. If it means {shown(known)}, spell it so."
                )
                return

    @cached_property
    def _gists(self) -> dict[str, str]:
        few = len(self.categories) <= 10 * _MAX_NEAR_MISSES
        return {gist(text): text for text in self.categories if isinstance(text, str)} if few else {}

    def encode_value(self, value: Any) -> float:
        if self.is_categorical:
            code = self.lookup.find(plain(value))
            return math.nan if code is None else code
        is_time = self.kind is FeatureKind.TIME
        number = as_time(value) if is_time and not is_number(value) else as_number(value)
        if number is None:
            raise DataError(f"{shown(value)} is not {'an ISO date' if is_time else 'a number'}.")
        return number
