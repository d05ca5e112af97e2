"""train, predict, evaluate and register, run as the command line runs them."""

import io
import json
import os
import signal
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import boostgate as bg
from boostgate.cli.group import run


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x, code = rng.normal(size=300).round(4), rng.choice(["007", "7", "x", "y"], 300, p=[0.2, 0.2, 0.3, 0.3])
    score = x + 2 * (code == "007") + rng.normal(size=300)
    return pd.DataFrame({"x": x, "code": code, "churn": np.where(score > 0.5, "yes", "no"), "score": score})


@pytest.fixture
def cli(frame, tmp_path, monkeypatch, capsysbinary):
    monkeypatch.chdir(tmp_path)
    frame.drop(columns="score").to_csv("churn.csv", index=False)
    frame.drop(columns="churn").to_parquet("score.parquet")

    def cli(line, code=0):
        result = run(line.split())
        out, err = (text.decode() for text in capsysbinary.readouterr())
        assert result == code, err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in line and out else None)

    return cli


def table(text):
    options = pyarrow.csv.ConvertOptions(column_types={"code": "string"})
    return pyarrow.csv.read_csv(io.BytesIO(text.encode()), convert_options=options).to_pandas()


def test_train_says_what_it_inferred_and_scores_the_held_out_rows(cli, frame):
    text = cli("train churn.csv --target churn")
    assert "logistic (inferred" in text.err
    assert "positive label  'yes'" in text.out
    assert "constant model" in text.out
    result = cli("train churn.csv --target churn --out m.bgm --held_out rows.csv --json").json
    rows = pd.read_csv("rows.csv").row
    held, fitted = frame.loc[rows], frame.drop(rows)
    assert (len(held), result["n_rows"]) == (60, 300)
    truth, share = held.churn == "yes", (fitted.churn == "yes").mean()
    first, whole = (bg.train(bg.Dataset(own, "churn", drop="score")) for own in (fitted, frame))
    assert_allclose(result["metrics"]["logloss"], metrics.log_loss(truth, first.predict(held).values))
    assert bg.load("m.bgm").predict(frame) == whole.predict(frame)
    assert_allclose(result["constant_metrics"]["logloss"], metrics.log_loss(truth, np.full(60, share)))
    assert result["metrics"]["logloss"] < 0.9 * result["constant_metrics"]["logloss"]


def test_early_stopping_chooses_the_rounds_of_a_fit_on_all_rows(cli, frame):
    cli("train score.parquet --target score --patience 4 --n-rounds 900 --history h.csv --out m.bgm")
    model = bg.load("m.bgm")
    assert model.n_rounds == len(pd.read_csv("h.csv")) - 4
    assert set(model.trees_frame().query("node == 0").cover) == {300}
    assert model.predict_interval(frame).shape == (300, 2)


def test_an_entity_is_scored_whole_and_a_warm_start_remembers_it(cli, frame):
    frame.assign(who=frame.index % 50).drop(columns="score").to_csv("visits.csv", index=False)
    for flags in ("--target churn --entity who", "--init-model m.bgm"):
        cli(f"train visits.csv {flags} --n-rounds 2 --held-out rows.csv --out m.bgm")
        assert set((pd.read_csv("rows.csv").row % 50).value_counts()) == {6}
        assert bg.load("m.bgm").feature_names == ("x", "code")


