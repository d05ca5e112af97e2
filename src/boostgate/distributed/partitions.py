"""The tasks that turn one partition into a block of rows, and tell the client what it must know of it."""

from __future__ import annotations

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from boostgate.data.dataset import Dataset
from boostgate.data.inference import Tally
from boostgate.data.labels import label_values, read_groups
from boostgate.data.limits import MAX_CLASSES
from boostgate.data.matrix import DenseMatrix
from boostgate.data.schema import Schema
from boostgate.data.spelling import in_miniature
from boostgate.data.values import sorted_values
from boostgate.errors import DataError
from boostgate.runtime.sums import exact_sum
from boostgate.training.absurd import extreme_labels, without_absurd_rows
from boostgate.training.rows import NumberedRows
from boostgate.training.task import (
    Task,
    counted_labels,
    label_ranges,
    n_columns,
    special_columns,
    vary_within_groups,
)

_STAND_IN_ROWS = 100  # no rule for choosing an objective or classes tells larger data apart


@dataclass(frozen=True)
class Partition:
    title: str
    data: Dataset
    queries: np.ndarray | None  # the id for each of the dataset's group codes

    def __sizeof__(self) -> int:
        return self.data.matrix.values.nbytes


@dataclass(frozen=True)
class PartitionSummary:
    """A partition's rows of positive weight, of which there is at least one."""

    n_rows: int
    tally: Tally
    labels: np.ndarray  # distinct; if they are too many to be classes, some from each end
    label_counts: Counter[Any] | None  # of each of those, if they are text
    has_classes: bool
    n_targets: int
    weights: tuple[float, float, Fraction] | None  # the least, the greatest and their sum
    has_offsets: bool
    queries: np.ndarray | None
    label_ranges: np.ndarray | None  # of each of the queries, if the labels are numbers
    extremes: np.ndarray | None
    columns: dict[str, Any]


@contextlib.contextmanager
def _about(title: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"{title}: {error}") from None


def as_dataset(rows: Any, roles: Sequence[Any], options: dict[str, Any]) -> Dataset:
    *special, entity, time = roles
    return Dataset(rows, *special, entity=entity, time=time, **options)


def read_part(
    title: str,
    rows: Any,
    roles: Sequence[Any],
    options: dict[str, Any],
    schema: Schema | None,
    limits: np.ndarray | None,
) -> Partition:
    """`roles` holds each of `ROLES` as names or values. Rows with a target beyond `limits` get weight 0."""
    with _about(title):
        if isinstance(rows, Dataset):
            data, ids = rows, rows.groups
        else:
            data = (
                as_dataset(rows, roles, options)
                if schema is None
                else Dataset.encoded_by(schema, rows, *roles[:4])
            )
            ids = rows[data.group_name] if isinstance(roles[2], str) else roles[2]
        if not isinstance(data.matrix, DenseMatrix):
            raise DataError("Sparse matrices can't be distributed. Make it dense, or use boostgate.train.")
    if limits is not None:
        data = without_absurd_rows(data, limits)
    if data.groups is None:
        return Partition(title, data, None)
    counted = np.arange(data.n_rows) if data.weights is None else np.flatnonzero(data.weights)
    _, firsts, codes = np.unique(data.groups[counted], return_index=True, return_inverse=True)
    data = data.take(slice(None)) if data is rows else data
    data.groups = np.zeros(data.n_rows, np.int64)  # a group of weight 0 gets no number
    data.groups[counted] = codes
    return Partition(title, data, label_values(ids)[0][counted[firsts]])


