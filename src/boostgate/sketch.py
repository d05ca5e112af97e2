"""The training sketch that release 2 kept beside a registered model. It is still read, and no longer made.

It holds the lowest of the rows' hashes. Rows whose hashes are that low are a random sample of any table, so
the share of them that it knows estimates the share of all.
"""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
import pydantic

from boostgate.data.columns import Column, Levels, Numbers, as_numbers
from boostgate.data.drift import stability_index
from boostgate.data.frames import Frame
from boostgate.data.training_record import Overlap
from boostgate.data.values import as_number, plain

SKETCH_FILE = "training_sketch.json"
_PROFILED_ROWS = 50_000
_MISSING = np.uint64(0x7FF8 << 48)


class ColumnProfile(pydantic.BaseModel):
    """The shares of its deciles or of its common values, which are kept only as hashes."""

    name: str
    is_time: bool = False
    edges: list[float] = []
    levels: list[int] = []
    shares: list[float] = []

    def counts(self, keys: np.ndarray) -> np.ndarray:
        if self.edges:
            numbers = _numbers(keys)
            bins = np.where(np.isnan(numbers), len(self.edges) + 1, np.searchsorted(self.edges, numbers))
            return np.bincount(bins, minlength=len(self.edges) + 2)
        common = [np.count_nonzero(keys == np.uint64(level)) for level in self.levels]
        return np.array([*common, len(keys) - sum(common)])


class TrainingSketch(pydantic.BaseModel):
    version: Literal[1] = 1
    n_rows: int
    named: bool
    columns: list[ColumnProfile]
    repeated_share: float  # of the rows that another row equals
    hashes: str  # ascending 64-bit integers, little-endian, in base 64
    is_whole: bool  # no hash was left out

    def compare(self, frames: Iterable[Frame], n_rows: int) -> tuple[Overlap, dict[str, float]]:
        """Also each column's population stability index beyond chance. `frames` have its columns."""
        known = np.frombuffer(base64.b64decode(self.hashes), "<u8")
        sampled, samples = [], []
        for frame in frames:
            hashes, sample = _hashed(frame, self.columns, n_rows)
            sampled.append(hashes if self.is_whole else hashes[hashes <= known[-1]])
            samples.append(sample)
        distinct, counts = np.unique(np.concatenate(sampled), return_counts=True)
        # Good and Turing: a new row is a known one as often as a known row repeats. The other rows' own
        # repeats count too, as duplicates may have been dropped before training.
        expected = max(self.repeated_share, float(np.mean(counts > 1)) if len(counts) else 0.0)
        overlap = Overlap(len(distinct), int(np.isin(distinct, known).sum()), expected)
        n_profiled = min(self.n_rows, _PROFILED_ROWS)
        return overlap, {
            column.name: stability_index(np.array(column.shares), n_profiled, column.counts(keys))
            for column, keys in zip(self.columns, np.concatenate(samples, axis=1), strict=True)
            if not column.is_time
        }


def _hashed(frame: Frame, columns: Sequence[ColumnProfile], n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's hash, and the keys of a sample of the rows: (columns, rows)."""
    hashes, samples = np.zeros(frame.n_rows, np.uint64), []
    is_sampled = np.random.default_rng(0).random(frame.n_rows) * n_rows < _PROFILED_ROWS
    for at, column in enumerate(columns):
        keys = _keys(frame.column(at), column.is_time)
        hashes = _mixed(hashes ^ keys)
        samples.append(keys[is_sampled])
    return hashes, np.array(samples)


def _mixed(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's step, in place."""
    bits += np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits


def _keys(column: Column, is_time: bool) -> np.ndarray:
    """64 bits for each value, the same whether 3 was stored as text, an integer or any float."""
    if isinstance(column, Levels) and not is_time:
        return np.array([*map(_level_key, column.levels), _MISSING], np.uint64)[column.codes]
    numbers = np.empty(len(column), np.float64 if is_time else np.float32)
    with np.errstate(over="ignore"):
        (as_numbers(column, is_time) if isinstance(column, Levels) else column).write(numbers)
    return np.where(np.isnan(numbers), _MISSING, (numbers.astype(np.float64) + 0.0).view(np.uint64))


def _level_key(level: object) -> np.uint64:
    level = plain(level)
    if (number := as_number(level)) is not None:
        return _keys(Numbers(np.array([number])), is_time=False)[0]
    digest = hashlib.blake2b(str(level).encode(errors="replace"), digest_size=8).digest()
    return np.uint64(int.from_bytes(digest, "little")) | _MISSING  # as a number, text is NaN


def _numbers(keys: np.ndarray) -> np.ndarray:
    return keys.view(np.float64)
