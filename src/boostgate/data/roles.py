"""The roles of a file's columns, and what to ask its table for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.data.feature import text_marks
from boostgate.data.io.table import ColumnRequest, Table
from boostgate.data.labels import label_values
from boostgate.data.names import ColumnNames, check_unique, find_column, headless_names, match_columns
from boostgate.data.schema import Schema
from boostgate.data.values import as_number
from boostgate.errors import DataError, suggest

Keys = Sequence[str | int]


@dataclass(frozen=True)
class Roles:
    """Columns by name or position."""

    target: Keys = ()
    weight: Keys = ()
    group: Keys = ()
    offset: Keys = ()
    categorical: Keys = ()
    drop: Keys = ()
    drop_unlabelled: bool = False
    keep: Keys = ()  # passed through as they are written, for output beside predictions
    optional: Sequence[str] = ()  # those of "weight", "group", "offset" and "drop" that the file may lack
    classes: Sequence[Any] | None = None  # of a fitted model, which decide how labels are read
    needs_target: bool = False
    text: Keys | None = None
    like: Schema | None = None  # of a warm start: its features and their types, but not its categories
    entity: Keys = ()
    time: Keys = ()  # a feature too, unless it is dropped

    def expected_names(self, schema: Schema | None) -> list[str]:
        names = [key for key in self.target if isinstance(key, str)]
        schema = schema or self.like
        return [*names, *schema.names] if schema is not None and schema.named else names


class ColumnChoice:
    """What to ask a table for: `features`, the `special` columns, and those that are `kept` as they are."""

    def __init__(self, table: Table, roles: Roles, schema: Schema | None) -> None:
        names = self._names = table.names
        found = {role: self._find(roles, role) for role in ("target", "weight", "group", "offset", "entity")}
        categorical, text = self._find(roles, "categorical"), self._find(roles, "text")
        self.text_marks = text_marks(names, None if roles.text is None else text, categorical)
        declared = {*categorical, *text, *map(names.index, table.categorical)}
        special = [at for positions in found.values() for at in positions]
        if len(set(special)) < len(special):
            twice = names[max(special, key=special.count)]
            raise DataError(
                f"Column {twice!r} is given two roles. A target, weight, group, offset or entity has one."
            )
        if roles.needs_target and not roles.target:
            raise DataError(f"Name the column of labels with --target. {suggest('', names)}")
        taken = {*special, *self._find(roles, "drop")}
        free = [at for at in range(len(names)) if at not in taken]
        self.kept = [ColumnRequest(names[at], at, "text") for at in self._find(roles, "keep")]
        if schema is not None:
            self.features = self._features_of(schema, free, {request.position for request in self.kept})
        elif roles.like is not None:
            pairs = zip(self._features_of(roles.like, free, set()), roles.like.features, strict=True)
            self.features = [
                r._replace(kind="text" if f.is_text or _are_literal(f.categories) else f.kind.value)
                for r, f in pairs
            ]
        else:
            self.features = [
                ColumnRequest(names[at], at, "category" if at in declared else "feature") for at in free
            ]
            check_unique([request.name for request in self.features])
        if not self.features:
            raise DataError("The data has no feature columns.")
        # Where a file has nothing but features, an empty row is one whose features are all missing.
        table.keeps_empty_rows = schema is not None and len(self.features) == len(names)
        self.special = [
            ColumnRequest(names[at], at, _kind(role, at in declared, roles.classes or (), schema is None))
            for role, positions in found.items()
            for at in positions
        ]
        *self.special_names, entity = [
            ColumnNames(names[at] for at in positions) or None for positions in found.values()
        ]
        # `ties` are arguments of Dataset. A time that has no other role is read only to be dropped again.
        times, read = self._find(roles, "time"), [*self.features, *self.special]
        self.time = next((request for request in self.features if request.position in times), None)
        unread = [at for at in times if all(request.position != at for request in read)]
        self.special += [ColumnRequest(names[at], at, "feature") for at in unread]
        time = ColumnNames(next((r.name for r in read if r.position == at), names[at]) for at in times)
        self.ties = {"entity": entity, "time": time or None, "drop": [names[at] for at in unread]}
        self.declared_targets = [names[at] for at in found["target"] if at in declared]
        self._n_checked = len(found["target"]) * roles.drop_unlabelled

    def labelled(self, rows: pa.Table, first_target: int) -> pa.Table:
        """Without the rows that lack a label, if those are to be dropped."""
        missing = np.any([label_values(rows[first_target + at])[1] for at in range(self._n_checked)], axis=0)
        return rows.filter(~missing) if missing.any() else rows

    def _features_of(self, schema: Schema, free: list[int], kept: set[int]) -> list[ColumnRequest]:
        if not schema.named and len(free) > len(schema):
            free = [at for at in free if at not in kept]
        names = tuple(self._names[at] for at in free)
        is_headless = self._names == headless_names(len(self._names))
        if is_headless and len(free) == len(schema) and schema.names != names:
            positions: Sequence[int] = range(len(free))  # the numbering differs once the target is gone
        else:
            positions = schema.positions_in(names)
        return [
            ColumnRequest(feature.name, free[at], "text" if feature.is_categorical else feature.kind.value)
            for feature, at in zip(schema.features, positions, strict=True)
        ]

    def _find(self, roles: Roles, role: str) -> list[int]:
        found, what = [], "column to drop" if role == "drop" else f"{role} column"
        for key in map(self._key, getattr(roles, role) or ()):
            if role == "drop" and key in self._names:  # all of that name
                found += [at for at, name in enumerate(self._names) if name == key]
            elif (
                role not in roles.optional
                or isinstance(key, int)
                or match_columns([key], self._names) != [None]
            ):
                found.append(find_column(key, self._names, what))
            elif role != "drop":
                return []
        return found

    def _key(self, key: str | int) -> str | int:
        """A command line has only text: "3" is the third column and "-1" the last, unless one is so named."""
        if isinstance(key, str) and key not in self._names and key.removeprefix("-").isdecimal() and int(key):
            return int(key) - 1 if 0 < int(key) <= len(self._names) else int(key)
        return key


def _kind(role: str, is_declared: bool, classes: Sequence[Any], is_training: bool) -> str | None:
    if role == "target":
        is_category = is_declared or any(isinstance(label, str) for label in classes)
        if is_category:
            return "text" if _are_literal(classes) else "category"
        return "label" if is_training or not classes else None
    return "category" if role in ("group", "entity") else "number"


def _are_literal(known: Sequence[Any]) -> bool:
    """Whether known categories show that cells such as 007 or NA are text, not a number or a gap."""
    return any(isinstance(value, str) and as_number(value) is not None for value in known)
