"""Through a real `mlflow server` on loopback."""

import contextlib
import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mlflow
import numpy as np

from boostgate.cli.group import run as command
from tests.replay.postgres import free_port, sql
from tests.replay.registries import (
    as_python_model,
    command_in_process,
    history,
    pausing_model,
    wait_until,
    write_rows,
)


@contextlib.contextmanager
def mlflow_server(store, port):
    def is_up():
        assert server.poll() is None, Path("server.log").read_text()
        with contextlib.suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5).status == 200

    def stop():
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()

    options = ["--host=127.0.0.1", f"--port={port}", "--workers=1", f"--backend-store-uri={store}"]
    with open("server.log", "w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "mlflow", "server", *options],
            env={**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        wait_until(is_up)
        yield stop
    finally:
        stop()


def check_promotions(client, db, gate, capsys):
    """Versions 2 and 4 race for the alias of version 1. Then a rollback and a promotion are each killed."""
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["tests.replay.registries", "mlflow", "psycopg", "sqlalchemy.orm"])
    flags = ["--model_name=served", f"--db={db}"]

    def exit_codes(*commands, **options):
        jobs = [
            processes.Process(
                target=command_in_process, args=([*each, *flags], dict(os.environ)), kwargs=options
            )
            for each in commands
        ]
        for job in jobs:
            job.start()
        return [job.join() or job.exitcode for job in jobs]

    def alias_and_store():
        stored = "SELECT to_version FROM boostgate_promotions WHERE status = 'done' ORDER BY id DESC LIMIT 1"
        return client.get_model_version_by_alias("served", "champion").version, sql(db, stored)[0][0]

    client.set_registered_model_alias("served", "champion", "1")
    promotions = [["promote", f"--model_version={version}", "--policy=p"] for version in "24"]
    assert command([*promotions[0], *flags]) == 1
    assert [command([*gate, f"--model_version={version}", f"--db={db}"]) for version in "24"] == [0, 0]
    codes = exit_codes(*promotions, start=processes.Barrier(2))
    winner = "24"[codes.index(0)]
    assert (sorted(codes), alias_and_store()) == ([0, 1], (winner, winner))
    assert sql(db, "SELECT mlflow_model_version FROM exp.policy_versions") == [(winner,)]

    assert exit_codes(["rollback"], killed="after") == [-signal.SIGKILL]
    capsys.readouterr()
    assert (alias_and_store(), command(["history", *flags])) == (("1", winner), 0)
    assert "was cut short" in capsys.readouterr().err
    assert (command(["history", "--promotions", *flags]), alias_and_store()) == (0, ("1", "1"))
    assert command([*promotions[codes.index(0)], *flags]) == 1
    assert client.get_model_version("served", winner).tags["boostgate_verdict"] == "ROLLED_BACK"
    other, loser = promotions[codes.index(1)], "24"[codes.index(1)]
    assert exit_codes(other, killed="before") == [-signal.SIGKILL]
    assert alias_and_store() == ("1", "1")
    assert (command([*other, *flags]), alias_and_store()) == (0, (loser, loser))
    return loser


def test_a_pass_and_promotions_through_a_server_and_then_a_server_that_stops(
    postgres, registry, tmp_path, monkeypatch, capsys
):
    shutil.copy(registry.folder / "mlflow.db", "served.db")
    store, port = f"sqlite:///{tmp_path}/served.db", free_port()
    write_rows("rows.parquet", x=np.arange(20.0), y=np.arange(20.0) + 0.5)
    gate = [
        "replay",
        "--model_name=served",
        "--baseline_version=1",
        "--dataset=rows.parquet",
        "--target=y",
        "--json",
    ]
    with mlflow_server(store, port) as stop, ThreadPoolExecutor() as pool:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://gate:hush-hush@127.0.0.1:{port}")
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "served")
        client = mlflow.MlflowClient()
        with mlflow.start_run(experiment_id=client.create_experiment("served")):
            worse, better = (lambda frame: frame["x"]), (lambda frame: frame["x"] + 0.5)
            for model in (worse, better, pausing_model(tmp_path), better):
                mlflow.pyfunc.log_model(
                    name="m",
                    python_model=as_python_model(model),
                    pip_requirements=[],
                    registered_model_name="served",
                )
        capsys.readouterr()
        assert command([*gate, "--model_version=2", "--report=report.html"]) == 0
        first = capsys.readouterr()
        assert json.loads(first.out)["verdict"] == "PASS"
        assert any(path.name == "report.html" for path in Path("mlartifacts").rglob("*"))
        champion = check_promotions(client, postgres.empty_database(), gate, capsys)

        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        running = pool.submit(command, [*gate, "--model_version=3"])
        wait_until(Path("paused").exists)
        stop()
        Path("resume").touch()
        assert running.result() == 4
    second = capsys.readouterr()
    assert f"MLflow at http://gate:***@127.0.0.1:{port} failed" in second.err
    assert [(run["status"], run["verdict"]) for run in history(capsys)] == [
        ("failed", None),
        ("completed", "PASS"),
    ]
    versions = [
        mlflow.MlflowClient(store, store).get_model_version("served", version) for version in (champion, "3")
    ]
    assert [version.tags.get("stage") for version in versions] == ["candidate", None]
    written = [Path(file).read_text(errors="ignore") for file in ("boostgate.db", "served.db", "report.html")]
    assert not any("hush-hush" in text for text in (*first, *second, *written))
