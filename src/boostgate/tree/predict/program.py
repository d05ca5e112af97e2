"""A forest, translated into steps that each take a whole block of rows through one node.

The rows that reach a node are a bit mask (see `masks`), and so are those that meet its condition. A step is
thus two logical operations on 512 rows, with no branch and no gather. Each value is first replaced by its
*code*: how many of the forest's thresholds on that feature lie below it. Codes have two digits of four bits,
and a mask for each limit on either digit serves all 254 thresholds of a column:

    code <= (high, low)   if   its high digit < high,   or   its high digit <= high and its low digit <= low
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from boostgate.runtime.jit import bare_kernel
from boostgate.runtime.pinned import pin
from boostgate.tree.arrays import CATEGORICAL, MISSING_LEFT, ZERO_IS_MISSING, TreeArrays, ranges
from boostgate.tree.cut_index import CutIndex, index_cuts
from boostgate.tree.predict.masks import ALL_ROWS, NO_ROWS, SLOT

PIECE_LEAVES = 255  # a byte names one of them, or none. So the leaves of a larger tree are cut into pieces
PIECES_AT_ONCE = 4  # so many are added to a margin before it is stored again
LABELS = ALL_ROWS + SLOT  # eight slots for the bytes of each of those
MISSING_CODE = 255
_COLUMN_CUTS = 254

# All are slots. The rows of `reach` go to `chosen` if they are in `below | high & low`, and else to `others`.
# If `table` is not -1, the categories of `column` are first looked up there, for this step and seven more.
_STEP_SLOTS = ("reach", "chosen", "others", "below", "high", "low")
STEP = np.dtype([*((name, "u4") for name in _STEP_SLOTS), ("table", "i4"), ("column", "u4")])
# After the steps up to `stop`, the slots after `before_leaves` hold its leaves' rows.
_PIECE = np.dtype([(name, "i8") for name in ("stop", "before_leaves", "n_leaves", "first_value", "output")])
# From `codes` on, a column has eight slots for its codes or their planes; then `n_lows` for limits on the low
# digit, `n_highs` for those on the high one, and as many for a high digit under the limit or a missing value.
_COLUMN_FIELDS = "feature first_cut stop_cut zero_is_missing codes n_lows n_highs"
_COLUMN = np.dtype([(name, "i8") for name in _COLUMN_FIELDS.split()])


class Program(NamedTuple):
    steps: np.ndarray
    pieces: np.ndarray
    leaf_values: np.ndarray  # (outputs of a leaf, values). Each piece's begin with a 0 for "none"
    n_words: int  # of all slots
    columns: np.ndarray  # categorical ones first
    n_categorical: int
    cuts: np.ndarray  # and room for a vector to run into
    cut_index: CutIndex
    # A table's byte says for one category which of eight steps go right. Its first byte is for missing
    # values, and its last for all categories beyond.
    table_starts: np.ndarray
    tables: np.ndarray
    by_feature: np.ndarray  # column numbers in feature order
    feature_starts: np.ndarray  # into `by_feature`, up to the last feature that is used


def translate(forest: TreeArrays) -> Program:
    # Each output's trees stay in order, and come together so that their pieces can be added at once.
    trees = np.argsort(forest.tree_outputs, kind="stable")
    sizes = np.diff(forest.tree_starts)[trees]
    nodes = ranges(forest.tree_starts[trees], sizes)
    is_split = forest.features[nodes] >= 0
    splits, leaves = nodes[is_split], nodes[~is_split]

    steps, is_categorical = np.zeros(len(splits), STEP), forest.flags[splits] & CATEGORICAL != 0
    categorical, steps["table"] = np.flatnonzero(is_categorical), -1
    features, steps["column"][categorical] = np.unique(
        forest.features[splits[categorical]], return_inverse=True
    )
    columns, cuts, first_free = _columns(forest, splits, np.flatnonzero(~is_categorical), steps, features)
    table_starts, tables = _category_tables(forest, splits, categorical, steps, columns)

    n_splits, n_leaves = sizes // 2, sizes // 2 + 1
    before_leaves = first_free + SLOT * n_splits.max(initial=0)
    slots = np.zeros(len(nodes), np.uint32)
    slots[splits] = first_free + SLOT * _count_within(n_splits)
    slots[leaves] = before_leaves + SLOT * (1 + _count_within(n_leaves))
    slots[forest.tree_starts[:-1]] = ALL_ROWS
    left, right = slots[forest.children()[:, splits]]
    steps["reach"] = slots[splits]
    steps["chosen"], steps["others"] = np.where(is_categorical, (right, left), (left, right))
    pieces, leaf_values = _pieces(forest, trees, leaves, before_leaves)

    program = Program(
        steps,
        pieces,
        leaf_values,
        int(before_leaves + SLOT * (n_leaves.max(initial=0) + 9)),
        columns,
        len(features),
        np.append(cuts, np.zeros(16)),
        index_cuts(cuts, columns["first_cut"], columns["stop_cut"] - columns["first_cut"]),
        table_starts,
        tables,
        np.argsort(columns["feature"], kind="stable"),
        np.concatenate(([0], np.cumsum(np.bincount(columns["feature"])))),
    )
    return pin(program)


def _count_within(sizes: np.ndarray) -> np.ndarray:
    """0, 1, 2, ... for each of several groups of these sizes."""
    return ranges(np.zeros_like(sizes), sizes)


def _rank_within_runs(keys: np.ndarray) -> np.ndarray:
    return np.arange(len(keys)) - np.searchsorted(keys, keys)


def _pieces(
    forest: TreeArrays, trees: np.ndarray, leaves: np.ndarray, before_leaves: int
) -> tuple[np.ndarray, np.ndarray]:
    """The pieces of these trees, and their values."""
    n_leaves = np.diff(forest.tree_starts)[trees] // 2 + 1
    n_pieces = -(-n_leaves // PIECE_LEAVES)
    pieces, skipped = np.zeros(n_pieces.sum(), _PIECE), PIECE_LEAVES * _count_within(n_pieces)
    pieces["stop"] = np.repeat(np.cumsum(n_leaves - 1), n_pieces)
    pieces["output"] = np.repeat(forest.tree_outputs[trees], n_pieces)
    pieces["n_leaves"] = sizes = np.minimum(np.repeat(n_leaves, n_pieces) - skipped, PIECE_LEAVES)
    # No step writes the slot of a lone leaf, which has all rows.
    is_lone = np.repeat(n_leaves == 1, n_pieces)
    pieces["before_leaves"] = np.where(is_lone, -1, before_leaves + SLOT * skipped)
    pieces["first_value"] = np.cumsum(sizes + 1) - sizes - 1
    values = np.zeros((forest.width, len(leaves) + len(pieces)))
    values[:, np.arange(len(leaves)) + np.repeat(1 + np.arange(len(pieces)), sizes)] = forest.values[leaves].T
    return pieces, values


def _columns(
    forest: TreeArrays, splits: np.ndarray, numeric: np.ndarray, steps: np.ndarray, categorical: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """All columns, their cuts, and the first slot after theirs. Fills in the `numeric` steps' conditions."""
    nodes = splits[numeric]
    keys = forest.features[nodes].astype(np.int64) * 2 + (forest.flags[nodes] & ZERO_IS_MISSING != 0)
    distinct, ranks = np.unique(forest.thresholds[nodes], return_inverse=True)
    pairs, cut_of_node = np.unique(keys * len(distinct) + ranks, return_inverse=True)
    cut_keys, cut_ranks = np.divmod(pairs, max(len(distinct), 1))
    positions = _rank_within_runs(cut_keys) % _COLUMN_CUTS
    first_cuts = np.flatnonzero(positions == 0)

    columns = np.zeros(len(categorical) + len(first_cuts), _COLUMN)
    columns["feature"] = np.concatenate((categorical, cut_keys[first_cuts] // 2))
    own = columns[len(categorical) :]
    own["first_cut"], own["stop_cut"] = first_cuts, np.append(first_cuts, len(cut_keys))[1:]
    own["zero_is_missing"], n_cuts = cut_keys[first_cuts] % 2, own["stop_cut"] - first_cuts
    own["n_lows"], own["n_highs"] = np.minimum(n_cuts, 16), -(-n_cuts // 16)
    sizes = SLOT * (8 + columns["n_lows"] + 2 * columns["n_highs"])
    starts = LABELS + 8 * SLOT * PIECES_AT_ONCE + np.concatenate(([0], np.cumsum(sizes)))
    columns["codes"] = starts[:-1]

    of_cut, (high, low) = own[np.cumsum(positions == 0) - 1], np.divmod(positions, 16)
    lows = of_cut["codes"] + 8 * SLOT
    highs = lows + SLOT * (of_cut["n_lows"] + high)
    steps["low"][numeric], steps["high"][numeric] = (lows + SLOT * low)[cut_of_node], highs[cut_of_node]
    belows = np.stack([np.where(high, highs - SLOT, NO_ROWS), highs + SLOT * of_cut["n_highs"]])
    steps["below"][numeric] = belows[forest.flags[nodes] & MISSING_LEFT, cut_of_node]
    return columns, distinct[cut_ranks], int(starts[-1])


def _category_tables(
    forest: TreeArrays, splits: np.ndarray, categorical: np.ndarray, steps: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One table for every eight steps on a feature. Fills in those `categorical` steps' conditions."""
    categorical = categorical[np.argsort(steps["column"][categorical], kind="stable")]
    bits = _rank_within_runs(steps["column"][categorical]) % 8
    table_of, firsts = np.cumsum(bits == 0) - 1, np.flatnonzero(bits == 0)
    steps["below"][categorical] = columns["codes"][steps["column"][categorical]] + SLOT * bits
    steps["table"][categorical[firsts]] = np.arange(len(firsts))

    nodes = splits[categorical]
    first_words, stop_words = forest.category_starts[nodes], forest.category_starts[nodes + 1]
    sizes = 32 * np.maximum.reduceat(stop_words - first_words, firsts) + 16
    starts = np.concatenate(([0], np.cumsum(sizes)))
    tables = np.full(starts[-1], 255, np.uint8)
    if len(nodes):
        where = np.column_stack((starts[table_of], bits, first_words, stop_words))
        _clear_left_bits(tables, where, forest.flags[nodes], forest.category_words)
    # Past its last category that goes left, a table needs one entry. It is read in sixteens.
    places = _count_within(sizes)
    needed = (np.maximum.reduceat(places * (tables != 255), starts[:-1]) + 17) & -16
    return np.concatenate(([0], np.cumsum(needed))), tables[places < np.repeat(needed, sizes)]


@bare_kernel
def _clear_left_bits(tables: np.ndarray, where: np.ndarray, flags: np.ndarray, words: np.ndarray) -> None:
    for i in range(len(flags)):
        start, bit, first_word, stop_word = where[i, 0], where[i, 1], where[i, 2], where[i, 3]
        tables[start] ^= (flags[i] & MISSING_LEFT) << bit
        for code in range(32 * (stop_word - first_word)):
            tables[start + 1 + code] ^= (words[first_word + (code >> 5)] >> (code & 31) & 1) << bit
