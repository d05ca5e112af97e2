"""From saved scores and criteria to a verdict. What is particular to a suite comes from its `Assessor`."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from boostgate.replay.columns import Codes
from boostgate.replay.config import AUTO, RUNNING_COSTS, gap_parts
from boostgate.replay.judge import findings
from boostgate.replay.judge.assessor import Assessor
from boostgate.replay.judge.checks import Standard, check_rule
from boostgate.replay.judge.criteria import Rule, applied_criteria, rules_of
from boostgate.replay.judge.gaps import GroupGap
from boostgate.replay.judge.improvement import check_improvement
from boostgate.replay.judge.intervals import MIN_UNITS, Estimate, of_difference
from boostgate.replay.judge.jackknife import Grouping
from boostgate.replay.judge.measures import Measure
from boostgate.replay.judge.running import RUNNING_MEASURES
from boostgate.replay.judge.slices import MIN_ROWS, judge_slices, slice_reasons
from boostgate.replay.judge.sufficiency import few_rows_decide, lacking_evidence, scores_nothing
from boostgate.replay.outcome import (
    TOLERANCE,
    Check,
    Comparison,
    Outcome,
    Slice,
    Verdict,
    confidence_to_pass,
    worst,
)
from boostgate.replay.report.wording import apart, plural
from boostgate.replay.scores import BASELINE, CANDIDATE, ScoresFile


def measure_of(name: str, record: ScoresFile, assessor: Assessor) -> Measure:
    """For a canonical name. Gaps and running costs are the same for every suite."""
    if name in record.description.scores:
        return assessor.measure(name, record)
    parts = gap_parts(name)
    if parts:
        return GroupGap(name, measure_of(parts[0], record, assessor), parts[1])
    return RUNNING_MEASURES[name](record) if name in RUNNING_MEASURES else assessor.measure(name, record)


class Judge:
    """Judges one file of scores under the assessor's settings.

    `clusters` codes the column `cluster`. If it `is_lenient`, it asks for no witness and only notes cautions.
    """

    def __init__(
        self,
        record: ScoresFile,
        assessor: Assessor,
        cluster: str | None = None,
        clusters: Codes | None = None,
        is_lenient: bool = False,
    ) -> None:
        self.record, self.assessor, self.config = record, assessor, assessor.config
        self.cluster, self.clusters, self.is_lenient = cluster, clusters, is_lenient
        self.whole = Grouping(None, clusters)
        self.criteria = applied_criteria(assessor, BASELINE in record.roles)
        confidence = self.config.confidence
        self.standard = Standard(
            self.config.evidence,
            confidence,
            confidence_to_pass(confidence, record.run),
            BASELINE in record.roles,
            cluster,
        )
        self.further_checks: Callable[[Judge, Mapping[str, Measure]], list[Check]] | None = (
            None  # a monitor's
        )
        self.improving = list(dict.fromkeys(map(assessor.canonical_name, self.config.must_improve)))
        self.ruled = list(dict.fromkeys([*self.criteria, *self.improving]))

    def outcome(self) -> Outcome:
        record, assessor = self.record, self.assessor
        measures = self.measures()
        estimates = self.estimates(measures)
        checks, slices = self.checks(measures, estimates), self.slices(measures)
        worse = [each for each in slices if each.status == "worse"]
        undecided = assessor.undecidable(record, self.whole, estimates, checks)
        if undecided:
            checks, worse = _left_open(checks, undecided), []
        verdict = _by_the_rules(checks, worse)
        doubts, notes = self._caveats(measures, estimates, checks, slices)
        # A FAIL that rests on a misreading is worth no more than a PASS; one on broken outputs stands.
        is_sound = all(math.isfinite(estimates[name].candidate) for name in self.criteria)
        misreadings = assessor.misreadings(record, verdict, self._verdict_of) if is_sound else []
        if misreadings or (doubts and verdict is Verdict.PASS):
            verdict = Verdict.INCONCLUSIVE
        return Outcome(
            verdict=verdict,
            reasons=(*misreadings, *_reasons(checks, worse, doubts)),
            run=record.run.extended(warnings=notes),
            suite=record.description.suite,
            n_rows=record.n_rows,
            evidence=self.config.evidence,
            confidence=self.config.confidence,
            tolerance=TOLERANCE,
            cluster=self.cluster,
            n_clusters=None if self.clusters is None else len(self.clusters.values),
            comparisons=tuple(self._comparison(measures[name], estimates[name]) for name in measures),
            checks=tuple(checks),
            slices=slices,
            counts=findings.mean_counts(record),
            regressions=findings.worst_regressions(record, assessor),
            scores_path=record.path,
            **assessor.findings(record, self.whole),
        )

    def measures(self) -> dict[str, Measure]:
        """All that the result shows, by name."""
        listed = map(self.assessor.canonical_name, self.config.metrics)
        names = (*self.record.description.scores, *self.criteria, *listed, *self.improving)
        measures = {name: measure_of(name, self.record, self.assessor) for name in names}
        for extra in self.assessor.also_shown(self.record):
            measures.setdefault(extra.name, extra)
        return measures

    def estimates(self, measures: Mapping[str, Measure]) -> dict[str, Estimate]:
        return {name: measure.estimates(self.grouping_of(name))[0] for name, measure in measures.items()}

    def grouping_of(self, metric: str) -> Grouping:
        """The units of the rows on which it is measured."""
        return self.whole

    def rules(self, measure: Measure) -> list[Rule]:
        criterion = self.criteria.get(measure.name)
        return [] if criterion is None else rules_of(criterion, measure.higher_is_better)

    def checks(self, measures: Mapping[str, Measure], estimates: Mapping[str, Estimate]) -> list[Check]:
        def of_rule(rule: Rule, name: str) -> Check:
            return self._check(measures[name], rule, estimates[name])

        def of_improvement(names: Iterable[str]) -> Check:
            return check_improvement([(measures[n], estimates[n]) for n in names], self.standard.to_pass)

        checks = []
        for name, measure in measures.items():
            checks += self.assessor.own_checks(name, self.record)
            checks += [
                self._witnessed(of_rule(rule, name), partial(of_rule, rule)) for rule in self.rules(measure)
            ]
        if self.improving:
            best = of_improvement(self.improving)
            others = [name for name in self.improving if name != best.metric]
            checks.append(self._witnessed(best, lambda witness: of_improvement([witness, *others])))
        return checks if self.further_checks is None else checks + self.further_checks(self, measures)

    def _witnessed(self, check: Check, check_by: Callable[[str], Check]) -> Check:
        witness = None if self.is_lenient else self.assessor.witness(check.metric)
        if witness is None or check.verdict is not Verdict.PASS:
            return check
        name, why = witness
        second = check_by(name)
        if second.verdict is Verdict.PASS:
            return check
        reason = f"{check.metric} meets its rule, which must also hold by {name}, {why}. But {second.reason}"
        return dataclasses.replace(
            check, verdict=Verdict.INCONCLUSIVE, rows_needed=second.rows_needed, reason=reason
        )

    def slices(self, measures: Mapping[str, Measure]) -> tuple[Slice, ...]:
        of_rows = (measure for measure in measures.values() if measure.is_of_rows)
        rules = [(each, rule) for each in of_rows for rule in self.rules(each) if rule.kind == "baseline"]
        return judge_slices(self.record, self.config, rules, self.clusters) if rules else ()

    def _verdict_of(self, record: ScoresFile) -> Verdict:
        """By the rules alone, on another view of the scores."""
        judge = Judge(record, self.assessor, self.cluster, self.clusters, self.is_lenient)
        judge.further_checks = self.further_checks
        measures = {name: measure_of(name, record, self.assessor) for name in self.ruled}
        return _by_the_rules(judge.checks(measures, judge.estimates(measures)), judge.slices(measures))

    def _comparison(self, measure: Measure, estimate: Estimate) -> Comparison:
        known = measure.name, measure.higher_is_better, estimate.candidate
        if BASELINE not in self.record.roles:
            return Comparison(*known, None, None, estimate.n_rows, detail=measure.detail)
        evidence = of_difference(estimate)
        interval = None if evidence is None else evidence.interval(self.config.confidence)
        return Comparison(*known, estimate.baseline, interval, *estimate.scored_rows, detail=measure.detail)

    def _check(self, measure: Measure, rule: Rule, estimate: Estimate) -> Check:
        if not (math.isfinite(estimate.candidate) and math.isfinite(estimate.baseline)):
            return self._undefined(measure, rule, estimate)
        is_measured = self.assessor.is_measured(measure.name, self.criteria.get(measure.name))
        check = check_rule(
            measure, rule, estimate, dataclasses.replace(self.standard, is_measured=is_measured)
        )
        reason, blindness = None, measure.why_blind()
        is_met = check.verdict is not Verdict.FAIL
        if blindness:
            reason = (
                f"can't tell any models apart, as {blindness}. "
                "Correct the data, or drop the rule with skip = true."
            )
        elif check.verdict is Verdict.PASS or (is_met and self.config.evidence == "guarded"):
            reason = lacking_evidence(measure, rule, estimate) or scores_nothing(measure, rule, estimate)
        if reason is None:
            return check
        return dataclasses.replace(
            check, verdict=Verdict.INCONCLUSIVE, rows_needed=None, reason=f"{measure.name} {reason}"
        )

    def _undefined(self, measure: Measure, rule: Rule, estimate: Estimate) -> Check:
        """The candidate's own fault fails it; one of the baseline or the data leaves the matter open."""
        values = zip(self.record.roles, (estimate.candidate, estimate.baseline), strict=False)
        broken = {role: value for role, value in values if not math.isfinite(value)}
        role, value = next(iter(broken.items()))
        count, examples = findings.rows_where(
            self.record, measure.source_column(role), findings.is_not_finite
        )
        why = measure.why_undefined()
        if count:
            why = f"it gives NaN or infinity in {findings.some_rows(count, examples)}"
        is_at_fault = role == CANDIDATE and (count or BASELINE in set(self.record.roles) - set(broken))
        reason = (
            f"{measure.name} is undefined ({'NaN' if math.isnan(value) else value}) for the {role}: {why}."
        )
        verdict = Verdict.FAIL if is_at_fault else Verdict.INCONCLUSIVE
        return Check(
            measure.name,
            rule.kind,
            rule.text,
            verdict,
            rule.value(estimate),
            rule.limit(estimate),
            reason=reason,
        )

    def _caveats(
        self,
        measures: Mapping[str, Measure],
        estimates: Mapping[str, Estimate],
        checks: list[Check],
        slices: tuple[Slice, ...],
    ) -> tuple[list[str], list[str]]:
        """The doubts, which rule out a PASS, and the notes, which don't."""
        record, assessor = self.record, self.assessor
        description = record.description
        doubts = [*record.run.doubts, *description.doubts, *assessor.doubts(record, estimates, self.ruled)]
        notes = [*description.notes, *assessor.notes(record, self.ruled), *self._notes(estimates)]
        cautions = [*description.cautions, *assessor.cautions(record, self.ruled)]
        cautions += [*self._untested_slices(slices), *self._unused_baseline(measures, estimates)]
        notes += self._fragile(measures, estimates, checks)
        if self.is_lenient or self.config.evidence == "point":
            return doubts, [*notes, *cautions]
        n_units = record.n_rows if self.clusters is None else len(self.clusters.values)
        if n_units < MIN_UNITS and all(check.verdict is Verdict.PASS for check in checks):
            units = plural(n_units, "row" if self.clusters is None else "cluster")
            cautions.append(f"The dataset has {units}, and a verdict takes {MIN_UNITS}.")
        return [*doubts, *cautions], notes

    def _untested_slices(self, slices: tuple[Slice, ...]) -> list[str]:
        cautions = []
        are_few = self.clusters is not None and len(self.clusters.values) < 4 * MIN_UNITS
        if AUTO in self.config.slices and (are_few or self.record.n_rows < 10 * MIN_ROWS):
            cautions.append(
                "With so few rows or clusters, the search for segments is unlikely to find any. "
                f'It takes {10 * MIN_ROWS} rows in {4 * MIN_UNITS} clusters: add rows, or remove "auto".'
            )
        named = [each for each in slices if not each.is_segment]
        if named and all(each.p_value is None for each in named):
            cautions.append(
                f"No slice could be judged: each needs {MIN_ROWS} rows in {MIN_UNITS} clusters. "
                "Add rows, or slice by a column of fewer values."
            )
        return cautions

    @property
    def _ignores_the_baseline(self) -> bool:
        is_relative = self.improving or any(rule.is_relative for rule in self.criteria.values())
        return BASELINE in self.record.roles and not is_relative

    def _unused_baseline(
        self, measures: Mapping[str, Measure], estimates: Mapping[str, Estimate]
    ) -> list[str]:
        """Fixed limits replace the default rule, but whoever names a baseline hardly wants a worse model."""
        listed = set(map(self.assessor.canonical_name, self.config.criteria or ()))
        for name in self.record.description.criteria if self._ignores_the_baseline else ():
            evidence = of_difference(estimates[name]) if name in estimates else None
            if evidence is None or name in listed:
                continue
            p_value = evidence.p_value(0.0, below=measures[name].higher_is_better)
            if p_value < 1 - self.config.confidence and abs(evidence.estimate) > estimates[name].tolerance:
                ours, theirs = apart(estimates[name].candidate, estimates[name].baseline)
                return [
                    f"The candidate is clearly worse than the baseline, with {name} {ours} against {theirs}, "
                    f"and no rule says how much worse it may be. Give {name} a worse_by, or skip = true."
                ]
        return []

    def _fragile(
        self, measures: Mapping[str, Measure], estimates: Mapping[str, Estimate], checks: list[Check]
    ) -> list[str]:
        """A bound or an interval that passes has left room for the rows that such a note speaks of."""
        shaky = {c.metric for c in checks if c.verdict is not Verdict.PASS or self.config.evidence == "point"}
        rules = [
            (m, rule) for m in measures.values() if m.is_of_rows and m.name in shaky for rule in self.rules(m)
        ]
        notes = (few_rows_decide(m, rule, estimates[m.name], self.config.confidence) for m, rule in rules)
        return list(filter(None, notes))

    def _notes(self, estimates: Mapping[str, Estimate]) -> list[str]:
        notes = []
        for name in self.record.description.scores:
            counts = dict(zip(self.record.roles, estimates[name].scored_rows, strict=False))
            if len(set(counts.values())) > 1 or 0 < counts[CANDIDATE] < self.record.n_rows / 2:
                each = " and ".join(f"{count:,} for the {role}" for role, count in counts.items())
                notes.append(f"Of {plural(self.record.n_rows, 'row')}, {name} scored {each}.")
        if self._ignores_the_baseline:
            notes.append(
                "No rule uses the baseline, so only fixed limits were applied. To use it, add worse_by."
            )
        if BASELINE not in self.record.roles:
            notes.append("There is no baseline, so only the absolute criteria were applied.")
        if self.clusters is not None and self.clusters.values.null_count:
            notes.append(f"Some rows have no {self.cluster}; they count as one cluster.")
        return notes


