"""Collecting a tabular run's targets and outputs, for the library's metrics to judge.

What they are (labels or probabilities, classes or quantities) is settled once all have been seen, so that
it never depends on the batch size.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from boostgate.data.messages import name_rows, shown
from boostgate.data.values import is_number, plain
from boostgate.data.vectors import label_values, read_weights
from boostgate.errors import DataError
from boostgate.replay.config import Criterion
from boostgate.replay.rubric import Rubric
from boostgate.replay.suites.base import ModelInfo, Rows, Setup, Suite
from boostgate.replay.suites.fields import decoded
from boostgate.replay.suites.matrices import from_matrix
from boostgate.replay.suites.outputs import OutputError, counted
from boostgate.replay.suites.tabular.hints import Hints, gather_hints
from boostgate.replay.suites.tabular.reading import settle
from boostgate.replay.suites.tabular.rows import finished_rows


class Tabular(Suite):
    name = "tabular"

    def _prepare(self, setup: Setup) -> None:
        self._hints: Hints = gather_hints(setup)
        self._hide(setup, self._hints.targets)
        self._wants_probabilities = self._hints.wants_probabilities
        # The default metric is not known yet; any one lets the criteria be checked.
        self._rubric = Rubric(
            suite=self.name, criteria={"rmse": Criterion(worse_by=0)}, cluster=self._hints.group
        )
        first_row, has_weight = 0, self._hints.weight is None
        for batch in setup.source.scan(self._hints.columns):
            shared = self._shared(batch, first_row)
            has_weight = has_weight or bool(shared["weight"].to_numpy().any())
            first_row += len(batch)
        if first_row and not has_weight:
            raise DataError(
                f"Every weight in {shown(self._hints.weight)} is 0, so there is nothing to judge."
            )

    def _shared(self, batch: pa.RecordBatch, first_row: int) -> dict[str, pa.Array]:
        hints = self._hints
        labels = [_present(batch, name, "target", first_row) for name in hints.targets]
        if len(labels) == 1:
            columns = {"label": decoded(batch.column(hints.targets[0]))}
        elif any(column.dtype == object for column in labels):
            raise DataError("Several target columns must hold numbers, or 0 and 1 for labels.")
        else:
            columns = {"label": from_matrix(np.column_stack(labels).astype(np.float64))}
        if hints.weight:
            columns["weight"] = pa.array(
                read_weights(batch.column(hints.weight), len(batch), hints.weight, first_row)
            )
        if hints.group:
            _present(batch, hints.group, "query id", first_row)
        return columns

    def _score(self, batch: pa.RecordBatch, outputs: Any, info: ModelInfo) -> pa.RecordBatch:
        classes = None if info.classes is None else _plain_classes(info.classes)
        described = json.dumps({"probabilities": info.probabilities, "classes": classes})
        output = _read_outputs(outputs, len(batch), info.probabilities)
        return pa.record_batch({"output": output}, metadata={"model": described})

    def _finish(self, rows: Rows, described: Mapping[str, Any]) -> tuple[Rubric, Iterator[pa.RecordBatch]]:
        loaded = {role: json.loads(metadata[b"model"]) for role, metadata in described.items()}
        reading, coders, notes = settle(self._hints, loaded, rows)
        criteria = {reading.metric().name: Criterion(worse_by=0)}
        rubric = self._rubric.model_copy(update={"criteria": criteria, "reading": reading, "notes": notes})
        return rubric, finished_rows(rows, reading, coders)


def _present(batch: pa.RecordBatch, name: str, role: str, first_row: int) -> np.ndarray:
    values, missing = label_values(batch.column(name), f"The {role} {shown(name)}")
    if missing.any():
        raise DataError(
            f"The {role} {shown(name)} is missing or not finite in {name_rows(missing, first_row)}. "
            "Correct or remove such rows."
        )
    return values


def _plain_classes(classes: Any) -> list[Any] | None:
    try:
        return [plain(label) for label in classes]
    except DataError:  # a model of several labels has a list of classes for each
        return None


def _read_outputs(outputs: Any, n_rows: int, probabilities: bool) -> pa.Array:
    """Numbers, lists of numbers of one length, or text labels."""
    if probabilities and isinstance(outputs, list) and outputs and np.shape(outputs[0]) == (n_rows, 2):
        outputs = np.column_stack([each[:, 1] for each in outputs])  # scikit-learn's form for several labels
    outputs = counted(outputs, n_rows)
    if isinstance(outputs, list | tuple) and outputs and all(isinstance(row, Mapping) for row in outputs):
        outputs = pd.DataFrame(outputs)
    try:
        array = np.asarray(outputs)
        if array.dtype.kind in "US" and not isinstance(
            outputs, np.ndarray
        ):  # NumPy turns a NaN among text into text
            array = np.asarray(outputs, dtype=object)
        if array.dtype == object and array.size and np.ndim(array.flat[0]):
            array = np.array([np.asarray(cell) for cell in array.flat]).reshape(n_rows, -1)
    except ValueError:
        raise OutputError("the outputs differ in length.") from None
    if array.size == 0 or array.size != n_rows * max(array.shape[1:], default=1):
        raise OutputError(
            f"expected one number, label or list of numbers a row, not the shape {array.shape}."
        )
    matrix = array.reshape(n_rows, -1)
    if matrix.dtype.kind in "biuf":
        return from_matrix(matrix.astype(np.float64, copy=False))
    return _read_cells(matrix)


def _read_cells(matrix: np.ndarray) -> pa.Array:
    cells = matrix.ravel().tolist()
    is_text = matrix.shape[1] == 1 and any(isinstance(cell, str) for cell in cells)
    if is_text and set(map(type, cells)) == {str}:
        return pa.array(cells, pa.string())
    for at, cell in enumerate(cells):
        if not (isinstance(cell, str) if is_text else is_number(cell) or cell is None or cell is pd.NA):
            wanted = "a label" if is_text else "a number"
            raise OutputError(f"expected {wanted}, not {shown(cell)}.", at // matrix.shape[1])
    if is_text:
        return pa.array(map(str, cells), pa.string())
    numbers = [float(cell) if is_number(cell) else np.nan for cell in cells]
    return from_matrix(np.reshape(numbers, matrix.shape))
