"""From outside, a model with derived features speaks of the user's columns alone."""

import json
import pickle
from pathlib import Path

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest

import boostgate as bg
import boostgate.onnx
from boostgate.model import storage

pytestmark = pytest.mark.filterwarnings("ignore:.*(as missing|spell them alike)")

FIXTURES = Path(__file__).parents[1] / "model" / "fixtures"
NAMES = ("size", "customer", "shop", "item", "job", "placed", "note")


@pytest.fixture(scope="module")
def awkward(later):
    rows = later[:60].drop(columns="y").copy()
    rows.loc[:7, "note"] = ["", " \t", "...", "late", "LATE,late-Late", "lATE", "CAFÉ great", "日本語。great"]
    rows.loc[8:10, "placed"] = pd.to_datetime(
        ["1900-02-28 23:59:59", "1969-12-31 12:00:00", "2100-03-01 00:00:00"]
    )
    rows.loc[11:12, ["customer", "job", "shop"]] = [
        ["new", "chief of something new", "new"],
        [None, None, None],
    ]
    return rows


def onnx_inputs(rows):
    seconds = (rows["placed"] - pd.Timestamp(0)).dt.total_seconds()
    numbers = {"size": rows["size"].to_numpy(), "placed": seconds.to_numpy()}
    return {
        name: numbers.get(name, rows[name].astype(object).fillna("").to_numpy())[:, None] for name in rows
    }


def test_every_way_to_predict_agrees(model, awkward, tmp_path):
    expected = model.predict(awkward).values
    np.testing.assert_array_equal([model.predict_row(row)[0] for row in awkward.to_dict("records")], expected)
    np.testing.assert_array_equal(model.predict(bg.Dataset(awkward)).values, expected)
    awkward.to_csv(tmp_path / "rows.csv", index=False)
    read = bg.Dataset.from_file(tmp_path / "rows.csv", like=model)
    np.testing.assert_allclose(model.predict(read.take(slice(3, None))).values, expected[3:], 1e-12)
    assert model.predict(awkward[:0]).values.shape == (0,)
    leaves = model.trees_frame().set_index(["tree", "node"])["value"]
    ends = model.leaf_indices(awkward)[0]
    assert sum(leaves[end] for end in enumerate(ends)) + model.base_margin[0] == pytest.approx(expected[0])


def test_a_new_customer_is_not_a_guest(model, later):
    assert (
        model.predict(later.assign(customer=None)).values - model.predict(later.assign(customer="new")).values
    ).mean() > 1


@pytest.mark.parametrize("rows", [slice(None), slice(0, 1), slice(2, 3), slice(0, 0)], ids=str)
def test_onnx_predicts_the_same(model, awkward, rows):
    session = onnxruntime.InferenceSession(boostgate.onnx.export(model, dtype="float64").SerializeToString())
    (output,) = session.run(None, onnx_inputs(awkward[rows]))
    np.testing.assert_allclose(output[:, 0], model.predict(awkward[rows]).values, atol=1e-12)


def test_onnx_takes_a_matrix_unless_there_is_free_text(orders, model):
    with pytest.raises(bg.ParameterError, match=r"'note' is free text.*inputs='columns'"):
        boostgate.onnx.export(model, inputs="matrix")
    with pytest.raises(bg.ParameterError, match=r"words of 'job'.*inputs='columns'"):
        boostgate.onnx.export(bg.train(bg.Dataset(orders[["job"]], orders["y"]), n_rounds=5), inputs="matrix")
    rows = orders.drop(columns=["note", "job"])
    fitted = bg.train(bg.Dataset(rows, "y"), n_rounds=20, booster=bg.GBTree(learning_rate=0.25))
    exported = boostgate.onnx.export(fitted, inputs="matrix", dtype="float64")
    matrix = fitted.core.schema.encode(rows).values
    matrix[rows["customer"].notna() & np.isnan(matrix[:, 1]), 1] = -1  # present, but not listed
    (output,) = onnxruntime.InferenceSession(exported.SerializeToString()).run(None, {"X": matrix})
    np.testing.assert_allclose(output[:, 0], fitted.predict(rows).values, atol=1e-12)


