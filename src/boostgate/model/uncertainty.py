"""Which models can say how sure they are, and what the others are told."""

from __future__ import annotations

from typing import Any

import numpy as np

from boostgate.errors import ParameterError
from boostgate.model.core import ModelCore
from boostgate.model.intervals import Calibration
from boostgate.model.survival import aft_interval
from boostgate.objectives.survival import AFT, Cox
from boostgate.predictions import PredictionKind
from boostgate.runtime.threads import resolve_threads
from boostgate.support.parameters import check_number


def intervals(core: ModelCore, X: Any, coverage: float, offset: Any, n_threads: int | None) -> np.ndarray:
    objective, n_threads = core.objective, resolve_threads(n_threads)
    check_intervals(core, coverage)
    matrix = core.encode(X)
    margins = core.margins(matrix, core.offsets(X, offset, matrix), n_threads)
    if isinstance(objective, AFT):
        return aft_interval(objective, margins[0], coverage)
    predicted = objective.predictions_of_margins(margins).output
    return _calibration(core).intervals(objective, matrix, predicted, coverage, n_threads)


def class_sets(core: ModelCore, X: Any, coverage: float, offset: Any, n_threads: int | None) -> np.ndarray:
    check_sets(core, coverage)
    matrix = core.encode(X)
    margins = core.margins(matrix, core.offsets(X, offset, matrix), resolve_threads(n_threads))
    return _calibration(core).class_sets(core.objective.predictions_of_margins(margins).output, coverage)


def predicts_classes(core: ModelCore) -> bool:
    """A logistic model of shares has the classes 0 and 1 too, but predicts a number."""
    return core.classes is not None and not (core.calibration is not None and core.calibration.errors)


def check_intervals(core: ModelCore, coverage: float) -> None:
    _check_coverage(coverage)
    objective = core.objective
    if isinstance(objective, AFT) or (core.calibration is not None and core.calibration.errors):
        return
    if core.base_prediction().kind is PredictionKind.VALUE:
        _calibration(core)
    hint = (
        " Use predict_survival." if isinstance(objective, Cox) else " Use predict_set." * bool(core.classes)
    )
    raise ParameterError(f"The objective {objective.name!r} predicts no quantity to give a range for.{hint}")


def check_sets(core: ModelCore, coverage: float) -> None:
    _check_coverage(coverage)
    kind, name = core.base_prediction().kind, core.objective.name
    if kind is not PredictionKind.PROBABILITY or not predicts_classes(core):
        hint = " Use predict_interval." * (kind is PredictionKind.VALUE)
        raise ParameterError(
            f"Sets need the probabilities of one label's classes, unlike {name!r} here.{hint}"
        )
    if _calibration(core).true_class is None:
        raise ParameterError("This model was not calibrated on classes. Train it again.")


def _check_coverage(coverage: float) -> None:
    if not 0 < check_number("coverage", coverage) < 1:
        raise ParameterError(f"coverage is {coverage!r}. Give a share between 0 and 1, such as 0.9.")


def _calibration(core: ModelCore) -> Calibration:
    if core.calibration is None:
        raise ParameterError(
            "This model had no validation rows, or under 20, so it doesn't know its errors. Train trees with "
            "the rounds left automatic, or give an eval set. A finished model gets them from "
            "train(data, init_model=model, n_rounds=0, eval_sets=[valid]), where valid is new to it."
        )
    return core.calibration
