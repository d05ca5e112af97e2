import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from boostgate.data.matrix import DenseMatrix, SparseMatrix
from boostgate.tree.arrays import CATEGORICAL, MISSING_LEFT, ZERO_BAND, ZERO_IS_MISSING
from boostgate.tree.forest import Forest
from boostgate.tree.predict import blocks

ODD_VALUES = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-36, -0.5, -1.0, 1e30]


def random_tree(rng, n_leaves, n_outputs):
    """Features 0 to 2 are numeric, 3 and 4 categorical."""
    n = 2 * n_leaves - 1
    left, features, leaves = np.full(n, -1), np.full(n, -1), [0]
    for child in range(1, n, 2):
        node = leaves.pop(rng.integers(len(leaves)))
        left[node], features[node] = child, rng.integers(5)
        leaves += [child, child + 1]
    kinds = np.where(features >= 3, CATEGORICAL, rng.choice([0, 0, ZERO_IS_MISSING], n))
    n_words = np.where(features >= 3, rng.integers(0, 4, n), 0)
    thresholds = np.where(
        rng.random(n) < 0.05, rng.choice(ODD_VALUES[1:], n), rng.integers(-512, 512, n) / 256
    )
    return Forest(
        round_starts=[0, 1],
        tree_starts=[0, n],
        tree_outputs=[rng.integers(n_outputs)],
        features=features,
        thresholds=thresholds,
        flags=kinds | rng.integers(2, size=n),
        left=left,
        right=np.where(left < 0, -1, left + 1),
        values=np.where(left < 0, rng.normal(size=n), 0),
        covers=np.ones(n),
        gains=np.zeros(n),
        category_starts=np.r_[0, np.cumsum(n_words)],
        category_words=rng.integers(2**32, size=n_words.sum()),
    )


def random_rows(rng, n):
    X = np.c_[rng.integers(-512, 512, (n, 3)) / 256, rng.integers(0, 110, (n, 2))]
    return np.where(rng.random(X.shape) < 0.2, rng.choice(ODD_VALUES, X.shape), X)


def reference_leaf(forest, tree, row):
    root = node = forest.tree_starts[tree]
    while forest.features[node] >= 0:
        x, flags = float(row[forest.features[node]]), forest.flags[node]
        if np.isnan(x) or (flags & ZERO_IS_MISSING and abs(x) <= ZERO_BAND):
            goes_left = flags & MISSING_LEFT
        elif flags & CATEGORICAL:
            words = forest.category_words[forest.category_starts[node] : forest.category_starts[node + 1]]
            bits = np.unpackbits(words.view(np.uint8), bitorder="little")
            goes_left = -1 < x < len(bits) and len(bits) and bits[int(x)]
        else:
            goes_left = x <= forest.thresholds[node]
        node = root + (forest.left[node] if goes_left else forest.right[node])
    return node


def reference_margins(forest, X, n_outputs):
    margins = np.zeros((n_outputs, len(X)))
    for tree, output in enumerate(forest.tree_outputs):
        margins[output] += [forest.values[reference_leaf(forest, tree, row)] for row in X]
    return margins


def as_sparse(X):
    csr = sparse.csr_array(X)
    return SparseMatrix(csr.indptr, csr.indices, csr.data, X.shape[1])


LAYOUTS = {
    "rows": DenseMatrix,
    "columns": lambda X: DenseMatrix(np.asfortranarray(X)),
    "float32": lambda X: DenseMatrix(X.astype(np.float32)),
    "sparse": as_sparse,
}


@given(
    seed=st.integers(0, 2**32),
    sizes=st.lists(st.sampled_from([1, 2, 7, 63, 255, 256, 700]), max_size=4),
    n_rows=st.sampled_from([0, 1, 7, 8, 141, 513]),
    layout=st.sampled_from(list(LAYOUTS)),
)
def test_every_path_matches_a_plain_walk(seed, sizes, n_rows, layout):
    rng = np.random.default_rng(seed)
    forest = Forest.join([random_tree(rng, size, 2) for size in sizes])
    X = random_rows(rng, n_rows).astype(np.float32).astype(float)
    margins = np.zeros((2, n_rows))
    forest.add_margins(LAYOUTS[layout](X), margins, 2)
    np.testing.assert_array_equal(margins, reference_margins(forest, X, 2))
    for i, row in enumerate(X[:5]):
        one = np.zeros(2)
        forest.add_row_margins(row, one)
        np.testing.assert_array_equal(one, margins[:, i])


