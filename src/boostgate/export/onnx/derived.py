"""Derived features as ONNX operators."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from boostgate.data.derived.base import Derivation, Derived
from boostgate.data.derived.dates import DatePart
from boostgate.data.derived.levels import PAIR_BASE, LevelTable, Presence
from boostgate.data.derived.words import SEPARATORS, WordScores
from boostgate.export.onnx.graph import ML_DOMAIN, Graph

_FLAT, _COLUMN = np.array([-1], np.int64), np.array([-1, 1], np.int64)


@dataclass(frozen=True)
class GivenColumn:
    """A categorical column before it is encoded, of shape (rows, 1)."""

    name: str
    is_text: bool


def widen(graph: Graph, features: str, given: Mapping[int, GivenColumn], derivation: Derivation) -> str:
    """The float64 matrix `features`, and then the derived columns."""
    parts = (_numbers(graph, features, given, derivation, part) for part in derivation.parts)
    return graph.add(
        "Concat", features, *(graph.cast(graph.cast(p, np.float32), np.float64) for p in parts), axis=1
    )


def _numbers(
    graph: Graph, features: str, given: Mapping[int, GivenColumn], derivation: Derivation, part: Derived
) -> str:
    first, *others = (_Number(graph, graph.columns(features, [at])) for at in part.columns)
    if isinstance(part, DatePart):
        return part.of_seconds(first).name
    if isinstance(part, LevelTable):
        keys = (first * PAIR_BASE + others[0] if others else first).name
        keys = graph.cast(graph.add("Where", graph.add("IsNaN", keys), -1.0, keys), np.int64)
        places = _places(graph, graph.add("Reshape", keys, _FLAT), part.keys, np.arange(len(part.keys)))
        return graph.add("Gather", part.padded, places, axis=0)
    column = given[part.columns[0]]
    if isinstance(part, Presence):
        if column.is_text:
            return graph.add("RegexFullMatch", column.name, pattern=r"(?s).*[^\s\pZ].*")
        return graph.add("Not", graph.add("IsNaN", column.name))
    assert isinstance(part, WordScores)
    texts = (
        graph.add("Reshape", column.name, _FLAT)
        if column.is_text
        else _spelled(graph, first.name, derivation, part)
    )
    return _word_scores(graph, texts, part)


def _spelled(graph: Graph, codes: str, derivation: Derivation, part: WordScores) -> str:
    """The texts of a column that is given as positions among its categories."""
    texts = np.array([*map(str, derivation.schema.features[part.columns[0]].categories), ""], object)
    codes = graph.cast(graph.add("Where", graph.add("IsNaN", codes), -1.0, codes), np.int64)
    return graph.add("Gather", texts, graph.add("Reshape", codes, _FLAT), axis=0)


def _word_scores(graph: Graph, texts: str, part: WordScores) -> str:
    n_rows = graph.add("Shape", texts)
    words, rows = texts, graph.add("Range", np.int64(0), graph.add("Squeeze", n_rows), np.int64(1))
    for separator in SEPARATORS:
        pieces = graph.add("StringSplit", words, delimiter=separator)
        rows = graph.add("Expand", graph.add("Unsqueeze", rows, _FLAT), graph.add("Shape", pieces))
        kept = graph.add("Reshape", graph.add("Not", graph.add("Equal", pieces, np.array("", object))), _FLAT)
        words, rows = graph.add("Compress", pieces, kept), graph.add("Compress", rows, kept)
    places = _places(
        graph, words, np.array(list(part.spellings), object), np.array(list(part.spellings.values()))
    )
    # For each word: 1, whether it is known, and its weights. The last row is for an unknown word.
    table = np.pad(np.pad(part.weights, ((0, 0), (1, 0)), constant_values=1), ((0, 1), (0, 0)))
    table = np.pad(table, ((0, 0), (1, 0)), constant_values=1).astype(np.int64)
    zeros = graph.add("Expand", np.int64(0), graph.add("Concat", n_rows, np.array(table.shape[1:]), axis=0))
    terms = graph.add("Gather", table, places, axis=0)
    rows = graph.add("Expand", graph.add("Unsqueeze", rows, _FLAT), graph.add("Shape", terms))
    totals = graph.cast(graph.add("ScatterElements", zeros, rows, terms, reduction="add"), np.float64)
    roots = graph.add("Sqrt", graph.add("Max", graph.columns(totals, [1]), 1.0))
    scores = graph.add("Div", graph.columns(totals, np.arange(2, table.shape[1])), roots)
    return graph.add("Concat", graph.columns(totals, [0]), scores, axis=1)


def _places(graph: Graph, values: str, keys: np.ndarray, places: np.ndarray) -> str:
    """-1 for a value that is no key."""
    tables = {"keys_tensor": keys, "values_tensor": places.astype(np.int64), "default_tensor": _FLAT}
    return graph.add("LabelEncoder", values, domain=ML_DOMAIN, **tables)


@dataclass(frozen=True)
class _Number:
    """A float64 value of a graph, with Python's arithmetic. A divisor is a positive constant."""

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

    def __truediv__(self, other: float) -> _Number:
        return self._with("Div", other)

    def __mod__(self, other: float) -> _Number:
        rest = self._with("Mod", other, fmod=1)  # has the sign of the dividend
        return rest + _Number(self.graph, self.graph.cast(rest._with("Less", 0).name, np.float64)) * other

    def __floordiv__(self, other: float) -> _Number:
        return _Number(self.graph, self.graph.add("Round", ((self - self % other) / other).name))
