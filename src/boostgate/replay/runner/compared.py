"""A run of any two models, with no registry. MLflow and the store are imported only if they are needed."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import boostgate
from boostgate.data.names import folded
from boostgate.errors import ParameterError
from boostgate.replay.config import Config
from boostgate.replay.outcome import RunInfo
from boostgate.replay.result import Result
from boostgate.replay.runner.dataset import locate, locate_frame
from boostgate.replay.runner.plan import ReplayPlan
from boostgate.replay.runner.request import FilePath, ReplayRequest
from boostgate.replay.runner.steps import replay_and_judge
from boostgate.replay.scores import ROLES
from boostgate.replay.sources.base import ModelSource
from boostgate.replay.sources.fork_server import FORK_SERVER
from boostgate.replay.sources.local import LibraryModel, LoggedColumns, PythonObject
from boostgate.support.tracking import import_mlflow

_LACKS_CATEGORIES = "XGBoost model doesn't record the categories"
_KINDS = "a model file, an MLflow folder or URI, or column:NAME for predictions in the dataset"


def run_compared(request: ReplayRequest, models: Sequence[Any], db: FilePath | None) -> Result:
    """`models` are the candidate, then the baseline if any."""
    with contextlib.ExitStack() as stack:
        folder = tempfile.TemporaryDirectory(prefix="boostgate-", ignore_cleanup_errors=True)
        scratch = Path(stack.enter_context(folder))
        is_path = isinstance(request.dataset, str | os.PathLike)
        location = locate(request.dataset) if is_path else locate_frame(request.dataset, scratch)
        request.outputs.spare([*(part.path for part in location.files.parts), *models])
        sources = _sources(models, request)
        names: dict[str, Any] = {"model_name": sources[0].label, "model_version": ""}
        if len(sources) > 1:
            names |= {"baseline_model_name": sources[1].label, "baseline_version": ""}
        record = None
        if db is not None:
            from boostgate.replay.store.database import Database
            from boostgate.replay.store.runs import recorded_run

            record = stack.enter_context(recorded_run(Database(db), **names, dataset=location.given))

        def describe(plan: ReplayPlan, facts: dict[str, Any]) -> RunInfo:
            for role, source in zip(ROLES, sources, strict=False):
                if isinstance(source, LibraryModel) and source.path:
                    facts[f"{role}_sha256"] = hashlib.sha256(Path(source.path).read_bytes()).hexdigest()
            run = RunInfo(**names, dataset=location.given, provenance=facts)
            return run if record is None else record.described(run, plan.suite.name)

        result = replay_and_judge(request, sources, location, scratch, describe)
        result = dataclasses.replace(result, scores_path=str(request.outputs.scores or ""))
        if record is not None:
            record.complete_with(result)
        request.outputs.write(result)
        return result


def _sources(models: Sequence[Any], request: ReplayRequest) -> list[ModelSource]:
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
    frame, listed = request.dataset, request.config.of_model(role, "categorical")
    if isinstance(frame, pd.DataFrame) and isinstance(listed, dict):  # those lists win over the frame's own
        frame = frame.loc[:, [folded(str(name)) not in map(folded, listed) for name in frame.columns]]
    name = getattr(model, "__name__", type(model).__name__).strip("<>")
    return PythonObject(model, name, frame if isinstance(frame, pd.DataFrame) else None)


def _named_source(name: str, role: str, request: ReplayRequest) -> ModelSource:
    path = os.path.abspath(os.path.expanduser(name))
    if name.startswith("column:"):
        return LoggedColumns(name.removeprefix("column:"))
    if os.path.isfile(path):
        return LibraryModel(_model_file(path, role, request.config), name, path)
    is_uri = re.match(r"[a-z][\w+.-]+:/", name)
    if not is_uri and not os.path.isfile(os.path.join(path, "MLmodel")):
        problem = "has no MLmodel file" if os.path.isdir(path) else "does not exist"
        raise ParameterError(f"The {role} {name!r} {problem}. Give {_KINDS}.")
    if request.scheduler is None and not request.own_environments:
        FORK_SERVER.start()
    import_mlflow()
    from boostgate.replay.sources.registry import PyfuncUri, pin

    if registered := re.fullmatch(r"models:/([^/@]+)[/@]([^/]+)/?", name):
        return pin(*registered.groups())
    return PyfuncUri(path="" if is_uri else path, uri=name)


def _model_file(path: str, role: str, config: Config) -> Any:
    """An XGBoost model that knows only codes would take a column's values for them."""
    from boostgate.importers import open_model

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = open_model(path)
        listed = config.of_model(role, "categorical")
        if isinstance(listed, dict) and any(_LACKS_CATEGORIES in str(each.message) for each in caught):
            caught.clear()
            known = {name: values for name, values in listed.items() if name in model.feature_names}
            model = boostgate.from_xgboost(path, categories=known)
    for each in caught:
        if _LACKS_CATEGORIES in (message := str(each.message)):
            raise ParameterError(
                f"The {role}: {message.partition(', so it needs')[0]}. "
                "List them in the order of their codes in the configuration, "
                'as in categorical = { colour = ["red", "green"] }.'
            )
        warnings.warn(each.message, stacklevel=2)
    return model
