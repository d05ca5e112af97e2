"""How often `slices = "auto"` finds a planted segment, and fails a good candidate.

Run it as `python -m benchmarks.segments`. The data is synthetic, and each trial is a whole `compare`.
"""

from __future__ import annotations

import argparse
import re

import numpy as np
import pandas as pd
from scipy.special import expit

from boostgate.replay import Result, compare

# Each holds about 5% of the rows.
PLANTED = {
    "age > 70 and device = tablet": lambda rows: (rows.age > 70) & (rows.device == "tablet"),
    "region = r3": lambda rows: rows.region == "r3",
    "income <= 21500 and x0 > 0.7": lambda rows: (rows.income <= 21500) & (rows.x0 > 0.7),
}


def sample(rng: np.random.Generator, n_rows: int, task: str, planted: str | None) -> pd.DataFrame:
    """The models are equally good, in every row, but for the candidate's added noise in the segment."""
    customers = np.arange(n_rows) // 4
    rows = pd.DataFrame(rng.normal(size=(n_rows, 6)), columns=[f"x{n}" for n in range(6)]).assign(
        customer=customers,
        age=rng.integers(18, 89, n_rows)[customers],
        income=rng.lognormal(10.5, 0.65, n_rows)[customers].round(),
        device=rng.choice(["phone", "desktop", "tablet"], n_rows, p=[0.5, 0.3, 0.2]),
        region=rng.choice([f"r{n}" for n in range(20)], n_rows),
    )

    def noise() -> np.ndarray:
        return 0.6 * rng.normal(size=n_rows)[customers] + 0.8 * rng.normal(size=n_rows)

    signal = 1.5 * rows.x1 + rows.x2
    harm = rng.normal(size=n_rows) * (PLANTED[planted](rows) if planted else 0)
    new, old = signal + 0.3 * noise() + harm, signal + 0.3 * noise()
    if task == "regression":
        return rows.assign(y=signal + noise(), new=new, old=old)
    return rows.assign(y=1 * (rng.random(n_rows) < expit(signal)), new=expit(new), old=expit(old))


def judged(rows: pd.DataFrame, task: str, margin: float) -> Result:
    """With `evidence = "interval"`, only a significant harm fails."""
    criteria = {"rmse" if task == "regression" else "logloss": {"worse_by_percent": margin}}
    config = {"slices": "auto", "cluster": "customer", "criteria": criteria, "evidence": "interval"}
    return compare("column:new", "column:old", rows, target="y", config=config)


def names_it(words: str, planted: str, rows: pd.DataFrame) -> bool:
    """The same columns and no other, and rows that are at least 80% the same."""
    query = re.sub(r" = (\w+)", r" == '\1'", words)
    query = re.sub(r"in \((.*?)\)", lambda found: f"in {found[1].split(', ')}", query)
    if {c for c in rows if re.search(rf"\b{c}\b", words)} != {
        c for c in rows if re.search(rf"\b{c}\b", planted)
    }:
        return False
    named, true = rows.eval(query), PLANTED[planted](rows)
    return (named & true).sum() >= 0.8 * (named | true).sum()


def rates(task: str, planted: str | None, trials: int, n_rows: int = 40_000) -> str:
    rng, counts = np.random.default_rng([*PLANTED, None].index(planted)), np.zeros(3)
    for _ in range(trials):
        rows = sample(rng, n_rows, task, planted)
        result = judged(rows, task, margin=2 if planted else 0)
        worse = [each.value for each in result.slices if each.status == "worse"]
        is_named = bool(planted) and any(names_it(words, planted, rows) for words in worse)
        counts += bool(worse), is_named, result.verdict == "FAIL"
    shares = " | ".join(f"{count / trials:.0%}" for count in counts)
    return f"| {task} | {planted or 'none'} | {shares} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=50, help="thrice as many where nothing is planted")
    parser.add_argument("--rows", type=int, default=40_000)
    options = parser.parse_args()
    print("| task | planted | a segment fails it | and is the planted one | FAIL |\n|---|---|---|---|---|")
    for task in ("binary", "regression"):
        for planted in (*PLANTED, None):
            print(rates(task, planted, options.trials * (1 if planted else 3), options.rows), flush=True)


if __name__ == "__main__":
    main()
