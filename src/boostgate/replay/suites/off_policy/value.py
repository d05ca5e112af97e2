"""A policy's value from another's log, with its intervals.

A row's weight is the policy's probability of the logged action over its propensity. With heavy weights the
rows that matter most are rare, and a sample's variance is smallest just when it has missed them.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.replay.judge.intervals import Estimate
from boostgate.replay.judge.jackknife import Grouping, level_sums
from boostgate.replay.judge.measures import MeanMeasure
from boostgate.replay.scores import ScoresFile
from boostgate.replay.suites.off_policy.log import LoggedRewards


class ColumnMean(MeanMeasure):
    is_plain_mean = False
    usual_tail = math.inf  # heavy weights are allowed for below
    higher_is_better = True

    def __init__(self, name: str, record: ScoresFile) -> None:
        self.name, self.record = name, record

    def source_column(self, role: str) -> str:
        return f"{role}_{self.name}"

    def terms(self, rows: pa.RecordBatch, role: str) -> np.ndarray:
        return np.asarray(rows[self.source_column(role)])[None]


class PolicyValue(ColumnMean):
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
        weights = ColumnMean("weight", self.record).estimates(grouping)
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