def summarise(part: Partition) -> PartitionSummary | None:
    if not part.data.n_rows or (part.data.weights is not None and not part.data.weights.any()):
        return None
    data = part.data.without_zero_weights()
    labels, weights = counted_labels(data), data.weights
    counts = Counter(labels.ravel().tolist()) if labels.dtype == object else None
    distinct: Any = np.unique(labels) if counts is None else sorted_values(counts)
    if len(distinct) > 2 * MAX_CLASSES:
        distinct = [*distinct[:MAX_CLASSES], *distinct[-MAX_CLASSES:]]
    ranges = None
    if data.groups is not None and labels.ndim == 1 and labels.dtype.kind in "biuf":
        ranges = label_ranges(data.groups, labels, labels)
    return PartitionSummary(
        n_rows=data.n_rows,
        tally=data.tally(),
        labels=np.array(distinct, labels.dtype),
        label_counts=counts and Counter({label: counts[label] for label in distinct}),
        has_classes=data.has_classes,
        n_targets=n_columns(labels),
        weights=None if weights is None else (weights.min(), weights.max(), exact_sum(weights)),
        has_offsets=data.offsets is not None,
        queries=part.queries,
        label_ranges=ranges,
        extremes=extreme_labels(labels),
        columns=special_columns(data),
    )


def stand_in(summaries: Sequence[PartitionSummary]) -> Dataset:
    """A few rows from which the same objective and classes follow as from all of them."""
    first, labels = summaries[0], np.concatenate([each.labels for each in summaries])
    if all(each.label_counts for each in summaries):
        labels = np.array(
            in_miniature(sum((each.label_counts or Counter() for each in summaries), Counter())), object
        )
    n_rows = max(len(labels), min(sum(each.n_rows for each in summaries), _STAND_IN_ROWS))
    labels, zeros = np.resize(labels, n_rows), np.zeros(n_rows)
    data = Dataset(
        zeros[:, None],
        labels if first.n_targets == 1 else np.tile(labels[:, None], first.n_targets),
        group=None if first.queries is None else zeros if _labels_vary(summaries) else np.arange(n_rows),
        offset=zeros if first.has_offsets else None,
    )
    data.has_classes = first.has_classes
    return data


def query_codes(summaries: Sequence[PartitionSummary]) -> np.ndarray:
    """The queries of one partition after another, numbered among all."""
    ids: Any = [each.queries for each in summaries]
    return read_groups(np.concatenate(ids), sum(map(len, ids)))


def _labels_vary(summaries: Sequence[PartitionSummary]) -> bool:
    ranges: Any = [each.label_ranges for each in summaries]
    return ranges[0] is not None and vary_within_groups(
        label_ranges(query_codes(summaries), *np.hstack(ranges))
    )


def mean_weight(summaries: Sequence[PartitionSummary]) -> float | None:
    """What training divides the weights by; None if they are all the same."""
    weights = [each.weights for each in summaries if each.weights is not None]
    if not weights or min(least for least, _, _ in weights) == max(greatest for _, greatest, _ in weights):
        return None
    return float(sum(total for _, _, total in weights) / sum(each.n_rows for each in summaries))


@dataclass(frozen=True)
class BlockEncoding:
    task: Task
    schema: Schema
    weight_unit: float | None  # None drops the weights


def make_block(
    part: Partition, encoding: BlockEncoding, first_row: int, codes: np.ndarray | None
) -> NumberedRows:
    """`codes` numbers the partition's queries among all."""
    data = part.data
    with _about(part.title):
        targets = encoding.task.targets(data)
        matrix = encoding.schema.encode(data)
    assert isinstance(matrix, DenseMatrix)
    targets = dataclasses.replace(
        targets,
        weights=None
        if data.weights is None or encoding.weight_unit is None
        else data.weights / encoding.weight_unit,
        groups=None if codes is None else codes[data.groups],
    )
    counted = np.ones(data.n_rows, bool) if data.weights is None else data.weights > 0
    block = NumberedRows(matrix, targets, first_row - 1 + np.cumsum(counted), None, data.entities, data.times)
    return block.where(counted)


def take_queries(block: NumberedRows, codes: np.ndarray) -> NumberedRows:
    assert block.targets.groups is not None
    return block.take(np.flatnonzero(np.isin(block.targets.groups, codes)))
