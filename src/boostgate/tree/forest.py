"""Fitted trees as flat arrays."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from boostgate.data.matrix import Matrix

if TYPE_CHECKING:
    from boostgate.tree.predictor import Predictor

# Bits of `Forest.flags`.
MISSING_LEFT = 1
CATEGORICAL = 2
ZERO_IS_MISSING = 4  # LightGBM's rule, on numeric nodes: |x| <= ZERO_BAND goes where NaN goes
ZERO_BAND = float(np.float32(1e-35))

ARRAY_TYPES: dict[str, type] = {
    "round_starts": np.int64,
    "tree_starts": np.int64,
    "tree_outputs": np.int32,
    "features": np.int32,
    "thresholds": np.float64,
    "flags": np.uint8,
    "left": np.int32,
    "right": np.int32,
    "values": np.float64,
    "covers": np.float64,
    "gains": np.float64,
    "category_starts": np.int64,
    "category_words": np.uint32,
}
_STARTS = ("round_starts", "tree_starts", "category_starts")


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees in the order that they are added up. A tree's first node is its root.

    At a node, NaN follows MISSING_LEFT. Otherwise a number goes left if it is at most the threshold, and a
    category code `int(x)` goes left if x > -1 and that bit is set in the node's words (past them: right).
    """

    round_starts: np.ndarray  # (rounds + 1,) each round's first tree
    tree_starts: np.ndarray  # (trees + 1,) each tree's first node
    tree_outputs: np.ndarray  # (trees,) the output that each tree adds to
    features: np.ndarray  # per node from here on; -1 marks a leaf
    thresholds: np.ndarray  # never NaN
    flags: np.ndarray
    left: np.ndarray  # counted within the tree, and after their parent; -1 at a leaf
    right: np.ndarray
    values: np.ndarray  # a leaf's addition to the margin, learning rate included; 0 elsewhere
    covers: np.ndarray  # how much training data reached the node: rows, or hessians in XGBoost's trees
    gains: np.ndarray
    category_starts: np.ndarray  # (nodes + 1,) each node's first word
    category_words: np.ndarray

    def __post_init__(self) -> None:
        for name, dtype in ARRAY_TYPES.items():
            view = np.require(getattr(self, name), dtype, ["C", "A"]).view()
            view.flags.writeable = False
            object.__setattr__(self, name, view)

    def __reduce__(self) -> tuple[Any, ...]:
        return Forest, tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    @property
    def n_rounds(self) -> int:
        return len(self.round_starts) - 1

    @property
    def n_trees(self) -> int:
        return len(self.tree_outputs)

    @staticmethod
    def join(forests: Sequence[Forest]) -> Forest:
        """The rounds of all the forests, in order."""
        arrays = {}
        for name, dtype in ARRAY_TYPES.items():
            parts = [getattr(forest, name) for forest in forests]
            if name in _STARTS:
                arrays[name] = np.cumsum(np.concatenate([[0], *map(np.diff, parts)]))
            else:
                arrays[name] = np.concatenate([np.zeros(0, dtype), *parts])
        return Forest(**arrays)

    def first_rounds(self, n_rounds: int) -> Forest:
        n_trees = self.round_starts[n_rounds]
        n_nodes = self.tree_starts[n_trees]
        lengths = dict.fromkeys(ARRAY_TYPES, n_nodes) | {
            "round_starts": n_rounds + 1,
            "tree_starts": n_trees + 1,
            "tree_outputs": n_trees,
            "category_starts": n_nodes + 1,
            "category_words": self.category_starts[n_nodes],
        }
        return Forest(**{name: getattr(self, name)[:length] for name, length in lengths.items()})

    @functools.cached_property
    def _predictor(self) -> Predictor:
        from boostgate.tree.predictor import Predictor

        return Predictor(self)

    def add_margins(self, matrix: Matrix, margins: np.ndarray, n_threads: int) -> None:
        self._predictor.add_margins(matrix, margins, n_threads)

    def add_row_margins(self, row: np.ndarray, margins: np.ndarray) -> None:
        self._predictor.add_row_margins(row, margins)

    def leaf_indices(self, matrix: Matrix, n_threads: int) -> np.ndarray:
        """int32 (rows, trees): the node, counted within its tree, where each row ends."""
        return self._predictor.leaf_indices(matrix, n_threads)
