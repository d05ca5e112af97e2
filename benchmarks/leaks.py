"""What the record of training rows catches, what it gives away, and what it costs. On one thread.

    python -m benchmarks.leaks tables | smallest | secret | exact | cost [DATASET ...]

tables: how often a whole leak of 500 rows is caught, and how often a random split is taken for one.
smallest: the least share of a holdout that is caught 95 times in 100.
secret: how often a yes/no column is guessed from the record by someone who knows the row's other columns.
exact: the rows that `training_data` marks after a random split, beside those that equal a training row.
cost: the record's share of a default fit's CPU time, and its size.
"""

import argparse
import json
import time
import warnings

import numpy as np
import pandas as pd

import boostgate as bg
from benchmarks.workloads import quality_tables, synthetic_dense
from boostgate.data.drift import SAMPLED_ROWS, Sample
from boostgate.data.row_hashes import RowHashes, by_value, row_hashes
from boostgate.data.training_record import CountSketch
from boostgate.objectives.targets import Targets
from boostgate.replay.runner.copied_rows import HashedRows, copied_rows
from boostgate.replay.runner.holdout import is_leak
from boostgate.training.record import draft_record, flag_columns
from boostgate.training.rows import Blocks, NumberedRows


class Rows:
    """A table, hashed once, from which any split is sketched as a fit would."""

    def __init__(self, X):
        data = bg.Dataset(X)
        self.n_rows, self.flags = len(data), flag_columns(data.schema)
        self.hashes = row_hashes(data.matrix, data.schema, self.flags)
        sampled = np.random.default_rng(0).permutation(len(data))[:SAMPLED_ROWS]
        self.chance = Sample(data.matrix.values[sampled], data.schema).chance_equal()

    def at(self, rows):
        return RowHashes(self.hashes.whole[rows], self.hashes.fine[rows])

    def sketch(self, rows):
        return CountSketch.of(self.at(rows), self.flags, self.chance)

    def stopped(self, n_holdout, leaked_share, n_trials, rng):
        """The share of trials. A large table is sketched once for several holdouts."""
        n_holdouts, verdicts = max(1, min(20, self.n_rows // (10 * n_holdout))), []
        n_leaked = round(leaked_share * n_holdout)
        while len(verdicts) < n_trials:
            order = rng.permutation(self.n_rows)
            holdouts = order[: n_holdouts * n_holdout].reshape(n_holdouts, -1)
            sketch = self.sketch(np.append(order[holdouts.size :], holdouts[:, :n_leaked]))
            verdicts += [is_leak(sketch.find(self.at(rows))) for rows in holdouts]
        return np.mean(verdicts)


def tables(loaders):
    rng, rates = np.random.default_rng(0), []
    for name, load in loaders.items():
        rows = Rows(load().X)
        rates.append([rows.stopped(500, share, 400, rng) for share in (1, 0)])
        print(f"{name:20} caught {rates[-1][0]:6.1%}   stopped for nothing {rates[-1][1]:5.1%}", flush=True)
    print("mean {:.2%} and {:.2%}".format(*np.mean(rates, axis=0)))


def smallest(_):
    rng = np.random.default_rng(0)
    rows = Rows(rng.normal(size=(100_000, 4)))
    for n_holdout, shares in ((500, range(70, 101, 2)), (5000, range(22, 50))):
        caught = (share for share in shares if rows.stopped(n_holdout, share / 100, 400, rng) >= 0.95)
        print(f"{n_holdout:,} rows: {next(caught)}%")


def secret_guessed(others, rng):
    """The share of right guesses, by the record's counters for the row with a yes and with a no."""
    secret = rng.integers(2, size=len(others))
    data = bg.Dataset(others.assign(secret=secret), rng.normal(size=len(others)))
    core = bg.train(data, n_rounds=1, n_threads=1).core
    (sketch,), schema = core.training_record.sketches, by_value(core.schema)
    no, yes = (
        sketch.votes(
            sketch.hashed(row_hashes(schema.encode(others.assign(secret=guess)), schema, sketch.flags or ()))
        )
        for guess in (0, 1)
    )
    return np.where(yes == no, 0.5, (yes > no) == secret).mean()


def secret(_):
    rng = np.random.default_rng(0)
    for name, others in {
        "measurements": rng.normal(size=(20_000, 5)),
        "24 yes/no columns": rng.integers(2, size=(20_000, 24)),
        "14 yes/no columns": rng.integers(2, size=(20_000, 14)),
    }.items():
        print(f"beside {name:18} {secret_guessed(pd.DataFrame(others).add_prefix('x'), rng):.1%}")


def exact(loaders):
    rng = np.random.default_rng(0)
    print("marked of equal rows  at random   1 copied  25 copied   oversampled")
    for name, load in loaders.items():
        table = load()
        order = rng.permutation(len(table.y))[:20_000]
        data, labels = bg.Dataset(table.X), bg.Dataset(table.y[:, None] + 0.0)
        targets = row_hashes(labels.matrix, labels.schema).whole
        schema = by_value(data.schema)
        hashed = HashedRows.of([schema.encode(data)], len(data), schema, targets)
        oversampled = rng.permutation(np.append(order, np.tile(order[: len(order) // 10], 4)))
        splits = [(order[500 - n_copied :], order[:500]) for n_copied in (0, 1, 25)]
        cells = []
        for split in (*splits, (oversampled[500:], oversampled[:500])):
            training, holdout = (
                HashedRows(*(part[rows] for part in hashed[:3]), *hashed[3:]) for rows in split
            )
            n_equal = np.isin(holdout.hashes, training.hashes).sum()
            cells.append(f"{copied_rows(training, holdout).sum():3} of {n_equal:3}")
        print(f"{name:20}", *cells, sep="  ", flush=True)


def cost(loaders):
    for name, load in (loaders | {"synthetic": lambda: synthetic_dense("binary", 100_000, 28)}).items():
        table = load()
        data = bg.Dataset(table.X, table.y)
        bg.train(data.take(slice(200)), "squared", n_rounds=1, n_threads=1)  # loads the kernels
        start = time.process_time()
        core = bg.train(data, n_threads=1).core
        fit, seconds = time.process_time() - start, []
        for _ in range(3):
            start = time.process_time()
            blocks = Blocks.of(NumberedRows(data.matrix, Targets(table.y[:, None]), np.arange(len(data))))
            draft_record(data.schema, 1, blocks).added_to(core)
            seconds.append(time.process_time() - start)
        fields, arrays = core.training_record.stored()
        size = len(json.dumps(fields)) + arrays["counters"].nbytes
        print(f"{name:20} {min(seconds) / fit:6.2%} of {fit:6.2f} s   {size / 1000:6.1f} kB", flush=True)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (tables, smallest, secret, exact, cost)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", choices=studies)
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    chosen = {name: load for name, load in quality_tables().items() if name in (arguments.names or [name])}
    studies[arguments.study](chosen)
