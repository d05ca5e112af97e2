"""Finding the slices on which the candidate is significantly worse than its margin."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from boostgate.replay.columns import Codes
from boostgate.replay.config import Config
from boostgate.replay.judge.criteria import Rule
from boostgate.replay.judge.intervals import Estimate, holm
from boostgate.replay.judge.jackknife import Grouping
from boostgate.replay.judge.measures import Measure
from boostgate.replay.outcome import Slice
from boostgate.replay.report.wording import apart, probability
from boostgate.replay.scores import CONTEXT, ScoresFile

MIN_ROWS = 30


def judge_slices(
    record: ScoresFile, config: Config, rules: Sequence[tuple[Measure, Rule]], clusters: Codes | None
) -> tuple[Slice, ...]:
    """Every slice under every rule. All that can be tested are one family for Holm's correction."""
    columns = dict.fromkeys(record.context_column(name, "slice") for name in config.slices)
    found = [
        each for column in columns for each in _slices(record, column, rules, clusters, config.confidence)
    ]
    tested = [at for at, each in enumerate(found) if each.p_value is not None]
    for at, p_value in zip(
        tested, holm(np.array([found[at].p_value for at in tested])).tolist(), strict=True
    ):
        status = "worse" if p_value < 1 - config.confidence else found[at].status
        found[at] = dataclasses.replace(found[at], p_value=p_value, status=status)
    return tuple(found)


def slice_reason(found: Slice) -> str:
    ours, theirs = apart(found.candidate, found.baseline)
    return (
        f"{found.metric} is significantly worse on the slice {found.column} = {found.value}: {ours} against "
        f"the baseline's {theirs} on {found.n_rows:,} rows (corrected p {probability(found.p_value or 0)})."
    )


def _slices(
    record: ScoresFile,
    column: str,
    rules: Sequence[tuple[Measure, Rule]],
    clusters: Codes | None,
    confidence: float,
) -> Iterator[Slice]:
    with (
        contextlib.closing(record.codes(column)) as levels,
        contextlib.closing(Grouping(levels, clusters)) as grouping,
    ):
        values = levels.values.to_pylist()
        order = sorted(range(len(values)), key=lambda at: _sort_key(values[at]))
        for measure, rule in rules:
            estimates = measure.estimates(grouping)
            for at in order:
                value = "(missing)" if values[at] is None else str(values[at])
                yield _judged(column.removeprefix(CONTEXT), value, measure, rule, estimates[at], confidence)


def _sort_key(value: Any) -> tuple[int, Any]:
    """Missing values go last."""
    return (2, 0) if value is None else (1, 0) if value != value else (0, value)


def _judged(
    column: str, value: str, measure: Measure, rule: Rule, estimate: Estimate, confidence: float
) -> Slice:
    limit, gap = rule.limit(estimate), rule.value(estimate)
    found = Slice(
        column, value, measure.name, estimate.n_rows, estimate.candidate, estimate.baseline, limit, "ok"
    )
    evidence = rule.evidence(estimate)
    if estimate.n_rows >= MIN_ROWS and not math.isfinite(gap):
        return dataclasses.replace(found, status="undefined")
    if estimate.n_rows < MIN_ROWS or evidence is None:
        return dataclasses.replace(found, status="too_small")
    # Sums by level are not pairwise, so they round more than the whole's.
    is_on_limit = abs(gap - limit) <= 1000 * estimate.tolerance
    p_value = 1.0 if is_on_limit else evidence.p_value(limit, below=rule.is_floor)
    return dataclasses.replace(found, interval=evidence.interval(confidence), p_value=p_value)
