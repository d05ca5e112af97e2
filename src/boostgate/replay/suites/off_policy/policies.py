"""Whatever a model returned, as each row's probabilities of the log's actions."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from boostgate.data.messages import listed, shown
from boostgate.errors import DataError
from boostgate.replay.errors import OutputError
from boostgate.replay.suites.off_policy.log import BanditLog, Choices
from boostgate.replay.suites.outputs import counted

_SUM_TOLERANCE = 0.01  # probabilities are often logged with few digits
_NAME_THEM = "Name the columns after the actions, or list each one's action under `classes`."


class ActionProbabilities(NamedTuple):
    tried: sparse.csr_array  # (rows, logged actions)
    untried: np.ndarray  # each row's probability of what the log never has at that row's position


@dataclass(frozen=True)
class PolicyReader:
    """Goes by the outputs' shape, type and names, so that every batch is read alike."""

    log: BanditLog
    positions: np.ndarray  # each row's code
    kind: str | None  # what the model or the settings say of the outputs
    classes: Sequence[Any] | None

    def read(self, outputs: Any) -> ActionProbabilities:
        outputs = counted(outputs, len(self.positions))
        if isinstance(outputs, pd.DataFrame) and outputs.shape[1] == 1 and self._codes(outputs) is None:
            outputs = outputs.iloc[:, 0].tolist()
        if not isinstance(outputs, pd.DataFrame) and all(isinstance(row, Mapping) for row in outputs):
            outputs = pd.DataFrame(list(outputs)).fillna(0)  # an action that a row leaves out has no chance
        if not isinstance(outputs, pd.DataFrame):
            return self._of_array(_as_array(outputs))
        if (codes := self._codes(outputs)) is not None:
            return self._of_probabilities(outputs.to_numpy(), codes)
        array = outputs.to_numpy()
        if _is_named(outputs) and not (self._are_actions(array) or self._has_classes(array.shape[1])):
            names = listed([shown(name) for name in outputs.columns])
            raise OutputError(f"its columns, {names}, name none of the log's actions. {_NAME_THEM}", 0)
        return self._of_array(array)

    def _codes(self, frame: pd.DataFrame) -> np.ndarray | None:
        """The actions that the columns name, after any prefix that they share, as in p_red and p_blue."""
        if not _is_named(frame):
            return None
        names = list(frame.columns)
        is_text = all(isinstance(name, str) for name in names)
        has_prefix = len(names) > 1 and is_text and not self._has_classes(len(names))
        n_shared = len(os.path.commonprefix(names)) if has_prefix else 0  # noqa: RUF071
        for start in range(n_shared + 1):
            codes = self.log.actions.find(name[start:] if start else name for name in names)
            if (codes >= 0).any():
                return codes
        return None

    def _of_array(self, array: np.ndarray) -> ActionProbabilities:
        array = array.reshape(len(array), -1) if array.ndim == 1 else array
        if array.ndim == 3:
            array = self._at_positions(_actions_first(array))
        elif array.ndim > 3 or array.size == 0:
            raise OutputError(f"expected an action, or a probability for each, not the shape {array.shape}.")
        elif self._are_actions(array):
            return self._of_actions(self._at_positions(array))
        elif array.shape[1] == 1:  # a binary classifier's
            array = np.hstack([1 - _as_numbers(array), array])
        return self._of_probabilities(array, self.log.actions.find(self._column_actions(array.shape[1])))

    def _are_actions(self, array: np.ndarray) -> bool:
        """Text, or too few columns for the log's actions, is an action for each position."""
        if self.kind is not None:
            return self.kind in ("label", "class_index") or (
                array.shape[1] == 1 and self.kind != "probability"
            )
        if self._has_classes(array.shape[1]) and array.shape[1] > 1 and array.dtype.kind == "f":
            return False
        is_slate = array.shape[1] < len(self.log.actions) or isinstance(array.flat[0], str)
        has_positions = self.log.columns.position is not None
        return array.shape[1] == 1 or (has_positions and is_slate)

    def _has_classes(self, width: int) -> bool:
        return len(self.classes or ()) == width

    def _column_actions(self, width: int) -> Sequence[Any]:
        actions = self.log.actions.values
        if self.classes and self._has_classes(width):
            return self.classes
        if len(actions) == width:
            return actions
        if set(actions) <= set(range(width)):
            return range(width)
        raise OutputError(
            f"it gives {width} probabilities a row, and the log has {len(actions):,} actions, "
            f"{listed([shown(action) for action in actions])}. {_NAME_THEM}",
            0,
        )

    def _at_positions(self, array: np.ndarray) -> np.ndarray:
        """Of the last axis, each row's own position."""
        width = array.shape[-1]
        if width == 1:
            return array[..., 0]
        if self.log.columns.position is None:
            raise OutputError(
                f'it answers for {width} positions, and the log has none. Add position = "..." to the '
                "criteria file.",
                0,
            )
        return array[np.arange(len(array)), ..., _slots(self.log.positions, width)[self.positions]]

    def _of_actions(self, values: np.ndarray) -> ActionProbabilities:
        try:
            rows, levels = pd.factorize(values)
            codes = self.log.actions.find(self._labels(levels))
        except (TypeError, DataError):
            raise OutputError("expected an action a row, as a number or a text.") from None
        if (rows < 0).any():
            raise OutputError("the action is missing.", int(rows.argmin()))
        for level in np.flatnonzero(codes < 0):
            if isinstance(value := levels[level], float | np.floating) and not value.is_integer():
                raise OutputError(
                    f"{value:g} is not an action. A policy returns the action that it takes, or a "
                    "probability for each, never a score. For the chance of the second of two, set "
                    'prediction_kind = "probability".',
                    int((rows == level).argmax()),
                )
        return self._split(np.arange(len(rows)), codes[rows], np.ones(len(rows)))

    def _labels(self, levels: Any) -> list[Any]:
        if self.kind != "class_index":
            return list(levels)
        labels = dict(enumerate(self.classes or self.log.actions.values))
        return [labels.get(level) for level in levels]

    def _of_probabilities(self, array: np.ndarray, codes: np.ndarray) -> ActionProbabilities:
        matrix = _as_numbers(array)
        sums = matrix.sum(axis=1)
        if (bad := ~((matrix >= 0).all(axis=1) & (np.abs(sums - 1) <= _SUM_TOLERANCE))).any():
            row = int(bad.argmax())
            raise OutputError(
                f"its {matrix.shape[1]} values are not probabilities of actions: the least is "
                f"{matrix[row].min():g} and their sum {sums[row]:g}. Normalise them, or return the action "
                'itself. If they are actions by position, set prediction_kind = "label".',
                row,
            )
        rows, columns = np.nonzero(matrix)
        return self._split(rows, codes[columns], matrix[rows, columns] / sums[rows])

    def _split(self, rows: np.ndarray, actions: np.ndarray, shares: np.ndarray) -> ActionProbabilities:
        n_rows, tried = len(self.positions), self.log.is_tried[self.positions[rows], actions]
        return ActionProbabilities(
            sparse.csr_array((shares[tried], (rows[tried], actions[tried])), (n_rows, len(self.log.actions))),
            np.bincount(rows[~tried], shares[~tried], n_rows).astype(np.float64),
        )


