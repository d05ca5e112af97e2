"""A summary of every value in a column of targets or outputs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.limits import MAX_CLASSES
from boostgate.data.values import plain
from boostgate.replay.suites.matrices import to_matrix, width_of


@dataclass
class Seen:
    """Values that are not finite are passed over."""

    n_rows: int = 0
    width: int = 1
    is_float: bool = False
    is_text: bool = False
    low: float = np.inf
    high: float = -np.inf
    worst_sum: float = 0.0  # the furthest that a row's sum is from 1
    values: set[Any] = field(default_factory=set)  # all of them, unless there are too many for classes

    def add(self, column: pa.Array) -> None:
        self.n_rows += len(column)
        self.width = width_of(column.type)
        self.is_float = pa.types.is_floating(column.type) or self.width > 1
        if self.is_float:
            matrix = to_matrix(column).astype(np.float64, copy=False)
            if not (finite := np.isfinite(matrix)).all():
                matrix = matrix[finite.all(axis=1)]
            self.low, self.high = float(matrix.min(initial=self.low)), float(matrix.max(initial=self.high))
            if self.width > 1:
                self.worst_sum = float(np.abs(matrix.sum(axis=1) - 1).max(initial=self.worst_sum))
            column = pa.array(matrix.ravel())
        if self.is_few:
            self.values.update(map(plain, pc.unique(column)[: MAX_CLASSES + 1].to_pylist()))
            self.is_text = any(isinstance(value, str) for value in self.values)

    @property
    def is_few(self) -> bool:
        return len(self.values) <= MAX_CLASSES

    @property
    def is_discrete(self) -> bool:
        return self.is_few and not any(isinstance(value, float) for value in self.values)

    @property
    def is_unit(self) -> bool:
        return self.is_float and self.low >= -1e-6 and self.high <= 1 + 1e-6
