"""From a path, a glob or a URL to files, and from a file to its plain bytes or text."""

from __future__ import annotations

import contextlib
import io
import itertools
import math
import os
import re
import string
import tempfile
import weakref
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import quote

import pyarrow as pa
from pyarrow import fs

from boostgate.data import limits
from boostgate.data.messages import listed, refusing, warn
from boostgate.errors import DataError
from boostgate.support.encodings import encoding_of
from boostgate.support.urls import without_password

BLOCK_CHARACTERS = 1 << 23
_URL = re.compile(r"([a-z][\w+.-]+)://", re.IGNORECASE)
_STORES = ("s3", "s3a", "gs", "gcs", "abfs", "abfss", "hdfs", "viewfs", "file")
_SAMPLE_BYTES = 1 << 14  # as many as the detector weighs
_WORKBOOK_MEMBERS = frozenset(["xl/workbook.xml", "xl/workbook.bin", "content.xml"])  # xlsx, xlsb, ods
_NAME_IT = "Name its encoding with encoding= (--encoding), for example cp1250, cp1251, gbk or shift_jis."


@dataclass
class DataFile:
    name: str  # for messages
    path: str
    filesystem: fs.FileSystem = field(default_factory=fs.LocalFileSystem)
    partition: dict[str, Any] = field(default_factory=dict)  # the values of folders such as year=2024
    url: str = field(default="", repr=False)  # as given, with any password

    def inside(self, name: str) -> DataFile:
        return DataFile(
            f"{self.name.rstrip('/')}/{name}", f"{self.path}/{name}", self.filesystem, url=self.url
        )

    def info(self) -> fs.FileInfo:
        return self.filesystem.get_file_info(os.fsencode(self.path))

    def exists(self) -> bool:
        return self.info().type != fs.FileType.NotFound

    def open(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(os.fsencode(self.path))

    def head(self, n_bytes: int = 4096) -> bytes:
        with self.open() as file:
            return file.read(n_bytes)

    def unpacked(self) -> DataFile:
        """Plain bytes that are cheap to read again: the file itself, or a copy that lives as long."""
        from xopen import xopen

        is_local = self.filesystem.type_name == "local"
        if is_local and not os.path.isfile(self.path):
            with open(self.path, "rb") as pipe:
                return self._copy(pipe, math.inf).unpacked()
        with (
            io.BufferedReader(file := self.open()) as raw,
            refusing("It can't be unpacked, and may be cut short"),
        ):
            limit = max(limits.FREE_DECOMPRESSED_BYTES, limits.MAX_COMPRESSION_RATIO * file.size())
            stream = (
                _only_member(raw, limit) if raw.peek(4).startswith(b"PK\3\4") else xopen(raw, "rb", threads=0)
            )
            if stream is raw:
                raw.seek(0)
            return (
                self if stream is raw and (is_local or self.head(4) == b"PAR1") else self._copy(stream, limit)
            )

    def _copy(self, stream: Any, limit: float) -> DataFile:
        handle, path = tempfile.mkstemp(prefix="boostgate-")
        copy, owner = DataFile(self.name, path, partition=self.partition), os.getpid()
        weakref.finalize(copy, _remove, path, owner)
        with open(handle, "wb") as file:
            while file.write(stream.read(1 << 22)):
                _check_size(file.tell(), limit)
        return copy

    def encoding(self, code_pages: Sequence[str] = ()) -> str:
        """Told from the first stretch that is not plain ASCII, since only such a one shows it."""
        with open(self.path, "rb", buffering=1 << 18) as file:
            stretches = iter(lambda: file.read(_SAMPLE_BYTES), b"")
            sample = next(itertools.dropwhile(bytes.isascii, stretches), b"") + file.read(_SAMPLE_BYTES)
        if (encoding := encoding_of(sample or self.head(), code_pages)) is None:
            raise DataError(f"It is not text that can be read, nor Parquet or a workbook. {_NAME_IT}")
        if not encoding.lower().startswith(("ascii", "utf")):
            warn(f"{self.name} is not Unicode, and is read as {encoding}. See encoding= (--encoding).")
        return encoding

    @contextlib.contextmanager
    def text(self, encoding: str) -> Iterator[TextIO]:
        """Without a byte-order mark, and with every kind of line end as a newline."""
        try:
            with open(self.path, encoding=encoding) as file:
                if file.read(1) != "\ufeff":
                    file.seek(0)
                yield file
        except UnicodeError as error:
            raise DataError(
                f"It is not valid {encoding} ({getattr(error, 'reason', error)}). {_NAME_IT}"
            ) from None


def read_lines(file: TextIO, n_characters: int = 0) -> str:
    """So many characters and the rest of their last line, with its newline. Empty at the end of the file."""
    text, rest = file.read(n_characters), file.readline(limits.MAX_LINE_BYTES + 1)
    if len(rest) > limits.MAX_LINE_BYTES:
        raise DataError(f"A line is longer than the limit of {limits.MAX_LINE_BYTES:,} characters.")
    text += rest
    return text if not text or text.endswith("\n") else text + "\n"


def locate(given: str) -> DataFile:
    """A path or URL on its file system. It may be a folder or a glob."""
    if not (url := _URL.match(given)):
        return DataFile(given, os.path.abspath(os.path.expanduser(given)).replace(os.sep, "/"))
    if url[1].lower() not in _STORES:
        raise DataError(f"Of URLs, only those of {listed(_STORES, 9)} are read. Download it first.")
    with refusing("It is not a URL that can be opened"):
        filesystem, path = fs.FileSystem.from_uri(re.sub("^s3a:", "s3:", _escaped(given)))
    return DataFile(without_password(given), path.rstrip("/"), filesystem, url=given)


def _escaped(url: str) -> str:
    """Keys are given as the store lists them, with spaces and accents that a URL can't hold."""
    return quote(re.sub("%(?![0-9A-Fa-f]{2})", "%25", url), safe=string.punctuation)


def _only_member(file: Any, limit: int) -> Any:
    archive = zipfile.ZipFile(file)
    _check_size(sum(member.file_size for member in archive.infolist()), limit)
    if not _WORKBOOK_MEMBERS.isdisjoint(archive.namelist()):
        return file
    members = [name for name in archive.namelist() if not re.search(r"^__MACOSX/|/$|\.DS_Store$", name)]
    if len(members) != 1:
        raise DataError(
            f"The archive holds {len(members)} files ({listed(members)}). Unpack the one to read."
        )
    return archive.open(members[0])


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child leaves its parent's copy alone
        Path(path).unlink(missing_ok=True)


def _check_size(n_bytes: int, limit: float) -> None:
    if n_bytes > limit:
        raise DataError(
            f"It unpacks to over {limit / 2**20:,.0f} MiB, the limit for its size. Unpack it first."
        )
