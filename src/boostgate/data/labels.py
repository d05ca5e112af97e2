"""From the user's labels to the numbers that objectives and metrics take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from boostgate.data.columns import Levels, as_numbers, from_objects
from boostgate.data.limits import MAX_CLASSES
from boostgate.data.messages import listed, name_rows, shown
from boostgate.data.values import Lookup, Plain, plain, sorted_values
from boostgate.errors import DataError, ParameterError

Classes = tuple[Plain, ...]


def distinct_labels(labels: np.ndarray) -> Classes:
    """The sorted labels, as plain Python values of the user's own type."""
    if labels.dtype == object:
        return sorted_values(labels.ravel().tolist())
    if labels.dtype.kind != "U" and labels.size:
        low, high = labels.min(), labels.max()
        if ((labels == low) | (labels == high)).all():  # saves sorting the labels of a binary task
            return sorted_values([low.item(), high.item()])
    return tuple(np.unique(labels).tolist())


def find_classes(labels: np.ndarray) -> Classes:
    """The sorted classes. A continuous target, and too many classes, are refused."""
    if labels.dtype.kind == "f" and (labels != np.floor(labels)).any():
        classes = distinct_labels(labels)
        if len(classes) > 20 or (len(classes) > 2 and 2 * len(classes) > labels.size):
            raise DataError(
                f"The target looks continuous, with {len(classes):,} values such as "
                f"{shown(next(c for c in classes if c != int(c)))}, so it has no classes. "
                "Use a regression objective such as 'squared', or turn the labels into text."
            )
        return classes
    classes = distinct_labels(labels)
    if len(classes) > MAX_CLASSES:
        raise DataError(
            f"The target has {len(classes):,} different values, and the limit is {MAX_CLASSES:,} classes. "
            "If it is a quantity, use a regression objective such as 'squared'; otherwise group rare classes."
        )
    return classes


def binary_classes(classes: Sequence[Plain], positive_label: Any = None) -> Classes:
    """(negative, positive). Unless it is named, the positive label is the later one in sorted order."""
    if len(classes) != 2:
        cure = "Use 'softmax' for more than two." if len(classes) > 2 else "Add rows of the other class."
        raise DataError(
            f"A binary task needs two classes, but the target has {len(classes):,}: "
            f"{listed([shown(label) for label in classes])}. {cure}"
        )
    if positive_label is None:
        return tuple(classes)
    position = Lookup(classes).find(plain(positive_label))
    if position is None:
        raise ParameterError(
            f"The positive label {shown(positive_label)} is not in the target. "
            f"Choose {shown(classes[0])} or {shown(classes[1])}."
        )
    return classes[1 - position], classes[position]


def encode_labels(labels: np.ndarray, classes: Sequence[Any], first_row: int = 0) -> np.ndarray:
    """Each label's position among the classes, as float64 in the labels' shape. A stranger is an error."""
    classes = [label.item() if isinstance(label, np.generic) else label for label in classes]
    if labels.dtype.kind in "biuf" and len(classes) == 2 and not any(isinstance(c, str) for c in classes):
        positive = labels == classes[1]
        if (positive | (labels == classes[0])).all():
            return positive.astype(np.float64)
    column = from_objects(labels.ravel().tolist()) if labels.dtype.kind in "OUS" else None
    if not isinstance(column, Levels):
        distinct, codes = np.unique(labels.ravel() if column is None else column.values, return_inverse=True)
        column = Levels(codes, distinct.tolist())
    lookup = Lookup(classes)
    table = np.array([lookup.find(plain(level)) for level in column.levels], np.float64)
    encoded = table[column.codes].reshape(labels.shape)
    if (unknown := np.isnan(encoded)).any():
        raise DataError(
            f"The label {shown(labels[unknown][:1].tolist()[0])} is not one of the model's classes "
            f"({listed([shown(label) for label in classes])}); unknown labels are in "
            f"{name_rows(unknown, first_row)}. Correct or remove such rows."
        )
    return encoded


def numeric_labels(labels: np.ndarray) -> np.ndarray:
    """Labels that are quantities, as float64 in their own shape; the same array if they already are."""
    if labels.dtype.kind in "biuf":
        return labels.astype(np.float64, copy=False)
    flat = labels.ravel().tolist()
    try:
        mapped = as_numbers(Levels(np.arange(len(flat)), flat), is_time=False)
    except DataError as error:
        raise DataError(
            f"This objective needs numbers as labels, but {error} For classes, use 'logistic' or 'softmax'."
        ) from None
    numbers = mapped.table[:-1].reshape(labels.shape)
    if not (finite := np.isfinite(numbers)).all():
        raise DataError(
            f"The label is missing or not finite in {name_rows(~finite)}. Correct or remove such rows."
        )
    return numbers
