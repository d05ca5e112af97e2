"""Harrell's concordance, for targets of two columns: a time, and 1 for an event or 0 if it is censored."""

from __future__ import annotations

import numpy as np

from boostgate.metrics.builtin import BuiltinMetric
from boostgate.metrics.truth import Truth, frozen
from boostgate.predictions import PredictionKind
from boostgate.runtime.jit import bare_kernel, inline


@inline
def _weight_below(tree: np.ndarray, rank: int) -> float:
    total = 0.0
    while rank > 0:
        total += tree[rank]
        rank &= rank - 1
    return total


@bare_kernel
def _concordance(
    ranks: np.ndarray, times: np.ndarray, events: np.ndarray, weights: np.ndarray, tree: np.ndarray
) -> float:
    """Rows come latest first, and the censored before the events of their time.

    `tree` is all 0, and one longer than there are ranks: a Fenwick tree of the rows that outlast the present.
    """
    agreeing = pairs = outlasting = 0.0
    added = 0
    for row in range(len(ranks)):
        if not events[row]:
            continue
        while times[added] > times[row] or not events[added]:  # it stops at `row` at the latest
            place = ranks[added] + 1
            while place < len(tree):
                tree[place] += weights[added]
                place += place & -place
            outlasting += weights[added]
            added += 1
        agreeing += weights[row] * (_weight_below(tree, ranks[row]) + _weight_below(tree, ranks[row] + 1)) / 2
        pairs += weights[row] * outlasting
    return agreeing / pairs if pairs > 0 else np.nan


class Concordance(BuiltinMetric):
    """Of the pairs in which one row is known to fail first, the share predicted so. A tie counts half.

    A rank score is a risk, so higher means sooner. A value is a time.
    """

    name = "concordance"
    higher_is_better = True
    expected_prediction_kind = PredictionKind.RANK_SCORE
    _other_kinds = (PredictionKind.VALUE,)
    _undefined_when = "no row outlasts an event, or a prediction is NaN"

    def _check_shape(self, kind: PredictionKind, n_outputs: int, n_targets: int | None) -> None:
        if n_outputs != 1 or n_targets not in (None, 2):
            self._refuse_shape(n_outputs, n_targets, "It needs one output, and the columns time and event.")

    def _check_targets(self, truth: Truth) -> None:
        valid = np.isin(truth.columns, (0, 1))
        valid[0] = True
        truth.require(valid, self.name, "a time, and then 1 for an event or 0")

    def _value(self, kind: PredictionKind, output: np.ndarray, truth: Truth, n_threads: int) -> float:
        if truth.layout is None:
            (times, events), weights = truth.columns, truth.row_weights()
            order = np.lexsort((events, -times))
            truth.layout = order, *(frozen(each[order]) for each in (times, events, weights / weights.max()))
        order, *columns = truth.layout
        risks = output[order, 0] * (-1 if kind is PredictionKind.VALUE else 1)
        distinct, ranks = np.unique(risks, return_inverse=True)
        return (
            np.nan if np.isnan(distinct[-1]) else _concordance(ranks, *columns, np.zeros(len(distinct) + 1))
        )
