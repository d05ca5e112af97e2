"""Warnings about columns that train without an error and make a model that is no use."""

from __future__ import annotations

import re

import numpy as np

from boostgate.data.derived.words import is_free_text
from boostgate.data.feature import Feature, FeatureKind
from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.data.messages import shown, warn
from boostgate.data.schema import Schema
from boostgate.data.values import as_number, gist, is_number
from boostgate.errors import DataError

_MIN_ROWS = 20  # below this, coincidences are common
_GLANCE = 32  # rows that rule out nearly every column, so that the checks cost a fit nothing
_SAMPLE = 20_000
_MAX_SPELLINGS = 500
_ID_NAME = re.compile(r"(^|[\W_])(?i:id|uuid|key|index|no)$|[a-z](Id|ID)$|^(?i:id)[\W_]|^Unnamed: 0$")
_WITH_UNIT = re.compile(r"\s*[-+]?\d[\d.,]* ?([^\d\s.,]{1,6})")
_DATE_NAME = re.compile(r"(^|[\W_])(?i:date|day|datetime|timestamp|since)($|[\W_])|[a-z]Date|_(at|on)$")
_SERIAL_DAYS = 15_000, 60_000  # the years 1941 to 2064, as spreadsheets count days
_RECENT_DAYS = 36_525, 49_310  # 2000 to 2034
_MIN_DATES = 5
_CURE = "Leave it out (drop=, --drop)"


def check_text_numbers(feature: Feature) -> None:
    """Refuse numbers mixed with a few words, and warn about numbers kept as text."""
    categories = feature.categories
    sample = categories[:: max(1, len(categories) // 16)]
    if len(categories) <= 20 or sum(as_number(value) is None for value in sample) > 3:
        return
    words = [value for value in categories if as_number(value) is None]
    if len(words) * 10 > len(categories) or is_number(categories[-1]):
        return
    if is_number(categories[0]):
        raise DataError(
            f"Column {shown(feature.name)} holds numbers mixed with text such as {shown(categories[-1])}. "
            "Make the text missing values, or name the column in categorical=."
        )
    if words or any("." in str(value) for value in categories):
        but = f" but for {shown(words[0])}" if words else ""
        warn(
            f"Column {shown(feature.name)} is text that spells numbers{but}, and is used as "
            f"{len(categories):,} categories. Convert it to numbers, or name it in categorical=."
        )


def warn_about_units(feature: Feature) -> None:
    """Categories such as 12.5 kg, which are probably quantities."""
    categories = feature.categories
    if len(categories) <= 20 or not _WITH_UNIT.fullmatch(str(categories[0])):
        return
    found = [_WITH_UNIT.fullmatch(str(value)) for value in categories[:: len(categories) // 16]]
    if len({match and match[1] for match in found}) == 1:
        warn(
            f"Column {shown(feature.name)} holds numbers with a unit, such as {shown(categories[-1])}, "
            "and is used as categories. Remove the unit to use them as numbers."
        )


def warn_about_spellings(feature: Feature) -> None:
    """Categories such as DE and de, which are probably one."""
    if len(feature.categories) > _MAX_SPELLINGS:
        return
    first: dict[str, str] = {}
    for text in feature.categories:
        if isinstance(text, str) and (other := first.setdefault(gist(text), text)) != text:
            warn(
                f"Column {shown(feature.name)} has both {shown(other)} and {shown(text)}, which count as "
                "different categories. If they are one, spell them alike."
            )
            return


def warn_about_suspects(schema: Schema, matrix: Matrix, labels: np.ndarray | None) -> None:
    """Ids, copies of the target, and dates that have lost their format."""
    if not isinstance(matrix, DenseMatrix):
        return
    values = matrix.values
    if schema.named and len(values) >= _MIN_DATES:
        _warn_about_serial_dates(schema, values)
    if len(values) < _MIN_ROWS:
        return
    leaks = _leaks(values, labels) if labels is not None and labels.ndim == 1 else []
    for at in leaks:
        warn(f"Column {shown(schema.names[at])} equals the target, so the model will only copy it. {_CURE}.")
    counts_up = (np.diff(values[:_GLANCE], axis=0) == 1).all(axis=0)
    for at, feature in enumerate(schema.features if schema.named else ()):
        if at not in leaks and _is_id(feature, values[:, at], bool(counts_up[at])):
            warn(f"Column {shown(feature.name)} looks like an id: no value repeats. {_CURE} if it is one.")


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
