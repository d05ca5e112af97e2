"""What every kind of derived feature does, and the list of them that one model has."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from boostgate.data.matrix import DenseMatrix
from boostgate.data.schema import Feature, Schema


@dataclass(frozen=True, eq=False)
class Derived(ABC):
    """Numbers computed from one or two columns. They are rounded to float32, so all ways to them agree."""

    kind: ClassVar[str]  # its name in a model file
    array_types: ClassVar[dict[str, type]] = {}  # the fields that are arrays
    uses_target: ClassVar[bool] = False

    columns: tuple[int, ...]

    @property
    @abstractmethod
    def titles(self) -> Sequence[str]:
        """What each of its numbers is."""

    @abstractmethod
    def of_rows(self, matrix: DenseMatrix, schema: Schema) -> np.ndarray:
        """(rows, numbers), for rows that `schema` has encoded."""

    @abstractmethod
    def of_row(self, row: list[float], unseen: dict[int, str], schema: Schema) -> list[float]:
        """The same for one row, with the text of its values that have no code."""

    @abstractmethod
    def is_sound(self, schema: Schema) -> bool:
        """Whether what a file says of it fits together, and fits the schema."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(ours, theirs) if isinstance(ours, np.ndarray) else ours == theirs
            for ours, theirs in zip(self.fields().values(), other.fields().values(), strict=True)
        )

    def fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


@dataclass(frozen=True)
class Derivation:
    """Widens encoded rows: the user's columns come first, then the numbers of each part."""

    schema: Schema
    parts: tuple[Derived, ...]

    @cached_property
    def starts(self) -> list[int]:
        """Each part's first column, and then the width."""
        return np.cumsum([len(self.schema), *(len(part.titles) for part in self.parts)]).tolist()

    @cached_property
    def wide_schema(self) -> Schema:
        """A derived number goes by the name of its first column."""
        derived = (Feature(self.schema.names[own[0]]) for own in self.owners[len(self.schema) :])
        return Schema((*self.schema.features, *derived))

    @cached_property
    def owners(self) -> list[tuple[int, ...]]:
        """For each column, the user's columns that it comes from."""
        derived = [part.columns for part in self.parts for _ in part.titles]
        return [(at,) for at in range(len(self.schema))] + derived

    def places(self) -> list[tuple[Derived, slice]]:
        """Each part with its columns."""
        return list(zip(self.parts, map(slice, self.starts, self.starts[1:]), strict=True))

    def widen(self, matrix: DenseMatrix, skipped: Container[int] = ()) -> np.ndarray:
        """The columns of the parts with the `skipped` numbers are left for the caller to fill."""
        values = np.empty((matrix.shape[0], self.starts[-1]), matrix.values.dtype, order="F")
        values[:, : len(self.schema)] = matrix.values
        for number, (part, columns) in enumerate(self.places()):
            if number not in skipped:
                values[:, columns] = part.of_rows(matrix, self.schema).astype(np.float32, copy=False)
        return values

    def widen_row(self, row: np.ndarray) -> np.ndarray:
        given, unseen, numbers = row.tolist(), getattr(row, "unseen", {}), []
        for part in self.parts:
            numbers += part.of_row(given, unseen, self.schema)
        return np.concatenate((row, np.array(numbers, np.float32)))
