"""The steps of a run: pin, record, replay, decide, store, tag and report."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import platform
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import mlflow

from boostgate import __version__
from boostgate.errors import DataError
from boostgate.replay.cluster import ClusterReplayer
from boostgate.replay.dataset import Location, content_hash, files_of, locate
from boostgate.replay.models.collector import collection_paused
from boostgate.replay.models.launcher import SEED
from boostgate.replay.plan import Plan
from boostgate.replay.preparation import catalogue_of, make_plan, pin_models
from boostgate.replay.progress import progress_of
from boostgate.replay.publishing import publish
from boostgate.replay.registry import ModelVersion
from boostgate.replay.replayer import Replayer
from boostgate.replay.request import Request
from boostgate.replay.result import Result, RunInfo
from boostgate.replay.scores import ScoresWriter
from boostgate.replay.store.database import Database
from boostgate.replay.store.runs import abandoned_mlflow_runs, recorded_run
from boostgate.replay.tracking import SCORES_FILE, tracked_run
from boostgate.replay.verdict import decide
from boostgate.support.tracking import import_mlflow, tracking_uri
from boostgate.support.urls import without_password


def carry_out(request: Request) -> Result:
    import_mlflow()
    location = locate(request.dataset)
    request.outputs.spare([*location.files, location.recipes, request.recipes, request.config.recipes])
    database = Database(request.db)
    with collection_paused():  # MLflow imports its back end here
        models = pin_models(request)
    names = _names(models)
    tags = {**names, "dataset_version": location.given}
    with (
        recorded_run(database, **names, dataset=location.given) as record,
        tracked_run(models[0].label, {**tags, "boostgate_run_id": record.id}) as tracked,
        tempfile.TemporaryDirectory(prefix="boostgate-", ignore_cleanup_errors=True) as folder,
    ):
        scratch = Path(folder)
        fingerprint = location.fingerprint()
        record.update(mlflow_run_id=tracked.id)
        plan = make_plan(request, models, location, scratch)
        with contextlib.closing(_replayer(plan, request.scheduler)) as replayer:
            hashes = _hashes(request, location, plan)  # while the models load
            record.update(suite=plan.suite.name, **hashes)
            tracked.end_abandoned(functools.partial(abandoned_mlflow_runs, database))
            provenance = {
                "run_id": record.id,
                "mlflow_run_id": tracked.id,
                **hashes,
                **_settings(plan, location),
            }
            run = RunInfo(**names, dataset=location.given, provenance=provenance, warnings=location.warnings)
            _replay(replayer, plan, run, scratch / SCORES_FILE, request.progress)
        if location.fingerprint() != fingerprint:
            raise DataError(
                f"The dataset {location.given} changed during the replay. Replay a copy that stays put."
            )
        return publish(decide(scratch / SCORES_FILE), request, models[0], record, tracked, scratch)


def _replayer(plan: Plan, scheduler: str | None) -> Replayer | ClusterReplayer:
    return Replayer(plan) if scheduler is None else ClusterReplayer(plan, scheduler)


def _replay(
    replayer: Replayer | ClusterReplayer, plan: Plan, run: RunInfo, path: Path, progress: bool | None
) -> None:
    plan = plan.informed(replayer.traits())
    with ScoresWriter(path, plan.suite, plan.config, run=run) as writer:
        with progress_of(plan.data.n_rows, progress) as advance:
            for shared, candidate, *baseline in replayer.replay(plan, plan.data.parts):
                writer.write(shared, candidate, baseline[0] if baseline else None)
                advance(len(candidate))
        unrepeatable = replayer.unrepeatable(plan)
        warnings = [
            f"{contender} is not deterministic: a sample replayed twice with one seed gave two results. "
            "Another run may give other scores."
            for contender in unrepeatable
        ]
        writer.run = dataclasses.replace(
            run,
            warnings=(*run.warnings, *warnings),
            provenance={**run.provenance, "deterministic": not unrepeatable},
        )


def _names(models: Sequence[ModelVersion]) -> dict[str, Any]:
    names = {"model_name": models[0].name, "model_version": models[0].version}
    if len(models) > 1:
        names |= {"baseline_model_name": models[1].name, "baseline_version": models[1].version}
    return names


def _hashes(request: Request, location: Location, plan: Plan) -> dict[str, str]:
    hashes = {"dataset_sha256": content_hash(location.files), "config_sha256": plan.config.digest()}
    if (catalogue := catalogue_of(request, location, plan.data.schema)) and catalogue.exists():
        hashes["catalogue_sha256"] = content_hash(files_of(catalogue))
    return hashes


def _settings(plan: Plan, location: Location) -> dict[str, Any]:
    settings: dict[str, Any] = {"seed": SEED, "batch_size": plan.batch_size}
    for contender in plan.contenders:
        settings[f"{contender.role}_params"] = json.loads(json.dumps(contender.params, default=str))
        if contender.model.alias is not None:
            settings[f"{contender.role}_alias"] = contender.model.alias
    if location.description is not None:
        settings["schema_sha256"] = content_hash([location.description])
    return settings | {
        "tracking_uri": without_password(tracking_uri()),
        "replayed_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {
            "boostgate": __version__,
            "mlflow": mlflow.__version__,
            "python": platform.python_version(),
        },
    }