@pytest.mark.parametrize("n_leaves", [3000, 5000])
def test_huge_trees_with_more_thresholds_than_a_byte_holds(n_leaves):
    rng = np.random.default_rng(0)
    forest, X = random_tree(rng, n_leaves, 1), random_rows(rng, 600)
    margins = np.zeros((1, len(X)))
    forest.add_margins(DenseMatrix(X), margins, 2)
    np.testing.assert_array_equal(margins, reference_margins(forest, X, 1))


@pytest.mark.parametrize("n_rows", [3, 600])
def test_vector_leaves_predict_as_their_expansion(n_rows):
    rng = np.random.default_rng(0)
    plain = Forest.join([random_tree(rng, size, 1) for size in (1, 9, 300, 2, 40, 7)])
    vectors = dataclasses.replace(
        plain, values=plain.values[:, None] * rng.normal(size=(len(plain.values), 3))
    )
    X, margins = random_rows(rng, n_rows), np.zeros((3, n_rows))
    vectors.add_margins(DenseMatrix(X), margins, 1)
    np.testing.assert_array_equal(margins, reference_margins(vectors.expanded(), X, 3))
    mixed = Forest.join([vectors, plain])
    assert (mixed.width, mixed.n_trees, mixed.n_rounds) == (1, 24, 12)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_many_features_and_categories(layout):
    """Neighbouring features are read eight at a time, and long tables of categories one by one."""
    rng = np.random.default_rng(0)
    trees = Forest.join([random_tree(rng, 30, 1) for _ in range(9)])
    features = np.where(
        trees.features < 0, -1, trees.features + 5 * rng.integers(7, size=len(trees.features))
    )
    starts = 4 * trees.category_starts
    words = rng.integers(2**32, size=starts[-1])
    forest = dataclasses.replace(trees, features=features, category_starts=starts, category_words=words)
    X = (
        np.hstack([random_rows(rng, 269) * [1, 1, 1, 4, 2] for _ in range(7)])
        .astype(np.float32)
        .astype(float)
    )
    expected, margins, one = reference_margins(forest, X, 1), np.zeros((1, len(X))), np.zeros(1)
    forest.add_margins(LAYOUTS[layout](X), margins, 1)
    forest.add_row_margins(X[0], one)
    np.testing.assert_array_equal(margins, expected)
    assert one[0] == expected[0, 0]


def test_one_row_of_a_forest_with_thousands_of_features():
    rng = np.random.default_rng(0)
    tree = random_tree(rng, 5000, 1)
    own = tree.features + 5 * np.arange(len(tree.features))
    forest = dataclasses.replace(tree, features=np.where(tree.features < 0, -1, own))
    row, margins = random_rows(rng, len(own)).ravel(), np.zeros(1)
    forest.add_row_margins(row, margins)
    assert margins[0] == forest.values[reference_leaf(forest, 0, row)]


def test_leaf_indices_count_within_each_tree():
    rng = np.random.default_rng(1)
    forest, X = Forest.join([random_tree(rng, 9, 1) for _ in range(3)]), random_rows(rng, 30)
    expected = [[reference_leaf(forest, t, row) - forest.tree_starts[t] for t in range(3)] for row in X]
    np.testing.assert_array_equal(forest.leaf_indices(DenseMatrix(X), 2), expected)


def test_all_input_types_share_one_compiled_kernel():
    rng = np.random.default_rng(2)
    forest, X = random_tree(rng, 9, 1), random_rows(rng, 30)
    for layout in LAYOUTS.values():
        forest.add_margins(layout(X), np.zeros((1, 30)), 1)
    assert len(blocks.add_blocks.signatures) == 1


def test_first_rounds_undoes_join():
    rng = np.random.default_rng(3)
    trees, X = [random_tree(rng, 9, 1) for _ in range(3)], random_rows(rng, 30)
    shortened = reference_margins(Forest.join(trees).first_rounds(2), X, 1)
    np.testing.assert_array_equal(shortened, reference_margins(Forest.join(trees[:2]), X, 1))
