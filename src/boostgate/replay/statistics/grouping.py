"""Which level (slice) and which independent unit (cluster) each row belongs to."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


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
    """Without `levels` all rows are one level, and without `clusters` each row is a unit of its own."""

    def __init__(self, levels: Codes | None, clusters: Codes | None) -> None:
        self.levels, self.units = levels, clusters
        self.n_levels = 1 if levels is None else len(levels.values)
        self.unit_levels = None  # the level of each unit, where there are both
        if levels is not None and clusters is not None:
            pairs = zip(levels, clusters, strict=True)
            self.units = Codes(
                pa.array(cluster * np.int64(self.n_levels) + level) for level, cluster in pairs
            )
            self.unit_levels = self.units.values.to_numpy() % self.n_levels

    def chunks(self) -> Iterator[tuple[np.ndarray | None, np.ndarray | None]]:
        """(levels, units) of each chunk of rows; endless if there are neither."""
        return zip(self.levels or itertools.repeat(None), self.units or itertools.repeat(None), strict=False)

    def whole(self) -> tuple[np.ndarray | None, np.ndarray | None]:
        levels, units = (codes and codes.whole() for codes in (self.levels, self.units))
        return levels, units

    def close(self) -> None:
        """Closes what it made, not what it was given."""
        if self.units is not None and self.unit_levels is not None:
            self.units.close()


def level_sums(values: np.ndarray, levels: np.ndarray | None, n_levels: int) -> np.ndarray:
    """From (quantities, rows) to (quantities, levels)."""
    if levels is None:
        return values.sum(axis=1, keepdims=True)
    return np.array([np.bincount(levels, row, n_levels) for row in values])


def picked(codes: np.ndarray | None, rows: np.ndarray | slice | None) -> np.ndarray | None:
    return codes if codes is None or rows is None else codes[rows]
