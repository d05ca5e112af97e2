"""Fitted trees as an `Ensemble`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, TypeVar

import numpy as np

from boostgate.data.matrix import Matrix, SparseMatrix
from boostgate.data.schema import Schema
from boostgate.errors import DataError, ParameterError
from boostgate.learning import Exporter, Players
from boostgate.support.model_files import require
from boostgate.tree.arrays import (
    ABSENT_IS_MISSING,
    ARRAY_TYPES,
    CATEGORICAL,
    MISSING_LEFT,
    ZERO_BAND,
    ZERO_IS_MISSING,
    TreeArrays,
)
from boostgate.tree.background_shap import add_background_values
from boostgate.tree.predict.predictor import Predictor
from boostgate.tree.shap import TreeShap

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

_STORED_ZERO = float(np.nextafter(ZERO_BAND, 1.0))  # the least value that is not taken for zero


def category_set(goes_left: np.ndarray) -> np.ndarray:
    """A split's `category_words`, from a flag for each code."""
    return np.packbits(np.pad(goes_left, (0, -len(goes_left) % 32)), bitorder="little").view("<u4")


class Forest(TreeArrays):
    kind: ClassVar[str] = "trees"
    array_types: ClassVar[dict[str, type]] = ARRAY_TYPES
    importance_kinds: ClassVar[tuple[str, ...]] = ("gain", "split")

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], n_rounds: int) -> Forest:
        fits = arrays["round_starts"].shape == (n_rounds + 1,)
        require(fits, "the number of rounds is not that of the trees")
        return cls(**arrays)

    def describe(self, brief: bool) -> str:
        n_leaves = (self.features < 0).sum()
        vectors = f" of {self.width} values" * (self.width > 1)
        return (
            f"trees={self.n_trees}" if brief else f"{self.n_trees:,} trees with {n_leaves:,} leaves{vectors}"
        )

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in self.array_types}

    def export(self, exporter: Exporter[T]) -> T:
        return exporter.trees(self.expanded())

    def add_margins(self, matrix: Matrix, margins: np.ndarray, n_threads: int) -> None:
        forest, matrix = self._reading(matrix)
        forest._predictor.add_margins(matrix, margins, n_threads)

    def add_row_margins(self, row: np.ndarray, margins: np.ndarray) -> None:
        self._predictor.add_row_margins(row, margins)

    def leaf_indices(self, matrix: Matrix, n_threads: int) -> np.ndarray:
        forest, matrix = self._reading(matrix)
        leaves = forest._predictor.leaf_indices(matrix, n_threads)
        return leaves if self.width == 1 else np.repeat(leaves, self.width, axis=1)  # as in `trees_frame`

    def add_shap_values(
        self, matrix: Matrix, shap: np.ndarray, n_threads: int, players: Players = None
    ) -> None:
        forest, matrix = self._reading(matrix)
        forest._shap(players).add_values(matrix, shap, n_threads)

    def add_background_shap(
        self,
        matrix: Matrix,
        background: Matrix,
        weights: np.ndarray,
        shap: np.ndarray,
        n_threads: int,
        players: Players = None,
    ) -> None:
        (forest, matrix), (other, background) = self._reading(matrix), self._reading(background)
        if other is not forest:
            raise ParameterError(
                "XGBoost's trees read sparse rows differently. Make both sparse, or neither."
            )
        add_background_values(forest._shap(players), matrix, background, weights, shap, n_threads)

    def add_interaction_values(
        self, matrix: Matrix, shap: np.ndarray, n_threads: int, players: Players = None
    ) -> None:
        forest, matrix = self._reading(matrix)
        forest._shap(players).add_interaction_values(matrix, shap, n_threads)

    def importances(self, kind: str, n_features: int) -> np.ndarray:
        splits = self.features >= 0
        if kind == "gain":
            return np.bincount(self.features[splits], self.gains[splits], n_features)
        return np.bincount(self.features[splits], minlength=n_features) * self.width

    def coefficients_frame(self, schema: Schema, base_margin: np.ndarray) -> NoReturn:
        raise ParameterError("coefficients needs a linear model, and this one has trees.")

    def trees_frame(self, schema: Schema) -> pd.DataFrame:
        import pandas as pd

        if self.width > 1:
            return self.expanded().trees_frame(schema)
        trees = self.per_node(np.arange(self.n_trees))
        is_split = self.features >= 0
        is_categorical = is_split & (self.flags & CATEGORICAL > 0)
        categories = np.full(len(trees), None)
        for node in np.flatnonzero(is_categorical).tolist():
            feature, codes = schema.features[self.features[node]], self.left_codes(node).tolist()
            known = feature.categories
            categories[node] = tuple(
                [known[c] for c in codes if c < len(known)] if feature.is_categorical else codes
            )

        def at_splits(values: np.ndarray, dtype: Any) -> pd.Series:
            return pd.Series(values, dtype=dtype).where(is_split)

        return pd.DataFrame(
            {
                "tree": trees,
                "round": np.repeat(np.arange(self.n_rounds), np.diff(self.round_starts))[trees],
                "output": self.tree_outputs[trees],
                "node": np.arange(len(trees)) - self.tree_starts[trees],
                "depth": self._depths(),
                "feature": np.array([*schema.names, None], object)[self.features],
                "threshold": np.where(is_split & ~is_categorical, self.thresholds, np.nan),
                "categories": categories,
                "missing_left": at_splits(self.flags & MISSING_LEFT > 0, "boolean"),
                "zero_is_missing": at_splits(self.flags & ZERO_IS_MISSING > 0, "boolean"),
                "left": at_splits(self.left, "Int64"),
                "right": at_splits(self.right, "Int64"),
                "value": np.where(is_split, np.nan, self.values),
                "cover": self.covers,
                "gain": np.where(is_split, self.gains, np.nan),
            }
        )

    def _depths(self) -> np.ndarray:
        children, depths = self.children(), np.zeros(len(self.features), np.int64)
        level = self.tree_starts[:-1]
        while len(splits := level[self.features[level] >= 0]):
            level = children[:, splits].ravel()
            depths[level] = depths[splits[0]] + 1
        return depths

    def monotone_directions(self, n_features: int, min_trees: int) -> np.ndarray:
        values, (left, right) = self.values.reshape(len(self.features), self.width), self.children()
        lowest, highest = values.copy(), values.copy()
        splits, depths = np.flatnonzero(self.features >= 0), self._depths()
        for depth in range(depths.max(initial=0) - 1, -1, -1):
            level = splits[depths[splits] == depth]
            lowest[level] = np.minimum(lowest[left[level]], lowest[right[level]])
            highest[level] = np.maximum(highest[left[level]], highest[right[level]])
        features, left, right = self.features[splits], left[splits], right[splits]
        is_free = self.flags[splits] & CATEGORICAL > 0
        rises = np.bincount(features, is_free | (highest[left] > lowest[right]).any(axis=1), n_features) == 0
        falls = np.bincount(features, is_free | (lowest[left] < highest[right]).any(axis=1), n_features) == 0
        uses = np.unique(self.per_node(np.arange(self.n_trees))[splits] * n_features + features) % n_features
        return (rises.astype(int) - falls) * (np.bincount(uses, minlength=n_features) >= min_trees)

    def rescaled(self, first_round: int, factor: float | np.ndarray, shift: float) -> Forest:
        """The shift goes into the last round, so that the base score and earlier rounds stay as they are."""
        first, last = self.tree_starts[self.round_starts[[first_round, -2]]]
        values = np.array(self.values)
        # Every new round has the same trees, bag after bag.
        by_tree = np.repeat(factor, (self.n_trees - self.round_starts[-2]) // np.size(factor))
        sizes = np.diff(self.tree_starts[self.round_starts[first_round] :])
        values[first:].T[:] *= np.repeat(np.resize(by_tree, len(sizes)), sizes)
        n_trees = (self.n_trees - self.round_starts[-2]) * self.width
        values[last:][self.features[last:] < 0] += shift / n_trees
        return dataclasses.replace(self, values=values)

    def with_category_splits(self, n_categories: Mapping[int, int]) -> Forest:
        """The same trees, with each threshold on these features' codes as the set of codes that go left."""
        is_ranked = np.isin(self.features, list(n_categories)) & (self.flags & CATEGORICAL == 0)
        words = np.split(self.category_words, self.category_starts[1:-1])
        for node in np.flatnonzero(is_ranked).tolist():
            words[node] = category_set(np.arange(n_categories[self.features[node]]) <= self.thresholds[node])
        return dataclasses.replace(
            self,
            flags=np.where(is_ranked, self.flags | CATEGORICAL, self.flags),
            thresholds=np.where(is_ranked, 0, self.thresholds),
            category_starts=np.cumsum([0, *map(len, words)])[: len(self.features) + 1],
            category_words=np.concatenate(words),
        )

    def used_features(self) -> np.ndarray:
        return np.unique(self.features[self.features >= 0])

    def renumbered(self, positions: np.ndarray) -> Forest:
        return dataclasses.replace(self, features=np.append(positions, -1)[self.features])

    def with_category_counts(self, before: np.ndarray, after: np.ndarray) -> Forest:
        """A code without a bit goes right, so only the nodes that send missing values left need new bits."""
        flags, features = self.flags, self.features
        needs_bits = (flags & CATEGORICAL > 0) & (flags & MISSING_LEFT > 0) & (after > before)[features]
        old_sizes = np.diff(self.category_starts)
        sizes = np.where(needs_bits, np.maximum(old_sizes, (after[features] + 31) // 32), old_sizes)
        starts = np.concatenate(([0], np.cumsum(sizes)))
        words = np.zeros(starts[-1], np.uint32)
        moves = np.repeat(starts[:-1] - self.category_starts[:-1], old_sizes)
        words[np.arange(len(moves)) + moves] = self.category_words
        for feature in np.unique(features[needs_bits]):
            bits = category_set(np.arange(after[feature]) >= before[feature])
            words[starts[:-1][needs_bits & (features == feature), None] + np.arange(len(bits))] |= bits
        return dataclasses.replace(self, category_starts=starts, category_words=words)

    @functools.cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self)

    def _shap(self, players: Players) -> TreeShap:
        if players not in self._shaps:
            self._shaps[players] = TreeShap(self.expanded(), None if players is None else np.array(players))
        return self._shaps[players]

    @functools.cached_property
    def _shaps(self) -> dict[Players, TreeShap]:
        return {}

    def _reading(self, matrix: Matrix) -> tuple[Forest, Matrix]:
        """What the kernels are to get: these two themselves, unless XGBoost's trees meet sparse input.

        There an absent entry is missing and a stored zero is not, while the kernels read both as zero. So
        the trees treat zero as missing, and stored zeros move just outside the band that counts as zero.
        """
        if not isinstance(matrix, SparseMatrix) or self._with_zero_missing is None:
            return self, matrix
        is_zero = np.abs(matrix.values) <= ZERO_BAND
        if is_zero.any():
            marks = np.where(matrix.values < 0, -_STORED_ZERO, _STORED_ZERO)
            matrix = dataclasses.replace(matrix, values=np.where(is_zero, marks, matrix.values))
        return self._with_zero_missing, matrix

    @functools.cached_property
    def _with_zero_missing(self) -> Forest | None:
        follows_rule = self.flags & ABSENT_IS_MISSING > 0
        if not follows_rule.any():
            return None
        if np.any(self.flags[follows_rule] & CATEGORICAL):
            raise DataError(
                "A model with XGBoost's categorical splits can't take sparse input. Pass a dense array."
            )
        crossed = (self.thresholds >= 0) & (self.thresholds < _STORED_ZERO)  # by a moved zero
        return dataclasses.replace(
            self,
            flags=np.where(follows_rule, self.flags ^ ABSENT_IS_MISSING | ZERO_IS_MISSING, self.flags),
            thresholds=np.where(crossed, _STORED_ZERO, self.thresholds),
        )
