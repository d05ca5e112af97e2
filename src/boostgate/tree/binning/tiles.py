"""Rows as bins, row by row, which is how histograms read them. A tile holds some features of every row.

Features with few bins share a byte, as the digits of one number. One update of that byte's histogram then
serves them all, and theirs are its margins.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from boostgate.data.matrix import DenseMatrix
from boostgate.data.streamed import StreamedMatrix
from boostgate.runtime.board import helpers_at, new_board, share, thread_count
from boostgate.runtime.intrinsics import stack_array
from boostgate.runtime.jit import bare_kernel, task
from boostgate.runtime.memory import aligned_zeros
from boostgate.tree.binning.columns import (
    BYTE,
    SPARSE,
    WIDE,
    Columns,
    empty_columns,
    fill_columns,
    index_binning,
    lay_out_features,
)
from boostgate.tree.binning.cuts import Binning

TILE_BYTES = 32  # half a cache line of bins, and a table that stays near the first-level cache
_SPARSE_TILE_CELLS = 16_384  # 256 KiB of histogram. Fewer are not worth a thread
_PACKED_ROWS = 1024  # their words stay in the first-level cache while bytes are added to them
_BATCH_VALUES = 1 << 22  # binned at a time, which bounds the copies that this takes
_TREES_PER_REFRESH = 10  # copying a column out costs about what it saves in a few trees

# A feature's place in a BYTE tile: its bin, less `first_bin`, is the digit that counts `stride` in `byte`.
# Those of one byte follow each other, the highest digit first. In other tiles, each has a byte in name only.
MEMBER = np.dtype([(name, "i8") for name in ("feature", "byte", "stride", "first_bin", "n_digits")])
# The members from `first` to `stop`, which have `n_bytes` from `first_byte` on. `start` locates row 0.
TILE = np.dtype(
    [(name, "i8") for name in ("storage", "first", "stop", "first_byte", "n_bytes", "start", "row_bytes")]
    + [("n_digits", "i8")]  # of all its bytes together: the size of its table
)


class Tiles(NamedTuple):
    tiles: np.ndarray
    members: np.ndarray
    bytes: np.ndarray  # for each BYTE tile, each row's bins; then a word of padding
    row_starts: np.ndarray  # for each SPARSE tile, (rows + 1) positions in `cells`
    cells: np.ndarray


def make_tiles(columns: Columns, max_leaves: int, n_threads: int) -> Tiles:
    features, n_rows = columns.features, columns.bytes.shape[1]
    if len(columns.by_row):
        return _lay_out(_members(features), features, n_rows, n_threads)._replace(bytes=columns.by_row)
    # Taking a shared byte's histogram apart must cost less than the updates that it saves in a typical node.
    members = _members(features, columns.bytes, min(256, 2 * n_rows // max_leaves))
    tiles = _lay_out(members, features, n_rows, n_threads)
    tiles = tiles._replace(bytes=aligned_zeros((_size(tiles.tiles, n_rows),), np.uint8))
    with helpers_at(board := new_board(n_threads)):
        pack_bytes(board, columns, tiles)
    if len(sparse := tiles.tiles[tiles.tiles["storage"] == SPARSE]):
        tiles = tiles._replace(
            row_starts=np.zeros(len(sparse) * (n_rows + 1) + 1, np.int64),
            cells=np.empty(len(columns.entry_rows), np.uint32),
        )
        _pack_entries(columns, sparse, tiles.row_starts, tiles.cells)
    return tiles


def _members(features: np.ndarray, bins: np.ndarray | None = None, most_digits: int = 0) -> np.ndarray:
    """Those with the most bins open a byte each, and those with the fewest fill it up."""
    members = np.zeros(len(features), MEMBER)
    members["feature"] = members["byte"] = np.arange(len(features))
    members["stride"], members["n_digits"] = 1, features["n_bins"]
    few = np.flatnonzero((features["storage"] == BYTE) & (2 * features["n_bins"] <= most_digits + 2))
    if bins is None or len(few) < 2:
        return members
    members["first_bin"][few] = [bins[column].min(initial=1) for column in few]  # most have no missing values
    members["n_digits"] -= members["first_bin"]
    left = collections.deque(
        members[number] for number in few[np.argsort(members["n_digits"][few], kind="stable")]
    )
    while left:
        last = left.pop()
        while left and (stride := last["stride"] * last["n_digits"]) * left[0]["n_digits"] <= most_digits:
            left[0]["byte"], left[0]["stride"] = last["byte"], stride
            last = left.popleft()
    members["byte"] = np.unique(members["byte"], return_inverse=True)[1]
    return members[np.lexsort((members["n_digits"] == 1, -members["stride"], members["byte"]))]


def _lay_out(members: np.ndarray, features: np.ndarray, n_rows: int, n_threads: int) -> Tiles:
    """Tiles without rows."""
    storage = features["storage"][members["feature"]]
    first_wide, first_sparse = np.searchsorted(storage, [WIDE, SPARSE])
    n_bytes = members["byte"][first_wide - 1] + 1 if first_wide else 0
    cell_starts = np.cumsum([0, *features["n_bins"][members["feature"][first_sparse:]]])
    n_sparse = min(n_threads, 1 + cell_starts[-1] // _SPARSE_TILE_CELLS)
    bounds = (
        np.searchsorted(
            members["byte"], np.linspace(0, n_bytes, 1 + -(-n_bytes // TILE_BYTES)).astype(np.int64)
        ),
        np.arange(first_wide, first_sparse),
        first_sparse + np.searchsorted(cell_starts, np.linspace(0, cell_starts[-1], n_sparse + 1)),
    )
    tiles = _between(np.unique(np.concatenate(bounds)), members)
    tiles["storage"], tiles["row_bytes"] = storage[tiles["first"]], -(-tiles["n_bytes"] // 8) * 8
    sizes = np.where(tiles["storage"] == SPARSE, n_rows + 1, tiles["row_bytes"] * -(-n_rows // 8) * 8)
    tiles["start"] = np.cumsum(sizes) - sizes  # a matrix has no SPARSE tiles, or no others
    return Tiles(tiles, members, np.zeros(0, np.uint8), np.zeros(0, np.int64), np.zeros(0, np.uint32))


def _between(bounds: np.ndarray, members: np.ndarray) -> np.ndarray:
    tiles = np.zeros(len(bounds) - 1, TILE)
    tiles["first"], tiles["stop"], tiles["first_byte"] = bounds[:-1], bounds[1:], members["byte"][bounds[:-1]]
    tiles["n_bytes"] = members["byte"][bounds[1:] - 1] + 1 - tiles["first_byte"]
    is_highest = np.diff(members["byte"], prepend=-1) > 0
    digits = np.cumsum(np.append(0, is_highest * members["stride"] * members["n_digits"]))
    tiles["n_digits"] = np.diff(digits[bounds])
    return tiles


def _size(tiles: np.ndarray, n_rows: int) -> int:
    return int(tiles["row_bytes"][tiles["storage"] == BYTE].sum()) * -(-n_rows // 8) * 8 + 8


def cut_tiles(tiles: Tiles, n_threads: int) -> np.ndarray:
    """The tiles, with the BYTE ones cut between bytes if they are too few to give each thread one."""
    whole, is_byte = tiles.tiles, tiles.tiles["storage"] == BYTE
    counts = np.where(
        is_byte, np.minimum(n_threads // max(1, is_byte.sum()), whole["n_bytes"] // 2).clip(1), 1
    )
    owners = np.repeat(whole, counts)
    numbers = np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)  # within their tile
    skipped = numbers * owners["n_bytes"] // np.repeat(counts, counts)
    firsts = np.searchsorted(tiles.members["byte"], owners["first_byte"] + skipped)
    parts = _between(np.append(firsts, len(tiles.members)), tiles.members)
    parts["storage"], parts["row_bytes"] = owners["storage"], owners["row_bytes"]
    parts["start"] = owners["start"] + skipped
    return parts


@bare_kernel
def pack_bytes(board: np.ndarray, columns: Columns, tiles: Tiles) -> None:
    share(board, thread_count(board), columns.bytes.size, _pack_shard(thread_count(board), columns, tiles))


@task
def _pack_shard(shard: int, _: int, n_shards: int, columns: Columns, tiles: Tiles) -> None:
    n_rows, words = columns.bytes.shape[1], tiles.bytes.view(np.int64)
    stop, block = (shard + 1) * n_rows // n_shards, stack_array(_PACKED_ROWS)
    for row in range(shard * n_rows // n_shards, stop, _PACKED_ROWS):
        for tile in tiles.tiles:
            at, step = tile.first, tile.row_bytes >> 3
            for word in range(step if tile.storage == BYTE else 0):
                block[:] = 0
                while at < tile.stop and (tiles.members[at].byte - tile.first_byte) >> 3 == word:
                    member, at = tiles.members[at], at + 1
                    bins = columns.bytes[columns.features[member.feature].column][row:stop][:_PACKED_ROWS]
                    first_bin, stride = np.uint8(member.first_bin), np.uint8(member.stride)
                    shift = 8 * (member.byte - tile.first_byte) & 63
                    for i in range(len(bins)):
                        block[i] += np.int64(np.uint8(np.uint8(bins[i] - first_bin) * stride)) << shift
                out = words[(tile.start >> 3) + row * step + word :]
                for i in range(min(stop - row, _PACKED_ROWS)):
                    out[np.uint64(i * step)] = block[i]


@bare_kernel
def _pack_entries(columns: Columns, tiles: np.ndarray, row_starts: np.ndarray, cells: np.ndarray) -> None:
    # Sparse features are members in their own order.
    # A counting sort: `row_starts` holds counts, then each row's end, and at last each row's start.
    for tile in tiles:
        first, last = columns.features[tile.first].column, columns.features[tile.stop - 1].column
        for entry in range(columns.entry_starts[first], columns.entry_starts[last + 1]):
            row_starts[tile.start + columns.entry_rows[entry]] += 1
    for i in range(1, len(row_starts)):
        row_starts[i] += row_starts[i - 1]
    for tile in tiles:
        for feature in columns.features[tile.first : tile.stop]:
            for entry in range(
                columns.entry_starts[feature.column], columns.entry_starts[feature.column + 1]
            ):
                row = tile.start + columns.entry_rows[entry]
                row_starts[row] -= 1
                cells[row_starts[row]] = feature.first_cell + columns.entry_bins[entry]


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
    """For rows too many to keep twice: only the tiles, and room for `n_copies` in a `ColumnCache`."""
    n_rows, features, index = matrix.shape[0], lay_out_features(binning, sparse=False), index_binning(binning)
    tiles, board = _lay_out(_members(features), features, n_rows, n_threads), new_board(n_threads)
    for tile in tiles.tiles[tiles.tiles["storage"] == BYTE]:
        own = features[tile["first"] : tile["stop"]]
        own["first_byte"], own["row_bytes"] = tile["start"] + np.arange(len(own)), tile["row_bytes"]
    columns, by_row = empty_columns(features, 0), aligned_zeros((_size(tiles.tiles, n_rows),), np.uint8)
    wide = np.empty((len(columns.wide), n_rows), np.uint16)
    for place, batch in _batches(matrix):
        binned, shifted = empty_columns(features, batch.shape[0]), tiles.tiles.copy()
        fill_columns(binned, 0, batch, index, n_threads)
        shifted["start"] += place.start * shifted["row_bytes"]
        with helpers_at(board):
            pack_bytes(board, binned, tiles._replace(tiles=shifted, bytes=by_row))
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
            bins = self._columns.by_row[feature["first_byte"] :: feature["row_bytes"]]
            copies[column] = bins[: copies.shape[1]]
            feature["column"] = column