def test_the_seed_fixes_the_split(cli):
    def held_out(seed):
        cli(f"train churn.csv --target churn --n-rounds 1 --held-out rows.csv --seed {seed}")
        return pd.read_csv("rows.csv").row.tolist()

    assert held_out(0) == held_out(0) != held_out(1)


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        (
            "--learning_rate 0.3 --param max_leaves=4 --monotone x=1 "
            "--interactions x;code --subsample .8 --seed 3",
            lambda: {
                "booster": bg.GBTree(
                    learning_rate=0.3,
                    max_leaves=4,
                    monotone={"x": 1},
                    interactions=[["x"], ["code"]],
                    subsample=0.8,
                ),
                "seed": 3,
            },
        ),
        (
            "--quantiles 0.1,0.9 --sort true",
            lambda: {"objective": bg.objectives.Quantile([0.1, 0.9], sort=True)},
        ),
        (
            "--booster linear --l2 0.1 --base-score 2",
            lambda: {"booster": bg.GBLinear(l2=0.1), "base_score": 2},
        ),
        (
            "--learning-rate 0.5 --learning-rate-decay 0.5",
            lambda: {
                "booster": bg.GBTree(learning_rate=0.5),
                "callbacks": [bg.callbacks.LearningRateSchedule(lambda round: 0.5 ** (round + 1))],
            },
        ),
    ],
)
def test_flags_give_the_model_of_the_library(cli, frame, flags, arguments):
    cli(f"train score.parquet --target score --valid-fraction 0 --n-rounds 6 --out m.bgm {flags}")
    expected = bg.train(bg.Dataset(frame, "score", drop="churn"), n_rounds=6, **arguments())
    assert_array_equal(bg.load("m.bgm").predict(frame).output, expected.predict(frame).output)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "job.toml",
            'data = "../churn.csv"\ntarget = "churn"\nn-rounds = 3\njson = true\n'
            '[booster]\nname = "tree"\nmax_leaves = 5\nl2 = 9\nmonotone = {x = 1}\n',
        ),
        (
            "job.yaml",
            "data: ../churn.csv\ntarget: [churn]\nn_rounds: 3\njson: true\n"
            "max_leaves: 5\nl2: 9\nmonotone: {x: 1}\n",
        ),
    ],
)
def test_a_configuration_file_gives_defaults_that_flags_override(cli, tmp_path, name, text):
    (tmp_path / "jobs").mkdir()
    (tmp_path / "jobs" / name).write_text(text)
    settings = json.loads(cli(f"train --config jobs/{name} --l2 2").out)["settings"]
    assert (settings["max_leaves"], settings["l2"], settings["monotone"]) == (5, 2, {"x": 1})


def test_a_warm_start_continues_exactly(cli, frame):
    common = "--valid-fraction 0 --learning-rate 0.2"
    cli(f"train churn.csv --target churn --n-rounds 8 --out whole.bgm {common}")
    cli(f"train churn.csv --target churn --n-rounds 4 --out m.bgm {common}")
    cli("train churn.csv --init-model m.bgm --n-rounds 4 --out m.bgm --valid-fraction 0")
    assert_array_equal(bg.load("m.bgm").predict(frame).values, bg.load("whole.bgm").predict(frame).values)


def test_a_validation_file_stops_training_and_is_read_as_the_training_types(cli, frame):
    valid = frame[frame.code.isin(["007", "7"])].assign(churn=lambda rows: rows.churn[::-1].to_numpy())
    valid.to_csv("valid.csv", index=False)
    flags = "--valid valid.csv --patience 3 --n-rounds 500 --history h.csv --out m.bgm --json"
    result = cli(f"train churn.csv --target churn {flags}").json
    assert len(pd.read_csv("h.csv")) == result["n_rounds"] + 3
    expected = metrics.log_loss(valid.churn == "yes", bg.load("m.bgm").predict(valid).values)
    assert_allclose(result["metrics"]["logloss"], expected)


def test_cross_validation(cli, frame):
    result = cli("train score.parquet --target score --cv 3 --n-rounds 5 --json").json
    expected = bg.cv(bg.Dataset(frame, "score", drop="churn"), n_folds=3, n_rounds=5)
    assert [fold["metrics"]["rmse"] for fold in result["folds"]] == expected.scores.tolist()


def test_predict_streams_what_the_model_predicts(cli, frame, monkeypatch):
    cli("train churn.csv --target churn --positive_label no --n-rounds 9 --out m.bgm")
    model, rows = bg.load("m.bgm"), frame[frame.code.isin(["007", "7"])]
    rows[["code", "x"]].to_csv("new.csv", index=False, sep=";", decimal=",")
    monkeypatch.setattr("boostgate.cli.model_input.BATCH_ROWS", 16)
    written = table(cli("predict m.bgm new.csv --keep code").out)
    assert model.classes == ("yes", "no")
    assert written.to_dict("list") == {
        "code": rows.code.tolist(),
        "predicted_label": model.predict_labels(rows).tolist(),
        "probability": model.predict(rows).values.tolist(),
    }
    cli("predict m.bgm new.csv --raw --shap --out p.parquet")
    explained = pd.read_parquet("p.parquet")
    assert list(explained) == ["margin", "shap_x", "shap_code", "shap_bias"]
    assert_allclose(explained.iloc[:, 1:].sum(axis=1), model.predict_raw(rows).values, atol=1e-5)


