"""A policy's value from another's log: its intervals, and whether the log can tell at all.

A row's weight is the policy's probability of the logged action over its propensity. With heavy weights the
rows that matter most are rare, and a sample's variance is smallest just when it has missed them.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.replay.config import RUNNING_COSTS
from boostgate.replay.judge.intervals import Estimate
from boostgate.replay.judge.jackknife import Grouping, level_sums
from boostgate.replay.judge.measures import MeanMeasure
from boostgate.replay.outcome import Check, PolicyOverlap, Verdict
from boostgate.replay.report.wording import number, percent
from boostgate.replay.scores import LoggedRewards, ScoresFile

MIN_EFFECTIVE_ROWS = 100
MAX_UNTRIED = 0.01
MAX_WEIGHT_DRIFT = 0.02  # of the mean weight from 1; rounded propensities cause some
_STANDARD_ERRORS = 3.5  # what chance explains
_N_LARGEST = 5


class _ColumnMean(MeanMeasure):
    is_plain_mean = False
    usual_tail = math.inf  # heavy weights are allowed for below
    higher_is_better = True

    def __init__(self, name: str, record: ScoresFile) -> None:
        self.name, self.record = name, record

    def source_column(self, role: str) -> str:
        return f"{role}_{self.name}"

    def terms(self, rows: pa.RecordBatch, role: str) -> np.ndarray:
        return np.asarray(rows[self.source_column(role)])[None]


class PolicyValue(_ColumnMean):
    """ips, snips or doubly_robust, with variances that allow for heavy rows that the log lacks."""

    def __init__(self, name: str, record: ScoresFile, rewards: LoggedRewards) -> None:
        super().__init__(name, record)
        self._rewards = rewards
        own = [f"{role}_{part}" for role in record.roles for part in ("weight", "direct")]
        self.other_columns = ["reward", "expected_reward", *own]

    def terms(self, rows: pa.RecordBatch, role: str) -> np.ndarray:
        if self.name == "ips":
            return super().terms(rows, role)
        weights, rewards = np.asarray(rows[f"{role}_weight"]), np.asarray(rows["reward"])
        if self.name == "snips":
            return np.array([weights * rewards, weights])
        return np.array([weights * self.residuals(rows), weights, rows[f"{role}_direct"]])

    def combine(self, means: np.ndarray) -> Any:
        # Not divided by the mean weight, one heavy row would make doubly_robust noisier than snips.
        return means[0] if self.name == "ips" else means[0] / means[1] + means[2:].sum(axis=0)

    def why_undefined(self) -> str:
        return "it takes none of the logged actions"

    def estimates(self, grouping: Grouping) -> list[Estimate]:
        weights = _ColumnMean("weight", self.record).estimates(grouping)
        exposure = _Exposure(self, grouping, self._rewards)
        return [
            exposure.widened(estimate, weights[level], level)
            for level, estimate in enumerate(super().estimates(grouping))
        ]

    def residuals(self, rows: pa.RecordBatch) -> np.ndarray:
        """What a row's weight multiplies."""
        centres = {
            "ips": 0,
            "snips": self._rewards.mean,
            "doubly_robust": np.asarray(rows["expected_reward"]),
        }
        return np.asarray(rows["reward"]) - centres[self.name]


class _Exposure:
    """By level: how large the weights and the residuals are, of the candidate and of the difference."""

    def __init__(self, measure: PolicyValue, grouping: Grouping, rewards: LoggedRewards) -> None:
        record, n_levels = measure.record, grouping.n_levels
        self._sums: dict[str, np.ndarray] = {}
        self._largest = {side: np.zeros(n_levels) for side in ("candidate", "difference")}
        own = [f"{role}_{part}" for role in record.roles for part in ("weight", "untried")]
        columns = ["reward", "expected_reward", *own, *(["disagreement"] if len(record.roles) == 2 else [])]
        for rows, (levels, _) in zip(record.chunks(columns), grouping.chunks(), strict=False):
            reward, squares = np.asarray(rows["reward"]), measure.residuals(rows) ** 2
            weights = [np.asarray(rows[f"{role}_weight"]) for role in record.roles]
            terms = {
                "low": reward == rewards.low,
                "high": reward == rewards.high,
                "squared_reward": reward**2,
                "squares": squares,
                "untried": np.max([rows[f"{role}_untried"] for role in record.roles], axis=0),
                "disagreement": rows["disagreement"] if len(weights) == 2 else np.zeros(len(rows)),
            }
            for side, size in (("candidate", weights[0]), ("difference", np.abs(weights[0] - weights[-1]))):
                terms |= {side: size, f"{side}_squares": size * squares}
                np.maximum.at(
                    self._largest[side], np.zeros(len(rows), int) if levels is None else levels, size
                )
            sums = level_sums(np.array(list(terms.values()), np.float64), levels, n_levels)
            self._sums = {name: self._sums.get(name, 0) + row for name, row in zip(terms, sums, strict=True)}

    def widened(self, estimate: Estimate, weights: Estimate, level: int) -> Estimate:
        n_rows = estimate.n_rows
        mean = {name: float(sums[level]) / n_rows for name, sums in self._sums.items()}

        def variance(side: str, observed: float, of_weights: float, shortfall: float) -> float:
            noise = max(mean["squares"], mean[f"{side}_squares"] / mean[side] if mean[side] else 0)
            return (
                max(observed, of_weights * noise)  # heavy rows may have had small residuals by luck
                + (self._largest[side][level] / n_rows) ** 2 * noise  # one more of the heaviest
                + max(0, max(0, shortfall) ** 2 - of_weights) * noise  # weight missing beyond chance
                + mean["untried"] ** 2 * mean["squared_reward"]
            )

        # Weights average 1, and each policy's excess over the other averages their disagreement.
        lesser_excess = (mean["difference"] - abs(weights.candidate - weights.baseline)) / 2
        seen, of_weights = estimate.variation, weights.variation
        variation = dataclasses.replace(
            seen,
            candidate=variance("candidate", seen.candidate, of_weights.candidate, 1 - weights.candidate),
            difference=variance(
                "difference", seen.difference, of_weights.difference, mean["disagreement"] - lesser_excess
            ),
        )
        # A log without clicks says nothing of any policy.
        n_rarer = round(n_rows * (1 - max(mean["low"], mean["high"])))
        return dataclasses.replace(estimate, variation=variation, support=n_rarer, n_differing=math.inf)


