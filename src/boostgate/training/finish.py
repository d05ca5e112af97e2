"""From the learner's ensemble to the model that the user gets. All that is done after boosting is here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from boostgate.learning import Ensemble
from boostgate.model.core import ModelCore
from boostgate.model.model import Model
from boostgate.objectives.targets import Targets
from boostgate.training.plan import FitPlan
from boostgate.training.rows import NumberedRows

MOST_HELD_OUT_ROWS = 1 << 17  # about so many settle any quantile to a few tenths of a percent


@dataclass(frozen=True)
class HeldOut:
    """Rows with margins that owe nothing to their own targets, nor to the other rows of their units."""

    row_numbers: np.ndarray  # among the training rows of positive weight, or among the eval set's; rising
    margins: np.ndarray  # (outputs, rows), with the base margin and the offsets
    targets: Targets

    @classmethod
    def joined(cls, parts: Sequence[HeldOut]) -> HeldOut:
        numbers = np.concatenate([part.row_numbers for part in parts])
        order = np.argsort(numbers)
        margins = np.ascontiguousarray(np.hstack([part.margins for part in parts])[:, order])
        return cls(numbers[order], margins, Targets.joined([part.targets for part in parts]).take(order))


@dataclass(frozen=True)
class Findings:
    """What validation has found, beside the number of rounds."""

    temperature: float = 1.0  # the factor of the new trees
    held_out: HeldOut | None = None  # by internal validation, at its best round
    eval_sample: NumberedRows | None = None  # or else rows of the eval set that chooses the round


def finish(plan: FitPlan, ensemble: Ensemble, findings: Findings, shift: float, n_threads: int) -> Model:
    """`shift` makes the predictions of the training rows add up to their targets."""
    first_round = 0 if plan.start is None else plan.start.n_rounds
    if ensemble.n_rounds > first_round and (findings.temperature != 1 or shift):
        ensemble = ensemble.rescaled(first_round, findings.temperature, shift)
    if plan.monotone_categories:  # the learner took their codes for numbers
        ensemble = ensemble.with_category_splits(plan.monotone_categories)
    core = ModelCore(
        ensemble=ensemble,
        derived=() if plan.features is None else plan.features.derivation.parts,
        objective=plan.objective,
        base_margin=plan.base_margin,
        schema=plan.schema,
        classes=plan.task.classes,
        booster=plan.booster,
        seed=plan.seed,
        columns=plan.columns,
        has_offset=plan.has_offset,
    ).trimmed()
    if plan.objective.wants_calibration():
        core = _with_shifted_quantiles(core, held_out_rows(core, findings, n_threads))
    return Model(core)


def held_out_rows(core: ModelCore, findings: Findings, n_threads: int) -> HeldOut | None:
    """Those of internal validation, or the eval set as this model predicts it. None if there were none."""
    rows = findings.eval_sample
    if rows is None:
        return findings.held_out
    return HeldOut(rows.row_numbers, core.margins(rows.matrix, rows.targets.offsets, n_threads), rows.targets)


def _with_shifted_quantiles(core: ModelCore, held_out: HeldOut | None) -> ModelCore:
    """Each output moved, so that the right share of the held-out rows lies below it."""
    if held_out is None:
        return core
    targets = held_out.targets
    shift = core.objective.compute_base_score(targets.values, targets.weights, held_out.margins.T)
    return core.replace(base_margin=core.base_margin + shift)
