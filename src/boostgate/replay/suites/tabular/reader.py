"""Reading one model's outputs: their kind, and which class or target each column or index stands for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from boostgate import metrics
from boostgate.data.messages import listed, shown
from boostgate.data.values import Lookup, gist, sorted_values
from boostgate.errors import DataError
from boostgate.predictions import PredictionKind
from boostgate.replay.scores import BASELINE
from boostgate.replay.suites.tabular.coders import (
    Coder,
    ValueSummary,
    class_coder,
    column_coder,
    index_coder,
    number_coder,
    reordering_coder,
)
from boostgate.replay.suites.tabular.hints import CLASSIFICATION, ModelHints, TaskHints
from boostgate.replay.suites.tabular.names import numbers_in, places_of, quantile_places
from boostgate.replay.suites.tabular.task import Meaning, Source, Task

IF_A_POLICY = "If it picks actions and the target is their reward, use the off_policy suite."


class LoadedFacts(NamedTuple):
    """What only the loaded model and its first outputs tell."""

    classes: list[Any] | None
    has_probabilities: bool
    is_positional: bool
    names: list[str] | None  # of the columns that it serves
    is_numbered: bool  # the names are integers


def _listed(values: Any) -> str:
    return listed([shown(value) for value in values])


def _are_indices(values: Sequence[Any]) -> bool:
    return list(values) == list(range(len(values)))


def _lacking(values: Any, known: Sequence[Any]) -> list[Any]:
    lookup = Lookup(known)
    return [value for value in values if lookup.find(value) is None]


@dataclass
class OutputReader:
    """Reads one model's outputs, from what it says of itself and from all that it returned."""

    role: str
    hints: ModelHints
    facts: LoadedFacts
    run: TaskHints
    served: ValueSummary = field(default_factory=ValueSummary)
    order_from: Source | None = None
    coders: dict[str, tuple[str, Coder]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.label = self.hints.label
        names = self.facts.names or []
        if self.facts.is_numbered and _are_indices(list(map(int, names))):  # a frame made of an array
            self.facts = self.facts._replace(names=None)
        self.classes: Sequence[Any] | None = self.hints.classes or self.facts.classes  # in its own order
        self.stated, self.kind_from = self.hints.kind, self.hints.kind_from
        if self.facts.classes and self.stated == "class_index":  # an estimator predicts its classes
            self.stated = "label"

    def meaning(self) -> Meaning:
        return Meaning(
            kind_from=self.kind_from,
            order_from=self.order_from,
            inputs_from="guess" if self.facts.is_positional else None,
            serves_labels=f"{self.role}_decision" in self.coders,
        )

    def find_classes(self, targets: Sequence[Any]) -> None:
        """Which classes its columns or indices stand for, as far as anything says."""
        own, given = self.classes or (), self.hints.listed_classes
        unknown = _lacking(targets, own)
        if own and unknown and _are_indices(own) and (given or _stand_for(own, targets, unknown)):
            self.classes = None  # it was fitted on encoded labels
            self.stated = "class_index" if self.served.is_discrete and self.served.width == 1 else self.stated
        if named := self._named_classes(targets):
            self.classes, self.order_from = named
        elif self.classes or given:
            self.classes, self.order_from = self.classes or given, "model" if self.classes else "settings"
        if self.classes and len(set(self.classes)) < len(self.classes):
            raise DataError(f"{self.label} has a class twice: {_listed(self.classes)}.")
        if self.classes:
            self._check_overlap(self.classes, targets)

    def _named_classes(self, targets: Sequence[Any]) -> tuple[list[Any], Source] | None:
        names, context = self.facts.names, self.run.targets
        if names is None or self.served.is_text or self.facts.has_probabilities:
            return None
        said = self.classes or self.hints.listed_classes or ()
        known = [*targets, *_lacking(said, targets)]
        known = [0, 1] if set(known) <= {0, 1} and len(known) < 2 else known
        places, numbers = places_of(names, known, context), numbers_in(names, context)
        if len(names) == 1:  # "p1" of the classes 1 and 2 could be either
            is_clear = len(known) == 2 and (_are_indices(known) or numbers[0] not in (0, 1))
            (at,) = places
            return ([known[1 - at], known[at]], "names") if is_clear and at is not None else None
        found = [at for at in places if at is not None]
        if len(set(found)) == len(names):
            return [known[at] for at in found], "names"
        if set(numbers) == set(range(len(names))) and len(said or known) == len(names):
            return [(said or known)[int(at)] for at in numbers], "names" if said else "guess"
        are_chances = self.served.is_unit and self.served.sums_to_one
        if are_chances and sorted(found) == list(range(len(known))):  # the others are classes that no row has
            classes = [name if at is None else known[at] for name, at in zip(names, places, strict=True)]
            return classes, "names"
        if len(said) != len(names) and (found or not (self.stated or are_chances)):
            raise DataError(
                f"{self.label} gives the columns {_listed(names)}, and the classes are {_listed(known)}. "
                "Pick one with `output` in the configuration, or list each column's class under `classes`."
            )
        return None

    def _check_overlap(self, own: Sequence[Any], targets: Sequence[Any]) -> None:
        """A renamed class makes a baseline look worse than it is, which would let anything pass."""
        extra, unknown = _lacking(own, targets), _lacking(targets, own)
        respelt = {gist(str(each)) for each in extra} & {gist(str(each)) for each in unknown}
        if respelt or (len(unknown) == len(targets) and len(own) > 1):
            raise DataError(
                f"{self.label} predicts {_listed(extra)}, and the target's classes are {_listed(targets)}. "
                "Write the target as the model does."
            )
        is_vouched_for = self.stated == "label" or self.order_from == "settings"
        if extra and unknown and self.role == BASELINE and not is_vouched_for:
            self.doubts.append(
                f"The baseline predicts {_listed(extra)}, which no target has, and never {_listed(unknown)}. "
                'If a class was not renamed, set baseline_prediction_kind = "label".'
            )

    def read(self, task: Task, classes: Sequence[Any] | None, labels: ValueSummary) -> None:
        """Set `kind` and `coders`."""
        # A binary classifier can rank, or be judged by its squared error, through its class 1.
        is_binary = labels.width == 1 and labels.values <= {0, 1} and task in (Task.REGRESSION, Task.RANKING)
        if is_binary and (self.facts.has_probabilities or self.stated == "probability"):
            self.find_classes((0, 1))
            task, classes = Task.BINARY, (0, 1)
        if task is Task.MULTILABEL:
            self.kind, coder = self._of_targets(task, self._kind(task, (0, 1)))
        elif task in CLASSIFICATION:
            self.kind, coder = self._of_classes(task, classes or (0, 1))
        else:
            self.kind, coder = self._of_quantities(task, labels)
        self.coders[f"{self.role}_prediction"] = f"{self.role}_output", coder
        if self.facts.has_probabilities:
            self._add_probabilities(task, classes or (0, 1))

    def _add_probabilities(self, task: Task, classes: Sequence[Any]) -> None:
        """They take the place of what it serves, except that labels are kept for the metrics of labels."""
        if self.kind is PredictionKind.CLASS_INDEX:
            self.coders[f"{self.role}_decision"] = self.coders[f"{self.role}_prediction"]
        self.kind, self.kind_from = PredictionKind.PROBABILITY, "model"
        if task is Task.MULTILABEL:
            coder: Coder = number_coder
        elif task in CLASSIFICATION:
            places = self._places(task, classes, len(self.facts.classes or ()))
            coder = column_coder(places, len(classes), self.kind, task is Task.BINARY)
        else:
            self.kind, coder = PredictionKind.RANK_SCORE, self._expected_grade()
        self.coders[f"{self.role}_prediction"] = f"{self.role}_probabilities", coder

    def _expected_grade(self) -> Coder:
        grades = np.array(self.facts.classes, np.float64)[:, None]
        return lambda column: number_coder(column) @ grades

    def _of_quantities(self, task: Task, labels: ValueSummary) -> tuple[PredictionKind, Coder]:
        if self.served.is_text:
            example = shown(min(self.served.values, key=str))
            raise DataError(f"{self.label} gives text such as {example}, but a {task} task needs numbers.")
        if task is Task.SURVIVAL and self.stated not in ("rank_score", "value"):
            key = "baseline_prediction_kind" if self.role == BASELINE else "prediction_kind"
            raise DataError(
                f"{self.label} may give a risk or a time, which rank rows in opposite orders. "
                f'Set {key} = "rank_score" for a risk, or "value" for a time.'
            )
        if self.stated == "probability" and (self.served.width, labels.width) == (2, 1):
            return PredictionKind.PROBABILITY, reordering_coder([1])
        if task is Task.RANKING and self.stated is None:
            self.order_from = "convention"  # that the highest score comes first
        usual = "rank_score" if task is Task.RANKING else "value"
        return self._of_targets(task, usual if self.stated in (None, "label") else self.stated or usual)

    def _of_targets(self, task: Task, kind: str) -> tuple[PredictionKind, Coder]:
        """Outputs with a column for each target or quantile."""
        if task is Task.MULTILABEL and kind == "label" and (odd := self.served.values - {0, 1}):
            raise DataError(
                f"{self.label} predicts {_listed(sorted(odd, key=str))}, where each label is 0 or 1."
            )
        if task is Task.MULTILABEL and kind == "probability":
            self._check_probabilities(task)
        read_as = PredictionKind("class_index" if kind == "label" else kind)
        wanted: Sequence[Any] = self.run.targets
        names = self.facts.names or (
            self.hints.targets if len(self.hints.targets) == self.served.width else ()
        )
        if task is Task.QUANTILE:
            wanted = getattr(metrics.get(self.run.quantile_metric or ""), "quantiles", ())
        if not 1 < self.served.width == len(wanted):
            return read_as, number_coder
        places = quantile_places(names, wanted) if task is Task.QUANTILE else places_of(names, wanted)
        found = [at for at in places if at is not None]
        if len(set(found)) == len(wanted):
            self.order_from = "names"
            return read_as, reordering_coder(np.argsort(found).tolist())
        if any(at not in (None, own) for own, at in enumerate(places)):
            raise DataError(
                f"{self.label} gives the columns {_listed(names)} for {_listed(wanted)}. "
                "Name each after one of those."
            )
        self.order_from = "convention"
        return read_as, number_coder

    def _of_classes(self, task: Task, classes: Sequence[Any]) -> tuple[PredictionKind, Coder]:
        kind = self._kind(task, classes)
        if kind == "label":
            self._check_labels(task, classes)
            if self.order_from is None and self.stated is None and not self.served.is_text:
                self.order_from = "convention"  # numbers may be indices that happen to be labels too
            return PredictionKind.CLASS_INDEX, class_coder(classes)
        if kind == "probability":
            self._check_probabilities(task)
        places = self._places(task, classes, self.served.width, kind == "class_index")
        if kind == "class_index":
            return PredictionKind.CLASS_INDEX, index_coder(places)
        read_as = PredictionKind(kind)
        return read_as, column_coder(places, len(classes), read_as, task is Task.BINARY)

    def _kind(self, task: Task, classes: Sequence[Any]) -> str:
        """Of what it serves."""
        served, stated = self.served, self.stated
        are_indices = served.values <= set(range(len(self.classes or classes)))
        is_narrow = served.width == 1 or task is Task.MULTILABEL
        if served.is_text or (stated == "class_index" and not are_indices):
            return "label"
        # `prediction_kind` may be meant for the other model, while an estimator serves its classes.
        are_classes = is_narrow and not _lacking(served.values, classes)
        if self.facts.classes and are_classes and stated != "class_index":
            return "label"
        if stated is not None:
            return stated
        if not served.values:  # nothing is finite, which the verdict will say
            return "probability" if task is not Task.MULTICLASS or served.width > 1 else "label"
        if is_narrow:
            is_named = self.order_from == "names"  # a column "yes" of 0 and 1
            if not (_lacking(served.values, classes) or (is_named and are_indices)):
                return "label"
            if served.is_discrete and are_indices and task is not Task.MULTILABEL:
                return "class_index"
            if task is Task.MULTICLASS or (served.is_discrete and len(served.values) <= 2):
                return "label"
        # Scores on an unknown scale are rank scores: the curves can use them, and other metrics refuse them.
        return "probability" if served.is_unit else "rank_score"

    def _places(self, task: Task, classes: Sequence[Any], width: int, is_indexed: bool = False) -> np.ndarray:
        """The run's index of each of the model's classes."""
        is_single = task is Task.BINARY and width == 1 and not self.facts.classes
        own = self.classes or (
            classes if is_single else sorted(classes, key=lambda c: (isinstance(c, str), c or 0))
        )
        if _lacking([each for each in own if each is not None], classes) or not (
            width == len(own) or (width == 1 and (is_indexed or task is Task.BINARY))
        ):
            raise DataError(
                f"{self.label} gives {width} output(s) a row, and the {len(classes)} classes are "
                f"{_listed(classes)}. "
                "It needs one for each class, in sorted order or as listed under `classes`."
            )
        if self.order_from is None:
            is_named = is_single and self.run.positive_label is not None
            self.order_from = "settings" if is_named else "convention" if _are_indices(own) else "guess"
            if self.order_from == "guess":
                self.notes.append(
                    f"{self.label} is taken to score the class {shown(own[-1])}. If not, set positive_label."
                    if is_single
                    else f"{self.label} is taken to order its classes as {_listed(own)}. If not, set classes."
                )
        lookup = Lookup(classes)
        return np.array([lookup.find(label) for label in own], np.int64)

    def _check_labels(self, task: Task, classes: Sequence[Any]) -> None:
        served = self.served
        if served.width > 1:
            raise DataError(f"{self.label} gives {served.width} outputs a row, where a label is one.")
        if not (strangers := _lacking(served.values, classes)):
            return
        odd = listed(sorted(map(shown, strangers)))
        # The data may lack a rare class, but a model that names no known class speaks another language.
        if task is not Task.MULTICLASS or not served.is_discrete or len(strangers) == len(served.values):
            raise DataError(
                f"{self.label} predicts {odd}, and the target's classes are {_listed(classes)}. Set "
                'prediction_kind to say what it gives, or task = "multiclass" if there are more classes than '
                f"the data shows. {IF_A_POLICY}"
            )
        self._check_overlap(sorted_values(served.values), classes)
        self.notes.append(f"{self.label} predicts labels that no target has, which count as wrong: {odd}.")

    def _check_probabilities(self, task: Task) -> None:
        served = self.served
        if not served.is_unit:
            raise DataError(
                f"{self.label} gives values from {served.low:g} to {served.high:g}, which are not "
                'probabilities. If they are margins, set prediction_kind = "margin".'
            )
        if (
            task is not Task.MULTILABEL and not served.sums_to_one
        ):  # a row of ones would have no log loss at all
            raise DataError(
                f"{self.label} gives probabilities whose sum is {served.worst_sum:.3g} away from 1. "
                'Normalise them, or set prediction_kind = "margin" to judge them as scores.'
            )


def _stand_for(indices: Sequence[Any], targets: Sequence[Any], unknown: Sequence[Any]) -> bool:
    """Whether the classes 0, 1, ... are the targets encoded, rather than some of the targets themselves."""
    return len(indices) == len(targets) and (0 not in targets or 2 * len(unknown) >= len(targets))
