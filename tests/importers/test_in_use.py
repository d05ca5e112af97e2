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
