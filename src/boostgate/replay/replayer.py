"""Replaying parts of a dataset through the candidate and the baseline, side by side."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from boostgate.errors import BoostgateError, DataError
from boostgate.replay.dataset import Part
from boostgate.replay.errors import RunError, one_line
from boostgate.replay.models.launcher import SEED
from boostgate.replay.models.messages import CastError, Traits
from boostgate.replay.models.process import ModelDied, ModelFailure, ModelHung, ModelProcess
from boostgate.replay.narrowing import narrow_down, row_range
from boostgate.replay.plan import Contender, Plan
from boostgate.replay.scores import shared_columns
from boostgate.replay.suites.base import OutputError, same_scores
from boostgate.support.urls import without_password

_REPEATED_ROWS = 256

# The columns that both models share, then the candidate's scores and the baseline's.
Scored = tuple[pa.RecordBatch, ...]


@dataclass(frozen=True)
class _InFlight:
    batch: pa.RecordBatch
    first_row: int
    outputs: list[Future[Any]]


class Replayer:
    """Starts a process for each model; `close` ends them."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._processes = [self._start(contender) for contender in plan.contenders]

    def close(self) -> None:
        for process in self._processes:
            process.close()

    def traits(self) -> list[Traits]:
        """Waits until the models have loaded."""
        loads = [process.loaded for process in self._processes]
        for contender, load in self._failures_first(loads):
            try:
                load.result()
            except ModelFailure as failure:
                if failure.detail.startswith("ModuleNotFoundError"):
                    failure.detail += (
                        ". Models load in the gate's environment, so install its packages there."
                    )
                raise _run_error(contender, failure, "while loading") from None
        return [load.result() for load in loads]

    def replay(self, plan: Plan, parts: Iterable[Part]) -> Iterator[Scored]:
        """The models work on the next batch while this one is scored."""
        self._follow(plan)
        queue: collections.deque[_InFlight] = collections.deque()
        for part in parts:
            first_row = part.first_row
            for batch in plan.data.batches(part, plan.batch_size):
                # Seeded by part, so that a model's draws depend neither on batch size nor on who replays it.
                queue.append(
                    self._send(batch, first_row, SEED + part.number if first_row == part.first_row else None)
                )
                first_row += len(batch)
                if len(queue) > 1:
                    yield self._collect(queue.popleft())
        yield from map(self._collect, queue)

    def unrepeatable(self, plan: Plan) -> list[Contender]:
        """The models that score differently on the same rows with the same seed."""
        self._follow(plan)
        sample = plan.sample(_REPEATED_ROWS)
        (_, *first), (_, *second) = (self._collect(self._send(sample, 0, SEED)) for _ in range(2))
        return [c for c, a, b in zip(plan.contenders, first, second, strict=True) if not same_scores(a, b)]

    def _start(self, contender: Contender) -> ModelProcess:
        return ModelProcess(contender.path, contender.params, self._plan.timeout)

    def _follow(self, plan: Plan) -> None:
        self.traits()
        self._plan = plan
        for process, contender in zip(self._processes, plan.contenders, strict=True):
            process.arrange(contender.layout)

    def _send(self, batch: pa.RecordBatch, first_row: int, seed: int | None) -> _InFlight:
        pairs = zip(self._processes, self._plan.contenders, strict=True)
        return _InFlight(batch, first_row, [p.predict(self._plan.inputs(batch, c), seed) for p, c in pairs])

    def _failures_first(self, futures: list[Future[Any]]) -> list[tuple[Contender, Future[Any]]]:
        """One model's failure should not wait for the other's answer."""
        wait(futures, return_when=FIRST_EXCEPTION)
        pairs = zip(self._plan.contenders, futures, strict=True)
        return sorted(pairs, key=lambda pair: not (pair[1].done() and pair[1].exception()))

    def _collect(self, sent: _InFlight) -> Scored:
        plan = self._plan
        shared = shared_columns(plan.suite, plan.config, sent.batch, first_row=sent.first_row)
        scores = {}
        for contender, outputs in self._failures_first(sent.outputs):
            try:
                scores[contender.role] = plan.suite._score(sent.batch, outputs.result(), contender.info)
            except (ModelFailure, OutputError, CastError) as failure:
                self.close()
                raise self._explain(contender, failure, sent) from None
        return shared, *(scores[contender.role] for contender in plan.contenders)

    def _explain(self, contender: Contender, failure: Exception, sent: _InFlight) -> BoostgateError:
        row = getattr(failure, "row", None)
        start, stop = sent.first_row, sent.first_row + len(sent.batch)
        if isinstance(failure, CastError):
            column = f"column {failure.column!r}" if failure.column else "the data"
            where = "" if row is None else f", row {start + row}"
            return DataError(f"{contender} can't take {column}{where}: {one_line(failure.problem)}.")
        if row is not None:
            rows = f"row {start + row}"
        elif isinstance(failure, ModelHung):  # each further try would take the time limit again
            rows = row_range(start, stop)
        else:
            rows = self._narrow(contender, sent)
        if not isinstance(failure, ModelFailure):
            failure = ModelFailure("gave an unusable output", str(failure))
        return _run_error(contender, failure, f"on {rows}")

    def _narrow(self, contender: Contender, sent: _InFlight) -> str:
        process: ModelProcess | None = None

        def fails(start: int, stop: int) -> bool:
            nonlocal process
            if process is None:
                process = stack.enter_context(contextlib.closing(self._start(contender)))
                process.arrange(contender.layout)
            batch = sent.batch[start - sent.first_row : stop - sent.first_row]
            try:
                outputs = process.predict(self._plan.inputs(batch, contender), SEED).result()
                self._plan.suite._score(batch, outputs, contender.info)
            except (ModelDied, ModelHung):
                process.close()
                process = None
            except (ModelFailure, BoostgateError, CastError):
                pass
            else:
                return False
            return True

        with contextlib.ExitStack() as stack:
            return narrow_down(fails, sent.first_row, sent.first_row + len(sent.batch))


def _run_error(contender: Contender, failure: ModelFailure, where: str) -> RunError:
    detail = f": {one_line(failure.detail)}" if failure.detail else "."
    error = RunError(f"{contender} {failure.what} {where}{detail}")
    if failure.traceback:
        error.add_note(f"In the model's process:\n{without_password(failure.traceback)}")
    return error
