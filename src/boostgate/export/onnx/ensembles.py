"""Trees and linear weights as ONNX operators, on a float64 matrix of encoded features."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from boostgate.export.onnx.graph import ML_DOMAIN, Graph
from boostgate.linear.weights import LinearWeights
from boostgate.tree.arrays import CATEGORICAL, MISSING_LEFT, ZERO_BAND, ZERO_IS_MISSING
from boostgate.tree.forest import Forest

_BRANCH_LEQ = 0
_GROUP_COLUMNS = 128  # about how many categorical splits are looked up at once, which bounds a row's memory


@dataclass(frozen=True)
class OnnxExporter:
    """Each method adds an ensemble to the graph, and returns its sum and a constant to add to that."""

    graph: Graph
    features: str
    n_outputs: int

    def trees(self, forest: Forest) -> tuple[str, np.ndarray]:
        graph, roots = self.graph, forest.tree_starts[:-1]
        constant = np.bincount(forest.tree_outputs, forest.values[roots], self.n_outputs)  # of lone leaves
        is_categorical = (forest.features >= 0) & (forest.flags & CATEGORICAL > 0)
        lookups = {
            feature: _CategoryLookup(graph, self.features, forest, is_categorical, feature)
            for feature in np.unique(forest.features[is_categorical]).tolist()
        }
        groups = forest.per_node(np.append(0, np.cumsum(is_categorical))[roots] // _GROUP_COLUMNS)
        groups[roots[forest.features[roots] < 0]] = -1
        total = None
        for group in np.unique(groups[groups >= 0]):
            margins = self._tree_group(forest, np.flatnonzero(groups == group), lookups)
            total = margins if total is None else graph.add("Add", total, margins)
        return total or _zeros(graph, self.features, self.n_outputs), constant

    def _tree_group(self, forest: Forest, nodes: np.ndarray, lookups: dict[int, _CategoryLookup]) -> str:
        is_split = forest.features >= 0
        splits, leaves = nodes[is_split[nodes]], nodes[~is_split[nodes]]
        roots, children = np.intersect1d(splits, forest.tree_starts), forest.children()
        # onnxruntime 1.21 to 1.23 take a root for a leaf if its children have one number, though leaves and
        # splits are numbered apart. The last leaves have numbers that no split has.
        is_lopsided = is_split[children[0, roots]] != is_split[children[1, roots]]
        leaves = leaves[np.argsort(np.isin(leaves, children[:, roots[is_lopsided]]), kind="stable")]
        number = np.zeros(len(is_split), np.int64)
        number[splits], number[leaves] = np.arange(len(splits)), np.arange(len(leaves))
        left, right = children[:, splits]
        matrix, columns = self._columns(forest, splits, lookups)
        return self.graph.add(
            "TreeEnsemble",
            matrix,
            domain=ML_DOMAIN,
            n_targets=self.n_outputs,
            tree_roots=number[roots].tolist(),
            nodes_featureids=columns.tolist(),
            nodes_modes=np.full(len(splits), _BRANCH_LEQ, np.uint8),
            nodes_splits=np.where(forest.flags[splits] & CATEGORICAL, 0.5, forest.thresholds[splits]),
            nodes_missing_value_tracks_true=(forest.flags[splits] & MISSING_LEFT).tolist(),
            nodes_truenodeids=number[left].tolist(),
            nodes_trueleafs=np.where(is_split[left], 0, 1).tolist(),
            nodes_falsenodeids=number[right].tolist(),
            nodes_falseleafs=np.where(is_split[right], 0, 1).tolist(),
            leaf_targetids=forest.per_node(forest.tree_outputs)[leaves].tolist(),
            leaf_weights=forest.values[leaves],
        )

    def _columns(
        self, forest: Forest, splits: np.ndarray, lookups: dict[int, _CategoryLookup]
    ) -> tuple[str, np.ndarray]:
        """A matrix on which all these splits are plain comparisons, and each one's column in it."""
        graph, features = self.graph, forest.features[splits]
        rules = forest.flags[splits] & (ZERO_IS_MISSING | CATEGORICAL)
        if not rules.any():
            return self.features, features
        blocks, columns, width = [], np.zeros(len(splits), np.int64), 0
        for rule in np.unique(rules[rules != CATEGORICAL]):
            used, places = np.unique(features[rules == rule], return_inverse=True)
            values = graph.columns(self.features, used)
            if rule == ZERO_IS_MISSING:
                is_zero = graph.add("LessOrEqual", graph.add("Abs", values), ZERO_BAND)
                values = graph.add("Where", is_zero, np.nan, values)
            blocks.append(values)
            columns[rules == rule], width = width + places, width + len(used)
        for feature in np.unique(features[rules == CATEGORICAL]).tolist():
            own = np.flatnonzero((rules == CATEGORICAL) & (features == feature))
            block, places = lookups[feature].goes_right(splits[own])
            blocks.append(block)
            columns[own], width = width + places, width + places.max() + 1
        return graph.add("Concat", *blocks, axis=1), columns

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


class _CategoryLookup:
    """The categorical splits on one feature, as a table with a row for each way that a value can go.

    The operator's own sets would do, but onnxruntime 1.21 and 1.22 copy a subtree for each member of a set,
    and so run out of memory on ordinary models.
    """

    def __init__(
        self, graph: Graph, matrix: str, forest: Forest, is_categorical: np.ndarray, feature: int
    ) -> None:
        self._graph, self._nodes = graph, np.flatnonzero(is_categorical & (forest.features == feature))
        codes = functools.reduce(np.union1d, map(forest.left_codes, self._nodes.tolist()), np.zeros(1))
        # A bit for each node, in a row for each code, one for all other codes, and one for missing values.
        left_bits: np.ndarray = np.zeros((len(codes) + 2, -(-len(self._nodes) // 8)), np.uint8)
        for place, node in enumerate(self._nodes.tolist()):
            left_bits[np.searchsorted(codes, forest.left_codes(node)), place >> 3] |= 1 << (place & 7)
        left_bits[-1] = np.packbits(forest.flags[self._nodes] & MISSING_LEFT, bitorder="little")
        self._left_bits, rows = np.unique(left_bits, axis=0, return_inverse=True)
        rows = rows.ravel().astype(np.int64)
        values = graph.add("Gather", matrix, np.int64(feature), axis=1)
        # A code is the value without its fraction. Infinity turns into NaN here, which is no code.
        whole = graph.add("Sub", values, graph.add("Mod", values, 1.0, fmod=1))
        tensors = {"keys_tensor": codes, "values_tensor": rows[:-2], "default_tensor": rows[-2:-1]}
        found = graph.add("LabelEncoder", whole, domain=ML_DOMAIN, **tensors)
        self._rows = graph.add("Where", graph.add("IsNaN", values), rows[-1], found)

    def goes_right(self, nodes: np.ndarray) -> tuple[str, np.ndarray]:
        """A matrix of 0 and 1, and each node's column in it."""
        places = np.searchsorted(self._nodes, nodes)
        is_right = self._left_bits[:, places >> 3] >> (places & 7) & 1 == 0
        table, columns = np.unique(is_right, axis=1, return_inverse=True)
        return self._graph.add("Gather", self._graph.cast(table, np.float64), self._rows), columns.ravel()


def _zeros(graph: Graph, features: str, n_outputs: int) -> str:
    shape = graph.add("Concat", graph.add("Shape", features, end=1), np.array([n_outputs], np.int64), axis=0)
    return graph.add("Expand", 0.0, shape)
