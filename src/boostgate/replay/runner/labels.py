"""Labels that arrive after the rows were logged, joined to them by a key.

Only the target is joined. Whatever else the file holds was learnt with the label, and no model may see it.
"""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.columns import is_text
from boostgate.data.io import ReadOptions, open_table
from boostgate.data.io.opening import TableFiles, find_files
from boostgate.data.messages import about_file, listed, shown
from boostgate.data.names import find_columns, match_columns
from boostgate.errors import DataError, ParameterError
from boostgate.replay.columns import decoded, find_path, require_path, type_at, values_at, without_blanks
from boostgate.replay.config import Config
from boostgate.replay.runner.dataset import DatasetPart, ReplayData, locate_frame
from boostgate.replay.runner.keywords import as_list
from boostgate.replay.sources.base import ModelInfo
from boostgate.replay.suites.base import Scorer, as_names

_USUAL_TARGETS = ("target", "label")


@dataclass(frozen=True)
class LateLabels:
    """Where the labels are, and the columns that say which row each belongs to."""

    source: Any  # a path or a frame
    on: tuple[str, ...]

    @classmethod
    def checked(cls, source: Any, on: str | Sequence[str] | None) -> LateLabels | None:
        if (source is None) != (not on):
            raise ParameterError(
                "--labels and --on go together: the file of labels, and the column to join on."
            )
        return None if source is None else cls(source, tuple(as_list(on)))

    def files(self, scratch: Path) -> TableFiles:
        if isinstance(self.source, str | os.PathLike):
            return find_files(self.source)
        location = locate_frame(self.source, scratch, "labels")
        return location.files._replace(name=location.given)

    def are_for(self, data: ReplayData) -> bool:
        return all(find_path(data.schema, name) for name in self.on)


@dataclass(frozen=True)
class LabelledData(ReplayData):
    """A dataset whose last columns are held in memory, and are null where a row has no label."""

    labels: pa.RecordBatch
    label_files: TableFiles

    @property
    def n_unlabelled(self) -> int:
        return int(np.any([np.asarray(column.is_null()) for column in self.labels.columns], axis=0).sum())

    def batches(
        self, part: DatasetPart, size: int, columns: Sequence[str] | None = None
    ) -> Iterator[pa.RecordBatch]:
        names = list(self.schema.names if columns is None else columns)
        own = [name for name in names if name not in self.labels.schema.names]
        start = part.first_row
        for batch in super().batches(part, size, own or list(self.columns)[:1]):
            labels = self.labels.slice(start, len(batch))
            yield pa.record_batch([(batch if name in own else labels).column(name) for name in names], names)
            start += len(batch)


def join_labels(
    data: ReplayData, late: LateLabels, targets: Sequence[str], reading: ReadOptions | None, scratch: Path
) -> LabelledData:
    """Without `targets`, the file must make clear which they are. The dataset's own labels are kept."""
    paths = [require_path(data.schema, name, "key column") for name in late.on]
    files = late.files(scratch)
    # A file of text doesn't say that the id 007 is no number.
    kinds = {
        name: "text" for name, path in zip(late.on, paths, strict=True) if is_text(type_at(data.schema, path))
    }
    keys, labels = _read(files, late.on, kinds, targets, reading)
    batches = data.scan(list(dict.fromkeys(path[0] for path in paths)))
    wanted = pa.chunked_array(_keys([values_at(batch, path) for path in paths]) for batch in batches)
    own_names = match_columns(labels.schema.names, data.schema.names)
    joined, schema = {}, data.schema
    for name, at in zip(labels.schema.names, own_names, strict=True):
        column = _looked_up(wanted, keys, without_blanks(labels[name].combine_chunks()), files.name)
        if at is not None:
            name = data.schema.names[at]
            column = _filled_in(data, name, column, files.name)
            schema = schema.remove(schema.get_field_index(name))
        joined[name] = column
        schema = schema.append(pa.field(name, column.type))
    fields = {field.name: getattr(data, field.name) for field in dataclasses.fields(data)}
    return LabelledData(**fields | {"schema": schema}, labels=pa.record_batch(joined), label_files=files)


def named_targets(config: Config, models: Sequence[ModelInfo]) -> tuple[str, ...]:
    """From the settings, else as a model was trained."""
    recorded = (info.metadata.get("columns") for info in models)
    trained_on = [columns.get("target") for columns in recorded if isinstance(columns, Mapping)]
    return as_names(next(filter(None, [config.target, *trained_on]), ()))


