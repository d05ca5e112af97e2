"""Judging a growing log."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import boostgate as bg
from boostgate.cli.group import run as command
from boostgate.replay import compare, monitor
from tests.replay.registries import history


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def log_of(errors, rows_a_day=400, seed=0):
    """The column `old` errs by 1, and `new` by each day's value."""
    rng, n = np.random.default_rng(seed), len(errors) * rows_a_day
    y, seconds = rng.normal(0, 3, n), np.arange(n) * 86_400 // rows_a_day
    return pd.DataFrame(
        {
            "id": np.arange(n),
            "at": pd.Timestamp("2025-03-03") + pd.to_timedelta(seconds, unit="s"),
            "x": rng.normal(size=n),
            "shop": rng.choice(["north", "south"], n),
            "y": y,
            "old": rng.normal(y, 1),
            "new": rng.normal(y, np.repeat(errors, rows_a_day)),
        }
    )


def watch(log, time="at", **keywords):
    return monitor("column:new", "column:old", log, time, **{"target": "y"} | keywords)


STEADY, DECAYED = log_of([0.7] * 20), log_of([0.7] * 17 + [1.6] * 3)


def test_a_recent_decay_fails_though_the_whole_log_passes(capsys):
    assert compare("column:new", "column:old", DECAYED, target="y").passed
    DECAYED.sample(frac=1, random_state=0).to_csv("log.csv", index=False)
    line = "monitor column:new column:old --dataset log.csv --time at --target y --json --db r.db"
    assert command([*line.split(), "--report=r.html", "--markdown=r.md", "--junit=r.xml"]) == 1
    printed = json.loads(capsys.readouterr().out)
    assert [(check["verdict"], check.get("since")) for check in printed["checks"]] == [
        ("PASS", None),
        ("FAIL", "2025-03-20"),
    ]
    assert (printed["checks"][0]["rule"], printed["confidence"]) == (
        "at most 1% worse than the baseline",
        0.95,
    )
    assert (len(printed["windows"]), history(capsys, "--db=r.db")[0]["verdict"]) == (20, "FAIL")
    assert all("ince 2025-03-20" in Path(f"r.{kind}").read_text() for kind in ("html", "md", "xml"))


def test_the_windows_have_each_days_own_figures():
    result = watch(STEADY)
    by_day = ((STEADY[["new", "old"]].sub(STEADY.y, axis=0)) ** 2).groupby(STEADY["at"].dt.floor("D")).mean()
    windows = result.windows
    assert (result.verdict, result.warnings, list(windows.start)) == ("PASS", (), list(by_day.index))
    assert windows[["rmse", "baseline_rmse"]].to_numpy() == pytest.approx(by_day.to_numpy() ** 0.5)
    assert ((windows.rmse_low < -0.3) & (windows.rmse_high > -0.3)).all()
    assert watch(STEADY[:4000]).windows.rmse_low.to_numpy() == pytest.approx(windows.rmse_low[:10])
    low, high = result.checks[0].interval
    once = compare("column:new", "column:old", STEADY, target="y").checks[0].interval
    assert low < once[0] < once[1] < high


def test_chance_raises_no_alarm_where_the_gate_would_fail():
    logs = [log_of([1.0] * 6, 100, seed) for seed in range(6)]
    assert "FAIL" in {compare("column:new", "column:old", log, target="y").verdict for log in logs}
    config = {"evidence": "point", "criteria": {"rmse": {"worse_by": 0}}, "must_improve": "mae"}
    assert {watch(log, config=config).verdict for log in logs} == {"INCONCLUSIVE"}
    assert watch(STEADY.assign(new=STEADY.old)).passed


def test_a_likely_decay_is_no_alarm_yet_and_no_pass():
    result = watch(log_of([0.7] * 19 + [1.27]))
    assert (result.verdict, "the next windows will tell" in result.summary) == ("INCONCLUSIVE", True)


def test_rows_of_one_customer_count_once_across_windows():
    rng, customers = np.random.default_rng(1), np.arange(len(STEADY)) % 40
    fixed = rng.normal(size=(2, 40))
    fixed *= [[1.1], [1]] / np.sqrt((fixed**2).mean(axis=1, keepdims=True))
    log = STEADY.assign(who=customers, new=STEADY.y + fixed[0, customers], old=STEADY.y + fixed[1, customers])
    assert [watch(log, config=each).verdict for each in (None, {"cluster": "who"})] == [
        "FAIL",
        "INCONCLUSIVE",
    ]


