import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
import zipfile
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml

import boostgate as bg
import boostgate.mlflow as flavour
from tests.model.samples import Doubled, mixed_frame

X, SIGNAL = mixed_frame()


@pytest.fixture(scope="module")
def model():
    return bg.train(bg.Dataset(X.assign(churn=np.where(SIGNAL > 1, "yes", "no")), "churn"), n_rounds=5)


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("flavour") / "model"
    flavour.save_model(model, folder, input_example=X[:20], metadata={"team": "growth"})
    return folder


def test_the_pyfunc_takes_integers_categories_and_gaps(model, folder):
    pyfunc = mlflow.pyfunc.load_model(folder)
    assert pyfunc.metadata.get_input_schema().input_names() == list(X.columns)
    for frame in (X, X.astype({"count": "Int64", "colour": object, "shop": float}).iloc[:, ::-1]):
        np.testing.assert_array_equal(pyfunc.predict(frame), model.predict(X))
    np.testing.assert_array_equal(flavour.load_model(folder).predict_labels(X), model.predict_labels(X))


def test_params_ask_for_intervals_or_reasons(tmp_path):
    model = bg.train(bg.Dataset(X, SIGNAL), n_threads=1)
    flavour.save_model(model, tmp_path / "model", pip_requirements=["boostgate"])
    pyfunc = mlflow.pyfunc.load_model(tmp_path / "model")
    np.testing.assert_array_equal(pyfunc.predict(X, {"interval": 0.8}), model.predict_interval(X, 0.8))
    reasons = pyfunc.predict(X[:5], {"reasons": 2})
    assert reasons.drop(columns="value").equals(model.reasons(X[:5], 2).drop(columns="value"))
    with pytest.raises(bg.BoostgateError, match="one at a time"):
        pyfunc.predict(X, {"interval": 0.8, "reasons": 2})


def test_the_metadata_says_what_the_output_is(folder):
    assert mlflow.models.Model.load(folder).metadata == {
        "team": "growth",
        "prediction_kind": "probability",
        "task_kind": "binary_classification",
        "objective": "logistic",
        "default_metric": "logloss",
        "classes": ["no", "yes"],
        "columns": {"target": "churn"},
        "feature_kinds": {"size": "number", "count": "number", "colour": "text", "shop": "number"},
        "text_conventions": {"revision": 2},
    }


def test_the_requirements_name_a_wheel_that_works(model, folder, tmp_path):
    wheel = folder / (folder / "requirements.txt").read_text().split()[-1]
    zipfile.ZipFile(wheel).extractall(tmp_path)
    code = f"import boostgate as bg; print(bg.__file__, bg.load({str(folder / 'data/model.bgm')!r}))"
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert result.stdout == f"{tmp_path / 'boostgate/__init__.py'} {model!r}\n"


def test_bare_arrays_quantiles_and_own_requirements(tmp_path):
    numbers = X[["size", "count"]].to_numpy(np.float32)
    model = bg.train(bg.Dataset(numbers, SIGNAL), bg.objectives.Quantile([0.1, 0.9]), n_rounds=3)
    flavour.save_model(model, tmp_path, pip_requirements=["boostgate @ file:///wheels/boostgate.whl"])
    pyfunc = mlflow.pyfunc.load_model(tmp_path)
    assert pyfunc.metadata.metadata["quantiles"] == [0.1, 0.9]
    assert not (tmp_path / "wheels").exists()
    np.testing.assert_array_equal(pyfunc.predict(numbers), model.predict(numbers))
    with pytest.raises(bg.BoostgateError, match="expects 2"):
        pyfunc.predict(numbers[:, :1])


