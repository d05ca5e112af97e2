"""Whole runs that reach a verdict, or are refused for their input."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from mlflow.models import ModelSignature
from mlflow.types.schema import Array, ColSpec, Object, ParamSchema, ParamSpec, Property, Schema

from boostgate import BoostgateError, DataError, ParameterError, replay
from boostgate.cli.group import run as command
from tests.replay.registries import history, write_rows

MAE = {"target": "y", "task": "regression", "criteria": {"mae": {"worse_by": 0}}}


@pytest.fixture
def rows(tmp_path):
    x = np.linspace(0.5, 10.5, 40)
    return write_rows(tmp_path / "rows.parquet", x=x, y=x)


@pytest.fixture
def name(registry):
    """Version 1 is off by 1, version 2 is exact, and version 3 is off by 2."""
    return registry.versions(*(lambda frame, error=error: frame["x"] + error for error in (1, 0, 2)))


def signature(params=(), **columns):
    inputs = Schema([ColSpec(kind, column) for column, kind in columns.items()])
    return ModelSignature(inputs, params=ParamSchema(list(params)) if params else None)


def flags(name, version, dataset, baseline=1):
    return [
        f"--model_name={name}",
        f"--model_version={version}",
        f"--dataset={dataset}",
        f"--baseline_version={baseline}",
    ]


def test_a_pass_is_stored_logged_and_tagged(registry, name, rows, capsys):
    result = replay.run(name, 2, rows, 1, config=MAE, report="report.html", markdown="summary.md")
    assert (result.passed, result.metrics["mae"], result.baseline_metrics["mae"]) == (
        True,
        0,
        pytest.approx(1),
    )
    assert result.to_text().count("Action: Model marked as candidate") == 1
    assert [registry.stage(name, version) for version in (1, 2)] == [None, "candidate"]

    (stored,) = history(capsys)
    assert (stored["status"], stored["verdict"], stored["dataset"]) == ("completed", "PASS", str(rows))
    assert stored["dataset_sha256"] == hashlib.sha256(rows.read_bytes()).hexdigest()
    logged = registry.client.get_run(stored["mlflow_run_id"])
    assert (logged.info.status, logged.data.metrics["baseline_mae"]) == ("FINISHED", pytest.approx(1))
    tags = {
        "model_name": name,
        "model_version": "2",
        "dataset_version": str(rows),
        "verdict": "PASS",
        "stage": "candidate",
    }
    assert tags.items() <= logged.data.tags.items()
    files = {file.path for file in registry.client.list_artifacts(logged.info.run_id)}
    assert files == {"report.html", "result.json", "scores.parquet"}
    assert all("PASS" in Path(file).read_text() for file in ("report.html", "summary.md"))


def test_a_fail_promotes_nothing_and_points_out_an_earlier_tag(registry, name, rows):
    result = replay.run(name, 3, rows, 1, config=MAE)
    logged = registry.client.get_run(result.run.provenance["mlflow_run_id"]).data.tags
    assert (result.exit_code, registry.stage(name, 3), "stage" in logged) == (1, None, False)
    assert "mae" in logged["reasons"]
    assert replay.run(name, 1, rows, 3, config=MAE).passed
    assert any("earlier pass" in warning for warning in replay.run(name, 1, rows, 2, config=MAE).warnings)


def test_no_tag_and_later_stages_leave_the_registry_alone(registry, name, rows):
    assert replay.run(name, 2, rows, 1, config=MAE, tag=False).passed
    assert registry.stage(name, 2) is None
    registry.client.set_model_version_tag(name, "2", "stage", "production")
    assert "already at stage 'production'" in replay.run(name, 2, rows, 1, config=MAE).to_text()
    assert registry.stage(name, 2) == "production"


@pytest.mark.parametrize(("candidate", "baseline"), [(1, 2), (2, 1)])
def test_modules_of_the_same_name_stay_apart(registry, tmp_path, candidate, baseline):
    name = registry.new_name()
    for value in (1, 2):
        (code := tmp_path / str(value) / "prep.py").parent.mkdir()
        code.write_text(f"VALUE = {value}")
        registry.add(name, lambda frame: [__import__("prep").VALUE] * len(frame), code_paths=[code])
    result = replay.run(
        name, candidate, write_rows("zeros.parquet", x=list(range(10)), y=[0.0] * 10), baseline, config=MAE
    )
    assert (result.metrics["mae"], result.baseline_metrics["mae"]) == (candidate, baseline)
    assert result.passed == (candidate == 1)
    assert "prep" not in sys.modules


def test_a_model_sees_neither_the_target_nor_the_others_edits(registry, rows):
    def doubles_in_place(frame):
        frame.loc[:, "x"] *= 2
        return frame["x"]

    name = registry.versions(doubles_in_place, lambda frame: frame.sum(axis=1))
    result = replay.run(name, 2, rows, 1, config=MAE)
    assert (result.metrics["mae"], result.baseline_metrics["mae"]) == (0, pytest.approx(5.5))


def test_a_signature_that_asks_for_the_target_is_refused(registry, rows):
    name = registry.versions(*[lambda frame: frame["y"]] * 2, signature=signature(y="double"))
    with pytest.raises(BoostgateError, match="'y'"):
        replay.run(name, 2, rows, 1, config=MAE)


def test_an_integer_column_with_a_null(registry):
    rows = write_rows("nulls.parquet", n=[1, None, 3], y=[1.5, 0.5, 3.5])
    name = registry.versions(lambda frame: frame["n"].fillna(0) + (frame["n"].dtype == float) / 2)
    registry.add(name, lambda frame: frame["n"].fillna(0) + 0.5, signature=signature(n="double"))
    registry.add(name, lambda frame: frame["n"], signature=signature(n="long"))
    result = replay.run(name, 2, rows, 1, config=MAE, batch_size=1)
    assert (result.n_rows, result.metrics["mae"], result.baseline_metrics["mae"]) == (3, 0, 0)
    with pytest.raises(DataError, match=f"{name} v3 can't take column 'n', row 1: it is null"):
        replay.run(name, 3, rows, 1, config=MAE, batch_size=1)


def test_dictionary_and_nested_columns_arrive_intact(registry):
    colours, items = ["red", "blue"], [[{"name": "rice", "n": 2}], []]
    rows = write_rows(
        "nested.parquet", colour=pa.array(colours).dictionary_encode(), items=items, y=[0.5, 0.5]
    )

    def check(frame):
        assert (frame["colour"].tolist(), frame["items"].tolist()) == (colours, items)
        assert (type(frame["items"][0]), type(frame["items"][0][0])) == (list, dict)
        return [0.5, 0.5]

    name = registry.versions(check)
    item = Object([Property("name", "string"), Property("n", "long")])
    registry.add(name, check, signature=signature(colour="string", items=Array(item)))
    assert replay.run(name, 2, rows, 1, config=MAE | {"evidence": "point"}).passed


def test_parameters_are_applied_and_recorded_or_refused(registry, name, rows):
    declared = [ParamSpec("k", "long", 1), ParamSpec("temperature", "float", 0.7)]
    for _ in range(2):
        registry.add(
            name,
            lambda frame, k, temperature: frame["x"] + k + temperature,
            signature=signature(declared, x="double"),
        )
    result = replay.run(name, 4, rows, 5, config=MAE, params={"k": 3})
    assert result.metrics["mae"] == pytest.approx(3)
    assert result.run.provenance["candidate_params"] == {"temperature": 0.0, "k": 3}
    with pytest.raises(ParameterError, match=f"{name} v1 declares no parameter 'k'"):
        replay.run(name, 4, rows, 1, config=MAE, params={"k": 3})
    with pytest.raises(ParameterError, match="Parameter 'k'"):
        replay.run(name, 4, rows, 5, config=MAE, params={"k": "three"})


def test_an_undefined_metric_never_passes(registry):
    name = registry.versions(lambda frame: frame["x"] / 2, lambda frame: frame["x"])
    rows = write_rows("ones.parquet", x=[0.2, 0.7, 0.9], y=[1, 1, 1])
    config = {
        "target": "y",
        "task": "binary",
        "prediction_kind": "probability",
        "criteria": {"auc": {"worse_by": 1}},
    }
    result = replay.run(name, 2, rows, 1, config=config)
    assert not result.passed
    assert "auc" in " ".join(result.reasons)
    assert registry.stage(name, 2) is None


def test_a_relative_rule_on_a_baseline_of_zero_fails(name, rows):
    result = replay.run(name, 1, rows, 2, config=MAE | {"criteria": {"mae": {"worse_by_percent": 5}}})
    assert (result.verdict, result.baseline_metrics["mae"]) == ("FAIL", 0)


@pytest.mark.parametrize(
    ("config", "message"), [({"metrics": ["mae"]}, "no rule"), ({"criteria": {"mea": {"max": 1}}}, "'mae'")]
)
def test_bad_criteria_are_refused_before_a_model_loads(registry, rows, tmp_path, config, message):
    (tmp_path / "loader.py").write_text(f"open({str(tmp_path / 'loaded')!r}, 'w')")
    name = registry.new_name()
    mlflow.pyfunc.save_model("files", loader_module="loader", code_paths=["loader.py"], pip_requirements=[])
    for _ in range(2):
        registry.client.create_model_version(name, str(tmp_path / "files"))
    with pytest.raises(ParameterError, match=message):
        replay.run(name, 2, rows, 1, target="y", config=config)
    assert not (tmp_path / "loaded").exists()


def test_a_metric_name_that_mlflow_refuses_is_mapped(registry):
    name = registry.versions(lambda frame: -frame["x"], lambda frame: frame["x"])
    rows = write_rows("queries.parquet", x=[0.1, 0.9] * 3, q=[1, 1, 2, 2, 3, 3], y=[0, 1] * 3)
    config = {"target": "y", "task": "ranking", "group": "q", "criteria": {"ndcg@10": {"worse_by": 0}}}
    result = replay.run(name, 2, rows, 1, config=config)
    assert registry.client.get_run(result.run.provenance["mlflow_run_id"]).data.metrics["ndcg_at_10"] == 1
    assert "ndcg@10" in result.to_html()


def test_an_alias_is_resolved_once(registry, name, rows):
    class MovesTheAlias(replay.Suite):
        higher_is_better = {"closeness": True}  # noqa: RUF012

        def score(self, batch, outputs):
            registry.client.set_registered_model_alias(name, "champion", "2")
            return {"closeness": -np.abs(np.asarray(outputs) - batch["y"].to_numpy())}

    registry.client.set_registered_model_alias(name, "champion", "1")
    result = replay.run(name, "@champion", rows, 3, suite=MovesTheAlias(), target="y", batch_size=5)
    assert (result.run.model_version, result.metrics["closeness"]) == ("1", pytest.approx(-1))
    assert (registry.stage(name, 1), registry.stage(name, 2)) == ("candidate", None)
    assert f"{name} v1" in result.to_html()


def test_scores_do_not_depend_on_batch_size_even_for_a_model_that_draws(registry):
    def noisy(frame):
        with open("calls", "a") as calls:
            print(len(frame), file=calls)
        draws = [(__import__("random").random(), np.random.rand()) for _ in range(len(frame))]  # noqa: NPY002
        return frame["x"] + np.sum(draws, axis=1) + hash("text") % 7

    name = registry.versions(noisy, lambda frame: frame["x"] + 0.1)
    rows = write_rows("many.parquet", 300, x=np.arange(1000.0), y=np.arange(1000.0) + 0.5)
    small = replay.run(name, 1, rows, 2, config=MAE, batch_size=7)
    assert max(map(int, Path("calls").read_text().split())) == 7
    large = replay.run(name, 1, rows, 2, config=MAE, batch_size=1000)
    assert (small.metrics, small.baseline_metrics, small.verdict) == (
        large.metrics,
        large.baseline_metrics,
        large.verdict,
    )
    assert small.run.provenance["deterministic"]


def test_a_model_that_differs_on_replay_is_reported(registry, name, rows):
    registry.add(name, lambda frame: np.random.default_rng().random(len(frame)))
    result = replay.run(name, 2, rows, 4, config=MAE)
    assert any(f"baseline {name} v4 is not deterministic" in warning for warning in result.warnings)


def test_a_first_model_is_judged_by_absolute_criteria(name, rows):
    config = MAE | {"criteria": {"mae": {"max": 1.5}}}
    assert [
        replay.run(name, version, rows, no_baseline=True, config=config).passed for version in (1, 3)
    ] == [True, False]
    with pytest.raises(ParameterError):
        replay.run(name, 2, rows, no_baseline=True, config=MAE)


def test_deciding_again_runs_no_model_and_never_tags(registry, name, rows, capsys):
    assert not replay.run(name, 3, rows, 1, config=MAE, scores="scores.parquet").passed
    assert pq.read_table("scores.parquet").num_rows == 40
    Path("lenient.toml").write_text("[criteria.mae]\nworse_by = 1.5")
    rows.unlink()
    (stored,) = history(capsys)
    for source in ("scores.parquet", stored["id"][:8]):
        assert command(["decide", source]) == 1
        assert command(["decide", source, "--config", "lenient.toml"]) == 0
    assert (registry.stage(name, 3), history(capsys)) == (None, [stored])


def test_the_layout_of_a_csv_file_can_be_given(name):
    Path("rows.csv").write_text("x;y\n" + "1.250;1.250\n2.500;2.500\n" * 5)
    with pytest.raises(DataError, match="decimal"):
        replay.run(name, 2, "rows.csv", 1, config=MAE)
    assert replay.run(name, 2, "rows.csv", 1, config=MAE, reading={"decimal": "."}).passed
    assert command(["replay", *flags(name, 2, "rows.csv"), "--target=y", "--decimal=."]) == 0


def test_an_unknown_keyword_is_refused_with_the_nearest():
    with pytest.raises(ParameterError, match="Did you mean 'tag'"):
        replay.run("model", 2, "rows.csv", 1, no_tag=True)


def test_a_csv_file_keeps_text_that_looks_like_a_number(registry):
    Path("rows.csv").write_text("code;y\n7;0,5\n1.50;1,5\n")
    name = registry.versions(
        *[lambda frame: (frame["code"] == "1.50") + 0.5] * 2, signature=signature(code="string")
    )
    assert replay.run(name, 2, "rows.csv", 1, config=MAE).metrics["mae"] == 0


def test_a_folder_prefers_validation_rows_and_training_rows_cannot_pass(name, rows, tmp_path):
    (folder := tmp_path / "2025-01-03").mkdir()
    write_rows(folder / "training.parquet", x=np.arange(40) + 20.5, y=np.arange(40) + 20.5)
    config = MAE | {"evidence": "guarded"}
    result = replay.run(name, 2, folder, 1, config=config)
    assert (result.verdict, "training.parquet" in result.warnings[0]) == ("INCONCLUSIVE", True)
    assert replay.run(name, 2, folder / "training.parquet", 1, config=config).passed
    (folder / "validation.parquet").mkdir()
    for part in ("part-0.parquet", "part-1.parquet"):
        (folder / "validation.parquet" / part).write_bytes(rows.read_bytes())
    assert replay.run(name, 2, folder, 1, config=MAE).n_rows == 80


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("--model_version=9", "has no version 9. Its newest is 3"),
        ("--model_version=latest", "'latest' may move"),
        ("--model_version=champion", "has no alias 'champion'"),
        ("--model_version=v1", "are both"),
        ("--model_name=unheard", "has no model 'unheard'"),
        ("--dataset=absent.parquet", "does not exist"),
        ("--dataset=.", "neither validation.parquet nor"),
        ("--no-baseline", "not both"),
        ("--batch-size=0", "batch_size"),
        ("--report=absent/report.html", "a folder that exists"),
        ("--scores=rows.parquet", "is an input"),
        ("--param=k", "NAME=VALUE"),
    ],
)
def test_bad_input_is_one_line_and_leaves_no_file(name, rows, capsys, change, message):
    capsys.readouterr()
    others = [flag for flag in flags(name, 2, rows) if flag.partition("=")[0] != change.partition("=")[0]]
    assert command(["replay", *others, "--target=y", change]) == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n"), message in printed.err) == ("", 1, True)
    assert os.listdir() == ["rows.parquet"]


def test_policy_and_history_commands(name, rows, capsys):
    assert command(["replay", *flags(name, 2, rows), "--target=y"]) == 0
    assert "policy version" not in "".join(capsys.readouterr())
    assert command(["policy", "add", "pricing", "--model_name", name, "--model_version", "9"]) == 2
    assert command(["policy", "add", "pricing", "--model_name", name, "--model_version", "2"]) == 0
    assert "Runs filled in: 1" in capsys.readouterr().out
    (row,) = history(capsys, "--by_policy")
    assert (row["policy"], row["version"], row["is_better_than_baseline"]) == ("pricing", 1, True)
    for listing, text in ((["history"], f"{name} v2"), (["policy", "list"], "pricing")):
        assert command(listing) == 0
        assert text in capsys.readouterr().out.splitlines()[1]


def test_a_policy_gains_only_a_version_that_passes_and_the_tags_name_the_evidence(
    registry, name, rows, capsys
):
    passed = replay.run(name, 2, rows, 1, target="y", policy="pricing")
    failed = replay.run(name, 1, rows, 2, target="y", policy="pricing")
    assert (failed.verdict, failed.warnings, passed.warnings) == ("FAIL", (), ())
    assert [(row["version"], row["is_better_than_baseline"]) for row in history(capsys, "--by_policy")] == [
        (1, True)
    ]
    tags = registry.client.get_model_version(name, "2").tags
    assert {
        key: tags[f"boostgate_{key}"]
        for key in ("verdict", "run_id", "baseline", "criteria", "dataset_sha256")
    } == {
        "verdict": "PASS",
        "run_id": history(capsys)[1]["id"],
        "baseline": f"{name} v1",
        "criteria": "rmse no worse than the baseline",
        "dataset_sha256": hashlib.sha256(Path(rows).read_bytes()).hexdigest(),
    }
    assert command(["history"]) == 0
    assert "(better)" in capsys.readouterr().out
    command(
        [
            "replay",
            f"--model_name={name}",
            "--model_version=1",
            "--baseline_version=2",
            f"--dataset={rows}",
            "--target=y",
        ]
    )
    assert "".join(capsys.readouterr()).count("has no policy version") == 1
    assert command(["policy", "add", "pricing", "--model_name", name, "--model_version", "1"]) == 0
    assert "newest verdict is FAIL" in capsys.readouterr().err


def test_the_pipeline_script_prints_only_json_whatever_a_model_prints(registry, name, rows):
    registry.add(name, lambda frame: print("chatter") or frame["x"] + 5)
    script = Path(__file__).parents[3] / "pipelines" / "offline_replay.py"
    done = subprocess.run(
        [sys.executable, script, *flags(name, 4, rows), "--target=y", "--json"],
        capture_output=True,
        check=False,
    )
    assert (done.returncode, json.loads(done.stdout)["verdict"], b"chatter" in done.stderr) == (
        1,
        "FAIL",
        True,
    )


def test_a_script_needs_no_main_guard(name, rows):
    Path("script.py").write_text(
        f"import boostgate as bg\nprint(bg.replay.run({name!r}, 2, 'rows.parquet', 1, target='y').verdict)"
    )
    assert (
        subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=True).stdout
        == "PASS\n"
    )
