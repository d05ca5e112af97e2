import dataclasses
import json
import pickle

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost as xgb
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import boostgate as bg
from boostgate.sklearn import BoostgateClassifier
from boostgate.tree.arrays import CATEGORICAL, MISSING_LEFT
from tests.model.samples import Doubled, awkward_rows, mixed_frame, random_model

X, SIGNAL = mixed_frame()
CLASSES, TWO = np.digitize(SIGNAL, [0, 1, 2]), np.column_stack([SIGNAL, -(SIGNAL**2)])
NEW = X.astype({"colour": object, "shop": float})
NEW.loc[:9, ["colour", "shop"]] = ["unseen", 1.0]
NEW.loc[5:19, "shop"] = np.nan
NEW.loc[20:22, "size"] = [np.inf, -np.inf, 0]
NEW.loc[23:29, "count"] = np.nan
NEW = NEW.astype({"colour": "category", "shop": "category"})


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("lightgbm") / "model.txt"

    def export(model, **options):
        bg.to_lightgbm(model, path, **options)
        return lgb.Booster(model_file=path)

    return export


def assert_same(ours, booster, rows, atol=1e-12, **options):
    theirs = booster.predict(rows, num_threads=1, **options)
    np.testing.assert_allclose(np.asarray(ours).reshape(theirs.shape), theirs, rtol=1e-12, atol=atol)


@pytest.mark.parametrize(
    ("objective", "y"),
    [
        ("squared", SIGNAL),
        ("squared", TWO),
        ("absolute", SIGNAL),
        ("logistic", SIGNAL > 1),
        ("logistic", TWO > -1),
        ("hinge", SIGNAL > 1),
        ("softmax", CLASSES),
        ("poisson", CLASSES),
        ("cox", np.column_stack([np.exp(SIGNAL), CLASSES > 0])),
        ("aft", np.column_stack([np.exp(SIGNAL), CLASSES > 0])),
        ("gamma", np.exp(SIGNAL)),
        (bg.objectives.Tweedie(1.2), np.exp(SIGNAL)),
        (bg.objectives.Quantile(0.8), SIGNAL),
        (bg.objectives.Quantile([0.1, 0.9], sort=False), SIGNAL),
    ],
)
def test_lightgbm_predicts_and_explains_as_we_do(exported, objective, y):
    model = bg.train(bg.Dataset(X, y), objective, booster=bg.GBTree(min_samples_leaf=5), n_rounds=12)
    booster = exported(model)
    assert_same(model.predict(NEW), booster, NEW)
    assert_same(model.shap_values(NEW[:40]), booster, NEW[:40], pred_contrib=True)
    np.testing.assert_allclose(bg.from_lightgbm(booster).predict(NEW), model.predict(NEW), 1e-12, 1e-12)


@given(st.integers(0, 10**6), st.integers(0, 12), st.integers(0, 3))
def test_every_kind_of_node(exported, seed, n_splits, n_rounds):
    model = random_model(seed, n_splits=n_splits, n_outputs=2).first_rounds(n_rounds)
    flags = model.core.ensemble.flags
    forest = dataclasses.replace(model.core.ensemble, flags=np.where(flags & CATEGORICAL, CATEGORICAL, flags))
    model, rows = bg.Model(model.core.replace(ensemble=forest)), awkward_rows(seed, 100, 4)
    rows[rows == 1e-40] = 0  # as LightGBM reads it
    assert_same(model.predict(rows), exported(model), rows)


def test_the_loss_keeps_its_settings(exported):
    for objective in (bg.objectives.Tweedie(1.2), bg.objectives.Quantile(0.8)):
        model = bg.train(bg.Dataset(X, np.exp(SIGNAL)), objective, n_rounds=1)
        assert bg.from_lightgbm(exported(model)).objective == model.objective


def test_integer_categories_come_in_an_array_as_they_are(exported):
    rows = np.column_stack([X["colour"].cat.codes.replace(-1, np.nan) * 17, X["size"]])
    new = np.vstack([rows, [[1, 0], [-3, 0], [900, 0]]])
    model = bg.train(bg.Dataset(rows, SIGNAL, categorical=[0]), n_rounds=20)
    flags = model.core.ensemble.flags
    assert {CATEGORICAL, CATEGORICAL | MISSING_LEFT} <= set(flags.tolist())
    assert_same(model.predict(new), exported(model), new)
    assert_same(model.predict(new), exported(model), sparse.csr_matrix(new))


