"""What every kind of file offers."""

from __future__ import annotations

import contextlib
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from boostgate.data.names import check_unique, find_columns, match_columns
from boostgate.errors import DataError

BATCH_ROWS = 65_536

# For the columns of a text file whose type the caller knows: "number", "time", "category" (text, or whole
# numbers, with the usual markers missing) or "text" (the cells as they are written).
Kinds = Mapping[str, str]


class Request(NamedTuple):
    name: str
    position: int
    kind: str | None = None


class Table(ABC):
    """A file of named columns, which are found apart from case and padding and keep the name asked for."""

    path: str
    names: tuple[str, ...]
    categorical: frozenset[str] = frozenset()  # columns of numbers that the file itself calls categories
    keeps_empty_rows = False  # in a text file, they are otherwise taken for spacing

    def read(self, columns: Sequence[str] | None = None, kinds: Kinds | None = None) -> pa.Table:
        return pa.concat_tables(self.select(self.requests(columns, kinds), None))

    def batches(
        self, columns: Sequence[str] | None = None, kinds: Kinds | None = None, batch_rows: int = BATCH_ROWS
    ) -> Iterator[pa.Table]:
        """At least one batch, all with the same types, none with more than `batch_rows` rows."""
        return self.select(self.requests(columns, kinds), batch_rows)

    def requests(self, columns: Sequence[str] | None, kinds: Kinds | None) -> list[Request]:
        with about_file(self.path):
            if columns is None:
                check_unique(self.names)
            names = self.names if columns is None else columns
            kinds = kinds or {}
            stated = dict(zip(match_columns(list(kinds), self.names), kinds.values(), strict=True))
            positions = find_columns(names, self.names)
        return [Request(name, at, stated.get(at)) for name, at in zip(names, positions, strict=True)]

    def select(self, requests: Sequence[Request], batch_rows: int | None) -> Iterator[pa.Table]:
        """Batches with a column for each request. Without `batch_rows`, the caller means to keep them all."""
        with about_file(self.path):
            for arrays in self._blocks(
                [r.position for r in requests], [r.kind for r in requests], batch_rows
            ):
                block = pa.table(arrays, names=[request.name for request in requests])
                step = batch_rows or max(1, block.num_rows)
                for start in range(0, max(1, block.num_rows), step):
                    yield block.slice(start, step)

    def require_room(self, row_bytes: int, cure: str) -> None:  # noqa: B027
        """Refuse at once, if the file states its size, rows that memory could not hold."""

    @abstractmethod
    def _blocks(
        self, positions: Sequence[int], kinds: Sequence[str | None], size: int | None
    ) -> Iterator[list[pa.Array]]:
        """At least one block of the columns. A `size` of None says that the caller will keep them all."""


@contextlib.contextmanager
def about_file(path: str | os.PathLike[str]) -> Iterator[None]:
    """Put a file's name before the errors about it, once."""
    try:
        yield
    except DataError as error:
        prefix = f"{os.fspath(path)}: "
        raise DataError(prefix + str(error).removeprefix(prefix)) from None
