"""Finding the slices on which the candidate is significantly worse than its margin."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from boostgate.data.columns import is_text
from boostgate.data.messages import listed
from boostgate.replay.columns import Codes
from boostgate.replay.config import AUTO, Config
from boostgate.replay.judge.bands import BinnedColumn, as_numbers, is_ordered, round_edges
from boostgate.replay.judge.criteria import Rule
from boostgate.replay.judge.intervals import Estimate, holm, of_difference
from boostgate.replay.judge.jackknife import Grouping
from boostgate.replay.judge.measures import Measure
from boostgate.replay.judge.segments import find_segments, searched_rows
from boostgate.replay.outcome import Slice
from boostgate.replay.privacy import CodedColumn
from boostgate.replay.report.wording import apart, probability, slice_name
from boostgate.replay.scores import CONTEXT, ScoresFile

MIN_ROWS = 30
MAX_SLICES = 1000
_MOST_NUMBERS, _MOST_WHOLE_NUMBERS, _MOST_BANDS = 20, 50, 10
_MOST_NAMED = 4

Rules = Sequence[tuple[Measure, Rule]]


def judge_slices(
    record: ScoresFile, config: Config, rules: Rules, clusters: Codes | None
) -> tuple[Slice, ...]:
    """Every slice under every rule. All that can be tested are one family for Holm's correction."""
    is_automatic = AUTO in config.slices and f"{CONTEXT}{AUTO}" not in record.schema.names
    named = (name for name in config.slices if name != AUTO or not is_automatic)
    tester = _SliceTester(record, rules, clusters, config.confidence)
    found: list[_Tested] = []
    for column in dict.fromkeys(record.context_column(name, "slice") for name in named):
        found += tester.of_column(column)
    found += tester.of_segments() if is_automatic else []
    level = 1 - config.confidence
    worse, better = (_corrected(p) for p in ([t.slice.p_value for t in found], [t.p_better for t in found]))
    return tuple(
        dataclasses.replace(
            each.slice,
            p_value=p_worse,
            status="worse" if p_worse is not None and p_worse < level else each.slice.status,
            is_better=p_better is not None and p_better < level,
        )
        for each, p_worse, p_better in zip(found, worse, better, strict=True)
        if not each.is_extra or (p_worse is not None and p_worse < level)
    )


def slice_reasons(worse: Sequence[Slice]) -> list[str]:
    """One for each column, and one for each segment."""
    grouped: dict[tuple[str, str], list[Slice]] = {}
    for each in sorted(worse, key=lambda each: (each.p_value or 0, -abs(each.candidate - each.baseline))):
        grouped.setdefault((each.column, each.value if each.is_segment else ""), []).append(each)
    return [_reason(slices) for slices in grouped.values()]


def _reason(slices: Sequence[Slice]) -> str:
    worst, metrics = slices[0], list(dict.fromkeys(each.metric for each in slices))
    values = list(dict.fromkeys(each.value for each in slices))
    ours, theirs = apart(worst.candidate, worst.baseline)
    subject = f"{listed(metrics)} {'is' if len(metrics) == 1 else 'are'} significantly worse on"
    ours = f"{worst.metric} {ours}" if len(metrics) > 1 else ours
    figures = (
        f"{ours} against the baseline's {theirs} on {worst.n_rows:,} "
        f"{'test ' * worst.is_segment}rows (corrected p {probability(worst.p_value or 0)})."
    )
    if len(values) == 1:
        return f"{subject} the {'segment' if worst.is_segment else 'slice'} {slice_name(worst)}: {figures}"
    named = f"{len(values)} slices of {worst.column}: {listed(values, limit=_MOST_NAMED)}"
    return f"{subject} {named}. The clearest is {worst.value}: {figures}"


def levels_of_column(record: ScoresFile, column: str) -> tuple[Codes, list[str], list[int]]:
    """Each row's level, to be closed; the levels' names; and their order. Many numbers become bands."""
    if (edges := _band_edges(record, column)) is None:
        return _values_as_levels(record, column)
    binned = BinnedColumn(column, edges, kind=record.schema.field(column).type)
    codes = Codes(pa.array(binned.bins(chunk[column])) for chunk in record.chunks([column]))
    bins = codes.values.to_pylist()
    return codes, [binned.words(np.arange(binned.n_bins) == at) for at in bins], np.argsort(bins).tolist()


