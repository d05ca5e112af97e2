"""Holding a metric to a rule, under each kind of evidence."""

from __future__ import annotations

import dataclasses
import math

from boostgate.replay.config import EvidenceKind
from boostgate.replay.judge.criteria import Rule
from boostgate.replay.judge.guard import guard
from boostgate.replay.judge.intervals import (
    MIN_UNITS,
    Estimate,
    rows_needed,
)
from boostgate.replay.judge.measures import Measure
from boostgate.replay.outcome import Check, Interval, Verdict
from boostgate.replay.report import wording
from boostgate.replay.report.wording import apart, number, plural, signed, signed_range


@dataclasses.dataclass(frozen=True)
class Standard:
    """What it takes to pass or fail a rule."""

    evidence: EvidenceKind
    confidence: float  # of the intervals, and so of a FAIL that rests on one
    to_pass: float  # higher on a holdout that has judged other candidates
    has_baseline: bool = True
    cluster: str | None = None
    is_measured: bool = False  # under guarded evidence: the suite specifies this rule on the measured value


def check_rule(measure: Measure, rule: Rule, estimate: Estimate, standard: Standard) -> Check:
    """For an estimate whose values are finite."""
    value, evidence = rule.value(estimate), rule.evidence(estimate)
    interval = None if evidence is None else evidence.interval(standard.confidence)
    verdict = Verdict.PASS if rule.admits(value, estimate) else Verdict.FAIL
    check = Check(measure.name, rule.kind, rule.text, verdict, value, rule.limit(estimate), interval)
    if standard.evidence == "interval":
        check = _by_interval(check, rule, estimate, standard)
    elif standard.evidence == "guarded" and verdict is Verdict.PASS:
        check = _guarded(check, measure, rule, estimate, standard)
    if check.verdict is Verdict.FAIL:
        return dataclasses.replace(check, reason=f"{measure.name} {_failure(rule, estimate)}")
    return check


def _by_interval(check: Check, rule: Rule, estimate: Estimate, standard: Standard) -> Check:
    evidence = rule.evidence(estimate)
    if evidence is None or check.interval is None:
        return _open(check, *_too_few(estimate, standard.cluster))
    if not any(rule.admits(end, estimate) for end in check.interval):
        return dataclasses.replace(check, verdict=Verdict.FAIL)
    interval = evidence.interval(standard.to_pass)
    if all(rule.admits(end, estimate) for end in interval):
        return dataclasses.replace(check, verdict=Verdict.PASS)
    return _open(check, *_straddling(rule, estimate, interval, standard.to_pass))


def _guarded(check: Check, measure: Measure, rule: Rule, estimate: Estimate, standard: Standard) -> Check:
    """For a rule that the measured value meets."""
    if estimate.n_independent < MIN_UNITS:
        return _open(check, *_too_few(estimate, standard.cluster))
    if standard.is_measured:
        return check
    found = guard(measure, rule, estimate, standard.to_pass, standard.has_baseline)
    if found is None:
        return _open(check, *_too_few(estimate, standard.cluster))
    check = dataclasses.replace(check, bound=found.bound)
    if found.holds:
        return check
    sure = wording.confidence(standard.to_pass)
    if rule.kind == "baseline":
        could = f"its difference from the baseline could be {signed(found.bound)}"
    else:
        could = f"it could be {number(found.bound)}"
    outlook = (
        "Allow a margin."
        if found.rows_needed is None
        else f"About {found.rows_needed:,} rows would be needed."
    )
    return _open(
        check,
        found.rows_needed,
        f"is {rule.text} on these rows, but that may be luck: at {sure} confidence "
        f"{could}, which misses the limit by more than {number(found.tolerance, 2)}. {outlook}",
    )


def _open(check: Check, rows_needed: int | None, reason: str) -> Check:
    return dataclasses.replace(
        check, verdict=Verdict.INCONCLUSIVE, rows_needed=rows_needed, reason=f"{check.metric} {reason}"
    )


def _failure(rule: Rule, estimate: Estimate) -> str:
    if rule.kind != "baseline":
        return f"is {apart(estimate.candidate, rule.fixed)[0]}, and must be {rule.text}."
    ours, needed, theirs = apart(
        estimate.candidate, estimate.baseline + rule.limit(estimate), estimate.baseline
    )
    bound = "" if needed == theirs else f" ({'at least' if rule.is_floor else 'at most'} {needed})"
    return f"is {ours} against the baseline's {theirs}, and must be {rule.text}{bound}."


def _too_few(estimate: Estimate, cluster: str | None) -> tuple[int | None, str]:
    n = estimate.n_independent
    if n >= MIN_UNITS:
        return None, "varies too widely for an interval to be computed."
    if n == min(estimate.scored_rows):
        counted = plural(n, "row")
    elif n < estimate.variation.n_units:
        counted = f"{plural(n, 'row')} of the rarest class"
    else:
        counted = f"{plural(n, 'value')} of {cluster}" if cluster else plural(n, "row")
    needed = math.ceil(estimate.n_rows * MIN_UNITS / max(n, 1))
    return (
        needed,
        f"rests on {counted}, and a verdict takes {MIN_UNITS}: at least {needed:,} rows are needed.",
    )


def _straddling(
    rule: Rule, estimate: Estimate, interval: Interval, confidence: float
) -> tuple[int | None, str]:
    value, limit = rule.value(estimate), rule.limit(estimate)
    reach = abs(interval[value < limit] - value)
    needed = rows_needed(estimate.n_rows, reach, abs(value - limit), confidence)
    if needed is None:
        outlook = "It sits on the limit, so more rows are unlikely to settle it; allow a margin."
    else:
        leaning = "PASS" if rule.admits(value, estimate) else "FAIL"
        outlook = f"About {needed:,} rows would be needed to settle it; it leans to {leaning}."
    subject = "difference" if rule.kind == "baseline" else "value"
    shown = signed_range(interval, signs=rule.kind == "baseline")
    return needed, (
        f"must be {rule.text}, but the {wording.confidence(confidence)} interval of its {subject}, {shown}, "
        f"includes the limit of {limit:.4g}. {outlook}"
    )
