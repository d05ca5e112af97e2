"""A replay of any two models: plan, run them, save the scores and judge. Nothing is recorded or tagged."""

from __future__ import annotations

import contextlib
import json
import platform
import shutil
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from boostgate import __version__
from boostgate.data.io.opening import find_files
from boostgate.errors import DataError
from boostgate.replay.deciding import decide
from boostgate.replay.outcome import RunInfo
from boostgate.replay.result import Result
from boostgate.replay.runner.cluster import ClusterReplayer
from boostgate.replay.runner.dataset import DatasetLocation, content_hash
from boostgate.replay.runner.holdout import check_holdout
from boostgate.replay.runner.plan import ReplayPlan, make_plan
from boostgate.replay.runner.progress import progress_of
from boostgate.replay.runner.replayer import Replayer
from boostgate.replay.runner.request import ReplayRequest
from boostgate.replay.scores import ScoresWriter
from boostgate.replay.sources.base import SEED, ModelSource
from boostgate.support.files import atomic_write

SCORES_FILE = "scores.parquet"


def replay_and_judge(
    request: ReplayRequest,
    sources: Sequence[ModelSource],
    location: DatasetLocation,
    scratch: Path,
    describe: Callable[[ReplayPlan, dict[str, Any]], RunInfo],
) -> Result:
    """The scores are left in `scratch`. `describe` gets the plan and its provenance while the models load."""
    fingerprint = location.fingerprint()
    plan = make_plan(request, sources, location, scratch)
    replayer = Replayer(plan) if request.scheduler is None else ClusterReplayer(plan, request.scheduler)
    with contextlib.closing(replayer):
        run = describe(plan, _provenance(plan, location)).extended(warnings=location.warnings)
        plan = plan.informed(replayer.traits())
        run = run.extended(warnings=[warning for model in plan.models for warning in model.warnings])
        run = check_holdout(run, plan, request, location, scratch)
        _replay(replayer, plan, run, scratch / SCORES_FILE, request.progress)
    if location.fingerprint() != fingerprint:
        raise DataError(
            f"The dataset {location.given} changed during the replay. Replay a copy that stays put."
        )
    result = decide(scratch / SCORES_FILE)
    if request.outputs.scores is not None:
        with atomic_write(request.outputs.scores) as copy, open(scratch / SCORES_FILE, "rb") as original:
            shutil.copyfileobj(original, copy)
    return result


def _replay(
    replayer: Replayer | ClusterReplayer, plan: ReplayPlan, run: RunInfo, path: Path, progress: bool | None
) -> None:
    with ScoresWriter(path, plan.suite.finish, plan.config, run) as writer:
        with progress_of(plan.data.n_rows, progress) as advance:
            for scored in replayer.replay(plan, plan.data.parts):
                writer.write(*scored)
                advance(len(scored[0]))
        warnings = [
            f"{model} is not deterministic: a sample replayed twice with one seed gave two results. "
            "Another run may give other scores."
            for model in replayer.unrepeatable(plan)
        ]
        facts = {"deterministic": not warnings} | _running_costs(replayer, plan)
        writer.run = run.extended(facts, warnings)


def _running_costs(replayer: Replayer | ClusterReplayer, plan: ReplayPlan) -> dict[str, Any]:
    """Measured only on request, as timing takes hundreds of calls."""
    costs: dict[str, Any] = {}
    if plan.config.asks_for("model_mb"):
        costs["model_bytes"] = {model.role: model.source.n_bytes() for model in plan.models}
    if plan.config.asks_for("latency_ms"):
        costs["latency_ms"] = replayer.latencies(plan)
    return costs


def _provenance(plan: ReplayPlan, location: DatasetLocation) -> dict[str, Any]:
    files = {**plan.suite.files, "schema": location.description}
    return {
        "dataset_sha256": content_hash(location.files),
        "config_sha256": plan.config.digest(),
        **{f"{name}_sha256": content_hash(find_files(path)) for name, path in files.items() if path},
        "seed": SEED,
        "batch_size": plan.batch_size,
        **{f"{each.role}_params": json.loads(json.dumps(each.params, default=str)) for each in plan.models},
        "replayed_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {"boostgate": __version__, "python": platform.python_version()},
    }
