"""Any two models, with no registry."""

import itertools
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import lightgbm
import mlflow.sklearn
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import boostgate as bg
from boostgate.cli.group import run as command
from boostgate.replay import RunError, compare
from tests.metrics.references import concordance
from tests.replay.registries import history

FEATURES = ["a", "b"]


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sample(seed, n=600):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(n, 2)), columns=FEATURES)
    chance = 1 / (1 + np.exp(-2 * rows.a - rows.b))
    return rows.assign(y=(rng.random(n) < chance).astype(int), new=chance, old=0.25 + chance / 2)


TRAIN, ROWS = sample(0), sample(1)


def test_each_kind_of_model_scores_as_it_predicts_by_itself():
    X, y, held = TRAIN[FEATURES], TRAIN.y, ROWS[FEATURES]
    linear = LogisticRegression().fit(X, y)
    ours = bg.train(bg.Dataset(X, y), "logistic", n_rounds=5)
    xgb, lgb = xgboost.XGBClassifier(n_estimators=3), lightgbm.LGBMClassifier(n_estimators=3, verbose=-1)
    ours.save("ours.bgm")
    xgb.fit(X, y).save_model("xgb.json")
    lgb.fit(X, y).booster_.save_model("lgb.txt")
    mlflow.sklearn.save_model(linear, "folder", pip_requirements=[])
    expected = [
        (["column:new", lambda f: 1 / (1 + np.exp(-2 * f.a - f.b))], ROWS.new),
        ([linear, "folder", Path("folder").absolute().as_uri()], linear.predict_proba(held)),
        ([ours, Path("ours.bgm")], ours.predict(held).values),
        ([xgb, xgb.get_booster(), "xgb.json"], xgb.predict_proba(held)),
        ([lgb, lgb.booster_, "lgb.txt"], lgb.predict_proba(held)),
    ]
    for models, probabilities in expected:
        for model in models:
            result = compare(model, "column:old", ROWS, target="y")
            assert result.metrics["logloss"] == pytest.approx(log_loss(ROWS.y, probabilities), 1e-6), model
            assert result.baseline_metrics["logloss"] == pytest.approx(log_loss(ROWS.y, ROWS.old))
    assert not list(Path().glob("*.db"))


def test_a_function_sees_neither_the_target_nor_the_logged_predictions_and_leaves_our_draws_alone():
    seen = set()

    def noisy(frame):
        seen.update(frame.columns)
        return np.random.random(len(frame))  # noqa: NPY002

    state = np.random.get_state()[1].copy()  # noqa: NPY002
    result = compare(noisy, "column:old", pl.from_pandas(ROWS.drop(columns="new")), target="y")
    assert (seen, result.verdict, result.run.provenance["deterministic"]) == (set(FEATURES), "FAIL", True)
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002
    assert "Model: noisy\n" in result.to_text()


@pytest.mark.parametrize(
    "index",
    [np.arange(600)[::-1], np.arange(600) * 7 + 3, pd.date_range("2024", periods=600), None],
    ids=["shuffled", "ids", "dates", "file"],
)
def test_a_function_gets_the_index_of_the_rows_and_may_return_them_in_any_order(index):
    rows = ROWS if index is None else ROWS.set_axis(index)
    rows.to_parquet("rows.parquet")
    functions = (
        lambda frame: rows.new.loc[frame.index],
        lambda frame: rows.new.loc[frame.index].sort_values(),
        lambda frame: pd.Series(rows.new.loc[frame.index].to_numpy()),
        lambda frame: {"p": frame.groupby(frame.a > 0).apply(lambda part: rows[["new"]].loc[part.index]).new},
    )
    dataset = "rows.parquet" if index is None else rows
    for function, batch_size in itertools.product(functions, (None, 250)):
        result = compare(function, "column:old", dataset, target="y", batch_size=batch_size)
        assert result.metrics["logloss"] == pytest.approx(log_loss(ROWS.y, ROWS.new))


def test_a_function_gets_the_types_of_the_callers_frame():
    sizes = pd.Categorical([30, 10, 20] * 200, [5, 30, 20, 10], ordered=True)
    rows = ROWS.assign(size=sizes, name=sizes.rename_categories(list("wzyx")), n=pd.array([1, None] * 300))
    rows[7] = rows.a.astype(str).astype(object)

    def checking(frame):
        pd.testing.assert_frame_equal(frame, rows.drop(columns=["y", "old"]).loc[frame.index])
        return frame.new

    assert compare(checking, "column:old", rows, target="y", batch_size=250).passed


def test_survival_models_are_judged_by_concordance():
    rng = np.random.default_rng(0)
    rows = ROWS[FEATURES].assign(
        time=np.ceil(9 * rng.exponential(np.exp(-ROWS.a))), event=rng.random(600) < 0.7
    )
    data, held = bg.Dataset(rows[:300], ["time", "event"]), rows[300:]
    cox, aft = (bg.train(data, objective, n_rounds=20) for objective in ("cox", "aft"))
    result = compare(cox, aft, held)
    for model, found in ((cox, result.metrics), (aft, result.baseline_metrics)):
        risks = model.predict(held).values * (1 if model is cox else -1)
        assert found == {
            "concordance": pytest.approx(concordance(held[["time", "event"]].to_numpy(float), risks))
        }
    with pytest.raises(bg.DataError, match="a risk or a time"):
        compare(cox, lambda frame: frame.b, held)
    config = {"prediction_kind": "rank_score", "evidence": "interval"}
    assert compare(cox, lambda frame: frame.b, held, config=config).verdict == "PASS"
    assert compare(lambda frame: frame.b, aft, held, config=config).verdict == "FAIL"


