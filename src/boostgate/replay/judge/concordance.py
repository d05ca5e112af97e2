"""Each row's part in Harrell's concordance, from which its interval follows."""

from __future__ import annotations

import numpy as np

from boostgate.metrics.truth import Truth
from boostgate.predictions import PredictionKind


def pairs_of_rows(kind: PredictionKind, output: np.ndarray, truth: Truth) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the weight of the others that it is rightly ordered with, and of all comparable ones."""
    (times, events), weights = truth.columns, truth.row_weights()
    # A row that is censored at the time of an event outlasts it.
    ends = 2 * np.unique(times, return_inverse=True)[1] + (events == 0)
    risks = output[:, 0] * (-1 if kind is PredictionKind.VALUE else 1)

    def as_earlier(ends: np.ndarray, risks: np.ndarray, weights: np.ndarray) -> np.ndarray:
        later = _later_and_lower(ends, -ends, weights)
        lead = _later_and_lower(ends, risks, weights) - _later_and_lower(ends, -risks, weights)
        return np.array([(later + lead) / 2, later])

    agreeing, pairs = events * as_earlier(ends, risks, weights) + as_earlier(-ends, -risks, weights * events)
    return np.where(np.isfinite(risks), agreeing, np.nan), pairs


def _later_and_lower(ends: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, the weight of those with a later end and a lower value. By a radix sort."""
    ranks = np.unique(values, return_inverse=True)[1]
    order, totals = np.lexsort((-ranks, -ends)), np.zeros(len(ranks))
    for bit in reversed(range(int(ranks.max(initial=0)).bit_length())):
        # Rows whose ranks share the higher bits stand together, latest first.
        prefixes, is_high = np.divmod(ranks[order] >> bit, 2)
        starts = np.maximum.accumulate(np.arange(len(order)) * (np.diff(prefixes, prepend=-1) != 0))
        low = np.append(0, np.cumsum(weights[order] * (1 - is_high)))
        totals[order] += is_high * (low[:-1] - low[starts])
        order = np.concatenate([order[is_high == 0], order[is_high == 1]])
    return totals
