"""Judging a run in which some rows have no label yet.

Metrics that need labels are measured on the rows that have one, and the others on all rows. That is fair only
if labels arrive regardless of what the models say. Often they don't: a declined loan never defaults. So the
two kinds of rows are compared in their predictions, and a clear difference leaves the verdict open.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from scipy.special import chdtri, xlogy

from boostgate.replay.columns import to_matrix
from boostgate.replay.config import RUNNING_COSTS, gap_parts
from boostgate.replay.judge import findings
from boostgate.replay.judge.assessor import Assessor
from boostgate.replay.judge.intervals import MIN_UNITS
from boostgate.replay.judge.jackknife import Grouping
from boostgate.replay.judge.measures import Measure
from boostgate.replay.judge.slices import slice_reasons
from boostgate.replay.judge.verdict import Judge, measure_of
from boostgate.replay.outcome import Check, Outcome, Slice, Verdict
from boostgate.replay.report.wording import percent, plural
from boostgate.replay.scores import CANDIDATE, ScoresFile

_WITHOUT_LABELS = ("flip_rate", "positive_rate", *RUNNING_COSTS)
_CUTS = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99)  # finer in the tails, where models act
_LEAST_EFFECT = 0.2  # in standard deviations: Cohen's "small", or 45% against 55% at the median
_FALSE_ALARMS = 0.001  # over all cuts and columns together
_SAMPLED_CELLS = 2_000_000  # of each kind of rows; far more than an effect of that size takes


def needs_labels(metric: str) -> bool:
    return (gap_parts(metric) or [metric])[0].strip().lower() not in _WITHOUT_LABELS


class PartlyLabelledJudge(Judge):
    """Its own record is the labelled rows. `of_all_rows` judges those without a label too."""

    def __init__(self, labelled: Judge, of_all_rows: Judge) -> None:
        super().__init__(labelled.record, labelled.assessor, labelled.cluster, labelled.clusters)
        self.of_all_rows = of_all_rows
        self.periods: np.ndarray | None = None  # of a log's rows, by their numbers

    def measures(self) -> dict[str, Measure]:
        if self.record.n_rows == 0:
            return _LabelFreeJudge(self.of_all_rows).measures()
        return {
            name: measure if needs_labels(name) else measure_of(name, self.of_all_rows.record, self.assessor)
            for name, measure in super().measures().items()
        }

    def grouping_of(self, metric: str) -> Grouping:
        return self.whole if needs_labels(metric) else self.of_all_rows.whole

    def slices(self, measures: Mapping[str, Measure]) -> tuple[Slice, ...]:
        """They are tested together, and so all on the labelled rows."""
        own = {
            name: measure_of(name, self.record, self.assessor) for name in measures if not needs_labels(name)
        }
        return super().slices({**measures, **own})

    def outcome(self) -> Outcome:
        n_labelled, n_rows = self.record.n_rows, self.of_all_rows.record.n_rows
        waiting = [name for name in self.ruled if needs_labels(name)]
        if n_labelled == 0 or (n_labelled < MIN_UNITS and not waiting):
            judge = _LabelFreeJudge(self.of_all_rows)
            judge.further_checks = self.further_checks
            outcome = judge.outcome()
            note = f"{n_labelled or 'None'} of the {plural(n_rows, 'row')} have a label."
            doubts = [f"{', '.join(waiting)} can't be judged, as no row has a label yet."] if waiting else []
        else:
            outcome = super().outcome()
            note = (
                f"{n_rows - n_labelled:,} of {plural(n_rows, 'row')} have no label yet. They are left out of "
                "the metrics that need one."
            )
            doubts = []
            if waiting:
                outcome, doubts = self._allowing_for_bias(outcome)
        doubts += _broken_outputs(self.record.unlabelled())
        return dataclasses.replace(
            outcome,
            verdict=Verdict.INCONCLUSIVE if doubts and outcome.passed else outcome.verdict,
            reasons=(*outcome.reasons, *doubts),
            run=outcome.run.extended({"n_labelled": n_labelled, "n_unlabelled": n_rows - n_labelled}, [note]),
        )

    def _allowing_for_bias(self, outcome: Outcome) -> tuple[Outcome, list[str]]:
        """The outcome, and doubts.

        A log's latest rows lack labels because they are new, and a decay makes them differ. That rules out a
        PASS, but only a difference within the same periods says that the labelled rows may mislead.
        """
        views = self.record, self.record.unlabelled()
        overall = self._difference(*(_predictions(view, np.ones(view.n_rows, bool)) for view in views))
        within = overall
        if self.periods is not None:
            within = self._difference(*map(_predictions, views, _matched(views, self.periods)))
        if within is not None:
            return _left_open(outcome, within), []
        return outcome, [overall] if overall is not None and outcome.verdict is not Verdict.FAIL else []

    def _difference(self, labelled: dict[str, np.ndarray], unlabelled: dict[str, np.ndarray]) -> str | None:
        """How the rows without a label differ from the others, if they clearly do."""
        everything = self.of_all_rows
        # Labels may well arrive by the cluster, whose rows then say no more than one.
        n_units = everything.record.n_rows if everything.clusters is None else len(everything.clusters.values)
        n_tests = 2 * len(_CUTS) * sum(values.shape[1] for values in labelled.values())
        for subject, values in labelled.items():
            cluster_size = (len(values) + len(unlabelled[subject])) / n_units
            least = float(chdtri(1, _FALSE_ALARMS / n_tests)) * max(1.0, cluster_size)
            for first, second in zip(values.T, unlabelled[subject].T, strict=True):
                shares = unequal_shares(first, second, least)
                if shares is not None:
                    return (
                        f"The rows that have no label yet differ from the others: {subject} is high in "
                        f"{percent(shares[1])} of them, against {percent(shares[0])}. Wait for more labels, "
                        "or replay only a period whose labels are complete."
                    )
        return None


def unequal_shares(first: np.ndarray, second: np.ndarray, least: float) -> tuple[float, float] | None:
    """Both samples' shares above the cut that parts them best, if its G statistic reaches `least`."""
    samples = [np.sort(each[np.isfinite(each)]) for each in (first, second)]
    sizes = np.array([[len(each)] for each in samples])
    if not sizes.all():
        return None
    cuts = np.quantile(np.concatenate(samples), _CUTS, method="lower")
    # Many rows may have the very value of a cut, so they are put on each side in turn.
    below = np.array(
        [[*each.searchsorted(cuts, "left"), *each.searchsorted(cuts, "right")] for each in samples]
    )
    above = sizes - below
    shares, pooled = above / sizes, above.sum(axis=0) / sizes.sum()
    with np.errstate(all="ignore"):  # a cut at either end divides nothing, and gives NaN
        statistics = 2 * (xlogy(above, shares / pooled) + xlogy(below, (1 - shares) / (1 - pooled))).sum(
            axis=0
        )
        effects = np.abs(shares[0] - shares[1]) / np.sqrt(pooled * (1 - pooled))
    clear = np.flatnonzero((statistics >= least) & (effects >= _LEAST_EFFECT))
    if not len(clear):
        return None
    best = clear[statistics[clear].argmax()]
    return float(shares[0, best]), float(shares[1, best])


