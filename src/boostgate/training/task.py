"""Matching an objective to the labels: its outputs, the classes, and the labels as numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from boostgate import objectives
from boostgate.data.dataset import Dataset, as_list
from boostgate.data.labels import (
    Classes,
    binary_classes,
    distinct_labels,
    encode_labels,
    find_classes,
    numeric_labels,
    read_labels,
    spell_quantities,
)
from boostgate.data.limits import MAX_CLASSES
from boostgate.data.messages import warn
from boostgate.errors import DataError, ParameterError
from boostgate.model.model import Model
from boostgate.objectives.base import Objective
from boostgate.objectives.targets import TargetError, Targets, as_columns
from boostgate.predictions import TargetSchema, TaskKind

ROLES = ("target", "weight", "group", "offset", "entity", "time")

_HIGHEST_GRADE = 31  # of relevance, as in LightGBM and XGBoost
_MAX_INFERRED_CLASSES = 10  # more different integers than this are taken for a quantity


@dataclass(frozen=True)
class Task:
    objective: Objective
    classes: Classes | None

    def targets(self, data: Dataset, first_row: int = 0) -> Targets:
        """The labels of all rows, encoded and checked. The label of a row of weight 0 is never looked at."""
        labels = labels_of(data)
        self._check_columns(n_columns(labels))
        if self.objective.task_kind == TaskKind.RANKING and data.groups is None:
            raise DataError(
                f"The {self.objective.name} objective ranks the rows of a query, but the data has no groups. "
                "Give one query id for each row, as group."
            )
        rows = np.arange(0)
        if data.weights is not None and not data.weights.all():
            rows = np.where(data.weights > 0, np.arange(data.n_rows), np.argmax(data.weights > 0))
            labels = labels[rows]
        values = as_columns(self._encode(labels, first_row))
        try:
            self.objective.check_targets(values)
        except TargetError as error:
            bad = np.unique(rows[error.rows]) if len(rows) else error.rows
            where = error.where if data.target_name is None else f"Column {data.target_name!r}"
            raise TargetError(bad + first_row, error.value, error.hint, where) from None
        return Targets(values, data.weights, self._offsets(data), data.groups)

    def _encode(self, labels: np.ndarray, first_row: int) -> np.ndarray:
        is_binary = self.objective.task_kind == TaskKind.BINARY_CLASSIFICATION
        if (
            labels.ndim == 2
            and labels.dtype.kind not in "biuf"
            and self.objective.task_kind != TaskKind.REGRESSION
        ):
            raise DataError("Several label columns must hold booleans, or numbers from 0 to 1. Convert them.")
        if self.classes is None or (is_binary and self.classes == (0, 1) and are_soft(labels)):
            return numeric_labels(labels)
        return encode_labels(labels, self.classes, first_row)

    def _check_columns(self, found: int) -> None:
        objective = self.objective
        if meanings := objective.label_column_roles():
            if found != len(meanings):
                raise DataError(
                    f"The {objective.name} objective takes {len(meanings)} target columns, "
                    f"{' and '.join(meanings)}, but the data has {found}. Give both, in that order."
                )
            return
        allowed = {
            TargetSchema.PER_ROW: {1},
            TargetSchema.PER_OUTPUT_PER_ROW: {objective.n_outputs},
            TargetSchema.PER_ROW_OR_PER_OUTPUT_PER_ROW: {1, objective.n_outputs},
        }[objective.target_schema]
        if found not in allowed:
            counts = " or ".join(map(str, sorted(allowed)))
            raise DataError(
                f"The {objective.name} objective takes {counts} target column(s), but the data has {found}. "
                "Select the target, or give each column an output, as 'squared' and 'logistic' do."
            )

    def _offsets(self, data: Dataset) -> np.ndarray | None:
        if data.offsets is None:
            return None
        offsets = as_columns(data.offsets)
        if offsets.shape[1] not in (1, self.objective.n_outputs):
            raise DataError(
                f"The offset has {offsets.shape[1]} columns. Give one, or one for each of the objective's "
                f"{self.objective.n_outputs} outputs."
            )
        return offsets


def labels_of(data: Dataset) -> np.ndarray:
    """The labels of a dataset that can be trained or scored on."""
    if not isinstance(data, Dataset):
        raise ParameterError(f"The data is a {type(data).__name__}. Wrap it with its labels: Dataset(X, y).")
    if data.labels is None:
        raise DataError("The data has no labels. Pass y to the Dataset, or name its target column.")
    if not data.n_rows:
        raise DataError("The data has no rows.")
    if data.weights is not None and not data.weights.any():
        raise DataError("Every weight is 0, so no row is left. Give some rows a positive weight.")
    return data.labels


def counted_labels(data: Dataset) -> np.ndarray:
    labels = labels_of(data)
    return labels if data.weights is None or data.weights.all() else labels[data.weights > 0]


def n_columns(labels: np.ndarray) -> int:
    return 1 if labels.ndim == 1 else labels.shape[1]


def infer_objective(data: Dataset) -> str:
    """The name of the objective that suits the labels."""
    labels = counted_labels(data)
    is_numeric = labels.dtype.kind in "biuf"
    if labels.ndim == 2:
        return "logistic" if is_numeric and np.isin(labels, (0, 1)).all() else "squared"
    if is_numeric and data.groups is not None and _are_grades(data, labels):
        return "lambdarank"
    if data.has_classes:
        return "logistic" if len(distinct_labels(labels)) <= 2 else "softmax"
    if data.offsets is not None and _are_counts(labels):
        return "poisson"  # the offset is then the logarithm of an exposure, which multiplies
    if is_numeric and len(np.unique(labels[:1000])) > _MAX_INFERRED_CLASSES:
        return "squared"
    distinct = distinct_labels(labels)
    n_distinct = len(distinct)
    if labels.dtype == object and spell_quantities(distinct):
        return "squared"
    if labels.dtype.kind not in "iuf":
        return "logistic" if n_distinct <= 2 else "softmax"
    if n_distinct == 2:
        return "logistic"
    are_codes = labels.dtype.kind != "f" and 2 < n_distinct <= min(_MAX_INFERRED_CLASSES, len(labels) // 2)
    return "softmax" if are_codes and data.offsets is None else "squared"


def _are_counts(labels: np.ndarray) -> bool:
    if labels.dtype.kind not in "iuf" or labels.min() < 0 or (labels != np.floor(labels)).any():
        return False
    return len(distinct_labels(labels)) != 2


def _are_grades(data: Dataset, labels: np.ndarray) -> bool:
    """Whether the labels can be the relevance of a query's rows, rather than a patient's or a customer's."""
    assert data.groups is not None
    if labels.min() < 0 or labels.max() > _HIGHEST_GRADE or (labels != np.floor(labels.astype(float))).any():
        return False
    groups = data.groups if data.weights is None else data.groups[data.weights > 0]
    return vary_within_groups(label_ranges(groups, labels, labels))


