"""One tree as a diagram."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from boostgate.data.feature import Feature, FeatureKind
from boostgate.explain.frames import left_categories
from boostgate.plot.style import GREY, axes, label, model_of
from boostgate.support.parameters import check_integer
from boostgate.tree.forest import CATEGORICAL, MISSING_LEFT, ZERO_IS_MISSING, Forest

_SPLIT, _RAISES, _LOWERS, _HIDDEN = "#f1f3f5", "#fbdcd3", "#d7e5f7", "white"


def tree(model: Any, index: int = 0, max_depth: int = 4, ax: Axes | None = None) -> Axes:
    """Tree number `index`, from its root on the left down to `max_depth` (at most 8)."""
    model = model_of(model)
    forest = model._forest("A plot of a tree")
    root = forest.tree_starts[check_integer("index", index, 0, forest.n_trees - 1)]
    places: dict[int, tuple[int, float]] = {}
    n_lines = _place(forest, root, root, check_integer("max_depth", max_depth, 1, 8), 0, 0, places)
    n_levels = 1 + max(depth for depth, _ in places.values())
    ax = axes(ax, 2.5 * n_levels, 0.6 + 0.5 * n_lines)
    for node, (x, y) in places.items():
        is_open = forest.features[node] >= 0 and root + forest.left[node] in places
        if is_open:
            feature = model._schema.features[forest.features[node]]
            text, colour = _question(forest, node, feature), _SPLIT
            _draw_branches(ax, forest, root, node, places)
        elif forest.features[node] >= 0:
            text, colour = "more splits", _HIDDEN
        else:
            text, colour = f"{forest.values[node]:+.4g}", _RAISES if forest.values[node] > 0 else _LOWERS
        box = {"boxstyle": "round,pad=0.35", "facecolor": colour, "edgecolor": GREY}
        text += f"\ncover {forest.covers[node]:,.6g}"
        ax.text(x, y, text, ha="center", va="center", fontsize=8, bbox=box)
    ax.set(xlim=(-0.5, n_levels - 0.6), ylim=(n_lines - 0.4, -0.6), title=f"Tree {index}")
    ax.set_axis_off()
    return ax


def _place(
    forest: Forest,
    root: int,
    node: int,
    max_depth: int,
    depth: int,
    line: int,
    places: dict[int, tuple[int, float]],
) -> int:
    """Give the ends of a subtree the lines from `line` on, and return the next free line."""
    if forest.features[node] < 0 or depth == max_depth:
        places[node] = (depth, line)
        return line + 1
    children = (root + forest.left[node], root + forest.right[node])
    for child in children:
        line = _place(forest, root, child, max_depth, depth + 1, line, places)
    places[node] = (depth, sum(places[child][1] for child in children) / 2)
    return line


def _draw_branches(
    ax: Axes, forest: Forest, root: int, node: int, places: dict[int, tuple[int, float]]
) -> None:
    x, y = places[node]
    missing = ", missing, 0" if forest.flags[node] & ZERO_IS_MISSING else ", missing"
    for is_left, child in ((True, forest.left[node]), (False, forest.right[node])):
        child_x, child_y = places[root + child]
        ax.plot([x, x + 0.45, x + 0.45, child_x], [y, y, child_y, child_y], color=GREY, linewidth=1, zorder=0)
        answer = ("yes" if is_left else "no") + missing * (is_left == bool(forest.flags[node] & MISSING_LEFT))
        side, shift = ("bottom", -0.03) if is_left else ("top", 0.06)
        ax.text(x + 0.58, child_y + shift, answer, ha="right", va=side, fontsize=7, color="#50555c")


def _question(forest: Forest, node: int, feature: Feature) -> str:
    name, threshold = label(feature.name, 22), forest.thresholds[node]
    if forest.flags[node] & CATEGORICAL:
        categories = left_categories(forest, node, feature)
        text = label(", ".join(map(str, categories[:9])), 21)
        return (
            f"{name} is one of {len(categories)}:\n{text}" if len(categories) != 1 else f"{name} is\n{text}"
        )
    if feature.kind is FeatureKind.TIME and abs(threshold) < 1e11:
        return f"{name} ≤\n{np.datetime64(int(threshold), 's')}"
    return f"{name} ≤ {threshold:.6g}"