def _values_as_levels(record: ScoresFile, column: str) -> tuple[Codes, list[str], list[int]]:
    codes = record.codes(column)
    values = codes.values.to_pylist()
    if is_text(codes.values.type) and not record.config.show_ids:  # what `keep` names is saved as it is
        coded = CodedColumn(codes.whole(), codes.values)
        values = coded.with_pseudonyms(coded.is_common(None)).values.to_pylist()
    names = ["(missing)" if value is None else str(value) for value in values]
    return codes, names, sorted(range(len(values)), key=lambda at: _sort_key(values[at]))


def _numbers(record: ScoresFile, column: str) -> np.ndarray:
    return np.concatenate([as_numbers(chunk[column]) for chunk in record.chunks([column])])


def _band_edges(record: ScoresFile, column: str) -> np.ndarray | None:
    if not is_ordered(record.schema.field(column).type):
        return None
    distinct = np.unique(numbers := _numbers(record, column))
    is_whole = not (distinct[np.isfinite(distinct)] % 1).any()
    if len(distinct) <= (_MOST_WHOLE_NUMBERS if is_whole else _MOST_NUMBERS):
        return None
    return round_edges(numbers, int(np.clip(record.n_rows // (5 * MIN_ROWS), 2, _MOST_BANDS)))


def _corrected(p_values: list[float | None]) -> list[float | None]:
    tested = iter(holm(np.array([p for p in p_values if p is not None])).tolist())
    return [None if p is None else next(tested) for p in p_values]


class _Tested(NamedTuple):
    slice: Slice
    p_better: float | None = None
    is_extra: bool = False  # shown only if it is worse


@dataclasses.dataclass
class _SliceTester:
    record: ScoresFile
    rules: Rules
    clusters: Codes | None
    confidence: float

    def of_column(self, column: str) -> list[_Tested]:
        is_banded = _band_edges(self.record, column) is not None
        found = self._of_levels(column, *levels_of_column(self.record, column), is_condition=is_banded)
        if is_banded and pa.types.is_integer(self.record.schema.field(column).type):
            # They may be ids, such as a shop's, and one bad shop would drown in its band.
            codes, names, order = _values_as_levels(self.record, column)
            with contextlib.closing(codes):
                if len(names) <= MAX_SLICES and not any(
                    t.slice.p_value is not None and t.slice.p_value < 1e-5 for t in found
                ):
                    found += [t._replace(is_extra=True) for t in self._of_levels(column, codes, names, order)]
        return found

    def of_segments(self) -> list[_Tested]:
        is_searched, found = searched_rows(self.record, self.clusters), []
        n_tested = self.record.n_rows - int(is_searched.sum())
        for segment in find_segments(self.record, [measure for measure, _ in self.rules], is_searched):
            codes = segment.members(self.record, is_searched)
            inside = [at for at, is_member in enumerate(codes.values.to_pylist()) if is_member]
            for each in self._of_levels(AUTO, codes, 2 * [str(segment)], inside, is_condition=True):
                share = each.slice.n_rows / n_tested
                found.append(each._replace(slice=dataclasses.replace(each.slice, share=share)))
        return found

    def _of_levels(
        self, column: str, codes: Codes, names: list[str], order: list[int], is_condition: bool = False
    ) -> list[_Tested]:
        found = []
        with contextlib.closing(codes), contextlib.closing(Grouping(codes, self.clusters)) as grouping:
            for measure, rule in self.rules:
                estimates = measure.estimates(grouping)
                for at in order:
                    each = _judged(
                        column.removeprefix(CONTEXT), names[at], measure, rule, estimates[at], self.confidence
                    )
                    each = dataclasses.replace(
                        each, is_condition=is_condition, share=each.n_rows / self.record.n_rows
                    )
                    found.append(_Tested(each, _p_better(each, rule, estimates[at])))
        return found


def _p_better(found: Slice, rule: Rule, estimate: Estimate) -> float | None:
    evidence = None if found.p_value is None else of_difference(estimate)
    if evidence is None or abs(evidence.estimate) <= 1000 * estimate.tolerance:
        return None
    return evidence.p_value(0.0, below=not rule.is_floor)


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
