"""The client's hold on the workers of one fit. No wait here outlasts the workers that it waits for."""

from __future__ import annotations

import contextlib
import time
import uuid
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import CancelledError
from typing import Any

import cloudpickle
import dask
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, SchedulerPlugin

from boostgate.distributed.errors import ClusterError, WorkerLost
from boostgate.distributed.transport.calls import Call, Merge
from boostgate.distributed.transport.links import ClientLink, receive
from boostgate.distributed.transport.relay import FAN_OUT, Messenger, Relay, RelayParts

_KEY = "boostgate-shard"


def finish(client: Client, futures: Sequence[Future], needed: Collection[str] = ()) -> None:
    """Wait for tasks that can't do without the workers `needed`, and raise what the first one raised."""
    patience = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    keys, could_run_at = {future.key for future in futures}, time.monotonic()
    try:
        while not _ended(futures):
            workers = client.nthreads()
            for address in set(needed) - set(workers):
                raise WorkerLost(f"The worker {address} has left the cluster")
            if workers and not client.run_on_scheduler(_are_stranded, keys):
                could_run_at = time.monotonic()
            elif time.monotonic() - could_run_at > patience:
                raise ClusterError(f"For {patience:g} s, Dask has had no worker that may compute the data.")
        for future in futures:
            if future.status in ("error", "cancelled"):
                future.result()
    except KilledWorker as error:
        raise ClusterError("Workers keep dying while they read the data. They may lack memory.") from error
    except CancelledError as error:
        raise ClusterError("Dask has lost part of the data and can't compute it again.") from error


def _are_stranded(keys: set[Any], dask_scheduler: Any) -> bool:
    """Whether one of the tasks waits for one that is tied to workers or resources that aren't there."""
    waiting, seen = set(dask_scheduler.unrunnable), set[Any]()
    while waiting:
        seen |= waiting
        waiting = {dependent for task in waiting for dependent in task.dependents} - seen
    return any(task.key in keys for task in seen)


def _ended(futures: Sequence[Future]) -> bool:
    with contextlib.suppress(TimeoutError):
        for future in futures:
            if not future.done():
                future.exception(timeout=1)
        return True
    return any(future.status in ("error", "cancelled") for future in futures)


class Team(Messenger):
    """A relay on each worker that holds rows. They end when the team is closed, or the client is."""

    def __init__(self, client: Client, blocks: Mapping[str, Sequence[Any]], parts: RelayParts) -> None:
        """`blocks` has for each worker the futures that its shard is made of."""
        super().__init__()
        self._client, name = client, uuid.uuid4().hex
        client.register_plugin(_KeepWorkers())
        members = [(address, f"{_KEY}-{name}-{at}") for at, address in enumerate(blocks)]
        self._relays = {
            address: client.submit(
                _Opening(key, members[at * FAN_OUT + 1 :][:FAN_OUT], parts),
                blocks[address],
                key=key,
                workers=[address],
                actor=True,
            )
            for at, (address, key) in enumerate(members)
        }
        finish(client, list(self._relays.values()), self._relays)
        self._link = ClientLink(*members[0], client)

    def lead(self, method: str, *arguments: Any) -> Any:
        """Call a method of the topmost relay."""
        self._check()
        return receive(self._link.send(cloudpickle.dumps(Call(method, arguments))), self._check)

    def close(self) -> None:
        for future in self._relays.values():
            future.release()

    def _deliver(self, calls: list[Call], merge: Merge | None) -> Any:
        return self.lead("branch.spread", calls, merge)

    def _check(self) -> None:
        if self._client.status != "running":
            raise ClusterError("The Dask client has lost its scheduler, or was closed.")
        for address, future in self._relays.items():
            if future.status != "finished":
                raise WorkerLost(f"The worker {address} has left the cluster")


class _Opening:
    """Makes a relay. Passed as plain arguments, the keys would be taken for tasks to wait for."""

    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments

    def __call__(self, rows: Any) -> Relay:
        key, below, parts = self._arguments
        return Relay(key, below, parts, rows)


class _KeepWorkers(SchedulerPlugin):
    """To an adaptive cluster, a worker whose actor is hard at work looks idle."""

    name, idempotent = "boostgate-keep-workers", True

    def valid_workers_downscaling(self, scheduler: Any, workers: list[Any]) -> list[Any]:
        return [each for each in workers if not any(str(task.key).startswith(_KEY) for task in each.actors)]
