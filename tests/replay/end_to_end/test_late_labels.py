"""Labels that are joined to the rows later, and rules that need none."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import chi2_contingency
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import boostgate as bg
from boostgate.cli.group import run as command
from boostgate.replay import compare, decide
from boostgate.replay.judge.unlabelled import unequal_shares


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sample(n=3000):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    chance = 1 / (1 + np.exp(-2 * x))
    rows = pd.DataFrame({"id": np.arange(n) + 100, "x": x, "new": chance, "old": 0.35 + chance / 2})
    return rows.assign(y=(rng.random(n) < chance).astype(int))


ROWS = sample()
LOG, LABELS = ROWS.drop(columns="y"), ROWS[["id", "y"]]
SOME = LABELS.sample(frac=0.6, random_state=1)
FLIPS = ((ROWS.new > 0.5) != (ROWS.old > 0.5)).mean()
BOTH = {"criteria": {"logloss": {"worse_by": 0}, "flip_rate": {"max": 0.3}}}


def joined(labels, log=LOG, candidate="column:new", **keywords):
    return compare(candidate, "column:old", log, labels=labels, on=keywords.pop("on", "id"), **keywords)


def all_forms(result):
    return [result.to_text(), result.to_markdown(), result.to_html(), result.to_junit(), result.to_json()]


def test_labelled_rows_are_judged_as_a_dataset_of_them_would_be_and_flips_on_all_rows():
    result = joined(SOME, config=BOTH, batch_size=700, scores="s.parquet", db="r.db")
    known = ROWS.loc[SOME.index.sort_values()]
    alone = compare("column:new", "column:old", known, target="y")
    assert (result.verdict, result.n_rows, result.checks[0].interval) == (
        "PASS",
        1800,
        pytest.approx(alone.checks[0].interval),
    )
    assert result.metrics["logloss"] == pytest.approx(log_loss(known.y, known.new))
    assert result.metrics["flip_rate"] == pytest.approx(FLIPS)
    assert [each.row for each in result.regressions] == [known.index[each.row] for each in alone.regressions]
    assert all("1,200 of 3,000 rows have no label yet" in form for form in all_forms(result))
    assert (decide("s.parquet").metrics, len(pd.read_parquet("s.parquet"))) == (result.metrics, 3000)


def test_a_model_sees_nothing_of_the_labels_file():
    seen = set()
    joined(SOME.assign(refund=SOME.y), candidate=lambda frame: seen.update(frame) or frame.new, target="y")
    assert seen == {"id", "x", "new"}


def test_a_model_of_ours_names_the_label_and_polars_frames_may_have_categories():
    model = bg.train(bg.Dataset(ROWS[["x", "y"]].assign(x=ROWS.x + 0.001), "y"), n_rounds=3, n_threads=1)
    log = pl.from_pandas(LOG.assign(shop=pd.Categorical(["a", "b"] * 1500)))
    assert joined(pl.from_pandas(SOME.assign(refund=1)), log, candidate=model).n_rows == len(SOME)


@pytest.mark.parametrize("key", ["{}", "{}.0", " {}", "C-{}", "00{}"])
def test_keys_match_across_formats(key, capsys):
    is_text = key[0] in "C0"
    LOG.assign(id=LOG.id.map(key.format) if is_text else LOG.id).to_parquet("log.parquet")
    lines = [f"{key.format(number)},{y}\n" for number, y in SOME.to_numpy()]
    Path("labels.csv").write_text("".join(["ID,y\n", *lines, *lines[:5], f"{key.format(7)},1\n"]))
    line = "compare column:new column:old --dataset log.parquet --labels labels.csv --on id --json"
    assert command(line.split()) == 0
    assert json.loads(capsys.readouterr().out)["n_rows"] == len(SOME)


def test_a_key_of_several_columns_and_labels_that_the_dataset_has_already():
    days = pd.date_range("2025-01-01", periods=3).repeat(1000)
    rows = ROWS.assign(id=ROWS.id % 1000, day=days)
    late = rows.loc[1000:, ["id", "day", "y"]].assign(day=lambda frame: frame.day.dt.date)
    log = rows.assign(y=rows.y.where(rows.index < 1500))
    result = joined(late, log, on=["id", "day"])
    assert (result.n_rows, result.metrics["logloss"]) == (3000, pytest.approx(log_loss(ROWS.y, ROWS.new)))
    with pytest.raises(bg.DataError, match="same key and different labels"):
        joined(late, log, target="y")
    with pytest.raises(bg.DataError, match="differs from its label"):
        joined(SOME, ROWS.assign(y=0))


def test_a_golden_set_keeps_its_own_labels():
    result = joined(SOME, [LOG, ROWS.drop(columns="id")[:500]], target="y")
    assert [each.n_rows for each in result.holdouts] == [1800, 500]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"on": None}, "go together"),
        ({"on": "idd"}, "no key column 'idd'"),
        ({"log": [ROWS, ROWS], "on": "idd", "target": "y"}, "No holdout has the key"),
        ({"labels": SOME.assign(z=1)}, "<labels>: .*Name the column of labels"),
        ({"target": "z"}, "no target column 'z'"),
        ({"labels": SOME.assign(y=np.inf)}, "not finite"),
        ({"labels": "labels.csv", "report": "labels.csv"}, "is an input"),
    ],
)
def test_bad_input_is_refused(keywords, message):
    with pytest.raises(bg.BoostgateError, match=message):
        joined(**{"labels": SOME} | keywords)


@pytest.mark.parametrize("candidate", ["column:new", lambda frame: 1 - frame.new], ids=["better", "worse"])
@pytest.mark.parametrize(
    "labels",
    [LABELS[ROWS.old < 0.6], SOME[ROWS.old[SOME.index] < ROWS.old.quantile(0.96)]],
    ids=["half", "tail"],
)
def test_labels_that_depend_on_the_predictions_decide_nothing(candidate, labels):
    result = joined(labels, candidate=candidate)
    assert (result.verdict, {check.verdict for check in result.checks}) == ("INCONCLUSIVE", {"INCONCLUSIVE"})
    assert "differ from the others" in result.reasons[0]
    assert (
        joined(labels, candidate=candidate, config={"criteria": {"flip_rate": {"max": 0.01}}}).verdict
        == "FAIL"
    )


def test_the_test_of_two_samples_is_the_g_test_and_spares_those_that_are_alike():
    first, second = np.repeat([0.0, 1.0], [70, 30]), np.repeat([0.0, 1.0], [20, 30])
    statistic = chi2_contingency([[70, 30], [20, 30]], False, "log-likelihood").statistic
    assert [unequal_shares(first, second, statistic * by) for by in (0.999, 1.001)] == [(0.3, 0.6), None]
    rng = np.random.default_rng(0)
    sizes = [(n, m) for n in (1, 5, 50, 500) for m in (30, 2000)] * 25
    assert not any(unequal_shares(rng.lognormal(size=n), rng.lognormal(size=m), 18) for n, m in sizes)
    assert unequal_shares(rng.normal(size=100_000), rng.normal(0.05, size=100_000), 18) is None


def test_with_no_label_yet_only_a_rule_that_needs_none_can_decide():
    Path("none.csv").write_text("id,y\n")
    for labels in ("none.csv", LABELS.assign(id=-LABELS.id), LABELS.assign(y=np.nan)):
        result = joined(labels, config=BOTH)
        assert (result.verdict, result.metrics) == ("INCONCLUSIVE", {"flip_rate": pytest.approx(FLIPS)})
    assert all("no row has a label yet" in form for form in all_forms(joined("none.csv")))
    strict = {"criteria": BOTH["criteria"] | {"flip_rate": {"max": 0.01}}}
    assert joined("none.csv", config=strict).verdict == "FAIL"


def test_a_broken_output_needs_no_label_to_stop_a_pass():
    row = LOG.index.difference(SOME.index)[3]
    result = joined(SOME, LOG.assign(new=LOG.new.where(LOG.index != row)))
    assert (result.passed, f"in row {row}." in result.reasons[0]) == (False, True)


@pytest.mark.parametrize("kind", ["chances", "texts", "indices", "columns", "amounts", "estimators", "ours"])
def test_rules_that_need_no_label_run_on_a_dataset_without_any(kind):
    X, config, expected = LOG[["x"]], {"criteria": {"flip_rate": {"max": 0.3}}}, FLIPS
    if kind in ("estimators", "ours"):
        words = ROWS.y.map({0: "stays", 1: "leaves"})
        models = [LogisticRegression(C=c).fit(X[:60], words[:60]) for c in (1, 0.05)]
        expected = (models[0].predict(X) != models[1].predict(X)).mean()
        if kind == "ours":
            models = [bg.train(bg.Dataset(X + 0.01, words), n_rounds=3, n_threads=1)] * 2
            expected = 0
        config["criteria"] |= {"model_mb": {"max": 1}, "latency_ms": {"max": 1000}}
    else:
        form = {
            "chances": lambda p: p,
            "texts": lambda p: np.where(p > 0.5, "yes", "no"),
            "indices": lambda p: np.where(p > 0.5, 7, 2),
            "columns": lambda p: np.column_stack([1 - p, 0 * p, p]),
            "amounts": lambda p: 100 * p,
        }[kind]
        models = [lambda frame, name=name: form(frame[name]) for name in ("new", "old")]
        config |= {"threshold": 50} if kind == "amounts" else {}
    result = compare(*models, LOG, config=config)
    assert (result.verdict, result.metrics["flip_rate"]) == ("PASS", pytest.approx(expected))
    assert all("None of the 3,000 rows" in form for form in all_forms(result))
    with pytest.raises(bg.ParameterError, match="target"):
        compare(*models, LOG)


@pytest.mark.parametrize("task", ["ranking", "survival", "multiclass"])
def test_other_tasks_score_the_labelled_rows_alone(task):
    rows = ROWS.assign(query=ROWS.id // 10, time=np.exp(-ROWS.x) + 1, word=np.array([*"abc"])[ROWS.id % 3])[
        :900
    ]
    targets = {"ranking": ["y"], "survival": ["time", "y"], "multiclass": ["word"]}[task]
    config = {"task": task, "target": targets, "prediction_kind": "rank_score"}
    if task == "multiclass":
        rows, config = rows.assign(new=rows.word, old="a"), {"target": targets}
    known = rows[rows["query"] % 3 > 0]
    result = joined(known[["id", *targets]], rows.drop(columns=targets), config=config)
    alone = compare("column:new", "column:old", known, config=config)
    assert (result.verdict, result.metrics) == (alone.verdict, pytest.approx(alone.metrics))


def test_a_suite_that_needs_every_label_says_so():
    class Closeness(bg.replay.Suite):
        target, higher_is_better = "y", {"closeness": True}

        def score(self, batch, outputs):
            return {"closeness": -np.abs(np.asarray(outputs) - batch["y"].to_numpy())}

    assert joined(LABELS[::-1], suite=Closeness()).passed
    with pytest.raises(bg.DataError, match="1,200 of 3,000 rows have no label"):
        joined(SOME, suite=Closeness())
