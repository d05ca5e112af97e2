import json
from pathlib import Path

import lightgbm as lgb
import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boostgate as bg
from boostgate.export.onnx.categories import MAX_CHARACTERS, codes
from boostgate.export.onnx.graph import Graph
from boostgate.onnx import export
from tests.model.samples import Doubled, awkward_rows, mixed_frame, random_model

X, SIGNAL = mixed_frame()
X["size"] = X["size"].astype(np.float32)
CLASSES = np.digitize(SIGNAL, [0, 1, 2])


def run(exported, feed):
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options, ["CPUExecutionProvider"])
    return session.run(None, feed)[0]


def by_column(frame):
    feed = {name: frame[[name]].astype(np.float32).to_numpy() for name in frame if name != "colour"}
    return feed | {"colour": frame[["colour"]].astype(object).fillna("").to_numpy()}


@pytest.mark.parametrize(
    ("objective", "y", "booster"),
    [
        ("squared", 1e5 * SIGNAL, None),
        ("logistic", SIGNAL > 1, None),
        ("hinge", SIGNAL > 1, None),
        ("softmax", CLASSES, None),
        ("tweedie", np.exp(SIGNAL), None),
        ("aft", np.column_stack([np.exp(SIGNAL), CLASSES > 0]), None),
        (bg.objectives.Quantile([0.45, 0.5, 0.55], sort=True), SIGNAL, None),
        ("squared", SIGNAL, bg.GBLinear()),
        ("softmax", CLASSES, bg.GBLinear()),
    ],
)
def test_agrees_with_predict_on_categories_and_missing_values(objective, y, booster):
    model = bg.train(bg.Dataset(X, y), objective, booster=booster, n_rounds=15)
    new = X.astype({"colour": object, "shop": float})
    new.loc[:9, ["colour", "shop"]] = ["unseen", 1.0]
    new.loc[5:19, "shop"] = np.nan
    new.loc[20:21, "size"] = np.float32([np.inf, -np.inf])
    np.testing.assert_allclose(run(export(model), by_column(new)), model.predict(new).output, 1e-9, 1e-9)


@given(st.integers(0, 10**6), st.sampled_from([np.float32, np.float64]), st.integers(0, 12))
def test_every_kind_of_node(seed, dtype, n_splits):
    model, rows = random_model(seed, n_splits=n_splits, n_outputs=2), awkward_rows(seed, 200, 4).astype(dtype)
    np.testing.assert_allclose(
        run(export(model, dtype=dtype), {"X": rows}), model.predict(rows).output, atol=1e-12
    )


@given(st.integers(0, 10**6))
def test_avoids_what_onnxruntime_1_21_to_1_23_get_wrong(seed):
    """A root whose children have one number is taken for a leaf, and sets are unrolled beyond any memory."""
    nodes = export(random_model(seed, n_splits=3, n_rounds=6)).graph.node
    (trees,) = (node for node in nodes if node.op_type == "TreeEnsemble")
    fields = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in trees.attribute}
    for root in fields["tree_roots"]:
        assert fields["nodes_truenodeids"][root] != fields["nodes_falsenodeids"][root]
    assert "membership_values" not in fields


def test_many_categorical_splits_are_looked_up_in_groups():
    model, rows = random_model(0, n_splits=60, n_rounds=30, n_outputs=2), awkward_rows(0, 200, 4)
    exported = export(model, dtype=np.float64)
    assert sum(node.op_type == "TreeEnsemble" for node in exported.graph.node) > 2
    np.testing.assert_allclose(run(exported, {"X": rows}), model.predict(rows).output, atol=1e-12)


def test_expectiles_keep_their_order():
    model = bg.from_xgboost(Path(__file__).parents[1] / "importers/versions/xgboost-3.4.1-expectiles.json")
    rows = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
    np.testing.assert_allclose(run(export(model), {"X": rows}), model.predict(rows).output, 1e-9)


def test_an_offset_that_was_given_as_values_becomes_an_input():
    model = bg.train(bg.Dataset(X, SIGNAL, offset=CLASSES), n_rounds=1)
    feed = by_column(X) | {"offset": np.float32(CLASSES)[:, None]}
    np.testing.assert_allclose(run(export(model), feed), model.predict(X, CLASSES).output, 1e-9)
    np.testing.assert_allclose(
        run(export(model, offset=False), by_column(X)), model.predict(X, 0).output, 1e-9
    )


def test_a_matrix_holds_text_as_positions_in_the_metadata(tmp_path):
    model = bg.train(bg.Dataset(X, SIGNAL), n_rounds=5)
    export(model, tmp_path / "model.onnx", inputs="matrix")
    exported = onnx.load(tmp_path / "model.onnx")
    colours = json.loads({p.key: p.value for p in exported.metadata_props}["categories"])["colour"]
    matrix = X.assign(colour=X["colour"].cat.set_categories(colours).cat.codes).to_numpy(np.float32)
    np.testing.assert_allclose(run(exported, {"X": matrix}), model.predict(X).output, atol=1e-12)


def test_an_offset_column_becomes_an_input():
    frame = X.assign(exposure=np.float32(CLASSES / 4))
    model = bg.train(bg.Dataset(frame, np.exp(SIGNAL), offset="exposure"), "poisson", n_rounds=5)
    feed = by_column(X) | {"offset": frame[["exposure"]].to_numpy()}
    np.testing.assert_allclose(run(export(model), feed), model.predict(frame).output, 1e-9)


