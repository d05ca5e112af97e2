"""Progress on standard error: a bar on a terminal, and an occasional line in a log."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta

_LINE_SECONDS = 30.0  # often enough that CI sees a live job, without filling its log


@contextlib.contextmanager
def progress_of(n_rows: int, is_wanted: bool | None) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the rows of each finished batch. None shows a bar on a terminal only."""
    display: contextlib.AbstractContextManager[Callable[[int, str], None]]
    if is_wanted is not False and sys.stderr.isatty():
        display = _bar(n_rows)
    else:
        display = contextlib.nullcontext(_Lines() if is_wanted else lambda n_done, text: None)
    started, n_done = time.monotonic(), 0
    with display as show:

        def advance(n_new: int) -> None:
            nonlocal n_done
            n_done += n_new
            rate = n_done / max(time.monotonic() - started, 1e-6)
            left = timedelta(seconds=round((n_rows - n_done) / rate))
            show(n_done, f"{n_done:,} of {n_rows:,} rows, {rate:,.0f} rows/s, {left} left")

        yield advance


@contextlib.contextmanager
def _bar(n_rows: int) -> Iterator[Callable[[int, str], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    columns = ("Replaying", BarColumn(), "{task.description}")
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=n_rows)
        yield lambda n_done, text: bar.update(task, completed=n_done, description=text)


class _Lines:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, n_done: int, text: str) -> None:
        if time.monotonic() - self._last >= _LINE_SECONDS:
            self._last = time.monotonic()
            print(f"Replayed {text}", file=sys.stderr)
