"""Whatever breaks, there is no false PASS, no tag without a stored result, and no lost earlier result."""

import contextlib
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from boostgate import BoostgateError, DataError, replay
from boostgate.cli.group import run as command
from boostgate.replay import RunError
from boostgate.replay.sources import process
from boostgate.replay.store.database import Database
from boostgate.replay.store.history import past_runs
from tests.replay.postgres import PASSWORD
from tests.replay.registries import history, pausing_model, wait_until, write_rows

CONFIG = {"target": "y", "task": "regression"}


@pytest.fixture
def rows(tmp_path):
    return write_rows(tmp_path / "rows.parquet", x=np.arange(100.0), y=np.arange(100.0) + 0.5)


def against_baseline(registry, model):
    return registry.versions(lambda frame: frame["x"], model)


def on_rows(action, *bad):
    return lambda frame: action(frame) if frame["x"].isin(bad).any() else frame["x"] + 0.5


def is_gone(pid):
    state = subprocess.run(
        ["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True, check=False
    ).stdout
    return state.strip()[:1] in ("", "Z")


FAULTS = {
    "raises": (lambda frame: 1 / 0, "raised an error on rows 57 and 71: ZeroDivisionError"),
    "quits": (lambda frame: sys.exit(0), "raised an error on rows 57 and 71: SystemExit"),
    "exits": (lambda frame: os._exit(0), "exited with code 0 on rows 57 and 71"),
    "is killed": (lambda frame: os.kill(os.getpid(), signal.SIGKILL), "died of SIGKILL .* on rows 57 and 71"),
    "drops a row": (lambda frame: frame["x"][1:], "unusable output on rows 57 and 71"),
    "returns nothing": (lambda frame: None, "unusable output on rows 57 and 71"),
    "returns rubbish": (lambda frame: [{"rubbish": {"a": "b"}}] * len(frame), "unusable output on row"),
    "returns a generator": (lambda frame: (x for x in frame["x"]), "on rows 57 and 71"),
    "returns its own class": (
        lambda frame: type("Own", (), {"__module__": "own"})(),
        "unusable output on rows 57",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_model_is_a_failed_run_that_says_where(registry, rows, capsys, fault):
    action, message = FAULTS[fault]
    name = against_baseline(registry, on_rows(action, 57, 71))
    with pytest.raises(RunError, match=f"The candidate {name} v2 .*{message}") as error:
        replay.run(name, 2, rows, 1, config=CONFIG, batch_size=50, report="report.html")
    (stored,) = history(capsys)
    assert (stored["status"], stored["verdict"], stored["error_message"]) == (
        "failed",
        None,
        str(error.value),
    )
    assert registry.client.get_run(stored["mlflow_run_id"]).info.status == "FAILED"
    assert (registry.stage(name, 2), Path("report.html").exists()) == (None, False)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(("candidate", "baseline"), [(1, 2), (2, 1)])
def test_a_prediction_that_is_no_number_never_passes(registry, rows, value, candidate, baseline):
    name = against_baseline(registry, lambda frame: frame["x"].replace(57, value) + 0.5)
    arguments = ["--model_name", name, f"--model_version={candidate}", f"--baseline_version={baseline}"]
    assert command(["replay", *arguments, "--dataset", str(rows), "--target=y"]) in (1, 3, 4)
    assert registry.stage(name, candidate) is None


def test_a_hung_model_is_ended_with_all_that_it_started(registry, rows):
    def hang(frame):
        helper = subprocess.Popen(["sleep", "600"])
        Path("pids").write_text(f"{os.getpid()} {helper.pid}")
        helper.wait()

    name = against_baseline(registry, on_rows(hang, 57))
    with pytest.raises(RunError, match="gave no answer within 3 s on rows 50 to 59"):
        replay.run(name, 2, rows, 1, config=CONFIG, batch_size=10, timeout=3)
    wait_until(lambda: all(map(is_gone, Path("pids").read_text().split())))


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import absent_module", "while loading: ModuleNotFoundError"),
        ("import time; time.sleep(600)", "no answer .* while loading"),
    ],
)
def test_a_baseline_that_does_not_load(registry, rows, monkeypatch, code, message):
    import mlflow

    monkeypatch.setattr(process, "MIN_LOAD_SECONDS", 0)
    name = registry.versions(lambda frame: frame["x"])
    Path("loader.py").write_text(code)
    mlflow.pyfunc.save_model("files", loader_module="loader", code_paths=["loader.py"], pip_requirements=[])
    registry.client.create_model_version(name, os.path.abspath("files"))
    with pytest.raises(RunError, match=f"The baseline {name} v2 .*{message}"):
        replay.run(name, 1, rows, 2, config=CONFIG, timeout=3)


@pytest.mark.parametrize("damage", ["cut short", "overwritten", "no rows"])
def test_a_damaged_dataset(registry, rows, capsys, damage):
    content = rows.read_bytes()
    if damage == "no rows":
        write_rows(rows, x=np.empty(0), y=np.empty(0))
    else:
        rows.write_bytes(
            content[:-100] if damage == "cut short" else content[:4] + b"\xff" * 200 + content[204:]
        )
    name = against_baseline(registry, lambda frame: frame["x"] + 0.5)
    with pytest.raises(DataError, match=r"rows\.parquet"):
        replay.run(name, 2, rows, 1, config=CONFIG)
    assert ([run["status"] for run in history(capsys)], registry.stage(name, 2)) == (["failed"], None)


def test_a_dataset_that_changes_midway(registry, rows):
    name = against_baseline(registry, lambda frame: os.utime(rows, (0, 0)) or frame["x"] + 0.5)
    with pytest.raises(DataError, match="changed during the replay"):
        replay.run(name, 2, rows, 1, config=CONFIG)


def test_a_database_that_stops_midway(registry, rows, postgres):
    url = postgres.empty_database()
    name = against_baseline(registry, pausing_model(Path.cwd()))
    registry.add(name, lambda frame: frame["x"] + 0.5)
    assert replay.run(name, 3, rows, 1, config=CONFIG, db=url).passed
    with ThreadPoolExecutor() as pool:
        running = pool.submit(replay.run, name, 2, rows, 1, config=CONFIG, db=url)
        wait_until(Path("paused").exists)
        postgres.stop()
        try:
            Path("resume").touch()
            error = running.exception()
        finally:
            postgres.start()
    assert isinstance(error, RunError)
    assert "results database" in str(error)
    assert PASSWORD not in str(error)
    assert registry.stage(name, 2) is None
    assert [run["verdict"] for run in past_runs(Database(url))] == [None, "PASS"]


@pytest.mark.parametrize(("blow", "status"), [(signal.SIGKILL, "abandoned"), (signal.SIGTERM, "failed")])
def test_a_killed_gate_takes_its_models_along(registry, rows, capsys, blow, status):
    name = against_baseline(registry, pausing_model(Path.cwd()))
    registry.add(name, lambda frame: frame["x"] + 0.5)
    assert replay.run(name, 3, rows, 1, config=CONFIG).passed
    arguments = [
        "--model_name",
        name,
        "--model_version=2",
        "--baseline_version=1",
        "--dataset",
        rows,
        "--target=y",
    ]
    gate = subprocess.Popen(
        [sys.executable, "-m", "boostgate", "replay", *arguments], env={**os.environ, "TMPDIR": "."}
    )
    with contextlib.ExitStack() as stack:
        stack.callback(gate.kill)
        wait_until(Path("paused").exists)
        assert history(capsys)[0]["status"] == "running"
        gate.send_signal(blow)
        assert gate.wait() not in (0, 1)
    assert [(run["status"], run["verdict"]) for run in history(capsys)] == [
        (status, None),
        ("completed", "PASS"),
    ]
    assert registry.stage(name, 2) is None
    wait_until(lambda: is_gone(Path("paused").read_text()))
    ended = history(capsys)[0]["mlflow_run_id"]
    assert replay.run(name, 3, rows, 1, config=CONFIG).passed
    assert registry.client.get_run(ended).info.status == "KILLED"


def test_four_gates_at_once_on_one_new_store(registry, rows, db):
    errors = (0.25, 0.0, 1.0, 0.125, 2.0)
    name = registry.versions(*(lambda frame, error=error: frame["x"] + 0.5 + error for error in errors))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda version: replay.run(name, version, rows, 1, config=CONFIG, db=db), range(2, 6)))
    stored = sorted(
        (run["model_version"], run["verdict"], run["metrics"]["rmse"]) for run in past_runs(Database(db))
    )
    assert stored == [("2", "PASS", 0), ("3", "FAIL", 1), ("4", "PASS", 0.125), ("5", "FAIL", 2)]
    assert [registry.stage(name, version) for version in range(2, 6)] == [
        "candidate",
        None,
        "candidate",
        None,
    ]


