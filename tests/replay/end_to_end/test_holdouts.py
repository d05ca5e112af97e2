"""Several holdouts in one run, and a holdout that wears out."""

import functools
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import boostgate as bg
from boostgate.cli.group import run as command
from boostgate.replay import compare, decide
from tests.replay.registries import history


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sample(seed, new_error, n=400):
    """The column `old` errs by 1."""
    rng = np.random.default_rng(seed)
    y = rng.normal(0, 3, n)
    return pd.DataFrame(
        {"y": y, "old": rng.normal(y, 1), "new": rng.normal(y, new_error), "x": rng.random(n)}
    )


def columns(dataset, **keywords):
    return compare("column:new", "column:old", dataset, target="y", **keywords)


GOOD, BAD, FEW = sample(0, 0.5), sample(1, 2), sample(2, 0.1, n=5)


@pytest.mark.parametrize(
    ("holdouts", "verdict"),
    [
        ([GOOD, GOOD[:200]], "PASS"),
        ([BAD, GOOD], "FAIL"),
        ([GOOD, FEW], "INCONCLUSIVE"),
        ((FEW, GOOD, BAD), "FAIL"),
    ],
)
def test_all_must_pass_and_each_is_judged_as_it_would_be_alone(holdouts, verdict):
    judged = functools.partial(columns, config={"evidence": "interval"})
    result = judged(holdouts)
    assert (result.verdict, result.n_rows) == (verdict, sum(map(len, holdouts)))
    assert [(each.verdict, each.metrics) for each in result.holdouts] == [
        (each.verdict, each.metrics) for each in map(judged, holdouts)
    ]
    for form in (result.summary, result.to_text(), result.to_markdown(), result.to_html()):
        claims = form.count("is fit to release") - form.count("be told yet whether")
        assert claims == (verdict == "PASS")
    assert [line for line in result.to_text().splitlines() if "Result:" in line] == [f"Result: {verdict}"]


def test_one_record_one_report_and_one_file_of_scores(capsys):
    GOOD.to_csv("week.csv", index=False)
    BAD.to_parquet("<b>hard.parquet")
    line = "compare column:new column:old --target y --dataset <b>hard.parquet --dataset week.csv --db r.db"
    files = "--json --report r.html --junit j.xml --scores s.parquet"
    assert command([*line.split(), *files.split()]) == 1
    printed = json.loads(capsys.readouterr().out)
    assert [each["verdict"] for each in printed["holdouts"]] == ["FAIL", "PASS"]
    assert printed["reasons"][0].startswith("On <b>hard.parquet: rmse")
    (stored,) = history(capsys, "--db=r.db")
    assert (stored["verdict"], stored["dataset"], stored["n_rows"]) == (
        "FAIL",
        "<b>hard.parquet, week.csv",
        800,
    )
    page = Path("r.html").read_text()
    assert ("<b>hard" in page, "&lt;b&gt;hard" in page, "week.csv" in page) == (False, True, True)
    junit = ElementTree.parse("j.xml").getroot()
    assert [(suite.get("failures") != "0") for suite in junit] == [True, False]
    assert int(junit.get("tests")) == len(list(junit.iter("testcase")))
    assert pd.read_parquet("s.parquet").holdout.value_counts().to_dict() == {1: 400, 2: 400}
    again = decide("s.parquet")
    assert [each.metrics for each in again.holdouts] == [each["metrics"] for each in printed["holdouts"]]
    assert (again.verdict, decide("s.parquet", [{"criteria": {"rmse": {"max": 3}}}, None]).verdict) == (
        "FAIL",
        "PASS",
    )


def test_each_holdout_may_have_its_own_criteria_and_task():
    Path("strict.toml").write_text("[criteria]\nrmse = { max = 0.1 }")
    lenient = {"criteria": {"rmse": {"max": 3}}}
    assert columns([GOOD, BAD], config=[None, lenient]).passed
    assert [each.verdict for each in columns([GOOD, BAD], config=["strict.toml", lenient]).holdouts] == [
        "FAIL",
        "PASS",
    ]
    with pytest.raises(bg.ParameterError, match="2 configurations for 1 dataset"):
        columns(GOOD, config=["strict.toml", lenient])
    with pytest.raises(bg.ParameterError, match="empty"):
        columns([])
    classes = pd.DataFrame(
        {"y": [0, 1, 2] * 20, "new": list(np.eye(3) * 0.7 + 0.1) * 20, "old": [[1 / 3] * 3] * 60}
    )
    result = columns([GOOD, classes], scores="s.parquet")
    assert len(pd.read_parquet("s.parquet")) == 460
    assert [each.metrics for each in decide("s.parquet").holdouts] == [
        each.metrics for each in result.holdouts
    ]


def test_a_function_gets_the_index_of_each_frame():
    late = GOOD[200:]
    result = compare(lambda frame: GOOD.new.loc[frame.index], "column:old", [GOOD[:200], late], target="y")
    assert result.holdouts[1].metrics["rmse"] == pytest.approx(np.sqrt(((late.new - late.y) ** 2).mean()))


def test_a_mistake_in_the_last_holdout_is_found_before_any_model_runs():
    with pytest.raises(bg.DataError, match="frame 2"):
        compare(lambda frame: pytest.fail("it ran"), "column:old", [GOOD, GOOD.drop(columns="y")], target="y")


def tries(dataset, **keywords):
    return columns(dataset, db="r.db", **keywords).run.provenance["n_tries"]


def test_a_holdout_is_known_by_its_rows_and_each_new_candidate_counts_once():
    def retrained(seed, rows=GOOD):
        return rows.assign(new=np.random.default_rng(seed).normal(rows.y, 0.5))

    retrained(1).sample(frac=1, random_state=0).iloc[:, ::-1].to_csv("shuffled.csv", index=False)
    assert [tries(GOOD), tries("shuffled.csv"), tries(retrained(1)), tries(GOOD)] == [1, 2, 2, 1]
    assert tries(retrained(2)[3:].rename(columns={"x": "z"}).assign(extra=1)) == 3
    assert tries(retrained(3, sample(9, 1))) == 1
    assert tries(retrained(4).assign(old=GOOD.old + 0.1)) == 1  # another champion


def test_trying_again_takes_more_evidence_and_the_summary_says_so():
    def narrowly_better(seed):
        errors = np.random.default_rng(seed).normal(size=len(GOOD))
        return GOOD.assign(new=GOOD.y + errors * 0.9 * (GOOD.old - GOOD.y).std() / errors.std())

    candidates = [narrowly_better(seed) for seed in range(1, 5)]
    assert all(map(columns, candidates))
    results = [columns(each, db="r.db", scores="s.parquet") for each in candidates]
    assert (results[0].verdict, results[-1].verdict, decide("s.parquet").verdict) == (
        "PASS",
        *["INCONCLUSIVE"] * 2,
    )
    assert ("99.69%" in results[-1].summary, "4 candidates" in results[-1].summary) == (True, True)
    assert "4 candidates" in columns([sample(5, 0.5), candidates[-1]], db="r.db").summary
