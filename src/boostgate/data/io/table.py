"""What every kind of table offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from boostgate.data.conventions import Conventions
from boostgate.data.messages import about_file
from boostgate.data.names import check_unique, find_columns, match_columns
from boostgate.runtime.threads import available_cores, run_tasks

BATCH_ROWS = 65_536
PADDING = " \t\n\r\0\x1a\xa0\u200b\u202f\u3000\ufeff"


class ColumnRequest(NamedTuple):
    """`kind` is for cells of text: "number", "time", "text" (as they are written), "category" (text or whole
    numbers), or None (as the cells show). Training says "label" for None, or "feature", in which a month
    such as 2024-01 is a date."""

    name: str
    position: int
    kind: str | None = None


class Table(ABC):
    """Named columns, which are found apart from case and padding and keep the name asked for."""

    path: str
    names: tuple[str, ...]
    n_rows = 0  # where the files state it
    categorical: frozenset[str] = frozenset()  # columns of numbers that the file itself calls categories
    keeps_empty_rows = False  # in a text file, they are otherwise taken for spacing
    known = Conventions()  # how the training file of a model was written
    conventions: Conventions | None = None  # as found by the last `select`, if the cells are text

    def requests(
        self, columns: Sequence[str] | None = None, kinds: Mapping[str, str] | None = None
    ) -> list[ColumnRequest]:
        names, kinds = columns or self.names, kinds or {}
        with about_file(self.path):
            check_unique(names)
            stated = dict(zip(match_columns(list(kinds), self.names), kinds.values(), strict=True))
            positions = find_columns(names, self.names)
        return [ColumnRequest(name, at, stated.get(at)) for name, at in zip(names, positions, strict=True)]

    def is_settled(self, request: ColumnRequest) -> bool:
        """Whether the reader has typed this column from its cells, so that any text in it is text."""
        return True

    def select(
        self, requests: Sequence[ColumnRequest], batch_rows: int | None, coded: bool = False
    ) -> Iterator[pa.Table]:
        """At least one batch, all of the same types. Without `batch_rows`, the caller means to keep them all.

        With `coded`, text may come as a dictionary, which saves making one.
        """
        with about_file(self.path):
            for arrays in self._blocks(requests, batch_rows, coded):
                block = pa.table(arrays, names=[request.name for request in requests])
                starts = range(0, len(block), batch_rows) if batch_rows else ()
                yield from [block.slice(start, batch_rows) for start in starts] or [block]

    @abstractmethod
    def _blocks(
        self, requests: Sequence[ColumnRequest], size: int | None, coded: bool
    ) -> Iterator[list[pa.Array]]: ...


def on_threads(work: Callable[[Any], Any], items: Sequence[Any], n_rows: float = float("inf")) -> list[Any]:
    """`map`, on threads if there are rows enough for Arrow to free the GIL for long."""
    if n_rows < 5_000:
        return list(map(work, items))
    results: list[Any] = [None] * len(items)
    run_tasks(lambda at, _: results.__setitem__(at, work(items[at])), len(items), min(available_cores(), 8))
    return results
