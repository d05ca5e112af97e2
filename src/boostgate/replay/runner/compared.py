"""A run of any two models, with no registry. MLflow and the store are imported only if they are needed."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import boostgate
from boostgate.data.messages import listed, shown
from boostgate.errors import ParameterError
from boostgate.replay.outcome import RunInfo
from boostgate.replay.result import Result
from boostgate.replay.runner.combined import joined_names
from boostgate.replay.runner.request import ReplayRequest
from boostgate.replay.runner.steps import locate_holdouts, replay_and_judge
from boostgate.replay.scores import ROLES
from boostgate.replay.sources.base import ModelSource
from boostgate.replay.sources.fork_server import FORK_SERVER
from boostgate.replay.sources.local import LibraryModel, LoggedColumns, PythonObject
from boostgate.support.tracking import import_mlflow

_KINDS = "a model file, an MLflow folder or URI, or column:NAME for predictions in the dataset"


def run_compared(
    request: ReplayRequest, models: Sequence[Any], judge: Callable[..., Result] = replay_and_judge
) -> Result:
    """`models` are the candidate, then the baseline if any. `judge` takes what its default does."""
    with contextlib.ExitStack() as stack:
        folder = tempfile.TemporaryDirectory(prefix="boostgate-", ignore_cleanup_errors=True)
        scratch = Path(stack.enter_context(folder))
        locations = locate_holdouts(request, scratch)
        request.outputs.spare(models)
        sources = sources_of(models, request)
        names: dict[str, Any] = {"model_name": sources[0].label, "model_version": ""}
        if len(sources) > 1:
            names |= {"baseline_model_name": sources[1].label, "baseline_version": ""}
        names["dataset"] = joined_names(location.given for location in locations)
        record = None
        if request.db is not None:
            from boostgate.replay.store.database import Database
            from boostgate.replay.store.runs import recorded_run

            record = stack.enter_context(recorded_run(Database(request.db), **names))
        hashes = {
            f"{role}_sha256": source.identity
            for role, source in zip(ROLES, sources, strict=False)
            if isinstance(source, LibraryModel) and source.path
        }
        run = RunInfo(**names, provenance=hashes)
        result = judge(request, sources, locations, scratch, run, record)
        result = dataclasses.replace(result, scores_path=str(request.outputs.scores or ""))
        if record is not None:
            record.complete_with(result)
        request.outputs.write(result)
        return result


def sources_of(models: Sequence[Any], request: ReplayRequest) -> list[ModelSource]:
    sources = [_source(model, role, request) for model, role in zip(models, ROLES, strict=False)]
    if len(sources) == 1 or sources[0].label != sources[1].label:
        return sources
    if isinstance(models[0], str | os.PathLike):
        raise ParameterError(
            f"The candidate and the baseline are both {sources[0].label}. Choose another baseline."
        )
    return [
        dataclasses.replace(each, name=f"{each.name} ({role})")
        for each, role in zip(sources, ROLES, strict=True)
        if isinstance(each, LibraryModel | PythonObject)
    ]


def _source(model: Any, role: str, request: ReplayRequest) -> ModelSource:
    if isinstance(model, str | os.PathLike):
        return _named_source(os.fspath(model), role, request)
    library = sys.modules.get("boostgate.model.model")
    if library is not None and isinstance(model, library.Model):
        return LibraryModel(model, "boostgate model")
    if isinstance(model, type) or not (hasattr(model, "predict") or callable(model)):
        raise ParameterError(
            f"The {role} is a {type(model).__name__}. Give a Model, a fitted estimator, a function of a "
            f"frame, {_KINDS}."
        )
    return PythonObject(model, getattr(model, "__name__", type(model).__name__).strip("<>"))


def _named_source(name: str, role: str, request: ReplayRequest) -> ModelSource:
    path = os.path.abspath(os.path.expanduser(name))
    if name.startswith("column:"):
        return LoggedColumns(name.removeprefix("column:"))
    if os.path.isfile(path):
        return LibraryModel(
            _model_file(path, role, request.holdouts[0].config.of_model(role, "categorical")), name, path
        )
    is_uri = re.match(r"[a-z][\w+.-]+:/", name)
    if not is_uri and not os.path.isfile(os.path.join(path, "MLmodel")):
        problem = "has no MLmodel file" if os.path.isdir(path) else "does not exist"
        raise ParameterError(f"The {role} {name!r} {problem}. Give {_KINDS}.")
    if request.scheduler is None and not request.own_environments:
        FORK_SERVER.start()
    import_mlflow()
    from boostgate.replay.sources.registry import PyfuncUri, pin_uri

    return pin_uri(name) or PyfuncUri(path="" if is_uri else path, uri=name)


def _model_file(path: str, role: str, categorical: Any) -> Any:
    """An XGBoost model that knows only codes would take a column's values for them."""
    from boostgate.importers import UnknownCategories, open_model

    with warnings.catch_warnings(action="ignore", category=UnknownCategories):
        model = open_model(path)
    rules = model.core.schema.peer_rules
    coded = [model.feature_names[at] for at in rules.coded] if rules else []
    if not coded:
        return model
    lists = categorical if isinstance(categorical, dict) else {}
    unlisted = [shown(name) for name in coded if name not in lists]
    if unlisted:
        raise ParameterError(
            f"The {role}, an XGBoost model, doesn't record the categories of {listed(unlisted)}. "
            "List them in the order of their codes in the configuration, "
            'as in categorical = { colour = ["red", "green"] }.'
        )
    known = {name: values for name, values in lists.items() if name in model.feature_names}
    return boostgate.from_xgboost(path, categories=known)
