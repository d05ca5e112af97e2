"""Prediction engines on one thread, with one LightGBM model of 63 leaves: python -m benchmarks.prediction

CatBoost runs its own symmetric trees of depth 6. Each time is the best of several, taken in turns.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import catboost
import lightgbm
import lignum
import numpy as np
import pandas as pd
import ydf

import boostgate as bg
from benchmarks.workloads import synthetic_dense

BATCHES = {
    "100,000 rows, ms": (100_000, 1, 1e3),
    "100 rows, µs": (100, 30, 1e6),
    "one row, µs": (1, 1000, 1e6),
}


def as_ydf(booster, X):
    """YDF reads no LightGBM files, so its trees are built from LightGBM's."""
    columns = {f"x{at}": column for at, column in enumerate(X[:100].T)}
    learner = ydf.GradientBoostedTreesLearner(
        label="y", task=ydf.Task.REGRESSION, num_trees=1, validation_ratio=0.0
    )
    model, tree = learner.train(columns | {"y": X[:100, 0]}, verbose=0), ydf.tree
    positions = {feature.name: feature.column_idx for feature in model.input_features()}

    def node(theirs):
        if "leaf_value" in theirs:
            return tree.Leaf(value=tree.RegressionValue(num_examples=1, value=theirs["leaf_value"]))
        attribute, threshold = positions[f"x{theirs['split_feature']}"], theirs["threshold"]
        condition = tree.NumericalHigherThanCondition(
            missing=False, score=0, attribute=attribute, threshold=threshold
        )
        return tree.NonLeaf(
            condition=condition, pos_child=node(theirs["right_child"]), neg_child=node(theirs["left_child"])
        )

    model.remove_tree(0)
    model.set_initial_predictions([0.0])
    for each in booster.dump_model()["tree_info"]:
        model.add_tree(tree.Tree(root=node(each["tree_structure"])))
    return model


def engines(table, n_trees, folder, compiled):
    """For each, what turns rows into its input, and what predicts."""
    settings = {"objective": "binary", "num_leaves": 63, "verbose": -1}
    booster = lightgbm.train(settings, lightgbm.Dataset(table.X, table.y), n_trees)
    booster.save_model(path := str(folder / "model.txt"))
    ours = bg.from_lightgbm(path)
    symmetric = catboost.CatBoostClassifier(n_trees, depth=6, verbose=0, allow_writing_files=False).fit(
        table.X, table.y
    )

    def as_it_is(rows):
        return rows

    def by_name(rows):
        return {f"x{at}": np.float32(column) for at, column in enumerate(rows.T)}

    found = {
        "boostgate": (as_it_is, partial(ours.predict, n_threads=1)),
        "boostgate, predict_row": (lambda rows: rows[0] if len(rows) == 1 else None, ours.predict_row),
        "pylignum": (as_it_is, partial(lignum.load(path).predict, n_jobs=1)),
        "YDF": (by_name, partial(as_ydf(booster, table.X).predict, num_threads=1)),
        "LightGBM": (as_it_is, partial(booster.predict, num_threads=1)),
        "CatBoost, its own trees": (np.asfortranarray, partial(symmetric.predict_proba, thread_count=1)),
    }
    if compiled:
        native = lignum.load(path)
        native.compile(library=str(folder / f"trees{n_trees}.so"))
        found["pylignum, compiled to C"] = (as_it_is, partial(native.predict, n_jobs=1))
    return found


def race(found, X):
    times = {}
    for title, (n_rows, n_calls, unit) in BATCHES.items():
        inputs = {
            name: [prepare(X[at * n_rows :][:n_rows]) for at in range(n_calls)]
            for name, (prepare, _) in found.items()
        }
        for name, (_, predict) in [*found.items()] * (2 if n_calls == 1 else 7):
            best = times.setdefault(title, {}).get(name, np.inf)
            if (
                inputs[name][0] is None or 1 < best * n_calls / unit < np.inf
            ):  # the slowest need no second try
                continue
            start = time.perf_counter()
            for rows in inputs[name]:
                predict(rows)
            times[title][name] = min(best, (time.perf_counter() - start) / n_calls * unit)
    return pd.DataFrame(times, list(found))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=int, nargs="*", default=[100, 1000])
    parser.add_argument(
        "--compiled", action="store_true", help="also pylignum's mode that needs a C compiler"
    )
    options = parser.parse_args()
    train, test = synthetic_dense("binary", 120_000, 28).split([1 / 6])
    with tempfile.TemporaryDirectory() as folder:
        for n_trees in options.trees:
            found = engines(train, n_trees, Path(folder), options.compiled)
            print(f"{n_trees} trees\n{race(found, test.X.astype(float)).round(1)}\n", flush=True)


if __name__ == "__main__":
    main()
