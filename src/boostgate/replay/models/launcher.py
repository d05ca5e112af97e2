"""The gate's side of the fork server, which stays up between runs so that later ones start at once."""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import threading

from boostgate.errors import BoostgateError

SEED = 42

# Not multiprocessing: that imports the caller's script again, which then needs a __main__ guard.
_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv.pop());"
    "from boostgate.replay.models.fork_server import serve; serve(int(sys.argv.pop()))"
)
_READ_AT_START = re.compile(r"PYTHON|LD_|DYLD_|OPENBLAS_|MKL_|OMP_|ARROW_|POLARS_|NPY_|TZ$")


def model_environment() -> dict[str, str]:
    # Two models share the cores, so idle OpenMP threads must sleep rather than spin.
    defaults = {"OMP_WAIT_POLICY": "passive", "MLFLOW_DISABLE_TELEMETRY": "true"}
    return {**defaults, **os.environ, "PYTHONHASHSEED": str(SEED), "PYTHONUNBUFFERED": "1"}


def import_path() -> list[str]:
    return [os.path.abspath(entry) for entry in sys.path]


class _Launcher:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._server: tuple[subprocess.Popen, socket.socket] | None = None
        self._settings: dict[str, str] = {}

    def start(self) -> None:
        """Returns at once; the server imports MLflow while the caller does."""
        with self._lock:
            self._control()

    def launch(self) -> tuple[socket.socket, socket.socket]:
        """The channel and the leash of a new process. Closing the leash ends it."""
        (channel, far_channel), (leash, far_leash) = socket.socketpair(), socket.socketpair()
        with self._lock, far_channel, far_leash:
            socket.send_fds(self._control(), [b"!"], [far_channel.fileno(), far_leash.fileno(), 2])
        return channel, leash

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
        environment = model_environment()
        settings = {name: value for name, value in environment.items() if _READ_AT_START.match(name)}
        if self._server is None or self._server[0].poll() is not None or settings != self._settings:
            self.stop()
            control, far_control = socket.socketpair()
            with far_control:
                process = subprocess.Popen(
                    [
                        sys.executable,
                        "-P",
                        "-c",
                        _START,
                        str(far_control.fileno()),
                        json.dumps(import_path()),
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


LAUNCHER = _Launcher()
atexit.register(LAUNCHER.stop)
with contextlib.suppress(AttributeError):
    os.register_at_fork(after_in_child=LAUNCHER.forget)
