"""What derived features gain, that they don't leak, and how their cost grows. On one thread.

    python -m benchmarks.derived gain [DATASET ...] | timestamp | noise [DATASET ...] | growth

Rows are split 60/20/20, three times under 16,000 rows and else once. The second part stops training.
"""

import argparse
import tracemalloc
import warnings

import numpy as np
import pandas as pd

import boostgate as bg
from benchmarks import libraries
from benchmarks.workloads import Table, quality_tables


def loss(table, **settings):
    splits = [table.split([0.6, 0.2], seed) for seed in range(3 if len(table.y) < 16_000 else 1)]
    fits = (
        (libraries.boostgate(*given, rounds=2000, threads=1, **settings), test) for *given, test in splits
    )
    return np.mean([test.loss(predict(test.X)) for predict, test in fits])


def texts(rng, n_rows, n_words=2000):
    words = np.char.add("w", (n_words * rng.random((n_rows, 12)) ** 3).astype(int).astype(str))
    return [" ".join(row) for row in words.tolist()]


def gain(names):
    for name in names or ("amazon_access", "employee_salaries", "shelter_outcomes", "videogame_sales"):
        table = quality_tables()[name]()
        print(
            f"{name:20} loss with over loss without: {loss(table) / loss(table, derived_features=False):.3f}"
        )


def timestamp(_):
    """The table has no dates, but its rows are in order of time and have their weekday."""
    bikes = quality_tables()["bike_sharing"]()
    hour, weekday = bikes.X["c3"], bikes.X["c5"]
    days = (weekday.diff().fillna(0) % 7).cumsum()
    times = pd.Timestamp("2011-01-01") + pd.to_timedelta(24 * days + hour, unit="h")
    alone, given = (
        pd.DataFrame({"time": times}),
        pd.DataFrame({"time": times, "hour": hour, "weekday": weekday}),
    )
    derived = loss(Table(bikes.task, alone, bikes.y))
    by_hand = loss(Table(bikes.task, given, bikes.y), derived_features=False)
    print(f"RMSE from the timestamp {derived:.1f}, with hour and weekday {by_hand:.1f}")


def noise(names):
    for name in names or ("telco_churn", "abalone", "hr_job_change"):
        table, rng = quality_tables()[name](), np.random.default_rng(0)
        n_rows, clean = len(table.y), loss(table)
        columns = {
            "unique ids": rng.permutation(n_rows).astype(str),
            **{f"ids of {k} rows": rng.integers(n_rows // k, size=n_rows).astype(str) for k in (5, 30, 80)},
            "skewed ids": rng.zipf(1.3, n_rows).astype(str),
            "text": texts(rng, n_rows),
        }
        for kind, column in columns.items():
            noisy = Table(table.task, table.X.assign(noise=column), table.y)
            print(f"{name:20} {kind:14} loss over that without {loss(noisy) / clean:.4f}", flush=True)


def growth(_):
    """Synthetic rows with a level for every 5 and a text for each."""
    for n_rounds in (None, 100):
        fits = [_fit_of(n_rows, n_rounds) for n_rows in (20_000, 200_000)]
        costs = {"seconds": libraries.median_times(fits, 9), "peak MB": map(_peak, fits)}
        for what, (few, many) in costs.items():
            print(f"{n_rounds=}, {what}: {few:.2f} at 20,000 rows, {many:.2f} at 200,000: {many / few:.1f}x")


def _fit_of(n_rows, n_rounds):
    rng = np.random.default_rng(0)
    levels, notes = (n_rows // 5 * rng.random(n_rows) ** 2).astype(int), texts(rng, n_rows, n_rows // 10)
    X = pd.DataFrame({"x": rng.normal(size=n_rows), "id": [f"k{k}" for k in levels], "note": notes})
    y = X["x"] + np.sin(levels) + X["note"].str.contains("w1 ") + rng.normal(size=n_rows)
    return lambda: bg.train(bg.Dataset(X, y), n_rounds=n_rounds, n_threads=1)


def _peak(fit):
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return peak


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["gain", "timestamp", "noise", "growth"])
    parser.add_argument("datasets", nargs="*")
    arguments = parser.parse_args()
    globals()[arguments.what](arguments.datasets)
