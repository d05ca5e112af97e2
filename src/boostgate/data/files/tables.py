"""Opening a file, whose format is told by its content."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from boostgate.data.files.base import BATCH_ROWS, Kinds, Table, about_file
from boostgate.data.files.delimited import Delimited
from boostgate.data.files.encodings import detect_encoding, open_text
from boostgate.data.files.libsvm import LibsvmFile, looks_like_libsvm
from boostgate.data.files.options import ReadOptions
from boostgate.data.files.text_table import TextTable
from boostgate.data.files.unpacking import ZIP, PlainFile
from boostgate.errors import DataError

PathLike = str | os.PathLike[str]

_MAGIC = {b"PAR1": "parquet", b"ARROW1": "arrow", ZIP: "xlsx"}
_REFUSED = {
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"SQLite format 3": "an SQLite database",
    rb'\s*(\[\s*)?\{\s*"[^"]*"\s*:': "JSON",
    rb"(?i)\s*<(!doctype|html|\?xml)": "a web page or XML",
    rb"version https://git-lfs": "a Git LFS pointer, not the data itself",
}


def read_table(
    path: PathLike,
    options: ReadOptions | None = None,
    *,
    columns: Sequence[str] | None = None,
    kinds: Kinds | None = None,
) -> pa.Table:
    return open_table(path, options, columns or list(kinds or ())).read(columns, kinds)


def read_batches(
    path: PathLike,
    options: ReadOptions | None = None,
    *,
    columns: Sequence[str] | None = None,
    kinds: Kinds | None = None,
    batch_rows: int = BATCH_ROWS,
) -> Iterator[pa.Table]:
    """`read_table` in pieces, with memory that does not grow with the file."""
    return open_table(path, options, columns or list(kinds or ())).batches(columns, kinds, batch_rows)


def open_table(path: PathLike, options: ReadOptions | None = None, expected: Sequence[str] = ()) -> Table:
    """`expected` names of columns help to find a header."""
    opened = open_file(path, options or ReadOptions(), expected)
    if isinstance(opened, LibsvmFile):
        raise DataError(f"{opened.path}: It is libsvm, which has no named columns. Use CSV or Parquet here.")
    return opened


def open_file(path: PathLike, options: ReadOptions, expected: Sequence[str] = ()) -> Table | LibsvmFile:
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"A file is named by its path, not by a {type(path).__name__}.")
    name, location = os.fspath(path), Path(os.path.expanduser(path))
    with about_file(name):
        if os.path.isdir(location):
            return _columnar(name, location, "parquet")
        file = PlainFile(location)
        format = options.format or _binary_format(file.head, location)
        if format in ("parquet", "arrow"):
            return _columnar(name, file, format)
        if format == "xlsx":
            from boostgate.data.files.workbook import Workbook

            return TextTable(name, Workbook(file, options, expected, location.name), options)
        encoding = options.encoding or detect_encoding(file.path, file.head, location.name)
        with open_text(file.path, encoding) as text:
            is_libsvm = format == "libsvm" or (format is None and looks_like_libsvm(text.read(1 << 16)))
        if is_libsvm:
            return LibsvmFile(name, file, encoding, options)
        return TextTable(name, Delimited(file, encoding, options, expected, location.name), options)


def _columnar(name: str, source: PlainFile | Path, format: str) -> Table:
    from boostgate.data.files.columnar import ColumnarTable

    return ColumnarTable(name, source, format)


def _binary_format(head: bytes, path: Path) -> str | None:
    for magic, format in _MAGIC.items():
        if head.startswith(magic) and re.search(rb"[\x00-\x08\x15]", head[:16]):
            return format
    for pattern, what in _REFUSED.items():
        if re.match(pattern, head):
            raise DataError(f"It is {what}. Save the table as CSV, Parquet or xlsx.")
    return "parquet" if head and path.suffix.lower() == ".parquet" else None