def _left_open(checks: list[Check], reason: str) -> list[Check]:
    """An estimate that is too unsound to pass a candidate is too unsound to fail it."""
    return [
        check
        if check.metric in RUNNING_COSTS and check.verdict is Verdict.FAIL
        else dataclasses.replace(check, verdict=Verdict.INCONCLUSIVE, rows_needed=None, reason=reason)
        for check in checks
    ]


def _by_the_rules(checks: list[Check], slices: Iterable[Slice]) -> Verdict:
    return worst([*(c.verdict for c in checks), *(Verdict.FAIL for each in slices if each.status == "worse")])


def _reasons(checks: list[Check], worse: list[Slice], doubts: list[str]) -> list[str]:
    """What only lacks rows comes last, as more rows would not help while anything else stands."""
    ordered = sorted(checks, key=lambda check: check.kind != "zero_violations")
    failed = [check.reason for check in ordered if check.verdict is Verdict.FAIL]
    left_open = [check for check in ordered if check.verdict is Verdict.INCONCLUSIVE]
    blocked = [check.reason for check in left_open if not check.rows_needed]
    short = [check.reason for check in left_open if check.rows_needed]
    return list(dict.fromkeys(filter(None, [*failed, *slice_reasons(worse), *blocked, *doubts, *short])))
