"""The rows that this process holds, and the steps of a round that need no others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boostgate.runtime.jit import read_only
from boostgate.tree.binning.columns import Columns
from boostgate.tree.binning.tiles import make_tiles
from boostgate.tree.grow import refit
from boostgate.tree.grow.apply import add_tree
from boostgate.tree.grow.fixed_point import N_COPIES, N_MAGNITUDES
from boostgate.tree.grow.nodes import TreeNodes
from boostgate.tree.grow.partition import RANGE, new_routes
from boostgate.tree.grow.sampling import GossRule, thin_out
from boostgate.tree.grow.sharing import count_all_magnitudes, share_rows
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
        (self.columns, self.margins), *self.watched = sets
        self.settings, self.row_numbers = settings, row_numbers
        self.tiles = make_tiles(self.columns, settings.max_leaves, n_threads)
        self.gradient_pairs = np.empty((*self.margins.shape, 2), np.float32)
        self.gradients = self.gradient_pairs.view(np.int64)[..., 0]
        if settings.leaf_quantiles is not None:
            self.targets, self.weights = read_only(targets.T), refit.whole_weights(weights, settings.n_rows)


class HeldGroup:
    """All of a `TreeGroup` but growing, for up to `size` trees. Call it under `helpers_at(board)`."""

    outputs = range(0)
    _trees: Sequence[TreeNodes]  # those by which the rows were routed

    def __init__(self, held: HeldRows, size: int, max_leaves: int, n_threads: int) -> None:
        self._held, max_nodes = held, 2 * max_leaves
        first = share_rows(held.columns, held.tiles, held.row_numbers, max_nodes, n_threads)
        others = (new_routes(held.columns, n_threads, max_nodes) for _ in range(size - 1))
        self._rows = [first, *(first._replace(routes=routes, scale=first.scale.copy()) for routes in others)]
        self._watched_routes = [new_routes(columns, n_threads, max_nodes) for columns, _ in held.watched]
        self._shard_counts = np.empty((n_threads, N_COPIES, 2 * N_MAGNITUDES), np.uint32)
        self.board = first.board

    def count_magnitudes(self) -> np.ndarray:
        counts = np.empty((len(self.outputs), 2 * N_MAGNITUDES), np.uint32)
        for at, output in enumerate(self.outputs):
            count_all_magnitudes(self.board, self._held.gradients[output], self._shard_counts, counts[at])
        return counts

    def thin_out(self, rules: Sequence[GossRule]) -> None:
        for output, rule in zip(self.outputs, rules, strict=True):
            gradients = self._held.gradients[output]
            thin_out(self._rows[0].runs.ravel(), gradients, gradients.view(np.float32), rule)

    def gather_residuals(self, places: Sequence[np.ndarray] | None = None) -> None:
        """`places` has for each tree the segment of each node, if that is not the node's own number."""
        held, n_rows = self._held, self._held.margins.shape[1]
        places = places or [np.arange(len(tree.nodes)) for tree in self._trees]
        firsts = np.cumsum([0, *(own.max() + 1 for own in places)])
        keys, weights = np.empty((2, len(places) * n_rows), np.int64)
        self._residuals = refit.Candidates(
            keys, weights, np.zeros((len(self._shard_counts), firsts[-1]), RANGE)
        )
        for at, (output, (nodes, _)) in enumerate(zip(self.outputs, self._trees, strict=True)):
            leaves = np.flatnonzero(nodes["left"] == 0)
            segments = firsts[at] + places[at][leaves]
            leaves = np.column_stack((leaves, segments))[np.argsort(segments)]
            rows = refit.LeafRows(
                nodes, leaves, held.targets[output % len(held.targets)], held.margins[output], held.weights
            )
            refit.gather_residuals(self.board, self._rows[at].routes, rows, self._residuals, at * n_rows)

    def tally(self, brackets: np.ndarray, n_buckets: int) -> np.ndarray:
        return refit.tally(self.board, self._residuals, brackets, n_buckets)

    def apply(self, learning_rate: float) -> None:
        held, board = self._held, self.board
        for output, tree, rows in zip(self.outputs, self._trees, self._rows, strict=False):
            add_tree(board, rows.routes, True, tree, learning_rate, held.margins[output])
            for (_, margins), routes in zip(held.watched, self._watched_routes, strict=True):
                add_tree(board, routes, False, tree, learning_rate, margins[output])
