"""Which level (slice) and which independent unit (cluster) each row belongs to."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_MOST_PAIRS = 1 << 22  # of a cluster and a level; beyond this, only those that occur get a number


class Codes:
    """Each row's position among a column's distinct values, chunk by chunk. A long column waits on disk."""

    def __init__(self, chunks: Iterable[pa.Array]) -> None:
        self._file = tempfile.SpooledTemporaryFile(1 << 20)  # noqa: SIM115
        self._bounds = [0]
        self.values: pa.Array = pa.nulls(0)
        pending: list[pa.Array] = []
        for chunk in chunks:
            pending.append(chunk.cast(pa.int8()) if pa.types.is_null(chunk.type) else chunk)
            self._bounds.append(self._bounds[-1] + len(chunk))
            # The known values are hashed again each time, so wait for as many new rows.
            if sum(map(len, pending)) >= len(self.values):
                self._encode(pending)
        if pending:
            self._encode(pending)

    def _encode(self, pending: list[pa.Array]) -> None:
        n_known = len(self.values)
        joined = pa.concat_arrays([self.values, *pending] if n_known else pending)
        encoded = pc.dictionary_encode(joined, null_encoding="encode")  # in order of first appearance
        self._file.write(encoded.indices[n_known:].to_numpy().tobytes())
        self.values = encoded.dictionary
        pending.clear()

    def __iter__(self) -> Iterator[np.ndarray]:
        for start, stop in itertools.pairwise(self._bounds):
            self._file.seek(4 * start)
            yield np.frombuffer(self._file.read(4 * (stop - start)), np.int32)

    def whole(self) -> np.ndarray:
        self._file.seek(0)
        return np.frombuffer(self._file.read(), np.int32)

    def close(self) -> None:
        self._file.close()


class Grouping:
    """Without `levels` all rows are one level, and without `clusters` each row is a unit of its own.

    With both, a unit is the part of a cluster that lies in one level.
    """

    def __init__(self, levels: Codes | None, clusters: Codes | None) -> None:
        self._levels, self._clusters = levels, clusters
        self.n_levels = 1 if levels is None else len(levels.values)
        self.n_units = None if clusters is None else len(clusters.values) * self.n_levels
        self._occurring: Codes | None = None
        if levels is not None and self.n_units is not None and self.n_units > _MOST_PAIRS:
            self._occurring = Codes(pa.array(units) for _, units in self.chunks())
            self.n_units = len(self._occurring.values)

    def chunks(self) -> Iterator[tuple[np.ndarray | None, np.ndarray | None]]:
        """(levels, units) of each chunk of rows; endless if there are neither."""
        sources = (
            codes or itertools.repeat(None) for codes in (self._levels, self._occurring or self._clusters)
        )
        return itertools.starmap(self._paired, zip(*sources, strict=False))

    def whole(self) -> tuple[np.ndarray | None, np.ndarray | None]:
        return self._paired(
            *(codes and codes.whole() for codes in (self._levels, self._occurring or self._clusters))
        )

    def unit_levels(self) -> np.ndarray | None:
        if self._levels is None or self.n_units is None:
            return None
        pairs = np.arange(self.n_units) if self._occurring is None else self._occurring.values.to_numpy()
        return pairs % self.n_levels

    def close(self) -> None:
        """Closes what it made, not what it was given."""
        if self._occurring is not None:
            self._occurring.close()

    def _paired(self, levels: Any, units: Any) -> tuple[np.ndarray | None, np.ndarray | None]:
        if levels is None or units is None or self._occurring is not None:
            return levels, units
        return levels, units * np.int64(self.n_levels) + levels


def level_sums(values: np.ndarray, levels: np.ndarray | None, n_levels: int) -> np.ndarray:
    """From (quantities, rows) to (quantities, levels)."""
    if levels is None:
        return values.sum(axis=1, keepdims=True)
    return np.array([np.bincount(levels, row, n_levels) for row in values])


def picked(codes: np.ndarray | None, rows: np.ndarray | slice | None) -> np.ndarray | None:
    return codes if codes is None or rows is None else codes[rows]
