"""NDCG and MAP of the top k rows of each query, averaged over every order of tied scores."""

from __future__ import annotations

import math
import numbers
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from boostgate.errors import DataError, ParameterError
from boostgate.metrics.builtin import BuiltinMetric
from boostgate.metrics.truth import Truth, frozen
from boostgate.predictions import PredictionKind, Predictions
from boostgate.runtime.jit import bare_kernel, inner
from boostgate.runtime.threads import run_blocks

MAX_RELEVANCE = 1000  # 2 ** 1024 overflows
_QUERIES_A_TASK = 2048


class Queries(NamedTuple):
    """Rows arranged query by query."""

    order: np.ndarray | None  # None when they came that way
    bounds: np.ndarray
    weights: np.ndarray
    gains: np.ndarray
    ideal: np.ndarray  # the total of a perfect order; 0 when no row is relevant


@inner
def _top_ties(scores: np.ndarray, gains: np.ndarray, ties: np.ndarray) -> int:
    """Fill `ties` with (score, rows, total gain) of the highest distinct scores, best first. -1 on NaN."""
    n = 0
    for row in range(len(scores)):
        score = scores[row]
        if n == len(ties) and score < ties[n - 1, 0]:
            continue
        if score != score:
            return -1
        place = n
        while place > 0 and ties[place - 1, 0] <= score:
            place -= 1
        if place == n or ties[place, 0] != score:
            n = min(n + 1, len(ties))
            for i in range(n - 1, place, -1):
                ties[i, 0], ties[i, 1], ties[i, 2] = ties[i - 1, 0], ties[i - 1, 1], ties[i - 1, 2]
            ties[place, 0], ties[place, 1], ties[place, 2] = score, 0.0, 0.0
        ties[place, 1] += 1.0
        ties[place, 2] += gains[row]
    return n


