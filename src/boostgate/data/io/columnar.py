"""Parquet, Arrow and Delta tables, whose columns have their types already."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from posixpath import basename
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import SubTreeFileSystem

from boostgate.data.columns import is_period, period_starts
from boostgate.data.io.files import DataFile
from boostgate.data.io.parts import column_names
from boostgate.data.io.survey import partition_values
from boostgate.data.io.table import BATCH_ROWS, ColumnRequest, Table
from boostgate.data.messages import about_file, refusing
from boostgate.errors import DataError, import_extra
from boostgate.runtime.memory import total_memory

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


class ColumnarTable(Table):
    """Files whose types widen to a common one. Folder names such as year=2024 are columns too."""

    def __init__(
        self, path: str, files: list[DataFile], format: str, stated: pa.Schema | None = None
    ) -> None:
        """`stated` is a Delta table's schema, of which older files may lack columns."""
        self.path, self.files, self.format, self._stated = path, files, format, stated
        footers = [self._footer(file) for file in files]
        if any(b"pandas.period" in (field.metadata or {}).values() for own, _ in footers for field in own):
            import pandas as pd

            pa.array(pd.array([], "period[D]"))  # which makes pandas tell Arrow of that type
            footers = [self._footer(file) for file in files]
        self.row_groups = [sizes for _, sizes in footers]
        self.n_rows = sum(map(sum, self.row_groups))
        parts = [
            [(f.name, f.type) for f in own if not _UNNAMED_INDEX.fullmatch(f.name)] for own, _ in footers
        ]
        self.names = column_names(files, [stated.names] if stated else [[n for n, _ in own] for own in parts])
        self._schema = stated or pa.schema(parts[0])
        if not stated and any(own != parts[0] for own in parts):
            types = list(map(dict, parts))
            self._schema = pa.schema(self._widest(name, [own[name] for own in types]) for name in types[0])
        with contextlib.suppress(LookupError, TypeError, ValueError):  # only pandas leaves such notes
            notes = footers[0][0].pandas_metadata["columns"]
            marked = {note["field_name"] for note in notes if note["pandas_type"] == "categorical"}
            self.categorical = frozenset(marked.intersection(self._schema.names))
        self._partitions: dict[ColumnRequest, pa.Array] = {}

    @contextlib.contextmanager
    def _opened(self, file: DataFile) -> Iterator[Any]:
        damage = f"It can't be read as {self.format.title()}, and may be cut short or damaged"
        with about_file(file.name), refusing(damage), file.open() as source:
            if self.format == "arrow":
                yield (pa.ipc.open_file if file.head(6) == b"ARROW1" else pa.ipc.open_stream)(source)
                return
            # Without a buffer size, or with read-ahead, Arrow holds whole row groups in memory. Spark's
            # INT96 times overflow as nanoseconds.
            settings = {"buffer_size": 1 << 20, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}
            yield pq.ParquetFile(source, page_checksum_verification=True, **settings)

    def _footer(self, file: DataFile) -> tuple[pa.Schema, list[int]]:
        with self._opened(file) as opened:
            if self.format == "arrow":
                return opened.schema, [batch.num_rows for batch in _arrow_batches(opened)]
            return opened.schema_arrow, [
                opened.metadata.row_group(at).num_rows for at in range(opened.num_row_groups)
            ]

    def _widest(self, name: str, kinds: list[pa.DataType]) -> pa.Field:
        distinct = set(kinds)
        if len(distinct) > 1:  # pandas calls a column without values floats, whatever it is in other parts
            distinct = {k for k, file in zip(kinds, self.files, strict=True) if self._has_values(file, name)}
        if not all(map(pa.types.is_dictionary, distinct)):
            distinct = {kind.value_type if pa.types.is_dictionary(kind) else kind for kind in distinct}
        if any(map(pa.types.is_timestamp, distinct)):
            distinct = {pa.timestamp("s") if pa.types.is_date(kind) else kind for kind in distinct}
        with refusing(f"Its files disagree on the type of the column {name!r}. Give it one type"):
            schemas = [pa.schema([(name, kind)]) for kind in distinct or kinds[:1]]
            return pa.unify_schemas(schemas, promote_options="permissive").field(0)

    def _has_values(self, file: DataFile, name: str) -> bool:
        with self._opened(file) as opened:
            batches = (
                _arrow_batches(opened) if self.format == "arrow" else opened.iter_batches(1024, None, [name])
            )
            return any(batch[name].null_count < len(batch) for batch in batches)

    def schema(self, requests: Sequence[ColumnRequest]) -> pa.Schema:
        return pa.schema((request.name, self._type(request)) for request in requests)

    def _type(self, request: ColumnRequest) -> pa.DataType:
        if request.position >= len(self._schema):
            return self._partition(request).type
        stored = self._schema.field(request.position).type
        if is_period(stored) and request.kind in ("feature", "time", "number"):
            # A model that asks for numbers has learnt the periods' ordinals.
            return stored.storage_type if request.kind == "number" else pa.timestamp("us")
        return stored

    def is_settled(self, request: ColumnRequest) -> bool:
        return request.position >= len(self._schema)

    def _partition(self, request: ColumnRequest) -> pa.Array:
        """A value for each file."""
        if request not in self._partitions:
            texts = [file.partition.get(self.names[request.position]) for file in self.files]
            self._partitions[request] = partition_values(request.name, texts, request.kind)
        return self._partitions[request]

    def read_file(
        self, at: int, requests: Sequence[ColumnRequest], size: int, row_groups: Sequence[int] | None = None
    ) -> Iterator[pa.RecordBatch]:
        file, schema = self.files[at], self.schema(requests)
        names = [self.names[request.position] for request in requests]
        with self._opened(file) as opened:
            is_arrow = self.format == "arrow"
            stored = set((opened.schema if is_arrow else opened.schema_arrow).names).intersection(names)
            batches = (
                _arrow_batches(opened) if is_arrow else opened.iter_batches(size, row_groups, stored, False)
            )
            n_left = sum(
                self.row_groups[at][group] for group in row_groups or range(len(self.row_groups[at]))
            )
            for batch in filter(len, batches):
                n_left -= len(batch)
                arrays = []
                for request, name, kind in zip(requests, names, schema.types, strict=True):
                    if name in stored:
                        arrays.append(_widened(name, batch[name], kind))
                    elif self._stated is None:
                        arrays.append(pa.repeat(self._partition(request)[at], len(batch)))
                    else:
                        arrays.append(pa.repeat(pa.scalar(file.partition.get(name), kind), len(batch)))
                yield pa.record_batch(arrays, schema=schema) if arrays else batch
            if n_left:
                raise DataError("It is damaged, or has changed since it was first read. Open it again.")

    def _blocks(
        self, requests: Sequence[ColumnRequest], size: int | None, coded: bool
    ) -> Iterator[list[pa.Array]]:
        # Constant columns pack without bound, so a ratio of sizes would refuse honest files.
        n_bytes = self.n_rows * (8 if size else 4 * len(requests))
        if n_bytes > total_memory():
            raise DataError(
                f"Its {self.n_rows:,} rows unpack to at least {n_bytes / 2**30:,.1f} GiB. The limit is this "
                f"machine's memory, {total_memory() / 2**30:,.1f} GiB. Take a sample, or "
                + ("use boostgate.dask." if size else "train on it with stream=True (--stream).")
            )
        for at in range(len(self.files)):
            yield from (batch.columns for batch in self.read_file(at, requests, size or 16 * BATCH_ROWS))
        if not self.n_rows:
            yield self.schema(requests).empty_table().columns


