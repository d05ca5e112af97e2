"""Encoded targets, and the statistics that objectives may ask of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Protocol

import numpy as np

from boostgate.data.messages import listed
from boostgate.errors import DataError
from boostgate.runtime.sums import exact_sum

# Maps a shard of rows to an array of shape (rows, columns). It must treat each row on its own.
Terms = Callable[["Targets"], np.ndarray]

WEIGHT_STEPS = 2**24  # weights have mean 1, so 2**39 rows of them fit an int64


class TargetSummary(Protocol):
    """Statistics of all the training rows, wherever those are. Both are exact, so shards can be merged."""

    @property
    def has_offsets(self) -> bool: ...

    def mean(self, terms: Terms) -> np.ndarray:
        """Each column's weighted mean. NaN where a term is not finite."""

    def quantiles(self, terms: Terms, levels: np.ndarray) -> np.ndarray:
        """Per level, the least term with that share of the weight at or below it.

        There is one column for all levels, or one for each.
        """


@dataclass(frozen=True)
class Targets:
    """What is known of some rows beside their features. It is the `TargetSummary` of those rows."""

    values: np.ndarray  # float64 (rows, columns)
    weights: np.ndarray | None = None
    offsets: np.ndarray | None = None  # float64 (rows, 1) or (rows, outputs)
    groups: np.ndarray | None = None

    @property
    def has_offsets(self) -> bool:
        return self.offsets is not None

    def take(self, rows: np.ndarray) -> Targets:
        vectors: Any = (None if vector is None else vector[rows] for vector in vars(self).values())
        return Targets(*vectors)

    @classmethod
    def joined(cls, parts: Sequence[Targets]) -> Targets:
        by_field = zip(*(vars(part).values() for part in parts), strict=True)
        vectors: Any = (None if pieces[0] is None else np.concatenate(pieces) for pieces in by_field)
        return cls(*vectors)

    def residuals(self) -> np.ndarray:
        return self.values if self.offsets is None else self.values - self.offsets

    def margins(self, base_margin: np.ndarray) -> np.ndarray:
        """The margins before the first round, with shape (outputs, rows)."""
        margins = np.empty((len(base_margin), len(self.values)))
        margins[:] = base_margin[:, None]
        if self.offsets is not None:
            margins += self.offsets.T
        return margins

    def totals(self, terms: Terms) -> list[Fraction]:
        """The total weight, then each column's weighted sum: the part of `mean` that shards add up."""
        columns = terms(self).T
        if self.weights is None:
            return [Fraction(len(self.values)), *map(exact_sum, columns)]
        return [exact_sum(self.weights), *(exact_sum(column * self.weights) for column in columns)]

    def mean(self, terms: Terms) -> np.ndarray:
        with np.errstate(all="ignore"):
            try:
                weight, *sums = self.totals(terms)
            except OverflowError:
                return np.full(terms(self).shape[1], np.nan)
        return np.array([float(total / weight) for total in sums])

    def quantiles(self, terms: Terms, levels: np.ndarray) -> np.ndarray:
        columns = terms(self).T
        if len(columns) == 1:
            return self._column_quantiles(columns[0], levels)
        return np.array([self._column_quantiles(*pair) for pair in zip(columns, levels, strict=True)])

    def _column_quantiles(self, column: np.ndarray, levels: np.ndarray) -> np.ndarray:
        if self.weights is None:
            ranks = np.ceil(levels * len(column)).astype(np.int64) - 1
            return np.partition(column, ranks)[ranks]
        order = np.argsort(column)
        below = np.cumsum(np.rint(self.weights[order] * WEIGHT_STEPS).astype(np.int64))
        return column[order[np.searchsorted(below, np.ceil(levels * below[-1]).astype(np.int64))]]


def as_columns(values: object) -> np.ndarray:
    array = np.asarray(values, np.float64)
    return array[:, None] if array.ndim == 1 else array


class TargetError(DataError):
    """Targets outside an objective's range. The trainer restates it with the user's own row numbers."""

    def __init__(self, rows: np.ndarray, value: float, hint: str, where: str = "Target") -> None:
        super().__init__(rows, value, hint, where)
        self.rows, self.value, self.hint, self.where = rows, value, hint, where

    def __str__(self) -> str:
        noun = "row" if len(self.rows) == 1 else "rows"
        return (
            f"{self.where}, {noun} {listed(self.rows.tolist())}: {self.value:g} is out of range. {self.hint}"
        )


def refuse_targets(targets: np.ndarray, bad: np.ndarray, hint: str) -> None:
    if bad.any():
        raise TargetError(np.flatnonzero(bad.any(axis=1)), float(targets[bad][0]), hint)
