"""How often ten tries on one holdout get a worse candidate through: python -m benchmarks.tries

Each trial draws a synthetic holdout and ten candidates whose true RMSE is 1% above the champion's. They are
compared through a real store, each on a new shuffle of the rows, until one passes.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import boostgate as bg

N_TRIES = 10
OWN_VARIANCE = 0.2  # of the champion's own error, beside noise of variance 1 that no model can predict


def first_pass(rng, n_rows, worse, db):
    """The try that passes, or None. Each candidate errs independently, which gives luck the most room."""
    signal = rng.normal(0, 2, n_rows)
    rows = pd.DataFrame(
        {"y": signal + rng.normal(size=n_rows), "old": signal + rng.normal(0, OWN_VARIANCE**0.5, n_rows)}
    )
    spread = np.sqrt((1 + OWN_VARIANCE) * (1 + worse) ** 2 - 1)
    for number in range(1, N_TRIES + 1):
        tried = rows.assign(new=signal + rng.normal(0, spread, n_rows)).sample(frac=1, random_state=rng)
        if bg.replay.compare("column:new", "column:old", tried, target="y", db=db):
            return number
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--worse", type=float, default=0.01, help="Negative for a better candidate.")
    parser.add_argument("--no-store", action="store_true", help="So that no try is counted.")
    options = parser.parse_args()
    rng, passes = np.random.default_rng(0), []
    for _ in range(options.trials):
        with tempfile.TemporaryDirectory() as folder:
            db = None if options.no_store else Path(folder, "results.db")
            passes.append(first_pass(rng, options.rows, options.worse, db))
    for n_tries in (1, 5, N_TRIES):
        share = np.mean([each is not None and each <= n_tries for each in passes])
        print(f"within {n_tries:2} tries: {share:.1%} of {options.trials} trials")


if __name__ == "__main__":
    main()