def test_the_columns_of_several_classes():
    rows = pd.DataFrame({"y": [0, 1, 2] * 20, "p0": 0.5, "p1": 0.3, "p2": 0.2, "old": [[0.8, 0.1, 0.1]] * 60})
    result = compare("column:p0,p1,p2", "column:old", rows, target="y")
    assert result.metrics["mlogloss"] == pytest.approx(log_loss(rows.y, rows[["p0", "p1", "p2"]]))
    assert result.passed


@pytest.mark.parametrize(
    ("candidate", "error", "message"),
    [
        ("column:y", bg.DataError, "asks for the target"),
        ("column:nw", bg.DataError, "'new'"),
        ("column:old", bg.ParameterError, "both column:old"),
        ("absent.bgm", bg.ParameterError, "does not exist"),
        (".", bg.ParameterError, "no MLmodel"),
        (3, bg.ParameterError, "is a int"),
        (DummyClassifier(), RunError, "NotFitted"),
        (lambda frame: [0.5 / (row != 7) for row in (frame.a.isin([ROWS.a[7]]) * 7)], RunError, "row 7"),
    ],
)
def test_what_is_no_model_is_refused(candidate, error, message):
    with pytest.raises(error, match=message):
        compare(candidate, "column:old", ROWS, target="y")


def test_the_command_needs_neither_mlflow_nor_a_database():
    ROWS.to_csv("rows.csv", index=False)
    script = (
        "import sys; from boostgate.cli.group import run;"
        "code = run(sys.argv[1:]);"
        "assert not {'mlflow', 'sqlalchemy', 'sklearn'} & set(sys.modules); sys.exit(code + 10)"
    )
    arguments = "compare column:old column:new --dataset rows.csv --target y --json --junit j.xml"
    done = subprocess.run([sys.executable, "-c", script, *arguments.split()], capture_output=True, text=True)
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (11, "FAIL"), done.stderr
    suite = ElementTree.parse("j.xml").getroot()[0]
    assert [case.get("name") for case in suite.iter("testcase") if case.find("failure") is not None] == [
        "verdict",
        "logloss: no worse than the baseline",
    ]
    assert (suite.get("tests"), suite.get("failures")) == ("2", "2")


def test_with_a_database_it_is_recorded_and_a_worn_holdout_is_pointed_out(capsys, monkeypatch):
    monkeypatch.setenv("BOOSTGATE_USER", "ci")
    monkeypatch.setenv("BOOSTGATE_COMMIT", "abc123")
    ROWS.assign(**dict.fromkeys("pqrs", ROWS.new)).to_parquet("rows.parquet")
    results = [compare(f"column:{c}", "column:old", "rows.parquet", target="y", db="r.db") for c in "ppqrs"]
    assert ["have judged 4 candidates" in each.summary for each in results] == [False] * 4 + [True]
    newest = history(capsys, "--db=r.db")[0]
    assert (newest["model_name"], newest["started_by"], newest["git_commit"]) == ("column:s", "ci", "abc123")
    assert command(["history", "--db=r.db"]) == 0
    assert command(["decide", newest["id"], "--db=r.db"]) == 2


def test_a_file_that_is_trained_anew_is_another_candidate():
    worn = []
    for n_rounds in (1, 1, 2, 3, 4):
        bg.train(bg.Dataset(TRAIN[FEATURES], TRAIN.y), "logistic", n_rounds=n_rounds).save("new.bgm")
        worn += [compare("new.bgm", "column:old", ROWS, target="y", db="r.db").run.provenance["n_tries"]]
    assert worn == [1, 1, 2, 3, 4]


def test_a_candidate_that_was_trained_on_the_holdout_cannot_pass(registry, capsys):
    name = registry.new_name()
    rows = sample(2, 3000)[[*FEATURES, "y"]].assign(shop=list("xyz") * 1000, old=0.5)
    rows["day"] = pd.date_range("2024-01-01", periods=3000, freq="h")
    rows[:2400].to_csv("all.csv", index=False)
    rows[:500].to_parquet("seen.parquet")
    train = "train all.csv --target y --drop old --n-rounds 20 --register"
    assert command([*train.split(), name]) == 0
    rows[2400:].to_csv("unseen.csv", index=False)
    leaked, fair = (compare(f"models:/{name}/1", "column:old", f) for f in ("seen.parquet", "unseen.csv"))
    assert (leaked.verdict, fair.verdict, fair.warnings) == ("INCONCLUSIVE", "PASS", ())
    assert "was trained on about" in leaked.reasons[0]


def test_with_training_data_any_candidate_is_checked_and_drift_is_named():
    moved = ROWS.assign(b=ROWS.b + 1)
    result = compare("column:new", "column:old", moved, target="y", training_data=TRAIN)
    (warning,) = result.warnings
    assert (result.passed, "drifted" in warning, "b (" in warning, "a (" in warning) == (
        True,
        True,
        True,
        False,
    )
    mixed = pd.concat([ROWS, TRAIN[:40]])
    for training in (TRAIN, bg.Dataset(TRAIN[FEATURES], TRAIN.y)):
        result = compare("column:new", "column:old", mixed, target="y", training_data=training)
        assert result.verdict == "INCONCLUSIVE"
