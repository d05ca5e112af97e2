"""Time imported models beside their sources: `python -m benchmarks.models`. The data is synthetic."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import lightgbm as lgb
import numpy as np
import pandas as pd
import shap
import xgboost as xgb

import boostgate as bg
from benchmarks.libraries import THREADS, best_time

TRAINING_ROWS, PREDICTED_ROWS, EXPLAINED_ROWS, SINGLE_ROWS = 20_000, 200_000, 1_000, 1_000
PAIRED_ROWS, BACKGROUND_ROWS = 200, 100


def synthetic(with_categories: bool) -> tuple[np.ndarray | pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((PREDICTED_ROWS, 20))
    signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + 0.25 * X[:, 3:16].sum(axis=1)
    if not with_categories:
        return X, signal + rng.logistic(size=len(X)) > 0
    frame = pd.DataFrame(np.where(rng.random(X.shape) < 0.05, np.nan, X)).add_prefix("x")
    for name, size in zip(frame.columns[-4:], (4, 12, 50, 300), strict=True):
        codes = rng.integers(size, size=len(X))
        frame[name] = pd.Categorical.from_codes(codes, [f"c{code}" for code in range(size)])
        signal += 0.5 * rng.standard_normal(size)[codes]
    return frame, signal + rng.logistic(size=len(X)) > 0


def compare(job: str, peer: str, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
    our_time, their_time = best_time(ours, 4)[1], best_time(theirs, 2)[1]
    print(
        f"| {job} | {peer} | {our_time * 1e3:.1f} | {their_time * 1e3:.0f} | {their_time / our_time:.1f}x |"
    )


def each(call: Callable[[object], object], rows: list[object]) -> Callable[[], object]:
    return lambda: [call(row) for row in rows]


def run(with_categories: bool) -> None:
    X, y = synthetic(with_categories)
    train, few = (X[:TRAINING_ROWS], y[:TRAINING_ROWS]), X[:EXPLAINED_ROWS]
    matrix = partial(xgb.DMatrix, enable_categorical=True, nthread=THREADS)
    first = xgb.train({"objective": "binary:logistic", "eta": 0.1, "nthread": THREADS}, matrix(*train), 100)
    settings = {"objective": "binary", "num_leaves": 63, "num_threads": THREADS, "verbose": -1}
    second = lgb.train(settings, lgb.Dataset(*train), 100)
    peers = {
        "XGBoost": (
            bg.from_xgboost(first),
            first.inplace_predict,
            lambda: first.predict(matrix(few), pred_contribs=True),
        ),
        "LightGBM": (
            bg.from_lightgbm(second),
            partial(second.predict, num_threads=THREADS),
            partial(second.predict, few, pred_contrib=True, num_threads=THREADS),
        ),
    }
    data = "frame with categories" if with_categories else "array"
    for peer, (model, predict, explain) in peers.items():
        np.testing.assert_allclose(model.predict(few), predict(few), atol=1e-5)
        ours = partial(model.predict, X, n_threads=THREADS)
        compare(f"predict {PREDICTED_ROWS:,} rows, {data}", peer, ours, partial(predict, X))
        ours = partial(model.shap_values, few, n_threads=THREADS)
        compare(f"SHAP of {EXPLAINED_ROWS:,} rows, {data}", peer, ours, explain)
        if peer == "XGBoost":  # LightGBM has none
            ours = partial(model.shap_interaction_values, few[:PAIRED_ROWS], n_threads=THREADS)
            theirs = partial(first.predict, matrix(few[:PAIRED_ROWS]), pred_interactions=True)
            np.testing.assert_allclose(ours()[:, 0], theirs(), atol=1e-5)
            compare(f"SHAP interactions of {PAIRED_ROWS:,} rows, {data}", peer, ours, theirs)
        if peer == "LightGBM" and not with_categories:  # the package takes no categories with a background
            background = X[-BACKGROUND_ROWS:].astype(np.float32)
            rows = few.astype(np.float32)
            ours = partial(model.shap_values, rows, background=background, n_threads=1)
            theirs = partial(shap.TreeExplainer(second, background).shap_values, rows, check_additivity=False)
            np.testing.assert_allclose(ours()[:, 0, :-1], theirs(), atol=1e-3)
            compare(
                f"SHAP of {EXPLAINED_ROWS:,} rows against {BACKGROUND_ROWS}, one thread", "shap", ours, theirs
            )
        if not with_categories:
            rows = list(X[:SINGLE_ROWS])
            theirs = each(predict, [row[None] for row in rows])
            compare(f"{SINGLE_ROWS:,} single rows, {data}", peer, each(model.predict_row, rows), theirs)


def main() -> None:
    print("| job | source | boostgate, ms | source, ms | ratio |\n|---|---|---|---|---|")
    run(with_categories=False)
    run(with_categories=True)


if __name__ == "__main__":
    main()
