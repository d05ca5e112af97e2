"""Models that need no process of their own: logged columns, model files, and the caller's Python objects."""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
import random
import time
import traceback
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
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
from boostgate.replay.sources.traits import traits_of

if TYPE_CHECKING:
    from boostgate import Model

Value = TypeVar("Value")


class LocalSource(ModelSource):
    """It is called in the gate's own process, so no time limit can end it."""

    def traits(self) -> ModelTraits:
        return ModelTraits()

    @abstractmethod
    def outputs(self, rows: pa.RecordBatch, layout: InputLayout) -> ModelOutputs: ...

    def served_call(self, rows: pa.RecordBatch, layout: InputLayout) -> Callable[[], object]:
        """What its users wait for, with the input ready."""
        return functools.partial(self.outputs, rows, layout)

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

    def predict(self, rows: pa.RecordBatch, seed: int | None) -> Future[ModelOutputs]:
        if seed is not None:
            self._draws = random.Random(seed).getstate(), np.random.RandomState(seed).get_state()
        with self._own_draws():
            return _answered(lambda: self._source.outputs(rows, self._layout))

    def time_call(self, rows: pa.RecordBatch) -> Future[float]:
        def timed() -> float:
            call, started = self._source.served_call(rows, self._layout), time.perf_counter()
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

    def outputs(self, rows: pa.RecordBatch, layout: InputLayout) -> ModelOutputs:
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

    def column_kinds(self) -> dict[str, str]:
        return dict(self.model._metadata().get("feature_kinds", {}))

    def conventions(self) -> Conventions:
        return self.model._schema.conventions

    def info(self, schema: pa.Schema) -> ModelInfo:
        metadata, columns = self.model._metadata(), None
        if "feature_kinds" in metadata:
            offsets = metadata["columns"].get("offset", ())
            offsets = [offsets] if isinstance(offsets, str) else offsets
            offered = [name for name in offsets if folded(name) in map(folded, schema.names)]
            columns = tuple(dict.fromkeys([*metadata["feature_kinds"], *offered]))
        return ModelInfo(self.label, columns, metadata)

    def n_bytes(self) -> int | None:
        return os.path.getsize(self.path) if self.path else _pickled_size(self.model)

    def outputs(self, rows: pa.RecordBatch, layout: InputLayout) -> ModelOutputs:
        return ModelOutputs(self.model.predict(pa.Table.from_batches([rows])).values)


@dataclass(frozen=True)
class PythonObject(LocalSource):
    """A fitted estimator, or a function of a pandas frame."""

    model: Any
    name: str

    @property
    def label(self) -> str:
        return self.name

    @property
    def _predict(self) -> Callable[[Any], Any]:
        # The `predict` of XGBoost's Booster takes no frame.
        return getattr(self.model, "inplace_predict", getattr(self.model, "predict", self.model))

    def n_bytes(self) -> int | None:
        return _pickled_size(self.model) if hasattr(self.model, "predict") else None

    def traits(self) -> ModelTraits:
        return traits_of(self.model if hasattr(self.model, "predict") else None)

    def outputs(self, rows: pa.RecordBatch, layout: InputLayout) -> ModelOutputs:
        data = model_input(rows, None, layout)
        if layout.probabilities:  # a model may write to its input
            return ModelOutputs(self._predict(data.copy()), self.model.predict_proba(data))
        return ModelOutputs(self._predict(data))

    def served_call(self, rows: pa.RecordBatch, layout: InputLayout) -> Callable[[], object]:
        return functools.partial(self._predict, model_input(rows, None, layout))


def _pickled_size(model: Any) -> int | None:
    import cloudpickle

    with contextlib.suppress(pickle.PicklingError, TypeError):
        return len(cloudpickle.dumps(model))
    return None
