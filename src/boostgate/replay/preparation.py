"""From a request to a plan. Every check that needs no model's code comes here, before any model loads."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
from mlflow.models import Model

from boostgate.data.names import folded
from boostgate.errors import ParameterError
from boostgate.replay.dataset import Location, open_data
from boostgate.replay.plan import Contender, Plan
from boostgate.replay.registry import ModelVersion, applicable_params, fetch, pin, read_manifest
from boostgate.replay.request import Request
from boostgate.replay.rubric import BASELINE, CANDIDATE
from boostgate.replay.suites import ModelInfo, Source, prepare_suite

_ROLES = (CANDIDATE, BASELINE)
_KINDS = {"string": "text", "double": "number", "float": "number", "datetime": "time"}


def pin_models(request: Request) -> list[ModelVersion]:
    """The candidate, then the baseline if there is one."""
    models = [pin(*reference) for reference in (request.candidate, request.baseline) if reference]
    if len({(model.name, model.version) for model in models}) < len(models):
        raise ParameterError(
            f"The candidate and the baseline are both {models[0].label}. Choose another baseline."
        )
    return models


def make_plan(request: Request, models: Sequence[ModelVersion], location: Location, scratch: Path) -> Plan:
    if request.scheduler is not None and not location.is_parquet:
        raise ParameterError(
            f"--scheduler spreads the row groups of Parquet files, and {location.given} is not one."
        )
    paths = [fetch(model, scratch / role) for role, model in zip(_ROLES, models, strict=False)]
    manifests = list(map(read_manifest, models, paths))
    params = [applicable_params(*pair, request.config.params) for pair in zip(models, manifests, strict=True)]
    data = open_data(location, scratch, _column_kinds(manifests), request.reading)
    infos = [_model_info(*pair, data.schema) for pair in zip(models, manifests, strict=True)]
    contenders = list(map(Contender, _ROLES, models, paths, infos, params))
    suite = prepare_suite(
        request.suite,
        request.config,
        Source(schema=data.schema, scan=data.scan, name=location.given),
        candidate=contenders[0].info,
        baseline=contenders[1].info if len(contenders) > 1 else None,
        recipes=catalogue_of(request, location, data.schema),
    )
    return Plan(data, suite, request.config, tuple(contenders))


def catalogue_of(request: Request, location: Location, schema: pa.Schema) -> Path | None:
    if given := request.recipes or request.config.recipes:
        return Path(given)
    holds_plans = "input" in schema.names and pa.types.is_struct(schema.field("input").type)
    return location.recipes if holds_plans else None


def _model_info(model: ModelVersion, manifest: Model, schema: pa.Schema) -> ModelInfo:
    inputs, columns = manifest.get_input_schema(), None
    if inputs is not None and inputs.has_input_names():
        fields = [field.name for column in schema if pa.types.is_struct(column.type) for field in column.type]
        present = set(map(folded, [*schema.names, *fields]))
        columns = tuple(
            str(spec.name) for spec in inputs if spec.required or folded(str(spec.name)) in present
        )
    return ModelInfo(label=model.label, columns=columns, metadata=manifest.metadata or {})


def _column_kinds(manifests: Sequence[Model]) -> dict[str, str]:
    """How to read a text file's columns, so that a code 1.50 stays text. If the models differ, text wins."""
    kinds: dict[str, str] = {}
    for manifest in manifests:
        stated = (manifest.metadata or {}).get("feature_kinds")
        for spec in manifest.get_input_schema() or ():
            kind = _KINDS.get(getattr(spec.type, "name", ""))
            kind = kind or (stated.get(spec.name) if isinstance(stated, dict) else None)
            if (
                spec.name is not None
                and kind
                and kind in _KINDS.values()
                and kinds.get(str(spec.name)) != "text"
            ):
                kinds[str(spec.name)] = kind
    return kinds