def _matched(views: Sequence[ScoresFile], periods: np.ndarray) -> list[np.ndarray]:
    """Which rows of each view to take, by chance, so that both have about as many from each period."""
    rng = np.random.default_rng(0)
    own = [periods[view.matrix("row")[:, 0].astype(np.intp)] for view in views]
    counts = np.array([np.bincount(each, minlength=periods.max() + 1) for each in own])
    fewest = counts.min(axis=0)
    return [rng.random(len(each)) * n[each] < fewest[each] for each, n in zip(own, counts, strict=True)]


def _predictions(record: ScoresFile, is_wanted: np.ndarray) -> dict[str, np.ndarray]:
    """A random sample of what each model predicts, and of how far they disagree, by what messages call it."""
    rng, parts, start, n_wanted = np.random.default_rng(1), [], 0, is_wanted.sum()
    for chunk in record.chunks([f"{role}_prediction" for role in record.roles]):
        matrices = [to_matrix(column) for column in chunk.columns]
        is_drawn = rng.random(len(chunk)) * n_wanted * matrices[0].shape[1] < _SAMPLED_CELLS
        parts.append([matrix[is_drawn & is_wanted[start : start + len(chunk)]] for matrix in matrices])
        start += len(chunk)
    by_role = [np.concatenate(each) for each in zip(*parts, strict=True)]
    found = {f"the {role}'s prediction": values for role, values in zip(record.roles, by_role, strict=True)}
    if len(by_role) > 1 and by_role[0].shape == by_role[1].shape:
        found["the models' disagreement"] = np.abs(by_role[0] - by_role[1]).sum(axis=1, keepdims=True)
    return found


