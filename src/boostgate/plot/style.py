"""What the plots share."""

from __future__ import annotations

from typing import Any

from matplotlib.axes import Axes

from boostgate.errors import ParameterError
from boostgate.model.model import Model

GREY = "#8a8f98"
BLUE = "#2f6db5"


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


def model_of(source: Any) -> Model:
    model = getattr(source, "model_", source)
    if not isinstance(model, Model):
        raise ParameterError(f"Expected a Model or a fitted estimator, not {type(source).__name__}.")
    return model