def check_suite(data: LabelledData, suite: Scorer) -> None:
    for name in data.labels.schema.names:
        if name not in suite.hidden:
            raise ParameterError(
                f"{data.label_files.name} gives {shown(name)}, which the {suite.name} suite doesn't take for "
                "its target. Name the target with --target."
            )
    if data.n_unlabelled and not suite.takes_unlabelled_rows:
        raise DataError(
            f"{data.n_unlabelled:,} of {data.n_rows:,} rows have no label in {data.label_files.name}, and "
            f"the {suite.name} suite needs one in every row. Replay a period whose labels are complete."
        )


def _read(
    files: TableFiles,
    on: Sequence[str],
    kinds: dict[str, str],
    targets: Sequence[str],
    reading: ReadOptions | None,
) -> tuple[pa.Array, pa.Table]:
    """The file's keys, and its target columns."""
    # The other options describe the dataset's own file.
    options = reading and ReadOptions(
        encoding=reading.encoding,
        decimal=reading.decimal,
        missing=reading.missing,
        date_order=reading.date_order,
    )
    table = open_table(files, options, [*on, *targets])
    with about_file(files.name):
        key_names = [table.names[at] for at in find_columns(on, table.names, "key column")]
        others = [name for name in table.names if name not in key_names]
        targets = targets or _target_among(others)
        target_names = [others[at] for at in find_columns(targets, others, "target column")]
    rows = pa.concat_tables(table.select(table.requests([*key_names, *target_names], kinds), None))
    return _keys([decoded(rows[name].combine_chunks()) for name in key_names]), rows.select(target_names)


def _target_among(names: Sequence[str]) -> Sequence[str]:
    usual = [names[at] for at in match_columns(_USUAL_TARGETS, names) if at is not None]
    if len(names) != 1 and not usual:
        found = listed(list(map(shown, names))) if names else "nothing"
        raise DataError(f"Beside the key it holds {found}. Name the column of labels with --target.")
    return usual[:1] or names


def _keys(columns: Sequence[pa.Array]) -> pa.Array:
    """One text for each row, which is null if any part of its key is."""
    return pc.binary_join_element_wise(*map(_as_text, columns), "\x1f")


def _as_text(values: pa.Array) -> pa.Array:
    """Files lose types, so 7, 7.0 and "7" are the same, and so are a date and its midnight."""
    kind = values.type
    if pa.types.is_nested(kind):
        return pa.array([None if each is None else repr(each) for each in values.to_pylist()], pa.string())
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        values = values.cast(pa.timestamp("us"), safe=False)
    elif pa.types.is_boolean(kind):
        values = values.cast(pa.int8())
    elif pa.types.is_binary(kind) or pa.types.is_fixed_size_binary(kind):  # UUIDs
        return pa.array([each and each.hex() for each in values.to_pylist()], pa.string())
    values = without_blanks(values)
    if pa.types.is_floating(kind):
        is_whole = pc.and_(pc.equal(values, pc.floor(values)), pc.less(pc.abs(values), 2.0**63))
        whole = pc.if_else(is_whole, values, None).cast(pa.int64(), safe=False)
        return pc.coalesce(whole.cast(pa.string()), values.cast(pa.string()))
    return pc.utf8_trim_whitespace(values.cast(pa.string()))


def _looked_up(wanted: pa.ChunkedArray, keys: pa.Array, labels: pa.Array, file: str) -> pa.Array:
    """The label of each wanted key. A key may repeat in the file, but only with the same label."""
    keys = pc.if_else(labels.is_valid(), keys, None)
    firsts = pc.index_in(keys, keys, skip_nulls=True)
    row = _first_difference(labels, labels.take(firsts))
    if row is not None:
        raise DataError(
            f"{file}: Rows {firsts[row]} and {row} have the same key and different labels. Keep one, or add "
            "a further --on column that tells them apart."
        )
    return labels.take(pc.index_in(wanted, keys, skip_nulls=True).combine_chunks())


def _filled_in(data: ReplayData, name: str, late: pa.Array, file: str) -> pa.Array:
    own = without_blanks(pa.concat_arrays([batch.column(0) for batch in data.scan([name])]))
    row = _first_difference(own, late)
    if row is not None:
        raise DataError(
            f"In row {row} of {data.name}, {shown(name)} differs from its label in {file}. If the dataset's "
            "values only stand in for labels to come, drop that column."
        )
    if own.null_count == len(own) or late.null_count == len(late):
        return late if own.null_count == len(own) else own
    try:
        return pc.coalesce(own, late)
    except pa.ArrowException:
        raise DataError(
            f"{shown(name)} is {own.type} in {data.name}, and {late.type} in {file}. Write them alike."
        ) from None


def _first_difference(first: pa.Array, second: pa.Array) -> int | None:
    """The first row in which both have a value, and not the same."""
    row = pc.index(pc.not_equal(_as_text(first), _as_text(second)), True).as_py()
    return None if row < 0 else row
