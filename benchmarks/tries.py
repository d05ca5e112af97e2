"""How often ten tries on one holdout get a worse candidate through: `python -m benchmarks.tries`.

Each trial draws a synthetic holdout and ten candidates whose true RMSE is 1% above the champion's. Each errs
independently of the others, which gives luck the most room. They go through the judge's own check of the
default rule. With `--store` each is a whole `compare`, on a new shuffle of the rows, and a real store counts.
"""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import boostgate as bg
from benchmarks.evidence import ERRORS, SCENARIOS, SIZES, Columns, Given
from boostgate.replay.config import Criterion
from boostgate.replay.judge.checks import Standard, check_rule
from boostgate.replay.judge.criteria import rules_of
from boostgate.replay.judge.jackknife import Grouping
from boostgate.replay.outcome import RunInfo, Verdict, confidence_to_pass

N_TRIES = 10
OWN_VARIANCE = 0.2  # of the champion's own error, beside noise of variance 1 that no model can predict


def candidates(rng: np.random.Generator, errors: str, n_rows: int) -> Iterator[Columns]:
    holdout = {
        "target": ERRORS[errors](rng, n_rows) / SIZES[errors][0],
        "baseline_prediction": rng.normal(0, OWN_VARIANCE**0.5, n_rows),
    }
    spread = np.sqrt((1 + OWN_VARIANCE) * 1.01**2 - 1)
    for _ in range(N_TRIES):
        yield holdout | {"candidate_prediction": rng.normal(0, spread, n_rows)}


def passes(tries: Iterator[Columns]) -> tuple[bool, bool, bool]:
    """Whether the first passes, whether any would if tries were not counted, and whether any does."""
    uncounted, counted = [], []
    (rule,) = rules_of(Criterion(worse_by=0), higher_is_better=False)
    for number, columns in enumerate(tries, 1):
        measure = Given("rmse", SCENARIOS["rmse"][1], columns).measure
        (estimate,) = measure.estimates(Grouping(None, None))
        tightened = confidence_to_pass(0.95, RunInfo("", "", "", provenance={"n_tries": number}))
        for found, confidence in ((uncounted, 0.95), (counted, tightened)):
            check = check_rule(measure, rule, estimate, Standard("guarded", 0.95, confidence))
            found.append(check.verdict is Verdict.PASS)
    return counted[0], any(uncounted), any(counted)


def passes_with_a_store(tries: Iterator[Columns]) -> bool:
    models = "column:candidate_prediction", "column:baseline_prediction"
    with tempfile.TemporaryDirectory() as folder:
        shuffles = (pd.DataFrame(columns).sample(frac=1, random_state=at) for at, columns in enumerate(tries))
        return any(bg.replay.compare(*models, rows, db=Path(folder, "results.db")) for rows in shuffles)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--store", action="store_true")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    if options.store:
        n_passed = sum(passes_with_a_store(candidates(rng, "normal", 1000)) for _ in range(options.trials))
        print(f"One of ten tries passed in {n_passed} of {options.trials} trials.")
        return
    print(
        "| noise | rows | the first try | one of ten, without a store | one of ten |\n|---|---|---|---|---|"
    )
    for errors, n_rows in (("normal", 100), ("normal", 1000), ("normal", 10_000), ("lognormal", 1000)):
        shares = np.mean([passes(candidates(rng, errors, n_rows)) for _ in range(options.trials)], axis=0)
        print(f"| {errors} | {n_rows:,} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main()
