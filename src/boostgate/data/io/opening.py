"""Opening a table, whose format is told by its content."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from boostgate.data.conventions import Conventions
from boostgate.data.io.columnar import ColumnarTable, delta_parts
from boostgate.data.io.delimited import DelimitedFile
from boostgate.data.io.files import DataFile, locate
from boostgate.data.io.libsvm import LibsvmFile, looks_like_libsvm
from boostgate.data.io.options import ReadOptions
from boostgate.data.io.parts import find_parts
from boostgate.data.io.table import Table
from boostgate.data.io.text_table import TextTable
from boostgate.data.io.workbook import Sheet
from boostgate.data.messages import about_file
from boostgate.errors import DataError

PathLike = str | os.PathLike[str]

_MAGIC = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow",
}
_MAGIC |= dict.fromkeys([b"PK\3\4", b"\xd0\xcf\x11\xe0"], "xlsx")  # any workbook
_REFUSED = {
    rb"ORC[\x00-\x1f]|Obj\x01": "ORC or Avro",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"SQLite format 3": "an SQLite database",
    rb'\s*(\[\s*)?\{\s*"[^"]*"\s*:': "JSON",
    rb"(?i)\s*<(!doctype|html|\?xml)": "a web page or XML",
    rb"version https://git-lfs": "a Git LFS pointer, not the data itself",
}


class TableFiles(NamedTuple):
    """The files that a path, a glob or a URL stands for."""

    name: str  # without a password
    parts: list[DataFile]
    delta_schema: pa.Schema | None = None


def find_files(path: PathLike | DataFile) -> TableFiles:
    if not isinstance(path, str | os.PathLike | DataFile):
        raise DataError(f"A file is named by its path, not by a {type(path).__name__}.")
    with about_file(path.name if isinstance(path, DataFile) else path):
        place = path if isinstance(path, DataFile) else locate(os.fspath(path))
        if place.inside("_delta_log").exists():
            return TableFiles(place.name, *delta_parts(place))
        return TableFiles(place.name, find_parts(place))


def read_table(
    path: PathLike,
    options: ReadOptions | None = None,
    columns: Sequence[str] | None = None,
    kinds: Mapping[str, str] | None = None,
) -> pa.Table:
    table = open_table(path, options, columns or list(kinds or ()))
    return pa.concat_tables(table.select(table.requests(columns, kinds), None))


def open_table(path: PathLike | TableFiles, *arguments: Any) -> Table:
    """`open_file`, for all but libsvm."""
    if isinstance(opened := open_file(path, *arguments), LibsvmFile):
        raise DataError(f"{opened.path}: It is libsvm, which has no named columns. Use CSV or Parquet here.")
    return opened


def open_file(
    path: PathLike | TableFiles,
    options: ReadOptions | None = None,
    expected: Sequence[str] = (),
    known: Conventions | None = None,
) -> Table | LibsvmFile:
    """`expected` names help to find a header. `known` is how a model's training file was written."""
    name, parts, delta_schema = path if isinstance(path, TableFiles) else find_files(path)
    options = options or ReadOptions()
    with about_file(name):
        if delta_schema is not None:
            return ColumnarTable(name, parts, "parquet", delta_schema)
        files, format = _unpacked(parts, options)
        if format in ("parquet", "arrow"):
            return ColumnarTable(name, files, format)
        if format == "libsvm" or (format is None and looks_like_libsvm(files[0].head(1 << 16))):
            if len(files) > 1:
                raise DataError("It is libsvm in several files. Join them into one.")
            return LibsvmFile(files[0], replace(parts[0], name=name), options)
        known = known or Conventions.found()
        opener: Any = Sheet if format == "xlsx" else partial(DelimitedFile, code_pages=known.code_pages)
        return TextTable(name, files, partial(opener, options=options, expected=expected), options, known)


def _unpacked(parts: list[DataFile], options: ReadOptions) -> tuple[list[DataFile], str | None]:
    """The parts as plain bytes, and the format that they share. None is text."""
    files: list[DataFile] = []
    formats: list[str | None] = []
    for part in parts:
        # An object store's thousands of Parquet files are not each asked for their first bytes.
        is_alike = formats[:1] == ["parquet"] and files[0] is parts[0] and part.path.endswith(".parquet")
        with about_file(part.name):
            files.append(part if is_alike else part.unpacked())
            formats.append("parquet" if is_alike else options.format or _binary_format(files[-1]))
        if formats[-1] != formats[0]:
            raise DataError(
                f"{parts[0].name} is {formats[0] or 'text'}, but {part.name} is {formats[-1] or 'text'}. "
                "Give the parts one format; or, if one is no part of the table, name the parts with a glob."
            )
    return files, formats[0]


def _binary_format(file: DataFile) -> str | None:
    head = file.head()
    for magic, format in _MAGIC.items():
        if head.startswith(magic) and re.search(rb"[\x00-\x08\x15]", head[:16]):
            return format
    for pattern, what in _REFUSED.items():
        if re.match(pattern, head):
            raise DataError(f"It is {what}. Save the table as CSV, Parquet or xlsx.")
    return "parquet" if head and file.path.lower().endswith(".parquet") else None
