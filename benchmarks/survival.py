"""Cox and AFT beside XGBoost's: concordance on flchain, and the time of a fit on synthetic data.

python -m benchmarks.survival [--data DATA_FOLDER] [--splits 10] [--speed] [--rounds 100]

The folder holds flchain.parquet, with the days of follow-up as "target" and the event as "death".
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost

import boostgate as bg
from benchmarks.libraries import THREADS
from benchmarks.rounds import OURS, XGBOOST, race, synthetic

KINDS = {"cox": "rank_score", "aft": "value"}


def their_data(name, X, y, kind=xgboost.DMatrix):
    times, events = y.T
    if name == "cox":
        return kind(X, np.where(events, times, -times), enable_categorical=True, nthread=THREADS)
    bounds = {"label_lower_bound": times, "label_upper_bound": np.where(events, times, np.inf)}
    return kind(X, **bounds, enable_categorical=True, nthread=THREADS)


def concordance(name, predicted, y):
    return bg.metrics.get("concordance").compute(bg.Predictions(KINDS[name], np.asarray(predicted)), y)


def one_split(name, X, y, seed):
    """A fifth of the rows is for the test. Stopping early takes a fifth of the rest."""
    test, valid, train = np.split(
        np.random.default_rng(seed).permutation(len(y)), [len(y) // 5, len(y) * 9 // 25]
    )
    both = np.concatenate([train, valid])
    ours = {key: bg.Dataset(X.iloc[rows], y[rows]) for key, rows in enumerate((train, valid, both))}
    theirs = {key: their_data(name, X.iloc[rows], y[rows]) for key, rows in enumerate((train, valid, both))}
    settings = {"objective": f"survival:{name}", "nthread": 1}

    def stopped(**more):
        watch = {"evals": [(theirs[1], "valid")], "early_stopping_rounds": 50, "verbose_eval": False}
        model = xgboost.train(settings | more, theirs[0], 2000, **watch)
        return model[: model.best_iteration + 1].inplace_predict

    predictors = {
        "boostgate, defaults": bg.train(ours[2], name).predict,
        "xgboost, defaults": xgboost.train(settings, theirs[2], 100).inplace_predict,
        "boostgate, stopping early": bg.train(ours[0], name, eval_sets=[ours[1]]).predict,
        "xgboost, stopping early": stopped(),
        "xgboost, rate 0.05, depth 3, stopping early": stopped(eta=0.05, max_depth=3),
    }
    return {title: concordance(name, predict(X.iloc[test]), y[test]) for title, predict in predictors.items()}


def quality(folder, n_splits):
    X = pd.read_parquet(folder / "flchain.parquet").astype({"sex": "category"})
    y = np.column_stack([X.pop("target"), X.pop("death")]).astype(float)
    scores = {
        name: pd.DataFrame([one_split(name, X, y, seed) for seed in range(n_splits)]).mean() for name in KINDS
    }
    print(pd.DataFrame(scores).round(4).to_string(), flush=True)
    curves(X, y)


def curves(X, y):
    """The largest gap to the curves that lifelines draws from our margins."""
    from lifelines import CoxPHFitter, LogNormalAFTFitter

    times, y = np.linspace(0, 5000, 51)[1:], np.column_stack([np.maximum(y[:, 0], 0.5), y[:, 1]])
    for name in KINDS:
        model = bg.train(bg.Dataset(X, y), name)
        rows = pd.DataFrame({"time": y[:, 0], "event": y[:, 1], "margin": model.predict_raw(X).values})
        if name == "cox":  # no steps, so that the margin's coefficient stays 1
            fitted = CoxPHFitter().fit(
                rows,
                "time",
                "event",
                initial_point=np.array([rows.margin.std()]),
                fit_options={"step_size": 1e-9, "max_steps": 1},
            )
        else:
            fitted = LogNormalAFTFitter().fit(rows, "time", "event")
            fitted.params_[:] = [
                {"margin": 1.0}.get(term, 0.0 if part == "mu_" else np.log(model.objective.scale))
                for part, term in fitted.params_.index
            ]
        gap = np.abs(
            fitted.predict_survival_function(rows, times=times).to_numpy().T
            - model.predict_survival(X, times)
        )
        print(
            f"{name}: curves differ from lifelines' by {gap.mean():.5f} on average, {gap.max():.5f} at most"
        )


def censored(n_rows, seed):
    X, signal = synthetic(n_rows, seed)
    times, ends = np.exp(signal / 2), np.random.default_rng(seed).exponential(5, n_rows)
    return X, np.column_stack([np.minimum(times, ends), times <= ends])


def speed(n_rounds):
    (X, y), (X_test, y_test) = censored(500_000, 0), censored(50_000, 1)

    def ours(name, rounds):
        return bg.train(bg.Dataset(X, y), name, booster=OURS, n_rounds=rounds, n_threads=THREADS).predict

    def by_xgboost(name, rounds):
        data = their_data(name, X, y, xgboost.QuantileDMatrix)
        return xgboost.train(XGBOOST | {"objective": f"survival:{name}"}, data, rounds).inplace_predict

    def score(name, predict):
        return f"concordance {concordance(name, predict(X_test), y_test):.4f}"

    for name in KINDS:
        fitters = {"boostgate": partial(ours, name), "xgboost": partial(by_xgboost, name)}
        race(f"{name}, 500k rows", fitters, n_rounds, partial(score, name))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--rounds", type=int, default=100)
    arguments = parser.parse_args()
    if arguments.data:
        quality(arguments.data, arguments.splits)
    if arguments.speed:
        speed(arguments.rounds)


if __name__ == "__main__":
    main()
