"""Settling what a tabular run's targets and outputs are, from the hints and from all their values."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate import metrics
from boostgate.data.labels import binary_classes
from boostgate.data.limits import MAX_CLASSES
from boostgate.data.messages import listed, shown
from boostgate.data.values import Lookup, plain, sorted_values
from boostgate.errors import DataError, ParameterError
from boostgate.predictions import PredictionKind
from boostgate.replay.rubric import Reading
from boostgate.replay.suites.base import Rows
from boostgate.replay.suites.coders import Coder, class_coder, column_coder, last_column_coder, number_coder
from boostgate.replay.suites.matrices import to_matrix, width_of
from boostgate.replay.suites.tabular_hints import CLASSIFICATION, Hints, ModelHints

_DEFAULT_METRICS = {
    "regression": "rmse",
    "binary": "logloss",
    "multilabel": "logloss",
    "multiclass": "mlogloss",
    "ranking": "ndcg@10",
}
_MOST_GUESSED_CLASSES = 30


@dataclass
class Seen:
    """A summary of all the finite values in a column."""

    width: int = 1
    is_text: bool = False
    low: float = np.inf
    high: float = -np.inf
    worst_sum: float = 0.0  # the furthest that a row's sum is from 1
    distinct: set[Any] | None = field(default_factory=set)  # None when there are too many for classes

    def add(self, column: pa.Array) -> None:
        self.width = width_of(column.type)
        if pa.types.is_floating(column.type) or self.width > 1:
            matrix = to_matrix(column)
            finite = np.isfinite(matrix)
            self.low = float(matrix.min(initial=self.low, where=finite))
            self.high = float(matrix.max(initial=self.high, where=finite))
            if self.width > 1:
                sums = matrix[finite.all(axis=1)].sum(axis=1)
                self.worst_sum = float(np.abs(sums - 1).max(initial=self.worst_sum))
            column = pa.array(matrix[finite] if self.distinct is not None else [], pa.float64())
        if self.distinct is not None:
            values = pc.unique(column)[: MAX_CLASSES + 1].to_pylist()
            self.distinct.update(map(plain, values))
            self.is_text = self.is_text or any(isinstance(value, str) for value in self.distinct)
            if len(self.distinct) > MAX_CLASSES:
                self.distinct = None

    @property
    def is_unit(self) -> bool:
        return not self.is_text and self.low >= -1e-6 and self.high <= 1 + 1e-6

    @property
    def is_discrete(self) -> bool:
        return self.distinct is not None and not any(isinstance(value, float) for value in self.distinct)


def settle(
    hints: Hints, loaded: Mapping[str, Any], rows: Rows
) -> tuple[Reading, dict[str, Coder], tuple[str, ...]]:
    """The reading; a coder for the label and for each role's output; and what was assumed."""
    seen = {name: Seen() for name in ("label", *loaded)}
    for batch in rows():
        for name, summary in seen.items():
            summary.add(batch.column(name if name == "label" else f"{name}_output"))
    labels = seen.pop("label")
    models = {role: _informed(hints.models[role], **loaded[role]) for role in loaded}
    notes: list[str] = []
    task = hints.task or _inferred_task(labels, models, seen, notes)
    classes = None
    if task in CLASSIFICATION:
        task, classes = _classes(task, hints, labels, models, seen)
    kinds, coders = {}, {"label": number_coder if classes is None else class_coder(classes)}
    for role, model in models.items():
        if task in CLASSIFICATION:
            kinds[role], coders[role] = _class_outputs(task, classes, model, seen[role], hints, notes)
        else:
            kinds[role] = _quantity_kind(task, model, seen[role])
            # A binary classifier can rank, or be judged by its squared error, through its positive class.
            is_binary = kinds[role] is PredictionKind.PROBABILITY and (seen[role].width, labels.width) == (
                2,
                1,
            )
            coders[role] = last_column_coder if is_binary else number_coder
    default = hints.quantile_metric if task == "quantile" else _default_metric(task, models, kinds)
    if not hints.asked and default and default.endswith("accuracy"):
        notes.append(f"A model gives no probabilities, so the default criterion is {default}.")
    reading = Reading(
        task=task,
        default_metric=default,
        kinds=kinds,
        classes=classes,
        weight=hints.weight,
        group=hints.group,
    )
    return reading, coders, tuple(dict.fromkeys(notes))


