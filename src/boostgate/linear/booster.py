"""The settings of the linear booster."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from boostgate.data.streamed import StreamedMatrix
from boostgate.errors import ParameterError
from boostgate.learning import DataShape, Learner, Problem
from boostgate.objectives.base import Objective
from boostgate.support.parameters import check_choice, check_integer, check_number, checked_keywords

_DEFAULTS: dict[str, Any] = {
    "learning_rate": 1.0,
    "l1": 0.0,
    "l2": 0.0,
    "updater": "sequential",
    "selector": "cyclic",
}
_MAX_ROUNDS = 1000  # a bound only: the fit ends once the coefficients settle


@checked_keywords
@dataclass(frozen=True, kw_only=True)
class GBLinear:
    """Elastic-net coordinate descent on mean loss + l1·‖w‖₁ + l2·‖w‖²/2. The bias is not penalised.

    A setting left at None takes that of `init_model`, or else its default.

    Args:
        learning_rate: The share of each coordinate's step that is taken: at most 1, the default.
        l1: The lasso penalty, in the features' own units. By default 0.
        l2: The ridge penalty, likewise.
        updater: "sequential", the default, or "shotgun", which gives each thread its own columns.
        selector: The order of the coefficients. By default "cyclic"; "greedy" and "thrifty" go by their gain.
        top_k: How many coefficients those two update in a round.

    Example:
        ```python
        bg.train(data, booster=bg.GBLinear(l2=0.01)).coefficients()
        ```
    """

    kind: ClassVar[str] = "linear"
    can_overfit: ClassVar[bool] = False  # its rounds only approach the optimum that the penalties set

    learning_rate: float | None = None
    l1: float | None = None
    l2: float | None = None
    updater: Literal["sequential", "shotgun"] | None = None
    selector: Literal["cyclic", "shuffle", "random", "greedy", "thrifty"] | None = None
    top_k: int | None = None

    def __post_init__(self) -> None:
        checks: dict[str, Any] = {
            "learning_rate": lambda name, value: check_number(name, value, positive=True, high=1),
            "l1": check_number,
            "l2": check_number,
            "updater": lambda name, value: check_choice(name, value, ("sequential", "shotgun")),
            "selector": lambda name, value: check_choice(
                name, value, ("cyclic", "shuffle", "random", "greedy", "thrifty")
            ),
            "top_k": lambda name, value: check_integer(name, value, 1),
        }
        for name, check in checks.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, check(name, value))

    def resolved(self, shape: DataShape, objective: Objective) -> GBLinear:
        if not objective.has_smooth_loss():
            raise ParameterError(
                f"GBLinear needs a smooth objective, and {objective.name!r} has a kink. "
                "Use GBTree, or 'pseudo_huber' in place of 'absolute', or 'logistic' in place of 'hinge'."
            )
        unset = {name: value for name, value in _DEFAULTS.items() if getattr(self, name) is None}
        return dataclasses.replace(self, **unset)

    def default_rounds(self, shape: DataShape, objective: Objective, has_eval_set: bool) -> int:
        return _MAX_ROUNDS

    def new_learner(self, problem: Problem, start: Any) -> Learner:
        from boostgate.linear.learner import LinearLearner

        if any(isinstance(rows.matrix, StreamedMatrix) for rows in (problem.train, *problem.watched)):
            raise ParameterError(
                "GBLinear needs its rows in memory. Read them without streaming, or use GBTree."
            )
        return LinearLearner(self, problem, start)
