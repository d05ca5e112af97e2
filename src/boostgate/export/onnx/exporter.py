"""A whole model as an ONNX graph: encoding, ensemble and link."""

from __future__ import annotations

import json
import os
from typing import Any, Literal

import numpy as np
from onnx import ModelProto, helper

from boostgate import objectives
from boostgate.data.feature import Feature
from boostgate.data.messages import listed, shown
from boostgate.data.schema import Schema
from boostgate.errors import ParameterError, suggest
from boostgate.export.float32 import Damage, damaged_features
from boostgate.export.onnx.categories import codes
from boostgate.export.onnx.derived import GivenColumn, GraphOperations
from boostgate.export.onnx.ensembles import OnnxExporter
from boostgate.export.onnx.graph import Graph
from boostgate.model.model import Model, model_of
from boostgate.model.storage import needs_its_code
from boostgate.objectives.base import Objective
from boostgate.objectives.links import MIN_STEP
from boostgate.predictions import PredictionKind
from boostgate.support.files import atomic_write

_LAYOUTS = ("auto", "matrix", "columns")


def export(
    model: Model,
    path: str | os.PathLike[str] | None = None,
    *,
    inputs: Literal["auto", "matrix", "columns"] = "auto",
    dtype: Any = None,
    raw: bool = False,
    offset: bool | None = None,
) -> ModelProto:
    """The model as ONNX, also written to `path` if that is given. Its one output is float64 (rows, outputs).

    Args:
        inputs: "columns" gives each feature an input of shape (rows, 1) under its own name, of strings if its
            categories are text. "matrix" has one input "X" of shape (rows, features), where a text category
            is its position in the model's metadata "categories". "auto" is "matrix" unless there is text.
        dtype: Of the numbers that go in, "float32" or "float64". By default it is float64 wherever rounding
            to float32 would change predictions. NaN is missing, and a date is its seconds since 1970 in UTC.
        raw: Give margins, as `predict_raw` does.
        offset: Add an input "offset" of shape (rows, outputs). By default, if training had an offset; and if
            it had an exposure column, an input "exposure" of shape (rows, 1).

    Raises:
        ParameterError: If the graph would not predict as the model does.

    Example:
        ```python
        boostgate.onnx.export(model, "churn.onnx", dtype="float64")
        (output,) = onnxruntime.InferenceSession("churn.onnx").run(None, {"X": X})
        ```
    """
    model = model_of(model)
    _check_request(model, inputs, dtype, raw)
    dtype = _input_type(model, dtype)
    schema, n_outputs = model.core.schema, model.objective.n_outputs
    by_column = inputs == "columns" or (inputs == "auto" and any(f.holds_strings for f in schema.features))
    graph = Graph(schema.names if by_column else ["X"])
    features, given = (_encode_columns if by_column else _encode_matrix)(graph, schema, dtype)
    features = _with_gaps(graph, features, schema)
    operations = GraphOperations(graph, features, given, schema)
    extended = operations.extended(model.core.derived)
    margins, constant = model.core.ensemble.export(OnnxExporter(graph, extended, n_outputs))
    for term in model.core.terms:
        margins = graph.add("Add", margins, operations.numbers([term]))
    offsets = _offsets(graph, model, offset, dtype)
    if offsets is None:
        margins = graph.add("Add", margins, model.base_margin + constant)
    else:
        margins = graph.add("Add", graph.add("Add", margins, model.core.base_with_offset + constant), offsets)
    result = graph.finish(margins if raw else _link(graph, model.objective, margins), "output", n_outputs)
    helper.set_model_props(result, _metadata(model, raw))
    if path is not None:
        with atomic_write(path) as file:
            file.write(result.SerializeToString())
    return result


def _check_request(model: Model, inputs: str, dtype: Any, raw: bool) -> None:
    if inputs not in _LAYOUTS:
        raise ParameterError(f"inputs is {inputs!r}. {suggest(inputs, _LAYOUTS)}")
    if dtype not in (None, np.float32, np.float64, "float32", "float64"):
        raise ParameterError(f"dtype is {dtype!r}. Give 'float32' or 'float64'.")
    if needs_its_code(model.objective) and not raw:
        raise ParameterError(
            f"The transform of {model.objective.name!r} is Python code. Export its margins with raw=True."
        )


def _input_type(model: Model, given: Any) -> np.dtype:
    if given is None:
        return np.dtype(np.float64 if damaged_features(model.core, Damage.SOME_ROWS) else np.float32)
    coarse = damaged_features(model.core, Damage.MANY_ROWS) if np.dtype(given) == np.float32 else []
    if coarse:
        raise ParameterError(
            f"float32 is too coarse for the values of {listed(list(map(shown, coarse)))}, and would change "
            "many predictions. Export with dtype='float64'."
        )
    return np.dtype(given)


