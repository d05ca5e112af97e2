"""A clean process that imports MLflow once and forks a process for each model, and the gate's handle on it.

It never runs a model's code itself, so no model sees another's modules. Each model's parent is a supervisor,
which reports how it ended, and kills it with all that it started once the gate closes their link or dies.

No library does this. `multiprocessing` imports the caller's script again, which then needs a __main__ guard,
and its fork server is one for the whole program, with the environment of its first use. loky can't preload,
so each model of each run would spend seconds importing MLflow. With both, a model outlives a killed gate.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import gc
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable

import boostgate
from boostgate.errors import BoostgateError
from boostgate.replay.sources.base import SEED
from boostgate.support.garbage import collection_paused

_START = (
    "import importlib.util as u, json, sys; sys.path[:] = json.loads(sys.argv.pop()) or sys.path;"
    # Only this package is lent to another environment, and none of those beside it.
    "spec = u.spec_from_file_location('boostgate', sys.argv.pop());"
    "sys.modules['boostgate'] = package = u.module_from_spec(spec); spec.loader.exec_module(package);"
    "from boostgate.replay.sources.fork_server import serve; serve(int(sys.argv.pop()))"
)
_READ_AT_START = re.compile(r"PYTHON|LD_|DYLD_|OPENBLAS_|MKL_|OMP_|ARROW_|POLARS_|NPY_|TZ$")


def serve(control_fd: int) -> None:
    control = socket.socket(fileno=control_fd)
    if sys.platform == "linux":  # macOS's system libraries don't survive a fork
        _preload()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # supervisors need no waiting for
    while True:
        request, fds, _, _ = socket.recv_fds(control, 1, 3)
        if not request:
            os._exit(0)
        if os.fork() == 0:
            control.close()
            _run_and_exit(_supervise, *fds)
        for fd in fds:
            os.close(fd)


def _preload() -> None:
    # After an error here, the model's process meets the same one, and can report it.
    with collection_paused(), contextlib.suppress(Exception):
        import boostgate.replay.sources.host  # noqa: F401
    gc.freeze()


def _supervise(channel: int, link: int, stderr: int) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    pid = os.fork()
    if pid == 0:
        os.close(link)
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
            os.read(link, 1)
        kill_group()

    threading.Thread(target=kill_when_released, daemon=True).start()
    _, status = os.waitpid(pid, 0)
    kill_group()  # what the model started would hold its channel open
    with contextlib.suppress(OSError):
        os.write(link, str(os.waitstatus_to_exitcode(status)).encode())


def _host(channel: int, stderr: int) -> None:
    os.setpgid(0, 0)
    os.set_inheritable(channel, False)
    for fd in (1, 2):  # what a model prints must not mix with the gate's results
        os.dup2(stderr, fd)
    os.close(stderr)
    from boostgate.replay.sources.host import host_model

    host_model(channel)


def _run_and_exit(function: Callable[..., None], *arguments: int) -> None:
    try:
        function(*arguments)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


class ForkServer:
    """It stays up between runs, so that later ones start at once."""

    def __init__(self, python: str | None) -> None:
        """`python` is the interpreter of another environment than the gate's."""
        self._python = python
        self._lock = threading.Lock()
        self._server: tuple[subprocess.Popen, socket.socket] | None = None
        self._settings: dict[str, str] = {}

    def environment(self) -> dict[str, str]:
        # Two models share the cores, so idle OpenMP threads must sleep rather than spin.
        defaults = {"OMP_WAIT_POLICY": "passive", "MLFLOW_DISABLE_TELEMETRY": "true"}
        variables = {**defaults, **os.environ, "PYTHONHASHSEED": str(SEED), "PYTHONUNBUFFERED": "1"}
        gates_own = () if self._python is None else ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV")
        return {name: value for name, value in variables.items() if name not in gates_own}

    def import_path(self) -> list[str] | None:
        """None leaves it as the environment has it."""
        return [os.path.abspath(entry) for entry in sys.path] if self._python is None else None

    def start(self) -> None:
        """Returns at once; the server imports MLflow while the caller does."""
        with self._lock:
            self._control()

    def launch(self) -> tuple[socket.socket, socket.socket]:
        """The channel to a new process, and the link to its supervisor. Closing the link ends it."""
        (channel, far_channel), (link, far_link) = socket.socketpair(), socket.socketpair()
        with self._lock, far_channel, far_link:
            socket.send_fds(self._control(), [b"!"], [far_channel.fileno(), far_link.fileno(), 2])
        return channel, link

    def stop(self) -> None:
        if self._server is not None:
            (process, control), self._server = self._server, None
            control.close()
            process.kill()
            process.wait()

    def forget(self) -> None:
        """In a forked child, the server is the parent's."""
        if self._server is not None:
            self._server[1].close()
        self._lock, self._server = threading.Lock(), None

    def _control(self) -> socket.socket:
        if not hasattr(os, "fork"):
            raise BoostgateError("Replaying models needs Linux or macOS. On Windows, use WSL.")
        environment = self.environment()
        settings = {name: value for name, value in environment.items() if _READ_AT_START.match(name)}
        if self._server is None or self._server[0].poll() is not None or settings != self._settings:
            self.stop()
            control, far_control = socket.socketpair()
            with far_control:
                process = subprocess.Popen(
                    [
                        self._python or sys.executable,
                        "-P",
                        "-c",
                        _START,
                        str(far_control.fileno()),
                        boostgate.__file__,
                        json.dumps(self.import_path()),
                    ],
                    env=environment,
                    pass_fds=[far_control.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,  # Ctrl-C is for the gate, which then ends its models
                )
            self._server, self._settings = (process, control), settings
        return self._server[1]


@functools.cache
def fork_server_of(python: str | None) -> ForkServer:
    server = ForkServer(python)
    atexit.register(server.stop)
    with contextlib.suppress(AttributeError):
        os.register_at_fork(after_in_child=server.forget)
    return server


FORK_SERVER = fork_server_of(None)
