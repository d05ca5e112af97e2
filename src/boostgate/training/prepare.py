"""From a request and its rows to a fit that is ready for round 0, for local and for Dask rows alike."""

from __future__ import annotations

import dataclasses
import functools
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from boostgate.data.derived.choice import Choice, has_candidates
from boostgate.data.feature import MANY_LEVELS
from boostgate.data.messages import shown, warn
from boostgate.data.schema import Schema
from boostgate.data.splits import drawn
from boostgate.errors import DataError, ParameterError
from boostgate.evaluation.sets import PreparedSet
from boostgate.learning import Booster, DataShape
from boostgate.objectives.base import Objective
from boostgate.objectives.targets import Targets, TargetSummary
from boostgate.predictions import TaskKind
from boostgate.training import calibration
from boostgate.training.absurd import can_be_spoilt, is_absurd, plausible_limits
from boostgate.training.bag_kinds import bag_kinds
from boostgate.training.categories import as_free_text, may_hold_personal_values, storable_schema
from boostgate.training.criterion import Criterion
from boostgate.training.derived_features import FitFeatures
from boostgate.training.eval_sets import prepare_eval_sets
from boostgate.training.feature_choice import choose_features
from boostgate.training.finish import HELD_OUT_KEY
from boostgate.training.plan import FitPlan
from boostgate.training.record import RecordDraft, draft_record
from boostgate.training.request import FitRequest
from boostgate.training.rows import FitRows, NumberedRows, Survey
from boostgate.training.structure import find_structure
from boostgate.training.task import Task, choose_task
from boostgate.training.validation import ValidationPlan

_HIGHEST_PACED_RATE = 0.3  # XGBoost's default. Larger steps overshoot


@dataclass(frozen=True)
class PreparedFit:
    plan: FitPlan
    rows: FitRows
    eval_sets: list[PreparedSet]
    eval_sample: NumberedRows | None  # of the first eval set that may choose the round
    holds_out: bool  # whether internal validation is to run
    # Rows that it will hold out, for the intervals. After binning, Dask's workers have no features left.
    held_out_sample: NumberedRows | None
    record: RecordDraft


def prepare(request: FitRequest, rows: FitRows) -> PreparedFit:
    """Whatever is wrong with the data or the settings is refused here."""
    task = choose_task(
        rows.labelled(), request.objective, request.init_model, request.positive_label, request.classes
    )
    survey, limits = _without_absurd_rows(task, rows)
    schema = _first_schema(request, survey.schema)
    plan = _first_plan(request, task, schema, survey, rows.encode(task, schema), limits)
    record = _record(request, schema, rows)
    may_be_personal = rows.study(functools.partial(may_hold_personal_values, schema))
    needs_units = may_be_personal or plan.n_bags > 1 or _seeks_features(plan)
    if needs_units:
        plan = _with_validation_plan(plan, rows)
    if may_be_personal:
        plan = _with_storable_schema(plan, request, rows)
    _warn_of_unusable_text(plan)
    eval_sets, eval_sample = prepare_eval_sets(plan, rows)
    is_calibrated = request.always_holds_out or plan.objective.wants_calibration()
    holds_out = (
        eval_sample is None and plan.booster.can_overfit and (request.n_rounds is None or is_calibrated)
    )
    if holds_out and not needs_units:
        plan = _with_validation_plan(plan, rows)
    if holds_out and request.n_rounds is None and plan.validation.repeats > 1:
        shape = dataclasses.replace(plan.shape, repeats=plan.validation.repeats)
        plan = dataclasses.replace(plan, shape=shape, booster=request.booster.resolved(shape, plan.objective))
    plan = _with_bag_kinds(_with_derived_features(plan, rows))
    held_out_sample = _held_out_sample(plan, rows) if holds_out else None
    rows.begin(plan)
    return PreparedFit(plan, rows, eval_sets, eval_sample, holds_out, held_out_sample, record)


def _first_schema(request: FitRequest, found: Schema) -> Schema:
    """With all the categories of the rows, but for the columns that are named as free text."""
    if request.init_model is not None:
        found = request.init_model.core.schema.extended(found)
    if not any(feature.is_text for feature in found.features):
        return found
    return dataclasses.replace(
        found, features=tuple(as_free_text(f) if f.is_text else f for f in found.features)
    )


