"""Collecting a tabular run's targets and outputs, for the library's metrics to judge.

What they are (labels or probabilities, classes or quantities) is settled once all have been seen, so that
it never depends on the batch size.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from boostgate import metrics
from boostgate.data.labels import label_values, read_weights
from boostgate.data.messages import name_rows, shown
from boostgate.data.values import is_number, plain
from boostgate.errors import BoostgateError, DataError
from boostgate.metrics.ranking import RankingMetric
from boostgate.metrics.summed import SummedMetric
from boostgate.metrics.survival import pairs_of_rows
from boostgate.metrics.truth import read_truth
from boostgate.predictions import PredictionKind
from boostgate.replay.columns import Codes, decoded, from_matrix, to_matrix, width_of
from boostgate.replay.config import Criterion
from boostgate.replay.errors import OutputError
from boostgate.replay.scores import CONTEXT, Rows, SuiteDescription
from boostgate.replay.sources.base import ModelInfo, ModelOutputs
from boostgate.replay.suites.base import Scorer, SuiteSetup
from boostgate.replay.suites.outputs import as_frame, counted
from boostgate.replay.suites.tabular.coders import Coder
from boostgate.replay.suites.tabular.hints import gather_hints
from boostgate.replay.suites.tabular.meaning import settle
from boostgate.replay.suites.tabular.reader import LoadedFacts
from boostgate.replay.suites.tabular.task import TabularTask, Task
from boostgate.replay.suites.tabular.unlabelled import HAS_LABEL, labelled_mask, rows_with

Coders = Mapping[str, tuple[str, Coder]]


class Tabular(Scorer):
    name = "tabular"
    takes_unlabelled_rows = has_row_losses = True

    def prepare(self, setup: SuiteSetup) -> None:
        self._hints = gather_hints(setup)
        self.hide(setup, self._hints.targets)
        self.weight, self.band_levels = self._hints.weight, self._hints.band_levels
        self.wants_probabilities = self._hints.wants_probabilities
        # The default metric is not known yet; any one lets the criteria be checked.
        self.description = SuiteDescription(
            suite=self.name,
            criteria={"rmse": Criterion(worse_by=0)},
            cluster=self._hints.group or self._hints.entity,
        )
        first_row, has_weight = 0, self._hints.weight is None
        for batch in setup.source.scan(self._hints.columns) if self._hints.columns else ():
            shared = self.shared(batch, first_row)
            has_weight = has_weight or bool(shared["weight"].to_numpy().any())
            first_row += len(batch)
        if first_row and not has_weight:
            raise DataError(
                f"Every weight in {shown(self._hints.weight)} is 0, so there is nothing to judge."
            )

    def shared(self, batch: pa.RecordBatch, first_row: int) -> dict[str, pa.Array]:
        hints = self._hints
        has_label = (
            labelled_mask(batch, hints.targets) if hints.may_lack_labels else np.ones(len(batch), bool)
        )
        columns = {"label": _labels(batch, hints.targets, has_label, first_row)}
        if hints.may_lack_labels:
            columns[HAS_LABEL] = pa.array(has_label)
        if hints.weight:
            columns["weight"] = pa.array(
                read_weights(batch.column(hints.weight), len(batch), hints.weight, first_row)
            )
        if hints.group:
            _present(batch, hints.group, "query id", first_row)
        return columns

    def score(self, batch: pa.RecordBatch, outputs: ModelOutputs, info: ModelInfo) -> pa.RecordBatch:
        served, names = outputs.served, None
        frame = as_frame(served)
        if frame is not None:
            # Sorted, as mappings may have their keys in another order in the next batch.
            names = [str(name) for name in frame.columns]
            frame = frame.iloc[:, np.argsort(names, kind="stable")]
        columns = {"output": _read_outputs(served if frame is None else frame, len(batch))}
        if names and width_of(columns["output"].type) != len(names):  # each cell is a list
            names = None
        if info.probabilities:
            columns["probabilities"] = _read_outputs(outputs.probabilities, len(batch))
        if outputs.bands is not None:
            columns["bands"] = _read_bands(outputs.bands, len(batch))
        classes = None if info.classes is None else _plain_classes(info.classes)
        is_numbered = frame is not None and frame.columns.dtype.kind in "iu"
        facts = LoadedFacts(classes, info.probabilities, info.is_positional, names, is_numbered)
        named = {"names": json.dumps(sorted(names))} if names and len(names) > 1 else None
        fields = [pa.field(name, values.type, metadata=named) for name, values in columns.items()]
        return pa.record_batch(list(columns.values()), schema=pa.schema(fields, {"facts": json.dumps(facts)}))

    def finish(
        self, rows: Rows, described: Mapping[str, Any]
    ) -> tuple[SuiteDescription, Iterator[pa.RecordBatch]]:
        loaded = {role: LoadedFacts(*json.loads(metadata[b"facts"])) for role, metadata in described.items()}
        rows = functools.partial(_unsorted, rows, loaded)
        task, coders, notes, doubts, cautions = settle(self._hints, loaded, rows)
        found = {
            "criteria": {task.metric().name: Criterion(worse_by=0)},
            "details": task.model_dump(mode="json", exclude_none=True),
        }
        description = self.description.model_copy(
            update=found
            | {"notes": notes, "doubts": doubts, "cautions": (*self.description.cautions, *cautions)}
        )
        if not self._hints.may_lack_labels:
            return description, _finished_rows(rows, task, coders)
        labelled, unlabelled = (functools.partial(rows_with, rows, has_label) for has_label in (True, False))
        saved = itertools.chain(
            _finished_rows(labelled, task, coders) if any(map(len, labelled())) else (),
            _unlabelled_rows(unlabelled, task, coders),
        )
        return description.model_copy(update={"n_unlabelled": sum(map(len, unlabelled()))}), saved

    def row_losses(self, shared: pa.RecordBatch, scores: pa.RecordBatch, role: str) -> np.ndarray:
        own = {f"{role}_{name}": scores[name] for name in scores.schema.names}
        batch = pa.record_batch(dict(zip(shared.schema.names, shared.columns, strict=True)) | own)
        description, saved = self.finish(lambda: iter([batch]), {role: scores.schema.metadata})
        losses = np.concatenate([each[f"{role}_loss"].to_numpy(zero_copy_only=False) for each in saved])
        return losses[: len(losses) - description.n_unlabelled]


def _read_bands(bands: Sequence[Any], n_rows: int) -> pa.Array:
    """The low and high ends for each level, side by side."""
    for band in bands:
        if np.shape(band) != (n_rows, 2):
            raise OutputError(
                f"expected a low and a high end a row of predict_interval, not {np.shape(band)}."
            )
    return from_matrix(np.hstack(bands).astype(np.float64))


def _unsorted(rows: Rows, loaded: Mapping[str, LoadedFacts]) -> Iterator[pa.RecordBatch]:
    """Named columns back in the order that the model first gave them."""
    for batch in rows():
        for role, facts in loaded.items():
            if facts.names and len(facts.names) > 1:
                name, ranks = f"{role}_output", np.argsort(np.argsort(facts.names, kind="stable"))
                column = from_matrix(to_matrix(batch[name])[:, ranks])
                batch = batch.set_column(batch.schema.get_field_index(name), name, column)
        yield batch


def _labels(batch: pa.RecordBatch, targets: Sequence[str], has_label: np.ndarray, first_row: int) -> pa.Array:
    if not targets:
        return pa.nulls(len(batch), pa.float64())
    labels = [_present(batch, name, "target", first_row, has_label) for name in targets]
    if len(labels) == 1:
        return decoded(batch.column(targets[0]))
    known = np.column_stack(labels)[has_label]
    if known.dtype == object and not all(map(is_number, known.flat)):
        raise DataError("Several target columns must hold numbers, or 0 and 1 for labels.")
    matrix = np.full((len(batch), len(targets)), np.nan)
    matrix[has_label] = known
    return from_matrix(matrix)


def _present(
    batch: pa.RecordBatch, name: str, role: str, first_row: int, is_due: np.ndarray | bool = True
) -> np.ndarray:
    values, missing = label_values(batch.column(name), f"The {role} {shown(name)}")
    missing = missing & is_due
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


def _read_outputs(outputs: Any, n_rows: int) -> pa.Array:
    """Numbers, lists of numbers of one length, or text labels."""
    if isinstance(outputs, list) and outputs and np.shape(outputs[0]) == (n_rows, 2):
        # scikit-learn's probabilities of several labels
        outputs = np.column_stack([np.asarray(each)[:, 1] for each in outputs])
    outputs = counted(outputs, n_rows)
    try:
        array = np.asarray(outputs)
        # NumPy turns a NaN among text into text.
        if array.dtype.kind in "US" and not isinstance(outputs, np.ndarray):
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
            hint = " To pick one of its columns, set `output`." if matrix.shape[1] > 1 else ""
            raise OutputError(f"expected {wanted}, not {shown(cell)}.{hint}", at // matrix.shape[1])
    if is_text:
        return pa.array(map(str, cells), pa.string())
    numbers = [float(cell) if is_number(cell) else np.nan for cell in cells]
    return from_matrix(np.reshape(numbers, matrix.shape))


def _finished_rows(rows: Rows, task: TabularTask, coders: Coders) -> Iterator[pa.RecordBatch]:
    """The rows as they are saved: encoded targets, predictions, and each row's loss."""
    metric = task.metric()
    query_losses = _query_losses(metric, rows, task, coders) if isinstance(metric, RankingMetric) else None
    pair_losses = _pair_losses(rows, task, coders) if task.task is Task.SURVIVAL else None
    start = 0
    for batch in rows():
        matrices = {name: coder(batch[source]) for name, (source, coder) in coders.items()}
        columns = _saved_columns(batch, task, matrices)
        for role in task.kinds:
            if pair_losses is not None:
                columns[f"{role}_loss"] = pair_losses[role][start : start + len(batch)]
            elif query_losses is None:
                name, kind = task.output(role, PredictionKind.CLASS_INDEX in metric.accepted_kinds)
                columns[f"{role}_loss"] = _row_losses(metric, kind, matrices[name], matrices["target"])
            else:
                first_rows, losses = query_losses
                columns[f"{role}_loss"] = _scattered(first_rows, losses[role], start, len(batch))
        start += len(batch)
        yield pa.record_batch(columns)


