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
from boostgate.data.messages import shown, warn
from boostgate.data.values import (
    MISSING_MARKERS,
    Lookup,
    Plain,
    as_number,
    as_time,
    gist,
    is_number,
    parse_number,
    plain,
    sorted_values,
)
from boostgate.data.zones import check_zones, has_zone
from boostgate.errors import DataError, ParameterError

MANY_LEVELS = 32  # a column with more may be text, or have levels that derived features sum up

_MAX_NEAR_MISSES = 1000  # of new values, each of which costs a look-up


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
    # Whether a text finds its category in another case or with other spaces. Not in older or imported models.
    folds: bool = field(default=False, kw_only=True, compare=False)
    # The other ways in which training spelt its categories, for exports that can only look texts up.
    spellings: tuple[str, ...] = field(default=(), kw_only=True, compare=False)
    # Whether it is free text, of which a model keeps no categories. None: a fit tells that from the values.
    is_text: bool | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if type(self.kind) is not FeatureKind:
            object.__setattr__(self, "kind", FeatureKind(self.kind))
        if type(self.categories) is not tuple:
            object.__setattr__(self, "categories", tuple(self.categories))
        if self.spellings:  # none outlives its category
            kept = {gist(text) for text in self.categories if isinstance(text, str)}
            object.__setattr__(
                self, "spellings", tuple(text for text in self.spellings if gist(text) in kept)
            )
        if len(self.categories) > MAX_CATEGORIES:
            raise DataError(
                f"{shown(self.name)} has {len(self.categories):,} categories, and the limit is "
                f"{MAX_CATEGORIES:,}. Leave it out if it is an id, or group its rare values."
            )

    @classmethod
    def counted(cls, name: str, column: Column) -> tuple[Feature, dict[Plain, int]]:
        """The feature that a column's type makes, as yet without categories, and the rows of each value."""
        if isinstance(column, Numbers):
            form = column.form
            if column.values.dtype == bool:
                form = "nullable" if column.absent().any() else "boolean"
            kind = FeatureKind.TIME if column.is_time else FeatureKind.NUMBER
            return cls(name, kind, form=form, zone=column.zone), {}
        counts: dict[Plain, int] = {}
        is_converted, n_rows = False, column.counts()
        for at, count in zip(np.flatnonzero(n_rows).tolist(), n_rows[n_rows > 0].tolist(), strict=True):
            level = column.levels[at]
            value = plain(level)
            if value is not None:
                counts[value] = counts.get(value, 0) + count
                is_converted = is_converted or bool(value != level)
        order = tuple(dict.fromkeys(value for value in map(plain, column.order) if value is not None))
        return cls(
            name, FeatureKind.CATEGORY, order=order, form="converted" * is_converted, folds=True
        ), counts

    @classmethod
    def of(cls, name: str, column: Column) -> Feature:
        """The feature that a column's type makes, with each of its values as a category."""
        feature, counts = cls.counted(name, column)
        return feature.with_categories(counts)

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
        return Lookup(self.categories, self.folds)

    def encode(self, column: Column) -> Numbers | Mapped:
        if self.is_categorical:
            levels = column.trimmed() if isinstance(column, Levels) else column.as_levels()
            values = list(map(plain, levels.levels))
            codes, unseen = list(map(self.lookup.exact.get, values)), None
            if self.categories and None in codes:
                # Other spellings are slow to look for, and a part of a frame has levels that no row holds.
                for at in np.flatnonzero(levels.counts()).tolist():
                    if codes[at] is None:
                        codes[at] = self.lookup.find(values[at])
                self._check_unseen(levels, codes)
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

    def value_of(self, text: str) -> Plain:
        """A matrix holds a value that has no code as text, even in a column of numbers. This undoes that."""
        number = None if self.holds_strings else parse_number(text)
        return text if number is None else number

    def _check_unseen(self, column: Levels, codes: list[int | None]) -> None:
        """A few new categories are usual. Another spelling of a known one, or a column of them, is not."""
        counts = column.counts()
        unseen = [at for at, code in enumerate(codes) if code is None and counts[at]]
        unseen = [at for at in unseen if not _is_gap(column.levels[at])]
        n_known = counts[[code is not None for code in codes]].sum()
        if unseen and not n_known and all(is_number(column.levels[at]) for at in unseen):
            self._refuse_codes()
        if any(self._warn_of_near_miss(column.levels[at]) for at in unseen[:_MAX_NEAR_MISSES]):
            return
        if not self.has_rare and counts[unseen].sum() > n_known:
            warn(
                f"Column {shown(self.name)} has mostly categories that training never saw, and they count "
                "as missing or as rare."
            )

    def _refuse_codes(self) -> None:
        """Numbers in place of words are codes of the categories, and no new ones."""
        are_words = all(isinstance(known, str) and parse_number(known) is None for known in self.categories)
        if self.folds and are_words and not self.has_rare:
            raise DataError("it holds numbers, but held text in training. Give its values, not their codes.")

    def _warn_of_near_miss(self, value: Any) -> bool:
        is_near = isinstance(value, str) and gist(value) in self._gists
        if is_near:
            warn(
                f"Column {shown(self.name)} has a category that counts as new, as it differs from those of "
                "training in case or spacing. If it is one of them, spell it as in training."
            )
        return is_near

    @cached_property
    def _gists(self) -> set[str]:
        few = len(self.categories) <= 10 * _MAX_NEAR_MISSES
        return {gist(text) for text in self.categories if isinstance(text, str)} if few else set()

    def encode_value(self, value: Any) -> float:
        if self.is_categorical:
            code = self.lookup.find(plain(value)) if self.categories else None
            is_new = code is None and bool(self.categories) and not _is_gap(value)
            if is_new and not self._warn_of_near_miss(value) and not self.has_rare:
                # Without the value, so that a server is warned once and not for every new one.
                warn(f"Column {shown(self.name)} has a new category, which counts as missing.")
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
