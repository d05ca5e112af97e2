"""The doubly robust estimate's reward model: boosted trees that never saw the row that they predict."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

import boostgate as bg
from boostgate.data.columns import Numbers, from_arrow, is_text
from boostgate.data.messages import DataWarning
from boostgate.data.splits import deal, drawn
from boostgate.replay.columns import decoded, type_at
from boostgate.replay.sources.base import SEED
from boostgate.replay.suites.base import RowSource

N_FOLDS = 3  # each costs a fit, and more would hardly lower the variance
_STOPPING_SHARE = 1 / 6  # of the units, which tell when to stop
_MAX_ROUNDS, _MAX_LEAVES, _LEARNING_RATE, _PATIENCE = 100, 12, 0.2, 10  # rewards are noisy, so small trees
_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 50, 200_000, 1 << 24  # under the first the mean does as well
_MAX_LEVELS = 256  # text with more values is an id, a time or free text


class ContextEncoder:
    """A log's columns as numbers, converted once, as a row is then repeated for each action."""

    def __init__(self, names: Sequence[str], source: RowSource) -> None:
        kinds = {name: type_at(source.schema, (name,)) for name in names}
        self._levels = _few_levels([name for name in names if is_text(kinds[name])], source)
        self.names = [*self._levels, *(name for name in names if _is_quantity(kinds[name]))]
        self.n_categorical = len(self._levels)

    def encode(self, batch: pa.RecordBatch) -> np.ndarray:
        matrix = np.empty((len(batch), len(self.names)), np.float32)
        for at, name in enumerate(self.names):
            values = decoded(batch[name])
            column = from_arrow(pc.index_in(values, self._levels[name]) if name in self._levels else values)
            assert isinstance(column, Numbers)
            with np.errstate(over="ignore"):
                column.write(matrix[:, at])
        return np.where(np.isfinite(matrix), matrix, np.nan)


def _is_quantity(kind: pa.DataType) -> bool:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(is_kind(kind) for is_kind in (*kinds, pa.types.is_timestamp, pa.types.is_date))


def _few_levels(names: list[str], source: RowSource) -> dict[str, pa.Array]:
    seen: dict[str, pa.Array] = {}
    for batch in source.scan(names) if names else ():
        for name in names:
            values = decoded(batch[name])
            if len(known := seen.get(name, values[:0])) <= _MAX_LEVELS:
                seen[name] = pc.unique(pa.concat_arrays([known, values])).drop_null()
    return {name: levels.sort() for name, levels in seen.items() if len(levels) <= _MAX_LEVELS}


def lots_of(units: pa.Array) -> np.ndarray:
    """A random number for each row, the same within a unit. It decides the fold."""
    values = decoded(units)
    values = values.to_numpy() if pa.types.is_integer(values.type) and not values.null_count else values
    texts = values if isinstance(values, np.ndarray) else np.array(list(map(str, values.to_pylist())), object)
    return (pd.util.hash_array(texts) >> np.uint64(1)).astype(np.int64)


def sampled_share(n_rows: int, n_features: int) -> float:
    """Of the rows, to fit on. A poorer fit costs only variance, so time and memory can be bounded."""
    return min(_MAX_ROWS, _MAX_CELLS // n_features) / n_rows


class LoggedSample(NamedTuple):
    """The rows that the reward model learns from."""

    features: np.ndarray
    rewards: np.ndarray
    propensities: np.ndarray
    lots: np.ndarray


class RewardModel:
    """One model for each fold, fitted on the others. The first `n_categorical` features are categories."""

    def __init__(self, sample: LoggedSample, n_categorical: int) -> None:
        self._predictors = [
            _fit(LoggedSample(*(part[others] for part in sample)), list(range(n_categorical)))
            for others in (deal(sample.lots, N_FOLDS, SEED) != fold for fold in range(N_FOLDS))
        ]

    def predict(self, features: Callable[[np.ndarray], np.ndarray], lots: np.ndarray) -> np.ndarray:
        """`features` gives those of the entries of `lots` that it is asked for."""
        predictions, folds = np.empty(len(lots)), deal(lots, N_FOLDS, SEED)
        for fold, predict in enumerate(self._predictors):
            if len(at := np.flatnonzero(folds == fold)):
                with warnings.catch_warnings(action="ignore", category=DataWarning):
                    predictions[at] = predict(features(at))
        return predictions


def _fit(sample: LoggedSample, categorical: list[int]) -> Callable[[np.ndarray], np.ndarray | float]:
    features, rewards, propensities, lots = sample
    stops = drawn(lots, _STOPPING_SHARE, SEED)
    if (~stops).sum() < _MIN_ROWS or not stops.any() or np.ptp(rewards[~stops]) == 0:
        mean = float(rewards.mean()) if len(rewards) else 0.0
        return lambda _: mean
    # An error costs most where the logging policy seldom goes. The cap keeps single rows from taking over.
    weights = 1 / np.maximum(propensities, np.quantile(propensities, 0.01))
    # The library's warnings would speak of a matrix that the user never saw.
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        fitted, watched = (
            bg.Dataset(features[rows], rewards[rows], weights[rows], categorical=categorical)
            for rows in (~stops, stops)
        )
        model = bg.train(
            fitted,
            "squared",
            booster=bg.GBTree(learning_rate=_LEARNING_RATE, max_leaves=_MAX_LEAVES),
            n_rounds=_MAX_ROUNDS,
            eval_sets=[watched],
            evaluator=bg.Evaluator(early_stopping=bg.EarlyStoppingConfig(enabled=True, patience=_PATIENCE)),
            seed=SEED,
        )
    low, high = rewards.min(), rewards.max()
    return lambda rows: np.clip(model.predict(rows).values, low, high)
