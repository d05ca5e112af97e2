"""Finding columns by name."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Sequence

from boostgate.data.messages import listed, shown
from boostgate.errors import DataError, suggest

_AMBIGUOUS = -1


class ColumnNames(tuple[str, ...]):
    """Several columns for one role. A plain list of text would be labels."""


def folded(name: str) -> str:
    """A name without its case and padding, and with underscores for spaces, as LightGBM stores it."""
    return "_".join(unicodedata.normalize("NFKC", name).casefold().split())


def array_names(n_features: int) -> tuple[str, ...]:
    return tuple(f"f{index}" for index in range(n_features))


def headless_names(n_columns: int) -> tuple[str, ...]:
    return tuple(f"column_{number}" for number in range(1, n_columns + 1))


def only_count(names: Sequence[str]) -> bool:
    """Whether names only count the columns, as in a frame made of an array or a file without a header."""
    return tuple(names) in (headless_names(len(names)), tuple(map(str, range(len(names)))))


def match_columns(wanted: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """The position of each wanted name: as written, or else apart from case and padding. None if absent."""
    exact = _positions(names)
    found = [exact.get(name) for name in wanted]
    if None in found:
        # A column that is another wanted name as written can't stand in for this one.
        taken = set(wanted)
        loose = _positions([None if name in taken else folded(name) for name in names])
        found = [
            loose.get(folded(name)) if at is None else at for name, at in zip(wanted, found, strict=True)
        ]
    if _AMBIGUOUS in found:
        name = wanted[found.index(_AMBIGUOUS)]
        raise DataError(f"More than one column is named {shown(name)}. Rename or remove all but one.")
    return found


def find_columns(wanted: Sequence[str], names: Sequence[str], role: str = "column") -> list[int]:
    """The position of each wanted name; an absent one is an error."""
    found = match_columns(wanted, names)
    absent = [name for name, at in zip(wanted, found, strict=True) if at is None]
    if absent:
        used = set(found)
        spare = [name for at, name in enumerate(names) if at not in used]
        hint = f" {suggest(absent[0], spare)}" if spare else ""
        if role == "feature column" and not hint.startswith(" Did"):
            hint = " The model needs every feature that it was trained on."
        plural = "s" if len(absent) > 1 else ""
        raise DataError(f"The data has no {role}{plural} {listed([shown(name) for name in absent])}.{hint}")
    return [at for at in found if at is not None]


def find_column(key: str | int, names: Sequence[str], role: str = "column") -> int:
    """The position of a column given by name or by position; a negative position counts from the end."""
    if isinstance(key, str):
        return find_columns([key], names, role)[0]
    if not -len(names) <= key < len(names):
        raise DataError(f"There is no {role} at position {key}: the data has {len(names)} columns.")
    return int(key) % len(names)


def check_unique(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise DataError(f"More than one column is named {shown(name)}. Rename or remove all but one.")


def _positions(names: Sequence[str | None]) -> dict[str | None, int]:
    positions: dict[str | None, int] = {}
    for at, name in enumerate(names):
        positions[name] = _AMBIGUOUS if name in positions else at
    return positions
