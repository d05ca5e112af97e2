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
from boostgate.replay.result import Result
from boostgate.replay.runner.combined import joined_names
from boostgate.replay.runner.request import OutputFiles, ReplayRequest
from boostgate.replay.runner.steps import SCORES_FILE, locate_holdouts, replay_and_judge
from boostgate.replay.runner.tags import NOT_MARKED, tag_version
from boostgate.replay.runner.tracking import TrackedRun, tracked_run
from boostgate.replay.scores import ROLES
from boostgate.replay.sources.registry import ModelVersion, RegistryAlias, has_tags_and_aliases, pin
from boostgate.replay.store.database import Database
from boostgate.replay.store.policies import add_policy_version, check_policy_name, missing_policy_note
from boostgate.replay.store.runs import RunRecord, abandoned_mlflow_runs, recorded_run
from boostgate.replay.store.standing import Objection, Version, clear_failure, objection_to
from boostgate.support.garbage import collection_paused
from boostgate.support.tracking import import_mlflow, tracking_uri
from boostgate.support.urls import without_password


def run_registered(
    request: ReplayRequest, references: Sequence[tuple[str, str | int]], may_tag: bool, policy: str | None
) -> Result:
    """`references` are the name and the version or alias of the candidate, then of the baseline if any."""
    check_policy_name(policy)
    import_mlflow()
    with tempfile.TemporaryDirectory(prefix="boostgate-", ignore_cleanup_errors=True) as folder:
        scratch = Path(folder)
        locations = locate_holdouts(request, scratch)
        dataset = joined_names(location.given for location in locations)
        database = Database(request.db)
        with collection_paused():  # MLflow imports its back end here
            models = _pinned(references)
        names: dict[str, Any] = {"model_name": models[0].name, "model_version": models[0].version}
        if len(models) > 1:
            names |= {"baseline_model_name": models[1].name, "baseline_version": models[1].version}
        tags = {**names, "dataset_version": dataset}
        with (
            recorded_run(database, **names, dataset=dataset) as record,
            tracked_run(models[0].label, {**tags, "boostgate_run_id": record.id}) as tracked,
        ):
            record.update(mlflow_run_id=tracked.id)
            tracked.end_abandoned(functools.partial(abandoned_mlflow_runs, database))
            run = RunInfo(**names, dataset=dataset, provenance=_provenance(models, tracked))
            result = replay_and_judge(request, models, locations, scratch, run, record)
            tracked.log_metrics(result)
            tracked.log_file(scratch / SCORES_FILE)
            result = dataclasses.replace(
                result, scores_path=str(request.outputs.scores or tracked.scores_uri)
            )
            result = _store_and_act(result, models, record, tracked, may_tag, policy)
            _write_reports(result, request.outputs, tracked, scratch)
            return result


def _pinned(references: Sequence[tuple[str, str | int]]) -> list[ModelVersion]:
    models = [pin(*reference) for reference in references]
    if len({model.label for model in models}) < len(models):
        raise ParameterError(
            f"The candidate and the baseline are both {models[0].label}. Choose another baseline."
        )
    return models


def _provenance(models: Sequence[ModelVersion], tracked: TrackedRun) -> dict[str, Any]:
    by_role = dict(zip(ROLES, models, strict=False))
    return {
        "mlflow_run_id": tracked.id,
        "tracking_uri": without_password(tracking_uri()),
        **{f"{role}_alias": model.alias for role, model in by_role.items() if model.alias},
        **{f"{role}_registered_at": model.registered_at for role, model in by_role.items()},
        "versions": {"mlflow": mlflow.__version__},
    }


def _store_and_act(
    result: Result,
    models: Sequence[ModelVersion],
    record: RunRecord,
    tracked: TrackedRun,
    may_tag: bool,
    policy: str | None,
) -> Result:
    model, database = models[0], record.database
    record.complete_with(result)
    objection = _objection(database, models)
    has_earned = result.passed and objection is None
    joined = ""
    if policy is not None and has_earned:
        version = add_policy_version(database, policy, model.name, model.version).version
        joined = f"; it is version {version} of policy {policy!r}"
    tracked.set_tags(
        {"verdict": str(result.verdict), "reasons": "\n".join(result.reasons), "suite": result.suite}
    )
    if may_tag:
        action, warnings = tag_version(model, result, objection, tracked)
    else:
        action, warnings = "None, as tagging is off" if has_earned else NOT_MARKED, []
    if result.passed and objection is not None:
        action += ", and `promote` will refuse it"
        warnings.append(f"This PASS doesn't release it: {objection.text}")
    notes = record.mirror()
    if policy is None:
        notes += filter(None, [missing_policy_note(database, model.name, model.version)])
    if notes:  # a command shows them less prominently than warnings about the evidence
        result = dataclasses.replace(result, run=result.run.extended({"bookkeeping": notes}))
    result = with_run(result, action=action + joined, warnings=[*warnings, *notes])
    record.update(result=result.to_dict())
    return result


def _objection(database: Database, models: Sequence[ModelVersion]) -> Objection | None:
    """What stands against the candidate with this run's baseline, or with the model's champion."""
    candidate, *others = (Version(model.name, model.version, model.registered_at) for model in models)
    champion = None
    if has_tags_and_aliases():
        alias = RegistryAlias(candidate.name, "champion")
        holder = alias.holder()
        champion = None if holder is None else Version(candidate.name, holder, alias.registered_at(holder))
    with database.transaction(write=False) as connection:
        objection = objection_to(connection, candidate, others[0] if others else champion)
        if objection is None and champion is not None:
            return clear_failure(connection, candidate, champion)
        return objection


def _write_reports(result: Result, outputs: OutputFiles, tracked: TrackedRun, scratch: Path) -> None:
    outputs.write(result)
    OutputFiles(report=scratch / "report.html").write(result)
    (scratch / "result.json").write_text(result.to_json(), encoding="utf-8")
    for name in ("report.html", "result.json"):
        tracked.log_file(scratch / name)
