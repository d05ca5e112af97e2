"""The scores of every row and how to read them, as one versioned Parquet file. Judging needs nothing else."""

from __future__ import annotations

import contextlib
import copy
import itertools
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pydantic

from boostgate.data.columns import is_text
from boostgate.data.names import match_columns
from boostgate.errors import BoostgateError, DataError, ParameterError, suggest
from boostgate.replay.columns import Codes, to_matrix, width_of
from boostgate.replay.config import Config, Criterion, EvidenceKind
from boostgate.replay.errors import OutputError
from boostgate.replay.outcome import RunInfo
from boostgate.replay.privacy import CodedColumn
from boostgate.support.files import atomic_write

ROLES = CANDIDATE, BASELINE = "candidate", "baseline"
CONTEXT = "by_"  # the prefix of a column copied from the dataset
VIOLATION = "violation_"  # the prefix of a text column that is null unless the row breaks that constraint

FORMAT_VERSION = 3
HEADER_KEY = "boostgate.scores"
_CHUNK_ROWS, _CHUNK_CELLS = 1 << 16, 1 << 20  # the judge holds one chunk at a time: about 8 MB


class SuiteDescription(pydantic.BaseModel):
    """A suite as plain data, saved with the scores. Its `scores` are judged as means over rows."""

    model_config = pydantic.ConfigDict(frozen=True)

    suite: str
    is_own: bool = False  # a user's, whatever its name
    criteria: dict[str, Criterion]
    scores: dict[str, bool] = {}  # whether higher is better
    details: dict[str, Any] = {}  # JSON values that only the suite's own assessor reads
    evidence: EvidenceKind = "guarded"  # unless the settings name one
    counts: tuple[str, ...] = ()  # columns whose means are shown, and never judged
    cluster: str | None = None
    keep: tuple[str, ...] = ()  # columns of the dataset that are always saved
    segment_columns: tuple[str, ...] = ()  # those of them that slices = "auto" searches
    n_unlabelled: int = 0  # rows without a label; they come last, in row groups of their own
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()  # reasons that rule out a PASS
    cautions: tuple[str, ...] = ()  # the same, except that point evidence only notes them
    blind: dict[str, str] = {}  # scores that would be the same for any model, and why


# Reads a run's rows from the start, as often as it is called.
Rows = Callable[[], Iterator[pa.RecordBatch]]
# A suite's last step, once all rows have been seen: see `Scorer.finish`.
Finish = Callable[[Rows, Mapping[str, Any]], tuple[SuiteDescription, Iterator[pa.RecordBatch]]]


