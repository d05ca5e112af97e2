"""Finding the columns that a user names, and telling a table's features from those with another role."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from boostgate.data.frames import Frame, as_frame
from boostgate.data.matrix import Matrix
from boostgate.data.names import ColumnNames, array_names, find_column
from boostgate.data.ties import read_entities
from boostgate.errors import DataError, ParameterError

Names = str | int | Sequence[str | int] | None


@dataclasses.dataclass
class Picker:
    """Takes the columns that have another role out of the features."""

    data: Frame | Matrix
    taken: set[int] = dataclasses.field(default_factory=set)

    def resolve(self, given: Any, role: str, is_feature: bool = False) -> tuple[Any, Any]:
        """The values of a special column, and its name (a tuple for several columns) if it has one."""
        if isinstance(given, str | ColumnNames) or self._lists_columns(given):
            if not isinstance(self.data, Frame):
                raise DataError(
                    f"The {role} is given as the name {given!r}, but the data has no column names."
                )
            positions = [find_column(key, self.data.names, role) for key in as_list(given)]
            self.taken.update(() if is_feature else positions)
            given = self.data.select(positions)
            names = tuple(given.names)
        elif role in ("weight column", "offset column"):
            return given, None  # np.log(frame.exposure) keeps its name, but is not that column
        else:
            names = tuple(getattr(given, "columns", [getattr(given, "name", None)]))
        if not names or not all(isinstance(name, str) and name for name in names):
            return given, None
        return given, names[0] if len(names) == 1 else names

    def take_entity(self, name: str | None, entities: np.ndarray) -> None:
        """`entity=frame.customer` means the same as `entity="customer"`."""
        if isinstance(self.data, Frame) and name in self.data.names:
            at = self.data.names.index(name)
            if at not in self.taken and np.array_equal(
                read_entities(self.data.read(at), len(entities)), entities
            ):
                self.taken.add(at)

    def _lists_columns(self, given: Any) -> bool:
        if not isinstance(self.data, Frame) or not isinstance(given, list | tuple):
            return False
        return 0 < len(given) != self.data.n_rows and all(
            isinstance(n, str) and n in self.data.names for n in given
        )

    def rest(self, dropped: Sequence[str | int]) -> Frame | Matrix:
        data = self.data
        if dropped or self.taken:
            frame = as_frame(data)
            self.taken.update(find_column(key, frame.names, "column to drop") for key in dropped)
            data = frame.select([at for at in range(len(frame.names)) if at not in self.taken])
            if not frame.named:
                data = dataclasses.replace(data, names=array_names(len(data.names)))
        if not (len(data.names) if isinstance(data, Frame) else data.shape[1]):
            raise DataError("The data has no feature columns.")
        return data


def as_list(keys: Any) -> list[Any]:
    if keys is None:
        return []
    return list(keys) if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys]


def positions_of(given: Names, features: Frame | Matrix, role: str) -> set[int]:
    keys = as_list(given)
    if not keys:
        return set()
    names = features.names if isinstance(features, Frame) else array_names(features.shape[1])
    if len(keys) == len(names) and all(isinstance(key, bool | np.bool_) for key in keys):
        return {at for at, key in enumerate(keys) if key}
    if not all(isinstance(key, str | int | np.integer) and not isinstance(key, bool) for key in keys):
        raise ParameterError(f"{role} takes column names, positions, or one boolean for each feature.")
    return {find_column(key, names, f"{role} column") for key in keys}
