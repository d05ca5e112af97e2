"""Picks the faster of two ways to predict. Both add the same numbers in the same order."""

from __future__ import annotations

import functools

import numpy as np

from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.runtime.threads import run_blocks, run_tasks
from boostgate.tree.arrays import TreeArrays
from boostgate.tree.matrix_view import view_of
from boostgate.tree.predict import blocks, traversal
from boostgate.tree.predict.masks import BLOCK_ROWS
from boostgate.tree.predict.program import Program, translate

# A block costs a step per node, however few of its rows there are; a walk costs a step per level and row.
_MIN_BLOCK_ROWS = 8
_MAX_BLOCK_TREE_NODES = 8192  # their masks stay in the second-level cache
# Tasks take a few milliseconds at most, so that threads end together and Ctrl-C is seen.
_STEPS_PER_TASK = 200_000
_WALKS_PER_TASK = 50_000


class Predictor:
    """Safe to share among threads: each call has its own scratch space."""

    def __init__(self, forest: TreeArrays) -> None:
        self._forest = forest
        self._suits_blocks = np.diff(forest.tree_starts).max(initial=0) <= _MAX_BLOCK_TREE_NODES

    @functools.cached_property
    def _layout(self) -> traversal.Layout:
        return traversal.lay_out(self._forest)

    @functools.cached_property
    def _program(self) -> Program:
        return translate(self._forest)

    def add_margins(self, matrix: Matrix, margins: np.ndarray, n_threads: int) -> None:
        if matrix.shape[0] >= _MIN_BLOCK_ROWS and self._suits_blocks:
            self._add_blocks(matrix, margins, n_threads)
        else:
            by_row = np.ascontiguousarray(margins.T)
            self._walk(matrix, by_row, np.zeros((len(by_row), 0), np.int32), n_threads)
            margins[:] = by_row.T

    def add_row_margins(self, row: np.ndarray, margins: np.ndarray) -> None:
        if len(self._layout.inputs) < traversal.STACK_INPUTS:
            traversal.add_row(self._layout, row, margins)
        else:
            self._walk(DenseMatrix(row[None]), margins[None], np.zeros((1, 0), np.int32), 1)

    def leaf_indices(self, matrix: Matrix, n_threads: int) -> np.ndarray:
        leaves = np.empty((matrix.shape[0], self._forest.n_trees), np.int32)
        self._walk(matrix, np.zeros((len(leaves), 0)), leaves, n_threads)
        return leaves

    def _walk(self, matrix: Matrix, margins: np.ndarray, leaves: np.ndarray, n_threads: int) -> None:
        layout, values, (n_rows, n_features) = self._layout, view_of(matrix), matrix.shape

        def walk(start: int, stop: int) -> None:
            traversal.walk_rows(layout, values, n_features, start, margins[start:stop], leaves[start:stop])

        run_blocks(walk, n_rows, 1 + _WALKS_PER_TASK // (self._forest.n_trees + 1), n_threads)

    def _add_blocks(self, matrix: Matrix, margins: np.ndarray, n_threads: int) -> None:
        program, values, n_rows = self._program, view_of(matrix), matrix.shape[0]
        n_additions = len(program.pieces) * self._forest.width  # each costs about 100 steps, a column 500
        steps_per_block = 1 + len(program.steps) + 100 * n_additions + 500 * len(program.columns)
        task_rows = BLOCK_ROWS * (1 + _STEPS_PER_TASK // steps_per_block)
        scratches: dict[int, blocks.BlockScratch] = {}

        def add(task: int, thread: int) -> None:
            if thread not in scratches:
                scratches[thread] = blocks.new_scratch(program)
            start = task * task_rows
            blocks.add_blocks(
                program, values, start, min(n_rows, start + task_rows), scratches[thread], margins
            )

        run_tasks(add, -(-n_rows // task_rows), n_threads)
