"""A model in a process of its own, as the gate sees it."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import signal
import socket
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any

import pyarrow as pa

from boostgate.replay.sources.base import (
    SEED,
    CastError,
    InputLayout,
    ModelDied,
    ModelFailure,
    ModelHung,
    ModelOutputs,
    ModelTraits,
)
from boostgate.replay.sources.fork_server import fork_server_of
from boostgate.replay.sources.messages import Raised, pack_rows, receive, send

START_SECONDS = 300.0  # for our own steps in a model's process; a first import can be that slow
MIN_LOAD_SECONDS = 60.0  # a limit that suits one batch may not suffice to import a framework


class ModelProcess:
    """A `RunningModel`."""

    def __init__(
        self, path: str, params: Mapping[str, Any], timeout: float, python: str | None = None
    ) -> None:
        """`python` is the interpreter of an environment of its own."""
        self._server = fork_server_of(python)
        self._timeout = min(timeout, 1e6)
        self._socket, self._link = self._server.launch()
        self._channel = Connection(os.dup(self._socket.fileno()))  # only the socket can interrupt a wait
        self._requests = ThreadPoolExecutor(1, "boostgate-model")
        self.loaded: Future[ModelTraits] = self._requests.submit(self._load, path, dict(params))

    def arrange(self, layout: InputLayout) -> Future[None]:
        return self._requests.submit(self._call, START_SECONDS, "arrange", layout)

    def predict(self, rows: pa.RecordBatch, first_row: int, seed: int | None) -> Future[ModelOutputs]:
        return self._requests.submit(lambda: self._call(self._timeout, "predict", pack_rows(rows), seed))

    def time_call(self, rows: pa.RecordBatch, first_row: int) -> Future[float]:
        return self._requests.submit(lambda: self._call(self._timeout, "time_call", pack_rows(rows)))

    def close(self) -> None:
        """End the process, and whatever it started, even in the middle of a call."""
        for end, how in ((self._link, socket.SHUT_WR), (self._socket, socket.SHUT_RDWR)):
            with contextlib.suppress(OSError):
                end.shutdown(how)
        self._requests.shutdown(cancel_futures=True)
        for handle in (self._channel, self._socket, self._link):
            handle.close()

    def _load(self, path: str, params: dict[str, Any]) -> ModelTraits:
        self._call(
            START_SECONDS, "enter", self._server.environment(), os.getcwd(), self._server.import_path()
        )
        unmet = self._call(START_SECONDS, "unmet", path)
        try:
            traits = self._call(max(self._timeout, MIN_LOAD_SECONDS), "load", path, params, SEED)
        except ModelFailure as failure:
            failure.detail += f". Requirements that are not met: {', '.join(unmet)}" if unmet else ""
            raise
        return dataclasses.replace(traits, unmet_requirements=unmet)

    def _call(self, timeout: float, *request: Any) -> Any:
        try:
            send(self._channel, request)
            if not self._channel.poll(timeout):
                raise TimeoutError
            reply = receive(self._channel)
        except TimeoutError:
            self._socket.shutdown(socket.SHUT_RDWR)  # a late answer must not pass for the next one
            raise ModelHung(
                f"gave no answer within {timeout:g} s",
                "If it is only slow, raise --timeout or lower --batch_size.",
            ) from None
        except (EOFError, OSError):
            raise ModelDied(self._cause_of_death()) from None
        except Exception as error:
            raise ModelFailure("returned something that can't be read", repr(error)) from None
        if isinstance(reply, Raised):
            raise ModelFailure("raised an error", reply.summary, reply.traceback)
        if isinstance(reply, CastError):
            raise reply
        return reply

    def _cause_of_death(self) -> str:
        try:
            self._link.settimeout(5)
            code = int(self._link.recv(16))
            if code >= 0:
                return f"exited with code {code}"
            name = signal.Signals(-code).name
        except (OSError, ValueError):
            return "died"
        return f"died of {name}" + (" (out of memory?)" if name == "SIGKILL" else "")
