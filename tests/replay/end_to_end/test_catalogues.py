"""Databricks and open-source Unity Catalog: MLflow's real client for the latter, on a stand-in server."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import mlflow
import numpy as np
import pytest

from boostgate import ParameterError, replay
from boostgate.replay.runner import tracking
from tests.replay.registries import write_rows


@pytest.fixture
def unity_catalog(registry):
    name = registry.versions(lambda frame: frame["x"], lambda frame: frame["x"] + 0.5)
    folders = {v: registry.client.get_model_version(name, v).source for v in ("1", "2")}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            version = self.path.partition("?")[0].rpartition("/")[2]
            found = {"catalog_name": "main", "schema_name": "ml", "name": "m", "model_name": "m"}
            if version in folders:
                found |= {
                    "version": int(version),
                    "status": "READY",
                    "storage_location": f"file://{folders[version]}",
                }
            self.send_response(404 if version == "3" else 200)
            self.end_headers()
            self.wfile.write(json.dumps({"error_code": "NOT_FOUND"} if version == "3" else found).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        mlflow.set_registry_uri(f"uc:http://127.0.0.1:{server.server_port}")
        yield
        mlflow.set_registry_uri(None)
        server.shutdown()


def test_unity_catalog_has_no_tags_or_aliases(registry, unity_catalog):
    rows = write_rows("rows.parquet", x=np.arange(20.0), y=np.arange(20.0) + 0.5)
    result = replay.run("main.ml.m", 2, rows, 1, target="y")
    assert (result.passed, "no tags" in result.run.action) == (True, True)
    assert registry.client.get_run(result.run.provenance["mlflow_run_id"]).data.tags["stage"] == "candidate"
    for baseline, message in (("champion", "no aliases. Give the version number"), (3, "no version 3")):
        with pytest.raises(ParameterError, match=message):
            replay.run("main.ml.m", 2, rows, baseline, target="y")


@pytest.mark.parametrize("uri", ["databricks", "databricks://profile"])
def test_databricks_gets_an_absolute_experiment_name(registry, monkeypatch, uri):
    client = SimpleNamespace(
        tracking_uri=uri, get_experiment_by_name=lambda name: None, create_experiment=str
    )
    assert tracking._experiment_id(client) == "/Shared/boostgate-replay"
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "mine")
    with pytest.raises(ParameterError, match="'/Shared/mine'"):
        tracking._experiment_id(client)