def test_predict_names_each_output_and_takes_the_offset_column(cli, frame):
    cli("train churn.csv --target code --offset x --n-rounds 2 --out m.bgm")
    written = table(cli("predict m.bgm churn.csv").out)
    assert list(written) == ["predicted_label", *(f"probability_{c}" for c in ("007", "7", "x", "y"))]
    cli("train score.parquet --target score --offset x --n-rounds 2 --out m.bgm")
    expected = bg.load("m.bgm").predict(frame, offset=frame.x).values
    assert_array_equal(table(cli("predict m.bgm churn.csv").out).prediction, expected)
    frame[["code"]].to_csv("bare.csv", index=False)
    assert "lacks the offset column 'x'" in cli("predict m.bgm bare.csv", 2).err


def test_predict_adds_intervals_sets_and_reasons(cli, frame):
    cli("train score.parquet --target score --out m.bgm")
    written, model = (
        table(cli("predict m.bgm score.parquet --interval 0.8 --reasons 2").out),
        bg.load("m.bgm"),
    )
    assert_array_equal(written[["lower", "upper"]], model.predict_interval(frame, 0.8))
    first = model.reasons(frame, 1).set_index("row")
    assert written.reason_1.dropna().to_dict() == first.feature.to_dict()
    assert_array_equal(written.reason_1_effect.dropna(), first.effect)
    cli("train churn.csv --target code --out m.bgm")
    written = table(cli("predict m.bgm churn.csv --interval 0.8").out)
    sets = bg.load("m.bgm").predict_set(bg.Dataset.from_file("churn.csv", like=bg.load("m.bgm")), 0.8)
    assert_array_equal(written[[f"in_set_{c}" for c in ("007", "7", "x", "y")]], sets)
    assert "--raw" in cli("predict m.bgm churn.csv --interval 0.8 --raw", 2).err


def test_evaluate_in_batches_agrees_with_scikit_learn(cli, frame, monkeypatch):
    frame = frame.assign(w=np.where(frame.index < 40, 0, frame.score.abs())).drop(columns="score")
    frame.to_csv("weighted.csv", index=False)
    cli("train weighted.csv --target churn --weight w --n-rounds 9 --out m.bgm")
    monkeypatch.setattr("boostgate.cli.model_input.BATCH_ROWS", 16)
    scores = cli("evaluate m.bgm weighted.csv --metric auc --metric logloss --json").json["metrics"]
    truth, predicted = frame.churn == "yes", bg.load("m.bgm").predict(frame).values
    assert_allclose(scores["auc"], metrics.roc_auc_score(truth, predicted, sample_weight=frame.w))
    assert_allclose(scores["logloss"], metrics.log_loss(truth, predicted, sample_weight=frame.w))


def test_evaluate_keeps_queries_whole_across_batches(cli, frame, monkeypatch, tmp_path):
    grades, queries = np.clip(frame.score.round(), 0, 3), np.arange(300) % 10
    lines = (f"{grade} qid:{query} 1:{x}\n" for grade, query, x in zip(grades, queries, frame.x, strict=True))
    (tmp_path / "rank.svm").write_text("".join(lines))
    assert cli("train rank.svm --n-rounds 5 --out m.bgm --json").json["objective"] == "lambdarank"
    monkeypatch.setattr("boostgate.data.io.files.BLOCK_CHARACTERS", 200)
    scores = table(cli("predict m.bgm rank.svm").out).prediction.to_numpy()
    expected = metrics.ndcg_score(
        (2**grades - 1).to_numpy().reshape(30, 10).T, scores.reshape(30, 10).T, k=10
    )
    assert_allclose(cli("evaluate m.bgm rank.svm --json").json["metrics"]["ndcg@10"], expected)


