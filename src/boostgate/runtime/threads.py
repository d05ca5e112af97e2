"""A small thread pool for kernels that release the GIL.

The caller always works too, and never waits for a thread that has not started. So a job ends even when the
pool is busy with other callers' jobs, or when the cores are.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import numbers
import os
import queue
import threading
from collections.abc import Callable

import numpy as np

from boostgate.errors import ParameterError

MAX_THREADS = 256
N_OFFERS = np.zeros(1, np.int64)  # counts the work that is published, for compiled code to see


@functools.cache
def _usable_cores() -> int:
    import joblib  # it knows of CPU affinity, and of containers' quotas

    return joblib.cpu_count()


def available_cores() -> int:
    """joblib, Dask and batch schedulers limit the threads of their workers through OMP_NUM_THREADS."""
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(limit) if limit.isdecimal() and int(limit) else MAX_THREADS, _usable_cores(), MAX_THREADS)


def resolve_threads(n_threads: int | None) -> int:
    """None and -1 mean every available core."""
    if n_threads is None or n_threads == -1:
        return available_cores()
    if isinstance(n_threads, bool) or not isinstance(n_threads, numbers.Integral) or n_threads < 1:
        raise ParameterError(f"n_threads is {n_threads!r}. Give a positive integer, or None for all cores.")
    return min(int(n_threads), MAX_THREADS)


class _Offer:
    """Work that pool threads may join until it is withdrawn."""

    def __init__(self, work: Callable[[int], object]) -> None:
        self._work: Callable[[int], object] | None = work
        self._lock = threading.Lock()
        self._busy: list[threading.Lock] = []
        self.error: BaseException | None = None

    def join(self) -> None:
        done = threading.Lock()
        with done:
            with self._lock:
                work = self._work
                if work is None:
                    return
                self._busy.append(done)
                number = len(self._busy)
            try:
                work(number)
            except BaseException as error:
                self.error = error

    def withdraw(self) -> None:
        with self._lock:
            self._work = None
        for done in self._busy:
            with done:
                pass


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._offers: queue.SimpleQueue[_Offer] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._size = 0

    def publish(self, offer: _Offer, n_helpers: int) -> None:
        # At interpreter shutdown, or at the process's thread limit, the caller works alone.
        with self._lock, contextlib.suppress(RuntimeError):
            while self._size < n_helpers:
                threading.Thread(target=self._serve, name="boostgate", daemon=True).start()
                self._size += 1
        N_OFFERS[0] += 1
        for _ in range(min(n_helpers, self._size)):
            self._offers.put(offer)

    def _serve(self) -> None:
        while True:
            self._offers.get().join()


_POOL = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_POOL.reset)


def offer_work(work: Callable[[int], object], n_helpers: int) -> None:
    """Let up to `n_helpers` pool threads call `work(1)`, `work(2)`, ... They may come late, or never."""
    _POOL.publish(_Offer(work), n_helpers)


def run_tasks(task: Callable[[int, int], object], n_tasks: int, n_threads: int) -> None:
    """Call `task(index, thread)` once for each index; `thread < n_threads` picks per-thread scratch space.

    Ctrl-C is seen between tasks, so keep each well under a second.
    """
    if n_tasks <= 1 or n_threads <= 1:
        for index in range(n_tasks):
            task(index, 0)
        return
    indices = itertools.count()
    stopped = False

    def work(thread: int) -> None:
        nonlocal stopped
        try:
            while not stopped and (index := next(indices)) < n_tasks:
                task(index, thread)
        finally:
            stopped = True

    offer = _Offer(work)
    try:
        _POOL.publish(offer, min(n_threads, n_tasks) - 1)
        work(0)
    finally:
        stopped = True
        offer.withdraw()
    if offer.error is not None:
        raise offer.error


def run_blocks(task: Callable[[int, int], object], n_rows: int, block: int, n_threads: int) -> None:
    """Call `task(start, stop)` on blocks of rows whose bounds don't depend on the number of threads."""
    run_tasks(lambda i, _: task(i * block, min(n_rows, (i + 1) * block)), -(-n_rows // block), n_threads)
