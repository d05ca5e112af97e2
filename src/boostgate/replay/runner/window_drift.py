"""How far a log's inputs and predictions have moved, window by window, from its first windows.

Each column is cut into the deciles or the common values of those first rows, and the measure is the
population stability index of its shares. Only the indices are kept, and no value.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.columns import is_text
from boostgate.data.drift import stability_index
from boostgate.replay.columns import decoded
from boostgate.replay.judge.bands import BinnedColumn, as_numbers

# Reads the log from its start, as often as it is called: each batch's row numbers, and its columns by name.
Scan = Callable[[], Iterator[tuple[np.ndarray, Mapping[str, pa.Array]]]]

_REFERENCE_WINDOWS = 7  # of days, they hold each weekday once
_SAMPLED_ROWS = 20_000  # to find the bins
_RAREST_CATEGORY = 0.02  # the shares of rarer ones are mostly noise


def n_reference_windows(n_windows: int) -> int:
    return max(1, min(_REFERENCE_WINDOWS, n_windows // 2))


def drift_by_window(scan: Scan, of_rows: np.ndarray) -> dict[str, np.ndarray]:
    """By column, each window's index beyond chance. `of_rows` has each row's window."""
    n_windows = int(of_rows.max()) + 1
    n_reference = n_reference_windows(n_windows)
    binned = _bins_of(scan, of_rows < n_reference)
    counts = {name: np.zeros((n_windows, each.n_bins), np.int64) for name, each in binned.items()}
    for rows, columns in scan():
        for name, each in binned.items():
            np.add.at(counts[name], (of_rows[rows], each.bins(decoded(columns[name]))), 1)
    indices = {}
    for name, table in counts.items():
        reference = table[:n_reference].sum(axis=0)
        shares, n_rows = reference / reference.sum(), int(reference.sum())
        indices[name] = np.array([stability_index(shares, n_rows, own) for own in table])
    return indices


def _bins_of(scan: Scan, is_reference: np.ndarray) -> dict[str, BinnedColumn]:
    draws = np.random.default_rng(0).random(len(is_reference))
    is_sampled = is_reference & (draws * is_reference.sum() < _SAMPLED_ROWS)
    samples: dict[str, list[pa.Array]] = {}
    for rows, columns in scan():
        for name, values in columns.items():
            samples.setdefault(name, []).append(decoded(values).filter(is_sampled[rows]))
    found = {name: _binned(name, pa.concat_arrays(parts)) for name, parts in samples.items()}
    return {name: each for name, each in found.items() if each is not None}


def _binned(name: str, sample: pa.Array) -> BinnedColumn | None:
    """None for what moves on by its nature: times, and ids that count the rows."""
    kind = sample.type
    if is_text(kind) or pa.types.is_boolean(kind):
        values, counts = pc.value_counts(sample.drop_null()).flatten()
        return BinnedColumn(name, levels=values.filter(np.asarray(counts) >= _RAREST_CATEGORY * len(sample)))
    is_id = pa.types.is_integer(kind) and len(pc.unique(sample)) == len(sample)
    if is_id or not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)):
        return None
    numbers = as_numbers(sample)
    finite = numbers[np.isfinite(numbers)]
    deciles = np.quantile(finite, np.arange(1, 10) / 10, method="lower") if len(finite) else finite
    return BinnedColumn(name, np.unique(deciles))
