"""Peak memory of training from a synthetic Parquet file, against the size of its float32 matrix.

    python -m benchmarks.streaming [--rows N] [--rounds N] [--only NAME]... [--file PATH]

Each way runs in a process of its own, and its peak counts everything: Python, the libraries and the rows.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

N_FEATURES = 28
GROUP_ROWS = 1_000_000
LIBRARY = """
import sys, boostgate as bg
data = bg.Dataset.from_file(sys.argv[1], target="target", stream={stream})
bg.train(data, booster=bg.GBTree(max_leaves=63), n_rounds=int(sys.argv[2]))
"""
WAYS = {
    "streamed": lambda path, rounds: ["-c", LIBRARY.format(stream=True), path, rounds],
    "command": lambda path, rounds: [
        *("-m", "boostgate", "train", path, "--target=target", "--stream", "--max-leaves=63"),
        f"--n-rounds={rounds}",
    ],
    "in-memory": lambda path, rounds: ["-c", LIBRARY.format(stream=False), path, rounds],
}


def write_rows(path, n_rows):
    rng = np.random.default_rng(0)
    schema = pa.schema([*((f"x{at}", pa.float32()) for at in range(N_FEATURES)), ("target", pa.int64())])
    with pq.ParquetWriter(path, schema, use_dictionary=["target"]) as writer:
        for start in range(0, n_rows, GROUP_ROWS):
            X = rng.standard_normal((N_FEATURES, min(GROUP_ROWS, n_rows - start)), np.float32)
            signal = X[0] * X[1] + np.cos(2 * X[2]) + X[3:13].sum(axis=0) / 4
            labels = (signal + rng.logistic(size=len(signal)) > 0).astype(np.int64)
            writer.write_table(pa.table([*X, labels], schema=schema))


def measure(arguments):
    """Seconds, and the peak of resident memory in bytes."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Training ended with the status {os.waitstatus_to_exitcode(status)}.")
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--only", action="append", choices=WAYS)
    parser.add_argument(
        "--file", type=Path, help="Keep the rows in this file, and use them if they are there."
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path, small = options.file or Path(folder, "rows.parquet"), Path(folder, "small.parquet")
        if not path.exists():
            write_rows(path, options.rows)
        write_rows(small, 200_000)
        size = pq.read_metadata(path).num_rows * N_FEATURES * 4
        print(f"the matrix  {size / 1e9:5.2f} GB")
        for name in options.only or WAYS:
            measure(WAYS[name](small, 1))  # compiles
            seconds, peak = measure(WAYS[name](path, options.rounds))
            print(f"{name:11} {peak / 1e9:5.2f} GB  ({peak / size:.2f} of it)  {seconds:6.1f} s", flush=True)


if __name__ == "__main__":
    main()
