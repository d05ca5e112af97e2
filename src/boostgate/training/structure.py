"""How the rows of a table depend on each other: which belong together, and when each happened.

A score on held-out rows is honest only if they are as new to the model as later rows will be. So rows that
give each other away form one *unit*, which no split divides. They are the rows of one entity or group that
the user has named, copies and near-copies (`data/copies.py`), and the rows of one value of an *id column*:
one with many values, whose rows share their label. A shop or a user whose rows only lean one way is no id.
New rows will have those values too, and the model should learn them.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from boostgate.data import splits
from boostgate.data.copies import copy_groups, fingerprints
from boostgate.data.feature import MANY_LEVELS, FeatureKind
from boostgate.data.matrix import DenseMatrix
from boostgate.data.schema import Schema
from boostgate.data.ties import NO_ENTITY
from boostgate.runtime.hashing import make_key
from boostgate.training.rows import Blocks, NumberedRows

_LARGEST_UNIT = 0.2  # of the rows. Ties that we only infer may not chain into more than one fold holds
_LEAST_REPEATS = 1.3  # the settings are not so exact that fewer would matter

# Among 16 √n of n rows, about 128 pairs share an id even if each id has only two rows.
_SCREENED_ROWS = 16
_MOST_CANDIDATES = 3
_MOST_DISAGREEMENT = 0.1  # of an id's labels, beside that of random rows
_TO_SUSPECT, _TO_CONVICT = 3, 20  # disagreements that chance would give, in the sample and in all rows

# Sorted by shop and then by date, or logged a little out of turn, rows are in order of time too.
_STEPS_IN_ORDER = 0.9
_FEWEST_DATES = 10  # a few dates are more likely to be batches, or a category


@dataclass(frozen=True)
class RowStructure:
    """Of the rows of positive weight."""

    n_rows: int
    units: np.ndarray | None = None  # from 0, in the order of their first rows. None: each row is its own
    has_named_units: bool = False
    times: np.ndarray | None = None  # a group's rows all have its latest
    has_named_time: bool = False
    time_column: int | None = None  # the feature that holds the times, if one does
    id_column: int | None = None  # a feature that was found to be an id
    owners: np.ndarray | None = None  # the units, but for that id's: rows that surely are one person's
    repeats: float = 1.0  # how often the average distinct row is given, if that is worth heeding

    @property
    def unit_codes(self) -> np.ndarray:
        return np.arange(self.n_rows) if self.units is None else self.units


def find_structure(schema: Schema, time_name: str | None, blocks: Blocks) -> RowStructure:
    dates = [at for at, feature in enumerate(schema.features) if feature.kind is FeatureKind.TIME]
    found = blocks.vectors(functools.partial(_clues, dates))
    named = [found["groups"]] if "groups" in found else []
    if "entities" in found:
        named.append(_apart_where(found["entities"] == NO_ENTITY, found["entities"]))
    units = splits.joined(named) if named else None
    prints = found.pop("prints")
    copies = copy_groups(prints)
    units = _merged(units, copies)
    owners = units
    id_column, ids = (None, None) if "entities" in found else _unnamed_ids(blocks, units)
    units = _merged(units, ids)
    id_column = None if units is owners else id_column

    times: np.ndarray | None
    if "times" in found:
        times, column = found["times"], schema.names.index(time_name) if time_name in schema.names else None
    else:
        column = next((at for at in dates if _is_in_order(found[at])), None)
        times = None if column is None else _filled(found[column])
    if times is not None and "groups" in found:  # a query is scored whole
        latest = np.full(found["groups"].max() + 1, -np.inf)
        np.maximum.at(latest, found["groups"], times)
        times = latest[found["groups"]]
    return RowStructure(
        blocks.n_rows,
        units,
        bool(named),
        times,
        "times" in found,
        column,
        id_column,
        owners,
        _repeats(prints, copies),
    )


def _repeats(prints: np.ndarray, copies: np.ndarray | None) -> float:
    """Only exact copies count. Near ones each tell something of their own."""
    if copies is None:
        return 1.0
    later = np.flatnonzero(copies != np.arange(len(copies)))
    n_exact = np.count_nonzero((prints[later] == prints[copies[later]]).all(axis=1))
    repeats = round(len(copies) / (len(copies) - n_exact), 1)
    return repeats if repeats >= _LEAST_REPEATS else 1.0


def _clues(dates: list[int], rows: NumberedRows) -> dict[Any, np.ndarray]:
    given = {"groups": rows.targets.groups, "entities": rows.entities, "times": rows.times}
    clues: dict[Any, np.ndarray] = {name: values for name, values in given.items() if values is not None}
    clues["prints"] = fingerprints(rows.matrix, rows.targets.values)
    return clues if rows.times is not None else clues | _columns(dates, rows)


def _columns(positions: list[int], rows: NumberedRows) -> dict[Any, np.ndarray]:
    return {at: rows.matrix.values[:, at].astype(np.float64) for at in positions}


def _apart_where(is_alone: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A code for each value, and one of its own for each row that is alone."""
    return np.where(is_alone, -1 - np.arange(len(values)), np.unique(values, return_inverse=True)[1])


