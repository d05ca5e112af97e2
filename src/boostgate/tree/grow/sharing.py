"""Divides the heavy steps of a tree among threads: by shards of rows, or by slices of features.

Nothing here decides anything about the tree, so the number of threads never changes it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from boostgate.runtime.board import MIN_SHARED_COST, new_board, share, thread_count
from boostgate.runtime.jit import bare_kernel, inline, inner, task
from boostgate.runtime.memory import aligned_zeros
from boostgate.tree.binning.columns import SPARSE, Columns, count_cells
from boostgate.tree.binning.tiles import Tiles, cut_tiles
from boostgate.tree.grow.fixed_point import SCALE, count_magnitudes
from boostgate.tree.grow.histogram import TABLE_WORDS, NodeRows, add, new_histograms, sum_tile
from boostgate.tree.grow.nodes import NO_NODE, GrowingTree, TreeNodes
from boostgate.tree.grow.partition import Routes, new_routes, split_rows
from boostgate.tree.grow.sampling import find_runs, sample_shard
from boostgate.tree.grow.search import BUILT, SplitSearch, begin_search, end_search, search_features

# In the unit of the board's costs: searching a cell, fetching one from another core, and routing a row.
_CELL_COST, _MERGE_COST, _ROUTE_COST = 6, 8, 2
_SUMS = np.dtype([("gradient", "i8"), ("hessian_count", "i8")])


class SharedTiles(NamedTuple):
    tiles: Tiles
    parts: np.ndarray  # of the tiles: the tasks for a node that is too small to sum by shards
    slice_starts: np.ndarray  # a slice is the members that one thread searches, after summing by shards
    row_cost: int  # of adding one row to a histogram
    n_cells: int


class SharedRows(NamedTuple):
    """The training rows of one tree, and how threads divide them."""

    board: np.ndarray
    routes: Routes
    tiling: SharedTiles
    runs: np.ndarray  # for each shard
    shard_sums: np.ndarray  # for each shard, those of its sampled rows
    shard_histograms: np.ndarray  # for each shard but the first, which sums straight into the node's
    tables: np.ndarray  # for each thread, see `histogram`
    gradients: np.ndarray  # rows as in `fixed_point`, which are overwritten
    scale: np.ndarray  # one record


def share_tiles(tiles: Tiles, columns: Columns, n_threads: int) -> SharedTiles:
    cell_starts = np.cumsum(np.append(0, columns.features["n_bins"][tiles.members["feature"]]))
    updates = tiles.tiles["n_bytes"][tiles.tiles["storage"] != SPARSE].sum()
    updates += 2 * len(tiles.cells) // max(columns.bytes.shape[1], 1)
    slice_starts = np.searchsorted(cell_starts, np.linspace(0, cell_starts[-1], n_threads + 1))
    return SharedTiles(
        tiles, cut_tiles(tiles, n_threads), slice_starts, int(_ROUTE_COST + updates), int(cell_starts[-1])
    )


def share_rows(
    columns: Columns, tiles: Tiles, row_numbers: np.ndarray | None, max_nodes: int, n_threads: int
) -> SharedRows:
    """`row_numbers` says where the rows stand in the whole data, if they are only a part of it."""
    routes = new_routes(columns, n_threads, max_nodes)
    return SharedRows(
        new_board(n_threads, most_tasks(tiles, n_threads)),
        routes,
        share_tiles(tiles, columns, n_threads),
        find_runs(row_numbers, routes.shard_starts),
        np.zeros(n_threads, _SUMS),
        new_histograms(n_threads - 1, count_cells(columns.features)),
        aligned_zeros((n_threads, TABLE_WORDS), np.int64),
        np.zeros(0, np.int64),
        np.zeros(1, SCALE),
    )


def most_tasks(tiles: Tiles, n_threads: int) -> int:
    """Of any job on these tiles, or on some of their features."""
    return n_threads + len(tiles.tiles)


@bare_kernel
def count_all_magnitudes(
    board: np.ndarray, gradients: np.ndarray, counts: np.ndarray, totals: np.ndarray
) -> None:
    """`counts` has what `count_magnitudes` needs for each thread."""
    share(board, len(counts), len(gradients), _count_shard(gradients, counts))
    totals[:] = 0
    for shard in range(len(counts)):
        add(totals, counts[shard, 0])


@task
def _count_shard(shard: int, thread: int, gradients: np.ndarray, counts: np.ndarray) -> None:
    n_rows, n_shards = len(gradients), len(counts)
    count_magnitudes(gradients[shard * n_rows // n_shards : (shard + 1) * n_rows // n_shards], counts[shard])


@inline
def sample_root(rows: SharedRows, settings: Any, key: int) -> tuple[int, int]:
    """Put the sampled rows in the root, and return their sums."""
    job = _sample_shard(
        rows.routes, rows.runs, rows.gradients, (settings, rows.scale[0], key), rows.shard_sums
    )
    share(rows.board, len(rows.runs), _ROUTE_COST * len(rows.gradients), job)
    gradient = hessian_count = 0
    for sums in rows.shard_sums:
        gradient, hessian_count = gradient + sums.gradient, hessian_count + sums.hessian_count
    return gradient, hessian_count


@task
def _sample_shard(
    shard: int, _: int, routes: Routes, runs: np.ndarray, gradients: np.ndarray, tree: Any, sums: Any
) -> None:
    sums[shard].gradient, sums[shard].hessian_count = sample_shard(
        routes, shard, runs[shard], gradients, tree
    )


@inline
def partition(tree: GrowingTree, rows: SharedRows, parent: int) -> None:
    """Hand a split node's rows to its children."""
    job = _partition_shard(rows.routes, TreeNodes(tree.nodes, tree.sides), parent)
    share(rows.board, len(rows.runs), _ROUTE_COST * tree.nodes[parent].count, job)


