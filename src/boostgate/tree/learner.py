"""Boosting trees on rows that are all in this process.

The rows are binned once. Each round is `round.grow_round`, in which a whole tree takes one kernel call.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np

from boostgate.data.matrix import DenseMatrix
from boostgate.data.streamed import StreamedMatrix
from boostgate.learning import Problem
from boostgate.objectives.base import GradientWriter
from boostgate.runtime.board import helpers_at
from boostgate.runtime.threads import run_tasks
from boostgate.tree.assemble import GrownRounds, GrownTree
from boostgate.tree.binning.columns import bin_matrix
from boostgate.tree.binning.cuts import Binning, count_values, find_bins, sample_rows
from boostgate.tree.binning.tiles import ColumnCache, bin_by_row
from boostgate.tree.forest import Forest
from boostgate.tree.grow.grower import grow_tree
from boostgate.tree.grow.nodes import TreeNodes, new_tree
from boostgate.tree.grow.search import new_search
from boostgate.tree.grow.sharing import most_tasks
from boostgate.tree.round import TreeGroup, grow_round
from boostgate.tree.rows import BinnedRows, HeldGroup, HeldRows
from boostgate.tree.settings import TreeSettings

_MIN_VALUES_PER_THREAD = 40_000  # below this, waking a thread costs more than it saves
_MAX_ROWS_FOR_A_TREE_PER_THREAD = 200_000  # each such tree has its own lists of rows and histograms
MAX_VALUES_KEPT_TWICE = 200_000_000  # beyond, a quarter of the bins' memory is worth some speed


class TreeLearner:
    def __init__(self, problem: Problem, settings: TreeSettings, max_bins: int, start: Forest | None) -> None:
        binning, sets = _bin_problem(problem, max_bins)
        self._problem, self._sets, self._settings = problem, sets, settings
        self._rounds = GrownRounds(start, binning, sets[0].columns.features)

    @functools.cached_property
    def _rows(self) -> _LocalRows:
        """Made for the first round, as most fits `restart` before it."""
        return _LocalRows(self._problem, self._sets, self._settings)

    def restart(
        self,
        margins: Sequence[np.ndarray],
        write_gradients: GradientWriter,
        n_bags: int,
        settings: TreeSettings,
    ) -> None:
        """Begin again on the same bins, from these margins of the training rows and the eval sets."""
        vars(self).pop("_rows", None)  # its memory is needed for the next
        self._problem = dataclasses.replace(self._problem, write_gradients=write_gradients)
        self._sets = [each._replace(margins=own) for each, own in zip(self._sets, margins, strict=True)]
        self._settings = settings.for_bags(n_bags)
        self._rounds.restart(n_bags)

    def pause(self) -> Callable[[], None]:
        """Returns a function that undoes a later `restart` with as many bags."""
        state = self._problem, self._sets, self._settings, self._rounds.new

        def resume() -> None:
            vars(self).pop("_rows", None)
            self._problem, self._sets, self._settings, self._rounds.new = state

        return resume

    def step(self, learning_rate: float) -> None:
        self._rounds.new.append(grow_round(self._rows, self._settings, len(self._rounds), learning_rate))

    def checkpoint(self) -> int:
        return len(self._rounds.new)

    def ensemble(self, checkpoint: object) -> Forest:
        return self._rounds.forest(checkpoint)


def _bin_problem(problem: Problem, max_bins: int) -> tuple[Binning, list[BinnedRows]]:
    """The bins, and the training rows and each eval set in them."""
    matrix, n_threads = problem.train.matrix, problem.n_threads
    n_rows = matrix.shape[0]
    rows = sample_rows(0, n_rows, n_rows)
    sample = matrix.take(rows) if len(rows) < n_rows or isinstance(matrix, StreamedMatrix) else matrix
    census = functools.partial(count_values, matrix, n_threads=n_threads) if len(rows) < n_rows else None
    binning = find_bins(sample, problem.n_categories, max_bins, n_threads, census)
    del sample
    if isinstance(matrix, StreamedMatrix):
        train = bin_by_row(matrix, binning, 0, n_threads)
    elif isinstance(matrix, DenseMatrix) and matrix.values.size > MAX_VALUES_KEPT_TWICE:
        train = bin_by_row(matrix, binning, matrix.shape[1] // 2, n_threads)
    else:
        train = bin_matrix(matrix, binning, n_threads)
    eval_sets = (
        BinnedRows(bin_matrix(each.matrix, binning, n_threads), each.margins) for each in problem.watched
    )
    return binning, [BinnedRows(train, problem.train.margins), *eval_sets]


class _LocalRows:
    """Threads that share a small tree often wait. So on small data a round's trees grow on a thread each,
    and only the few that are left over are shared."""

    def __init__(self, problem: Problem, sets: Sequence[BinnedRows], settings: TreeSettings) -> None:
        self._problem, n_threads = problem, problem.n_threads
        self._held = held = HeldRows(sets, problem.targets, problem.weights, settings, n_threads)
        self.features = held.columns.features
        self._n_trees, n_rows = len(held.margins) // settings.width, held.margins.shape[1]
        n_trees = self._n_trees
        n_sharing = max(1, min(n_threads, n_rows * len(self.features) // _MIN_VALUES_PER_THREAD))
        left_over = n_trees % n_threads
        self._n_alone = n_trees - left_over if 2 * left_over <= n_sharing else n_trees
        if n_rows > _MAX_ROWS_FOR_A_TREE_PER_THREAD:
            self._n_alone = 0
        sizes = [1] * min(self._n_alone, n_threads) + [n_sharing] * (self._n_alone < n_trees)
        has_cache = len(held.columns.by_row) and len(held.columns.bytes) and len(sizes) == 1
        self._groups = [_OneTree(held, n, ColumnCache(held.columns) if has_cache else None) for n in sizes]

    def write_gradients(self) -> None:
        self._problem.write_gradients(self._held.margins, self._held.gradient_pairs, self._problem.n_threads)

    def by_group(self, add_trees: Callable[[TreeGroup], list[GrownTree]]) -> list[GrownTree]:
        trees: dict[int, GrownTree] = {}

        def add_tree(tree: int, thread: int) -> None:
            group = self._groups[thread]
            group.trees = range(tree, tree + 1)
            (trees[tree],) = add_trees(group)

        run_tasks(add_tree, self._n_alone, self._problem.n_threads)
        with helpers_at(self._groups[-1].board):
            for tree in range(self._n_alone, self._n_trees):
                add_tree(tree, -1)
        return [trees[tree] for tree in range(len(trees))]


class _OneTree(HeldGroup):
    def __init__(self, held: HeldRows, n_threads: int, cache: ColumnCache | None) -> None:
        settings, features = held.settings, held.columns.features
        super().__init__(held, 1, settings.max_leaves, n_threads)
        self._tree = new_tree(features, settings.record, settings.constraints, settings.max_leaves)
        self._search = new_search(features, most_tasks(held.tiles, n_threads), n_threads)
        self._cache = cache

    def grow(self, keys: Sequence[int], scales: np.ndarray) -> Sequence[TreeNodes]:
        tree = self._tree
        self.held.settings.load(self.trees[0], tree)
        nodes = tree.nodes[: grow_tree(tree, self._search, self.rows[0], scales, self.trees[0], keys[0])]
        if self._cache:
            self._cache.note(nodes)
        self.grown = [TreeNodes(nodes, tree.sides)]
        return self.grown
