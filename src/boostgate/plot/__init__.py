"""Plots of training and of models. Each draws on `ax`, or on a new figure, and returns the axes."""

from boostgate.errors import import_extra

import_extra("matplotlib", "plot")

from boostgate.plot.curves import learning_curves  # noqa: E402
from boostgate.plot.features import importances, shap_summary, waterfall  # noqa: E402
from boostgate.plot.review import actual_vs_expected, calibration, dependence  # noqa: E402
from boostgate.plot.survival import survival_curves  # noqa: E402
from boostgate.plot.trees import tree  # noqa: E402

__all__ = [
    "actual_vs_expected",
    "calibration",
    "dependence",
    "importances",
    "learning_curves",
    "shap_summary",
    "survival_curves",
    "tree",
    "waterfall",
]
