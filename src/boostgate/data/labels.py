"""What goes with each row beside its features: labels and their classes, weights, offsets and groups."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from boostgate.data.columns import Column, Levels, Numbers, as_numbers, from_objects
from boostgate.data.frames import Frame, as_column, as_frame, take_in
from boostgate.data.limits import MAX_CLASSES
from boostgate.data.matrix import DenseMatrix
from boostgate.data.messages import listed, name_rows, shown
from boostgate.data.spelling import other_spellings
from boostgate.data.values import Lookup, Plain, gist, parse_number, plain, sorted_values
from boostgate.errors import DataError, ParameterError

Classes = tuple[Plain, ...]

_MOST_GRADES = 20  # such as 0.5 to 5 stars, which may be classes
_MOST_CODES = 100


def read_labels(labels: Any, n_rows: int, name: str | None = None, first_row: int = 0) -> np.ndarray:
    """The user's own values: 1-D, or 2-D for several targets. Text comes as an array of objects."""
    what = _title("label", name)
    values, missing = label_values(labels, what)
    _check_length(values, n_rows, what)
    if missing.any():
        raise DataError(
            f"{what} is missing or not finite in {name_rows(missing, first_row)}. Correct or remove "
            "such rows; for a file, drop_unlabelled=True (--drop-unlabelled) removes them."
        )
    return values


def label_values(labels: Any, what: str = "The label") -> tuple[np.ndarray, np.ndarray]:
    """Labels, and the mask of those that are missing or not finite."""
    parts = [_label_column(column, what) for column in _columns(labels, what)]
    if len(parts) == 1:
        return parts[0]
    return np.column_stack([values for values, _ in parts]), np.column_stack([mask for _, mask in parts])


def read_weights(weights: Any, n_rows: int, name: str | None = None, first_row: int = 0) -> np.ndarray:
    what = _title("weight", name)
    values = finite_numbers(weights, n_rows, what, first_row)
    if values.ndim != 1:
        raise DataError(f"{what} needs one value for each row, not the shape {values.shape}.")
    if n_rows and values.min() < 0:
        raise DataError(f"{what} is negative in {name_rows(values < 0, first_row)}. Use 0 to ignore a row.")
    return values


def read_offsets(offsets: Any, n_rows: int, name: str | None = None, first_row: int = 0) -> np.ndarray:
    """float64: 1-D, or (rows, outputs)."""
    return finite_numbers(offsets, n_rows, _title("offset", name), first_row)


def read_groups(groups: Any, n_rows: int, name: str | None = None, first_row: int = 0) -> np.ndarray:
    """Each row's position among the sorted query ids."""
    what = _title("group", name)
    ids, missing = label_values(groups, what)
    if len(ids) != n_rows and ids.dtype.kind in "iuf" and ids.sum() == n_rows:
        raise DataError(
            f"{what} holds the sizes of the queries, but needs one query id for each row: "
            "np.repeat(np.arange(len(sizes)), sizes)."
        )
    _check_length(ids, n_rows, what)
    if ids.ndim != 1:
        raise DataError(f"{what} needs one value for each row, not the shape {ids.shape}.")
    if missing.any():
        raise DataError(f"{what} is missing in {name_rows(missing, first_row)}. Give every row a query id.")
    if ids.dtype != object:
        return np.unique(ids, return_inverse=True)[1].astype(np.int64, copy=False)
    positions = {query: at for at, query in enumerate(sorted_values(ids.tolist()))}
    return np.array([positions[query] for query in ids.tolist()], np.int64)


def compact(labels: np.ndarray) -> np.ndarray:
    """The same values in the type that costs a fit least. It makes its own float64 copy of any other."""
    if labels.dtype.kind not in "iuf" or not labels.size:
        return labels
    low, high = labels.min(), labels.max()
    if labels.dtype.kind != "f":
        fits = (t for t in (np.int8, np.int16, np.int32) if np.iinfo(t).min <= low <= high <= np.iinfo(t).max)
        return labels.astype(next(fits, labels.dtype))
    are_few_and_whole = -2048 <= low <= high <= 2048 and (labels == np.floor(labels)).all()
    return labels.astype(np.float16 if are_few_and_whole else np.float64)


def _title(role: str, name: str | None) -> str:
    return f"The {role}" if name is None else f"The {role} {shown(name)}"


