"""The few operations in which every derived feature is written.

A feature is defined once, as a formula over these operations and ordinary arithmetic. Three back ends run
that formula: `BatchOperations` on NumPy columns, `RowOperations` on the floats of one row, and the ONNX
export's on the nodes of a graph. So the three can't drift apart, and a new kind of feature exports unasked.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from boostgate.data.derived.vocabulary import Vocabulary, distinct_texts, split_texts
from boostgate.data.matrix import DenseMatrix
from boostgate.data.schema import Schema

# One float64 for each row, in a back end's own form. It has +, -, *, / and, by a positive constant, // and %.
Value = Any

_MAX_DIRECT_KEY = 1 << 20  # below this, an array indexed by the key is small, and quicker than a search


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of numbers under whole keys. Any other key, and NaN, gets zeros."""

    keys: np.ndarray  # int64, rising from 0 or more; never empty
    values: np.ndarray  # (keys, numbers)

    def is_sound(self, n_keys: int) -> bool:
        """Whether arrays from a file make a table, of keys under `n_keys`."""
        keys, values = self.keys, self.values
        return (
            (keys.ndim, values.ndim) == (1, 2)
            and len(keys) == len(values) > 0 < values.shape[1]
            and bool(keys[0] >= 0 and keys[-1] < n_keys and (keys[1:] > keys[:-1]).all())
            and bool(np.isfinite(values).all())
        )

    @cached_property
    def padded(self) -> np.ndarray:
        """The values, and a last row of zeros, on which the place -1 lands."""
        return np.pad(self.values, ((0, 1), (0, 0)))

    def of_keys(self, keys: np.ndarray) -> np.ndarray:
        """(rows, numbers), for int64 keys with -1 for none."""
        if self.keys[-1] < _MAX_DIRECT_KEY:
            return self._by_key.take(np.minimum(keys, len(self._by_key) - 1), axis=0)
        places = np.searchsorted(self.keys[:-1], keys)
        return self.padded.take(np.where(self.keys[places] == keys, places, -1), axis=0)

    def of_key(self, key: float) -> list[float]:
        return self.padded[self._places.get(key, -1)].tolist()

    @cached_property
    def _by_key(self) -> np.ndarray:
        table = np.zeros((self.keys[-1] + 2, self.values.shape[1]), self.values.dtype)
        table[self.keys] = self.values
        return table

    @cached_property
    def _places(self) -> dict[float, int]:
        return {key: place for place, key in enumerate(self.keys.tolist())}


@dataclass(frozen=True, eq=False)
class Steps:
    """A step function. The next of the `values` begins at each of the rising `bounds`."""

    bounds: np.ndarray
    values: np.ndarray

    def of_values(self, values: np.ndarray) -> np.ndarray:
        return self.values[np.searchsorted(self.bounds, values, "right")]

    def of_value(self, value: float) -> float:
        bounds, values = self._lists
        return values[bisect.bisect_right(bounds, value)]

    @cached_property
    def _lists(self) -> tuple[list[float], list[float]]:
        return self.bounds.tolist(), self.values.tolist()


class Operations(Protocol):
    """Reads the user's columns by position. NaN is missing, and stays NaN unless a method says otherwise."""

    def number(self, column: int) -> Value:
        """The column as the schema encodes it: a number, a time in seconds, or a category's code."""

    def is_present(self, column: int) -> Value:
        """1 where a category has a value, even one that has no code, and otherwise 0."""

    def word_sums(self, column: int, vocabulary: Vocabulary, weights: np.ndarray) -> list[Value]:
        """A text's number of words, its number of known words, and the sums of those words' `weights`."""

    def look_up(self, table: Table, key: Value) -> list[Value]: ...

    def step(self, steps: Steps, value: Value) -> Value:
        """Any of its values for NaN."""

    def fill(self, value: Value, missing: float) -> Value:
        """With a number in place of NaN."""

    def clip(self, value: Value, low: float, high: float) -> Value: ...

    def divide(self, value: Value, divisor: Value) -> Value:
        """NaN where the divisor is 0."""

    def sqrt(self, value: Value) -> Value: ...


@dataclass(frozen=True)
class BatchOperations:
    """On the rows of a matrix that `schema` has encoded. A value is a flat array."""

    matrix: DenseMatrix
    schema: Schema

    def number(self, column: int) -> np.ndarray:
        return self.matrix.values[:, column].astype(np.float64, copy=False)

    def is_present(self, column: int) -> np.ndarray:
        present = ~np.isnan(self.matrix.values[:, column])
        unseen = self.matrix.unseen.get(column)
        return (present if unseen is None else present | (unseen.codes >= 0)).astype(np.float64)

    def word_sums(self, column: int, vocabulary: Vocabulary, weights: np.ndarray) -> list[np.ndarray]:
        places, texts = distinct_texts(self.matrix, self.schema, column)
        lengths, counts = vocabulary.count(*split_texts(texts, vocabulary.has_ngrams))
        by_text = np.column_stack([lengths, counts.sum(axis=1), counts @ weights.astype(np.int64)])
        return list(by_text.T.astype(np.float64).take(places, axis=1))

    def look_up(self, table: Table, key: np.ndarray) -> list[np.ndarray]:
        return list(table.of_keys(np.fmax(key, -1).astype(np.int64)).T.astype(np.float64))

    def step(self, steps: Steps, value: np.ndarray) -> np.ndarray:
        return steps.of_values(value)

    def fill(self, value: np.ndarray, missing: float) -> np.ndarray:
        return np.where(np.isnan(value), missing, value)

    def clip(self, value: np.ndarray, low: float, high: float) -> np.ndarray:
        return np.clip(value, low, high)

    def divide(self, value: np.ndarray, divisor: np.ndarray) -> np.ndarray:
        return np.where(divisor == 0, np.nan, value / divisor)

    def sqrt(self, value: np.ndarray) -> np.ndarray:
        return np.sqrt(value)


@dataclass(slots=True)
class RowOperations:
    """On one encoded row, in plain Python, as NumPy takes a microsecond for each call. A value is a float."""

    row: list[float]
    unseen: Mapping[int, str]  # by column, the text of a value that has no code
    schema: Schema

    def number(self, column: int) -> float:
        return self.row[column]

    def is_present(self, column: int) -> float:
        return float(not math.isnan(self.row[column]) or column in self.unseen)

    def word_sums(self, column: int, vocabulary: Vocabulary, weights: np.ndarray) -> list[float]:
        code, categories = self.row[column], self.schema.features[column].categories
        text = self.unseen.get(column, "") if math.isnan(code) else str(categories[int(code)])
        n_words, known = vocabulary.find(text)
        return [n_words, len(known), *weights.take(known, axis=0).sum(axis=0).tolist()]

    def look_up(self, table: Table, key: float) -> list[float]:
        return table.of_key(key)

    def step(self, steps: Steps, value: float) -> float:
        return steps.of_value(value)

    def fill(self, value: float, missing: float) -> float:
        return missing if math.isnan(value) else value

    def clip(self, value: float, low: float, high: float) -> float:
        return low if value < low else high if value > high else value

    def divide(self, value: float, divisor: float) -> float:
        return value / divisor if divisor else math.nan

    def sqrt(self, value: float) -> float:
        return math.sqrt(value)
