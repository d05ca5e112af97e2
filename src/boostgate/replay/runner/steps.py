"""A replay of any two models: plan, run them on each holdout, save the scores and judge."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import platform
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from boostgate import __version__
from boostgate.data.io.opening import find_files
from boostgate.data.messages import listed, shown
from boostgate.data.names import folded
from boostgate.errors import BoostgateError, DataError
from boostgate.replay.deciding import decide
from boostgate.replay.outcome import RunInfo, with_run
from boostgate.replay.result import Result
from boostgate.replay.runner.cluster import ClusterReplayer
from boostgate.replay.runner.column_order import doubted_order
from boostgate.replay.runner.combined import combine
from boostgate.replay.runner.dataset import DatasetLocation, content_hash, locate, locate_frame
from boostgate.replay.runner.holdout import check_holdout
from boostgate.replay.runner.labels import LabelledData
from boostgate.replay.runner.plan import ReplayPlan, make_plan
from boostgate.replay.runner.progress import progress_of
from boostgate.replay.runner.replayer import Replayer
from boostgate.replay.runner.request import Holdout, ReplayRequest
from boostgate.replay.runner.score_bundle import join_scores
from boostgate.replay.scores import ROLES, ScoresWriter
from boostgate.replay.sources.base import SEED, ModelSource
from boostgate.replay.suites.tabular.suite import Tabular
from boostgate.support.files import atomic_write

if TYPE_CHECKING:
    from boostgate.replay.store.runs import RunRecord

SCORES_FILE = "scores.parquet"
_MANY_CANDIDATES = 3  # after which a verdict on measured values gets a warning


def locate_holdouts(request: ReplayRequest, scratch: Path) -> list[DatasetLocation]:
    locations = []
    for number, holdout in enumerate(request.holdouts, 1):
        if isinstance(holdout.dataset, str | os.PathLike):
            locations.append(locate(holdout.dataset))
        else:
            name = "frame" if len(request.holdouts) == 1 else f"frame {number}"
            locations.append(locate_frame(holdout.dataset, scratch, name))
        request.outputs.spare(part.path for part in locations[-1].files.parts)
    return locations


def replay_and_judge(
    request: ReplayRequest,
    sources: Sequence[ModelSource],
    locations: Sequence[DatasetLocation],
    scratch: Path,
    run: RunInfo,
    record: RunRecord | None,
) -> Result:
    """One verdict on all holdouts. Their scores are left in `scratch`, as SCORES_FILE."""
    replays = planned_replays(request, sources, locations, scratch, record)
    result = combine([each.judged(run) for each in replays])
    keep_scores(replays, scratch)
    return result


def planned_replays(
    request: ReplayRequest,
    sources: Sequence[ModelSource],
    locations: Sequence[DatasetLocation],
    scratch: Path,
    record: RunRecord | None,
) -> list[HoldoutReplay]:
    """All are planned first, so that a mistake in the last doesn't wait for the replay of the others."""
    sources = [source.fetched(scratch / role) for role, source in zip(ROLES, sources, strict=False)]
    if request.own_environments:
        sources = [source.in_own_environment() for source in sources]
    replays = []
    for number, (holdout, location) in enumerate(zip(request.holdouts, locations, strict=True), 1):
        folder = scratch / f"holdout-{number}"
        folder.mkdir()
        file_states = location.file_states()
        with _naming(location, request):
            plan = make_plan(request, holdout.config, _sources_on(holdout, sources), location, folder)
        replays.append(HoldoutReplay(request, plan, location, file_states, folder, record))
    if request.labels is not None and not any(isinstance(each.plan.data, LabelledData) for each in replays):
        raise DataError(
            f"No holdout has the key {listed([*map(shown, request.labels.on)])} to join the labels on."
        )
    return replays


def keep_scores(replays: Sequence[HoldoutReplay], scratch: Path) -> None:
    join_scores([each.folder / SCORES_FILE for each in replays], scratch / SCORES_FILE)
    asked_for = replays[0].request.outputs.scores
    if asked_for is not None:
        with atomic_write(asked_for) as copy, open(scratch / SCORES_FILE, "rb") as original:
            shutil.copyfileobj(original, copy)


@contextlib.contextmanager
def _naming(location: DatasetLocation, request: ReplayRequest) -> Iterator[None]:
    """Among several holdouts, an error must say which one it is about."""
    try:
        yield
    except BoostgateError as error:
        if len(request.holdouts) > 1:
            error.args = (f"On {location.given}: {error}",)
        raise


