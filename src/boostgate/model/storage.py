"""The model file: a JSON header and flat arrays under a checksum. See docs/model-file.md."""

from __future__ import annotations

import dataclasses
import hashlib
import importlib
import json
import math
import struct
from collections.abc import Mapping
from typing import Any, Protocol, Self

import numpy as np

import boostgate
from boostgate.data.derived.base import Derivation, Derived
from boostgate.data.derived.stored import from_records, to_records
from boostgate.data.schema import Schema
from boostgate.data.training_record import TrainingRecord
from boostgate.errors import ModelFileError
from boostgate.evaluation.results import History
from boostgate.learning import Ensemble
from boostgate.linear.weights import LinearWeights
from boostgate.model.core import ModelCore
from boostgate.model.imported_objective import ImportedObjective
from boostgate.model.intervals import Calibration
from boostgate.model.survival import BaselineHazard
from boostgate.objectives.base import Objective
from boostgate.objectives.compiled import MAX_OUTPUTS
from boostgate.objectives.registry import is_built_in, objective_from_json, objective_to_json
from boostgate.predictions import TaskKind
from boostgate.support.model_files import MAX_FILE_BYTES, require, require_at_most
from boostgate.tree.arrays import MISSING_LEFT
from boostgate.tree.forest import Forest

MAGIC = b"\x89BGM\r\n\x1a\n"  # like PNG's, it shows a transfer in text mode
VERSION = 3  # the newest; a file has the oldest that holds all of its model

_PREAMBLE = struct.Struct("<8sIIQ")  # magic, version, bytes of the header, bytes of the file
_CHECKSUM_BYTES = 32  # of SHA-256
_ALIGNMENT = 8  # so that arrays can be used where they lie in the file's bytes
_TYPES = {
    name: np.dtype(name).newbyteorder("<")
    for name in ("bool", "uint8", "int32", "uint32", "int64", "float32", "float64")
}
_BOOSTER_MODULES = {"GBTree": "boostgate.tree.booster", "GBLinear": "boostgate.linear.booster"}
_ENSEMBLES: dict[str, type[Forest | LinearWeights]] = {Forest.kind: Forest, LinearWeights.kind: LinearWeights}


class OptionalPart(Protocol):
    """Something that a model may carry beside what it needs to compute margins. It needs version 3."""

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """A record of plain JSON, and arrays of at most two dimensions and of the `_TYPES`."""

    @classmethod
    def from_stored(cls, record: Any, arrays: Mapping[str, np.ndarray]) -> Self:
        """The reverse. Anyone may have written the file, so it raises ModelFileError for what is unsound."""


# Each key is a field of `ModelCore` that may be None, a key of the header, and the prefix of its arrays.
_OPTIONAL_PARTS: dict[str, type[OptionalPart]] = {
    "history": History,
    "baseline_hazard": BaselineHazard,
    "calibration": Calibration,
    "training_record": TrainingRecord,
}


def needs_its_code(objective: Objective) -> bool:
    return not (is_built_in(objective) or isinstance(objective, ImportedObjective))


def to_bytes(core: ModelCore) -> bytes:
    ensemble, objective, schema, booster = core.ensemble, core.objective, core.schema, core.booster
    is_imported = isinstance(objective, ImportedObjective)
    header = {
        "written_by": f"boostgate {boostgate.__version__}",
        "ensemble": ensemble.kind,
        "n_rounds": int(ensemble.n_rounds),
        "objective": {"imported": vars(objective)} if is_imported else objective_to_json(objective),
        "schema": schema.to_json(),
        "classes": core.classes,
        "booster": booster and {"name": type(booster).__name__, "settings": _settings(booster)},
        "seed": core.seed,
        "columns": core.columns,
    }
    if core.has_offset:
        header["has_offset"] = True
    arrays = {"base_margin": core.base_margin} | ensemble.arrays()
    for key, features in (("derived", core.derived), ("terms", core.terms)):
        if features:
            header[key], tables = to_records(features, key)
            arrays |= tables
    for name, part in _optional_parts(core).items():
        header[name], own = part.stored()
        arrays |= {f"{name}.{key}": array for key, array in own.items()}
    return pack(header, arrays, _oldest_version(core))


def _optional_parts(core: ModelCore) -> dict[str, OptionalPart]:
    return {name: getattr(core, name) for name in _OPTIONAL_PARTS if getattr(core, name) is not None}


def _oldest_version(core: ModelCore) -> int:
    """The oldest version whose readers would neither misread nor ignore anything of this model."""
    return max(
        core.schema.format_version,
        2 if "exposure" in core.columns else 1,
        3 if {"entity", "time"} & core.columns.keys() else 1,
        3 if _optional_parts(core) else 1,
        # Further training by an older release would not keep to these.
        3 if any(getattr(core.booster, name, None) for name in ("unlisted", "max_delta_step")) else 1,
        3 if core.terms or (isinstance(core.ensemble, Forest) and core.ensemble.values.ndim == 2) else 1,
        *(part.file_version for part in core.derived),
    )


