"""GBLinear beside XGBoost's gblinear on synthetic data, reading included: python -m benchmarks.linear"""

import functools

import numpy as np
import xgboost
from scipy import sparse, special

import boostgate as bg
from benchmarks.libraries import THREADS
from benchmarks.rounds import race

ROUNDS, RATE, L1, L2 = 50, 0.5, 1e-5, 1e-4


def dense(generator):
    X = generator.standard_normal((300_000, 50), np.float32)
    return X + 0.5 * X[:, :1]


def mostly_zeros(generator):
    return sparse.random_array((250_000, 2000), density=0.01, format="csr", dtype=np.float32, rng=generator)


def compare(title, X, generator):
    signal = X @ generator.standard_normal(X.shape[1])
    y = generator.random(len(signal)) < special.expit(2 * signal / signal.std())

    def ours(rounds):
        booster = bg.GBLinear(learning_rate=RATE, l1=L1, l2=L2)
        return bg.train(
            bg.Dataset(X, y), "logistic", booster=booster, n_rounds=rounds, n_threads=THREADS
        ).predict

    def theirs(updater, rounds):
        settings = {"booster": "gblinear", "objective": "binary:logistic", "updater": updater}
        settings |= {"eta": RATE, "alpha": L1, "lambda": L2, "nthread": THREADS}
        model = xgboost.train(settings, xgboost.DMatrix(X, y, nthread=THREADS), rounds)
        return lambda X: model.predict(xgboost.DMatrix(X))

    def score(predict):
        return (
            f"log loss {bg.metrics.get('logloss').compute(bg.Predictions('probability', predict(X)), y):.5f}"
        )

    peers = {f"xgboost {name}": functools.partial(theirs, name) for name in ("shotgun", "coord_descent")}
    race(title, {"boostgate": ours} | peers, ROUNDS, score)


def main():
    generator = np.random.default_rng(0)
    compare("dense 300k x 50", dense(generator), generator)
    compare("sparse 250k x 2,000, 1%", mostly_zeros(generator), generator)


if __name__ == "__main__":
    main()