def _is_named(frame: pd.DataFrame) -> bool:
    return list(frame.columns) != list(range(frame.shape[1]))


def _as_array(outputs: Any) -> np.ndarray:
    try:
        if isinstance(outputs, np.ndarray) and outputs.dtype != object:
            return outputs
        array = np.asarray(list(outputs))
        # NumPy turns a NaN among text into text.
        return np.asarray(list(outputs), dtype=object) if array.dtype.kind in "US" else array
    except ValueError:
        raise OutputError("the outputs differ in length.") from None


def _as_numbers(array: np.ndarray) -> np.ndarray:
    try:
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError):
        raise OutputError(
            'expected probabilities. If these are actions by position, set prediction_kind = "label".'
        ) from None


def _actions_first(array: np.ndarray) -> np.ndarray:
    """(rows, actions, positions), as Open Bandit Pipeline has it, unless only the other order sums to 1."""
    array = _as_numbers(array)
    fits = [np.abs(array.sum(axis=axis) - 1).max() <= _SUM_TOLERANCE for axis in (1, 2)]
    return array.swapaxes(1, 2) if fits == [False, True] else array


def _slots(positions: Choices, width: int) -> np.ndarray:
    """Where each logged position is among a model's. They count from 1, unless the log has a 0."""
    if len(positions) == width:
        return np.arange(width)
    first = 0 if 0 in positions.values else 1
    if set(positions.values) <= set(range(first, first + width)):
        return np.array(positions.values, np.int64) - first
    raise OutputError(
        f"it gives {width} values a row, which fit neither the log's actions nor its {len(positions)} "
        f"positions. {_NAME_THEM}",
        0,
    )