def _with_storable_schema(plan: FitPlan, request: FitRequest, rows: FitRows) -> FitPlan:
    """Without the values that a model must not keep. If there are any, the rows are encoded again."""
    earlier = None if request.init_model is None else request.init_model.core
    known = None if earlier is None else earlier.schema
    schema = rows.study(functools.partial(storable_schema, plan.schema, known, plan.validation.owners_of))
    if schema == plan.schema:
        return plan
    for before, after in zip(plan.schema.features, schema.features, strict=True):
        if 1 < len(before.categories) <= MANY_LEVELS and not after.categories and not after.is_text:
            warn(
                f"Column {shown(before.name)} is left out: each of its values has one row or entity alone, "
                "and a model keeps no such value. To learn from it, give it as numbers."
            )
    rows.encode(plan.task, schema)
    return dataclasses.replace(
        plan, schema=schema, start=None if earlier is None else earlier.ensemble_for(schema)
    )


def _warn_of_unusable_text(plan: FitPlan) -> None:
    if plan.start is None and not getattr(plan.booster, "derived_features", False):
        for feature in filter(operator.attrgetter("is_text"), plan.schema.features):
            warn(
                f"Column {shown(feature.name)} is free text, which only derived features can use, so it is "
                "left out. To take its values as categories, name it in categorical=."
            )


def _record(request: FitRequest, schema: Schema, rows: FitRows) -> RecordDraft:
    earlier = None if request.init_model is None else request.init_model.core.training_record
    draft = rows.study(functools.partial(draft_record, schema, rows.n_threads))
    return dataclasses.replace(draft, earlier=earlier)


def _first_plan(
    request: FitRequest,
    task: Task,
    schema: Schema,
    survey: Survey,
    summary: TargetSummary,
    limits: np.ndarray | None,
) -> FitPlan:
    """What follows from statistics of the targets: the objective's scale, the settings, the base score."""
    objective, start = task.objective.tuned_to_targets(summary), request.init_model
    shape = DataShape(
        survey.n_rows,
        len(schema),
        _typical_weight(summary),
        _minority_share(objective, summary),
        objective.has_noisy_targets(summary),
        most_categories=int(schema.n_categories.max(initial=0)),
        target_correlation=_target_correlation(objective, summary),
        n_rounds=request.n_rounds,
    )
    booster = _paced(request.booster.resolved(shape, objective), request, shape, objective)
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
        open_settings=frozenset(name for name, value in vars(request.booster).items() if value is None),
        n_bags=request.n_bags,
        seed=request.seed,
        base_margin=base_margin,
        hessian_unit=objective.hessian_unit(summary, base_margin),
        columns=dict(survey.columns),
        has_offset=summary.has_offsets,
        validation=ValidationPlan(survey.n_rows),
        criterion=_criterion(objective, survey, limits),
        start=None if start is None else start.core.ensemble_for(schema),
        terms=() if start is None else start.core.terms,
        training_terms=() if start is None else start.core.terms,
        earlier_features=() if start is None else start.core.derived,
    )


def _without_absurd_rows(task: Task, rows: FitRows) -> tuple[Survey, np.ndarray | None]:
    """The survey of the other rows, and the limits of a plausible target."""
    survey = rows.survey(task)
    if not can_be_spoilt(task.objective, survey.has_offsets):
        return survey, None
    limits = plausible_limits(survey.extremes, survey.n_rows, task.objective)
    if limits is None or survey.extremes is None or not is_absurd(survey.extremes, limits).any():
        return survey, limits
    warn(
        f"The target of {rows.leave_out(limits)} lies absurdly far beyond all the others, and would spoil "
        "their predictions. The fit goes on without it. If it is right, fit the target's logarithm."
    )
    return rows.survey(task), limits


