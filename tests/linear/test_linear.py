import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn import linear_model

import boostgate as bg
from tests.objectives.cases import CASES

N_ROWS = 400


def features(seed=0):
    """Correlated columns of different scales and means, the last three mostly zeros."""
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(N_ROWS, 7)) + 0.7 * generator.normal(size=(N_ROWS, 1))
    X[:, 4:] *= generator.random((N_ROWS, 3)) < 0.15
    signal = X @ [0.6, -0.4, 0, 0.2, 0.5, 0, -0.5]
    return X * [1, 10, 0.3, 2, 1, 1, 5] + [0, 20, -1, 3, 0, 0, 0], signal, generator


def regression():
    X, signal, generator = features()
    return X, generator.normal(signal + 5)


def fit(X, y, objective="squared", weights=None, n_rounds=None, **settings):
    return bg.train(bg.Dataset(X, y, weights), objective, booster=bg.GBLinear(**settings), n_rounds=n_rounds)


def coefficients_of(model):
    return model.core.ensemble.coefficients, model.base_margin + model.core.ensemble.bias


def assert_same_fit(model, reference, atol=1e-4):
    coefficients, intercept = coefficients_of(model)
    np.testing.assert_allclose(coefficients, np.atleast_2d(reference.coef_), atol=atol)
    np.testing.assert_allclose(intercept, reference.intercept_, atol=20 * atol)


@pytest.mark.parametrize("updater", ["sequential", "shotgun"])
@pytest.mark.parametrize("selector", ["cyclic", "shuffle", "random", "greedy", "thrifty"])
@pytest.mark.parametrize("learning_rate", [1, 0.5])
def test_every_method_reaches_the_elastic_nets_optimum(updater, selector, learning_rate):
    X, y = regression()
    weights = np.random.default_rng(1).uniform(0.1, 3, N_ROWS)
    settings = {"updater": updater, "selector": selector, "learning_rate": learning_rate}
    model = fit(X, y, "squared", weights, l1=0.06, l2=0.04, **settings)
    reference = linear_model.ElasticNet(0.1, l1_ratio=0.6, tol=1e-12).fit(X, y, weights)
    assert_same_fit(model, reference)
    assert (reference.coef_ == 0).any()
    np.testing.assert_array_equal(coefficients_of(model)[0][0] == 0, reference.coef_ == 0)
    assert model.n_rounds < 200


def test_logistic_regression():
    X, signal, generator = features()
    y = generator.random(N_ROWS) < special.expit(2 * signal - 2)
    reference = linear_model.LogisticRegression(C=1 / (0.01 * N_ROWS), solver="newton-cholesky", tol=1e-10)
    assert_same_fit(fit(X, y, "logistic", l2=0.01), reference.fit(X, y))


def test_multinomial_regression():
    X, signal, generator = features()
    y = np.digitize(generator.normal(signal), [-1, 0, 0.5])
    reference = linear_model.LogisticRegression(C=1 / (0.05 * N_ROWS), solver="newton-cholesky", tol=1e-10)
    found = fit(X, y, "softmax", l2=0.05).predict(X).output
    np.testing.assert_allclose(found, reference.fit(X, y).predict_proba(X), atol=1e-3)


@pytest.mark.parametrize(("objective", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_log_linear_models(objective, power):
    X, signal, generator = features()
    y = generator.poisson(np.exp(2 + 1.5 * signal)) + (power == 2)
    settings = {"alpha": 0.1, "solver": "newton-cholesky", "tol": 1e-10}
    if power == 1:
        reference = linear_model.PoissonRegressor(**settings)
    else:
        reference = linear_model.TweedieRegressor(power=power, **settings)
    assert_same_fit(fit(X, y, objective, l2=0.1), reference.fit(X, y))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.objective.has_smooth_loss()])
def test_every_smooth_objective_finds_the_signal(name):
    case = CASES[name]
    coefficients, _ = coefficients_of(bg.train(case.dataset(), case.objective, booster=bg.GBLinear()))
    np.testing.assert_allclose(coefficients[0] / coefficients[0, 0], [1, 0.5, 0], atol=0.25)


@pytest.mark.parametrize("name", ["absolute", "quantile", "hinge"])
def test_an_objective_with_a_kink_is_refused(name):
    with pytest.raises(bg.ParameterError, match="smooth"):
        bg.train(CASES[name].dataset(), name, booster=bg.GBLinear())


def test_the_loss_never_rises_where_newtons_step_overshoots():
    X = np.zeros((2000, 1))
    X[:6] = 1
    y = np.isin(np.arange(2000), [0, 1, 2, 100])
    losses = [
        bg.metrics.get("logloss").compute(fit(X, y, "logistic", n_rounds=n).predict(X), y) for n in range(12)
    ]
    assert (np.diff(losses) < 1e-12).all()
    assert fit(X, y, "logistic").predict_row([1.0]) == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize("convert", [sparse.csr_array, sparse.csc_array, np.asfortranarray])
