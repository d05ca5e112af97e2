"""Partial dependence: the mean prediction when one of the user's columns is given each of a row of values."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from boostgate.data.columns import Levels
from boostgate.data.dataset import Dataset
from boostgate.data.matrix import DenseMatrix, Matrix, SparseMatrix, feature_block
from boostgate.data.messages import shown
from boostgate.data.names import find_column
from boostgate.data.schema import Feature, FeatureKind, Schema
from boostgate.data.values import sorted_values
from boostgate.errors import DataError, ParameterError
from boostgate.runtime.threads import resolve_threads
from boostgate.support.parameters import check_integer

if TYPE_CHECKING:
    import pandas as pd

    from boostgate.model.model import Model

_BLOCK_CELLS = 2**23  # the rows are copied 64 MB at a time


def partial_dependence(
    model: Model, X: Any, key: str | int, grid: Any, offset: Any, raw: bool, n_threads: int | None
) -> pd.DataFrame:
    import pandas as pd

    position, matrix = find_column(key, model.feature_names, "feature"), model.core.encode(X)
    (feature, column), n_rows = shown_column(model.core.schema, matrix, position), matrix.shape[0]
    if not n_rows:
        raise DataError("Partial dependence is a mean over rows, and the data has none.")
    if isinstance(grid, int | np.integer):
        values = typical_values(feature, column, check_integer("grid", grid, 2))
    else:
        feature, values = _given_values(model.core.schema.features[position], grid)
    weights = X.weights if isinstance(X, Dataset) and X.weights is not None else np.ones(n_rows)
    offsets = model.core.offsets(X, offset, matrix)
    means = mean_predictions(model, matrix, offsets, weights, position, feature, values, raw, n_threads)
    title = "margin" if raw else "prediction"
    names = [title] if means.shape[1] == 1 else [f"{title}_{name}" for name in model.core.output_names()]
    frame = pd.DataFrame(means, columns=names)
    frame.insert(0, feature.name, readable(feature, values), allow_duplicates=True)
    return frame


def mean_predictions(
    model: Model,
    matrix: Matrix,
    offsets: np.ndarray | None,
    weights: np.ndarray,
    position: int,
    feature: Feature,
    values: np.ndarray,
    raw: bool = False,
    n_threads: int | None = None,
) -> np.ndarray:
    """(values, outputs), for `values` that `feature`, from `shown_column`, has encoded."""
    totals, n_threads = np.zeros((len(values), model.objective.n_outputs)), resolve_threads(n_threads)
    for rows, with_value in _blocks(matrix, position, feature, model.core.schema.n_categories[position]):
        for total, value in zip(totals, values, strict=True):
            margins = model.core.margins(
                with_value(value), None if offsets is None else offsets[rows], n_threads
            )
            outputs = margins.T if raw else model.objective.predictions_of_margins(margins).output
            total += np.einsum("r,ro->o", weights[rows], outputs)
    return totals / weights.sum()


def column_of(matrix: Matrix, position: int) -> np.ndarray:
    return feature_block(matrix, np.array([position]), 0, matrix.shape[0])[0]


def shown_column(schema: Schema, matrix: Matrix, position: int) -> tuple[Feature, np.ndarray]:
    """A feature and its encoded values. Those that a model keeps no codes for get further ones."""
    feature, column = schema.features[position], column_of(matrix, position)
    if not (_lacks_codes(feature) and isinstance(matrix, DenseMatrix) and position in matrix.unseen):
        return feature, column
    others = matrix.unseen[position]
    values = list(map(feature.value_of, others.levels))
    feature = dataclasses.replace(feature, categories=feature.categories + sorted_values(values))
    codes = np.array([*map(feature.lookup.exact.get, values), None], np.float64)[others.codes]
    return feature, np.where(np.isnan(column), codes, column)


def _lacks_codes(feature: Feature) -> bool:
    """Whether it is free text, has rare categories, or isn't used."""
    return feature.is_categorical and (feature.has_rare or not feature.categories)


