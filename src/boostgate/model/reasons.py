"""The columns that pushed each row most towards its outcome, by their SHAP values."""

from __future__ import annotations

import datetime as dt
from typing import TYPE_CHECKING, Any

import numpy as np

from boostgate.data.columns import Levels
from boostgate.data.dataset import Dataset
from boostgate.data.frames import Frame, take_in
from boostgate.data.matrix import Matrix
from boostgate.data.schema import Schema
from boostgate.data.zones import zone_named
from boostgate.errors import ParameterError, suggest
from boostgate.model.core import ModelCore
from boostgate.model.dependence import column_of, readable
from boostgate.model.explanations import can_rescale, shap_values
from boostgate.model.intervals import central_outputs
from boostgate.support.parameters import check_integer, check_number

if TYPE_CHECKING:
    import pandas as pd

_DIRECTIONS = {"high": 1, "low": -1}


def reasons(
    core: ModelCore,
    X: Any,
    n: int,
    *,
    outcome: Any,
    threshold: float | None,
    target: Any,
    background: Any,
    offset: Any,
    n_threads: int | None,
) -> pd.DataFrame:
    import pandas as pd

    check_integer("n", n, 1)
    matrix, units = core.encode(X), "prediction" if can_rescale(core) else "margin"
    shap = shap_values(core, matrix, core.offsets(X, offset, matrix), background, units, n_threads)
    if core.classes is None:
        outputs, signs = _towards_value(core, shap, outcome, threshold, target)
    else:
        if target is not None:
            raise ParameterError("target is for a model of several targets. Choose a class with outcome.")
        outputs, signs = _towards_class(core.classes, shap, outcome, threshold, units)
    effects = shap[np.arange(len(shap)), outputs, :-1]
    pushes = effects * np.reshape(signs, (-1, 1))
    strongest = np.argsort(-pushes, axis=1, kind="stable")[:, :n]
    # A column that pushed the other way is no reason, even if that leaves a row with fewer than n.
    rows, ranks = np.nonzero(np.take_along_axis(pushes, strongest, axis=1) > 0)
    features = strongest[rows, ranks]
    return pd.DataFrame(
        {
            "row": rows,
            "rank": ranks + 1,
            "feature": np.array(core.schema.names, object)[features],
            "value": pd.Series(_cells(core.schema, X, matrix, rows, features), dtype=object),
            "effect": effects[rows, features],
        }
    )


def _towards_class(
    classes: tuple[Any, ...], shap: np.ndarray, outcome: Any, threshold: float | None, units: str
) -> tuple[Any, Any]:
    """Each row's output, and whether a larger value of it (1) or a smaller one (-1) is the outcome."""
    totals, has_one_output = shap.sum(axis=2), shap.shape[1] == 1
    if threshold is not None and (outcome is not None or not has_one_output or units == "margin"):
        raise ParameterError("threshold is for the one probability of two classes, and without outcome.")
    if outcome is not None:
        if outcome not in classes:
            raise ParameterError(f"outcome is {outcome!r}, which is no class. {suggest(outcome, classes)}")
        chosen: Any = classes.index(outcome)
    elif has_one_output:
        limit = 0.5 if threshold is None else check_number("threshold", threshold, high=1)
        chosen = totals[:, 0] > (0 if units == "margin" else limit)
    else:
        chosen = totals.argmax(axis=1)
    return (0, np.where(chosen, 1, -1)) if has_one_output else (chosen, 1)


def _towards_value(
    core: ModelCore, shap: np.ndarray, outcome: Any, threshold: float | None, target: Any
) -> tuple[Any, Any]:
    """The same for a number, whose outcome is to lie above or below the usual one or a threshold."""
    (output, *others), names = central_outputs(core.objective), list(core.output_names())
    if target is not None or others:
        if target not in names:
            raise ParameterError(f"Say which output to explain: give target= one of {names}.")
        output = names.index(target)
    if outcome is not None:
        if outcome not in _DIRECTIONS or threshold is not None:
            raise ParameterError(f"outcome is {outcome!r}. Give 'high' or 'low', or else a threshold.")
        return output, _DIRECTIONS[outcome]
    own = shap[:, output]
    return output, np.where(own.sum(axis=1) > (own[:, -1] if threshold is None else threshold), 1, -1)


def _cells(schema: Schema, X: Any, matrix: Matrix, rows: np.ndarray, features: np.ndarray) -> np.ndarray:
    """The values as the user gave them. The matrix has lost the categories that the model doesn't know."""
    given = X.features_for(schema) if isinstance(X, Dataset) else take_in(X)
    positions = schema.positions_in(given.names, given.named) if isinstance(given, Frame) else ()
    cells = np.empty(len(rows), object)
    for at in np.unique(features).tolist():
        feature, wanted = schema.features[at], features == at
        column = given.column(positions[at]) if isinstance(given, Frame) and feature.is_categorical else None
        if column is None:
            values = _on_own_clock(readable(feature, column_of(matrix, at)[rows[wanted]]), feature.zone)
        else:
            levels = column if isinstance(column, Levels) else column.as_levels()
            values = np.array([*levels.levels, None], object)[levels.codes[rows[wanted]]]
        cells[wanted] = values.astype(object)
    return cells


def _on_own_clock(values: np.ndarray, zone: str | None) -> np.ndarray:
    """Times with a zone are encoded in UTC, where a midnight may fall on the day before."""
    if not zone:
        return values
    own = zone_named(zone)
    return np.array(
        [time and time.replace(tzinfo=dt.UTC).astimezone(own) for time in values.tolist()], object
    )
