"""What the plots share."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from boostgate.model.model import Model
from boostgate.support.parameters import check_integer

GREY = "#8a8f98"
PALE = "#e3e6ea"
BLUE = "#2f6db5"
RED = "#c8502f"


def axes(ax: Axes | None, width: float, height: float) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def label(text: object, limit: int = 32) -> str:
    """Users' text, short, and safe from being read as a formula."""
    text = str(text)
    return (text if len(text) <= limit else f"{text[: limit - 1]}…").replace("$", r"\$")


def output_label(model: Model, output: int) -> str:
    """Which class or output is meant, as an end to a label; nothing if there is no choice."""
    check_integer("output", output, 0, model.objective.n_outputs - 1)
    if model.objective.n_outputs > 1:
        name = label(model.core.output_names()[output])
        return f" of {name}" if model.classes else f" for {name}"
    return f" of {label(model.classes[1])}" if model.classes and model.classes != (0, 1) else ""


def value_label(value: Any) -> str:
    if value is None or value != value:
        return "missing"
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, "auto"))
    return number_label(value) if isinstance(value, float) else label(value, 24)


def number_label(value: float, digits: int = 4) -> str:
    """Without an exponent for amounts such as prices."""
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:.{digits}g}"
