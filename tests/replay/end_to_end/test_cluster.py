"""On a real Dask cluster of worker processes."""

import dataclasses
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster

from boostgate import ParameterError, replay
from boostgate.replay import RunError
from boostgate.replay.runner import cluster
from tests.replay.registries import pausing_model, wait_until, write_rows

CONFIG = {"target": "y", "task": "regression", "slices": ["shop"]}


def local_cluster(n_workers):
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    )


@pytest.fixture(scope="module")
def address():
    with local_cluster(2) as workers:
        yield workers.scheduler_address


@pytest.fixture
def rows(tmp_path):
    x = np.arange(900.0)
    return write_rows(tmp_path / "rows.parquet", 100, x=x, shop=x % 3, y=x + 0.5)


def test_a_cluster_gives_the_local_scores_and_keeps_models_apart(registry, rows, tmp_path, address):
    def predict(frame):
        return frame["x"] + __import__("prep").VALUE * np.random.rand(len(frame))  # noqa: NPY002

    name = registry.new_name()
    for value in (5, 1):
        (code := tmp_path / str(value) / "prep.py").parent.mkdir()
        code.write_text(f"VALUE = {value}")
        registry.add(name, predict, code_paths=[code])
    local = replay.run(name, 2, rows, 1, config=CONFIG, scores="local.parquet", tag=False)
    spread = replay.run(
        name, 2, rows, 1, config=CONFIG, scores="spread.parquet", scheduler=address, batch_size=33
    )
    assert pq.read_table("spread.parquet").equals(pq.read_table("local.parquet"))
    assert (spread.metrics, spread.baseline_metrics, spread.verdict) == (
        local.metrics,
        local.baseline_metrics,
        "PASS",
    )
    assert registry.stage(name, 2) == "candidate"


def test_a_models_failure_on_a_worker_names_the_row(registry, rows, address):
    name = registry.versions(lambda frame: frame["x"], lambda frame: [1 / (x - 654) for x in frame["x"]])
    with pytest.raises(RunError, match="on row 654: ZeroDivisionError"):
        replay.run(name, 2, rows, 1, config=CONFIG, scheduler=address)
    Path("rows.csv").write_text("x,y\n1,2\n")
    with pytest.raises(ParameterError, match="row groups of Parquet"):
        replay.run(name, 2, "rows.csv", 1, config=CONFIG, scheduler=address)


def test_a_worker_without_the_gates_files_fetches_the_pinned_model(registry, tmp_path, monkeypatch):
    from boostgate.replay.sources.registry import pin

    far = dataclasses.replace(pin(registry.versions(len), 1), path="/absent")
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    near = far.fetched(tmp_path / "candidate")
    assert (Path(near.path, "MLmodel").exists(), dataclasses.replace(near, path="/absent")) == (True, far)


def test_killed_workers_are_replaced_and_the_scores_are_whole(registry, rows, tmp_path, address):
    name = registry.versions(lambda frame: frame["x"], pausing_model(tmp_path))
    with Client(address, set_as_default=False) as client, ThreadPoolExecutor() as pool:
        running = pool.submit(replay.run, name, 2, rows, 1, config=CONFIG, scheduler=address)
        wait_until(Path("paused").exists)
        os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
        Path("resume").touch()
        assert (running.result().n_rows, running.result().metrics["rmse"]) == (900, 0)


def test_a_cluster_without_workers_is_an_error_rather_than_a_wait(registry, rows, monkeypatch):
    monkeypatch.setattr(cluster, "_WORKER_SECONDS", 1)
    name = registry.versions(len, len)
    with local_cluster(0) as empty, pytest.raises(RunError, match="no worker"):
        replay.run(name, 2, rows, 1, config=CONFIG, scheduler=empty.scheduler_address)