def _unlabelled_rows(rows: Rows, task: TabularTask, coders: Coders) -> Iterator[pa.RecordBatch]:
    """In the same columns, with NaN for the target and no loss."""
    for batch in rows():
        width = 2 if task.task is Task.SURVIVAL else width_of(batch["label"].type)
        unknown = np.full((len(batch), width), np.nan)
        matrices = {
            name: unknown if name == "target" else coder(batch[source])
            for name, (source, coder) in coders.items()
        }
        losses = {f"{role}_loss": pa.nulls(len(batch), pa.float64()) for role in task.kinds}
        yield pa.record_batch(_saved_columns(batch, task, matrices) | losses)


def _saved_columns(
    batch: pa.RecordBatch, task: TabularTask, matrices: Mapping[str, np.ndarray]
) -> dict[str, Any]:
    """The encoded columns, in place of those that they were made of."""
    raw = {f"{role}_{name}" for role in task.kinds for name in ("output", "probabilities")}
    raw |= {"label"} if task.classes is None else set()
    columns = {name: batch[name] for name in batch.schema.names if name not in raw}
    return columns | {name: from_matrix(matrix) for name, matrix in matrices.items()}


def _row_losses(
    metric: metrics.Metric, kind: PredictionKind, output: np.ndarray, targets: np.ndarray
) -> pa.Array:
    """The default metric's term, lower being better. Null where that metric doesn't apply."""
    try:
        truth = read_truth(metric.name, targets)
        metric.check_scorable(kind, output.shape[1], False, truth.n_targets)
        if isinstance(metric, SummedMetric):
            metric.check_targets(truth)
            term = metric.row_terms(kind, output, truth, slice(None))[0]
            return pa.array(1 - term if metric.higher_is_better else term)
    except BoostgateError:
        pass
    return pa.nulls(len(output), pa.float64())


