"""Which rows a tree sees. Each choice hashes the row's number in the whole data, wherever the row is held.

Sampling by gradient size keeps a row with a chance in proportion to its gradient, up to 1, and divides its
gradient and hessian by that chance. All sums then stay unbiased, with the least variance for their cost
(minimal variance sampling: Ibragimov and Gusev, 2019). It needs a threshold, which `fixed_point` finds with
the scale, and no sort. One pass over the rows draws the sample, weights it, packs it and sums it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from boostgate.runtime.hashing import derive_key, quick_bits
from boostgate.runtime.jit import inline, inner
from boostgate.runtime.vectors import (
    convert,
    lane,
    lane_numbers,
    mask_bits,
    repeat,
    shuffler,
    store,
    sum_of_lanes,
    view_as,
    where,
)
from boostgate.tree.grow.fixed_point import (
    LEFT_OUT,
    SIZE_BITS,
    as_exact_cells,
    firsts,
    load_rows,
    pack,
    rounded,
    seconds,
    store_rows,
    units,
)
from boostgate.tree.grow.nodes import ROOT, ROUNDING_STREAM, ROW_STREAM
from boostgate.tree.grow.partition import Routes, deal_eight, deal_one

# Rows that are neighbours both here and in the whole data, where the first has the number `first_row`.
_RUN = np.dtype([("start", "i8"), ("stop", "i8"), ("first_row", "i8")])

_each_twice = shuffler(at // 2 for at in range(16))
_low_half, _high_half = shuffler(range(8)), shuffler(range(8, 16))


def find_runs(row_numbers: np.ndarray | None, shard_starts: np.ndarray) -> np.ndarray:
    """The runs of each shard, filled up with empty ones."""
    breaks = np.zeros(0, np.int64) if row_numbers is None else 1 + np.flatnonzero(np.diff(row_numbers) != 1)
    edges = np.union1d(shard_starts, breaks)
    bounds = np.searchsorted(edges, shard_starts)
    runs = np.zeros((len(shard_starts) - 1, np.diff(bounds).max()), _RUN)
    for own, first, stop in zip(runs, bounds, bounds[1:], strict=False):
        starts, own = edges[first:stop], own[: stop - first]
        own["start"], own["stop"] = starts, edges[first + 1 : stop + 1]
        own["first_row"] = starts if row_numbers is None else row_numbers[starts]
    return runs


@inline
def _by_size(rows: Any, draws: Any, per_threshold: float, least: float) -> tuple[Any, Any]:
    """Eight rows with their weights applied, and which of them are kept."""
    chances = view_as(convert(rows & SIZE_BITS, np.uint32), np.float32) * per_threshold
    chances = where(chances < 1.0, where(chances > least, chances, least), 1.0)
    weights = 1.0 / chances
    weighted = view_as(view_as(rows, np.float32) * _each_twice(weights, weights), np.int64)
    return weighted, convert(draws >> 8, np.float32) * 2.0**-24 < chances


@inner
def sample_shard(
    routes: Routes, shard: int, runs: np.ndarray, given: np.ndarray, gradients: np.ndarray, tree: Any
) -> tuple[int, int]:
    """Put the sampled rows in the root and the others behind it. Returns their sums, brought to scale.

    `gradients` gets the `given` ones as histograms read them, and may be the same array.
    `tree` has its settings, scale and key.
    """
    settings, scale, key = tree
    start, row_units = routes.shard_starts[shard], units(scale)
    order = routes.order[0][start : routes.shard_starts[shard + 1]]
    row_key, rounding_key = derive_key(key, ROW_STREAM), derive_key(key, ROUNDING_STREAM)
    per_threshold, least, share = scale.per_threshold, scale.least_chance, settings.subsample
    takes_all, is_packed = share == 1 and not settings.presampled, scale.packed != 0
    n_sampled, sums = 0, repeat(0, 8)
    for run in runs:
        stop, shift = run.stop, run.first_row - run.start
        for first in range(run.start, stop, 8):
            rows, numbers = load_rows(given, first, stop), lane_numbers(np.uint32, 8) + first
            is_kept = rows != LEFT_OUT
            if per_threshold:
                rows, is_drawn = _by_size(rows, quick_bits(row_key, numbers + shift), per_threshold, least)
                is_kept &= is_drawn
            elif share < 1:
                is_kept &= quick_bits(row_key, numbers + shift) < int(share * 2**32)
            rows = where(is_kept, rows, 0)
            if is_packed:
                whole = rounded(rows, rounding_key, first + shift, row_units)
                rows, cells = pack(whole), convert(whole, np.int64)
            else:
                cells = as_exact_cells(rows, row_units)
            sums += _low_half(cells, cells) + _high_half(cells, cells)
            if is_packed or per_threshold:
                store_rows(gradients, first, stop, rows)

            if takes_all and first + 8 <= stop:
                store(order, n_sampled, numbers)
                n_sampled += 8
            elif first + 8 <= stop and first - start + 16 <= len(order):
                n_sampled = deal_eight(numbers, mask_bits(is_kept), order, n_sampled, first - start)
            else:
                for i in range(min(8, stop - first)):
                    is_in = takes_all | (mask_bits(is_kept) >> i & 1)
                    n_sampled = deal_one(lane(numbers, i), is_in, order, n_sampled, first + i - start)
    routes.ranges[shard, ROOT].start, routes.ranges[shard, ROOT].stop = start, start + n_sampled
    zeros = repeat(0, 8)
    return sum_of_lanes(firsts(sums, zeros)), (
        sum_of_lanes(seconds(sums, zeros)) << scale.count_bits
    ) + n_sampled
