"""How a tall fit uses many threads: python -m benchmarks.threads [--threads 16]

Two cores suffice to measure the share of the work that only one thread can do. The fit
divides its work for so many threads, but no helper comes, and a watcher samples whether one could work.
With enough cores, it also races the peers on 1, 4 and that many threads.
"""

import argparse
import sys
import threading
from functools import partial

import numba
import numpy as np

from benchmarks import libraries
from benchmarks.speed import CONTENDERS, race
from benchmarks.workloads import synthetic_dense
from boostgate.runtime import board, threads
from boostgate.runtime.intrinsics import atomic_load

OFFERED, ENDED = 0, 8
MAX_BOARDS, BOARD_WORDS = 8, 1 << 13


@numba.njit(nogil=True)
def watch(state, boards):
    n_serial = n_samples = 0
    while not atomic_load(state, ENDED):
        is_shared = atomic_load(state, OFFERED) > 0
        for at in range(MAX_BOARDS):
            n_tasks = atomic_load(boards[at], board._TICKET) & ((1 << board._TASK_BITS) - 1)
            is_shared |= n_tasks > 1 and atomic_load(boards[at], board._FINISHED) == 0
        n_serial, n_samples = n_serial + (not is_shared), n_samples + 1
        x = 1.0
        for _ in range(2000):  # so that every sample takes equally long, and the fit is hardly disturbed
            x = x * 0.5 + 1.0
        state[ENDED + 8] = x
    return n_serial / n_samples


def serial_share(table, n_threads):
    fit = partial(CONTENDERS["boostgate"], table, threads=n_threads)
    fit(rounds=1)
    state, boards = np.zeros(24, np.int64), np.zeros((MAX_BOARDS, BOARD_WORDS), np.int64)
    unused, new_board = iter(boards), board.new_board

    def watched_board(*arguments):
        own, usual = next(unused), new_board(*arguments)
        own[: len(usual)] = usual
        return own

    def publish(offer, n_helpers):
        if getattr(offer._work, "func", None) is not board._serve:
            state[OFFERED] += 1

    def withdraw(offer):
        state[OFFERED] -= 1

    replacements = [(threads._POOL, "publish", publish), (threads._Offer, "withdraw", withdraw)]
    users = [module for name, module in sys.modules.items() if name.startswith("boostgate.")]
    replacements += [(module, "new_board", watched_board) for module in users if "new_board" in vars(module)]
    originals = [(owner, name, getattr(owner, name)) for owner, name, _ in replacements]
    watch.compile((numba.typeof(state), numba.typeof(boards)))
    shares = []
    watcher = threading.Thread(target=lambda: shares.append(watch(state, boards)))
    try:
        for replacement in replacements:
            setattr(*replacement)
        watcher.start()
        fit(rounds=100)
    finally:
        state[ENDED] = True
        for original in originals:
            setattr(*original)
    watcher.join()
    return shares[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=16)
    n_threads = parser.parse_args().threads
    table = synthetic_dense("binary", 1_250_000, 28)
    share = serial_share(table.split([0.8])[0], n_threads)
    print(f"Only one of {n_threads} threads can work on {share:.1%} of the fit.")
    if threads.available_cores() >= n_threads:
        for libraries.THREADS in (1, 4, n_threads):
            contenders = CONTENDERS | {
                "boostgate": partial(CONTENDERS["boostgate"], threads=libraries.THREADS)
            }
            print(f"{libraries.THREADS} threads\n{race(table, contenders, 2).round(4)}")


if __name__ == "__main__":
    main()
