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
def _count_later(
    ranks: np.ndarray, ends: np.ndarray, weights: np.ndarray, tree: np.ndarray, counts: np.ndarray
) -> None:
    """Rows come latest first. `counts` gets the weight of the later rows: those of a lower rank, and all.

    `tree` is all 0, and one longer than there are ranks: a Fenwick tree of the rows that outlast the present.
    """
    outlasting = 0.0
    added = 0
    for row in range(len(ranks)):
        while ends[added] > ends[row]:  # it stops at `row` at the latest
            place = ranks[added] + 1
            while place < len(tree):
                tree[place] += weights[added]
                place += place & -place
            outlasting += weights[added]
            added += 1
        counts[0, row] = (_weight_below(tree, ranks[row]) + _weight_below(tree, ranks[row] + 1)) / 2
        counts[1, row] = outlasting


def _later_rows(ranks: np.ndarray, ends: np.ndarray, weights: np.ndarray) -> np.ndarray:
    counts = np.empty((2, len(ranks)))
    ranks = np.ascontiguousarray(ranks, np.int64)
    _count_later(ranks, frozen(ends), frozen(weights), np.zeros(ranks.max() + 2), counts)
    return counts


def _latest_first(kind: PredictionKind, output: np.ndarray, truth: Truth) -> tuple[np.ndarray, ...]:
    """The order of the rows, and in it their ranks of risk, ends, events and weights."""
    if truth.layout is None:
        (times, events), weights = truth.columns, truth.row_weights()
        # A row that is censored at the time of an event outlasts it.
        ends = 2 * np.unique(times, return_inverse=True)[1] + (events == 0)
        order = np.argsort(-ends, kind="stable")
        truth.layout = order, ends[order], events[order], (weights / weights.max())[order]
    order, *columns = truth.layout
    risks = output[order, 0] * (-1 if kind is PredictionKind.VALUE else 1)
    return order, np.unique(risks, return_inverse=True)[1], *columns


def pairs_of_rows(kind: PredictionKind, output: np.ndarray, truth: Truth) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the weight of the others that it is rightly ordered with, and of all comparable ones.

    That is its part in the concordance, from which an interval follows. The largest weight counts as 1.
    """
    order, ranks, ends, events, weights = _latest_first(kind, output, truth)
    as_earlier = events * _later_rows(ranks, ends, weights)
    # With time and risk both reversed, the same count finds the events that a row outlasts.
    as_later = _later_rows((ranks.max() - ranks)[::-1], -ends[::-1], (weights * events)[::-1])[:, ::-1]
    counts = np.empty_like(as_earlier)
    counts[:, order] = as_earlier + as_later
    return np.where(np.isfinite(output[:, 0]), counts[0], np.nan), counts[1]


class Concordance(BuiltinMetric):
    """Of the pairs in which one row is known to fail first, the share predicted so. A tie counts half.

    A rank score is a risk, so higher means sooner. A value is a time.
    """

    name = "concordance"
    higher_is_better = True
    expected_prediction_kind = PredictionKind.RANK_SCORE
    _other_kinds = (PredictionKind.VALUE,)
    undefined_when = "no row outlasts an event, or a prediction is NaN"

    def _check_shape(self, kind: PredictionKind, n_outputs: int, n_targets: int | None) -> None:
        if n_outputs != 1 or n_targets not in (None, 2):
            self._refuse_shape(n_outputs, n_targets, "It needs one output, and the columns time and event.")

    def check_targets(self, truth: Truth) -> None:
        valid = np.isin(truth.columns, (0, 1))
        valid[0] = True
        truth.require(valid, self.name, "a time, and then 1 for an event or 0")

    def _value(self, kind: PredictionKind, output: np.ndarray, truth: Truth, n_threads: int) -> float:
        _, ranks, ends, events, weights = _latest_first(kind, output, truth)
        agreeing, pairs = (_later_rows(ranks, ends, weights) * (weights * events)).sum(axis=1)
        return float(agreeing / pairs) if pairs > 0 and not np.isnan(output).any() else np.nan
