"""One feature: its name, its kind, and how its values become floats."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

from boostgate.data.columns import Column, Levels, Mapped, Numbers, as_numbers
from boostgate.data.limits import MAX_CATEGORIES
from boostgate.data.messages import listed, shown, warn
from boostgate.data.values import (
    MISSING_MARKERS,
    Lookup,
    Plain,
    as_number,
    as_time,
    gist,
    is_number,
    plain,
    sorted_values,
)
from boostgate.data.zones import check_zones, has_zone
from boostgate.errors import DataError, ParameterError

MANY_LEVELS = 32

_MAX_NEAR_MISSES = 1000


class FeatureKind(StrEnum):
    NUMBER = "number"
    TIME = "time"  # a number too: seconds since 1970, in UTC
    CATEGORY = "category"


@dataclass(frozen=True)
class Feature:
    """A category's code is its position in `categories`, which data gives sorted, or in their `order`."""

    name: str
    kind: FeatureKind = FeatureKind.NUMBER
    categories: tuple[Plain, ...] = ()
    # Of an ordered category: all its declared values, from the lowest.
    order: tuple[Plain, ...] = field(default=(), kw_only=True)
    # "boolean", "nullable" (booleans with gaps), "zoned" times, or categories "converted" from such objects
    # as intervals and dates; "string" for text none of whose categories is kept. Only a typed signature and
    # the exports need to know.
    form: str = field(default="", kw_only=True, compare=False)
    # Of times: their zone's name or offset, or "" for none. None: it wasn't recorded, and all count as UTC.
    zone: str | None = field(default=None, kw_only=True)
    # Whether training had further categories, which were too rare to keep.
    has_rare: bool = field(default=False, kw_only=True)
    # Whether it is free text, of which a model keeps no categories. None: a fit tells that from the values.
    is_text: bool | None = field(default=None, compare=False)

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
            form = column.form
            if column.values.dtype == bool:
                form = "nullable" if column.absent().any() else "boolean"
            kind = FeatureKind.TIME if column.is_time else FeatureKind.NUMBER
            return cls(name, kind, form=form, zone=column.zone)
        used = column.used()
        values = list(map(plain, used))
        is_converted = any(
            value is not None and value != level for value, level in zip(values, used, strict=True)
        )
        order = dict.fromkeys(value for value in map(plain, column.order) if value is not None)
        feature = cls(name, FeatureKind.CATEGORY, order=tuple(order), form="converted" * is_converted)
        return feature.with_categories(value for value in values if value is not None)

    def with_categories(self, values: Iterable[Plain]) -> Feature:
        categories = sorted_values(values)
        if self.order and (used := set(categories)).issubset(self.order):
            return replace(self, categories=tuple(value for value in self.order if value in used))
        return replace(self, categories=categories, order=())

    def keeping(self, categories: Sequence[Plain]) -> Feature:
        """With only these of its categories, and no trace of the others but their type."""
        kept, dropped = set(categories), set(self.categories).difference(categories)
        # A short declared order is a scale, which a warm start may fill. A long one is a list of values.
        is_scale = bool(kept) and len(self.order) <= MANY_LEVELS
        order = tuple(value for value in self.order if value in kept or (is_scale and value not in dropped))
        form = self.form
        if self.holds_strings and not self.is_text and not any(isinstance(value, str) for value in kept):
            form = "string"
        elif dropped and not kept and all(isinstance(value, bool) for value in dropped):
            form = "boolean"
        return replace(self, categories=tuple(categories), order=order, form=form)

    @property
    def is_ordered(self) -> bool:
        """Whether its codes rise with a declared order. Those that a warm start adds may not."""
        used = set(self.categories)
        return bool(self.order) and self.categories == tuple(value for value in self.order if value in used)

    @property
    def is_categorical(self) -> bool:
        return self.kind is FeatureKind.CATEGORY

    @property
    def holds_strings(self) -> bool:
        return (
            bool(self.is_text)
            or self.form == "string"
            or any(isinstance(category, str) for category in self.categories)
        )

    @property
    def keeps_unseen(self) -> bool:
        """Whether encoded rows carry the values that are not among its categories, for derived features."""
        return self.has_rare or not 0 < len(self.categories) <= MANY_LEVELS

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.categories)

    def encode(self, column: Column) -> Numbers | Mapped:
        if self.is_categorical:
            levels = column.trimmed() if isinstance(column, Levels) else column.as_levels()
            values = list(map(plain, levels.levels))
            codes, unseen = list(map(self.lookup.exact.get, values)), None
            if self.categories and None in codes:
                codes = list(map(self.lookup.find, values))
                self._warn_of_unseen(levels, codes)
            if self.keeps_unseen and None in codes:
                unseen = _unseen(levels.codes, values, codes)
            return Mapped(levels.codes, np.array([*codes, None], np.float32), unseen)
        is_time = self.kind is FeatureKind.TIME
        if isinstance(column, Levels):
            times = as_numbers(column, is_time)
            if is_time and self.zone is not None:
                for is_zoned in {has_zone(level) for level in column.used() if not _is_gap(level)}:
                    check_zones(self.zone, is_zoned)
            return times
        if column.is_time != is_time and not column.absent().all():
            have, want = ("numbers", "dates") if is_time else ("dates", "numbers")
            raise DataError(f"it holds {have}, but held {want} in training. Convert it to {want}.")
        if column.zone is not None and column.zone != self.zone and not column.absent().all():
            check_zones(self.zone, bool(column.zone))
        return column

    def decode(self, codes: np.ndarray, unseen: Levels | None) -> Levels:
        """A categorical column's values again."""
        places = np.fmax(codes, -1).astype(np.intp)
        if unseen is None:
            return Levels(places, self.categories, self.order)
        places = np.where((places < 0) & (unseen.codes >= 0), len(self.categories) + unseen.codes, places)
        return Levels(places, [*self.categories, *unseen.levels])

    def _warn_of_unseen(self, column: Levels, codes: list[int | None]) -> None:
        """A few new categories are usual. Another spelling of a known one, or a column of them, is not."""
        counts = np.bincount(column.codes[column.codes >= 0], minlength=len(codes))
        unseen = [at for at, code in enumerate(codes) if code is None and counts[at]]
        unseen = [at for at in unseen if not _is_gap(column.levels[at])]
        if any(self._warn_of_near_miss(column.levels[at]) for at in unseen[:_MAX_NEAR_MISSES]):
            return
        if not self.has_rare and counts[unseen].sum() > counts[[code is not None for code in codes]].sum():
            example = column.levels[max(unseen, key=counts.__getitem__)]
            warn(
                f"Column {shown(self.name)} has mostly categories that training never saw, such as "
                f"{shown(example)}, and they count as missing or as rare. {self._known}"
            )

    def _warn_of_near_miss(self, value: Any) -> bool:
        known = self._gists.get(gist(value)) if isinstance(value, str) else None
        if known:
            warn(
                f"Column {shown(self.name)} has {shown(value)}, which training never saw, so it counts as "
                f"missing. If it means {shown(known)}, spell it so."
            )
        return bool(known)

    @cached_property
    def _known(self) -> str:
        first = [shown(value) for value in self.categories[:3]]
        return f"Training had {listed(first, 3, len(self.categories))}."

    @cached_property
    def _gists(self) -> dict[str, str]:
        few = len(self.categories) <= 10 * _MAX_NEAR_MISSES
        return {gist(text): text for text in self.categories if isinstance(text, str)} if few else {}

    def encode_value(self, value: Any) -> float:
        if self.is_categorical:
            code = self.lookup.find(plain(value)) if self.categories else None
            is_new = code is None and bool(self.categories) and not _is_gap(value)
            if is_new and not self._warn_of_near_miss(value) and not self.has_rare:
                # Without the value, so that a server is warned once and not for every new one.
                warn(f"Column {shown(self.name)} has a new category, which counts as missing. {self._known}")
            return math.nan if code is None else code
        is_time = self.kind is FeatureKind.TIME
        number = as_time(value) if is_time and not is_number(value) else as_number(value)
        if number is None:
            raise DataError(f"{shown(value)} is not {'an ISO date' if is_time else 'a number'}.")
        if is_time and not is_number(value) and not math.isnan(number):
            check_zones(self.zone, has_zone(value))
        return number


def _is_gap(value: Any) -> bool:
    return value.strip().lower() in MISSING_MARKERS if isinstance(value, str) else plain(value) is None


def _unseen(rows: np.ndarray, values: list[Plain | None], codes: Sequence[int | None]) -> Levels | None:
    new = [at for at, code in enumerate(codes) if code is None and values[at] is not None]
    if not new:
        return None
    places = np.full(len(codes) + 1, -1)
    places[new] = np.arange(len(new))
    return Levels(places[rows], [str(values[at]) for at in new])


def text_marks(
    names: Sequence[str], text: Collection[int] | None, categorical: Collection[int]
) -> dict[str, bool]:
    """`is_text` of the columns that the user has spoken for. Who lists the text has listed all of it."""
    if both := set(text or ()) & set(categorical):
        raise ParameterError(
            f"Column {shown(names[min(both)])} is named both as text and as categorical. Choose one."
        )
    return {names[at]: at in (text or ()) for at in (categorical if text is None else range(len(names)))}
