"""Hashes of a holdout's rows that don't depend on its format, or on the order of its rows and columns.

The store keeps sketches of them, so a change here makes every holdout look new.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.columns import is_text
from boostgate.data.names import folded, match_columns
from boostgate.replay.columns import decoded, flattened
from boostgate.replay.runner.plan import ReplayPlan
from boostgate.replay.runner.replayer import Scored
from boostgate.replay.store.wear import BY_OUTPUTS, Trial, digest_of, fingerprint_of

_MOST_COLUMNS = 64  # more tell no more rows apart, and take time


class TrialHasher:
    """Watches the scores of a replay go by, and then tells the store what was tried on which rows."""

    def __init__(self, plan: ReplayPlan) -> None:
        self._plan = plan
        self._labels: list[np.ndarray] = []
        self._outputs: list[list[np.ndarray]] = [[] for _ in plan.models]

    def add(self, scored: Scored) -> None:
        shared, *by_model = scored
        self._labels.append(
            row_hashes(shared.select([name for name in shared.schema.names if name == "label"]))
        )
        for hashes, scores in zip(self._outputs, by_model, strict=True):
            hashes.append(row_hashes(scores))

    def trial(self, dataset_sha256: str) -> Trial:
        candidate, *baseline = (model.source for model in self._plan.models)
        ours, *theirs = map(np.concatenate, self._outputs)
        champion = (baseline[0].identity or BY_OUTPUTS + digest_of(theirs[0])) if baseline else ""
        by_outputs = functools.reduce(_chained, theirs, np.concatenate(self._labels))
        return Trial(
            dataset=self._plan.data.name,
            dataset_sha256=dataset_sha256,
            # The same column or function may stand for another model each time.
            candidate=candidate.identity or f"{candidate.label} {digest_of(ours)}",
            champion=champion,
            fingerprint=fingerprint_of(self._by_columns(), by_outputs),
        )

    def _by_columns(self) -> np.ndarray:
        """Without logged predictions, which change with the candidate."""
        data, hidden = self._plan.data, self._plan.suite.hidden
        logged = match_columns(self._plan.models[0].info.withheld, data.schema.names)
        names = [name for at, name in enumerate(data.schema.names) if at not in logged]
        names.sort(key=lambda name: (name not in hidden, folded(name)))
        return np.concatenate([row_hashes(batch) for batch in data.scan(names[:_MOST_COLUMNS] or None)])


def row_hashes(batch: pa.RecordBatch) -> np.ndarray:
    return _of_fields(batch.schema.names, batch.columns, len(batch))


def _of_fields(names: Sequence[str], columns: Sequence[pa.Array], n_rows: int) -> np.ndarray:
    hashes = np.zeros(n_rows, np.uint64)
    for at in sorted(range(len(names)), key=lambda at: folded(names[at])):
        hashes = _chained(hashes, _of_values(columns[at]))
    return hashes


def _chained(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(pd.util.hash_array(first + np.uint64(1)) ^ second)


def _of_values(column: pa.Array) -> np.ndarray:
    values = decoded(column)
    kind = values.type
    if pa.types.is_struct(kind):
        return _of_fields([field.name for field in kind], values.flatten(), len(values))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        items, rows = flattened(values)
        places = np.arange(len(rows)) - np.searchsorted(rows, rows)
        sums = np.zeros(len(values), np.uint64)
        np.add.at(sums, rows, _chained(places.astype(np.uint64), _of_values(items)))
        return sums
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _of_numbers(pc.cast(values, pa.timestamp("s"), safe=False).cast(pa.int64()))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return _of_numbers(values)
    if pa.types.is_boolean(kind) or pa.types.is_null(kind):
        return _of_numbers(values)
    texts = values if is_text(kind) else pa.array(map(repr, values.to_pylist()), pa.string())
    return pd.util.hash_array(texts.fill_null("").to_numpy(zero_copy_only=False))


def _of_numbers(values: pa.Array) -> np.ndarray:
    """3 is 3.0. Fractions count in single precision, as a change of format may move the last digit."""
    numbers = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    with np.errstate(over="ignore"):
        rounded = np.where(numbers == np.floor(numbers), numbers, numbers.astype(np.float32))
    return pd.util.hash_array(np.where(np.isnan(rounded), np.nan, rounded + 0.0))
