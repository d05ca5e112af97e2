"""The whole `boostgate replay` command, on synthetic data.

    python -m benchmarks.replay versus   # 1M rows, beside mlflow.models.evaluate and its validation
    python -m benchmarks.replay scale    # 1M and 10M rows: time and memory
    python -m benchmarks.replay logged   # `compare` on two logged columns of 1M rows
    python -m benchmarks.replay segments # 1M rows, with and without slices = "auto"
    python -m benchmarks.replay meals    # our own cost for each meal-plan row

Every time is that of a new process, imports included. Memory is the peak of its whole tree of processes.
"""

import argparse
import contextlib
import functools
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

N_FEATURES = 20
CHUNK = 500_000
CRITERIA = {"ranks": ("auc", "logloss", "accuracy"), "means": ("logloss", "accuracy")}

MLFLOW_EVALUATE = """
import sys, mlflow, pandas
from mlflow.models import MetricThreshold

rows = pandas.read_parquet(sys.argv[1])
results = []
for version in (2, 1):
    with mlflow.start_run():
        results.append(mlflow.models.evaluate(
            f"models:/classifier/{version}", rows, targets="y", model_type="classifier",
            evaluator_config={"log_model_explainability": False},
        ))
rules = {
    name: MetricThreshold(min_absolute_change=1e-12, greater_is_better=name != "log_loss")
    for name in ("roc_auc", "log_loss", "accuracy_score")
}
mlflow.validate_evaluation_results(rules, *results)
"""


def synthetic_rows(n_rows, seed):
    random = np.random.default_rng(seed)
    x = random.standard_normal((N_FEATURES, n_rows), dtype=np.float32)
    signal = x[0] * x[1] + np.sin(2 * x[2]) + x[3:8].sum(axis=0) / 2
    columns = {f"x{index}": column for index, column in enumerate(x)}
    return pa.table(columns | {"y": (signal > random.logistic(size=n_rows)).astype(np.int64)})


def tabular_file(n_rows):
    path = Path(f"rows-{n_rows}.parquet")
    if not path.exists():
        with pq.ParquetWriter(path, synthetic_rows(1, 0).schema, use_dictionary=False) as writer:
            for start in range(0, n_rows, CHUNK):
                writer.write_table(synthetic_rows(min(CHUNK, n_rows - start), start + 1))
    return path


def meal_folder(n_rows):
    from boostgate.demo.cookbook import Cookbook, synthetic_recipes
    from boostgate.demo.households import synthetic_history

    folder = Path(f"meals-{n_rows}")
    if not folder.exists():
        folder.mkdir()
        pq.write_table(recipes := synthetic_recipes(), folder / "recipes.parquet")
        rows = synthetic_history(Cookbook(recipes), n_rows // 4, 4, seed=0)
        pq.write_table(pa.Table.from_pylist(rows), folder / "validation.parquet")
    return folder


def register_models():
    import lightgbm
    import mlflow

    from boostgate.demo.cookbook import synthetic_recipes
    from boostgate.demo.households import DAYS

    ids = synthetic_recipes()["recipe_id"].to_pylist()

    class Rota(mlflow.pyfunc.PythonModel):
        """Nearly free, and blind to constraints, so that most rows have violations to describe."""

        def predict(self, context, model_input, params=None):
            recipes = itertools.cycle(ids)
            return [
                {"meals": [{"day": day, "recipe_id": next(recipes)} for day in DAYS]}
                for _ in model_input.index
            ]

    for n_rows in (10_000, 50_000):
        frame = synthetic_rows(n_rows, 0).to_pandas()
        model = lightgbm.LGBMClassifier(verbose=-1).fit(frame.drop(columns="y"), frame["y"])
        signature = mlflow.models.infer_signature(frame.drop(columns="y"))
        with mlflow.start_run():
            logged = {"name": "model", "pip_requirements": []}
            mlflow.sklearn.log_model(
                model,
                signature=signature,
                serialization_format="cloudpickle",
                registered_model_name="classifier",
                **logged,
            )
            mlflow.pyfunc.log_model(python_model=Rota(), registered_model_name="rota", **logged)
    for name, metrics in CRITERIA.items():
        rules = "".join(f"[criteria.{metric}]\nworse_by = 0\n" for metric in metrics)
        Path(f"{name}.toml").write_text(f'evidence = "interval"\ntarget = "y"\n{rules}')


def measure(label, arguments, exit_code=0):
    """Seconds, printed beside the peak memory. Pages that forked processes share count once."""
    started, peak = time.perf_counter(), 0
    with open("output.log", "w") as log:
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=log, stderr=log)
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
                break
            with contextlib.suppress(psutil.Error):
                root = psutil.Process(process.pid)
                sizes = [each.memory_full_info() for each in (root, *root.children(recursive=True))]
                peak = max(peak, sum(getattr(size, "pss", size.rss) for size in sizes))
    seconds = time.perf_counter() - started
    if process.returncode != exit_code:
        raise SystemExit(f"{label} ended with {process.returncode}:\n{Path('output.log').read_text()}")
    print(f"{label:<44} {seconds:6.1f} s {peak / 2**20:7.0f} MiB", flush=True)
    return seconds


