"""What a model keeps of its training rows: enough to tell that a holdout was among them, but not one row.

It is a count sketch (Charikar, Chen and Farach-Colton, 2002). Each distinct row adds +1 or -1, by its hash,
to one of far fewer counters. A row's counter times its sign is then 1 on average if the row was there and 0
if not, under the noise of the counter's other rows. With 16 rows a counter, one row stands a quarter of a
standard deviation above that noise, and 500 rows stand 5.6 above it.

A row counts once however often it occurs, or its copies would lift it out of the noise. Where the rows can be
told apart without their yes/no columns, those are not hashed at all, and so can't be guessed from the record.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from boostgate.data.drift import Profile
from boostgate.data.row_hashes import RowHashes
from boostgate.runtime.hashing import make_key
from boostgate.support.model_files import require

_ROWS_A_COUNTER = 16
# Repeats hide part of a leak, which more counters make up for. At 9 rows each, a yes/no column that is hashed
# is guessed 59% of the time.
_FEWEST_ROWS_A_COUNTER = 9
_SMALL_HOLDOUT = 500  # the size for which a whole leak must still show
_MOST_COUNTERS = 192_000  # of a byte each. With the profile and the header that is under 256 kB
_MOST_SKETCHES = 64
_FLAGS_MATTER = (
    0.99  # they are hashed if fewer than this share of the distinct rows stay distinct without them
)
_N_SALTS = 251  # few, so that the salt is no checksum of the data
_MOST_COPIES = 1 << 40


class Overlap(NamedTuple):
    """How many of a holdout's distinct rows were trained on."""

    n_sampled: int
    n_known: float  # from a record it is an estimate, which noise may take below 0 or above them all
    expected_share: float  # for new rows from the same source
    noise: float = 0.0  # the standard error of `n_known`


@dataclass(frozen=True)
class Repeats:
    """How many distinct rows occur how often, and so how many new rows will equal an old one."""

    n_rows: tuple[
        int, ...
    ]  # by the half-octave of their count: once, (none), twice, 3 times, 4 or 5, 6 or 7, ...

    @classmethod
    def of(cls, counts: np.ndarray) -> Repeats:
        repeated = counts[counts > 1]
        sizes = np.bincount((2 * np.log2(repeated)).astype(np.intp), minlength=1)
        sizes[0] = len(counts) - len(repeated)
        return cls(tuple(sizes.tolist()))

    def among(self, n_new: int) -> tuple[float, float]:
        """Of so many new rows: how many are distinct, and the share of those that equal an old row.

        A new row is unknown as often as an old one is single (Good and Turing), less the new rows' own
        repeats (Good and Toulmin). That holds for fewer new rows than old ones. Of more, a smaller share is
        known.
        """
        n_rows = np.array(self.n_rows, float)
        bounds = np.ceil(2.0 ** (np.arange(len(n_rows) + 1) / 2))
        copies = (bounds[:-1] + bounds[1:] - 1) / 2  # the middle of each range
        drawn = min(n_new / (copies @ n_rows), 0.25)
        distinct = n_rows @ (1 - (1 - drawn) ** copies)
        unknown = n_rows[0] * drawn - n_rows[2:3].sum() * drawn**2
        return distinct * n_new / (drawn * (copies @ n_rows)), float(np.clip(1 - unknown / distinct, 0, 1))


@dataclass(frozen=True, eq=False)
class CountSketch:
    """The rows of one fit."""

    counters: np.ndarray  # int8
    # It follows from all the rows. Without it, two models' counters would differ by exactly the rows that
    # were added.
    salt: int
    flags: (
        tuple[int, ...] | None
    )  # the categorical features that were left out with the other flags, if any were
    repeats: Repeats
    coverage: float  # the least share of all possible rows that the training rows take up

    @classmethod
    def of(cls, hashes: RowHashes, flags: Sequence[int], chance_equal: float) -> CountSketch:
        """`chance_equal` is the chance that another row equals a typical one."""
        distinct, counts = _distinct(hashes.fine)
        left_out: tuple[int, ...] | None = tuple(flags)
        if len(distinct) < _FLAGS_MATTER * len(hashes.fine):
            whole = _distinct(hashes.whole)
            if len(distinct) < _FLAGS_MATTER * len(whole[0]):
                (distinct, counts), left_out = whole, None
        repeats = Repeats.of(counts)
        n_distinct, known = repeats.among(_SMALL_HOLDOUT)
        load = max(_FEWEST_ROWS_A_COUNTER, _ROWS_A_COUNTER * n_distinct / _SMALL_HOLDOUT * (1 - known) ** 2)
        size = _foldable(min(int(len(distinct) / load), _MOST_COUNTERS))
        salt = int(distinct.sum()) % _N_SALTS
        sums = np.bincount(*_places_and_signs(distinct, salt, size), size) if size else np.zeros(0)
        return cls(
            _as_counters(sums), salt, left_out, repeats, round(min(1.0, len(distinct) * chance_equal), 3)
        )

    def hashed(self, hashes: RowHashes) -> np.ndarray:
        return hashes.whole if self.flags is None else hashes.fine

    def votes(self, hashes: np.ndarray) -> np.ndarray:
        """On average 1 for a known row, and 0 for any other."""
        if not len(self.counters):
            return np.zeros(len(hashes))
        places, signs = _places_and_signs(hashes, self.salt, len(self.counters))
        return signs * self.counters[places]

    def find(self, hashes: RowHashes) -> Overlap:
        distinct, counts = _distinct(self.hashed(hashes))
        return _overlap(self.votes(distinct), max(self.repeats.among(int(counts.sum()))[1], self.coverage))

    def folded(self) -> CountSketch:
        """With half the counters, as if it had been made so."""
        return dataclasses.replace(self, counters=_as_counters(self.counters.reshape(2, -1).sum(axis=0)))


