"""The rows that this process holds, and the steps of a round that need no others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boostgate.runtime.board import new_board
from boostgate.runtime.jit import read_only
from boostgate.tree.binning.columns import Columns
from boostgate.tree.binning.tiles import make_tiles
from boostgate.tree.grow import leaves, refit
from boostgate.tree.grow.apply import add_tree, find_leaves
from boostgate.tree.grow.nodes import TreeNodes
from boostgate.tree.grow.partition import RANGE, new_routes
from boostgate.tree.grow.scales import N_COPIES, N_MAGNITUDES
from boostgate.tree.grow.sharing import SharedRows, count_all_magnitudes, most_tasks, new_sharing, share_rows
from boostgate.tree.settings import TreeSettings


class BinnedRows(NamedTuple):
    columns: Columns
    margins: np.ndarray


class HeldRows:
    """The training rows and the eval sets, or one worker's part of them: those with these `row_numbers`."""

    def __init__(
        self,
        sets: Sequence[BinnedRows],
        targets: np.ndarray,
        weights: np.ndarray | None,
        settings: TreeSettings,
        n_threads: int,
        row_numbers: np.ndarray | None = None,
    ) -> None:
        (self.columns, self.margins), *self.eval_sets = sets
        self.settings, self.row_numbers = settings, row_numbers
        self.tiles = make_tiles(self.columns, settings.max_leaves, n_threads)
        self.gradient_pairs = np.empty((*self.margins.shape, 2), np.float32)
        self.gradients = self.gradient_pairs.view(np.int64).reshape(self.margins.shape)
        if settings.leaf_quantiles is not None:
            self.targets, self.weights = read_only(targets.T), refit.whole_weights(weights, settings.n_rows)


class HeldGroup:
    """All of a `TreeGroup` but growing, for up to `size` trees. Call it under `helpers_at(board)`.

    A worker may have tried more nodes than a tree keeps. `places` then has, for each tree, which of the
    finished nodes holds the rows of each tried one.
    """

    trees = range(0)
    grown: Sequence[TreeNodes]  # those by which the rows were routed

    def __init__(self, held: HeldRows, size: int, max_leaves: int, n_threads: int) -> None:
        self.held, self.n_threads, max_nodes = held, n_threads, 2 * max_leaves
        self.board = new_board(n_threads, most_tasks(held.tiles, n_threads))
        routes = [new_routes(held.columns, n_threads, max_nodes) for _ in range(size)]
        sharing = new_sharing(self.board, routes[0], held.tiles, held.row_numbers)
        self.rows: list[SharedRows] = [share_rows(sharing, own, *self._gradient_arrays()) for own in routes]
        self._eval_routes = [new_routes(columns, n_threads, max_nodes) for columns, _ in held.eval_sets]
        self._shard_counts = np.empty((n_threads, N_COPIES, 2 * N_MAGNITUDES), np.uint32)
        self._leaves = np.empty((size, held.margins.shape[1] * held.settings.sums_leaves), np.uint16)

    def _gradient_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """A tree's gradients as given, and as histograms read them. Summing leaves needs the originals."""
        originals, settings = self.held.gradients, self.held.settings
        if not settings.sums_leaves:
            return originals, originals
        own = np.empty_like(originals[:1])
        return own if settings.width > 1 else originals, own

    def _outputs(self, tree: int) -> slice:
        return slice(tree * self.held.settings.width, (tree + 1) * self.held.settings.width)

    def project(self, keys: Sequence[int], lead: int) -> None:
        held = self.held
        for tree, key, rows in zip(self.trees, keys, self.rows, strict=False):
            gradients = held.gradients[self._outputs(tree)]
            leaves.project(self.board, gradients, held.settings.n_projected, lead, key, rows.given[0])

    def count_magnitudes(self) -> np.ndarray:
        counts = np.empty((len(self.trees), 2 * N_MAGNITUDES), np.uint32)
        for at, tree in enumerate(self.trees):
            given = self.rows[at].given[tree if self.held.settings.width == 1 else 0]
            count_all_magnitudes(self.board, given, self._shard_counts, counts[at])
        return counts

    def gather_residuals(self, places: Sequence[np.ndarray] | None = None) -> None:
        held, n_rows = self.held, self.held.margins.shape[1]
        places = places or [np.arange(len(tree.nodes)) for tree in self.grown]
        firsts = np.cumsum([0, *(own.max() + 1 for own in places)])
        keys, weights = np.empty((2, len(places) * n_rows), np.int64)
        self._residuals = refit.Candidates(keys, weights, np.zeros((self.n_threads, firsts[-1]), RANGE))
        for at, (output, (nodes, _)) in enumerate(zip(self.trees, self.grown, strict=True)):
            ends = np.flatnonzero(nodes["left"] == 0)
            segments = firsts[at] + places[at][ends]
            ends = np.column_stack((ends, segments))[np.argsort(segments)]
            rows = refit.LeafRows(
                nodes, ends, held.targets[output % len(held.targets)], held.margins[output], held.weights
            )
            refit.gather_residuals(self.board, self.rows[at].routes, rows, self._residuals, at * n_rows)

    def tally(self, brackets: np.ndarray, n_buckets: int) -> np.ndarray:
        return refit.tally(self.board, self._residuals, brackets, n_buckets)

    def apply(self, learning_rate: float) -> None:
        held, board = self.held, self.board
        for output, tree, rows in zip(self.trees, self.grown, self.rows, strict=False):
            add_tree(board, rows.routes, True, tree, learning_rate, held.margins[output])
            for (_, margins), routes in zip(held.eval_sets, self._eval_routes, strict=True):
                add_tree(board, routes, False, tree, learning_rate, margins[output])

    def find_largest(self) -> np.ndarray:
        by_tree = (self.held.gradients[self._outputs(tree)] for tree in self.trees)
        return np.array([leaves.find_largest(self.board, self.n_threads, own) for own in by_tree])

    def sum_leaves(
        self, units: np.ndarray, n_nodes: int, places: Sequence[np.ndarray] | None = None
    ) -> np.ndarray:
        places = places or [np.arange(len(tree.nodes)) for tree in self.grown]
        self._labels, sums = [own.astype(np.uint16) for own in places], []
        for at, (tree, grown) in enumerate(zip(self.trees, self.grown, strict=True)):
            own, gradients = self._leaves[at], self.held.gradients[self._outputs(tree)]
            find_leaves(self.board, self.rows[at].routes, True, grown, self._labels[at], own)
            sums.append(leaves.sum_leaves(self.board, self.n_threads, gradients, own, units[at], n_nodes))
        return sums[0][None] if len(sums) == 1 else np.array(sums)

    def add_values(self, values: Sequence[np.ndarray]) -> None:
        held, board = self.held, self.board
        for at, (tree, grown) in enumerate(zip(self.trees, self.grown, strict=True)):
            by_node, outputs = read_only(values[at]), self._outputs(tree)
            leaves.add_values(board, self._leaves[at], by_node, held.margins[outputs])
            for (_, margins), routes in zip(held.eval_sets, self._eval_routes, strict=True):
                own = np.empty(margins.shape[1], np.uint16)
                find_leaves(board, routes, False, grown, self._labels[at], own)
                leaves.add_values(board, own, by_node, margins[outputs])
