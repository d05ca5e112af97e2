"""From saved scores and criteria to a verdict. What is particular to a suite comes from its `Assessor`."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Mapping

from boostgate.replay.columns import Codes
from boostgate.replay.config import AUTO, RUNNING_COSTS, gap_parts
from boostgate.replay.judge import findings
from boostgate.replay.judge.assessor import Assessor
from boostgate.replay.judge.criteria import Rule, applied_criteria, check_rule, rules_of
from boostgate.replay.judge.gaps import GroupGap
from boostgate.replay.judge.improvement import check_improvement
from boostgate.replay.judge.intervals import MIN_UNITS, Estimate, of_difference
from boostgate.replay.judge.jackknife import Grouping
from boostgate.replay.judge.measures import Measure
from boostgate.replay.judge.running import RUNNING_MEASURES
from boostgate.replay.judge.slices import MIN_ROWS, judge_slices, slice_reasons
from boostgate.replay.judge.sufficiency import few_rows_decide, lacking_evidence, scores_nothing
from boostgate.replay.outcome import Check, Comparison, Outcome, Slice, Verdict, worst
from boostgate.replay.report.wording import plural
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
    """Judges one file of scores under the assessor's settings. `clusters` codes the column `cluster`."""

    def __init__(
        self,
        record: ScoresFile,
        assessor: Assessor,
        cluster: str | None = None,
        clusters: Codes | None = None,
    ) -> None:
        self.record, self.assessor, self.config = record, assessor, assessor.config
        self.cluster, self.clusters = cluster, clusters
        self.whole = Grouping(None, clusters)
        self.criteria = applied_criteria(assessor, BASELINE in record.roles)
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
        doubts = [
            *record.run.doubts,
            *record.description.doubts,
            *assessor.doubts(record, estimates, self.ruled),
        ]
        # A FAIL that rests on a misreading is worth no more than a PASS; one on broken outputs stands.
        is_sound = all(math.isfinite(estimates[name].candidate) for name in self.criteria)
        misreadings = assessor.misreadings(record, verdict, self._verdict_of) if is_sound else []
        if misreadings or (doubts and verdict is Verdict.PASS):
            verdict = Verdict.INCONCLUSIVE
        notes = (
            *record.description.notes,
            *self._notes(slices, estimates),
            *self._fragile(measures, estimates),
        )
        return Outcome(
            verdict=verdict,
            reasons=(*misreadings, *_reasons(checks, worse), *doubts),
            run=record.run.extended(warnings=notes),
            suite=record.description.suite,
            n_rows=record.n_rows,
            evidence=self.config.evidence,
            confidence=self.config.confidence,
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
        return {name: measure.estimates(self.whole)[0] for name, measure in measures.items()}

    def rules(self, measure: Measure) -> list[Rule]:
        criterion = self.criteria.get(measure.name)
        return [] if criterion is None else rules_of(criterion, measure.higher_is_better)

    def checks(self, measures: Mapping[str, Measure], estimates: Mapping[str, Estimate]) -> list[Check]:
        checks = []
        for name, measure in measures.items():
            checks += self.assessor.own_checks(name, self.record)
            checks += [self._check(measure, rule, estimates[name]) for rule in self.rules(measure)]
        if self.improving:
            named = [(measures[name], estimates[name]) for name in self.improving]
            checks.append(check_improvement(named, self.config.confidence))
        return checks

    def slices(self, measures: Mapping[str, Measure]) -> tuple[Slice, ...]:
        of_rows = (measure for measure in measures.values() if measure.is_of_rows)
        rules = [(each, rule) for each in of_rows for rule in self.rules(each) if rule.kind == "baseline"]
        return judge_slices(self.record, self.config, rules, self.clusters) if rules else ()

    def _verdict_of(self, record: ScoresFile) -> Verdict:
        """By the rules alone, on another view of the scores."""
        judge = Judge(record, self.assessor, self.cluster, self.clusters)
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
        check = check_rule(measure, rule, estimate, self.config, self.cluster)
        reason, blindness = None, measure.why_blind()
        if blindness:
            reason = (
                f"can't tell any models apart, as {blindness}. "
                "Correct the data, or drop the rule with skip = true."
            )
        elif check.verdict is Verdict.PASS:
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

    def _fragile(self, measures: Mapping[str, Measure], estimates: Mapping[str, Estimate]) -> list[str]:
        rules = [(each, rule) for each in measures.values() if each.is_of_rows for rule in self.rules(each)]
        notes = (few_rows_decide(m, rule, estimates[m.name], self.config.confidence) for m, rule in rules)
        return list(filter(None, notes))

    def _notes(self, slices: tuple[Slice, ...], estimates: Mapping[str, Estimate]) -> list[str]:
        notes = []
        for name in self.record.description.scores:
            counts = dict(zip(self.record.roles, estimates[name].scored_rows, strict=False))
            if len(set(counts.values())) > 1 or 0 < counts[CANDIDATE] < self.record.n_rows / 2:
                each = " and ".join(f"{count:,} for the {role}" for role, count in counts.items())
                notes.append(f"Of {plural(self.record.n_rows, 'row')}, {name} scored {each}.")
        notes += self.assessor.notes(self.record, self.ruled)
        is_relative = self.improving or any(rule.is_relative for rule in self.criteria.values())
        if BASELINE in self.record.roles and not is_relative:
            notes.append(
                "No rule uses the baseline, so a worse candidate may pass. Add worse_by to a metric."
            )
        if BASELINE not in self.record.roles:
            notes.append("There is no baseline, so only the absolute criteria were applied.")
        if self.clusters is not None and self.clusters.values.null_count:
            notes.append(f"Some rows have no {self.cluster}; they count as one cluster.")
        are_few = self.clusters is not None and len(self.clusters.values) < 4 * MIN_UNITS
        if AUTO in self.config.slices and (are_few or self.record.n_rows < 10 * MIN_ROWS):
            notes.append("With so few rows or clusters, the search for segments is unlikely to find any.")
        if self.config.slices and slices and all(each.p_value is None for each in slices):
            notes.append(f"No slice could be judged: each needs {MIN_ROWS} rows in {MIN_UNITS} clusters.")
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


def _reasons(checks: list[Check], worse: list[Slice]) -> list[str]:
    def of(verdict: Verdict) -> list[str]:
        ordered = sorted(checks, key=lambda check: check.kind != "zero_violations")
        return list(dict.fromkeys(c.reason for c in ordered if c.verdict is verdict and c.reason))

    return [*of(Verdict.FAIL), *slice_reasons(worse), *of(Verdict.INCONCLUSIVE)]
