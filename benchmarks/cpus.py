"""The same kernels, compiled for other x86-64 CPUs: python -m benchmarks.cpus

Each tuning runs in a process of its own, on one thread, and they take turns. The first run compiles for each.
"""

import json
import os
import subprocess
import sys
from functools import partial

import pandas as pd

from benchmarks.libraries import best_time
from benchmarks.speed import CONTENDERS
from benchmarks.workloads import synthetic_dense
from boostgate.runtime.cache import usable_levels

# By the instructions that they use. The first of each is AMD's, to which the others are compared.
TUNINGS = {"x86-64-v3": ["znver3", "haswell"], "x86-64-v4": ["znver4", "icelake-server"]}


def serve():
    """Prints the seconds of a fit and of a prediction for each line that it reads."""
    train, test = synthetic_dense("binary", 250_000, 28).split([0.6])
    for _ in sys.stdin:
        predict, fit = best_time(partial(CONTENDERS["boostgate"], train, rounds=50, threads=1))
        print(json.dumps({"fit": fit, "predict": best_time(partial(predict, test.X), 5)[1]}), flush=True)


def start(cpu):
    tuning = {} if cpu == "this CPU" else {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": ""}
    command, pipe = [sys.executable, "-m", "benchmarks.cpus", "serve"], subprocess.PIPE
    return subprocess.Popen(command, env=os.environ | tuning, stdin=pipe, stdout=pipe, text=True)


def measure(process):
    print(file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def main():
    cpus = ["this CPU", *(cpu for level in usable_levels() for cpu in (*TUNINGS[level], level))]
    processes = {cpu: start(cpu) for cpu in cpus}
    turns = [{"cpu": cpu} | measure(process) for _ in range(6) for cpu, process in processes.items()]
    for process in processes.values():
        process.communicate()
    best = pd.DataFrame(turns).groupby("cpu", sort=False).min()
    print(f"seconds\n{best.round(4)}\n\nover this CPU's own\n{(best / best.loc['this CPU']).round(2)}")


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["serve"] else main()
