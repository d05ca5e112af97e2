"""How often the default verdict passes: `python -m benchmarks.guarded`, or with `--tables FOLDER`.

The rows are synthetic, and each model's true value is known exactly. Each trial goes through the code that a
replay uses, under the default rule: no worse than the baseline.
"""

from __future__ import annotations

import argparse
import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, ndtri

import boostgate as bg
from benchmarks.evidence import ERRORS, SCENARIOS, SIZES, Columns, Given
from boostgate.replay.config import Criterion
from boostgate.replay.judge.checks import Standard, check_rule
from boostgate.replay.judge.criteria import rules_of
from boostgate.replay.judge.jackknife import Grouping
from boostgate.replay.outcome import Verdict

ROWS = (30, 100, 300, 1000, 3000, 10_000)
GUARDED = Standard("guarded", 0.95, 0.95)


def _columns(target: np.ndarray, candidate: np.ndarray, baseline: np.ndarray) -> Columns:
    return {"target": target, "candidate_prediction": candidate, "baseline_prediction": baseline}


def shared_noise(errors: str, rng: np.random.Generator, n: int, worse: float) -> Columns:
    """Five sixths of the baseline's squared error is noise that neither model explains."""
    noise = ERRORS[errors](rng, n) / SIZES[errors][0]
    own = np.sqrt([[1.2 * (1 + worse) ** 2 - 1], [0.2]]) * rng.normal(size=(2, n))
    return _columns(noise, *own)


def own_errors(errors: str, theirs: str, rng: np.random.Generator, n: int, worse: float) -> Columns:
    """The candidate's errors are independent of the baseline's."""
    candidate = (1 + worse) * ERRORS[errors](rng, n) / SIZES[errors][0]
    return _columns(np.zeros(n), candidate, ERRORS[theirs](rng, n) / SIZES[theirs][0])


_SPREAD, _BLUR = 1.5, 0.7  # of the true log odds, and of the baseline's error in them


def _distorted(odds: np.ndarray, noise: np.ndarray, amount: float, is_overconfident: bool) -> np.ndarray:
    return odds * (1 + amount) if is_overconfident else odds + amount * noise


