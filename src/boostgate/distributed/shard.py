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
from boostgate.distributed.selection import Candidates
from boostgate.distributed.tree_rows import BinnedRows, TreeRows
from boostgate.metrics.base import Metric
from boostgate.objectives.targets import WEIGHT_STEPS, Targets, Terms
from boostgate.runtime.jit import read_only
from boostgate.training.plan import Plan
from boostgate.tree import refit
from boostgate.tree.batches import bin_by_feature
from boostgate.tree.binning import Binning, sample_rows
from boostgate.tree.plan import Plan as TreePlan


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

    trees: TreeRows
    candidates: Candidates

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
        self.candidates = Candidates(columns.ravel(), np.tile(whole, n_levels), np.full(n_levels, n_rows))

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

    def begin(self, plan: Plan, trees: TreePlan, binning: Binning, wave_size: int) -> None:
        """Keep only the bins of the rows from here on."""
        row_numbers = np.concatenate([block.row_numbers for block in self._blocks[0]])
        every = zip(self._blocks, (self._targets, *self._watched_targets), strict=True)
        train, *self._watched = (self._binned(blocks, targets, plan, binning) for blocks, targets in every)
        self._objective, self._margins, self._n_rows = plan.objective, train.margins, plan.shape.n_rows
        self._columns = read_only(self._targets.values.T)
        if len(row_numbers):
            self._write_gradients = plan.objective._gradient_writer(self._targets, plan.hessian_unit)
        self.trees = TreeRows(train, row_numbers, self._watched, trees, wave_size, self.n_threads)

    def round_sums(self) -> np.ndarray | None:
        return self._objective._round_sums(self._margins, self._columns)

    def write_gradients(self, *round_sums: np.ndarray) -> None:
        if self._margins.size:
            self._write_gradients(self._margins, self.trees.gradients, self.n_threads, *round_sums)

    def offer_residuals(self, first_output: int, places: Sequence[np.ndarray]) -> None:
        """A segment for each node of each tree of the wave."""
        targets, weights = self._columns, self._targets.weights
        rows, sizes = zip(*(self.trees.rows_by_leaf(at, own) for at, own in enumerate(places)), strict=True)
        residuals = np.concatenate(
            [
                (targets[output % len(targets)] - self._margins[output]).take(own)
                for output, own in enumerate(rows, first_output)
            ]
        )
        whole = np.ones(len(residuals), np.int64)
        if weights is not None:
            whole = refit.whole_weights(weights.take(np.concatenate(rows)), self._n_rows)
        self.candidates = Candidates(residuals, whole, np.concatenate(sizes))

    def score(self, wanted: Sequence[Sequence[Metric]]) -> list[tuple[int, list[Any]]]:
        """For each eval set with rows here: its number, and a part of each of its metrics."""
        parts = []
        for number, (rows, targets) in enumerate(zip(self._watched, self._watched_targets, strict=True)):
            if len(values := targets.values):
                predictions = self._objective._transform_margins(rows.margins.copy())
                truth = values[:, 0] if values.shape[1] == 1 else values, targets.weights, targets.groups
                parts.append((number, [metric._part(predictions, *truth) for metric in wanted[number]]))
        return parts

    def _binned(self, blocks: list[Block], targets: Targets, plan: Plan, binning: Binning) -> BinnedRows:
        margins = targets.margins(plan.base_margin)
        matrix = StreamedMatrix(
            (margins.shape[1], len(plan.schema)), lambda: (each.matrix for each in blocks)
        )
        if plan.start is not None:
            add_by_batch(plan.start.add_margins, matrix, margins, self.n_threads)
        columns = bin_by_feature(matrix, binning, self.n_threads)
        blocks.clear()
        return BinnedRows(columns, margins)


def _vectors(targets: Targets) -> list[np.ndarray | None]:
    return [getattr(targets, field.name) for field in dataclasses.fields(targets)]


def _joined(blocks: Sequence[Block]) -> Targets:
    fields: Any = zip(*(_vectors(block.targets) for block in blocks), strict=True)
    return Targets(*(None if parts[0] is None else np.concatenate(parts) for parts in fields))  # type: ignore[arg-type]
