"""Divides the heavy steps of a tree among threads: by shards of rows, or by slices of features.

Nothing here decides anything about the tree, so the number of threads never changes it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from boostgate.runtime.board import MIN_SHARED_COST, share, thread_count
from boostgate.runtime.jit import bare_kernel, inline, inner, task, view
from boostgate.runtime.memory import aligned_zeros
from boostgate.runtime.pinned import pin
from boostgate.tree.binning.columns import SPARSE, count_cells
from boostgate.tree.binning.tiles import Tiles, cut_tiles
from boostgate.tree.grow.fixed_point import SCALE, record
from boostgate.tree.grow.histogram import Bins, NodeRows, add, new_bins, new_histograms, sum_tile
from boostgate.tree.grow.nodes import NO_NODE, GrowingTree, TreeNodes
from boostgate.tree.grow.partition import Routes, split_rows
from boostgate.tree.grow.sampling import find_runs, sample_shard
from boostgate.tree.grow.scales import count_magnitudes
from boostgate.tree.grow.search import BUILT, SplitSearch, begin_search, end_search, search_features
from boostgate.tree.grow.table import TABLE_WORDS

# In the unit of the board's costs: searching a cell, fetching one from another core, and routing a row.
_CELL_COST, _MERGE_COST, _ROUTE_COST = 3, 8, 2
_SUMS = record("gradient hessian_count")


class Sharing(NamedTuple):
    """How threads divide the work, and their scratch space. Trees that grow in turn can have the same."""

    board: np.ndarray
    bins: Bins
    parts: np.ndarray  # of the tiles: the tasks for a node that is too small to sum by shards
    slice_starts: np.ndarray  # a slice is the members that one thread searches, after summing by shards
    row_cost: int  # of adding one row to a histogram
    n_cells: int
    runs: np.ndarray  # for each shard
    shard_sums: np.ndarray  # for each shard, those of its sampled rows
    shard_histograms: np.ndarray  # for each shard but the first, which sums straight into the node's
    tables: np.ndarray  # for each thread, see `histogram`


class SharedRows(NamedTuple):
    """The training rows of one tree."""

    sharing: Sharing
    routes: Routes
    # Rows as in `fixed_point`, for each output or else for the tree's. The two may be one array.
    given: np.ndarray
    gradients: np.ndarray  # as histograms read them
    output: np.ndarray  # one number
    scale: np.ndarray  # one record


def new_sharing(board: np.ndarray, routes: Routes, tiles: Tiles, row_numbers: np.ndarray | None) -> Sharing:
    """`row_numbers` says where the rows stand in the whole data, if they are only a part of it."""
    columns, n_threads = routes.columns, len(routes.ranges)
    cell_starts = np.cumsum(np.append(0, columns.features["n_bins"][tiles.members["feature"]]))
    updates = tiles.tiles["n_bytes"][tiles.tiles["storage"] != SPARSE].sum()
    updates += 2 * len(tiles.cells) // max(columns.bytes.shape[1], 1)
    return Sharing(
        board,
        new_bins(columns, tiles),
        cut_tiles(tiles, n_threads),
        np.searchsorted(cell_starts, np.linspace(0, cell_starts[-1], n_threads + 1)),
        int(_ROUTE_COST + updates),
        int(cell_starts[-1]),
        find_runs(row_numbers, routes.shard_starts),
        np.zeros(n_threads, _SUMS),
        new_histograms(n_threads - 1, count_cells(columns.features)),
        aligned_zeros((n_threads, TABLE_WORDS), np.int64),
    )


def share_rows(sharing: Sharing, routes: Routes, given: np.ndarray, gradients: np.ndarray) -> SharedRows:
    return pin(SharedRows(sharing, routes, given, gradients, np.zeros(1, np.int64), np.zeros(1, SCALE)))


def most_tasks(tiles: Tiles, n_threads: int) -> int:
    """Of any job on these tiles."""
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


@view
def _of_output(rows: SharedRows, by_output: np.ndarray) -> np.ndarray:
    return by_output[min(rows.output[0], len(by_output) - 1)]


@inline
def sample_root(rows: SharedRows, settings: Any, output: int, key: int) -> tuple[int, int]:
    """Begin a tree for this output: put the sampled rows in the root, and return their sums."""
    sharing, rows.output[0] = rows.sharing, output
    job = _sample_shard(rows, (settings, rows.scale[0], key))
    share(sharing.board, len(sharing.runs), _ROUTE_COST * rows.given.shape[1], job)
    gradient = hessian_count = 0
    for sums in sharing.shard_sums:
        gradient, hessian_count = gradient + sums.gradient, hessian_count + sums.hessian_count
    return gradient, hessian_count


@task
def _sample_shard(shard: int, _: int, rows: SharedRows, tree: Any) -> None:
    sums, runs = rows.sharing.shard_sums[shard], rows.sharing.runs[shard]
    given, gradients = _of_output(rows, rows.given), _of_output(rows, rows.gradients)
    sums.gradient, sums.hessian_count = sample_shard(rows.routes, shard, runs, given, gradients, tree)


@inline
def note_features(tree: GrowingTree, rows: SharedRows) -> None:
    """Spare the tree the histograms of the features that it may not use."""
    bins = rows.sharing.bins
    bins.is_needed[:] = False
    for member in bins.tiles.members:
        bins.is_needed[member.byte] |= tree.in_tree[tree.features[member.feature].index]


@inline
def partition(tree: GrowingTree, rows: SharedRows, parent: int) -> None:
    """Hand a split node's rows to its children."""
    cost = _ROUTE_COST * tree.nodes[parent].count
    share(rows.sharing.board, len(rows.sharing.runs), cost, _partition_shard(tree, rows, parent))


