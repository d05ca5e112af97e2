import json
import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import boostgate as bg
from boostgate.importers.xgboost import float64_thresholds
from tests.model.samples import mixed_frame

X, SIGNAL = mixed_frame()
NUMBERS = X[["size", "count"]]
BINARY, POSITIVE, CLASSES = SIGNAL > 1, np.exp(SIGNAL / 3), np.digitize(SIGNAL, [0, 1, 2])
TWO = np.column_stack([SIGNAL, -(SIGNAL**2)])


def matrix(X, y=None, **options):
    return xgb.DMatrix(X, y, enable_categorical=True, nthread=1, **options)


def fit(X, y, n_rounds=6, **parameters):
    data = matrix(X, y, qid=np.arange(len(y)) // 20 if "rank" in parameters.get("objective", "") else None)
    if parameters.get("objective") == "survival:aft":
        data.set_info(label_lower_bound=y, label_upper_bound=2 * y)
    return xgb.train({"nthread": 1} | parameters, data, n_rounds)


def assert_same(ours, theirs):
    np.testing.assert_allclose(np.asarray(ours).reshape(np.shape(theirs)), theirs, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("y", "parameters"),
    [
        (SIGNAL, {"objective": "reg:squarederror"}),
        (SIGNAL, {"objective": "reg:absoluteerror"}),
        (SIGNAL, {"objective": "reg:pseudohubererror", "huber_slope": 2.5}),
        (SIGNAL, {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.5, 0.9]}),
        (POSITIVE, {"objective": "reg:squaredlogerror"}),
        (POSITIVE, {"objective": "count:poisson"}),
        (POSITIVE, {"objective": "reg:gamma"}),
        (POSITIVE, {"objective": "reg:tweedie", "tweedie_variance_power": 1.2}),
        (POSITIVE, {"objective": "survival:cox"}),
        (POSITIVE, {"objective": "survival:aft"}),
        (POSITIVE / POSITIVE.max(), {"objective": "reg:logistic"}),
        (BINARY, {"objective": "binary:logistic"}),
        (BINARY, {"objective": "binary:logistic", "base_score": 0.9999}),
        (BINARY, {"objective": "binary:logitraw"}),
        (BINARY, {"objective": "rank:map"}),
        (CLASSES, {"objective": "rank:ndcg"}),
        (CLASSES, {"objective": "rank:pairwise"}),
        (CLASSES, {"objective": "multi:softprob", "num_class": 4}),
        (CLASSES, {"objective": "multi:softprob", "num_class": 4, "num_parallel_tree": 2, "subsample": 0.7}),
        (CLASSES, {"objective": "multi:softprob", "num_class": 4, "multi_strategy": "multi_output_tree"}),
        (TWO, {}),
        (TWO > -1, {"objective": "binary:logistic"}),
        (np.exp(TWO / 9), {"objective": "count:poisson"}),
        (SIGNAL, {"booster": "dart", "rate_drop": 0.5}),
        (SIGNAL, {"max_cat_to_onehot": 100}),
        (SIGNAL, {"grow_policy": "lossguide", "max_leaves": 40, "max_depth": 0}),
        (SIGNAL, {"gamma": 1e9}),
    ],
    ids=lambda value: "-".join(map(str, value.values())) if isinstance(value, dict) else "",
)
def test_predicts_and_explains_as_the_source(y, parameters):
    has_vector_leaves = "multi_strategy" in parameters
    data = NUMBERS if has_vector_leaves else X
    booster = fit(data, y, **parameters)
    model = pickle.loads(pickle.dumps(bg.from_xgboost(booster)))
    assert model.n_rounds == 6
    assert_same(model.predict(data), booster.predict(matrix(data)))
    assert_same(model.predict_raw(data), booster.predict(matrix(data), output_margin=True))
    if not has_vector_leaves:
        assert_same(model.shap_values(data[:40]), booster.predict(matrix(data[:40]), pred_contribs=True))
        pairs = booster.predict(matrix(data[:10]), pred_interactions=True)
        assert_same(model.shap_interaction_values(data[:10]), pairs)


@pytest.mark.parametrize(
    ("y", "parameters"),
    [(BINARY, {"objective": "binary:hinge"}), (CLASSES, {"objective": "multi:softmax", "num_class": 4})],
)
def test_objectives_that_predict_labels(y, parameters):
    booster = fit(X, y, **parameters)
    np.testing.assert_array_equal(bg.from_xgboost(booster).predict_labels(X), booster.predict(matrix(X)))


