"""Each kind of derived feature against pandas or scikit-learn, and what is chosen when."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge

import boostgate as bg
from boostgate.data.derived import levels, words
from boostgate.data.derived.dates import part_of
from boostgate.data.derived.sample import N_FOLDS, Sample
from tests.derived.orders import sentences

pytestmark = pytest.mark.filterwarnings("ignore:.*(as missing|spell them alike|is free text)")

AS_IS = bg.GBTree(derived_features=False)


def rmse(model, frame):
    return np.sqrt(np.mean((model.predict(frame).values - frame["y"]) ** 2))


def parts_of(model):
    return model.core.derived


def sample_of(frame, signal, weights):
    data = bg.Dataset(frame)
    return Sample(data.schema, data.matrix, np.arange(len(frame)), signal[None], weights, True)


@given(st.integers(-9 * 10**9, 9 * 10**9))
def test_date_parts_are_those_of_pandas(seconds):
    time = pd.Timestamp(seconds, unit="s")
    expected = {
        "hour": time.hour + time.minute / 60 + time.second / 3600,
        "weekday": time.weekday(),
        "day of month": time.day,
        "month": time.month + (time.day - 1) / 31,
    }
    assert {part: part_of(float(seconds), part) for part in expected} == pytest.approx(expected)


@pytest.mark.parametrize("columns", [["a"], ["a", "b"]])
def test_a_row_gets_the_weighted_mean_of_its_level_in_the_other_folds(columns, monkeypatch):
    monkeypatch.setattr(levels, "_PRIOR_UNITS", (4.0,))
    rng = np.random.default_rng(0)
    a, weights = rng.integers(40, size=600), rng.uniform(0.5, 1.5, 600)
    frame = pd.DataFrame({"a": pd.Categorical(np.where(a, a, np.nan)), "b": rng.choice(["x", "y"], 600)})
    signal = (a % 3 - 1 + rng.normal(size=600)) * weights
    sample = sample_of(frame, signal, weights)
    table, own = levels.fit_table(sample, tuple(range(len(columns))))
    same = np.all([frame[name].to_numpy() == frame[name].to_numpy()[:, None] for name in columns], axis=0)
    others = same & (sample.folds != sample.folds[:, None])
    assert set(sample.folds) == set(range(N_FOLDS))
    np.testing.assert_allclose(own[:, 0], np.maximum(same.sum(axis=1) - 1, 0))
    np.testing.assert_allclose(own[:, 1], others @ signal / (others @ weights + 4), atol=1e-12)
    whole = np.column_stack([same.sum(axis=1), same @ signal / (same @ weights + 4)])
    np.testing.assert_allclose(np.transpose(table.of_rows(sample.matrix, sample.schema)), whole, 1e-6)


def test_the_ridge_is_that_of_scikit_learn():
    rng = np.random.default_rng(0)
    design, y, weights = rng.random((200, 12)) < 0.3, rng.normal(size=(200, 1)), rng.uniform(1, 2, (200, 1))
    expected = Ridge(words._PENALTY, fit_intercept=False).fit(design, y[:, 0], weights[:, 0]).coef_
    slopes = words._ridge(csr_array(design.astype(float)), weights, y * weights)
    np.testing.assert_allclose(slopes[:, 0], expected, atol=1e-8)


def test_they_pay(orders, later, model):
    plain = bg.GBTree(learning_rate=0.25, derived_features=False)
    assert rmse(model, later) < 0.7 * rmse(
        bg.train(bg.Dataset(orders, "y"), n_rounds=40, booster=plain), later
    )


def derived_parts(trainer):
    return trainer.core.plan.features.choice.parts if trainer.core.plan.features else []


@pytest.mark.parametrize("noise", ["unique ids", "repeated ids", "text", "times"])
def test_nothing_is_derived_from_noise(noise):
    rng, n = np.random.default_rng(0), 2000
    column = {
        "unique ids": lambda: [f"k{k}" for k in rng.integers(10**6, size=n)],
        "repeated ids": lambda: [f"k{k}" for k in rng.integers(n // 5, size=n)],
        "text": lambda: sentences(rng, n),
        "times": lambda: pd.to_datetime(rng.integers(1e8, size=n), unit="s"),
    }[noise]()
    frame = pd.DataFrame({"x": rng.normal(size=n), "kind": rng.choice(list("abcdef"), n), "noise": column})
    y = frame["x"] + (frame["kind"] < "c") + rng.normal(size=n)
    trainer = bg.Trainer(bg.Dataset(frame, y))
    assert derived_parts(trainer) == []
    if noise != "times":  # a time is a number, like any other
        assert bg.train(bg.Dataset(frame, y), n_rounds=50).importances()["noise"] == 0


def test_a_weak_effect_is_found_beside_a_strong_number():
    rng, n = np.random.default_rng(0), 4000
    x, times = rng.normal(size=n), pd.to_datetime(rng.integers(1e8, size=n), unit="s")
    data = bg.Dataset(pd.DataFrame({"x": x, "at": times}), 30 * x + (times.hour > 11))
    assert "hour" in [part.part for part in bg.Trainer(data).core.plan.features.derivation.parts]


def test_an_exposure_is_not_taken_for_an_effect():
    rng, n = np.random.default_rng(0), 4000
    level = rng.integers(500, size=n)
    exposure = np.exp(rng.normal(size=500))[level]
    frame, y = pd.DataFrame({"fleet": pd.Categorical(level)}), rng.poisson(3 * exposure)
    assert derived_parts(bg.Trainer(bg.Dataset(frame, y, offset=np.log(exposure)), "poisson")) == []
    assert bg.Trainer(bg.Dataset(frame, y), "poisson").core.plan.features is not None


@pytest.mark.parametrize(
    ("arguments", "booster", "texts"),
    [
        ({}, None, ["note"]),
        ({"text": "job"}, None, ["job"]),
        ({"text": []}, None, []),
        ({"categorical": "note"}, None, []),
        ({}, AS_IS, ["note"]),
        ({"categorical": "note"}, AS_IS, []),
    ],
)
def test_free_text_is_told_from_the_data_unless_the_user_has_spoken(orders, arguments, booster, texts):
    weights = np.arange(600) % 50
    fitted = bg.train(bg.Dataset(orders[:600], "y", weights, **arguments), booster=booster, n_rounds=1)
    assert [f.name for f in fitted.core.schema.features if f.is_text] == texts


def test_text_that_is_named_is_never_stored(orders, tmp_path):
    with pytest.warns(UserWarning, match="'note' is free text"):
        bg.train(bg.Dataset(orders, "y", text="note"), booster=AS_IS, n_rounds=1).save(tmp_path / "m")
    assert b"ref0x1" not in (tmp_path / "m").read_bytes()
    with pytest.raises(bg.ParameterError, match="'note' is named both"):
        bg.Dataset(orders, "y", categorical="note", text="note")
    with pytest.raises(bg.DataError, match=r"text column.*'nose'"):
        bg.Dataset(orders, "y", text="nose")
