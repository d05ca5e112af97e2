"""The rows to replay: finding them, and streaming them in parts."""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from boostgate.data.io import ReadOptions, open_table
from boostgate.data.io.columnar import ColumnarTable
from boostgate.data.io.files import DataFile
from boostgate.data.io.files import locate as locate_path
from boostgate.data.io.opening import TableFiles, find_files
from boostgate.data.io.table import ColumnRequest, Table
from boostgate.data.messages import about_file
from boostgate.data.schema import Conventions
from boostgate.errors import DataError
from boostgate.replay.errors import one_line

_PART_ROWS = 65_536  # enough to repay opening a part, and small in memory
_MIN_PARTS = 16  # where row groups allow, so that a small file can still be spread over workers


@dataclass(frozen=True)
class DatasetLocation:
    """The files that a dataset's path stands for."""

    given: str  # without a password
    files: TableFiles
    description: DataFile | None = None  # schema.json
    warnings: tuple[str, ...] = ()
    training: DataFile | None = None  # training.parquet, beside the rows to replay
    is_for_training: bool = False  # the rows are a folder's training.parquet, for want of others

    @property
    def is_parquet(self) -> bool:
        return all(part.head(4) == b"PAR1" or part.path.endswith(".parquet") for part in self.files.parts[:1])

    def file_states(self) -> list[tuple[object, ...]]:
        """They change if a file does."""
        infos = [part.info() for part in self.files.parts]
        return [(i.size, i.mtime_ns, os.path.exists(i.path) and os.stat(i.path).st_ino) for i in infos]


@dataclass(frozen=True)
class DatasetPart:
    """Consecutive row groups of one file. Parts depend on the files alone, not on batch size or workers."""

    number: int
    file: int  # among the table's
    row_groups: tuple[int, ...]
    first_row: int
    n_rows: int