@pytest.mark.parametrize("peer", ["lightgbm", "xgboost"])
def test_the_commands_take_the_files_of_peers(cli, frame, peer):
    library, X = pytest.importorskip(peer), frame[["x", "code"]].astype({"code": "category"})
    if peer == "lightgbm":
        booster = library.train({"verbose": -1, "num_threads": 1}, library.Dataset(X, frame.score), 5)
        expected = booster.predict(X, num_threads=1)
    else:
        rows = library.DMatrix(X, frame.score, enable_categorical=True, nthread=1)
        booster = library.train({"nthread": 1}, rows, 5)
        expected = booster.predict(rows)
    booster.save_model("peer.json")
    assert_allclose(table(cli("predict peer.json churn.csv").out).prediction, expected, atol=1e-5)
    rmse = cli("evaluate peer.json score.parquet --target score --json").json["metrics"]["rmse"]
    assert_allclose(rmse, metrics.root_mean_squared_error(frame.score, expected), atol=1e-5)
    more = cli(
        "train score.parquet --target score --init-model peer.json --n-rounds 2 --valid-fraction 0 --json"
    )
    assert more.json["n_rounds"] == 7


def test_train_and_register_add_versions_to_the_registry(cli, frame, tmp_path):
    environment = os.environ | {"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/registry.db"}
    script = """
from boostgate.cli.group import run
assert run("train churn.csv --target churn --n-rounds 3 --out m.bgm --mlflow --register churn".split()) == 0
assert run("register m.bgm --name churn".split()) == 0
import boostgate.mlflow
print(boostgate.mlflow.load_model("models:/churn/2").feature_names)
"""
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith("churn version 1\nRegistered churn version 2\n('x', 'code')\n")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train churn.csv --target chrun", "Did you mean 'churn'?"),
        ("train churn.csv", "--target"),
        ("train nothing.csv --target churn", "nothing.csv: No such file"),
        ("train gaps.csv --target y", "rows 1 and 3"),
        ("train header.csv --target y", "no rows"),
        ("train churn.csv --target churn --valid gaps.csv", "gaps.csv"),
        ("train churn.csv --target churn --learning-rat 1", "--learning-rate"),
        ("train churn.csv --target churn --num_leaves 9", "calls it --max-leaves"),
        ("train churn.csv --target churn --alpha 0.9", "'quantiles' of the quantile objective"),
        ("train churn.csv --target churn --param eta=1", "calls it 'learning_rate'"),
        ("train churn.csv --target churn --max-leaves many", "max_leaves is 'many'"),
        ("train churn.csv --target churn --selector greedy", "--booster linear"),
        ("train churn.csv --target churn --config job.toml", "Did you mean 'n_rounds'?"),
        ("train churn.csv --target churn --config half.toml", "not a valid integer"),
        ("train churn.csv --target churn --positive-label maybe", "Choose 'no' or 'yes'"),
        ("train churn.csv --target churn --objective hinge --metric logloss", "logloss"),
        ("train churn.csv --target churn --cv 3", "--cv can't be combined with --out"),
        ("train churn.csv --target churn --history no/h.csv", "does not exist"),
        ("train churn.csv --target churn --history churn.csv", "also an input"),
        ("train score.parquet --target score --objective softmax", "continuous"),
        ("predict churn.csv churn.csv", "churn.csv"),
        ("predict m.bgm gaps.csv", "no feature column 'code'"),
        ("predict m.bgm late.parquet", "row 99 holds 'tall'"),
    ],
)
def test_bad_input_gives_one_line_and_leaves_no_file(cli, tmp_path, monkeypatch, line, cause):
    texts = {"gaps.csv": "x,y\n1,0\n2,\n3,1\n4,NA\n", "header.csv": "x,y\n"}
    for name, text in (texts | {"job.toml": "n_round = 1", "half.toml": "n_rounds = 0.5"}).items():
        (tmp_path / name).write_text(text)
    pd.DataFrame({"x": ["1"] * 99 + ["tall"], "code": "x"}).to_parquet("late.parquet")
    cli("train churn.csv --target churn --n-rounds 1 --out m.bgm")
    monkeypatch.setattr("boostgate.cli.model_input.BATCH_ROWS", 16)
    before = set(os.listdir())
    result = cli(f"{line} --out result", code=2)
    assert result.out == ""
    assert result.err.count("\n") == 1
    assert cause in result.err
    assert set(os.listdir()) == before


