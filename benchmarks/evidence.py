"""How often the gate's intervals and tests are right, on synthetic data: `python -m benchmarks.evidence`.

Both models' errors share effects within a cluster, and clusters differ in size. The true difference is that
of a very large sample. Each trial goes through the code that a replay uses, on rows held in memory.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pyarrow as pa
from scipy.special import expit, ndtri

from boostgate.replay.columns import Codes, from_matrix
from boostgate.replay.config import Config, Criterion
from boostgate.replay.judge.checks import Standard, check_rule
from boostgate.replay.judge.criteria import rules_of
from boostgate.replay.judge.improvement import check_improvement
from boostgate.replay.judge.intervals import of_candidate, of_difference
from boostgate.replay.judge.jackknife import Grouping
from boostgate.replay.judge.slices import judge_slices
from boostgate.replay.judge.verdict import measure_of
from boostgate.replay.outcome import Verdict
from boostgate.replay.scores import ScoresFile, SuiteDescription
from boostgate.replay.suites.parts import assessor_of
from boostgate.replay.suites.tabular.task import TabularTask

Columns = dict[str, np.ndarray]
# Draws a standard normal for each item, of which a part is shared within its cluster.
Noise = Callable[[], np.ndarray]

INTERVALS = Standard("interval", 0.95, 0.95)
QUERY_ROWS = 6
N_SLICES = 20


def mean_scores(noise: Noise, rng: np.random.Generator) -> Columns:
    ease = noise()
    return {
        "candidate_score": expit(ease + 0.7 * noise()),
        "baseline_score": expit(ease + 0.7 * noise() + 0.1),
    }


def regression(noise: Noise, rng: np.random.Generator) -> Columns:
    target = noise()  # what neither model explains
    return {"target": target, "candidate_prediction": 0.55 * noise(), "baseline_prediction": 0.5 * noise()}


def classification(noise: Noise, rng: np.random.Generator) -> Columns:
    signal = noise()
    return {
        "target": 1.0 * (signal + noise() > 0.7),
        "candidate_prediction": expit(signal + 0.8 * noise() - 0.5),
        "baseline_prediction": expit(signal + 0.7 * noise() - 0.5),
    }


def few_disagreements(noise: Noise, rng: np.random.Generator) -> Columns:
    """The models differ on about 1.3% of the rows."""
    right = noise() > -1.3
    return {
        "target": np.ones(len(right)),
        "candidate_prediction": 1.0 * (right & (noise() > -2.3)),
        "baseline_prediction": 1.0 * (right & (noise() > -2.7)),
    }


def calibrated(noise: Noise, rng: np.random.Generator) -> Columns:
    """The baseline's true calibration error is 0, which a sample can only overstate."""
    signal = noise()
    return {
        "target": 1.0 * (rng.random(len(signal)) < expit(signal)),
        "candidate_prediction": expit(signal + 0.25),
        "baseline_prediction": expit(signal),
    }


def twins(noise: Noise, rng: np.random.Generator) -> Columns:
    """Two models that are equally good, and equally so in five groups."""
    columns = classification(noise, rng)
    n_rows = len(columns["target"])
    candidate, baseline = (expit(2 * columns["target"] - 1 + noise()) for _ in range(2))
    return columns | {
        "candidate_prediction": candidate,
        "baseline_prediction": baseline,
        "by_group": rng.integers(5, size=n_rows),
    }


def unfair(noise: Noise, rng: np.random.Generator, n_groups: int = 2) -> Columns:
    """The candidate scores one group lower, and the baseline has no gap."""
    columns = twins(noise, rng)
    groups = rng.integers(n_groups, size=len(columns["target"]))
    lowered = columns["candidate_prediction"] * np.where(groups == 0, 0.85, 1)
    return columns | {"candidate_prediction": lowered, "by_group": groups, "by_five": groups}


def survival(noise: Noise, rng: np.random.Generator) -> Columns:
    """About half of the times are censored."""
    risk = noise()
    times, ends = rng.exponential(np.exp(-risk)), rng.exponential(size=len(risk))
    return {
        "target": from_matrix(np.column_stack([np.minimum(times, ends), times < ends])),
        "candidate_prediction": risk + 0.8 * noise(),
        "baseline_prediction": risk + 0.7 * noise(),
    }


def ranking(noise: Noise, rng: np.random.Generator) -> Columns:
    """Here an item is a query."""
    blur = [np.exp(0.8 * noise() + bias).repeat(QUERY_ROWS) for bias in (0.1, 0.0)]
    grades = rng.integers(4, size=len(blur[0])).astype(float)
    candidate, baseline = (grades + each * rng.normal(size=len(grades)) for each in blur)
    queries = np.arange(len(grades)) // QUERY_ROWS
    return {
        "target": grades,
        "candidate_prediction": candidate,
        "baseline_prediction": baseline,
        "by_query": queries,
    }


