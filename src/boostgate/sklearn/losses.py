"""The objective that an estimator's parameters describe: by any library's name, or as a plain function."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from boostgate import objectives
from boostgate.data.messages import warn
from boostgate.errors import DataError, ParameterError
from boostgate.metrics.base import Metric
from boostgate.model.imported_objective import ImportedObjective
from boostgate.objectives.base import Objective
from boostgate.objectives.compiled import BuiltIn
from boostgate.objectives.targets import Targets
from boostgate.peers import OUR_OBJECTIVE, Peer
from boostgate.predictions import Predictions, TargetSchema, TaskKind
from boostgate.sklearn.lacking import lacks
from boostgate.sklearn.parameters import Settings

_LACKING = {
    "fair": "Use 'huber'.",
    "reg:squaredlogerror": "Fit 'squared' to log1p(y).",
    "reg:expectileerror": "Give the loss as a function.",
    "binary:logitraw": "Use 'binary:logistic', and predict with output_margin=True.",
    **dict.fromkeys(("multiclassova", "multiclass_ova", "ova", "ovr"), "Use 'multiclass'."),
    **dict.fromkeys(("cross_entropy_lambda", "xentlambda"), "Use 'cross_entropy'."),
    **dict.fromkeys(("rank:map", "rank_xendcg", "xendcg", "xe_ndcg", "yetirank"), "Use 'lambdarank'."),
}
PERCENTAGE_ERRORS = ("mape", "mean_absolute_percentage_error")
LIGHTGBM_ALPHA = 0.9  # its default, which scripts that list every parameter repeat
_SETTINGS = {
    "quantile": ("quantiles",),
    "pseudo_huber": ("delta",),
    "tweedie": ("power",),
    "lambdarank": ("truncation",),
    "aft": ("distribution", "scale"),
}


def chosen_objective(settings: Settings, default: Objective) -> Objective:
    """It also decides what `alpha` means, and adds that to the settings."""
    given = settings.get("objective", default)
    if callable(given) and not isinstance(given, Objective | type):
        objective: Any = FunctionObjective(given, default, settings.dialect.peer)
    else:
        objective = _named(given) if isinstance(given, str) else objectives.get(given)
    names = _SETTINGS.get(objective.name, ()) if isinstance(objective, BuiltIn) else ()
    if settings.get("alpha") is not None:
        _place_alpha(settings, names)
    changes = {name: settings.get(name) for name in names if settings.get(name) is not None}
    return dataclasses.replace(objective, **changes) if changes else objective


def _place_alpha(settings: Settings, objective_settings: Sequence[str]) -> None:
    """In LightGBM it is the quantile or Huber's delta, and in XGBoost the L1 penalty."""
    alpha = settings.get("alpha")
    free = [
        name for name in objective_settings if name in ("quantiles", "delta") and settings.get(name) is None
    ]
    if free and settings.get("objective") != "reg:pseudohubererror":
        settings.add(free[0], "alpha", alpha)
    elif settings.dialect.peer != "LightGBM" and settings.spelling("l1") is None:
        settings.add("l1", "alpha", alpha)
    elif alpha not in (LIGHTGBM_ALPHA, settings.get("l1")) and settings.dialect.scores != "LightGBM":
        warn(f"alpha={alpha} has no effect on this objective, as in the peers. reg_alpha is the L1 penalty.")


def _named(name: str) -> Objective:
    key = name.lower()
    if key in _LACKING:
        raise lacks("objective", name, _LACKING[key])
    if key in PERCENTAGE_ERRORS:  # the fit weights its rows
        return objectives.Absolute()
    if key == "rank:pairwise":
        return objectives.LambdaRank(pairs="equal")
    objective = objectives.get(OUR_OBJECTIVE.get(key, key))
    return objectives.PseudoHuber(1.0) if key == "reg:pseudohubererror" else objective


def with_gains(grades: np.ndarray, settings: Settings) -> np.ndarray:
    """The grades whose gains, 2**grade − 1, are those that `label_gain` or `ndcg_exp_gain` gives these."""
    if settings.get("label_gain") is None:
        return grades if settings.get("ndcg_exp_gain", True) else np.log2(1 + grades)
    listed = settings.get("label_gain")
    gains = np.array(listed.split(",") if isinstance(listed, str) else list(listed), np.float64)
    if not np.isin(grades, np.arange(len(gains))).all() or gains.min() < 0:
        raise ParameterError(
            f"label_gain has {len(gains)} gains. They must be 0 or more, and every grade the position of one."
        )
    return np.log2(1 + gains)[grades.astype(np.intp)]


