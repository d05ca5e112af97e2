"""Synthetic data on which fixed defaults break down."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import expon, norm

import boostgate as bg


def test_levels_are_learnt_as_well_beyond_what_a_byte_holds():
    def error(n_levels):
        rng, codes = np.random.default_rng(0), np.arange(n_levels).repeat(3)
        X, truth = pd.DataFrame({"c": pd.Categorical(codes)}), 2 * rng.normal(size=n_levels)[codes]
        model = bg.train(bg.Dataset(X, truth + 0.3 * rng.normal(size=len(codes))))
        return np.std(model.predict(X).values - truth)

    assert error(400) < 1.3 * error(255) < 1


@pytest.mark.parametrize("size", [1e3, -1e4])
def test_one_outlier_neither_ends_the_fit_nor_turns_categories_off(size):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"c": pd.Categorical(rng.integers(30, size=5000)), "x": rng.normal(size=5000)})
    truth = rng.normal(size=30)[X.c.cat.codes] + X.x.to_numpy()
    y = truth + rng.normal(size=5000)
    y[0] += size
    assert np.median(np.abs(bg.train(bg.Dataset(X, y)).predict(X).values - truth)) < 0.25


def test_a_few_heavy_rows_do_not_freeze_the_others():
    X = np.random.default_rng(0).normal(size=(4000, 2))
    y = expon.ppf(norm.cdf(X @ [0.8, 0.6]))
    model = bg.train(
        bg.Dataset(X[:3000], y[:3000], 1 / y[:3000] ** 2), "squared", booster=bg.GBTree(learning_rate=0.5)
    )
    assert np.median(np.abs(model.predict(X[3000:]).values / y[3000:] - 1)) < 0.2


def test_a_handful_of_positives_beats_a_constant():
    rng, n = np.random.default_rng(0), 20_000
    X = rng.normal(size=(2 * n, 4))
    truth = 1 / (1 + np.exp(7.7 - 1.2 * X[:, 0] - X[:, 1]))
    y = rng.random(n) < truth[:n]

    def loss(p):
        return -np.mean(truth[n:] * np.log(p) + (1 - truth[n:]) * np.log1p(-p))

    assert loss(bg.train(bg.Dataset(X[:n], y)).predict(X[n:]).values) < loss(y.mean())


def test_very_many_classes_and_a_rare_one_move_the_defaults():
    X, rows = np.random.default_rng(0).normal(size=(20_000, 8)), np.arange(20_000)
    even, rare, few, many = (
        bg.train(bg.Dataset(X, y), "softmax" if y.max() > 1 else "logistic", n_rounds=0).booster
        for y in (rows % 2, rows % 500 == 0, rows % 5, rows % 100)
    )
    assert rare.max_leaves < even.max_leaves / 2
    assert rare.smoothing > 10 * even.smoothing
    assert (few.split_noise, few.colsample_node, many.split_noise, many.colsample_node) == (5, 0.5, 0, 1)


@pytest.mark.parametrize(("objective", "mean", "is_noisy"), [("poisson", 0.2, True), ("tweedie", 500, False)])
def test_only_small_counts_get_the_large_leaves_of_noisy_targets(objective, mean, is_noisy):
    rng = np.random.default_rng(0)
    data = bg.Dataset(rng.normal(size=(10_000, 2)), rng.poisson(mean, 10_000))
    assert bg.train(data, objective, n_rounds=0).booster.min_samples_leaf == (50 if is_noisy else 5)
