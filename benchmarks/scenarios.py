"""Speed and memory beyond the plain fit.

python -m benchmarks.scenarios [NAME ...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks import libraries
from benchmarks.libraries import EQUAL_SETTINGS, THREADS, best_time, median_times
from benchmarks.speed import CONTENDERS, race
from benchmarks.workloads import synthetic_dense

ours = partial(CONTENDERS["boostgate"], rounds=100)


def tall():
    train, valid = synthetic_dense("binary", 1_200_000, 28).split([5 / 6])
    ours(train, valid, rounds=1)
    return train, valid


def depth_6():
    """Full trees of depth 6."""
    contenders = {
        "boostgate": partial(ours, growth="depth", max_depth=6, max_leaves=64),
        "xgboost": partial(libraries.xgboost, eta=0.1, max_depth=6),
        "catboost": partial(libraries.catboost, learning_rate=0.1, depth=6),
    }
    print(race(synthetic_dense("binary", 1_250_000, 28), contenders, 1).round(4))


def sampling():
    """The tall fit on a part of the rows or of the features, as a share of the full fit's time."""
    train, _ = tall()
    choices = [{}, {"subsample": 0.1}, {"colsample_tree": 0.5}]
    full, *others = median_times([partial(ours, train, **choice) for choice in choices], 7)
    for choice, seconds in zip(choices[1:], others, strict=True):
        print(f"{choice}: {seconds / full:.2f}")


def overheads():
    """The tall fit: plain, with a validation set, on one thread, and beside two busy processes."""
    train, valid = tall()
    fits = partial(ours, train), partial(ours, train, valid), partial(ours, train, threads=1)
    plain, evaluated, alone = median_times(fits, 5)
    print(f"plain: {plain:.2f} s")
    print(f"evaluating 20% every round: {evaluated / plain - 1:+.0%}")
    print(f"{THREADS} threads against 1: {alone / plain:.2f}x")
    spin = "import time\nend = time.time() + 300\nwhile time.time() < end: pass"
    busy = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(2)]
    try:
        print(f"beside 2 busy processes: {best_time(partial(ours, train))[1] / plain:.2f}x slower")
    finally:
        for process in busy:
            process.kill()
            process.wait()


_MEASURE_FIT = """
import re, time
from benchmarks import libraries, workloads
def megabytes(field):
    return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024
fit = lambda table, rounds: libraries.{library}(table, rounds=rounds, **{settings})
fit(workloads.{small}, 1)
table = workloads.{table}
open("/proc/self/clear_refs", "w").write("5")
before, start = megabytes("VmRSS"), time.perf_counter()
fit(table, {rounds})
print(f"{{time.perf_counter() - start:.1f}} s, {{megabytes('VmHWM') - before:.0f}} MiB above the input")
"""


def _measure_fit(library, table, small, rounds=100):
    print(f"{library}, {table}, {rounds} rounds: ", end="", flush=True)
    code = _MEASURE_FIT.format(**locals(), settings=EQUAL_SETTINGS[library])
    subprocess.run([sys.executable, "-c", code], check=True)


def memory():
    """Peak memory of a fit, each in a new process. Linux only."""
    dense = "synthetic_dense('binary', {:_}, 28)".format
    for n_rows in (1_000_000, 10_000_000):
        _measure_fit("boostgate", dense(n_rows), dense(1000))
    _measure_fit("lightgbm", dense(10_000_000), dense(1000), rounds=10)  # its peak comes before round 10


def sparse_memory():
    """5 million entries, where a byte for every cell would take 477 MiB. Linux only."""
    for library in ("boostgate", "lightgbm"):
        _measure_fit(library, "synthetic_sparse(250_000, 2000)", "synthetic_sparse(1000, 100)", rounds=20)


def start_up():
    """Import, a small fit and a prediction in a new process."""
    code = (
        "import numpy as np, boostgate as bg\n"
        "X = np.random.default_rng(0).normal(size=({}, {}))\n"
        "bg.train(bg.Dataset(X, X[:, 0] > X[:, 1])).predict(X)"
    )
    with tempfile.TemporaryDirectory() as cache:
        for name, shape in {
            "empty cache": (1000, 10),
            "warm": (1000, 10),
            "warm, new shape": (700, 41),
        }.items():
            command = [sys.executable, "-c", code.format(*shape)]
            run = partial(subprocess.run, command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
            print(f"{name}: {best_time(run)[1]:.2f} s")


SCENARIOS = {f.__name__: f for f in (depth_6, sampling, overheads, memory, sparse_memory, start_up)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help=", ".join(SCENARIOS))
    for name in parser.parse_args().names or SCENARIOS:
        print(f"\n{name}: {SCENARIOS[name].__doc__}", flush=True)
        SCENARIOS[name]()
