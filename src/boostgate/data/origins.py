"""What a Dataset keeps of its file, so that another model's schema can read the rows its own way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.columns import Column, from_arrow
from boostgate.data.frames import Frame
from boostgate.data.io.libsvm import resized, shift_for, shifted
from boostgate.data.io.notations import COMMA, notations
from boostgate.data.io.survey import KnownColumn
from boostgate.data.io.table import PADDING, ColumnRequest
from boostgate.data.matrix import Matrix, SparseMatrix
from boostgate.data.names import match_columns
from boostgate.data.schema import Schema
from boostgate.errors import DataError

_GLANCE = 4096  # rows, which show whether a column's values repeat


@dataclass(frozen=True)
class Spellings:
    """The text of the columns that another schema may take for categories, or read in another way."""

    texts: pa.Table
    guessed: frozenset[str] = frozenset()  # those in which 1.200 was taken for 1.2, for want of evidence
    between_commas: bool = False
    rows: np.ndarray | None = None
    units: tuple[tuple[str, str], ...] = ()  # by column
    short_years: tuple[tuple[str, str], ...] = ()  # the notation of each column of dates that has them

    @classmethod
    def of(cls, table: Any, features: Sequence[ColumnRequest], texts: pa.Table) -> Spellings:
        guessed = frozenset(request.name for request in features if table.surveys[request.position].is_guess)
        short_years = {name: table.types[name].notation.name for name in table.conventions.centuries}
        if len(texts) >= _GLANCE:  # the text of measurements is large, and no model's categories
            repeat = list(map(_repeat, texts.columns))
            needed = guessed.union(short_years, table.conventions.units)
            texts = texts.select([at for at, r in enumerate(features) if repeat[at] or r.name in needed])
        units = tuple(table.conventions.units.items())
        return cls(texts, guessed, table.separator == ",", None, units, tuple(short_years.items()))

    def take(self, rows: np.ndarray) -> Spellings:
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def restore(self, features: Frame | Matrix, schema: Schema) -> Frame | Matrix:
        assert isinstance(features, Frame)
        theirs = dict(zip(match_columns(schema.names, features.names), schema.features, strict=True))
        places = {name: at for at, name in enumerate(self.texts.column_names)}

        def read(at: int) -> Column:
            name, feature, column = features.names[at], theirs.get(at), None
            if feature is not None and name in places:
                text = self.texts[places[name]]
                text = text if self.rows is None else text.take(self.rows)
                known = KnownColumn.of(schema.conventions, feature.name)
                column = text if feature.is_categorical else self._read_again(name, text, known)
            return features.read(at) if column is None else from_arrow(column)

        return replace(features, read=read)

    def _read_again(self, name: str, text: pa.ChunkedArray, known: KnownColumn) -> pa.Array | None:
        """Numbers or dates as a model reads them. None if that is as they were read."""
        known.check_unit(dict(self.units).get(name, ""))
        if known.century and name in dict(self.short_years):
            notation = next(n for n in notations("") if n.name == dict(self.short_years)[name])
            return notation.convert(_only_numbers(text), known.century)
        if name in self.guessed and known.style == "1.234,5":
            return COMMA.convert(_only_numbers(text))
        if name in self.guessed and known.style == "1,5" and not self.between_commas:
            raise DataError(
                "its points may divide thousands or decimals. Read the file with decimal= (--decimal)."
            )
        return None


def _repeat(cells: pa.ChunkedArray) -> bool:
    """Whether a twentieth of the first cells come again. An eighth of those settle most columns."""
    n_first, n_needed = _GLANCE // 8, _GLANCE // 20 + 1
    n_repeats = n_first - len(cells[:n_first].unique())
    if not n_repeats or n_repeats >= n_needed:
        return n_repeats > 0
    return _GLANCE - len(cells[:_GLANCE].unique()) >= n_needed


def _only_numbers(texts: pa.ChunkedArray) -> pa.Array:
    cells = pc.utf8_trim(texts.cast(pa.string()), PADDING)
    return pc.if_else(pc.match_substring_regex(cells, r"\d"), cells, None).combine_chunks()


@dataclass(frozen=True)
class AnyWidth:
    """A libsvm file is only as wide as its highest index, and may count from 1, so it fits many models."""

    shift: int = 0  # by which its indices have been lowered
    first_index: int | None = None  # as the user stated it
    is_fitted: bool = False  # to a model, so that its features are where that one has them

    def take(self, rows: np.ndarray) -> AnyWidth:
        return self

    def restore(self, features: Frame | Matrix, schema: Schema) -> Frame | Matrix:
        if not isinstance(features, SparseMatrix):
            return features
        if not self.is_fitted:
            stated = shifted(features, -self.shift)
            features = shifted(stated, shift_for(schema.conventions, len(schema), self.first_index, [stated]))
        return resized(features, len(schema))