def _offsets(graph: Graph, model: Model, wanted: bool | None, dtype: Any) -> str | None:
    if wanted is None and "exposure" in model.columns:
        exposures = graph.input(graph.fresh_name("exposure"), dtype, 1)
        return graph.add("Log", graph.cast(exposures, np.float64))
    if wanted or (wanted is None and model.core.has_offset):
        offsets = graph.input(graph.fresh_name("offset"), dtype, model.objective.n_outputs)
        return graph.cast(offsets, np.float64)
    return None


def _with_gaps(graph: Graph, features: str, schema: Schema) -> str:
    """NaN in place of the number that stands for a missing one, if the model has such a number."""
    marker = schema.peer_rules.missing if schema.peer_rules else None
    if marker is None:
        return features
    markers = np.where(schema.n_categories < 0, marker, np.nan).astype(np.float32)
    return graph.add("Where", graph.add("Equal", graph.cast(features, np.float32), markers), np.nan, features)


def _encode_columns(graph: Graph, schema: Schema, dtype: Any) -> tuple[str, dict[int, GivenColumn]]:
    columns, given = [], {}
    for position, feature in enumerate(schema.features):
        column = graph.input(feature.name, object if feature.holds_strings else dtype, 1)
        given[position] = GivenColumn(column, feature.holds_strings)
        columns.append(codes(graph, feature, column, dtype) if feature.is_categorical else column)
    return graph.add("Concat", *(graph.cast(column, np.float64) for column in columns), axis=1), given


def _encode_matrix(graph: Graph, schema: Schema, dtype: Any) -> tuple[str, dict[int, GivenColumn]]:
    matrix, given = graph.input("X", dtype, len(schema)), {}
    blocks, order = [matrix], np.arange(len(schema))
    for position in np.flatnonzero(schema.n_categories >= 0).tolist():
        feature = schema.features[position]
        if feature.is_text:
            raise ParameterError(
                f"{feature.name!r} is free text, which a matrix can't hold. Export with inputs='columns', or "
                "train on it as categories, with Dataset(text=[])."
            )
        given[position] = GivenColumn(graph.columns(matrix, [position]), is_text=False)
        if feature.holds_strings:
            feature = Feature(feature.name, feature.kind, tuple(range(len(feature.categories))))
        order[position] = len(schema) + len(blocks) - 1
        blocks.append(codes(graph, feature, given[position].name, dtype))
    widened = graph.add("Concat", *(graph.cast(block, np.float64) for block in blocks), axis=1)
    return graph.columns(widened, order) if len(blocks) > 1 else widened, given


def _link(graph: Graph, objective: Objective, margins: str) -> str:
    if isinstance(objective, objectives.Quantile) and objective.sort:
        rising = graph.add("TopK", margins, np.array([objective.n_outputs], np.int64), largest=0)
        return graph.columns(rising, np.argsort(np.argsort(objective.quantiles)))
    match objective.declared_link():
        case "identity":
            return margins
        case "exp":
            return graph.add("Exp", margins)
        case "softmax":
            return graph.add("Softmax", margins, axis=1)
        case "sigmoid":
            return graph.add("Div", 1.0, graph.add("Add", graph.add("Exp", graph.add("Neg", margins)), 1.0))
        case "softplus":
            return _softplus(graph, margins)
        case "steps":
            is_first = np.arange(objective.n_outputs) == 0
            steps = graph.add(
                "Where", is_first, margins, graph.add("Add", _softplus(graph, margins), MIN_STEP)
            )
            return graph.add("CumSum", steps, np.int64(1))
        case "signed_square":
            return graph.add("Mul", margins, graph.add("Abs", margins))
    raise ParameterError(f"ONNX lacks the link of {objective.name!r}. Export its margins with raw=True.")


def _softplus(graph: Graph, margins: str) -> str:
    tail = graph.add("Exp", graph.add("Neg", graph.add("Abs", margins)))
    return graph.add("Add", graph.add("Max", margins, 0.0), graph.add("Log", graph.add("Add", tail, 1.0)))


def _metadata(model: Model, raw: bool) -> dict[str, str]:
    kind = PredictionKind.MARGIN if raw else model.core.base_prediction().kind
    categories = {f.name: f.categories for f in model.core.schema.features if f.is_categorical}
    lists = {"features": model.feature_names, "categories": categories, "classes": model.classes}
    return {"prediction_kind": kind.value} | {key: json.dumps(value) for key, value in lists.items()}
