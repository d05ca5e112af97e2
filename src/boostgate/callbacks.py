"""Ready-made callbacks for `train` and `cv`, and the base class for your own."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, TextIO

from boostgate.data.messages import warn
from boostgate.errors import ParameterError
from boostgate.support import tracking
from boostgate.support.files import remove_drafts
from boostgate.support.parameters import check_integer, check_number
from boostgate.training.callback import Callback, Progress

__all__ = [
    "Callback",
    "Checkpoint",
    "LearningRateSchedule",
    "Log",
    "MLflow",
    "Progress",
    "ProgressBar",
    "TimeLimit",
]

_SECONDS_AFTER_FAILURE = 120.0  # each attempt on a silent server holds the fit up


class Log(Callback):
    """Prints every `period`-th evaluation and the last, then the best round. By default on standard error."""

    def __init__(self, period: int = 1, file: TextIO | None = None) -> None:
        self._period = check_integer("period", period, 1)
        self._file = file

    def after_round(self, progress: Progress) -> None:
        if progress.action.results is not None and self._is_due(progress):
            self._print(str(progress.action.results))

    def on_end(self, progress: Progress) -> None:
        evaluator = progress.evaluator
        if evaluator.history and not self._is_due(progress):
            self._print(str(evaluator.history[-1]))
        if evaluator.best_results is not None:
            self._print(f"Best: {evaluator.best_results}")

    def _is_due(self, progress: Progress) -> bool:
        return (len(progress.evaluator.history) - 1) % self._period == 0

    def _print(self, line: str) -> None:
        print(line, file=self._file or sys.stderr, flush=True)


class ProgressBar(Callback):
    """A bar with the latest score, on standard error. It shows only in a terminal or a notebook."""

    def on_start(self, progress: Progress) -> None:
        from rich import console
        from rich import progress as bars

        screen = console.Console(stderr=True)
        columns = bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn()
        self._bar = bars.Progress(
            "Training",
            *columns,
            bars.TextColumn("{task.description}", markup=False),
            console=screen,
            transient=True,
            redirect_stdout=False,
            disable=not (screen.is_terminal or screen.is_jupyter),
        )
        self._task = self._bar.add_task("", total=progress.end_round - progress.first_round)
        self._bar.start()

    def after_round(self, progress: Progress) -> None:
        description = None
        if progress.action.results is not None:
            first, best = progress.action.results.results[0], progress.evaluator.best_round
            description = f"{first.name} {first.metric} {first.value:.5g}"
            description += "" if best is None else f", best at round {best}"
        self._bar.update(
            self._task, completed=progress.round + 1 - progress.first_round, description=description
        )

    def on_end(self, progress: Progress) -> None:
        if not self._bar.disable:
            self._bar.stop()


class MLflow(Callback):
    """Logs the settings, and the scores as `SET.METRIC` by round, to the active MLflow run.

    Without one it opens a run for the fit. Scores are sent in batches, at most every `flush_seconds`. If
    MLflow fails, the fit goes on with a warning, and the scores wait for the next batch.
    """

    def __init__(self, flush_seconds: float = 10.0) -> None:
        self._flush_seconds = check_number("flush_seconds", flush_seconds)
        self._last_run_id: str | None = None

    @property
    def run_id(self) -> str | None:
        """The run of the latest fit."""
        return self._last_run_id

    def on_start(self, progress: Progress) -> None:
        tracking.import_mlflow()
        import mlflow

        self._mlflow: Any = mlflow
        self._own_run = contextlib.ExitStack()
        self._last_run_id, self._has_warned = None, False
        self._pending: list[Any] = []
        self._next_flush = time.monotonic() + self._flush_seconds
        with tracking.tolerating_failure(self._warn_once):
            self._open_run(progress)

    def after_round(self, progress: Progress) -> None:
        for result in progress.action.results.results if progress.action.results else ():
            self._note(f"{result.name}.{result.metric}", result.value, progress.round)
        if time.monotonic() >= self._next_flush:
            self._flush()

    def on_end(self, progress: Progress) -> None:
        outcome = sys.exc_info()
        if progress.evaluator.best_round is not None:
            self._note("best_round", progress.evaluator.best_round, progress.round)
            self._note("best_value", progress.evaluator.best_value, progress.round)
        self._flush()
        with tracking.tolerating_failure(self._warn_once):
            self._own_run.__exit__(*outcome)

    def _open_run(self, progress: Progress) -> None:
        trainer, run = progress.trainer, self._mlflow.active_run()
        # A run's parameters can't change, so a further fit in it, such as a fold, gets a child run.
        if run is None or "objective" in self._mlflow.get_run(run.info.run_id).data.params:
            run = self._own_run.enter_context(self._mlflow.start_run(nested=run is not None))
        self._last_run_id = run.info.run_id
        settings: Any = trainer.booster
        names = {"objective": trainer.objective.name, "booster": type(settings).__name__}
        logged = self._mlflow.get_run(run.info.run_id).data.params
        self._mlflow.log_params(
            {k: v for k, v in (names | dataclasses.asdict(settings)).items() if k not in logged}
        )

    def _note(self, name: str, value: float, step: int) -> None:
        self._pending.append(
            self._mlflow.entities.Metric(tracking.legal_name(name), value, int(time.time() * 1000), step)
        )

    def _flush(self) -> None:
        if self._last_run_id is None:
            return
        pause = max(self._flush_seconds, _SECONDS_AFTER_FAILURE)
        with tracking.tolerating_failure(self._warn_once):
            self._mlflow.MlflowClient().log_batch(self._last_run_id, metrics=self._pending)
            self._pending, pause = [], self._flush_seconds
        self._next_flush = time.monotonic() + pause

    def _warn_once(self, failure: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(f"{failure} Training goes on, but its log may be incomplete.")


class Checkpoint(Callback):
    """Saves the model that `train` would return, every `period` rounds and at the end, also after Ctrl-C.

    The file is replaced atomically. Resume from it with `init_model=load(path)`. If it can't be written, the
    fit goes on with a warning.
    """

    def __init__(self, path: str | os.PathLike[str], period: int = 100) -> None:
        self._path = path
        self._period = check_integer("period", period, 1)

    def on_start(self, progress: Progress) -> None:
        folder = os.path.dirname(os.path.abspath(self._path))
        if os.path.isdir(self._path) or not os.path.isdir(folder):
            raise ParameterError(
                f"Can't save checkpoints as {os.fspath(self._path)!r}. Name a file in a folder that exists."
            )
        remove_drafts(self._path)
        self._is_failing = False

    def after_round(self, progress: Progress) -> None:
        if (progress.round + 1 - progress.first_round) % self._period == 0:
            self._save(progress)

    def on_end(self, progress: Progress) -> None:
        if progress.trainer.n_rounds > progress.first_round:
            self._save(progress)

    def _save(self, progress: Progress) -> None:
        try:
            progress.model().save(self._path)
        except OSError as error:
            if not self._is_failing:
                warn(
                    f"Can't save the checkpoint {os.fspath(self._path)!r} after round {progress.round}: "
                    f"{error.strerror or error}. Training goes on, and each later checkpoint is tried."
                )
            self._is_failing = True
        else:
            self._is_failing = False


class LearningRateSchedule(Callback):
    """Sets each round's learning rate from a function of the round, or from a list whose last value stays."""

    def __init__(self, rates: Callable[[int], float] | Sequence[float]) -> None:
        if not callable(rates) and not (hasattr(rates, "__len__") and len(rates)):
            raise ParameterError(f"rates is {rates!r}. Give a function of the round, or a list of rates.")
        self._rates = rates if callable(rates) else [check_number("A learning rate", rate) for rate in rates]

    def before_round(self, progress: Progress) -> None:
        rates, round = self._rates, progress.round
        progress.trainer.learning_rate = (
            rates(round) if callable(rates) else rates[min(round, len(rates) - 1)]
        )


class TimeLimit(Callback):
    """Stops after the round in which `seconds` have passed since the first round began.

    Internal validation counts, and gets up to a quarter of the time.
    """

    _validation_began: float | None = None

    def __init__(self, seconds: float) -> None:
        self._seconds = check_number("seconds", seconds)
        self._deadline = math.inf

    def before_validation(self) -> float:
        self._validation_began = time.monotonic()
        return self._seconds / 4

    def on_start(self, progress: Progress) -> None:
        began, self._validation_began = self._validation_began, None
        self._deadline = (time.monotonic() if began is None else began) + self._seconds

    def after_round(self, progress: Progress) -> bool:
        return time.monotonic() >= self._deadline
