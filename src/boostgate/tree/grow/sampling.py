"""Which rows a tree sees. Each choice hashes the row's number in the whole data, wherever the row is held.

Gradient-based one-side sampling (GOSS) keeps rows with large gradients, and a weighted sample of the rest.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from boostgate.runtime.hashing import derive_key, quick_bits, uniform
from boostgate.runtime.jit import bare_kernel, inner
from boostgate.tree.grow.fixed_point import LEFT_OUT, N_MAGNITUDES, magnitude_of, pack_rows, sum_rows
from boostgate.tree.grow.nodes import ROOT, ROUNDING_STREAM, ROW_STREAM
from boostgate.tree.grow.partition import Routes

_LARGE_SHARE = 2 / 3  # of a GOSS sample, as in the method's paper: 20% large and 10% small rows

# Rows that are neighbours both here and in the whole data, where the first has the number `first_row`.
_RUN = np.dtype([("start", "i8"), ("stop", "i8"), ("first_row", "i8")])


def find_runs(row_numbers: np.ndarray | None, shard_starts: np.ndarray) -> np.ndarray:
    """The runs of each shard, filled up with empty ones."""
    breaks = np.zeros(0, np.int64) if row_numbers is None else 1 + np.flatnonzero(np.diff(row_numbers) != 1)
    edges = np.union1d(shard_starts, breaks)
    firsts = np.searchsorted(edges, shard_starts)
    runs = np.zeros((len(shard_starts) - 1, np.diff(firsts).max()), _RUN)
    for own, first, stop in zip(runs, firsts, firsts[1:], strict=False):
        starts, own = edges[first:stop], own[: stop - first]
        own["start"], own["stop"] = starts, edges[first + 1 : stop + 1]
        own["first_row"] = starts if row_numbers is None else row_numbers[starts]
    return runs


@inner
def sample_shard(
    routes: Routes, shard: int, runs: np.ndarray, gradients: np.ndarray, tree: Any
) -> tuple[int, int]:
    """Put the sampled rows in the root and the others behind it. Returns their sums, brought to scale.

    `tree` has its settings, scale and key.
    """
    settings, scale, key = tree
    start, n_sampled, gradient, hessian_count = routes.shard_starts[shard], 0, 0, 0
    order, is_sampled = routes.order[0][start : routes.shard_starts[shard + 1]], routes.places[shard]
    row_key, limit = derive_key(key, ROW_STREAM), int(settings.subsample * 2**32)
    for run in runs:
        for first in range(run.start, run.stop, len(is_sampled)):  # a block's passes find it in cache
            own = gradients[first : min(first + len(is_sampled), run.stop)]
            first_row = run.first_row + first - run.start
            places, before = order[n_sampled:], n_sampled
            if settings.subsample == 1 and not settings.presampled:
                for i in range(len(own)):
                    places[i] = first + i
                n_sampled += len(own)
            else:
                for i in range(len(own)):
                    is_sampled[i] = (own[i] != LEFT_OUT) & (quick_bits(row_key, first_row + i) < limit)
                last = len(order) - 1 - (first - start)
                for i in range(len(own)):
                    order[np.uint64(n_sampled)] = order[np.uint64(last - i + n_sampled)] = first + i
                    n_sampled += is_sampled[i]
            if scale.packed:
                pack_rows(own, first_row, derive_key(key, ROUNDING_STREAM), scale)
            sums = sum_rows(gradients, order[before:n_sampled], scale)
            gradient, hessian_count = gradient + sums[0], hessian_count + sums[1]
    routes.ranges[shard, ROOT].start, routes.ranges[shard, ROOT].stop = start, start + n_sampled
    return gradient, hessian_count


class GossRule(NamedTuple):
    key: int
    large: int  # the magnitude from which on all rows are kept
    chance: float  # that of the others


def goss_rule(key: int, counts: np.ndarray, share: float) -> GossRule:
    """`counts` has the magnitudes of all rows."""
    from_top = np.concatenate(([0], np.cumsum(counts[:N_MAGNITUDES][::-1], dtype=np.int64)))
    n_rows = from_top[-1]
    n_magnitudes = int(np.searchsorted(from_top, _LARGE_SHARE * share * n_rows, side="right")) - 1
    n_large = from_top[n_magnitudes]
    return GossRule(key, N_MAGNITUDES - n_magnitudes, float((share * n_rows - n_large) / (n_rows - n_large)))


@bare_kernel
def thin_out(runs: np.ndarray, rows: np.ndarray, floats: np.ndarray, rule: GossRule) -> None:
    """`floats` is `rows` seen as float32 pairs."""
    for run in runs:
        for i in range(run.start, run.stop):
            if magnitude_of(rows[i]) >= rule.large or rows[i] == LEFT_OUT:
                continue
            if uniform(rule.key, run.first_row + i - run.start) < rule.chance:
                floats[2 * i] /= rule.chance
                floats[2 * i + 1] /= rule.chance
            else:
                rows[i] = LEFT_OUT
