"""Trees and linear weights as ONNX operators, on a float64 matrix of encoded features."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from boostgate.linear.weights import LinearWeights
from boostgate.onnx.graph import ML_DOMAIN, Graph
from boostgate.tree.arrays import CATEGORICAL, MISSING_LEFT, ZERO_BAND, ZERO_IS_MISSING
from boostgate.tree.forest import Forest

_BRANCH_LEQ, _BRANCH_MEMBER = 0, 6
_NO_CODE = 0.5  # stands in for an empty set, which the operator does not allow


@dataclass(frozen=True)
class OnnxExporter:
    """Each method adds an ensemble to the graph, and returns its sum and a constant to add to that."""

    graph: Graph
    features: str
    n_categories: np.ndarray
    n_outputs: int

    def trees(self, forest: Forest) -> tuple[str, np.ndarray]:
        graph, features, n_categories, n_outputs = (
            self.graph,
            self.features,
            self.n_categories,
            self.n_outputs,
        )
        roots = forest.tree_starts[:-1]
        is_split = forest.features >= 0
        constant = np.bincount(forest.tree_outputs, forest.values[roots], n_outputs)  # of lone leaves
        if not is_split.any():
            return _zeros(graph, features, n_outputs), constant
        splits, leaves = np.flatnonzero(is_split), np.flatnonzero(~is_split)
        position = (
            np.where(is_split, np.cumsum(is_split), np.cumsum(~is_split)) - 1
        )  # splits and leaves apart
        flags = forest.flags[splits]
        is_categorical = flags & CATEGORICAL > 0
        sets, is_mirrored = _shortest_sets(forest, splits[is_categorical], n_categories)
        children = forest.children()
        left, right = np.where(is_mirrored, children[::-1], children)[:, splits]
        matrix, columns = _with_derived_columns(
            graph, features, len(n_categories), forest.features[splits], flags
        )
        margins = graph.add(
            "TreeEnsemble",
            matrix,
            domain=ML_DOMAIN,
            n_targets=n_outputs,
            tree_roots=position[roots[is_split[roots]]].tolist(),
            nodes_featureids=columns.tolist(),
            nodes_modes=np.where(is_categorical, _BRANCH_MEMBER, _BRANCH_LEQ).astype(np.uint8),
            nodes_splits=forest.thresholds[splits],
            nodes_missing_value_tracks_true=(flags & MISSING_LEFT ^ is_mirrored[splits]).tolist(),
            nodes_truenodeids=position[left].tolist(),
            nodes_trueleafs=np.where(is_split[left], 0, 1).tolist(),
            nodes_falsenodeids=position[right].tolist(),
            nodes_falseleafs=np.where(is_split[right], 0, 1).tolist(),
            membership_values=np.concatenate(sets) if sets else None,
            leaf_targetids=forest.per_node(forest.tree_outputs)[leaves].tolist(),
            leaf_weights=forest.values[leaves],
        )
        return margins, constant

    def linear(self, weights: LinearWeights) -> tuple[str, np.ndarray]:
        graph, features = self.graph, self.features
        is_categorical, starts = weights.categorical, weights.column_starts
        slopes = np.zeros((len(is_categorical), len(weights.bias)))
        slopes[~is_categorical] = weights.coefficients[:, starts[:-1][~is_categorical]].T
        # A missing category picks the row of zeros that ends its table.
        fills = np.where(is_categorical, np.diff(starts), weights.fills)
        filled = graph.add("Where", graph.add("IsNaN", features), fills, features)
        extremes = graph.add("Where", graph.add("Less", filled, 0.0), *weights.extremes.T)
        margins = graph.add(
            "MatMul", graph.add("Where", graph.add("IsInf", filled), extremes, filled), slopes
        )
        for feature in np.flatnonzero(is_categorical):
            table = np.pad(weights.coefficients[:, starts[feature] : starts[feature + 1]].T, ((0, 1), (0, 0)))
            codes = graph.cast(graph.add("Gather", filled, np.int64(feature), axis=1), np.int64)
            margins = graph.add("Add", margins, graph.add("Gather", table, codes, axis=0))
        return margins, weights.bias


def _shortest_sets(
    forest: Forest, nodes: np.ndarray, n_categories: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """Each node's codes, ended by NaN; and which nodes list those that go right, as they are fewer."""
    sets, is_mirrored = [], np.zeros(len(forest.features), bool)
    for node in nodes:
        codes, n_known = forest.left_codes(node), n_categories[forest.features[node]]
        if 0 < n_known < 2 * len(codes):
            codes, is_mirrored[node] = np.setdiff1d(np.arange(n_known), codes, assume_unique=True), True
        sets.append(np.append(codes if len(codes) else _NO_CODE, np.nan))
    return sets, is_mirrored


def _with_derived_columns(
    graph: Graph, matrix: str, n_features: int, features: np.ndarray, flags: np.ndarray
) -> tuple[str, np.ndarray]:
    """Add columns for the rules that the operator lacks. Returns the matrix, and each split's column."""
    blocks, columns, width = [matrix], features.astype(np.int64), n_features
    for flag in (ZERO_IS_MISSING, CATEGORICAL):
        has_flag = flags & flag > 0
        used, place = np.unique(features[has_flag], return_inverse=True)
        if not len(used):
            continue
        values = graph.columns(matrix, used)
        if flag == ZERO_IS_MISSING:
            is_zero = graph.add("LessOrEqual", graph.add("Abs", values), ZERO_BAND)
            blocks.append(graph.add("Where", is_zero, np.nan, values))
        else:  # a code is the value without its fraction
            blocks.append(graph.add("Sub", values, graph.add("Mod", values, 1.0, fmod=1)))
            blocks[-1] = graph.add("Where", graph.add("IsInf", values), -1.0, blocks[-1])
        columns[has_flag] = width + place
        width += len(used)
    return graph.add("Concat", *blocks, axis=1), columns


def _zeros(graph: Graph, features: str, n_outputs: int) -> str:
    shape = graph.add("Concat", graph.add("Shape", features, end=1), np.array([n_outputs], np.int64), axis=0)
    return graph.add("Expand", 0.0, shape)
