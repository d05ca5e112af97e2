"""Scores by round."""

from __future__ import annotations

from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from boostgate.errors import ParameterError, suggest
from boostgate.plot.style import GREY, axes, label


def learning_curves(source: Any, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """One metric (the first, by default) on every eval set, with the best round marked.

    `source` is a model, a fitted estimator, an Evaluator or a history. A fit that had no eval set shows the
    curve of its internal validation.
    """
    holder = getattr(source, "model_", source)
    history = getattr(source, "history_", None) or getattr(holder, "history", holder)
    if not hasattr(history, "curves") or not len(history):
        raise ParameterError("There are no scores to plot. Train with an eval set, or without n_rounds.")
    curves = history.curves()
    names = list(dict.fromkeys(name for _, name in curves))
    metric = names[0] if metric is None else metric
    if metric not in names:
        raise ParameterError(f"The metric {metric!r} was not recorded. {suggest(metric, names)}")
    ax = axes(ax, 6.4, 4.0)
    for (eval_set, name), values in curves.items():
        if name == metric:
            ax.plot(history.rounds, values, label=label(eval_set), marker="o" if len(values) == 1 else None)
    if history.best_round is not None:
        ax.axvline(history.best_round, color=GREY, linestyle="--", label=f"best: round {history.best_round}")
    ax.set(xlabel="round", ylabel=label(metric))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return ax
