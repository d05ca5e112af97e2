import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LinearRegression
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import boostgate as bg
from boostgate.sklearn import BoostgateClassifier, BoostgateRanker, BoostgateRegressor
from tests.model.samples import mixed_frame

X, SIGNAL = mixed_frame()
NUMBERS = X[["size", "count"]].fillna(0).to_numpy()
LABELS = np.where(SIGNAL > 1, "yes", "no")


def expected_failures(estimator):
    reason = (
        "A row of weight k counts once in bins, leaf sizes and penalties, and k copies of it count k times."
    )
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@pytest.mark.filterwarnings("ignore:No qid or group", "ignore::boostgate.data.messages.DataWarning")
@parametrize_with_checks(
    [
        *(kind(n_estimators=10) for kind in (BoostgateClassifier, BoostgateRegressor)),
        *(kind(booster="gblinear", n_estimators=30) for kind in (BoostgateClassifier, BoostgateRegressor)),
        BoostgateRanker(n_estimators=5),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_equals_the_library_under_the_usual_names():
    usual = {
        "num_leaves": 7,
        "min_child_samples": 5,
        "reg_lambda": 2.0,
        "colsample_bytree": 0.8,
        "max_depth": -1,
    }
    classifier = BoostgateClassifier(n_estimators=10, random_state=3, **usual).fit(X, LABELS)
    booster = bg.GBTree(learning_rate=0.3, max_leaves=7, min_samples_leaf=5, l2=2.0, colsample_tree=0.8)
    model = bg.train(bg.Dataset(X, LABELS), booster=booster, n_rounds=10, seed=3)
    np.testing.assert_array_equal(classifier.predict_proba(X.iloc[:, ::-1])[:, 1], model.predict(X))
    np.testing.assert_array_equal(classifier.predict(X), model.predict_labels(X))
    assert list(classifier.feature_names_in_) == list(X.columns)
    assert classifier.feature_importances_.sum() == pytest.approx(1)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(classifier)).apply(X), model.leaf_indices(X))


@pytest.mark.filterwarnings("ignore:Column .* equals the target")
def test_text_in_polars_and_in_lists():
    rows = [["a", 1.0], ["b", 2.0], ["c", None]] * 40
    for data in (rows, pl.DataFrame(rows, schema=["t", "n"], orient="row")):
        assert BoostgateClassifier(n_estimators=20).fit(data, [0, 1, 2] * 40).score(data, [0, 1, 2] * 40) == 1


def test_grid_search_over_a_pipeline_in_two_processes():
    pipeline = make_pipeline(StandardScaler(), BoostgateRegressor(n_estimators=10))
    grid = {"boostgateregressor__learning_rate": [0.001, 0.3]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(NUMBERS, SIGNAL)
    assert search.best_params_ == {"boostgateregressor__learning_rate": 0.3}


def test_calibration():
    calibrated = CalibratedClassifierCV(BoostgateClassifier(n_estimators=10), cv=2).fit(X, LABELS)
    assert calibrated.score(X, LABELS) > 0.8


def test_weights_and_queries_are_routed():
    relevance, qid = np.digitize(SIGNAL, [0, 1, 2]), np.arange(len(X)) % 20
    weights = (SIGNAL > 1) * 1.0
    with sklearn.config_context(enable_metadata_routing=True):
        regressor = BoostgateRegressor(n_estimators=5).set_fit_request(sample_weight=True)
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), regressor)
        assert pipeline.fit(NUMBERS, SIGNAL, sample_weight=weights).predict(NUMBERS).min() > 1
        ranker = BoostgateRanker(n_estimators=20).set_fit_request(qid=True).set_score_request(qid=True)
        result = cross_validate(ranker, X, relevance, cv=GroupKFold(2), params={"qid": qid, "groups": qid})
    assert result["test_score"].min() > 0.8


def test_the_ranker_takes_sizes_or_ids_and_scores_ndcg():
    relevance, qid = np.digitize(SIGNAL, [0, 1, 2]), np.arange(len(X)) // 20
    ranker = BoostgateRanker(n_estimators=5).fit(X, relevance, group=[20] * 20)
    scores = ranker.predict(X)
    np.testing.assert_array_equal(scores, clone(ranker).fit(X, relevance, qid=qid).predict(X))
    expected = ndcg_score(2 ** relevance.reshape(20, 20) - 1, scores.reshape(20, 20), k=10)
    assert ranker.score(X, relevance, qid=qid) == pytest.approx(expected)


@pytest.mark.parametrize("given", [False, True])
def test_early_stopping(given):
    eval_set = [(X[:300], LABELS[:300]), (X[300:], LABELS[300:])] if given else None
    classifier = BoostgateClassifier(n_estimators=500, learning_rate=0.5, early_stopping_rounds=5)
    classifier.fit(X[:300], LABELS[:300], eval_set=eval_set)
    assert classifier.n_estimators_ == classifier.best_iteration_ + 1 == len(classifier.history_) - 5 < 200
    assert min(classifier.evals_result_[f"validation_{given:d}"]["logloss"]) == classifier.best_score_


def test_missing_labels_are_named_by_row():
    with pytest.raises(bg.DataError, match="rows 3 and 7"):
        BoostgateRegressor().fit(X, np.where(np.isin(np.arange(len(X)), [3, 7]), np.nan, SIGNAL))


def test_class_weights_equal_sample_weights():
    by_class = BoostgateClassifier(n_estimators=5, class_weight={"yes": 5, "no": 1}).fit(X, LABELS)
    by_row = BoostgateClassifier(n_estimators=5).fit(X, LABELS, np.where(LABELS == "yes", 5, 1))
    np.testing.assert_array_equal(by_class.predict_proba(X), by_row.predict_proba(X))


def test_a_warm_start_equals_one_fit():
    first = BoostgateRegressor(n_estimators=5, learning_rate=0.1).fit(X, SIGNAL)
    second = clone(first).fit(X, SIGNAL, init_model=first)
    np.testing.assert_array_equal(
        second.predict(X), first.set_params(n_estimators=10).fit(X, SIGNAL).predict(X)
    )


def test_linear_coefficients():
    ours = BoostgateRegressor(booster="gblinear", reg_alpha=0, reg_lambda=0).fit(NUMBERS, SIGNAL)
    theirs = LinearRegression().fit(NUMBERS, SIGNAL)
    np.testing.assert_allclose([*ours.coef_, ours.intercept_], [*theirs.coef_, theirs.intercept_], atol=1e-4)
    assert not hasattr(BoostgateRegressor(n_estimators=1).fit(NUMBERS, SIGNAL), "coef_")


def test_category_labels_and_hinge():
    classifier = BoostgateClassifier(objective="hinge", n_estimators=20).fit(
        X, pd.Series(LABELS, dtype="category")
    )
    assert not hasattr(classifier, "predict_proba")
    np.testing.assert_array_equal(classifier.predict(X) == "yes", classifier.decision_function(X) > 0)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"feature_fractoin": 0.5}, "Did you mean 'feature_fraction'"),
        ({"num_leaves": 4, "max_leaves": 5}, "the same setting"),
        ({"booster": "gblinear", "max_depth": 3}, "max_depth is for trees"),
        ({"booster": "dart"}, "booster is 'dart'"),
        ({"objective": "logistic"}, "is for binary classification"),
    ],
)
def test_refusals(parameters, message):
    with pytest.raises(bg.ParameterError, match=message):
        BoostgateRegressor(**parameters).fit(X, SIGNAL)
