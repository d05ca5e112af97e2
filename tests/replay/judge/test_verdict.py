import dataclasses
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from boostgate.errors import DataError, ParameterError
from boostgate.replay import scores
from boostgate.replay.deciding import decide
from boostgate.replay.judge import jackknife
from boostgate.replay.outcome import with_run
from boostgate.replay.suites.meal_plan.suite import SCORES
from tests.replay.scoring import RUN, judge, judge_meals, meal_row, plan, regression

FIXTURES = Path(__file__).parents[1] / "fixtures"
RULES = [{"worse_by": 1e9}, {"worse_by_percent": 1e9}, {"min": -1e9}, {"max": 1e9}]


def meal_verdict(folder, candidate, baseline):
    """The verdict on a saved record whose five scores are replaced by these."""
    rows, plans = [meal_row(household=at) for at in range(10)], [plan("congee")] * 10
    path = judge_meals(folder, rows, plans, plans).scores_path
    table = pq.read_table(path)
    for role, values in (("candidate", candidate), ("baseline", baseline)):
        for name, value in zip(SCORES, values, strict=True):
            at = table.schema.get_field_index(f"{role}_{name}")
            table = table.set_column(at, table.field(at), pa.array(np.full(10, value, float)))
    pq.write_table(table, path)
    return decide(path)


def test_the_text_has_the_agreed_layout(tmp_path):
    result = meal_verdict(tmp_path, [0.872, 1, 0.921, 0.834, 0.756], [0.845, 1, 0.908, 0.841, 0.762])
    assert with_run(result, action="Model marked as candidate").to_text().splitlines()[:14] == [
        "Offline Evaluation Results",
        "==========================",
        "Model: planner_model v4",
        "Dataset: /datasets/planner/2025-01-03",
        "",
        "Metrics:",
        "  plan_alignment_score:      0.872 (baseline: 0.845) ✓",
        "  constraint_respect_score:  1.000 (baseline: 1.000) ✓",
        "  edit_distance_score:       0.921 (baseline: 0.908) ✓",
        "  diversity_score:           0.834 (baseline: 0.841) ✓",
        "  leftovers_score:           0.756 (baseline: 0.762) ✓",
        "",
        "Result: PASS",
        "Action: Model marked as candidate",
    ]


@pytest.mark.parametrize(("step", "verdict"), [(1e-9, "PASS"), (0, "PASS"), (-1e-9, "FAIL")])
@pytest.mark.parametrize(("score", "bound"), [(0, 0.7), (2, 0.7), (3, 0.665), (4, 0.665)])
def test_each_meal_criterion_above_at_and_below_its_bound(tmp_path, score, bound, step, verdict):
    baseline = [0.7, 1, 0.7, 0.7, 0.7]
    result = meal_verdict(tmp_path, [*baseline[:score], bound + step, *baseline[score + 1 :]], baseline)
    assert result.verdict == verdict
    assert [reason.split()[0] for reason in result.reasons] == [SCORES[score]] * (verdict == "FAIL")


@pytest.mark.parametrize(("step", "verdict"), [(-1e-9, "PASS"), (0, "PASS"), (1e-9, "FAIL")])
@pytest.mark.parametrize(
    ("rule", "bound"),
    [
        ({"worse_by": 0.1}, 0.4),
        ({"worse_by_percent": 10}, 0.33),
        ({"max": 0.7}, 0.7),
        ({"worse_by": -0.1}, 0.2),
    ],
)
def test_each_rule_on_a_loss_above_at_and_below_its_bound(tmp_path, rule, bound, step, verdict):
    result = judge(
        tmp_path,
        {"target": np.zeros(10)},
        np.full(10, bound + step),
        np.full(10, 0.3),
        criteria={"mae": rule, "rmse": {"skip": True}},
    )
    assert (result.verdict, result.exit_code, bool(result)) == (
        verdict,
        int(verdict == "FAIL"),
        verdict == "PASS",
    )


def test_a_percentage_of_a_negative_baseline_still_allows_room(tmp_path):
    table = {"target": [-1.0, 1.0]}
    verdicts = [
        judge(
            tmp_path, table, [x, -x], [1, -1], criteria={"r2": {"worse_by_percent": 10}}, evidence="point"
        ).verdict
        for x in (1.05, 1.1)
    ]
    assert verdicts == ["PASS", "FAIL"]


def test_equal_scores_pass_whatever_the_order_of_summation(tmp_path):
    errors = np.random.default_rng(0).lognormal(0, 3, 5000)
    for ours, theirs in ((np.sort(errors), errors), (errors, np.sort(errors))):
        assert judge(
            tmp_path,
            {"target": np.zeros(5000)},
            ours,
            theirs,
            criteria={"mae": {"worse_by": 0}},
            evidence="point",
        ).passed


