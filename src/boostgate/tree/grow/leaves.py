"""Sets a grown tree's leaves from all the rows, for one output or for many.

A tree that was grown on a sample of the rows gets better values from all of them, for one more pass. The same
pass gives *vector leaves*: one tree serves all classes or targets, with a value for each in every leaf. That
tree is grown on a random signed sum of a few outputs' gradients, so histograms stay as they are and cost the
same for any number of outputs (the sketch of Iosipoi and Vakhrushev, 2022, with one dimension).

`gradients` is always (outputs, rows), of exact rows. Sums are integers, so several workers can add to them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from boostgate.runtime.board import share, thread_count
from boostgate.runtime.hashing import derive_key, uniform
from boostgate.runtime.intrinsics import stack_array
from boostgate.runtime.jit import bare_kernel, inline, task
from boostgate.runtime.memory import aligned_zeros
from boostgate.runtime.vectors import (
    MAGIC,
    MAGIC_BITS,
    convert,
    greatest_lane,
    load,
    repeat,
    store,
    view_as,
    where,
    with_lane,
)
from boostgate.tree.grow.fixed_point import LEFT_OUT, SIZE_BITS, load_rows, store_rows
from boostgate.tree.grow.gain import best_value
from boostgate.tree.grow.nodes import PROJECTION_STREAM, ROOT

MAX_PROJECTED = 32
_GRADIENT_SIGN = 1 << 31
# A row's gradients and hessians of so many outputs are added to its leaf at once: one cache line.
_QUAD = 4


@bare_kernel
def project(
    board: np.ndarray, gradients: np.ndarray, n_chosen: int, lead: int, key: int, out: np.ndarray
) -> None:
    """Sum the gradients of the output `lead` and random others with random signs, and their hessians."""
    chosen, signs = stack_array(MAX_PROJECTED), stack_array(MAX_PROJECTED)
    key, remaining, n = derive_key(key, PROJECTION_STREAM), len(gradients) - 1, 1
    chosen[0], signs[0] = lead, 0
    for output in range(len(gradients)):
        if output != lead:
            if uniform(key, 2 * output) * remaining < n_chosen - n:
                chosen[n], signs[n] = output, derive_key(key, 2 * output + 1) & _GRADIENT_SIGN
                n += 1
            remaining -= 1
    n_tasks = thread_count(board)
    share(board, n_tasks, n * len(out) >> 2, _project_shard(n_tasks, gradients, chosen[:n], signs, out))


@task
def _project_shard(
    shard: int, _: int, n_shards: int, gradients: np.ndarray, chosen: Any, signs: Any, out: np.ndarray
) -> None:
    stop = (shard + 1) * len(out) // n_shards
    for first in range(shard * len(out) // n_shards, stop, 8):
        lead = load_rows(gradients[chosen[0]], first, stop)
        sums = view_as(lead, np.float32)
        for at in range(1, len(chosen)):
            sums += view_as(load_rows(gradients[chosen[at]], first, stop) ^ signs[at], np.float32)
        store_rows(out, first, stop, where(lead == LEFT_OUT, lead, view_as(sums, np.int64)))


def find_largest(board: np.ndarray, n_threads: int, gradients: np.ndarray) -> np.ndarray:
    """(outputs, 2): the largest gradient and hessian by size, as the bits of a float32, which sort alike."""
    largest = np.empty((n_threads, len(gradients), 2), np.int64)
    _find_largest(board, gradients, largest)
    return largest.max(axis=0)


@bare_kernel
def _find_largest(board: np.ndarray, gradients: np.ndarray, largest: np.ndarray) -> None:
    share(board, len(largest), gradients.size >> 2, _largest_of_shard(gradients, largest))


@task
def _largest_of_shard(shard: int, _: int, gradients: np.ndarray, largest: np.ndarray) -> None:
    n_rows, n_shards = gradients.shape[1], len(largest)
    stop = (shard + 1) * n_rows // n_shards
    for output in range(len(gradients)):
        rows, most = gradients[output], repeat(np.int32(0), 16)
        for first in range(shard * n_rows // n_shards, stop, 8):
            sizes = view_as(load_rows(rows, first, stop), np.int32) & SIZE_BITS
            most = where(sizes > most, sizes, most)
        pairs = view_as(most, np.int64)
        largest[shard, output, 0] = greatest_lane(pairs & SIZE_BITS)
        largest[shard, output, 1] = greatest_lane(pairs) >> 32


def leaf_units(largest: np.ndarray, n_rows: int) -> np.ndarray | None:
    """The finest powers of two in which no row passes 2**50 and no sum 2**62. None if one is not finite."""
    sizes = largest.astype(np.uint32).view(np.float32)
    if not np.isfinite(sizes).all():
        return None
    return np.ldexp(1.0, np.frexp(sizes)[1] - min(50, 62 - n_rows.bit_length()))


def sum_leaves(
    board: np.ndarray,
    n_threads: int,
    gradients: np.ndarray,
    leaves: np.ndarray,
    units: np.ndarray,
    n_nodes: int,
) -> np.ndarray:
    """For every four outputs and every node, their gradients and hessians in turn; then the nodes' counts."""
    n_quads = -(-len(gradients) // _QUAD)
    factors = np.zeros(2 * _QUAD * n_quads)
    factors[: units.size] = 1 / units.ravel()
    sums = aligned_zeros((n_threads, n_quads + 1, 2 * _QUAD * n_nodes), np.int64)
    _sum_leaves(board, gradients, leaves, factors, sums)
    return sums[0] if n_threads == 1 else sums.sum(axis=0)


@bare_kernel
def _sum_leaves(
    board: np.ndarray, gradients: np.ndarray, leaves: np.ndarray, factors: np.ndarray, sums: np.ndarray
) -> None:
    share(board, len(sums), gradients.size, _sum_shard(gradients, leaves, factors, sums))


@task
def _sum_shard(
    shard: int, _: int, gradients: np.ndarray, leaves: np.ndarray, factors: np.ndarray, sums: np.ndarray
) -> None:
    start, stop = shard * len(leaves) // len(sums), (shard + 1) * len(leaves) // len(sums)
    own, last = leaves[start:stop], len(gradients) - 1
    for first in range(0, len(gradients), _QUAD):
        a, b = gradients[first][start:], gradients[min(first + 1, last)][start:]
        c, d = gradients[min(first + 2, last)][start:], gradients[min(first + 3, last)][start:]
        cells, factor = sums[shard, first // _QUAD], load(factors, 2 * first, 8)
        for i in range(len(own)):
            rows = with_lane(with_lane(with_lane(repeat(a[i], 4), 1, b[i]), 2, c[i]), 3, d[i])
            # Adding MAGIC rounds to the nearest integer, which is then the sum's low bits.
            whole = view_as(convert(view_as(rows, np.float32), np.float64) * factor + MAGIC, np.int64)
            at = 2 * _QUAD * np.int64(own[i])
            store(cells, at, load(cells, at, 8) + (whole - MAGIC_BITS))
    counts, rows_of_first = sums[shard, -1], gradients[0][start:]
    for i in range(len(own)):
        counts[own[i]] += rows_of_first[i] != LEFT_OUT


@bare_kernel
def find_values(
    nodes: np.ndarray,
    sums: np.ndarray,
    units: np.ndarray,
    settings: np.ndarray,
    directions: np.ndarray,
    values: np.ndarray,
) -> None:
    """Fill `values`, (outputs, nodes), by the rule of `gain`, and count all rows in the nodes.

    `sums` is from `sum_leaves`, and gets those of the splits. `directions` has each stored feature's.
    """
    counts = sums[-1]
    for number in range(len(nodes) - 1, -1, -1):
        left = nodes[number].left
        if left:
            counts[number] = counts[left] + counts[left + 1]
            for quad in range(len(sums) - 1):
                cells = sums[quad]
                store(cells, 8 * number, load(cells, 8 * left, 8) + load(cells, 8 * left + 8, 8))
        nodes[number].count = counts[number]
    for output in range(len(values)):
        cells = sums[output // _QUAD][2 * (output % _QUAD) :]
        _set_output(nodes, cells, units[output], settings[0], directions, values[output])


@inline
def _set_output(
    nodes: np.ndarray, cells: np.ndarray, unit: Any, settings: Any, directions: np.ndarray, values: np.ndarray
) -> None:
    root, l1, l2 = nodes[ROOT], settings.l1, settings.l2
    prior = settings.smoothing * cells[1] * unit[1] / max(root.count, 1)
    values[ROOT] = best_value(cells[0] * unit[0], cells[1] * unit[1] + l2, l1, root.lowest, root.highest)
    for number in range(len(nodes)):
        node = nodes[number]
        if not node.left:
            continue
        left, right = node.left, node.left + 1
        for child in range(left, right + 1):
            gradient = cells[8 * child] * unit[0] - prior * values[number]
            curvature = cells[8 * child + 1] * unit[1] + l2 + prior
            values[child] = best_value(gradient, curvature, l1, node.lowest, node.highest)
            nodes[child].lowest, nodes[child].highest = node.lowest, node.highest
        direction = directions[node.split.feature]
        if direction:
            lower, higher = (left, right) if direction > 0 else (right, left)
            if values[lower] > values[higher]:  # the sample had it the other way round
                values[lower] = values[higher] = values[number]
            nodes[lower].highest = nodes[higher].lowest = (values[lower] + values[higher]) / 2


@bare_kernel
def add_values(board: np.ndarray, leaves: np.ndarray, values: np.ndarray, margins: np.ndarray) -> None:
    """`margins += values[:, leaves]`"""
    n_tasks = thread_count(board)
    share(board, n_tasks, margins.size, _add_to_shard(n_tasks, leaves, values, margins))


@task
def _add_to_shard(
    shard: int, _: int, n_shards: int, leaves: np.ndarray, values: np.ndarray, margins: np.ndarray
) -> None:
    start, stop = shard * len(leaves) // n_shards, (shard + 1) * len(leaves) // n_shards
    own = leaves[start:stop]
    for output in range(len(margins)):
        by_leaf, out = values[output], margins[output][start:]
        for i in range(len(own)):
            out[i] += by_leaf[own[i]]
