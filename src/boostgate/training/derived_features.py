"""The derived features of one fit: how its trees see the rows."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from boostgate.data.derived.base import BLOCK_VALUES, Derivation, Derived, dense_blocks
from boostgate.data.derived.choice import Choice
from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.data.schema import Schema
from boostgate.data.streamed import StreamedMatrix
from boostgate.learning import Ensemble
from boostgate.tree.booster import GBTree
from boostgate.tree.grow.nodes import Constraints

RowNumbers = np.ndarray | range | None


@dataclass(frozen=True)
class FitFeatures:
    """The parts that this fit has chosen come first. Any others serve only the trees of a warm start.

    On the rows of the first fit, a warm start chooses the very same parts, and so goes on as that would have.
    """

    derivation: Derivation
    choice: Choice
    booster: GBTree  # with constraints for the extended rows

    @classmethod
    def of(
        cls,
        schema: Schema,
        choice: Choice,
        earlier: Sequence[Derived],
        booster: GBTree,
        constraints: Constraints,
    ) -> FitFeatures:
        """A derived feature is free of direction, and belongs to the groups that hold all its columns."""
        others = [part for part in earlier if part not in choice.parts]
        derivation = Derivation(schema, (*choice.parts, *others))
        owners = derivation.owners
        monotone = np.pad(constraints.monotone, (0, len(owners) - len(schema))).tolist()
        groups = [
            [at for at, own in enumerate(owners) if group[list(own)].all()] for group in constraints.groups
        ]
        return cls(
            derivation, choice, dataclasses.replace(booster, monotone=monotone, interactions=groups or None)
        )

    def continued(self, start: Ensemble | None, earlier: Sequence[Derived]) -> Ensemble | None:
        """The trees of a warm start, which read the `earlier` features, for this fit's extended rows."""
        if start is None or not earlier:
            return start
        before = Derivation(self.derivation.schema, tuple(earlier))
        return start.renumbered(before.positions_in(self.derivation))

    def rows(self, matrix: Matrix, row_numbers: RowNumbers, to_learn: bool) -> Matrix:
        """Extended rows. Training rows come with their numbers, and never see their own targets.

        `to_learn` blanks the columns that new trees are not to split on.
        """
        shape = matrix.shape[0], self.derivation.width

        def blocks() -> Iterator[DenseMatrix]:
            for rows, block in dense_blocks(matrix, BLOCK_VALUES // shape[1] + 1):
                yield self._block(block, None if row_numbers is None else row_numbers[rows], to_learn)

        if isinstance(matrix, StreamedMatrix) or shape[0] * shape[1] > BLOCK_VALUES:
            return StreamedMatrix(shape, blocks)
        return next(blocks())

    def _block(self, block: DenseMatrix, row_numbers: RowNumbers, to_learn: bool) -> DenseMatrix:
        choice, (rows, places) = self.choice, self._in_sample(row_numbers)
        own_values = {number: own for number, own in enumerate(choice.own_values) if own is not None}
        values = self.derivation.extend(block, skipped=own_values if len(rows) == block.shape[0] else ())
        for number, own in own_values.items():
            values[rows, self.derivation.places()[number][1]] = own[places]
        if to_learn:
            values[:, choice.replaced] = np.nan
            for part, columns in self.derivation.places()[len(choice.parts) :]:
                if part.uses_target:  # of rows that may be among these
                    values[:, columns] = np.nan
        return DenseMatrix(values)

    def _in_sample(self, row_numbers: RowNumbers) -> tuple[np.ndarray, np.ndarray]:
        """Which of these rows the features were fitted to, and where they stand in that sample."""
        if isinstance(row_numbers, range):
            row_numbers = np.arange(row_numbers.start, row_numbers.stop)
        sample = self.choice.row_numbers
        if row_numbers is None or not len(sample):
            return np.zeros(0, np.intp), np.zeros(0, np.intp)
        places = np.searchsorted(sample[:-1], row_numbers)
        rows = np.flatnonzero(sample[places] == row_numbers)
        return rows, places[rows]
