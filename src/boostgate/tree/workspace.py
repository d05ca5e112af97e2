"""All the memory that growing one tree needs. It is allocated once, and kernels allocate nothing."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from boostgate.runtime.board import new_board
from boostgate.runtime.memory import aligned_zeros
from boostgate.tree.binned import SPARSE, Columns, Tiles, count_cells, cut_tiles
from boostgate.tree.categories import N_BUCKETS, WORK_ROWS
from boostgate.tree.fixed_point import N_COPIES, N_MAGNITUDES, SCALE
from boostgate.tree.histogram import TABLE_WORDS
from boostgate.tree.nodes import Constraints
from boostgate.tree.partition import Routes, new_routes
from boostgate.tree.records import NODE, SPLIT
from boostgate.tree.split import NOISE_OFFSETS

# Past this, the leaves least likely to be split give up their histograms, and rebuild them if they are.
HISTOGRAM_BYTES = 256 << 20

# The job on the board: partition `parent`, sum the histogram of `built`, and subtract it for `derived`.
_JOB_FIELDS = ("kind", "parent", "built", "derived", "by_rows", "search_built", "search_derived")
_STATE = np.dtype([(name, "i8") for name in (*_JOB_FIELDS, "n_nodes", "row_cost", "n_cells")])


class Workspace(NamedTuple):
    columns: Columns
    tiles: Tiles
    parts: np.ndarray  # of the tiles: the tasks for a node that is too small to share by rows
    routes: Routes
    constraints: Constraints
    settings: np.ndarray  # one record, as are the next two
    scale: np.ndarray
    state: np.ndarray
    nodes: np.ndarray
    sides: np.ndarray  # uint32 (nodes, words): the bins that go left
    priorities: np.ndarray  # per node; 0 unless it is a leaf with a split
    histograms: np.ndarray  # a row per slot, then one for each shard but the first
    owners: np.ndarray  # per slot, its node or -1
    allowed: np.ndarray  # bool (3, features): for the built node, the derived one, and the tree
    noise: np.ndarray
    shard_starts: np.ndarray  # a shard is one thread's rows
    shard_sums: np.ndarray  # (shards, 8): the sums of its sampled rows
    magnitudes: np.ndarray
    slice_starts: np.ndarray  # a slice is one thread's features
    found: np.ndarray  # (tasks, 3) splits: the best for the built and the derived node, and scratch
    tables: np.ndarray  # per thread, as is the next
    work: np.ndarray
    board: np.ndarray


def new_workspace(
    columns: Columns, tiles: Tiles, settings: np.ndarray, constraints: Constraints, n_threads: int
) -> Workspace:
    features, n_rows = columns.features, columns.bytes.shape[1]
    max_leaves, n_cells, max_bins = (
        int(settings["max_leaves"][0]),
        count_cells(features),
        features["n_bins"].max(),
    )
    # Only as many leaves as there are splits left can still be split, so half of them need a histogram.
    n_slots = max(3, min(max_leaves // 2 + 2, HISTOGRAM_BYTES // (16 * n_cells)))
    parts = cut_tiles(tiles.tiles, features, n_threads)
    n_tasks = max(n_threads, len(parts))
    state = np.zeros(1, _STATE)
    state["n_cells"] = n_cells
    state["row_cost"] = 2 + (features["storage"] != SPARSE).sum() + 2 * len(tiles.cells) // max(n_rows, 1)
    return Workspace(
        columns=columns,
        tiles=tiles,
        parts=parts,
        routes=new_routes(columns, n_threads, 2 * max_leaves),
        constraints=constraints,
        settings=settings.copy(),
        scale=np.zeros(1, SCALE),
        state=state,
        nodes=np.zeros(2 * max_leaves, NODE),
        sides=np.zeros((2 * max_leaves, -(-max_bins // 32)), np.uint32),
        priorities=np.zeros(2 * max_leaves, np.int64),
        histograms=aligned_zeros((n_slots + n_threads - 1, -(-n_cells // 4) * 8), np.int64),
        owners=np.zeros(n_slots, np.int64),
        allowed=np.zeros((3, len(features)), bool),
        noise=_noise(NOISE_OFFSETS + max_bins),
        shard_starts=np.arange(n_threads + 1) * n_rows // n_threads,
        shard_sums=np.zeros((n_threads, 8), np.int64),
        magnitudes=np.zeros((n_threads, N_COPIES, 2 * N_MAGNITUDES), np.uint32),
        slice_starts=np.searchsorted(features["first_cell"], np.arange(n_threads + 1) * n_cells / n_threads),
        found=np.zeros((n_tasks, 3), SPLIT),
        tables=aligned_zeros((n_threads, TABLE_WORDS), np.int64),
        work=aligned_zeros((n_threads, WORK_ROWS, max(max_bins, 2 * N_BUCKETS) + 24), np.int64),
        board=new_board(n_tasks),
    )


def _noise(n: int) -> np.ndarray:
    """Fixed bell-shaped numbers of variance 1, all positive. The bit generator's stream never changes."""
    raw = np.random.PCG64(0).random_raw((n, 3))
    return (raw >> np.uint64(40)).sum(axis=1) * 2.0**-23
