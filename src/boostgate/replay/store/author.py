"""Who runs the gate, and from which commit. Both are as the machine tells them, and prove nothing."""

from __future__ import annotations

import contextlib
import getpass
import os
import subprocess


def author() -> dict[str, str | None]:
    """Values for the columns `started_by` and `git_commit`."""
    return {"started_by": _user(), "git_commit": _commit()}


def _user() -> str | None:
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        return _variable("BOOSTGATE_USER", "GITHUB_ACTOR", "GITLAB_USER_LOGIN") or getpass.getuser()
    return None


def _commit() -> str | None:
    if stated := _variable("BOOSTGATE_COMMIT", "GITHUB_SHA", "CI_COMMIT_SHA"):
        return stated
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        command = ["git", "rev-parse", "HEAD"]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=10).stdout.strip()
    return None


def _variable(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)