def _arrow_batches(reader: Any) -> Iterator[pa.RecordBatch]:
    is_stream = isinstance(reader, pa.RecordBatchReader)
    for batch in reader if is_stream else map(reader.get_batch, range(reader.num_record_batches)):
        batch.validate(full=True)
        yield batch


def _widened(name: str, values: pa.Array, kind: pa.DataType) -> pa.Array:
    if values.type == kind:
        return values
    if is_period(values.type) and pa.types.is_timestamp(kind):
        return period_starts(values)
    with refusing(f"Column {name!r} can't become {kind}, as in other files, unchanged. Give it one type"):
        return values.cast(kind) if values.null_count < len(values) else pa.nulls(len(values), kind)


def delta_parts(place: DataFile) -> tuple[list[DataFile], pa.Schema]:
    """The files that a Delta table's log calls current, oldest first, with its schema."""
    from pyarrow.dataset import get_partition_keys

    deltalake, url = import_extra("deltalake", "delta", "A Delta table"), urlsplit(place.url)
    uri, settings = f"{url.scheme}://{url.netloc}{url.path}" if url.netloc else place.path, {}
    if place.filesystem.type_name == "s3":  # deltalake has a client of its own
        query, uri = dict(parse_qsl(url.query)), f"s3://{place.path}"
        settings = {"region": place.filesystem.region}
        if endpoint := query.get("endpoint_override"):
            endpoint = endpoint if "://" in endpoint else f"{query.get('scheme', 'https')}://{endpoint}"
            settings |= {"endpoint": endpoint, "allow_http": "true"}
        if url.username:
            settings |= {
                "access_key_id": unquote(url.username),
                "secret_access_key": unquote(url.password or ""),
            }
    with refusing("The Delta table can't be read. Export its rows as Parquet"):
        table = deltalake.DeltaTable(uri, storage_options=settings)
        # Some versions of deltalake give nulls for such columns, without a word.
        if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
            raise DataError("The Delta table has column mapping, which can't be read. Export it as Parquet.")
        found = table.to_pyarrow_dataset(filesystem=SubTreeFileSystem(place.path, place.filesystem))
        added = pa.table(table.get_add_actions())
    names = (unquote(basename(path)) for path in added["path"].to_pylist())
    times = dict(zip(names, added["modification_time"].to_pylist(), strict=True))
    files = [
        DataFile(
            part.path,
            f"{place.path}/{part.path}",
            place.filesystem,
            get_partition_keys(part.partition_expression),
        )
        for part in sorted(found.get_fragments(), key=lambda part: (times[basename(part.path)], part.path))
    ]
    return files, found.schema
