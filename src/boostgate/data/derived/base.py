"""What every kind of derived feature declares, and the list of them that one model has.

Rows pass from the schema, through the derived features, to the ensemble. *Extended* rows are what the
ensemble reads: the user's columns, and then the derived numbers. A *term* is a derived feature that the
ensemble doesn't read: it has a number for each output, which is added to the margin as it is.
"""

from __future__ import annotations

import array
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from boostgate.data.derived.operations import BatchOperations, Operations, RowOperations, Value
from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.data.schema import Feature, Schema

BLOCK_VALUES = 1 << 23  # extended rows are made 64 MB at a time, however many rows there are


@dataclass(frozen=True, eq=False)
class Derived(ABC):
    """Numbers computed from some columns. An ensemble gets them as float32, on which all back ends agree."""

    kind: ClassVar[str]  # its name in a model file
    array_types: ClassVar[dict[str, type]] = {}  # the fields that are arrays
    uses_target: ClassVar[bool] = False
    reads_codes: ClassVar[bool] = False  # whether it needs its columns' categories

    columns: tuple[int, ...]

    @property
    @abstractmethod
    def titles(self) -> Sequence[str]:
        """What each of its numbers is."""

    @property
    def file_version(self) -> int:
        """The oldest version of the model file whose readers compute it rightly."""
        return 2

    @abstractmethod
    def compute(self, operations: Operations) -> list[Value]:
        """Its numbers, one for each title."""

    @abstractmethod
    def is_sound(self, schema: Schema) -> bool:
        """Whether what a file says of it fits together, and fits the schema."""

    def of_rows(self, matrix: DenseMatrix, schema: Schema) -> list[np.ndarray]:
        """Its numbers as columns, for rows that `schema` has encoded."""
        with np.errstate(all="ignore"):
            return self.compute(BatchOperations(matrix, schema))

    def shares(self, matrix: DenseMatrix | None, schema: Schema) -> np.ndarray | None:
        """How each number's credit is divided among the columns: (rows, numbers, columns).

        Without a matrix, (numbers, columns) for a typical row. None: all of it is shared equally.
        """
        return None

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(ours, theirs) if isinstance(ours, np.ndarray) else ours == theirs
            for ours, theirs in zip(self.fields().values(), other.fields().values(), strict=True)
        )

    def fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


@dataclass(frozen=True)
class Derivation:
    """Extends encoded rows: the user's columns come first, then the numbers of each part."""

    schema: Schema
    parts: tuple[Derived, ...] = ()

    @cached_property
    def starts(self) -> list[int]:
        """Each part's first column, and then the width."""
        return np.cumsum([len(self.schema), *(len(part.titles) for part in self.parts)]).tolist()

    @property
    def width(self) -> int:
        return self.starts[-1]

    @cached_property
    def extended_schema(self) -> Schema:
        """A derived number goes by the name of its first column."""
        if not self.parts:
            return self.schema
        derived = (Feature(self.schema.names[own[0]]) for own in self.owners[len(self.schema) :])
        return Schema((*self.schema.features, *derived))

    @cached_property
    def owners(self) -> list[tuple[int, ...]]:
        """For each extended column, the user's columns that it comes from."""
        derived = [part.columns for part in self.parts for _ in part.titles]
        return [(at,) for at in range(len(self.schema))] + derived

    def places(self) -> list[tuple[Derived, slice]]:
        """Each part with its columns."""
        return list(zip(self.parts, map(slice, self.starts, self.starts[1:]), strict=True))

    def extend(self, matrix: DenseMatrix, skipped: Container[int] = ()) -> np.ndarray:
        """The columns of the parts with the `skipped` numbers are left for the caller to fill."""
        values = np.empty((matrix.shape[0], self.width), matrix.values.dtype, order="F")
        values[:, : len(self.schema)] = matrix.values
        for number, part in enumerate(self.parts):
            if number not in skipped:
                for column, numbers in enumerate(part.of_rows(matrix, self.schema), self.starts[number]):
                    with np.errstate(over="ignore"):
                        values[:, column] = numbers.astype(np.float32)
        return values

    def extend_row(self, row: np.ndarray) -> np.ndarray:
        operations = RowOperations(row.tolist(), getattr(row, "unseen", {}), self.schema)
        numbers: list[float] = []
        for part in self.parts:
            numbers += part.compute(operations)
        # An array of C floats overflows to infinity as NumPy does, and without its warning.
        return np.concatenate((row, np.frombuffer(array.array("f", numbers), np.float32)))

    def blocks(self, matrix: Matrix, floats_per_value: int = 1) -> Iterator[tuple[slice, DenseMatrix]]:
        """Extended rows in runs, each with its place. The caller may need so many floats for each value."""
        for rows, block in dense_blocks(matrix, max(1, BLOCK_VALUES // (floats_per_value * self.width))):
            yield rows, DenseMatrix(self.extend(block))

    def only_used(self, used_columns: np.ndarray) -> Derivation:
        """Without the parts that have none of these extended columns."""
        used = set(np.searchsorted(self.starts, used_columns, "right").tolist())
        return Derivation(self.schema, tuple(p for number, p in enumerate(self.parts, 1) if number in used))

    def positions_in(self, other: Derivation) -> np.ndarray:
        """Where each extended column stands in the rows of `other`. Meaningless for a part that it lacks."""
        positions = np.arange(self.width)
        for part, columns in self.places():
            if part in other.parts:
                positions[columns] += other.starts[other.parts.index(part)] - columns.start
        return positions

    def credited(self, amounts: np.ndarray, rows: DenseMatrix | None = None) -> np.ndarray:
        """Amounts by extended column, on the last axis, as amounts by the user's columns.

        If they are those of some `rows`, the first axis is by row. What follows the last part, such as SHAP's
        bias, stays last.
        """
        own, rest = amounts[..., : len(self.schema)], amounts[..., self.width :]
        totals = np.concatenate([own, rest], axis=-1, dtype=float)
        for part, columns in self.places():
            owners, shares = list(part.columns), part.shares(rows, self.schema)
            if shares is None:
                totals[..., owners] += amounts[..., columns].sum(-1, keepdims=True) / len(owners)
            else:
                rule = "...n,nc->...c" if rows is None else "r...n,rnc->r...c"
                totals[..., owners] += np.einsum(rule, amounts[..., columns], shares)
        return totals


def dense_blocks(matrix: Matrix, n_rows: int) -> Iterator[tuple[slice, DenseMatrix]]:
    """Runs of at most so many rows, each with its place. There is always one."""
    if isinstance(matrix, DenseMatrix):
        yield from matrix.blocks(n_rows)
        return
    for start in range(0, matrix.shape[0] or 1, n_rows):
        stop = min(start + n_rows, matrix.shape[0])
        yield slice(start, stop), matrix.take(np.arange(start, stop)).densified()


def add_terms(terms: Sequence[Derived], matrix: Matrix, schema: Schema, margins: np.ndarray) -> None:
    """Add to `margins`, of shape (outputs, rows)."""
    if not terms:
        return
    for rows, block in dense_blocks(matrix, BLOCK_VALUES // len(margins) + 1):
        for term in terms:
            margins[:, rows] += term.of_rows(block, schema)


def add_row_terms(terms: Sequence[Derived], row: np.ndarray, schema: Schema, margins: np.ndarray) -> None:
    operations = RowOperations(row.tolist(), getattr(row, "unseen", {}), schema)
    for term in terms:
        margins += term.compute(operations)