def _columns(data: Any, what: str) -> list[Column]:
    try:
        if isinstance(data, list | tuple):
            is_table = bool(data) and isinstance(data[0], list | tuple | np.ndarray)
        else:
            is_table = isinstance(data, Frame | DenseMatrix) or len(getattr(data, "shape", ())) > 1
        if not is_table:
            return [as_column(data)]
        if isinstance(data, list | tuple) and (array := np.array(data, object)).ndim == 2:
            data = array
        if isinstance(data, np.ndarray) and data.ndim == 2 and data.shape[1]:  # integers stay integers
            return [as_column(np.ravel(data[:, at])) for at in range(data.shape[1])]
        frame = as_frame(take_in(data))
        if not frame.names:
            raise DataError("it has no columns.")
        return [frame.read(at) for at in range(len(frame.names))]
    except DataError as error:
        raise DataError(f"{what} can't be used: {error}") from None


def _label_column(column: Column, what: str) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(column, Numbers):
        missing = ~np.isfinite(column.values)
        return column.values, missing if column.missing is None else missing | column.missing
    try:
        levels = [plain(level) for level in column.levels]
    except DataError as error:
        raise DataError(f"{what} can't be used: {error}") from None
    missing = np.array([level is None for level in levels] + [True])[column.codes]
    if any(isinstance(level, str) for level in levels):
        return np.array([*levels, None], object)[column.codes], missing
    return np.array([level or False for level in [*levels, None]])[column.codes], missing


def finite_numbers(data: Any, n_rows: int, what: str, first_row: int) -> np.ndarray:
    parts = []
    for column in _columns(data, what):
        if isinstance(column, Levels):
            try:
                mapped = as_numbers(column, is_time=False)
            except DataError as error:
                raise DataError(f"{what}: {error}") from None
            column = Numbers(mapped.table[mapped.codes])
        floats = np.ascontiguousarray(column.values, np.float64)
        parts.append(floats if column.missing is None else np.where(column.missing, np.nan, floats))
    values = parts[0] if len(parts) == 1 else np.column_stack(parts)
    _check_length(values, n_rows, what)
    if not (finite := np.isfinite(values)).all():
        raise DataError(
            f"{what} is missing or not finite in {name_rows(~finite, first_row)}. "
            "Correct or remove such rows."
        )
    return values


def _check_length(values: np.ndarray, n_rows: int, what: str) -> None:
    if len(values) != n_rows:
        raise DataError(f"{what} has {len(values):,} values, but the data has {n_rows:,} rows.")


def distinct_labels(labels: np.ndarray) -> Classes:
    """The sorted labels, as plain Python values of the user's own type."""
    if labels.dtype == object:
        return distinct_of(Counter(labels.ravel().tolist()))
    if labels.dtype.kind != "U" and labels.size:
        low, high = labels.min(), labels.max()
        if ((labels == low) | (labels == high)).all():  # saves sorting the labels of a binary task
            return sorted_values([low.item(), high.item()])
    return tuple(np.unique(labels).tolist())


def distinct_of(counts: Mapping[Plain, int]) -> Classes:
    """The sorted labels, each in its commonest spelling. Which that is doesn't decide the positive class."""
    others = other_spellings(counts, are_labels=True)
    labels = sorted_values(label for label in counts if label not in others)
    if others and all(isinstance(label, str) for label in labels):
        return tuple(sorted(labels, key=lambda label: gist(str(label))))
    return labels


def are_categories(labels: Any) -> bool:
    """Whether labels have the category type, which makes classes even of numbers."""
    if isinstance(labels, np.ndarray | list):
        return False
    first, *others = _columns(labels, "The label")
    return isinstance(first, Levels) and first.is_category and not others


def spell_quantities(distinct: Classes) -> bool:
    """Whether labels of text are amounts. Whole numbers may be the names of classes, unless too many."""
    numbers = [parse_number(label) if isinstance(label, str) else label for label in distinct]
    has_fractions = any(isinstance(number, float) and not number.is_integer() for number in numbers)
    return None not in numbers and len(numbers) > (_MOST_GRADES if has_fractions else _MOST_CODES)


def find_classes(labels: np.ndarray) -> Classes:
    """The sorted classes. A continuous target, and too many classes, are refused."""
    if labels.dtype.kind == "f" and (labels != np.floor(labels)).any():
        classes = distinct_labels(labels)
        if len(classes) > _MOST_GRADES or (len(classes) > 2 and 2 * len(classes) > labels.size):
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
    position = Lookup(classes, folds=True).find(plain(positive_label))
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
    lookup = Lookup(classes, folds=True)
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
