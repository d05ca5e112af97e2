"""The rows to replay: finding them, and streaming them in parts."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from boostgate.data.files import ReadOptions, read_batches
from boostgate.data.names import check_unique
from boostgate.errors import DataError
from boostgate.replay.errors import one_line

_PART_ROWS = 65_536
_MIN_PARTS = 16
_PANDAS_INDEX = "__index_level_"


@dataclass(frozen=True)
class DatasetLocation:
    """The files that a dataset's path stands for."""

    given: str
    files: tuple[Path, ...]
    description: Path | None = None  # schema.json
    warnings: tuple[str, ...] = ()

    @property
    def is_parquet(self) -> bool:
        with self.files[0].open("rb") as file:
            return file.read(4) == b"PAR1" or self.files[0].suffix.lower() == ".parquet"

    def fingerprint(self) -> list[tuple[int, int, int] | None]:
        """Changes if a file does."""
        states = [path.stat() if path.exists() else None for path in self.files]
        return [state and (state.st_ino, state.st_size, state.st_mtime_ns) for state in states]


@dataclass(frozen=True)
class DatasetPart:
    """Consecutive row groups of one file. Parts depend on the files alone, not on batch size or workers."""

    number: int
    file: Path
    row_groups: tuple[int, ...]
    first_row: int
    n_rows: int


@dataclass(frozen=True)
class ReplayData:
    name: str
    schema: pa.Schema
    parts: tuple[DatasetPart, ...]

    @property
    def n_rows(self) -> int:
        return sum(part.n_rows for part in self.parts)

    def batches(
        self, part: DatasetPart, size: int, columns: Sequence[str] | None = None
    ) -> Iterator[pa.RecordBatch]:
        names = self.schema.names if columns is None else list(columns)
        n_read = 0
        with _reading(part.file), _open(part.file) as file:
            for batch in file.iter_batches(size, part.row_groups, names):
                n_read += len(batch)
                if len(batch):
                    yield batch.select(names)
        if n_read != part.n_rows:
            raise DataError(
                f"{part.file} is damaged: it holds {n_read} rows where its index says {part.n_rows}."
            )

    def scan(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        for part in self.parts:
            yield from self.batches(part, _PART_ROWS, columns)


def locate(dataset: str | os.PathLike[str]) -> DatasetLocation:
    given = os.fspath(dataset)
    path = Path(given).expanduser().absolute()
    if not given or not path.exists():
        raise DataError(f"The dataset {given!r} does not exist.")
    if not path.is_dir():
        if not path.is_file():
            raise DataError(f"The dataset {given!r} is not a regular file, and must be read more than once.")
        return DatasetLocation(given, (path,))
    rows, warnings = _if_present(path / "validation.parquet"), []
    if rows is None and (rows := _if_present(path / "training.parquet")):
        warnings.append(
            f"{given} has no validation.parquet, so training.parquet is replayed. "
            "Scores on rows that a model was trained on flatter it."
        )
    files = files_of(rows or path) if rows or path.suffix == ".parquet" else ()
    if not files:
        raise DataError(f"The folder {given!r} holds neither validation.parquet nor training.parquet.")
    description = _if_present(path / "schema.json")
    if description is not None and not _is_json(description):
        warnings.append(f"{description} is not valid JSON.")
    return DatasetLocation(given, files, description, tuple(warnings))


def open_data(
    location: DatasetLocation, scratch: Path, kinds: Mapping[str, str], reading: ReadOptions | None
) -> ReplayData:
    """`kinds` are the column types that the models ask for, which a text file doesn't state."""
    files = location.files
    if not location.is_parquet:
        files = (_as_parquet(files[0], scratch / "dataset.parquet", kinds, reading),)
    schemas, sizes = [], []
    for path in files:
        with _reading(path), _open(path) as file:
            schemas.append(pa.schema(f for f in file.schema_arrow if not f.name.startswith(_PANDAS_INDEX)))
            sizes.append([file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)])
        if not schemas[-1].equals(schemas[0]):
            raise DataError(f"{path} has other columns or types than {files[0]}.")
    check_unique(schemas[0].names)
    if not (parts := _cut_into_parts(files, sizes)):
        raise DataError(f"The dataset {location.given!r} has no rows.")
    return ReplayData(location.given, schemas[0], parts)


def content_hash(files: Iterable[Path]) -> str:
    """SHA-256 of the bytes, as `cat FILES | sha256sum` gives it."""
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            while block := file.read(1 << 22):
                digest.update(block)
    return digest.hexdigest()


def _cut_into_parts(files: Sequence[Path], sizes: list[list[int]]) -> tuple[DatasetPart, ...]:
    enough = max(1, min(_PART_ROWS, sum(map(sum, sizes)) // _MIN_PARTS))
    parts: list[DatasetPart] = []
    first_row = 0
    for file, group_sizes in zip(files, sizes, strict=True):
        start = n_rows = 0
        for stop, size in enumerate(group_sizes, 1):
            n_rows += size
            if n_rows >= enough or (n_rows and stop == len(group_sizes)):
                parts.append(DatasetPart(len(parts), file, tuple(range(start, stop)), first_row, n_rows))
                start, first_row, n_rows = stop, first_row + n_rows, 0
    return tuple(parts)


def _as_parquet(source: Path, target: Path, kinds: Mapping[str, str], reading: ReadOptions | None) -> Path:
    """The rows are read several times, and text is parsed only once."""
    with contextlib.ExitStack() as stack:
        writer = None
        for table in read_batches(source, reading, kinds=kinds):
            writer = writer or stack.enter_context(pq.ParquetWriter(target, table.schema, compression="lz4"))
            writer.write_table(table)
    if writer is None:
        raise DataError(f"The dataset {str(source)!r} has no rows.")
    return target


def _open(path: Path) -> pq.ParquetFile:
    # Without a buffer size, or with read-ahead, Arrow holds whole row groups in memory.
    return pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise DataError(
            f"{path} can't be read as Parquet; it may be cut short or damaged: {one_line(error)}"
        ) from None


def files_of(path: Path) -> tuple[Path, ...]:
    """Spark and Dask write a folder of files where others write one file."""
    if not path.is_dir():
        return (path,)
    entries = sorted(entry for entry in path.iterdir() if entry.name[0] not in "._")
    if partition := next((entry for entry in entries if entry.is_dir()), None):
        raise DataError(
            f"{path} is partitioned into folders such as {partition.name!r}. Write it without partitions."
        )
    return tuple(entries)


def _if_present(path: Path) -> Path | None:
    return path if path.exists() else None


def _is_json(path: Path) -> bool:
    try:
        json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return False
    return True