def test_a_baseline_of_zero_leaves_no_room(tmp_path):
    result = judge(
        tmp_path,
        {"target": np.zeros(20)},
        np.full(20, 0.1),
        np.zeros(20),
        criteria={"mae": {"worse_by_percent": 5}},
    )
    assert result.verdict == "FAIL"
    assert "mae is 0.1000 against the baseline's 0," in result.reasons[0]


@pytest.mark.parametrize("evidence", ["guarded", "point", "interval"])
def test_auc_of_one_class_never_passes(tmp_path, evidence):
    p = np.linspace(0.1, 0.9, 50)
    for rule in RULES:
        result = judge(
            tmp_path, {"target": np.ones(50, int)}, p, p, criteria={"auc": rule}, evidence=evidence
        )
        assert result.verdict == "INCONCLUSIVE"
        assert "auc is undefined" in result.reasons[0]
        assert "only one class" in result.reasons[0]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, None])
@pytest.mark.parametrize("role", ["candidate", "baseline"])
def test_a_prediction_that_is_not_finite_never_passes(tmp_path, role, value):
    sound = np.linspace(0.1, 0.9, 50).tolist()
    outputs = {"candidate": sound, "baseline": sound, role: [*sound[:7], value, *sound[8:]]}
    path = judge(tmp_path, {"target": np.arange(50) % 2}, *outputs.values()).scores_path
    names = ["rmse", "logloss", "accuracy", "auc", "f1"]
    for rule in RULES:
        result = decide(path, {"criteria": dict.fromkeys(names, rule)})
        assert {check.verdict for check in result.checks} == {
            "FAIL" if role == "candidate" else "INCONCLUSIVE"
        }
        for name, reason in zip(names, result.reasons, strict=True):
            assert reason == f"{name} is undefined (NaN) for the {role}: it gives NaN or infinity in row 7."
    assert json.loads(result.to_json(), parse_constant=pytest.fail)["verdict"] == result.verdict
    assert "NaN" in result.to_html()


def test_mape_on_zero_targets_never_passes(tmp_path):
    result = judge(tmp_path, {"target": [0.0, 1.5]}, [0.1, 9], [0.2, 1.5], criteria={"mape": {"worse_by": 0}})
    assert (result.verdict, "targets are 0" in result.reasons[0]) == ("INCONCLUSIVE", True)


def test_intervals_pass_fail_or_say_how_many_rows_are_needed(tmp_path):
    first = judge(tmp_path, *regression(), evidence="interval")
    check = first.checks[0]
    low, high = check.interval
    for margin, verdict in (
        (high + 1e-6, "PASS"),
        (high - 1e-6, "INCONCLUSIVE"),
        (low + 1e-6, "INCONCLUSIVE"),
        (low - 1e-6, "FAIL"),
    ):
        assert (
            decide(
                first.scores_path, {"evidence": "interval", "criteria": {"rmse": {"worse_by": margin}}}
            ).verdict
            == verdict
        )
    assert first.exit_code == 3
    assert f"About {check.rows_needed:,} rows" in first.reasons[0]
    # The textbook size for 80% power at a two-sided 5%.
    deviation = (high - low) / 2 / 1.966 * 400**0.5
    assert check.rows_needed == pytest.approx((2.8 * deviation / check.estimate) ** 2, rel=0.05)


def test_too_few_clusters_cannot_pass_on_intervals(tmp_path):
    result = judge(tmp_path, *regression(noise=(0.1, 9)), evidence="interval", cluster="region")
    assert result.verdict == "INCONCLUSIVE"
    assert "rests on 4 values of region" in result.reasons[0]
    assert decide(result.scores_path, {"evidence": "interval"}).verdict == "INCONCLUSIVE"


@pytest.mark.parametrize("evidence", ["guarded", "point", "interval"])
def test_a_slice_that_is_worse_fails_a_candidate_that_is_better_overall(tmp_path, evidence):
    table, candidate, baseline = regression(800, noise=(0.3, 1))
    west = table["region"] == "west"
    candidate[west] += 1.4
    table["region"] = ["tiny"] * 3 + [None] * 40 + table["region"][43:].tolist()
    result = judge(
        tmp_path, table, candidate, baseline, slices="region", cluster="customer", evidence=evidence
    )
    assert (result.checks[0].verdict, result.verdict) == ("PASS", "FAIL")
    statuses = {each.value: each.status for each in result.slices}
    assert statuses == {
        "east": "ok",
        "north": "ok",
        "south": "ok",
        "west": "worse",
        "(as in row 0)": "too_small",
        "(missing)": "too_small",
    }
    assert "slice region = west" in result.reasons[0]
    assert "region = (as in row 0)" in result.to_text()
    assert decide(result.scores_path, {"slices": "region", "criteria": {"rmse": {"worse_by": 0.6}}}).passed


