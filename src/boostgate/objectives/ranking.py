"""LambdaRank: pairwise logistic losses, weighted by what swapping the pair would do to NDCG.

NDCG depends on the order alone, so it has no gradient. Instead, each pair of rows of different relevance
pushes the better one up and the other down: hard if the model has them the wrong way round, and if swapping
them would change NDCG much, as near the top of the list (Burges, 2010).
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from boostgate import metrics
from boostgate.errors import DataError
from boostgate.metrics.base import Metric
from boostgate.objectives.base import GradientWriter
from boostgate.objectives.compiled import MIN_HESSIAN, BuiltIn, store
from boostgate.objectives.targets import Targets, refuse_targets
from boostgate.predictions import PredictionKind, TargetSchema, TaskKind
from boostgate.runtime.jit import inner, kernel, read_only
from boostgate.runtime.maths import exp32
from boostgate.runtime.threads import run_tasks
from boostgate.support.parameters import check_choice, check_integer, checked_keywords

_MAX_RELEVANCE = 100  # the gain of 2 ** grade must fit a float32
_BLOCK_ROWS = 4096
_LANES = 8  # loops over a query are padded to a multiple of this, so that they have no scalar remainder
_COUNTING_LIMIT = 400  # up to this many rows, counting who is ahead beats sorting

# Rows of the scratch table, which has a column for each of a query's rows, best score first.
_SCORE, _POWER, _GAIN, _DISCOUNT, _GRADIENT, _HESSIAN, _PULL = range(7)


@inner
def _padded(size: int) -> int:
    return (size + _LANES - 1) & -_LANES


@inner
def _order_by_counting(scores: np.ndarray, size: int, ranks: np.ndarray, order: np.ndarray) -> None:
    for row in range(_padded(size)):
        ranks[row] = 0
    for rival in range(size):
        score = scores[rival]
        for row in range(_padded(size)):
            ranks[row] += (score > scores[row]) | ((score == scores[row]) & (np.int32(rival) < np.int32(row)))
    for row in range(size):
        order[ranks[row]] = row


@inner
def _order_by_sorting(scores: np.ndarray, size: int, order: np.ndarray) -> None:
    for row in range(size):
        order[row] = row
    gap = size
    while gap > 1:  # Shell sort
        gap = max(1, (5 * gap - 1) // 11)
        for end in range(gap, size):
            row, slot = order[end], end
            while slot >= gap:
                rival = order[slot - gap]
                if scores[rival] > scores[row] or (scores[rival] == scores[row] and rival < row):
                    break
                order[slot] = rival
                slot -= gap
            order[slot] = row


@inner
def _add_pairs(table: np.ndarray, first: int, last: int, size: int, floor: np.float32, equal: bool) -> None:
    """Add what the rivals ranked from `first` to before `last` do to each of the best `size` rows."""
    scores, powers, gains, discounts = table[_SCORE], table[_POWER], table[_GAIN], table[_DISCOUNT]
    gradients, hessians, pulls = table[_GRADIENT], table[_HESSIAN], table[_PULL]
    for rival in range(first, last):
        score, power, gain, discount = scores[rival], powers[rival], gains[rival], discounts[rival]
        for row in range(_padded(size)):
            change = (gain - gains[row]) * abs(discount - discounts[row]) / (floor + abs(score - scores[row]))
            if equal:
                change = np.float32(gain > gains[row]) - np.float32(gain < gains[row])
            change = change if np.int32(row) < np.int32(size) else np.float32(0)
            per_total = np.float32(1) / (power + powers[row])
            rival_ahead, row_ahead = power * per_total, powers[row] * per_total
            gradient = change * (row_ahead if change > 0 else rival_ahead)
            gradients[row] += gradient
            hessians[row] += abs(change) * rival_ahead * row_ahead
            pulls[row] += abs(gradient)


@kernel
def _lambdarank_gradients(
    margins: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    gains: np.ndarray,
    weights: np.ndarray,
    discounts: np.ndarray,
    truncation: int,
    equal: bool,
    out: np.ndarray,
) -> None:
    # `gains` and `weights` follow `rows`; no query is longer than `discounts`, which is padded.
    table = np.empty((7, len(discounts)), np.float32)
    scores = np.empty(len(discounts), np.float32)
    ranks, order = np.empty(len(discounts), np.int32), np.empty(len(discounts), np.int32)
    for row in range(len(discounts)):
        table[_DISCOUNT, row] = discounts[row]
        table[_SCORE, row] = table[_GAIN, row] = scores[row] = 0
    for query in range(len(starts) - 1):
        start, size = starts[query], starts[query + 1] - starts[query]
        for row in range(size):
            score = np.float32(margins[rows[start + row]] - margins[rows[start]])
            scores[row] = score if score == score else np.float32(0)  # NaN would leave holes in the order
        if size <= _COUNTING_LIMIT:
            _order_by_counting(scores, size, ranks, order)
        else:
            _order_by_sorting(scores, size, order)
        for rank in range(size):
            table[_SCORE, rank] = scores[order[rank]]
            table[_GAIN, rank] = gains[start + order[rank]]
        scale = _score_pairs(table, size, min(size, truncation), equal)
        for rank in range(size):
            at = start + order[rank]
            hessian = max(scale * table[_HESSIAN, rank], MIN_HESSIAN)
            store(out, rows[at], weights[at], scale * table[_GRADIENT, rank], hessian)


@inner
def _score_pairs(table: np.ndarray, size: int, top: int, equal: bool) -> float:
    """Fill in a ranked query's derivatives, and return the factor that keeps a long query from ruling."""
    best, worst = table[_SCORE, 0], table[_SCORE, size - 1]
    for rank in range(_padded(size)):
        table[_POWER, rank] = exp32(table[_SCORE, rank] - (best + worst) / np.float32(2))
        table[_GRADIENT, rank] = table[_HESSIAN, rank] = table[_PULL, rank] = 0
    # Close pairs count for more. Each pair is visited from both sides, so that no loop needs a reduction.
    floor = np.float32(1 if best == worst else 0.01)
    _add_pairs(table, np.int64(0), top, size, floor, equal)
    _add_pairs(table, top, size, top, floor, equal)
    pull = 0.0
    for rank in range(size):
        pull += table[_PULL, rank]
    return math.log1p(pull) / (math.log(2) * pull) if pull > 0 else 1.0


