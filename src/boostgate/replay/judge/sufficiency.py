"""Whether a rule that is met rests on anything. No evidence is no PASS."""

from __future__ import annotations

import copy
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.replay.judge.criteria import Rule
from boostgate.replay.judge.intervals import MIN_UNITS, Estimate
from boostgate.replay.judge.jackknife import Grouping
from boostgate.replay.judge.measures import Measure, SuiteScore
from boostgate.replay.report.wording import number, plural
from boostgate.replay.scores import ROLES, ScoresFile


def lacking_evidence(measure: Measure, rule: Rule, estimate: Estimate) -> str | None:
    """Why a PASS would mean nothing, as the end of a sentence that begins with the metric."""
    n_rows, (ours, theirs) = measure.record.n_rows, estimate.scored_rows
    if isinstance(measure, SuiteScore) and (reason := _won_by_omission(measure, rule, estimate)):
        return reason
    fewest, role = (theirs, ROLES[1]) if rule.kind == "baseline" and theirs < ours else (ours, ROLES[0])
    # A handful of rows may be all that there is to judge, but not all that is left.
    if fewest < MIN_UNITS and fewest < n_rows / 4:
        return (
            f"rests on {plural(fewest, 'row')} of the {n_rows:,} for the {role}, and the others are left out."
        )
    return None


def scores_nothing(measure: Measure, rule: Rule, estimate: Estimate) -> str | None:
    """Against a baseline that gets no row right, no candidate can be worse."""
    variation = estimate.variation
    is_nil = not any((estimate.candidate, estimate.baseline, variation.candidate > 0, variation.baseline > 0))
    if is_nil and rule.kind == "baseline" and measure.higher_is_better:
        return "is 0 in every row for both models, so it can't tell them apart. If 0 is good, use min = 0."
    return None


def _won_by_omission(measure: SuiteScore, rule: Rule, estimate: Estimate) -> str | None:
    """A mean over other rows than the baseline's may be better only because they are easier."""
    record, (ours, theirs) = measure.record, estimate.scored_rows
    columns = [measure.source_column(role) for role in record.roles]
    n_common, low, high = 0, np.inf, -np.inf
    for chunk in record.chunks(columns) if min(ours, theirs) < record.n_rows else ():
        n_common += len(chunk.drop_null())
        values = np.concatenate([column.drop_null() for column in chunk.columns])
        low, high = values.min(initial=low), values.max(initial=high)
    if min(ours, theirs) == record.n_rows or ours == theirs == n_common:
        return None
    counts = f"was scored on {plural(ours, 'row')} for the candidate and {theirs:,} for the baseline"
    hint = "Have the suite score the same rows for both."
    if ours < theirs:
        worst = low if rule.is_floor else high
        filled = _estimate(measure, record.altered(partial(_filled, worst)))
        if not rule.admits(rule.value(filled), filled):
            return f"{counts}, and the rows that the candidate left out could change the verdict. {hint}"
    if rule.kind == "baseline":
        shared = _estimate(measure, record.altered(_in_common))
        gain = (shared.candidate - shared.baseline) * (1 if rule.is_floor else -1)
        if not (gain >= 0 or rule.admits(rule.value(shared), shared)):
            return f"{counts}, and the {n_common:,} that they share don't bear the rule out. {hint}"
    return None


def _estimate(measure: Measure, record: ScoresFile) -> Estimate:
    measure = copy.copy(measure)
    measure.record = record
    return measure.estimates(Grouping(None, None))[0]


def _filled(worst: float, chunk: pa.RecordBatch) -> pa.RecordBatch:
    *others, ours, theirs = chunk.columns
    ours = pc.if_else(pc.and_(ours.is_null(), theirs.is_valid()), worst, ours)
    return pa.record_batch([*others, ours, theirs], chunk.schema.names)


def _in_common(chunk: pa.RecordBatch) -> pa.RecordBatch:
    *others, ours, theirs = chunk.columns
    both = pc.and_(ours.is_valid(), theirs.is_valid())
    return pa.record_batch(
        [*others, *(pc.if_else(both, each, None) for each in (ours, theirs))], chunk.schema.names
    )


def few_rows_decide(measure: Measure, rule: Rule, estimate: Estimate, confidence: float) -> str | None:
    """A note, where one outlying unit is half of the standard error and the limit is within reach."""
    evidence, variation = rule.evidence(estimate), estimate.variation
    if evidence is None or not any(evidence.unseen):
        return None
    extremes = variation.difference_extremes if rule.kind == "baseline" else variation.candidate_extremes
    low, high = evidence.interval(confidence)
    largest = max(extremes.down, extremes.up)
    if largest < evidence.error / 2 or not low <= rule.limit(estimate) <= high:
        return None
    unit = "cluster" if variation.n_units < estimate.n_rows else "row"
    subject = "the difference" if rule.kind == "baseline" else "it"
    return (
        f"A few {unit}s decide {measure.name}: one alone moves {subject} by {number(largest, 2)}, so another "
        "sample may well give another verdict. Its interval leaves room for more such rows."
    )
