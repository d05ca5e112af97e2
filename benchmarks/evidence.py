"""How often the gate's intervals and tests are right, on synthetic data: `python -m benchmarks.evidence`.

Both models' errors share effects within a cluster, and clusters differ in size. The true difference is that
of a very large sample. Each trial goes through the code that a replay uses, on rows held in memory.
"""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
from scipy.special import expit

from boostgate.replay.columns import Codes
from boostgate.replay.config import Config, Criterion
from boostgate.replay.judge.criteria import check_rule, rules_of
from boostgate.replay.judge.jackknife import Grouping
from boostgate.replay.judge.measures import measure_of
from boostgate.replay.judge.slices import judge_slices
from boostgate.replay.outcome import Verdict
from boostgate.replay.scores import Rubric, ScoresFile, TabularTask

Columns = dict[str, np.ndarray]
# Draws a standard normal for each item, of which a part is shared within its cluster.
Noise = Callable[[], np.ndarray]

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


def _tabular(task: str, metric: str, kind: str, **extra: str) -> Rubric:
    reading = TabularTask(
        task=task, default_metric=metric, kinds={"candidate": kind, "baseline": kind}, **extra
    )
    return Rubric(suite="tabular", criteria={}, reading=reading)


SCENARIOS = {
    "score": (mean_scores, Rubric(suite="mean", criteria={}, scores={"score": True})),
    "rmse": (regression, _tabular("regression", "rmse", "value")),
    "auc": (classification, _tabular("binary", "auc", "probability")),
    "ndcg@3": (ranking, _tabular("ranking", "ndcg@3", "rank_score", group="query")),
    "accuracy": (few_disagreements, _tabular("binary", "accuracy", "probability")),
    "r2": (regression, _tabular("regression", "r2", "value")),
    "logloss": (classification, _tabular("binary", "logloss", "probability")),
    "f1": (classification, _tabular("binary", "f1", "probability")),
    "average_precision": (classification, _tabular("binary", "average_precision", "probability")),
}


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

        draw, self.rubric = SCENARIOS[metric]
        columns = draw(noise, rng)
        n_rows = len(next(iter(columns.values())))
        clusters = clusters.repeat(n_rows // len(clusters))
        context = {"by_cluster": clusters, "by_slice": clusters % N_SLICES}
        self._batch = pa.record_batch(columns | context)
        self.schema, self.n_rows = self._batch.schema, n_rows
        self.measure = measure_of(metric, self)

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
            check = check_rule(
                sample.measure, self._rule(sample), estimate, Config(evidence="interval"), None
            )
            assert check.interval is not None
            verdicts.append(check.verdict)
        return verdicts.count(Verdict.INCONCLUSIVE) / self.trials, verdicts.count(Verdict.PASS) / self.trials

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("metrics", nargs="*", default=list(SCENARIOS)[:5], help=", ".join(SCENARIOS))
    options = parser.parse_args()
    print("Coverage of 95% intervals (and passes at the margin), then false alarms from 20 slices.\n")
    print("| metric | 500 items | 200 clusters | 30 clusters | 30, ignored | slices | slices, clusters |")
    print("|---" * 7 + "|")
    for metric in options.metrics:
        designs = [Experiment(metric, *shape, options.trials) for shape in ((500, 1), (200, 5), (30, 20))]
        cells = ["{:.1%} ({:.1%})".format(*design.at_the_margin()) for design in designs]
        cells.append(f"{Experiment(metric, 30, 20, options.trials // 4).at_the_margin(False)[0]:.0%}")
        for shape in ((100 * N_SLICES, 1), (30 * N_SLICES, 8)):
            cells.append(f"{Experiment(metric, *shape, options.trials // 4).false_alarms():.1%}")
        print(f"| {metric} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
