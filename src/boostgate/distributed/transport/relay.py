"""The Dask actor that holds a shard. Actors form a tree: each passes a request down, and merges the answers.

So no worker receives more than a few answers for a round trip, however many workers there are.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import itertools
import pickle
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from distributed import get_worker

from boostgate.distributed.errors import WorkerLost
from boostgate.distributed.transport.calls import Call, Merge, Shards
from boostgate.distributed.transport.links import Link, WorkerLink, accept_links, receive
from boostgate.distributed.transport.wire import HistogramSum, Shrinker

FAN_OUT = 4


class Messenger:
    """`Shards`, for whoever can deliver a list of calls."""

    def __init__(self) -> None:
        self._told: list[Call] = []

    def tell(self, method: str, *arguments: Any) -> None:
        self._told.append(Call(method, arguments))

    def ask(self, method: str, *arguments: Any, merge: Merge | None = None) -> Any:
        return self.spread([Call(method, arguments)], merge)

    def spread(self, calls: list[Call], merge: Merge | None) -> Any:
        calls, self._told = self._told + calls, []
        return self._deliver(calls, merge)

    def _deliver(self, calls: list[Call], merge: Merge | None) -> Any:
        raise NotImplementedError


class Branch(Messenger):
    """A shard, and the relays below it."""

    def __init__(self, shard: Any, links: Sequence[Link], check: Callable[[], None]) -> None:
        super().__init__()
        self._shard, self._links, self._check = shard, links, check
        self._shrinker = Shrinker()

    def pass_up(self, calls: list[Call], merge: Merge | None) -> Any:
        """The answer for the relay above."""
        answer = self._deliver(calls, merge)
        return self._shrinker.shrink(answer) if isinstance(merge, HistogramSum) else answer

    def _deliver(self, calls: list[Call], merge: Merge | None) -> Any:
        message = cloudpickle.dumps(Call("branch.pass_up", (calls, merge))) if self._links else b""
        requests = [link.send(message) for link in self._links]
        try:
            for call in calls:
                answer = call.on(self._shard)
            for sent in requests:
                theirs = receive(sent, self._check)
                answer = None if merge is None else merge(answer, theirs)
        finally:
            for sent in requests:
                sent.cancel()
        return answer


class RelayParts(NamedTuple):
    """What a relay holds. The client calls the coordinator of the topmost one."""

    shard: Callable[[Any, int], Any]  # of the rows, and a number of threads
    coordinator: Callable[[Shards, int], Any]
    n_threads: int | None  # None is the worker's own


class Relay:
    def __init__(self, key: str, below: Sequence[tuple[str, str]], parts: RelayParts, rows: Any) -> None:
        """`below` has the address and the key of each relay under this one."""
        worker = get_worker()

        def check() -> None:
            if key not in worker.state.actors:
                raise WorkerLost("The client has let go of this fit")

        accept_links(worker)
        links = [WorkerLink(address, other, worker) for address, other in below]
        n_threads = parts.n_threads or worker.state.nthreads
        self.branch = Branch(parts.shard(rows, n_threads), links, check)
        self.coordinator = parts.coordinator(self.branch, n_threads)
        self._address, self._serials = worker.address, itertools.count()
        # All actors of a worker share one thread, on which two fits could wait for each other for ever.
        self._thread = concurrent.futures.ThreadPoolExecutor(1, "boostgate-relay")

    async def handle(self, serial: int, message: bytes) -> np.ndarray | bytes:
        if serial != next(self._serials):
            raise WorkerLost(f"The worker {self._address} was restarted")
        return await asyncio.wrap_future(self._thread.submit(self._answer, message))

    def _answer(self, message: bytes) -> np.ndarray | bytes:
        answer = pickle.loads(message).on(self)
        return answer if isinstance(answer, np.ndarray) else cloudpickle.dumps(answer)  # arrays go uncopied
