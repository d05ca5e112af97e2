"""Models that need no process of their own: logged columns, model files, and the caller's Python objects."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import pickle
import random
import time
import traceback
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from boostgate.data.names import folded, match_columns
from boostgate.data.schema import Conventions
from boostgate.replay.columns import decoded
from boostgate.replay.sources.base import (
    CastError,
    InputLayout,
    ModelFailure,
    ModelInfo,
    ModelOutputs,
    ModelSource,
    ModelTraits,
)
from boostgate.replay.sources.frames import model_input
from boostgate.replay.sources.traits import bands_of, training_of, traits_of

if TYPE_CHECKING:
    from boostgate import Model

Value = TypeVar("Value")


class LocalSource(ModelSource):
    """It is called in the gate's own process, so no time limit can end it."""

    def traits(self) -> ModelTraits:
        return ModelTraits()

    @abstractmethod
    def outputs(self, rows: pa.RecordBatch, first_row: int, layout: InputLayout) -> ModelOutputs: ...

    def served_call(self, rows: pa.RecordBatch, first_row: int, layout: InputLayout) -> Callable[[], object]:
        """What its users wait for, with the input ready."""
        return functools.partial(self.outputs, rows, first_row, replace(layout, band_levels=()))

    def start(self, params: Mapping[str, Any], timeout: float) -> LocalModel:
        return LocalModel(self)


class LocalModel:
    """A `RunningModel` that answers before it returns."""

    def __init__(self, source: LocalSource) -> None:
        self._source, self._layout = source, InputLayout()
        self._draws: Any = None
        self.loaded = _answered(source.traits)

    def arrange(self, layout: InputLayout) -> None:
        self._layout = layout

    def predict(self, rows: pa.RecordBatch, first_row: int, seed: int | None) -> Future[ModelOutputs]:
        if seed is not None:
            self._draws = random.Random(seed).getstate(), np.random.RandomState(seed).get_state()
        with self._own_draws():
            return _answered(lambda: self._source.outputs(rows, first_row, self._layout))

    def time_call(self, rows: pa.RecordBatch, first_row: int) -> Future[float]:
        def timed() -> float:
            call, started = self._source.served_call(rows, first_row, self._layout), time.perf_counter()
            call()
            return time.perf_counter() - started

        with self._own_draws():
            return _answered(timed)

    def close(self) -> None:
        pass

    @contextlib.contextmanager
    def _own_draws(self) -> Iterator[None]:
        """The global generators are the caller's, and the other model's too."""
        callers = _swap_draws(self._draws)
        try:
            yield
        finally:
            self._draws = _swap_draws(callers)


def _swap_draws(states: Any) -> Any:
    before = random.getstate(), np.random.get_state()  # noqa: NPY002
    if states is not None:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
    return before


def _answered(call: Callable[[], Value]) -> Future[Value]:
    future: Future[Value] = Future()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X has feature names")  # the frame is our choice
            future.set_result(call())
    except CastError as error:
        future.set_exception(error)
    except (Exception, SystemExit) as error:
        detail = f"{type(error).__name__}: {error}"
        future.set_exception(ModelFailure("raised an error", detail, traceback.format_exc()))
    return future


@dataclass(frozen=True)
class LoggedColumns(LocalSource):
    """Predictions that the dataset already holds. Commas part the columns of several classes or targets."""

    names: str

    @property
    def label(self) -> str:
        return f"column:{self.names}"

    def logged_columns(self, schema: pa.Schema) -> tuple[str, ...]:
        is_one = match_columns([self.names], schema.names) != [None]
        return (self.names,) if is_one else tuple(name.strip() for name in self.names.split(","))

    def info(self, schema: pa.Schema) -> ModelInfo:
        return ModelInfo(self.label, self.logged_columns(schema))

    def outputs(self, rows: pa.RecordBatch, first_row: int, layout: InputLayout) -> ModelOutputs:
        if rows.num_columns > 1:
            return ModelOutputs(rows.to_pandas())
        column = decoded(rows.column(0))
        if pa.types.is_decimal(column.type):
            column = column.cast(pa.float64())
        is_nested = pa.types.is_nested(column.type)
        return ModelOutputs(column.to_pylist() if is_nested else column.to_numpy(zero_copy_only=False))


@dataclass(frozen=True)
class LibraryModel(LocalSource):
    """A `boostgate.Model`. It serves what its MLflow flavour does."""

    model: Model
    name: str
    path: str | None = None

    @property
    def label(self) -> str:
        return self.name

    @functools.cached_property
    def identity(self) -> str | None:
        return self.path and hashlib.sha256(Path(self.path).read_bytes()).hexdigest()

    def column_kinds(self) -> dict[str, str]:
        return dict(self.model.core.metadata().get("feature_kinds", {}))

    def conventions(self) -> Conventions:
        return self.model.core.schema.for_reading

    def info(self, schema: pa.Schema) -> ModelInfo:
        metadata, columns = self.model.core.metadata(), None
        if "feature_kinds" in metadata:
            offsets = metadata["columns"].get("offset", ())
            offsets = [offsets] if isinstance(offsets, str) else offsets
            offered = [name for name in offsets if folded(name) in map(folded, schema.names)]
            columns = tuple(dict.fromkeys([*metadata["feature_kinds"], *offered]))
        return ModelInfo(self.label, columns, metadata)

    def n_bytes(self) -> int | None:
        return os.path.getsize(self.path) if self.path else _pickled_size(self.model)

    def traits(self) -> ModelTraits:
        return ModelTraits(has_interval=True, training=training_of(self.model))

    def outputs(self, rows: pa.RecordBatch, first_row: int, layout: InputLayout) -> ModelOutputs:
        table = pa.Table.from_batches([rows])
        return ModelOutputs(
            self.model.predict(table).values, None, bands_of(self.model, table, layout.band_levels)
        )