def _whole(rows: Rows, coders: Coders, name: str) -> np.ndarray:
    source, coder = coders[name]
    return np.concatenate([coder(batch[source]) for batch in rows()])


def _pair_losses(rows: Rows, task: TabularTask, coders: Coders) -> dict[str, np.ndarray]:
    """By role, each row's pairs that are in the wrong order, on a scale whose mean is 1 - concordance."""
    truth, losses = read_truth("concordance", _whole(rows, coders, "target")), {}
    for role, kind in task.kinds.items():
        agreeing, pairs = pairs_of_rows(kind, _whole(rows, coders, f"{role}_prediction"), truth)
        losses[role] = (pairs - agreeing) / (pairs.mean() or 1)
    return losses


def _query_losses(
    metric: RankingMetric, rows: Rows, task: TabularTask, coders: Coders
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Each query's first row, which is where its loss is saved, and by role 1 minus its score."""
    whole = functools.partial(_whole, rows, coders)
    with contextlib.closing(Codes(batch.column(f"{CONTEXT}{task.group}") for batch in rows())) as ids:
        truth = metric.checked_truth(whole("target"), None, ids.whole())
    queries = metric.queries(truth)
    first_rows = queries.bounds[:-1] if queries.order is None else queries.order[queries.bounds[:-1]]
    order = np.argsort(first_rows)
    losses = {}
    for role, kind in task.kinds.items():
        output = whole(f"{role}_prediction")
        metric.check_scorable(kind, output.shape[1], True, truth.n_targets)
        losses[role] = 1 - metric.query_values(output, truth, 1)[order]
        del output
    return first_rows[order], losses


def _scattered(rows: np.ndarray, values: np.ndarray, start: int, n_rows: int) -> pa.Array:
    """The values of the ascending `rows` that lie in this batch, and null elsewhere."""
    within = slice(*rows.searchsorted([start, start + n_rows]))
    column, is_null = np.zeros(n_rows), np.ones(n_rows, bool)
    column[rows[within] - start], is_null[rows[within] - start] = values[within], False
    return pa.array(column, mask=is_null)
