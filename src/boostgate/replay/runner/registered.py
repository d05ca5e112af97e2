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
from boostgate.replay.outcome import RunInfo, with_run
from boostgate.replay.report import wording
from boostgate.replay.result import Result
from boostgate.replay.runner.dataset import locate
from boostgate.replay.runner.plan import ReplayPlan
from boostgate.replay.runner.request import FilePath, OutputFiles, ReplayRequest
from boostgate.replay.runner.steps import SCORES_FILE, replay_and_judge
from boostgate.replay.runner.tracking import TrackedRun, tracked_run
from boostgate.replay.scores import ROLES
from boostgate.replay.sources.registry import (
    CANDIDATE,
    STAGE_TAG,
    ModelVersion,
    has_tags_and_aliases,
    pin,
    set_tags,
    stage_of,
)
from boostgate.replay.store.database import Database
from boostgate.replay.store.exp import NO_POLICY_VERSION
from boostgate.replay.store.policies import add_policy_version, check_policy_name
from boostgate.replay.store.runs import RunRecord, abandoned_mlflow_runs, recorded_run
from boostgate.support.garbage import collection_paused
from boostgate.support.tracking import import_mlflow, tracking_uri
from boostgate.support.urls import without_password


def run_registered(
    request: ReplayRequest,
    references: Sequence[tuple[str, str | int]],
    db: FilePath | None,
    may_tag: bool,
    policy: str | None,
) -> Result:
    """`references` are the name and the version or alias of the candidate, then of the baseline if any."""
    check_policy_name(policy)
    import_mlflow()
    location = locate(request.dataset)
    request.outputs.spare(part.path for part in location.files.parts)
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
            tracked.end_abandoned(functools.partial(abandoned_mlflow_runs, database))
            facts["versions"]["mlflow"] = mlflow.__version__
            facts |= {f"{role}_alias": m.alias for role, m in zip(ROLES, models, strict=False) if m.alias}
            facts |= {
                f"{role}_registered_at": m.registered_at for role, m in zip(ROLES, models, strict=False)
            }
            facts["tracking_uri"] = without_password(tracking_uri())
            run = RunInfo(**names, dataset=location.given, provenance={"mlflow_run_id": tracked.id} | facts)
            return record.described(run, plan.suite.name)

        record.update(mlflow_run_id=tracked.id)
        result = replay_and_judge(request, models, location, Path(folder), describe)
        return _publish(result, request.outputs, may_tag, policy, models[0], record, tracked, Path(folder))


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
    policy: str | None,
    model: ModelVersion,
    record: RunRecord,
    tracked: TrackedRun,
    scratch: Path,
) -> Result:
    tracked.log_metrics(result)
    tracked.log_file(scratch / SCORES_FILE)
    result = dataclasses.replace(result, scores_path=str(outputs.scores or tracked.scores_uri))
    notes = record.complete_with(result)
    joined = ""
    if policy is not None and result.passed:
        version = add_policy_version(record.database, policy, model.name, model.version).version
        joined = f"; it is version {version} of policy {policy!r}"
    if policy is not None:  # it has one now, or is not to have one
        notes = [note for note in notes if NO_POLICY_VERSION not in note]
    tracked.set_tags(
        {"verdict": str(result.verdict), "reasons": "\n".join(result.reasons), "suite": result.suite}
    )
    action, warnings = _act(result, model, tracked, may_tag)
    result = with_run(result, action=action + joined, warnings=[*warnings, *notes])
    if joined:
        result = with_run(result, warnings=record.update(verdict=str(result.verdict)))
    record.update(result=result.to_dict())

    outputs.write(result)
    OutputFiles(report=scratch / "report.html").write(result)
    (scratch / "result.json").write_text(result.to_json(), encoding="utf-8")
    for name in ("report.html", "result.json"):
        tracked.log_file(scratch / name)
    return result


def _evidence_tags(result: Result) -> dict[str, str]:
    """What the newest verdict rests on."""
    facts = result.run.provenance
    tags = {
        "verdict": str(result.verdict),
        "run_id": facts["run_id"],
        "mlflow_run_id": facts["mlflow_run_id"],
        "baseline": wording.baseline_name(result) or "none",
        "dataset": result.run.dataset,
        "dataset_sha256": facts["dataset_sha256"],
        "criteria": "; ".join(f"{check.metric} {check.rule}" for check in result.checks),
        "config_sha256": facts["config_sha256"],
    }
    return {f"boostgate_{name}": value for name, value in tags.items()}


def _act(result: Result, model: ModelVersion, tracked: TrackedRun, may_tag: bool) -> tuple[str, list[str]]:
    """Tag the model if it has earned it. Returns what was done, and any warnings."""
    stage = stage_of(model)
    if may_tag and has_tags_and_aliases():
        set_tags(model, _evidence_tags(result))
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
    set_tags(model, {STAGE_TAG: CANDIDATE})
    return "Model marked as candidate", []
