"""Local clocks, holidays and trends, on synthetic series whose truth is known."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import boostgate as bg
import boostgate.onnx
from boostgate.model import storage

DAYS = pd.date_range("2016-01-01", "2020-12-31")
STEPS = np.arange(len(DAYS))
PAST = DAYS.year < 2020
QUICK = bg.GBTree(learning_rate=0.3)


def noise(seed=0):
    return np.random.default_rng(seed).normal(size=len(DAYS))


def fit(y, objective=None, n_rounds=40, booster=QUICK, **columns):
    frame = pd.DataFrame({"day": DAYS, **columns})
    data = bg.Dataset(frame[PAST], y[PAST])
    return bg.train(data, objective, booster=booster, n_rounds=n_rounds, n_threads=1), frame[~PAST]


def rmse(predicted, truth):
    return np.sqrt(np.mean((np.asarray(predicted) - truth) ** 2))


def dates_of(model):
    tables = [part for part in model.core.derived if part.kind == "holidays"]
    return {(key // 31, key % 31 + 1) for table in tables for key in table.keys.tolist()}


@pytest.fixture(scope="module")
def shop():
    """Hourly sales in Berlin, with opening hours, a closure on 1 May and growth; and the truth, later."""
    rng = np.random.default_rng(0)
    seconds = rng.integers(1_451_606_400, 1_609_459_200, 12_000)
    at = pd.Series(pd.to_datetime(seconds, unit="s", utc=True)).dt.tz_convert("Europe/Berlin")
    truth = 6.0 * (at.dt.hour == 8) - 5 * ((at.dt.month == 5) & (at.dt.day == 1)) + (seconds - 1.45e9) / 1e7
    frame, past = pd.DataFrame({"at": at, "x": rng.normal(size=len(at))}), at.dt.year < 2020
    truth += frame["x"]
    data = bg.Dataset(frame[past], (truth + 0.5 * rng.normal(size=len(at)))[past])
    model = bg.train(data, booster=QUICK, n_rounds=40, n_threads=1)
    return (
        pickle.loads(pickle.dumps(model)),
        frame[~past].reset_index(drop=True),
        truth[~past].to_numpy(),
        data,
    )


def test_hours_holidays_and_growth_hold_in_a_later_year(shop):
    model, later, truth, _ = shop
    assert dates_of(model) == {(5, 1)}
    assert rmse(model.predict(later), truth) < 0.5


def test_every_way_to_predict_agrees(shop):
    model, later, _, _ = shop
    around_changes = ["2020-03-29 00:59:59", "2020-03-29 01:00", "2020-10-25 01:00", "2020-04-30 22:00"]
    times = pd.to_datetime([*around_changes, "1890-07-01", "2150-07-01", None], utc=True, format="ISO8601")
    rows = pd.concat([later[:20], pd.DataFrame({"at": times.tz_convert("Europe/Berlin"), "x": 0.0})])
    expected = model.predict(rows).values
    np.testing.assert_array_equal([model.predict_row(row)[0] for row in rows.to_dict("records")], expected)
    session = onnxruntime.InferenceSession(boostgate.onnx.export(model, dtype="float64").SerializeToString())
    (output,) = session.run(None, {"X": np.ascontiguousarray(model.core.encode(rows).values)})
    np.testing.assert_allclose(output[:, 0], expected, atol=1e-10)


def test_the_trend_is_its_columns_share(shop):
    model, later, _, _ = shop
    rows, margins = later[:8], model.predict_raw(later[:8]).output
    shap = model.shap_values(rows)
    np.testing.assert_allclose(shap.sum(axis=2), margins, atol=1e-9)
    np.testing.assert_allclose(model.shap_interaction_values(rows).sum(axis=3), shap, atol=1e-9)
    np.testing.assert_allclose(shap[:, 0, 1], rows["x"], atol=0.5)
    against = model.shap_values(rows, background=later[8:30])
    np.testing.assert_allclose(against.sum(axis=2), margins, atol=1e-9)


def test_a_warm_start_and_an_eval_set_have_the_trend(shop):
    model, later, truth, data = shop
    evaluator = bg.Evaluator()
    further = bg.train(
        data,
        init_model=model.first_rounds(30),
        n_rounds=10,
        eval_sets=[bg.Dataset(later, truth)],
        evaluator=evaluator,
    )
    assert further.core.terms == model.core.terms
    np.testing.assert_allclose(
        further.predict(later), model.first_rounds(further.n_rounds).predict(later), atol=1e-9
    )
    assert evaluator.best_value == pytest.approx(rmse(further.predict(later), truth))


def test_formats_without_a_trend_refuse_it(tmp_path):
    model, _ = fit(0.02 * STEPS + noise(), n_rounds=2)
    with pytest.raises(bg.ParameterError, match=r"'day'.*derived_features=False"):
        bg.to_lightgbm(model, tmp_path / "model.txt")


def test_holidays_are_found_beside_seasons_and_weekends_but_one_wild_day_is_none():
    usual = 5 * np.sin(DAYS.day_of_year / 58) + 4 * (DAYS.day_of_week > 4) + noise()
    assert dates_of(fit(usual + 100 * (DAYS == "2017-03-09"))[0]) == set()
    holidays = 8 * ((DAYS.month == 7) & (DAYS.day == 4)) - 8 * ((DAYS.month == 12) & DAYS.day.isin([25, 26]))
    assert dates_of(fit(usual + holidays)[0]) == {(7, 4), (12, 25), (12, 26)}


@pytest.mark.parametrize("objective", ["squared", "absolute", "poisson", "logistic"])
def test_a_trend_goes_on_in_the_margins_beside_seasons_and_a_strong_number(objective):
    rng, x = np.random.default_rng(1), noise(2)
    margin = 0.003 * (STEPS - 900) + 0.5 * np.sin(DAYS.day_of_year.to_numpy() / 58.13) + 0.5 * x
    y = {"poisson": rng.poisson(np.exp(margin + 3)), "logistic": 1 / (1 + np.exp(-margin - noise()))}
    model, later = fit(y.get(objective, margin + 0.3 * noise()), objective, 15, x=x)
    (trend,) = model.core.terms
    assert trend.slopes[0] * 86_400 == pytest.approx(0.003, rel=0.2)
    last = model.predict_raw(later[-60:]).values - 3 * (objective == "poisson")
    assert abs(np.mean(last - margin[-60:])) < (0.8 if objective == "logistic" else 0.3)


def test_a_fall_ends_at_zero_unless_targets_go_below_it():
    falling = 160 - 0.1 * STEPS + noise()
    ends = [fit(y)[0].predict({"day": DAYS[-1:]}).values[0] for y in (falling, falling - 50)]
    assert ends == pytest.approx([0, -72.6], abs=2)


def test_a_trend_survives_a_wild_target_a_placeholder_date_and_a_column_of_years():
    days, y = (
        DAYS.where(STEPS != 5, pd.Timestamp("1970-01-01")),
        0.02 * STEPS + noise() + 1e7 * (STEPS == 900),
    )
    model = bg.train(bg.Dataset({"day": days, "year": DAYS.year}, y), n_rounds=1)
    assert model.core.terms[0].slopes[0] * 86_400 == pytest.approx(0.02, rel=0.05)


@pytest.mark.parametrize(
    "level",
    [0 * STEPS, 9 * (STEPS > 700), 0.02 * np.minimum(STEPS, 900), 9 * np.sin(STEPS / 58.13)],
    ids=["flat", "a step", "a rise that has ended", "seasons"],
)
def test_no_trend_is_seen_in(level):
    assert fit(level + noise(), n_rounds=1)[0].core.terms == ()


def test_months_are_derived_if_they_repeat_and_not_from_a_slow_drift():
    def has_month(y):
        return "month" in [getattr(part, "part", "") for part in fit(y, n_rounds=8)[0].core.derived]

    assert has_month(np.sin(STEPS / 58.13) + noise())
    drifts = (np.convolve(noise(seed), np.ones(20), "same") for seed in range(10))
    assert sum(map(has_month, drifts)) <= 2


def test_a_random_walk_is_seldom_a_trend():
    assert sum(bool(fit(noise(seed).cumsum(), n_rounds=1)[0].core.terms) for seed in range(30)) <= 2


@pytest.mark.parametrize(
    "settings",
    [{"derived_features": False}, {"monotone": {"day": -1}}, {"interactions": [["x"]], "unlisted": "unused"}],
    ids=str,
)
def test_settings_rule_a_trend_out(settings):
    assert (
        fit(0.02 * STEPS + noise(), n_rounds=1, booster=bg.GBTree(**settings), x=noise(1))[0].core.terms == ()
    )


@pytest.mark.parametrize(
    "damage",
    [
        lambda header, arrays: header["terms"][0].update(columns=[1]),
        lambda header, arrays: header["terms"][0].update(centre="x"),
        lambda header, arrays: arrays.update(terms_0_slopes=np.ones(2)),
        lambda header, arrays: arrays.pop("terms_0_slopes"),
        lambda header, arrays: arrays.pop("derived_0_offsets"),
        lambda header, arrays: arrays.update(derived_0_changes=arrays["derived_0_changes"][::-1]),
    ],
)
def test_a_damaged_calendar_is_refused(shop, damage, tmp_path):
    content = storage.to_bytes(shop[0].core)
    assert content[8] == 3
    header, arrays = storage.unpack(content)
    damage(header, arrays)
    (tmp_path / "model.bgm").write_bytes(storage.pack(header, arrays, 3))
    with pytest.raises(bg.ModelFileError):
        bg.load(tmp_path / "model.bgm")
