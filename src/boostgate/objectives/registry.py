"""Objectives by name, and their form in a model file."""

from __future__ import annotations

import dataclasses
import inspect
import numbers
from typing import Any

from boostgate.errors import ModelFileError, ParameterError, suggest
from boostgate.objectives.base import Objective, heed_overrides
from boostgate.objectives.binary import Hinge, Logistic
from boostgate.objectives.compiled import MAX_OUTPUTS, BuiltIn
from boostgate.objectives.multiclass import Softmax
from boostgate.objectives.positive import Gamma, Poisson, Tweedie
from boostgate.objectives.quantile import Absolute, Quantile
from boostgate.objectives.ranking import LambdaRank
from boostgate.objectives.regression import PseudoHuber, Squared
from boostgate.objectives.survival import AFT, Cox
from boostgate.peers import OUR_OBJECTIVE
from boostgate.predictions import TargetSchema, TaskKind

BUILT_IN: dict[str, Any] = {
    "squared": Squared,
    "absolute": Absolute,
    "pseudo_huber": PseudoHuber,
    "poisson": Poisson,
    "gamma": Gamma,
    "tweedie": Tweedie,
    "quantile": Quantile,
    "logistic": Logistic,
    "hinge": Hinge,
    "softmax": Softmax,
    "lambdarank": LambdaRank,
    "cox": Cox,
    "aft": AFT,
}


def get(objective: str | Objective) -> Objective:
    """The objective of that name, with its default settings. An Objective is checked and returned.

    Args:
        objective: A name such as "poisson", or an instance.

    Example:
        ```python
        bg.objectives.get("tweedie").power
        ```
    """
    if isinstance(objective, Objective):
        _check_declarations(objective)
        heed_overrides(type(objective))  # a method may have been assigned since the class was made
        return objective
    if not isinstance(objective, str):
        raise ParameterError(
            f"objective is {objective!r}. Give a name, or an instance of a subclass of Objective."
        )
    if objective not in BUILT_IN:
        ours = OUR_OBJECTIVE.get(objective.lower(), objective)
        raise ParameterError(f"Unknown objective {objective!r}. {suggest(ours, BUILT_IN)}")
    return BUILT_IN[objective]()


def _check_declarations(objective: Objective) -> None:
    n_outputs = objective.n_outputs
    if not isinstance(n_outputs, numbers.Integral) or not 1 <= n_outputs <= MAX_OUTPUTS:
        raise ParameterError(
            f"{objective.name}.n_outputs is {n_outputs!r}. Make it an attribute or a property, "
            f"from 1 to {MAX_OUTPUTS:,}."
        )
    for attribute, choices in (("task_kind", TaskKind), ("target_schema", TargetSchema)):
        if (value := getattr(objective, attribute)) not in list(choices):
            raise ParameterError(f"{objective.name}.{attribute} is {value!r}. Use a {choices.__name__}.")
    if isinstance(objective, BuiltIn):
        for method in vars(objective).keys() & {"compute_gradients", "transform_prediction"}:
            raise ParameterError(
                f"{objective.name}.{method} is set on the instance. Define it in a subclass."
            )
    groups = {"groups": None} if objective.task_kind == TaskKind.RANKING else {}
    try:
        inspect.signature(objective.compute_gradients).bind(None, None, **groups)
    except TypeError:
        raise ParameterError(
            f"{objective.name}.compute_gradients must take (margins, targets{', groups' * len(groups)}). "
            "The trainer applies the weights."
        ) from None


def is_built_in(objective: Objective) -> bool:
    """A user's subclass of a built-in objective is not: a file can't bring its code back."""
    return type(objective) in BUILT_IN.values()


def objective_to_json(objective: Any) -> dict[str, Any]:
    if is_built_in(objective):
        return {"name": objective.name, "parameters": dataclasses.asdict(objective)}
    return {"name": str(objective.name), "custom": True, "n_outputs": int(objective.n_outputs)}


def objective_from_json(record: object, given: Objective | None = None) -> Objective:
    """The objective that a file records. A user's own must be `given`: a file never names code to import."""
    if not isinstance(record, dict) or not isinstance(name := record.get("name"), str):
        raise ModelFileError("The model's objective has no name.")
    if record.get("custom"):
        if given is None:
            raise ModelFileError(
                f"This model was trained with the custom objective {name!r}. "
                "Pass an instance of it: load(path, objective=...)."
            )
        return _matching(get(given), name, record.get("n_outputs"))
    if name not in BUILT_IN:
        raise ModelFileError(f"The model's objective {name!r} is unknown. Upgrade boostgate.")
    try:
        recorded = BUILT_IN[name](**record["parameters"])
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ModelFileError(f"The settings of the model's objective are not valid: {error}") from None
    if given is not None and get(given).name != name:
        raise ParameterError(f"This model has the built-in objective {name!r}. Load it without objective=.")
    return recorded


def _matching(given: Objective, name: str, n_outputs: object) -> Objective:
    if given.name != name or given.n_outputs != n_outputs:
        raise ParameterError(
            f"This model was trained with the objective {name!r} of {n_outputs} output(s), "
            f"not {given.name!r} of {given.n_outputs}. Pass the one that it was trained with."
        )
    return given