@pytest.mark.parametrize(
    ("y", "parameters"), [(SIGNAL, {}), (CLASSES, {"objective": "multi:softprob", "num_class": 4})]
)
def test_linear(y, parameters):
    booster = fit(NUMBERS, y, booster="gblinear", **parameters)
    model = bg.from_xgboost(booster)
    assert_same(model.predict(NUMBERS), booster.predict(matrix(NUMBERS)))
    assert_same(model.shap_values(NUMBERS), booster.predict(matrix(NUMBERS), pred_contribs=True))


@pytest.mark.parametrize("suffix", ["json", "ubj"])
def test_files_and_categories_by_value(tmp_path, suffix):
    booster = fit(X, SIGNAL)
    booster.save_model(tmp_path / f"model.{suffix}")
    recoded = X.astype({"colour": object, "shop": int}).iloc[:, ::-1]
    assert_same(bg.from_xgboost(tmp_path / f"model.{suffix}").predict(recoded), booster.predict(matrix(X)))


def test_leaves_and_importances_are_the_sources():
    booster = fit(X, SIGNAL)
    model = bg.from_xgboost(booster)
    np.testing.assert_array_equal(model.leaf_indices(X), booster.predict(matrix(X), pred_leaf=True))
    assert model.importances("split") == booster.get_score(importance_type="weight")
    assert model.importances() == pytest.approx(booster.get_score(importance_type="total_gain"), rel=1e-5)


def test_float64_input_is_rounded_before_it_is_compared():
    x = np.repeat([0.1, 0.2, 0.3], 40)[:, None]
    booster = fit(x, np.repeat([0, 1, 5], 40))
    near = np.concatenate([x[::40] + step for step in np.linspace(-4e-8, 4e-8, 33)] + [x[::40]])
    assert_same(bg.from_xgboost(booster).predict(near), booster.predict(matrix(near)))


@given(st.floats(width=32, allow_nan=False, min_value=float(np.finfo(np.float32).min)))
def test_a_threshold_is_the_last_float64_that_rounds_below_the_condition(condition):
    with np.errstate(over="ignore"):
        threshold = float64_thresholds(np.array([condition]))[0]
        assert np.float32(threshold) < condition <= np.float32(np.nextafter(threshold, np.inf))


def test_pruned_trees():
    booster = fit(NUMBERS, SIGNAL, tree_method="exact", gamma=3, max_depth=8)
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    assert any(tree["tree_param"]["num_deleted"] != "0" for tree in trees)
    assert_same(bg.from_xgboost(booster).predict(NUMBERS), booster.predict(matrix(NUMBERS)))


def test_raw_category_codes():
    codes = np.column_stack([X["shop"].cat.codes, X["size"]]).astype(float)
    types = {"feature_types": ["c", "q"]}
    booster = xgb.train({"nthread": 1}, matrix(codes, SIGNAL, **types), 5)
    codes[:30, 0] = np.tile([np.nan, -1, 39.5, 64, 1000, 3e7], 5)
    assert_same(bg.from_xgboost(booster).predict(codes), booster.predict(matrix(codes, **types)))


def test_an_absent_sparse_entry_is_missing():
    data = sparse.random(
        300, 4, 0.5, "csr", random_state=0, data_rvs=np.random.default_rng(0).standard_normal
    )
    y = (data.toarray() == 0) @ [3, 2, 1, 0] + data @ np.ones(4)
    data.data[::5] = 0
    booster = fit(data, y)
    model = bg.from_xgboost(booster)
    assert_same(model.predict(data), booster.predict(matrix(data)))
    assert_same(model.predict(data.toarray()), booster.predict(matrix(data.toarray())))
    assert_same(model.shap_values(data), booster.predict(matrix(data), pred_contribs=True))


def test_an_estimator_stops_at_its_best_round_and_a_booster_does_not(tmp_path):
    estimator = xgb.XGBRegressor(
        learning_rate=0.9, early_stopping_rounds=3, enable_categorical=True, n_jobs=1
    )
    estimator.fit(X[:200], SIGNAL[:200], eval_set=[(X[200:], SIGNAL[200:])], verbose=False)
    estimator.save_model(tmp_path / "model.json")
    for source in (estimator, tmp_path / "model.json"):
        assert_same(bg.from_xgboost(source).predict(X), estimator.predict(X))
    whole = bg.from_xgboost(estimator.get_booster())
    assert whole.n_rounds == estimator.best_iteration + 4
    assert_same(whole.predict(X), estimator.get_booster().predict(matrix(X)))


