"""How a model's columns were distributed in training, and how far other rows have moved from that.

A column is kept as the shares of a few bins: between its rounded deciles, or of its common categories. The
measure is the population stability index, which is the symmetric Kullback-Leibler divergence of the two sets
of shares.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from boostgate.data.columns import Levels
from boostgate.data.feature import Feature, FeatureKind
from boostgate.data.matrix import DenseMatrix
from boostgate.data.schema import Schema
from boostgate.data.splits import drawn
from boostgate.support.model_files import require

DRIFTED = 0.25  # the usual line for the index
SAMPLED_ROWS = 1024  # chance then moves the index by 0.01
_FEWEST_ROWS = 100  # of fewer, a decile would say much about one row
_RAREST_CATEGORY = 0.05
_MOST_COLUMNS = 200  # of about 150 bytes each
_FLOOR = 1e-3  # of a share, so that an empty bin has a logarithm
_NEGLIGIBLE = 1e-12  # a chance that no table has rows enough to make up for
_PARTS = 1000  # shares are stored as thousandths


@dataclass(frozen=True)
class ColumnProfile:
    at: int
    bins: tuple[float, ...]  # rising edges, or codes of the model's own categories
    shares: tuple[int, ...]  # the last is that of missing numbers, or of all other categories

    def counts(self, matrix: DenseMatrix, feature: Feature) -> np.ndarray:
        if not feature.is_categorical:
            return _number_counts(matrix.values[:, self.at], self.bins)
        texts = matrix.unseen.get(self.at, Levels(np.full(matrix.shape[0], -1), ()))
        places = {code: place for place, code in enumerate(self.bins)}
        found = [places.get(code, len(places)) for code in map(feature.lookup.find, texts.levels)]  # type: ignore[arg-type]
        return np.bincount(np.array([*found, len(places)])[texts.codes], minlength=len(self.shares))


@dataclass(frozen=True)
class Profile:
    n_rows: int = 0
    columns: tuple[ColumnProfile, ...] = ()

    def drift(self, matrix: DenseMatrix, schema: Schema) -> dict[str, float]:
        """Each column's index beyond chance, for rows that `by_value` of the model's schema has encoded."""
        return {
            schema.names[column.at]: stability_index(
                np.array(column.shares) / _PARTS,
                self.n_rows,
                column.counts(matrix, schema.features[column.at]),
            )
            for column in self.columns
        }

    def to_json(self) -> dict[str, Any]:
        columns = [[each.at, list(each.bins), list(each.shares)] for each in self.columns]
        return {"n_rows": self.n_rows, "columns": columns}

    @classmethod
    def from_json(cls, record: Any) -> Profile:
        columns = tuple(
            ColumnProfile(at, tuple(bins), tuple(shares)) for at, bins, shares in record["columns"]
        )
        require(
            type(record["n_rows"]) is int and record["n_rows"] >= bool(columns), "the profile has no rows"
        )
        return cls(record["n_rows"], columns)

    def check(self, schema: Schema) -> None:
        """Refuse one from a file, unless it fits the model's columns."""
        fault = "the profile of the training rows doesn't fit the columns"
        for column in self.columns:
            require(type(column.at) is int and 0 <= column.at < len(schema), fault)
            require(all(type(each) in (int, float) for each in column.bins + column.shares), fault)
            n_categories = schema.n_categories[column.at]
            require(len(column.shares) == len(column.bins) + (2 if n_categories < 0 else 1), fault)
            require(n_categories < 0 or all(0 <= code < n_categories for code in column.bins), fault)


