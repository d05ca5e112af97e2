"""Replaying parts of a dataset through the candidate and the baseline, side by side."""

from __future__ import annotations

import collections
import contextlib
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from boostgate.data.messages import listed
from boostgate.errors import BoostgateError, DataError
from boostgate.replay.errors import OutputError, RunError, one_line
from boostgate.replay.runner.dataset import DatasetPart
from boostgate.replay.runner.plan import PlannedModel, ReplayPlan
from boostgate.replay.sources.base import (
    SEED,
    CastError,
    ModelDied,
    ModelFailure,
    ModelHung,
    ModelTraits,
    RunningModel,
)
from boostgate.support.urls import without_password

_REPEATED_ROWS = 256  # enough to show a model that draws, and quick even for a slow one
_TIMED_ROWS, _CALLS_A_ROW = 30, 5  # rows enough for an interval; a median of five drops hiccups

# The columns that both models share, then the candidate's scores and the baseline's.
Scored = tuple[pa.RecordBatch, ...]

# The search for the rows on which a model fails only serves a message, so it ends early.
_MAX_ROWS = 5
_MAX_ATTEMPTS = 100
_MAX_SECONDS = 60


@dataclass(frozen=True)
class _InFlight:
    batch: pa.RecordBatch
    first_row: int
    outputs: list[Future[Any]]


class Replayer:
    """Starts both models; `close` ends them."""

    def __init__(self, plan: ReplayPlan) -> None:
        self._plan = plan
        self._processes: list[RunningModel] = []
        try:
            self._processes.extend(map(self._start, plan.models))
        except BaseException:  # building an environment can fail
            self.close()
            raise

    def close(self) -> None:
        for process in self._processes:
            process.close()

    def traits(self) -> list[ModelTraits]:
        """Waits until the models have loaded."""
        loads = [process.loaded for process in self._processes]
        for model, load in self._failures_first(loads):
            try:
                load.result()
            except ModelFailure as failure:
                if not getattr(model.source, "has_own_environment", True):
                    failure.detail += (
                        ". Models load in the gate's environment: install its packages there, "
                        "or give each model its own with --env model."
                    )
                raise _run_error(model, failure, "while loading") from None
        return [load.result() for load in loads]

    def replay(self, plan: ReplayPlan, parts: Iterable[DatasetPart]) -> Iterator[Scored]:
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

    def unrepeatable(self, plan: ReplayPlan) -> list[PlannedModel]:
        """The models that score differently on the same rows with the same seed."""
        self._follow(plan)
        sample = plan.sample(_REPEATED_ROWS)
        (_, *first), (_, *second) = (self._collect(self._send(sample, 0, SEED)) for _ in range(2))
        return [c for c, a, b in zip(plan.models, first, second, strict=True) if not same_scores(a, b)]

    def latencies(self, plan: ReplayPlan) -> dict[str, list[float]]:
        """By role, the milliseconds of a call on each of some rows. The models take turns."""
        self._follow(plan)
        sample = plan.sample(_REPEATED_ROWS)
        times: dict[str, list[float]] = {model.role: [] for model in plan.models}
        for turn in range(_TIMED_ROWS):
            at = turn * len(sample) // _TIMED_ROWS
            for process, model in zip(self._processes, plan.models, strict=True):
                row = plan.inputs(sample[at : at + 1], model)
                try:
                    seconds = [process.time_call(row, at).result() for _ in range(_CALLS_A_ROW)]
                except ModelFailure as failure:
                    raise _run_error(model, failure, f"on row {at} alone") from None
                times[model.role].append(round(1000 * statistics.median(seconds), 5))
        return times

    def _start(self, model: PlannedModel) -> RunningModel:
        return model.source.start(model.params, self._plan.timeout)

    def _follow(self, plan: ReplayPlan) -> None:
        self.traits()
        self._plan = plan
        for process, model in zip(self._processes, plan.models, strict=True):
            process.arrange(model.layout)

    def _send(self, batch: pa.RecordBatch, first_row: int, seed: int | None) -> _InFlight:
        pairs = zip(self._processes, self._plan.models, strict=True)
        outputs = [
            process.predict(self._plan.inputs(batch, model), first_row, seed) for process, model in pairs
        ]
        return _InFlight(batch, first_row, outputs)

    def _failures_first(self, futures: list[Future[Any]]) -> list[tuple[PlannedModel, Future[Any]]]:
        """One model's failure should not wait for the other's answer."""
        wait(futures, return_when=FIRST_EXCEPTION)
        pairs = zip(self._plan.models, futures, strict=True)
        return sorted(pairs, key=lambda pair: not (pair[1].done() and pair[1].exception()))

    def _collect(self, sent: _InFlight) -> Scored:
        plan = self._plan
        shared = plan.suite.saved_of_rows(plan.config, sent.batch, sent.first_row)
        scores = {}
        for model, outputs in self._failures_first(sent.outputs):
            try:
                scores[model.role] = plan.suite.scored(sent.batch, outputs.result(), model.info)
            except (ModelFailure, OutputError, CastError) as failure:
                self.close()
                raise self._explain(model, failure, sent) from None
        return shared, *(scores[model.role] for model in plan.models)

    def _explain(self, model: PlannedModel, failure: Exception, sent: _InFlight) -> BoostgateError:
        row = getattr(failure, "row", None)
        start, stop = sent.first_row, sent.first_row + len(sent.batch)
        if isinstance(failure, CastError):
            column = f"column {failure.column!r}" if failure.column else "the data"
            where = "" if row is None else f", row {start + row}"
            return DataError(f"{model} can't take {column}{where}: {one_line(failure.problem)}.")
        if row is not None:
            rows = f"row {start + row}"
        elif isinstance(failure, ModelHung):  # each further try would take the time limit again
            rows = _row_range(start, stop)
        else:
            rows = self._narrow(model, sent)
        if not isinstance(failure, ModelFailure):
            failure = ModelFailure("gave an unusable output", str(failure))
        return _run_error(model, failure, f"on {rows}")

    def _narrow(self, model: PlannedModel, sent: _InFlight) -> str:
        process: RunningModel | None = None

        def fails(start: int, stop: int) -> bool:
            nonlocal process
            if process is None:
                process = stack.enter_context(contextlib.closing(self._start(model)))
                process.arrange(model.layout)
            batch = sent.batch[start - sent.first_row : stop - sent.first_row]
            try:
                outputs = process.predict(self._plan.inputs(batch, model), start, SEED).result()
                self._plan.suite.scored(batch, outputs, model.info)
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