def _broken_outputs(unlabelled: ScoresFile) -> list[str]:
    """It takes no label to tell that these are wrong."""
    count, examples = findings.rows_where(unlabelled, f"{CANDIDATE}_prediction", findings.is_not_finite)
    return [f"The candidate gives NaN or infinity in {findings.some_rows(count, examples)}."] if count else []


def _left_open(outcome: Outcome, reason: str) -> Outcome:
    """Rows too unlike the rest to pass a candidate can't fail it either, unless its outputs broke."""

    def stands(check: Check) -> bool:
        return not needs_labels(check.metric) or not math.isfinite(check.estimate)

    checks = tuple(
        check
        if stands(check)
        else dataclasses.replace(
            check, verdict=Verdict.INCONCLUSIVE, interval=None, rows_needed=None, reason=reason
        )
        for check in outcome.checks
    )
    void = [check.reason for check in outcome.checks if not stands(check)]
    void += slice_reasons([each for each in outcome.slices if each.status == "worse"])
    kept = [each for each in outcome.reasons if each not in void]
    if outcome.verdict is Verdict.FAIL and any(check.verdict is Verdict.FAIL for check in checks):
        return dataclasses.replace(outcome, checks=checks, slices=(), reasons=(*kept, reason))
    return dataclasses.replace(
        outcome, verdict=Verdict.INCONCLUSIVE, checks=checks, slices=(), reasons=(reason, *kept)
    )


class _LabelFreeJudge(Judge):
    """Applies only the rules that need no label."""

    def __init__(self, judge: Judge) -> None:
        super().__init__(judge.record, _LabelFreeAssessor(judge.assessor), judge.cluster, judge.clusters)
        self.criteria = {name: rule for name, rule in self.criteria.items() if not needs_labels(name)}
        if any(map(needs_labels, self.improving)):  # that one may yet be the one that improves
            self.improving = []
        self.ruled = list(dict.fromkeys([*self.criteria, *self.improving]))

    def measures(self) -> dict[str, Measure]:
        names = (*self.ruled, *map(self.assessor.canonical_name, self.config.metrics))
        return {
            name: measure_of(name, self.record, self.assessor) for name in names if not needs_labels(name)
        }


class _LabelFreeAssessor(Assessor):
    """A suite's names and measures, without its findings and doubts, which all read labels."""

    def __init__(self, whole: Assessor) -> None:
        super().__init__(whole.description, whole.config)
        self._whole, self.keeps_default_rules = whole, whole.keeps_default_rules

    def canonical_name(self, name: str) -> str:
        return self._whole.canonical_name(name)

    def measure(self, name: str, record: ScoresFile) -> Measure:
        return self._whole.measure(name, record)

    def notes(self, record: ScoresFile, ruled: Collection[str]) -> list[str]:
        return self._whole.notes(record, ruled)