def _informed(model: ModelHints, probabilities: bool, classes: list[Any] | None) -> ModelHints:
    kind = "probability" if probabilities else model.kind
    return dataclasses.replace(model, kind=kind, classes=model.classes or classes)


def _inferred_task(
    labels: Seen, models: Mapping[str, ModelHints], seen: Mapping[str, Seen], notes: list[str]
) -> str:
    if labels.is_text or any(m.classes or m.kind not in (None, "value") for m in models.values()):
        return "classification"
    if not labels.is_discrete or labels.distinct is None or any(m.kind == "value" for m in models.values()):
        return "regression"
    known = {0, 1} if labels.distinct <= {0, 1} else labels.distinct
    if all(_could_classify(outputs, known, labels.width) for outputs in seen.values()):
        return "classification"
    if len(known) == 2:
        notes.append(
            "The target has two values, but the outputs are neither those nor probabilities, so this is "
            'judged as regression. If they are margins, set prediction_kind = "margin".'
        )
    return "regression"


def _could_classify(outputs: Seen, known: set[Any], n_targets: int) -> bool:
    if outputs.is_text or (outputs.is_unit and (len(known) == 2 or outputs.width > n_targets)):
        return True
    # Whole-number predictions of a count or a rating are labels only while there are few of them.
    return outputs.distinct is not None and outputs.distinct <= known and len(known) <= _MOST_GUESSED_CLASSES


def _classes(
    task: str, hints: Hints, labels: Seen, models: Mapping[str, ModelHints], seen: Mapping[str, Seen]
) -> tuple[str, tuple[Any, ...] | None]:
    """The exact task, and its classes; None where the targets are already from 0 to 1."""
    if labels.width > 1 or task == "multilabel":
        return "multilabel", None
    if not labels.is_discrete and labels.is_unit and task != "multiclass" and np.isfinite(labels.low):
        return "binary", None  # soft labels
    if labels.distinct is None:
        raise DataError(
            f'The target has over {MAX_CLASSES:,} values, too many for classes. Set task = "regression".'
        )
    stated = [tuple(model.classes) for model in reversed(list(models.values())) if model.classes]
    found = list(labels.distinct)
    for own in stated:
        lookup = Lookup(found)
        found += [label for label in own if lookup.find(label) is None]
    width = max(outputs.width for outputs in seen.values())
    if not stated and set(found) <= set(range(max(width, 2))):
        found = [*found, *(set(range(max(width, 2))) - set(found))]
    classes: tuple[Any, ...] = sorted_values(found)
    if task == "multiclass" or (task != "binary" and len(classes) > 2):
        return "multiclass", classes
    if len(classes) == 1:
        others = {v for s in seen.values() if s.is_discrete for v in s.distinct or ()} - set(classes)
        classes = sorted_values([*classes, *others]) if len(others) == 1 else (None, classes[0])
    positive = hints.positive_label if hints.positive_label is not None else stated[0][-1] if stated else None
    return "binary", binary_classes(classes, positive)


