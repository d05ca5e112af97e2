"""From a request and its rows to a fit that is ready for round 0, for local and for Dask rows alike."""

from __future__ import annotations

import dataclasses
import functools
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from boostgate import metrics
from boostgate.data.derived.choice import Choice, has_candidates
from boostgate.data.derived.sample import sampled
from boostgate.data.derived.words import is_free_text
from boostgate.data.feature import Feature, FeatureKind
from boostgate.data.messages import shown, warn
from boostgate.data.schema import Schema
from boostgate.errors import DataError, ParameterError
from boostgate.evaluation.sets import PreparedSet
from boostgate.learning import DataShape
from boostgate.objectives.base import Objective
from boostgate.objectives.targets import Targets, TargetSummary
from boostgate.predictions import TaskKind
from boostgate.training.derived_features import FitFeatures, choose_derived
from boostgate.training.finish import MOST_HELD_OUT_ROWS
from boostgate.training.plan import FitPlan
from boostgate.training.request import FitRequest
from boostgate.training.rows import Blocks, FitRows, NumberedRows, Survey
from boostgate.training.task import Task, choose_task
from boostgate.training.validation import ValidationPlan, plan_validation

_MOST_EVAL_VALUES = 1 << 23  # of the sample of an eval set that the finishing step may predict


@dataclass(frozen=True)
class PreparedFit:
    plan: FitPlan
    rows: FitRows
    eval_sets: list[PreparedSet]
    eval_sample: NumberedRows | None  # of the first eval set


def prepare(request: FitRequest, rows: FitRows) -> PreparedFit:
    """Whatever is wrong with the data or the settings is refused here."""
    task = choose_task(
        rows.labelled(), request.objective, request.init_model, request.positive_label, request.classes
    )
    survey = rows.survey(task)
    schema = schema_for(request, survey)
    plan = _first_plan(request, task, schema, survey, rows.encode(task, schema))
    eval_sets, eval_sample = _prepared_sets(plan, rows)
    plan = dataclasses.replace(plan, validation=rows.study(plan_validation))
    plan = _with_derived_features(plan, rows)
    rows.begin(plan)
    return PreparedFit(plan, rows, eval_sets, eval_sample)


def schema_for(request: FitRequest, survey: Survey) -> Schema:
    """The model's schema, which has no values of free text."""
    found = survey.schema
    if request.init_model is not None:
        return request.init_model.core.schema.extended(found)
    derives = getattr(request.booster, "derived_features", False) is not False
    features = list(found.features)
    for at in np.flatnonzero(found.n_categories >= 0).tolist():
        if features[at].is_text and not derives:
            warn(f"Column {shown(found.names[at])} is free text, which only derived features can use.")
        if features[at].is_text or (derives and is_free_text(features[at], survey.n_rows)):
            features[at] = Feature(found.names[at], FeatureKind.CATEGORY, is_text=True)
    has_text = any(feature.is_text for feature in features)
    return dataclasses.replace(found, features=tuple(features)) if has_text else found


def _first_plan(
    request: FitRequest, task: Task, schema: Schema, survey: Survey, summary: TargetSummary
) -> FitPlan:
    """What follows from statistics of the targets: the objective's scale, the settings, the base score."""
    objective, start = task.objective.tuned_to_targets(summary), request.init_model
    shape = DataShape(
        survey.n_rows,
        len(schema),
        _typical_weight(summary),
        _minority_share(objective, summary),
        objective.has_noisy_targets(summary),
    )
    booster = request.booster.resolved(shape, objective)
    base_margin = _base_margin(request, objective, summary)
    if start is not None and start.core.has_offset and not summary.has_offsets:
        given = start.core.offset_columns
        raise DataError(
            f"init_model was trained with {f'the offset {given!r}' if given else 'an offset'}, and this data "
            "has none. Give the Dataset offset=."
        )
    return FitPlan(
        task=Task(objective, task.classes),
        schema=schema,
        shape=shape,
        booster=booster,
        rate_is_automatic=request.booster.learning_rate is None,
        n_bags=request.n_bags,
        seed=request.seed,
        base_margin=base_margin,
        hessian_unit=objective.hessian_unit(summary, base_margin),
        columns=dict(survey.columns),
        has_offset=summary.has_offsets,
        validation=ValidationPlan(survey.n_rows),
        start=None if start is None else start.core.ensemble_for(schema),
        earlier_features=() if start is None else start.core.derived,
    )


def _prepared_sets(plan: FitPlan, rows: FitRows) -> tuple[list[PreparedSet], NumberedRows | None]:
    if not rows.eval_sets:
        return [], None
    default = metrics.get(plan.objective.default_metric)
    sets = [
        PreparedSet(each.dataset, each.name, metric=default, bind=functools.partial(rows.scorer, number))
        for number, each in enumerate(rows.eval_sets, 1)
    ]
    size = min(MOST_HELD_OUT_ROWS, _MOST_EVAL_VALUES / len(plan.schema))
    return sets, rows.study(lambda blocks: blocks.sample(size, "held out"), of_set=1)


def _with_derived_features(plan: FitPlan, rows: FitRows) -> FitPlan:
    choice = Choice()
    if getattr(plan.booster, "derived_features", False) and has_candidates(plan.schema):
        choice = rows.study(functools.partial(_choose_features, dataclasses.replace(plan, start=None)))
    earlier = plan.earlier_features
    if not (choice.parts or choice.replaced or earlier):
        return plan
    booster: Any = plan.booster
    features = FitFeatures.of(plan.schema, choice, earlier, booster, plan.tree_settings().constraints)
    return dataclasses.replace(plan, features=features, start=features.continued(plan.start, earlier))


def _choose_features(plan: FitPlan, blocks: Blocks) -> Choice:
    n_rows, width = blocks.n_rows, len(plan.schema) + 2 * plan.objective.n_outputs
    sample = NumberedRows.joined(
        blocks.map(lambda rows: rows.where(sampled(rows.row_numbers, n_rows, width)))
    )
    sample = dataclasses.replace(sample, units=plan.validation.units_of(sample.row_numbers))
    constraints = plan.tree_settings().constraints
    return choose_derived(sample, plan.schema, plan.objective, plan.base_margin, constraints, n_rows)


def _base_margin(request: FitRequest, objective: Objective, summary: TargetSummary) -> np.ndarray:
    if request.init_model is not None:
        start = request.init_model.core
        return np.array(start.base_with_offset if summary.has_offsets else start.base_margin)
    if request.base_score is None:
        return _per_output(objective.initial_margins(summary), objective, "The computed base score")
    given = _per_output(request.base_score, objective, "base_score")
    return _per_output(objective.base_score_to_margin(given), objective, "The margin of base_score")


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


def _typical_weight(summary: TargetSummary) -> float:
    """The weights' geometric mean."""
    mean_log = summary.mean(_log_weight_terms)
    return float(np.exp(mean_log[0])) if len(mean_log) and np.isfinite(mean_log[0]) else 1.0


def _log_weight_terms(targets: Targets) -> np.ndarray:
    """Divided by the weights, since the mean multiplies by them."""
    weights = targets.weights
    return targets.values[:, :0] if weights is None else (np.log(weights) / weights)[:, None]


def _minority_share(objective: Objective, summary: TargetSummary) -> float:
    if objective.task_kind != TaskKind.BINARY_CLASSIFICATION:
        return 0.5
    share = float(summary.mean(operator.attrgetter("values"))[0])
    return min(share, 1 - share) or 0.5
