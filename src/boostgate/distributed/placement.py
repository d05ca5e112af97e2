"""Gives each partition to the worker that holds it, and brings the rows of a query together."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
from distributed import Client, Future

from boostgate.data.dataset import ColumnNames, Dataset, Names
from boostgate.data.names import match_columns
from boostgate.data.schema import Schema
from boostgate.distributed.errors import WorkerLost
from boostgate.distributed.partitions import (
    BlockEncoding,
    Partition,
    PartitionSummary,
    as_dataset,
    make_block,
    query_codes,
    read_part,
    summarise,
    take_queries,
)
from boostgate.distributed.transport.team import finish
from boostgate.errors import DataError, ParameterError
from boostgate.evaluation.sets import EvalSet
from boostgate.training.task import ROLES


@dataclass(frozen=True)
class DaskRows:
    """Rows that Dask can compute again and again."""

    title: str
    rows: Any  # a Dask frame or array, or a Dataset of the client
    roles: Sequence[Any]  # for each of ROLES: None, column names, or a Dask collection divided like the rows
    options: dict[str, Any]
    limits: np.ndarray | None = None  # rows with a target beyond them are left out

    @classmethod
    def checked(cls, rows: Any, roles: Sequence[Any], **options: Names) -> DaskRows:
        if roles[0] is None:
            raise ParameterError("Name the column of labels: target=.")
        roles = [_checked_role(role, given) for role, given in zip(ROLES, roles, strict=True)]
        if hasattr(rows, "columns"):  # refuse a wrong name before any partition is computed
            no_rows = [no_rows_of(role) if dask.is_dask_collection(role) else role for role in roles]
            as_dataset(no_rows_of(rows), no_rows, options)
        return cls("The data", rows, roles, options)

    def for_eval_set(self, eval_set: EvalSet) -> DaskRows:
        """The same columns in other rows, which need no entity or time, and may do without the weights."""
        title, roles, rows = f"Eval set {eval_set.name!r}", [*self.roles[:4], None, None], eval_set.dataset
        if not isinstance(rows, Dataset):
            if any(map(dask.is_dask_collection, roles)) or not hasattr(rows, "columns"):
                raise ParameterError(
                    f"{title} must be a Dataset, or a frame with the columns that training names."
                )
            if roles[1] is not None and match_columns([roles[1]], list(map(str, rows.columns))) == [None]:
                roles[1] = None
        return DaskRows(title, rows, roles, {})

    def parts(self, client: Client, schema: Schema | None) -> list[Future]:
        if not dask.is_dask_collection(self.rows):
            rows = client.scatter([self.rows], hash=False)[0]
            return [client.submit(_PartitionReader(self, schema), None, rows, pure=False)]
        columns = [_pieces(each) for each in (self.rows, *self.roles) if dask.is_dask_collection(each)]
        if len(set(map(len, columns))) > 1:
            raise DataError(
                "The rows and their target, weight or other special column are not partitioned alike."
            )
        read = dask.delayed(_PartitionReader(self, schema), name="boostgate-read", pure=False)
        return client.compute(
            [read(number, *pieces) for number, pieces in enumerate(zip(*columns, strict=True))]
        )


def no_rows_of(collection: Any) -> Any:
    """An empty frame, series or array with the types of a Dask collection."""
    return collection._meta  # noqa: SLF001


def _pieces(collection: Any) -> list[Any]:
    if hasattr(collection, "chunks"):
        return list(collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1)).to_delayed().ravel())
    return list(collection.to_delayed())


class _PartitionReader:
    """Keeps column names out of the graph, where Dask would look into them for keys."""

    def __init__(self, source: DaskRows, schema: Schema | None) -> None:
        self._title, self._options, self._schema = source.title, source.options, schema
        self._limits = source.limits
        self._roles = [... if dask.is_dask_collection(role) else role for role in source.roles]

    def __call__(self, number: int | None, rows: Any, *vectors: Any) -> Partition:
        given = iter(vectors)
        roles = [next(given) if role is ... else role for role in self._roles]
        title = self._title if number is None else f"{self._title}, partition {number}"
        return read_part(title, rows, roles, self._options, self._schema, self._limits)


def _checked_role(role: str, given: Any) -> Any:
    if given is None or isinstance(given, str) or dask.is_dask_collection(given):
        return given
    is_names = isinstance(given, list | tuple) and given and all(isinstance(name, str) for name in given)
    if is_names and role in ("target", "offset"):
        return ColumnNames(given)
    raise ParameterError(
        f"{role} is a {type(given).__name__}. Name a column, or give a Dask series or array."
    )


class PlacedPartitions:
    """The partitions of a source that have rows of positive weight, and where they are."""

    def __init__(self, client: Client, source: DaskRows, schema: Schema | None = None) -> None:
        self._client = client
        parts = source.parts(client, schema)
        asked = client.map(summarise, parts, pure=False)
        finish(client, asked)
        found = [pair for pair in zip(parts, client.gather(asked), strict=True) if pair[1] is not None]
        if not found:
            raise DataError(f"{source.title} has no rows, or none of positive weight.")
        self._parts = [part for part, _ in found]
        self.summaries: list[PartitionSummary] = [each for _, each in found]
        self._holders = self._find_holders()

    @property
    def sizes(self) -> list[int]:
        return [each.n_rows for each in self.summaries]

    def blocks(self, encoding: BlockEncoding, by_query: bool) -> Iterator[tuple[str, Future]]:
        """Blocks in the order of their rows, each with its worker. The partitions are let go."""
        first_rows = np.cumsum([0, *self.sizes]).tolist()
        codes, owners = (None, None) if self.summaries[0].queries is None else self._queries()
        workers = np.array(self._holders)
        parts, self._parts = self._parts, []
        for at, (part, holder) in enumerate(zip(parts, self._holders, strict=True)):
            own = None if codes is None else codes[at]
            block = self._submit(holder, make_block, part, encoding, first_rows[at], own)
            goals = workers[at : at + 1] if owners is None or not by_query else workers[owners[own]]
            if (goals == holder).all():
                yield holder, block
                continue
            assert own is not None
            for goal in np.unique(goals).tolist():
                yield goal, self._submit(holder, take_queries, block, own[goals == goal])

    def _queries(self) -> tuple[list[np.ndarray], np.ndarray]:
        """Each partition's queries, numbered among all; and for each query, the first partition with it."""
        ids: Any = [each.queries for each in self.summaries]
        counts, codes = list(map(len, ids)), query_codes(self.summaries)
        owners = np.repeat(np.arange(len(ids)), counts)[np.unique(codes, return_index=True)[1]]
        return np.split(codes, np.cumsum(counts)[:-1]), owners

    def _find_holders(self) -> list[str]:
        places, loads, holders = self._client.who_has(self._parts), collections.Counter[str](), []
        for part, n_rows in zip(self._parts, self.sizes, strict=True):
            if not places[part.key]:
                raise WorkerLost("A worker has left the cluster")
            holders.append(min(places[part.key], key=loads.__getitem__))
            loads[holders[-1]] += n_rows
        return holders

    def _submit(self, worker: str, *task: Any) -> Future:
        return self._client.submit(*task, workers=[worker], allow_other_workers=True, pure=False)


def by_worker(client: Client, sets: Sequence[Sequence[tuple[str, Future]]]) -> dict[str, list[list[Future]]]:
    """Each worker's blocks of each set. Where it has none, it gets an empty one, which shows the shapes."""
    shards: dict[str, list[list[Future]]] = {worker: [] for blocks in sets for worker, _ in blocks}
    for blocks in sets:
        empty = client.submit(_emptied, blocks[0][1], pure=False)
        for worker, own in shards.items():
            own.append([block for holder, block in blocks if holder == worker] or [empty])
    return shards


def _emptied(block: Any) -> Any:
    return block.take(np.arange(0))
