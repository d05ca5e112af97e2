"""A job board, through which compiled code shares tasks of a few microseconds among threads.

One leader posts jobs and works on them. Helpers claim tasks if they happen to be running. Unlike at a
barrier, nobody waits for a thread that holds no task, so absent, failed or descheduled helpers cost little.
"""

from __future__ import annotations

import numpy as np

from boostgate.runtime.intrinsics import atomic_add, atomic_load, atomic_max, yield_core
from boostgate.runtime.jit import inline

_LINE = 16  # words between counters, so that no two share a cache line
_TICKET, _CLOSED, _FINISHED, _CLAIMS = 0, 1, _LINE, 2 * _LINE
# A ticket holds a job's number and its task count, so a late helper can't mix up two jobs.
_TASK_BITS = 24
_LEADER_SPINS = 2_000_000
_HELPER_SPINS = 200_000


def new_board(max_tasks: int) -> np.ndarray:
    return np.zeros(_CLAIMS + max_tasks * _LINE, np.int64)


def set_closed(board: np.ndarray, closed: bool) -> None:
    board[_CLOSED] = closed


@inline
def post(board: np.ndarray, n_tasks: int) -> int:
    """Publish all that the leader has written, as a new job. Returns its ticket."""
    board[_FINISHED] = 0
    ticket = ((board[_TICKET] >> _TASK_BITS) + 1) << _TASK_BITS | n_tasks
    atomic_max(board, _TICKET, ticket)
    return ticket


@inline
def task_count(ticket: int) -> int:
    return ticket & ((1 << _TASK_BITS) - 1)


@inline
def claim(board: np.ndarray, ticket: int, task: int) -> bool:
    slot = _CLAIMS + task * _LINE
    return atomic_load(board, slot) < ticket and atomic_max(board, slot, ticket) < ticket


@inline
def finish(board: np.ndarray, n_tasks: int) -> None:
    atomic_add(board, _FINISHED, n_tasks)


@inline
def wait_until_finished(board: np.ndarray, ticket: int) -> None:
    spins = 0
    while atomic_load(board, _FINISHED) < task_count(ticket):
        spins += 1
        if spins > _LEADER_SPINS:
            yield_core()
            if atomic_load(board, _CLOSED):  # a helper failed in its task
                return


@inline
def next_ticket(board: np.ndarray, last: int) -> int:
    """Wait for a job other than `last`; -1 once the board is closed."""
    spins = 0
    while not atomic_load(board, _CLOSED):
        ticket = atomic_load(board, _TICKET)
        if ticket != last:
            return ticket
        spins += 1
        if spins > _HELPER_SPINS:
            yield_core()
    return -1
