"""Which features matter, and how: to all rows, and to one."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from boostgate.model.dependence import column_of, readable, shown_column
from boostgate.model.model import model_of
from boostgate.plot.style import BLUE, GREY, RED, axes, label, number_label, output_label, value_label
from boostgate.predictions import PredictionKind
from boostgate.support.parameters import check_integer

_COLOURS = colormaps["coolwarm"].with_extremes(bad="#3b3f45")


def importances(model: Any, kind: Any = None, top: int = 20, ax: Axes | None = None) -> Axes:
    """The `top` features by `Model.importances(kind)`."""
    model = model_of(model)
    ranked = Counter(model.importances(kind)).most_common(check_integer("top", top, 1))
    ax = axes(ax, 6.4, 1.0 + 0.3 * len(ranked))
    ax.barh(range(len(ranked)), [value for _, value in ranked], color=BLUE)
    _name_rows(ax, [name for name, _ in ranked])
    kind = kind or model.core.ensemble.importance_kinds[0]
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
    matrix = model.core.encode(X)
    n_rows = check_integer("The number of rows", matrix.shape[0], 1)
    matrix = matrix.take(rng.permutation(n_rows)[: check_integer("max_rows", max_rows, 1)])
    shap = model.core.shap_values(matrix, None, None)[:, output, :-1]
    features = np.argsort(-np.abs(shap).mean(axis=0), kind="stable")[: check_integer("top", top, 1)]
    ax = axes(ax, 7.2, 1.4 + 0.38 * len(features))
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    for row, feature in enumerate(features):
        values = column_of(matrix, feature)
        ranks = _ranks(values * np.nan if model.core.schema.features[feature].is_categorical else values)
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


def waterfall(
    model: Any,
    X: Any,
    row: int = 0,
    *,
    output: int = 0,
    top: int = 10,
    offset: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """How the SHAP values of the row at position `row` lead from the mean margin to its own."""
    model = model_of(model)
    which, matrix = output_label(model, output), model.core.encode(X)
    rows = np.array([check_integer("row", row, 0, matrix.shape[0] - 1)])
    offsets = model.core.offsets(X, offset, matrix)
    matrix, offsets = matrix.take(rows), None if offsets is None else offsets[rows]
    shap, margins = (
        model.core.shap_values(matrix, None, None)[0, output],
        model.core.margins(matrix, offsets, 1),
    )
    order = np.argsort(-np.abs(shap[:-1]), kind="stable")
    n_shown = len(order) if len(order) <= check_integer("top", top, 1) + 1 else top
    steps = []
    for at in order[:n_shown]:
        feature, column = shown_column(model.core.schema, matrix, at)
        value = readable(feature, column)[0]
        shown = "missing or unseen" if value is None else value_label(value)
        steps.append((f"{label(feature.name, 24)} = {shown}", shap[at]))
    if n_shown < len(order):
        steps.append((f"{len(order) - n_shown} other features", shap[order[n_shown:]].sum()))
    if offsets is not None and offsets.any():
        steps.append(("offset", np.broadcast_to(offsets.ravel(), len(margins))[output]))
    ax = axes(ax, 8.4, 1.5 + 0.38 * len(steps))
    _draw_steps(ax, steps, shap[-1])
    margin, prediction = margins[output, 0], model.objective.predictions_of_margins(margins.copy())
    kind = "probability" if prediction.kind is PredictionKind.PROBABILITY else "prediction"
    ax.set_title(f"Row {row}: the {kind}{which} is {number_label(prediction.output[0, output])}")
    ax.set_xlabel(f"margin, from its mean {number_label(shap[-1])} to {number_label(margin)}")
    return ax


def _draw_steps(ax: Axes, steps: list[tuple[str, float]], start: float) -> None:
    sizes, lines = np.array([size for _, size in steps]), np.arange(len(steps))
    ends = start + np.cumsum(sizes)
    ax.barh(lines, sizes, 0.7, ends - sizes, color=np.where(sizes > 0, RED, BLUE).tolist())
    ax.vlines(ends[:-1], lines[:-1] - 0.35, lines[1:] + 0.35, color=GREY, linewidth=0.8)
    for line, size, end in zip(lines, sizes, ends, strict=True):
        place = (max(end, end - size), line)
        ax.annotate(
            "+" * int(size > 0) + number_label(size, 3),
            place,
            (4, 0),
            textcoords="offset points",
            va="center",
            fontsize=8,
        )
    ax.axvline(start, color=GREY, linestyle="--", linewidth=0.8, zorder=0)
    ax.vlines(ends[-1], lines[-1] - 0.35, len(steps), color="black", linewidth=0.8)
    ax.set_yticks(lines, [name for name, _ in steps])
    ax.set_ylim(len(steps) - 0.3, -0.6)
    ax.use_sticky_edges = False
    ax.margins(x=0.14)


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
