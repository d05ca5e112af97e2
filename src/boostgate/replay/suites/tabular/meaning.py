"""Settling what a tabular run's task is, and what each model's outputs mean."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from boostgate import metrics
from boostgate.data.labels import binary_classes
from boostgate.data.limits import MAX_CLASSES
from boostgate.data.messages import listed, shown
from boostgate.data.values import Lookup, sorted_values
from boostgate.errors import DataError
from boostgate.predictions import PredictionKind
from boostgate.replay.scores import Rows, TabularTask
from boostgate.replay.suites.tabular.coders import (
    Coder,
    ValueSummary,
    class_coder,
    column_coder,
    last_column_coder,
    number_coder,
)
from boostgate.replay.suites.tabular.hints import CLASSIFICATION, ModelHints, TaskHints

_DEFAULT_METRICS = {
    "regression": "rmse",
    "binary": "logloss",
    "multilabel": "logloss",
    "multiclass": "mlogloss",
    "ranking": "ndcg@10",
}
_MOST_GUESSED_CLASSES = 30


def settle(
    hints: TaskHints, loaded: Mapping[str, Any], rows: Rows
) -> tuple[TabularTask, dict[str, Coder], tuple[str, ...]]:
    """The reading; a coder for the label and for each role's output; and what was assumed."""
    notes: list[str] = []
    labels = ValueSummary()
    models = {
        role: OutputEvidence(_informed(hints.models[role], **loaded[role]), ValueSummary(), notes)
        for role in loaded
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
        TabularTask.model_validate(facts | {"weight": hints.weight, "group": hints.group}),
        coders,
        tuple(notes),
    )


def _informed(model: ModelHints, probabilities: bool, classes: list[Any] | None) -> ModelHints:
    # An estimator that knows its classes predicts those, not their indices.
    kind = (
        "probability" if probabilities else "label" if classes and model.kind == "class_index" else model.kind
    )
    return dataclasses.replace(model, kind=kind, classes=model.classes or classes)


def _inferred_task(labels: ValueSummary, models: list[OutputEvidence], notes: list[str]) -> str:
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


def _could_classify(outputs: ValueSummary, labels: ValueSummary, known: set[Any]) -> bool:
    if outputs.is_text or (outputs.is_unit and (len(known) == 2 or outputs.width > labels.width)):
        return True
    # Counts and ratings are whole numbers too. Classes are few, recur, and are rarely stored as floats.
    most = 2 if labels.is_float else max(2, min(_MOST_GUESSED_CLASSES, labels.n_rows // 4))
    return outputs.values <= known and len(known) <= most


def _classes(
    task: str, positive: Any, labels: ValueSummary, models: list[OutputEvidence]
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


def _default_metric(task: str, hints: TaskHints, kinds: Mapping[str, PredictionKind]) -> str:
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


@dataclass(frozen=True)
class OutputEvidence:
    """What a model says of itself and what it returned. Assumptions are added to `notes`."""

    hints: ModelHints
    seen: ValueSummary
    notes: list[str]

    def of_quantities(self, task: str, n_targets: int) -> tuple[PredictionKind, Coder]:
        if self.seen.is_text:
            example = shown(min(self.seen.values, key=str))
            raise DataError(
                f"{self.hints.label} gives text such as {example}, but a {task} task needs numbers."
            )
        if self.hints.kind is None or self.hints.kind == "label":
            return PredictionKind.RANK_SCORE if task == "ranking" else PredictionKind.VALUE, number_coder
        # A binary classifier can rank, or be judged by its squared error, through its positive class.
        is_binary = self.hints.kind == "probability" and (self.seen.width, n_targets) == (2, 1)
        return PredictionKind(self.hints.kind), last_column_coder if is_binary else number_coder

    def of_classes(
        self, task: str, classes: Sequence[Any] | None, is_positive_named: bool
    ) -> tuple[PredictionKind, Coder]:
        classes = classes or (0, 1)
        lookup = Lookup(classes)
        strangers = [value for value in self.seen.values if lookup.find(value) is None]
        kind = self._kind(task, len(self.hints.classes or classes), bool(strangers))
        if kind == "label":
            self._check_labels(task, classes, strangers)
            return PredictionKind.CLASS_INDEX, number_coder if task == "multilabel" else class_coder(classes)
        if kind == "probability":
            self._check_probabilities(task)
        if task == "multilabel":
            return PredictionKind(kind), number_coder
        is_assumed = (
            task == "binary" and self.seen.width == 1 and not (self.hints.classes or is_positive_named)
        )
        if is_assumed and tuple(classes) != (0, 1):
            self.notes.append(
                f"{self.hints.label} is taken to score the class {shown(classes[1])}. "
                "If not, set positive_label."
            )
        return PredictionKind(kind), column_coder(
            task, classes, self.hints, PredictionKind(kind), self.seen.width
        )

    def _kind(self, task: str, n_classes: int, has_strangers: bool) -> str:
        seen, stated = self.seen, self.hints.kind
        are_indices = seen.values <= set(range(n_classes))
        if seen.is_text or (stated == "class_index" and not are_indices):
            return "label"
        if stated is not None:
            return stated
        if not seen.values:  # nothing is finite, which the verdict will say
            return "probability" if task != "multiclass" or seen.width > 1 else "label"
        if seen.width == 1 or task == "multilabel":
            if not has_strangers or task == "multiclass":
                return "label"
            if seen.is_discrete:
                return "class_index" if are_indices else "label"
        # Scores on an unknown scale are rank scores: the curves can use them, and other metrics refuse them.
        return "probability" if seen.is_unit else "rank_score"

    def _check_labels(self, task: str, classes: Sequence[Any], strangers: list[Any]) -> None:
        if self.seen.width > 1 and task != "multilabel":
            raise DataError(
                f"{self.hints.label} gives {self.seen.width} outputs a row, where a label is one."
            )
        if not strangers:
            return
        odd = listed(sorted(map(shown, strangers)))
        # The data may lack a rare class, but a model that names no known class speaks another language.
        is_plausible = self.seen.is_discrete and len(strangers) < len(self.seen.values)
        if task != "multiclass" or not is_plausible:
            raise DataError(
                f"{self.hints.label} predicts {odd}, and the target's classes are "
                f"{listed([shown(label) for label in classes])}. Set prediction_kind to say what it gives, "
                'or task = "multiclass" if there are more classes than the data shows.'
            )
        self.notes.append(
            f"{self.hints.label} predicts labels that no target has, which count as wrong: {odd}."
        )

    def _check_probabilities(self, task: str) -> None:
        seen = self.seen
        if not seen.is_unit:
            raise DataError(
                f"{self.hints.label} gives values from {seen.low:g} to {seen.high:g}, which are not "
                'probabilities. If they are margins, set prediction_kind = "margin".'
            )
        if task != "multilabel" and seen.worst_sum > 0.01:  # a row of ones would have no log loss at all
            raise DataError(
                f"{self.hints.label} gives probabilities whose sum is {seen.worst_sum:.3g} away from 1. "
                'Normalise them, or set prediction_kind = "margin" to judge them as scores.'
            )