@task
def _partition_shard(shard: int, _: int, tree: GrowingTree, rows: SharedRows, parent: int) -> None:
    split_rows(rows.routes, shard, TreeNodes(tree.nodes, tree.sides), parent)


@inner
def find_splits(
    tree: GrowingTree, search: SplitSearch, rows: SharedRows, parent: int, built: int, subtracted: int
) -> None:
    """Partition `parent`, sum the histogram of `built`, and find the best splits of it and its sibling.

    A large node is summed by shards, each right after it is partitioned, and then searched by slices.
    A small one, or one with many tiles, is summed and searched by parts of the tiles.
    """
    pair, sharing = (built, subtracted), rows.sharing
    begin_search(tree, search, pair)
    cost, n_threads = tree.nodes[built].count * sharing.row_cost, thread_count(sharing.board)
    is_large = cost > MIN_SHARED_COST + _MERGE_COST * n_threads * sharing.n_cells
    by_shards = n_threads > 1 and is_large and len(sharing.bins.tiles.tiles) < 4 * n_threads
    if by_shards:
        share(sharing.board, n_threads, cost, _partition_and_sum(tree, rows, parent, built))
    elif parent != NO_NODE:
        partition(tree, rows, parent)
    n_tasks, cost = (n_threads, 0) if by_shards else (len(sharing.parts), cost)
    job = _search(tree, search, rows, pair, by_shards)
    share(sharing.board, n_tasks, cost + _CELL_COST * sharing.n_cells, job)
    end_search(tree, search, pair, n_tasks)


@task
def _partition_and_sum(
    shard: int, thread: int, tree: GrowingTree, rows: SharedRows, parent: int, built: int
) -> None:
    if parent != NO_NODE:
        split_rows(rows.routes, shard, TreeNodes(tree.nodes, tree.sides), parent)
    out = rows.sharing.shard_histograms[shard - 1] if shard else tree.histograms[tree.nodes[built].slot]
    sum_shard(rows, shard, thread, tree.nodes, built, out)


@inline
def sum_shard(
    rows: SharedRows, shard: int, thread: int, nodes: np.ndarray, number: int, out: np.ndarray
) -> None:
    routes, bins = rows.routes, rows.sharing.bins
    order, ranges = routes.order[nodes[number].depth & 1], routes.ranges[shard : shard + 1, number]
    own = NodeRows(order, ranges, _of_output(rows, rows.gradients), rows.scale[0])
    for tile in bins.tiles.tiles:
        sum_tile(bins, tile, own, rows.sharing.tables[thread], out)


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
    routes, sharing = rows.routes, rows.sharing
    if is_summed:
        first, stop = sharing.slice_starts[index], sharing.slice_starts[index + 1]
        addends = sharing.shard_histograms
    else:
        part, node = sharing.parts[index], tree.nodes[pair[BUILT]]
        order, ranges = routes.order[node.depth & 1], routes.ranges[:, pair[BUILT]]
        own = NodeRows(order, ranges, _of_output(rows, rows.gradients), rows.scale[0])
        sum_tile(sharing.bins, part, own, sharing.tables[thread], tree.histograms[node.slot])
        first, stop, addends = part.first, part.stop, sharing.shard_histograms[:0]
    search_features(tree, search, pair, sharing.bins.tiles.members[first:stop], addends, index, thread)
