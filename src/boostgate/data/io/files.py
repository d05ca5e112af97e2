"""From a path, a glob or a URL to files, and from a file to its plain bytes or text."""

from __future__ import annotations

import contextlib
import io
import math
import os
import posixpath
import re
import tempfile
import weakref
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from boostgate.data import limits
from boostgate.data.messages import listed, refusing, warn
from boostgate.errors import DataError, suggest
from boostgate.support.encodings import encoding_of
from boostgate.support.urls import without_password

BLOCK_CHARACTERS = 1 << 23
_URL = re.compile(r"([a-z][\w+.-]+)://", re.IGNORECASE)
_STORES = ("s3", "s3a", "gs", "gcs", "abfs", "abfss", "hdfs", "viewfs", "file")
# A folder's parts are its files of the first of these kinds that it has.
_PARTS = (
    r".*\.(parquet|parq|pq)(\.(gz|gzip|snappy|zstd?))?",
    r".*\.(arrows?|feather|ipc)",
    r"(.*\.[ct]sv|(part-)?[\d_-]+|\d+\.part)(\.(gz|bz2|xz|zst|zip))?",
)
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

    def encoding(self) -> str:
        """Told from the text that leads up to the first line which is not plain ASCII."""
        if b"\0" not in (sample := self.head()).rstrip(b"\0"):
            with open(self.path, "rb") as file:
                while (block := file.read(1 << 20)) and block.isascii():
                    pass
                found = re.search(rb"[\x80-\xff][^\r\n]{0,999}[\x80-\xff]*", block := block + file.read(4096))
            sample = block[max(0, found.start() - 200) : found.end()] if found else b""
        if (encoding := encoding_of(sample)) is None:
            raise DataError(f"It is not text in Unicode or Windows-1252, nor Parquet or xlsx. {_NAME_IT}")
        if encoding == "cp1252":
            warn(f"{self.name} is not UTF-8, and is read as Windows-1252. If that is wrong: {_NAME_IT}")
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
        filesystem, path = fs.FileSystem.from_uri(re.sub("^s3a:", "s3:", given))
    return DataFile(without_password(given), path.rstrip("/"), filesystem, url=given)


def find_parts(place: DataFile) -> list[DataFile]:
    """The one file, or the parts of a folder or glob in natural order: part.2 before part.10."""
    system, root = place.filesystem, place.path
    kind = place.info().type
    if kind not in (fs.FileType.NotFound, fs.FileType.Directory):
        return [place]
    import pyarrow.dataset as ds
    from fsspec.implementations.arrow import ArrowFSWrapper

    matches = [root]
    if kind == fs.FileType.NotFound:
        root = re.sub(r"/[^/]*[*?[].*", "", root)
        matches = [] if root == place.path else ArrowFSWrapper(system).glob(place.path)
    if not matches:
        folder, name = os.path.split(place.path)
        hint = suggest(name, os.listdir(folder)[:5000]) if os.path.isdir(folder) else ""
        raise DataError(f"No such file or directory. {hint if hint.startswith('Did') else 'Check the path.'}")
    paths = {path for match in matches for path in ds.dataset(match, pa.schema([]), filesystem=system).files}
    names = [name for path in paths if not re.search("/[._]", name := path[len(root) :])]
    names.sort(key=lambda name: ([int(w) if w.isdecimal() else w for w in re.split(r"(\d+)", name)], name))
    _refuse_logged_tables(system, root, names)
    files = [DataFile(name[1:], root + name, system, _partition(name)) for name in names]
    for pattern in _PARTS:
        if parts := [file for file in files if _is_part(file, pattern)]:
            return parts
    if kind == fs.FileType.Directory or not files:
        raise DataError("It is a folder without Parquet, Arrow or CSV files. Name a file, or a glob.")
    return files


def column_names(files: Sequence[DataFile], stored: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """The columns that each part stores, and then those that folders such as year=2024 name."""
    for file, own in zip(files, stored, strict=False):
        if differing := set(own) ^ set(stored[0]):
            raise DataError(f"Only one of {files[0].name} and {file.name} has the column {min(differing)!r}.")
    return *stored[0], *dict.fromkeys(key for file in files for key in file.partition if key not in stored[0])


def _is_part(file: DataFile, pattern: str) -> bool:
    if re.fullmatch(pattern, posixpath.basename(file.path), re.IGNORECASE):
        return pattern != _PARTS[2] or bool(file.head(1))
    return pattern == _PARTS[0] and not re.search(r"\.[A-Za-z]+$", file.path) and file.head(4) == b"PAR1"


def _partition(name: str) -> dict[str, Any]:
    pairs = (map(unquote, pair) for pair in re.findall(r"/([^/=]+)=([^/]*)(?=/)", name))
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def _refuse_logged_tables(system: fs.FileSystem, root: str, names: list[str]) -> None:
    """The files of such tables include deleted rows, which only their log tells."""
    for folder in {re.sub(r"(/[^/]*=[^/]*)*/[^/]*$", "", root + name) for name in names}:
        if system.get_file_info(f"{folder}/_delta_log").type == fs.FileType.Directory:
            raise DataError(f"It takes files from the Delta table {folder}. Name that table's own folder.")
    is_hudi = system.get_file_info(f"{root}/.hoodie").type == fs.FileType.Directory
    if is_hudi or any(name.endswith(".metadata.json") for name in names):
        raise DataError(f"It is {'a Hudi' if is_hudi else 'an Iceberg'} table. Export its rows as Parquet.")


def _only_member(file: Any, limit: int) -> Any:
    archive = zipfile.ZipFile(file)
    _check_size(sum(member.file_size for member in archive.infolist()), limit)
    if "xl/workbook.xml" in archive.namelist():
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