def _merged(units: np.ndarray | None, inferred: np.ndarray | None) -> np.ndarray | None:
    if inferred is None:
        return units
    if units is None:
        return splits.numbered(inferred)
    merged = splits.joined([units, inferred])
    largest = max(_LARGEST_UNIT * len(units), np.bincount(units).max())
    return merged if np.bincount(merged).max() <= largest else units


def _unnamed_ids(blocks: Blocks, units: np.ndarray | None) -> tuple[int | None, np.ndarray | None]:
    """The best id column and its codes, if there is one. Columns are screened on a sample, then read whole.

    Only the first row of each unit counts, since among copies every column would look like an id.
    """
    firsts = slice(None) if units is None else np.diff(np.maximum.accumulate(units), prepend=-1) > 0
    numbers = np.arange(blocks.n_rows)[firsts]
    n_units = len(numbers)
    chosen = numbers[splits.drawn(numbers, _SCREENED_ROWS / math.sqrt(n_units), make_key("ids"))]
    sample = NumberedRows.joined(blocks.map(lambda rows: rows.where(np.isin(rows.row_numbers, chosen))))
    if not isinstance(sample.matrix, DenseMatrix):
        return None, None
    ordered = np.sort(sample.matrix.values, axis=0)
    n_repeats = np.count_nonzero(ordered[1:] == ordered[:-1], axis=0)
    may_be_ids = np.flatnonzero((n_repeats >= _TO_SUSPECT) & (len(ordered) - n_repeats > MANY_LEVELS))
    screened = _id_columns(_columns(may_be_ids.tolist(), sample), sample.targets.values, n_units, _TO_SUSPECT)
    if not screened:
        return None, None
    candidates = screened[:_MOST_CANDIDATES]
    whole = blocks.vectors(lambda rows: _columns(candidates, rows) | {"labels": rows.targets.values})
    columns = {at: whole[at][firsts] for at in candidates}
    for at in _id_columns(columns, whole["labels"][firsts], n_units, _TO_CONVICT):
        return at, _apart_where(~_has_rare_value(whole[at], blocks.n_rows), whole[at])
    return None, None


def _id_columns(
    columns: dict[int, np.ndarray], labels: np.ndarray, n_rows: int, least_evidence: float
) -> list[int]:
    """Those whose rare values cover most rows, and decide their labels. The surest first."""
    if not columns:
        return []
    is_table = labels.shape[1] > 1
    classes = np.unique(labels, axis=0 if is_table else None, return_inverse=True)[1].ravel()
    evidence = {}
    for at, values in columns.items():
        rows = np.flatnonzero(_has_rare_value(values, n_rows))
        if 2 * len(rows) < len(values):
            continue
        rows = rows[np.argsort(values[rows], kind="stable")]
        own, is_pair = classes[rows], values[rows[1:]] == values[rows[:-1]]
        counts = np.bincount(own)
        by_chance = is_pair.sum() * (1 - int((counts * counts).sum()) / len(rows) ** 2)
        disagreements = np.count_nonzero(is_pair & (own[1:] != own[:-1]))
        has_many_values = len(rows) - is_pair.sum() > MANY_LEVELS
        if (
            has_many_values
            and by_chance >= least_evidence
            and disagreements <= _MOST_DISAGREEMENT * by_chance
        ):
            evidence[at] = by_chance - disagreements
    return sorted(evidence, key=lambda at: -evidence[at])


def _has_rare_value(values: np.ndarray, n_rows: int) -> np.ndarray:
    """Rare enough for an id: 100 patients with 100 rows each are ids, and 20 regions with 500 are not."""
    ordered, most = np.sort(values), int(2 * len(values) / math.sqrt(n_rows))
    common = np.unique(ordered[most:][ordered[most:] == ordered[: max(len(values) - most, 0)]])
    return ~(np.isin(values, common) | np.isnan(values))


def _is_in_order(dates: np.ndarray) -> bool:
    """Oldest or newest first. A column that most rows lack says too little of them."""
    present = dates[np.isfinite(dates)]
    steps = np.diff(present)
    n_later, n_earlier = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if 2 * len(present) < len(dates) or max(n_later, n_earlier) < _STEPS_IN_ORDER * (n_later + n_earlier):
        return False
    return len(np.unique(present)) >= _FEWEST_DATES


def _filled(dates: np.ndarray) -> np.ndarray:
    """A row without a date takes that of the row before it."""
    is_present = np.isfinite(dates)
    return dates[is_present][np.maximum(np.cumsum(is_present) - 1, 0)]
