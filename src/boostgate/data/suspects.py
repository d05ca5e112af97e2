"""Warnings about columns that train without an error and make a model that is no use."""

from __future__ import annotations

import re

import numpy as np

from boostgate.data.feature import Feature, FeatureKind
from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.data.messages import shown, warn
from boostgate.data.schema import Schema
from boostgate.data.values import as_number, is_number
from boostgate.errors import DataError

_MIN_ROWS = 50  # below this, coincidences are common
_GLANCE = 32  # rows that rule out nearly every column, so that the checks cost a fit nothing
_ID_NAME = re.compile(r"(^|[\W_])(?i:id|uuid|key|index|no)$|[a-z](Id|ID)$|^(?i:id)[\W_]|^Unnamed: 0$")
_CURE = "Leave it out (drop=, --drop)"


def check_text_numbers(feature: Feature) -> None:
    """Refuse numbers mixed with a few words, and warn about numbers kept as text."""
    categories = feature.categories
    if (
        len(categories) <= 20
        or sum(as_number(value) is None for value in categories[:: max(1, len(categories) // 16)]) > 3
    ):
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
            f"Column {shown(feature.name)} is text that spells numbers{but}, and is used as {len(categories):,} "
            "categories. Convert it to numbers, or name it in categorical= if that is meant."
        )


def warn_about_suspects(schema: Schema, matrix: Matrix, labels: np.ndarray | None) -> None:
    if not schema.named or not isinstance(matrix, DenseMatrix) or matrix.shape[0] < _MIN_ROWS:
        return
    values = matrix.values
    head = values[:_GLANCE]
    counts_up = (
        (head[1:] - head[:-1] == 1).all(axis=0) if np.isfinite(head).any() else np.zeros(len(schema), bool)
    )
    leaks = _leaks(schema, values, labels) if labels is not None and labels.ndim == 1 else []
    for at, feature in enumerate(schema.features):
        if at in leaks:
            warn(f"Column {shown(feature.name)} equals the target, so the model will only copy it. {_CURE}.")
        elif _is_id(feature, values[:, at], bool(counts_up[at])):
            warn(
                f"Column {shown(feature.name)} looks like an id: no two rows share a value. {_CURE} if it is one."
            )


def _is_id(feature: Feature, column: np.ndarray, counts_up: bool) -> bool:
    if feature.is_categorical:
        return len(feature.categories) == len(column)
    if feature.kind is FeatureKind.TIME or not (counts_up or _ID_NAME.search(feature.name)):
        return False
    sample = column[:20_000]
    return bool((sample == np.floor(sample)).all()) and len(np.unique(sample)) == len(sample)


def _leaks(schema: Schema, values: np.ndarray, labels: np.ndarray) -> list[int]:
    """The columns that hold the labels, as they are or under other names."""
    _, first, codes = np.unique(
        labels[:_GLANCE].astype(str) if labels.dtype == object else labels[:_GLANCE],
        return_index=True,
        return_inverse=True,
    )
    head = values[:_GLANCE]
    suspects = (head == head[first[codes]]).all(axis=0)
    if len(first) > _GLANCE // 2 and labels.dtype != object:  # a quantity, of which any column is a function
        suspects = (head == labels[:_GLANCE, None]).all(axis=0)
    return [
        at for at in np.flatnonzero(suspects).tolist() if _pairs_off(values[:20_000, at], labels[:20_000])
    ]


def _pairs_off(column: np.ndarray, labels: np.ndarray) -> bool:
    """Whether values and labels correspond one to one."""
    for n_rows in (512, len(column)):
        left, right = column[:n_rows].tolist(), labels[:n_rows].tolist()
        n_pairs = len(set(zip(left, right, strict=True)))
        if not n_pairs == len(set(left)) == len(set(right)):
            return False
    return n_pairs > 1 and (2 * n_pairs <= len(left) or left == right)