def _paced(booster: Any, request: FitRequest, shape: DataShape, objective: Objective) -> Booster:
    """If the given rounds are too few for the automatic learning rate, the booster with a higher one."""
    is_open = request.booster.learning_rate is None and request.init_model is None and booster.can_overfit
    if request.n_rounds is None or not is_open:
        return booster
    shrinkage = booster.learning_rate * booster.default_rounds(shape, objective, False)
    rate = min(shrinkage / max(1, request.n_rounds), _HIGHEST_PACED_RATE)
    return dataclasses.replace(booster, learning_rate=rate) if rate > booster.learning_rate else booster


def _criterion(objective: Objective, survey: Survey, limits: np.ndarray | None) -> Criterion:
    has_quantities = objective.task_kind == TaskKind.REGRESSION and not objective.label_column_roles()
    n_targets = survey.extremes.shape[1] if has_quantities and survey.extremes is not None else 1
    return Criterion(n_targets, survey.class_factors, limits)


def _with_validation_plan(plan: FitPlan, rows: FitRows) -> FitPlan:
    """Only a fit that needs the rows' units pays for the search for copies."""
    structure = rows.study(functools.partial(find_structure, plan.schema, plan.columns.get("time")))
    return dataclasses.replace(plan, validation=ValidationPlan.of(structure, plan.seed))


def _held_out_sample(plan: FitPlan, rows: FitRows) -> NumberedRows | None:
    validation = plan.validation
    if (
        plan.start is not None
        or not validation.usable_folds
        or not calibration.needs_features(plan.objective)
    ):
        return None
    share = calibration.MOST_ROWS / (plan.shape.n_rows * validation.scored_share)

    def wanted(block: NumberedRows) -> NumberedRows:
        if share >= 1:
            return block
        scored = validation.internal_folds(block.row_numbers, 1)[0].scored
        return block.take(scored[drawn(block.row_numbers[scored], share, HELD_OUT_KEY)])

    return rows.study(lambda blocks: NumberedRows.joined(blocks.map(wanted)))


def _seeks_features(plan: FitPlan) -> bool:
    return getattr(plan.booster, "derived_features", False) and (
        plan.n_bags > 1 or has_candidates(plan.schema)
    )


def _with_derived_features(plan: FitPlan, rows: FitRows) -> FitPlan:
    choice = Choice()
    if _seeks_features(plan):
        is_warm_start = plan.start is not None
        choice = rows.study(
            functools.partial(choose_features, dataclasses.replace(plan, start=None), is_warm_start)
        )
        plan = dataclasses.replace(plan, terms=choice.terms, training_terms=choice.training_terms)
    earlier = plan.earlier_features
    if not (choice.parts or choice.replaced or earlier):
        return plan
    booster: Any = plan.booster
    features = FitFeatures.of(plan.schema, choice, earlier, booster, plan.tree_settings().constraints)
    return dataclasses.replace(plan, features=features, start=features.continued(plan.start, earlier))


def _with_bag_kinds(plan: FitPlan) -> FitPlan:
    may_resize = {"max_leaves", "max_depth"} <= plan.open_settings
    derivation = None if plan.features is None else plan.features.derivation
    return dataclasses.replace(plan, bag_kinds=bag_kinds(plan.n_bags, derivation, may_resize))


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


def _target_correlation(objective: Objective, summary: TargetSummary) -> float:
    """Neighbouring columns stand for all pairs, which would be too many."""
    if objective.n_outputs == 1 or objective.task_kind == TaskKind.MULTICLASS_CLASSIFICATION:
        return 0.0
    means = summary.mean(operator.attrgetter("values"))
    variances, covariances = np.split(summary.mean(functools.partial(_moment_terms, means)), [len(means)])
    scales = np.sqrt(variances[:-1]) * np.sqrt(variances[1:])
    return float(np.mean(abs(covariances[scales > 0]) / scales[scales > 0])) if (scales > 0).any() else 0.0


def _moment_terms(means: np.ndarray, targets: Targets) -> np.ndarray:
    centred = targets.values - means
    return np.hstack((centred * centred, centred[:, :-1] * centred[:, 1:]))


def _minority_share(objective: Objective, summary: TargetSummary) -> float:
    if objective.task_kind != TaskKind.BINARY_CLASSIFICATION:
        return 0.5
    share = float(summary.mean(operator.attrgetter("values"))[0])
    return min(share, 1 - share) or 0.5
