"""Inside a model's process: load it, then answer the gate's requests.

In a model's own environment MLflow may be of version 2, so its later types are told by name.
"""

from __future__ import annotations

import copy
import gc
import os
import random
import sys
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any

import mlflow.pyfunc
import numpy as np
import pyarrow as pa
from mlflow.models import ModelSignature

from boostgate.replay.sources.base import CastError, InputLayout, ModelOutputs, ModelTraits
from boostgate.replay.sources.frames import model_input, plain_values
from boostgate.replay.sources.messages import Raised, receive, send, unpack_rows
from boostgate.replay.sources.requirements import unmet_requirements
from boostgate.replay.sources.traits import bands_of, estimator_of, traits_of
from boostgate.support.garbage import collection_paused


def host_model(channel_fd: int) -> None:
    """A request is the name of a method of `_Host`, and its arguments."""
    channel, host = Connection(channel_fd), _Host()
    while True:
        try:
            method, *arguments = receive(channel)
        except (EOFError, OSError):
            return
        try:
            send(channel, getattr(host, method)(*arguments))
        except CastError as error:
            send(channel, error)
        except BaseException as error:  # sys.exit() in a model is a failure like any other
            send(channel, Raised(f"{type(error).__name__}: {error}", traceback.format_exc()))


class _Host:
    def enter(self, environment: dict[str, str], folder: str, import_path: list[str] | None) -> None:
        """Take on the gate's surroundings of now, which may not be those that the fork server started in."""
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(folder)
        sys.path[:] = import_path or sys.path

    def unmet(self, path: str) -> tuple[str, ...]:
        return unmet_requirements(path)

    def load(self, path: str, params: dict[str, Any], seed: int) -> ModelTraits:
        _seed(seed)
        with collection_paused():
            self._model = mlflow.pyfunc.load_model(path, suppress_warnings=True)
        gc.freeze()  # or every collection walks the whole model
        self._params = params
        self._estimator = estimator_of(self._model)
        self._serves_probabilities = (
            self._model.metadata.flavors["python_function"].get("predict_fn") == "predict_proba"
        )
        self._signature = self._model.metadata.get_input_schema()
        self._takes_records = _takes_records(self._model.metadata.signature)
        return traits_of(self._estimator)

    def arrange(self, layout: InputLayout) -> None:
        self._layout = layout
        if self._signature is None or self._signature.is_tensor_spec():
            return
        # MLflow's own check refuses categories, and goes through `any` value by value.
        if layout.categories or {type(kind).__name__ for kind in self._signature.input_types()} == {
            "AnyType"
        }:
            self._model.metadata.signature.inputs = None

    def time_call(self, packed_rows: pa.Buffer) -> float:
        data, started = self._input(packed_rows), time.perf_counter()
        self._model.predict(data, params=dict(self._params) or None)
        return time.perf_counter() - started

    def _input(self, packed_rows: pa.Buffer) -> Any:
        with collection_paused():
            rows = unpack_rows(packed_rows)
            if self._takes_records:
                return plain_values(rows.to_struct_array())
            return model_input(rows, self._signature, self._layout)

    def predict(self, packed_rows: pa.Buffer, seed: int | None) -> ModelOutputs:
        data = self._input(packed_rows)
        if seed is not None:
            _seed(seed)
        asks_both = self._layout.probabilities and not self._serves_probabilities
        bands = bands_of(self._estimator, data, self._layout.band_levels)
        # A model may write to its input.
        served = self._model.predict(
            copy.deepcopy(data) if asks_both else data, params=dict(self._params) or None
        )
        if asks_both:
            return ModelOutputs(served, self._estimator.predict_proba(data), bands)
        return ModelOutputs(served, served if self._layout.probabilities else None, bands)


def _takes_records(signature: ModelSignature | None) -> bool:
    """Whether `predict` has a hint such as list[dict] or list[Request], which describes a whole row."""
    if signature is None or not getattr(signature, "_is_signature_from_type_hint", False):
        return False
    kind = type(signature.inputs.inputs[0].type).__name__
    return not signature.inputs.has_input_names() and kind in ("Map", "Object")


def _seed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002 - the global generator is the one that models use unasked
    if (torch := sys.modules.get("torch")) is not None:
        torch.manual_seed(seed)