def test_late_labels_neither_hide_a_decay_nor_decide_when_they_are_biased():
    log = log_of([0.7] * 14 + [3] * 6)
    rows, labels = log.drop(columns="y"), log[["id", "y"]]
    late = watch(rows, labels=labels[: 16 * 400], on="id")
    assert (late.verdict, list(late.windows.n_labelled[14:])) == ("FAIL", [400, 400, 0, 0, 0, 0])
    assert "latest window with labels is 2025-03-18" in " ".join(late.warnings)
    assert watch(log.assign(y=log.y.where(log.id < 16 * 400))).metrics == late.metrics
    assert watch(rows, labels=labels[: 14 * 400], on="id").verdict == "INCONCLUSIVE"
    assert watch(rows, labels=labels[log.old > 0], on="id").verdict == "INCONCLUSIVE"
    assert watch(STEADY.drop(columns="y"), labels=STEADY[["id", "y"]][:6000], on="id").passed
    assert "no row has a label" in watch(rows, labels=labels[:0], on="id").to_html()


def test_rules_on_fixed_limits_and_without_labels_are_watched_too():
    chances = 1 / (1 + np.exp(-DECAYED[["new", "old"]] * np.where(DECAYED.id < 7200, 1, [[-1], [1]]).T))
    log = DECAYED.assign(**chances, y=1 * (DECAYED.y + DECAYED.x > 0))
    flips = watch(log.drop(columns="y"), config={"criteria": {"flip_rate": {"max": 0.3}}})
    floor = monitor(
        "column:new",
        None,
        log,
        "at",
        target="y",
        no_baseline=True,
        config={"criteria": {"auc": {"min": 0.6}}},
    )
    for result in (flips, floor):
        assert ([check.verdict for check in result.checks], "since 2025-03-21" in result.summary) == (
            ["PASS", "FAIL"],
            True,
        )
        assert "<svg" in result.to_html() and result.to_markdown() and result.to_text()  # noqa: PT018
    first = log[:400]
    assert (floor.windows.auc[0], floor.windows.logloss[0]) == pytest.approx(
        (roc_auc_score(first.y, first.new), log_loss(first.y, first.new))
    )


def test_drift_is_shown_for_what_moved_and_for_nothing_else():
    is_late = STEADY.id >= 7600
    log = STEADY.assign(**{"<b>x": STEADY.x + is_late, "shop": STEADY.shop.where(~is_late, "secret")})
    result = watch(log.assign(new=log.new + 4 * is_late, y=log.y + 4 * is_late))
    windows = result.windows
    for column in (windows.input_drift, windows.prediction_drift):
        assert list(column > 0.1) == [False] * 19 + [True]
    assert (windows.baseline_prediction_drift.max() < 0.1, windows.most_drifted[19]) == (True, "shop")
    (note,) = result.warnings
    assert ("<b>x (" in note, "id (" in note, "<b>x" in result.to_html(), "secret" in result.to_json()) == (
        True,
        False,
        False,
        False,
    )


@pytest.mark.parametrize(
    ("time", "window", "n_windows", "first"),
    [
        (STEADY["at"], "1w", 3, "2025-03-03"),
        (STEADY["at"], "12h", 40, "2025-03-03 00:00"),
        (STEADY["at"].dt.date, pd.Timedelta(days=1), 20, "2025-03-03"),
        (STEADY["at"].astype(str), "1d", 20, "2025-03-03"),
        (STEADY["at"].dt.tz_localize("Asia/Tokyo"), None, 20, "2025-03-03"),
        (STEADY.id // 400, None, 20, "when 0"),
        (STEADY.id * 1.0, "4000", 2, "when 0"),
    ],
)
def test_kinds_of_time(time, window, n_windows, first):
    result = watch(STEADY.assign(when=time), "when", window=window)
    assert (len(result.windows), result.windows.n_rows.sum()) == (n_windows, len(STEADY))
    assert f">{first}</text>" in result.to_html()


def test_a_query_that_spans_midnight_is_scored_whole():
    log = STEADY.assign(query=STEADY.id // 7, y=(STEADY.y > 0) * 1)
    config = {"task": "ranking", "prediction_kind": "rank_score"}
    assert watch(log, config=config).metrics == pytest.approx(
        compare("column:new", "column:old", log, target="y", config=config).metrics
    )


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"time": "att"}, "Did you mean 'at'"),
        ({"time": "shop"}, "no date or time in rows 0"),
        ({"window": "1 month"}, "such as 30min"),
        ({"window": "0d"}, "such as 30min"),
        ({"time": "id", "window": "1d"}, "holds numbers"),
        ({"log": log_of([1], 10_001), "time": "id"}, "longer --window"),
        ({"log": STEADY.assign(at=STEADY["at"].where(STEADY.id != 5))}, "in row 5"),
        ({"log": [STEADY, STEADY]}, "one log"),
    ],
)
def test_bad_input_is_refused(keywords, message):
    with pytest.raises(bg.BoostgateError, match=message):
        watch(**{"log": STEADY} | keywords)
