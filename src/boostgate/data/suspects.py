"""Warnings about columns that are read rightly, but that their user may not have meant to train on."""

from __future__ import annotations

import re

import numpy as np

from boostgate.data.derived.words import is_free_text
from boostgate.data.feature import Feature, FeatureKind
from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.data.messages import shown, warn
from boostgate.data.schema import Schema
from boostgate.errors import DataError

_MIN_ROWS = 20  # below this, coincidences are common
_GLANCE = 32  # rows that rule out nearly every column, so that the checks cost a fit nothing
_SAMPLE = 20_000
_ID_NAME = re.compile(r"(^|[\W_])(?i:id|uuid|key|index|no)$|[a-z](Id|ID)$|^(?i:id)[\W_]|^Unnamed: 0$")
_DATE_NAME = re.compile(r"(^|[\W_])(?i:date|day|datetime|timestamp|since)($|[\W_])|[a-z]Date|_(at|on)$")
_SERIAL_DAYS = 15_000, 60_000  # the years 1941 to 2064, as spreadsheets count days
_RECENT_DAYS = 36_525, 49_310  # 2000 to 2034
_MIN_DATES = 5
_HINT = "Leave it out (drop=, --drop)"


def warn_about_suspects(schema: Schema, matrix: Matrix, labels: np.ndarray | None, target: object) -> None:
    """Ids, copies of the target, and dates that have lost their format. `target` is its name."""
    if not isinstance(matrix, DenseMatrix):
        return
    values = matrix.values
    if schema.named and len(values) >= _MIN_DATES:
        _warn_about_serial_dates(schema, values)
    if len(values) < _MIN_ROWS:
        return
    leaks = _leaks(values, labels) if labels is not None and labels.ndim == 1 else []
    for at in leaks:
        if schema.names[at] == target:
            raise DataError(
                f"Column {shown(target)} is the target, and is among the features too. Give the target by "
                f"its name, as in Dataset(X, {shown(target)}), or leave the column out."
            )
        warn(f"Column {shown(schema.names[at])} equals the target, so the model will only copy it. {_HINT}.")
    counts_up = (np.diff(values[:_GLANCE], axis=0) == 1).all(axis=0)
    for at, feature in enumerate(schema.features if schema.named else ()):
        if at not in leaks and _is_id(feature, values[:, at], bool(counts_up[at])):
            warn(f"Column {shown(feature.name)} looks like an id: no value repeats. {_HINT} if it is one.")


def _warn_about_serial_dates(schema: Schema, values: np.ndarray) -> None:
    """Numbers that all fall among the days of this century, or under a date's name among those of a life."""
    outside = (values[:_GLANCE] < _SERIAL_DAYS[0]) | (values[:_GLANCE] > _SERIAL_DAYS[1])
    for at in np.flatnonzero(~outside.any(axis=0)).tolist():
        feature, column = schema.features[at], values[:_SAMPLE, at]
        is_named = _DATE_NAME.search(feature.name)
        low, high = _SERIAL_DAYS if is_named else _RECENT_DAYS
        is_within = low < np.fmin.reduce(column) and np.fmax.reduce(column) < high
        if (
            feature.kind is FeatureKind.NUMBER
            and is_within
            and (is_named or len(np.unique(column)) >= _MIN_DATES)
        ):
            warn(
                f"Column {shown(feature.name)} looks like a spreadsheet's serial numbers of dates, and is "
                "used as numbers. If they are dates, format them as dates."
            )


def _is_id(feature: Feature, column: np.ndarray, counts_up: bool) -> bool:
    if feature.is_categorical:
        return len(feature.categories) == len(column) and not is_free_text(feature, len(column))
    if feature.kind is FeatureKind.TIME or not (counts_up or _ID_NAME.search(feature.name)):
        return False
    sample = column[:_SAMPLE]
    return bool((sample == np.floor(sample)).all()) and len(np.unique(sample)) == len(sample)


def _leaks(values: np.ndarray, labels: np.ndarray) -> list[int]:
    """The columns that hold the labels, as they are or under other names."""
    rows = slice(None, None, max(1, len(labels) // _GLANCE))
    glance, first_with = values[rows], dict[object, int]()
    twins = [first_with.setdefault(label, at) for at, label in enumerate(labels[rows].tolist())]
    if 2 * len(first_with) > len(twins) and labels.dtype != object:  # a quantity pairs off with any other
        suspects = (glance == labels[rows, None]).all(axis=0)
    else:
        suspects = (glance == glance[twins]).all(axis=0)
        suspects &= (glance != glance[0]).any(axis=0) | (len(first_with) == 1)
    rows = slice(None, None, max(1, len(labels) // _SAMPLE))
    return [at for at in np.flatnonzero(suspects)[:50].tolist() if _pairs_off(values[rows, at], labels[rows])]


def _pairs_off(column: np.ndarray, labels: np.ndarray) -> bool:
    """Whether values and labels correspond one to one."""
    for n_rows in (512, len(column)):
        left, right = column[:n_rows].tolist(), labels[:n_rows].tolist()
        n_pairs = len(set(zip(left, right, strict=True)))
        if not n_pairs == len(set(left)) == len(set(right)):
            return False
    return n_pairs > 1 and (2 * n_pairs <= len(left) or left == right)
