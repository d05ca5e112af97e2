"""An imported model reads its input as its library does."""

import json
import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse

import boostgate as bg
from boostgate.importers import UnknownCategories
from boostgate.sklearn import BoostgateRegressor

rng = np.random.default_rng(0)
CODES = rng.integers(0, 3, 300)
Y = np.array([5.0, -2, 1])[CODES] + rng.normal(0, 0.1, 300)
LIGHTGBM = {"n_estimators": 5, "verbose": -1, "n_jobs": 1, "min_data_per_group": 5}


def test_lightgbm_rounds_an_array_of_integers_and_nothing_else():
    days = 20240101 + np.arange(900)[:, None] % 30
    theirs = lightgbm.LGBMRegressor(**LIGHTGBM).fit(days, days[:, 0] % 7).booster_
    model = pickle.loads(pickle.dumps(bg.from_lightgbm(theirs)))
    assert not np.allclose(theirs.predict(days), theirs.predict(days * 1.0))
    for rows in (days, days.tolist(), days * 1.0, pd.DataFrame(days)):
        np.testing.assert_allclose(model.predict(rows).values, theirs.predict(rows))
    np.testing.assert_allclose([model.predict_row(row)[0] for row in days[:30]], theirs.predict(days[:30]))


@pytest.mark.parametrize("booster", ["gbtree", "gblinear"])
@pytest.mark.parametrize("marker", [-999, -999.9, 0.5, np.inf])
def test_xgboosts_marker_for_missing_goes_with_the_model(marker, booster, tmp_path):
    X = rng.normal(size=(300, 2))
    X[CODES == 1, 0] = marker
    theirs = xgboost.XGBRegressor(n_estimators=5, missing=marker, booster=booster, n_jobs=1).fit(X, Y)
    bg.from_xgboost(theirs).save(tmp_path / "model")
    model, expected, before = bg.load(tmp_path / "model"), theirs.predict(X), X.copy()
    for rows in (X, X.astype(np.float32), sparse.csr_array(X), bg.Dataset(X)):
        np.testing.assert_allclose(model.predict(rows).values, expected, atol=1e-5)
    np.testing.assert_allclose([model.predict_row(row)[0] for row in X[:20]], expected[:20], atol=1e-5)
    np.testing.assert_array_equal(X, before)
    longer = bg.train(bg.Dataset(X, Y), init_model=model, n_rounds=2, n_threads=1)
    assert longer.predict(X) == longer.predict(np.where(marker == X, np.nan, X))


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_an_array_holds_the_codes_of_text_categories(library):
    frame = pd.DataFrame({"plan": pd.Categorical.from_codes(CODES, ["plus", "basic", "family"])})
    if library == "lightgbm":
        theirs = lightgbm.LGBMRegressor(**LIGHTGBM).fit(frame, Y)
    else:
        theirs = xgboost.XGBRegressor(n_estimators=5, enable_categorical=True, n_jobs=1).fit(frame, Y)
    model = getattr(bg, f"from_{library}")(theirs)
    np.testing.assert_allclose(model.predict(CODES[:, None]).values, theirs.predict(frame), atol=1e-5)
    assert model.predict_row(CODES[:1]) == model.predict_row({"plan": frame.plan[0]})


def test_an_array_is_refused_where_it_may_hold_codes_or_values():
    frame = pd.DataFrame({"seats": pd.Categorical.from_codes(CODES, [1, 2, 4])})
    model = bg.from_lightgbm(lightgbm.LGBMRegressor(**LIGHTGBM).fit(frame, Y))
    with pytest.raises(bg.DataError, match=r"'seats'.*Give a frame"):
        model.predict(CODES[:, None])


def test_categories_are_refused_by_a_model_that_knows_only_codes(tmp_path):
    frame = pd.DataFrame({"seats": pd.Categorical.from_codes(CODES, [1, 2, 4])})
    theirs = xgboost.XGBRegressor(n_estimators=5, enable_categorical=True, n_jobs=1).fit(frame, Y)
    document = json.loads(theirs.get_booster().save_raw("json"))
    del document["learner"]["gradient_booster"]["model"]["cats"]  # as before XGBoost 3.1
    (tmp_path / "old.json").write_text(json.dumps(document))
    with pytest.warns(UnknownCategories, match="'seats'"):
        model = bg.from_xgboost(tmp_path / "old.json")
    np.testing.assert_allclose(model.predict({"seats": CODES}).values, theirs.predict(frame), atol=1e-5)
    with pytest.raises(bg.DataError, match="records only their codes"):
        model.predict(frame)


def test_an_offset_takes_the_place_of_xgboosts_intercept():
    X, offset = rng.normal(size=(300, 2)), rng.normal(size=300)
    claims = rng.poisson(np.exp(1 + offset))
    theirs = xgboost.XGBRegressor(objective="count:poisson", n_estimators=4, n_jobs=1)
    model = bg.from_xgboost(theirs.fit(X, claims, base_margin=offset))
    assert model.base_margin > 1
    np.testing.assert_allclose(model.predict(X).values, theirs.predict(X), 1e-5)
    np.testing.assert_allclose(model.predict(X, offset).values, theirs.predict(X, base_margin=offset), 1e-5)
    ours = BoostgateRegressor(n_estimators=1, learning_rate=1e-30).fit(X, claims, init_model=model)
    for keywords in ({"iteration_range": (2, 4)}, {"iteration_range": (2, 4), "base_margin": offset}):
        np.testing.assert_allclose(ours.predict(X, **keywords), theirs.predict(X, **keywords), 1e-5)
