"""Numbers and dates that a frame or a Parquet file holds as text. They are read as a CSV file's would be."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from boostgate.data.columns import Column, Levels, from_arrow
from boostgate.data.conventions import Conventions
from boostgate.data.io.cells import Cells
from boostgate.data.io.options import ReadOptions
from boostgate.data.io.survey import ColumnSurvey, KnownColumn
from boostgate.data.messages import about_column
from boostgate.data.values import Plain, plain


def read_for_training(columns: Mapping[str, Mapping[Plain, int]]) -> tuple[dict[str, Column], Conventions]:
    """From each column's values and their counts: those columns that aren't text, a row for each value."""
    cells = {
        name: Cells(_texts(list(counts)), (), repeats=np.array(list(counts.values())))
        for name, counts in columns.items()
    }
    surveys = {name: _survey(name, own) for name, own in cells.items()}
    proofs = {survey.proven() for survey in surveys.values()}
    typed, styles, units, centuries = {}, {}, {}, {}
    for name, survey in surveys.items():
        with about_column(name):
            found = survey.decide("feature", proofs, KnownColumn(), separator="")
            if found.notation is not None:
                typed[name] = from_arrow(cells[name].read_as(found))
                styles[name], units[name] = survey.style(found.notation.name, proofs), survey.unit
                centuries[name] = found.century
    return typed, Conventions.found(styles, units, centuries)


def read_as_trained(column: Levels, name: str, kind: str, known: Conventions) -> Column:
    """Text as the numbers or times that a model's feature needs."""
    raw = _texts(column.levels).take(pa.array(column.codes, mask=column.codes < 0))
    cells = Cells(raw, known.missing or ())
    found = _survey(name, cells).decide(kind, (), KnownColumn.of(known, name), separator="")
    return from_arrow(cells.read_as(found))


def _texts(values: Sequence[object]) -> pa.Array:
    texts = (None if value is None else str(value) for value in map(plain, values))
    # Python's strings may hold half characters, which Arrow's refuse.
    return pa.array([text and text.encode(errors="replace") for text in texts], pa.binary()).view(pa.string())


def _survey(name: str, cells: Cells) -> ColumnSurvey:
    survey = ColumnSurvey(name, ReadOptions(), is_file=False)
    survey.add(cells)
    return survey
