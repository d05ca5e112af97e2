"""Train, evaluate and gate tabular models.

Names load on first use, so that importing the package costs almost nothing.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from boostgate import callbacks, metrics, objectives
    from boostgate.data.dataset import Dataset
    from boostgate.errors import BoostgateError, DataError, MissingExtraError, ModelFileError, ParameterError
    from boostgate.evaluation.actions import Continue, EvalAction, NewBest, Skip, Stop
    from boostgate.evaluation.evaluator import EarlyStoppingConfig, EvalSet, Evaluator
    from boostgate.evaluation.results import EvalResult, History, RoundEvalResults
    from boostgate.export.lightgbm import to_lightgbm
    from boostgate.importers.lightgbm import from_lightgbm
    from boostgate.importers.xgboost import from_xgboost
    from boostgate.linear.booster import GBLinear
    from boostgate.metrics.base import Metric
    from boostgate.model.model import Model, load
    from boostgate.objectives.base import Objective
    from boostgate.predictions import PredictionKind, Predictions, TargetSchema, TaskKind
    from boostgate.training.api import cv, train
    from boostgate.training.cross_validation import CVResult
    from boostgate.training.trainer import Trainer
    from boostgate.tree.booster import GBTree

__version__ = "0.3.0"

__all__ = [
    "BoostgateError",
    "CVResult",
    "Continue",
    "DataError",
    "Dataset",
    "EarlyStoppingConfig",
    "EvalAction",
    "EvalResult",
    "EvalSet",
    "Evaluator",
    "GBLinear",
    "GBTree",
    "History",
    "Metric",
    "MissingExtraError",
    "Model",
    "ModelFileError",
    "NewBest",
    "Objective",
    "ParameterError",
    "PredictionKind",
    "Predictions",
    "RoundEvalResults",
    "Skip",
    "Stop",
    "TargetSchema",
    "TaskKind",
    "Trainer",
    "callbacks",
    "cv",
    "from_lightgbm",
    "from_xgboost",
    "load",
    "metrics",
    "objectives",
    "to_lightgbm",
    "train",
]

_NAMES_BY_MODULE = {
    "data.dataset": ["Dataset"],
    "errors": ["BoostgateError", "DataError", "MissingExtraError", "ModelFileError", "ParameterError"],
    "evaluation.actions": ["Continue", "EvalAction", "NewBest", "Skip", "Stop"],
    "evaluation.evaluator": ["EarlyStoppingConfig", "EvalSet", "Evaluator"],
    "evaluation.results": ["EvalResult", "History", "RoundEvalResults"],
    "importers.lightgbm": ["from_lightgbm"],
    "importers.xgboost": ["from_xgboost"],
    "export.lightgbm": ["to_lightgbm"],
    "linear.booster": ["GBLinear"],
    "metrics.base": ["Metric"],
    "model.model": ["Model", "load"],
    "objectives.base": ["Objective"],
    "predictions": ["PredictionKind", "Predictions", "TargetSchema", "TaskKind"],
    "training.api": ["cv", "train"],
    "training.cross_validation": ["CVResult"],
    "training.trainer": ["Trainer"],
    "tree.booster": ["GBTree"],
}
_HOMES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
_SUBMODULES = (
    "callbacks",
    "metrics",
    "objectives",
    "dask",
    "mlflow",
    "onnx",
    "plot",
    "replay",
    "shap",
    "sklearn",
)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:  # a type checker would take any misspelt name for valid

    def __getattr__(name: str) -> Any:
        if name in _SUBMODULES:
            return importlib.import_module(f"boostgate.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'boostgate' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(f"boostgate.{_HOMES[name]}"), name)
        return value
