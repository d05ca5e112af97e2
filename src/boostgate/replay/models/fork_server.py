"""A clean process that imports MLflow once, and forks a process for each model.

It never runs a model's code itself, so no model sees another's modules. Each model has a warden for a parent,
which reports how it ended and kills it as soon as the gate lets go of the leash, also by dying.
"""

from __future__ import annotations

import contextlib
import gc
import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable

from boostgate.replay.models.collector import collection_paused


def serve(control_fd: int) -> None:
    control = socket.socket(fileno=control_fd)
    if sys.platform == "linux":  # macOS's system libraries don't survive a fork
        _preload()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # wardens need no waiting for
    while True:
        request, fds, _, _ = socket.recv_fds(control, 1, 3)
        if not request:
            os._exit(0)
        if os.fork() == 0:
            control.close()
            _run_and_exit(_ward, *fds)
        for fd in fds:
            os.close(fd)


def _preload() -> None:
    # After an error here, the model's process meets the same one, and can report it.
    with collection_paused(), contextlib.suppress(Exception):
        import boostgate.replay.models.host  # noqa: F401
    gc.freeze()


def _ward(channel: int, leash: int, stderr: int) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    pid = os.fork()
    if pid == 0:
        os.close(leash)
        _run_and_exit(_host, channel, stderr)
    with contextlib.suppress(OSError):
        os.setpgid(pid, pid)  # in both processes, as either may run first
    os.close(channel)
    os.close(stderr)

    def kill_group() -> None:
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)

    def kill_when_released() -> None:
        with contextlib.suppress(OSError):
            os.read(leash, 1)
        kill_group()

    threading.Thread(target=kill_when_released, daemon=True).start()
    _, status = os.waitpid(pid, 0)
    kill_group()  # what the model started would hold its channel open
    with contextlib.suppress(OSError):
        os.write(leash, str(os.waitstatus_to_exitcode(status)).encode())


def _host(channel: int, stderr: int) -> None:
    os.setpgid(0, 0)
    os.set_inheritable(channel, False)
    for fd in (1, 2):  # what a model prints must not mix with the gate's results
        os.dup2(stderr, fd)
    os.close(stderr)
    from boostgate.replay.models.host import host_model

    host_model(socket.socket(fileno=channel))


def _run_and_exit(function: Callable[..., None], *arguments: int) -> None:
    try:
        function(*arguments)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