@dataclass(frozen=True, eq=False)
class TrainingRecord:
    """A sketch for the first fit and for each warm start, and the last fit's profile of the columns."""

    sketches: tuple[CountSketch, ...]
    profile: Profile

    def after(self, earlier: TrainingRecord | None) -> TrainingRecord:
        """The record of a warm start. Past the limits, fits are kept less exactly, or the oldest dropped."""
        if earlier is None:
            return self
        (new,) = self.sketches
        old = [each for each in earlier.sketches if not np.array_equal(each.counters, new.counters)]
        sketches = [*old, new][-_MOST_SKETCHES:]
        while sum(len(each.counters) for each in sketches) > _MOST_COUNTERS:
            at = int(np.argmax([len(each.counters) for each in sketches]))
            if len(sketches[at].counters) % 2:
                del sketches[0]
            else:
                sketches[at] = sketches[at].folded()
        return dataclasses.replace(self, sketches=tuple(sketches))

    def find(self, hashes: Sequence[RowHashes]) -> list[Overlap]:
        """For each sketch, given the rows' hashes under its `flags`. Of several, lastly for all together."""
        pairs = list(zip(self.sketches, hashes, strict=True))
        found = [sketch.find(own) for sketch, own in pairs]
        if len(found) == 1:
            return found
        # A holdout may be spread over the fits. Their noise is not independent where they share rows.
        rows = np.unique(hashes[0].whole, return_index=True)[1]
        votes = sum(sketch.votes(sketch.hashed(own)[rows]) for sketch, own in pairs)
        return [*found, _overlap(np.asarray(votes), sum(each.expected_share for each in found))]

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        fits = [
            {
                "n_counters": len(each.counters),
                "salt": each.salt,
                "flags": None if each.flags is None else list(each.flags),
                "repeats": list(each.repeats.n_rows),
                "coverage": each.coverage,
            }
            for each in self.sketches
        ]
        counters = np.concatenate([each.counters for each in self.sketches]).view(np.uint8)
        return {"fits": fits, "profile": self.profile.to_json()}, {"counters": counters}

    @classmethod
    def from_stored(cls, record: Any, arrays: Mapping[str, np.ndarray]) -> TrainingRecord:
        counters, fits = arrays["counters"], record["fits"]
        sizes = [fit["n_counters"] for fit in fits]
        are_sound = _are_counts(sizes) and 0 < len(sizes) <= _MOST_SKETCHES and counters.dtype == np.uint8
        require(are_sound and counters.shape == (sum(sizes),), "the record of training rows lacks counters")
        parts = np.split(counters.view(np.int8), np.cumsum(sizes)[:-1])
        return cls(tuple(map(_sketch_from, parts, fits)), Profile.from_json(record["profile"]))


def _overlap(votes: np.ndarray, expected_share: float) -> Overlap:
    """The signs of unknown rows are coin tosses, so the votes' squares sum to the variance."""
    return Overlap(len(votes), float(votes.sum()), expected_share, math.sqrt(max(1.0, votes @ votes)))


def _sketch_from(counters: np.ndarray, fit: Mapping[str, Any]) -> CountSketch:
    flags, n_rows, coverage = fit["flags"], fit["repeats"], fit["coverage"]
    are_sound = (
        _are_counts([fit["salt"], *(flags or [])])
        and _are_counts(n_rows)
        and sum(n_rows) > 0
        and len(n_rows) < 128
    )
    require(are_sound and 0 <= coverage <= 1, "the record of training rows has impossible counts")
    return CountSketch(
        counters, fit["salt"], None if flags is None else tuple(flags), Repeats(tuple(n_rows)), coverage
    )


def _are_counts(values: Any) -> bool:
    return isinstance(values, list) and all(type(each) is int and 0 <= each < _MOST_COPIES for each in values)


def _distinct(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With their counts. Sorting is several times quicker than `np.unique`."""
    ordered = np.sort(hashes)
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
    return ordered[starts], np.diff(starts, append=len(ordered))


def _places_and_signs(hashes: np.ndarray, salt: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The hashes are sums of their cells', so they are mixed once more: by xorshift and an odd factor."""
    mixed = (hashes ^ (hashes >> 32)) * np.int64(make_key("training record", salt) | 1)
    return (mixed >> 31 & 0xFFFFFFFF).astype(np.uint32) % np.uint32(size), np.where(mixed < 0, -1.0, 1.0)


def _foldable(size: int) -> int:
    """Rounded down to five significant bits, so that a large sketch can be halved many times."""
    step = 1 << max(0, size.bit_length() - 5)
    return size // step * step


def _as_counters(sums: np.ndarray) -> np.ndarray:
    return sums.clip(-127, 127).astype(np.int8)
