"""Chooses a fit's derived features on a sample of its rows. Here the objective meets `data/derived/`."""

from __future__ import annotations

import dataclasses

import numpy as np

from boostgate.data.derived.base import Derived, add_terms
from boostgate.data.derived.choice import MAX_OUTPUTS, Choice, choose, mixtures
from boostgate.data.derived.ids import IdLookup, fit_lookup
from boostgate.data.derived.sample import Derivatives, Sample, sampled
from boostgate.data.derived.trend import Trend, find_trend
from boostgate.data.feature import FeatureKind
from boostgate.data.matrix import DenseMatrix
from boostgate.objectives.registry import is_built_in
from boostgate.objectives.targets import Targets
from boostgate.predictions import PredictionKind, TaskKind
from boostgate.training.plan import FitPlan
from boostgate.training.rows import Blocks, NumberedRows

_LEAST_WEIGHT = 1e-6  # the statistics divide by the weights
_TREND_VALUES = 1 << 20  # so many settle a slope, and take a few hundredths of a second
_WILD_TARGETS = 0.002  # the share at each end that is clipped, so that none tilts a trend or hides it
_MOST_STEP = 1.0  # of a Newton step through a curved link, which overshoots from afar


def choose_features(plan: FitPlan, is_warm_start: bool, blocks: Blocks) -> Choice:
    """Terms come first, and the features are to explain what they leave. A warm start keeps its terms."""
    n_rows, width = blocks.n_rows, len(plan.schema) + 2 * plan.objective.n_outputs
    rows = NumberedRows.joined(
        blocks.map(lambda block: block.where(sampled(block.row_numbers, n_rows, width)))
    )
    if not isinstance(rows.matrix, DenseMatrix):  # crosses would fill a sparse matrix
        return Choice()
    constraints = plan.tree_settings().constraints
    is_free = (constraints.monotone == 0) & (constraints.groups.any(axis=0) | (not len(constraints.groups)))
    terms = training_terms = plan.terms
    lookup = None
    if not is_warm_start and _has_levels(plan):
        sample = _sample(plan, rows, rows.targets)
        terms = training_terms = _trend(plan, sample, rows.targets, is_free)
        lookup = _id_lookup(plan, sample, _with_terms(plan, rows, terms), is_free)
    if lookup is not None:
        terms, training_terms = (*terms, lookup.effects), (*terms, lookup.training_effects)
    sample = _sample(plan, rows, _with_terms(plan, rows, training_terms))
    choice = choose(sample, constraints.monotone, constraints.groups)
    if lookup is not None:
        choice.add(lookup.is_known, lookup.own_values)
        choice.replaced += lookup.is_known.columns
    if plan.n_bags > 1:
        numbers = np.flatnonzero(is_free & (plan.schema.n_categories < 0)).tolist()
        for part in mixtures(
            sample, [at for at in numbers if at != plan.validation.id_column], constraints.groups
        ):
            choice.add(part)
    return dataclasses.replace(choice, terms=terms, training_terms=training_terms)


def _has_levels(plan: FitPlan) -> bool:
    """Whether a margin means something by itself. Scores that only order rows don't."""
    kind = plan.objective.predictions_of_margins(plan.base_margin[:, None].copy()).kind
    return is_built_in(plan.objective) and kind in (PredictionKind.VALUE, PredictionKind.PROBABILITY)