@dataclass(frozen=True)
class PythonObject(LocalSource):
    """A fitted estimator, or a function of a pandas frame."""

    model: Any
    name: str
    frame: pd.DataFrame | None = None  # the dataset, if the caller gave one

    @property
    def label(self) -> str:
        return self.name

    def on_frame(self, frame: pd.DataFrame) -> Self:
        return replace(self, frame=frame)

    @property
    def _predict(self) -> Callable[[Any], Any]:
        # The `predict` of XGBoost's Booster takes no frame.
        return getattr(self.model, "inplace_predict", getattr(self.model, "predict", self.model))

    def n_bytes(self) -> int | None:
        return _pickled_size(self.model) if hasattr(self.model, "predict") else None

    def traits(self) -> ModelTraits:
        traits = traits_of(self.model if hasattr(self.model, "predict") else None)
        pipeline = self._pipeline
        return traits if pipeline is None else replace(traits, training=traits_of(pipeline[-1]).training)

    @property
    def _pipeline(self) -> Any:
        """The estimator, or a search's best, if it is a pipeline with steps before its last."""
        estimator = getattr(self.model, "best_estimator_", self.model)
        steps = getattr(estimator, "steps", None)
        return estimator if isinstance(steps, list) and len(steps) > 1 else None

    def fitted_input(self, rows: pa.RecordBatch, first_row: int, layout: InputLayout) -> Any:
        if self._pipeline is None:
            return super().fitted_input(rows, first_row, layout)
        data = self._input(rows, first_row, layout)
        for _, step in self._pipeline.steps[:-1]:
            if hasattr(step, "transform"):  # a resampler acts only in a fit
                data = step.transform(data)
        return data

    def outputs(self, rows: pa.RecordBatch, first_row: int, layout: InputLayout) -> ModelOutputs:
        data = self._input(rows, first_row, layout)
        served = _by_position(self._predict(data.copy()), data)  # a model may write to its input
        bands = bands_of(self.model, data, layout.band_levels)
        return ModelOutputs(served, self.model.predict_proba(data) if layout.probabilities else None, bands)

    def served_call(self, rows: pa.RecordBatch, first_row: int, layout: InputLayout) -> Callable[[], object]:
        return functools.partial(self._predict, self._input(rows, first_row, layout))

    def _input(self, rows: pa.RecordBatch, first_row: int, layout: InputLayout) -> pd.DataFrame:
        """With the caller's own index and types, so that it answers as it would for the whole frame."""
        data, stop = model_input(rows, None, layout), first_row + len(rows)
        if self.frame is None:
            return data.set_axis(pd.RangeIndex(first_row, stop))
        own, labels = self.frame.iloc[first_row:stop], {str(label): label for label in self.frame.columns}
        for name, at in zip(rows.schema.names, match_columns(rows.schema.names, list(labels)), strict=True):
            if at is not None and (name not in layout.categories or own.dtypes.iloc[at] == "category"):
                data[name] = own.iloc[:, at].reset_index(drop=True)
        return data.set_axis(own.index).rename(columns=labels)


def _by_position(outputs: Any, data: pd.DataFrame) -> Any:
    """Outputs that carry the input's index get the rows' positions instead, which the suites go by."""
    if isinstance(outputs, dict):
        return {name: _by_position(each, data) for name, each in outputs.items()}
    if not isinstance(outputs, pd.DataFrame | pd.Series) or len(outputs) != len(data):
        return outputs
    returned, given = outputs.index, data.index
    if returned.names[-1] in data.columns:  # the suites find the rows by that column
        return outputs
    is_new = isinstance(returned, pd.RangeIndex) and returned.equals(pd.RangeIndex(len(given)))
    if is_new or returned.equals(given):
        return outputs.reset_index(drop=True)
    if returned.nlevels > given.nlevels:  # `groupby` puts its keys in front
        returned = returned.droplevel(list(range(returned.nlevels - given.nlevels)))
    if not returned.isin(given).all():
        return outputs
    if not given.is_unique:
        raise ValueError("it reordered rows whose index has duplicates. Reset the frame's index")
    return outputs.set_axis(given.get_indexer(returned))


def _pickled_size(model: Any) -> int | None:
    import cloudpickle

    with contextlib.suppress(pickle.PicklingError, TypeError):
        return len(cloudpickle.dumps(model))
    return None
