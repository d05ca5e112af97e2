"""Everything about a fit that is settled before round 0. It needs statistics of the rows, never the rows."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from boostgate.data.dataset import Dataset
from boostgate.data.derived.base import Derived
from boostgate.data.derived.choice import Choice, has_candidates
from boostgate.data.derived.sample import sampled
from boostgate.data.derived.words import is_free_text
from boostgate.data.matrix import Matrix
from boostgate.data.messages import shown, warn
from boostgate.data.schema import Feature, FeatureKind, Schema
from boostgate.data.streamed import add_by_batch
from boostgate.errors import ParameterError
from boostgate.learning import Booster, DataShape, Ensemble
from boostgate.linear.booster import GBLinear
from boostgate.model.core import ModelCore
from boostgate.model.model import Model
from boostgate.objectives.base import Objective
from boostgate.objectives.targets import Targets, TargetSummary
from boostgate.predictions import TaskKind
from boostgate.support.parameters import check_integer
from boostgate.training.derived_features import FitFeatures, NumberedRows, RowNumbers, choose_derived
from boostgate.training.task import Task
from boostgate.training.warm_start import continued_booster
from boostgate.tree.booster import GBTree
from boostgate.tree.forest import Forest
from boostgate.tree.settings import TreeSettings, monotone_directions, tree_settings

MAX_BAGS = 256


@dataclass(frozen=True)
class FitRequest:
    """The arguments of `train` that shape the model, with those of a warm start filled in."""

    booster: Booster
    init_model: Model | None
    base_score: Any
    seed: int
    n_bags: int

    @classmethod
    def checked(cls, booster: Any, init_model: Any, base_score: Any, seed: Any, n_bags: Any) -> FitRequest:
        if not isinstance(booster, GBTree | GBLinear | None):
            raise ParameterError(f"booster is {booster!r}. Give GBTree(...) or GBLinear(...).")
        if not isinstance(init_model, Model | None):
            raise ParameterError(f"init_model is {init_model!r}. Give a Model; load(path) reads a file.")
        if init_model is not None:
            if base_score is not None:
                raise ParameterError("A warm start keeps the base score of init_model. Leave base_score out.")
            booster = continued_booster(booster, init_model)
        if seed is None:
            seed = 0 if init_model is None else init_model.seed
        n_bags = check_integer("n_bags", n_bags, 1, MAX_BAGS)
        if n_bags > 1 and isinstance(booster, GBLinear):
            raise ParameterError("n_bags is for trees; linear fits hardly differ. Leave it at 1.")
        seed = check_integer("seed", seed, 0, 2**63 - 1)
        return cls(booster or GBTree(), init_model, base_score, seed, n_bags)

    def schema_for(self, found: Schema, n_rows: int) -> Schema:
        """The model's schema, which has no values of free text."""
        if self.init_model is not None:
            return self.init_model.core.schema.extended(found)
        derives = isinstance(self.booster, GBTree) and self.booster.derived_features is not False
        features = list(found.features)
        for at in np.flatnonzero(found.n_categories >= 0).tolist():
            if features[at].is_text and not derives:
                warn(f"Column {shown(found.names[at])} is free text, which only derived features can use.")
            if features[at].is_text or (derives and is_free_text(features[at], n_rows)):
                features[at] = Feature(found.names[at], FeatureKind.CATEGORY, is_text=True)
        return (
            dataclasses.replace(found, features=tuple(features))
            if any(f.is_text for f in features)
            else found
        )

    def plan(
        self, task: Task, schema: Schema, n_rows: int, summary: TargetSummary, columns: Mapping[str, Any]
    ) -> FitPlan:
        """`summary` and `n_rows` leave out rows of weight 0, and the other weights have mean 1."""
        objective = task.objective.tuned_to_targets(summary)
        shape = DataShape(
            n_rows,
            len(schema),
            typical_weight(summary),
            _minority_share(objective, summary),
            objective.has_noisy_targets(summary),
        )
        booster = self.booster.resolved(shape, objective)
        base_margin = self.initial_margins(objective, summary)
        start = None if self.init_model is None else self.init_model.core.ensemble_for(schema)
        unit = objective.hessian_unit(summary, base_margin)
        task = Task(objective, task.classes)
        has_offset = summary.has_offsets
        earlier = () if self.init_model is None else self.init_model.core.derived
        if self.init_model is not None and self.init_model.core.has_offset and not has_offset:
            warn("init_model was trained with an offset, and this data has none. Give the Dataset offset=.")
        return FitPlan(
            task,
            schema,
            shape,
            booster,
            base_margin,
            unit,
            start,
            self.seed,
            dict(columns),
            has_offset,
            earlier,
        )

    def initial_margins(self, objective: Objective, summary: TargetSummary) -> np.ndarray:
        if self.init_model is not None:
            return np.array(self.init_model.base_margin)
        if self.base_score is None:
            return _per_output(objective.initial_margins(summary), objective, "The computed base score")
        given = _per_output(self.base_score, objective, "base_score")
        return _per_output(objective.base_score_to_margin(given), objective, "The margin of base_score")


