"""Which features matter, and how."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from boostgate.data.matrix import feature_block
from boostgate.plot.style import BLUE, GREY, axes, label, model_of
from boostgate.support.parameters import check_integer

_COLOURS = colormaps["coolwarm"].with_extremes(bad="#3b3f45")


def importances(model: Any, kind: Any = None, top: int = 20, ax: Axes | None = None) -> Axes:
    """The `top` features by `Model.importances(kind)`."""
    model = model_of(model)
    ranked = sorted(model.importances(kind).items(), key=lambda item: -item[1])[
        : check_integer("top", top, 1)
    ]
    ax = axes(ax, 6.4, 1.0 + 0.3 * len(ranked))
    ax.barh(range(len(ranked)), [value for _, value in ranked], color=BLUE)
    _name_rows(ax, [name for name, _ in ranked])
    kind = kind or model._ensemble.importance_kinds[0]
    ax.set_xlabel({"gain": "total gain", "split": "splits", "weight": "absolute weight"}[kind])
    return ax


def shap_summary(
    model: Any, X: Any, output: int = 0, top: int = 20, max_rows: int = 2000, ax: Axes | None = None
) -> Axes:
    """A dot for each row and feature at its SHAP value, coloured by the rank of the feature's value.

    Categories and missing values are dark grey. Of more than `max_rows` rows, a fixed sample is drawn.
    """
    model = model_of(model)
    check_integer("output", output, 0, model.objective.n_outputs - 1)
    rng = np.random.default_rng(0)
    matrix = model._schema.encode(X)
    n_rows = check_integer("The number of rows", matrix.shape[0], 1)
    matrix = matrix.take(rng.permutation(n_rows)[: check_integer("max_rows", max_rows, 1)])
    shap = model._shap_values(matrix, None, None)[:, output, :-1]
    features = np.argsort(-np.abs(shap).mean(axis=0), kind="stable")[: check_integer("top", top, 1)]
    ax = axes(ax, 7.2, 1.4 + 0.38 * len(features))
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    for row, feature in enumerate(features):
        values = feature_block(matrix, np.array([feature]), 0, len(shap))[0]
        ranks = _ranks(values * np.nan if model._schema.features[feature].is_categorical else values)
        heights = row + _spread(shap[:, feature], rng)
        dots = ax.scatter(
            shap[:, feature],
            heights,
            8,
            ranks,
            cmap=_COLOURS,
            vmin=0,
            vmax=1,
            linewidths=0,
            plotnonfinite=True,
        )
    _name_rows(ax, [model.feature_names[feature] for feature in features])
    ax.set_xlabel("SHAP value: the effect on the margin")
    bar = ax.figure.colorbar(dots, ax=ax, aspect=40, label="value (dark grey: category or missing)")
    bar.set_ticks([0, 1], labels=["low", "high"])
    return ax


def _name_rows(ax: Axes, names: list[str]) -> None:
    ax.set_yticks(range(len(names)), [label(name) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)


def _ranks(values: np.ndarray) -> np.ndarray:
    """From 0 to 1, or NaN."""
    known = np.sort(values[~np.isnan(values)])
    middle = (np.searchsorted(known, values, "left") + np.searchsorted(known, values, "right") - 1) / 2
    if not len(known):
        return values
    low, high = np.min(middle[~np.isnan(values)]), np.max(middle[~np.isnan(values)])
    return np.where(np.isnan(values), np.nan, (middle - low) / (high - low) if high > low else 0.5)


def _spread(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Vertical jitter that grows where the dots are dense."""
    counts, edges = np.histogram(values - values.min(), 60)
    density = counts[np.digitize(values - values.min(), edges[1:-1])] / counts.max()
    return rng.uniform(-0.4, 0.4, len(values)) * np.sqrt(density)
