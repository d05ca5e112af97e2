"""The rows that one worker holds, and what may be asked of them."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from boostgate.data.matrix import DenseMatrix
from boostgate.data.streamed import StreamedMatrix, add_by_batch
from boostgate.distributed.shard_trees import ShardTrees
from boostgate.metrics.base import Metric
from boostgate.objectives.targets import WEIGHT_STEPS, Targets, Terms
from boostgate.runtime.board import helpers_at, new_board
from boostgate.runtime.jit import read_only
from boostgate.training.plan import FitPlan
from boostgate.tree.binning.columns import bin_matrix
from boostgate.tree.binning.cuts import Binning, sample_rows
from boostgate.tree.grow import refit
from boostgate.tree.rows import BinnedRows, HeldRows
from boostgate.tree.settings import TreeSettings


@dataclass(frozen=True)
class Block:
    """Encoded rows of positive weight, from one partition."""

    matrix: DenseMatrix
    targets: Targets
    row_numbers: np.ndarray  # in the whole data, rising

    def take(self, rows: np.ndarray) -> Block:
        vectors = (None if vector is None else vector[rows] for vector in _vectors(self.targets))
        return Block(self.matrix.take(rows), Targets(*vectors), self.row_numbers[rows])  # type: ignore[arg-type]

    def __sizeof__(self) -> int:
        """Dask reads this to weigh moving and spilling."""
        return self.matrix.values.nbytes + self.targets.values.nbytes + self.row_numbers.nbytes


class Shard:
    """`sets` has the blocks of the training rows and then of each eval set: at least one, maybe empty."""

    def __init__(self, sets: Sequence[Sequence[Block]], n_threads: int) -> None:
        self.n_threads = n_threads
        self._blocks = [list(blocks) for blocks in sets]
        self._targets, *self._watched_targets = (_joined(blocks) for blocks in sets)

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

    def sketch(self, n_rows: int) -> list[np.ndarray]:
        """Each feature's values in the sample that bins are chosen from. Sorting them leaves no row whole."""
        pieces = []
        for block in self._blocks[0]:
            if len(numbers := block.row_numbers):
                sampled = numbers[0] + sample_rows(numbers[0], numbers[-1] + 1, n_rows)
                rows = np.flatnonzero(np.isin(numbers, sampled, kind="table"))
                pieces.append(np.array(block.matrix.take(rows).values.T, order="C"))
                pieces[-1].sort()
        return pieces

    def begin(self, plan: FitPlan, settings: TreeSettings, binning: Binning, group_size: int) -> None:
        """Keep only the bins of the rows from here on."""
        targets, row_numbers = self._targets, np.concatenate([block.row_numbers for block in self._blocks[0]])
        every = zip(self._blocks, (targets, *self._watched_targets), strict=True)
        sets = [self._binned(blocks, own, plan, binning) for blocks, own in every]
        self._held = HeldRows(sets, targets.values, targets.weights, settings, self.n_threads, row_numbers)
        self._trees = ShardTrees(self._held, group_size, self.n_threads)
        self._objective, self._columns = plan.objective, read_only(targets.values.T)
        if len(row_numbers):
            self._write_gradients = plan.objective._gradient_writer(targets, plan.hessian_unit)

    def round_sums(self) -> np.ndarray | None:
        return self._objective._round_sums(self._held.margins, self._columns)

    def write_gradients(self, *round_sums: np.ndarray) -> None:
        if self._held.margins.size:
            self._write_gradients(self._held.margins, self._held.gradient_pairs, self.n_threads, *round_sums)

    def trees(self, method: str, *arguments: Any) -> Any:
        with helpers_at(self._trees.board):
            return getattr(self._trees, method)(*arguments)

    def score(self, wanted: Sequence[Sequence[Metric]]) -> list[tuple[int, list[Any]]]:
        """For each eval set with rows here: its number, and a part of each of its metrics."""
        parts = []
        for number, (rows, targets) in enumerate(zip(self._held.watched, self._watched_targets, strict=True)):
            if len(values := targets.values):
                predictions = self._objective._transform_margins(rows.margins.copy())
                truth = values[:, 0] if values.shape[1] == 1 else values, targets.weights, targets.groups
                parts.append((number, [metric._part(predictions, *truth) for metric in wanted[number]]))
        return parts

    def _binned(self, blocks: list[Block], targets: Targets, plan: FitPlan, binning: Binning) -> BinnedRows:
        margins = targets.margins(plan.base_margin)
        matrix = StreamedMatrix(
            (margins.shape[1], len(plan.schema)), lambda: (each.matrix for each in blocks)
        )
        if plan.start is not None:
            add_by_batch(plan.start.add_margins, matrix, margins, self.n_threads)
        columns = bin_matrix(matrix, binning, self.n_threads)
        blocks.clear()
        return BinnedRows(columns, margins)


def _vectors(targets: Targets) -> list[np.ndarray | None]:
    return [getattr(targets, field.name) for field in dataclasses.fields(targets)]


def _joined(blocks: Sequence[Block]) -> Targets:
    fields: Any = zip(*(_vectors(block.targets) for block in blocks), strict=True)
    return Targets(*(None if parts[0] is None else np.concatenate(parts) for parts in fields))  # type: ignore[arg-type]