@bare_kernel
def _query_totals(
    scores: np.ndarray,
    gains: np.ndarray,
    bounds: np.ndarray,
    discounts: np.ndarray,
    by_precision: bool,
    ties: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each query's discounted gain, or its sum of precisions. `ties` has a row for each discount."""
    for query in range(len(out)):
        start, stop = bounds[query], bounds[query + 1]
        n_ties = _top_ties(scores[start:stop], gains[start:stop], ties)
        total, rank, gain_above = 0.0, 0, 0.0
        for tie in range(n_ties):
            size, gain = ties[tie, 1], ties[tie, 2]
            for within in range(min(int(size), len(discounts) - rank)):
                term = gain / size * discounts[rank]
                if by_precision:  # the relevant rows expected so far, given that this one is relevant
                    term *= gain_above + 1.0 + within * (gain - 1.0) / max(size - 1.0, 1.0)
                total += term
                rank += 1
            gain_above += gain
        out[query] = total if n_ties >= 0 else np.nan


def _arrange(groups: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
    """An order that puts each query's rows together, and where the queries begin and end."""
    try:
        if (groups != groups).any() or (groups.dtype == object and any(g is None for g in groups)):
            raise TypeError
        order = None if (groups[1:] >= groups[:-1]).all() else np.argsort(groups, kind="stable")
    except TypeError:
        raise DataError("Query ids must be all numbers or all text, with none missing.") from None
    ids = groups if order is None else groups[order]
    return order, np.flatnonzero(np.concatenate([[True], ids[1:] != ids[:-1], [True]]))


class RankingMetric(BuiltinMetric):
    """A mean over queries. Each weighs the mean of its rows' weights, and scores 1 with no relevant row."""

    higher_is_better = True
    expected_prediction_kind = PredictionKind.RANK_SCORE
    _other_kinds = (PredictionKind.MARGIN, PredictionKind.VALUE, PredictionKind.PROBABILITY)
    needs_query_groups = True
    _keeps_rows = False
    undefined_when = "a prediction is NaN"
    _k: int
    _family: str
    _by_precision: bool

    def __init__(self, k: int = 10) -> None:
        if isinstance(k, bool) or not isinstance(k, numbers.Integral) or k < 1:
            raise ParameterError(
                f"k is {k!r}. Give the number of top rows to score, as in '{self._family}@10'."
            )
        self._k = int(k)
        self.name = f"{self._family}@{k}"

    @property
    def k(self) -> int:
        return self._k

    @abstractmethod
    def _gains(self, relevance: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _discounts(self, ranks: np.ndarray) -> np.ndarray: ...

    def _check_shape(self, kind: PredictionKind, n_outputs: int, n_targets: int | None) -> None:
        if n_outputs != 1 or n_targets not in (None, 1):
            self._refuse_shape(n_outputs, n_targets, "It needs one score and one relevance a row.")

    def check_targets(self, truth: Truth) -> None:
        valid = (truth.columns >= 0) & (truth.columns <= MAX_RELEVANCE)
        truth.require(valid, self.name, f"relevance grades from 0 to {MAX_RELEVANCE}")

    def queries(self, truth: Truth) -> Queries:
        if truth.layout is None:
            assert truth.groups is not None
            order, bounds = _arrange(truth.groups)
            rows = slice(None) if order is None else order
            weights = np.add.reduceat(truth.row_weights()[rows], bounds[:-1]) / np.diff(bounds)
            gains = frozen(self._gains(truth.columns[0][rows]))
            truth.layout = Queries(order, bounds, weights, gains, self._totals(gains, gains, bounds, 1))
        return truth.layout

    def _totals(
        self, scores: np.ndarray, gains: np.ndarray, bounds: np.ndarray, n_threads: int
    ) -> np.ndarray:
        depth = min(self._k, int(np.diff(bounds).max()))
        discounts = self._discounts(np.arange(1.0, depth + 1))
        totals = np.empty(len(bounds) - 1)

        def fill(start: int, stop: int) -> None:
            ties, out = np.empty((depth, 3)), totals[start:stop]
            _query_totals(scores, gains, bounds[start : stop + 1], discounts, self._by_precision, ties, out)

        run_blocks(fill, len(totals), _QUERIES_A_TASK, n_threads)
        return totals

    def query_values(self, output: np.ndarray, truth: Truth, n_threads: int) -> np.ndarray:
        """The score of each query of `queries(truth)`."""
        order, bounds, _, gains, ideal = self.queries(truth)
        totals = self._totals(
            frozen(output[:, 0] if order is None else output[order, 0]), gains, bounds, n_threads
        )
        return np.divide(totals, ideal, out=totals + 1, where=ideal > 0)

    def _sums(self, output: np.ndarray, truth: Truth, n_threads: int) -> tuple[float, float]:
        weights = self.queries(truth).weights
        return float((self.query_values(output, truth, n_threads) * weights).sum()), float(weights.sum())

    def _value(self, kind: PredictionKind, output: np.ndarray, truth: Truth, n_threads: int) -> float:
        total, weight = self._sums(output, truth, n_threads)
        return total / weight

    def shard_part(
        self, predictions: Predictions, targets: Any, weights: Any = None, groups: Any = None
    ) -> Any:
        if self._is_customised:
            return super().shard_part(predictions, targets, weights, groups)
        truth = self.checked_truth(targets, weights, groups)
        output = self.checked_output(predictions, truth)
        return self._sums(output, truth, 1) if truth.n_rows else (0.0, 0.0)

    def merge_shard_parts(self, parts: Sequence[Any]) -> float:
        if self._is_customised:
            return super().merge_shard_parts(parts)
        weight = math.fsum(part[1] for part in parts)
        return self._noting_nan(math.fsum(part[0] for part in parts) / weight) if weight else self._no_rows()


class NDCG(RankingMetric):
    """Discounted gain of the top k rows, over that of the best order. The gain is 2 ** relevance - 1.

    Args:
        k: How many of a query's rows count, from the top.

    Example:
        ```python
        bg.metrics.NDCG(5).compute(scores, relevance, groups=queries)
        ```
    """

    _family = "ndcg"
    _by_precision = False

    def _gains(self, relevance: np.ndarray) -> np.ndarray:
        return np.exp2(relevance) - 1

    def _discounts(self, ranks: np.ndarray) -> np.ndarray:
        return 1 / np.log2(ranks + 1)


class MAP(RankingMetric):
    """Precision at each relevant row of the top k, over the most that could be there. Relevant is above 0.

    Args:
        k: How many of a query's rows count, from the top.

    Example:
        ```python
        bg.metrics.MAP(5).compute(scores, relevance, groups=queries)
        ```
    """

    _family = "map"
    _by_precision = True

    def _gains(self, relevance: np.ndarray) -> np.ndarray:
        return relevance > 0

    def _discounts(self, ranks: np.ndarray) -> np.ndarray:
        return 1 / ranks