def _sources_on(holdout: Holdout, sources: Sequence[ModelSource]) -> list[ModelSource]:
    """Python objects get the index and types of the caller's frame, but for listed categories."""
    if not isinstance(holdout.dataset, pd.DataFrame):
        return list(sources)
    found = []
    for role, source in zip(ROLES, sources, strict=False):
        frame, listed = holdout.dataset, holdout.config.of_model(role, "categorical")
        if isinstance(listed, dict):
            frame = frame.loc[:, [folded(str(name)) not in map(folded, listed) for name in frame.columns]]
        found.append(source.on_frame(frame))
    return found


@dataclass(frozen=True)
class HoldoutReplay:
    """The replay of one holdout, planned and ready."""

    request: ReplayRequest
    plan: ReplayPlan
    location: DatasetLocation
    file_states: object  # as they were before the first read
    folder: Path
    record: RunRecord | None

    def judged(self, run: RunInfo) -> Result:
        with _naming(self.location, self.request):
            self.save_scores(run)
            result = dataclasses.replace(decide(self.folder / SCORES_FILE), scores_path="")
        n_others = result.run.provenance.get("n_tries", 1) - 1
        if result.evidence != "point" or n_others < _MANY_CANDIDATES:
            return result
        worn = (
            f'This holdout has already judged {n_others} other candidates, and evidence = "point" makes no '
            "allowance for luck. Confirm on fresh rows."
        )
        return with_run(result, warnings=[worn])

    def save_scores(self, run: RunInfo) -> ReplayPlan:
        """Returns the plan as the loaded models completed it."""
        plan, location, address = self.plan, self.location, self.request.scheduler
        replayer = Replayer(plan) if address is None else ClusterReplayer(plan, address)
        with contextlib.closing(replayer):
            run = self._described(run)  # while the models load
            traits = replayer.traits()
            plan = plan.informed(traits)
            run = run.extended(warnings=[warning for model in plan.models for warning in model.warnings])
            run, marks = check_holdout(run, plan, traits, self.request, location, self.folder)
            cautions = [doubted_order(plan, is_local=address is None), _doubted_rows(plan, location)]
            found = {"cautions": tuple(filter(None, cautions))}
            if found["cautions"]:
                plan.suite.description = plan.suite.description.model_copy(update=found)
            self._replay(replayer, plan, run, marks)
        if location.file_states() != self.file_states:
            raise DataError(
                f"The dataset {location.given} changed during the replay. Replay a copy that stays put."
            )
        return plan

    def _described(self, run: RunInfo) -> RunInfo:
        facts = _provenance(self.plan, self.location)
        facts["versions"] |= run.provenance.get("versions", {})
        run = dataclasses.replace(run, dataset=self.location.given).extended(facts, self.location.warnings)
        return run if self.record is None else self.record.described(run, self.plan.suite.name)

    def _replay(
        self, replayer: Replayer | ClusterReplayer, plan: ReplayPlan, run: RunInfo, marks: dict[str, Any]
    ) -> None:
        hasher = None
        if self.record is not None and not self.request.is_growing_log:
            # Only here, as it imports the store, which a bare `compare` does without.
            from boostgate.replay.runner.row_hashes import TrialHasher

            hasher = TrialHasher(plan)
        with ScoresWriter(self.folder / SCORES_FILE, plan.suite.finish, plan.config, run, marks) as writer:
            with progress_of(plan.data.n_rows, self.request.progress) as advance:
                for scored in replayer.replay(plan, plan.data.parts):
                    writer.write(*scored)
                    if hasher is not None:
                        hasher.add(scored)
                    advance(len(scored[0]))
            warnings = [
                f"{model} is not deterministic: a sample replayed twice with one seed gave two results. "
                "Another run may give other scores."
                for model in replayer.unrepeatable(plan)
            ]
            facts: dict[str, Any] = {"deterministic": not warnings} | _running_costs(replayer, plan)
            if self.record is not None and hasher is not None:
                facts["n_tries"] = self.record.count_try(hasher.trial(run.provenance["dataset_sha256"]))
            writer.run = run.extended(facts, warnings)


def _doubted_rows(plan: ReplayPlan, location: DatasetLocation) -> str | None:
    """A model may keep no record of its training rows, and then the file's name is all to go by."""
    if not location.is_for_training or not isinstance(plan.suite, Tabular):
        return None
    return (
        "The rows are named as training data, which flatters a model that was fitted to them. Add a "
        "validation.parquet, or name the file itself if neither model saw it."
    )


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
        **(
            {"labels_sha256": content_hash(plan.data.label_files)}
            if isinstance(plan.data, LabelledData)
            else {}
        ),
        "config_sha256": plan.config.digest(),
        **{f"{name}_sha256": content_hash(find_files(path)) for name, path in files.items() if path},
        "seed": SEED,
        "batch_size": plan.batch_size,
        **{f"{each.role}_params": json.loads(json.dumps(each.params, default=str)) for each in plan.models},
        "replayed_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {"boostgate": __version__, "python": platform.python_version()},
    }
