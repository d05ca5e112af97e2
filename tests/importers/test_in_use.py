"""Imported models on real data, and as the start of further training."""

import json

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy import sparse

import boostgate as bg
from boostgate.importers import open_model
from tests.model.samples import mixed_frame

OBJECTIVES = {
    "binary": ("binary:logistic", "binary"),
    "regression": ("reg:squarederror", "regression"),
    "multiclass": ("multi:softprob", "multiclass"),
    "count": ("count:poisson", "poisson"),
    "positive": ("reg:tweedie", "tweedie"),
}
LIGHTGBM = {"verbose": -1, "num_threads": 1}


@pytest.mark.parametrize(
    "name", ["adult", "flight_delays", "diamonds", "wine_quality", "mtpl_belgium", "car_claim_cost"]
)
def test_real_data(real_data, tmp_path, name):
    task = next(e["task"] for e in json.loads((real_data / "manifest.json").read_text()) if e["name"] == name)
    X = pd.read_parquet(real_data / f"{name}.parquet").sample(4000, random_state=0)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), "category"))
    y, classes = X.pop("target"), {}
    if task == "multiclass":
        y, labels = pd.factorize(y)
        classes = {"num_class": len(labels)}
    data = xgb.DMatrix(X, y, enable_categorical=True)
    first = xgb.train({"objective": OBJECTIVES[task][0], "nthread": 1} | classes, data.slice(range(3000)), 10)
    first.save_model(tmp_path / "first.ubj")
    second = lgb.train(
        {"objective": OBJECTIVES[task][1]} | LIGHTGBM | classes, lgb.Dataset(X[:3000], y[:3000]), 10
    )
    second.save_model(tmp_path / "second.txt")
    np.testing.assert_allclose(open_model(tmp_path / "first.ubj").predict(X), first.predict(data), 1e-5, 1e-5)
    np.testing.assert_allclose(open_model(tmp_path / "second.txt").predict(X), second.predict(X), 1e-10)


X, SIGNAL = mixed_frame()
NUMBERS = X[["size", "count"]]
SPARSE = sparse.csr_matrix(NUMBERS.fillna(0).to_numpy())


def from_xgboost(data, **parameters):
    matrix = xgb.DMatrix(data, SIGNAL, enable_categorical=True)
    return bg.from_xgboost(xgb.train({"nthread": 1, "eta": 0.1} | parameters, matrix, 3))


def from_lightgbm(data, **parameters):
    return bg.from_lightgbm(lgb.train(LIGHTGBM | parameters, lgb.Dataset(data, SIGNAL), 3))


@pytest.mark.parametrize(
    ("source", "data", "parameters"),
    [
        (from_xgboost, X, {}),
        (from_xgboost, SPARSE, {}),
        (from_xgboost, NUMBERS, {"booster": "gblinear"}),
        (from_lightgbm, X, {}),
        (from_lightgbm, X, {"objective": "huber"}),
    ],
    ids=["xgboost", "sparse", "gblinear", "lightgbm", "huber"],
)
@pytest.mark.filterwarnings("ignore:The eval set")
def test_training_goes_on_from_the_sources_margins(source, data, parameters):
    start, rows, evaluator = source(data, **parameters), bg.Dataset(data, SIGNAL), bg.Evaluator("rmse")
    model = bg.train(rows, "squared", init_model=start, n_rounds=10, eval_sets=[rows], evaluator=evaluator)
    before, after = (np.sqrt(np.mean((m.predict(data).values - SIGNAL) ** 2)) for m in (start, model))
    assert model.n_rounds > 3
    assert after == pytest.approx(evaluator.best_value, rel=1e-9)
    assert after < before


def test_an_objective_that_we_lack_must_be_replaced_by_name():
    with pytest.raises(bg.ParameterError, match=r"'huber'.*objective="):
        bg.train(bg.Dataset(X, SIGNAL), init_model=from_lightgbm(X, objective="huber"), n_rounds=1)


WAVY = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 2)), columns=["a b", "c"])
WAVY_Y = WAVY["a b"] + np.sin(4 * WAVY["a b"]) + WAVY["a b"] * WAVY["c"] / 9 - WAVY["c"]
CONSTRAINED = {"n_estimators": 15, "n_jobs": 1, "monotone_constraints": (1, 0)}


def is_rising(model):
    line = np.column_stack([np.linspace(-3, 3, 200), np.zeros(200)])
    return np.diff(model.predict(line).values).min() >= -1e-12


@pytest.mark.parametrize("booster", [None, bg.GBTree(learning_rate=0.3)])
@pytest.mark.parametrize("peer", ["lightgbm", "xgboost", "xgboost's booster"])
def test_constraints_hold_in_further_training(tmp_path, peer, booster):
    if peer == "lightgbm":
        theirs = lgb.LGBMRegressor(**CONSTRAINED, interaction_constraints=[[0], [1]], verbose=-1)
        start = bg.from_lightgbm(theirs.fit(WAVY, WAVY_Y))
    else:
        theirs = xgb.XGBRegressor(**CONSTRAINED, interaction_constraints=[["a b"], ["c"]]).fit(WAVY, WAVY_Y)
        start = bg.from_xgboost(theirs if peer == "xgboost" else theirs.get_booster())
    start.save(tmp_path / "start.bgm")
    model = bg.train(
        bg.Dataset(WAVY, WAVY_Y), booster=booster, init_model=bg.load(tmp_path / "start.bgm"), n_rounds=30
    )
    assert is_rising(model)
    assert model.trees_frame().groupby("tree")["feature"].nunique().max() == 1


@pytest.mark.filterwarnings("error")
def test_an_ordered_category_stays_monotone():
    grades = pd.cut(WAVY["a b"], 12, labels=list("lkjihgfedcba"))
    rows = WAVY.assign(**{"a b": grades})
    start = bg.from_lightgbm(lgb.LGBMRegressor(**CONSTRAINED, verbose=-1).fit(rows, WAVY_Y))
    longer = bg.train(bg.Dataset(rows, -WAVY_Y), init_model=start, n_rounds=30)
    steps = np.diff(longer.predict({"a b": list(grades.cat.categories), "c": np.zeros(12)}).values)
    assert -1e-12 <= steps.min() < steps.max()


def test_a_constraint_that_the_file_lost_is_kept(tmp_path):
    xgb.XGBRegressor(**CONSTRAINED).fit(WAVY, WAVY_Y).save_model(tmp_path / "model.json")
    data, start = bg.Dataset(WAVY, WAVY_Y), bg.from_xgboost(tmp_path / "model.json")
    with pytest.warns(UserWarning, match=r"GBTree\(monotone=\{'a b': 1\}\)"):
        assert is_rising(bg.train(data, init_model=start, n_rounds=30))
    assert not is_rising(bg.train(data, booster=bg.GBTree(monotone={}), init_model=start, n_rounds=30))
    free = bg.from_xgboost(xgb.XGBRegressor(n_estimators=15, n_jobs=1).fit(WAVY, WAVY_Y))
    assert free.booster is None
    bg.train(data, init_model=free, n_rounds=1)
