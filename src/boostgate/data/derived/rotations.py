"""Principal components and discriminants of the numbers: new axes for trees, which split only along axes.

Correlated measurements lie along a diagonal, and often differ in what matters only across it. The principal
components of the standardised columns turn the axes that way. A discriminant, the ridge regression of one
output on the columns, points where the target rises fastest.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from boostgate.data.derived.base import Derived
from boostgate.data.derived.operations import BatchOperations, Operations, Value
from boostgate.data.derived.sample import Sample
from boostgate.data.feature import FeatureKind
from boostgate.data.matrix import DenseMatrix
from boostgate.data.schema import Schema

_MOST_COLUMNS, _MOST_COMPONENTS = 24, 10  # they bound the time of a round, and of one row's prediction
_ROWS_OF_A_COLUMN = 20  # with fewer, a discriminant has learnt much of its rows' noise
_OUTLIERS = 0.002  # the share at each end that is clipped, lest one value turn an axis
_PENALTY = 1e-3
# Below this share of the variance, a component is rounding. If all are this near 1, the columns are
# uncorrelated, and any turn of the axes would be arbitrary.
_LEAST_VARIANCE, _LEAST_SPREAD = 1e-7, 0.3
_NEAR_MEAN = 0.5  # in a projection's standard deviations; see `shares`


@dataclass(frozen=True, eq=False)
class Rotation(Derived):
    """Weighted sums of clipped and standardised columns. A missing number counts as the mean."""

    kind: ClassVar[str] = "rotation"
    array_types: ClassVar[dict[str, type]] = {"scales": np.float64, "weights": np.float64}
    file_version = 3

    scales: np.ndarray  # (columns, 4): the least and the greatest value, the mean, the standard deviation
    weights: np.ndarray  # (numbers, columns); each number has a standard deviation of 1 in training

    @property
    def titles(self) -> list[str]:
        return ["projection"] * len(self.weights)

    def compute(self, operations: Operations) -> list[Value]:
        first, *others = self._standardised(operations)
        numbers = []
        for weights in self._lists[1]:
            total = first * weights[0]
            for column, weight in zip(others, weights[1:], strict=True):
                total = total + column * weight
            numbers.append(total)
        return numbers

    def shares(self, matrix: DenseMatrix | None, schema: Schema) -> np.ndarray:
        """A column's share of a number is its part of the sum: the rescale rule of Shrikumar et al., 2017.

        Near the mean, where the parts cancel, that fades into shares by the squared weights.
        """
        usual = self.weights**2 / (self.weights**2).sum(axis=1, keepdims=True)
        if matrix is None:
            return usual
        parts = np.column_stack(self._standardised(BatchOperations(matrix, schema)))[:, None] * self.weights
        totals = parts.sum(axis=2, keepdims=True)
        return (parts * totals + usual * _NEAR_MEAN**2) / (totals**2 + _NEAR_MEAN**2)

    def is_sound(self, schema: Schema) -> bool:
        n_columns = len(self.columns)
        return (
            len(set(self.columns)) == n_columns > 0
            and all(schema.features[at].kind is FeatureKind.NUMBER for at in self.columns)
            and self.scales.shape == (n_columns, 4)
            and self.weights.shape[1:] == (n_columns,)
            and len(self.weights) > 0
            and bool(np.isfinite(self.scales).all() and np.isfinite(self.weights).all())
            and bool((self.scales[:, 3] > 0).all() and self.weights.any(axis=1).all())
        )

    def _standardised(self, operations: Operations) -> list[Value]:
        return [
            operations.fill((operations.clip(operations.number(at), low, high) - mean) / deviation, 0.0)
            for at, (low, high, mean, deviation) in zip(self.columns, self._lists[0], strict=True)
        ]

    @cached_property
    def _lists(self) -> tuple[list[list[float]], list[list[float]]]:
        return self.scales.tolist(), self.weights.tolist()


def fit_rotation(sample: Sample, columns: Sequence[int]) -> Rotation | None:
    """The strongest `columns` come first."""
    columns = sorted(columns[: min(_MOST_COLUMNS, len(sample) // _ROWS_OF_A_COLUMN)])
    scales = {at: _scale_of(sample.matrix.values[:, at]) for at in columns}
    columns = [at for at in columns if 0 < scales[at][3] < np.inf]
    if len(columns) < 2:
        return None
    axes = Rotation(tuple(columns), np.array([scales[at] for at in columns]), np.eye(len(columns)))
    values = np.array(axes.of_rows(sample.matrix, sample.schema))
    covariance = np.einsum("ar,br->ab", values * sample.weights, values) / len(sample)
    variances, components = np.linalg.eigh(covariance)
    components = components.T[variances > _LEAST_VARIANCE][::-1][:_MOST_COMPONENTS]
    if np.abs(variances / variances.mean() - 1).max() < _LEAST_SPREAD:
        components = components[:0]
    slopes = np.einsum("ar,or->ao", values, sample.signal) / len(sample)
    discriminants = np.linalg.solve(covariance + _PENALTY * np.eye(len(columns)), slopes).T
    weights = np.vstack([components, discriminants])
    deviations = np.sqrt(np.abs(np.einsum("na,ab,nb->n", weights, covariance, weights)))
    weights = weights[deviations > 0] / deviations[deviations > 0, None]
    if not len(weights):
        return None
    # The sign of an eigenvector, and the last digits, depend on LAPACK.
    weights *= np.sign(weights[np.arange(len(weights)), np.abs(weights).round(6).argmax(axis=1)])[:, None]
    return Rotation(axes.columns, axes.scales, weights.astype(np.float32).astype(np.float64))


def _scale_of(column: np.ndarray) -> tuple[float, ...]:
    known = column[np.isfinite(column)].astype(np.float64)
    if not len(known):
        return 0.0, 0.0, 0.0, 0.0
    low, high = np.quantile(known, (_OUTLIERS, 1 - _OUTLIERS), method="nearest")
    known = known.clip(low, high)
    with np.errstate(all="ignore"):
        return float(low), float(high), float(known.mean()), float(known.std()) * (low < high)
