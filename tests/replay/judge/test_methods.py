"""The intervals against SciPy, statsmodels, published values and brute force."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from boostgate import metrics
from boostgate.predictions import Predictions
from boostgate.replay.judge import intervals
from boostgate.replay.judge.intervals import holm
from boostgate.replay.suites.tabular.calibration import CalibrationMeasure
from tests.metrics.references import CASES, SURVIVAL_CASES, sample
from tests.replay.scoring import judge, regression

MAE = {"mae": {"worse_by": 0}}


def errors(table, *outputs):
    return [np.abs(output - table["target"]) for output in outputs]


def test_a_mean_gets_the_paired_t_interval_and_slices_its_test(tmp_path):
    data = regression(noise=(1.3, 1))
    result = judge(tmp_path, *data, criteria=MAE, confidence=0.9, slices="region")
    ours, theirs = errors(*data)
    assert result.checks[0].interval == pytest.approx(stats.ttest_rel(ours, theirs).confidence_interval(0.9))
    rows = [data[0]["region"] == each.value for each in result.slices]
    expected = multipletests([stats.ttest_rel(ours[r], theirs[r]).pvalue for r in rows], method="holm")[1]
    assert [each.p_value for each in result.slices] == pytest.approx(expected)


def test_a_percent_margin_counts_the_baselines_noise(tmp_path):
    data = regression()
    check = judge(tmp_path, *data, criteria={"mae": {"worse_by_percent": 30}}).checks[0]
    ours, theirs = errors(*data)
    assert np.subtract(check.interval, check.limit) == pytest.approx(
        stats.ttest_rel(ours, 1.3 * theirs).confidence_interval()
    )


def test_clusters_get_the_cluster_robust_interval(tmp_path):
    data = regression()
    ours, theirs = errors(*data)
    fit = sm.OLS(ours - theirs, np.ones(400)).fit(
        cov_type="cluster", cov_kwds={"groups": data[0]["customer"]}, use_t=True
    )
    assert judge(tmp_path, *data, criteria=MAE, cluster="customer").checks[0].interval == pytest.approx(
        fit.conf_int()[0]
    )


def decisions(both, ours_only, theirs_only, neither):
    counts = [both, ours_only, theirs_only, neither]
    return (
        {"target": np.ones(sum(counts), int)},
        np.repeat([1, 1, 0, 0], counts),
        np.repeat([1, 0, 1, 0], counts),
    )


@pytest.mark.parametrize("counts", [(43, 0, 1, 0), (794, 150, 86, 570), (90, 0, 0, 10), (0, 20, 0, 0)])
def test_accuracy_gets_tangos_interval_and_wilsons(tmp_path, counts):
    paired, alone = judge(
        tmp_path, *decisions(*counts), criteria={"accuracy": {"worse_by": 0, "min": 0}}
    ).checks
    n, gains, losses = sum(counts), counts[1], counts[2]
    assert alone.interval == pytest.approx(proportion_confint(counts[0] + gains, n, method="wilson"))
    for end in paired.interval:
        if abs(end) < 1 - 1e-9:  # the score statistic, with its nuisance parameter found by search
            lost = np.linspace(max(0, -end), (1 - end) / 2, 200_001)
            chances = np.clip([lost + end, lost, 1 - 2 * lost - end], 1e-300, None)
            fitted = lost[np.argmax([gains, losses, n - gains - losses] @ np.log(chances))]
            statistic = (gains - losses - n * end) / np.sqrt(n * (2 * fitted + end * (1 - end)))
            assert abs(statistic) == pytest.approx(1.96, abs=1e-3)


def test_no_disagreement_in_few_clusters_proves_little(tmp_path):
    table, *outputs = decisions(900, 0, 0, 100)
    settings = {"criteria": {"accuracy": {"worse_by": 0.01}}, "evidence": "interval"}
    assert judge(tmp_path, table, *outputs, **settings).verdict == "PASS"
    assert (
        judge(tmp_path, table | {"c": np.arange(1000) % 20}, *outputs, cluster="c", **settings).verdict
        == "INCONCLUSIVE"
    )


def test_a_perfect_ranking_of_few_rows_proves_little(tmp_path):
    y = np.arange(40) % 2
    result = judge(tmp_path, {"target": y}, 0.2 + y / 2, criteria={"auc": {"min": 0.99}}, evidence="interval")
    assert (result.metrics["auc"], result.verdict) == (1, "INCONCLUSIVE")


@pytest.mark.parametrize("metric", ["auc", "f1", "r2", "ndcg@3"])
def test_a_slice_is_measured_as_if_it_were_alone(tmp_path, metric):
    rng = np.random.default_rng(0)
    queries, outputs = rng.integers(200, size=900), rng.random((2, 900))
    table = {
        "target": rng.integers(2, size=900),
        "w": rng.integers(3, size=900),
        "qid": queries,
        "s": queries % 3,
    }
    settings = {"criteria": {metric: {"worse_by": 0}}, "weight": "w", "cluster": "qid"}
    for found in judge(tmp_path, table, *outputs, slices="s", **settings).slices:
        rows = table["s"] == int(found.value)
        alone = judge(
            tmp_path, {name: column[rows] for name, column in table.items()}, *outputs[:, rows], **settings
        )
        assert found.candidate == pytest.approx(alone.metrics[metric])
        assert found.interval == pytest.approx(alone.checks[0].interval)


def test_auc_gets_delongs_variance(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.random(600) < 0.3
    outputs = [(y + rng.normal(size=600)).round(1) for _ in range(2)]
    ours, theirs = ((np.sign(each[y][:, None] - each[~y]) + 1) / 2 for each in outputs)
    variance = sum(
        np.var((ours - theirs).mean(axis), ddof=1) / n for axis, n in ((1, y.sum()), (0, (~y).sum()))
    )
    low, high = judge(tmp_path, {"target": y}, *outputs, criteria={"auc": {"worse_by": 0}}).checks[0].interval
    assert (high - low) / 2 == pytest.approx(stats.t.ppf(0.975, y.sum() - 1) * variance**0.5, rel=0.002)


@pytest.mark.parametrize(
    "case",
    [
        c
        for c in CASES + SURVIVAL_CASES
        if "accuracy" not in c.name and c.name != "coverage" and c.task != "indices"
    ],
    ids=str,
)
def test_every_interval_is_close_to_a_real_jackknife(tmp_path, monkeypatch, case):
    # Without the allowances for skew and bias, which the simulation tests.
    for allowance in ("_MOST_ERRORS", "_LOGIT_ROWS", "_UNSEEN_MISTAKE"):
        monkeypatch.setattr(intervals, allowance, 1e-9)
    monkeypatch.delattr(CalibrationMeasure, "estimates")
    rng = np.random.default_rng(1)
    output, targets = sample(case.task, 1200, rng)
    clusters, queries, weights = np.arange(1200) // 30, np.arange(1200) // 6, 0.5 + rng.random(1200)
    columns = {f"y{k}": column for k, column in enumerate(targets.reshape(1200, -1).T)}
    settings = {"target": list(columns), "weight": "w", "cluster": "c", "prediction_kind": case.kind}
    table = columns | {"w": weights, "c": clusters, "qid": queries}
    low, high = (
        judge(tmp_path, table, output, output[::-1], criteria={case.name: {"worse_by": 0}}, **settings)
        .checks[0]
        .interval
    )

    def gap(rows):
        truth = targets[rows], weights[rows], queries[rows]
        ours, theirs = (
            metrics.get(case.name).compute(Predictions(case.kind, o[rows]), *truth)
            for o in (output, output[::-1])
        )
        return ours - theirs

    error = np.sqrt(39 * np.var([gap(clusters != left_out) for left_out in range(40)]))
    assert (high - low) / 2 == pytest.approx(stats.t.ppf(0.975, 39) * error, rel=0.03)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_matches_its_definition(p_values):
    ordered = sorted(p_values)
    expected = [
        min(1, max((len(ordered) - i) * q for i, q in enumerate(ordered) if q <= p)) for p in p_values
    ]
    assert holm(np.array(p_values)) == pytest.approx(expected)