class UserFunction:
    """A loss or a metric as the peers call it: of (y_true, y_pred), then weights, then query sizes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name: str = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        self._function = function
        parameters = inspect.signature(function).parameters
        self._has_keyword = "sample_weight" in parameters
        places = [p for p in parameters.values() if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        # A parameter with a default is the function's own, such as a focal loss's gamma.
        extras = [p for p in places[2:] if p.default is p.empty or p.name.startswith(("weight", "group"))]
        self._n_extras = 0 if self._has_keyword and len(extras) < 2 else min(2, len(extras))
        self.takes_weights = self._has_keyword or self._n_extras > 0

    def __call__(self, targets: np.ndarray, predictions: np.ndarray, weights: Any, groups: Any) -> Any:
        extras = [weights, _query_sizes(groups) if self._n_extras == 2 else None][: self._n_extras]
        keywords = {"sample_weight": weights} if self._has_keyword and not extras else {}
        return self._function(_own_copy(targets), _own_copy(predictions), *extras, **keywords)


def _own_copy(matrix: np.ndarray) -> np.ndarray:
    """Functions in the peers' manuals write to their arguments."""
    return np.array(matrix[:, 0] if matrix.shape[1:] == (1,) else matrix, np.float64, order="C")


def _query_sizes(groups: np.ndarray | None) -> np.ndarray | None:
    if groups is None:
        return None
    sizes = np.diff(np.flatnonzero(np.concatenate(([True], groups[1:] != groups[:-1], [True]))))
    if len(sizes) > len(np.unique(groups)):
        raise DataError("A function that takes query sizes needs each query's rows together. Sort by qid.")
    return sizes


@dataclass(frozen=True)
class FunctionObjective(Objective):
    """The gradients of a user's function, with the outputs and the link of the estimator's own objective."""

    function: Callable[..., Any]
    like: Objective
    peer: Peer | None = None  # the one that the function was written for

    @property
    def name(self) -> str:
        return UserFunction(self.function).name

    @property
    def n_outputs(self) -> int:
        return self.like.n_outputs

    @property
    def task_kind(self) -> TaskKind:
        return self.like.task_kind

    @property
    def target_schema(self) -> TargetSchema:
        return self.like.target_schema

    @property
    def default_metric(self) -> Metric | str:
        return self.like.default_metric

    def transform_prediction(self, raw: Predictions) -> Predictions:
        return self.like.transform_prediction(raw)

    def base_score_to_margin(self, base_score: np.ndarray) -> np.ndarray:
        return self.like.base_score_to_margin(base_score)

    def compute_gradients(self, margins: np.ndarray, targets: np.ndarray, groups: Any = None) -> Any:
        return tuple(part.T for part in self.checked_derivatives(margins.T, Targets(targets, groups=groups)))

    def sized_for_targets(self, n_columns: int, n_classes: int | None) -> Self:
        return dataclasses.replace(self, like=self.like.sized_for_targets(n_columns, n_classes))

    def checked_derivatives(self, margins: np.ndarray, targets: Targets) -> list[np.ndarray]:
        function = UserFunction(self.function)
        pair = function(targets.values, margins.T, targets.weights, targets.groups)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ParameterError(f"{self.name} must return (gradients, hessians), each shaped like y_pred.")
        gradients, hessians = (self._by_output(np.asarray(part, np.float64), margins.shape) for part in pair)
        # The trainer applies the weights, which such a function has done already.
        weights = targets.weights if function.takes_weights and targets.weights is not None else 1.0
        return [gradients / weights, np.maximum(hessians, 0) / weights]  # a focal loss is not convex

    def _by_output(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """A function's gradients or hessians in that shape, which is (outputs, rows)."""
        n_outputs, n_rows = shape
        if values.size == 1 or values.shape == (n_rows, n_outputs):
            return np.broadcast_to(values.T, shape)
        if values.size == n_outputs * n_rows and values.size in values.shape:  # flat, or a single column
            if n_outputs == 1 or self.peer == "LightGBM":  # which reads it class by class
                return values.reshape(shape)
            if self.peer == "XGBoost":  # row by row
                return values.reshape(n_rows, n_outputs).T
        expected = (n_rows, n_outputs) if n_outputs > 1 else (n_rows,)
        raise ParameterError(
            f"{self.name} returned the shape {values.shape}. Return that of y_pred, {expected}: LightGBM and "
            "XGBoost read a flat array in different orders."
        )

    def without_code(self) -> Objective:
        """What the fitted model keeps, so that its file loads without the function."""
        kind = self.predictions_of_margins(np.zeros((self.n_outputs, 1))).kind
        link = self.like.declared_link() or "identity"
        metric = self.default_metric
        spec = metric if isinstance(metric, str) else metric.full_name
        return ImportedObjective(self.name, link, self.n_outputs, self.task_kind, kind, spec)