@checked_keywords
@dataclass(frozen=True)
class LambdaRank(BuiltIn):
    """Ranks the rows of each query, by pairs whose order the model has wrong (LambdaMART).

    Args:
        truncation: Only pairs with a row among so many of the highest scores count.
        pairs: "ndcg" weighs a pair by what its swap does to NDCG, and "equal" all alike, as RankNet does.

    Example:
        ```python
        bg.train(bg.Dataset(frame, "relevance", group="query"), "lambdarank")
        ```
    """

    truncation: int = 30
    pairs: Literal["ndcg", "equal"] = "ndcg"
    name = "lambdarank"
    n_outputs = 1
    task_kind = TaskKind.RANKING
    target_schema = TargetSchema.PER_ROW
    _output_kind = PredictionKind.RANK_SCORE

    def __post_init__(self) -> None:
        self._set("truncation", check_integer("truncation", self.truncation, 1, 10**9))
        check_choice("pairs", self.pairs, ("ndcg", "equal"))

    @property
    def default_metric(self) -> Metric:
        return metrics.get("ndcg@10")

    def check_targets(self, targets: np.ndarray) -> None:
        hint = f"The lambdarank objective needs relevance grades from 0 to {_MAX_RELEVANCE}, such as 0 to 4."
        refuse_targets(targets, (targets < 0) | (targets > _MAX_RELEVANCE), hint)

    def gradient_writer(self, targets: Targets, unit: float = 1.0) -> GradientWriter:
        if targets.groups is None:
            raise DataError("Ranking needs a query id for each row. Pass group= to the Dataset.")
        rows = np.argsort(targets.groups, kind="stable")
        codes = np.asarray(targets.groups)[rows]
        starts = np.flatnonzero(np.concatenate(([True], codes[1:] != codes[:-1], [True])))
        discounts = 1 / np.log2(2 + np.arange(np.diff(starts).max() + _LANES))
        gains = self._normalised_gains(targets.values[rows, 0], starts, discounts)
        weights = read_only(np.ones(len(rows)) if targets.weights is None else targets.weights[rows])
        cuts = np.unique(np.searchsorted(starts, [*range(0, len(rows), _BLOCK_ROWS), len(rows)]))
        blocks = [starts[first : last + 1] for first, last in itertools.pairwise(cuts)]
        tables = [discounts[: np.diff(block).max() + _LANES] for block in blocks]

        def write(margins: np.ndarray, out: np.ndarray, n_threads: int) -> None:
            def write_block(index: int, thread: int) -> None:
                queries = rows, blocks[index], gains, weights, tables[index]
                _lambdarank_gradients(
                    margins[0], *queries, self.truncation, self.pairs == "equal", out.reshape(-1)
                )

            run_tasks(write_block, len(blocks), n_threads)

        return write

    _exact_writer = gradient_writer

    def _normalised_gains(self, grades: np.ndarray, starts: np.ndarray, discounts: np.ndarray) -> np.ndarray:
        """Each row's gain over its query's best possible DCG."""
        gains = np.exp2(grades) - 1
        queries = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        ranks = np.arange(len(gains)) - starts[queries]
        best_first = gains[np.lexsort((-gains, queries))]
        ideal = np.bincount(queries, best_first * discounts[ranks] * (ranks < self.truncation))
        return (gains / np.where(ideal > 0, ideal, 1)[queries]).astype(np.float32)
