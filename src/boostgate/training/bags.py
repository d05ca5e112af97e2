"""Several models boosted side by side on the same bins, each without some of the rows.

To the tree learner they are only more outputs. A *bag* is one of the models whose mean is returned. A *trial*
is such a mean that never sees one fold, on which it is scored. Who leaves out which rows follows from a hash
of the row's number in the whole data, or of its group's, so it doesn't matter where the rows are held.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from boostgate.metrics.base import Metric
from boostgate.objectives.base import GradientWriter, Objective
from boostgate.objectives.targets import Targets
from boostgate.runtime.hashing import make_key
from boostgate.runtime.jit import read_only
from boostgate.runtime.sums import exact_sum
from boostgate.tree.grow.fixed_point import LEFT_OUT

TRIAL_FOLDS = 5
# Bags differ mostly by their random splits. Leaving out more rows costs more than the variety gains.
_BAG_FOLDS = 20


@dataclass(frozen=True, eq=False)
class Bagging:
    n_bags: int = 1
    n_trials: int = 0
    n_units: int = 0  # the rows, or the groups if there are any
    seed: int = 0
    limits: np.ndarray | None = None  # (2, target columns): what the targets are clipped to
    max_weight: float = math.inf  # of a row in a trial's score

    @property
    def n_copies(self) -> int:
        return self.n_bags * max(self.n_trials, 1)

    @property
    def n_sampled_copies(self) -> int:
        """0 for a plain fit, whose one copy has all the rows."""
        return self.n_copies if self.n_bags > 1 or self.n_trials else 0

    def held_out(self, units: np.ndarray) -> list[np.ndarray]:
        """The rows that each trial is scored on."""
        folds = deal(units, min(TRIAL_FOLDS, self.n_units), make_key(self.seed, "trials"))
        return [np.flatnonzero(folds == trial) for trial in range(self.n_trials)]

    def left_out(self, units: np.ndarray) -> list[np.ndarray]:
        """The rows that each copy does without: trial after trial, and within one, bag after bag."""
        bags = [np.zeros(0, np.int64)] * self.n_bags
        if self.n_bags > 1 and self.n_units >= _BAG_FOLDS:
            for bag in range(self.n_bags):
                folds = deal(units, _BAG_FOLDS, make_key(self.seed, "bags", bag // _BAG_FOLDS))
                bags[bag] = np.flatnonzero(folds == bag % _BAG_FOLDS)
        if not self.n_trials:
            return bags
        return [np.concatenate((held, bag)) for held in self.held_out(units) for bag in bags]


def deal(units: np.ndarray, n_folds: int, key: int) -> np.ndarray:
    """Each unit's fold. Every run of `n_folds` units gives one to each fold, starting at a random one."""
    mixed = (units // n_folds).astype(np.uint64) + np.uint64(key)
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        mixed *= np.uint64(factor)
        mixed ^= mixed >> np.uint64(32)
    return (units + (mixed >> np.uint64(33)).astype(np.int64)) % n_folds


@dataclass(frozen=True, eq=False)
class StartingRows:
    """The rows that one process holds, as they are before the first new round."""

    objective: Objective
    hessian_unit: float
    targets: Targets
    margins: Sequence[np.ndarray]  # of the training rows, then of each eval set
    units: np.ndarray | None  # None: the rows are all here, and each is its own unit
    watches_training_rows: bool = False  # as a last set of margins, after those of the eval sets


class BaggedRows:
    """The margins and gradients of those rows under a bagging. Results that are lists join across shards."""

    def __init__(self, start: StartingRows, bagging: Bagging) -> None:
        self._start, self._objective, self._bagging = start, start.objective, bagging
        self._targets = start.targets
        if bagging.limits is not None:
            self._targets = dataclasses.replace(
                start.targets, values=start.targets.values.clip(*bagging.limits)
            )
        n_outputs = self._objective.n_outputs
        self._copies = [slice(at * n_outputs, (at + 1) * n_outputs) for at in range(bagging.n_copies)]
        # A plain fit is never started anew, so it may use up the starting margins.
        self.margins, self._left_out = list(start.margins), list[np.ndarray]()
        if bagging.n_sampled_copies:
            self.margins = [np.tile(own, (bagging.n_copies, 1)) for own in start.margins]
            self._left_out = bagging.left_out(self._units)

    def write_gradients(
        self, margins: np.ndarray, out: np.ndarray, n_threads: int, *sums: np.ndarray
    ) -> None:
        """A `GradientWriter` for all the copies."""
        if not margins.size:
            return
        for copy in self._copies:
            self._write(margins[copy], out[copy], n_threads, *(each[copy] for each in sums))
        for copy, rows in zip(self._copies, self._left_out, strict=False):
            out.view(np.int64)[copy, rows] = LEFT_OUT

    def round_sums(self) -> np.ndarray | None:
        return self._objective.round_sums(self.margins[0], self._columns)

    def mean_margins(self, number: int, shift: float = 0.0) -> np.ndarray:
        """A new array with the margins of the bags' mean, for the training rows (0) or an eval set."""
        margins = self.margins[number]
        if len(self._copies) > 1:
            margins = sum(margins[copy] for copy in self._copies) / len(self._copies)  # type: ignore[assignment]
        return margins + shift

    def count_units(self) -> list[int]:
        return [int(self._units.max(initial=-1)) + 1]

    def squared_weights(self) -> list[Fraction]:
        weights = self._targets.weights
        return [Fraction(len(self._targets.values)) if weights is None else exact_sum(weights * weights)]

    def extreme_targets(self, count: int) -> list[np.ndarray]:
        """So many of the least and of the greatest in each column."""
        values = self._targets.values
        if len(values) <= 2 * count:
            return [values]
        values = np.partition(values, (count - 1, -count), axis=0)
        return [np.concatenate((values[:count], values[-count:]))]

    def trial_parts(self, metric: Metric, scales: Sequence[float]) -> list[list[Any]]:
        """The metric's part on the held-out rows, with the new trees multiplied by each scale."""
        held_out, start, truth = self._trial_rows
        if not start.size:
            return []
        trials = self.margins[0].reshape(len(held_out), self._bagging.n_bags, len(start), -1)
        added = np.hstack([own[..., rows].mean(axis=0) for own, rows in zip(trials, held_out, strict=True)])
        added -= start
        transform = self._objective.predictions_of_margins
        return [
            [
                metric.shard_part(transform(np.ascontiguousarray(start + each * added)), *truth)
                for each in scales
            ]
        ]

    def totals(self) -> list[tuple[Fraction, Fraction]]:
        """The weighted sums of the training rows' targets and of their predictions."""
        margins = self.mean_margins(-1 if self._start.watches_training_rows else 0)
        predicted = self._objective.predictions_of_margins(margins).values
        weights = self._targets.weights
        return [(self._observed, exact_sum(predicted if weights is None else predicted * weights))]

    @functools.cached_property
    def _observed(self) -> Fraction:
        return self._targets.totals(lambda targets: targets.values)[1]

    @functools.cached_property
    def _write(self) -> GradientWriter:
        return self._objective.gradient_writer(self._targets, self._start.hessian_unit)

    @functools.cached_property
    def _columns(self) -> np.ndarray:
        return read_only(self._targets.values.T)

    @property
    def _units(self) -> np.ndarray:
        return np.arange(len(self._targets.values)) if self._start.units is None else self._start.units

    @functools.cached_property
    def _trial_rows(self) -> tuple[list[np.ndarray], np.ndarray, list[Any]]:
        """Each trial's held-out rows; and for all of those, the starting margins and what a metric needs."""
        held_out, targets = self._bagging.held_out(self._units), self._targets
        rows, values = np.concatenate(held_out), targets.values
        weights = None if targets.weights is None else np.minimum(targets.weights, self._bagging.max_weight)
        columns = values[:, 0] if values.shape[1] == 1 else values, weights, targets.groups
        return held_out, self._start.margins[0][:, rows], [None if c is None else c[rows] for c in columns]