class Sample:
    """Some training rows, from which the profile is made once it is known which columns the model uses."""

    def __init__(self, values: np.ndarray, schema: Schema) -> None:
        """The rows must come in an order that doesn't depend on how they were divided."""
        self._n_rows, self._schema = len(values), schema
        self._typical = values[:: len(values) // _FEWEST_ROWS + 1]  # enough for a median
        self._sorted = np.sort(np.ascontiguousarray(values.T), axis=1)  # NaN last
        self._of_numbers: dict[int, ColumnProfile | None] = {}

    def chance_equal(self) -> float:
        """That another row equals a typical one, were the columns independent. Free text never agrees."""
        if self._n_rows < 2 or any(feature.is_text for feature in self._schema.features):
            return 0.0
        chances = np.ones(len(self._typical))
        for column, ordered in zip(self._typical.T, self._sorted, strict=True):
            n_equal = ordered.searchsorted(column, "right") - ordered.searchsorted(column)
            chances *= (n_equal - 1) / (self._n_rows - 1)
            if 2 * np.count_nonzero(chances < _NEGLIGIBLE) > len(chances):
                return 0.0
        return float(np.median(chances))

    def profile(self, schema: Schema, importances: np.ndarray) -> Profile:
        """Of the columns that a model uses most, and only of categories that its `schema` stores anyway."""
        if self._n_rows < _FEWEST_ROWS:
            return Profile()
        used = np.argsort(-importances, kind="stable")[: min(_MOST_COLUMNS, np.count_nonzero(importances))]
        columns = []
        for at in np.sort(used).tolist():
            if schema.features[at].is_categorical:
                columns.append(self._of_categories(at, schema))
            elif schema.features[at].kind is FeatureKind.NUMBER:  # later rows always have later times
                if at not in self._of_numbers:
                    self._of_numbers[at] = _number_profile(at, self._sorted[at])
                columns.append(self._of_numbers[at])
        return Profile(self._n_rows, tuple(filter(None, columns)))

    def _of_categories(self, at: int, schema: Schema) -> ColumnProfile | None:
        codes = self._sorted[at]
        categories, kept = self._schema.features[at].categories, schema.features[at].lookup.exact
        # The codes are sorted, so a common one turns up in any look at evenly spaced places.
        step = math.ceil(_RAREST_CATEGORY * self._n_rows)
        suspects = sorted({int(code) for code in codes[::step].tolist() if not math.isnan(code)})
        probes = np.array(suspects, codes.dtype)
        counts = (codes.searchsorted(probes, "right") - codes.searchsorted(probes)).tolist()
        common = {
            kept[categories[code]]: count
            for code, count in zip(suspects, counts, strict=True)
            if count >= step and categories[code] in kept
        }
        shares = _shares([*common.values(), self._n_rows - sum(common.values())])
        return ColumnProfile(at, tuple(common), shares) if common else None


def sampled(block: DenseMatrix, first_row: int, n_rows: int) -> DenseMatrix:
    """The block's part of a random sample of all rows."""
    is_drawn = drawn(np.arange(first_row, first_row + block.shape[0]), 8 * SAMPLED_ROWS / n_rows, key=0)
    return block.take(np.flatnonzero(is_drawn))


def drift_between(then: DenseMatrix, now: DenseMatrix, schema: Schema) -> dict[str, float]:
    """Each column's index, for two samples that a schema `by_value` has encoded."""
    values, features = then.values.astype(np.float64), list(schema.features)
    for at, texts in then.unseen.items():
        values[:, at] = np.where(texts.codes < 0, np.nan, texts.codes)
        features[at] = Feature(features[at].name, FeatureKind.CATEGORY, tuple(texts.levels))
    own = Schema(tuple(features))
    return Sample(values, own).profile(own, np.ones(len(own))).drift(now, own)


def stability_index(shares: np.ndarray, n_rows: int, counts: np.ndarray) -> float:
    """Less four times what chance gives two samples of these sizes."""
    then, now = np.maximum(shares, _FLOOR), np.maximum(counts / counts.sum(), _FLOOR)
    by_chance = (len(now) - 1) * (1 / counts.sum() + 1 / n_rows)
    return max(0.0, float(((now - then) * np.log(now / then)).sum()) - 4 * by_chance)


def _number_profile(at: int, ordered: np.ndarray) -> ColumnProfile | None:
    finite = ordered[np.isfinite(ordered)]
    if len(finite) < _FEWEST_ROWS:
        return None
    deciles = finite[np.arange(1, 10) * len(finite) // 10].tolist()
    # Two digits of the narrowest bin, and four in all, so that no edge is someone's income or phone number.
    spread = min((b - a for a, b in itertools.pairwise(deciles) if b > a), default=1.0)
    digits = 1 - math.floor(math.log10(spread)) if math.isfinite(spread) else 0
    edges = tuple(sorted({float(f"{round(decile, digits):.4g}") for decile in deciles}))
    return ColumnProfile(at, edges, _shares(_number_counts(ordered, edges).tolist()))


def _number_counts(values: np.ndarray, edges: Sequence[float]) -> np.ndarray:
    """In float32, so that a value that lies on an edge does so in either precision."""
    with np.errstate(over="ignore"):
        ordered, bounds = np.sort(values.astype(np.float32)), np.array([*edges, np.inf], np.float32)
    stops = [0, *ordered.searchsorted(bounds, "right").tolist(), len(ordered)]
    return np.array([stop - start for start, stop in itertools.pairwise(stops)])


def _shares(counts: Sequence[int]) -> tuple[int, ...]:
    total = sum(counts)
    return tuple(round(_PARTS * count / total) for count in counts)
