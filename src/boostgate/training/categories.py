"""Which values of the user's columns a model may keep. Its file travels further than the data may.

A category that one person alone has, such as an address, says who was in the data and nothing about anyone
else. It is left out of the schema before the fit, so the model learns it as it will meet it: as a value that
it has no code for. Free text is left out altogether, and is known by its common words alone.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from boostgate.data.columns import Mapped
from boostgate.data.derived.sample import codes_of
from boostgate.data.derived.words import is_free_text
from boostgate.data.feature import MANY_LEVELS, Feature, FeatureKind
from boostgate.data.limits import MAX_CATEGORIES
from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.data.schema import Schema
from boostgate.data.streamed import StreamedMatrix
from boostgate.training.rows import Blocks, NumberedRows

# From the numbers of some rows, a code for each that is equal for copies, and for one entity or group.
OwnersOf = Callable[[np.ndarray], np.ndarray]

_MOST_COPIES = 32  # a category of more rows than this is not one row and its copies
_ROWS_OF_A_PLACE = 32  # among a few categories, one entity's with so many rows is a shop's town, not a name


class _Tally(NamedTuple):
    """Of some categories of one column. More than one owner has a category if its two owners differ."""

    codes: np.ndarray
    n_rows: np.ndarray
    first_owners: np.ndarray
    last_owners: np.ndarray


def as_free_text(feature: Feature) -> Feature:
    return Feature(feature.name, FeatureKind.CATEGORY, is_text=True)


def with_unlisted_values(schema: Schema, matrix: Matrix) -> Schema:
    """Rows that were read `like` a model have no codes for a column that it doesn't use. A fit needs some."""
    if not isinstance(matrix, DenseMatrix) or isinstance(matrix, StreamedMatrix) or not matrix.unseen:
        return schema
    features = list(schema.features)
    for at, texts in matrix.unseen.items():
        if not features[at].categories and not features[at].is_text:
            features[at] = features[at].with_categories(map(features[at].value_of, texts.levels))
    return dataclasses.replace(schema, features=tuple(features))


def may_hold_personal_values(schema: Schema, blocks: Blocks) -> bool:
    """A quick look, which spares most tables the search for copies."""
    if not (schema.n_categories > 0).any():
        return False
    are_named, *counts = map(
        sum, zip(*blocks.map(functools.partial(_count_block, schema.n_categories)), strict=True)
    )
    return bool(are_named) or any(np.asarray(own)[1:].min() < _MOST_COPIES for own in counts)


def _count_block(n_categories: np.ndarray, rows: NumberedRows) -> list[Any]:
    """Whether the user has named the rows' owners; then for each column, the rows by code, from -1."""
    columns = np.flatnonzero(n_categories > 0).tolist()
    counts = [
        np.bincount(codes_of(rows.matrix.values[:, at]) + 1, None, n_categories[at] + 1) for at in columns
    ]
    return [rows.entities is not None or rows.targets.groups is not None, *counts]


def storable_schema(schema: Schema, earlier: Schema | None, owners_of: OwnersOf, blocks: Blocks) -> Schema:
    """`schema` has encoded the training rows. All categories of a warm start's `earlier` one stay."""
    columns = np.flatnonzero(schema.n_categories > 0).tolist()
    parts = blocks.map(functools.partial(_tally_block, schema.n_categories, owners_of))
    features = list(schema.features)
    for at, tallies in zip(columns, zip(*parts, strict=True), strict=True):
        whole = _merged(_Tally(*map(np.concatenate, zip(*tallies, strict=True))), schema.n_categories[at])
        n_earlier = 0 if earlier is None else earlier.n_categories[at]
        # Text that is no free text at its fewest possible uses needs no closer count.
        may_be_text = not n_earlier and is_free_text(features[at], len(whole.codes))
        if may_be_text and is_free_text(features[at], _count_uses(at, owners_of, blocks)):
            features[at] = as_free_text(features[at])
        else:
            features[at] = _storable(features[at], whole, n_earlier)
    return dataclasses.replace(schema, features=tuple(features))


def recoded(matrix: DenseMatrix, before: Schema, after: Schema) -> DenseMatrix:
    """Encoded rows under a schema that differs only in its categories."""
    values, unseen = matrix.values.copy(order="F"), dict(matrix.unseen)
    for at, (old, new) in enumerate(zip(before.features, after.features, strict=True)):
        if old != new:
            column = new.encode(old.decode(values[:, at], unseen.pop(at, None)))
            column.write(values[:, at])
            if isinstance(column, Mapped) and column.unseen is not None:
                unseen[at] = column.unseen
    return DenseMatrix(values, unseen)


def _count_uses(column: int, owners_of: OwnersOf, blocks: Blocks) -> int:
    """The rows that have a value in a column. An owner's rows with the same value count once."""

    def uses(rows: NumberedRows) -> np.ndarray:
        codes = codes_of(rows.matrix.values[:, column])
        return np.unique((owners_of(rows.row_numbers) * MAX_CATEGORIES + codes)[codes >= 0])

    return len(np.unique(np.concatenate(blocks.map(uses))))


def _storable(feature: Feature, tally: _Tally, n_earlier: int) -> Feature:
    is_shared = tally.first_owners < tally.last_owners
    is_kept = is_shared | (tally.codes < n_earlier)
    if len(is_kept) <= MANY_LEVELS:
        is_kept |= tally.n_rows >= _ROWS_OF_A_PLACE
    if is_kept.all():
        return feature
    kept = [feature.categories[code] for code in np.flatnonzero(is_kept).tolist()]
    return dataclasses.replace(feature.keeping(kept), has_rare=True)


def _tally_block(n_categories: np.ndarray, owners_of: OwnersOf, rows: NumberedRows) -> list[_Tally]:
    """Only the categories that the block has, so that many blocks of an id column stay small."""
    owners, ones, tallies = owners_of(rows.row_numbers), np.ones(len(rows.row_numbers)), []
    for at in np.flatnonzero(n_categories > 0).tolist():
        by_code = _merged(_Tally(codes_of(rows.matrix.values[:, at]), ones, owners, owners), n_categories[at])
        tallies.append(_Tally(*(vector[by_code.n_rows > 0] for vector in by_code)))
    return tallies


def _merged(entries: _Tally, n_codes: int) -> _Tally:
    """One entry for each code, in order. Those of the code -1, for a missing value, are left out."""
    places = entries.codes + 1
    first, last = np.full(n_codes + 1, np.iinfo(np.int64).max), np.full(n_codes + 1, -1)
    np.minimum.at(first, places, entries.first_owners)
    np.maximum.at(last, places, entries.last_owners)
    return _Tally(
        np.arange(n_codes), np.bincount(places, entries.n_rows, n_codes + 1)[1:], first[1:], last[1:]
    )
