"""Which rows of a holdout are copies of training rows, when the training data itself is at hand.

Equal rows are found exactly. The question is whether they accuse anyone, and any of these says that they do:

- There are more than the training rows' own repeats and the near misses explain. Without either, one is
enough. - They are rows that chance would hardly ever repeat, by the columns' frequencies. Then one is enough,
however often
  the training rows repeat each other, as they do after oversampling.
- Rows share measurements and always their target, and differ only in what a join or a new id has added.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, pdtrc

from boostgate.data.copies import chance_twins, copy_groups, fingerprints
from boostgate.data.drift import sampled
from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.data.row_hashes import EXACT_FLOAT32, row_hashes
from boostgate.data.schema import Schema
from boostgate.data.training_record import Overlap, Repeats
from boostgate.runtime.hashing import make_key

_FALSE_ALARMS = 1e-3
_RARITIES = (1e-9, 1e-6, 1e-4, 1e-2)  # rows with so few chance twins are counted apart, each set by itself
_MISJUDGED = 30  # the factor by which dependence among many columns may raise the chance of a coincidence
_REPEATS_ALLOWED = 2  # times what the training rows' own repeats explain, which is an estimate
_NEAR_MISSES_A_TWIN = 4  # chance gives at least so many, as a row can differ in any column
_MANY_COPIES = 0.1  # of the holdout
_FEW_VALUES = 40  # of a coarse column
_FEWEST_MEASUREMENTS, _MANY_MEASUREMENTS = 2, 4
_MOST_OTHER_TARGETS = (
    0.02  # among near-copies. A returning customer's outcome varies, and a joined row's doesn't
)


class HashedRows(NamedTuple):
    hashes: np.ndarray
    prints: np.ndarray
    targets: np.ndarray | None  # hashes too
    sample: DenseMatrix | None  # sparse rows have none

    @classmethod
    def of(
        cls, blocks: Iterable[Matrix], n_rows: int, schema: Schema, targets: np.ndarray | None
    ) -> HashedRows:
        hashes, prints, samples, start = [], [], [], 0
        for block in blocks:
            hashes.append(row_hashes(block, schema).whole)
            prints.append(fingerprints(_rounded(block)))
            samples += [sampled(block, start, n_rows)] if isinstance(block, DenseMatrix) else []
            start += block.shape[0]
        sample = DenseMatrix.stacked(samples) if samples else None
        return cls(np.concatenate(hashes), np.concatenate(prints), targets, sample)

    def grain(self) -> tuple[int, bool]:
        """How many columns of numbers have many values, and whether no column of any kind has."""
        if self.sample is None:
            return 0, False
        n_measured = sum(len(np.unique(column)) > _FEW_VALUES for column in self.sample.values.T)
        sizes = [len(set(texts.levels)) for texts in self.sample.unseen.values()]
        return n_measured, not n_measured and max(sizes, default=0) <= _FEW_VALUES


def _rounded(block: Matrix) -> Matrix:
    """As the hashes take numbers, so that a change of format changes no fingerprint."""
    if not isinstance(block, DenseMatrix):
        return block
    with np.errstate(over="ignore"):
        values = np.where(
            abs(block.values) < EXACT_FLOAT32, block.values.astype(np.float32), np.rint(block.values)
        )
    return DenseMatrix(values.astype(np.float64), block.unseen)


def copied_rows(training: HashedRows, holdout: HashedRows) -> np.ndarray:
    """A mask of the holdout's rows. None is marked unless coincidence can't explain them."""
    prints = np.concatenate([training.prints, holdout.prints])
    n_measured, is_coarse = training.grain()
    copied = _equal_rows(training.hashes, holdout.hashes, prints, is_coarse)
    if training.targets is None or holdout.targets is None:
        return copied
    targets = np.concatenate([training.targets, holdout.targets])
    prints = np.column_stack([prints, targets.astype(np.uint16)])
    if not copied.any():
        with_targets = training.hashes + training.targets, holdout.hashes + holdout.targets
        if (
            len(np.unique(holdout.targets)) > len(holdout.targets) / 2
        ):  # a measurement, which chance won't repeat
            copied = _beyond_repeats(*with_targets)
        if not copied.any():
            copied = _equal_rows(*with_targets, prints, is_coarse)
    if n_measured < _FEWEST_MEASUREMENTS:
        return copied
    if not copied.any() and n_measured >= _MANY_MEASUREMENTS:
        copied = _mass_copies(training, holdout, prints)
    return copied | _near_copies(prints, targets, len(training.hashes))


def is_beyond_repeats(overlap: Overlap) -> bool:
    """For an exact count: beyond 1%, and twice what repeats explain or halfway from that to all rows."""
    expected = overlap.expected_share
    limit = min(max(2 * expected, 0.01), (1 + expected) / 2)
    return overlap.n_known > 0 and bdtrc(int(overlap.n_known) - 1, overlap.n_sampled, limit) < _FALSE_ALARMS


def _beyond_repeats(training: np.ndarray, holdout: np.ndarray, least_expected: float = 0.0) -> np.ndarray:
    """All equal rows, if there are too many, and else none."""
    is_equal, expected = np.isin(holdout, training), max(_by_repeats(training, holdout), least_expected)
    overlap = Overlap(len(np.unique(holdout)), len(np.unique(holdout[is_equal])), expected)
    return is_equal & is_beyond_repeats(overlap)


def _by_repeats(training: np.ndarray, holdout: np.ndarray) -> float:
    return Repeats.of(np.unique(training, return_counts=True)[1]).among(len(holdout))[1]


def _equal_rows(training: np.ndarray, holdout: np.ndarray, prints: np.ndarray, is_coarse: bool) -> np.ndarray:
    is_equal = np.isin(holdout, training)
    if not is_equal.any():
        return is_equal
    _, firsts, kinds = np.unique(holdout, return_index=True, return_inverse=True)
    chances, is_known = chance_twins(prints, len(training) + firsts)[0], is_equal[firsts]
    is_near_miss = _near_misses(prints[: len(training)], prints[len(training) + firsts], is_known)
    # Training rows that were deduplicated have no repeats, and frequencies and near misses must speak
    # instead.
    by_frequencies = np.minimum(chances * len(training) / len(prints), 1).mean()
    by_near_misses = 1 - (1 - is_near_miss.mean()) ** (1 / _NEAR_MISSES_A_TWIN)
    if _beyond_repeats(training, holdout, max(by_frequencies, is_coarse * by_near_misses)).any():
        return is_equal
    by_repeats = _REPEATS_ALLOWED * _by_repeats(training, holdout)
    if _is_beyond(int(is_known.sum()), max(by_near_misses, by_repeats) * len(firsts)):
        return is_equal
    copied = np.zeros(len(firsts), bool)
    for rarity in _RARITIES:
        is_rare = chances < rarity
        n_near_misses = int((is_rare & is_near_miss & ~is_known).sum()) if is_coarse else 0
        if _is_beyond(
            int((is_rare & is_known).sum()), max(_MISJUDGED * chances[is_rare].sum(), n_near_misses)
        ):
            copied = is_rare & is_known
    return copied[kinds]


def _is_beyond(count: int, by_chance: float) -> bool:
    return count > 0 and pdtrc(count - 1, by_chance) < _FALSE_ALARMS


def _mass_copies(training: HashedRows, holdout: HashedRows, prints: np.ndarray) -> np.ndarray:
    """Oversampling makes rare values look common. The splitter's groups allow for that, if less strictly."""
    leaders, n_training = copy_groups(prints, near=False), len(training.hashes)
    is_copy = np.isin(holdout.hashes, training.hashes) & (
        leaders is not None and leaders[n_training:] < n_training
    )
    return is_copy & (is_copy.mean() >= _MANY_COPIES)


