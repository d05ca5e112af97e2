"""Predictions that say what they are."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from boostgate.errors import ParameterError, suggest

_ROWS_SHOWN = 6
_OUTPUTS_SHOWN = 8


class PredictionKind(StrEnum):
    """What the numbers of `Predictions` are.

    Attributes:
        MARGIN: A raw score, before the link.
        VALUE: A quantity, in the units of the target.
        PROBABILITY: That of the positive class, or one for each class or label.
        CLASS_INDEX: A position in `model.classes`.
        RANK_SCORE: A score whose order counts, and not its size.
    """

    MARGIN = "margin"
    VALUE = "value"
    PROBABILITY = "probability"
    CLASS_INDEX = "class_index"
    RANK_SCORE = "rank_score"


class TaskKind(StrEnum):
    """What an objective learns. It decides how labels are encoded."""

    REGRESSION = "regression"
    BINARY_CLASSIFICATION = "binary_classification"
    MULTICLASS_CLASSIFICATION = "multiclass_classification"
    MULTILABEL_CLASSIFICATION = "multilabel_classification"
    RANKING = "ranking"


class TargetSchema(StrEnum):
    """Whether an objective takes one target for a row, one for each of its outputs, or either."""

    PER_ROW = "per_row"
    PER_OUTPUT_PER_ROW = "per_output_per_row"
    PER_ROW_OR_PER_OUTPUT_PER_ROW = "per_row_or_per_output_per_row"


def _unary(operation: Callable[[Any], Any]) -> Callable[[Any], np.ndarray]:
    return lambda self: operation(self.values)


def _forward(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda self, other: operation(self.values, other)


def _both_ways(operation: Callable[[Any, Any], Any]) -> tuple[Callable[[Any, Any], Any], ...]:
    return _forward(operation), lambda self, other: operation(other, self.values)


@dataclass(frozen=True, eq=False)
class Predictions:
    """A matrix of shape (rows, outputs), and the kind of number that it holds.

    It stands in for the array `values`. A selection of rows keeps the kind; arithmetic, comparisons and the
    methods of arrays give plain arrays. Only between two Predictions does `==` give one answer: whether they
    are the same.

    Example:
        ```python
        p = model.predict(X)
        p.kind, p.values.shape
        accuracy = (p.class_index() == y).mean()
        ```
    """

    kind: PredictionKind
    output: np.ndarray

    def __post_init__(self) -> None:
        output = np.asarray(self.output)
        if output.ndim not in (1, 2):
            raise ParameterError(f"Predictions need shape (rows, outputs), not {output.shape}.")
        if not isinstance(self.kind, PredictionKind):
            if self.kind not in list(PredictionKind):
                raise ParameterError(f"Unknown kind {self.kind!r}. {suggest(self.kind, PredictionKind)}")
            object.__setattr__(self, "kind", PredictionKind(self.kind))
        object.__setattr__(self, "output", output[:, None] if output.ndim == 1 else output)

    @property
    def values(self) -> np.ndarray:
        """1-D for one output, else the matrix."""
        return self.output[:, 0] if self.output.shape[1] == 1 else self.output

    def class_index(self) -> Predictions:
        """Each row's likeliest class, with shape (rows, 1). A tie goes to the lower index.

        One column is the positive class: it wins above a probability of 0.5, or a margin of 0.
        """
        match self.kind:
            case PredictionKind.CLASS_INDEX:
                return self
            case PredictionKind.PROBABILITY:
                threshold = 0.5
            case PredictionKind.MARGIN:
                threshold = 0.0
            case PredictionKind.VALUE | PredictionKind.RANK_SCORE:
                raise ParameterError(f"class_index() needs probabilities or margins, not a {self.kind}.")
        index = self.output[:, 0] > threshold if self.output.shape[1] == 1 else self.output.argmax(axis=1)
        return Predictions(PredictionKind.CLASS_INDEX, index.astype(np.int64))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __arrow_c_array__(self, requested_schema: object = None) -> Any:
        """How Polars and Arrow take a column."""
        import pyarrow as pa

        column = pa.array(self.output.ravel())
        if (n_outputs := self.output.shape[1]) > 1:
            column = pa.FixedSizeListArray.from_arrays(column, n_outputs)
        return column.__arrow_c_array__(requested_schema)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'Predictions' object has no attribute {name!r}")
        return getattr(self.values, name)

    def __getitem__(self, key: Any) -> Any:
        picked = self.values[key]
        are_rows = isinstance(key, slice) or (not isinstance(key, tuple) and np.ndim(key) == 1)
        return Predictions(self.kind, picked) if are_rows else picked

    def __setitem__(self, key: Any, value: Any) -> None:
        self.values[key] = value

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def __len__(self) -> int:
        return len(self.output)

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __matmul__, __rmatmul__ = _both_ways(operator.matmul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __lt__, __le__, __gt__, __ge__ = map(_forward, (operator.lt, operator.le, operator.gt, operator.ge))
    __neg__, __pos__, __abs__ = _unary(operator.neg), _unary(operator.pos), _unary(abs)

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, Predictions):
            return self.values == other
        return self.kind is other.kind and np.array_equal(self.output, other.output, equal_nan=True)

    def __ne__(self, other: object) -> Any:
        return not self == other if isinstance(other, Predictions) else self.values != other

    def __repr__(self) -> str:
        values = np.array2string(self.values, precision=4, threshold=2 * _ROWS_SHOWN, prefix=" " * 12)
        return f"Predictions({values}, kind={self.kind.name}, shape={self.output.shape})"

    def _repr_html_(self) -> str:
        n_rows, n_outputs = self.output.shape
        shown = self.output[:_ROWS_SHOWN, :_OUTPUTS_SHOWN].astype(float)
        more = "<td>…</td>" * (n_outputs > _OUTPUTS_SHOWN)
        lines = ["<th></th>" + "".join(f"<th>{output}</th>" for output in range(shown.shape[1])) + more]
        for row, values in enumerate(shown):
            lines.append(f"<th>{row}</th>" + "".join(f"<td>{value:.6g}</td>" for value in values) + more)
        lines += ["<th>…</th>"] * (n_rows > _ROWS_SHOWN)
        caption = f"<caption>{self.kind.name}, {n_rows:,} × {n_outputs:,}</caption>"
        return f"<table>{caption}{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def unchecked(kind: PredictionKind, output: np.ndarray) -> Predictions:
    """For a matrix that is known to be one. The checks take a quarter of the time of a row's prediction."""
    predictions = object.__new__(Predictions)
    vars(predictions).update(kind=kind, output=output)
    return predictions
