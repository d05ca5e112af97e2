"""Real environments, built by uv from the package index."""

import json
import shutil
import subprocess
from pathlib import Path

import mlflow.sklearn
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.ensemble import HistGradientBoostingRegressor

from boostgate.cli.group import run as command
from boostgate.replay import RunError, compare
from boostgate.replay.sources.environments import environment_for

OLD = ["scikit-learn==1.5.2", "numpy<2.3", "pandas<3", "mlflow-skinny==2.13.2"]
SAVE_OLD = """
import sys, mlflow.sklearn, pandas, sklearn.ensemble
rows = pandas.read_parquet("rows.parquet")
model = sklearn.ensemble.HistGradientBoostingRegressor(max_iter=3).fit(rows[["x"]], rows.y)
mlflow.sklearn.save_model(model, "old", pip_requirements=sys.argv[1:], serialization_format="cloudpickle")
print(abs(model.predict(rows[["x"]]) - rows.y).mean())
"""


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BOOSTGATE_ENVS", str(tmp_path / "envs"))
    rows = pd.DataFrame({"x": np.arange(200.0), "y": np.arange(200.0) % 50})
    rows.to_parquet("rows.parquet")
    return rows


def test_an_old_scikit_learn_runs_beside_a_new_one(rows, capsys):
    Path("requirements.txt").write_text("\n".join(OLD))
    python = environment_for(Path(), None, "the old model")
    old_mae = float(subprocess.run([python, "-c", SAVE_OLD, *OLD], check=True, capture_output=True).stdout)
    installed = Path(python).parents[1].glob("lib/*/site-packages/mlflow*.dist-info")
    assert [each.name for each in installed] == ["mlflow_skinny-2.13.2.dist-info"]
    new = HistGradientBoostingRegressor(max_iter=30).fit(rows[["x"]], rows.y)
    needs = [f"scikit-learn=={sklearn.__version__}", f"mlflow-skinny=={mlflow.__version__}"]
    mlflow.sklearn.save_model(new, "new", pip_requirements=needs, serialization_format="cloudpickle")
    Path("old/requirements.txt").write_text("\n".join(OLD))  # MLflow adds itself, with all of its server
    Path("new/requirements.txt").write_text("\n".join(needs))
    gate = ["compare", "new", "old", "--dataset=rows.parquet", "--target=y", "--json"]
    assert command(gate) == 4
    assert "--env model" in capsys.readouterr().err

    assert command([*gate, "--env=model"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["baseline_metrics"]["mae"] == pytest.approx(old_mae)
    assert json.loads(out)["metrics"]["mae"] == pytest.approx(abs(new.predict(rows[["x"]]) - rows.y).mean())
    assert json.loads(out)["warnings"] == []
    assert err.count("Building an environment") == 1  # the old one was kept

    shutil.copytree("new", "impossible")
    Path("impossible/requirements.txt").write_text("numpy<1\nnumpy>2\n")
    with pytest.raises(RunError, match=r"uv could not build an environment for impossible.*numpy"):
        compare("impossible", "old", "rows.parquet", target="y", env="model")
