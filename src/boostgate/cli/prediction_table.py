"""The columns that `boostgate predict` writes."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from boostgate.cli.model_input import InputBatch
from boostgate.data.values import plain
from boostgate.errors import ParameterError
from boostgate.model import uncertainty
from boostgate.model.model import Model
from boostgate.predictions import PredictionKind

_TITLES = {PredictionKind.MARGIN: "margin", PredictionKind.PROBABILITY: "probability"}


Columns = list[tuple[str, Any]]


class Wanted(NamedTuple):
    """The flags that decide the columns."""

    raw: bool
    shap: bool
    threshold: float | None
    coverage: float | None
    n_reasons: int | None

    def check(self, model: Model) -> None:
        """Before any row is read."""
        if self.coverage is None:
            return
        if self.raw:
            raise ParameterError("--interval is in the units of the prediction. Leave --raw out.")
        check = (
            uncertainty.check_sets
            if uncertainty.predicts_classes(model.core)
            else uncertainty.check_intervals
        )
        check(model.core, self.coverage)


def prediction_table(model: Model, batch: InputBatch, wanted: Wanted, n_threads: int | None) -> pa.Table:
    raw, threshold = wanted.raw, wanted.threshold
    predictions = (model.predict_raw if raw else model.predict)(batch.dataset, n_threads=n_threads)
    suffixes = [f"_{name}" for name in model.core.output_names()] if model.objective.n_outputs > 1 else [""]
    columns: Columns = []
    classes = model.classes or (None if threshold is None else (0, 1))
    if classes is not None and not raw:
        is_mixed = len({isinstance(label, str) for label in classes}) > 1
        labels = pa.array(list(map(str, classes)) if is_mixed else classes)
        chosen = predictions.class_index() if threshold is None else predictions > threshold
        columns.append(("predicted_label", labels.take(chosen.astype(np.int64))))
    title = _TITLES.get(predictions.kind, "prediction")
    columns += [(title + suffix, predictions.output[:, at]) for at, suffix in enumerate(suffixes)]
    if wanted.coverage is not None:
        columns += _uncertainty_columns(model, batch, wanted.coverage, suffixes, n_threads)
    if wanted.n_reasons:
        columns += _reason_columns(model, batch, wanted.n_reasons, threshold, n_threads)
    if wanted.shap:
        shares = model.shap_values(batch.dataset, n_threads=n_threads)
        for output, suffix in enumerate(suffixes):
            names = [*model.feature_names, "bias"]
            columns += [(f"shap{suffix}_{name}", shares[:, output, at]) for at, name in enumerate(names)]
    if batch.kept is not None:
        columns = [*zip(batch.kept.column_names, batch.kept.columns, strict=True), *columns]
    return pa.table([values for _, values in columns], names=_distinct([name for name, _ in columns]))


def _uncertainty_columns(
    model: Model, batch: InputBatch, coverage: float, suffixes: list[str], n_threads: int | None
) -> Columns:
    if uncertainty.predicts_classes(model.core):
        sets = model.predict_set(batch.dataset, coverage, n_threads=n_threads)
        return [(f"in_set_{label}", sets[:, at]) for at, label in enumerate(model.classes or ())]
    ends = model.predict_interval(batch.dataset, coverage, n_threads=n_threads)
    if ends.ndim == 2:
        ends, suffixes = ends[:, None], [""]
    return [
        (name + suffix, ends[:, target, end])
        for target, suffix in enumerate(suffixes)
        for end, name in enumerate(("lower", "upper"))
    ]


def _reason_columns(
    model: Model, batch: InputBatch, n: int, threshold: float | None, n_threads: int | None
) -> Columns:
    """Three for each rank, and empty where a row has fewer reasons. Values are text, as their types vary."""
    offsets = batch.dataset.offsets
    with warnings.catch_warnings(action="ignore"):  # encoding the batch has given them already
        found = model.reasons(batch.given, n, threshold=threshold, offset=offsets, n_threads=n_threads)
    found["value"] = [None if value is None else str(value) for value in map(plain, found["value"])]
    columns: Columns = []
    for rank in range(1, min(n, len(model.feature_names)) + 1):
        own = found[found["rank"] == rank].set_index("row").reindex(range(batch.dataset.n_rows))
        for suffix, name, kind in (
            ("", "feature", "string"),
            ("_value", "value", "string"),
            ("_effect", "effect", "double"),
        ):
            columns.append((f"reason_{rank}{suffix}", pa.array(own[name].tolist(), kind, from_pandas=True)))
    return columns


def _distinct(names: list[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)
