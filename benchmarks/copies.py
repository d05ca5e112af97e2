"""What repeated rows cost a bare fit: its test loss with every training row twice, over that with each once.

python -m benchmarks.copies [DATASET ...] [--rows 4000] [--splits 3]
"""

import argparse

import numpy as np

import boostgate as bg
from benchmarks.workloads import quality_tables

TABLES = ["telco_churn", "mammography", "hr_job_change", "abalone", "california_housing", "student_dropout"]
OBJECTIVES = {"binary": "logistic", "regression": "squared", "multiclass": "softmax"}


def loss(train, test, rows):
    data = bg.Dataset(train.X.iloc[rows], train.y[rows])
    return test.loss(bg.train(data, OBJECTIVES[train.task], n_threads=1).predict(test.X).output)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", nargs="*", default=TABLES)
    parser.add_argument("--rows", type=int, default=4000, help="the most training rows")
    parser.add_argument("--splits", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.datasets:
        table, losses = quality_tables()[name](), []
        for seed in range(arguments.splits):
            train, test = table.split([0.7], seed)
            once = np.arange(min(arguments.rows, len(train.y)))
            twice = np.random.default_rng(seed).permutation(np.tile(once, 2))
            losses.append([loss(train, test, rows) for rows in (once, twice)])
        single, double = np.mean(losses, axis=0)
        print(f"{name:20} once {single:<10.5g} twice {double:<10.5g} {double / single - 1:+.1%}", flush=True)


if __name__ == "__main__":
    main()
