"""Encoded features that are never in memory all at once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from boostgate.data.columns import Levels
from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.errors import DataError


class StreamedMatrix(DenseMatrix):
    """Work that can go batch by batch does. Any other gets `values`, which reads everything into memory."""

    _shape: tuple[int, int]
    _read: Callable[[], Iterable[DenseMatrix]]

    def __init__(self, shape: tuple[int, int], read: Callable[[], Iterable[DenseMatrix]]) -> None:
        """`read` gives all the rows in order, as often as it is called."""
        vars(self).update(_shape=shape, _read=read)

    def __repr__(self) -> str:
        return f"StreamedMatrix({self._shape})"

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    @property
    def values(self) -> np.ndarray:
        return self._whole.values

    @property
    def unseen(self) -> Mapping[int, Levels]:
        return self._whole.unseen

    @functools.cached_property
    def _whole(self) -> DenseMatrix:
        return DenseMatrix.stacked([batch for _, batch in self.batches()])

    def blocks(self, n_rows: int) -> Iterator[tuple[slice, DenseMatrix]]:
        for place, batch in self.batches():
            for rows, block in batch.blocks(n_rows):
                yield slice(place.start + rows.start, place.start + rows.stop), block

    def batches(self) -> Iterator[tuple[slice, DenseMatrix]]:
        """Each batch with its place among the rows, which never reaches past `shape`."""
        stop = 0
        for batch in self._read():
            start, stop = stop, stop + batch.shape[0]
            if stop > self.shape[0]:
                break
            yield slice(start, stop), batch
        if stop != self.shape[0]:
            raise DataError("The data has changed since it was first read. Open it again.")

    def take(self, rows: np.ndarray) -> DenseMatrix:
        if (np.diff(rows) < 0).any():
            return super().take(rows)
        pieces = []
        for place, batch in self.batches():
            first, stop = np.searchsorted(rows, (place.start, place.stop))
            pieces.append(batch.take(rows[first:stop] - place.start))
        return DenseMatrix.stacked(pieces)


def add_by_batch(
    add_margins: Callable[[Matrix, np.ndarray, int], None],
    matrix: Matrix,
    margins: np.ndarray,
    n_threads: int,
) -> None:
    """Call an ensemble's `add_margins` on a matrix of any kind."""
    if not isinstance(matrix, StreamedMatrix):
        add_margins(matrix, margins, n_threads)
        return
    for place, batch in matrix.batches():
        own = margins[:, place].copy()
        add_margins(batch, own, n_threads)
        margins[:, place] = own
