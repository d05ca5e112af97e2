"""From saved scores and criteria to a verdict. No model is called."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from boostgate.data.messages import shown
from boostgate.errors import ParameterError
from boostgate.replay.columns import Codes
from boostgate.replay.config import AUTO, Config, Criterion
from boostgate.replay.judge import findings, off_policy
from boostgate.replay.judge.criteria import Rule, canonical_name, check_rule, rules_of
from boostgate.replay.judge.guesses import doubted_guesses
from boostgate.replay.judge.intervals import MIN_UNITS, Estimate, of_difference
from boostgate.replay.judge.jackknife import Grouping
from boostgate.replay.judge.measures import Measure
from boostgate.replay.judge.questions.choice import measure_of
from boostgate.replay.judge.questions.improvement import check_improvement
from boostgate.replay.judge.slices import MIN_ROWS, judge_slices, slice_reasons
from boostgate.replay.judge.sufficiency import few_rows_decide, lacking_evidence, scores_nothing
from boostgate.replay.outcome import Check, Comparison, Slice, Verdict, Violations, worst
from boostgate.replay.report.wording import apart, plural
from boostgate.replay.result import Result
from boostgate.replay.scores import BASELINE, CANDIDATE, ScoresFile

# Shown beside the criteria, where the outputs allow.
_ALSO_SHOWN = {
    "regression": ("rmse", "mae", "r2"),
    "binary": ("logloss", "auc", "accuracy"),
    "multiclass": ("mlogloss", "multiclass_accuracy"),
    "multilabel": ("logloss", "accuracy"),
}
_OF_THE_POSITIVE_CLASS = ("precision", "recall", "f1", "average_precision", "cost", "positive_rate")
_MOST_ROWS_HELD_UNASKED = 1 << 20
_BEYOND_DOUBT = 0.999  # the confidence for objecting to what no rule asks about


@dataclasses.dataclass
class Judge:
    record: ScoresFile
    config: Config
    criteria: dict[str, Criterion]
    cluster: str | None
    clusters: Codes | None

    def result(self) -> Result:
        record, config = self.record, self.config
        measures = self._measures()
        whole = Grouping(None, self.clusters)
        estimates = {name: measure.estimates(whole)[0] for name, measure in measures.items()}
        violations = findings.find_violations(record)
        checks = [c for name in measures for c in self._checks(measures[name], estimates[name], violations)]
        checks += self._improvement(measures, estimates)
        slices = self._slices(measures)
        worse = [each for each in slices if each.status == "worse"]
        overlap = off_policy.overlap_of(record, whole)
        if undecided := off_policy.undecidable(overlap, estimates, checks):
            checks, worse = off_policy.left_open(checks, undecided), []
        verdict, doubts = _by_the_rules(checks, worse), self._doubts(estimates)
        # A FAIL that rests on a misreading is worth no more than a PASS; one on broken outputs stands.
        is_sound = all(math.isfinite(estimates[name].candidate) for name in self.criteria)
        guesses = (
            doubted_guesses(record, verdict, self._verdict_of, bool(config.criteria)) if is_sound else []
        )
        if guesses or (doubts and verdict is Verdict.PASS):
            verdict = Verdict.INCONCLUSIVE
        warnings = (
            *record.run.warnings,
            *record.rubric.notes,
            *self._notes(slices, estimates),
            *self._fragile(measures, estimates),
        )
        reading = record.rubric.reading
        return Result(
            verdict=verdict,
            reasons=(*guesses, *_reasons(checks, worse), *doubts),
            run=dataclasses.replace(record.run, warnings=warnings),
            suite=record.rubric.suite,
            n_rows=record.n_rows,
            evidence=config.evidence,
            confidence=config.confidence,
            cluster=self.cluster,
            n_clusters=None if self.clusters is None else len(self.clusters.values),
            comparisons=tuple(self._comparison(measures[name], estimates[name]) for name in measures),
            checks=tuple(checks),
            slices=slices,
            violations=violations,
            counts=findings.mean_counts(record),
            overlap=overlap,
            calibration=findings.calibration(record),
            regressions=findings.worst_regressions(record),
            task=None if reading is None else reading.model_dump(mode="json", exclude_none=True),
            scores_path=record.path,
        )

    def _measures(self) -> dict[str, Measure]:
        record, reading = self.record, self.record.rubric.reading
        asked = (
            *record.rubric.scores,
            *self.criteria,
            *(canonical_name(n, record.rubric) for n in (*self.config.metrics, *self.config.must_improve)),
        )
        measures = {name: measure_of(name, record, self.config) for name in asked}
        if reading is None:
            return measures
        if self.config.costs is not None:
            measures.setdefault("cost", measure_of("cost", record, self.config))
        serves_labels = any(meaning.serves_labels for meaning in reading.meanings.values())
        for name in (reading.metric().name, *_ALSO_SHOWN.get(reading.task, ()), *["f1"] * serves_labels):
            with contextlib.suppress(ParameterError):
                extra = measure_of(name, record, self.config)
                if not extra.keeps_rows or record.n_rows <= _MOST_ROWS_HELD_UNASKED:
                    measures.setdefault(name, extra)
        return measures

    def _comparison(self, measure: Measure, estimate: Estimate) -> Comparison:
        known = measure.name, measure.higher_is_better, estimate.candidate
        if BASELINE not in self.record.roles:
            return Comparison(*known, None, None, estimate.n_rows, detail=measure.detail)
        evidence = of_difference(estimate)
        interval = None if evidence is None else evidence.interval(self.config.confidence)
        return Comparison(*known, estimate.baseline, interval, *estimate.scored_rows, detail=measure.detail)

    def _verdict_of(self, record: ScoresFile) -> Verdict:
        """By the rules alone, on another view of the scores."""
        judge, whole = dataclasses.replace(self, record=record), Grouping(None, self.clusters)
        measures = {
            name: measure_of(name, record, self.config) for name in (*self.criteria, *self._improving)
        }
        estimates = {name: measure.estimates(whole)[0] for name, measure in measures.items()}
        checks = [c for name in measures for c in judge._checks(measures[name], estimates[name], ())]
        checks += judge._improvement(measures, estimates)
        return _by_the_rules(checks, judge._slices(measures))

    @property
    def _improving(self) -> list[str]:
        return [*dict.fromkeys(canonical_name(name, self.record.rubric) for name in self.config.must_improve)]

    def _improvement(self, measures: Mapping[str, Measure], estimates: Mapping[str, Estimate]) -> list[Check]:
        named = [(measures[name], estimates[name]) for name in self._improving]
        return [check_improvement(named, self.config.confidence)] if named else []

    def _doubts(self, estimates: Mapping[str, Estimate]) -> list[str]:
        """They rule out a PASS, and leave a FAIL standing."""
        doubts = [*self.record.run.doubts, *self.record.rubric.doubts]
        task = self.record.rubric.reading
        if self.config.criteria or task is None or not any(m.serves_labels for m in task.meanings.values()):
            return doubts
        # The default rule sees only probabilities, and a threshold can spoil the labels made of them.
        for name in ("accuracy", "multiclass_accuracy", "f1"):
            evidence = of_difference(estimates[name]) if name in estimates else None
            if evidence is not None and evidence.interval(_BEYOND_DOUBT)[1] < 0:
                ours, theirs = apart(estimates[name].candidate, estimates[name].baseline)
                return [
                    *doubts,
                    f"The labels that the candidate serves are clearly worse, with {name} {ours} against "
                    f"{theirs}, which the default rule doesn't see. List the `criteria` that matter.",
                ]
        return doubts

    def _check(self, measure: Measure, rule: Rule, estimate: Estimate) -> Check:
        check = check_rule(measure, rule, estimate, self.config, self.cluster)
        if why := measure.why_blind():
            reason: str | None = (
                f"can't tell any models apart, as {why}. Correct the data, or drop the rule with skip = true."
            )
        elif check.verdict is Verdict.PASS:
            reason = lacking_evidence(measure, rule, estimate) or scores_nothing(measure, rule, estimate)
        else:
            return check
        if reason is None:
            return check
        return dataclasses.replace(
            check, verdict=Verdict.INCONCLUSIVE, rows_needed=None, reason=f"{measure.name} {reason}"
        )

    def _rules(self, measure: Measure) -> list[Rule]:
        criterion = self.criteria.get(measure.name)
        return [] if criterion is None else rules_of(criterion, measure.higher_is_better)

    def _checks(
        self, measure: Measure, estimate: Estimate, violations: tuple[Violations, ...]
    ) -> list[Check]:
        checks = (
            [self._zero_violations(measure, violations)] if measure.name == self.record.rubric.perfect else []
        )
        rules = self._rules(measure)
        if math.isfinite(estimate.candidate) and math.isfinite(estimate.baseline):
            return checks + [self._check(measure, rule, estimate) for rule in rules]
        verdict, reason = self._undefined(measure, estimate) if rules else (Verdict.FAIL, "")
        return checks + [
            Check(measure.name, r.kind, r.text, verdict, r.value(estimate), r.limit(estimate), reason=reason)
            for r in rules
        ]

    def _undefined(self, measure: Measure, estimate: Estimate) -> tuple[Verdict, str]:
        """The candidate's own fault fails it; one of the baseline or the data leaves the matter open."""
        values = zip(self.record.roles, (estimate.candidate, estimate.baseline), strict=False)
        broken = {role: value for role, value in values if not math.isfinite(value)}
        role, value = next(iter(broken.items()))
        count, examples = findings.rows_where(
            self.record, measure.source_column(role), findings.is_not_finite
        )
        why = f"it gives NaN or infinity in {_rows(count, examples)}" if count else measure.why_undefined()
        is_at_fault = role == CANDIDATE and (count or BASELINE in set(self.record.roles) - set(broken))
        reason = (
            f"{measure.name} is undefined ({'NaN' if math.isnan(value) else value}) for the {role}: {why}."
        )
        return Verdict.FAIL if is_at_fault else Verdict.INCONCLUSIVE, reason

    def _zero_violations(self, measure: Measure, violations: tuple[Violations, ...]) -> Check:
        """Counted as an integer: one row in millions rounds away in a mean."""
        count, examples = findings.rows_where(
            self.record, measure.source_column(CANDIDATE), lambda v: np.asarray(v) != 1
        )
        reason = None
        if count:
            kinds = "; ".join(
                f"{v.kind.replace('_', ' ')} in {plural(v.candidate, 'row')} "
                f"(row {v.examples[0][0]}: {v.examples[0][1]})"
                for v in violations
                if v.candidate
            )
            reason = (
                f"{measure.name} allows no violation, but there is one in {_rows(count, examples)}: {kinds}."
            )
        verdict = Verdict.FAIL if count else Verdict.PASS
        return Check(
            measure.name, "zero_violations", "no row with a violation", verdict, count, 0, reason=reason
        )

    def _slices(self, measures: Mapping[str, Measure]) -> tuple[Slice, ...]:
        of_rows = (measure for measure in measures.values() if measure.is_of_rows)
        rules = [(m, rule) for m in of_rows for rule in self._rules(m) if rule.kind == "baseline"]
        return judge_slices(self.record, self.config, rules, self.clusters) if rules else ()

    def _fragile(self, measures: Mapping[str, Measure], estimates: Mapping[str, Estimate]) -> list[str]:
        rules = [(each, rule) for each in measures.values() if each.is_of_rows for rule in self._rules(each)]
        notes = (few_rows_decide(m, rule, estimates[m.name], self.config.confidence) for m, rule in rules)
        return list(dict.fromkeys(filter(None, notes)))

    def _notes(self, slices: tuple[Slice, ...], estimates: Mapping[str, Estimate]) -> list[str]:
        notes, task = [], self.record.rubric.reading
        for name in self.record.rubric.scores:
            counts = dict(zip(self.record.roles, estimates[name].scored_rows, strict=False))
            if len(set(counts.values())) > 1 or 0 < counts[CANDIDATE] < self.record.n_rows / 2:
                each = " and ".join(f"{count:,} for the {role}" for role, count in counts.items())
                notes.append(f"Of {plural(self.record.n_rows, 'row')}, {name} scored {each}.")
        notes += [
            f"The {role} takes its columns by position, and got all but the target in the dataset's order. "
            "If it was fitted otherwise, list them under `features`."
            for role, meaning in (task.meanings if task else {}).items()
            if meaning.inputs_from == "guess"
        ]
        notes += self._positive_class_note()
        is_relative = self.config.must_improve or any(rule.is_relative for rule in self.criteria.values())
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

    def _positive_class_note(self) -> list[str]:
        """Of "fraud" and "ok", sorted order makes "ok" the positive class, which nobody means."""
        task, record = self.record.rubric.reading, self.record
        if task is None or task.task != "binary" or task.classes in (None, (0, 1)):
            return []
        is_asked = any(name.startswith(_OF_THE_POSITIVE_CLASS) for name in (*self.criteria, *self._improving))
        if not is_asked or record.config.positive_label is not None or record.matrix("target").mean() <= 0.5:
            return []
        negative, positive = map(shown, task.classes or ())
        return [f"The commoner class, {positive}, counts as positive. For {negative}, set positive_label."]


def _by_the_rules(checks: list[Check], slices: Iterable[Slice]) -> Verdict:
    return worst([*(c.verdict for c in checks), *(Verdict.FAIL for each in slices if each.status == "worse")])


def _rows(count: int, examples: list[tuple[int, Any]]) -> str:
    first = [str(row) for row, _ in examples[:5]]
    return (
        f"row {first[0]}"
        if count == 1
        else f"{count:,} rows ({', '.join(first)}{', ...' if count > 5 else ''})"
    )


def _reasons(checks: list[Check], worse: list[Slice]) -> list[str]:
    def of(verdict: Verdict) -> list[str]:
        ordered = sorted(checks, key=lambda check: check.kind != "zero_violations")
        return list(dict.fromkeys(c.reason for c in ordered if c.verdict is verdict and c.reason))

    return [*of(Verdict.FAIL), *slice_reasons(worse), *of(Verdict.INCONCLUSIVE)]
