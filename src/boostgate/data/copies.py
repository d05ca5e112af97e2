"""Which rows are copies of each other, and which agree only by coincidence.

Equal rows of three yes/no columns are coincidences: new rows will equal them too, so they belong on both
sides of a split. Equal rows of eight measurements are copies, and a model that is scored on one after
training on the other flatters itself. So are a customer's visits, which repeat her income and her address.

The evidence is the *surprise* of an agreement: minus the logarithm of the chance that a random row has those
values, by the columns' own frequencies, as in record linkage (Fellegi and Sunter, 1969). A column that
another one explains, as a postcode explains the city, adds only what is left of it. Rows are copies if
chance would seldom give one of them such a twin anywhere in the table.

All of this works on fingerprints of 34 bytes a row at most. They depend on their own row alone, so batches
and workers make them apart, and the groups don't depend on how the rows were divided.
"""

from __future__ import annotations

import functools
import math
import zlib
from typing import NamedTuple

import numpy as np

from boostgate.data.matrix import Matrix, SparseMatrix
from boostgate.runtime.hashing import derive_key
from boostgate.runtime.jit import bare_kernel, inline, kernel, read_only

_FEATURE_SLOTS = 16  # a wider table shares each slot among neighbouring columns, which joins keep together
_N_PRINTS = 1 << 16
_CHANCE_TWINS = 0.1  # how many twins chance may give a row that counts as copied
# A value that few rows share is a measurement or an id. One that more share is a level, such as a shop: new
# rows will have it too, and all that it determines agrees by no surprise.
_FEW_ROWS = 40
# Coarse columns depend on each other in more ways than their pairs show. Counted in full, half the rows of
# the letter images in UCI's collection would be near-copies.
_COARSE_WEIGHT = 0.6
_LARGEST_SHARE = 0.05  # more equal rows than this are a default, such as all zeros, and would skew any split
_SAMPLED_ROWS = 4096  # enough to see which columns explain each other
_PROBED_ROWS = 1 << 15  # twins that so many rows don't show are too few to sway a score
_TILE_ROWS = 256  # their prints and cells stay in the cache, whether the matrix is stored by row or by column


class Frequencies(NamedTuple):
    """What the surprise of an agreement is worked out from. Slots are taken in `order`, the finest first."""

    counts: np.ndarray  # int32 (slots, prints)
    n_rows: int
    information: np.ndarray  # by slot: minus the logarithm of the chance that two rows agree in it
    order: np.ndarray
    is_fine: np.ndarray  # whether few rows share a typical value
    left_over: np.ndarray  # [a, b]: the share of slot b's surprise that remains once slot a agrees
    needed: np.ndarray  # by the number of slots that agree: the surprise that makes copies
    verdicts: np.ndarray  # by the bits of the slots that agree: 1 for twins, 0 for none, -1 until asked


def fingerprints(matrix: Matrix, labels: np.ndarray | None = None) -> np.ndarray:
    """uint16 (rows, slots): a hash of each column, or of a few neighbours, and last of the encoded labels."""
    n_rows, n_features = matrix.shape
    n_slots = min(n_features, _FEATURE_SLOTS)
    slots = np.arange(n_features) * n_slots // n_features
    prints = np.zeros((n_rows, n_slots + (labels is not None)), np.uint16)
    if isinstance(matrix, SparseMatrix):
        _add_entries(matrix.row_starts, matrix.features, matrix.values, slots, prints)
    else:
        for rows, block in matrix.blocks(max(1, n_rows)):
            _add_values(*block.flat(), slots, prints[rows])
            for at, texts in block.unseen.items():
                hashes = [zlib.crc32(str(text).encode(errors="replace")) for text in texts.levels]
                prints[rows, slots[at]] += np.array([*hashes, 0]).astype(np.uint16)[texts.codes]
    if labels is not None:
        columns = read_only(labels, np.float64).reshape(n_rows, -1)
        _add_values(columns.ravel(), columns.shape[1], 1, np.full(columns.shape[1], n_slots), prints)
    return prints