def test_an_exposure_column_becomes_an_input():
    years = np.float32(1 + CLASSES)
    model = bg.train(bg.Dataset(X, np.exp(SIGNAL), offset=np.log(years)), "poisson", n_rounds=5)
    model = bg.Model(model.core.replace(columns={"exposure": "years"}))
    feed = by_column(X) | {"exposure": years[:, None]}
    np.testing.assert_allclose(run(export(model), feed), model.predict(X.assign(years=years)).output, 1e-9)


@pytest.mark.parametrize("parameters", [{"reg_sqrt": True}, {"objective": "xentlambda"}])
def test_imported_links(parameters):
    booster = lgb.train({"verbose": -1, "num_threads": 1} | parameters, lgb.Dataset(X, CLASSES / 3), 5)
    np.testing.assert_allclose(
        run(export(bg.from_lightgbm(booster)), by_column(X))[:, 0], booster.predict(X), 1e-9
    )


def test_a_custom_objective_exports_its_margins_only():
    model = bg.train(bg.Dataset(X, SIGNAL), Doubled(), n_rounds=2)
    with pytest.raises(bg.ParameterError, match="raw=True"):
        export(model)
    np.testing.assert_allclose(run(export(model, raw=True), by_column(X)), model.predict_raw(X).output)


def test_refuses_categories_that_float32_would_merge():
    ids = 2**24 + np.arange(100)[:, None] % 2
    with pytest.raises(bg.ParameterError, match="dtype='float64'"):
        export(bg.train(bg.Dataset(ids, SIGNAL[:100], categorical=[0]), n_rounds=1), dtype="float32")


STEPS = np.random.default_rng(0).integers(0, 40, 600)


@pytest.mark.parametrize(
    ("values", "needs_float64", "refuses_float32"),
    [
        (STEPS, False, False),
        (np.random.default_rng(0).normal(size=40)[STEPS], False, False),
        (np.float32(STEPS / 7), False, False),
        (STEPS / 5, True, False),  # a later row may have 0.1, which lies on a threshold
        (10**8 + 1000 * STEPS, True, False),
        (10**8 + STEPS, True, True),
        (52.5 + STEPS * np.pi * 1e-6, True, True),
        (np.datetime64("2024-01-01T00:00:00") + STEPS, True, True),
    ],
)
def test_float32_is_the_default_only_where_it_moves_no_row(values, needs_float64, refuses_float32):
    model = bg.train(bg.Dataset({"v": values}, STEPS % 2 + STEPS / 50), n_rounds=10, n_threads=1)
    exported = export(model)
    assert (exported.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.DOUBLE) == needs_float64
    feed = {"X": values.astype(np.float64).astype(np.float64 if needs_float64 else np.float32)[:, None]}
    np.testing.assert_allclose(run(exported, feed), model.predict({"v": values}).output, atol=1e-9)
    if refuses_float32:
        with pytest.raises(bg.ParameterError, match=r"'v'.*float64"):
            export(model, dtype="float32")
    else:
        export(model, dtype="float32")


def test_a_linear_model_of_large_numbers_takes_float64():
    rows = 10.0**9 + STEPS[:, None]
    model = bg.train(bg.Dataset(rows, STEPS / 3), booster=bg.GBLinear())
    np.testing.assert_allclose(run(export(model), {"X": rows}), model.predict(rows).output, atol=1e-6)


WORDS = st.lists(st.sampled_from([*"aAsSß.'’-+\\(1 \xa0\tÖ", "o\u0308", "ö"]), max_size=4).map("".join)  # noqa: RUF001


@given(st.lists(WORDS.filter(str.strip), min_size=1, max_size=6, unique=True), st.data())
def test_text_finds_its_category_as_in_predict(known, data):
    known = [f"x{word}" for word in known]
    feature = bg.Dataset({"c": known}, categorical=["c"]).schema.features[0]
    slips = [str.upper, str.lower, " {}\n".format, "{}.".format, lambda text: text.replace(" ", "\u2009 ")]
    texts = ["", *known, *(slip(word) for word in known for slip in slips)]
    texts += [f"x{word}" for word in data.draw(st.lists(WORDS, max_size=30))]
    graph = Graph(["c"])
    exported = graph.finish(codes(graph, feature, graph.input("c", object, 1), np.float32), "codes", 1)
    expected = np.array([feature.lookup.find(text) for text in texts], float)
    np.testing.assert_array_equal(run(exported, {"c": np.array(texts, object)[:, None]})[:, 0], expected)


@pytest.mark.parametrize("n_categories", [MAX_CHARACTERS // 14, MAX_CHARACTERS // 10])
def test_thousands_of_categories_are_found_when_padded(n_categories):
    feature = bg.Dataset({"c": [f"Köln {n:5d} Ost" for n in range(n_categories)]}, text=[]).schema.features[0]
    graph = Graph(["c"])
    exported = graph.finish(codes(graph, feature, graph.input("c", object, 1), np.float32), "codes", 1)
    texts = np.array([f" {text}" for text in feature.categories], object)[::50, None]
    np.testing.assert_array_equal(run(exported, {"c": texts})[:, 0], np.arange(n_categories)[::50])
