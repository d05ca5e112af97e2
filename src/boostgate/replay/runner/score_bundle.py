"""The scores of several holdouts in one Parquet file, so that `decide` judges them all again.

The holdouts' rows follow each other, and the column `holdout` numbers them from 1. The header keeps each
one's own schema and header, from which its own file is made again for the judge.
"""

from __future__ import annotations

import base64
import contextlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from boostgate.errors import DataError
from boostgate.replay.errors import one_line
from boostgate.replay.scores import FORMAT_VERSION, HEADER_KEY


def join_scores(files: Sequence[Path], target: Path) -> None:
    """The file of a single holdout stays as it is."""
    if len(files) == 1:
        files[0].replace(target)
        return
    kinds: dict[str, pa.DataType] = {"holdout": pa.int32()}
    with contextlib.ExitStack() as stack:
        opened = [stack.enter_context(pq.ParquetFile(path)) for path in files]
        parts = [_part(file, number, kinds) for number, file in enumerate(opened, 1)]
        schema = pa.schema(kinds, {HEADER_KEY: json.dumps({"version": FORMAT_VERSION, "holdouts": parts})})
        writer = stack.enter_context(pq.ParquetWriter(target, schema, write_page_checksum=True))
        for number, (file, part) in enumerate(zip(opened, parts, strict=True), 1):
            for index in range(file.num_row_groups):
                group = file.read_row_group(index)
                own = dict(zip(part["columns"], group.columns, strict=True))
                own["holdout"] = pa.repeat(number, len(group))
                columns = [
                    own.get(name, pa.nulls(len(group), kind)).cast(kind) for name, kind in kinds.items()
                ]
                writer.write_table(pa.table(columns, schema=schema))


def _part(file: pq.ParquetFile, number: int, kinds: dict[str, pa.DataType]) -> dict[str, Any]:
    """Adds its columns to `kinds`. One that an earlier holdout has in another type gets a name of its own."""
    names = []
    for field in file.schema_arrow:
        # Not every reader takes nulls among lists of a fixed size.
        kind = pa.list_(field.type.value_type) if pa.types.is_fixed_size_list(field.type) else field.type
        names.append(field.name if kinds.get(field.name, kind) == kind else f"{field.name}@{number}")
        kinds[names[-1]] = kind
    schema = base64.b64encode(file.schema_arrow.serialize()).decode()
    return {"columns": names, "n_row_groups": file.num_row_groups, "schema": schema}


def split_scores(path: str, folder: Path) -> list[str]:
    """The file of each holdout. Anything but a bundle is passed on, for the judge to read or to refuse."""
    try:
        header = json.loads((pq.read_schema(path).metadata or {})[HEADER_KEY.encode()])
        parts = header["holdouts"] if header["version"] <= FORMAT_VERSION else None
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException):
        parts = None
    if not parts:
        return [path]
    files = [str(folder / f"holdout-{number}.parquet") for number in range(1, len(parts) + 1)]
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as bundle:
            start = 0
            for part, target in zip(parts, files, strict=True):
                _write_part(bundle, part, start, target)
                start += part["n_row_groups"]
    except (OSError, ValueError, KeyError, pa.ArrowException) as error:
        raise DataError(f"Scores {path!r} are damaged: {one_line(error, 200)}") from None
    return files


def _write_part(bundle: pq.ParquetFile, part: dict[str, Any], start: int, target: str) -> None:
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(part["schema"])))
    with pq.ParquetWriter(target, schema) as writer:
        for index in range(start, start + part["n_row_groups"]):
            group = bundle.read_row_group(index, part["columns"])
            columns = [
                group[name].cast(kind) for name, kind in zip(part["columns"], schema.types, strict=True)
            ]
            writer.write_table(pa.table(columns, schema=schema))
