"""Settling what kind of prediction one model gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from boostgate.data.messages import listed, shown
from boostgate.data.values import Lookup
from boostgate.errors import DataError
from boostgate.predictions import PredictionKind
from boostgate.replay.suites.tabular.coders import (
    Coder,
    class_coder,
    column_coder,
    last_column_coder,
    number_coder,
)
from boostgate.replay.suites.tabular.hints import ModelHints
from boostgate.replay.suites.tabular.survey import Seen


@dataclass(frozen=True)
class ModelOutputs:
    """What a model says of itself and what it returned. Assumptions are added to `notes`."""

    hints: ModelHints
    seen: Seen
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
