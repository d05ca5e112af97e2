"""Fit times on synthetic data, beside the peers: LambdaRank, several quantiles, and an eval set's cost.

python -m benchmarks.rounds [ranking] [quantiles] [evaluation] [--rounds 100]
"""

import argparse
import time
from functools import partial

import lightgbm
import numpy as np
import xgboost

import boostgate as bg
from benchmarks.libraries import EQUAL_SETTINGS, THREADS, best_time

QUANTILES = [0.1, 0.5, 0.9]
OURS = bg.GBTree(**EQUAL_SETTINGS["boostgate"])
LIGHTGBM = EQUAL_SETTINGS["lightgbm"] | {"num_threads": THREADS, "verbose": -1}
XGBOOST = EQUAL_SETTINGS["xgboost"] | {"nthread": THREADS}


def synthetic(n_rows, seed):
    """Features, and a target whose mean and spread depend on them."""
    generator = np.random.default_rng(seed)
    X = generator.standard_normal((n_rows, 28), np.float32)
    mean = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + np.abs(X[:, 3]) + 0.25 * X[:, 6:16].sum(axis=1)
    return X, generator.normal(mean, 0.5 + 0.5 * np.abs(X[:, 4]))


def race(title, fitters, n_rounds, score):
    """Each fitter takes a number of rounds and returns a model. Ours comes first."""
    times = []
    for library, fit in fitters.items():
        if not times:
            fit(1)  # compiles
        model, seconds = best_time(partial(fit, n_rounds))
        times.append(seconds)
        print(f"{title:24} {library:18} {seconds:6.2f} s  {score(model)}", flush=True)
    print(f"{title:24} {min(times[1:]) / times[0]:.2f}x the fastest peer", flush=True)


def ranking(n_rounds):
    (X, y), (X_test, y_test) = synthetic(500_000, 0), synthetic(50_000, 1)
    y, y_test = (np.digitize(values, [1, 2.2, 3.3, 4.5]) for values in (y, y_test))
    sizes = np.random.default_rng(0).multinomial(len(y), np.random.default_rng(1).dirichlet([4] * 5000))
    groups = np.repeat(np.arange(len(sizes)), sizes)

    def ours(rounds):
        data = bg.Dataset(X, y, group=groups)
        return bg.train(data, "lambdarank", booster=OURS, n_rounds=rounds, n_threads=THREADS).predict

    def by_lightgbm(rounds):
        settings = LIGHTGBM | {"objective": "lambdarank"}
        return lightgbm.train(settings, lightgbm.Dataset(X, y, group=sizes), rounds).predict

    def by_xgboost(rounds):
        data = xgboost.QuantileDMatrix(X, y, qid=groups, nthread=THREADS)
        return xgboost.train(XGBOOST | {"objective": "rank:ndcg"}, data, rounds).inplace_predict

    def score(predict):
        predictions, queries = bg.Predictions("rank_score", predict(X_test)), np.arange(len(y_test)) // 100
        return f"ndcg@10 {bg.metrics.get('ndcg@10').compute(predictions, y_test, groups=queries):.4f}"

    race(
        "LambdaRank, 500k rows",
        {"boostgate": ours, "lightgbm": by_lightgbm, "xgboost": by_xgboost},
        n_rounds,
        score,
    )


def quantiles(n_rounds):
    (X, y), (X_test, y_test) = synthetic(100_000, 0), synthetic(50_000, 1)
    objective = bg.objectives.Quantile(QUANTILES)

    def ours(rounds):
        return bg.train(bg.Dataset(X, y), objective, booster=OURS, n_rounds=rounds, n_threads=THREADS).predict

    def by_lightgbm(rounds):
        data = lightgbm.Dataset(X, y)
        models = [
            lightgbm.train(LIGHTGBM | {"objective": "quantile", "alpha": q}, data, rounds) for q in QUANTILES
        ]
        return lambda X: np.column_stack([model.predict(X) for model in models])

    def by_xgboost(rounds):
        settings = XGBOOST | {"objective": "reg:quantileerror", "quantile_alpha": np.array(QUANTILES)}
        return xgboost.train(settings, xgboost.QuantileDMatrix(X, y, nthread=THREADS), rounds).inplace_predict

    def score(predict):
        predictions = bg.Predictions("value", predict(X_test))
        return f"pinball {objective.default_metric.compute(predictions, y_test):.4f}"

    race(
        "3 quantiles, 100k rows",
        {"boostgate": ours, "lightgbm": by_lightgbm, "xgboost": by_xgboost},
        n_rounds,
        score,
    )


def evaluation(n_rounds):
    for n_rows, repeats in ((20_000, 5), (1_000_000, 2)):
        (X, y), (X_valid, y_valid) = synthetic(n_rows, 0), synthetic(n_rows // 5, 1)
        times = {}
        for _ in range(repeats):
            for metric in (None, "logloss", "auc"):
                start = time.perf_counter()
                watched = [bg.Dataset(X_valid, y_valid > 1)] if metric else []
                settings = {"booster": OURS, "n_rounds": n_rounds, "n_threads": THREADS}
                bg.train(bg.Dataset(X, y > 1), eval_sets=watched, evaluator=bg.Evaluator(metric), **settings)
                times[metric] = min(times.get(metric, np.inf), time.perf_counter() - start)
        costs = ", ".join(f"{metric} {times[metric] / times[None] - 1:+.1%}" for metric in ("logloss", "auc"))
        print(
            f"{n_rows:,} rows: {times[None]:.3f} s; scoring a fifth as many every round: {costs}", flush=True
        )


def main():
    parts = {part.__name__: part for part in (ranking, quantiles, evaluation)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(parts))
    parser.add_argument("--rounds", type=int, default=100)
    arguments = parser.parse_args()
    for name in arguments.names or parts:
        parts[name](arguments.rounds)


if __name__ == "__main__":
    main()