def _near_misses(training: np.ndarray, holdout: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """The holdout's rows from which a training row differs in just one slot.

    However the columns depend on each other, chance gives more of these than of equal rows. Copying gives
    none.
    """
    factors = np.array([make_key(slot) | 1 for slot in range(training.shape[1])])
    ours, firsts = np.unique(training @ factors, return_index=True)
    theirs, is_near = holdout @ factors, np.zeros(len(holdout), bool)
    for slot, factor in enumerate(factors):
        others, wanted = np.sort(ours - training[firsts, slot] * factor), theirs - holdout[:, slot] * factor
        is_near |= np.searchsorted(others, wanted, "right") - np.searchsorted(others, wanted) > is_known
    return is_near


def _near_copies(prints: np.ndarray, targets: np.ndarray, n_training: int) -> np.ndarray:
    """The last slot of `prints` is the target's. The training rows come first, so they lead their groups."""
    is_near = np.zeros(len(prints) - n_training, bool)
    leaders = copy_groups(prints[:, :-1])
    if leaders is None:
        return is_near
    rows = n_training + np.flatnonzero(leaders[n_training:] < n_training)
    agrees = prints[rows, :-1] == prints[leaders[rows], :-1]
    is_fine = chance_twins(prints[:, :-1], rows[:0])[1]
    rows = rows[(agrees[:, is_fine].sum(axis=1) >= _FEWEST_MEASUREMENTS) & ~agrees.all(axis=1)]
    has_same_target = targets[rows] == targets[leaders[rows]]
    if not len(rows) or has_same_target.mean() < 1 - _MOST_OTHER_TARGETS:
        return is_near
    _, kinds, counts = np.unique(targets, return_inverse=True, return_counts=True)
    by_chance = (counts[kinds[rows]] / len(targets)).mean()
    n_groups = len(np.unique(leaders[rows]))
    if bdtrc(int(has_same_target.mean() * n_groups) - 1, n_groups, by_chance) < _FALSE_ALARMS**2:
        is_near[rows[has_same_target] - n_training] = True
    return is_near