def _tabular(task: str, metric: str, kind: str, **extra: str) -> SuiteDescription:
    details = TabularTask(
        task=task, default_metric=metric, kinds={"candidate": kind, "baseline": kind}, **extra
    )
    return SuiteDescription(suite="tabular", criteria={}, details=details.model_dump())


SCENARIOS = {
    "score": (mean_scores, SuiteDescription(suite="mean", criteria={}, scores={"score": True})),
    "rmse": (regression, _tabular("regression", "rmse", "value")),
    "auc": (classification, _tabular("binary", "auc", "probability")),
    "ndcg@3": (ranking, _tabular("ranking", "ndcg@3", "rank_score", group="query")),
    "accuracy": (few_disagreements, _tabular("binary", "accuracy", "probability")),
    "concordance": (survival, _tabular("survival", "concordance", "rank_score")),
    "r2": (regression, _tabular("regression", "r2", "value")),
    "logloss": (classification, _tabular("binary", "logloss", "probability")),
    "f1": (classification, _tabular("binary", "f1", "probability")),
    "average_precision": (classification, _tabular("binary", "average_precision", "probability")),
}
QUESTIONS = {
    **dict.fromkeys(("precision", "recall", "brier", "cost", "flip_rate"), classification),
    "calibration_error": calibrated,
    "recall_gap@group": unfair,
    "accuracy_gap@five": partial(unfair, n_groups=5),
}
SCENARIOS |= {name: (draw, SCENARIOS["logloss"][1]) for name, draw in QUESTIONS.items()}
DECISIONS = Config(threshold=0.4, costs={"false_positive": 1, "false_negative": 10})


