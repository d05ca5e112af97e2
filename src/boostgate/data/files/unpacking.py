"""From a path to plain bytes that can be read more than once."""

from __future__ import annotations

import bz2
import contextlib
import gzip
import lzma
import os
import re
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from boostgate.data import limits
from boostgate.data.messages import listed
from boostgate.errors import DataError, suggest

ZIP = b"PK\x03\x04"
DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)
_BZIP2 = re.compile(rb"BZh[1-9]1AY&SY")


class PlainFile:
    """The file itself or, if it is compressed or a pipe, a temporary copy that lives as long as this does."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            if not path.is_file():
                with open(path, "rb") as pipe:
                    self._copy(pipe, None)
            self.head = self._head()
        except OSError as error:
            raise unreadable(path, error) from None
        self._unpack()

    def _head(self) -> bytes:
        with open(self.path, "rb") as file:
            return file.read(4096)

    def _unpack(self) -> None:
        limit = decompressed_limit(self.path)
        with contextlib.ExitStack() as stack:
            with _damage_reported():
                stream = self._decompressor(stack)
            if stream is not None:
                self._copy(stream, limit)
                self.head = self._head()

    def _decompressor(self, stack: contextlib.ExitStack) -> Any:
        if self.head.startswith(b"\x1f\x8b"):
            return stack.enter_context(gzip.open(self.path))
        if _BZIP2.match(self.head):
            return stack.enter_context(bz2.open(self.path))
        if self.head.startswith(b"\xfd7zXZ\0"):
            return stack.enter_context(lzma.open(self.path))
        if self.head.startswith(b"\x28\xb5\x2f\xfd"):
            return stack.enter_context(pa.input_stream(str(self.path), compression="zstd"))
        if not self.head.startswith(ZIP):
            return None
        archive = stack.enter_context(zipfile.ZipFile(self.path))
        if "xl/workbook.xml" in archive.namelist():
            return None
        members = [name for name in archive.namelist() if not re.search(r"^__MACOSX/|/$|\.DS_Store$", name)]
        if len(members) != 1:
            raise DataError(
                f"The archive holds {len(members)} files ({listed(members)}). Unpack the one to read."
            )
        return stack.enter_context(archive.open(members[0]))

    def _copy(self, stream: Any, limit: int | None) -> None:
        handle, name = tempfile.mkstemp(prefix="boostgate-")
        weakref.finalize(self, _remove, name, os.getpid())
        with open(handle, "wb") as copy:
            while True:
                with _damage_reported():
                    block = stream.read(1 << 22)
                if not block:
                    break
                copy.write(block)
                if limit is not None and copy.tell() > limit:
                    raise too_large(limit)
        self.path = Path(name)


def decompressed_limit(path: Path) -> int:
    return max(limits.FREE_DECOMPRESSED_BYTES, limits.MAX_COMPRESSION_RATIO * path.stat().st_size)


def too_large(limit: int) -> DataError:
    return DataError(
        f"It unpacks to more than {limit / 2**20:,.0f} MiB, the limit for a compressed file of its size. "
        "If that is right, unpack it first."
    )


def unreadable(path: Path, error: OSError) -> DataError:
    hint = ""
    if isinstance(error, FileNotFoundError):
        with contextlib.suppress(OSError):
            hint = suggest(path.name, os.listdir(path.parent)[:5000])
        if "://" in str(path) or re.match(r"\w{2,}:/", str(path)):
            return DataError("Only local files are read. Download it first.")
    return DataError(f"{error.strerror}. {hint if hint.startswith('Did') else 'Check the path.'}")


@contextlib.contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise DataError(f"It can't be unpacked ({error}). It may be cut short: copy it again.") from None


def _remove(name: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child leaves its parent's copy alone
        with contextlib.suppress(OSError):
            os.unlink(name)