def test_categories_that_it_would_not_find_are_refused(exported):
    with pytest.raises(bg.ParameterError, match="'f0' can't be"):
        exported(bg.train(bg.Dataset(CLASSES[:, None] - 1, SIGNAL, categorical=[0]), n_rounds=1))
    for bands in (pd.cut(SIGNAL, 4), pd.Categorical(pd.to_datetime(CLASSES, unit="D"))):
        with pytest.raises(bg.ParameterError, match=r"'band'.*astype\(str\)"):
            exported(pickle.loads(pickle.dumps(bg.train(bg.Dataset({"band": bands}, SIGNAL), n_rounds=1))))
    rows = pd.DataFrame({"band": pd.cut(SIGNAL, 4).astype(str)})
    model = bg.train(bg.Dataset(rows, SIGNAL), n_rounds=3)
    assert_same(model.predict(rows), exported(model), rows.astype("category"))


def test_dates_are_to_be_given_as_seconds(exported):
    days = pd.DataFrame({"day": pd.to_datetime(CLASSES, unit="D")})
    model = bg.train(bg.Dataset(days, SIGNAL), n_rounds=3)
    with pytest.warns(UserWarning, match="'day' as seconds"):
        assert_same(model.predict(days), exported(model), CLASSES[:, None] * 86_400.0)


def test_the_shap_package_takes_it_whatever_the_names(exported):
    names = {"size": 'a "b": [c]', "count": "a__b____c_", "colour": "größe\n="}
    frame = X.rename(columns=names)
    estimator = BoostgateClassifier(n_estimators=8).fit(frame, SIGNAL > 1)
    booster = exported(estimator)
    explanation, expected = shap.TreeExplainer(booster)(frame), estimator.model_.shap_values(frame)[:, 0]
    np.testing.assert_allclose(explanation.values, expected[:, :-1], atol=1e-12)
    np.testing.assert_allclose(explanation.base_values, expected[:, -1])
    assert len(set(json.loads(json.dumps(booster.dump_model()))["feature_names"])) == 4


def test_imported_models_go_on_to_lightgbm(exported):
    options = {"n_estimators": 3, "num_parallel_tree": 2, "subsample": 0.7, "enable_categorical": True}
    model = bg.from_xgboost(xgb.XGBClassifier(**options, n_jobs=1).fit(X, CLASSES))
    assert_same(model.predict(NEW), exported(model), NEW)
    assert_same(model.shap_values(NEW), exported(model), NEW, atol=1e-6, pred_contrib=True)
    graded = X.assign(grade=pd.Categorical(10 * CLASSES[::-1] + 10 * (SIGNAL > 1), ordered=True))
    theirs = lgb.train({"verbose": -1, "reg_sqrt": True}, lgb.Dataset(graded, SIGNAL), 5)
    assert_same(theirs.predict(graded), exported(bg.from_lightgbm(theirs)), graded)


@pytest.mark.parametrize("objective", [Doubled(), bg.objectives.Quantile([0.4, 0.5], sort=True)])
def test_a_link_that_it_lacks_is_refused_and_the_margins_go(exported, objective):
    model = bg.train(bg.Dataset(X, SIGNAL), objective, n_rounds=2)
    with pytest.raises(bg.ParameterError, match="raw=True"):
        exported(model)
    assert_same(model.predict_raw(X), exported(model, raw=True), X)


def test_an_offset_must_be_settled(exported):
    model = bg.train(bg.Dataset(X, CLASSES, offset=SIGNAL / 9), "poisson", n_rounds=2)
    with pytest.raises(bg.ParameterError, match="offset=0"):
        exported(model)
    assert_same(model.predict(X, offset=-0.5), exported(model, offset=-0.5), X)


def test_codes_whose_missing_values_go_left_need_their_categories(exported):
    codes = np.where(SIGNAL > 2, np.nan, CLASSES)[:, None]
    theirs = xgb.train({}, xgb.DMatrix(codes, SIGNAL, feature_types=["c"], enable_categorical=True), 3)
    with pytest.raises(bg.ParameterError, match="categories="):
        exported(bg.from_xgboost(theirs))
    model = bg.from_xgboost(theirs, categories={0: range(4)})
    assert_same(bg.from_xgboost(theirs).predict(codes), exported(model), codes)


def test_a_linear_model_is_refused_and_nothing_is_written(tmp_path):
    with pytest.raises(bg.ParameterError, match="onnx"):
        bg.to_lightgbm(bg.train(bg.Dataset(X, SIGNAL), booster=bg.GBLinear(), n_rounds=1), tmp_path / "m.txt")
    assert not list(tmp_path.iterdir())