@pytest.mark.parametrize(
    "given",
    [
        {"pip_requirements": "needs.txt"},
        {"pip_requirements": ["-r needs.txt", "pandas"]},
        {"pip_requirements": iter(["numpy", "scipy", "-c limits.txt"])},
        {"extra_pip_requirements": Path("needs.txt")},
        {"conda_env": {"dependencies": ["python", {"pip": ["-r needs.txt"]}]}},
    ],
)
def test_requirements_come_as_mlflow_takes_them(model, given, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("needs.txt").write_text("# for serving\nnumpy\n\n-r more.txt\n-c limits.txt\n")
    Path("more.txt").write_text("scipy  # also\n")
    Path("limits.txt").write_text("scipy<99\n")
    flavour.save_model(model, "saved", **given)
    lines = Path("saved/requirements.txt").read_text().splitlines()
    assert {f"mlflow=={mlflow.__version__}", "numpy", "scipy", "-c constraints.txt"} <= set(lines)
    assert Path("saved/constraints.txt").read_text() == "scipy<99\n"
    assert {"pip": lines} in yaml.safe_load(Path("saved/conda.yaml").read_text())["dependencies"]


def test_a_typed_signature_and_an_offset_column(tmp_path):
    frame = X.assign(exposure=SIGNAL / 9)
    model = bg.train(bg.Dataset(frame, np.exp(SIGNAL), offset="exposure"), "poisson", n_rounds=3)
    flavour.save_model(model, tmp_path, signature="typed")
    pyfunc = mlflow.pyfunc.load_model(tmp_path)
    types = [kind.name for kind in pyfunc.metadata.get_input_schema().input_types()]
    assert types == ["double", "double", "string", "double", "double"]
    typed = frame.astype({"count": float, "colour": object, "shop": float})
    np.testing.assert_array_equal(pyfunc.predict(typed), model.predict(X, offset=SIGNAL / 9))


@pytest.mark.parametrize("convert", [pd.DataFrame.copy, pa.table])
def test_a_typed_signature_takes_the_booleans_and_times_of_training(convert, tmp_path):
    times = pd.date_range("2024-03-01", periods=len(X), freq="7h")
    frame = X[["size"]].assign(
        flag=SIGNAL > 0,
        maybe=pd.array(SIGNAL > 1, "boolean"),
        naive=times,
        zoned=times.tz_localize("UTC").tz_convert("Europe/Paris"),
        word=np.where(SIGNAL > 2, "a", "b"),
    )
    frame.loc[3, "maybe"] = None
    model = bg.train(bg.Dataset(convert(frame), SIGNAL, weight=np.arange(len(X)) % 9), n_rounds=3)
    flavour.save_model(pickle.loads(pickle.dumps(model)), tmp_path, signature="typed")
    pyfunc = mlflow.pyfunc.load_model(tmp_path)
    types = [column["type"] for column in pyfunc.metadata.get_input_schema().to_dict()]
    assert types == ["double", "boolean", "any", "datetime", "any", "string"]
    np.testing.assert_array_equal(pyfunc.predict(frame), model.predict(frame))


def test_only_the_pyfunc_unpickles_a_custom_objective(tmp_path):
    model = bg.train(bg.Dataset(X, SIGNAL), Doubled(), n_rounds=3)
    flavour.save_model(model, tmp_path)
    np.testing.assert_array_equal(mlflow.pyfunc.load_model(tmp_path).predict(X), model.predict(X))
    with pytest.raises(bg.ModelFileError, match="objective="):
        flavour.load_model(tmp_path)
    assert flavour.load_model(tmp_path, objective=Doubled()).predict(X) == model.predict(X)


def test_refusals(model, folder, tmp_path):
    with pytest.raises(bg.ParameterError, match="already exists"):
        flavour.save_model(model, folder)
    with pytest.raises(bg.ParameterError, match="numpy': No such file"):
        flavour.save_model(model, tmp_path, pip_requirements="numpy")
    with pytest.raises(bg.ModelFileError, match="absent"):
        flavour.load_model(tmp_path / "absent")


def test_registers_in_the_working_folder_by_default(model, tmp_path):
    model.save(tmp_path / "model.bgm")
    code = """if True:
        import boostgate as bg
        model = bg.load("model.bgm")
        scores = {"pinball@0.1,0.9": 0.5, "valid/loss": 1, "lift (%)": 2}
        versions = [bg.mlflow.register(model, "churn", metrics=scores) for _ in range(2)]
        print(versions, bg.mlflow.load_model("models:/churn/2"))
        import mlflow
        names = set(mlflow.last_active_run().data.metrics)
        assert names == {"pinball_at_0.1_0.9", "valid/loss", "lift ___"}
    """
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_URI")}
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert result.stdout == f"['1', '2'] {model!r}\n", result.stderr
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "mlflow.db").exists()


@pytest.fixture
def server(folder, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", str(folder), "--env-manager", "local"]
    environment = os.environ | {"PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]}
    process = subprocess.Popen(
        [*command, "--host", "127.0.0.1", "--port", str(port)],
        cwd=tmp_path,
        env=environment,
        start_new_session=True,
    )
    try:
        while process.poll() is None:
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/invocations"
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def post(url, payload):
    request = urllib.request.Request(url, json.dumps(payload).encode(), {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)["predictions"]


def test_mlflow_serves_it(model, server):
    records = json.loads(X[:50].to_json(orient="records", double_precision=15))
    split = json.loads(X[:50].to_json(orient="split", double_precision=15))
    for payload in ({"dataframe_records": records}, {"dataframe_split": split}):
        assert post(server, payload) == model.predict(X[:50]).values.tolist()
    reasons = post(server, {"dataframe_records": records[:3], "params": {"reasons": 1}})
    assert [each["feature"] for each in reasons] == model.reasons(X[:3], 1).feature.tolist()
    empty = dict.fromkeys(X.columns)
    assert post(server, {"dataframe_records": [empty]}) == model.predict_row(empty).tolist()
    with pytest.raises(urllib.error.HTTPError) as refusal:
        post(server, {"dataframe_records": [records[0] | {"size": "large"}]})
    assert refusal.value.code == 400
    assert "Column 'size'" in refusal.value.read().decode()
