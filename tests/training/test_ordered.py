"""An ordered category can be monotone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import boostgate as bg

BANDS = [f"band {at}" for at in range(40, 0, -1)]


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    codes, x = rng.integers(-1, 40, 3000), rng.normal(size=3000)
    band = pd.Categorical.from_codes(codes, BANDS, ordered=True)
    y = codes / 10 + np.sin(codes) + x + rng.normal(size=3000)
    return pd.DataFrame({"band": band, "x": x, "kind": rng.choice(["a", "b"], 3000), "y": y})


def fit(data, **options):
    booster = bg.GBTree(monotone={"band": 1}, learning_rate=0.3, derived_features=False)
    return bg.train(data, booster=booster, n_rounds=8, **options)


def test_it_predicts_as_its_ranks_would(frame, tmp_path):
    ranks = frame.assign(band=frame.band.cat.codes.replace(-1, np.nan))
    frame.to_parquet(tmp_path / "rows.parquet")
    expected = fit(bg.Dataset(ranks, "y")).predict(ranks)
    for data in (bg.Dataset(frame, "y"), bg.Dataset.from_file(tmp_path / "rows.parquet", "y", stream=True)):
        fit(data).save(tmp_path / "m.bgm")
        assert_array_equal(bg.load(tmp_path / "m.bgm").predict(frame.astype({"band": object})), expected)


def test_it_stays_monotone_through_a_warm_start(frame):
    data, grid = bg.Dataset(frame, "y"), {"band": BANDS, "x": [0.0] * 40, "kind": ["a"] * 40}
    start = bg.train(data, booster=bg.GBTree(monotone={"band": 1}), n_rounds=30)
    steps = np.diff(bg.train(data, init_model=start, n_rounds=30).predict(grid).values)
    assert steps.min() >= 0 < steps.max()


def test_a_category_without_an_order_is_refused(frame):
    with pytest.raises(bg.ParameterError, match="have no order"):
        fit(bg.Dataset(frame.astype({"band": object}), "y"))
