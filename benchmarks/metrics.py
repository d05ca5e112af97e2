"""Time the metrics beside scikit-learn's: `python -m benchmarks.metrics`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn import metrics as sk

from benchmarks.libraries import THREADS, best_time
from boostgate import metrics
from boostgate.predictions import Predictions


def best_within(call: Callable[[], object], budget: float = 0.3) -> float:
    """The shortest time of as many calls as fit in `budget` seconds."""
    first = best_time(call)[1]
    repeats = min(2000, int(budget / first))
    return min(first, best_time(call, repeats)[1]) if repeats else first


def compare(
    name: str, output: np.ndarray, targets: np.ndarray, peer: Callable[[], float], **extra: object
) -> None:
    metric = metrics.get(name)
    predictions = Predictions(metric.expected_prediction_kind, output)
    once = partial(metric.compute, predictions, targets, **extra)
    each_round = partial(metric.bind_targets(targets, **extra), predictions, THREADS)
    once()  # compiles
    ours, theirs = best_within(once, 1.0), best_within(peer)
    label = name + (", weighted" if "weights" in extra else "")
    times = " | ".join(f"{seconds * 1e3:.3f}" for seconds in (best_within(each_round), ours, theirs))
    print(f"| {label} | {len(targets):,} | {times} | {theirs / ours:.0f}x |", flush=True)


def main() -> None:
    rng = np.random.default_rng(0)
    print(
        "| metric | rows | each round, ms | `compute`, ms | scikit-learn, ms | ratio |\n" + "|---" * 6 + "|"
    )
    for n in (200, 200_000):
        p = rng.random(n)
        y = (rng.random(n) < p).astype(float)
        compare("rmse", p, y, partial(sk.root_mean_squared_error, y, p))
        compare("logloss", p, y, partial(sk.log_loss, y, p))
    classes, shares = rng.integers(7, size=n), rng.dirichlet(np.ones(7), n)
    compare("mlogloss", shares, classes, partial(sk.log_loss, classes, shares))
    grades, scores = rng.integers(5, size=(5000, 100)), rng.random((5000, 100))
    peer = partial(sk.ndcg_score, 2.0**grades - 1, scores, k=10)
    compare("ndcg@10", scores.ravel(), grades.ravel(), peer, groups=np.arange(500_000) // 100)
    p, weights = rng.random((2, 5_000_000))
    y = (rng.random(len(p)) < p).astype(float)
    compare("auc", p, y, partial(sk.roc_auc_score, y, p))
    compare("auc", p, y, partial(sk.roc_auc_score, y, p, sample_weight=weights), weights=weights)


if __name__ == "__main__":
    main()
