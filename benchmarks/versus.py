"""This checkout beside another one, such as the last release, in turns.

    python -m benchmarks.versus OTHER equal   [WORKLOAD ...]   100 trees of 63 leaves, as in `speed`
    python -m benchmarks.versus OTHER default [WORKLOAD ...]   a fit with no arguments
    python -m benchmarks.versus OTHER predict [WORKLOAD ...]   a batch, with the model of `equal`

OTHER is the other checkout's folder. A workload is one of `speed`'s, a real table, or `tall_10m`. Each side
has a process of its own, and the best of several turns counts. With one thread the clock is CPU time, which a
busy machine disturbs less. Set NUMBA_CPU_NAME=x86-64-v3 and NUMBA_CPU_FEATURES="" for AVX2 alone.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pandas as pd
from scipy.stats import gmean

from benchmarks.libraries import EQUAL_SETTINGS, boostgate
from benchmarks.workloads import real_tables, speed_tables, synthetic_dense

HERE = Path(__file__).parents[1]


def prepare(mode, name, threads, rounds):
    """The function to time, which returns a predictor, and the test rows."""
    tables = real_tables() | speed_tables() | {"tall_10m": partial(synthetic_dense, "binary", 12_500_000, 28)}
    train, test = tables[name]().split([0.8])
    settings = {} if mode == "default" else EQUAL_SETTINGS["boostgate"] | {"rounds": rounds}
    boostgate(train.split([500 / len(train.y)])[0], threads=threads, **settings)  # loads the kernels
    fit = partial(boostgate, train, threads=threads, **settings)
    if mode != "predict":
        return fit, test
    predict = fit()
    return lambda: (predict(test.X), predict)[1], test


def serve():
    """Answers each line that it reads with one timing."""
    prepared, last = None, None
    for line in sys.stdin:
        if line != last:
            del prepared
            prepared, last = prepare(**json.loads(line)), line
        clock = time.process_time if json.loads(line)["threads"] == 1 else time.perf_counter
        start = clock()
        predict = prepared[0]()
        seconds, test = clock() - start, prepared[1]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps({"s": seconds, "loss": test.loss(predict(test.X)), "peak MiB": peak}), flush=True)


def start(checkout):
    paths = os.pathsep.join([str(Path(checkout, "src")), str(HERE), os.environ.get("PYTHONPATH", "")])
    command, pipe = [sys.executable, "-m", "benchmarks.versus", "serve"], subprocess.PIPE
    return subprocess.Popen(
        command, env=os.environ | {"PYTHONPATH": paths}, stdin=pipe, stdout=pipe, text=True
    )


def measure(process, **job):
    print(json.dumps(job), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("other")
    parser.add_argument("mode", choices=["equal", "default", "predict"])
    parser.add_argument("workloads", nargs="*", help="NAME, or NAME:ROUNDS for other than 100 trees")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    processes, rows = {"this": start(HERE), "other": start(options.other)}, {}
    for workload in options.workloads or speed_tables():
        name, _, rounds = workload.partition(":")
        job = {"mode": options.mode, "name": name, "threads": options.threads, "rounds": int(rounds or 100)}
        turns = [
            {"side": side} | measure(process, **job)
            for _ in range(options.turns)
            for side, process in processes.items()
        ]
        best = pd.DataFrame(turns).groupby("side").min()
        this, other = best.loc["this"], best.loc["other"]
        rows[name] = {
            "this, s": this["s"],
            "other, s": other["s"],
            "times as fast": other["s"] / this["s"],
            "loss over theirs": this["loss"] / other["loss"],
            "peak memory so far over theirs": this["peak MiB"] / other["peak MiB"],
        }
    for process in processes.values():
        process.communicate()
    table = pd.DataFrame(rows).T
    table.loc["geometric mean"] = gmean(table)
    print(table.round(4).to_string())


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["serve"] else main()
