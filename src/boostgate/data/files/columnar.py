"""Parquet and Arrow files, whose columns have their types already."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow.fs import LocalFileSystem

from boostgate.data.files.base import BATCH_ROWS, Table
from boostgate.data.files.unpacking import PlainFile
from boostgate.errors import DataError
from boostgate.runtime.memory import total_memory

_LEAST_VALUE_BYTES = 4
_STREAM_IT = "Train on it with stream=True (--stream), or take a sample."


class ColumnarTable(Table):
    """One file, or a folder of Parquet files whose folder names, such as year=2024, are columns too."""

    def __init__(self, path: str, source: PlainFile | Path, format: str) -> None:
        self.path, self._source, self._format = path, source, format
        with _damage_reported(format):
            schema = (
                self._folder(source).schema if isinstance(source, Path) else self._file_schema(source.path)
            )
        index, categorical = _pandas_notes(schema)
        self._schema = schema
        self._fields = [at for at, name in enumerate(schema.names) if name not in index]
        self.names = tuple(schema.names[at] for at in self._fields)
        self.categorical = frozenset(categorical.intersection(self.names))

    def _file_schema(self, path: Path) -> pa.Schema:
        with pa.OSFile(str(path)) as file:
            return pq.read_schema(file) if self._format == "parquet" else pa.ipc.open_file(file).schema

    def _folder(self, path: Path) -> ds.Dataset:
        files = sorted(
            str(file) for pattern in ("*.parquet", "*.parq", "*.pq") for file in path.rglob(pattern)
        )
        files = [
            file for file in files if Path(file).is_file() and not Path(file).name.startswith((".", "_"))
        ]
        if not files:
            raise DataError("It is a folder without Parquet files. Name a file.")
        found = ds.dataset(files, format="parquet", partitioning="hive", partition_base_dir=str(path))
        schemas = [pq.read_schema(file) for file in files]
        for file, schema in zip(files, schemas, strict=True):
            if differing := set(schema.names) ^ set(schemas[0].names):
                raise DataError(f"Only one of {files[0]} and {file} has the column {min(differing)!r}.")
        try:
            schema = pa.unify_schemas([found.schema, *schemas], promote_options="permissive")
        except pa.ArrowTypeError as error:
            raise DataError(f"Its files disagree on the type of a column. Convert it: {error}") from None
        return found.replace_schema(schema)

    def require_room(self, row_bytes: int, cure: str) -> None:
        # Constant columns pack without bound, so a ratio of sizes would refuse honest files.
        with _damage_reported(self._format):
            n_rows = self._count_rows()
        if n_rows * row_bytes > total_memory():
            raise DataError(
                f"Its {n_rows:,} rows unpack to at least {n_rows * row_bytes / 2**30:,.1f} GiB. "
                f"The limit is this machine's memory, {total_memory() / 2**30:,.1f} GiB. {cure}"
            )

    def _count_rows(self) -> int:
        if isinstance(self._source, Path):
            return self._folder(self._source).count_rows()
        return ds.dataset(
            str(self._source.path), format=self._format, filesystem=LocalFileSystem()
        ).count_rows()

    def _blocks(
        self, positions: Sequence[int], kinds: Sequence[str | None], size: int | None
    ) -> Iterator[list[pa.Array]]:
        names = [self.names[at] for at in positions]
        is_empty = True
        with _damage_reported(self._format):
            if size is None:
                self.require_room(_LEAST_VALUE_BYTES * len(names), _STREAM_IT)
            for batch in self._read(list(dict.fromkeys(names)), size or 16 * BATCH_ROWS):
                if batch.num_rows:
                    is_empty = False
                    yield [batch.column(name) for name in names]
        if is_empty:
            yield [pa.nulls(0, self._schema.field(self._fields[at]).type) for at in positions]

    def _read(self, names: list[str], size: int) -> Iterator[pa.RecordBatch]:
        if isinstance(self._source, Path):
            folder = self._folder(self._source)
            for part in folder.get_fragments():
                yield from part.to_batches(folder.schema, names, batch_size=size, batch_readahead=1)
            return
        with pa.OSFile(str(self._source.path)) as file:
            if self._format == "parquet":
                parquet = pq.ParquetFile(
                    file, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True
                )
                yield from parquet.iter_batches(size, columns=names, use_threads=False)
                return
            reader = pa.ipc.open_file(file)
            for at in range(reader.num_record_batches):
                batch = reader.get_batch(at).select(names)
                batch.validate(full=True)
                yield batch


def _pandas_notes(schema: pa.Schema) -> tuple[set[str], set[str]]:
    """The columns that are only a frame's unnamed index, and those that were categories in the frame."""
    index = {
        name for name in schema.names if name.startswith("__index_level_") or name == "__null_dask_index__"
    }
    try:
        columns = json.loads(schema.metadata[b"pandas"])["columns"]
        return index, {column["field_name"] for column in columns if column["pandas_type"] == "categorical"}
    except (KeyError, TypeError, ValueError):
        return index, set()


@contextlib.contextmanager
def _damage_reported(format: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OSError, UnicodeError) as error:
        reason = " ".join(str(error).split())[:200]
        raise DataError(
            f"It can't be read as {format.title()}, and may be cut short or damaged: {reason}"
        ) from None
