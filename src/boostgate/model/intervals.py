"""Prediction intervals and sets, from the errors that validation saw (split conformal prediction).

A small forest predicts the size of a row's error, its *spread*. Each held-out error was divided by its
spread, and the model keeps the quantiles of those ratios, signed, for a few ranges of the prediction. An
interval is the prediction plus the spread times two of those quantiles (Lei et al., 2018). So it is narrow
where errors are small and lopsided where they are, and one fit serves every coverage.

A set holds the classes whose probability is above a quantile of those that the held-out rows' true classes
got, which makes it the smallest on average (Sadinle et al., 2019). `training/calibration.py` fits both.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from boostgate.data.matrix import DenseMatrix, Matrix, feature_block
from boostgate.data.schema import Schema
from boostgate.objectives.base import Objective
from boostgate.objectives.quantile import Quantile
from boostgate.support.model_files import require
from boostgate.tree.forest import Forest

# Quantiles are kept at these log-odds: densely in the tails, and out to 1 in 160,000.
LOG_ODDS = np.linspace(-12, 12, 97)
_BLOCK_ROWS = 1 << 16


def quantile_at(quantiles: np.ndarray, level: float) -> float:
    return float(np.interp(np.log(level / (1 - level)), LOG_ODDS, quantiles))


def central_outputs(objective: Objective) -> list[int]:
    """The output that predicts each target. Of several quantiles of one target, the nearest to the median."""
    if isinstance(objective, Quantile) and len(set(objective.quantiles)) == objective.n_outputs:
        return [int(np.argmin(np.abs(np.array(objective.quantiles) - 0.5)))]
    return list(range(objective.n_outputs))


def of_each_class(probabilities: np.ndarray) -> np.ndarray:
    return np.hstack([1 - probabilities, probabilities]) if probabilities.shape[1] == 1 else probabilities


def spread_features(matrix: Matrix, columns: np.ndarray, predicted: np.ndarray) -> DenseMatrix:
    """What a spread's forest reads: some of the user's columns, and last the prediction."""
    return DenseMatrix(np.vstack([feature_block(matrix, columns, 0, len(predicted)), predicted]).T)


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """The errors of one output."""

    forest: Forest  # the logarithm of the spread, beyond `power` times that of the prediction
    columns: np.ndarray  # int64, rising: those of the user's that the forest reads
    power: float  # counts and costs vary more as they grow, also beyond the sizes that validation saw
    centres: np.ndarray  # rising: the middle prediction of each range. Between them, quantiles are blended
    quantiles: np.ndarray  # (ranges, LOG_ODDS) of the errors over their spreads
    from_lowest: np.ndarray  # (ranges,) whether intervals start at the lowest target, as many have it
    limits: np.ndarray  # the lowest and highest target; infinite where it has none

    def interval(self, matrix: Matrix, predicted: np.ndarray, coverage: float, n_threads: int) -> np.ndarray:
        """(rows, 2)"""
        tail, spread = (1 - coverage) / 2, self._spread(matrix, predicted, n_threads)
        highs = np.where(self.from_lowest, coverage, 1 - tail)
        ends = np.empty((len(predicted), 2))
        for end, levels in zip(ends.T, (np.full(len(highs), tail), highs), strict=True):
            ratios = list(map(quantile_at, self.quantiles, levels))
            end[:] = predicted + spread * np.interp(predicted, self.centres, ratios)
        lowest, highest = self.limits
        ends[np.interp(predicted, self.centres, self.from_lowest) >= 0.5, 0] = lowest
        # A trend or an exposure can carry a prediction past the limits of training, but not past 0.
        lowest = np.where((predicted < lowest) & (lowest != 0), 0 if lowest > 0 else -np.inf, lowest)
        highest = np.where((predicted > highest) & (highest not in (0, 1)), np.inf, highest)
        return np.sort(ends, axis=1).clip(lowest[:, None], highest[:, None])

    def _spread(self, matrix: Matrix, predicted: np.ndarray, n_threads: int) -> np.ndarray:
        logs = np.zeros(len(predicted))
        if not self.forest.n_trees:
            return predicted**self.power
        whole = [(slice(None), matrix)]
        for rows, block in matrix.blocks(_BLOCK_ROWS) if isinstance(matrix, DenseMatrix) else whole:
            features = spread_features(block, self.columns, predicted[rows])
            self.forest.add_margins(features, logs[None, rows], n_threads)
        return np.exp(logs) * predicted**self.power

    def check(self, schema: Schema) -> None:
        columns, n_ranges = self.columns, len(self.centres)
        are_known = (
            columns.dtype == np.int64 and columns.ndim == 1 and (np.diff([-1, *columns, len(schema)]) > 0)
        )
        require(are_known, "its intervals read unknown columns")
        self.forest.check(np.append(schema.n_categories[columns], -1), 1)
        shapes = self.centres.shape, self.quantiles.shape, self.from_lowest.shape, self.limits.shape
        fits = n_ranges and shapes == ((n_ranges,), (n_ranges, len(LOG_ODDS)), (n_ranges,), (2,))
        require(bool(fits), "the parts of its intervals don't fit each other")
        require(
            np.isfinite([self.power, *self.centres, *self.quantiles.flat]), "its intervals are not finite"
        )
        require(self.limits[0] <= self.limits[1], "the limits of its intervals cross")


_ERROR_ARRAYS = ("columns", "centres", "quantiles", "from_lowest", "limits")


@dataclass(frozen=True, eq=False)
class Calibration:
    """What a model keeps of its held-out rows: an `ErrorModel` for each target, or what sets need."""

    n_rows: int
    errors: tuple[ErrorModel, ...] = ()
    true_class: np.ndarray | None = None  # at LOG_ODDS, quantiles of the log-odds that the true class got

    def class_sets(self, probabilities: np.ndarray, coverage: float) -> np.ndarray:
        """(rows, classes). The likeliest class is always in, as an empty set is of no use to anyone."""
        assert self.true_class is not None
        probabilities = of_each_class(probabilities)
        chosen = probabilities >= 1 / (1 + np.exp(-quantile_at(self.true_class, 1 - coverage)))
        chosen[np.arange(len(chosen)), probabilities.argmax(axis=1)] = True
        return chosen

    def intervals(
        self, objective: Objective, matrix: Matrix, predicted: np.ndarray, coverage: float, n_threads: int
    ) -> np.ndarray:
        """(rows, 2) for one target, and (rows, targets, 2) for several."""
        pairs = zip(self.errors, central_outputs(objective), strict=True)
        ends = [
            errors.interval(matrix, predicted[:, output], coverage, n_threads) for errors, output in pairs
        ]
        return ends[0] if len(ends) == 1 else np.stack(ends, axis=1)

    def check(self, schema: Schema, objective: Objective) -> None:
        require(len(self.errors) in (0, len(central_outputs(objective))), "it lacks some outputs' intervals")
        for errors in self.errors:
            errors.check(schema)
        if self.true_class is not None:
            require(self.true_class.shape == LOG_ODDS.shape, "its sets have the wrong number of quantiles")
            require(np.isfinite(self.true_class), "a quantile of its sets is not finite")

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        arrays = {} if self.true_class is None else {"true_class": self.true_class}
        for output, errors in enumerate(self.errors):
            own = errors.forest.arrays() | {name: getattr(errors, name) for name in _ERROR_ARRAYS}
            arrays |= {f"{output}.{name}": array for name, array in own.items()}
        return {"n_rows": self.n_rows, "powers": [errors.power for errors in self.errors]}, arrays

    @classmethod
    def from_stored(cls, record: Any, arrays: Mapping[str, np.ndarray]) -> Self:
        errors = []
        for output, power in enumerate(record["powers"]):
            forest = Forest(**{name: arrays[f"{output}.{name}"] for name in Forest.array_types})
            own = {name: arrays[f"{output}.{name}"] for name in _ERROR_ARRAYS}
            errors.append(ErrorModel(forest, power=float(power), **own))
        return cls(int(record["n_rows"]), tuple(errors), arrays.get("true_class"))
