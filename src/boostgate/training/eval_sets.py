"""The eval sets of a fit: which of them may choose the round, and by what score."""

from __future__ import annotations

import dataclasses
import functools

import numpy as np

from boostgate import metrics
from boostgate.data.copies import fingerprints
from boostgate.evaluation.sets import PreparedSet, WatchedSet
from boostgate.training.absurd import is_absurd
from boostgate.training.criterion import Criterion
from boostgate.training.finish import MOST_HELD_OUT_ROWS
from boostgate.training.plan import FitPlan
from boostgate.training.rows import Blocks, FitRows, NumberedRows

_MOST_VALUES = 1 << 23  # of the sample of an eval set that the finishing step may predict
_N_PROBES = 32  # new rows would hardly all be found among the training rows


def prepare_eval_sets(plan: FitPlan, rows: FitRows) -> tuple[list[PreparedSet], NumberedRows | None]:
    """The sets as the evaluator gets them, and a sample of the first one that may choose the round."""
    sets, first_sample = [], None
    size = min(MOST_HELD_OUT_ROWS, _MOST_VALUES / len(plan.schema))
    for number, given in enumerate(rows.eval_sets, 1):
        criterion = None
        if not isinstance(given, WatchedSet) and not rows.is_training_data(given):
            look = functools.partial(_look_at, size, plan.criterion.limits)
            sample, n_rows, has_absurd = rows.study(look, number)
            if not rows.study(functools.partial(_are_training_rows, _probes(sample), n_rows)):
                first_sample = first_sample or _without_absurd_rows(sample, plan.criterion)
                is_weighted = getattr(given.dataset, "class_factors", None) is not None
                criterion = dataclasses.replace(
                    plan.criterion,
                    class_factors=None if is_weighted else plan.criterion.class_factors,
                    limits=plan.criterion.limits if has_absurd else None,
                )
        prepared = PreparedSet(
            given.dataset,
            given.name,
            metric=metrics.get(plan.objective.default_metric),
            bind=functools.partial(rows.scorer, number),
            choosing_metric=None if criterion is None else criterion.adjusted,
        )
        sets.append(prepared)
    return sets, first_sample


def _look_at(size: float, limits: np.ndarray | None, blocks: Blocks) -> tuple[NumberedRows, int, bool]:
    """A sample, the size, and whether a few targets are absurd. If most are, the set is just different."""
    sample = blocks.sample(size, "held out")
    if limits is None:
        return sample, blocks.n_rows, False
    if len(sample.row_numbers) == blocks.n_rows:
        n_absurd = int(is_absurd(sample.targets.values, limits).sum())
    else:
        n_absurd = sum(blocks.map(lambda rows: int(is_absurd(rows.targets.values, limits).sum())))
    return sample, blocks.n_rows, 0 < n_absurd < blocks.n_rows / 2


def _without_absurd_rows(sample: NumberedRows, criterion: Criterion) -> NumberedRows:
    if criterion.limits is None:
        return sample
    absurd = is_absurd(sample.targets.values, criterion.limits)
    return sample.where(~absurd) if absurd.mean() < 0.5 else sample


def _probes(sample: NumberedRows) -> NumberedRows:
    return sample.take(np.unique(np.linspace(0, len(sample.row_numbers) - 1, _N_PROBES).astype(np.int64)))


def _are_training_rows(probes: NumberedRows, n_rows: int, training: Blocks) -> bool:
    """Whether an eval set of so many rows consists of training rows, and not by coincidence.

    Some of its rows are looked up. They must all be found: in the same places, or else mostly just once. In
    a table of a few coarse columns new rows equal training rows too, but many at a time.
    """
    if n_rows < min(_N_PROBES, training.n_rows):
        return False
    wanted = fingerprints(probes.matrix, probes.targets.values)
    is_in_place, n_equal = np.zeros(len(wanted), bool), np.zeros(len(wanted), np.int64)
    for found in training.map(functools.partial(_rows_with, wanted)):
        n_equal += [len(numbers) for numbers in found]
        is_in_place |= [own in numbers for own, numbers in zip(probes.row_numbers, found, strict=True)]
    return bool(
        n_equal.all() and (np.median(n_equal) == 1 or (is_in_place.all() and n_rows == training.n_rows))
    )


def _rows_with(wanted: np.ndarray, rows: NumberedRows) -> list[np.ndarray]:
    """For each of some fingerprints, the numbers of the rows that have it."""
    prints, candidates = fingerprints(rows.matrix, rows.targets.values), np.arange(len(rows.row_numbers))
    for slot in range(wanted.shape[1]):
        candidates = candidates[np.isin(prints[candidates, slot], wanted[:, slot], kind="table")]
    whole = np.dtype((np.void, wanted[0].nbytes))
    keys = prints[candidates].view(whole).ravel()
    return [rows.row_numbers[candidates[keys == key]] for key in wanted.view(whole).ravel()]
