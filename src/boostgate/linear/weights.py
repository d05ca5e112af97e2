"""A fitted linear model, in the units of the user's features."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, TypeVar

import numpy as np

from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.data.schema import Schema
from boostgate.errors import ParameterError
from boostgate.learning import Exporter, Players
from boostgate.runtime.jit import bare_kernel, inline, inner, kernel, read_only
from boostgate.runtime.threads import run_blocks
from boostgate.support.model_files import require

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

ARRAY_TYPES: dict[str, type] = {
    "coefficients": np.float64,
    "bias": np.float64,
    "column_starts": np.int64,
    "categorical": np.bool_,
    "fills": np.float64,
    "means": np.float64,
    "extremes": np.float64,
}
_TILE_ROWS = 128  # so many rows' totals stay in cache
_BLOCK_CELLS = 1 << 21  # one task for a thread: long enough to hide the cost of a call


@inline
def _finite(value: float, stand_ins: tuple[float, float, float]) -> float:
    fill, lowest, highest = stand_ins
    value = lowest if value == -np.inf else value
    value = highest if value == np.inf else value
    return value if value == value else fill


@inline
def finite_value(value: float, feature: int, fills: np.ndarray, extremes: np.ndarray) -> float:
    if abs(value) < np.inf:
        return value
    return _finite(value, (fills[feature], extremes[feature, 0], extremes[feature, 1]))


@inline
def category_column(code: float, feature: int, column_starts: np.ndarray) -> int:
    """-1 for a missing or unseen category."""
    known = 0 <= code < column_starts[feature + 1] - column_starts[feature]
    return column_starts[feature] + np.int64(code) if known else -1


@inner
def _total_by_rows(
    flat: np.ndarray, coefficients: np.ndarray, bias: np.ndarray, totals: np.ndarray, size: int
) -> bool:
    """The quick way for contiguous numeric rows, four at a time. False if one needs a stand-in value."""
    width, check = coefficients.shape[1], 0.0
    for output in range(len(bias)):
        for row in range(0, size, 4):
            a, b = flat[row * width :], flat[min(row + 1, size - 1) * width :]
            c, d = flat[min(row + 2, size - 1) * width :], flat[min(row + 3, size - 1) * width :]
            total_a = total_b = total_c = total_d = bias[output]
            for feature in range(width):
                coefficient = coefficients[output, feature]
                total_a += coefficient * a[feature]
                total_b += coefficient * b[feature]
                total_c += coefficient * c[feature]
                total_d += coefficient * d[feature]
            totals[output, row], totals[output, row + 1] = total_a, total_b
            totals[output, row + 2], totals[output, row + 3] = total_c, total_d
            check += total_a + total_b + total_c + total_d
            if not abs(check) < np.inf:
                return False
    return True


@inner
def _total_by_features(
    flat: np.ndarray,
    row_step: int,
    feature_step: int,
    weights: tuple[np.ndarray, ...],
    totals: np.ndarray,
    values: np.ndarray,
) -> None:
    coefficients, bias, column_starts, categorical, fills, extremes = weights
    for output in range(len(bias)):
        for row in range(len(values)):
            totals[output, row] = bias[output]
    for feature in range(len(fills)):
        column = flat[feature * feature_step :]
        for row in range(len(values)):
            values[row] = column[row] if row_step == 1 else column[np.uintp(row * row_step)]
        if categorical[feature]:
            for row in range(len(values)):
                at = category_column(values[row], feature, column_starts)
                for output in range(len(bias) if at >= 0 else 0):
                    totals[output, row] += coefficients[output, at]
            continue
        stand_ins = fills[feature], extremes[feature, 0], extremes[feature, 1]
        for output in range(len(bias)):
            coefficient = coefficients[output, column_starts[feature]]
            for row in range(len(values)):
                totals[output, row] += coefficient * _finite(values[row], stand_ins)


@kernel
def _add_dense(
    flat: np.ndarray,
    row_step: int,
    feature_step: int,
    first: int,
    last: int,
    weights: tuple[np.ndarray, ...],
    margins: np.ndarray,
) -> None:
    # Every path adds a row's terms to the bias in the order of the features, so they all round alike.
    coefficients, bias, _, categorical, _, _ = weights
    by_rows = feature_step == 1
    for is_categorical in categorical:
        by_rows &= not is_categorical
    n_rows = _TILE_ROWS if feature_step == 1 else 8 * _TILE_ROWS
    totals, values = np.empty((len(bias), min(n_rows, last - first) + 3)), np.empty(n_rows)
    for start in range(first, last, n_rows):
        size, tile = min(n_rows, last - start), flat[start * row_step :]
        if not (by_rows and _total_by_rows(tile, coefficients, bias, totals, size)):
            _total_by_features(tile, row_step, feature_step, weights, totals, values[:size])
        for output in range(len(bias)):
            for row in range(size):
                margins[output, start + row] += totals[output, row]


@bare_kernel
def _add_sparse(
    row_starts: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    first: int,
    last: int,
    weights: tuple[np.ndarray, ...],
    margins: np.ndarray,
) -> None:
    # Sparse data has no categories, so a feature is a column.
    coefficients, bias, _, _, fills, extremes = weights
    for row in range(first, last):
        for output in range(len(bias)):
            total = bias[output]
            for entry in range(row_starts[row], row_starts[row + 1]):
                feature = np.uintp(features[np.uintp(entry)])
                value = finite_value(values[np.uintp(entry)], feature, fills, extremes)
                total += coefficients[output, feature] * value
            margins[output, row] += total


@dataclass(frozen=True, eq=False)
class LinearWeights:
    """A numeric feature has one column, and a categorical one has a column for each category.

    A missing or unseen category adds nothing.
    """

    coefficients: np.ndarray  # (outputs, columns)
    bias: np.ndarray  # (outputs,) beyond the base score
    column_starts: np.ndarray  # (features + 1,) each feature's first column
    categorical: np.ndarray  # (features,)
    fills: np.ndarray  # (features,) what NaN counts as
    means: np.ndarray  # (columns,) in the training data
    extremes: np.ndarray  # (features, 2) what −inf and +inf count as
    n_rounds: int

    kind: ClassVar[str] = "linear"
    array_types: ClassVar[dict[str, type]] = ARRAY_TYPES
    importance_kinds: ClassVar[tuple[str, ...]] = ("weight",)

    def __post_init__(self) -> None:
        for name, dtype in ARRAY_TYPES.items():
            object.__setattr__(self, name, read_only(getattr(self, name), dtype))
        n_features, n_columns = self.fills.size, self.means.size
        shapes = [(self.bias.size, n_columns), (self.bias.size,), (n_features + 1,), (n_features,)]
        shapes += [(n_features,), (n_columns,), (n_features, 2)]
        for name, shape in zip(ARRAY_TYPES, shapes, strict=True):
            if getattr(self, name).shape != shape or not np.isfinite(getattr(self, name)).all():
                raise ValueError(f"the linear model's {name} are not finite numbers of shape {shape}")
        starts, widths = self.column_starts, np.diff(self.column_starts)
        in_order = starts[0] == starts.min() == 0 and starts[-1] == n_columns and (widths >= 0).all()
        if not in_order or (widths[~self.categorical] != 1).any():
            raise ValueError("the linear model's columns don't follow its features")

    def __reduce__(self) -> tuple[Any, ...]:
        return LinearWeights, tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], n_rounds: int) -> LinearWeights:
        return cls(**arrays, n_rounds=n_rounds)

    def check(self, n_categories: np.ndarray, n_outputs: int) -> None:
        fits = len(self.fills) == len(n_categories) and len(self.bias) == n_outputs
        require(fits, "the weights don't fit the features and outputs")
        widths = np.where(self.categorical, np.diff(self.column_starts), -1)
        require(widths == n_categories, "the weights don't fit the categories")

    def describe(self, brief: bool) -> str:
        return "linear=True" if brief else "linear"

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in self.array_types}

    def export(self, exporter: Exporter[T]) -> T:
        return exporter.linear(self)

    @property
    def kernel_arrays(self) -> tuple[np.ndarray, ...]:
        return self.coefficients, self.bias, self.column_starts, self.categorical, self.fills, self.extremes

    def add_margins(self, matrix: Matrix, margins: np.ndarray, n_threads: int) -> None:
        if not isinstance(matrix, DenseMatrix) and self.categorical.any():
            matrix = matrix.densified()
        if isinstance(matrix, DenseMatrix):
            add, source = _add_dense, matrix.flat()
        else:
            add, source = _add_sparse, (matrix.row_starts, matrix.features, matrix.values)  # type: ignore[assignment]
        n_rows = matrix.shape[0]
        block = _TILE_ROWS * max(1, _BLOCK_CELLS * n_rows // (_TILE_ROWS * max(1, matrix.values.size)))
        run_blocks(lambda *rows: add(*source, *rows, self.kernel_arrays, margins), n_rows, block, n_threads)

    def add_row_margins(self, row: np.ndarray, margins: np.ndarray) -> None:
        row = row.view()
        row.flags.writeable = False
        _add_dense(row, 0, 1, 0, 1, self.kernel_arrays, margins.reshape(-1, 1))

    def add_shap_values(
        self, matrix: Matrix, shap: np.ndarray, n_threads: int, players: Players = None
    ) -> None:
        """A feature's value is what it adds beyond its training mean."""
        values = (matrix if isinstance(matrix, DenseMatrix) else matrix.densified()).values
        expected = self.coefficients * self.means
        for feature, start in enumerate(self.column_starts[:-1]):
            stop, column = self.column_starts[feature + 1], values[:, feature].astype(np.float64)
            if self.categorical[feature]:
                table = np.vstack([self.coefficients[:, start:stop].T, np.zeros(len(self.bias))])
                codes = np.where((column >= 0) & (column < stop - start), column, -1).astype(np.intp)
                shap[:, :, feature] += table[codes] - expected[:, start:stop].sum(axis=1)
            else:
                low, high = self.extremes[feature]
                column = np.nan_to_num(column, nan=self.fills[feature], neginf=low, posinf=high)
                shap[:, :, feature] += np.outer(column - self.means[start], self.coefficients[:, start])
        shap[:, :, -1] += self.bias + expected.sum(axis=1)

    def add_background_shap(
        self,
        matrix: Matrix,
        background: Matrix,
        weights: np.ndarray,
        shap: np.ndarray,
        n_threads: int,
        players: Players = None,
    ) -> None:
        own, references = np.zeros(shap.shape), np.zeros((len(weights), *shap.shape[1:]))
        self.add_shap_values(matrix, own, n_threads)
        self.add_shap_values(background, references, n_threads)
        shap[:, :, :-1] += (own - np.tensordot(weights, references, 1))[:, :, :-1]

    def add_interaction_values(
        self, matrix: Matrix, shap: np.ndarray, n_threads: int, players: Players = None
    ) -> None:
        self.add_shap_values(matrix, np.einsum("...ii->...i", shap), n_threads)  # a view of the diagonal

    def importances(self, kind: str, n_features: int) -> np.ndarray:
        features = np.repeat(np.arange(n_features), np.diff(self.column_starts))
        return np.bincount(features, np.abs(self.coefficients).sum(axis=0), n_features)

    def coefficients_frame(self, schema: Schema, base_margin: np.ndarray) -> pd.DataFrame:
        import pandas as pd

        names = []
        for f in schema.features:
            names += [f"{f.name}={category}" for category in f.categories] if f.is_categorical else [f.name]
        values = np.vstack([self.coefficients.T, self.bias + base_margin])
        return pd.DataFrame(values, [*names, "(intercept)"]).rename_axis(index="term", columns="output")

    def _needs_trees(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ParameterError("This needs a model of trees, and this one is linear.")

    leaf_indices = trees_frame = first_rounds = monotone_directions = renumbered = _needs_trees

    def rescaled(self, first_round: int, factor: float | np.ndarray, shift: float) -> NoReturn:
        raise ParameterError("A linear model doesn't keep its rounds apart, so they can't be rescaled.")

    def with_category_splits(self, n_categories: object) -> NoReturn:
        raise ParameterError("A linear model has no splits.")

    def used_features(self) -> np.ndarray:
        return np.flatnonzero(self.importances("weight", len(self.fills)))

    def with_category_counts(self, before: np.ndarray, after: np.ndarray) -> LinearWeights:
        starts, widths = column_starts_of(after), np.diff(self.column_starts)
        places = np.arange(len(self.means)) + np.repeat(starts[:-1] - self.column_starts[:-1], widths)
        kept = places < np.repeat(starts[1:], widths)
        coefficients, means = np.zeros((len(self.bias), starts[-1])), np.zeros(starts[-1])
        coefficients[:, places[kept]], means[places[kept]] = self.coefficients[:, kept], self.means[kept]
        return dataclasses.replace(self, coefficients=coefficients, means=means, column_starts=starts)


def column_starts_of(n_categories: np.ndarray) -> np.ndarray:
    return np.concatenate(([0], np.cumsum(np.where(n_categories < 0, 1, n_categories))))
