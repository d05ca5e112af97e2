"""Several models boosted side by side on the same bins, each without some of the rows.

To the tree learner these *copies* are only more outputs. A *bag* is one of the models whose mean is returned.
In internal validation, each fold has bags of its own, which never see that fold and are scored on it. The
validation plan says who leaves out which rows, so it doesn't matter where the rows are held.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from copy import copy as shallow_copy
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from boostgate.data.splits import drawn
from boostgate.metrics.base import Metric
from boostgate.objectives.base import GradientWriter
from boostgate.objectives.targets import Targets
from boostgate.predictions import Predictions
from boostgate.runtime.jit import read_only
from boostgate.runtime.sums import exact_sum
from boostgate.training.finish import HELD_OUT_KEY, MOST_HELD_OUT_ROWS, HeldOut
from boostgate.training.plan import FitPlan
from boostgate.training.validation import Fold
from boostgate.tree.grow.fixed_point import LEFT_OUT


@dataclass(frozen=True, eq=False)
class Bagging:
    n_bags: int = 1
    n_folds: int = 0  # of internal validation that are used; 0 in the final fit
    limits: np.ndarray | None = None  # (2, target columns): what the targets are clipped to
    max_weight: float = math.inf  # of a held-out row in the score
    factors: np.ndarray | None = None  # each bag's weight in their mean, over an equal one

    @property
    def n_copies(self) -> int:
        return self.n_bags * max(self.n_folds, 1)

    @property
    def n_sampled_copies(self) -> int:
        """0 for a plain fit, whose one copy has all the rows."""
        return self.n_copies if self.n_bags > 1 or self.n_folds else 0


@dataclass(frozen=True, eq=False)
class StartingRows:
    """The rows that one process holds, as they are before the first new round."""

    plan: FitPlan
    targets: Targets
    # Of the training rows, then of each eval set, then of the training rows again if the plan watches them.
    margins: Sequence[np.ndarray]
    row_numbers: np.ndarray | None = None  # None: the rows are all here


class BaggedRows:
    """The margins and gradients of those rows under a bagging. Results that are lists join across shards."""

    def __init__(self, start: StartingRows, bagging: Bagging) -> None:
        self._start, self._objective, self._bagging = start, start.plan.objective, bagging
        self._targets = start.targets
        if bagging.limits is not None:
            clipped = start.targets.values.clip(*bagging.limits)
            self._targets = dataclasses.replace(start.targets, values=clipped)
        n_outputs = self._objective.n_outputs
        self._copies = [slice(at * n_outputs, (at + 1) * n_outputs) for at in range(bagging.n_copies)]
        # A plain fit is never started anew, so it may use up the starting margins.
        self.margins, self._left_out = list(start.margins), list[np.ndarray]()
        if bagging.n_sampled_copies:
            self.margins, self._left_out = self._first_margins(), self._rows_left_out()

    def restarted(self, bagging: Bagging) -> BaggedRows:
        """The same rows at their start. Under the same bagging, the two share all but their margins."""
        if bagging is not self._bagging or not bagging.n_sampled_copies:
            return BaggedRows(self._start, bagging)
        other = shallow_copy(self)
        other.margins = self._first_margins()
        return other

    def write_gradients(
        self, margins: np.ndarray, out: np.ndarray, n_threads: int, *sums: np.ndarray
    ) -> None:
        """A `GradientWriter` for all the copies."""
        if not margins.size:
            return
        for copy in self._copies:
            self._write(margins[copy], out[copy], n_threads, *(each[copy] for each in sums))
        for copy, rows in zip(self._copies, self._left_out, strict=False):
            for gradients in out.view(np.int64)[copy, :, 0]:  # far quicker than both indices at once
                gradients[rows] = LEFT_OUT

    def round_sums(self) -> np.ndarray | None:
        return self._objective.round_sums(self.margins[0], self._columns)

    def predictions(self, of_set: int, shift: float = 0.0) -> Predictions:
        """Those of the bags' mean margin, for the training rows (0) or an eval set."""
        margins = self.margins[of_set]
        if len(self._copies) > 1:
            factors = np.ones(len(self._copies)) if self._bagging.factors is None else self._bagging.factors
            weighted = (factor * margins[copy] for factor, copy in zip(factors, self._copies, strict=True))
            margins = sum(weighted) / len(self._copies)  # type: ignore[assignment]
        return self._objective.predictions_of_margins(margins + shift)

    def totals(self) -> list[tuple[Fraction, Fraction]]:
        """The weighted sums of the training rows' targets and of their predictions."""
        predicted = self.predictions(-1 if self._start.plan.watches_training_rows else 0).values
        weights = self._targets.weights
        return [(self._observed, exact_sum(predicted if weights is None else predicted * weights))]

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

    def held_out_scores(self, metric: Metric, temperatures: Sequence[float]) -> list[list[Any]]:
        """The metric's part on the held-out rows, with the new trees multiplied by each factor."""
        rows, start, truth = self._held_out
        if not len(rows):
            return []
        added, transform = _mean(self._held_out_changes()), self._objective.predictions_of_margins
        margins = (np.ascontiguousarray(start + each * added) for each in temperatures)
        return [[metric.shard_part(transform(own), *truth) for own in margins]]

    def held_out_rows(self, temperature: float) -> list[HeldOut]:
        """The held-out rows with their present margins, or a sample if they are very many."""
        taken, numbers, targets = self._held_out_sample
        start, changes = self._held_out[1], self._held_out_changes()
        if len(taken) < start.shape[1]:
            start, changes = start.take(taken, axis=1), changes.take(taken, axis=2)
        by_bag = start + temperature * changes
        return [HeldOut(numbers, _mean(by_bag), targets, None, by_bag if len(by_bag) > 1 else None)]

    def _first_margins(self) -> list[np.ndarray]:
        return [np.tile(own, (self._bagging.n_copies, 1)) for own in self._start.margins]

    def _rows_left_out(self) -> list[np.ndarray]:
        """The rows that each copy does without: fold after fold, and within one, bag after bag."""
        bags = self._start.plan.validation.left_out_of_bags(self._row_numbers, self._bagging.n_bags)
        if not self._bagging.n_folds:
            return bags
        return [np.concatenate((fold.left_out, bag)) for fold in self._folds for bag in bags]

    def _held_out_changes(self) -> np.ndarray:
        """(bags, outputs, rows): what the new trees of each fold's bags add to that fold's rows."""
        _, start, _ = self._held_out
        by_fold = self.margins[0].reshape(len(self._folds), self._bagging.n_bags, len(start), -1)
        pairs = zip(by_fold, self._folds, strict=True)
        return np.concatenate([own.take(fold.scored, axis=2) for own, fold in pairs], axis=2) - start

    @functools.cached_property
    def _folds(self) -> list[Fold]:
        return self._start.plan.validation.internal_folds(self._row_numbers, self._bagging.n_folds)

    @functools.cached_property
    def _held_out(self) -> tuple[np.ndarray, np.ndarray, list[Any]]:
        """The scored rows of all folds, their starting margins, and what a metric needs of them."""
        rows, targets = np.concatenate([fold.scored for fold in self._folds]), self._targets
        values = targets.values
        weights = None if targets.weights is None else np.minimum(targets.weights, self._bagging.max_weight)
        columns = values[:, 0] if values.shape[1] == 1 else values, weights, targets.groups
        return (
            rows,
            self._start.margins[0].take(rows, axis=1),
            [None if c is None else c[rows] for c in columns],
        )

    @functools.cached_property
    def _held_out_sample(self) -> tuple[np.ndarray, np.ndarray, Targets]:
        """Its positions among the held-out rows, its row numbers, and its targets, unclipped."""
        rows = self._held_out[0]
        numbers = self._row_numbers[rows]
        plan = self._start.plan
        n_held_out = plan.shape.n_rows * plan.validation.scored_share * self._bagging.n_folds
        taken = np.flatnonzero(drawn(numbers, MOST_HELD_OUT_ROWS / n_held_out, HELD_OUT_KEY))
        return taken, numbers[taken], self._start.targets.take(rows[taken])

    @property
    def _row_numbers(self) -> np.ndarray:
        numbers = self._start.row_numbers
        return np.arange(len(self._targets.values)) if numbers is None else numbers

    @functools.cached_property
    def _observed(self) -> Fraction:
        return self._targets.totals(lambda targets: targets.values)[1]

    @functools.cached_property
    def _write(self) -> GradientWriter:
        return self._objective.gradient_writer(self._targets, self._start.plan.hessian_unit)

    @functools.cached_property
    def _columns(self) -> np.ndarray:
        return read_only(self._targets.values.T)


def _mean(by_bag: np.ndarray) -> np.ndarray:
    return by_bag[0] if len(by_bag) == 1 else by_bag.mean(axis=0)