def overlap_of(record: ScoresFile, whole: Grouping) -> tuple[PolicyOverlap, ...]:
    """One for each policy; none for a run that is not off-policy."""
    if record.rubric.rewards is None:
        return ()
    (weights,) = _ColumnMean("weight", record).estimates(whole)
    variances = weights.variation.candidate, weights.variation.baseline
    return tuple(_overlap(record, *pair) for pair in zip(record.roles, variances, strict=False))


def _overlap(record: ScoresFile, role: str, variance: float) -> PolicyOverlap:
    total = squares = untried = 0.0
    largest: list[tuple[int, float]] = []
    for chunk in record.chunks(["row", f"{role}_weight", f"{role}_untried"]):
        rows, weights, shares = map(np.asarray, chunk.columns)
        total, squares, untried = total + weights.sum(), squares + (weights**2).sum(), untried + shares.sum()
        top = np.argsort(-weights, kind="stable")[:_N_LARGEST]
        largest += [(int(rows[at]), float(weights[at])) for at in top if weights[at]]
        largest = sorted(largest, key=lambda pair: -pair[1])[:_N_LARGEST]
    return PolicyOverlap(
        role,
        effective_rows=float(total**2 / squares) if squares else 0.0,
        untried=float(untried / record.n_rows),
        mean_weight=float(total / record.n_rows),
        mean_weight_error=math.sqrt(variance),
        largest_weights=tuple(largest),
    )


def undecidable(
    overlap: tuple[PolicyOverlap, ...], estimates: Mapping[str, Estimate], checks: list[Check]
) -> str | None:
    """Why the log can't decide either way, if it can't."""
    needed = overlap if any(check.kind in ("baseline", "must_improve") for check in checks) else overlap[:1]
    if faults := [fault for each in needed if (fault := _poor_overlap(each))]:
        return " ".join(f"Poor overlap: {fault}" for fault in faults)
    if overlap and any(check.metric.startswith("doubly_robust") for check in checks):
        return _contradiction(estimates["doubly_robust"], estimates["snips"])
    return None


def left_open(checks: list[Check], reason: str) -> list[Check]:
    """An estimate that is too unsound to pass a policy is too unsound to fail it."""
    return [
        check
        if check.metric in RUNNING_COSTS and check.verdict is Verdict.FAIL
        else dataclasses.replace(check, verdict=Verdict.INCONCLUSIVE, rows_needed=None, reason=reason)
        for check in checks
    ]


def _poor_overlap(found: PolicyOverlap) -> str | None:
    if found.untried > MAX_UNTRIED:
        return (
            f"{percent(found.untried)} of the {found.role}'s choices are actions that the log never tried, "
            f"and {percent(MAX_UNTRIED)} is allowed. Check that both name them alike, or log some of them."
        )
    if found.effective_rows < MIN_EFFECTIVE_ROWS:
        size = min(round(found.effective_rows), MIN_EFFECTIVE_ROWS - 1)
        return (
            f"the {found.role}'s effective sample size is {size} rows, and {MIN_EFFECTIVE_ROWS} are needed. "
            "Log more rows, or let the logging policy explore more."
        )
    if abs(found.mean_weight - 1) > max(MAX_WEIGHT_DRIFT, _STANDARD_ERRORS * found.mean_weight_error):
        cause = (
            "it takes actions where the logging policy hardly ever would"
            if found.mean_weight < 1
            else "it reads a column that gives the logged action away"
        )
        return (
            f"the {found.role}'s weights average {number(found.mean_weight, 3)} instead of 1. "
            f"Either {cause}, or the propensities are wrong."
        )
    return None


def _contradiction(robust: Estimate, normalised: Estimate) -> str | None:
    """Both estimate one value, unless the reward model read something that followed the action."""
    own = robust.candidate - normalised.candidate
    gaps = {"candidate": own, "difference": own - (robust.baseline - normalised.baseline)}
    for side, gap in gaps.items():
        error = math.sqrt(getattr(robust.variation, side) + getattr(normalised.variation, side))
        if abs(gap) > _STANDARD_ERRORS * error + robust.tolerance * 1e6:
            return (
                "doubly_robust and snips differ by more than chance, as they do when the reward model reads "
                "a column that was logged after the action. List the earlier columns under `features`."
            )
    return None
