"""A model in a process of its own, as the gate sees it."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pyarrow as pa

from boostgate.replay.models.launcher import LAUNCHER, SEED, import_path, model_environment
from boostgate.replay.models.messages import CastError, Layout, Raised, Traits, pack_rows, receive, send

START_SECONDS = 300.0
MIN_LOAD_SECONDS = 60.0  # a limit that suits one batch may not suffice to import a framework


class ModelFailure(Exception):
    """The text completes a sentence that begins with the model's name."""

    def __init__(self, what: str, detail: str = "", traceback: str = "") -> None:
        super().__init__(what)
        self.what, self.detail, self.traceback = what, detail, traceback


class ModelDied(ModelFailure):
    pass


class ModelHung(ModelFailure):
    pass


class ModelProcess:
    """Requests are answered in order, while the caller goes on. A future raises ModelFailure or CastError."""

    def __init__(self, path: str, params: Mapping[str, Any], timeout: float) -> None:
        self._timeout = min(timeout, 1e6)
        self._channel, self._leash = LAUNCHER.launch()
        self._requests = ThreadPoolExecutor(1, "boostgate-model")
        self.loaded: Future[Traits] = self._requests.submit(self._load, path, dict(params))

    def arrange(self, layout: Layout) -> Future[None]:
        return self._requests.submit(self._call, START_SECONDS, "arrange", layout)

    def predict(self, rows: pa.RecordBatch, seed: int | None) -> Future[Any]:
        return self._requests.submit(lambda: self._call(self._timeout, "predict", pack_rows(rows), seed))

    def close(self) -> None:
        """End the process, and whatever it started, even in the middle of a call."""
        for end, how in ((self._leash, socket.SHUT_WR), (self._channel, socket.SHUT_RDWR)):
            with contextlib.suppress(OSError):
                end.shutdown(how)
        self._requests.shutdown(cancel_futures=True)
        self._channel.close()
        self._leash.close()

    def _load(self, path: str, params: dict[str, Any]) -> Traits:
        self._call(START_SECONDS, "enter", model_environment(), os.getcwd(), import_path())
        return self._call(max(self._timeout, MIN_LOAD_SECONDS), "load", path, params, SEED)

    def _call(self, timeout: float, *request: Any) -> Any:
        try:
            self._channel.settimeout(timeout)
            send(self._channel, request)
            reply = receive(self._channel)
        except TimeoutError:
            self._channel.shutdown(socket.SHUT_RDWR)  # a late answer must not pass for the next one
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
            self._leash.settimeout(5)
            code = int(self._leash.recv(16))
            if code >= 0:
                return f"exited with code {code}"
            name = signal.Signals(-code).name
        except (OSError, ValueError):
            return "died"
        return f"died of {name}" + (" (out of memory?)" if name == "SIGKILL" else "")