def _trend(plan: FitPlan, sample: Sample, targets: Targets, is_free: np.ndarray) -> tuple[Derived, ...]:
    """That of the first column of times which has one."""
    features, n_outputs = plan.schema.features, plan.objective.n_outputs
    columns = [at for at, feature in enumerate(features) if feature.kind is FeatureKind.TIME and is_free[at]]
    if not columns or n_outputs > MAX_OUTPUTS:
        return ()
    rows = sample.thinned(_TREND_VALUES // (n_outputs * max(len(features), 16)))
    sample, targets = sample.take(rows), targets.take(rows)
    if plan.objective.task_kind == TaskKind.REGRESSION:
        limits = np.quantile(targets.values, (_WILD_TARGETS, 1 - _WILD_TARGETS), axis=0, method="nearest")
        targets = dataclasses.replace(targets, values=targets.values.clip(*limits))
    for column in columns:
        with np.errstate(all="ignore"):
            trend = find_trend(sample, column, _derivatives(plan, targets))
        if trend is not None:
            return (_ending_at_zero(trend, plan, sample, targets),)
    return ()


def _ending_at_zero(trend: Trend, plan: FitPlan, sample: Sample, targets: Targets) -> Trend:
    """A falling line levels off where it reaches 0, if no target was ever negative."""
    is_falling = (trend.slopes < 0) & (targets.values.min(axis=0) >= 0)
    if (
        plan.objective.declared_link() not in (None, "identity")
        or targets.has_offsets
        or not is_falling.any()
    ):
        return trend
    at_zero = trend.centre + (plan.base_margin[is_falling] / -trend.slopes[is_falling]).min()
    latest = np.nanmax(sample.matrix.values[:, trend.columns[0]])
    return dataclasses.replace(trend, last=float(min(trend.last, max(at_zero, latest))))


def _id_lookup(plan: FitPlan, sample: Sample, targets: Targets, is_free: np.ndarray) -> IdLookup | None:
    column = plan.validation.id_column
    if column is None or not (
        sample.is_complete and is_free[column] and plan.schema.n_categories[column] > 0
    ):
        return None
    return fit_lookup(sample, column, _derivatives(plan, targets))


def _with_terms(plan: FitPlan, rows: NumberedRows, terms: tuple[Derived, ...]) -> Targets:
    """The rows' targets, with the terms among their offsets."""
    if not terms:
        return rows.targets
    offsets = rows.targets.margins(np.zeros_like(plan.base_margin))
    add_terms(terms, rows.matrix, plan.schema, offsets)
    return dataclasses.replace(rows.targets, offsets=offsets.T)


def _derivatives(plan: FitPlan, targets: Targets) -> Derivatives:
    objective, start, link = plan.objective, targets.margins(plan.base_margin), plan.objective.declared_link()
    weights = np.ones(len(targets.values)) if targets.weights is None else targets.weights

    def of_squared_error(added: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (targets.values.T - start - added) * weights, np.broadcast_to(weights, added.shape)

    def of_own_loss(added: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradients, hessians = objective.checked_derivatives(start + added, targets)
        # A softmax's outputs all step at once, so each step counts twice against another's.
        return -gradients * weights, np.abs(hessians) * weights * (2 if link == "softmax" else 1)

    if link in (None, "identity"):  # among these are the kinked losses, which have no curvature
        return Derivatives(of_squared_error, np.inf)
    return Derivatives(of_own_loss, _MOST_STEP)


def _sample(plan: FitPlan, rows: NumberedRows, targets: Targets) -> Sample:
    """Its signal is what the first round would fit. So links, offsets and censoring are heeded."""
    objective = plan.objective
    weights = np.ones(len(targets.values)) if targets.weights is None else targets.weights
    if is_built_in(objective) and objective.task_kind != TaskKind.RANKING:
        gradients, hessians = objective.checked_derivatives(targets.margins(plan.base_margin), targets)
        signal = -gradients * weights
        if targets.has_offsets and hessians.any():  # an exposure says how much a row tells
            weights = weights * np.abs(hessians).mean(axis=0)
    elif objective.task_kind == TaskKind.MULTICLASS_CLASSIFICATION and targets.values.shape[1] == 1:
        signal = (np.arange(objective.n_outputs)[:, None] == targets.values.T) * weights
    else:  # a user's gradients, or those of queries, may need all the rows
        signal = targets.values.T * weights
    return Sample(
        plan.schema,
        rows.matrix,
        rows.row_numbers,
        np.ascontiguousarray(signal, np.float64),
        np.maximum(weights / (weights.mean() or 1), _LEAST_WEIGHT),
        is_complete=len(weights) == plan.shape.n_rows,
        units=plan.validation.units_of(rows.row_numbers),
        owners=plan.validation.owners_of(rows.row_numbers),
    )
