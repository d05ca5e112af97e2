"""Which rules apply, and the limit that each sets."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from boostgate.errors import ParameterError
from boostgate.replay.config import RUNNING_COSTS, Criterion, gap_parts
from boostgate.replay.judge.assessor import Assessor
from boostgate.replay.judge.intervals import (
    Estimate,
    Evidence,
    of_candidate,
    of_difference,
)


def applied_criteria(assessor: Assessor, has_baseline: bool) -> dict[str, Criterion]:
    """The rules by metric. Listed ones replace the suite's defaults: all of them, or by name."""
    config, defaults = assessor.config, assessor.description.criteria
    for name in (*config.metrics, *config.must_improve):
        assessor.canonical_name(name)
    if config.must_improve and not has_baseline:
        raise ParameterError("must_improve needs a baseline to improve on.")
    listed: dict[str, Criterion] = {}
    for name, criterion in (config.criteria or {}).items():
        if (name := assessor.canonical_name(name)) in listed:
            raise ParameterError(f"The criteria list {name!r} twice. Put its rules under one name.")
        if criterion.skip and name == assessor.required_metric:
            raise ParameterError(f"{name!r} can't be skipped: zero violations is always required.")
        listed[name] = criterion
    criteria = {**defaults, **listed} if assessor.keeps_default_rules else listed or defaults
    criteria = {name: rule for name, rule in criteria.items() if rule.is_absolute or rule.is_relative}
    if not has_baseline:
        criteria = {name: Criterion(min=c.min, max=c.max) for name, c in criteria.items() if c.is_absolute}
    if not criteria and assessor.required_metric is None:
        cause = "Every criterion is skipped" if has_baseline else "Without a baseline only min and max apply"
        raise ParameterError(f"{cause}, so there is no rule to decide by. Add one to the criteria file.")
    of_rows = (rule for name, rule in criteria.items() if name not in RUNNING_COSTS and not gap_parts(name))
    if config.slices and has_baseline and not any(rule.is_relative for rule in of_rows):
        raise ParameterError(
            "Slices are judged against the baseline. Add worse_by or worse_by_percent to a metric."
        )
    return criteria


@dataclass(frozen=True)
class Rule:
    """A limit on the candidate's value, or on its difference from the baseline's."""

    kind: Literal["baseline", "min", "max"]
    text: str
    is_floor: bool
    fixed: float = 0.0
    fraction: float = 0.0  # of the baseline's size

    def limit(self, estimate: Estimate) -> float:
        # No division, so a baseline of 0 simply leaves no room.
        return self.fixed + (self.fraction * abs(estimate.baseline) if self.fraction else 0.0) + 0.0

    def value(self, estimate: Estimate) -> float:
        return estimate.candidate - (estimate.baseline if self.kind == "baseline" else 0.0)

    def evidence(self, estimate: Estimate) -> Evidence | None:
        if self.kind != "baseline":
            return of_candidate(estimate)
        return of_difference(estimate, self.fraction * math.copysign(1, estimate.baseline))

    def admits(self, value: float, estimate: Estimate) -> bool:
        """Equal scores pass, whatever the order of summation."""
        room = value - self.limit(estimate)
        return (room if self.is_floor else -room) >= -estimate.tolerance


def rules_of(criterion: Criterion, higher_is_better: bool) -> list[Rule]:
    rules = []
    if criterion.is_relative:
        margin, percent = criterion.worse_by or 0.0, criterion.worse_by_percent or 0.0
        amount = f"{abs(percent):g}%" if percent else f"{abs(margin):g}"
        text = (
            "no worse than the baseline"
            if margin + percent == 0
            else f"at most {amount} worse than the baseline"
            if margin + percent > 0
            else f"at least {amount} better than the baseline"
        )
        worse = -1 if higher_is_better else 1
        rules.append(Rule("baseline", text, higher_is_better, worse * margin, worse * percent / 100))
    if criterion.min is not None:
        rules.append(Rule("min", f"at least {criterion.min:.12g}", True, criterion.min))
    if criterion.max is not None:
        rules.append(Rule("max", f"at most {criterion.max:.12g}", False, criterion.max))
    return rules