class ScoresWriter:
    """Takes batches in the dataset's order. The file appears, whole, when the block ends without an error."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        finish: Finish,
        config: Config,
        run: RunInfo,
        marks: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        """`marks` are further columns, each whole."""
        self.run, self._marks = run, marks or {}
        self._path, self._finish, self._config = Path(path), finish, config
        self._stream: Any = None
        self._pending: list[pa.RecordBatch] = []
        self._n_rows = self._n_pending = 0

    def __enter__(self) -> ScoresWriter:
        self._spool = tempfile.TemporaryFile(dir=self._path.parent)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._spool:
            if error_type is None:
                self._save()

    def write(
        self, shared: pa.RecordBatch, candidate: pa.RecordBatch, baseline: pa.RecordBatch | None = None
    ) -> None:
        if len(shared) == 0:
            return
        by_role = {CANDIDATE: candidate} | ({} if baseline is None else {BASELINE: baseline})
        columns = dict(zip(shared.schema.names, shared.columns, strict=True))
        columns["row"] = pa.array(np.arange(self._n_rows, self._n_rows + len(shared)))
        columns |= {name: own[self._n_rows :][: len(shared)] for name, own in self._marks.items()}
        for role, scores in by_role.items():
            columns |= {f"{role}_{name}": scores.column(name) for name in scores.schema.names}
        batch = pa.record_batch(columns)
        if self._stream is None:
            self._first = {role: scores.schema for role, scores in by_role.items()}
            self._stream = pa.ipc.new_stream(self._spool, batch.schema)
            self._chunk_rows = _chunk_rows(batch.schema)
        for role, scores in by_role.items():
            before, now = (_forms(schema) for schema in (self._first[role], scores.schema))
            if before != now:
                raise OutputError(
                    f"The {role}'s outputs change form from row {self._n_rows}: {before} before, "
                    f"and {now} then."
                )
        self._n_rows += len(batch)
        self._n_pending += len(batch)
        self._pending.append(batch)
        self._flush(self._n_pending - self._n_pending % self._chunk_rows)

    def _flush(self, n_rows: int) -> None:
        """Spool chunks of one size, so that no sum depends on the size of the batches."""
        if n_rows:
            table = pa.Table.from_batches(self._pending)
            self._stream.write_table(table[:n_rows].combine_chunks(), self._chunk_rows)
            self._pending = table[n_rows:].to_batches()
            self._n_pending -= n_rows

    def _spooled(self) -> Iterator[pa.RecordBatch]:
        self._spool.seek(0)
        yield from pa.ipc.open_stream(self._spool)

    def _pseudonyms(self, description: SuiteDescription) -> dict[str, CodedColumn]:
        """For the ids of clusters, and for rare texts. Any other column that `keep` names stays as it is."""
        schema = next(self._spooled()).schema
        saved = [name for name in schema.names if name.startswith(CONTEXT)]
        ids = [_saved_as(name, saved) for name in (description.cluster, self._config.cluster) if name]
        kept = [_saved_as(name, saved) for name in self._config.keep]
        columns, clusters = {}, None
        for name in filter(None, ids):
            clusters = columns[name] = self._coded(name).with_pseudonyms()
        for name in saved:
            if name not in ids + kept and is_text(schema.field(name).type):
                column = self._coded(name)
                is_common = column.is_common(clusters)
                if not is_common.all():
                    columns[name] = column.with_pseudonyms(is_common)
        return columns

    def _coded(self, name: str) -> CodedColumn:
        with contextlib.closing(Codes(batch[name] for batch in self._spooled())) as codes:
            return CodedColumn(codes.whole(), codes.values)

    def _save(self) -> None:
        if self._n_rows == 0:
            raise DataError(f"Dataset {self.run.dataset!r} has no rows, so there is nothing to judge.")
        self._flush(self._n_pending)
        self._stream.close()
        described = {role: schema.metadata for role, schema in self._first.items()}
        description, batches = self._finish(self._spooled, described)
        if not self._config.show_ids:
            pseudonyms = self._pseudonyms(description)
            batches = (_with_columns(batch, pseudonyms) for batch in batches)
        header = {
            "version": FORMAT_VERSION,
            "roles": list(self._first),
            "description": description.model_dump(mode="json", exclude_none=True),
            "config": self._config.as_dict(),
            "run": asdict(self.run),
        }
        first = next(batches)
        schema = first.schema.with_metadata({HEADER_KEY: json.dumps(header, default=str)})
        options = {
            "use_dictionary": _repetitive_columns(schema),
            "write_page_checksum": True,
            "write_statistics": False,
        }
        with atomic_write(self._path) as file, pq.ParquetWriter(file, schema, **options) as writer:
            for batch in itertools.chain([first], batches):
                writer.write_batch(batch)


def _with_columns(batch: pa.RecordBatch, columns: Mapping[str, CodedColumn]) -> pa.RecordBatch:
    for name, (codes, values) in columns.items():
        own = values.take(codes[np.asarray(batch["row"])])
        batch = batch.set_column(batch.schema.get_field_index(name), name, own)
    return batch


def _saved_as(name: str, saved: Sequence[str]) -> str | None:
    """Which of the saved columns is the dataset's column of this name."""
    found = match_columns([name, f"input.{name}"], [column.removeprefix(CONTEXT) for column in saved])
    return next((saved[at] for at in found if at is not None), None)


def _repetitive_columns(schema: pa.Schema) -> bool | list[str]:
    """Building a dictionary of continuous values only to drop it would take most of the time."""
    if any(pa.types.is_list(kind) for kind in schema.types):  # Parquet names their fields otherwise
        return True
    return [
        field.name
        for field in schema
        if field.name != "row" and not (pa.types.is_floating(field.type) or pa.types.is_nested(field.type))
    ]


def _forms(schema: pa.Schema) -> str:
    names = ((field.metadata or {}).get(b"names", b"").decode() for field in schema)
    return ", ".join(f"{kind} {name}".strip() for kind, name in zip(schema.types, names, strict=True))