@pytest.mark.parametrize(
    "fault",
    [{"dataset": "absent.csv"}, {"config": {"critera": 1}}, {"no_baseline": True}, {"model_version": 9}, {}],
)
def test_a_broken_run_leaves_no_earlier_verdict(registry, rows, fault):
    name = against_baseline(registry, lambda frame: 1 / 0)
    Path("report.html").write_text("<title>PASS: m v1</title>")
    Path("summary.md").write_text("## PASS: m v1")
    replay.compare(lambda frame: np.zeros(len(frame)), "column:x", rows, target="y", scores="scores.parquet")
    arguments = {"model_version": 2, "dataset": rows, "baseline_version": 1, "config": CONFIG} | fault
    with pytest.raises(BoostgateError):
        replay.run(name, **arguments, report="report.html", markdown="summary.md", scores="scores.parquet")
    assert not any(Path(name).exists() for name in ("report.html", "summary.md", "scores.parquet"))


def test_a_broken_run_removes_only_reports(registry):
    Path("marks.csv").write_text("x,y\n1,PASS\n")
    Path("notes.md").write_text("My notes")
    write_rows("my.parquet", x=[1])
    with pytest.raises(BoostgateError):
        replay.run("absent", 2, "marks.csv", 1, report="marks.csv", markdown="notes.md", scores="my.parquet")
    assert all(Path(name).exists() for name in ("marks.csv", "notes.md", "my.parquet"))
    Path("notes.md").write_text("## PASS")
    with pytest.raises(DataError):
        replay.decide("marks.csv", markdown="notes.md")
    assert not Path("notes.md").exists()