def from_bytes(content: bytes, given_objective: Objective | None) -> ModelCore:
    """The model in a file, checked."""
    header, arrays = unpack(content)
    record = header["objective"]
    if "imported" in record:
        objective: Objective = ImportedObjective.from_json(record["imported"])
    else:
        objective = objective_from_json(record, given_objective)
    schema = Schema.from_json(header["schema"])
    parts: dict[str, Any] = {
        "ensemble": _ensemble(header, arrays),
        "objective": objective,
        "base_margin": _typed(arrays, "base_margin", np.float64),
        "schema": schema,
        "classes": header["classes"],
    }
    parts |= {
        key: from_records(header[key], key, arrays, schema) for key in ("derived", "terms") if key in header
    }
    check_parts(**parts)
    require(type(header["seed"]) is int, "the seed is not an integer")
    booster = None if header["booster"] is None else _booster(**header["booster"])
    parts |= {"booster": booster, "seed": header["seed"], "columns": _columns(header["columns"])}
    for name, kind in _OPTIONAL_PARTS.items():
        if name in header:
            own = {key.partition(".")[2]: a for key, a in arrays.items() if key.startswith(f"{name}.")}
            parts[name] = kind.from_stored(header[name], own)
    if "calibration" in parts:
        parts["calibration"].check(schema, objective)
    if "training_record" in parts:
        parts["training_record"].profile.check(schema)
    return ModelCore(**parts, has_offset=header.get("has_offset") is True)


def check_parts(
    *,
    ensemble: Ensemble,
    objective: Objective,
    base_margin: np.ndarray,
    schema: Schema,
    classes: Any,
    derived: tuple[Derived, ...] = (),
    terms: tuple[Derived, ...] = (),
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
    ensemble.check(Derivation(schema, derived).extended_schema.n_categories, n_outputs)
    for term in terms:
        require(len(term.columns) == 1 and len(term.titles) == n_outputs, "a term does not fit the outputs")
    if derived:
        if not isinstance(ensemble, Forest):
            raise ModelFileError("it has derived features, but no trees")
        flags = ensemble.flags[ensemble.features >= len(schema)]
        require(flags <= MISSING_LEFT, "a split on a derived feature is not numeric")


def _ensemble(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Ensemble:
    kind, n_rounds = header["ensemble"], header["n_rounds"]
    if kind not in _ENSEMBLES:
        raise ModelFileError(f"it holds an unknown kind of model, {str(kind)[:40]!r}")
    fields = {name: _typed(arrays, name, dtype) for name, dtype in _ENSEMBLES[kind].array_types.items()}
    require(type(n_rounds) is int and 0 <= n_rounds < 2**31, "the number of rounds is not valid")
    return _ENSEMBLES[kind].from_arrays(fields, n_rounds)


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


def pack(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray], version: int = 1) -> bytes:
    table = [{"name": name, "type": a.dtype.name, "shape": a.shape} for name, a in arrays.items()]
    text = json.dumps({**header, "arrays": table}, separators=(",", ":")).encode()
    parts = [_padded(text, b" ")]
    parts += [_padded(a.astype(_TYPES[a.dtype.name], copy=False).tobytes(), b"\0") for a in arrays.values()]
    size = _PREAMBLE.size + sum(map(len, parts)) + _CHECKSUM_BYTES
    if size > MAX_FILE_BYTES:
        raise ModelFileError(f"The model would take {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}.")
    body = b"".join([_PREAMBLE.pack(MAGIC, version, len(parts[0]), size), *parts])
    return body + hashlib.sha256(body).digest()


def unpack(content: bytes) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header, and read-only arrays that share the memory of `content`."""
    header_end = _PREAMBLE.size + _check_envelope(content)
    body = memoryview(content)[:-_CHECKSUM_BYTES]
    if header_end > len(body):
        raise ModelFileError("its header is longer than the file")
    header = json.loads(bytes(body[_PREAMBLE.size : header_end]))
    arrays = {}
    start = header_end
    for entry in header["arrays"]:
        name, dtype, shape = entry["name"], _TYPES[entry["type"]], entry["shape"]
        if len(shape) > 2 or not all(type(length) is int and length >= 0 for length in shape):
            raise ModelFileError(f"the array {name!r} has the shape {shape}")
        size = math.prod(shape) * dtype.itemsize
        if start + size > len(body):
            raise ModelFileError(f"the array {name!r} runs past the end of the file")
        stored = np.frombuffer(body[start : start + size], dtype).reshape(shape)
        if dtype.kind == "b" and stored.view(np.uint8).max(initial=0) > 1:
            raise ModelFileError(f"the array {name!r} holds other values than true and false")
        arrays[name] = stored.astype(dtype.newbyteorder("="), copy=False)
        start += size + -size % _ALIGNMENT
    if start != len(body):
        raise ModelFileError("it holds more than its header lists")
    return header, arrays


def _check_envelope(content: bytes) -> int:
    """The header's length, once the file is known to be ours, whole and unaltered."""
    if not content:
        raise ModelFileError("it is empty")
    if not MAGIC.startswith(content[: len(MAGIC)]):
        raise ModelFileError(
            "it is not a boostgate model file. For XGBoost's or LightGBM's, use from_xgboost or from_lightgbm"
        )
    if len(content) < _PREAMBLE.size + _CHECKSUM_BYTES:
        raise ModelFileError(f"it is truncated after {len(content)} bytes. Copy or save it again")
    _, version, header_bytes, size = _PREAMBLE.unpack_from(content)
    if version > VERSION:
        raise ModelFileError(
            f"its format version {version} is newer than version {VERSION}, which this release reads. "
            "Upgrade boostgate"
        )
    if len(content) < size:
        raise ModelFileError(f"it is truncated to {len(content)} of {size} bytes. Copy or save it again")
    checksum = hashlib.sha256(memoryview(content)[:-_CHECKSUM_BYTES]).digest()
    if len(content) > size or version < 1 or checksum != content[-_CHECKSUM_BYTES:]:
        raise ModelFileError(
            "it was altered or damaged, as its checksum does not match. Copy or save it again"
        )
    return header_bytes


def _padded(part: bytes, filler: bytes) -> bytes:
    return part + filler * (-len(part) % _ALIGNMENT)
