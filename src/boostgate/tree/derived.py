"""Trees that also split on derived features, as an `Ensemble` of the user's columns."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, TypeVar

import numpy as np

from boostgate.data.derived.base import Derivation, Derived
from boostgate.data.derived.levels import LevelTable
from boostgate.data.derived.stored import to_records
from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.data.schema import Schema
from boostgate.learning import Exporter
from boostgate.support.model_files import require
from boostgate.tree.arrays import CATEGORICAL, MISSING_LEFT
from boostgate.tree.forest import Forest, category_set
from boostgate.tree.shap import TreeShap

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

_BLOCK_VALUES = 1 << 23


@dataclass(frozen=True, eq=False)
class DerivedForest:
    """`forest` reads the wide rows of `derivation`, every part of which it uses."""

    kind: ClassVar[str] = Forest.kind
    importance_kinds: ClassVar[tuple[str, ...]] = Forest.importance_kinds

    forest: Forest
    derivation: Derivation

    @classmethod
    def of(cls, forest: Forest, derivation: Derivation) -> DerivedForest | Forest:
        """Without the parts that no tree uses; an ordinary forest if that leaves none."""
        used = set(np.searchsorted(derivation.starts, np.unique(forest.features), "right").tolist())
        parts = [part for number, part in enumerate(derivation.parts, 1) if number in used]
        narrow = Derivation(derivation.schema, tuple(parts))
        return cls(renumbered(forest, derivation, narrow), narrow) if parts else forest

    @property
    def n_rounds(self) -> int:
        return self.forest.n_rounds

    def check(self, n_categories: np.ndarray, n_outputs: int) -> None:
        self.forest.check(self.derivation.wide_schema.n_categories, n_outputs)
        derived = self.forest.features >= len(n_categories)
        require(self.forest.flags[derived] <= MISSING_LEFT, "a split on a derived feature is not numeric")

    def describe(self, brief: bool) -> str:
        return self.forest.describe(brief)

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        records, tables = to_records(self.derivation)
        return {"derived": records}, self.forest.stored()[1] | tables

    def export(self, exporter: Exporter[T]) -> T:
        return exporter.derived(self)

    def add_margins(self, matrix: Matrix, margins: np.ndarray, n_threads: int) -> None:
        for rows, wide in self._blocks(matrix):
            own = np.ascontiguousarray(margins[:, rows])
            self.forest.add_margins(wide, own, n_threads)
            margins[:, rows] = own

    def add_row_margins(self, row: np.ndarray, margins: np.ndarray) -> None:
        self.forest.add_row_margins(self.derivation.widen_row(row), margins)

    def leaf_indices(self, matrix: Matrix, n_threads: int) -> np.ndarray:
        return np.concatenate([self.forest.leaf_indices(wide, n_threads) for _, wide in self._blocks(matrix)])

    def add_shap_values(self, matrix: Matrix, shap: np.ndarray, n_threads: int) -> None:
        for rows, wide in self._blocks(matrix, shap.shape[1]):
            values = np.zeros((wide.shape[0], shap.shape[1], wide.shape[1] + 1))
            self._shap.add_values(wide, values, n_threads)
            shap[rows] += self._credited(values)

    def add_interaction_values(self, matrix: Matrix, shap: np.ndarray, n_threads: int) -> None:
        side = self.derivation.starts[-1] + 1
        for rows, wide in self._blocks(matrix, shap.shape[1] * side):
            values = np.zeros((wide.shape[0], shap.shape[1], side, side))
            self._shap.add_interaction_values(wide, values, n_threads)
            shap[rows] += self._credited(self._credited(values).swapaxes(2, 3))

    def importances(self, kind: str, n_features: int) -> np.ndarray:
        return self._credited(self.forest.importances(kind, self.derivation.starts[-1]))

    def coefficients_frame(self, schema: Schema, base_margin: np.ndarray) -> NoReturn:
        self.forest.coefficients_frame(schema, base_margin)

    def trees_frame(self, schema: Schema) -> pd.DataFrame:
        """Where a split can't be told in a column's own values, "derived" says what its threshold is of."""
        folded = self.folded()
        if isinstance(folded, Forest):
            return folded.trees_frame(schema)
        titles: list[str | None] = [None] * len(schema)
        for part in folded.derivation.parts:
            others = [schema.names[at] for at in part.columns[1:]]
            titles += [" with ".join([title, *others]) for title in part.titles]
        frame = folded.forest.trees_frame(folded.derivation.wide_schema)
        return frame.assign(derived=np.array([*titles, None], object)[folded.forest.features])

    def first_rounds(self, n_rounds: int) -> DerivedForest | Forest:
        return self.of(self.forest.first_rounds(n_rounds), self.derivation)

    def monotone_directions(self, n_features: int, min_trees: int) -> np.ndarray:
        directions = self.forest.monotone_directions(self.derivation.starts[-1], min_trees)[:n_features]
        directions[[at for part in self.derivation.parts for at in part.columns]] = 0
        return directions

    def widened(self, before: np.ndarray, after: np.ndarray) -> DerivedForest:
        numeric = self.derivation.wide_schema.n_categories[len(before) :]
        forest = self.forest.widened(np.append(before, numeric), np.append(after, numeric))
        return dataclasses.replace(self, forest=forest)

    def folded(self) -> DerivedForest | Forest:
        """The same function, where a split on one column's table has become a set of its categories."""
        forest, derivation = self.forest, self.derivation
        features, flags, thresholds = forest.features.copy(), forest.flags.copy(), forest.thresholds.copy()
        sets = np.split(forest.category_words, forest.category_starts[1:-1])
        for column, owner, values in _by_category(derivation):
            for node in np.flatnonzero(forest.features == column).tolist():
                left = values <= thresholds[node]
                sets[node], features[node] = category_set(left[:-1]), owner
                flags[node], thresholds[node] = CATEGORICAL | MISSING_LEFT * left[-1], 0
        changes: dict[str, Any] = {"features": features, "flags": flags, "thresholds": thresholds}
        changes |= {
            "category_starts": np.cumsum([0, *map(len, sets)]),
            "category_words": np.concatenate(sets),
        }
        return self.of(dataclasses.replace(forest, **changes), derivation)

    @functools.cached_property
    def _shap(self) -> TreeShap:
        """A column and all that is derived from it alone count as one feature, and so do a pair's numbers."""
        owners = self.derivation.owners
        firsts = {own: at for at, own in reversed(list(enumerate(owners)))}
        return TreeShap(self.forest, np.array([firsts[own] for own in owners]))

    def _blocks(self, matrix: Matrix, floats_per_value: int = 1) -> Iterator[tuple[slice, DenseMatrix]]:
        assert isinstance(matrix, DenseMatrix)  # categories and times always make one
        size = max(1, _BLOCK_VALUES // (floats_per_value * self.derivation.starts[-1]))
        for rows, block in matrix.blocks(size):
            yield rows, DenseMatrix(self.derivation.widen(block))

    def _credited(self, amounts: np.ndarray) -> np.ndarray:
        """The last axis by the user's columns, and then the bias if it has one. A pair's share is halved."""
        starts = self.derivation.starts
        totals = np.concatenate([amounts[..., : starts[0]], amounts[..., starts[-1] :]], axis=-1, dtype=float)
        for part, columns in self.derivation.places():
            owners = list(part.columns)
            totals[..., owners] += amounts[..., columns].sum(-1, keepdims=True) / len(owners)
        return totals


def _by_category(derivation: Derivation) -> Iterator[tuple[int, int, np.ndarray]]:
    """Each wide column that one column's code settles: that column, and the value of each code and of NaN."""
    for part, columns in derivation.places():
        if isinstance(part, LevelTable) and len(part.columns) == 1:
            (owner,) = part.columns
            codes = np.append(np.arange(derivation.schema.n_categories[owner]), -1)
            table = part.of_keys(codes).astype(np.float64)
            for column, values in enumerate(table.T, columns.start):
                yield column, owner, values


def renumbered(forest: Forest, old: Derivation, new: Derivation) -> Forest:
    """The forest for the wide rows of `new`, which has every part that it uses."""
    numbers = np.append(np.arange(old.starts[-1]), -1)
    parts: Sequence[Derived] = new.parts
    for part, columns in old.places():
        if part in parts:
            numbers[columns] += new.starts[parts.index(part)] - columns.start
    return dataclasses.replace(forest, features=numbers[forest.features])
