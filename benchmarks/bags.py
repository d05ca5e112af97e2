"""Test loss against the time to fit, for 1, 2, 4 and 8 bags and for the peers' defaults.

    python -m benchmarks.bags [DATASET ...] [--peers NAME ...] [--plot docs/bags.png]

Rows are split 80/20, three times under 16,000 rows and else once. Every fit has one thread and no eval set,
and time is CPU time. Both are given over those of one bag, as geometric means over the tables.
"""

import argparse
import time
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks import libraries
from benchmarks.workloads import quality_tables

BAGS = {"1 bag": 1, "2 bags": 2, "4 bags": 4, "8 bags": 8}
PEERS = {"lightgbm": "LightGBM", "xgboost": "XGBoost", "catboost": "CatBoost", "chimeraboost": "ChimeraBoost"}
TABLES = [  # they have no dates, which the peers refuse
    *["telco_churn", "concrete", "abalone", "online_shoppers", "higgs_sample", "adult", "california_housing"],
    *["mammography", "hr_job_change", "student_dropout", "bank_marketing", "food_delivery", "bike_sharing"],
    "diamonds",
]


def measure(fit, table):
    """Mean test loss and mean CPU seconds."""
    runs = []
    for seed in range(3 if len(table.y) < 16_000 else 1):
        train, test = table.split([0.8], seed)
        start = time.process_time()
        predict = fit(train)
        seconds = time.process_time() - start
        runs.append((test.loss(predict(test.X)), seconds))
    return np.mean(runs, axis=0)


def draw(means, path):
    from matplotlib.figure import Figure

    figure = Figure((6.4, 3.8), layout="constrained")
    axes, ours = figure.subplots(), means.index.isin(BAGS)
    axes.plot(means["time"][ours], means["loss"][ours], "o-", label="boostgate, by its number of bags")
    axes.plot(means["time"][~ours], means["loss"][~ours], "s", color="grey", label="peers' defaults")
    for name, (loss, seconds) in means.iterrows():
        label = BAGS.get(name, name)
        axes.annotate(label, (seconds, loss), xytext=(0, 7), textcoords="offset points", ha="center")
    axes.set(xlabel="time to fit, over that of one bag", ylabel="test loss, over that of one bag")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.15)
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", nargs="*", default=TABLES)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--plot")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    libraries.THREADS = 1
    fits = {name: partial(libraries.boostgate, threads=1, n_bags=n_bags) for name, n_bags in BAGS.items()}
    fits |= {PEERS[name]: getattr(libraries, name) for name in arguments.peers}
    tables, results = quality_tables(), []
    for number, name in enumerate(arguments.datasets):
        table = tables[name]()
        as_text = replace(table, X=table.X.astype(dict.fromkeys(table.X.select_dtypes("category"), "string")))
        for fit in () if number else fits.values():  # loads the libraries and their kernels
            fit(table.split([0.1])[0])
        results.append([measure(fit, as_text if who in BAGS else table) for who, fit in fits.items()])
        print(f"{name:20}", *(f"{loss:10.5g} {seconds:5.2f} s" for loss, seconds in results[-1]), flush=True)
    ratios = np.array(results) / np.array(results)[:, :1]
    means = pd.DataFrame(gmean(ratios), index=list(fits), columns=["loss", "time"])
    print(f"\n{means.round(3)}")
    if arguments.plot:
        draw(means, arguments.plot)


if __name__ == "__main__":
    main()
