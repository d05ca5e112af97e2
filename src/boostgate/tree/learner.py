"""One boosting round of trees: gradients, then a tree for each output."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.data.streamed import StreamedMatrix
from boostgate.errors import DataError
from boostgate.learning import Problem
from boostgate.runtime.board import set_closed
from boostgate.runtime.hashing import make_key
from boostgate.runtime.threads import helpers, run_tasks
from boostgate.tree import refit
from boostgate.tree.assemble import GrownTree, assemble
from boostgate.tree.batches import ColumnCache, bin_by_feature, bin_by_row
from boostgate.tree.binned import Columns, bin_matrix, make_tiles
from boostgate.tree.binning import Binning, find_bins, sample_rows
from boostgate.tree.forest import Forest
from boostgate.tree.grower import DONE, work
from boostgate.tree.partition import add_tree, new_routes
from boostgate.tree.plan import Plan
from boostgate.tree.sampling import sample_by_gradient
from boostgate.tree.tasks import APPLY, MEASURE
from boostgate.tree.workspace import Workspace, new_workspace

_MIN_VALUES_PER_THREAD = 40_000  # below this, waking a thread costs more than it saves
_MAX_ROWS_FOR_A_TREE_PER_THREAD = 200_000
MAX_VALUES_KEPT_TWICE = 200_000_000  # beyond, a quarter of the memory is worth a little speed
_WATCHED_BLOCK = 32_768


def bin_problem(problem: Problem, max_bins: int) -> tuple[Binning, list[Columns]]:
    """The bins, and the training rows and each watched set in them."""
    matrix, n_threads = problem.train.matrix, problem.n_threads
    n_rows = matrix.shape[0]
    rows = sample_rows(0, n_rows, n_rows)
    sample = matrix.take(rows) if len(rows) < n_rows or isinstance(matrix, StreamedMatrix) else matrix
    binning = find_bins(sample, n_rows, problem.n_categories, max_bins, n_threads)
    del sample
    if isinstance(matrix, StreamedMatrix):
        train = bin_by_row(matrix, binning, 0, n_threads)
    elif isinstance(matrix, DenseMatrix) and matrix.values.size > MAX_VALUES_KEPT_TWICE:
        train = bin_by_row(matrix, binning, matrix.shape[1] // 3, n_threads)
    else:
        train = bin_matrix(matrix, binning, n_threads)
    return binning, [train, *(_bin_watched(rows.matrix, binning, n_threads) for rows in problem.watched)]


def _bin_watched(matrix: Matrix, binning: Binning, n_threads: int) -> Columns:
    if isinstance(matrix, StreamedMatrix):
        return bin_by_feature(matrix, binning, n_threads)
    return bin_matrix(matrix, binning, n_threads)


def _divide_work(n_rows: int, n_features: int, n_outputs: int, n_threads: int) -> tuple[int, int]:
    """How many threads share a tree, and how many of a round's trees are instead grown by one thread each.

    Threads that share a small tree often wait, so they do that only for a few trees that are left over.
    """
    team = max(1, min(n_threads, n_rows * n_features // _MIN_VALUES_PER_THREAD))
    if n_rows > _MAX_ROWS_FOR_A_TREE_PER_THREAD:
        return team, 0
    left_over = n_outputs % n_threads
    return team, n_outputs - left_over if 2 * left_over <= team else n_outputs


class TreeLearner:
    def __init__(
        self, problem: Problem, plan: Plan, binning: Binning, columns: Sequence[Columns], start: Forest | None
    ) -> None:
        self._problem, self._plan, self._binning, self._start = (
            problem,
            plan,
            binning,
            start or Forest.join([]),
        )
        self._rounds: list[list[GrownTree]] = []
        train, *self._watched = columns
        self._features = train.features
        self._categorical = train.features["categorical"] != 0
        n_outputs, n_rows = problem.train.margins.shape
        self._gradients = np.empty((n_outputs, n_rows, 2), np.float32)
        self._gradient_rows = self._gradients.view(np.int64)[..., 0]
        self._quantiles = problem.objective._leaf_quantiles()
        if self._quantiles is not None:
            self._targets = np.array(problem.targets.T, order="C")
            self._weights = refit.whole_weights(problem.weights, n_rows)

        n_threads = problem.n_threads
        team, self._n_solo = _divide_work(n_rows, len(train.features), n_outputs, n_threads)
        # A workspace for each thread that grows trees alone, and then the team's.
        sizes = [1] * min(self._n_solo, n_threads) + [team] * (self._n_solo < n_outputs)
        tiles = make_tiles(train, n_threads)
        self._workspaces = [new_workspace(train, tiles, plan.settings, plan.constraints, n) for n in sizes]
        has_cache = len(train.by_row) and len(train.bytes) and len(sizes) == 1
        self._cache = ColumnCache(train) if has_cache else None
        max_nodes = len(self._workspaces[0].nodes)
        self._watched_routes = [[new_routes(c, n, max_nodes) for c in self._watched] for n in sizes]

    def step(self, learning_rate: float) -> None:
        problem = self._problem
        problem.write_gradients(problem.train.margins, self._gradients, problem.n_threads)
        trees: dict[int, GrownTree] = {}

        def grow(output: int, grower: int) -> None:
            trees[output] = self._add_tree(output, grower, learning_rate)

        run_tasks(grow, self._n_solo, problem.n_threads)
        for output in range(self._n_solo, len(self._gradients)):
            grow(output, len(self._workspaces) - 1)
        self._rounds.append([trees[output] for output in range(len(trees))])

    def checkpoint(self) -> int:
        return len(self._rounds)

    def ensemble(self, checkpoint: object) -> Forest:
        assert isinstance(checkpoint, int)
        grown = assemble(self._rounds[:checkpoint], self._binning, self._features)
        return Forest.join([self._start, grown]) if self._start.n_rounds else grown

    def _add_tree(self, output: int, grower: int, learning_rate: float) -> GrownTree:
        w, round_number = self._workspaces[grower], self._start.n_rounds + len(self._rounds)
        key = make_key(self._problem.seed, round_number, output)
        w.settings["key"], w.settings["learning_rate"] = key, learning_rate
        if self._plan.goss_share is not None:
            sample_by_gradient(self._gradient_rows[output], self._plan.goss_share, make_key(key, "goss"))
        self._run(w, output, MEASURE, DONE if self._quantiles is None else APPLY)
        if w.scale["n_invalid"][0]:
            raise not_finite(round_number)
        nodes = w.nodes[: w.state["n_nodes"][0]]
        if self._quantiles is not None:
            self._refit(w, nodes, output, float(self._quantiles[output]))
            self._run(w, output, APPLY, DONE)
        for number in range(len(self._watched)):
            self._update_watched(number, grower, nodes, output, float(learning_rate))
        if self._cache:
            self._cache.note(nodes)
        return GrownTree.copy_of(nodes, w.sides, self._categorical, learning_rate)

    def _run(self, w: Workspace, output: int, first: int, until: int) -> None:
        gradients, margins = self._gradient_rows[output], self._problem.train.margins[output]
        if _team(w) == 1:
            work(w, gradients, margins, 0, first, until)
            return

        close = functools.partial(set_closed, w.board, True)

        def join(thread: int) -> None:
            try:
                work(w, gradients, margins, thread, first, until)
            finally:
                close()

        set_closed(w.board, False)
        with helpers(join, _team(w) - 1, close):
            join(0)

    def _refit(self, w: Workspace, nodes: np.ndarray, output: int, quantile: float) -> None:
        targets, margins = self._targets[output % len(self._targets)], self._problem.train.margins[output]
        leaves = np.flatnonzero(nodes["left"] == 0)
        n_tasks = 1 if _team(w) == 1 else 4 * _team(w)

        def refit_some(task: int, _: int) -> None:
            some = leaves[task::n_tasks].copy()
            refit.refit_leaves(nodes, some, w.routes, targets, margins, self._weights, quantile)

        run_tasks(refit_some, n_tasks, _team(w))
        if w.settings["constrained"][0]:
            refit.restore_order(
                nodes, w.constraints.monotone[self._features["index"][nodes["split"]["feature"]]]
            )

    def _update_watched(self, number: int, grower: int, nodes: np.ndarray, output: int, rate: float) -> None:
        columns, routes = self._watched[number], self._watched_routes[grower][number]
        margins, sides = self._problem.watched[number].margins[output], self._workspaces[grower].sides

        def update(block: int, thread: int) -> None:
            start = block * _WATCHED_BLOCK
            stop = min(start + _WATCHED_BLOCK, len(margins))
            add_tree(columns, routes, thread, start, stop, nodes, sides, rate, margins)

        run_tasks(update, -(-len(margins) // _WATCHED_BLOCK), _team(self._workspaces[grower]))


def _team(w: Workspace) -> int:
    return len(w.shard_sums)


def not_finite(round_number: int) -> DataError:
    return DataError(
        f"Round {round_number}: the gradients are not all finite in float32. "
        "Rescale the target, lower learning_rate, or raise l2."
    )
