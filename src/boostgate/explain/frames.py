"""Trees and coefficients as tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from boostgate.data.schema import Feature, Schema
from boostgate.tree.forest import CATEGORICAL, MISSING_LEFT, ZERO_IS_MISSING, Forest

if TYPE_CHECKING:
    import pandas as pd


def left_codes(forest: Forest, node: int) -> np.ndarray:
    """The category codes that a node, counted through the whole forest, sends left."""
    words = forest.category_words[forest.category_starts[node] : forest.category_starts[node + 1]]
    return np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))


def node_depths(forest: Forest) -> np.ndarray:
    roots = np.repeat(forest.tree_starts[:-1], np.diff(forest.tree_starts))
    depths = np.zeros(len(roots), np.int64)
    level = forest.tree_starts[:-1]
    while len(splits := level[forest.features[level] >= 0]):
        level = np.concatenate([roots[splits] + forest.left[splits], roots[splits] + forest.right[splits]])
        depths[level] = depths[splits[0]] + 1
    return depths


def trees_frame(forest: Forest, schema: Schema) -> pd.DataFrame:
    import pandas as pd

    trees = np.repeat(np.arange(forest.n_trees), np.diff(forest.tree_starts))
    is_split = forest.features >= 0
    is_categorical = is_split & (forest.flags & CATEGORICAL > 0)
    categories = np.full(len(trees), None)
    for node in np.flatnonzero(is_categorical).tolist():
        categories[node] = left_categories(forest, node, schema.features[forest.features[node]])

    def at_splits(values: np.ndarray, dtype: Any) -> pd.Series:
        return pd.Series(values, dtype=dtype).where(is_split)

    return pd.DataFrame(
        {
            "tree": trees,
            "round": np.repeat(np.arange(forest.n_rounds), np.diff(forest.round_starts))[trees],
            "output": forest.tree_outputs[trees],
            "node": np.arange(len(trees)) - forest.tree_starts[trees],
            "depth": node_depths(forest),
            "feature": np.array([*schema.names, None], object)[forest.features],
            "threshold": np.where(is_split & ~is_categorical, forest.thresholds, np.nan),
            "categories": categories,
            "missing_left": at_splits(forest.flags & MISSING_LEFT > 0, "boolean"),
            "zero_is_missing": at_splits(forest.flags & ZERO_IS_MISSING > 0, "boolean"),
            "left": at_splits(forest.left, "Int64"),
            "right": at_splits(forest.right, "Int64"),
            "value": np.where(is_split, np.nan, forest.values),
            "cover": forest.covers,
            "gain": np.where(is_split, forest.gains, np.nan),
        }
    )


def coefficients_frame(weights: Any, base_margin: np.ndarray, schema: Schema) -> pd.DataFrame:
    """A column for each output. The last row is the intercept."""
    import pandas as pd

    names = []
    for feature in schema.features:
        names += (
            [f"{feature.name}={c}" for c in feature.categories] if feature.is_categorical else [feature.name]
        )
    values = np.vstack([weights.coefficients.T, weights.bias + base_margin])
    return pd.DataFrame(values, [*names, "(intercept)"]).rename_axis(index="term", columns="output")


def left_categories(forest: Forest, node: int, feature: Feature) -> tuple[Any, ...]:
    codes = left_codes(forest, node).tolist()
    if not feature.is_categorical:
        return tuple(codes)
    return tuple(feature.categories[code] for code in codes if code < len(feature.categories))
