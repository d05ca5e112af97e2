"""From the learner's ensemble to the model that the user gets. All that is done after boosting is here."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from boostgate.data.matrix import Matrix
from boostgate.data.splits import drawn
from boostgate.evaluation.results import History
from boostgate.learning import Ensemble
from boostgate.model.core import ModelCore
from boostgate.model.intervals import Calibration
from boostgate.model.model import Model
from boostgate.model.survival import BaselineHazard
from boostgate.objectives.base import Objective
from boostgate.objectives.survival import Cox
from boostgate.objectives.targets import Targets
from boostgate.runtime.hashing import make_key
from boostgate.training import calibration
from boostgate.training.plan import FitPlan
from boostgate.training.rows import Blocks, FitRows, NumberedRows

MOST_HELD_OUT_ROWS = 1 << 17  # about so many settle any quantile to a few tenths of a percent
HELD_OUT_KEY = make_key("held out")  # one key, so that a smaller sample lies within a larger one
_SAMPLE_KEY = make_key("calibration")
_EVAL_STRETCHES = 16
_COMPARED_ROWS = 1000  # they settle a ratio of errors to a few percent


@dataclass(frozen=True)
class HeldOut:
    """Rows with margins that owe nothing to their own targets, nor to the other rows of their units."""

    row_numbers: np.ndarray  # among the training rows of positive weight, or among the eval set's; rising
    margins: np.ndarray  # (outputs, rows), with the base margin and the offsets
    targets: Targets
    matrix: Matrix | None = None  # the features, where the intervals' spread reads them
    bag_margins: np.ndarray | None = None  # (bags, outputs, rows), of which `margins` is the mean

    @classmethod
    def joined(cls, parts: Sequence[HeldOut]) -> HeldOut:
        numbers = np.concatenate([part.row_numbers for part in parts])
        order = np.argsort(numbers)
        margins = np.ascontiguousarray(np.hstack([part.margins for part in parts])[:, order])
        targets = Targets.joined([part.targets for part in parts]).take(order)
        by_bag = [part.bag_margins for part in parts if part.bag_margins is not None]
        return cls(
            numbers[order], margins, targets, None, np.concatenate(by_bag, 2)[..., order] if by_bag else None
        )

    def sample(self, n_rows: int) -> HeldOut:
        """At most about so many rows, which their numbers alone decide."""
        rows = np.flatnonzero(drawn(self.row_numbers, n_rows / max(1, len(self.row_numbers)), _SAMPLE_KEY))
        matrix = None if self.matrix is None else self.matrix.take(rows)
        return HeldOut(self.row_numbers[rows], self.margins[:, rows], self.targets.take(rows), matrix)

    def with_features(self, sample: NumberedRows) -> HeldOut:
        """Those of the rows that are in a sample of the training rows."""
        numbers, ours, theirs = np.intersect1d(
            self.row_numbers, sample.row_numbers, True, return_indices=True
        )
        return HeldOut(numbers, self.margins[:, ours], self.targets.take(ours), sample.matrix.take(theirs))


@dataclass(frozen=True)
class Findings:
    """What validation has found, beside the number of rounds."""

    temperature: float = 1.0  # the factor of the new trees
    held_out: HeldOut | None = None  # by internal validation, at its best round
    eval_sample: NumberedRows | None = None  # or else rows of the eval set that chooses the round
    history: History | None = None
    bag_factors: np.ndarray | None = None  # each bag's weight over an equal one


def finish(plan: FitPlan, ensemble: Ensemble, findings: Findings, shift: float, rows: FitRows) -> Model:
    """`shift` makes the predictions of the training rows add up to their targets."""
    first_round = 0 if plan.start is None else plan.start.n_rounds
    factor = findings.temperature * (1.0 if findings.bag_factors is None else findings.bag_factors)
    if ensemble.n_rounds > first_round and (np.any(factor != 1) or shift):
        ensemble = ensemble.rescaled(first_round, factor, shift)
    if plan.monotone_categories:  # the learner took their codes for numbers
        ensemble = ensemble.with_category_splits(plan.monotone_categories)
    fitted = ModelCore(
        ensemble=ensemble,
        derived=() if plan.features is None else plan.features.derivation.parts,
        terms=plan.terms,
        objective=plan.objective,
        base_margin=plan.base_margin,
        schema=plan.schema,
        classes=plan.task.classes,
        booster=plan.booster,
        seed=plan.seed,
        columns=plan.columns,
        has_offset=plan.has_offset,
        history=findings.history,
    )
    core = fitted.trimmed()  # it may lack categories, so only `fitted` can read the rows of this fit
    if isinstance(plan.objective, Cox):
        core = core.replace(
            baseline_hazard=rows.study(functools.partial(_baseline_hazard, fitted, rows.n_threads))
        )
    held_out = held_out_rows(fitted, findings, rows.n_threads)
    if held_out is None:
        return Model(core)
    if plan.objective.wants_calibration():
        shifts = _quantile_shifts(plan.objective, held_out)
        core = core.replace(base_margin=core.base_margin + shifts)
        held_out = dataclasses.replace(held_out, margins=held_out.margins + shifts[:, None])
    held_out = held_out.sample(calibration.MOST_ROWS)
    halves = _halves(plan, held_out, is_eval_set=findings.eval_sample is not None)
    found = calibration.calibrate(core, held_out.margins, held_out.targets.values, held_out.matrix, halves)
    # Under time, the future's greater distance from the training rows cancels what more rows gain.
    if found is not None and findings.eval_sample is None and plan.validation.folds_by_time is None:
        found = _for_all_rows(found, fitted.replace(base_margin=core.base_margin), held_out, rows.n_threads)
    return Model(core.replace(calibration=found))


def _for_all_rows(found: Calibration, core: ModelCore, held_out: HeldOut, n_threads: int) -> Calibration:
    """The errors were those of a quick fit on four fifths of the rows, and this model has had them all."""
    few = held_out.sample(_COMPARED_ROWS)
    if few.matrix is None or not found.errors:
        return found
    seen = core.margins(few.matrix, few.targets.offsets, n_threads)
    return calibration.narrowed(found, core.objective, few.targets.values, seen, few.margins)


def held_out_rows(core: ModelCore, findings: Findings, n_threads: int) -> HeldOut | None:
    """Those of internal validation, or the eval set as this model predicts it. None if there were none."""
    rows = findings.eval_sample
    if rows is None:
        return findings.held_out
    margins = core.margins(rows.matrix, rows.targets.offsets, n_threads)
    return HeldOut(rows.row_numbers, margins, rows.targets, rows.matrix)


def _halves(plan: FitPlan, held_out: HeldOut, is_eval_set: bool) -> np.ndarray:
    """An eval set has no units, but rows that belong together usually stand together."""
    numbers = held_out.row_numbers
    if is_eval_set:
        return np.arange(len(numbers)) * _EVAL_STRETCHES // max(1, len(numbers)) % 2 == 0
    return drawn(plan.validation.units_of(numbers), 0.5, make_key("halves"))


def _quantile_shifts(objective: Objective, held_out: HeldOut) -> np.ndarray:
    """What moves each output so that the right share of the held-out rows lies below it."""
    predicted, targets = objective.predictions_of_margins(held_out.margins.copy()).output, held_out.targets
    return objective.compute_base_score(targets.values, targets.weights, predicted)


def _baseline_hazard(core: ModelCore, n_threads: int, blocks: Blocks) -> BaselineHazard:
    def columns(rows: NumberedRows) -> dict[str, np.ndarray]:
        targets, margins = rows.targets, core.margins(rows.matrix, rows.targets.offsets, n_threads)[0]
        weights = np.ones(len(margins)) if targets.weights is None else targets.weights
        return {"margins": margins, "targets": targets.values, "weights": weights}

    return BaselineHazard.of(**blocks.vectors(columns))