def label_ranges(groups: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    """(2, groups): the least of `lows` and the greatest of `highs` in each."""
    ranges = np.tile([[np.inf], [-np.inf]], groups.max() + 1)
    np.minimum.at(ranges[0], groups, lows.astype(np.float64))
    np.maximum.at(ranges[1], groups, highs.astype(np.float64))
    return ranges


def vary_within_groups(ranges: np.ndarray) -> bool:
    """In most of those that have a row above the lowest grade. Many queries have no relevant row at all."""
    lows, highs = ranges[:, ranges[1] > ranges[0].min()]
    return bool(2 * np.count_nonzero(lows < highs) > len(lows))


def _check_inferred_squared(data: Dataset, labels: np.ndarray) -> None:
    """Refuse labels of which a plain regression would give numbers that look right and are not."""
    if labels.dtype.kind not in "biuf" or labels.min() < 0:
        return
    if labels.ndim == 2:
        if labels.shape[1] == 2 and np.isin(labels[:, 1], (0, 1)).all():
            raise ParameterError(
                "The labels look like a time and an event. Name the objective: 'cox' or 'aft', or 'squared' "
                "for two quantities."
            )
    elif data.offsets is not None and labels.min() == 0 < labels.max():
        raise ParameterError(
            "The labels look like costs, and the offset may be a log exposure or an amount to add. Name the "
            "objective: 'tweedie' for the first, or 'squared' for the second."
        )
    elif labels.dtype.kind != "f" and labels.max() <= MAX_CLASSES:
        counts = np.bincount(labels.astype(np.int64))
        n_values = np.count_nonzero(counts)
        # Codes run from 0 or 1 with hardly a gap, and each has several rows. So do ages and counts.
        if n_values > _MAX_INFERRED_CLASSES and 0.9 * (len(counts) - 1) <= n_values <= len(labels) / 2:
            warn(
                f"The objective 'squared' was inferred, but the labels are {n_values:,} integers that may be "
                "codes. Name 'softmax' for classes, or 'squared' to end this warning."
            )


def choose_task(
    data: Dataset,
    objective: str | Objective | None,
    start: Model | None = None,
    positive_label: Any = None,
    classes: Sequence[Any] | None = None,
) -> Task:
    """Only the distinct labels matter, so data that is spread out can be stood in for by a row of each."""
    labels = counted_labels(data)
    if start is not None:
        return _continued_task(labels, objective, start, positive_label)
    chosen = objectives.get(infer_objective(data) if objective is None else objective)
    if objective is None and chosen.name == "squared":
        _check_inferred_squared(data, labels)
    if n_columns(labels) > 1:
        chosen = chosen.sized_for_targets(n_columns(labels), None)
    elif classes is not None:
        labels = read_labels(as_list(classes), len(as_list(classes)))
    found = _find_classes(labels, chosen, positive_label)
    if classes is not None and found is None:
        raise ParameterError(f"The {chosen.name} objective has no classes here. Leave classes out.")
    return Task(chosen if found is None else chosen.sized_for_targets(1, len(found)), found)


def _find_classes(labels: np.ndarray, objective: Objective, positive_label: Any) -> Classes | None:
    kind = objective.task_kind if labels.ndim == 1 else None
    if kind == TaskKind.BINARY_CLASSIFICATION:
        if positive_label is None and are_soft(labels):
            return (0, 1)
        return binary_classes(find_classes(labels), positive_label)
    if positive_label is not None:
        raise ParameterError(f"positive_label is for two classes, not for {objective.name!r}. Leave it out.")
    if kind != TaskKind.MULTICLASS_CLASSIFICATION:
        return None
    found = find_classes(labels)
    expected = objective.sized_for_targets(1, max(2, len(found))).n_outputs
    if len(found) == expected:
        return found
    if objective.sized_for_targets(1, expected + 1).n_outputs == expected and set(found) <= set(
        range(expected)
    ):
        return tuple(range(expected))  # the number of classes was given, and the labels are their indices
    raise DataError(
        f"The {objective.name} objective needs {expected} classes, but the target has {len(found)}. "
        "Add rows of the other classes, or list all of them in classes=."
    )


def are_soft(labels: np.ndarray) -> bool:
    if labels.dtype.kind != "f" or labels.min() < 0 or labels.max() > 1:
        return False
    return bool(((labels > 0) & (labels < 1)).any())


def _continued_task(
    labels: np.ndarray, objective: str | Objective | None, start: Model, positive_label: Any
) -> Task:
    recorded = start.objective
    chosen = recorded if objective is None or objective == recorded.name else objectives.get(objective)
    if chosen.n_outputs != recorded.n_outputs:
        chosen = chosen.sized_for_targets(n_columns(labels), recorded.n_outputs)
    if chosen.n_outputs != recorded.n_outputs or not _have_one_link(chosen, recorded):
        raise ParameterError(
            f"The margins of init_model, whose objective is {recorded.name!r} with {recorded.n_outputs} "
            f"output(s), mean something else to {chosen.name!r}. Leave objective out."
        )
    if start.classes is None:
        return Task(chosen, _find_classes(labels, chosen, positive_label))
    classes = tuple(start.classes)
    if positive_label is not None and binary_classes(classes, positive_label) != classes:
        raise ParameterError(f"The positive label of init_model is {classes[1]!r}. Leave positive_label out.")
    return Task(chosen, classes)


def _have_one_link(first: Objective, second: Objective) -> bool:
    margins = np.outer(np.linspace(1, 2, first.n_outputs), [-1.0, 0.5])
    ours, theirs = first.predictions_of_margins(margins.copy()), second.predictions_of_margins(margins)
    return ours.kind is theirs.kind and np.allclose(ours.output, theirs.output)


def special_columns(data: Dataset) -> dict[str, Any]:
    """The names of the target and of the other special columns, as a model records them."""
    names = {role: getattr(data, f"{role}_name") for role in ROLES}
    return {role: list(name) if isinstance(name, tuple) else name for role, name in names.items() if name}