def test_a_traceback_needs_debug(cli):
    assert "Traceback" in cli("train nothing.csv --target y --debug", code=2).err


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_a_broken_run(cli):
    error = cli("train churn.csv --target churn --n-rounds 1 --out /dev/full", code=4).err
    assert error.endswith("No space left on device.\n")


def test_ctrl_c_keeps_the_best_model_so_far(cli, tmp_path):
    flags = (
        "--n-rounds 10000000 --no-early-stopping --checkpoint c.bgm --checkpoint-period 20 --out m.bgm --json"
    )
    command = [sys.executable, "-m", "boostgate", *f"train churn.csv --target churn {flags}".split()]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        while not (tmp_path / "c.bgm").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate()[0])
    assert (process.returncode, result["interrupted"]) == (130, True)
    assert bg.load("m.bgm").n_rounds == result["n_rounds"]
    assert result["metrics"]["logloss"] < result["constant_metrics"]["logloss"]


def test_predict_reads_a_pipe_and_ends_quietly_when_its_reader_has_gone(cli, frame):
    cli("train churn.csv --target churn --n-rounds 1 --out m.bgm")
    command = [sys.executable, "-m", "boostgate", "predict", "m.bgm", "/dev/stdin"]
    with subprocess.Popen(command, stdin=-1, stdout=-1, stderr=-1) as process:
        process.stdin.write(pd.concat([frame] * 100).to_csv().encode())
        process.stdin.close()
        assert process.stdout.readline() == b"predicted_label,probability\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize(
    ("name", "flags", "objective", "n_rows"),
    [
        ("Telco-Customer-Churn.csv", "--target Churn --drop customerID", "logistic", 1999),
        ("adult.csv", "--target -1", "logistic", 2000),
        ("bank-additional.csv", "--target y", "logistic", 1999),
        ("beijing_pm25.csv", "--target pm2.5 --drop-unlabelled", "squared", 1904),
        ("horse-colic.csv", "--target 24", "logistic", 300),
        ("rank.test", "", "lambdarank", 768),
    ],
)
def test_real_exports_train_and_predict(cli, real_data, name, flags, objective, n_rows):
    path = real_data / "raw" / name
    result = cli(f"train {path} {flags} --n-rounds 30 --out m.bgm --json").json
    assert (result["objective"], result["n_rows"]) == (objective, n_rows)
    ((metric, score),) = result["metrics"].items()
    assert (score > result["constant_metrics"][metric]) == (objective == "lambdarank")
    assert len(table(cli(f"predict m.bgm {path}").out)) >= n_rows


@pytest.fixture
def policies(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=400).round(3), "years": rng.uniform(0.1, 2, 400).round(2)})
    frame["claims"] = rng.poisson(frame.years * np.exp(frame.x))
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.permutation(400) // 8, "D")
    frame.to_csv("policies.csv", index=False, date_format="%d/%m/%Y")
    return frame


def test_an_exposure_is_an_offset_that_the_model_remembers(cli, policies):
    line = "train policies.csv --target claims --drop day --exposure years --n-rounds 5 --valid-fraction 0"
    assert cli(f"{line} --out m.bgm --json").json["objective"] == "poisson"
    data = bg.Dataset(policies[["x"]], policies.claims, offset=np.log(policies.years))
    expected, model = bg.train(data, "poisson", n_rounds=5).predict(data), bg.load("m.bgm")
    assert_allclose(table(cli("predict m.bgm policies.csv").out).prediction, expected)
    assert_allclose(
        [*model.predict(policies), *model.predict_row(policies.iloc[0].to_dict())], [*expected, expected[0]]
    )
    deviance = metrics.mean_poisson_deviance(policies.claims, expected)
    assert cli("evaluate m.bgm policies.csv --json").json["metrics"] == pytest.approx(
        {"poisson_deviance": deviance}
    )
    cli("train policies.csv --init-model m.bgm --n-rounds 1 --out longer.bgm")
    assert bg.load("longer.bgm").columns == {"target": "claims", "exposure": "years"}

    policies.rename(columns={"years": "term"}).to_csv("renamed.csv", index=False)
    assert_allclose(table(cli("predict m.bgm renamed.csv --exposure term").out).prediction, expected)
    assert "lacks the exposure column 'years'" in cli("predict m.bgm renamed.csv", 2).err
    policies.assign(years=1).to_csv("rates.csv", index=False)
    rates = cli("predict m.bgm rates.csv")
    assert_allclose(table(rates.out).prediction * policies.years, expected)
    assert "doesn't allow" in cli(f"{line} --objective squared", 2).err
    policies.assign(years=policies.years.where(policies.index != 7, 0)).to_csv("policies.csv", index=False)
    for command in (line, "predict m.bgm policies.csv"):
        assert "'years': the exposure is 0 or less in row 7" in cli(command, 2).err


