"""Telling a run that is still going from one whose process is gone."""

from __future__ import annotations

import contextlib
import os
import socket
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

HEARTBEAT_SECONDS = 20
SILENT_SECONDS = 180


def this_host() -> str:
    """A name for the space in which our process id means something; containers may share a host name."""
    with contextlib.suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
        return f"{socket.gethostname()}/{boot}/{os.stat('/proc/self/ns/pid').st_ino}"
    return socket.gethostname()


def as_utc(moment: datetime) -> datetime:
    return moment.replace(tzinfo=UTC) if moment.tzinfo is None else moment.astimezone(UTC)


def is_abandoned(run: Mapping[Any, Any]) -> bool:
    if run["status"] != "running":
        return False
    if run["host"] == this_host() and not _is_alive(run["pid"]):
        return True
    return (datetime.now(UTC) - as_utc(run["heartbeat_at"])).total_seconds() > SILENT_SECONDS


def _is_alive(pid: int) -> bool:
    if os.name != "posix":  # there, signal 0 is Ctrl-C
        return True
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