@task
def _partition_shard(shard: int, _: int, routes: Routes, tree: TreeNodes, parent: int) -> None:
    split_rows(routes, shard, tree, parent)


@inner
def find_splits(
    tree: GrowingTree, search: SplitSearch, rows: SharedRows, parent: int, built: int, derived: int
) -> None:
    """Partition `parent`, sum the histogram of `built`, and find the best splits of that and of `derived`.

    A large node is summed by shards, each right after it is partitioned, and then searched by slices.
    A small one, or one with many tiles, is summed and searched by parts of the tiles.
    """
    pair, tiling, n_threads = (built, derived), rows.tiling, thread_count(rows.board)
    begin_search(tree, search, pair)
    cost = tree.nodes[built].count * tiling.row_cost
    is_large = cost > MIN_SHARED_COST + _MERGE_COST * n_threads * tiling.n_cells
    by_shards = n_threads > 1 and is_large and len(tiling.tiles.tiles) < 4 * n_threads
    if by_shards:
        histogram = tree.histograms[tree.nodes[built].slot]
        job = _partition_and_sum(rows, TreeNodes(tree.nodes, tree.sides), parent, built, histogram)
        share(rows.board, n_threads, cost, job)
    elif parent != NO_NODE:
        partition(tree, rows, parent)
    n_tasks, cost = (n_threads, 0) if by_shards else (len(tiling.parts), cost)
    job = _search(tree, search, rows, pair, by_shards)
    share(rows.board, n_tasks, cost + _CELL_COST * tiling.n_cells, job)
    end_search(tree, search, pair, n_tasks)


@task
def _partition_and_sum(
    shard: int, thread: int, rows: SharedRows, tree: TreeNodes, parent: int, built: int, first: np.ndarray
) -> None:
    if parent != NO_NODE:
        split_rows(rows.routes, shard, tree, parent)
    sum_shard(rows, shard, thread, tree.nodes, built, rows.shard_histograms[shard - 1] if shard else first)


@inline
def sum_shard(
    rows: SharedRows, shard: int, thread: int, nodes: np.ndarray, number: int, out: np.ndarray
) -> None:
    routes, tiles = rows.routes, rows.tiling.tiles
    ranges = routes.ranges[shard : shard + 1, number]
    own = NodeRows(routes.order[nodes[number].depth & 1], ranges, rows.gradients, rows.scale[0])
    for tile in tiles.tiles:
        sum_tile(routes.columns, tiles, tile, own, rows.tables[thread], out)


@task
def _search(
    index: int,
    thread: int,
    tree: GrowingTree,
    search: SplitSearch,
    rows: SharedRows,
    pair: Any,
    is_summed: bool,
) -> None:
    routes, tiling = rows.routes, rows.tiling
    if is_summed:
        first, stop = tiling.slice_starts[index], tiling.slice_starts[index + 1]
        addends = rows.shard_histograms
    else:
        part, node = tiling.parts[index], tree.nodes[pair[BUILT]]
        own = NodeRows(
            routes.order[node.depth & 1], routes.ranges[:, pair[BUILT]], rows.gradients, rows.scale[0]
        )
        sum_tile(routes.columns, tiling.tiles, part, own, rows.tables[thread], tree.histograms[node.slot])
        first, stop, addends = part.first, part.stop, rows.shard_histograms[:0]
    search_features(tree, search, pair, tiling.tiles.members[first:stop], addends, index, thread)