def _chunk_rows(schema: pa.Schema) -> int:
    width = sum(32 if pa.types.is_list(kind) else width_of(kind) for kind in schema.types)
    return max(256, min(_CHUNK_ROWS, _CHUNK_CELLS // width))


def is_scores_file(path: Path) -> bool:
    with contextlib.suppress(pa.ArrowException):
        return HEADER_KEY.encode() in (pq.read_schema(path).metadata or {})
    return False


class _Header(pydantic.BaseModel):
    roles: tuple[Literal["candidate"]] | tuple[Literal["candidate"], Literal["baseline"]]
    description: SuiteDescription
    config: Config
    run: RunInfo


def _from_format_2(header: Mapping[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 had a key for each built-in suite's details, and point evidence by default."""
    old = header["rubric"]
    details = old.get("reading") or old.get("rewards") or {}
    description = {**old, "details": details, "is_own": not (details or "perfect" in old)}
    config = {"evidence": old.get("evidence", "point"), **header["config"]}
    return {**header, "description": description, "config": config}


class ScoresFile:
    """A scores file, open for reading. It shows the rows that have a label."""

    change: Callable[[pa.RecordBatch], pa.RecordBatch] | None = None

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        with self._reading():
            self._file = pq.ParquetFile(self.path, page_checksum_verification=True, pre_buffer=False)
            self.schema: pa.Schema = self._file.schema_arrow
            stored = json.loads((self.schema.metadata or {}).get(HEADER_KEY.encode(), "{}"))
            if "version" not in stored:
                raise DataError(f"{self.path!r} is not a file of scores that a replay saved.")
            if stored["version"] > FORMAT_VERSION:
                raise DataError(
                    f"Scores {self.path!r} have format {stored['version']}. Upgrade boostgate to read them."
                )
            header = _Header.model_validate(stored if stored["version"] >= 3 else _from_format_2(stored))
        self.version: int = stored["version"]
        self.roles: Sequence[str] = header.roles
        self.description, self.config, self.run = header.description, header.config, header.run
        sizes = [self._file.metadata.row_group(index).num_rows for index in range(self._file.num_row_groups)]
        self._starts = np.cumsum([0, *sizes])
        self._n_labelled_groups = int(self._starts.searchsorted(sum(sizes) - self.description.n_unlabelled))
        self.row_groups = range(self._n_labelled_groups)
        self.n_rows = int(self._starts[self._n_labelled_groups])
        self.require(["row", *(f"{role}_{name}" for role in self.roles for name in self.description.scores)])
        if sum(sizes) == 0:
            raise DataError(f"Scores {self.path!r} have no rows, so there is nothing to judge.")

    def close(self) -> None:
        self._file.close()

    def unlabelled(self) -> ScoresFile:
        """A view of the rows that have no label."""
        return self._from_group(self._n_labelled_groups)

    def with_unlabelled(self) -> ScoresFile:
        """A view of all rows."""
        return self._from_group(0)

    def _from_group(self, first: int) -> ScoresFile:
        view = copy.copy(self)
        view.row_groups = range(first, self._file.num_row_groups)
        view.n_rows = int(self._starts[-1] - self._starts[first])
        return view

    def require(self, columns: Iterable[str]) -> None:
        if absent := set(columns) - set(self.schema.names):
            raise DataError(f"Scores {self.path!r} are damaged: they have no column {min(absent)!r}.")

    def altered(self, change: Callable[[pa.RecordBatch], pa.RecordBatch]) -> ScoresFile:
        """A view whose chunks pass through `change`, to ask what the verdict would have been."""
        view = copy.copy(self)
        view.change = change
        return view

    def chunks(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """The rows in order, cut at the same places whichever the columns."""
        for index in self.row_groups:
            chunk = self._chunk(index, columns)
            yield chunk if self.change is None else self.change(chunk)

    def matrix(self, name: str) -> np.ndarray:
        """All rows of a column of numbers."""
        matrix, start = np.empty((self.n_rows, width_of(self.schema.field(name).type))), 0
        for chunk in self.chunks([name]):
            matrix[start : start + len(chunk)] = to_matrix(chunk.column(0))
            start += len(chunk)
        return matrix

    def codes(self, name: str) -> Codes:
        """The caller closes them."""
        return Codes(chunk.column(0) for chunk in self.chunks([name]))

    def rows(self, numbers: Sequence[int]) -> list[dict[str, Any]]:
        """Every column of a few rows, by position."""
        starts = self._starts - self._starts[self.row_groups.start]
        homes = np.searchsorted(starts, numbers, side="right") - 1
        found = {}
        for index in set(homes.tolist()):
            chunk = self._chunk(index, self.schema.names)
            for number in np.asarray(numbers)[homes == index].tolist():
                found[number] = chunk.slice(number - starts[index], 1).to_pylist()[0]
        return [found[number] for number in numbers]

    def context_column(self, name: str, role: str) -> str:
        """The saved column that holds this one of the dataset's."""
        saved = [column for column in self.schema.names if column.startswith(CONTEXT)]
        column = _saved_as(name, saved)
        if column is None:
            others = f" {suggest(name, [each.removeprefix(CONTEXT) for each in saved])}" if saved else ""
            raise ParameterError(
                f"The scores have no {role} column {name!r}.{others} To save it, replay with it under `keep`."
            )
        return column

    def _chunk(self, index: int, columns: Sequence[str]) -> pa.RecordBatch:
        with self._reading():
            names = list(dict.fromkeys(columns))
            table = self._file.read_row_group(index, names, use_threads=False)
            return pa.record_batch({name: table[name].combine_chunks() for name in names})

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except BoostgateError:
            raise
        except FileNotFoundError:
            raise DataError(f"There is no scores file {self.path!r}.") from None
        except (OSError, ValueError, TypeError, KeyError, pa.ArrowException) as error:
            raise DataError(
                f"Scores {self.path!r} are damaged: {' '.join(str(error).split())[:200]}"
            ) from None
