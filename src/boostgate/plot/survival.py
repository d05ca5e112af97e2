"""Survival curves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from boostgate.errors import ParameterError
from boostgate.model.model import model_of
from boostgate.plot.style import BLUE, axes, label

_MOST_NAMED = 10  # Matplotlib's colours then repeat, so more curves are drawn alike
_MOST_CURVES = 500
_N_TIMES = 200


def survival_curves(
    model: Any, X: Any, times: Any = None, names: Sequence[Any] | None = None, ax: Axes | None = None
) -> Axes:
    """Each row's chance to be without the event, over time.

    Args:
        model: A Cox or AFT model, or a fitted estimator of one.
        X: Up to 500 rows. Up to 10 get a colour each.
        times: By default from 0 to a Cox model's last event, or to the longest median time of an AFT model.
        names: One for each row, for the legend.
        ax: Where to draw.

    Example:
        ```python
        survival_curves(model, patients[:2], names=["treated", "untreated"])
        ```
    """
    model = model_of(model)
    predicted, baseline = model.predict(X).values, model.core.baseline_hazard
    if not 0 < len(predicted) <= _MOST_CURVES:
        raise ParameterError(f"X has {len(predicted):,} rows. Give from 1 to {_MOST_CURVES} of them.")
    if names is not None and len(names) != len(predicted):
        raise ParameterError(f"There are {len(names)} names for {len(predicted)} rows.")
    if times is None:
        times = np.linspace(0, abs(predicted).max() if baseline is None else baseline.times[-1], _N_TIMES)
    curves, ax = model.predict_survival(X, times), axes(ax, 6.4, 4.0)
    if len(curves) > _MOST_NAMED:
        ax.plot(times, curves.T, color=BLUE, alpha=0.25, linewidth=0.8)
    else:
        names = [f"row {row}" for row in range(len(curves))] if names is None else names
        ax.legend(ax.plot(times, curves.T), list(map(label, names)), frameon=False)
    columns = model.columns.get("target")
    ax.set(
        xlabel=label(columns[0]) if isinstance(columns, tuple) else "time", ylabel="chance of no event yet"
    )
    ax.set_ylim(0, 1.02)
    ax.margins(x=0)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax
