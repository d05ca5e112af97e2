"""The columns that `boostgate predict` writes."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.cli.model_input import InputBatch
from boostgate.model.model import Model
from boostgate.predictions import PredictionKind

_TITLES = {PredictionKind.MARGIN: "margin", PredictionKind.PROBABILITY: "probability"}


def prediction_table(
    model: Model, batch: InputBatch, raw: bool, shap: bool, n_threads: int | None, threshold: float | None
) -> pa.Table:
    predictions = (model.predict_raw if raw else model.predict)(batch.dataset, n_threads=n_threads)
    suffixes = [f"_{name}" for name in model.core.output_names()] if model.objective.n_outputs > 1 else [""]
    columns: list[tuple[str, Any]] = []
    classes = model.classes or (None if threshold is None else (0, 1))
    if classes is not None and not raw:
        is_mixed = len({isinstance(label, str) for label in classes}) > 1
        labels = pa.array(list(map(str, classes)) if is_mixed else classes)
        chosen = predictions.class_index() if threshold is None else predictions > threshold
        columns.append(("predicted_label", labels.take(chosen.astype(np.int64))))
    title = _TITLES.get(predictions.kind, "prediction")
    columns += [(title + suffix, predictions.output[:, at]) for at, suffix in enumerate(suffixes)]
    if shap:
        shares = model.shap_values(batch.dataset, n_threads=n_threads)
        for output, suffix in enumerate(suffixes):
            names = [*model.feature_names, "bias"]
            columns += [(f"shap{suffix}_{name}", shares[:, output, at]) for at, name in enumerate(names)]
    if batch.kept is not None:
        columns = [*zip(batch.kept.column_names, batch.kept.columns, strict=True), *columns]
    return pa.table([values for _, values in columns], names=_distinct([name for name, _ in columns]))


def _distinct(names: list[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)
