"""What `booster_.save_model` and `get_booster().save_model` write."""

import numpy as np
import pandas as pd
import pytest
import xgboost

import boostgate as bg
from boostgate.sklearn import BoostgateClassifier, BoostgateRanker, BoostgateRegressor
from tests.model.samples import mixed_frame

X, SIGNAL = mixed_frame()
CLASSES = np.digitize(SIGNAL, [0, 1, 2])
SMALL = {"n_estimators": 6, "n_jobs": 1, "min_samples_leaf": 5, "derived_features": False}


def loaded(estimator, path):
    estimator.get_booster().save_model(path)
    return xgboost.Booster({"nthread": 1}, model_file=path)


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
@pytest.mark.parametrize(
    ("kind", "objective", "y"),
    [
        (BoostgateRegressor, None, SIGNAL),
        (BoostgateRegressor, None, np.column_stack([SIGNAL, SIGNAL**2])),
        (BoostgateRegressor, "poisson", CLASSES),
        (BoostgateRegressor, "gamma", np.exp(SIGNAL)),
        (BoostgateRegressor, "tweedie", np.exp(SIGNAL)),
        (BoostgateClassifier, None, SIGNAL > 1),
        (BoostgateClassifier, None, CLASSES),
        (BoostgateRanker, None, CLASSES),
    ],
)
def test_xgboost_predicts_and_explains_as_we_do(kind, objective, y, name, tmp_path):
    queries = {"group": [20] * 20} if kind is BoostgateRanker else {}
    estimator = kind(objective=objective, **SMALL).fit(X, y, **queries)
    booster, expected = loaded(estimator, tmp_path / name), estimator.model_.predict(X).values
    # Categories go by value, whatever their order.
    rows = X.assign(colour=X.colour.cat.reorder_categories(X.colour.cat.categories[::-1]))
    rows = xgboost.DMatrix(rows, enable_categorical=True, nthread=1)
    np.testing.assert_allclose(booster.predict(rows), expected, 1e-5, 1e-5)
    shares = estimator.model_.shap_values(X)
    np.testing.assert_allclose(
        booster.predict(rows, pred_contribs=True).reshape(shares.shape), shares, atol=1e-4
    )
    np.testing.assert_allclose(
        kind().load_model(tmp_path / name).model_.predict(X).values, expected, 1e-5, 1e-5
    )


def test_codes_in_an_array_and_a_base_margin(tmp_path):
    rows = np.column_stack([X.colour.cat.codes.replace(-1, np.nan) * 17, X["size"]])
    estimator = BoostgateRegressor(categorical_features=[0], **SMALL).fit(
        rows, SIGNAL, base_margin=CLASSES / 9
    )
    rows[:3, 0] = [1, 900, np.nan]
    found = loaded(estimator, tmp_path / "m.json").inplace_predict(rows, base_margin=CLASSES / 9)
    np.testing.assert_allclose(found, estimator.predict(rows, base_margin=CLASSES / 9), atol=1e-5)


@pytest.mark.parametrize("view", [lambda fitted: fitted.booster_, lambda fitted: fitted.get_booster()])
def test_a_model_that_the_peer_could_not_read_leaves_the_file_alone(view, tmp_path):
    rows = pd.DataFrame({"at": pd.date_range("2024", periods=1000, freq="71min")})
    fitted = BoostgateRegressor(n_estimators=5, n_jobs=1).fit(rows, 8.0 * (rows["at"].dt.hour > 17))
    (tmp_path / "model").write_text("in production")
    with pytest.raises(bg.ParameterError, match=r"'at'.*estimator's own save_model"):
        view(fitted).save_model(tmp_path / "model")
    assert (tmp_path / "model").read_text() == "in production"


def test_numbers_that_float32_merges_are_refused(tmp_path):
    fitted = BoostgateRegressor(**SMALL).fit(10**9 + CLASSES[:, None], SIGNAL)
    with pytest.raises(bg.ParameterError, match="too coarse for 'f0'"):
        fitted.get_booster().save_model(tmp_path / "model.json")
