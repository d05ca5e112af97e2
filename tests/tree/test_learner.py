import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingRegressor

import boostgate as bg
from boostgate.tree import learner
from boostgate.tree.binning import tiles
from boostgate.tree.forest import ARRAY_TYPES
from boostgate.tree.grow import gain, grower, histogram, nodes
from tests.tree import reference
from tests.tree.plain import PLAIN, fit


def assert_same_trees(first, second):
    np.testing.assert_array_equal(first.base_margin, second.base_margin)
    for name in ARRAY_TYPES:
        np.testing.assert_array_equal(
            getattr(first.core.ensemble, name), getattr(second.core.ensemble, name), name
        )


def mixed_data(n, n_features=6, seed=0):
    """Feature 0 has few categories and feature 1 more than a byte holds; feature 2 has gaps."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, n_features))
    X[:, 0], X[:, 1] = rng.integers(5, size=n), rng.integers(300, size=n)
    y = (X[:, 0] % 2) * X[:, 3] + np.sin(X[:, 1]) + (X[:, 2] > 1) + rng.normal(size=n) / 4
    X[rng.random(n) < 0.1, 2] = np.nan
    return X, y


@given(
    seed=st.integers(0, 2**32),
    weighted=st.booleans(),
    settings=st.fixed_dictionaries(
        {
            "max_leaves": st.integers(2, 9),
            "max_depth": st.sampled_from([None, 1, 3]),
            "growth": st.sampled_from(["leaf", "depth"]),
            "min_samples_leaf": st.sampled_from([1, 7]),
            "min_child_weight": st.sampled_from([0.0, 4.5]),
            "min_split_gain": st.sampled_from([0.0, 1.5]),
            "l1": st.sampled_from([0.0, 0.8]),
            "l2": st.sampled_from([0.0, 3.0]),
        }
    ),
)
def test_a_tree_matches_the_float64_reference(seed, weighted, settings):
    rng = np.random.default_rng(seed)
    X = rng.integers(-4, 5, (90, 3)).astype(float)
    y = X[:, 0] * (X[:, 1] > 0) + rng.normal(size=90)
    X[rng.random(X.shape) < 0.15] = np.nan
    weight = rng.lognormal(size=90) if weighted else np.ones(90)
    h, mean = weight / weight.mean(), np.average(y, weights=weight)
    expected = mean + reference.grow(X, (mean - y) * h, h, **settings)
    np.testing.assert_allclose(fit(X, y, weight=weight, **settings).predict(X).values, expected, atol=1e-5)


def test_smoothing_matches_the_reference():
    rng = np.random.default_rng(0)
    X = rng.integers(9, size=(200, 3)).astype(float)
    y = X[:, 0] * (X[:, 1] > 3) + rng.normal(size=200)
    # The mean hessian is measured to within an eighth, rounded up.
    expected = y.mean() + reference.grow(X, y.mean() - y, np.ones(200), max_leaves=8, prior=16 * 1.125)
    np.testing.assert_allclose(fit(X, y, smoothing=16).predict(X).values, expected, atol=1e-5)


def test_many_rounds_match_scikit_learn():
    rng = np.random.default_rng(0)
    X = rng.integers(40, size=(3000, 5)).astype(float)
    y = np.sin(X[:, 0] / 5) * X[:, 1] + rng.normal(size=3000)
    theirs = HistGradientBoostingRegressor(max_iter=20, max_leaf_nodes=12, early_stopping=False).fit(X, y)
    ours = fit(X, y, n_rounds=20, learning_rate=0.1, max_leaves=12, min_samples_leaf=20)
    np.testing.assert_allclose(ours.predict(X).values, theirs.predict(X), atol=1e-4)


def awkward_targets(name, rng, signal):
    n = len(signal)
    match name:
        case "well behaved":
            return signal + rng.normal(size=n), None
        case "claim costs":
            return (rng.random(n) < 0.03 + 0.01 * signal) * rng.lognormal(7, 1.5, n), None
        case "outliers":  # a lone one would be left out of the fit
            return signal + np.pad(np.geomspace(1e9, 10, 40), (0, n - 40)), None
        case "wide weights":
            return signal + rng.normal(size=n), 10 ** rng.uniform(-6, 6, n)
        case "a large offset":
            return 1e9 + (signal > 3), None


@pytest.mark.parametrize(
    "name", ["well behaved", "claim costs", "outliers", "wide weights", "a large offset"]
)
def test_large_data_keeps_its_precision(name):
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(40_000, 2)).astype(float)
    y, weight = awkward_targets(name, rng, X[:, 0] + 1.7 * X[:, 1])
    h = np.ones(len(y)) if weight is None else weight / weight.mean()
    cells = (4 * X[:, 0] + X[:, 1]).astype(int)
    means = y[1] + np.bincount(cells, h * (y - y[1])) / np.bincount(cells, h)
    typical = np.subtract(*np.quantile(means, [0.75, 0.25]))
    predicted = fit(X, y, weight=weight, max_leaves=16, n_rounds=2).predict(X).values
    np.testing.assert_allclose(predicted - y[1], means[cells] - y[1], rtol=1e-7, atol=1e-3 * typical)


@pytest.mark.parametrize(("target_scale", "weight_scale"), [(1e-9, 1), (1e12, 1), (1, 1e-9), (1, 1e12)])
def test_the_scale_of_targets_and_weights_hardly_matters(target_scale, weight_scale):
    X, y = mixed_data(2000)

    def error(a, b):
        model = bg.train(bg.Dataset(X, y * a, weight=np.full(len(y), b)), objective="squared", n_rounds=60)
        return np.std(model.predict(X).values / a - y)

    assert error(target_scale, weight_scale) == pytest.approx(error(1, 1), rel=0.03)


@pytest.mark.parametrize(
    ("n_rows", "n_features", "objective", "settings"),
    [
        (20_000, 8, "squared", {"subsample": 0.7, "colsample_node": 0.5, "split_noise": 1.0, "smoothing": 5}),
        (160_000, 5, "logistic", {"colsample_tree": 0.8}),
        (3000, 300, "squared", {"growth": "depth"}),
        (40_000, 5, "logistic", {"sampling": "goss", "subsample": 0.3}),
        (40_000, 5, "absolute", {"subsample": 0.9}),
        (20_000, 8, "softmax", {}),
        (34_000, 27, "logistic", {}),
        (9000, 19, "softmax", {}),
        (20_001, 8, "softmax", {"vector_leaves": True}),
        (20_001, 8, "softmax", {"vector_leaves": True, "sampling": "goss", "subsample": 0.5}),
    ],
)
def test_the_thread_count_never_changes_the_model(n_rows, n_features, objective, settings):
    X, y = mixed_data(n_rows, n_features)
    y = {"logistic": y > 0, "softmax": np.digitize(y, [-1, 0, 1])}.get(objective, y)
    settings |= {"objective": objective, "n_rounds": 3, "max_leaves": 20, "learning_rate": 0.3}
    one, *others = (fit(X, y, categorical=[0, 1], n_threads=n, **settings) for n in (1, 2, 3, 4))
    for other in others:
        assert_same_trees(one, other)


@pytest.mark.parametrize(("n_rows", "n_features", "max_bins"), [(200, 3, 255), (35_000, 12, 4000)])
def test_sparse_and_dense_copies_give_one_model(n_rows, n_features, max_bins):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features)) * (rng.random((n_rows, n_features)) < 0.5)
    y = X[:, 0] + (X[:, 1] == 0) + rng.normal(size=n_rows) / 4
    X[::17, 2] = np.nan
    stored_zeros = sparse.csr_array(np.where(X == 0, 99, X))
    stored_zeros.data[stored_zeros.data == 99] = 0
    settings = {"n_rounds": 4, "max_bins": max_bins, "subsample": 0.8}
    for copy in (sparse.csr_array(X), stored_zeros):
        assert_same_trees(fit(X, y, **settings), fit(copy, y, **settings))


@pytest.mark.parametrize("order", ["C", "F"])
def test_keeping_the_bins_of_large_data_once_changes_nothing(monkeypatch, order):
    X, y = mixed_data(20_003, 9)
    settings = {"categorical": [0, 1], "max_leaves": 20, "n_rounds": 25, "subsample": 0.8}
    twice = fit(X, y, **settings)
    monkeypatch.setattr(learner, "MAX_VALUES_KEPT_TWICE", 0)
    monkeypatch.setattr(tiles, "_BATCH_VALUES", 30_000)
    assert_same_trees(twice, fit(np.asarray(X, order=order), y, **settings))


def few_values(n_rows, n_features, seed=0):
    """Features of 1 to 40 values, some with gaps; the first two are categories."""
    rng = np.random.default_rng(seed)
    sizes = np.r_[6, 40, rng.choice([1, 2, 3, 7, 16, 300], n_features - 2)]
    X = rng.integers(sizes, size=(n_rows, n_features)).astype(float)
    y = np.sin(X @ rng.normal(size=n_features) / 9) + X[:, 0] % 2 + X[:, 1] % 3 + rng.normal(size=n_rows) / 4
    X[:, ::3][rng.random(X[:, ::3].shape) < 0.1] = np.nan
    return X, y


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize(("n_rows", "n_features"), [(3000, 9), (3000, 90), (34_000, 45)])
def test_sharing_bytes_and_sweeping_rows_change_nothing(monkeypatch, n_rows, n_features, n_threads):
    """Rows that are kept once do neither."""
    X, y = few_values(n_rows, n_features)
    settings = {
        "categorical": [0, 1],
        "max_leaves": 12,
        "n_rounds": 3,
        "subsample": 0.5,
        "n_threads": n_threads,
    }
    usual = fit(X, y, **settings)
    monkeypatch.setattr(learner, "MAX_VALUES_KEPT_TWICE", 0)
    assert_same_trees(usual, fit(X, y, **settings))


@pytest.mark.parametrize(
    ("n_features", "share", "max_bins"), [(12, 0.1, 255), (70, 0.5, 255), (30, 0.8, 999)]
)
def test_skipping_the_features_that_a_tree_lacks_changes_nothing(n_features, share, max_bins):
    """Sparse rows are summed for all features."""
    X, y = few_values(9000, n_features)
    settings = {"n_rounds": 6, "colsample_tree": share, "max_bins": max_bins}
    assert_same_trees(fit(X, y, **settings), fit(sparse.csr_array(X), y, **settings))


@pytest.mark.parametrize("n_rows", [3000, 9000])
def test_the_size_of_the_cache_changes_nothing(monkeypatch, n_rows):
    X, y = mixed_data(n_rows, 31)
    usual = fit(X, y, n_rounds=2)
    monkeypatch.setattr(histogram, "_CACHED_BYTES", 0)
    for size in (1, 24 << 10, 1 << 20):
        monkeypatch.setattr(histogram, "first_cache_bytes", lambda size=size: size)
        assert_same_trees(usual, fit(X, y, n_rounds=2))


def test_every_width_of_a_tile_sums_alike():
    """Each has a loop of its own. Sparse rows take none of them."""
    X, y = mixed_data(8200, 33)
    for n_features in range(1, 34):
        own = X[:, -n_features:]
        target = y + own @ np.ones(n_features).cumsum() / n_features
        target = np.nan_to_num(target)
        assert_same_trees(fit(own, target, n_threads=1), fit(sparse.csr_array(own), target, n_threads=1))


def test_losing_histograms_to_the_memory_limit_changes_nothing(monkeypatch):
    X, y = mixed_data(20_000)
    roomy = fit(X, y, max_leaves=60, n_rounds=2)
    monkeypatch.setattr(nodes, "HISTOGRAM_BYTES", 0)
    assert_same_trees(roomy, fit(X, y, max_leaves=60, n_rounds=2))


@pytest.mark.parametrize("settings", [{}, {"subsample": 0.5}, {"sampling": "goss", "subsample": 0.4}])
def test_training_rows_land_where_prediction_sends_them(settings):
    X, y = mixed_data(3000)
    X[::50, 3], X[1::50, 3] = np.inf, -np.inf
    X[:, 4] = 1.7e18 + 1024 * np.argsort(np.argsort(y))  # neighbours in float64, all one value in float32
    data, other = (
        bg.Dataset(X, y, categorical=[0, 1]),
        bg.Dataset(*mixed_data(500, seed=1), categorical=[0, 1]),
    )
    booster = bg.GBTree(**PLAIN | settings | {"max_leaves": 40, "learning_rate": 0.5})
    trainer = bg.Trainer(data, objective="squared", booster=booster, eval_sets=[bg.EvalSet(other)])
    for _ in range(4):
        ((watched, _),) = trainer.step()
    np.testing.assert_array_equal(watched.values, trainer.model().predict(other).values)

    four = fit(X, y, categorical=[0, 1], n_rounds=4, **vars(booster))
    resumed = bg.train(data, init_model=four.first_rounds(2), n_rounds=2)
    assert_same_trees(four, resumed)
    assert np.corrcoef(four.predict(X).values, y)[0, 1] > 0.98


def test_leaves_hold_exactly_the_recorded_number_of_rows():
    X, y = mixed_data(40_000)
    model = fit(X, y > 0, objective="logistic", categorical=[0, 1], max_leaves=400, min_samples_leaf=33)
    leaves, counts = np.unique(model.leaf_indices(X), return_counts=True)
    np.testing.assert_array_equal(model.core.ensemble.covers[leaves], counts)
    assert counts.min() == 33


@pytest.mark.parametrize("missing_like", [0.0, 1.0, 7.0])
def test_missing_values_learn_their_side(missing_like):
    x = np.tile([0.0, 1.0, np.nan], 20)[:, None]
    y = np.tile([0.0, 1.0, missing_like], 20)
    model = fit(x, y, max_leaves=2 if missing_like <= 1 else 3)
    np.testing.assert_allclose(model.predict(x).values, y, atol=1e-6)


def test_missing_values_unseen_in_training_follow_the_larger_side():
    x = np.arange(100.0)[:, None]
    for cut, expected in ((20, 1), (80, 0)):
        assert fit(x, 1.0 * (x[:, 0] > cut)).predict_row(np.array([np.nan])) == pytest.approx(
            expected, abs=1e-6
        )


@pytest.mark.parametrize("seed", range(5))
def test_a_categorical_split_is_the_best_subset(seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(6, size=400)
    y = rng.permutation(6)[codes] + rng.normal(size=400) / 2

    def error(subset):
        left = np.isin(codes, subset)
        return left.sum() * y[left].var() + (~left).sum() * y[~left].var()

    best = min(error(subset) for size in (1, 2, 3) for subset in itertools.combinations(range(6), size))
    model = fit(codes[:, None], y, categorical=[0], max_leaves=2)
    assert np.sum((model.predict(codes[:, None]).values - y) ** 2) == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("effect", [0.0, 1.0])
def test_many_categories_are_learnt_when_they_matter_and_do_no_harm_otherwise(effect):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(1000, size=24_000), rng.normal(size=24_000)]
    truth = X[:, 1] + effect * rng.normal(size=1000)[X[:, 0].astype(int)]
    data = bg.Dataset(X[:20_000], (truth + rng.normal(size=len(X)))[:20_000], categorical=[0])
    model = bg.train(
        data, objective="squared", booster=bg.GBTree(learning_rate=0.1, max_leaves=8), n_rounds=80
    )
    # Knowing the form of the truth, the error would be 0.22 with the effect and 0 without. Fitting the
    # categories' noise would cost 0.22 more.
    assert np.std(model.predict(X[20_000:]).values - truth[20_000:]) < (0.3 if effect else 0.18)


@pytest.mark.parametrize("sampling", ["uniform", "goss"])
def test_gradients_that_overflow_are_an_error(sampling):
    """The targets are ordinary, so that no check of the data comes first. The margins run away."""
    with pytest.raises(bg.DataError, match="Round 2: the gradients are not all finite"):
        fit(*mixed_data(100), n_rounds=5, learning_rate=1e25, sampling=sampling, subsample=0.9)


@given(st.lists(st.floats(0.1, 100), min_size=2, max_size=2), st.integers(-99, 99), st.floats(0, 20))
def test_the_scan_ranks_splits_by_the_score_that_defines_the_gain(curvatures, gradient, l1):
    sides = list(zip((gradient, 7.0 - gradient), curvatures, strict=True))

    def least_loss(g, h):
        return min(g * w + h * w * w / 2 + l1 * abs(w) for w in (0, -(g + l1) / h, -(g - l1) / h))

    terms = [term for g, h in sides for term in (gain.shrunk.py_func(g, l1), h)]
    assert gain.unbounded_score.py_func(*terms) == pytest.approx(
        -2 * sum(least_loss(*side) for side in sides)
    )


def test_no_shape_or_type_of_data_compiles_the_grower_again():
    X, y = mixed_data(300)
    for features in (X, X[:, :1], X.astype(np.float32), sparse.csr_array(X), np.asfortranarray(X)):
        fit(features, y)
    fit(X[:1], y[:1])
    fit(X, np.digitize(y, [0, 1]), objective="softmax")
    assert len(grower.grow_tree.signatures) == 1