def copy_groups(prints: np.ndarray, near: bool = True) -> np.ndarray | None:
    """For each row, the position of the first of its copies, or its own. None if no row has a copy.

    With `near`, rows that agree in only some slots count too. Groups join only where their first rows are
    such twins, so a chain of rows that each resemble the next doesn't become one group.
    """
    prints = np.ascontiguousarray(prints)
    n_rows = len(prints)
    rows = np.arange(n_rows)
    if n_rows < 2:
        return None
    first_equal = _first_equal(prints)
    distinct = rows[first_equal == rows]
    sample = _sample_of(distinct)
    frequencies = _frequencies(prints, prints[sample])
    leaders = rows.copy()
    if near:
        _join_all_twins(prints, distinct, frequencies, leaders)
    is_copied = _copied_rows(prints, first_equal, sample, frequencies)
    _follow_equal_rows(prints, first_equal, frequencies, leaders, is_copied)
    too_many = np.bincount(leaders)[leaders] > max(_FEW_ROWS / 4, _LARGEST_SHARE * n_rows)
    leaders[too_many] = rows[too_many]
    return None if np.array_equal(leaders, rows) else leaders


def chance_twins(prints: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many equal rows chance would give each of these rows, and which slots hold measurements or ids."""
    prints = np.ascontiguousarray(prints)
    distinct = np.flatnonzero(_first_equal(prints) == np.arange(len(prints)))
    frequencies = _frequencies(prints, prints[_sample_of(distinct)])
    return _chance_twins(prints[rows], frequencies), frequencies.is_fine


def _sample_of(distinct: np.ndarray) -> np.ndarray:
    """Drawn from the distinct rows, as among copies every column would seem to explain every other."""
    return np.random.default_rng(0).choice(distinct, min(len(distinct), _SAMPLED_ROWS), replace=False)


def _frequencies(prints: np.ndarray, sample: np.ndarray) -> Frequencies:
    n_rows, n_slots = prints.shape
    counts = np.zeros((n_slots, _N_PRINTS), np.int32)
    _count(prints, counts)
    sharing = _sharing(sample, counts)
    by_chance = np.minimum(sharing.mean(axis=1) / n_rows, 1 - 1e-9)
    together = np.zeros((n_slots, n_slots))
    _count_agreements(np.ascontiguousarray(sample.T), together)
    once_agreed = (together + by_chance) / (together.diagonal()[:, None] + 1)
    information = -np.log(by_chance)
    # Of all the sets of so many slots, some will agree by luck.
    n_sets = np.array([math.comb(n_slots, n_agreed) for n_agreed in range(n_slots + 1)])
    return Frequencies(
        counts=counts,
        n_rows=n_rows,
        information=information,
        order=np.argsort(-information, kind="stable"),
        is_fine=np.median(sharing, axis=1) <= min(_FEW_ROWS, _LARGEST_SHARE * n_rows) + n_rows / _N_PRINTS,
        left_over=np.minimum(-np.log(once_agreed) / information, 1),
        needed=np.log(n_rows * n_sets / _CHANCE_TWINS),
        verdicts=np.full(1 << n_slots, -1, np.int8),
    )


def _sharing(rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(slots, rows): how many rows of the table have each of these prints."""
    return np.array([own.take(column) for own, column in zip(counts, rows.T, strict=True)])


def _copied_rows(
    prints: np.ndarray, first_equal: np.ndarray, sample: np.ndarray, frequencies: Frequencies
) -> np.ndarray:
    """A mask of the rows that later ones equal beyond chance. Rare values count for more than common ones."""
    is_copied = np.bincount(first_equal, minlength=len(prints)) > 1
    if not is_copied.any():
        return is_copied
    # Where most rows that can be told apart have copies, the ordinary ones that repeat are copies too.
    telling = is_copied[sample[_chance_twins(prints[sample], frequencies) < _CHANCE_TWINS]]
    allowed = _CHANCE_TWINS + _FEW_ROWS * (telling.sum() / (len(telling) + 1)) ** 4
    is_copied[is_copied] = _chance_twins(prints[is_copied], frequencies) < allowed
    return is_copied


def _chance_twins(rows: np.ndarray, frequencies: Frequencies) -> np.ndarray:
    order = frequencies.order
    shares = np.empty(len(order))
    for place, slot in enumerate(order):
        shares[slot] = frequencies.left_over[order[:place], slot].min(initial=1)
    own = _sharing(rows, frequencies.counts) / frequencies.n_rows
    return frequencies.n_rows * np.exp((np.log(own) * shares[:, None]).sum(axis=0))


def _join_all_twins(
    prints: np.ndarray, distinct: np.ndarray, frequencies: Frequencies, leaders: np.ndarray
) -> None:
    """Band by band. In a large table, a band is searched whole only if a sample of its keys has twins."""
    bands, step = _bands(frequencies, len(distinct)), len(distinct) // _PROBED_ROWS
    by_slot = np.ascontiguousarray(prints.T) if bands and step > 1 else None
    is_distinct = np.zeros(len(prints), bool)
    is_distinct[distinct] = True
    for band in bands:
        if by_slot is not None:
            keys, before = functools.reduce(np.add, (by_slot[slot] for slot in band)), leaders.sum()
            probed = np.flatnonzero((keys < _N_PRINTS // step) & is_distinct)
            _join_twins(prints, probed, band, frequencies, leaders)
            if leaders.sum() == before:
                continue
        _join_twins(prints, distinct, band, frequencies, leaders)


def _bands(frequencies: Frequencies, n_distinct: int) -> list[np.ndarray]:
    """Sets of slots that few rows share by chance. Twins are looked for among the rows that share one.

    A band is a run of slots: in the table's order, which keeps a customer's columns together, or in order of
    information, which parts them from the times and amounts that differ in every row.
    """
    information = frequencies.information
    if _twin_surprise(len(frequencies.verdicts) - 1, frequencies) <= frequencies.needed[-2]:
        return []  # the table is too coarse for any
    useful, enough = np.flatnonzero(information > 0.01), math.log(n_distinct)
    bands = set()
    for order in (useful, useful[np.argsort(information[useful], kind="stable")]):
        for start in range(len(order)):
            run = np.roll(order, -start)
            length = np.searchsorted(np.cumsum(information[run]), enough) + 1
            if length < len(run):
                bands.add(frozenset(run[:length].tolist()))
    least = (sorted(band) for band in bands if not any(other < band for other in bands))
    return [np.array(band) for band in sorted(least)]


@inline
def _print_of(value: float, feature: int) -> int:
    """0 for a zero, so that sparse rows may skip theirs."""
    bits = -1 if np.isnan(value) else np.float64(value).view(np.int64)
    return (derive_key(bits, feature) & (_N_PRINTS - 1)) * (value != 0)


@bare_kernel
def _add_values(
    flat: np.ndarray, row_step: int, feature_step: int, slots: np.ndarray, prints: np.ndarray
) -> None:
    for start in range(0, len(prints), _TILE_ROWS):
        for feature in range(len(slots)):
            values, out = flat[start * row_step + feature * feature_step :], prints[start:, slots[feature]]
            for row in range(min(_TILE_ROWS, len(out))):
                out[row] += _print_of(values[np.uint64(row * row_step)], feature)


@bare_kernel
def _add_entries(
    row_starts: np.ndarray, features: np.ndarray, values: np.ndarray, slots: np.ndarray, prints: np.ndarray
) -> None:
    for row in range(len(prints)):
        for entry in range(row_starts[row], row_starts[row + 1]):
            prints[row, slots[features[entry]]] += _print_of(values[entry], np.int64(features[entry]))


@bare_kernel
def _count(prints: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(prints)):
        for slot in range(prints.shape[1]):
            counts[slot, prints[row, slot]] += 1


@kernel
def _count_agreements(by_slot: np.ndarray, together: np.ndarray) -> None:
    """[a, b]: how often a row agrees in slot b with the last one that agreed with it in slot a."""
    last = np.full(_N_PRINTS, -1, np.int16)  # the sample has fewer rows than that can count
    rows, others = np.empty(by_slot.shape[1], np.uint16), np.empty(by_slot.shape[1], np.uint16)
    for slot in range(len(by_slot)):
        n_pairs = 0
        for row, own in enumerate(by_slot[slot]):
            rows[n_pairs], others[n_pairs] = row, last[own]
            n_pairs, last[own] = n_pairs + (last[own] >= 0), row
        for own in by_slot[slot]:
            last[own] = -1
        for second in range(len(by_slot)):
            column, n_agreed = by_slot[second], 0
            for pair in range(n_pairs):
                n_agreed += column[rows[pair]] == column[others[pair]]
            together[slot, second] = n_agreed


@kernel
def _first_equal(prints: np.ndarray) -> np.ndarray:
    firsts = np.empty(len(prints), np.int64)
    table = np.full(_table_size(len(prints)), -1, np.int64)
    for row in range(len(prints)):
        key = 0
        for slot in range(prints.shape[1]):
            key = key * 1_000_003 + prints[row, slot]
        cell = derive_key(key, 0) & (len(table) - 1)
        while table[cell] >= 0 and _agreed(prints, row, table[cell]) != (1 << prints.shape[1]) - 1:
            cell = (cell + 1) & (len(table) - 1)
        if table[cell] < 0:
            table[cell] = row
        firsts[row] = table[cell]
    return firsts


@kernel
def _join_twins(
    prints: np.ndarray, rows: np.ndarray, band: np.ndarray, frequencies: Frequencies, leaders: np.ndarray
) -> None:
    """Compare each row with the last one that shared the band. A leader is never after its follower."""
    table = np.zeros((_table_size(len(rows)), 2), np.uint32)  # part of a key, never 0, and a row
    for row in rows:
        key = 0
        for slot in band:
            key = key * 1_000_003 + prints[row, slot]
        key = derive_key(key, 0)
        cell, tag = key & (len(table) - 1), (key >> 31) | 1
        while table[cell, 0] != 0 and table[cell, 0] != tag:
            cell = (cell + 1) & (len(table) - 1)
        if table[cell, 0] == tag:
            ours, theirs = _leader(leaders, row), _leader(leaders, np.int64(table[cell, 1]))
            if ours != theirs and _are_twins(prints, ours, theirs, frequencies):
                leaders[max(ours, theirs)] = min(ours, theirs)
        table[cell, 0], table[cell, 1] = tag, row


@kernel
def _follow_equal_rows(
    prints: np.ndarray,
    first_equal: np.ndarray,
    frequencies: Frequencies,
    leaders: np.ndarray,
    tied: np.ndarray,
) -> None:
    """Give every row its final leader. Equal rows follow their first if it is `tied`, or has twins."""
    for row in range(len(prints)):
        if leaders[row] != row:
            leaders[row] = leaders[leaders[row]]
            tied[row] = tied[leaders[row]] = True
    for row in range(len(prints)):
        first = first_equal[row]
        if first != row and (tied[first] or _are_twins(prints, row, first, frequencies)):
            leaders[row] = leaders[first]


@bare_kernel
def _twin_surprise(agreed: int, frequencies: Frequencies) -> float:
    """That two rows agree in the slots whose bits are set.

    Among a customer's visits, her income seems to explain her weight, though each is evidence of its own. So
    here no fine slot explains another. In return the finest doesn't count, since it may be a postcode that
    does explain the rest.
    """
    total, is_finest = 0.0, True
    for place in range(len(frequencies.order)):
        slot, share = frequencies.order[place], 1.0
        if not agreed >> slot & 1:
            continue
        for earlier in frequencies.order[:place]:
            if agreed >> earlier & 1 and not frequencies.is_fine[earlier]:
                share = min(share, frequencies.left_over[earlier, slot])
        if not frequencies.is_fine[slot]:
            share *= _COARSE_WEIGHT
        elif is_finest:
            share, is_finest = 0.0, False
        total += share * frequencies.information[slot]
    return total


@inline
def _are_twins(prints: np.ndarray, row: int, other: int, frequencies: Frequencies) -> bool:
    agreed = _agreed(prints, row, other)
    if frequencies.verdicts[agreed] < 0:
        n_agreed = 0
        for slot in range(prints.shape[1]):
            n_agreed += agreed >> slot & 1
        frequencies.verdicts[agreed] = _twin_surprise(agreed, frequencies) > frequencies.needed[n_agreed]
    return frequencies.verdicts[agreed] == 1


@inline
def _agreed(prints: np.ndarray, row: int, other: int) -> int:
    """A bit for each slot in which two rows agree."""
    bits = 0
    for slot in range(prints.shape[1]):
        bits |= (prints[row, slot] == prints[other, slot]) * (1 << slot)
    return bits


@inline
def _leader(leaders: np.ndarray, row: int) -> int:
    while leaders[row] != row:
        row = leaders[row]
    return row


@inline
def _table_size(n_keys: int) -> int:
    size = 2
    while size < 2 * n_keys:
        size *= 2
    return size
