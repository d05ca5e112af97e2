"""Bags that differ: their crosses and rotations, their weights, and that they are still one model."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression

import boostgate as bg
import boostgate.onnx
from boostgate.data.derived.rotations import fit_rotation
from boostgate.data.derived.sample import Sample
from boostgate.model import storage
from boostgate.training.bag_kinds import bag_factors, choose_weights

QUICK = bg.GBTree(learning_rate=0.25)


def flats(n_rows, seed):
    """The target is a ratio, plus a difference of two columns that are nearly alike."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"price": rng.uniform(1, 9, n_rows), "area": rng.uniform(1, 9, n_rows)})
    X["start"] = rng.normal(0, 20, n_rows)
    X["end"], X["noise"] = X["start"] + rng.normal(size=n_rows), rng.normal(size=n_rows)
    return X, (X["price"] / X["area"] + X["end"] - X["start"]).to_numpy() + 0.1 * rng.normal(size=n_rows)


(X, Y), (NEW, TRUTH) = flats(1500, 0), flats(500, 1)


def fit(booster=QUICK, rows=X, **arguments):
    return bg.train(bg.Dataset(rows, Y), booster=booster, **{"n_bags": 4, "n_rounds": 25} | arguments)


@pytest.fixture(scope="module")
def bagged():
    return pickle.loads(pickle.dumps(fit(n_rounds=None)))


def test_crosses_are_found_and_pay_and_one_bag_has_none(bagged):
    found = {(part.columns, getattr(part, "operator", part.kind)) for part in bagged.core.derived}
    assert {((0, 1), "ratio"), ((2, 3), "difference")} <= found
    single = fit(n_bags=1, n_rounds=None)
    assert single.core.derived == ()
    errors = [np.std(model.predict(NEW).values - TRUTH) for model in (bagged, single)]
    assert errors[0] < 0.4 * errors[1]


def test_bags_differ_in_their_features_and_trees_unless_the_user_has_sized_them():
    nodes = fit().trees_frame()
    by_bag = nodes.groupby(nodes["tree"] % 4)
    assert list(by_bag["derived"].count() > 0) == [True, False, True, True]
    usual, _, small, large = by_bag.size()
    assert small < usual < large
    sized = fit(bg.GBTree(max_leaves=5)).trees_frame()
    assert set(sized.groupby("tree").size()) == {9}


def test_the_bag_that_lacks_the_crosses_counts_least(bagged):
    nodes = bagged.trees_frame().query("round == 0")
    spreads = nodes.groupby("tree")["value"].std()
    assert spreads[1] < 0.5 * spreads[0]


def test_weights_go_to_the_better_kind_but_not_all_the_way():
    rng = np.random.default_rng(0)
    margins = rng.normal(size=(2, 1, 1000)) * np.array([1, 10])[:, None, None]
    np.testing.assert_allclose(choose_weights(margins, lambda mean: (mean**2).mean()), [5 / 6, 1 / 6])
    alike = rng.normal(size=(2, 1, 1000))
    np.testing.assert_allclose(choose_weights(alike, lambda mean: (mean**2).mean()), [0.5, 0.5])
    np.testing.assert_allclose(bag_factors(np.array([0.8, 0.2]), 3), [1.2, 0.6, 1.2])


def test_weighted_bags_still_match_the_training_total():
    counts = np.random.default_rng(0).poisson(np.exp(Y.clip(-2, 4) / 2))
    model = bg.train(bg.Dataset(X, counts), "poisson", booster=QUICK, n_bags=2)
    assert model.predict(X).values.sum() == pytest.approx(counts.sum(), rel=1e-9)


def test_every_way_to_predict_agrees(bagged):
    rows = NEW[:30].copy()
    rows.iloc[:6, :2] = [[1, 0], [0, 0], [np.nan, 1], [np.inf, np.inf], [1e30, 1e-30], [-np.inf, 2]]
    expected = bagged.predict(rows).values
    np.testing.assert_array_equal([bagged.predict_row(row)[0] for row in rows.to_dict("records")], expected)
    np.testing.assert_array_equal(bagged.predict(sparse.csr_array(rows.to_numpy())).values, expected)
    session = onnxruntime.InferenceSession(boostgate.onnx.export(bagged).SerializeToString())
    (output,) = session.run(None, {"X": np.ascontiguousarray(rows)})
    np.testing.assert_allclose(output[:, 0], expected, atol=1e-10)


