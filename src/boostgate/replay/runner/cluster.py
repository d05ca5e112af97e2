"""Replaying on a Dask cluster. Each task starts and ends processes of its own for the models."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import cloudpickle

from boostgate.errors import BoostgateError, DataError, import_extra
from boostgate.replay.errors import RunError, one_line
from boostgate.replay.runner.dataset import DatasetPart
from boostgate.replay.runner.plan import PlannedModel, ReplayPlan
from boostgate.replay.runner.replayer import Replayer, Scored
from boostgate.replay.sources.base import ModelTraits

_TASK_ROWS = 1_000_000  # enough to repay loading the models, few enough to hold their scores
_TASKS_PER_WORKER = 2  # one runs while the other's scores travel
_CONNECT_SECONDS = 30  # a scheduler that has just been started may take some
_WORKER_SECONDS = 60.0  # for a lost worker to be replaced


class ClusterReplayer:
    """The interface of `Replayer`, on the workers of a scheduler."""

    def __init__(self, plan: ReplayPlan, address: str) -> None:
        distributed = import_extra("distributed", "dask")
        self._plan, self._address = plan, address
        with self._talking():
            self._client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)

    def close(self) -> None:
        self._client.close()

    def traits(self) -> list[ModelTraits]:
        with self._talking():
            return self._result(self._submit(_traits, self._plan))

    def replay(self, plan: ReplayPlan, parts: Iterable[DatasetPart]) -> Iterator[Scored]:
        """In the dataset's order, with a bounded number of results waiting."""
        with self._talking():
            n_running = _TASKS_PER_WORKER * max(1, len(self._client.nthreads()))
            queue: collections.deque[Any] = collections.deque()
            for share in _shares(list(parts), n_running):
                queue.append(self._submit(_replay, plan, share))
                if len(queue) > n_running:
                    yield from self._result(queue.popleft())
            while queue:
                yield from self._result(queue.popleft())

    def unrepeatable(self, plan: ReplayPlan) -> list[PlannedModel]:
        with self._talking():
            return self._result(self._submit(_unrepeatable, plan))

    def latencies(self, plan: ReplayPlan) -> dict[str, list[float]]:
        with self._talking():
            return self._result(self._submit(Replayer.latencies, plan))

    def _submit(self, work: Callable[..., Any], plan: ReplayPlan, *arguments: Any) -> Any:
        task = cloudpickle.dumps((work, plan, arguments))
        return self._client.submit(_on_worker, task, pure=False)

    def _result(self, future: Any) -> Any:
        """Dask would wait for ever once the last worker is gone."""
        idle_seconds = 0.0
        while True:
            with contextlib.suppress(TimeoutError):
                future.exception(timeout=1)
            if future.done():
                return future.result()
            idle_seconds = 0 if self._client.nthreads() else idle_seconds + 1
            if idle_seconds >= _WORKER_SECONDS:
                raise RunError(
                    f"The Dask cluster at {self._address} has had no worker for {_WORKER_SECONDS:g} s."
                )

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except BoostgateError:
            raise
        except Exception as error:
            raise RunError(one_line(f"The Dask cluster at {self._address} failed: {error!r}")) from error


def _shares(parts: list[DatasetPart], n_running: int) -> list[list[DatasetPart]]:
    n_tasks = min(len(parts), max(n_running, math.ceil(sum(part.n_rows for part in parts) / _TASK_ROWS)))
    return [parts[i * len(parts) // n_tasks : (i + 1) * len(parts) // n_tasks] for i in range(n_tasks)]


def _on_worker(task: bytes) -> Any:
    work, plan, arguments = cloudpickle.loads(task)
    if not (file := plan.data.table.files[0]).exists():
        raise DataError(
            f"A Dask worker can't see {file.path}. The dataset must have the same path on every worker."
        )
    with tempfile.TemporaryDirectory(prefix="boostgate-") as scratch:
        models = tuple(
            dataclasses.replace(each, source=each.source.fetched(Path(scratch, each.role)))
            for each in plan.models
        )
        plan = dataclasses.replace(plan, models=models)
        with contextlib.closing(Replayer(plan)) as replayer:
            return work(replayer, plan, *arguments)


def _traits(replayer: Replayer, plan: ReplayPlan) -> list[ModelTraits]:
    return replayer.traits()


def _replay(replayer: Replayer, plan: ReplayPlan, parts: list[DatasetPart]) -> list[Scored]:
    return list(replayer.replay(plan, parts))


def _unrepeatable(replayer: Replayer, plan: ReplayPlan) -> list[PlannedModel]:
    return replayer.unrepeatable(plan)
