"""The default evidence: no pass by luck, and none withheld from a plainly better model."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

from benchmarks.guarded import CASES, against_a_constant
from boostgate.replay import compare
from boostgate.replay.deciding import decide
from tests.replay.scoring import RUN, judge, judge_meals, meal_row, plan, regression

MAE = {"mae": {"worse_by": 0}}


def chances(n, seed=0):
    rng = np.random.default_rng(seed)
    odds = rng.normal(0, 1.5, n)
    table = {"target": (rng.random(n) < expit(odds)).astype(int), "sex": np.arange(n) % 2}
    return table, expit(odds + 0.3 * rng.normal(size=n))


@pytest.mark.parametrize("n_rows", [30, 300])
@pytest.mark.parametrize("case", ["log loss, overconfident", "RMSE, lognormal noise", "AUC 0.8"])
def test_a_candidate_that_is_one_percent_worse_seldom_passes(case, n_rows):
    assert CASES[case].passes(n_rows, 0.01, 200) <= 0.05


@pytest.mark.parametrize("case", ["log loss, noisier", "RMSE, lognormal noise"])
def test_one_that_is_five_percent_better_mostly_does(case):
    assert CASES[case].passes(1000, -0.05, 100) >= 0.8


def test_the_bound_is_students_with_the_correction_for_skewness(tmp_path):
    table, *outputs = regression(900, noise=(0.95, 1))
    ours, theirs = (np.abs(each - table["target"]) for each in outputs)
    skew = 7 / 30 + 3 * max(0, stats.skew(ours - theirs)) / 30
    critical = stats.t.ppf(0.95, 899) + skew * (2 * stats.norm.ppf(0.95) ** 2 + 1) / 6
    expected = np.mean(ours - theirs) + critical * stats.sem(ours - 1.01 * theirs)
    (check,) = judge(tmp_path, table, *outputs, criteria=MAE).checks
    assert check.bound == pytest.approx(expected)
    assert (check.verdict == "PASS") == (expected <= 0.01 * theirs.mean())


def test_a_lucky_value_is_inconclusive_and_the_rows_that_it_asks_for_settle_it(tmp_path):
    table, candidate, baseline = regression(200, seed=1)
    errors = [each - table["target"] for each in (candidate, baseline)]
    errors[0] *= 0.97 * np.sqrt(np.mean(errors[1] ** 2) / np.mean(errors[0] ** 2))
    result = judge(tmp_path, {"target": np.full(200, 0.5)}, *(0.5 + each for each in errors))
    needed = result.checks[0].rows_needed
    assert (result.verdict, f"About {needed:,} rows" in result.reasons[0]) == ("INCONCLUSIVE", True)
    assert result.summary.endswith(f"about {needed:,}. A PASS takes 95% confidence.")
    assert decide(result.scores_path, {"evidence": "point"}).summary.endswith("luck is not ruled out.")
    rng, passed = np.random.default_rng(0), []
    for _ in range(40):
        rows = rng.integers(200, size=needed)
        passed.append(
            judge(tmp_path, {"target": np.full(needed, 0.5)}, *(0.5 + e[rows] for e in errors)).passed
        )
    assert 0.65 <= np.mean(passed) <= 0.97


@given(st.integers(0, 1000), st.integers(10, 200), st.floats(0.5, 1.2), st.sampled_from([1e-6, 1, 1e6]))
def test_it_fails_as_point_evidence_does_and_passes_less_in_any_unit(tmp_path_factory, seed, n, size, unit):
    folder = tmp_path_factory.mktemp("guard")
    table, *outputs = regression(n, seed, noise=(size, 1))
    guarded = judge(folder, table, *outputs)
    point = decide(guarded.scores_path, {"evidence": "point"})
    assert (guarded.verdict == "FAIL") == (point.verdict == "FAIL")
    scaled = judge(folder, {"target": unit * table["target"]}, *(unit * each for each in outputs))
    assert scaled.verdict == guarded.verdict


@pytest.mark.parametrize(("n_rows", "n_clusters", "passes"), [(9, 9, False), (400, 9, False), (10, 10, True)])
def test_nothing_passes_on_under_ten_rows_or_clusters(tmp_path, n_rows, n_clusters, passes):
    units = np.arange(n_rows) % n_clusters
    table = {"target": np.linspace(0.5, 9.5, n_rows), "unit": units}
    perfect, poor = table["target"], table["target"] + 5
    assert judge(tmp_path, table, perfect, poor, cluster="unit").passed == passes
    assert judge(tmp_path, table, perfect, poor, cluster="unit", evidence="point").passed
    rows, plans = [meal_row(household=int(unit)) for unit in units], [plan("congee")] * n_rows
    assert judge_meals(tmp_path, rows, plans, plans).passed == passes
    assert judge_meals(tmp_path, rows, plans).passed == passes


def test_the_meal_plans_own_rules_go_by_the_measured_values_and_others_do_not(tmp_path):
    rows = [meal_row(household=at) for at in range(20)]
    candidate, baseline = (
        [plan("congee" if at % 2 == odd else "satay") for at in range(20)] for odd in (0, 1)
    )
    result = judge_meals(tmp_path, rows, candidate, baseline)
    assert (result.passed, "measured values" in result.summary) == (True, True)
    own = {"plan_alignment_score": {"min": 0.5}}
    assert judge_meals(tmp_path, rows, candidate, baseline, criteria=own).verdict == "INCONCLUSIVE"


@pytest.mark.parametrize(
    "metric", ["logloss", "auc", "accuracy", "f1", "calibration_error", "recall_gap@sex", "flip_rate"]
)
def test_an_identical_model_passes(tmp_path, metric):
    table, output = chances(200)
    rule = {"max": 0} if metric == "flip_rate" else {"worse_by": 0}
    assert judge(tmp_path, table, output, output, criteria={metric: rule}).passed


def test_decisions_that_merely_agree_on_a_few_rows_prove_little(tmp_path):
    costs = {"costs": {"false_negative": 5, "false_positive": 1}, "criteria": {"cost": {"worse_by": 0}}}
    for n_rows, verdict in ((40, "INCONCLUSIVE"), (2000, "PASS")):
        table, output = chances(n_rows)
        assert judge(tmp_path, table, 1 * (output > 0.5), 1 * (output > 0.5)).verdict == verdict
        assert judge(tmp_path, table, (output + 0.5) / 2, output, **costs).verdict == verdict


def test_without_a_baseline_the_tolerance_is_a_percent_of_the_limit(tmp_path):
    data = regression(2000)[:2]
    (check,) = judge(tmp_path, *data, criteria={"rmse": {"max": 9}}).checks
    for limit, verdict in ((check.bound / 1.009, "PASS"), (check.bound / 1.011, "INCONCLUSIVE")):
        assert judge(tmp_path, *data, criteria={"rmse": {"max": limit}}).verdict == verdict
        # A poor baseline doesn't widen it.
        assert judge(tmp_path, *data, data[1] + 99, criteria={"rmse": {"max": limit}}).verdict == verdict


@pytest.mark.parametrize("evidence", ["guarded", "interval"])
def test_a_huge_miss_of_both_models_hides_no_gain(tmp_path, evidence):
    rng = np.random.default_rng(0)
    level = rng.normal(6.2, 0.45, 7000)
    wages = np.append(19_000, np.exp(level + rng.normal(0, 0.48, 7000))[1:])
    result = judge(tmp_path, {"target": wages}, np.exp(level + 0.11), np.full(7000, 600.0), evidence=evidence)
    assert (result.passed, "may be chance" in result.summary) == (True, False)


@pytest.mark.parametrize("evidence", ["guarded", "interval"])
def test_nor_do_a_few_confident_mistakes(tmp_path, evidence):
    target = np.arange(284) % 2
    ours = np.exp(-np.append([4.6, 3.5, 3, 2.5, 2, 2], np.random.default_rng(0).exponential(0.08, 278)))
    candidate, baseline = (np.where(target, right, 1 - right) for right in (ours, 0.2 + 0.55 * ours))
    result = judge(tmp_path, {"target": target}, candidate, baseline, evidence=evidence)
    assert (result.passed, "may be chance" in result.summary) == (True, False)


@pytest.mark.parametrize("metric", ["mae", "rmse", "r2"])
def test_the_baselines_huge_misses_neither_hide_a_gain_nor_stand_for_one(tmp_path, metric):
    for size, n_misses, verdict in ((0.5, 1, "PASS"), (0.5, 3, "PASS"), (1.2, 1, "INCONCLUSIVE")):
        table, candidate, baseline = regression(100, noise=(size, 1))
        baseline[:n_misses] += 300 * 0.5 ** np.arange(n_misses)
        result = judge(tmp_path, table, candidate, baseline, criteria={metric: {"worse_by": 0}})
        assert result.verdict == verdict


@pytest.mark.parametrize("evidence", ["guarded", "interval"])
def test_further_tries_need_more_to_pass_and_no_more_to_fail(tmp_path, evidence):
    worn = dataclasses.replace(RUN, provenance={"n_tries": 10})
    table, better, worse = regression(400, seed=3, noise=(0.9, 1))
    worse = table["target"] + (worse - table["target"]) * 1.14 * np.std(better - table["target"]) / np.std(
        worse - table["target"]
    )
    assert judge(tmp_path, table, better, worse, evidence=evidence).passed
    result = judge(tmp_path, table, better, worse, evidence=evidence, run=worn)
    assert result.verdict == "INCONCLUSIVE"
    assert "99.95% confidence, raised from 95% as these rows have judged 10 candidates" in result.summary
    assert judge(tmp_path, table, worse, better, evidence=evidence, run=worn).verdict == "FAIL"


@pytest.mark.parametrize(("size", "sentence"), [(1.02, "That may be chance"), (2, "Chance doesn't explain")])
def test_a_fail_says_how_sure_it_is(tmp_path, size, sentence):
    table, baseline, _ = regression()
    candidate = table["target"] + size * (baseline - table["target"])[::-1]
    assert sentence in judge(tmp_path, table, candidate, baseline).summary


@pytest.mark.parametrize(
    ("settings", "doubt"),
    [
        ({"slices": "customer"}, "No slice could be judged"),
        ({"slices": "auto"}, "unlikely to find any"),
        ({"criteria": {"mae": {"max": 9}}}, "no rule says how much worse"),
    ],
)
def test_what_puts_a_pass_in_doubt_rules_it_out_but_for_point_evidence(tmp_path, settings, doubt):
    data = regression(200, noise=(2, 1) if "criteria" in settings else (0.5, 1))
    result = judge(tmp_path, *data, **settings)
    assert (result.verdict, doubt in result.reasons[0]) == ("INCONCLUSIVE", True)
    noted = judge(tmp_path, *data, **settings, evidence="point")
    assert (noted.passed, doubt in " ".join(noted.warnings)) == (True, True)


def test_a_column_that_followed_the_action_cannot_pass_a_worse_policy():
    rng, n = np.random.default_rng(4), 4000
    coupon = rng.integers(2, size=n)
    minutes = rng.normal(-0.05 * coupon, 1)
    log = pd.DataFrame({"age": rng.random(n), "action": coupon, "propensity": 0.5, "minutes": minutes})
    log["reward"] = minutes + 0.04 * coupon + 0.1 * rng.normal(size=n)  # a coupon loses 0.01
    always, never = (lambda rows, action=action: np.full(len(rows), action) for action in (1, 0))
    for config in (None, {"criteria": {"ips": {"worse_by": 9}}, "must_improve": "doubly_robust"}):
        result = compare(always, never, log, suite="off_policy", config=config)
        assert result.comparisons[0].interval[0] > 0  # doubly_robust is fooled
        assert (result.verdict, "must also hold by snips" in result.reasons[0]) == ("INCONCLUSIVE", True)


@pytest.mark.parametrize(("name", "task"), [("concrete", "regression"), ("mammography", "binary")])
def test_a_default_fit_passes_against_a_constant(real_data, name, task):
    assert against_a_constant(pd.read_parquet(real_data / f"{name}.parquet"), task, 2000).passed