@pytest.mark.parametrize("more", ["", "--drop day", "--stream"])
def test_the_latest_rows_are_held_out(cli, policies, more):
    flags = f"--held-out rows.csv {more}"
    cli(f"train policies.csv --target x --n-rounds 1 --valid-by day --valid-fraction 0.25 {flags}")
    is_held = policies.index.isin(pd.read_csv("rows.csv").row)
    assert abs(is_held.sum() - 100) == 4
    assert policies.day[is_held].min() > policies.day[~is_held].max()


def test_folds_by_time_and_a_column_that_is_no_time(cli, policies):
    folds = cli("train policies.csv --target x --n-rounds 2 --valid-by day --cv 4 --json").json["folds"]
    in_order = bg.Dataset(policies.sort_values("day", kind="stable"), "x")
    expected = bg.cv(in_order, n_folds=4, folds="time", n_rounds=2).scores
    assert_allclose([fold["metrics"]["rmse"] for fold in folds], expected, rtol=0.05)
    assert "holds text" in cli("train churn.csv --target churn --valid-by code", 2).err


@pytest.mark.parametrize("objective", ["cox", "aft"])
def test_survival(cli, policies, objective):
    policies.assign(years=policies.years * np.exp(policies.x), ended=policies.index % 4 > 0).to_csv(
        "s.csv", index=False
    )
    cli(f"train s.csv --target years --target ended --objective {objective} --n-rounds 9 --out m.bgm")
    assert cli("evaluate m.bgm s.csv --json").json["metrics"]["concordance"] > 0.75
    assert table(cli("predict m.bgm s.csv").out).columns.tolist() == ["prediction"]


def test_class_weights(cli, frame):
    line = "train churn.csv --target churn --n-rounds 0 --valid-fraction 0 --out m.bgm --class-weight"
    cli(f"{line} balanced")
    assert bg.load("m.bgm").predict(frame)[0] == pytest.approx(0.5)
    cli(f"{line} yes=3")
    odds = 3 * (frame.churn == "yes").sum() / (frame.churn == "no").sum()
    assert bg.load("m.bgm").predict(frame)[0] == pytest.approx(odds / (1 + odds))
    assert "Did you mean 'yes'" in cli(f"{line} yess=3", 2).err
    assert "needs classes" in cli("train score.parquet --target score --class-weight balanced", 2).err


def test_a_decision_threshold(cli, frame):
    cli("train churn.csv --target churn --n-rounds 20 --out m.bgm")
    rows = table(cli("predict m.bgm churn.csv --threshold 0.4").out)
    assert_array_equal(rows.predicted_label == "yes", rows.probability > 0.4)
    scores = cli("evaluate m.bgm churn.csv --threshold 0.4 --json").json["metrics"]
    for name in ("precision", "recall", "f1"):
        expected = getattr(metrics, f"{name}_score")(frame.churn, rows.predicted_label, pos_label="yes")
        assert scores[name] == pytest.approx(expected)
    assert "changes none" in cli("evaluate m.bgm churn.csv --threshold 0.4 --metric auc", 2).err
    assert "margins" in cli("predict m.bgm churn.csv --threshold 0.4 --raw", 2).err


def test_a_server_that_is_down_does_not_cost_the_model(cli, monkeypatch):
    with socket.socket() as closed:  # bound and not listening, so it refuses
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        line = "train churn.csv --target churn --n-rounds 2 --mlflow"
        assert f"MLflow at {uri} failed" in cli(f"{line} --out m.bgm").err
        assert "kept in unregistered.bgm" in cli(f"{line} --register churn", 2).err
    assert bg.load("m.bgm").n_rounds == bg.load("unregistered.bgm").n_rounds == 2
