"""Bins rows batch by batch: those that are streamed, and those too many to keep their bins twice."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from boostgate.data.matrix import DenseMatrix
from boostgate.data.streamed import StreamedMatrix
from boostgate.runtime.memory import aligned_zeros
from boostgate.tree.binned import (
    BYTE,
    Columns,
    empty_columns,
    fill_columns,
    lay_out_features,
    lay_out_tiles,
    pack_bytes,
)
from boostgate.tree.binning import Binning

_BATCH_VALUES = 1 << 22
_TREES_PER_REFRESH = 10


def bin_by_feature(matrix: StreamedMatrix, binning: Binning, n_threads: int) -> Columns:
    columns = empty_columns(lay_out_features(binning, sparse=False), matrix.shape[0])
    for place, batch in matrix.batches():
        fill_columns(columns, place.start, batch, binning, n_threads)
    return columns


def _batches(matrix: StreamedMatrix | DenseMatrix) -> Iterator[tuple[slice, DenseMatrix]]:
    if isinstance(matrix, StreamedMatrix):
        yield from matrix.batches()
        return
    size = 1 + _BATCH_VALUES // matrix.shape[1]
    for start in range(0, matrix.shape[0], size):
        yield slice(start, start + size), DenseMatrix(matrix.values[start : start + size])


def bin_by_row(
    matrix: StreamedMatrix | DenseMatrix, binning: Binning, n_copies: int, n_threads: int
) -> Columns:
    """Byte bins kept only as the tiles want them, with room for `n_copies` features in a `ColumnCache`."""
    n_rows, features = matrix.shape[0], lay_out_features(binning, sparse=False)
    tiles, n_words = lay_out_tiles(features, n_rows, n_threads)
    tiles = tiles[tiles["storage"] == BYTE]
    for tile in tiles:
        own = features[tile["first"] : tile["stop"]]
        own["first_byte"], own["row_bytes"] = 8 * tile["start"] + np.arange(len(own)), 8 * tile["row_words"]
    columns = empty_columns(features, 0)
    by_row, wide = aligned_zeros((8 * n_words,), np.uint8), np.empty((len(columns.wide), n_rows), np.uint16)
    for place, batch in _batches(matrix):
        binned, shifted = empty_columns(features, batch.shape[0]), tiles.copy()
        fill_columns(binned, 0, batch, binning, n_threads)
        shifted["start"] += place.start * tiles["row_words"]
        pack_bytes(binned, shifted, by_row, n_threads)
        wide[:, place] = binned.wide
    is_byte = features["storage"] == BYTE
    features["column"][is_byte] = -1
    copies = np.empty((min(n_copies, is_byte.sum()), n_rows), np.uint8)
    return columns._replace(bytes=copies, wide=wide, by_row=by_row)


class ColumnCache:
    """Keeps by feature, too, the bins of those features that divide the most rows: they partition faster."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._loads = np.zeros(len(columns.features))
        self._n_trees = 0

    def note(self, nodes: np.ndarray) -> None:
        """Take in a finished tree, while no other one grows."""
        splits = nodes[nodes["left"] != 0]
        self._loads += np.bincount(splits["split"]["feature"], splits["count"], len(self._loads))
        self._n_trees += 1
        if self._n_trees % _TREES_PER_REFRESH == 1:
            self._refresh()
            self._loads /= 2

    def _refresh(self) -> None:
        features, copies = self._columns.features, self._columns.bytes
        candidates = np.flatnonzero(features["storage"] == BYTE)
        wanted, others = np.split(candidates[np.argsort(-self._loads[candidates])], [len(copies)])
        features["column"][others] = -1
        free = set(range(len(copies))) - set(features["column"][wanted])
        for number in wanted[features["column"][wanted] < 0]:
            column, feature = free.pop(), features[number]
            copies[column] = self._columns.by_row[feature["first_byte"] :: feature["row_bytes"]][
                : copies.shape[1]
            ]
            feature["column"] = column
