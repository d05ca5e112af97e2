"""Every library's defaults on the same data: test loss, and time to fit.

    python -m benchmarks.quality [DATASET ...] [--no-eval-set] [--peers NAME ...]

Rows are split 60/20/20, three times under 16,000 rows and else once, and training stops early on the second
part. With --no-eval-set they are split 80/20, and it gets no argument. A ratio is ours over the peer's.
The peer `bagged` is our own defaults with 8 bags.
"""

import argparse
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks import libraries
from benchmarks.workloads import quality_tables


def measure(library, table, with_eval_set):
    """Mean test loss and mean seconds."""
    # CatBoost and ChimeraBoost keep their own many rounds, from which CatBoost chooses its learning rate.
    rounds = {"rounds": 2000} if with_eval_set and library not in ("catboost", "chimeraboost") else {}
    if library in ("boostgate", "bagged"):
        table = replace(table, X=table.X.astype(dict.fromkeys(table.X.select_dtypes("category"), "string")))
    else:  # the peers refuse text and dates
        seconds = {
            name: (dates - pd.Timestamp(0)).dt.total_seconds()
            for name, dates in table.X.select_dtypes("datetime").items()
        }
        table = replace(table, X=table.X.assign(**seconds))
    runs = []
    for seed in range(3 if len(table.y) < 16_000 else 1):
        *given, test = table.split([0.6, 0.2] if with_eval_set else [0.8], seed)
        fit = partial(getattr(libraries, library), *given, **rounds)
        predict, seconds = libraries.best_time(fit)
        runs.append((test.loss(predict(test.X)), seconds))
    return np.mean(runs, axis=0)


def main():
    tables = quality_tables()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", nargs="*", help=", ".join(tables))
    parser.add_argument("--no-eval-set", action="store_true")
    parser.add_argument("--peers", nargs="+", default=["lightgbm", "catboost", "chimeraboost"])
    arguments = parser.parse_args()
    losses, seconds = pd.DataFrame(), pd.DataFrame()
    for name in arguments.datasets or tables:
        table = tables[name]()
        libraries.boostgate(*table.split([0.9]), rounds=1)
        for library in ("boostgate", *arguments.peers):
            loss, time = losses.loc[name, library], seconds.loc[name, library] = measure(
                library, table, not arguments.no_eval_set
            )
            print(f"{name:20} {library:10} loss {loss:<10.5g} fit {time:6.2f} s", flush=True)
    ratios = losses[arguments.peers].rdiv(losses["boostgate"], axis=0)
    ratios[f"time, {arguments.peers[0]}"] = seconds["boostgate"] / seconds[arguments.peers[0]]
    ratios.loc["geometric mean"] = gmean(ratios)
    print(f"\n{ratios.round(3)}\n\nTotal seconds\n{seconds.sum().round(1).to_string()}")


if __name__ == "__main__":
    main()
