"""The operations of derived features, as ONNX nodes. The features' own formulas do the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from boostgate.data.derived.base import Derived
from boostgate.data.derived.operations import Steps, Table
from boostgate.data.derived.vocabulary import SEPARATORS, Vocabulary
from boostgate.data.schema import Schema
from boostgate.errors import ParameterError
from boostgate.export.onnx.graph import ML_DOMAIN, Graph

_FLAT = np.array([-1], np.int64)


@dataclass(frozen=True)
class GivenColumn:
    """A categorical column before it is encoded, of shape (rows, 1)."""

    name: str
    is_text: bool


@dataclass(frozen=True)
class GraphOperations:
    """`Operations` on the float64 matrix `features`, which holds the encoded columns."""

    graph: Graph
    features: str
    given: Mapping[int, GivenColumn]
    schema: Schema

    def extended(self, parts: Sequence[Derived]) -> str:
        """The matrix that the ensemble reads."""
        if not parts:
            return self.features
        rounded = self.graph.cast(self.graph.cast(self.numbers(parts), np.float32), np.float64)
        return self.graph.add("Concat", self.features, rounded, axis=1)

    def numbers(self, parts: Sequence[Derived]) -> str:
        """(rows, the numbers of all these parts)."""
        return self.graph.add(
            "Concat", *(value.name for part in parts for value in part.compute(self)), axis=1
        )

    def number(self, column: int) -> _Number:
        return _Number(self.graph, self.graph.columns(self.features, [column]))

    def is_present(self, column: int) -> _Number:
        graph, given = self.graph, self.given[column]
        if given.is_text:
            present = graph.add("RegexFullMatch", given.name, pattern=r"(?s).*[^\s\pZ].*")
        else:
            present = graph.add("Not", graph.add("IsNaN", given.name))
        return _Number(graph, graph.cast(present, np.float64))

    def word_sums(self, column: int, vocabulary: Vocabulary, weights: np.ndarray) -> list[_Number]:
        if vocabulary.has_ngrams:
            raise ParameterError(
                f"Column {self.schema.names[column]!r} has text without spaces, which ONNX can't cut into "
                "words. Train without that column, or with derived_features=False."
            )
        graph, texts, spellings = self.graph, self._texts(column), vocabulary.spellings
        n_rows = graph.add("Shape", texts)
        words, rows = _split(graph, texts, n_rows)
        places = _places(graph, words, np.array(list(spellings), object), np.array(list(spellings.values())))
        # For each word: 1, whether it is known, and its weights. The last row is for an unknown word.
        table = np.pad(np.pad(weights, ((0, 0), (1, 0)), constant_values=1), ((0, 1), (0, 0)))
        table = np.pad(table, ((0, 0), (1, 0)), constant_values=1).astype(np.int64)
        zeros = graph.add(
            "Expand", np.int64(0), graph.add("Concat", n_rows, np.array(table.shape[1:]), axis=0)
        )
        terms = graph.add("Gather", table, places, axis=0)
        rows = graph.add("Expand", graph.add("Unsqueeze", rows, _FLAT), graph.add("Shape", terms))
        return self._columns(
            graph.add("ScatterElements", zeros, rows, terms, reduction="add"), table.shape[1]
        )

    def look_up(self, table: Table, key: _Number) -> list[_Number]:
        places = _places(self.graph, self._whole(key), table.keys, np.arange(len(table.keys)))
        return self._columns(self.graph.add("Gather", table.padded, places, axis=0), table.values.shape[1])

    def step(self, steps: Steps, value: _Number) -> _Number:
        graph = self.graph
        passed = graph.cast(graph.add("GreaterOrEqual", value.name, steps.bounds), np.int32)
        return _Number(
            graph, graph.add("Gather", steps.values, graph.add("ReduceSum", passed, _FLAT), axis=0)
        )

    def fill(self, value: _Number, missing: float) -> _Number:
        graph = self.graph
        return _Number(graph, graph.add("Where", graph.add("IsNaN", value.name), float(missing), value.name))

    def clip(self, value: _Number, low: float, high: float) -> _Number:
        # Clip, Min and Max leave it open what becomes of NaN.
        graph = self.graph
        raised = graph.add("Where", graph.add("Less", value.name, float(low)), float(low), value.name)
        return _Number(
            graph, graph.add("Where", graph.add("Greater", raised, float(high)), float(high), raised)
        )

    def divide(self, value: _Number, divisor: _Number) -> _Number:
        graph = self.graph
        return _Number(
            graph, graph.add("Where", graph.add("Equal", divisor.name, 0.0), np.nan, (value / divisor).name)
        )

    def sqrt(self, value: _Number) -> _Number:
        return _Number(self.graph, self.graph.add("Sqrt", value.name))

    def _columns(self, matrix: str, width: int) -> list[_Number]:
        numbers = self.graph.cast(matrix, np.float64)
        return [_Number(self.graph, self.graph.columns(numbers, [at])) for at in range(width)]

    def _whole(self, value: _Number) -> str:
        """Flat int64, with -1 for NaN."""
        return self.graph.add("Reshape", self.graph.cast(self.fill(value, -1).name, np.int64), _FLAT)

    def _texts(self, column: int) -> str:
        """Flat strings, also of a column that is given as positions among its categories."""
        if self.given[column].is_text:
            return self.graph.add("Reshape", self.given[column].name, _FLAT)
        feature = self.schema.features[column]
        if feature.has_rare or not feature.categories:
            raise ParameterError(
                f"The model reads the words of {feature.name!r}, also of values that have no position, "
                "so a matrix can't hold them. Export with inputs='columns'."
            )
        texts = np.array([*map(str, feature.categories), ""], object)
        return self.graph.add("Gather", texts, self._whole(self.number(column)), axis=0)


def _split(graph: Graph, texts: str, n_rows: str) -> tuple[str, str]:
    """All the words of all the texts, and the row of each."""
    words, rows = texts, graph.add("Range", np.int64(0), graph.add("Squeeze", n_rows), np.int64(1))
    for separator in SEPARATORS:
        pieces = graph.add("StringSplit", words, delimiter=separator)
        rows = graph.add("Expand", graph.add("Unsqueeze", rows, _FLAT), graph.add("Shape", pieces))
        kept = graph.add("Reshape", graph.add("Not", graph.add("Equal", pieces, np.array("", object))), _FLAT)
        words, rows = graph.add("Compress", pieces, kept), graph.add("Compress", rows, kept)
    return words, rows


def _places(graph: Graph, values: str, keys: np.ndarray, places: np.ndarray) -> str:
    """-1 for a value that is no key."""
    tables = {"keys_tensor": keys, "values_tensor": places.astype(np.int64), "default_tensor": _FLAT}
    return graph.add("LabelEncoder", values, domain=ML_DOMAIN, **tables)


@dataclass(frozen=True)
class _Number:
    """A float64 value of shape (rows, 1), with Python's arithmetic. // and % take a positive constant."""

    graph: Graph
    name: str

    def _with(self, operator: str, other: Any, **attributes: Any) -> _Number:
        operand = other.name if isinstance(other, _Number) else float(other)
        return _Number(self.graph, self.graph.add(operator, self.name, operand, **attributes))

    def __add__(self, other: Any) -> _Number:
        return self._with("Add", other)

    def __sub__(self, other: Any) -> _Number:
        return self._with("Sub", other)

    def __mul__(self, other: Any) -> _Number:
        return self._with("Mul", other)

    def __truediv__(self, other: Any) -> _Number:
        return self._with("Div", other)

    def __mod__(self, other: float) -> _Number:
        rest = self._with("Mod", other, fmod=1)  # has the sign of the dividend
        return rest + _Number(self.graph, self.graph.cast(rest._with("Less", 0).name, np.float64)) * other

    def __floordiv__(self, other: float) -> _Number:
        return _Number(self.graph, self.graph.add("Round", ((self - self % other) / other).name))