def replay(name, dataset, *options):
    models = ["--model_name", name, "--model_version=2", "--baseline_version=1"]
    return ["-m", "boostgate", "replay", *models, "--dataset", dataset, *options]


@functools.cache
def gate_tabular(n_rows, criteria):
    label = f"boostgate, {n_rows:,} rows, {'with' if criteria == 'ranks' else 'no'} AUC"
    return measure(label, replay("classifier", tabular_file(n_rows), f"--config={criteria}.toml"))


def versus(n_rows, criteria):
    ours = gate_tabular(n_rows, "ranks")
    theirs = measure(
        f"mlflow.models.evaluate, {n_rows:,} rows", ["-c", MLFLOW_EVALUATE, tabular_file(n_rows)]
    )
    print(f"boostgate is {theirs / ours:.1f}x as fast")


def scale(n_rows, criteria):
    small, large = gate_tabular(n_rows, criteria), gate_tabular(10 * n_rows, criteria)
    print(f"ten times the rows take {large / small:.1f}x the time")


def logged(n_rows, criteria):
    rows, random = pq.read_table(tabular_file(n_rows)), np.random.default_rng(0)
    for name, noise in (("new", 1.0), ("old", 1.1)):
        margins = 2 * rows["y"].to_numpy() - 1 + noise * random.standard_normal(n_rows)
        rows = rows.append_column(name, pa.array(1 / (1 + np.exp(-margins))))
    pq.write_table(rows, "logged.parquet", use_dictionary=False)
    command = [
        "-m",
        "boostgate",
        "compare",
        "column:new",
        "column:old",
        "--dataset=logged.parquet",
        "--target=y",
    ]
    for _ in range(3):
        measure(f"compare, {n_rows:,} logged rows", command)


def segments(n_rows, criteria):
    # The candidate is worse in one segment, so that there is something to test.
    rows = pq.read_table(tabular_file(n_rows))
    is_reversed = (rows["x10"].to_numpy() > 1) & (rows["x11"].to_numpy() > 0.5)
    rows = rows.set_column(N_FEATURES, "y", pa.array(rows["y"].to_numpy() ^ is_reversed))
    pq.write_table(rows, "harmed.parquet", use_dictionary=False, row_group_size=CHUNK)
    Path("auto.toml").write_text('slices = "auto"\n' + Path("ranks.toml").read_text())
    plain, searched = (
        measure(
            f"boostgate, {n_rows:,} rows, {name}",
            replay("classifier", "harmed.parquet", f"--config={name}.toml"),
            code,
        )
        for name, code in (("ranks", 0), ("auto", 1))
    )
    print(f"automatic slices take {searched / plain:.2f}x the time")


def meals(n_rows, criteria):
    sizes = (n_rows // 1000, n_rows // 10)
    small, large = (measure(f"boostgate, {n:,} meal plans", replay("rota", meal_folder(n)), 1) for n in sizes)
    print(f"{1e6 * (large - small) / (sizes[1] - sizes[0]):.0f} µs a row, both models included")


def main():
    benchmarks = {function.__name__: function for function in (versus, scale, logged, segments, meals)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("which", nargs="+", choices=benchmarks)
    parser.add_argument("--rows", type=int, default=1_000_000, help="meals takes a tenth of these")
    parser.add_argument(
        "--criteria", choices=CRITERIA, default="ranks", help="for scale; means leaves AUC out"
    )
    parser.add_argument("--folder", help="keep the data and models here, for the next time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(arguments.folder or temporary).absolute()
        folder.mkdir(exist_ok=True)
        os.environ |= {
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db",
            "MLFLOW_REGISTRY_URI": f"sqlite:///{folder}/mlflow.db",
            "BOOSTGATE_DB": str(folder / "results.db"),
        }
        with contextlib.chdir(folder):
            if not Path("means.toml").exists():
                register_models()
                measure(
                    "warming the compile cache",
                    replay("classifier", tabular_file(50_000), "--config=ranks.toml"),
                )
            for name in arguments.which:
                benchmarks[name](arguments.rows, arguments.criteria)


if __name__ == "__main__":
    main()
