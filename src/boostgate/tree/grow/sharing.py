"""Divides the heavy steps of a tree among threads: by shards of rows, or by slices of features.

Nothing here decides anything about the tree, so the number of threads never changes it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from boostgate.runtime.board import MIN_SHARED_COST, new_board, share, thread_count
from boostgate.runtime.jit import bare_kernel, inline, task
from boostgate.runtime.memory import aligned_zeros
from boostgate.tree.binning.columns import SPARSE, Columns, count_cells
from boostgate.tree.binning.tiles import Tiles, cut_tiles
from boostgate.tree.grow.fixed_point import count_magnitudes, sum_rows
from boostgate.tree.grow.histogram import TABLE_WORDS, accumulate, new_histograms
from boostgate.tree.grow.nodes import NO_NODE, ROOT, GrowingTree
from boostgate.tree.grow.partition import (
    Routes,
    add_leaf_values,
    new_routes,
    route_and_add,
    rows_of,
    split_rows,
)
from boostgate.tree.grow.sampling import find_runs, sample_shard
from boostgate.tree.grow.search import BUILT, SplitSearch, begin_search, end_search, search_features

# In the unit of the board's costs: searching a cell, and routing a row.
_CELL_COST, _ROUTE_COST = 6, 2
_SUMS = np.dtype([("gradient", "i8"), ("hessian_count", "i8")])


class SharedRows(NamedTuple):
    """The training rows of one tree, and how threads divide them."""

    board: np.ndarray
    columns: Columns
    tiles: Tiles
    routes: Routes
    runs: np.ndarray  # for each shard
    shard_sums: np.ndarray  # for each shard, those of its sampled rows
    shard_histograms: np.ndarray  # for each shard but the first, which sums straight into the node's
    slice_starts: np.ndarray  # a slice is the features that one thread searches, after summing by shards
    parts: np.ndarray  # of the tiles: the tasks for a node that is too small to sum by shards
    tables: np.ndarray  # for each thread, see `histogram`
    row_cost: int  # of adding one row to a histogram


def share_rows(
    columns: Columns, tiles: Tiles, row_numbers: np.ndarray | None, max_nodes: int, n_threads: int
) -> SharedRows:
    """`row_numbers` says where the rows stand in the whole data, if they are only a part of it."""
    features, routes = columns.features, new_routes(columns, n_threads, max_nodes)
    n_cells, parts = count_cells(features), cut_tiles(tiles.tiles, features, n_threads)
    entries_per_row = 2 * len(tiles.cells) // max(columns.bytes.shape[1], 1)
    return SharedRows(
        new_board(n_threads, len(parts)),
        columns,
        tiles,
        routes,
        find_runs(row_numbers, routes.shard_starts),
        np.zeros(n_threads, _SUMS),
        new_histograms(n_threads - 1, n_cells),
        np.searchsorted(features["first_cell"], np.arange(n_threads + 1) * n_cells / n_threads),
        parts,
        aligned_zeros((n_threads, TABLE_WORDS), np.int64),
        int(_ROUTE_COST + (features["storage"] != SPARSE).sum() + entries_per_row),
    )


@bare_kernel
def count_all_magnitudes(board: np.ndarray, gradients: np.ndarray, counts: np.ndarray) -> None:
    """`counts` has what `count_magnitudes` needs for each thread. The totals end in `counts[0, 0]`."""
    share(board, len(counts), len(gradients), _count_shard(gradients, counts))
    totals = counts[0, 0]
    for shard in range(1, len(counts)):
        own = counts[shard, 0]
        for i in range(len(totals)):
            totals[i] += own[i]


@task
def _count_shard(shard: int, thread: int, gradients: np.ndarray, counts: np.ndarray) -> None:
    n_rows, n_shards = len(gradients), len(counts)
    count_magnitudes(gradients[shard * n_rows // n_shards : (shard + 1) * n_rows // n_shards], counts[shard])


@inline
def sample_root(
    rows: SharedRows, gradients: np.ndarray, settings: Any, scale: Any, key: int
) -> tuple[int, int]:
    """Put the sampled rows in the root, and return their sums."""
    job = _sample_shard(rows.routes, rows.runs, gradients, settings, scale, key, rows.shard_sums)
    share(rows.board, len(rows.runs), _ROUTE_COST * len(gradients), job)
    gradient = hessian_count = 0
    for sums in rows.shard_sums:
        gradient, hessian_count = gradient + sums.gradient, hessian_count + sums.hessian_count
    return gradient, hessian_count


@task
def _sample_shard(
    shard: int,
    thread: int,
    routes: Routes,
    runs: np.ndarray,
    gradients: np.ndarray,
    settings: Any,
    scale: Any,
    key: int,
    sums: np.ndarray,
) -> None:
    sample_shard(routes, shard, runs[shard], gradients, settings, scale, key)
    sampled = routes.order[0][routes.ranges[shard, ROOT].start : routes.ranges[shard, ROOT].stop]
    sums[shard].gradient, sums[shard].hessian_count = sum_rows(gradients, sampled, scale)


@inline
def partition(tree: GrowingTree, rows: SharedRows, parent: int) -> None:
    """Hand a split node's rows to its children."""
    job = _partition_shard(rows.columns, rows.routes, tree.nodes, tree.sides, parent)
    share(rows.board, thread_count(rows.board), _ROUTE_COST * tree.nodes[parent].count, job)


