import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boostgate as bg
from tests.tree.plain import fit


def wavy(n, seed=0, n_features=4):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, n_features))
    return X, X[:, 0] + np.sin(4 * X[:, 0]) * X[:, 2] - X[:, 1] + X[:, 1] * X[:, 3] + rng.normal(size=n) / 2


def paths(model):
    """The set of features on the way to each leaf."""
    forest = model.core.ensemble
    for root in forest.tree_starts[:-1]:
        pending = [(root, frozenset())]
        while pending:
            node, used = pending.pop()
            if forest.features[node] < 0:
                yield used
            else:
                children = forest.left[node], forest.right[node]
                pending += [(root + child, used | {forest.features[node]}) for child in children]


@given(
    seed=st.integers(0, 2**32),
    objective=st.sampled_from(["squared", "logistic", "absolute"]),
    smoothing=st.sampled_from([0, 10]),
    subsample=st.sampled_from([1, 0.4]),
)
def test_monotone_constraints_hold_everywhere(seed, objective, smoothing, subsample):
    X, y = wavy(300, seed)
    X[::9, 0] = np.nan
    y = y > 0 if objective == "logistic" else y
    settings = {"max_leaves": 20, "n_rounds": 5, "learning_rate": 0.5, "l2": 0.1, "smoothing": smoothing}
    model = fit(
        X, y, objective=objective, monotone=[1, -1, 0, 0], sampling="goss", subsample=subsample, **settings
    )
    for feature, direction in ((0, 1), (1, -1)):
        grid = np.repeat(X[:20], 50, axis=0)
        grid[:, feature] = np.tile(np.linspace(-2.2, 2.2, 50), 20)
        steps = direction * np.diff(model.predict_raw(grid).values.reshape(20, 50))
        assert steps.min() >= 0
        assert steps.max() > 0


@given(seed=st.integers(0, 2**32))
def test_a_path_stays_within_one_interaction_group(seed):
    X, y = wavy(300, seed, n_features=5)
    used = set(paths(fit(X, y, interactions=[[0, 1], [1, 3]], max_leaves=12, n_rounds=6)))
    assert all(path <= {0, 1} or path <= {1, 3} or path <= {2, 4} for path in used)
    assert max(map(len, used)) == 2


def test_constraints_take_names():
    X, y = wavy(300)
    frame = pd.DataFrame(X, columns=list("abcd"))
    by_name = fit(frame, y, monotone={"b": -1}, interactions=[["a", "c"]])
    by_position = fit(X, y, monotone={1: -1}, interactions=[[0, 2]])
    np.testing.assert_array_equal(by_name.predict(frame).values, by_position.predict(X).values)


@pytest.mark.parametrize("objective", ["squared", "absolute"])
@pytest.mark.parametrize("subsample", [1, 0.5])
def test_max_delta_step_bounds_every_leaf(objective, subsample):
    settings = {"objective": objective, "sampling": "goss", "subsample": subsample, "learning_rate": 0.5}
    assert abs(fit(*wavy(500), max_delta_step=0.4, **settings).core.ensemble.values).max() == 0.2
    assert abs(fit(*wavy(500), **settings).core.ensemble.values).max() > 0.5


def test_depth_wise_growth_completes_each_level():
    model = fit(*wavy(2000), growth="depth", max_depth=4, max_leaves=100)
    assert (model.core.ensemble.features < 0).sum() == 16


@pytest.mark.parametrize("sampling", ["uniform", "goss"])
def test_sampling_takes_its_share_and_stays_unbiased(sampling):
    X, y = wavy(30_000)
    sampled = fit(X, y, sampling=sampling, subsample=0.3, n_rounds=30, learning_rate=0.3, max_leaves=30)
    roots = sampled.core.ensemble.covers[sampled.core.ensemble.tree_starts[:-1]]
    if sampling == "goss":  # its leaves are set from all rows
        assert set(roots) == {30_000}
    else:
        np.testing.assert_allclose(roots, 9000, rtol=0.04)
        assert len(set(roots)) > 20
    full = fit(X, y, n_rounds=30, learning_rate=0.3, max_leaves=30)
    assert np.std(sampled.predict(X).values - y) < 1.08 * np.std(full.predict(X).values - y)


def test_column_sampling_varies_by_tree_and_by_seed():
    X, y = wavy(500, n_features=10)
    forest = fit(X, y, colsample_tree=0.3, max_leaves=30, n_rounds=20, learning_rate=0.1).core.ensemble
    used = [set(features) - {-1} for features in np.split(forest.features, forest.tree_starts[1:-1])]
    assert max(map(len, used)) == 3
    assert set.union(*used) == set(range(10))
    roots = {fit(X, y, colsample_node=0.1, seed=seed).core.ensemble.features[0] for seed in range(30)}
    assert len(roots) >= 8


@given(seed=st.integers(0, 2**32), quantile=st.sampled_from([0.1, 0.5, 0.75]), weighted=st.booleans())
def test_leaves_are_refitted_to_the_weighted_quantile(seed, quantile, weighted):
    X, y = wavy(200, seed)
    y = y.round(1)
    repeats = np.random.default_rng(seed).integers(1, 4, 200) if weighted else np.ones(200, int)
    model = fit(X, y, weight=repeats, objective=bg.objectives.Quantile([quantile], calibrate=False))
    leaves, predicted = model.leaf_indices(X)[:, 0], model.predict(X).values
    for leaf in np.unique(leaves):
        values = np.repeat(y[leaves == leaf], repeats[leaves == leaf])
        low, high = np.quantile(values, [quantile - 1e-9, quantile + 1e-9], method="inverted_cdf")
        assert low - 1e-9 <= predicted[leaves == leaf][0] <= high + 1e-9


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_leaves": 3}, "calls it 'max_leaves'"),
        ({"max_leafs": 3}, "Did you mean 'max_leaves'"),
        ({"n_estimators": 3}, "'n_rounds', and takes it elsewhere"),
        ({"max_leaves": 10**6}, "from 2 to 32768"),
        ({"max_depth": 2.5}, "Give an integer"),
        ({"learning_rate": float("nan")}, "finite number above 0"),
        ({"subsample": 0}, "above 0 and at most 1"),
        ({"growth": "level"}, "growth is 'level'"),
        ({"monotone": [2]}, "1 for rising"),
        ({"monotone": [1]}, "1 entries for 2 features"),
        ({"monotone": {"sise": 1}}, "Did you mean 'size'"),
        ({"monotone": {"colour": 1}}, "categories have no order"),
        ({"interactions": ["size"]}, "lists of features"),
    ],
)
def test_bad_settings_name_their_cure(settings, message):
    frame = pd.DataFrame({"size": [1.0, 2.0, 3.0], "colour": ["a", "b", "a"]})
    with pytest.raises(bg.ParameterError, match=message):
        fit(frame, [0.5, 1.5, 2.5], **settings)


def test_given_settings_win_and_the_model_records_the_rest():
    model = bg.train(bg.Dataset(*wavy(500)), booster=bg.GBTree(max_leaves=5, l2=0), n_rounds=1)
    assert (model.booster.max_leaves, model.booster.l2) == (5, 0)
    unset = {name for name, value in vars(model.booster).items() if value is None}
    assert unset == {"max_depth", "monotone", "interactions", "unlisted", "rising_rounds"}
