"""A model's parts as the content of a file, and back. See docs/model-file.md."""

from __future__ import annotations

import dataclasses
import importlib
from collections.abc import Mapping
from typing import Any

import numpy as np

import boostgate
from boostgate.data.schema import Schema
from boostgate.errors import ModelFileError
from boostgate.learning import Ensemble
from boostgate.linear import weights
from boostgate.model import container
from boostgate.model.forest_checks import check_forest
from boostgate.model.imported_objective import ImportedObjective
from boostgate.model.reading import require, require_at_most
from boostgate.objectives.base import Objective
from boostgate.objectives.compiled import MAX_OUTPUTS
from boostgate.objectives.registry import is_built_in, objective_from_json, objective_to_json
from boostgate.predictions import TaskKind
from boostgate.tree import forest
from boostgate.tree.forest import Forest

_BOOSTER_MODULES = {"GBTree": "boostgate.tree.booster", "GBLinear": "boostgate.linear.booster"}
_ARRAYS = {"trees": forest.ARRAY_TYPES, "linear": weights.ARRAY_TYPES}


def needs_its_code(objective: Objective) -> bool:
    return not (is_built_in(objective) or isinstance(objective, ImportedObjective))


def to_bytes(
    *,
    ensemble: Ensemble,
    objective: Objective,
    base_margin: np.ndarray,
    schema: Schema,
    classes: tuple[Any, ...] | None,
    booster: Any,
    seed: int,
    columns: Mapping[str, Any],
) -> bytes:
    kind = "trees" if isinstance(ensemble, Forest) else "linear"
    is_imported = isinstance(objective, ImportedObjective)
    header = {
        "written_by": f"boostgate {boostgate.__version__}",
        "ensemble": kind,
        "n_rounds": int(ensemble.n_rounds),
        "objective": {"imported": vars(objective)} if is_imported else objective_to_json(objective),
        "schema": schema.to_json(),
        "classes": classes,
        "booster": booster and {"name": type(booster).__name__, "settings": _settings(booster)},
        "seed": seed,
        "columns": columns,
    }
    arrays = {name: getattr(ensemble, name) for name in _ARRAYS[kind]}
    return container.pack(header, {"base_margin": base_margin} | arrays)


def from_bytes(content: bytes, given_objective: Objective | None) -> dict[str, Any]:
    """The arguments of `Model`, checked."""
    header, arrays = container.unpack(content)
    record = header["objective"]
    if "imported" in record:
        objective: Objective = ImportedObjective.from_json(record["imported"])
    else:
        objective = objective_from_json(record, given_objective)
    parts = {
        "ensemble": _ensemble(header, arrays),
        "objective": objective,
        "base_margin": _typed(arrays, "base_margin", np.float64),
        "schema": Schema.from_json(header["schema"]),
        "classes": header["classes"],
    }
    check_parts(**parts)
    require(type(header["seed"]) is int, "the seed is not an integer")
    booster = None if header["booster"] is None else _booster(**header["booster"])
    return parts | {"booster": booster, "seed": header["seed"], "columns": _columns(header["columns"])}


def check_parts(
    *, ensemble: Any, objective: Objective, base_margin: np.ndarray, schema: Schema, classes: Any
) -> None:
    """Refuse parts from a file, ours or another library's, unless they fit each other and the kernels."""
    n_outputs = objective.n_outputs
    require_at_most(n_outputs, MAX_OUTPUTS, "outputs")
    require(
        n_outputs > 0 and base_margin.shape == (n_outputs,), "there is not one base margin for each output"
    )
    require(np.isfinite(base_margin), "a base margin is not finite")
    if classes is not None:
        is_multiclass = objective.task_kind == TaskKind.MULTICLASS_CLASSIFICATION
        are_plain = isinstance(classes, list) and all(isinstance(c, str | int | float) for c in classes)
        n_classes = max(2, n_outputs) if is_multiclass else 2
        require(
            are_plain and len(classes) == len(set(classes)) == n_classes, "the classes don't fit the outputs"
        )
    if isinstance(ensemble, Forest):
        check_forest(ensemble, len(schema), n_outputs)
    else:
        fits = len(ensemble.fills) == len(schema) and len(ensemble.bias) == n_outputs
        require(fits, "the weights don't fit the features and outputs")
        widths = np.where(ensemble.categorical, np.diff(ensemble.column_starts), -1)
        require(widths == schema.n_categories, "the weights don't fit the categories")


def _ensemble(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Ensemble:
    kind, n_rounds = header["ensemble"], header["n_rounds"]
    if kind not in _ARRAYS:
        raise ModelFileError(f"it holds an unknown kind of model, {str(kind)[:40]!r}")
    fields = {name: _typed(arrays, name, dtype) for name, dtype in _ARRAYS[kind].items()}
    require(type(n_rounds) is int and 0 <= n_rounds < 2**31, "the number of rounds is not valid")
    if kind == "trees":
        require(
            fields["round_starts"].shape == (n_rounds + 1,), "the number of rounds is not that of the trees"
        )
        return Forest(**fields)
    return weights.LinearWeights(**fields, n_rounds=n_rounds)


def _typed(arrays: dict[str, np.ndarray], name: str, dtype: type) -> np.ndarray:
    require(arrays[name].dtype == dtype, f"the array {name!r} has the wrong type")
    return arrays[name]


def _settings(booster: Any) -> dict[str, Any]:
    return {field.name: _plain(getattr(booster, field.name)) for field in dataclasses.fields(booster)}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _booster(name: str, settings: dict[str, Any]) -> Any:
    """Settings don't affect predictions. So those added since the file was written take their defaults, and
    those that only a later release knows are left out."""
    booster_class = getattr(importlib.import_module(_BOOSTER_MODULES[name]), name)
    known = {field.name for field in dataclasses.fields(booster_class)}
    return booster_class(**{key: value for key, value in settings.items() if key in known})


def _columns(record: dict[str, Any]) -> dict[str, Any]:
    for name in record.values():
        names = name if isinstance(name, list) else [name]
        require(names != [] and all(isinstance(part, str) for part in names), "a column's name is not text")
    return record