def test_the_form_of_the_input_changes_no_bit(convert):
    X, y = regression()
    X[:100:7, 1], X[:200:31, 5], X[3, 0] = np.nan, np.nan, np.inf
    expected = fit(X, y, n_rounds=5).predict(X)
    model = fit(convert(X), y, n_rounds=5)
    assert model.predict(convert(X)) == expected
    assert [model.predict_row(row)[0] for row in X[:9]] == expected.values[:9].tolist()


def test_sparse_data_is_not_densified():
    rows = np.arange(100_000)
    X = sparse.csr_array((np.ones(len(rows)), (rows, rows // 2)))  # 40 GB as a dense matrix
    y = (rows // 2 % 3).astype(float)
    np.testing.assert_allclose(fit(X, y, n_rounds=5).predict(X).values, y, atol=1e-2)


@pytest.mark.parametrize("target_scale", [1e-9, 1e12])
def test_coefficients_are_in_the_users_units_at_any_scale(target_scale):
    X, y = regression()
    scales, shifts = np.array([1e-9, 1e12, 1, 1, 1e-20, 1, 1]), np.array([0, 0, 1.7e9, 0, 0, 0, 0])
    model = fit(X * scales + shifts, y * target_scale)
    expected = linear_model.LinearRegression().fit(X, y).coef_
    np.testing.assert_allclose(coefficients_of(model)[0][0] * scales / target_scale, expected, atol=1e-4)


@pytest.mark.parametrize("objective", ["poisson", "tweedie", bg.objectives.PseudoHuber(1e-3)])
def test_a_target_far_from_one_gives_the_same_fit(objective):
    X, y = regression()
    plain, scaled = (fit(X, y**2 * scale, objective).predict(X).values / scale for scale in (1, 1e25))
    np.testing.assert_allclose(scaled, plain, atol=0.2)


def test_an_exact_fit_ends_early():
    X, _ = regression()
    model = fit(X, X @ np.arange(7))
    np.testing.assert_allclose(coefficients_of(model)[0][0], np.arange(7), atol=1e-9)
    assert model.n_rounds < 100


def test_missing_is_the_mean_and_infinity_the_extreme():
    X, y = regression()
    X[::5, 1], X[:, 2], X[:, 3] = np.nan, np.nan, 7
    filled = np.where(np.isnan(X), [0, np.nanmean(X[:, 1]), 0, 0, 0, 0, 0], X)
    expected = linear_model.LinearRegression().fit(filled, y).predict(filled)
    model = fit(X, y)
    np.testing.assert_allclose(model.predict(X).values, expected, atol=1e-4)
    assert model.predict_row([np.inf, *X[1, 1:]]) == model.predict_row([X[:, 0].max(), *X[1, 1:]])


def test_categories_are_one_hot():
    X, y = regression()
    colour = np.random.default_rng(1).choice(["blue", "green", "red", None], N_ROWS, p=[0.6, 0.2, 0.1, 0.1])
    frame, y = pd.DataFrame({"colour": colour, "x": X[:, 0]}), y + 2 * (colour == "red")
    model = fit(frame, y, l2=0.05)
    assert_same_fit(
        model, linear_model.Ridge(0.05 * N_ROWS).fit(pd.get_dummies(frame).iloc[:, [1, 2, 3, 0]], y)
    )
    assert model.predict_row({"colour": "amber", "x": 1}) == model.predict_row({"colour": None, "x": 1})
    shap = model.shap_values(frame)
    np.testing.assert_allclose(shap.sum(axis=2), model.predict_raw(frame).output)
    np.testing.assert_allclose(shap[:, :, :-1].mean(axis=0), 0, atol=1e-12)


@pytest.mark.parametrize("selector", ["greedy", "thrifty"])
def test_top_k_limits_a_round_to_the_best_coefficients(selector):
    X, y = regression()
    coefficients, _ = coefficients_of(fit(X, y, n_rounds=1, selector=selector, top_k=1))
    assert np.flatnonzero(coefficients).tolist() == [np.abs(np.corrcoef(y, X.T)[0, 1:]).argmax()]


def test_threads_change_no_bit():
    X = np.random.default_rng(0).normal(size=(250_000, 10)).astype(np.float32)
    data, booster = bg.Dataset(X, X[:, 0] > X[:, 1] ** 2), bg.GBLinear(selector="shuffle")
    one, two = (
        bg.train(data, booster=booster, n_rounds=3, n_threads=n).predict(X, n_threads=n) for n in (1, 2)
    )
    assert one == two


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"l1": -1}, "l1"),
        ({"learning_rate": 2}, "at most 1"),
        ({"selector": "cylic"}, "cyclic"),
        ({"reg_alpha": 1}, "'l1'"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(bg.ParameterError, match=message):
        bg.GBLinear(**settings)
