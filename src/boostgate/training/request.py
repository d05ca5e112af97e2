"""The arguments that shape a model, checked before any row is read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from boostgate.errors import ParameterError
from boostgate.learning import Booster
from boostgate.model.model import Model
from boostgate.objectives.base import Objective
from boostgate.support.parameters import check_integer
from boostgate.training.warm_start import continued_booster
from boostgate.tree.booster import GBTree

MAX_BAGS = 256  # each has its own margins and gradients in memory, and more gain nothing


class RoundsAtRate(int):
    """Rounds that validation has chosen. They are right only at its rate, not at the one for given rounds."""

    learning_rate: float

    @classmethod
    def of(cls, n_rounds: int, learning_rate: float) -> RoundsAtRate:
        rounds = cls(n_rounds)
        rounds.learning_rate = learning_rate
        return rounds


@dataclass(frozen=True)
class FitRequest:
    """The arguments of `train`, with those that a warm start supplies filled in."""

    objective: str | Objective | None
    booster: Booster
    n_rounds: int | None
    n_bags: int
    init_model: Model | None
    base_score: Any
    positive_label: Any
    classes: Sequence[Any] | None
    seed: int
    always_holds_out: bool = False  # even with given rounds, so that the model can be calibrated

    @classmethod
    def checked(
        cls,
        objective: str | Objective | None = None,
        *,
        booster: Any = None,
        n_rounds: int | None = None,
        n_bags: Any = 1,
        init_model: Any = None,
        base_score: Any = None,
        positive_label: Any = None,
        classes: Sequence[Any] | None = None,
        seed: Any = None,
    ) -> FitRequest:
        if booster is not None and (isinstance(booster, type) or not hasattr(booster, "new_learner")):
            raise ParameterError(f"booster is {booster!r}. Give GBTree(...) or GBLinear(...).")
        if not isinstance(init_model, Model | None):
            raise ParameterError(f"init_model is {init_model!r}. Give a Model; load(path) reads a file.")
        if init_model is not None:
            if base_score is not None:
                raise ParameterError("A warm start keeps the base score of init_model. Leave base_score out.")
            booster = continued_booster(booster, init_model)
        booster = booster or GBTree()
        if isinstance(n_rounds, RoundsAtRate) and booster.learning_rate is None:
            booster = replace(booster, learning_rate=n_rounds.learning_rate)
        if seed is None:
            seed = 0 if init_model is None else init_model.seed
        n_bags = check_integer("n_bags", n_bags, 1, MAX_BAGS)
        if n_bags > 1 and not booster.can_overfit:
            raise ParameterError("n_bags is for trees; linear fits hardly differ. Leave it at 1.")
        seed = check_integer("seed", seed, 0, 2**63 - 1)
        return cls(
            objective, booster, n_rounds, n_bags, init_model, base_score, positive_label, classes, seed
        )
