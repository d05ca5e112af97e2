"""Bins rows that come batch by batch."""

from __future__ import annotations

import numpy as np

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


def bin_by_feature(matrix: StreamedMatrix, binning: Binning, n_threads: int) -> Columns:
    columns = empty_columns(lay_out_features(binning, sparse=False), matrix.shape[0])
    for place, batch in matrix.batches():
        fill_columns(columns, place.start, batch, binning, n_threads)
    return columns


def bin_by_row(matrix: StreamedMatrix, binning: Binning, n_threads: int) -> Columns:
    """For training rows in the least memory: their byte bins are kept only as the tiles will want them."""
    n_rows, features = matrix.shape[0], lay_out_features(binning, sparse=False)
    tiles, n_words = lay_out_tiles(features, n_rows, n_threads)
    tiles = tiles[tiles["storage"] == BYTE]
    for tile in tiles:
        own = features[tile["first"] : tile["stop"]]
        own["first_byte"], own["row_bytes"] = 8 * tile["start"] + np.arange(len(own)), 8 * tile["row_words"]
    columns = empty_columns(features, 0)
    by_row, wide = aligned_zeros((8 * n_words,), np.uint8), np.empty((len(columns.wide), n_rows), np.uint16)
    for place, batch in matrix.batches():
        binned, shifted = empty_columns(features, batch.shape[0]), tiles.copy()
        fill_columns(binned, 0, batch, binning, n_threads)
        shifted["start"] += place.start * tiles["row_words"]
        pack_bytes(binned, shifted, by_row, n_threads)
        wide[:, place] = binned.wide
    return columns._replace(bytes=np.empty((0, n_rows), np.uint8), wide=wide, by_row=by_row)