@task
def _partition_shard(
    shard: int,
    thread: int,
    columns: Columns,
    routes: Routes,
    nodes: np.ndarray,
    sides: np.ndarray,
    parent: int,
) -> None:
    split_rows(columns, routes, shard, nodes, sides, parent)


@inline
def find_splits(
    tree: GrowingTree,
    search: SplitSearch,
    rows: SharedRows,
    gradients: np.ndarray,
    parent: int,
    built: int,
    derived: int,
) -> None:
    """Partition `parent`, sum the histogram of `built`, and find the best splits of that and of `derived`.

    A large node is summed by shards, each right after it is partitioned, and then searched by slices.
    A small one, or one with many tiles, is summed and searched by parts of the tiles.
    """
    pair, n_threads, n_cells = (built, derived), thread_count(rows.board), tree.histograms.shape[1] // 2
    begin_search(tree, search, pair)
    cost = tree.nodes[built].count * rows.row_cost
    by_shards = (
        n_threads > 1
        and cost > MIN_SHARED_COST + 2 * n_threads * n_cells
        and len(rows.tiles.tiles) < 4 * n_threads
    )
    if by_shards:
        histogram, scale = tree.histograms[tree.nodes[built].slot], tree.scale[0]
        job = _partition_and_sum(rows, tree.nodes, tree.sides, parent, built, gradients, scale, histogram)
        share(rows.board, n_threads, cost, job)
    elif parent != NO_NODE:
        partition(tree, rows, parent)
    n_tasks, cost = (n_threads, 0) if by_shards else (len(rows.parts), cost)
    share(
        rows.board,
        n_tasks,
        cost + _CELL_COST * n_cells,
        _search(tree, search, rows, gradients, pair, by_shards),
    )
    end_search(tree, search, pair, n_tasks)


@task
def _partition_and_sum(
    shard: int,
    thread: int,
    rows: SharedRows,
    nodes: np.ndarray,
    sides: np.ndarray,
    parent: int,
    built: int,
    gradients: np.ndarray,
    scale: Any,
    histogram: np.ndarray,
) -> None:
    if parent != NO_NODE:
        split_rows(rows.columns, rows.routes, shard, nodes, sides, parent)
    own = rows.shard_histograms[shard - 1] if shard else histogram
    sum_histogram(
        rows, rows.tiles.tiles, range(shard, shard + 1), nodes, built, gradients, scale, thread, own
    )


@task
def _search(
    index: int,
    thread: int,
    tree: GrowingTree,
    search: SplitSearch,
    rows: SharedRows,
    gradients: np.ndarray,
    pair: tuple[int, int],
    is_summed: bool,
) -> None:
    if is_summed:
        features, addends = (
            range(rows.slice_starts[index], rows.slice_starts[index + 1]),
            rows.shard_histograms,
        )
    else:
        part, shards, nodes = rows.parts[index : index + 1], range(len(rows.runs)), tree.nodes
        histogram = tree.histograms[nodes[pair[BUILT]].slot]
        sum_histogram(rows, part, shards, nodes, pair[BUILT], gradients, tree.scale[0], thread, histogram)
        features, addends = range(part[0].first, part[0].stop), rows.shard_histograms[:0]
    search_features(tree, search, pair, features, addends, index, thread)


@inline
def sum_histogram(
    rows: SharedRows,
    tiles: np.ndarray,
    shards: range,
    nodes: np.ndarray,
    number: int,
    gradients: np.ndarray,
    scale: Any,
    thread: int,
    out: np.ndarray,
) -> None:
    """Set the cells of these tiles to the sums of a node's rows in these shards."""
    for tile in tiles:
        out[2 * tile.first_cell : 2 * tile.stop_cell] = 0
        for shard in shards:
            own = rows_of(rows.routes, shard, nodes, number)
            accumulate(rows.columns, rows.tiles, tile, gradients, own, scale, rows.tables[thread], out)


@bare_kernel
def add_tree(
    board: np.ndarray,
    columns: Columns,
    routes: Routes,
    is_routed: bool,
    nodes: np.ndarray,
    sides: np.ndarray,
    rate: float,
    margins: np.ndarray,
) -> None:
    """Add a finished tree to the margins. With `is_routed`, the rows that grew it are still in its leaves."""
    job = _add_to_shard(columns, routes, is_routed, nodes, sides, rate, margins)
    share(board, len(routes.ranges), len(margins), job)


@task
def _add_to_shard(
    shard: int,
    thread: int,
    columns: Columns,
    routes: Routes,
    is_routed: bool,
    nodes: np.ndarray,
    sides: np.ndarray,
    rate: float,
    margins: np.ndarray,
) -> None:
    first = routes.shard_starts[shard]
    if is_routed:
        add_leaf_values(routes, shard, nodes, rate, margins)
        first = routes.ranges[shard, ROOT].stop
    else:
        order = routes.order[0][first : routes.shard_starts[shard + 1]]
        for i in range(len(order)):
            order[i] = first + i
    route_and_add(columns, routes, shard, first, nodes, sides, rate, margins)
