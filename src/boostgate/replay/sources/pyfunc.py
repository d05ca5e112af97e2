"""A folder with an MLflow model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
from mlflow.exceptions import MlflowException
from mlflow.models import Model
from mlflow.types.schema import ParamSpec

from boostgate.data.names import folded
from boostgate.data.schema import Conventions
from boostgate.errors import ParameterError, suggest
from boostgate.replay.errors import one_line
from boostgate.replay.sources.base import ModelInfo, ModelSource
from boostgate.replay.sources.environments import environment_for
from boostgate.replay.sources.process import ModelProcess
from boostgate.sketch import SKETCH_FILE

GREEDY_PARAMS = {"temperature": 0.0, "top_p": 1.0}
_NOT_THE_MODEL = ("wheels", "metadata", SKETCH_FILE)
_KINDS = {"string": "text", "double": "number", "float": "number", "datetime": "time"}


@dataclass(frozen=True)
class PyfuncFolder(ModelSource):
    path: str = ""
    has_own_environment: bool = False

    @property
    def label(self) -> str:
        return self.path

    @property
    def _manifest(self) -> Model:
        """The MLmodel file. Reading it runs none of the model's code."""
        try:
            manifest = Model.load(self.path)
        except Exception as error:
            raise ParameterError(f"{self.label} has no readable MLmodel file: {one_line(error)}") from None
        if "python_function" not in manifest.flavors:
            raise ParameterError(f"{self.label} has no python_function flavour, so it can't be replayed.")
        return manifest

    def in_own_environment(self) -> Self:
        return replace(self, has_own_environment=True)

    def n_bytes(self) -> int:
        """Without what only installs or describes it."""
        root = Path(self.path)
        files = (path for path in root.rglob("*") if path.relative_to(root).parts[0] not in _NOT_THE_MODEL)
        return sum(path.stat().st_size for path in files if path.is_file())

    def training_sketch(self) -> Path | None:
        path = Path(self.path, SKETCH_FILE)
        return path if path.is_file() else None

    def column_kinds(self) -> dict[str, str]:
        manifest, kinds = self._manifest, {}
        stated = (manifest.metadata or {}).get("feature_kinds")
        for spec in manifest.get_input_schema() or ():
            kind = _KINDS.get(getattr(spec.type, "name", ""))
            kind = kind or (stated.get(spec.name) if isinstance(stated, dict) else None)
            if spec.name is not None and kind and kind in _KINDS.values():
                kinds[str(spec.name)] = kind
        return kinds

    def conventions(self) -> Conventions:
        return Conventions.from_json((self._manifest.metadata or {}).get("text_conventions", {}))

    def info(self, schema: pa.Schema) -> ModelInfo:
        manifest = self._manifest
        inputs, columns = manifest.get_input_schema(), None
        if inputs is not None and inputs.has_input_names():
            fields = [
                field.name for column in schema if pa.types.is_struct(column.type) for field in column.type
            ]
            present = set(map(folded, [*schema.names, *fields]))
            columns = tuple(str(s.name) for s in inputs if s.required or folded(str(s.name)) in present)
        return ModelInfo(self.label, columns, manifest.metadata or {})

    def applicable_params(self, asked: Mapping[str, Any]) -> dict[str, Any]:
        """The user's parameters, and ours for greedy decoding where declared. MLflow drops any others."""
        declared = {spec.name: spec for spec in self._manifest.get_params_schema() or ()}
        params = {
            name: int(value) if declared[name].dtype.name in ("long", "integer") else value
            for name, value in GREEDY_PARAMS.items()
            if name in declared
        } | dict(asked)
        for name, value in params.items():
            if name not in declared:
                hint = suggest(name, declared) if declared else "Log it with `params` in its signature."
                raise ParameterError(
                    f"{self.label} declares no parameter {name!r}, and would ignore it. {hint}"
                )
            try:
                ParamSpec.validate_param_spec(value, declared[name])
            except MlflowException as error:
                raise ParameterError(f"Parameter {name!r} of {self.label}: {one_line(error)}") from None
        return params

    def start(self, params: Mapping[str, Any], timeout: float) -> ModelProcess:
        python = None
        if self.has_own_environment:
            version = self._manifest.flavors["python_function"].get("python_version")
            python = environment_for(Path(self.path), version, self.label)
        return ModelProcess(self.path, params, timeout, python)
