"""Leaves that are set from all rows: after sampling by gradient size, and vector leaves."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import boostgate as bg
from boostgate.learning import DataShape
from boostgate.tree import rows
from boostgate.tree.grow import nodes
from tests.tree.plain import PLAIN, fit
from tests.tree.test_learner import assert_same_trees, mixed_data


def classes(n_rows, n_classes=5):
    X, y = mixed_data(n_rows)
    return X, np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))


def by_leaf(leaves, values):
    return np.bincount(leaves, values)[leaves]


@given(seed=st.integers(0, 2**32), n_rows=st.sampled_from([203, 9001]), weighted=st.booleans())
def test_a_sampled_tree_has_the_means_of_all_rows(seed, n_rows, weighted):
    X, y = mixed_data(n_rows, seed=seed)
    weight = np.random.default_rng(seed).lognormal(size=n_rows) if weighted else np.ones(n_rows)
    model = fit(X, y, weight=weight, categorical=[0, 1], sampling="goss", subsample=0.3)
    leaves = model.leaf_indices(X)[:, 0]
    means = by_leaf(leaves, weight * y) / by_leaf(leaves, weight)
    np.testing.assert_allclose(model.predict(X).values, means, atol=1e-5)
    np.testing.assert_array_equal(model.core.ensemble.covers[leaves], by_leaf(leaves, None))


@pytest.mark.parametrize("n_rows", [8000, 40_000])
def test_the_sample_has_its_share_and_unbiased_sums(monkeypatch, n_rows):
    roots, sum_leaves = [], rows.HeldGroup.sum_leaves

    def noting(group, *arguments):
        root, scale = group.grown[0].nodes[nodes.ROOT], group.rows[0].scale[0]
        hessian = (root["hessian_count"] >> scale["count_bits"]) * scale["hessian_unit"]
        roots.append((root["count"], root["gradient"] * scale["gradient_unit"], hessian))
        return sum_leaves(group, *arguments)

    monkeypatch.setattr(rows.HeldGroup, "sum_leaves", noting)
    X, y = mixed_data(n_rows)
    booster = bg.GBTree(**PLAIN | {"sampling": "goss", "subsample": 0.3, "learning_rate": 1e-9})
    bg.train(bg.Dataset(X, y), "squared", booster=booster, n_rounds=20, base_score=0.0)
    count, gradient, hessian = np.mean(roots, axis=0) / n_rows
    assert 0.26 < count <= 0.3
    assert gradient == pytest.approx(-y.mean(), abs=0.01)
    assert hessian == pytest.approx(1, abs=0.02)


@given(seed=st.integers(0, 2**32), n_targets=st.sampled_from([2, 4, 5, 9]))
def test_each_target_gets_its_own_mean_whatever_its_scale(seed, n_targets):
    X, y = mixed_data(301, seed=seed)
    scales = 10.0 ** (3 * np.arange(n_targets) - 9)
    Y = y[:, None] + np.random.default_rng(seed).normal(size=(len(y), n_targets))
    model = fit(X, Y * scales, vector_leaves=True, seed=seed)
    leaves = model.leaf_indices(X)[:, 0]
    means = np.column_stack([by_leaf(leaves, column) / by_leaf(leaves, None) for column in Y.T])
    assert model.core.ensemble.n_trees == 1
    np.testing.assert_allclose(model.predict(X).output / scales, means, atol=1e-5)


def test_each_class_takes_a_newton_step():
    X, y = classes(600, 3)
    model = fit(X, y, objective="softmax", vector_leaves=True, l2=2.0)
    leaves, shares = model.leaf_indices(X)[:, 0], softmax(model.base_margin)
    for number, share in enumerate(shares):
        hessians = by_leaf(leaves, None) * share * (1 - share) * 3 / 2
        step = -by_leaf(leaves, share - (y == number)) / (hessians + 2)
        margins = model.predict_raw(X).output[:, number]
        np.testing.assert_allclose(margins - model.base_margin[number], step, atol=1e-5)


@pytest.fixture(scope="module")
def vectors():
    X, y = classes(1500)
    booster = bg.GBTree(vector_leaves=True, learning_rate=0.3, derived_features=False)
    return bg.train(bg.Dataset(X, y, categorical=[0, 1]), "softmax", booster=booster, n_rounds=30), X, y


def test_vector_leaves_learn_and_are_stored(vectors, tmp_path):
    model, X, y = vectors
    predicted = model.predict(X).output
    assert (predicted.argmax(axis=1) == y).mean() > 0.6
    model.save(tmp_path / "model.bgm")
    for copy in (bg.load(tmp_path / "model.bgm"), pickle.loads(pickle.dumps(model))):
        assert copy.core.ensemble.values.shape[1] == 5
        np.testing.assert_array_equal(copy.predict(X).output, predicted)
    np.testing.assert_array_equal(model.predict_row(X[3]), predicted[3])


def test_vector_leaves_are_explained_as_a_tree_for_each_class(vectors):
    model, X, _ = vectors
    margins, frame, leaves = model.predict_raw(X[:20]).output, model.trees_frame(), model.leaf_indices(X[:20])
    np.testing.assert_allclose(model.shap_values(X[:20]).sum(axis=-1), margins, atol=1e-9)
    assert leaves.shape == (20, 150)
    nodes = frame.set_index(["tree", "node"]).loc[list(enumerate(leaves[0]))]
    np.testing.assert_allclose(nodes.groupby("output")["value"].sum() + model.base_margin, margins[0])


def test_lightgbm_predicts_the_same_with_their_export(vectors, tmp_path):
    model, X, _ = vectors
    bg.to_lightgbm(model, tmp_path / "model.txt")
    theirs = pytest.importorskip("lightgbm").Booster(model_file=tmp_path / "model.txt")
    np.testing.assert_allclose(theirs.predict(X), model.predict(X).output, atol=1e-12)


@pytest.mark.parametrize("n_bags", [1, 2])
def test_eval_sets_follow_vector_leaves(n_bags):
    X, y = classes(900)
    data, other = (
        bg.Dataset(X[:700], y[:700], categorical=[0, 1]),
        bg.Dataset(X[700:], y[700:], categorical=[0, 1]),
    )
    booster = bg.GBTree(vector_leaves=True, derived_features=False)
    trainer = bg.Trainer(data, "softmax", booster=booster, eval_sets=[other], n_bags=n_bags)
    for _ in range(4):
        ((watched, _),) = trainer.step()
    np.testing.assert_allclose(watched.output, trainer.model().predict(other).output, rtol=1e-12)


def test_a_warm_start_continues_with_either_kind_of_leaves(vectors):
    model, X, y = vectors
    data = bg.Dataset(X, y, categorical=[0, 1])
    assert_same_trees(model, bg.train(data, init_model=model.first_rounds(27), n_rounds=3))
    mixed = bg.train(data, init_model=model, n_rounds=1, booster=bg.GBTree(vector_leaves=False))
    np.testing.assert_array_equal(mixed.first_rounds(30).predict(X).output, model.predict(X).output)


def test_what_vector_leaves_cannot_do_is_refused():
    X, y = classes(100)
    with pytest.raises(bg.ParameterError, match="monotone"):
        fit(X, y, objective="softmax", vector_leaves=True, monotone={3: 1})
    with pytest.raises(bg.ParameterError, match="quantile"):
        fit(X, y, objective=bg.objectives.Quantile([0.1, 0.9]), vector_leaves=True)


@pytest.mark.parametrize(
    ("n_classes", "n_rounds", "settings", "expected"),
    [
        (4, 100, {}, True),
        (3, 100, {}, False),
        (4, 30, {}, False),
        (4, 100, {"max_leaves": 5}, False),
        (4, 100, {"max_depth": 2}, False),
        (4, 100, {"monotone": {3: 1}}, False),
    ],
)
def test_when_classes_get_vector_leaves(n_classes, n_rounds, settings, expected):
    data = bg.Dataset(*classes(100, n_classes))
    model = bg.train(data, "softmax", booster=bg.GBTree(**settings), n_rounds=n_rounds, n_threads=1)
    assert model.booster.vector_leaves is expected
    assert model.core.ensemble.n_trees == n_rounds * (1 if expected else n_classes)


@pytest.mark.parametrize("shared", [0, 1])
def test_only_related_targets_get_vector_leaves(shared):
    X, y = mixed_data(500)
    Y = (shared * y[:, None] + np.random.default_rng(1).normal(size=(500, 4))) * [1, -1e6, 1e-6, 1] + 7
    assert bg.Trainer(bg.Dataset(X, Y), "squared").booster.vector_leaves == shared


@pytest.mark.parametrize(
    ("shape", "settings", "expected"),
    [
        (DataShape(1_000_000, 28), {}, ("goss", 0.2)),
        (DataShape(10**8, 28), {}, ("goss", 0.1)),
        (DataShape(300_000, 28), {}, ("uniform", 1)),
        (DataShape(1_000_000, 5), {}, ("uniform", 1)),
        (DataShape(1_000_000, 28, most_categories=4000), {}, ("uniform", 1)),
        (DataShape(1_000_000, 28), {"subsample": 1}, ("uniform", 1)),
        (DataShape(1_000_000, 28), {"subsample": 0.5}, ("uniform", 0.5)),
        (DataShape(1000, 28), {"sampling": "goss"}, ("goss", 0.3)),
    ],
)
def test_when_rows_are_sampled(shape, settings, expected):
    booster = bg.GBTree(**settings).resolved(shape, bg.objectives.Logistic())
    assert (booster.sampling, booster.subsample) == expected


@pytest.mark.parametrize("subsample", [0.1, 0.5])
def test_smoothing_counts_in_sampled_rows(subsample):
    plain, sampled = (
        bg.GBTree(**settings).resolved(DataShape(100_000, 28), bg.objectives.Logistic())
        for settings in ({}, {"sampling": "goss", "subsample": subsample})
    )
    assert sampled.smoothing * subsample == pytest.approx(plain.smoothing)