@dataclass(frozen=True)
class FitPlan:
    task: Task
    schema: Schema
    shape: DataShape
    booster: Booster
    base_margin: np.ndarray
    hessian_unit: float
    start: Ensemble | None
    seed: int
    columns: dict[str, Any]
    has_offset: bool
    earlier_features: tuple[Derived, ...] = ()  # those of a warm start's model
    features: FitFeatures | None = None  # with it, `start` and the learner's trees read extended rows

    @property
    def objective(self) -> Objective:
        return self.task.objective

    @property
    def learner_schema(self) -> Schema:
        schema = self.schema if self.features is None else self.features.derivation.extended_schema
        if not (ranked := self._ranked):
            return schema
        features = (Feature(f.name) if at in ranked else f for at, f in enumerate(schema.features))
        return dataclasses.replace(schema, features=tuple(features))

    @property
    def _ranked(self) -> dict[int, int]:
        """The ordered categories that are monotone, with their sizes. The learner splits their codes."""
        directions = monotone_directions(getattr(self.booster, "monotone", None), self.schema.names)
        constrained = ((at, self.schema.features[at]) for at in np.flatnonzero(directions).tolist())
        return {at: len(feature.categories) for at, feature in constrained if feature.is_ordered}

    @property
    def learner_booster(self) -> Booster:
        return self.booster if self.features is None else self.features.booster

    @property
    def seeks_features(self) -> bool:
        return getattr(self.booster, "derived_features", False) and has_candidates(self.schema)

    @property
    def watches_training_rows(self) -> bool:
        """To match their total, where they are trained on out-of-fold values and predicted from others."""
        parts = () if self.features is None else self.features.choice.parts
        return self.objective.predicts_mean_by_log() and any(part.uses_target for part in parts)

    def sample_of(self, rows: NumberedRows) -> NumberedRows:
        """Those of the rows that derived features are fitted to."""
        width = len(self.schema) + 2 * self.objective.n_outputs
        return rows.take(np.flatnonzero(sampled(rows.row_numbers, self.shape.n_rows, width)))

    def chosen_features(self, sample: NumberedRows) -> Choice:
        return choose_derived(
            sample,
            self.schema,
            self.objective,
            self.base_margin,
            self.tree_settings().constraints,
            self.shape.n_rows,
        )

    def with_features(self, choice: Choice) -> FitPlan:
        if not (choice.parts or choice.replaced) and not self.earlier_features:
            return self
        assert isinstance(self.booster, GBTree)
        features = FitFeatures.of(
            self.schema, choice, self.earlier_features, self.booster, self.tree_settings().constraints
        )
        return dataclasses.replace(
            self, features=features, start=features.continued(self.start, self.earlier_features)
        )

    def learner_rows(self, matrix: Matrix, row_numbers: RowNumbers = None) -> Matrix:
        """Encoded rows as the learner is to see them. Training rows come with their numbers."""
        return matrix if self.features is None else self.features.rows(matrix, row_numbers, to_learn=True)

    def add_start(self, matrix: Matrix, row_numbers: RowNumbers, margins: np.ndarray, n_threads: int) -> None:
        if self.start is not None:
            wide = (
                matrix if self.features is None else self.features.rows(matrix, row_numbers, to_learn=False)
            )
            add_by_batch(self.start.add_margins, wide, margins, n_threads)

    def tree_settings(self) -> TreeSettings:
        features = self.learner_schema.names, self.learner_schema.n_categories
        return tree_settings(
            vars(self.learner_booster), self.objective, self.seed, self.shape.n_rows, *features
        )

    def model(self, ensemble: Ensemble) -> Model:
        if (ranked := self._ranked) and isinstance(ensemble, Forest):
            ensemble = ensemble.with_category_splits(ranked)
        core = ModelCore(
            ensemble=ensemble,
            derived=() if self.features is None else self.features.derivation.parts,
            objective=self.objective,
            base_margin=self.base_margin,
            schema=self.schema,
            classes=self.task.classes,
            booster=self.booster,
            seed=self.seed,
            columns=self.columns,
            has_offset=self.has_offset,
        )
        return Model(core.trimmed())


def typical_weight(summary: TargetSummary) -> float:
    mean_log = summary.mean(_log_weight_terms)
    return float(np.exp(mean_log[0])) if len(mean_log) and np.isfinite(mean_log[0]) else 1.0


def _minority_share(objective: Objective, summary: TargetSummary) -> float:
    if objective.task_kind != TaskKind.BINARY_CLASSIFICATION:
        return 0.5
    share = float(summary.mean(operator.attrgetter("values"))[0])
    return min(share, 1 - share) or 0.5


def _log_weight_terms(targets: Targets) -> np.ndarray:
    """Divided by the weights, since the mean multiplies by them."""
    weights = targets.weights
    return targets.values[:, :0] if weights is None else (np.log(weights) / weights)[:, None]


def special_columns(data: Dataset) -> dict[str, Any]:
    names = {role: getattr(data, f"{role}_name") for role in ("target", "weight", "group", "offset")}
    return {role: list(name) if isinstance(name, tuple) else name for role, name in names.items() if name}


def _per_output(given: Any, objective: Objective, what: str) -> np.ndarray:
    try:
        values = np.asarray(given, np.float64).reshape(-1)
    except (TypeError, ValueError):
        values = np.empty(0)
    if len(values) not in (1, objective.n_outputs) or not np.isfinite(values).all():
        raise ParameterError(
            f"{what} is {given!r}. It must be one finite number, or one for each of the "
            f"{objective.n_outputs} output(s) of {objective.name!r}."
        )
    return np.resize(values, objective.n_outputs)