def test_a_doubt_rules_out_a_pass(tmp_path):
    run = dataclasses.replace(RUN, doubts=("The model differs on replay.",))
    result = judge(tmp_path, *regression(noise=(0.1, 1)), run=run)
    assert (result.verdict, result.reasons) == ("INCONCLUSIVE", run.doubts)


def test_without_a_baseline_only_absolute_rules_apply(tmp_path):
    result = judge(
        tmp_path, *regression()[:2], criteria={"rmse": {"worse_by": 0, "max": 2}, "mae": {"worse_by": 0}}
    )
    assert [(check.metric, check.kind) for check in result.checks] == [("rmse", "max")]
    assert (result.passed, result.baseline_metrics) == (True, {})
    assert "no baseline" in result.to_html()


def test_many_chunks_give_the_result_of_one(tmp_path, monkeypatch):
    table, *outputs = regression(1500)
    table |= {"target": table["target"] > 10, "customer": (np.arange(1500) * 7 % 400).astype(str)}
    outputs = [1 / (1 + np.exp(10 - each)) for each in outputs]
    criteria = {name: {"worse_by": 0} for name in ("auc", "f1", "r2", "accuracy")}

    def numbers():
        result = judge(
            tmp_path, table, *outputs, criteria=criteria, cluster="customer", slices="region", batch_size=100
        )
        found = [
            (each.candidate, each.baseline, *each.interval) for each in (*result.comparisons, *result.slices)
        ]
        return found, [example.row for example in result.regressions]

    whole = numbers()
    monkeypatch.setattr(scores, "_CHUNK_ROWS", 256)
    monkeypatch.setattr(jackknife, "_MOST_PAIRS", 100)
    chunked = numbers()
    assert pq.ParquetFile(tmp_path / "scores.parquet").num_row_groups == 6
    np.testing.assert_allclose(chunked[0], whole[0], rtol=1e-9)
    assert chunked[1] == whole[1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"slices": "region"}, "replay with it under `keep`"), ({"weight": "customer"}, "Replay again")],
)
def test_deciding_again_refuses_what_was_not_saved(tmp_path, settings, message):
    with pytest.raises(ParameterError, match=message):
        decide(judge(tmp_path, *regression()).scores_path, settings)


def test_a_damaged_foreign_or_newer_file_is_refused(tmp_path):
    path = Path(judge(tmp_path, *regression()).scores_path)
    content, table = path.read_bytes(), pq.read_table(path)
    for damaged in (content[:-20], content[:5000] + b"\xff\x00\xff" + content[5003:]):
        path.write_bytes(damaged)
        with pytest.raises(DataError, match="damaged"):
            decide(path)
    for edited, message in (
        (table.replace_schema_metadata(), "not a file of scores"),
        (table.replace_schema_metadata({"boostgate.scores": '{"version": 99}'}), "Upgrade"),
        (table.drop_columns("baseline_prediction"), "damaged"),
        (table[:0], "no rows"),
    ):
        pq.write_table(edited, path)
        with pytest.raises(DataError, match=message):
            decide(path)


@pytest.mark.parametrize(
    ("name", "verdict", "metric", "value"),
    [("tabular", "PASS", "accuracy", 0.75), ("meal_plan", "FAIL", "constraint_respect_score", 0.5)],
)
def test_files_of_the_first_format_still_open(name, verdict, metric, value):
    result = decide(FIXTURES / f"scores_v1_{name}.parquet")
    assert (result.verdict, result.metrics[metric]) == (verdict, value)
    assert verdict in result.to_html()


def test_a_file_of_the_third_format_gives_what_it_gave():
    result = decide(FIXTURES / "scores_v3_tabular.parquet")
    assert (result.verdict, result.evidence, result.n_clusters) == ("INCONCLUSIVE", "guarded", 20)
    assert result.metrics["rmse"] == pytest.approx(0.95703911)
    assert decide(result.scores_path, {"evidence": "point"}).passed


def test_new_criteria_on_an_old_file_get_the_new_default():
    rules = {"criteria": {"accuracy": {"worse_by": 0}}}
    assert decide(FIXTURES / "scores_v1_tabular.parquet", rules).verdict == "INCONCLUSIVE"


@pytest.mark.parametrize("name", ["tabular", "off_policy"])
def test_files_of_the_second_format_give_what_they_gave(name):
    stored = json.loads((FIXTURES / "scores_v2_expected.json").read_text())[name]
    result = decide(FIXTURES / f"scores_v2_{name}.parquet")
    assert (result.verdict, result.task) == (stored["verdict"], stored["task"])
    assert result.metrics == pytest.approx(stored["metrics"])
    assert result.baseline_metrics == pytest.approx(stored["baseline_metrics"])
