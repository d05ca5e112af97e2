"""Settling what a tabular run's task is, from the hints and from all its targets and outputs."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from boostgate import metrics
from boostgate.data.labels import binary_classes
from boostgate.data.limits import MAX_CLASSES
from boostgate.data.messages import listed, shown
from boostgate.data.values import Lookup, sorted_values
from boostgate.errors import DataError
from boostgate.predictions import PredictionKind
from boostgate.replay.rubric import Reading
from boostgate.replay.suites.base import Rows
from boostgate.replay.suites.tabular.coders import Coder, class_coder, number_coder
from boostgate.replay.suites.tabular.hints import CLASSIFICATION, Hints, ModelHints
from boostgate.replay.suites.tabular.kinds import ModelOutputs
from boostgate.replay.suites.tabular.survey import Seen

_DEFAULT_METRICS = {
    "regression": "rmse",
    "binary": "logloss",
    "multilabel": "logloss",
    "multiclass": "mlogloss",
    "ranking": "ndcg@10",
}
_MOST_GUESSED_CLASSES = 30


def settle(
    hints: Hints, loaded: Mapping[str, Any], rows: Rows
) -> tuple[Reading, dict[str, Coder], tuple[str, ...]]:
    """The reading; a coder for the label and for each role's output; and what was assumed."""
    notes: list[str] = []
    labels = Seen()
    models = {
        role: ModelOutputs(_informed(hints.models[role], **loaded[role]), Seen(), notes) for role in loaded
    }
    for batch in rows():
        labels.add(batch.column("label"))
        for role, model in models.items():
            model.seen.add(batch.column(f"{role}_output"))
    task, classes = hints.task or _inferred_task(labels, list(models.values()), notes), None
    if task in CLASSIFICATION:
        task, classes = _classes(task, hints.positive_label, labels, list(models.values()))
    kinds, coders = {}, {"label": number_coder if classes is None else class_coder(classes)}
    for role, model in models.items():
        if task in CLASSIFICATION:
            kinds[role], coders[role] = model.of_classes(task, classes, hints.positive_label is not None)
        else:
            kinds[role], coders[role] = model.of_quantities(task, labels.width)
    default = hints.quantile_metric if task == "quantile" else _default_metric(task, hints, kinds)
    if not hints.asked and task in CLASSIFICATION and default != _DEFAULT_METRICS[task]:
        notes.append(f"A model gives no probabilities, so the default criterion is {default}.")
    facts = {"task": task, "default_metric": default, "kinds": kinds, "classes": classes}
    return (
        Reading.model_validate(facts | {"weight": hints.weight, "group": hints.group}),
        coders,
        tuple(notes),
    )


def _informed(model: ModelHints, probabilities: bool, classes: list[Any] | None) -> ModelHints:
    # An estimator that knows its classes predicts those, not their indices.
    kind = (
        "probability" if probabilities else "label" if classes and model.kind == "class_index" else model.kind
    )
    return dataclasses.replace(model, kind=kind, classes=model.classes or classes)


def _inferred_task(labels: Seen, models: list[ModelOutputs], notes: list[str]) -> str:
    if labels.is_text or any(m.hints.classes or m.hints.kind not in (None, "value") for m in models):
        return "classification"
    if not labels.is_discrete or any(m.hints.kind == "value" for m in models):
        return "regression"
    known = {0, 1} if labels.values <= {0, 1} else labels.values
    if all(_could_classify(model.seen, labels, known) for model in models):
        return "classification"
    if len(labels.values) == 2:
        notes.append(
            "The target has two values, but the outputs are neither those nor probabilities, so this is "
            'judged as regression. If they are margins, set prediction_kind = "margin".'
        )
    return "regression"


def _could_classify(outputs: Seen, labels: Seen, known: set[Any]) -> bool:
    if outputs.is_text or (outputs.is_unit and (len(known) == 2 or outputs.width > labels.width)):
        return True
    # Counts and ratings are whole numbers too. Classes are few, recur, and are rarely stored as floats.
    most = 2 if labels.is_float else max(2, min(_MOST_GUESSED_CLASSES, labels.n_rows // 4))
    return outputs.values <= known and len(known) <= most


def _classes(
    task: str, positive: Any, labels: Seen, models: list[ModelOutputs]
) -> tuple[str, tuple[Any, ...] | None]:
    """The exact task, and its classes; None where the targets are shares from 0 to 1."""
    if labels.width > 1 or task == "multilabel":
        return "multilabel", None
    if labels.is_unit and not labels.is_discrete and task != "multiclass":
        return "binary", None
    if not labels.is_few:
        raise DataError(
            f'The target has over {MAX_CLASSES:,} values, too many for classes. Set task = "regression".'
        )
    stated = [model.hints.classes for model in reversed(models) if model.hints.classes]
    found = set(labels.values)
    for own in stated:
        lookup = Lookup(list(found))
        found.update(label for label in own if lookup.find(label) is None)
    indices = set(range(max(2, *(model.seen.width for model in models))))
    classes: tuple[Any, ...] = sorted_values(found | indices if not stated and found <= indices else found)
    if task == "multiclass" or (task != "binary" and len(classes) > 2):
        return "multiclass", classes
    if len(classes) > 2:
        raise DataError(f"The task is binary, but its classes are {listed([shown(c) for c in classes])}.")
    if len(classes) == 1:
        others = {label for model in models if model.seen.is_text for label in model.seen.values} - found
        classes = sorted_values(found | others) if len(others) == 1 else (None, classes[0])
    return "binary", binary_classes(classes, stated[0][-1] if stated and positive is None else positive)


def _default_metric(task: str, hints: Hints, kinds: Mapping[str, PredictionKind]) -> str:
    """The models' own only where they agree, so that a candidate never picks the metric that suits it."""
    if task not in CLASSIFICATION:
        own, *others = {model.default_metric for model in hints.models.values()}
        suits = own and not others and metrics.get(own)._needs_groups == (task == "ranking")
        return own if own and suits else _DEFAULT_METRICS[task]
    if set(kinds.values()) == {PredictionKind.PROBABILITY}:
        return _DEFAULT_METRICS[task]
    if PredictionKind.RANK_SCORE in kinds.values():
        return "auc"
    return "multiclass_accuracy" if task == "multiclass" else "accuracy"
