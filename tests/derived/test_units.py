"""Statistics of the target keep a unit's rows together, and do no harm where levels are thin."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import boostgate as bg
from boostgate.data.derived import levels
from boostgate.data.derived.sample import Sample


def sample_of(codes, signal, units):
    data = bg.Dataset({"a": pd.Categorical(codes)})
    rows = np.arange(len(codes))
    return Sample(data.schema, data.matrix, rows, signal[None], np.ones(len(rows)), True, units, units)


def tossed(rng, margin):
    return margin + rng.logistic(size=len(margin)) > 0


def test_a_rows_values_owe_nothing_to_its_unit():
    rng = np.random.default_rng(0)
    units = rng.integers(400, size=1500)
    codes = rng.integers(50, size=400)[units]
    signal = codes % 3 - 1 + 0.1 * rng.normal(size=1500)
    own, moved = (
        levels.fit_table(sample_of(codes, each, units), (0,))[1]
        for each in (signal, signal + 0.01 * (units == 5))
    )
    np.testing.assert_allclose(own[units == 5], moved[units == 5], atol=1e-12)
    assert not np.allclose(own, moved, atol=1e-6)
    others = (codes == codes[:, None]) & (units != units[:, None])
    np.testing.assert_array_equal(own[:, 0], others.sum(axis=1))


@pytest.mark.parametrize("seed", range(5))
def test_noise_that_a_units_rows_share_is_no_effect_of_their_level(seed):
    rng, units = np.random.default_rng(seed), np.arange(500).repeat(20)
    codes, signal = rng.integers(150, size=500)[units], rng.normal(size=500)[units]
    assert levels.fit_table(sample_of(codes, signal - signal.mean(), units), (0,)) is None
    assert levels.fit_table(sample_of(codes, signal - signal.mean(), None), (0,)) is not None


@pytest.mark.parametrize(("effect", "most"), [(0.0, 1.005), (0.5, 1.005), (2.0, 0.85)])
def test_a_thin_category_does_no_harm_and_gains_what_it_can(effect, most):
    rng, n = np.random.default_rng(0), 6000
    shops, x = rng.integers(1000, size=2 * n), rng.normal(size=2 * n)
    X = pd.DataFrame({"shop": [f"s{shop}" for shop in shops], "x": x})
    y = tossed(rng, x + effect * rng.normal(size=1000)[shops] - 1)
    with_shop, without = (
        log_loss(y[n:], bg.train(bg.Dataset(rows[:n], y[:n]), n_threads=1).predict(rows[n:]).values)
        for rows in (X, X[["x"]])
    )
    assert with_shop < most * without


@pytest.mark.parametrize("is_binary", [True, False])
def test_an_unnamed_id_serves_known_ids_and_does_no_harm_to_new_ones(is_binary):
    rng, who = np.random.default_rng(0), np.arange(1200).repeat(6)
    trait = rng.normal(size=1200)
    y = (tossed(rng, trait) if is_binary else trait + rng.normal(size=1200))[who] * 1.0
    X = pd.DataFrame({"who": [f"c{each}" for each in who], "x": trait[who] + 0.7 * rng.normal(size=len(who))})
    is_new, is_later = who >= 700, np.arange(len(who)) % 6 == 5
    model = bg.train(bg.Dataset(X[~is_new & ~is_later], y[~is_new & ~is_later]), n_threads=1)
    errors = (model.predict(X).values - y) ** 2
    assert errors[is_new].mean() < 0.95 * y.var()
    assert errors[~is_new & is_later].mean() < 0.1 * y.var()


def test_a_category_that_settles_the_class_is_learnt_and_exported(tmp_path):
    import lightgbm

    products = np.random.default_rng(0).integers(300, size=3000)
    X, y = pd.DataFrame({"product": pd.Categorical(products)}), (products * 7 % 12).astype(str)
    model = bg.train(bg.Dataset(X, y), n_threads=1)
    assert (model.predict_labels(X) == y).mean() > 0.99
    rows = pd.DataFrame({"product": pd.Categorical([*products[:50], 999, None])})
    predicted = model.predict(rows).values
    assert predicted[-2:].max() < 0.2
    np.testing.assert_allclose(model.shap_values(rows).sum(axis=2), model.predict_raw(rows).output, atol=1e-9)
    bg.to_lightgbm(model, tmp_path / "model.txt")
    np.testing.assert_allclose(
        lightgbm.Booster(model_file=tmp_path / "model.txt").predict(rows), predicted, 1e-9
    )


@pytest.mark.parametrize("n_units", [1, 30, 300, None])
def test_totals_of_other_units_and_counts_of_owners_match_brute_force(n_units):
    rng = np.random.default_rng(0)
    units = rng.integers(n_units, size=200) if n_units else np.arange(200)
    groups, signal = rng.integers(-1, 8, size=200), rng.normal(size=200)
    sample = sample_of(groups, signal, units)
    others = (groups == groups[:, None]) & (units != units[:, None]) & (groups >= 0)
    found = sample.others(groups)
    np.testing.assert_allclose(found.totals, [others.sum(1), others.sum(1), others @ signal], atol=1e-12)
    owners = [len(set(units[groups == group])) for group in range(8)]
    assert sample.count_owners(groups).tolist() == owners
    assert found.unit_rows == 200 / (sum(owners) + np.count_nonzero(groups < 0))
