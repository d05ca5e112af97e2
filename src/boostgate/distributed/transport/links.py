"""Messages to a relay, over Dask's comms and so with the cluster's own security."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import itertools
import pickle
import types
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from distributed import Client, Worker
from distributed.actor import ProxyRPC
from distributed.comm import Comm, connect
from distributed.protocol import to_serialize

from boostgate.distributed.errors import WorkerLost

_OPERATION = "boostgate_relay"
_POLL_SECONDS = 0.25


class Link(ABC):
    def __init__(self, address: str, key: str, loop: Any) -> None:
        self._address, self._key, self._loop = address, key, loop.asyncio_loop
        self._serials = itertools.count()

    def send(self, message: bytes) -> concurrent.futures.Future[Any]:
        return asyncio.run_coroutine_threadsafe(self._send(next(self._serials), message), self._loop)

    async def _send(self, serial: int, message: bytes) -> Any:
        try:
            return await self._exchange(serial, message)
        except Exception as error:
            reason = type(error).__name__
            raise WorkerLost(f"The worker {self._address} can't be reached ({reason})") from error

    @abstractmethod
    async def _exchange(self, serial: int, message: bytes) -> dict[str, Any]: ...


class ClientLink(Link):
    """It sends what `distributed.Actor` does, but needs no default client and can be given up on."""

    def __init__(self, address: str, key: str, client: Client) -> None:
        super().__init__(address, key, client.loop)
        self._rpc = client.rpc(address) if client.direct_to_workers else ProxyRPC(client.scheduler, address)

    async def _exchange(self, serial: int, message: bytes) -> dict[str, Any]:
        return await self._rpc.actor_execute(actor=self._key, function="handle", args=[serial, message])


class WorkerLink(Link):
    """A comm of its own spares each trip Dask's pool of connections and its sizing of messages.

    With Dask's public `Actor` calls a trip takes 40% to 50% longer, and a tree has about 15 trips: a fit of
    200,000 rows on two workers takes 19% longer (`python -m benchmarks.distributed --transports`).
    """

    def __init__(self, address: str, key: str, worker: Worker) -> None:
        super().__init__(address, key, worker.loop)
        self._options, self._later = worker.connection_args, worker.loop.add_callback
        self._comm: Comm | None = None

    async def _exchange(self, serial: int, message: bytes) -> dict[str, Any]:
        if self._comm is None:
            self._comm = await connect(self._address, **self._options)
            self._comm.allow_offload = False
            weakref.finalize(self, self._later, self._comm.abort).atexit = False
        await self._comm.write({"op": _OPERATION, "key": self._key, "serial": serial, "message": message})
        return await self._comm.read()


def accept_links(worker: Worker) -> None:
    worker.handlers.setdefault(_OPERATION, types.MethodType(_answer, worker))


async def _answer(worker: Worker, comm: Comm, key: str, serial: int, message: bytes) -> dict[str, Any]:
    comm.allow_offload = False
    try:
        if key not in worker.state.actors:
            raise WorkerLost(f"The worker {worker.address} no longer has its rows")
        relay: Any = worker.state.actors[key]
        result = await relay.handle(serial, message)
        return {"status": "OK", "result": result if isinstance(result, bytes) else to_serialize(result)}
    except Exception as error:
        return {"status": "error", "exception": to_serialize(error)}


def receive(sent: concurrent.futures.Future[Any], check: Callable[[], None]) -> Any:
    """Wait for an answer for as long as `check` raises nothing."""
    try:
        while True:
            with contextlib.suppress(TimeoutError):
                reply = sent.result(_POLL_SECONDS)
                break
            check()
    finally:
        sent.cancel()
    if reply["status"] != "OK":
        raise reply["exception"]
    return reply["result"] if isinstance(reply["result"], np.ndarray) else pickle.loads(reply["result"])
