import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.inspection import partial_dependence

import boostgate as bg
from boostgate.model import dependence
from boostgate.sklearn import BoostgateRegressor
from tests.model.samples import mixed_frame, random_model

X, SIGNAL = mixed_frame()
X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.round(SIGNAL), "D")


@pytest.mark.parametrize("booster", [bg.GBTree(), bg.GBLinear()])
@pytest.mark.parametrize("feature", list(X))
def test_is_the_mean_prediction_with_the_column_replaced(feature, booster, monkeypatch):
    monkeypatch.setattr(dependence, "_BLOCK_CELLS", 700)
    labels = np.array(["low", "middle", "high"])[np.digitize(SIGNAL, [0, 2])]
    model = bg.train(bg.Dataset(X, labels), booster=booster, n_rounds=5)
    frame = model.partial_dependence(X, feature, grid=6)
    assert list(frame) == [feature, "prediction_high", "prediction_low", "prediction_middle"]
    assert frame[feature].notna().sum() >= 5
    assert frame[feature].dropna().isin(X[feature]).all()
    assert frame[feature].isna().sum() == X[feature].isna().any()
    for value, *means in frame.itertuples(index=False):
        np.testing.assert_allclose(means, model.predict(X.assign(**{feature: value})).output.mean(axis=0))


def test_agrees_with_scikit_learn_under_weights():
    rows, weights = X[["size", "count"]].fillna(0).to_numpy(), np.exp(SIGNAL / 4)
    estimator = BoostgateRegressor(n_estimators=10).fit(rows, SIGNAL)
    theirs = partial_dependence(estimator, rows, [0], sample_weight=weights, grid_resolution=7)
    ours = estimator.model_.partial_dependence(
        bg.Dataset(rows, weight=weights), 0, grid=theirs.grid_values[0]
    )
    np.testing.assert_allclose(ours["prediction"], theirs.average[0])


@pytest.mark.parametrize("feature", [0, 2, 3])
def test_sparse_rows_offsets_and_margins(feature):
    model, offsets = random_model(0, n_splits=20), np.linspace(0, 2, 50)
    rows = np.random.default_rng(0).choice([0, 0, 0, 1, -1, 2, np.nan], (50, 4))
    frame = model.partial_dependence(sparse.csr_array(rows), feature, offset=offsets, raw=True)
    np.testing.assert_allclose(frame["margin"], model.partial_dependence(rows, feature)["prediction"] + 1)


@pytest.mark.parametrize(
    ("rows", "feature", "grid", "message"),
    [
        (X, "color", 5, "colour"),
        (X, "colour", ["red", "pink"], "'pink'.*never had"),
        (X, "size", "fine", "number of values"),
        (X[:0], "size", 5, "has none"),
    ],
)
def test_refusals(rows, feature, grid, message):
    with pytest.raises(bg.BoostgateError, match=message):
        bg.train(bg.Dataset(X, SIGNAL), n_rounds=30).partial_dependence(rows, feature, grid=grid)
