"""The off-policy suite's side of the judging: whether the log can tell a policy's value at all."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from boostgate.replay.judge.assessor import Assessor
from boostgate.replay.judge.intervals import Estimate
from boostgate.replay.judge.jackknife import Grouping
from boostgate.replay.judge.measures import Measure
from boostgate.replay.outcome import Check, PolicyOverlap
from boostgate.replay.report.wording import number, percent
from boostgate.replay.scores import ScoresFile
from boostgate.replay.suites.off_policy.log import LoggedRewards
from boostgate.replay.suites.off_policy.value import ColumnMean, PolicyValue

MIN_EFFECTIVE_ROWS = 100  # with fewer, the weights' own variance is too poorly known for an interval
MAX_UNTRIED = 0.01  # of a policy's choices; their reward can only be guessed
MAX_WEIGHT_DRIFT = 0.02  # of the mean weight from 1; rounded propensities cause some
_STANDARD_ERRORS = 3.5  # what chance explains
_N_LARGEST = 5  # weights to show


class OffPolicyAssessor(Assessor):
    keeps_default_rules = False

    def measure(self, name: str, record: ScoresFile) -> Measure:
        return PolicyValue(name, record, LoggedRewards.model_validate(self.description.details))

    def witness(self, name: str) -> tuple[str, str] | None:
        """A column logged after the action biases the reward model, and no log says which those are."""
        return ("snips", "which needs no reward model") if name == "doubly_robust" else None

    def undecidable(
        self, record: ScoresFile, whole: Grouping, estimates: Mapping[str, Estimate], checks: Sequence[Check]
    ) -> str | None:
        overlap = self._overlap_of(record, whole)
        needed = (
            overlap if any(check.kind in ("baseline", "must_improve") for check in checks) else overlap[:1]
        )
        faults = list(filter(None, map(_poor_overlap, needed)))
        if faults:
            return " ".join(f"Poor overlap: {fault}" for fault in faults)
        if any(check.metric.startswith("doubly_robust") for check in checks):
            return _contradiction(estimates["doubly_robust"], estimates["snips"])
        return None

    def findings(self, record: ScoresFile, whole: Grouping) -> dict[str, Any]:
        return {"overlap": self._overlap_of(record, whole)}

    def _overlap_of(self, record: ScoresFile, whole: Grouping) -> tuple[PolicyOverlap, ...]:
        """One for each policy."""
        (weights,) = ColumnMean("weight", record).estimates(whole)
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
