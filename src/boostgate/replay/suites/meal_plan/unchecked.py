"""Constraints that the gate can't check. Each rules out a PASS until the criteria file names it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.columns import is_list
from boostgate.data.messages import listed
from boostgate.replay.columns import FieldPath, decoded, flattened
from boostgate.replay.config import Config
from boostgate.replay.privacy import COMMON, sensitive
from boostgate.replay.report.wording import plural
from boostgate.replay.suites.meal_plan.catalogue import Catalogue, NameLists
from boostgate.replay.suites.meal_plan.rows import MealRows
from boostgate.replay.suites.meal_plan.typed import avoided_in, means_none
from boostgate.replay.suites.meal_plan.words import phrase_of

# Every field of `constraints` is one. Elsewhere in the input, only its name can tell.
_CONSTRAINT = re.compile(
    r"constraint|allerg|intoleran|restrict|diet|exclu|avoid|forbid|budget|limit|\.(max|min)_"
)
_NO_CONSTRAINTS = ("pantry", "previous_plan")
_COLUMNS = {"max_prep_time": "prep_time", "budget": "cost"}  # of the catalogue, that each limit needs


@dataclass
class _Typed:
    """Who typed a text. No more households are kept than it takes to call it common."""

    first_row: int
    households: set[object] = field(default_factory=set)


class Coverage:
    """Is shown every row, and then says which of their constraints go unchecked."""

    def __init__(self, rows: MealRows, catalogue: Catalogue, config: Config) -> None:
        self._rows, self._catalogue, self._show_all = rows, catalogue, config.show_ids
        self._accepted = {phrase_of(name) for name in config.unchecked}
        self._exclusions: dict[str, _Typed] = {}
        self._restrictions: dict[str, _Typed] = {}
        self._n_limited = dict.fromkeys(_COLUMNS, 0)
        self._n_unknown: dict[FieldPath, int] = defaultdict(int)

    def add(self, batch: pa.RecordBatch, column: str, first_row: int) -> None:
        """`column` is the dataset's name for `input`."""
        households = self._rows.households(batch)
        _note_typed(self._exclusions, self._rows.exclusions(batch), households, first_row)
        _note_typed(self._restrictions, self._rows.restrictions(batch), households, first_row)
        self._n_limited["max_prep_time"] += int(np.isfinite(self._rows.prep_limits(batch)).sum())
        self._n_limited["budget"] += int(self._rows.has_budget(batch).sum())
        if self._catalogue.costs is not None:
            self._rows.budgets(batch)  # refuses what is no number, before any model loads
        for path, rows in self._unread_fields(batch[column], np.arange(len(batch)), (column,)):
            if len(rows):
                self._n_unknown[path] += len(np.unique(rows))

    def _unread_fields(
        self, values: pa.Array, rows: np.ndarray, path: FieldPath
    ) -> Iterator[tuple[FieldPath, np.ndarray]]:
        """Each field that looks like a constraint and that no check reads, with the rows that set it."""
        if path in self._rows.paths or (len(path) == 2 and path[1].lower() in _NO_CONSTRAINTS):
            return
        if pa.types.is_struct(values.type):
            for child, inner in zip(values.type, values.flatten(), strict=True):
                yield from self._unread_fields(decoded(inner), rows, (*path, child.name))
        elif pa.types.is_map(values.type):
            entries = pa.list_(pa.struct([values.type.key_field, values.type.item_field]))
            yield from self._unread_fields(values.cast(entries), rows, path)
        elif is_list(values.type):
            items, owners = flattened(values)
            yield from self._unread_fields(items, rows[owners], path)
        elif _CONSTRAINT.search(".".join(path).lower()):
            yield path, rows[_is_set(values)]

    def doubts(self) -> Iterator[str]:
        for name in self._lacking_columns():
            if phrase_of(name) not in self._accepted:
                yield (
                    f"{name} was not checked in {plural(self._n_limited[name], 'row')}, as the catalogue has "
                    "no column "
                    f'{_COLUMNS[name]!r}. Add it, or accept that with unchecked = ["{name}"].'
                )
        for path, n_rows in self._n_unknown.items():
            if not self._accepts_field(path):
                yield (
                    f"{'.'.join(path)} was not checked in {plural(n_rows, 'row')}, as the gate knows no such "
                    "constraint. "
                    f'Check it in a suite of your own, or accept that with unchecked = ["{path[-1]}"].'
                )
        exclusions = [typed for typed in self._exclusions if not self._covers_exclusion(typed)]
        if exclusions:
            yield (
                "Exclusions that are neither a known food nor in any recipe were not checked: "
                f"{self._pointers(exclusions, self._exclusions)}. {self._hint()}"
            )
        restrictions = self._strange_restrictions() if self._catalogue.diets is None else []
        if restrictions:
            yield (
                "The catalogue has no column 'diets', and restrictions that the vocabulary doesn't know "
                f"were not checked: {self._pointers(restrictions, self._restrictions)}. {self._hint()}"
            )

    def notes(self) -> Iterator[str]:
        present = {
            "excluded_ingredients": self._exclusions,
            **self._n_limited,
            "restrictions": self._restrictions,
        }
        absent = [kind for kind, has in present.items() if not has]
        if absent:
            yield f"No row has these constraints, so they were not tested: {listed(absent)}."
        if self._accepted:
            yield "The criteria accept that what they list under `unchecked` may not have been checked."
        diets = self._catalogue.diets
        unmet = [typed for typed in self._restrictions if diets and not diets.matches(typed)]
        if unmet:
            pointers = self._pointers(unmet, self._restrictions)
            yield f"No recipe lists these restrictions in its diets, so no plan meets them: {pointers}."

    def unverifiable_restrictions(self) -> frozenset[str]:
        """Those that only the catalogue's `diets` decides, which says nothing of a plan's own lines."""
        return frozenset(() if self._catalogue.diets is None else self._strange_restrictions())

    def _lacking_columns(self) -> list[str]:
        columns = {"max_prep_time": self._catalogue.prep_times, "budget": self._catalogue.costs}
        return [name for name, column in columns.items() if column is None and self._n_limited[name]]

    def _accepts_field(self, path: FieldPath) -> bool:
        """By its own name, that of a struct above it, or a dotted path."""
        parts = (path[start:stop] for stop in range(2, len(path) + 1) for start in range(stop))
        return any(phrase_of(" ".join(part)) in self._accepted for part in parts)

    def _covers_exclusion(self, typed: str) -> bool:
        return phrase_of(typed) in self._accepted or all(
            avoided.phrase in self._accepted or self._catalogue.can_check(avoided)
            for avoided in avoided_in(typed, self._catalogue.vocabulary)
        )

    def _strange_restrictions(self) -> list[str]:
        return [
            typed
            for typed in self._restrictions
            if not (phrase_of(typed) in self._accepted or self._catalogue.understands_restriction(typed))
        ]

    def _pointers(self, texts: Sequence[str], typed: dict[str, _Typed]) -> str:
        """A text is quoted only if many households typed it. The row leads to the others."""
        pointers = [
            f"{sensitive(text)} (first in row {typed[text].first_row})"
            if self._show_all or len(typed[text].households) >= COMMON
            else f"one in row {typed[text].first_row}"
            for text in texts
        ]
        return listed(pointers, 10)

    def _hint(self) -> str:
        hint = "Say under `foods` what each stands for, or list it under `unchecked`."
        if self._catalogue.lines.are_understood:
            return hint
        return f"The vocabulary is English, and knows few of the catalogue's ingredients. {hint}"


def _note_typed(seen: dict[str, _Typed], texts: NameLists, households: pa.Array, first_row: int) -> None:
    ids = households.take(texts.rows).to_pylist()
    for row, code, household in zip(texts.rows.tolist(), texts.codes.tolist(), ids, strict=True):
        text = texts.names[code]
        if text not in seen:
            seen[text] = _Typed(first_row + row)
        if len(seen[text].households) < COMMON:
            seen[text].households.add(("row", first_row + row) if household is None else str(household))


def _is_set(values: pa.Array) -> np.ndarray:
    """Null, NaN, false and a text such as "none" ask for nothing."""
    if pa.types.is_boolean(values.type):
        return np.asarray(values.fill_null(False))
    is_set = ~np.asarray(pc.is_null(values, nan_is_null=True))
    if values.type in (pa.string(), pa.large_string()):
        blanks = [text for text in pc.unique(values).drop_null().to_pylist() if means_none(text)]
        is_set &= ~np.asarray(pc.is_in(values, pa.array(blanks, values.type)))
    return is_set