@cache
def _distortion(worse: float, is_overconfident: bool) -> float:
    """That gives the candidate this much more log loss, by quadrature."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    odds, weights = _SPREAD * nodes[:, None], np.outer(weights, weights)

    def loss(margins: np.ndarray) -> float:
        return (weights * (np.logaddexp(0, margins) - expit(odds) * margins)).sum()

    wanted = (1 + worse) * loss(odds + _BLUR * nodes)
    return brentq(lambda amount: loss(_distorted(odds, nodes, amount, is_overconfident)) - wanted, 0, 5)


def chances(is_overconfident: bool, rng: np.random.Generator, n: int, worse: float) -> Columns:
    odds, ours, theirs = rng.normal(size=(3, n)) * [[_SPREAD], [1], [_BLUR]]
    candidate = _distorted(odds, ours, _distortion(worse, is_overconfident), is_overconfident)
    return _columns(1.0 * (rng.random(n) < expit(odds)), expit(candidate), expit(odds + theirs))


def rankings(auc: float, share: float, rng: np.random.Generator, n: int, worse: float) -> Columns:
    """Normal scores that have most of their noise in common. `share` of the rows are positive."""
    target = 1.0 * (np.arange(n) < share * n)
    noise = 0.7**0.5 * rng.normal(size=n) + 0.3**0.5 * rng.normal(size=(2, n))
    return _columns(target, *expit(noise + 2**0.5 * ndtri([[auc * (1 - worse)], [auc]]) * target))


@dataclass(frozen=True)
class Case:
    metric: str
    draw: Callable[[np.random.Generator, int, float], Columns]

    def passes(self, n_rows: int, worse: float, trials: int) -> float:
        """How often a candidate passes that is truly worse by this share."""
        rng, n_passed = np.random.default_rng(n_rows), 0
        for _ in range(trials):
            measure = Given(self.metric, SCENARIOS[self.metric][1], self.draw(rng, n_rows, worse)).measure
            with np.errstate(all="ignore"):
                (estimate,) = measure.estimates(Grouping(None, None))
            (rule,) = rules_of(Criterion(worse_by=0), measure.higher_is_better)
            n_passed += check_rule(measure, rule, estimate, GUARDED).verdict is Verdict.PASS
        return n_passed / trials


CASES = {
    "log loss, noisier": Case("logloss", partial(chances, False)),
    "log loss, overconfident": Case("logloss", partial(chances, True)),
    "RMSE, normal noise": Case("rmse", partial(shared_noise, "normal")),
    "RMSE, lognormal noise": Case("rmse", partial(shared_noise, "lognormal")),
    "AUC 0.8": Case("auc", partial(rankings, 0.8, 0.5)),
    "AUC 0.95, a tenth positive": Case("auc", partial(rankings, 0.95, 0.1)),
    **{f"RMSE, its own errors {name}": Case("rmse", partial(own_errors, name, "normal")) for name in ERRORS},
    "RMSE, each its own errors lognormal": Case("rmse", partial(own_errors, "lognormal", "lognormal")),
}


def print_simulation(trials: int) -> None:
    print("Passes of a candidate that is 1% worse, by rows; then of one that is 5% better, on 1,000.\n")
    print(f"| case | {' | '.join(f'{n:,}' for n in ROWS)} | 5% better |\n{'|---' * (len(ROWS) + 2)}|")
    for name, case in CASES.items():
        shares = [*(case.passes(n, 0.01, trials) for n in ROWS), case.passes(1000, -0.05, trials)]
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


def against_a_constant(rows: pd.DataFrame, task: str, most_rows: int) -> bg.replay.Result:
    """A default fit on three quarters of the rows, or on `most_rows`, judged on the last quarter."""
    if task == "multiclass":  # a class of a few rows can miss the training rows
        rows = rows[rows.groupby("target")["target"].transform("size") >= 20]
    rows = rows.sample(frac=1, random_state=0)
    training, holdout = rows[: len(rows) * 3 // 4][:most_rows], rows[len(rows) * 3 // 4 :]
    objective = {"regression": "squared", "binary": "logistic", "multiclass": "softmax"}[task]
    model = bg.train(bg.Dataset(training, "target"), objective, n_threads=1)
    if task == "regression":
        usual = training["target"].mean()
    else:
        usual = training["target"].value_counts(normalize=True)[list(model.classes)].to_numpy()
    config = {"baseline_classes": list(model.classes)} if task != "regression" else None
    return bg.replay.compare(model, lambda frame: np.array([usual] * len(frame)), holdout, config=config)


def print_tables(folder: Path, most_rows: int) -> None:
    print("| table | holdout rows | better by | verdict |\n|---|---|---|---|")
    for entry in json.loads((folder / "manifest.json").read_text()):
        if entry["task"] in ("regression", "binary", "multiclass") and entry["file"].endswith(".parquet"):
            with warnings.catch_warnings(action="ignore"):
                result = against_a_constant(pd.read_parquet(folder / entry["file"]), entry["task"], most_rows)
            name = result.checks[0].metric
            gain = 1 - result.metrics[name] / result.baseline_metrics[name]
            verdict = " ".join([result.verdict, *result.reasons[:1]])
            print(f"| {entry['name']} | {result.n_rows:,} | {gain:.0%} | {verdict} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--tables", type=Path, help="a folder of real tables, with its manifest.json")
    parser.add_argument("--rows", type=int, default=5000, help="the most to train on, with --tables")
    options = parser.parse_args()
    if options.tables:
        print_tables(options.tables, options.rows)
    else:
        print_simulation(options.trials)


if __name__ == "__main__":
    main()
