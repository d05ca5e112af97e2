"""The rows of a tabular run that have no label: telling them apart, and reading outputs without any."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.values import sorted_values
from boostgate.replay.columns import from_matrix, without_blanks
from boostgate.replay.scores import Rows
from boostgate.replay.suites.tabular.coders import ValueSummary
from boostgate.replay.suites.tabular.hints import CLASSIFICATION, TaskHints
from boostgate.replay.suites.tabular.reader import OutputReader
from boostgate.replay.suites.tabular.task import Task

HAS_LABEL = "has_label"  # a column during the run; in the saved scores, the rows without one come last


def labelled_mask(batch: pa.RecordBatch, targets: Sequence[str]) -> np.ndarray:
    """Of several targets, a row needs all."""
    present = [np.asarray(without_blanks(batch.column(name)).is_valid()) for name in targets]
    return np.all(present, axis=0) if present else np.zeros(len(batch), bool)


def rows_with(rows: Rows, has_label: bool) -> Iterator[pa.RecordBatch]:
    for batch in rows():
        kept = batch.filter(pc.equal(batch[HAS_LABEL], has_label)).drop_columns([HAS_LABEL])
        if len(kept):
            yield kept


def supposed_labels(hints: TaskHints, models: Sequence[OutputReader]) -> ValueSummary:
    """What the labels would be like, going by the models alone. Their decisions can then be compared."""
    summary, classes = ValueSummary(), _supposed_classes(hints, models)
    if classes is not None:
        summary.add(pa.array(classes))
    elif hints.task is Task.MULTILABEL:
        summary.add(from_matrix(np.eye(max(2, models[0].served.width))))
    else:
        widths = {Task.QUANTILE: 1, Task.RANKING: 1, Task.SURVIVAL: 2, None: models[0].served.width}
        summary.add(from_matrix(np.full((1, widths.get(hints.task, widths[None])), 1.5)))
    summary.n_rows = models[0].served.n_rows
    return summary


def _supposed_classes(hints: TaskHints, models: Sequence[OutputReader]) -> Sequence[Any] | None:
    if hints.task is Task.MULTILABEL or hints.task not in (None, *CLASSIFICATION):
        return None
    served = [model.served for model in models]
    stated = [label for model in models for label in model.hints.listed_classes or model.classes or ()]
    texts = [label for each in served if each.is_text for label in each.values]
    if stated or texts:
        labels = sorted_values([*stated, *texts])
        return [label for label in labels if isinstance(label, str)] or labels
    if hints.task is None and any(model.hints.kind == "value" for model in models):
        return None
    widest = max(models, key=lambda model: model.served.width)
    if widest.served.width > 1:
        are_classes = hints.task is not None or widest.served.sums_to_one
        return (widest.facts.names or range(widest.served.width)) if are_classes else None
    if all(each.is_unit for each in served):
        return (0, 1)
    if all(each.is_discrete for each in served):
        return sorted_values(value for each in served for value in each.values)
    return None if hints.task is None else (0, 1)
