"""Turns grown trees, which speak of bins, into a forest, which speaks of values."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boostgate.runtime.jit import bare_kernel
from boostgate.tree.binning.cuts import Binning
from boostgate.tree.forest import CATEGORICAL, MISSING_LEFT, Forest
from boostgate.tree.grow.nodes import NODE, TreeNodes


class GrownTree(NamedTuple):
    nodes: bytes  # NODE records; plain bytes are copied and joined much faster
    category_sides: np.ndarray  # the rows of `GrowingTree.sides` of its categorical splits
    learning_rate: float  # by which the nodes' values are yet to be multiplied
    vectors: np.ndarray | None = None  # with vector leaves, their values: (leaves, outputs)

    @staticmethod
    def of(
        tree: TreeNodes, features: np.ndarray, learning_rate: float, vectors: np.ndarray | None = None
    ) -> GrownTree:
        numbers = np.empty(len(tree.nodes), np.int64)
        sides = tree.sides.take(numbers[: _find_categorical(tree.nodes, features, numbers)], axis=0)
        return GrownTree(tree.nodes.tobytes(), sides, learning_rate, vectors)

    @staticmethod
    def with_values(tree: TreeNodes, features: np.ndarray, values: np.ndarray) -> GrownTree:
        """`values` is (outputs, nodes), with the learning rate in it."""
        if len(values) > 1:
            return GrownTree.of(tree, features, 1.0, values.T[tree.nodes["left"] == 0])
        tree.nodes["value"] = values[0]
        return GrownTree.of(tree, features, 1.0)


@bare_kernel
def _find_categorical(nodes: np.ndarray, features: np.ndarray, numbers: np.ndarray) -> int:
    n = 0
    for number in range(len(nodes)):
        if nodes[number].left and features[nodes[number].split.feature].categorical:
            numbers[n], n = number, n + 1
    return n


class GrownRounds:
    """The rounds of a fit so far: those of a warm start, and then the new ones."""

    def __init__(self, start: Forest | None, binning: Binning, stored_features: np.ndarray) -> None:
        self._start, self._binning, self._features = start or Forest.join([]), binning, stored_features
        self.restart(0)

    def restart(self, n_bags: int) -> None:
        """With bags, a round has trees for so many copies of the outputs, and the model is their mean."""
        self.new: list[list[GrownTree]] = []
        self._n_bags = n_bags

    def __len__(self) -> int:
        return self._start.n_rounds + len(self.new)

    def forest(self, n_new: object) -> Forest:
        assert isinstance(n_new, int)
        grown = self.as_grown(n_new)
        if self._n_bags > 1 and n_new:
            outputs = grown.tree_outputs % (len(self.new[0]) * grown.width // self._n_bags)
            shares = {name: getattr(grown, name) / self._n_bags for name in ("values", "gains")}
            grown = dataclasses.replace(grown, tree_outputs=outputs, **shares)
        return Forest.join([self._start, grown]) if self._start.n_rounds else grown

    def as_grown(self, n_new: int) -> Forest:
        """New rounds alone, with each bag's outputs apart."""
        return _assemble(self.new[:n_new], self._binning, self._features)


def _assemble(rounds: Sequence[Sequence[GrownTree]], binning: Binning, stored_features: np.ndarray) -> Forest:
    """Each round holds one tree for each output, or for each copy of all outputs."""
    trees = [tree for trees in rounds for tree in trees]
    if not trees:
        return Forest.join([])
    nodes = np.frombuffer(b"".join(tree.nodes for tree in trees), NODE)
    sizes = [len(tree.nodes) // NODE.itemsize for tree in trees]
    splits, is_split = nodes["split"], nodes["left"] != 0
    features = np.where(is_split, stored_features["index"][splits["feature"]], -1)
    is_categorical = is_split & binning.categorical[features]

    has_cut = is_split & ~is_categorical & (splits["position"] < binning.n_bins[features] - 1)
    thresholds = np.where(is_split & ~is_categorical, np.inf, 0.0)
    thresholds[has_cut] = binning.table[binning.starts[features[has_cut]] + splits["position"][has_cut] - 1]
    sides = np.concatenate([tree.category_sides for tree in trees])
    category_starts, category_words = _category_sets(features, is_categorical, sides, binning)
    values = _values(trees, nodes, sizes)
    return Forest(
        round_starts=np.arange(len(rounds) + 1) * len(rounds[0]),
        tree_starts=np.cumsum([0, *sizes]),
        tree_outputs=np.tile(np.arange(len(rounds[0])) * values[0].size, len(rounds)),
        features=features,
        thresholds=thresholds,
        flags=is_split * splits["missing_left"] * MISSING_LEFT + is_categorical * CATEGORICAL,
        left=np.where(is_split, nodes["left"], -1),
        right=np.where(is_split, nodes["left"] + 1, -1),
        values=values,
        covers=nodes["count"],
        gains=np.where(is_split, splits["gain"], 0.0),
        category_starts=category_starts,
        category_words=category_words,
    )


def _values(trees: Sequence[GrownTree], nodes: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    is_leaf = nodes["left"] == 0
    if trees[0].vectors is None:
        return np.where(
            is_leaf, np.repeat([tree.learning_rate for tree in trees], sizes) * nodes["value"], 0.0
        )
    values, start = np.zeros((len(nodes), trees[0].vectors.shape[1])), 0
    for tree, size in zip(trees, sizes, strict=True):
        values[start : start + size][is_leaf[start : start + size]] = tree.vectors
        start += size
    return values


def _category_sets(
    features: np.ndarray, is_categorical: np.ndarray, sides: np.ndarray, binning: Binning
) -> tuple[np.ndarray, np.ndarray]:
    n_words = np.where(is_categorical, -(-np.diff(binning.starts)[features] // 32), 0)
    starts = np.concatenate(([0], np.cumsum(n_words)))
    words = np.zeros(starts[-1], np.uint32)
    nodes = np.flatnonzero(is_categorical)
    for feature in np.unique(features[nodes]):
        bins = binning.table[binning.starts[feature] : binning.starts[feature + 1]].astype(np.int64)
        width, own = -(-len(bins) // 32), np.flatnonzero(features[nodes] == feature)
        for part in np.array_split(own, 1 + len(own) * len(bins) // 2**24):  # bounds the memory
            left_bins = np.unpackbits(
                sides[part].view(np.uint8), axis=1, count=bins.max() + 1, bitorder="little"
            )
            left_codes = np.zeros((len(part), 32 * width), np.uint8)
            left_codes[:, : len(bins)] = left_bins.take(bins, axis=1)
            packed = np.packbits(left_codes, axis=1, bitorder="little").view(np.uint32)
            words[starts[nodes[part], None] + np.arange(width)] = packed
    return starts, words
