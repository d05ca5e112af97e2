"""A job board, through which compiled code shares tasks of a few microseconds among threads.

    @task
    def _clear(index, thread, blocks):
        blocks[index][:] = 0

    share(board, len(blocks), blocks.size, _clear(blocks))  # in a kernel, called under `helpers_at(board)`

The leading thread posts a job and works on it. Helpers claim tasks if they happen to be running. Unlike at a
barrier, nobody waits for a thread that holds no task, so absent or descheduled helpers cost little.

Waking a thread takes as long as a small tree. So helpers linger for a moment after a block, in case the next
round comes soon, unless the pool has other work for them.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator

import numpy as np

from boostgate.runtime.intrinsics import (
    atomic_add,
    atomic_load,
    atomic_max,
    call_bound,
    spin_hint,
    yield_core,
)
from boostgate.runtime.jit import bare_kernel, inline, inner
from boostgate.runtime.threads import N_OFFERS, offer_work

# Costs count simple operations, such as histogram updates. Handing a job to another core takes about so many.
MIN_SHARED_COST = 2_000

_LINE = 16  # words between counters, so that no two share a cache line
_TICKET, _CODE, _ARGUMENTS, _SESSION, _THREADS, _IS_OPEN, _N_HELPERS = range(7)
_FINISHED, _FAILED, _CLAIMS = _LINE, _LINE + 1, 2 * _LINE
# A ticket holds a job's number and its task count, so a late helper can't mix up two jobs.
_TASK_BITS = 24
# After so many turns of waiting, a thread offers its core to others: about 1 ms, and 0.2 ms.
_LEADER_SPINS, _HELPER_SPINS = 40_000, 8_000


def new_board(n_threads: int, max_tasks: int = 0) -> np.ndarray:
    board = np.zeros(_CLAIMS + max(n_threads, max_tasks) * _LINE, np.int64)
    board[_THREADS] = n_threads
    _serve(board, -1, N_OFFERS, 0)  # returns at once; it is compiled here, where Ctrl-C is seen
    return board


@contextlib.contextmanager
def helpers_at(board: np.ndarray) -> Iterator[None]:
    """Let pool threads take the board's tasks while the block runs. They spin: keep it to kernels."""
    try:
        board[_IS_OPEN], n_helpers = True, int(board[_THREADS]) - 1
        if board[_N_HELPERS] < n_helpers:
            board[_SESSION] += 1  # any that linger make way, as the new ones get their numbers
            offer_work(functools.partial(_serve, board, int(board[_SESSION]), N_OFFERS), n_helpers)
        yield
    finally:
        board[_IS_OPEN] = False


@inline
def thread_count(board: np.ndarray) -> int:
    return board[_THREADS]


@inner
def share(board: np.ndarray, n_tasks: int, cost: int, job: tuple[int, int]) -> None:
    """Run a `task` function's job for each index under `n_tasks`, and return when all have ended."""
    if board[_THREADS] == 1 or n_tasks == 1 or cost < MIN_SHARED_COST:
        for index in range(n_tasks):
            if not call_bound(job, index, 0):
                board[_FAILED] = True
    else:
        board[_CODE], board[_ARGUMENTS], board[_FINISHED] = job[0], job[1], 0
        ticket = ((board[_TICKET] >> _TASK_BITS) + 1) << _TASK_BITS | n_tasks
        atomic_max(board, _TICKET, ticket)  # publishes all that was written before
        _take_tasks(board, ticket, 0)
        spins = 0
        while atomic_load(board, _FINISHED) < n_tasks:
            spins += 1
            spin_hint()
            if spins > _LEADER_SPINS:
                yield_core()
    if board[_FAILED]:
        raise IndexError("A task failed its bounds check.")


@inline
def _take_tasks(board: np.ndarray, ticket: int, thread: int) -> None:
    n_tasks, n_done = ticket & ((1 << _TASK_BITS) - 1), 0
    own = thread * n_tasks // board[_THREADS]  # a thread starts with its own tasks, whose data it has cached
    for turn in range(n_tasks):
        index = own + turn - n_tasks * (own + turn >= n_tasks)
        claim = _CLAIMS + index * _LINE
        if atomic_load(board, claim) < ticket and atomic_max(board, claim, ticket) < ticket:
            if not call_bound((board[_CODE], board[_ARGUMENTS]), index, thread):
                board[_FAILED] = True
            n_done += 1
    if n_done:
        atomic_add(board, _FINISHED, n_done)


@bare_kernel
def _serve(board: np.ndarray, session: int, n_offers: np.ndarray, thread: int) -> None:
    last = spins = 0
    offers_before = atomic_load(n_offers, 0)
    atomic_add(board, _N_HELPERS, 1)
    while True:
        ticket = atomic_load(board, _TICKET)
        # Checked after the ticket is read: in a later session, another helper may have this one's number.
        if atomic_load(board, _SESSION) != session:
            break
        if ticket != last:
            _take_tasks(board, ticket, thread)
            last, spins = ticket, 0
        spins += 1
        spin_hint()
        is_wanted_elsewhere = atomic_load(n_offers, 0) != offers_before
        if (spins > _HELPER_SPINS or is_wanted_elsewhere) and not atomic_load(board, _IS_OPEN):
            break
        if spins > _HELPER_SPINS:
            yield_core()
    atomic_add(board, _N_HELPERS, -1)
