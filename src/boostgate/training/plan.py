"""Everything about a fit that is settled before round 0. `prepare` makes it."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from boostgate.data.derived.base import Derived, add_terms
from boostgate.data.feature import Feature
from boostgate.data.matrix import Matrix
from boostgate.data.schema import Schema
from boostgate.data.streamed import add_by_batch
from boostgate.learning import BagKind, Booster, DataShape, Ensemble
from boostgate.objectives.base import Objective
from boostgate.training.criterion import Criterion
from boostgate.training.derived_features import FitFeatures, RowNumbers
from boostgate.training.task import Task
from boostgate.training.validation import ValidationPlan
from boostgate.tree.settings import TreeSettings, monotone_directions, tree_settings


@dataclass(frozen=True, kw_only=True)
class FitPlan:
    """It is the same however the rows are divided, and Dask's workers each get a copy."""

    task: Task
    schema: Schema
    shape: DataShape
    booster: Booster  # with every automatic setting chosen
    open_settings: frozenset[str]  # those of the booster that were left to us
    n_bags: int
    seed: int
    base_margin: np.ndarray
    hessian_unit: float
    columns: dict[str, Any]
    has_offset: bool
    validation: ValidationPlan
    criterion: Criterion
    start: Ensemble | None  # of a warm start
    earlier_features: tuple[Derived, ...] = ()  # those of a warm start's model
    terms: tuple[Derived, ...] = ()  # added to the margins, before any round
    training_terms: tuple[Derived, ...] = ()  # in their place, to those of the training rows
    bag_kinds: tuple[BagKind, ...] = ()  # none for one bag
    features: FitFeatures | None = None  # with it, `start` and the learner's trees read extended rows

    @property
    def objective(self) -> Objective:
        return self.task.objective

    @property
    def learner_schema(self) -> Schema:
        schema = self.schema if self.features is None else self.features.derivation.extended_schema
        ordered = self.monotone_categories
        if not ordered:
            return schema
        features = (Feature(f.name) if at in ordered else f for at, f in enumerate(schema.features))
        return dataclasses.replace(schema, features=tuple(features))

    @property
    def monotone_categories(self) -> dict[int, int]:
        """The ordered categories that are monotone, with their sizes. The learner splits their codes."""
        directions = monotone_directions(getattr(self.booster, "monotone", None), self.schema.names)
        constrained = ((at, self.schema.features[at]) for at in np.flatnonzero(directions).tolist())
        return {at: len(feature.categories) for at, feature in constrained if feature.is_ordered}

    @property
    def learner_booster(self) -> Booster:
        return self.booster if self.features is None else self.features.booster

    @property
    def watches_training_rows(self) -> bool:
        """To match their total, where they are trained on out-of-fold values and predicted from others."""
        parts = () if self.features is None else self.features.choice.parts
        return self.objective.predicts_mean_by_log() and any(part.uses_target for part in parts)

    def learner_rows(self, matrix: Matrix, row_numbers: RowNumbers = None) -> Matrix:
        """Encoded rows as the learner is to see them. Training rows come with their numbers."""
        return matrix if self.features is None else self.features.rows(matrix, row_numbers, to_learn=True)

    def add_start(self, matrix: Matrix, row_numbers: RowNumbers, margins: np.ndarray, n_threads: int) -> None:
        """Add what the model has before its first new round, beyond the base margin and the offsets."""
        add_terms(self.terms if row_numbers is None else self.training_terms, matrix, self.schema, margins)
        if self.start is None:
            return
        if self.features is not None:
            matrix = self.features.rows(matrix, row_numbers, to_learn=False)
        add_by_batch(self.start.add_margins, matrix, margins, n_threads)

    def with_settings(self, **changes: Any) -> FitPlan:
        """With some of the booster's settings changed, which must not be those that shape the features."""
        booster: Any = self.booster
        features = self.features and dataclasses.replace(
            self.features, booster=dataclasses.replace(self.features.booster, **changes)
        )
        return dataclasses.replace(self, booster=dataclasses.replace(booster, **changes), features=features)

    def tree_settings(self) -> TreeSettings:
        """For derived features, bags and Dask, which only trees have."""
        features = self.learner_schema.names, self.learner_schema.n_categories
        return tree_settings(
            vars(self.learner_booster),
            self.objective,
            self.seed,
            self.shape.n_rows,
            *features,
            self.bag_kinds,
        )
