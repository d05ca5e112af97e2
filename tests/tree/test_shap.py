import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import boostgate as bg
from boostgate.data.schema import Schema
from boostgate.importers.parts import ImportedTree, assemble
from boostgate.model.core import ModelCore
from tests.model.samples import awkward_rows, goes_left, random_model


def expected_margin(forest, root, node, row, known):
    """The mean of the tree when only the features in `known` are given."""
    if forest.features[node] < 0:
        return forest.values[node]
    children = [root + forest.left[node], root + forest.right[node]]
    if forest.features[node] in known:
        child = children[0 if goes_left(forest, node, row[forest.features[node]]) else 1]
        return expected_margin(forest, root, child, row, known)
    covers = forest.covers[children]
    values = [expected_margin(forest, root, child, row, known) for child in children]
    return np.average(values, weights=covers if covers.sum() else None)


def worth_of_coalitions(model, row):
    forest, n = model.core.ensemble, len(row)
    worth = {}
    for size in range(n + 1):
        for known in map(frozenset, itertools.combinations(range(n), size)):
            trees = [expected_margin(forest, root, root, row, known) for root in forest.tree_starts[:-1]]
            worth[known] = model.base_margin + np.bincount(forest.tree_outputs, trees)
    return worth


def brute_force(model, row):
    worth, n = worth_of_coalitions(model, row), len(row)
    shap = np.zeros((len(model.base_margin), n + 1))
    shap[:, -1] = worth[frozenset()]
    for known in worth:
        for feature in set(range(n)) - known:
            shap[:, feature] += (worth[known | {feature}] - worth[known]) / (n * math.comb(n - 1, len(known)))
    return shap


@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(0, 12), st.integers(1, 2))
def test_equals_the_definition(seed, n_features, n_splits, n_outputs):
    model = random_model(seed, n_features, n_splits, n_rounds=2, n_outputs=n_outputs)
    X = awkward_rows(seed, 3, n_features)
    np.testing.assert_allclose(model.shap_values(X), [brute_force(model, row) for row in X], atol=1e-12)


def brute_force_interactions(model, row):
    worth, n = worth_of_coalitions(model, row), len(row)
    pairs = np.zeros((len(model.base_margin), n + 1, n + 1))
    for known in worth:
        for i, j in itertools.permutations(set(range(n)) - known, 2):
            gain = worth[known | {i, j}] - worth[known | {i}] - worth[known | {j}] + worth[known]
            pairs[:, i, j] += gain / (2 * (n - 1) * math.comb(n - 2, len(known)))
    pairs[:, range(n + 1), range(n + 1)] = brute_force(model, row) - pairs.sum(axis=2)
    return pairs


@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(0, 12), st.integers(1, 2))
def test_interactions_equal_the_definition(seed, n_features, n_splits, n_outputs):
    model = random_model(seed, n_features, n_splits, n_rounds=2, n_outputs=n_outputs)
    X = awkward_rows(seed, 2, n_features)
    expected = [brute_force_interactions(model, row) for row in X]
    np.testing.assert_allclose(model.shap_interaction_values(X), expected, atol=1e-12)


@pytest.mark.parametrize("is_linear", [False, True])
def test_interactions_sum_to_the_shap_values(is_linear):
    model, X = random_model(1, 12, 200, n_outputs=3), awkward_rows(1, 300, 12).clip(-9, 9)
    if is_linear:
        model = bg.train(bg.Dataset(X, model.predict(X).output), booster=bg.GBLinear(), n_rounds=2)
    pairs = model.shap_interaction_values(X, offset=np.linspace(-1, 1, 300))
    np.testing.assert_allclose(pairs.sum(axis=3), model.shap_values(X, np.linspace(-1, 1, 300)), atol=1e-11)
    np.testing.assert_array_equal(pairs, pairs.swapaxes(2, 3))


def test_interactions_beyond_memory_are_refused():
    with pytest.raises(bg.DataError, match="at most 1,071 rows"):
        chain(1000).shap_interaction_values(sparse.csr_array((2000, 1000)))


def test_sums_to_the_margin_with_offsets_on_any_number_of_threads():
    model, X = random_model(1, 12, 200, n_outputs=3), awkward_rows(1, 300, 12)
    offset = np.linspace(-1, 1, 300)
    shap = model.shap_values(X, offset=offset, n_threads=1)
    assert shap.shape == (300, 3, 13)
    np.testing.assert_allclose(shap.sum(axis=2), model.predict_raw(X, offset).output, atol=1e-11)
    np.testing.assert_array_equal(shap, model.shap_values(X, offset=offset, n_threads=3))


def test_every_layout_gives_the_same_values():
    model = random_model(2, 9, 5)
    X = np.random.default_rng(0).choice([0.0, 0.0, 1.0, 2.0, -1.0, np.nan], (200, 9))
    for other in (np.asfortranarray(X), X.astype(np.float32), sparse.csr_matrix(X), sparse.csc_array(X)):
        np.testing.assert_array_equal(model.shap_values(other), model.shap_values(X))


def test_no_rows_and_no_rounds():
    model = random_model(3)
    assert model.shap_values(np.zeros((0, 4))).shape == (0, 1, 5)
    assert model.first_rounds(0).shap_interaction_values(np.zeros((2, 4))).shape == (2, 1, 5, 5)
    np.testing.assert_array_equal(
        model.first_rounds(0).shap_values(np.ones((1, 4))), [[[0, 0, 0, 0, model.base_margin[0]]]]
    )


def chain(depth):
    """One tree that pays 1 only if all its features are positive, each of which 99% of the data is."""
    nodes = np.arange(2 * depth + 1)
    is_split = (nodes % 2 == 0) & (nodes < 2 * depth)
    features, left, right = np.where(is_split, [nodes // 2, nodes + 1, nodes + 2], -1)
    covers = 0.99 ** (nodes // 2) * np.where(nodes % 2, 0.01, 1)
    tree = ImportedTree(
        0, features, 0.0 * nodes, 0 * nodes, left, right, nodes == 2 * depth, covers, covers, {}
    )
    parts = {"objective": bg.objectives.Squared(), "base_margin": [0], "schema": Schema.numeric(depth)}
    return bg.Model(ModelCore(ensemble=assemble([tree], np.arange(2)), **parts))


def test_stays_exact_on_a_path_of_hundreds_of_features():
    shap = chain(300).shap_values(np.ones((1, 300)))[0, 0]
    np.testing.assert_allclose(shap[:-1], (1 - 0.99**300) / 300, rtol=1e-9)


def test_refuses_a_path_past_the_limit():
    with pytest.raises(bg.ParameterError, match="at most 1000 features on a path"):
        chain(1001).shap_values(np.ones((1, 1001)))
