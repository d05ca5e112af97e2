"""The ways in which XGBoost and LightGBM read their input, where those differ from ours.

A model that came from one of them, or was fitted with their `missing`, carries these rules in its schema.
So they hold wherever the model goes: in its file, on a server, in the gate and in an export.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from boostgate.data.columns import Column, Levels, Mapped, Numbers
from boostgate.data.feature import Feature
from boostgate.data.matrix import DenseMatrix, Matrix, SparseMatrix
from boostgate.data.values import as_number
from boostgate.errors import DataError
from boostgate.support.model_files import require


@dataclass(frozen=True)
class PeerRules:
    """Each is off by default.

    Attributes:
        missing: A number that stands for a missing one, such as -999. XGBoost compares it in float32.
        rounds_arrays: LightGBM turns an array of anything but floats into float32, though not a frame.
        arrays_hold_codes: In an array of numbers, both libraries take a category's code and not its value.
        offset_replaces_base: XGBoost's `base_margin` stands in for its intercept, where ours would be added.
        coded: The features that the trees split as categories, of which the model knows only the codes.
    """

    missing: float | None = None
    rounds_arrays: bool = False
    arrays_hold_codes: bool = False
    offset_replaces_base: bool = False
    coded: tuple[int, ...] = ()

    def rounded(self, data: Any) -> Any:
        """A user's rows, or one row, in the precision that the peer reads them in."""
        if not self.rounds_arrays or not isinstance(data, np.ndarray | list):
            return data
        if isinstance(data, list) and data and not isinstance(data[0], list | int):
            return data
        try:
            array = np.asanyarray(data)
        except ValueError:  # rows of several lengths, which the reader names
            return data
        return array.astype(np.float32) if array.dtype.kind in "iu" else data

    def encode(self, feature: Feature, position: int, column: Column, in_array: bool) -> Numbers | Mapped:
        """`Feature.encode` under these rules. `in_array` says that the column has no name."""
        if position in self.coded and isinstance(column, Levels):
            _check_are_codes(column)
        if self.arrays_hold_codes and in_array and feature.is_categorical and isinstance(column, Numbers):
            return _as_codes(feature, column)
        return feature.encode(column)

    def with_gaps(self, matrix: Matrix, is_number: np.ndarray) -> Matrix:
        """Encoded rows with NaN for `missing`, in the features that `is_number` marks."""
        if self.missing is None:
            return matrix
        if isinstance(matrix, SparseMatrix) and self.missing != 0:  # it holds only numbers
            return dataclasses.replace(matrix, values=self.as_gaps(matrix.values, True))
        dense = matrix if isinstance(matrix, DenseMatrix) else matrix.densified()
        return DenseMatrix(self.as_gaps(dense.values, is_number), dense.unseen)

    def as_gaps(self, values: np.ndarray, is_number: np.ndarray | bool) -> np.ndarray:
        with np.errstate(over="ignore"):
            is_marked = (values.astype(np.float32) == np.float32(self.missing)) & is_number
        if not is_marked.any():
            return values
        values = values.copy(order="K")
        values[is_marked] = np.nan
        return values

    def to_json(self) -> dict[str, Any]:
        document = {name: value for name, value in vars(self).items() if value}
        if self.missing is not None:
            document["missing"] = repr(self.missing)  # JSON has no infinity
        return document

    @classmethod
    def from_json(cls, document: dict[str, Any], n_features: int) -> PeerRules:
        missing, coded = document.get("missing"), tuple(document.get("coded", ()))
        require(all(type(at) is int and 0 <= at < n_features for at in coded), "a coded feature is unknown")
        return cls(
            None if missing is None else float(missing),
            document.get("rounds_arrays") is True,
            document.get("arrays_hold_codes") is True,
            document.get("offset_replaces_base") is True,
            coded,
        )


def _are_own_codes(levels: Sequence[Any]) -> bool:
    return all(level == code for code, level in enumerate(levels))


def _check_are_codes(column: Levels) -> None:
    """The peer would read a category's position in its column, and we would read its value."""
    is_text = all(isinstance(level, str) and as_number(level) is not None for level in column.levels)
    if not is_text and not _are_own_codes(column.levels):
        raise DataError(
            "it holds categories, and this imported model records only their codes. Give the codes as "
            "numbers, or import the model with categories={name: X[name].cat.categories} as in training."
        )


def _as_codes(feature: Feature, column: Numbers) -> Numbers:
    if not feature.holds_strings and not _are_own_codes(feature.categories):
        raise DataError(
            "its categories are numbers, which an array may hold as values or, for the library that trained "
            "the model, as codes. Give a frame with the names of the columns, and the values."
        )
    codes = np.empty(len(column))
    column.write(codes)
    return Numbers(
        np.where((codes > -1) & (codes < len(feature.categories)), np.abs(np.trunc(codes)), np.nan)
    )
