"""The ways of dividing rows, on which every split of the library and of the gate is built.

They work on *units*: one integer for each row, equal for rows that must stay on one side. Where rows are
independent, a row's unit is its number. `deal`, `drawn` and `hashed_folds` look at each unit alone, so a
batch of a file, or a worker's shard, finds its own part of a split without seeing the other rows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from boostgate.runtime.hashing import make_key

_GOLDEN, _MIX_1, _MIX_2 = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_BLOCK_UNITS = 1 << 13


def deal(units: np.ndarray, n_folds: int, key: int) -> np.ndarray:
    """Each unit's fold. Every run of `n_folds` units gives one to each fold, starting at a random one.

    So the folds are equal in size, and each is spread evenly over the data.
    """

    def folds(units: np.ndarray) -> np.ndarray:
        mixed = (units // n_folds).astype(np.uint64) + np.uint64(key)
        for factor in (_GOLDEN, _MIX_1):
            mixed *= factor
            mixed ^= mixed >> np.uint64(32)
        return (units % n_folds + (mixed >> np.uint64(33)).astype(np.int64)) % n_folds

    return _in_blocks(folds, units, np.int64)


def drawn(units: np.ndarray, share: float, key: int) -> np.ndarray:
    """A mask that takes each unit with this chance. It is `hashing.uniform`, for any order of units."""
    if share >= 1:
        return np.ones(len(units), bool)

    def mask(units: np.ndarray) -> np.ndarray:
        mixed = (units.astype(np.uint64) + np.uint64(1)) * _GOLDEN + np.uint64(key)
        for shift, factor in ((30, _MIX_1), (27, _MIX_2)):
            mixed ^= mixed >> np.uint64(shift)
            mixed *= factor
        mixed ^= mixed >> np.uint64(31)
        return (mixed >> np.uint64(11)).view(np.int64) < share * 2.0**53

    return _in_blocks(mask, units, bool)


def _in_blocks(function: Callable[[np.ndarray], np.ndarray], units: np.ndarray, dtype: type) -> np.ndarray:
    """Over all rows at once, a hash's temporary arrays would be the peak of a fit's memory."""
    out: np.ndarray = np.empty(units.shape, dtype)
    for start in range(0, len(units), _BLOCK_UNITS):
        out[start : start + _BLOCK_UNITS] = function(units[start : start + _BLOCK_UNITS])
    return out


def hashed_folds(units: np.ndarray, n_bits: int) -> np.ndarray:
    """Each unit's fold among 2 ** `n_bits`, independent of its neighbours' folds and of any seed."""
    folds = np.zeros(len(units), np.int64)
    for bit in range(n_bits):
        folds |= drawn(units, 0.5, make_key(f"fold {bit}")).astype(np.int64) << bit
    return folds


def shuffled_within(strata: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Each item's place in a queue that is sorted by stratum, and random within one.

    Taking every k-th place then gives each stratum its share.
    """
    shuffled = generator.permutation(len(strata))
    places = np.empty(len(strata), np.int64)
    places[shuffled[np.argsort(strata[shuffled], kind="stable")]] = np.arange(len(strata))
    return places


def cut_by_time(times: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """Each row's period, from 0, if the rows are cut in order of time near each of these rising shares.

    Equal times stay together, so there are at most as many periods as different times.
    """
    _, places, counts = np.unique(times, return_inverse=True, return_counts=True)
    if len(counts) < 2:
        return np.zeros(len(times), np.int64)
    before = np.cumsum(counts)[:-1] / len(times)
    cuts, steps = np.array([1 + np.abs(before - share).argmin() for share in shares]), np.arange(len(shares))
    # Where two cuts would meet, they move apart.
    cuts = np.minimum(np.maximum.accumulate(cuts - steps), max(1, len(counts) - len(shares))) + steps
    return np.searchsorted(cuts, np.arange(len(counts)), "right")[places]


def numbered(codes: np.ndarray) -> np.ndarray:
    """The same units, numbered from 0 in the order of their first rows."""
    _, firsts, members = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[members]


def joined(groupings: Sequence[np.ndarray]) -> np.ndarray:
    """The smallest units that keep every one of these groupings whole, `numbered`.

    They are the connected components of rows that share a code. Each row points at a lower row of its
    unit; the lowest in each group is handed on, and pointers are followed, until nothing changes.
    """
    if len(groupings) == 1:
        return numbered(groupings[0])
    members = [np.unique(codes, return_inverse=True)[1] for codes in groupings]
    roots = np.arange(len(members[0]))
    while True:
        before = roots.copy()
        for own in members:
            lowest = np.full(len(roots), len(roots))
            np.minimum.at(lowest, own, roots)
            np.minimum.at(roots, roots.copy(), lowest[own])
            while not np.array_equal(roots, roots[roots]):
                roots = roots[roots]
        if np.array_equal(before, roots):
            return numbered(roots)