def test_explanations_are_by_column_and_add_up(model, awkward):
    shap = model.shap_values(awkward)
    assert shap.shape == (len(awkward), 1, len(NAMES) + 1)
    np.testing.assert_allclose(shap.sum(axis=2), model.predict_raw(awkward).output, atol=1e-10)
    pairs = model.shap_interaction_values(awkward[:5])
    np.testing.assert_allclose(pairs.sum(axis=3), shap[:5], atol=1e-10)
    np.testing.assert_allclose(pairs, pairs.swapaxes(2, 3), atol=1e-10)
    frame = model.trees_frame()
    assert model.feature_names == tuple(model.importances()) == NAMES
    assert set(frame["feature"].dropna()) == set(NAMES)
    assert {"hour", "word score", "target mean with item"} <= set(frame["derived"])
    assert sum(model.importances().values()) == pytest.approx(frame["gain"].sum())


@pytest.mark.parametrize(
    ("name", "grid"),
    [
        ("size", [0.5]),
        ("customer", ["c1", None]),
        ("note", ["late", "great café", None]),
        ("placed", [pd.Timestamp("2021-12-25 06:00")]),
    ],
)
def test_partial_dependence_is_the_mean_prediction(model, awkward, name, grid):
    expected = [model.predict(awkward.assign(**{name: value})).values.mean() for value in grid]
    frame = model.partial_dependence(awkward, name, grid=grid)
    np.testing.assert_allclose(frame["prediction"], expected)
    assert frame[name][0] == grid[0]
    assert len(model.partial_dependence(awkward, name, grid=3)) >= 3


def test_constraints_hold_for_what_is_derived(orders, later):
    groups = [["shop", "note"], ["size", "placed"]]
    booster = bg.GBTree(learning_rate=0.25, monotone={"placed": 1}, interactions=groups)
    fitted = bg.train(bg.Dataset(orders, "y"), booster=booster, n_rounds=20)
    times = later.iloc[[0] * 200].assign(placed=pd.date_range("2020-09-01", periods=200, freq="97h"))
    assert (np.diff(fitted.predict(times).values) >= 0).all()
    group_of = np.array([1, 2, 0, 2, 2, 1, 0, 3])
    pairs = fitted.shap_interaction_values(later[:5])
    np.testing.assert_allclose(pairs[:, 0, group_of != group_of[:, None]], 0, atol=1e-10)
    assert fitted.importances()["note"] > 0


def test_lightgbm_gets_statistics_as_sets_of_categories_and_is_refused_the_rest(
    orders, later, model, tmp_path
):
    with pytest.raises(bg.ParameterError, match=r"'note'.*derived_features=False"):
        bg.to_lightgbm(model, tmp_path / "model.txt")
    names = ["size", "customer"]
    known = orders.dropna(subset="customer")
    fitted = bg.train(bg.Dataset(known[names], known["y"]), n_rounds=20)
    assert fitted.core.derived
    bg.to_lightgbm(fitted, tmp_path / "model.txt")
    theirs = lightgbm.Booster(model_file=tmp_path / "model.txt").predict(
        later[names].astype({"customer": "category"})
    )
    np.testing.assert_allclose(theirs, fitted.predict(later).values, atol=1e-12)


def test_the_file_holds_only_words_that_recur(orders, model):
    content = pickle.dumps(model)
    assert b"ref0x" not in content
    assert not any(note[:20].encode() in content for note in orders["note"].dropna()[:200])


@pytest.mark.parametrize("version", [2, 3])
def test_files_with_derived_features_open_for_ever(version):
    expected = json.loads((FIXTURES / f"v{version}_derived_expected.json").read_text())
    model = bg.load(FIXTURES / f"v{version}_derived.bgm")
    np.testing.assert_allclose(
        [model.predict_row(row)[0] for row in expected["rows"]], expected["values"], 1e-12
    )


@pytest.mark.parametrize(
    "damage",
    [
        lambda records, arrays: records[0].update(columns=[70]),
        lambda records, arrays: records[0].update(columns=[0]),
        lambda records, arrays: records[0].update(kind="other"),
        lambda records, arrays: records.pop(),
        lambda records, arrays: records.clear(),
        lambda records, arrays: arrays.update(derived_0_keys=arrays["derived_0_keys"][::-1]),
        lambda records, arrays: arrays.update(derived_0_keys=arrays["derived_0_keys"] + 2**40),
        lambda records, arrays: arrays.update(derived_0_values=arrays["derived_0_values"][1:]),
    ],
)
def test_a_damaged_derived_feature_is_refused(damage, tmp_path):
    header, arrays = storage.unpack((FIXTURES / "v2_derived.bgm").read_bytes())
    damage(header["derived"], arrays)
    (tmp_path / "model.bgm").write_bytes(storage.pack(header, arrays, 2))
    with pytest.raises(bg.ModelFileError):
        bg.load(tmp_path / "model.bgm")
