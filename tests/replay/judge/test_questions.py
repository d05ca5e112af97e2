"""The reviewers' metrics, against scikit-learn or a direct count."""

import time

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve
from sklearn.dummy import DummyRegressor
from sklearn.neighbors import KNeighborsRegressor

from boostgate import ParameterError
from boostgate.replay import compare, decide
from tests.replay.scoring import judge, regression

N = 3000
_rng = np.random.default_rng(0)
_signal = _rng.normal(size=N)
SEX, WEIGHT = _rng.choice(["f", "m"], N), _rng.random(N) * (_rng.random(N) > 0.1)
Y = 1 * (_rng.random(N) < expit(2 * _signal))
NEW, OLD = expit(2 * _signal - (SEX == "f")), expit(_signal + _rng.normal(size=N))
TABLE = {"target": Y, "sex": SEX, "w": WEIGHT, "age": _rng.uniform(18, 90, N)}
COSTS = {"false_positive": 1, "false_negative": 5, "true_positive": -0.5}


def expected(p, cut, w):
    chosen = p > cut
    recalls = [sk.recall_score(Y[g], chosen[g], sample_weight=w[g]) for g in (SEX == "f", SEX == "m")]
    rates = [np.average(chosen[g], weights=w[g]) for g in (SEX == "f", SEX == "m")]
    return {
        "precision": sk.precision_score(Y, chosen, sample_weight=w),
        "recall": sk.recall_score(Y, chosen, sample_weight=w),
        "recall@0.7": sk.recall_score(Y, p > 0.7, sample_weight=w),
        "accuracy": sk.accuracy_score(Y, chosen, sample_weight=w),
        "brier": sk.brier_score_loss(Y, p, sample_weight=w),
        "cost": (sk.confusion_matrix(Y, chosen, sample_weight=w) * [[0, 1], [5, -0.5]]).sum() / w.sum(),
        "flip_rate": np.average(chosen != (cut < OLD), weights=w),
        "recall_gap@sex": np.ptp(recalls),
        "positive_rate_gap@sex": np.ptp(rates),
    }


@pytest.mark.parametrize("settings", [{}, {"threshold": 0.3, "weight": "w"}])
def test_each_equals_its_reference_and_has_an_interval(tmp_path, settings):
    cut, w = settings.get("threshold", 0.5), WEIGHT if settings else np.ones(N)
    criteria = {name: {"max": 9} for name in expected(NEW, cut, w)}
    result = judge(tmp_path, TABLE, NEW, OLD, criteria=criteria, costs=COSTS, evidence="interval", **settings)
    for values, p in ((result.metrics, NEW), (result.baseline_metrics, OLD)):
        assert {name: values[name] for name in criteria} == pytest.approx(expected(p, cut, w))
    assert all(check.interval[0] < check.estimate < check.interval[1] for check in result.checks)
    assert result.passed


def test_calibration_is_that_of_scikit_learns_curve(tmp_path):
    result = judge(tmp_path, TABLE, NEW, OLD, criteria={"calibration_error": {"max": 0.01}})
    observed, predicted = calibration_curve(Y, NEW, n_bins=10)
    counts = np.histogram(NEW, np.linspace(0, 1, 11))[0]
    assert result.metrics["calibration_error"] == pytest.approx(counts @ abs(observed - predicted) / N)
    drawn = [(b.predicted, b.observed, b.n_rows) for b in result.calibration if b.role == "candidate"]
    assert np.array(drawn) == pytest.approx(np.c_[predicted, observed, counts])


def test_costs_of_classes_and_of_quantities(tmp_path):
    table, served = {"target": list("aabbcc")}, list("abbcca")
    costs = {"a": {"b": 2, "c": 100}, "b": 3, "c": {"a": 7}}
    result = judge(tmp_path, table, served, list("aabbcc"), costs=costs, criteria={"flip_rate": {"max": 0.4}})
    assert (result.metrics["cost"], result.metrics["flip_rate"], result.verdict) == (2, 0.5, "FAIL")
    outputs, costs = np.array([2.5, 0.5, 1.5]), {"over": 1, "under": 5}
    assert judge(tmp_path, {"target": [1.5] * 3}, outputs, outputs, costs=costs).metrics["cost"] == 2


