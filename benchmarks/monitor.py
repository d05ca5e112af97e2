"""False alarms of `monitor`, and how soon it catches a decay: `python -m benchmarks.monitor`.

A synthetic log grows by 1,000 rows a day, and is looked at every day under the default rule. Replaying it 90
times would take minutes a trial. So RMSE and its variance come from each day's sums of powers, and go through
the monitor's own checks. `--whole` runs `monitor` itself beside that, to see if the two agree.
"""

from __future__ import annotations

import argparse
import itertools

import numpy as np
import pandas as pd

import boostgate as bg
from benchmarks.evidence import ERRORS, SIZES
from boostgate.replay.config import Criterion
from boostgate.replay.judge.criteria import rules_of
from boostgate.replay.judge.intervals import Estimate
from boostgate.replay.judge.jackknife import Extremes, Variances
from boostgate.replay.judge.sequential import Timeline, confidence_at, recent_lengths
from boostgate.replay.outcome import Verdict

ROWS_A_DAY, N_DAYS = 1000, 90
OWN_VARIANCE = 0.2  # of the baseline's own error, beside noise of variance 1 that no model can predict
NOISES = ("normal", "lognormal, in the baseline alone")
(RULE,) = rules_of(Criterion(worse_by_percent=1), higher_is_better=False)
TIMELINE = Timeline(np.empty(0), [""] * N_DAYS, error_rate=0.025)


class Rmse:
    name, higher_is_better = "rmse", False


def draw(rng: np.random.Generator, errors: str, worse: np.ndarray) -> np.ndarray:
    """(candidate and baseline, days, rows) of errors. `worse` is the candidate's excess RMSE on each day."""
    shape = len(worse), ROWS_A_DAY
    kind, _, whose = errors.partition(", ")
    noise = ERRORS[kind](rng, np.prod(shape)).reshape(shape) / SIZES[kind][0]
    if (
        whose
    ):  # the hardest case: a sample that lacks the baseline's worst rows makes the candidate look worse
        return np.array([(1 + worse[:, None]) * rng.normal(size=shape), noise])
    spread = np.sqrt((1 + OWN_VARIANCE) * (1 + worse[:, None]) ** 2 - 1)
    return noise + np.array([spread * rng.normal(size=shape), OWN_VARIANCE**0.5 * rng.normal(size=shape)])


def estimate_of(n: int, sums: list[float], least: float) -> Estimate:
    """By the delta method, from the sums that `first_alarm` keeps and the least difference in a row."""
    a, b, aa, bb, ab, cubes, size = (each / n for each in sums)
    ours, theirs = (aa - a * a) / (4 * a * n), (bb - b * b) / (4 * b * n)
    shared = (ab - a * b) / (4 * (a * b) ** 0.5 * n)
    gap, squares = a - b, aa + bb - 2 * ab
    skew = (cubes - 3 * gap * squares + 2 * gap**3) / (squares - gap**2) ** 1.5 / n**0.5
    slope = (a**-0.5 + b**-0.5) / 4 / n
    extremes = Extremes(slope * (gap - least), 0.0, slope * size, skew)  # the side that bears on an alarm
    variation = Variances(n, n, ours, theirs, ours + theirs - 2 * shared, shared - theirs, extremes, extremes)
    return Estimate(a**0.5, b**0.5, n, variation, usual_tail=1.0)


def first_alarm(errors: np.ndarray) -> int | None:
    """The number of days in the log at the first FAIL."""
    a, b = errors**2
    powers = (a, b, a * a, b * b, a * b, (a - b) ** 2 * (a - b), np.abs(a - b))
    totals = np.vstack(
        [np.zeros(len(powers)), np.array([each.sum(axis=1) for each in powers]).T.cumsum(axis=0)]
    )
    least = (a - b).min(axis=1).tolist()
    for day in range(1, len(totals)):
        lengths = recent_lengths(day)
        for length in lengths:
            sums = (totals[day] - totals[day - length]).tolist()
            estimate = estimate_of(length * ROWS_A_DAY, sums, min(least[day - length : day]))
            check = TIMELINE.check_stretch(Rmse, RULE, day - length, estimate, len(lengths))
            if check is not None and check.verdict is Verdict.FAIL:
                return day
        confidence = 2 * confidence_at(estimate.n_rows, TIMELINE.error_rate) - 1
        if not any(RULE.admits(end, estimate) for end in RULE.evidence(estimate).interval(confidence)):
            return day
    return None


def first_real_alarm(errors: np.ndarray) -> int:
    days = np.arange(errors.shape[1]).repeat(ROWS_A_DAY)
    log = pd.DataFrame({"day": days, "target": 0.0, "new": errors[0].ravel(), "old": errors[1].ravel()})
    config = {"task": "regression"}
    looks = (
        bg.replay.monitor("column:new", "column:old", log[: day * ROWS_A_DAY], "day", config=config)
        for day in range(1, errors.shape[1] + 1)
    )
    return next(day for day, result in enumerate(looks, 1) if result.verdict == "FAIL")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--whole", action="store_true")
    options = parser.parse_args()
    rng, days = np.random.default_rng(0), np.arange(N_DAYS)
    if options.whole:
        logs = (draw(rng, "normal", 0.05 * (days[:30] >= 3)) for _ in range(options.trials))
        n_same = sum(first_alarm(log) == first_real_alarm(log) for log in logs)
        print(f"The alarm came on the same day in {n_same} of {options.trials} trials.")
        return
    print(
        "| noise | candidate | an alarm within 90 days | days to the alarm: median, 90% |\n|---|---|---|---|"
    )
    cases = {
        "equal": (0, 0),
        "1% worse": (0.01, 0),
        "5% worse": (0.05, 0),
        "5% worse after 60 days": (0.05, 60),
    }
    for errors, (name, (worse, start)) in itertools.product(NOISES, cases.items()):
        alarms = [first_alarm(draw(rng, errors, worse * (days >= start))) for _ in range(options.trials)]
        delays = np.array([np.inf if day is None else day - start for day in alarms])
        quantiles = np.quantile(delays, [0.5, 0.9], method="higher") if worse > 0.01 else ()
        usual = ", ".join(f"{each:.0f}" if each < np.inf else f"over {N_DAYS - start}" for each in quantiles)
        print(f"| {errors} | {name} | {np.isfinite(delays).mean():.1%} | {usual} |", flush=True)


if __name__ == "__main__":
    main()
