"""Fitted trees as flat arrays, and the invariants that the kernels assume of them."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from boostgate.runtime.jit import read_only
from boostgate.support.model_files import require, require_at_most

# Bits of `TreeArrays.flags`.
MISSING_LEFT = 1
CATEGORICAL = 2
ZERO_IS_MISSING = 4  # LightGBM's rule, on numeric nodes: |x| <= ZERO_BAND goes where NaN goes
ABSENT_IS_MISSING = 8  # XGBoost's rule: an entry that sparse input lacks goes where NaN goes
_KNOWN_FLAGS = 15

ZERO_BAND = float(np.float32(1e-35))  # as in LightGBM
MAX_NODES = 2**31 - 1  # nodes are numbered in int32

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
PER_NODE = ("features", "thresholds", "flags", "left", "right", "values", "covers", "gains")
_STARTS = ("round_starts", "tree_starts", "category_starts")


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """So many consecutive numbers from each start on, in one array."""
    return np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())


@dataclass(frozen=True, eq=False)
class TreeArrays:
    """Trees in the order that they are added up. A tree's first node is its root.

    At a node, NaN follows MISSING_LEFT. Otherwise a number goes left if it is at most the threshold, and a
    category code `int(x)` goes left if x > -1 and that bit is set in the node's words (past them: right).

    With *vector leaves*, `values` has a row for each node, and a tree adds to that many outputs from its own
    on. `expanded` gives the same forest with an ordinary tree for each.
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
            object.__setattr__(self, name, read_only(getattr(self, name), dtype))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    @property
    def n_rounds(self) -> int:
        return len(self.round_starts) - 1

    @property
    def n_trees(self) -> int:
        return len(self.tree_outputs)

    @property
    def width(self) -> int:
        """The outputs that each tree adds to."""
        return self.values.shape[1] if self.values.ndim == 2 else 1

    def expanded(self) -> Self:
        if self.values.ndim == 1:
            return self
        width, sizes = self.width, np.repeat(np.diff(self.tree_starts), self.width)
        outputs = np.tile(np.arange(width), self.n_trees)
        nodes = ranges(np.repeat(self.tree_starts[:-1], width), sizes)
        arrays = {name: getattr(self, name)[nodes] for name in PER_NODE if name != "values"}
        arrays["values"], arrays["gains"] = (
            self.values[nodes, np.repeat(outputs, sizes)],
            arrays["gains"] / width,
        )
        n_words = np.diff(self.category_starts)[nodes]
        return type(self)(
            round_starts=self.round_starts * width,
            tree_starts=np.concatenate(([0], np.cumsum(sizes))),
            tree_outputs=np.repeat(self.tree_outputs, width) + outputs,
            category_starts=np.concatenate(([0], np.cumsum(n_words))),
            category_words=self.category_words[ranges(self.category_starts[nodes], n_words)],
            **arrays,
        )

    def per_node(self, per_tree: np.ndarray) -> np.ndarray:
        return np.repeat(per_tree, np.diff(self.tree_starts))

    def children(self) -> np.ndarray:
        """(2, nodes): left and right, counted through the whole forest. Meaningless at a leaf."""
        return self.per_node(self.tree_starts[:-1]) + np.stack([self.left, self.right])

    def left_codes(self, node: int) -> np.ndarray:
        """The category codes that a node, counted through the whole forest, sends left."""
        words = self.category_words[self.category_starts[node] : self.category_starts[node + 1]]
        return np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))

    @classmethod
    def join(cls, forests: Sequence[Self]) -> Self:
        """The rounds of all the forests, in order."""
        if len({forest.width for forest in forests if forest.n_trees}) > 1:
            forests = [forest.expanded() for forest in forests]
        arrays = {}
        for name, dtype in ARRAY_TYPES.items():
            parts = [getattr(forest, name) for forest in forests]
            if name in _STARTS:
                arrays[name] = np.cumsum(np.concatenate([[0], *map(np.diff, parts)]))
            else:
                arrays[name] = np.concatenate([part for part in parts if len(part)] or [np.zeros(0, dtype)])
        return cls(**arrays)

    def first_rounds(self, n_rounds: int) -> Self:
        n_trees = self.round_starts[n_rounds]
        n_nodes = self.tree_starts[n_trees]
        lengths = dict.fromkeys(ARRAY_TYPES, n_nodes) | {
            "round_starts": n_rounds + 1,
            "tree_starts": n_trees + 1,
            "tree_outputs": n_trees,
            "category_starts": n_nodes + 1,
            "category_words": self.category_starts[n_nodes],
        }
        return type(self)(**{name: getattr(self, name)[:length] for name, length in lengths.items()})

    def check(self, n_categories: np.ndarray, n_outputs: int) -> None:
        """The kernels check no bounds, so arrays from a file must pass this."""
        self._check_lengths()
        outputs, features, flags = self.tree_outputs, self.features, self.flags
        require((outputs >= 0) & (outputs <= n_outputs - self.width), "a tree adds to no known output")
        require((features >= -1) & (features < len(n_categories)), "a split uses an unknown feature")
        require(~np.isnan(self.thresholds), "a threshold is not a number")
        require(np.isfinite(self.values), "a leaf value is not finite")
        require(np.isfinite(self.covers) & (self.covers >= 0), "a node's cover is negative or not finite")
        require(flags <= _KNOWN_FLAGS, "a node has unknown flags")
        is_categorical = (flags & CATEGORICAL > 0) & (features >= 0)
        has_words = np.diff(self.category_starts) > 0
        require(is_categorical | ~has_words, "a node has categories but no such split")
        require(flags[is_categorical] & ZERO_IS_MISSING == 0, "a categorical split has a numeric flag")
        self._check_links()

    def _check_lengths(self) -> None:
        has_vectors = self.values.ndim == 2 and self.width > 1
        are_flat = [
            getattr(self, name).ndim == 1 or (name == "values" and has_vectors) for name in ARRAY_TYPES
        ]
        require(are_flat, "an array of the trees is not flat")
        n_nodes = len(self.features)
        require_at_most(n_nodes * self.width, MAX_NODES, "nodes")
        for name in PER_NODE:
            require(len(getattr(self, name)) == n_nodes, f"{name!r} does not have one entry for each node")
        require(len(self.tree_starts) == self.n_trees + 1, "'tree_starts' does not match the trees")
        require(len(self.category_starts) == n_nodes + 1, "'category_starts' does not match the nodes")
        totals = {
            "round_starts": self.n_trees,
            "tree_starts": n_nodes,
            "category_starts": len(self.category_words),
        }
        for name, total in totals.items():
            starts = getattr(self, name)
            spans = len(starts) > 0 and starts[0] == 0 and starts[-1] == total
            require(spans and np.all(starts[:-1] <= starts[1:]), f"{name!r} does not rise from 0 to {total}")
        require(np.diff(self.tree_starts) > 0, "a tree has no nodes")

    def _check_links(self) -> None:
        """Children follow their parent within its tree, and every node but a root has exactly one parent."""
        is_leaf = self.features < 0
        require((self.left[is_leaf] == -1) & (self.right[is_leaf] == -1), "a leaf has children")
        splits = np.flatnonzero(~is_leaf)
        require(self.values[splits] == 0, "a split has a leaf value")
        children, ends = self.children()[:, splits], self.per_node(self.tree_starts[1:])[splits]
        require((children > splits) & (children < ends), "a child lies before its parent or outside its tree")
        n_parents = np.bincount(children.ravel(), minlength=len(is_leaf))
        n_parents[self.tree_starts[:-1]] += 1
        require(n_parents == 1, "a node has no parent, or several")
