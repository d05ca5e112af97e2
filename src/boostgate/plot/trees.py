"""One tree as a diagram."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from boostgate.data.feature import FeatureKind
from boostgate.model.model import model_of
from boostgate.plot.style import GREY, axes, label
from boostgate.support.parameters import check_integer

_SPLIT, _RAISES, _LOWERS, _HIDDEN = "#f1f3f5", "#fbdcd3", "#d7e5f7", "white"


def tree(model: Any, index: int = 0, max_depth: int = 4, ax: Axes | None = None) -> Axes:
    """Tree number `index`, from its root on the left down to `max_depth` (at most 8)."""
    model = model_of(model)
    frame = model.trees_frame()
    check_integer("index", index, 0, frame["tree"].nunique() - 1)
    nodes = list(frame[frame["tree"] == index].itertuples())
    times = {feature.name for feature in model.core.schema.features if feature.kind is FeatureKind.TIME}
    lines: dict[int, float] = {}
    n_lines = _place(nodes, 0, check_integer("max_depth", max_depth, 1, 8), 0, lines)
    n_levels = 1 + max(nodes[number].depth for number in lines)
    ax = axes(ax, 2.5 * n_levels, 0.6 + 0.5 * n_lines)
    for node in (nodes[number] for number in lines):
        if not np.isnan(node.value):
            text, colour = f"{node.value:+.4g}", _RAISES if node.value > 0 else _LOWERS
        elif node.left in lines:
            text, colour = _question(node, node.feature in times), _SPLIT
            _draw_branches(ax, node, lines)
        else:
            text, colour = "more splits", _HIDDEN
        box = {"boxstyle": "round,pad=0.35", "facecolor": colour, "edgecolor": GREY}
        text += f"\ncover {node.cover:,.6g}"
        ax.text(node.depth, lines[node.node], text, ha="center", va="center", fontsize=8, bbox=box)
    ax.set(xlim=(-0.5, n_levels - 0.6), ylim=(n_lines - 0.4, -0.6), title=f"Tree {index}")
    ax.set_axis_off()
    return ax


def _place(nodes: list[Any], number: int, max_depth: int, line: int, lines: dict[int, float]) -> int:
    """Give the ends of a subtree the lines from `line` on, and return the next free line."""
    node = nodes[number]
    if not np.isnan(node.value) or node.depth == max_depth:
        lines[number] = line
        return line + 1
    for child in (node.left, node.right):
        line = _place(nodes, child, max_depth, line, lines)
    lines[number] = (lines[node.left] + lines[node.right]) / 2
    return line


def _draw_branches(ax: Axes, node: Any, lines: dict[int, float]) -> None:
    x, y = node.depth, lines[node.node]
    missing = ", missing, 0" if node.zero_is_missing else ", missing"
    for is_left, child_y in ((True, lines[node.left]), (False, lines[node.right])):
        ax.plot([x, x + 0.45, x + 0.45, x + 1], [y, y, child_y, child_y], color=GREY, linewidth=1, zorder=0)
        answer = ("yes" if is_left else "no") + missing * (is_left == bool(node.missing_left))
        side, shift = ("bottom", -0.03) if is_left else ("top", 0.06)
        ax.text(x + 0.58, child_y + shift, answer, ha="right", va=side, fontsize=7, color="#50555c")


def _question(node: Any, is_time: bool) -> str:
    name = label(node.feature, 22)
    if node.categories is not None:
        text, count = label(", ".join(map(str, node.categories[:9])), 21), len(node.categories)
        return f"{name} is one of {count}:\n{text}" if count != 1 else f"{name} is\n{text}"
    if isinstance(derived := getattr(node, "derived", None), str):
        return f"{name}:\n{label(derived, 22)} ≤ {node.threshold:.4g}"
    if is_time and abs(node.threshold) < 1e11:
        return f"{name} ≤\n{np.datetime64(int(node.threshold), 's')}"
    return f"{name} ≤ {node.threshold:.6g}"
