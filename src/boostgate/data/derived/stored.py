"""Derived features in a model file: a JSON record for each part, and its arrays beside the ensemble's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from boostgate.data.derived.base import Derived
from boostgate.data.derived.crosses import Cross
from boostgate.data.derived.dates import DatePart
from boostgate.data.derived.holidays import Holidays
from boostgate.data.derived.levels import LevelTable, Presence
from boostgate.data.derived.rotations import Rotation
from boostgate.data.derived.trend import Trend
from boostgate.data.derived.words import WordScores
from boostgate.data.schema import Schema
from boostgate.support.model_files import require

KINDS: dict[str, type[Derived]] = {
    kind.kind: kind for kind in (Cross, DatePart, Holidays, LevelTable, Presence, Rotation, Trend, WordScores)
}


def to_records(parts: Sequence[Derived], key: str) -> tuple[list[dict[str, Any]], dict[str, np.ndarray]]:
    """`key` is that of the records in the header, and begins the names of the arrays."""
    records = []
    arrays: dict[str, np.ndarray] = {}
    for number, part in enumerate(parts):
        fields = part.fields()
        arrays |= {f"{key}_{number}_{name}": fields.pop(name) for name in part.array_types}
        records.append({"kind": part.kind} | fields)
    return records, arrays


def from_records(
    records: Any, key: str, arrays: Mapping[str, np.ndarray], schema: Schema
) -> tuple[Derived, ...]:
    parts = []
    for number, record in enumerate(records):
        fields: Any = {
            name: tuple(value) if isinstance(value, list) else value for name, value in record.items()
        }
        kind = KINDS[fields.pop("kind")]
        names = {name: f"{key}_{number}_{name}" for name in kind.array_types}
        # An array that an older file lacks takes its default, if it has one.
        part = kind(**fields | {name: arrays[stored] for name, stored in names.items() if stored in arrays})
        require(
            all(type(at) is int and 0 <= at < len(schema) for at in part.columns)
            and all(
                getattr(getattr(part, name), "dtype", None) == dtype
                for name, dtype in kind.array_types.items()
            )
            and part.is_sound(schema),
            f"a derived feature ({part.kind}) does not fit its columns or its arrays",
        )
        parts.append(part)
    require(len(parts) > 0, "its list of derived features is empty")
    return tuple(parts)
