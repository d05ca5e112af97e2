"""Coverage and interval score of `predict_interval`, beside MAPIE's conformal methods around LightGBM.

python -m benchmarks.intervals [NAME ...] [--splits 5] [--no-peers] [--quantiles] [--sets] [--later]

A fifth of the rows is for the test. The peers calibrate on a quarter of the rest. A score is the width plus
2 / (1 - coverage) times the miss (Gneiting and Raftery, 2007), the peers' over ours. `--quantiles` adds the
coverage of a `Quantile` model's bands. `--sets` gives that of `predict_set` on the tables of classes instead.
`--later` trains on the earlier rows of the tables that have a time, and predicts the next tenth.
"""

import argparse
import logging
import warnings

import numpy as np
import pandas as pd
from scipy.stats import gmean

import boostgate as bg
from benchmarks.forecasts import ORIGINS, TABLES
from benchmarks.workloads import DATA, real_tables

COVERAGES = (0.8, 0.95)
MOST_ROWS = 60_000


def measured(ends, y, coverage):
    low, high = np.sort(ends, axis=1).T
    miss = np.maximum(low - y, 0) + np.maximum(y - high, 0)
    return np.mean(miss == 0), np.mean(high - low + 2 / (1 - coverage) * miss)


def mapie_intervals(X, y, new, coverage):
    from lightgbm import LGBMRegressor
    from mapie.regression import ConformalizedQuantileRegressor, SplitConformalRegressor

    kept, settings = len(y) * 3 // 4, {"n_jobs": 1, "verbose": -1}
    methods = {
        "split": SplitConformalRegressor(LGBMRegressor(**settings), coverage, prefit=False),
        "quantiles": ConformalizedQuantileRegressor(
            LGBMRegressor(objective="quantile", alpha=0.5, **settings), coverage
        ),
    }
    for name, method in methods.items():
        method.fit(X[:kept], y[:kept]).conformalize(X[kept:], y[kept:])
        yield name, method.predict_interval(new)[1][:, :, 0]


def one_split(table, seed, arguments):
    order = np.random.default_rng(seed).permutation(len(table.y))[:MOST_ROWS]
    test, train = np.split(order, [len(order) // 5])
    X, y, found = table.X.iloc[train], table.y[train], {}
    new, truth = table.X.iloc[test], table.y[test]
    if arguments.sets:
        model = bg.train(bg.Dataset(X, y), "logistic" if table.task == "binary" else "softmax", n_threads=1)
        for coverage in (*COVERAGES, 0.99):
            sets = model.predict_set(new, coverage)
            found[coverage, "held"], found[coverage, "size"] = (
                sets[range(len(test)), truth].mean(),
                sets.sum(1).mean(),
            )
        return found
    model = bg.train(bg.Dataset(X, y), "squared", n_threads=1)
    dates = {name: table.X[name].astype("int64") for name in table.X.select_dtypes("datetime")}
    plain = table.X.assign(**dates)
    for coverage in COVERAGES:
        ours = measured(model.predict_interval(new, coverage), truth, coverage)
        found[coverage, "held"], found[coverage, "score"] = ours
        for name, ends in (
            () if arguments.no_peers else mapie_intervals(plain.iloc[train], y, plain.iloc[test], coverage)
        ):
            found[coverage, name] = measured(ends, truth, coverage)[1] / ours[1]
    if arguments.quantiles:
        bands = bg.train(bg.Dataset(X, y), bg.objectives.Quantile([0.025, 0.1, 0.9, 0.975]), n_threads=1)
        ends = bands.predict(new).output
        found[0.8, "band"], found[0.95, "band"] = (
            measured(ends[:, at], truth, 0.5)[0] for at in ([1, 2], [0, 3])
        )
    return found


def later_rows(name):
    prepare, objective, _ = TABLES[name]
    X = prepare(pd.read_parquet(DATA / f"{name}.parquet")).sort_values("at", kind="stable")
    y = X.pop("target")
    y, found = y.to_numpy(float) if objective == "squared" else pd.factorize(y, sort=True)[0], []
    for origin in ORIGINS:
        past, ahead = slice(int(origin * len(y))), slice(int(origin * len(y)), int((origin + 0.1) * len(y)))
        model, truth = bg.train(bg.Dataset(X[past], y[past]), objective, n_threads=1), y[ahead]
        if objective == "squared":
            found.append({c: measured(model.predict_interval(X[ahead], c), truth, c)[0] for c in COVERAGES})
        else:
            found.append(
                {c: model.predict_set(X[ahead], c)[range(len(truth)), truth].mean() for c in COVERAGES}
            )
    return pd.DataFrame(found).mean()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--splits", type=int, default=5, help="for small tables; large ones get one")
    for flag in ("--no-peers", "--quantiles", "--sets", "--later"):
        parser.add_argument(flag, action="store_true")
    arguments, results = parser.parse_args(), {}
    for name in (arguments.names or TABLES) if arguments.later else ():
        results[name] = later_rows(name)
    for name, load in () if arguments.later else real_tables().items():
        if name in (arguments.names or [name]) and ((table := load()).task == "regression") != arguments.sets:
            seeds = range(arguments.splits if len(table.y) < 16_000 else 1)
            results[name] = pd.DataFrame([one_split(table, seed, arguments) for seed in seeds]).mean()
    frame = pd.DataFrame(results).T
    frame.loc["geometric mean"] = gmean(frame)
    print(frame.round(3).to_string())
