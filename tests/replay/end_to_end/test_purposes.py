"""Live estimators are judged by what they predict, and with their columns in their own order."""

import lightgbm
import mlflow
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import metrics as sk
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import boostgate as bg
from boostgate.replay import compare
from boostgate.sklearn import BoostgateRegressor
from tests.metrics.references import concordance

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(1200, 5)), columns=list("abcde"))
FAILS, ENDS = RNG.exponential(5 * np.exp(-1.5 * X.a)), RNG.exponential(2, 1200)
SIGNED = np.where(FAILS <= ENDS, FAILS, -ENDS)
Y = X @ [3, 2, 1, 0.5, 0] + RNG.normal(size=1200)
OLD, NEW = slice(600), slice(600, None)
FEW = {"n_estimators": 15, "n_jobs": 1}


@pytest.mark.parametrize(
    "make",
    [
        lambda: BoostgateRegressor(objective="survival:cox", **FEW),
        lambda: xgboost.XGBRegressor(objective="survival:cox", **FEW),
        lambda: make_pipeline(StandardScaler(), xgboost.XGBRegressor(objective="survival:cox", **FEW)),
    ],
    ids=["ours", "xgboost", "pipeline"],
)
def test_survival_estimators_are_judged_by_concordance(make):
    good, useless = (make().fit(X[list(names)][OLD], SIGNED[OLD]) for names in ("abc", "bc"))
    truth = pd.DataFrame({"time": abs(SIGNED), "event": SIGNED > 0})[NEW]
    result = compare(good, useless, X.assign(target=SIGNED)[NEW])
    expected = concordance(truth.to_numpy(float), good.predict(X[list("abc")][NEW]))
    assert (result.passed, result.metrics) == (True, {"concordance": pytest.approx(expected)})
    assert compare(useless, good, X[NEW].join(truth), config={"target": ["time", "event"]}).verdict == "FAIL"
    with pytest.raises(bg.ParameterError, match="censored times are negative"):
        compare(good, useless, X[NEW].join(truth), target="time")


def test_so_is_one_in_an_mlflow_folder(tmp_path):
    good, useless = (
        xgboost.XGBRegressor(objective="survival:cox", **FEW).fit(X[list(names)][OLD], SIGNED[OLD])
        for names in ("abc", "bc")
    )
    mlflow.xgboost.save_model(useless, tmp_path / "useless", pip_requirements=[])
    rows = X.assign(target=SIGNED, risk=good.predict(X[list("abc")]))[NEW]
    result = compare(
        str(tmp_path / "useless"),
        "column:risk",
        rows,
        config={"prediction_kind": "rank_score", "task": "survival"},
    )
    assert (result.verdict, list(result.metrics)) == ("FAIL", ["concordance"])
    assert list(compare(str(tmp_path / "useless"), good, rows).metrics) == ["concordance"]


@pytest.mark.parametrize(
    "model",
    [
        BoostgateRegressor(objective="quantile", alpha=0.9, **FEW),
        xgboost.XGBRegressor(objective="reg:quantileerror", quantile_alpha=0.9, **FEW),
        lightgbm.LGBMRegressor(objective="quantile", verbose=-1, **FEW),
        GradientBoostingRegressor(loss="quantile", alpha=0.9, n_estimators=5),
        HistGradientBoostingRegressor(loss="quantile", quantile=0.9, max_iter=5),
        QuantileRegressor(quantile=0.9, alpha=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_quantile_is_not_judged_as_a_mean(model):
    model.fit(X[OLD], Y[OLD])
    result = compare(lambda frame: 0 * frame.a, model, X.assign(target=Y)[NEW])
    expected = sk.mean_pinball_loss(Y[NEW], model.predict(X[NEW]), alpha=0.9)
    assert result.baseline_metrics == {"pinball": pytest.approx(expected, rel=1e-5)}


@pytest.mark.parametrize(
    "ranker", [xgboost.XGBRanker(**FEW), lightgbm.LGBMRanker(verbose=-1, **FEW)], ids=["x", "l"]
)
def test_nor_is_a_ranking_score(ranker):
    rows = X.assign(target=np.digitize(Y, [-2, 2]), qid=np.arange(1200) // 10)
    ranker.fit(X[OLD], rows.target[OLD], group=[10] * 60)
    result = compare(ranker, lambda frame: frame.d, rows[NEW])
    assert (result.passed, list(result.metrics)) == (True, ["ndcg@10"])


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("order", ["bacde", "acdbe"])
def test_a_baseline_whose_unnamed_columns_are_out_of_order_passes_nothing(order, is_binary):
    kind, target = (LogisticRegression, 1 * (Y > 0)) if is_binary else (LinearRegression, Y)
    champion = kind().fit(X[OLD].to_numpy(), target[OLD])
    worse = kind().fit(X[list("abd")][OLD], target[OLD])
    rows = X[list(order)].assign(target=target)[NEW]
    assert compare(worse, champion, rows, config={"baseline_features": list("abcde")}).verdict == "FAIL"
    result = compare(
        worse,
        champion,
        rows,
        config={"criteria": {"logloss" if is_binary else "rmse": {"worse_by_percent": 30}}},
    )
    assert (result.verdict, "swapped" in " ".join(result.reasons)) == ("INCONCLUSIVE", True)


def test_one_whose_columns_are_in_order_is_not_doubted():
    champion = HistGradientBoostingRegressor(max_iter=5).fit(X[OLD].to_numpy(), Y[OLD])
    assert compare(LinearRegression().fit(X[OLD], Y[OLD]), champion, X.assign(target=Y)[NEW]).passed


def test_the_positive_class_that_only_one_model_names_counts():
    rows = X.assign(target=np.where(Y + RNG.normal(0, 4, 1200) > 5, "fraud", "ok"))
    ours = bg.train(bg.Dataset(rows[OLD], "target"), positive_label="fraud", n_rounds=20, n_threads=1)
    theirs = LogisticRegression().fit(X[OLD], rows.target[OLD])
    expected = sk.recall_score(rows.target[NEW], theirs.predict(X[NEW]), pos_label="fraud")
    config = {"criteria": {"recall": {"min": 0.9}}}
    assert compare(ours, theirs, rows[NEW], config=config).baseline_metrics["recall"] == pytest.approx(
        expected
    )
    assert compare(theirs, ours, rows[NEW], config=config).metrics["recall"] == pytest.approx(expected)


def test_a_models_entity_is_the_default_cluster():
    rows = X.assign(target=Y, customer=np.arange(1200) // 20)
    model = bg.train(bg.Dataset(rows[OLD], "target", entity="customer"), n_rounds=10, n_threads=1)
    result = compare(model, lambda frame: frame.a, rows[NEW])
    assert (result.cluster, result.n_clusters) == ("customer", 30)


def test_other_spellings_of_a_label_are_the_same_class():
    clean = X.assign(target=np.where(Y > 0, "yes", "no"))
    model = LogisticRegression().fit(X[OLD], clean.target[OLD])
    typed = clean.assign(
        target=clean.target.mask(X.e > -0.5, clean.target.str.title()).mask(X.e > 1, clean.target + " ")
    )
    result = compare(model, lambda frame: 0 * frame.a + 0.5, typed[NEW], config={"positive_label": "yes"})
    assert result.task["classes"] == ["no", "yes"]
    assert result.metrics["logloss"] == pytest.approx(
        sk.log_loss(clean.target[NEW], model.predict_proba(X[NEW]))
    )
