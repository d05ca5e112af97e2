"""A run of registry versions: pin, record, replay, store, tag and report.

The order matters: a tag never exists without a stored result behind it.
"""

from __future__ import annotations

import dataclasses
import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mlflow

from boostgate.errors import ParameterError
from boostgate.replay.outcome import RunInfo
from boostgate.replay.result import Result
from boostgate.replay.runner.dataset import locate
from boostgate.replay.runner.plan import ReplayPlan
from boostgate.replay.runner.request import FilePath, OutputFiles, ReplayRequest
from boostgate.replay.runner.steps import SCORES_FILE, replay_and_judge
from boostgate.replay.runner.tracking import TrackedRun, tracked_run
from boostgate.replay.scores import ROLES
from boostgate.replay.sources.fork_server import collection_paused
from boostgate.replay.sources.registry import (
    CANDIDATE,
    STAGE_TAG,
    ModelVersion,
    has_tags_and_aliases,
    mark_candidate,
    pin,
    stage_of,
)
from boostgate.replay.store.database import Database
from boostgate.replay.store.runs import RunRecord, abandoned_mlflow_runs, recorded_run
from boostgate.replay.store.tables import runs
from boostgate.support.tracking import import_mlflow, tracking_uri
from boostgate.support.urls import without_password


def run_registered(
    request: ReplayRequest, references: Sequence[tuple[str, str | int]], db: FilePath | None, may_tag: bool
) -> Result:
    """`references` are the name and the version or alias of the candidate, then of the baseline if any."""
    import_mlflow()
    location = locate(request.dataset)
    request.outputs.spare([*(part.path for part in location.files.parts), request.config.recipes])
    database = Database(db)
    with collection_paused():  # MLflow imports its back end here
        models = _pinned(references)
    names: dict[str, Any] = {"model_name": models[0].name, "model_version": models[0].version}
    if len(models) > 1:
        names |= {"baseline_model_name": models[1].name, "baseline_version": models[1].version}
    tags = {**names, "dataset_version": location.given}
    with (
        recorded_run(database, **names, dataset=location.given) as record,
        tracked_run(models[0].label, {**tags, "boostgate_run_id": record.id}) as tracked,
        tempfile.TemporaryDirectory(prefix="boostgate-", ignore_cleanup_errors=True) as folder,
    ):

        def describe(plan: ReplayPlan, facts: dict[str, Any]) -> RunInfo:
            record.update(suite=plan.suite.name, **{name: facts[name] for name in facts if name in runs.c})
            tracked.end_abandoned(functools.partial(abandoned_mlflow_runs, database))
            facts["versions"]["mlflow"] = mlflow.__version__
            facts |= {f"{role}_alias": m.alias for role, m in zip(ROLES, models, strict=False) if m.alias}
            facts["tracking_uri"] = without_password(tracking_uri())
            ids = {"run_id": record.id, "mlflow_run_id": tracked.id}
            return RunInfo(**names, dataset=location.given, provenance=ids | facts)

        record.update(mlflow_run_id=tracked.id)
        result = replay_and_judge(request, models, location, Path(folder), describe)
        return _publish(result, request.outputs, may_tag, models[0], record, tracked, Path(folder))


def _pinned(references: Sequence[tuple[str, str | int]]) -> list[ModelVersion]:
    models = [pin(*reference) for reference in references]
    if len({model.label for model in models}) < len(models):
        raise ParameterError(
            f"The candidate and the baseline are both {models[0].label}. Choose another baseline."
        )
    return models


def _publish(
    result: Result,
    outputs: OutputFiles,
    may_tag: bool,
    model: ModelVersion,
    record: RunRecord,
    tracked: TrackedRun,
    scratch: Path,
) -> Result:
    tracked.log_metrics(result)
    tracked.log_file(scratch / SCORES_FILE)
    result = dataclasses.replace(result, scores_path=str(outputs.scores or tracked.scores_uri))
    notes = _store(result, record)
    tracked.set_tags(
        {"verdict": str(result.verdict), "reasons": "\n".join(result.reasons), "suite": result.suite}
    )
    action, warnings = _act(result, model, tracked, may_tag)
    result = result._with_run(action=action, warnings=[*warnings, *notes])
    record.update(result=result.to_dict())

    outputs.write(result)
    OutputFiles(report=scratch / "report.html").write(result)
    (scratch / "result.json").write_text(result.to_json(), encoding="utf-8")
    for name in ("report.html", "result.json"):
        tracked.log_file(scratch / name)
    return result


def _store(result: Result, record: RunRecord) -> list[str]:
    document = result.to_dict()
    return record.complete(
        verdict=str(result.verdict),
        n_rows=result.n_rows,
        metrics=document["metrics"],
        baseline_metrics=document["baseline_metrics"],
        result=document,
    )


def _act(result: Result, model: ModelVersion, tracked: TrackedRun, may_tag: bool) -> tuple[str, list[str]]:
    """Tag the model if it has earned it. Returns what was done, and any warnings."""
    stage = stage_of(model)
    if not result.passed:
        stale = f"{model.label} still has the tag stage=candidate from an earlier pass."
        return "Model not marked as candidate", [stale] if stage == CANDIDATE else []
    if not may_tag:
        return "None, as tagging is off", []
    tracked.set_tags({STAGE_TAG: CANDIDATE})
    if not has_tags_and_aliases():
        return "Only the run is tagged, as open-source Unity Catalog has no tags", []
    if stage not in (None, CANDIDATE):
        return f"None, as the model is already at stage {stage!r}", []
    mark_candidate(model)
    return "Model marked as candidate", []
