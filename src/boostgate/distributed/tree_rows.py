"""One worker's part in growing trees: it routes its rows and sums their histograms, and decides nothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from boostgate.distributed.speculation import JOB, ROOT_JOB, roomy_workspace
from boostgate.runtime.jit import bare_kernel
from boostgate.runtime.threads import run_tasks
from boostgate.tree.binned import Columns, make_tiles
from boostgate.tree.fixed_point import N_MAGNITUDES, count_magnitudes
from boostgate.tree.histogram import accumulate
from boostgate.tree.partition import add_tree, new_routes, split_rows
from boostgate.tree.plan import Plan
from boostgate.tree.sampling import count_gradients, thin_out
from boostgate.tree.tasks import apply_to_shard, start_rows
from boostgate.tree.workspace import Workspace

_MIN_VALUES_PER_THREAD = 200_000

# For one of the trees that grow together: its place among them, and as bytes its jobs and their sides.
Step = tuple[int, bytes, bytes]


@dataclass(frozen=True)
class BinnedRows:
    columns: Columns
    margins: np.ndarray


class TreeRows:
    """The trees of several outputs, a wave, grow together and share their round trips."""

    def __init__(
        self,
        train: BinnedRows,
        row_numbers: np.ndarray,
        watched: Sequence[BinnedRows],
        plan: Plan,
        wave_size: int,
        n_threads: int,
    ) -> None:
        self._margins, self._watched = train.margins, watched
        n_values = len(row_numbers) * len(train.columns.features)
        self._n_threads = max(1, min(n_threads, n_values // _MIN_VALUES_PER_THREAD))
        self.gradients = np.empty((*train.margins.shape, 2), np.float32)
        self._gradient_rows = self.gradients.view(np.int64)[..., 0]
        tiles = make_tiles(train.columns, n_threads)
        self._workspaces = [
            roomy_workspace(train.columns, tiles, plan, self._n_threads) for _ in range(wave_size)
        ]
        w = self._workspaces[0]
        self._watched_routes = [new_routes(rows.columns, self._n_threads, len(w.nodes)) for rows in watched]
        self._runs = [_runs(row_numbers, *w.shard_starts[at : at + 2]) for at in range(self._n_threads)]
        self._wave, self._sums = range(0), np.empty((self._n_threads, 0, w.histograms.shape[1]), np.int64)

    def choose_wave(self, first: int, stop: int) -> None:
        self._wave = range(first, stop)

    def count_gradients(self) -> np.ndarray:
        counts = np.zeros((len(self._wave), N_MAGNITUDES), np.int64)
        for output, own in zip(self._wave, counts, strict=True):
            count_gradients(self._gradient_rows[output], own)
        return counts

    def thin_out(self, samples: Sequence[tuple[int, int, float]]) -> None:
        for output, sample in zip(self._wave, samples, strict=True):
            for start, stop, first_row in np.concatenate(self._runs).tolist():
                rows = self._gradient_rows[output, start:stop]
                thin_out(rows, rows.view(np.float32), first_row, *sample)

    def measure(self) -> np.ndarray:
        def count(shard: int, _: int) -> None:
            for output, w in zip(self._wave, self._workspaces, strict=False):
                rows = self._gradient_rows[output, w.shard_starts[shard] : w.shard_starts[shard + 1]]
                _count_magnitudes(rows, w.magnitudes[shard])

        run_tasks(count, self._n_threads, self._n_threads)
        workspaces = self._workspaces[: len(self._wave)]
        return np.array([w.magnitudes[:, 0].sum(axis=0, dtype=np.uint32) for w in workspaces])

    def start(self, states: Sequence[tuple[bytes, bytes]]) -> np.ndarray:
        """Given each tree's settings and scale, returns its root's histogram."""
        for w, (settings, scale) in zip(self._workspaces, states, strict=False):
            w.settings.view(np.uint8)[:], w.scale.view(np.uint8)[:] = memoryview(settings), memoryview(scale)

        def start(shard: int, _: int) -> None:
            for output, w in zip(self._wave, self._workspaces, strict=False):
                _start_runs(w, shard, self._runs[shard], self._gradient_rows[output])

        run_tasks(start, self._n_threads, self._n_threads)
        no_sides = bytes(self._workspaces[0].sides[0].nbytes)
        return self.expand([(at, ROOT_JOB.tobytes(), no_sides) for at in range(len(states))])

    def expand(self, steps: Sequence[Step]) -> np.ndarray:
        """A histogram for each job that asks for one. The next call overwrites them."""
        work, n_built = [], 0
        for at, job_bytes, sides in steps:
            w, jobs = self._workspaces[at], np.frombuffer(job_bytes, JOB)
            n_own = _note_splits(w.nodes, w.sides, jobs, np.frombuffer(sides, np.uint32))
            work.append((w, jobs, self._gradient_rows[self._wave[at]], slice(n_built, n_built + n_own)))
            n_built += n_own
        if n_built > self._sums.shape[1]:
            self._sums = np.empty((self._n_threads, n_built, self._sums.shape[2]), np.int64)
        sums = self._sums[:, :n_built]

        def expand(shard: int, _: int) -> None:
            for w, jobs, gradients, own in work:
                _run_jobs(w, shard, jobs, gradients, sums[shard, own])

        def gather(at: int, _: int) -> None:
            for other in sums[1:, at]:
                sums[0, at] += other

        run_tasks(expand, self._n_threads, self._n_threads)
        if self._n_threads > 1:
            run_tasks(gather, n_built, self._n_threads)
        return sums[0]

    def rows_by_leaf(self, at: int, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A tree's sampled rows in the order of their `places`, and the number of rows in each place."""
        w = self._workspaces[at]
        leaves = np.flatnonzero(w.nodes["left"][: len(places)] == 0)
        leaves = leaves[np.argsort(places[leaves], kind="stable")]
        ranges, buffers = w.routes.ranges[:, leaves], w.nodes["depth"][leaves] & 1
        pieces = [
            w.routes.order[buffer, start:stop]
            for buffer, shards in zip(buffers.tolist(), ranges.swapaxes(0, 1).tolist(), strict=True)
            for start, stop in shards
        ]
        sizes = np.bincount(places[leaves], np.diff(ranges).sum(axis=(0, 2)), places.max() + 1)
        return np.concatenate(pieces), sizes.astype(np.int64)

    def apply(self, at: int, values: np.ndarray) -> None:
        """Add a finished tree to the margins. `values` has one for each node that was tried."""
        w, output = self._workspaces[at], self._wave[at]
        nodes, rate = w.nodes[: len(values)], float(w.settings["learning_rate"][0])
        nodes["value"], w.state["n_nodes"] = values, len(values)

        def apply(shard: int, _: int) -> None:
            _apply(w, shard, self._margins[output])
            for rows, routes in zip(self._watched, self._watched_routes, strict=True):
                margins = rows.margins[output]
                start, stop = (len(margins) * edge // self._n_threads for edge in (shard, shard + 1))
                add_tree(rows.columns, routes, shard, start, stop, nodes, w.sides, rate, margins)

        run_tasks(apply, self._n_threads, self._n_threads)


def _runs(row_numbers: np.ndarray, start: int, stop: int) -> np.ndarray:
    """The stretches of rows that are neighbours in the whole data: start, stop and the first one's number."""
    starts = start + np.flatnonzero(np.diff(row_numbers[start:stop], prepend=-2) != 1)
    return np.column_stack((starts, np.append(starts, stop)[1:], row_numbers[starts]))


@bare_kernel
def _count_magnitudes(rows: np.ndarray, counts: np.ndarray) -> None:
    count_magnitudes(rows, counts)


@bare_kernel
def _start_runs(w: Workspace, shard: int, runs: np.ndarray, gradients: np.ndarray) -> None:
    """Start each run, and gather the sampled rows of all in the root."""
    first, order, left_out = w.shard_starts[shard], w.routes.order[0], w.routes.order[1]
    end, n_left_out = first, 0
    for run in runs:
        middle = run[0] + start_rows(w, run[0], run[1], run[2], gradients)
        for i in range(middle, run[1]):
            left_out[first + n_left_out + i - middle] = order[i]
        if n_left_out:
            for i in range(run[0], middle):
                order[i - n_left_out] = order[i]
        end, n_left_out = middle - n_left_out, n_left_out + run[1] - middle
    for i in range(n_left_out):
        order[end + i] = left_out[first + i]
    w.routes.ranges[shard, 0, 0], w.routes.ranges[shard, 0, 1] = first, end


@bare_kernel
def _note_splits(nodes: np.ndarray, sides: np.ndarray, jobs: np.ndarray, their_sides: np.ndarray) -> int:
    """Record as much of the tree as routing needs. Returns the number of histograms to sum."""
    n_built, n_words = 0, sides.shape[1]
    for at in range(len(jobs)):
        job = jobs[at]
        n_built += job.built >= 0
        if job.built == 0:
            nodes[0].left = 0
        if job.parent >= 0:
            parent = nodes[job.parent]
            parent.left, parent.split.feature = job.left, job.feature
            for child in range(job.left, job.left + 2):
                nodes[child].left, nodes[child].depth = 0, parent.depth + 1
            for word in range(n_words):
                sides[job.parent, word] = their_sides[at * n_words + word]
    return n_built


@bare_kernel
def _run_jobs(w: Workspace, shard: int, jobs: np.ndarray, gradients: np.ndarray, sums: np.ndarray) -> None:
    at = 0
    for job in jobs:
        if job.parent >= 0:
            split_rows(w.columns, w.routes, shard, w.nodes, w.sides, job.parent)
        if job.built >= 0:
            own = w.routes.ranges[shard, job.built]
            rows = w.routes.order[w.nodes[job.built].depth & 1][own[0] : own[1]]
            histogram, at = sums[at], at + 1
            histogram[:] = 0
            for tile in w.tiles.tiles:
                accumulate(w.columns, w.tiles, tile, gradients, rows, w.scale[0], w.tables[shard], histogram)


@bare_kernel
def _apply(w: Workspace, shard: int, margins: np.ndarray) -> None:
    apply_to_shard(w, shard, margins)
