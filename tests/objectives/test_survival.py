import numpy as np
import onnxruntime
import pandas as pd
import pytest
import xgboost
from scipy import optimize, stats
from statsmodels.duration.hazard_regression import PHReg

import boostgate as bg
from boostgate.sklearn import BoostgateRegressor
from tests.objectives.cases import CASES, failure_time

X, Y = CASES["cox"].data(1000)
both = pytest.mark.parametrize("name", ["cox", "aft"])


def slopes(model):
    return model.coefficients().to_numpy()[:-1, 0]


def test_linear_cox_is_the_textbook_model():
    offset = X[:, 2] / 3
    model = bg.train(bg.Dataset(X, Y, offset=offset), "cox", booster=bg.GBLinear(), n_rounds=200)
    expected = PHReg(Y[:, 0], X, Y[:, 1], offset=offset, ties="breslow").fit().params
    np.testing.assert_allclose(slopes(model), expected, atol=1e-4)


def test_linear_aft_has_the_most_likelihood():
    loss = failure_time(stats.gumbel_l, 0.5)
    best = optimize.minimize(lambda w: loss(X @ w[1:, None] + w[0], Y).mean(), np.zeros(4)).x
    model = bg.train(bg.Dataset(X, Y), bg.objectives.AFT("extreme", 0.5), booster=bg.GBLinear(), n_rounds=200)
    np.testing.assert_allclose(slopes(model), best[1:], atol=1e-3)


def test_aft_predicts_the_time_that_censoring_hides_in_any_unit():
    truth = X[:, 0] + 0.5 * X[:, 1]
    days, seconds = (bg.train(bg.Dataset(X, Y * [unit, 1]), "aft").predict(X) for unit in (1, 86_400))
    naive = bg.train(bg.Dataset(X, np.log(Y[:, 0]))).predict(X)
    assert np.abs(np.log(days) - truth).mean() < 0.7 * np.abs(naive - truth).mean()
    assert np.abs(np.log(seconds / days / 86_400)).mean() < 0.02


@both
def test_times_of_zero_booleans_streaming_and_folds(name, tmp_path):
    frame = pd.DataFrame(X, columns=list("abc")).assign(days=Y[:, 0].round(), died=Y[:, 1] > 0)
    frame.to_parquet(tmp_path / "rows.parquet")
    data = bg.Dataset(frame, ["days", "died"])
    streamed = bg.Dataset.from_file(tmp_path / "rows.parquet", ["days", "died"], stream=True)
    assert bg.train(streamed, name, n_rounds=5).predict(frame) == bg.train(data, name, n_rounds=5).predict(
        frame
    )
    result = bg.cv(data, name, n_folds=2, n_rounds=30)
    assert (result.metric, result.mean > 0.75) == ("concordance", True)
    assert BoostgateRegressor(objective=name, n_estimators=20).fit(X, Y).score(X, Y) > 0.8


@both
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (Y[:, 0], "2 target columns, time and event"),
        (Y[:, ::-1], "takes the time first"),
        (Y * [-1, 1], "times of 0 or more"),
        (Y * [1, 0], "Every row is censored"),
    ],
)
def test_bad_labels_are_refused(name, labels, message):
    with pytest.raises(bg.DataError, match=message):
        bg.train(bg.Dataset(X, labels), name)


@both
def test_onnx_predicts_the_same(name):
    model = bg.train(bg.Dataset(X, Y), name, n_rounds=3)
    session = onnxruntime.InferenceSession(bg.onnx.export(model, dtype=np.float64).SerializeToString())
    np.testing.assert_allclose(session.run(None, {"X": X})[0][:, 0], model.predict(X), rtol=1e-6)


def test_an_imported_model_is_scored_the_right_way_round():
    theirs = xgboost.XGBRegressor(objective="survival:cox", n_estimators=9, n_jobs=1)
    model = bg.from_xgboost(theirs.fit(X, np.where(Y[:, 1], Y[:, 0], -Y[:, 0])))
    assert bg.metrics.get("concordance").compute(model.predict(X), Y) > 0.8
    assert bg.train(bg.Dataset(X, Y), init_model=model, n_rounds=1).objective.name == "cox"


def test_labels_that_only_look_like_quantities_are_not_taken_for_them():
    with pytest.raises(bg.ParameterError, match="'cox' or 'aft'"):
        bg.train(bg.Dataset(X, Y), n_rounds=0)
    with pytest.raises(bg.ParameterError, match="'tweedie'"):
        bg.train(bg.Dataset(X, Y.prod(axis=1), offset=X[:, 0]), n_rounds=0)
    for counts in (np.arange(1000) % 4, np.arange(1000.0) % 40):
        assert bg.train(bg.Dataset(X, counts, offset=X[:, 0]), n_rounds=0).objective.name == "poisson"
    with pytest.warns(UserWarning, match=r"26 integers .* 'softmax'"):
        bg.train(bg.Dataset(X, np.arange(1000) % 26), n_rounds=0)


@pytest.mark.parametrize(
    ("distribution", "noise"),
    [("normal", stats.norm), ("logistic", stats.logistic), ("extreme", stats.gumbel_l)],
)
def test_the_aft_scale_is_that_of_maximum_likelihood_under_heavy_censoring(distribution, noise):
    logs = 5 + 0.7 * noise.rvs(size=1000, random_state=0)
    limit = np.quantile(logs, 0.15)
    labels = np.column_stack([np.exp(np.minimum(logs, limit)), logs <= limit])
    model = bg.train(bg.Dataset(X, labels), bg.objectives.AFT(distribution), n_rounds=0)
    expected = noise.fit(stats.CensoredData.right_censored(np.minimum(logs, limit), logs > limit))
    assert (model.base_margin[0], model.objective.scale) == pytest.approx(expected, rel=1e-3)


@pytest.mark.filterwarnings("error")
def test_quantities_and_a_named_objective_draw_no_warning():
    bg.train(bg.Dataset(X, (1e5 * Y[:, 0]).astype(int)), n_rounds=0)
    bg.train(bg.Dataset(X, Y[:, 0], offset=X[:, 0]), n_rounds=0)
    bg.train(bg.Dataset(X, np.arange(1000) % 26), "squared", n_rounds=0)