def test_the_layout_of_version_1(tmp_path):
    booster = fit(NUMBERS, CLASSES, objective="multi:softprob", num_class=4, base_score=0.5)
    document = json.loads(booster.save_raw("json"))
    document["learner"]["learner_model_param"] = {"base_score": "5E-1", "num_class": "4", "num_feature": "2"}
    model = document["learner"]["gradient_booster"]["model"]
    del model["iteration_indptr"], model["cats"]
    for tree in model["trees"]:
        del tree["split_type"], tree["categories"]
        tree["default_left"] = [bool(flag) for flag in tree["default_left"]]
    (tmp_path / "old.json").write_text(json.dumps(document))
    old = bg.from_xgboost(tmp_path / "old.json")
    assert old.n_rounds == 6
    assert_same(old.predict(NUMBERS), booster.predict(matrix(NUMBERS)))


def test_unrecorded_categories_are_pointed_out_and_can_be_given(tmp_path):
    booster = fit(X, SIGNAL)
    document = json.loads(booster.save_raw("json"))
    del document["learner"]["gradient_booster"]["model"]["cats"]
    (tmp_path / "old.json").write_text(json.dumps(document))
    with pytest.warns(UserWarning, match="categories of 'colour' and 'shop'"):
        bg.from_xgboost(tmp_path / "old.json")
    categories = {name: X[name].cat.categories for name in ("colour", "shop")}
    model = bg.from_xgboost(tmp_path / "old.json", categories=categories)
    assert_same(model.predict(X), booster.predict(matrix(X)))


def test_garbled_category_names_must_be_given():
    frame = pd.DataFrame({"town": pd.Categorical(["éa", "Köln", "b"] * 40)})
    booster = fit(frame, np.arange(120) % 3)
    with pytest.raises(bg.ModelFileError, match=r"outside ASCII.*categories="):
        bg.from_xgboost(booster)
    model = bg.from_xgboost(booster, categories={"town": frame["town"].cat.categories})
    assert_same(model.predict(frame), booster.predict(matrix(frame)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"reg:squarederror"', '"reg:novel"', "objective 'reg:novel' is not supported"),
        ('"name":"gbtree"', '"name":"novel"', "booster 'novel' is not supported"),
        ('"left_children":[1,', '"left_children":[0,', "a child lies outside its tree"),
        ('"left_children":[1,', '"left_children":[2,', "a node has several parents"),
        ('"split_indices":[', '"split_indices":[9', "a split uses an unknown feature"),
        ('"num_feature":"2"', '"num_feature":"99999999"', "the limit is 4,194,304"),
        ('"tree_info"', '"info"', "'tree_info' is missing"),
        ('"learner"', '"nodeid"', "a dump is not enough"),
    ],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, old, new, message):
    text = fit(NUMBERS, -SIGNAL, 1).save_raw("json").decode()
    (tmp_path / "bad.json").write_text(text.replace(old, new))
    with pytest.raises(bg.ModelFileError, match=f"bad.json.*{message}"):
        bg.from_xgboost(tmp_path / "bad.json")


def test_refuses_other_objects():
    with pytest.raises(bg.ParameterError, match="not dict"):
        bg.from_xgboost({})


def test_zero_can_mark_missing(tmp_path):
    estimator = xgb.XGBRegressor(n_estimators=5, missing=0, n_jobs=1).fit(NUMBERS.fillna(0), SIGNAL)
    estimator.save_model(tmp_path / "model.json")
    expected = estimator.predict(NUMBERS.fillna(0))
    for model in (bg.from_xgboost(estimator), bg.from_xgboost(tmp_path / "model.json", missing=0)):
        assert_same(model.predict(NUMBERS.fillna(0)), expected)
        assert_same(model.predict(sparse.csr_array(NUMBERS.fillna(0).to_numpy())), expected)
    with pytest.raises(bg.ParameterError, match="Give a number"):
        bg.from_xgboost(estimator, missing="?")
