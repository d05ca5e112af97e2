"""Writing a file whole or not at all."""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str], *, durable: bool = True) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only once the block has ended without an error."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must not be replaced
        with open(path, "wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f"{_draft_prefix(target)}{uuid.uuid4().hex[:12]}.tmp")
    try:
        nameless = _open_nameless(target.parent)
        with nameless or open(draft, "xb") as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
            if nameless:  # only with a directory descriptor does os.link follow the link in /proc
                os.link(f"/proc/self/fd/{file.fileno()}", draft, src_dir_fd=file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except OSError as error:
        if str(draft) in (error.filename, error.filename2):
            error.filename = os.fspath(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def remove_drafts(path: str | os.PathLike[str]) -> None:
    """Delete what killed writers of `path` have left beside it."""
    target = Path(os.path.realpath(path))
    for draft in target.parent.glob(f"{glob.escape(_draft_prefix(target))}{'[0-9a-f]' * 12}.tmp"):
        with contextlib.suppress(OSError):
            draft.unlink()


def _draft_prefix(target: Path) -> str:
    return f".{target.name[:100]}."


def _open_nameless(folder: Path) -> BinaryIO | None:
    """A file that vanishes with the process unless it is given a name. None where Linux can't make one."""
    if sys.platform != "linux" or not os.path.isdir("/proc/self/fd"):
        return None
    try:
        return open(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    except OSError:
        return None