def _class_outputs(
    task: str,
    classes: tuple[Any, ...] | None,
    model: ModelHints,
    outputs: Seen,
    hints: Hints,
    notes: list[str],
) -> tuple[PredictionKind, Coder]:
    lookup = Lookup(classes or (0, 1))
    strangers = outputs.distinct and [value for value in outputs.distinct if lookup.find(value) is None]
    kind = model.kind or _guessed_kind(task, model, outputs, bool(strangers) or outputs.distinct is None)
    if outputs.is_text and kind != "label":
        raise ParameterError(
            f"{model.label} gives text labels, not the prediction_kind {kind!r}. Remove that key."
        )
    if kind == "probability":
        _check_probabilities(task, model, outputs)
    if task == "multilabel" or (classes is None and outputs.width == 1):
        return PredictionKind("class_index" if kind == "label" else kind), number_coder
    if kind == "class_index" and not _are_indices(outputs, len(model.classes or classes or ())):
        kind = "label"
    if kind == "label":
        if strangers is None or (
            strangers and (task == "binary" or len(strangers) == len(outputs.distinct or ()))
        ):
            raise DataError(
                f"{model.label} predicts {shown(min(strangers, key=str)) if strangers else 'quantities'}, and the "
                f"target's classes are {listed([shown(c) for c in classes or ()])}. Set prediction_kind to say what "
                'it gives, or task = "multiclass" if there are more classes than the data shows.'
            )
        if strangers:
            notes.append(
                f"{model.label} predicts labels that no target has: {listed(sorted(map(shown, strangers)))}."
            )
        return PredictionKind.CLASS_INDEX, class_coder(classes or (0, 1))
    if task == "binary" and outputs.width == 1 and not model.classes and hints.positive_label is None:
        if classes and set(classes) != {0, 1}:
            notes.append(
                f"{model.label} is taken to score the class {shown(classes[1])}. If not, set positive_label."
            )
    return PredictionKind(kind), column_coder(
        task, classes or (0, 1), model, PredictionKind(kind), outputs.width
    )


def _are_indices(outputs: Seen, n_classes: int) -> bool:
    return outputs.distinct is not None and outputs.distinct <= set(range(n_classes))


def _guessed_kind(task: str, model: ModelHints, outputs: Seen, has_strangers: bool) -> str:
    is_one_a_target = outputs.width == 1 or task == "multilabel"
    if outputs.is_text or (
        is_one_a_target and (not has_strangers or (task == "multiclass" and outputs.width == 1))
    ):
        return "label"
    if outputs.is_unit and outputs.width == 1 and outputs.is_discrete:
        return "class_index"  # 0 and 1, for a target of other labels
    if outputs.is_unit:
        return "probability"
    # Scores on an unknown scale: the curves can use them, and every other metric refuses them.
    return "label" if outputs.is_discrete and outputs.width == 1 else "rank_score"


def _check_probabilities(task: str, model: ModelHints, outputs: Seen) -> None:
    if not outputs.is_unit:
        raise DataError(
            f"{model.label} gives values from {outputs.low:g} to {outputs.high:g}, which are no probabilities. "
            'If they are margins, set prediction_kind = "margin".'
        )
    if task != "multilabel" and outputs.worst_sum > 0.01:  # a row of ones would have no log loss at all
        raise DataError(
            f"{model.label} gives rows of probabilities whose sum is {outputs.worst_sum:.3g} away from 1. "
            'Normalise them, or set prediction_kind = "margin" to judge them as scores.'
        )


def _quantity_kind(task: str, model: ModelHints, outputs: Seen) -> PredictionKind:
    if outputs.is_text:
        example = shown(min(outputs.distinct or ["text"], key=str))
        raise DataError(f"{model.label} gives text such as {example}, but a {task} task needs numbers.")
    if model.kind in (None, "label"):
        return PredictionKind.RANK_SCORE if task == "ranking" else PredictionKind.VALUE
    return PredictionKind(str(model.kind))


def _default_metric(task: str, models: Mapping[str, ModelHints], kinds: Mapping[str, PredictionKind]) -> str:
    """The models' own where they agree, so that a candidate never picks the metric that suits it."""
    if task in CLASSIFICATION and set(kinds.values()) != {PredictionKind.PROBABILITY}:
        if PredictionKind.RANK_SCORE in kinds.values():
            return "auc"
        return "multiclass_accuracy" if task == "multiclass" else "accuracy"
    stated = {model.default_metric for model in models.values()}
    own = stated.pop() if len(stated) == 1 and task not in CLASSIFICATION else None
    return own if own and metrics.get(own)._needs_groups == (task == "ranking") else _DEFAULT_METRICS[task]