def test_explanations_are_by_column_and_add_up(bagged):
    assert any(part.kind == "rotation" for part in bagged.core.derived)
    shap, margins = bagged.shap_values(NEW[:40]), bagged.predict_raw(NEW[:40]).output
    np.testing.assert_allclose(shap.sum(axis=2), margins, atol=1e-9)
    np.testing.assert_allclose(bagged.shap_values(NEW[:40], background=X[:9]).sum(axis=2), margins, atol=1e-9)
    pairs = bagged.shap_interaction_values(NEW[:3])
    np.testing.assert_allclose(pairs.sum(axis=3), shap[:3], atol=1e-9)
    np.testing.assert_allclose(pairs, pairs.swapaxes(2, 3), atol=1e-9)
    *others, noise, _ = np.abs(shap[:, 0]).mean(axis=0)
    assert noise < 0.1 * min(others)
    assert sum(bagged.importances().values()) == pytest.approx(bagged.trees_frame()["gain"].sum())


def test_constraints_hold():
    groups = [["price", "area"], ["start", "end"]]
    model = fit(bg.GBTree(learning_rate=0.25, monotone={"price": 1}, interactions=groups))
    rising = NEW.iloc[[0] * 100].assign(price=np.linspace(0, 10, 100))
    assert (np.diff(model.predict(rising).values) >= 0).all()
    np.testing.assert_allclose(model.shap_interaction_values(NEW[:3])[:, 0, :2, 2:], 0, atol=1e-10)
    assert {part.columns for part in model.core.derived} == {(2, 3)}


def test_threads_and_streaming_change_nothing_and_sparse_rows_get_no_crosses(tmp_path):
    X.assign(y=Y).to_parquet(tmp_path / "rows.parquet", row_group_size=400)
    streamed = bg.Dataset.from_file(tmp_path / "rows.parquet", "y", stream=True)
    ours = bg.train(streamed, booster=QUICK, n_bags=4, n_rounds=25, n_threads=2)
    np.testing.assert_array_equal(ours.predict(NEW).values, fit(n_threads=1).predict(NEW).values)
    assert fit(rows=sparse.csr_array(X.to_numpy()), n_rounds=2).core.derived == ()


def test_a_rotation_is_scikit_learns_components_and_regression():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(2000, 4)) @ rng.normal(size=(4, 4))).clip(-2, 2)
    signal = values @ [1, -1, 0.5, 0] + rng.normal(size=2000)
    data = bg.Dataset(values)
    sample = Sample(
        data.schema, data.matrix, np.arange(2000), (signal - signal.mean())[None], np.ones(2000), True
    )
    ours = fit_rotation(sample, range(4)).of_rows(data.matrix, data.schema)
    standard = (values - values.mean(axis=0)) / values.std(axis=0)
    theirs = [*PCA().fit_transform(standard).T, LinearRegression().fit(values, signal).predict(values)]
    for own, other in zip(ours, theirs, strict=True):
        assert abs(np.corrcoef(own, other)[0, 1]) > 0.999


@pytest.mark.parametrize(
    "damage",
    [
        lambda header, arrays, last: header["derived"][0].update(operator="power"),
        lambda header, arrays, last: header["derived"][0].update(columns=[1]),
        lambda header, arrays, last: header["derived"][-1]["columns"].pop(),
        lambda header, arrays, last: arrays.update({f"{last}_scales": 0 * arrays[f"{last}_scales"]}),
    ],
)
def test_a_damaged_cross_or_rotation_is_refused(bagged, damage, tmp_path):
    header, arrays = storage.unpack(storage.to_bytes(bagged.core))
    damage(header, arrays, f"derived_{len(header['derived']) - 1}")
    (tmp_path / "model.bgm").write_bytes(storage.pack(header, arrays, 3))
    with pytest.raises(bg.ModelFileError):
        bg.load(tmp_path / "model.bgm")
