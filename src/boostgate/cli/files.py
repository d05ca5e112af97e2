"""Checks of the paths that a command will write, made before it starts on its work."""

from __future__ import annotations

import os
from collections.abc import Iterable

from boostgate.errors import ParameterError


def check_writable(flag: str, path: str | None, inputs: Iterable[str | None] = ()) -> None:
    if path is None:
        return
    folder = os.path.dirname(path) or "."
    if not path or os.path.isdir(path):
        raise ParameterError(f"{flag} {path!r} is not the name of a file.")
    if not os.path.isdir(folder):
        raise ParameterError(f"{flag} {path}: the folder {folder} does not exist. Create it first.")
    is_device = os.path.exists(path) and not os.path.isfile(path)
    if not is_device and not os.access(folder, os.W_OK):
        raise ParameterError(f"{flag} {path}: the folder {folder} can't be written to.")
    if os.path.isfile(path) and any(i and os.path.exists(i) and os.path.samefile(path, i) for i in inputs):
        raise ParameterError(f"{flag} {path} is also an input of this command. Choose another name.")