def test_a_broken_output_is_no_free_decision(tmp_path):
    broken = np.where(np.arange(N) == 5, np.nan, NEW)
    for name in ("cost", "flip_rate", "recall_gap@sex"):
        assert judge(tmp_path, TABLE, broken, OLD, costs=COSTS, criteria={name: {"max": 9}}).verdict == "FAIL"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"criteria": {"cost": {"max": 1}}}, "cost needs prices"),
        ({"costs": {"false_positives": 1}}, "Did you mean 'false_positive'"),
        ({"criteria": {"fliprate": {"max": 1}}}, "Did you mean 'flip_rate'"),
        ({"criteria": {"flip_rate": {"max": 1}}, "threshold": 30}, "threshold"),
        ({"criteria": {"latency_ms": {"max": 1}}}, "didn't measure"),
        ({"must_improve": []}, "empty"),
    ],
)
def test_what_cannot_be_answered_is_refused(tmp_path, settings, message):
    with pytest.raises(ParameterError, match=message):
        judge(tmp_path, TABLE, NEW, OLD, **settings)


def test_must_improve_needs_a_significant_gain_and_every_rule(tmp_path):
    def verdict(noise, **settings):
        return judge(
            tmp_path, *regression(noise=(noise, 1.0)), must_improve=["rmse", "mae"], **settings
        ).verdict

    lax = {"criteria": {"rmse": {"worse_by": 9}}}
    assert [verdict(noise, **lax) for noise in (0.7, 0.88, 1.3)] == ["PASS", "INCONCLUSIVE", "FAIL"]
    assert verdict(0.7, criteria={"mae": {"max": 0.1}}) == "FAIL"
    table, outputs, _ = regression()
    assert judge(tmp_path, table, outputs, outputs, must_improve="rmse").verdict == "FAIL"


def test_latency_and_size_are_measured_in_the_replay_and_can_be_judged_again(tmp_path):
    class Slow(KNeighborsRegressor):
        def predict(self, X):
            time.sleep(0.002)
            return np.zeros(len(X))

    rows = pd.DataFrame({"x": np.arange(2000.0), "target": 0.5})
    models = (each.fit(rows[["x"]], rows.target) for each in (Slow(), DummyRegressor()))
    config = {"criteria": {"latency_ms": {"max": 1.5}, "model_mb": {"worse_by": 0}}, "evidence": "interval"}
    result = compare(*models, rows, config=config, scores=tmp_path / "s.parquet")
    assert result.metrics["latency_ms"] >= 2
    assert result.baseline_metrics["model_mb"] < 0.032 < result.metrics["model_mb"]
    assert [check.verdict != "PASS" for check in result.checks] == [True, True]
    by_size = {"model_mb": {"max": 1}, "rmse": {"skip": True}}
    assert decide(tmp_path / "s.parquet", {"criteria": by_size, "evidence": "interval"}).passed


def test_a_threshold_cuts_scores_on_a_scale_of_their_own(tmp_path):
    rules = {name: {"worse_by": 1} for name in ("precision", "recall", "flip_rate")}
    result = judge(tmp_path, TABLE, 1000 * NEW, 1000 * OLD, criteria=rules, threshold=400)
    truth = expected(NEW, 0.4, np.ones(N))
    assert {name: result.metrics[name] for name in rules} == pytest.approx(
        {name: truth[name] for name in rules}
    )


@pytest.mark.parametrize(("settings", "is_noted"), [({}, True), ({"positive_label": "fraud"}, False)])
def test_a_positive_class_that_is_the_commoner_one_must_be_named(tmp_path, settings, is_noted):
    labels = np.where(NEW > 0.8, "fraud", "ok")
    result = judge(tmp_path, {"target": labels}, labels, criteria={"recall": {"min": 0.5}}, **settings)
    assert ("'ok', counts as positive" in " ".join(result.reasons)) == is_noted
    assert result.passed != is_noted
