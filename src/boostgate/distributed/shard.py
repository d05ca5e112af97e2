"""The rows that one worker holds, and what may be asked of them."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from boostgate.data.matrix import Matrix
from boostgate.data.schema import Schema
from boostgate.data.streamed import StreamedMatrix, add_by_batch
from boostgate.distributed.shard_trees import ShardTrees
from boostgate.metrics.base import Metric
from boostgate.objectives.targets import WEIGHT_STEPS, Targets, Terms
from boostgate.runtime.board import helpers_at, new_board
from boostgate.training.bags import BaggedRows, Bagging, StartingRows
from boostgate.training.categories import recoded
from boostgate.training.plan import FitPlan
from boostgate.training.rows import NumberedRows
from boostgate.tree.binning.columns import bin_matrix
from boostgate.tree.binning.cuts import Binning, ValueCounts, count_values, merge_counts, sample_rows
from boostgate.tree.forest import Forest
from boostgate.tree.grow import refit
from boostgate.tree.rows import BinnedRows, HeldRows
from boostgate.tree.settings import TreeSettings


class Shard:
    """`sets` has the blocks of the training rows and then of each eval set: at least one, maybe empty."""

    def __init__(self, sets: Sequence[Sequence[NumberedRows]], n_threads: int) -> None:
        self.n_threads = n_threads
        self._blocks = [list(blocks) for blocks in sets]
        self._paused: BaggedRows | None = None
        self._targets, *self._watched_targets = (
            Targets.joined([block.targets for block in blocks]) for blocks in sets
        )

    def totals(self, terms: Terms) -> list[list[Fraction] | int]:
        """`Targets.totals`, or the number of columns if a term is not finite."""
        if not len(self._targets.values):
            return []
        with np.errstate(all="ignore"):
            try:
                return [self._targets.totals(terms)]
            except OverflowError:
                return [terms(self._targets).shape[1]]

    def offer_terms(self, terms: Terms, n_levels: int) -> None:
        n_rows, weights = len(self._targets.values), self._targets.weights
        columns = np.broadcast_to(terms(self._targets).T, (n_levels, n_rows))
        whole = (
            np.ones(n_rows, np.int64) if weights is None else np.rint(weights * WEIGHT_STEPS).astype(np.int64)
        )
        self._terms = refit.as_candidates(
            columns.ravel(), np.tile(whole, n_levels), np.full(n_levels, n_rows)
        )

    def tally_terms(self, brackets: np.ndarray, n_buckets: int) -> np.ndarray:
        return refit.tally(new_board(1), self._terms, brackets, n_buckets)

    def visit(self, of_set: int, function: Callable[[NumberedRows], Any]) -> list[Any]:
        return [function(block) for block in self._blocks[of_set] if len(block.row_numbers)]

    def recode(self, before: Schema, after: Schema) -> None:
        for blocks in self._blocks:
            for at, block in enumerate(blocks):
                blocks[at] = dataclasses.replace(block, matrix=recoded(block.matrix, before, after))

    def sketch(self, plan: FitPlan) -> list[np.ndarray]:
        """Each feature's values in the sample that bins are chosen from. Sorting them leaves no row whole."""
        pieces = []
        for block in self._blocks[0]:
            if len(numbers := block.row_numbers):
                sampled = numbers[0] + sample_rows(numbers[0], numbers[-1] + 1, plan.shape.n_rows)
                rows = np.flatnonzero(np.isin(numbers, sampled, kind="table"))
                matrix = plan.learner_rows(block.matrix.take(rows), numbers[rows])
                pieces.append(np.array(matrix.values.T, order="C"))
                pieces[-1].sort()
        return pieces

    def census(self, plan: FitPlan, features: np.ndarray) -> list[ValueCounts]:
        matrices = (plan.learner_rows(block.matrix, block.row_numbers) for block in self._blocks[0])
        parts = (count_values(matrix, features, self.n_threads) for matrix in matrices)
        return functools.reduce(merge_counts, parts)

    def begin(self, plan: FitPlan, binning: Binning, bagging: Bagging, grown: Forest) -> None:
        """Keep only the bins of the rows from here on. `grown` has the new rounds so far."""
        targets = self._targets
        self._row_numbers = np.concatenate([block.row_numbers for block in self._blocks[0]])
        sets = list(zip(self._blocks, (targets, *self._watched_targets), strict=True))
        sets += sets[:1] if plan.watches_training_rows else []
        margins = [own.margins(plan.base_margin) for _, own in sets]
        matrices = [_streamed(blocks, len(plan.schema)) for blocks, _ in sets]
        numbers = [self._row_numbers, *[None] * (len(sets) - 1)]
        for at, matrix in enumerate(matrices):
            plan.add_start(matrix, numbers[at], margins[at], self.n_threads)
            matrices[at] = plan.learner_rows(matrix, numbers[at])
        self._start = StartingRows(plan, targets, margins, self._row_numbers)
        self.restart(bagging)
        if grown.n_rounds:
            for matrix, own in zip(matrices, self._bagged.margins, strict=True):
                add_by_batch(grown.add_margins, matrix, own, self.n_threads)
        self._columns = [bin_matrix(matrix, binning, self.n_threads) for matrix in matrices]
        for blocks in self._blocks:
            blocks.clear()

    def restart(self, bagging: Bagging) -> None:
        self._bagged = BaggedRows(self._start, bagging)
        if not bagging.n_folds:
            self._paused = None

    def pause(self) -> None:
        self._paused = self._bagged

    def resume(self) -> None:
        """A shard that was placed after the pause has begun at the right margins."""
        self._bagged, self._paused = self._paused or self._bagged, None

    def prepare(self, settings: TreeSettings, group_size: int) -> None:
        """Make room for growing trees, after `begin` or `restart`."""
        sets, targets = list(map(BinnedRows, self._columns, self._bagged.margins)), self._targets
        self._held = HeldRows(
            sets, targets.values, targets.weights, settings, self.n_threads, self._row_numbers
        )
        self._trees = ShardTrees(self._held, group_size, self.n_threads)

    def on_bagged(self, method: Callable[..., list[Any]], *arguments: Any) -> list[Any]:
        return method(self._bagged, *arguments) if len(self._row_numbers) else []

    def round_sums(self) -> np.ndarray | None:
        return self._bagged.round_sums()

    def write_gradients(self, *round_sums: np.ndarray) -> None:
        self._bagged.write_gradients(
            self._held.margins, self._held.gradient_pairs, self.n_threads, *round_sums
        )

    def trees(self, method: str, *arguments: Any) -> Any:
        with helpers_at(self._trees.board):
            return getattr(self._trees, method)(*arguments)

    def score(self, wanted: Sequence[Sequence[Metric]], shift: float) -> list[tuple[int, list[Any]]]:
        """For each eval set with rows here: its number, and a part of each of its metrics."""
        parts = []
        for number, targets in enumerate(self._watched_targets):
            if len(values := targets.values):
                predictions = self._bagged.predictions(number + 1, shift)
                truth = values[:, 0] if values.shape[1] == 1 else values, targets.weights, targets.groups
                parts.append((number, [metric.shard_part(predictions, *truth) for metric in wanted[number]]))
        return parts


def _streamed(blocks: list[NumberedRows], n_features: int) -> Matrix:
    n_rows = sum(len(block.row_numbers) for block in blocks)
    return StreamedMatrix((n_rows, n_features), lambda: (block.matrix for block in blocks))
