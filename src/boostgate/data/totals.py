"""Finding the rows that sum up other rows.

A label such as "Total" proves nothing, as it is also a company and a word in titles. Arithmetic does. So the
labelled rows are totals if most of them hold the sum of the rows since the last one, of those up to the next
one, or of all rows, or the means of all rows. The first and the last row need no label, if most of their
numbers are the sums of all other rows.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from boostgate.data.columns import Levels
from boostgate.data.frames import Frame
from boostgate.errors import DataError

TOTAL = re.compile(
    r"(?i)(\S+ ){0,2}(sub-? ?|grand)?(total[es]?|sum|mean|average|all|overall|summe|gesamt(ergebnis|summe)?"
    r"|insgesamt|totaal|razem|итого|всего|[合总總小][计計])( \S+){0,2}\W*"
)
LABEL_COLUMNS = 5  # a label stands at the start of its row
NUMBER_COLUMNS = 12  # enough for a majority, and cheap in a wide table

_MANY_TEXTS = 2_000  # of more, only those of the first and the last row are tried as labels
_GLANCE = 1_000
_ROUNDING = 1e-3  # of a sum, whose terms were rounded after it was taken
_NEAR_MEAN = 0.02  # in standard deviations
_STANDING_OUT = 1.5  # times the largest term
_FEWEST_TERMS = 6  # a row equals a sum of fewer by chance


def labelled_rows(codes: np.ndarray, n_texts: int, text_at: Callable[[int], Any]) -> np.ndarray:
    """The rows of a coded column whose text may name a total."""
    tried = range(n_texts) if n_texts <= _MANY_TEXTS else {int(codes[0]), int(codes[-1])} - {-1}
    texts = ((code, text_at(code)) for code in tried)
    found = [code for code, text in texts if isinstance(text, str) and TOTAL.fullmatch(text.strip())]
    return np.flatnonzero(np.isin(codes, found)) if found else np.zeros(0, np.intp)


def totals_in(frame: Frame) -> list[int]:
    """The rows of totals."""
    numbers, labelled = [], []
    for at in range(min(len(frame.names), LABEL_COLUMNS + NUMBER_COLUMNS) if frame.n_rows else 0):
        try:
            column = frame.read(at)
        except DataError:  # it may be dropped
            continue
        if not isinstance(column, Levels):
            if not column.is_time and column.values.dtype != bool:
                numbers.append(column.values)
        elif at < LABEL_COLUMNS:
            labelled.append(labelled_rows(column.codes, len(column.levels), column.levels.__getitem__))
    finder = TotalsFinder()
    finder.add(numbers[:NUMBER_COLUMNS], labelled)
    return finder.rows()


class TotalsFinder:
    """Takes a table block by block, always with the same columns of numbers."""

    def __init__(self) -> None:
        self._n_rows = 0
        self._sums: Any = 0.0  # of the unlabelled rows
        self._head = self._last = np.zeros(0)
        # Of the labelled rows: their places, their numbers, and `_sums` as it was above each.
        self._rows: list[np.ndarray] = []
        self._values: list[np.ndarray] = []
        self._sums_above: list[np.ndarray] = []

    def add(self, columns: Sequence[np.ndarray], labelled: Sequence[np.ndarray]) -> None:
        """`labelled` has the rows that `labelled_rows` found in each of some columns."""
        if not columns or not len(columns[0]):
            return
        rows = np.unique(np.concatenate([np.zeros(0, np.intp), *labelled]))
        if not self._n_rows:
            self._head = _finite(np.column_stack([column[:_GLANCE] for column in columns]))
        self._last = _finite(np.array([column[-1] for column in columns]))
        if len(rows):
            numbers = _finite(np.column_stack(columns))
            self._rows.append(rows + self._n_rows)
            self._values.append(numbers[rows])
            numbers[rows] = 0
            running = self._sums + numbers.cumsum(axis=0)
            self._sums_above.append(running[rows])
            self._sums = running[-1]
        else:
            self._sums = self._sums + np.array([_sum(column) for column in columns])
        self._n_rows += len(columns[0])

    def rows(self) -> list[int]:
        """The rows of totals."""
        if self._n_rows < 3:
            return []
        labelled, sums = np.zeros(0, np.intp), self._sums
        if self._rows:
            labelled, values = np.concatenate(self._rows), np.concatenate(self._values)
            if len(labelled) < self._n_rows and self._are_totals(labelled, values).mean() > 2 / 3:
                return labelled.tolist()
            sums = sums + values.sum(axis=0)
        for row, numbers in ((self._n_rows - 1, self._last), (0, self._head[0])):
            if self._is_sum(row, numbers, sums - numbers, row in labelled):
                return [row]
        return []

    def _is_sum(self, row: int, numbers: np.ndarray, sums: np.ndarray, is_labelled: bool) -> bool:
        """Whether the first or the last row holds the `sums` of all others."""
        terms = self._head[np.arange(len(self._head)) != row]
        # Small counts, and numbers of both signs, add up to one of their own kind by chance.
        stands_out = np.abs(numbers) > _STANDING_OUT * np.abs(terms).max(axis=0, initial=0)
        stands_out &= np.count_nonzero(terms, axis=0) >= _FEWEST_TERMS
        if is_labelled:  # rows may have been added or filtered since the sum was taken
            return bool((stands_out & (np.abs(numbers - sums) < np.abs(numbers) / 2)).any())
        n_filled = np.count_nonzero(numbers)
        if n_filled == 1:  # a lone column must fit exactly, and with digits enough
            return bool((stands_out & np.isclose(numbers, sums, 1e-9, 0) & (np.abs(numbers) > 50)).any())
        return bool((stands_out & _equal(numbers, sums)).sum() >= max(2, n_filled / 2))

    def _are_totals(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        above = np.concatenate(self._sums_above)
        runs = np.diff(above, axis=0, prepend=0, append=self._sums[None])
        lengths = np.diff(rows, prepend=-1, append=self._n_rows)[:, None] - 1
        n_others = max(1, self._n_rows - len(rows))
        spread = self._head[np.setdiff1d(np.arange(len(self._head)), rows)]
        near = _NEAR_MEAN * spread.std(axis=0) if len(spread) else 0
        # One sum of several terms is proof enough. A copy of one row, or a mean, needs most columns.
        strong = _equal(values, self._sums) & (n_others > 1)
        weak = (np.abs(values - self._sums / n_others) < near) & (values != 0)
        for side in (slice(None, -1), slice(1, None)):
            weak |= _equal(values, runs[side])
            strong |= _equal(values, runs[side]) & (lengths[side] > 2)
        return strong.any(axis=1) | (2 * weak.sum(axis=1) > np.count_nonzero(values, axis=1))


def _equal(numbers: np.ndarray, sums: np.ndarray) -> np.ndarray:
    return (np.abs(numbers - sums) <= _ROUNDING * np.abs(numbers)) & (numbers != 0)


def _finite(numbers: np.ndarray) -> np.ndarray:
    return np.nan_to_num(numbers.astype(np.float64), posinf=0, neginf=0)


def _sum(column: np.ndarray) -> float:
    with np.errstate(all="ignore"):
        total = column.sum(dtype=np.float64)
        return float(total if np.isfinite(total) else _finite(column).sum())