def readable(feature: Feature, values: np.ndarray) -> np.ndarray:
    """Encoded values as the user knows them: numbers, times, or categories with None for a missing one."""
    if feature.is_categorical:
        return np.array([*feature.categories, None], object)[np.nan_to_num(values, nan=-1).astype(np.intp)]
    if feature.kind is FeatureKind.TIME:
        return np.round(values * 1e3).astype("datetime64[ms]")
    return values


def typical_values(feature: Feature, column: np.ndarray, limit: int) -> np.ndarray:
    """All that occur or, of too many, the commonest categories or numbers at even quantiles. NaN is last."""
    known = column[np.isfinite(column)]
    values, counts = np.unique(known, return_counts=True)
    if len(values) > limit and feature.is_categorical:
        values = np.sort(values[np.argsort(-counts, kind="stable")[:limit]])
    elif len(values) > limit:
        values = np.unique(np.quantile(known, (np.arange(limit) + 0.5) / limit, method="inverted_cdf"))
    return np.append(values, np.nan) if np.isnan(column).any() else values


def _given_values(feature: Feature, grid: Any) -> tuple[Feature, np.ndarray]:
    if isinstance(grid, str) or not np.iterable(grid):
        raise ParameterError(f"grid is {shown(grid)}. Give the number of values to try, or a list of them.")
    given = list(grid)
    if _lacks_codes(feature):
        listed = Feature.of("", Levels(np.arange(len(given)), given)).categories
        others = tuple(value for value in listed if feature.lookup.find(value) is None)
        feature = dataclasses.replace(feature, categories=feature.categories + others)
    values = np.array([feature.encode_value(value) for value in given], np.float64)
    for value in (given[at] for at in np.flatnonzero(np.isnan(values))):
        if feature.is_categorical and value is not None and value == value:
            raise ParameterError(
                f"grid holds {shown(value)}, which {shown(feature.name)} never had in training."
            )
    return feature, values


def _blocks(
    matrix: Matrix, position: int, feature: Feature, n_codes: int
) -> Iterator[tuple[slice, Callable[[float], Matrix]]]:
    """Runs of rows, each with a function that gives them with the feature set to a value."""
    n_rows = matrix.shape[0]
    size = max(1, _BLOCK_CELLS * n_rows // max(1, matrix.values.size))
    for start in range(0, n_rows, size):
        rows = slice(start, min(n_rows, start + size))
        if isinstance(matrix, DenseMatrix):
            yield rows, _dense_setter(matrix, rows, position, feature, n_codes)
        else:
            yield rows, _sparse_setter(matrix.take(np.arange(rows.start, rows.stop)), position)


def _dense_setter(
    matrix: DenseMatrix, rows: slice, position: int, feature: Feature, n_codes: int
) -> Callable[[float], Matrix]:
    values, unseen = np.array(matrix.values[rows], np.float64, order="F"), matrix.unseen_of(rows)
    unseen.pop(position, None)

    def with_value(value: float) -> Matrix:
        if feature.is_categorical and value >= n_codes:
            values[:, position] = np.nan
            text = Levels(np.zeros(len(values), np.intp), [str(feature.categories[int(value)])])
            return DenseMatrix(values, unseen | {position: text})
        values[:, position] = value
        return DenseMatrix(values, unseen)

    return with_value


def _sparse_setter(matrix: SparseMatrix, position: int) -> Callable[[float], Matrix]:
    width, others = matrix.n_features, matrix.filtered(matrix.features != position, matrix.n_features)
    n_before = np.diff(others.filtered(others.features < position, width).row_starts)
    places, starts = others.row_starts[:-1] + n_before, others.row_starts + np.arange(len(n_before) + 1)
    features = np.insert(others.features, places, position)

    def with_value(value: float) -> Matrix:
        return (
            SparseMatrix(starts, features, np.insert(others.values, places, value), width)
            if value
            else others
        )

    return with_value
