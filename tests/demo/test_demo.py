import os
import re
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq

from boostgate.demo.cookbook import synthetic_recipes

ROOT = Path(__file__).parents[2]


def verdicts(output):
    return re.findall(r"^Result: (\w+)", output, re.MULTILINE)


def test_the_demo_runs_twice_and_touches_only_its_folder(tmp_path):
    elsewhere = {
        "MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/real.db",
        "BOOSTGATE_DB": f"{tmp_path}/real.db",
    }
    script = "from boostgate.cli.group import run\nfor _ in range(2): assert run(['demo', 'my demo']) == 0"
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | elsewhere,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert verdicts(done.stdout) == ["PASS", "FAIL"] * 4
    assert "Model: planner v6" in done.stdout
    assert re.search(r"row \d+.*(peanut|egg|shrimp|walnut|sesame)", done.stdout, re.IGNORECASE)
    assert os.listdir(tmp_path) == ["my demo"]
    assert (tmp_path / "my demo" / "digits-v2.html").exists()


def test_the_example_takes_a_catalogue(tmp_path):
    pq.write_table(synthetic_recipes(seed=5), tmp_path / "recipes.parquet")
    command = [sys.executable, ROOT / "examples" / "meal_planner.py", "out", "recipes.parquet"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert verdicts(done.stdout) == ["PASS", "FAIL"], done.stderr
