"""Real models of other libraries, saved by MLflow's own flavours."""

import lightgbm
import mlflow.lightgbm
import mlflow.sklearn
import mlflow.xgboost
import numpy as np
import pandas as pd
import pytest
import xgboost
from mlflow.models import infer_signature
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.svm import LinearSVC

import boostgate as bg

LOG_LOSS = {"target": "y", "criteria": {"logloss": {"worse_by": 0}}}


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.normal(size=400), "b": random.integers(0, 9, 400)})
    frame["colour"] = pd.Categorical(random.choice(["red", "green", "blue"], 400), ["red", "green", "blue"])
    frame["shop"] = pd.Categorical(random.choice([10, 20, 30], 400))
    frame["y"] = frame["a"] + 2 * (frame["colour"] == "green") - (frame["shop"] == 20)
    return frame


def register(registry, model, flavour, **options):
    name = registry.new_name()
    if flavour is not bg.mlflow and flavour is not mlflow.xgboost:
        options["serialization_format"] = "cloudpickle"
    registry.add(name, model, flavour, **options)
    return name


def gate(candidate, baseline, rows, **options):
    rows.to_parquet("rows.parquet")
    return bg.replay.run(candidate, 1, "rows.parquet", 1, baseline_model_name=baseline, **options)


def test_classifiers_give_probabilities_where_they_can(registry, frame):
    X, y = frame[["a", "b"]], np.where(frame["y"] > 0.5, "yes", "no")
    rows = X.assign(y=y)
    linear, trees = (
        LogisticRegression().fit(X, y),
        lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(X, y),
    )
    baseline = register(registry, linear, mlflow.sklearn, pip_requirements=["scikit-learn==1.2.0"])
    result = gate(register(registry, trees, mlflow.lightgbm), baseline, rows, config=LOG_LOSS)
    assert result.metrics["logloss"] == pytest.approx(log_loss(y, trees.predict_proba(X)))
    assert "scikit-learn==1.2.0 (found" in " ".join(result.warnings)
    assert result.baseline_metrics["logloss"] == pytest.approx(log_loss(y, linear.predict_proba(X)))
    with pytest.raises(bg.ParameterError, match=r"logloss.*probabilit"):
        gate(register(registry, LinearSVC().fit(X, y), mlflow.sklearn), baseline, rows, config=LOG_LOSS)


def test_categories_reach_lightgbm_and_xgboost_by_value_in_any_batch(registry, frame):
    X, y = frame.drop(columns="y"), frame["y"]
    light = lightgbm.train({"verbose": -1, "min_data_per_group": 5}, lightgbm.Dataset(X, y), 10)
    extreme = xgboost.XGBRegressor(n_estimators=10, enable_categorical=True).fit(X, y)
    signature = infer_signature(X.astype({"colour": str, "shop": int}))
    candidate = register(registry, light, mlflow.lightgbm, signature=signature)
    baseline = register(registry, extreme, mlflow.xgboost)
    rows = frame.astype({"colour": str, "shop": int}).sort_values("colour")[frame.columns[::-1]]
    result = gate(candidate, baseline, rows, target="y", batch_size=100)
    assert result.metrics["rmse"] == pytest.approx(root_mean_squared_error(y, light.predict(X)))
    assert result.baseline_metrics["rmse"] == pytest.approx(
        root_mean_squared_error(y, extreme.predict(X)), rel=1e-5
    )


def test_ours_against_lightgbm_whose_columns_stand_in_another_order(registry, frame):
    X, y = frame.drop(columns="y"), frame["y"]
    ours = bg.train(bg.Dataset(frame, "y"), objective="squared", n_rounds=100)
    light = lightgbm.LGBMRegressor(n_estimators=3, verbose=-1).fit(X, y)
    rows = frame[frame.columns[::-1]].assign(unused=1)
    result = gate(register(registry, ours, bg.mlflow), register(registry, light, mlflow.lightgbm), rows)
    assert result.metrics["rmse"] == pytest.approx(root_mean_squared_error(y, ours.predict(X).values))
    assert result.baseline_metrics["rmse"] == pytest.approx(root_mean_squared_error(y, light.predict(X)))
    assert [check.verdict for check in result.checks] == ["PASS"]
    assert "was trained on" in result.reasons[0]


def test_models_fitted_on_arrays_take_the_listed_features_in_order(registry, frame):
    X, y = frame[["b", "a"]].to_numpy(), frame["y"]
    linear, trees = LinearRegression().fit(X, y), xgboost.train({}, xgboost.DMatrix(X, y), 3)
    candidate = register(registry, linear, mlflow.sklearn, signature=infer_signature(X))
    baseline = register(registry, trees, mlflow.xgboost, signature=infer_signature(X))
    result = gate(candidate, baseline, frame, config={"target": "y", "features": ["b", "a"]})
    assert result.metrics["rmse"] == pytest.approx(root_mean_squared_error(y, linear.predict(X)))
    assert result.baseline_metrics["rmse"] == pytest.approx(
        root_mean_squared_error(y, trees.inplace_predict(X))
    )


def test_a_csv_file_is_read_by_our_models_own_schema(registry):
    frame = pd.DataFrame({"code": ["1.5", "1.50", "x"] * 40, "n": [10, 20] * 60, "y": [0.5, 5.5, 2.5] * 40})
    ours = bg.train(bg.Dataset(frame, "y", categorical=["code", "n"]), objective="squared", n_rounds=50)
    rows = frame[frame["code"] != "x"]
    rows.to_csv("rows.csv", index=False)
    name = register(registry, ours, bg.mlflow)
    result = bg.replay.run(name, 1, "rows.csv", no_baseline=True, config={"criteria": {"rmse": {"max": 9}}})
    assert result.metrics["rmse"] == pytest.approx(
        root_mean_squared_error(rows["y"], ours.predict(rows).values)
    )