class Sample(ScoresFile):
    """A record that was never saved."""

    roles = ("candidate", "baseline")

    def __init__(self, metric: str, n_clusters: int, cluster_size: int, rng: np.random.Generator) -> None:
        sizes = 1 + rng.poisson((cluster_size - 1) * rng.gamma(3, 1 / 3, n_clusters))
        clusters = np.arange(n_clusters).repeat(sizes)

        def noise() -> np.ndarray:
            return 0.3**0.5 * rng.normal(size=n_clusters)[clusters] + 0.7**0.5 * rng.normal(
                size=len(clusters)
            )

        draw, self.description = SCENARIOS[metric]
        columns = draw(noise, rng)
        n_rows = len(next(iter(columns.values())))
        clusters = clusters.repeat(n_rows // len(clusters))
        context = {"by_cluster": clusters, "by_slice": clusters % N_SLICES}
        self._batch = pa.record_batch(columns | context)
        self.schema, self.n_rows = self._batch.schema, n_rows
        self.measure = measure_of(
            metric, self, assessor_of(self.description, DECISIONS if metric in QUESTIONS else Config())
        )

    def chunks(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        yield self._batch.select(list(columns))

    def clusters(self, known: bool) -> contextlib.AbstractContextManager[Codes | None]:
        return contextlib.closing(Codes([self._batch["by_cluster"]])) if known else contextlib.nullcontext()


@cache
def true_margin(metric: str, population: int) -> float:
    """By how much the candidate is really worse."""
    measure = Sample(metric, population, 1, np.random.default_rng(0)).measure
    (estimate,) = measure.estimates(Grouping(None, None))
    return (estimate.baseline - estimate.candidate) * (1 if measure.higher_is_better else -1)


@dataclass(frozen=True)
class Experiment:
    metric: str
    n_clusters: int
    cluster_size: int  # the mean; 1 for no clusters
    trials: int
    population: int = 1_000_000

    def _samples(self) -> Iterator[Sample]:
        rng = np.random.default_rng([self.n_clusters, self.cluster_size])
        return (Sample(self.metric, self.n_clusters, self.cluster_size, rng) for _ in range(self.trials))

    def _rule(self, sample: Sample):
        criterion = Criterion(worse_by=true_margin(self.metric, self.population))
        return rules_of(criterion, sample.measure.higher_is_better)[0]

    def at_the_margin(self, respect_clusters: bool = True) -> tuple[float, float]:
        """The share of intervals that cover the truth, and of trials that pass a candidate at the margin."""
        verdicts = []
        for sample in self._samples():
            with sample.clusters(respect_clusters and self.cluster_size > 1) as clusters:
                (estimate,) = sample.measure.estimates(Grouping(None, clusters))
            check = check_rule(sample.measure, self._rule(sample), estimate, INTERVALS)
            assert check.interval is not None
            verdicts.append(check.verdict)
        return verdicts.count(Verdict.INCONCLUSIVE) / self.trials, verdicts.count(Verdict.PASS) / self.trials

    def false_passes(self) -> tuple[float, float]:
        """Of a candidate that is exactly at its `min` or `max`, and at its margin."""
        measure = Sample(self.metric, self.population, 1, np.random.default_rng(0)).measure
        (truth,) = measure.estimates(Grouping(None, None))
        criterion = Criterion(
            worse_by=true_margin(self.metric, self.population),
            **{"min" if measure.higher_is_better else "max": truth.candidate},
        )
        passes = np.zeros(2)
        for sample in self._samples():
            with sample.clusters(self.cluster_size > 1) as clusters:
                (estimate,) = sample.measure.estimates(Grouping(None, clusters))
            rules = rules_of(criterion, measure.higher_is_better)
            checks = (check_rule(measure, rule, estimate, INTERVALS) for rule in rules)
            passes += [check.verdict is Verdict.PASS for check in checks]
        return passes[1] / self.trials, passes[0] / self.trials

    def false_alarms(self) -> float:
        """The share of trials in which some slice fails a candidate that is at the margin in all of them."""
        alarms = 0
        for sample in self._samples():
            with sample.clusters(self.cluster_size > 1) as clusters:
                slices = judge_slices(
                    sample, Config(slices=("slice",)), [(sample.measure, self._rule(sample))], clusters
                )
            alarms += any(each.status == "worse" for each in slices)
        return alarms / self.trials


Errors = Callable[[np.random.Generator, int], np.ndarray]


def rare_misses(rng: np.random.Generator, n: int) -> np.ndarray:
    """One row in a hundred, so 5 of 500, is off by ten standard deviations."""
    return rng.normal(size=n) + 10 * (rng.random(n) < 0.01)


ERRORS: dict[str, Errors] = {
    "normal": lambda rng, n: rng.normal(size=n),
    "lognormal": lambda rng, n: rng.lognormal(size=n),
    "t(5)": lambda rng, n: rng.standard_t(5, n),
    "rare misses": rare_misses,
}
# The true RMSE and MAE of each.
SIZES = {
    "normal": (1.0, 0.79788),
    "lognormal": (np.e, np.e**0.5),
    "t(5)": ((5 / 3) ** 0.5, 0.94902),
    "rare misses": (2**0.5, 0.99 * 0.79788 + 0.1),
}


class Given(Sample):
    def __init__(self, metric: str, description: SuiteDescription, columns: Columns) -> None:
        self.description, self._batch = description, pa.record_batch(columns)
        self.schema, self.n_rows = self._batch.schema, len(self._batch)
        self.measure = measure_of(metric, self, assessor_of(description, Config()))


@dataclass(frozen=True)
class Skewed:
    """Trials whose true values are known in closed form."""

    metric: str
    draw: Callable[[np.random.Generator], Columns]
    candidate: float
    baseline: float

    @classmethod
    def of_errors(cls, metric: str, ours: str, theirs: str, n: int = 500) -> Skewed:
        """The baseline's errors are independent of the candidate's, and a tenth smaller."""
        size, other = (SIZES[name][metric == "mae"] for name in (ours, theirs))

        def draw(rng: np.random.Generator) -> Columns:
            candidate, baseline = ERRORS[ours](rng, n), ERRORS[theirs](rng, n) * 0.9 * size / other
            return {"target": np.zeros(n), "candidate_prediction": candidate, "baseline_prediction": baseline}

        return cls(metric, draw, size, 0.9 * size)

    @classmethod
    def of_positives(cls, auc: float, n_positive: int, n_negative: int = 500) -> Skewed:
        """Normal scores that share most of their noise. The baseline is 30% closer to perfect."""
        areas, target = (auc, auc + 0.3 * (1 - auc)), np.repeat([1.0, 0.0], [n_positive, n_negative])

        def draw(rng: np.random.Generator) -> Columns:
            noise = 0.7**0.5 * rng.normal(size=len(target)) + 0.3**0.5 * rng.normal(size=(2, len(target)))
            candidate, baseline = expit(noise + 2**0.5 * ndtri(areas)[:, None] * target)
            return {"target": target, "candidate_prediction": candidate, "baseline_prediction": baseline}

        return cls("auc", draw, *areas)

    def outcomes(self, trials: int) -> dict[str, tuple[float, float]]:
        """For a limit and for a margin: the false passes, and the most power lost against Student's t."""
        rng, description = np.random.default_rng(0), SCENARIOS["auc" if self.metric == "auc" else "rmse"][1]
        is_floor = self.metric == "auc"
        ends: dict[str, list[list[float]]] = {"limit": [], "margin": []}
        for _ in range(trials):
            (estimate,) = Given(self.metric, description, self.draw(rng)).measure.estimates(
                Grouping(None, None)
            )
            both = estimate, replace(estimate, usual_tail=np.inf, is_area=False)
            for rule, method in (("limit", of_candidate), ("margin", of_difference)):
                ends[rule].append([method(each).interval(0.95)[not is_floor] for each in both])
        found = {}
        for rule, truth in (("limit", self.candidate), ("margin", self.candidate - self.baseline)):
            # A trial passes a limit that is this far on the bad side of the truth, or further.
            ours, plain = (np.array(ends[rule]).T - truth) * (-1 if is_floor else 1)
            limits = np.quantile(plain, np.linspace(0.1, 0.9, 9))
            lost = max(np.mean(plain <= limit) - np.mean(ours <= limit) for limit in limits)
            found[rule] = float(np.mean(ours <= 0)), float(lost)
            found[f"plain {rule}"] = float(np.mean(plain <= 0)), 0.0
        return found


def skewed_cases(n_rows: int = 500) -> dict[str, Skewed]:
    cases = {}
    for metric, ours in itertools.product(("rmse", "mae"), ERRORS):
        for theirs in dict.fromkeys((ours, "normal") if metric == "rmse" else ("normal",)):
            cases[f"{metric}, {ours} against {theirs}"] = Skewed.of_errors(metric, ours, theirs, n_rows)
    for auc, n_positive in itertools.product((0.9, 0.97), (15, 30, 300)):
        cases[f"auc {auc}, {n_positive} positives"] = Skewed.of_positives(auc, n_positive, n_rows)
    return cases


def print_skewed(trials: int, metrics: Sequence[str], n_rows: int) -> None:
    print("False passes (with Student's interval alone), then the most power lost against it, in points.\n")
    print("| case | min or max | margin | power lost |\n|---|---|---|---|")
    for name, case in skewed_cases(n_rows).items():
        if metrics and case.metric not in metrics:
            continue
        found = case.outcomes(trials)
        passes = [f"{found[rule][0]:.1%} ({found[f'plain {rule}'][0]:.1%})" for rule in ("limit", "margin")]
        lost = f"{100 * found['limit'][1]:.1f}, {100 * found['margin'][1]:.1f}"
        print(f"| {name} | {' | '.join(passes)} | {lost} |", flush=True)


def false_improvements(trials: int) -> float:
    """How often one of two equal models passes `must_improve` on three metrics."""
    rng, passes = np.random.default_rng(0), 0
    for _ in range(trials):
        record = Given("logloss", SCENARIOS["logloss"][1], twins(lambda: rng.normal(size=500), rng))
        measures = [
            measure_of(name, record, assessor_of(record.description, Config()))
            for name in ("logloss", "precision", "recall")
        ]
        named = [(each, each.estimates(Grouping(None, None))[0]) for each in measures]
        passes += check_improvement(named, 0.95).verdict is Verdict.PASS
    return passes / trials


def print_questions(trials: int, metrics: Sequence[str]) -> None:
    print("False passes at `min` or `max`, and at a margin.\n")
    print("| metric | 500 rows | 200 clusters of 5 |\n|---|---|---|")
    for metric in metrics or QUESTIONS:
        designs = (Experiment(metric, *shape, trials) for shape in ((500, 1), (200, 5)))
        cells = ["{:.1%}, {:.1%}".format(*design.false_passes()) for design in designs]
        print(f"| {metric} | {' | '.join(cells)} |", flush=True)
    print(f"| must_improve | {false_improvements(trials):.1%} | |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("metrics", nargs="*", help=", ".join(SCENARIOS))
    parser.add_argument("--skewed", action="store_true", help="heavy tails and rare positives instead")
    parser.add_argument("--rows", type=int, default=500, help="with --skewed")
    parser.add_argument("--questions", action="store_true", help="the reviewers' metrics instead")
    options = parser.parse_args()
    if options.questions:
        return print_questions(options.trials, options.metrics)
    if options.skewed:
        return print_skewed(options.trials, options.metrics, options.rows)
    print("Coverage of 95% intervals (and passes at the margin), then false alarms from 20 slices.\n")
    print("| metric | 500 items | 200 clusters | 30 clusters | 30, ignored | slices | slices, clusters |")
    print("|---" * 7 + "|")
    for metric in options.metrics or list(SCENARIOS)[:5]:
        designs = [Experiment(metric, *shape, options.trials) for shape in ((500, 1), (200, 5), (30, 20))]
        cells = ["{:.1%} ({:.1%})".format(*design.at_the_margin()) for design in designs]
        cells.append(f"{Experiment(metric, 30, 20, options.trials // 4).at_the_margin(False)[0]:.0%}")
        for shape in ((100 * N_SLICES, 1), (30 * N_SLICES, 8)):
            cells.append(f"{Experiment(metric, *shape, options.trials // 4).false_alarms():.1%}")
        print(f"| {metric} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
