"""Small synthetic data, and random forests with every kind of node."""

import numpy as np
import pandas as pd

from boostgate import objectives
from boostgate.data.schema import Schema
from boostgate.importers.parts import ImportedTree, assemble
from boostgate.model.core import ModelCore
from boostgate.model.model import Model
from boostgate.predictions import PredictionKind, Predictions, TargetSchema, TaskKind
from boostgate.tree.arrays import CATEGORICAL, MISSING_LEFT, ZERO_BAND, ZERO_IS_MISSING


def mixed_frame(n_rows=400, seed=0):
    """Floats with gaps, integers, and categories in no sorted order; and a signal that uses them all."""
    rng = np.random.default_rng(seed)
    colours = ["red", "blue", "green", "amber", "teal", "black"]
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "count": rng.integers(-2, 6, n_rows),
            "colour": pd.Categorical(rng.choice(colours, n_rows), categories=colours),
            "shop": pd.Categorical(rng.integers(0, 40, n_rows) * 3, categories=np.arange(40) * 3),
        }
    )
    signal = X["size"] + 0.3 * X["count"] * (X["size"] > 0) + X["colour"].cat.codes % 3 - 1
    signal += X["shop"].cat.codes % 2 + 0.3 * rng.normal(size=n_rows)
    X.loc[rng.random(n_rows) < 0.1, "size"] = np.nan
    X.loc[rng.random(n_rows) < 0.1, "colour"] = np.nan
    return X, signal.to_numpy()


def random_tree(rng, n_features, n_splits, output=0):
    n_nodes = 2 * n_splits + 1
    features, left, right = np.full((3, n_nodes), -1)
    flags, covers, categories = np.zeros(n_nodes, int), np.full(n_nodes, 1000.0), {}
    for first in range(1, n_nodes, 2):
        node = rng.choice(np.flatnonzero(features[:first] < 0))
        features[node] = rng.integers(n_features)
        left[node], right[node] = rng.permutation([first, first + 1])
        flags[node] = rng.choice([0, MISSING_LEFT]) | rng.choice([0, 0, CATEGORICAL, ZERO_IS_MISSING])
        if flags[node] & CATEGORICAL:
            categories[node] = rng.choice([0, 1, 2, 40], 2, replace=False)
        share = rng.choice([0.0, *rng.uniform(0.05, 0.95, 9)])
        covers[first : first + 2] = covers[node] * share, covers[node] * (1 - share)
    values = np.where(features < 0, rng.normal(size=n_nodes), 0.0)
    thresholds = rng.choice([-1.0, 0.0, 0.5, 1.0, 2.0, np.inf], n_nodes)
    return ImportedTree(
        output, features, thresholds, flags, left, right, values, covers, covers / 10, categories
    )


def random_model(seed, n_features=4, n_splits=6, n_rounds=3, n_outputs=1):
    rng = np.random.default_rng(seed)
    trees = [
        random_tree(rng, n_features, rng.integers(n_splits + 1) if index else n_splits, index % n_outputs)
        for index in range(n_rounds * n_outputs)
    ]
    core = ModelCore(
        ensemble=assemble(trees, np.arange(n_rounds + 1) * n_outputs),
        objective=objectives.Squared(n_outputs),
        base_margin=rng.normal(size=n_outputs),
        schema=Schema.numeric(n_features),
    )
    return Model(core)


def awkward_rows(seed, n_rows, n_features):
    values = [-np.inf, -1.0, -0.5, 0.0, 1e-40, 0.5, 0.7, 1.0, 2.0, 2.5, 40.0, 1e30, np.inf, np.nan]
    return np.random.default_rng(seed).choice(values, (n_rows, n_features))


def goes_left(forest, node, x):
    flags = forest.flags[node]
    if np.isnan(x) or (flags & ZERO_IS_MISSING and abs(x) <= ZERO_BAND):
        return bool(flags & MISSING_LEFT)
    if not flags & CATEGORICAL:
        return x <= forest.thresholds[node]
    words = forest.category_words[forest.category_starts[node] : forest.category_starts[node + 1]]
    return -1 < x < 32 * len(words) and bool(int(words[int(x) // 32]) >> int(x) % 32 & 1)


class Doubled(objectives.Objective):
    """A user's own objective: squared error on twice the margin."""

    n_outputs = 1
    task_kind = TaskKind.REGRESSION
    target_schema = TargetSchema.PER_ROW
    default_metric = "rmse"

    def compute_gradients(self, margins, targets):
        return 2 * (2 * margins - targets), np.full_like(margins, 4.0)

    def transform_prediction(self, raw):
        return Predictions(PredictionKind.VALUE, 2 * raw.output)
