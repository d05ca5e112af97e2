"""Judging a log that keeps growing, so that looking at it again and again raises no false alarm.

An ordinary interval is wrong 5% of the time at one look, and sooner or later at some look. A confidence
sequence is wrong at any look at all at most 5% of the time. Robbins' normal mixture makes one from the
ordinary interval by a larger critical value that depends on the rows so far, so the judge needs no other
change.

A long good past would hide a recent decay. So each window starts a sequence of its own, on the rows from
there on, with its share of the error rate. The shares add up to 1 however long the log grows.
"""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.special import ndtr

from boostgate.replay.columns import Codes
from boostgate.replay.judge.criteria import Rule
from boostgate.replay.judge.guard import one_sided_bound
from boostgate.replay.judge.intervals import Estimate
from boostgate.replay.judge.jackknife import Grouping
from boostgate.replay.judge.measures import Measure
from boostgate.replay.judge.verdict import Judge
from boostgate.replay.outcome import Check, Comparison, Interval, RecentCheck, Verdict
from boostgate.replay.report.wording import apart, plural
from boostgate.replay.scores import ScoresFile

_PRIOR_ROWS = 100  # the sequence is tightest near ten times this, and widens only as the log of the rows
_HALF_SPENT = 30  # the windows that get half of the error rate; the 365th still gets a five-thousandth
_LARGEST_CRITICAL = 7.5  # beyond it, a confidence rounds to 1. Only some 50 rows or fewer get there.
# The room for skew that a sample doesn't show grows with the square of the critical value. At a sequence's it
# would hide even a gross decay in a few hundred rows, so it stops at about three standard errors.
_UNSEEN_UP_TO = 0.999


def critical_value(n_rows: int, error_rate: float) -> float:
    """In standard errors. The estimate ever strays this far to one side with at most the given chance."""
    ratio = max(n_rows, 1) / _PRIOR_ROWS
    return math.sqrt(2 * (1 + 1 / ratio) * math.log(1 + math.sqrt(1 + ratio) / (2 * error_rate)))


def confidence_at(n_rows: int, error_rate: float) -> float:
    """That of the ordinary one-sided bound which is the sequence's at this many rows."""
    return float(ndtr(min(critical_value(n_rows, error_rate), _LARGEST_CRITICAL)))


def share_of(window: int) -> float:
    """Of the error rate, for the sequence that starts at this window, counted from 0."""
    return _HALF_SPENT / ((window + _HALF_SPENT) * (window + _HALF_SPENT + 1))


def interval_of(rule: Rule, estimate: Estimate, confidence: float) -> Interval | None:
    """On the rule's value, from two one-sided bounds that allow for skewed losses."""
    evidence = rule.evidence(estimate)
    if evidence is None:
        return None
    low, high = (
        one_sided_bound(
            evidence, dataclasses.replace(rule, is_floor=is_floor), estimate, confidence, _UNSEEN_UP_TO
        )
        for is_floor in (True, False)
    )
    return low, high


def recent_lengths(n_windows: int) -> list[int]:
    """1, 2, 3, 4, 6, 8, 12, ... and all. Each costs a pass, and any decay is close to one of them."""
    lengths = {factor << power for factor in (1, 3) for power in range(n_windows.bit_length())}
    return sorted({min(length, n_windows) for length in lengths})


@dataclass(frozen=True)
class Timeline:
    """A log's windows, oldest first. `of_rows` has the window of each row, by the row's number."""

    of_rows: np.ndarray
    names: Sequence[str]
    error_rate: float  # of one rule, on one side: for the whole log, and again for all its recent parts

    def windows_in(self, record: ScoresFile) -> list[np.ndarray]:
        """Those of the rows that the record shows, chunk by chunk."""
        return [self.of_rows[np.asarray(chunk["row"])] for chunk in record.chunks(["row"])]

    def by_window(self, measure: Measure, whole: Grouping) -> dict[int, Estimate]:
        return _by_level(measure, whole, self.windows_in(measure.record))

    def recent_checks(self, judge: Judge, measures: Mapping[str, Measure]) -> list[Check]:
        """For each rule that the latest windows miss, or may well miss, the stretch that shows it best."""
        checks: list[Check] = []
        for name, measure in measures.items():
            rules = judge.rules(measure) if measure.is_of_rows else []
            stretches = self._stretches(measure, judge.grouping_of(name)) if rules else {}
            for rule in rules:
                found = [
                    self.check_stretch(measure, rule, *each, len(stretches)) for each in stretches.items()
                ]
                missed = [each for each in found if each is not None]
                checks += [max(missed, key=_clarity)] if missed else []
        return checks

    def _stretches(self, measure: Measure, whole: Grouping) -> dict[int, Estimate]:
        """By the first window of each, the measure on all rows from there on."""
        windows = self.windows_in(measure.record)
        present = np.unique(np.concatenate(windows)).tolist()  # the latest may have no labels yet
        starts = [present[-length] for length in recent_lengths(len(present))]
        return {
            start: _by_level(measure, whole, [each >= start for each in windows])[True] for start in starts
        }

    def check_stretch(
        self, measure: Measure, rule: Rule, start: int, estimate: Estimate, n_stretches: int
    ) -> RecentCheck | None:
        if not math.isfinite(rule.value(estimate)) or rule.admits(rule.value(estimate), estimate):
            return None
        interval = interval_of(
            rule, estimate, confidence_at(estimate.n_rows, self.error_rate * share_of(start))
        )
        # What would count at a single look is no alarm yet, but it is too much doubt for a PASS.
        at_one_look = interval_of(rule, estimate, 1 - self.error_rate / n_stretches)
        if interval is None or at_one_look is None or any(rule.admits(end, estimate) for end in at_one_look):
            return None
        is_sure = not any(rule.admits(end, estimate) for end in interval)
        ours, theirs = apart(estimate.candidate, estimate.baseline if rule.kind == "baseline" else rule.fixed)
        against = f" against the baseline's {theirs}" if rule.kind == "baseline" else ""
        baseline = estimate.baseline if rule.kind == "baseline" else None
        outlook = "" if is_sure else " That may be a decay or chance: the next windows will tell."
        return RecentCheck(
            measure.name,
            rule.kind,
            f"{rule.text}, since {self.names[start]}",
            Verdict.FAIL if is_sure else Verdict.INCONCLUSIVE,
            rule.value(estimate),
            rule.limit(estimate),
            interval,
            reason=(
                f"Since {self.names[start]}, on {plural(estimate.n_rows, 'row')}, {measure.name} is "
                f"{ours}{against}, and must be {rule.text}.{outlook}"
            ),
            since=self.names[start],
            comparison=Comparison(measure.name, measure.higher_is_better, estimate.candidate, baseline, None),
        )


def _clarity(check: RecentCheck) -> float:
    """How far it misses, in reaches of its interval. It is above 1 for a FAIL."""
    assert check.interval is not None
    reach = abs(check.interval[check.estimate < check.limit] - check.estimate)
    return abs(check.estimate - check.limit) / reach if reach else math.inf


def _by_level(measure: Measure, whole: Grouping, levels: list[np.ndarray]) -> dict[int, Estimate]:
    codes = Codes(map(pa.array, levels))
    with contextlib.closing(codes), contextlib.closing(whole.by(codes)) as grouping:
        return dict(zip(codes.values.to_pylist(), measure.estimates(grouping), strict=True))
