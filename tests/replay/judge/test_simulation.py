"""A quick, seeded run of the simulation. Its bounds allow for the 1.1-point error of 400 trials."""

import pytest

from benchmarks.evidence import Experiment, skewed_cases


def experiment(metric, n_clusters, cluster_size, trials=400):
    return Experiment(metric, n_clusters, cluster_size, trials, population=200_000)


@pytest.mark.parametrize("shape", [(500, 1), (30, 20)])
@pytest.mark.parametrize("metric", ["score", "rmse", "auc", "ndcg@3", "accuracy"])
def test_intervals_cover_the_truth_and_rarely_pass_at_the_margin(metric, shape):
    coverage, passes = experiment(metric, *shape).at_the_margin()
    assert 0.92 <= coverage <= (1 if metric == "accuracy" else 0.98)
    assert passes <= 0.05


def test_ignoring_clusters_would_not():
    assert experiment("rmse", 30, 20, trials=100).at_the_margin(respect_clusters=False)[0] < 0.87


def test_twenty_null_slices_rarely_fail_a_good_candidate():
    assert experiment("rmse", 600, 8, trials=200).false_alarms() <= 0.06


@pytest.mark.parametrize(
    "case", ["rmse, lognormal against normal", "rmse, rare misses against normal", "auc 0.97, 15 positives"]
)
def test_skewed_data_rarely_passes_at_the_limit(case):
    found = skewed_cases()[case].outcomes(200)
    assert max(found["limit"][0], found["margin"][0]) <= 0.05 < found["plain limit"][0]


@pytest.mark.parametrize("case", ["rmse, normal against normal", "auc 0.9, 300 positives"])
def test_that_costs_little_power_on_normal_data(case):
    found = skewed_cases()[case].outcomes(200)
    assert max(found["limit"][1], found["margin"][1]) <= 0.07


@pytest.mark.parametrize("metric", ["calibration_error", "recall_gap@group", "cost"])
def test_the_reviewers_metrics_rarely_pass_at_the_limit(metric):
    assert max(experiment(metric, 500, 1, trials=150).false_passes()) <= 0.06