@dataclass(frozen=True)
class ReplayData:
    name: str
    table: ColumnarTable
    columns: Mapping[str, ColumnRequest]
    schema: pa.Schema
    parts: tuple[DatasetPart, ...]

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    def batches(
        self, part: DatasetPart, size: int, columns: Sequence[str] | None = None
    ) -> Iterator[pa.RecordBatch]:
        requests = [self.columns[name] for name in (self.columns if columns is None else columns)]
        return self.table.read_file(part.file, requests, size, part.row_groups)

    def scan(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        for part in self.parts:
            yield from self.batches(part, _PART_ROWS, columns)


def locate(dataset: str | os.PathLike[str], is_training: bool = False) -> DatasetLocation:
    """Whatever training reads, or a folder with validation.parquet or training.parquet."""
    with about_file(dataset):
        place = locate_path(os.fspath(dataset))
        given, held_out, fitted = (
            place.name,
            place.inside("validation.parquet"),
            place.inside("training.parquet"),
        )
        if not given or not (place.exists() or set(given) & set("*?[")):
            raise DataError("The dataset does not exist.")
        if os.path.exists(place.path) and not (os.path.isfile(place.path) or os.path.isdir(place.path)):
            raise DataError("The dataset is not a regular file, and must be read more than once.")
        rows = next((file for file in (held_out, fitted)[is_training:] if file.exists()), place)
        description = place.inside("schema.json") if place.inside("schema.json").exists() else None
    warnings = []
    if rows is fitted:
        warnings.append(
            f"{given} has no validation.parquet, so training.parquet is replayed. "
            "Scores on rows that a model was trained on flatter it."
        )
    if description is not None and not _is_json(description):
        warnings.append(f"{description.name} is not valid JSON.")
    files = find_files(rows)
    if rows is place and (place.path == os.getcwd() or len(set(map(_purpose, files.parts))) > 1):
        raise DataError(
            f"The folder {given!r} holds neither validation.parquet nor training.parquet, nor only the "
            "parts of one table. Name the file, or the folder of parts, to replay."
        )
    training = fitted if rows is held_out and fitted.exists() else None
    return DatasetLocation(given, files, description, tuple(warnings), training, rows is fitted)


def locate_frame(frame: Any, scratch: Path, name: str = "frame") -> DatasetLocation:
    """A frame becomes a file, so that it is hashed, cut and read as any dataset is."""
    path = scratch / f"{name}.parquet"
    try:
        is_pandas = isinstance(frame, pd.DataFrame)
        table = pa.Table.from_pandas(frame, preserve_index=False) if is_pandas else pa.table(frame)
        table = table.cast(pa.schema(map(_writable, table.schema), table.schema.metadata))
        # Without a dictionary, categories would lose their order.
        coded = [field.name for field in table.schema if pa.types.is_dictionary(field.type)]
        pq.write_table(table, path, row_group_size=_PART_ROWS, compression="none", use_dictionary=coded)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise DataError(
            f"The dataset, a {type(frame).__name__}, can't be used as a table: {one_line(error)}. "
            "Give a path, or a pandas, Polars or Arrow table whose columns each have one type."
        ) from None
    return DatasetLocation(f"<{name}>", find_files(path))


def _writable(field: pa.Field) -> pa.Field:
    """Polars keeps its categories as views of text, which Parquet's writer doesn't take."""
    kind = field.type
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        return field.with_type(pa.dictionary(pa.int32(), pa.string(), kind.ordered))
    return field


def _purpose(file: DataFile) -> str:
    """Rows of training must never slip in among those that are replayed."""
    return "".join(re.findall(r"^(?:train|test|val|recipes|scores)", file.name.lower()))


def open_data(
    location: DatasetLocation,
    scratch: Path,
    kinds: Mapping[str, str],
    reading: ReadOptions | None,
    known: Conventions,
) -> ReplayData:
    """`kinds` are the column types that the models ask for, which text doesn't state."""
    table = open_table(location.files, reading, list(kinds), known)
    if not (isinstance(table, ColumnarTable) and table.format == "parquet"):
        table = _as_parquet(table, kinds, scratch / "dataset.parquet")
    if not table.n_rows:
        raise DataError(f"The dataset {location.given!r} has no rows.")
    requests = table.requests(None, kinds)
    with about_file(location.given):
        schema = table.schema(requests)
    return ReplayData(location.given, table, {r.name: r for r in requests}, schema, _cut_into_parts(table))


def content_hash(files: TableFiles) -> str:
    """SHA-256 of the bytes, as `cat FILES | sha256sum` gives it, and of the values that folders name."""
    digest = hashlib.sha256()
    for part in files.parts:
        digest.update(repr(part.partition).encode() if part.partition else b"")
        with about_file(part.name), part.open() as file:
            while block := file.read(1 << 22):
                digest.update(block)
    return digest.hexdigest()


def _cut_into_parts(table: ColumnarTable) -> tuple[DatasetPart, ...]:
    enough = max(1, min(_PART_ROWS, table.n_rows // _MIN_PARTS))
    parts: list[DatasetPart] = []
    first_row = 0
    for file, group_sizes in enumerate(table.row_groups):
        start = n_rows = 0
        for stop, size in enumerate(group_sizes, 1):
            n_rows += size
            if n_rows >= enough or (n_rows and stop == len(group_sizes)):
                parts.append(DatasetPart(len(parts), file, tuple(range(start, stop)), first_row, n_rows))
                start, first_row, n_rows = stop, first_row + n_rows, 0
    return tuple(parts)


def _as_parquet(table: Table, kinds: Mapping[str, str], target: Path) -> ColumnarTable:
    """The rows are read several times, and text is parsed only once."""
    batches = table.select(table.requests(None, kinds), _PART_ROWS)
    first = next(batches)
    with pq.ParquetWriter(target, first.schema, compression="lz4") as writer:
        for batch in itertools.chain([first], batches):
            writer.write_table(batch)
    return ColumnarTable(table.path, [DataFile(table.path, str(target))], "parquet")


def _is_json(file: DataFile) -> bool:
    try:
        json.loads(file.head(1 << 26))
    except (OSError, ValueError, RecursionError):
        return False
    return True