def _run_error(model: PlannedModel, failure: ModelFailure, where: str) -> RunError:
    detail = f": {one_line(failure.detail)}" if failure.detail else "."
    error = RunError(f"{model} {failure.what} {where}{detail}")
    if failure.traceback:
        error.add_note(f"In the model's process:\n{without_password(failure.traceback)}")
    return error


def _row_range(start: int, stop: int) -> str:
    return f"row {start}" if stop - start == 1 else f"rows {start} to {stop - 1}"


def narrow_down(fails: Callable[[int, int], bool], start: int, stop: int) -> str:
    """Name the first rows that fail by themselves, given that `start:stop` fails. Halving finds them."""
    deadline = time.monotonic() + _MAX_SECONDS
    found: list[int] = []
    smallest = (start, stop)
    pending = [(start, stop)]
    for attempt in range(_MAX_ATTEMPTS):
        if not pending or len(found) == _MAX_ROWS or time.monotonic() > deadline:
            break
        low, high = pending.pop()
        if attempt and not fails(low, high):
            continue
        if high - low == 1:
            found.append(low)
        else:
            smallest = min(smallest, (low, high), key=lambda span: span[1] - span[0])
            pending += [((low + high) // 2, high), (low, (low + high) // 2)]
    if not found:
        return _row_range(*smallest)
    words = [*map(str, found), *(["perhaps others"] if pending else [])]
    return f"{'row' if len(found) == 1 else 'rows'} {listed(words, limit=len(words))}"


def same_scores(first: pa.RecordBatch, second: pa.RecordBatch) -> bool:
    """Whether two replays of the same rows agree. NaN equals NaN."""
    return first.equals(second) or repr(first.to_pydict()) == repr(second.to_pydict())
