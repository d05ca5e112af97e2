"""A small summary of training rows, which tells whether other rows are among them, or unlike them.

It keeps the lowest of the rows' hashes. Rows whose hashes are that low are a random sample of any table, so
the share of them that it knows estimates the share of all.
"""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pydantic

from boostgate.data.columns import Column, Levels, Numbers, as_numbers
from boostgate.data.dataset import Dataset
from boostgate.data.frames import Frame, as_frame
from boostgate.data.matrix import SparseMatrix
from boostgate.data.streamed import StreamedMatrix
from boostgate.data.values import as_number, plain
from boostgate.errors import ParameterError

SKETCH_FILE = "training_sketch.json"
_KEPT_HASHES = 1 << 14
_PROFILED_ROWS = 50_000
_RAREST_LEVEL = 0.02
_MISSING = np.uint64(0x7FF8 << 48)


class Overlap(NamedTuple):
    n_sampled: int  # distinct rows
    n_known: int
    expected_share: float  # for new rows from the same source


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

    @classmethod
    def of(cls, frames: Iterable[Frame], n_rows: int) -> TrainingSketch:
        """From batches with the same columns."""
        hashes: list[np.ndarray] = []
        samples = []
        for frame in frames:
            if not hashes:
                columns = [_empty_profile(name, frame.column(at)) for at, name in enumerate(frame.names)]
                named = frame.named
            own, sample = _hashed(frame, columns, n_rows)
            hashes.append(own)
            samples.append(sample)
        distinct, counts = np.unique(np.concatenate(hashes), return_counts=True)
        for column, keys in zip(columns, np.concatenate(samples, axis=1), strict=True):
            _fill_profile(column, keys)
        return cls(
            n_rows=n_rows,
            named=named,
            columns=columns,
            repeated_share=_repeated_share(counts),
            hashes=base64.b64encode(distinct[:_KEPT_HASHES].astype("<u8").tobytes()).decode(),
            is_whole=len(distinct) <= _KEPT_HASHES,
        )

    @classmethod
    def of_dataset(cls, data: Dataset) -> TrainingSketch | None:
        """None for sparse rows, which the gate doesn't replay."""
        if not isinstance(data, Dataset):
            raise ParameterError(f"training_data is a {type(data).__name__}. Give the Dataset of training.")
        return None if isinstance(data.matrix, SparseMatrix) else cls.of(_frames(data), data.n_rows)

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
        expected = max(self.repeated_share, _repeated_share(counts, by_row=False))
        overlap = Overlap(len(distinct), int(np.isin(distinct, known).sum()), expected)
        pairs = zip(self.columns, np.concatenate(samples, axis=1), strict=True)
        return overlap, {
            column.name: self._drift(column, keys) for column, keys in pairs if not column.is_time
        }

    def _drift(self, column: ColumnProfile, keys: np.ndarray) -> float:
        then, now = (np.maximum(each, 1e-3) for each in (column.shares, column.counts(keys) / len(keys)))
        by_chance = (len(now) - 1) * (1 / len(keys) + 1 / min(self.n_rows, _PROFILED_ROWS))
        return max(0.0, float(((now - then) * np.log(now / then)).sum()) - 4 * by_chance)


def _repeated_share(counts: np.ndarray, by_row: bool = True) -> float:
    weights = counts if by_row else np.ones(len(counts))
    return float(weights[counts > 1].sum() / max(1, weights.sum()))


def _frames(data: Dataset) -> Iterator[Frame]:
    features, matrix = data.schema.features, data.matrix
    for batch in (each for _, each in matrix.batches()) if isinstance(matrix, StreamedMatrix) else [matrix]:
        codes = as_frame(batch)

        def read(at: int, codes: Frame = codes) -> Column:
            column = codes.read(at)
            assert isinstance(column, Numbers)
            if features[at].categories:
                return Levels(np.nan_to_num(column.values, nan=-1).astype(np.intp), features[at].categories)
            return Numbers(column.values, is_time=features[at].kind == "time")

        yield Frame(data.feature_names, codes.n_rows, read, data.schema.named)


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


def _empty_profile(name: str, column: Column) -> ColumnProfile:
    is_numeric = isinstance(column, Numbers)
    return ColumnProfile(
        name=name, is_time=isinstance(column, Numbers) and column.is_time, edges=[0] * is_numeric
    )


def _fill_profile(column: ColumnProfile, keys: np.ndarray) -> None:
    numbers = _numbers(keys)
    if column.edges and (finite := numbers[np.isfinite(numbers)]).size:
        column.edges = np.unique(np.quantile(finite, np.arange(1, 10) / 10, method="lower")).tolist()
    elif not column.edges:
        levels, counts = np.unique(keys, return_counts=True)
        column.levels = levels[counts >= max(10, _RAREST_LEVEL * len(keys))].tolist()
    column.shares = (column.counts(keys) / len(keys)).round(5).tolist()
