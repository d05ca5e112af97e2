"""The tags of a model version, which tell what `promote` would find in the store."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from boostgate.replay.result import Result
from boostgate.replay.runner.tracking import TrackedRun
from boostgate.replay.sources.registry import (
    BLOCKED_TAG,
    CANDIDATE,
    STAGE_TAG,
    ModelVersion,
    has_tags_and_aliases,
    set_tags,
    stage_of,
    withdraw_candidate,
)
from boostgate.replay.store.standing import Objection

NOT_MARKED = "Model not marked as candidate"


def tag_version(
    model: ModelVersion, result: Result, objection: Objection | None, tracked: TrackedRun
) -> tuple[str, list[str]]:
    """Mark it as a candidate if it has earned that, or else unmark it. Returns the action, and warnings."""
    has_earned = result.passed and objection is None
    if has_earned:
        tracked.set_tags({STAGE_TAG: CANDIDATE})
    if not has_tags_and_aliases():
        return (
            "Only the run is tagged, as open-source Unity Catalog has no tags" if has_earned else NOT_MARKED,
            [],
        )
    if objection is None:
        set_tags(model, _evidence_tags(result.to_dict()) | {BLOCKED_TAG: None})
    else:  # a later PASS must not hide it
        failure = {} if objection.failure is None else _evidence_tags(objection.failure)
        set_tags(model, failure | {BLOCKED_TAG: objection.text})
    if not has_earned:
        lost = f"{model.label} has lost the tag stage=candidate of an earlier pass."
        return NOT_MARKED, [lost] if withdraw_candidate(model) else []
    stage = stage_of(model)
    if stage not in (None, CANDIDATE):
        return f"None, as the model is already at stage {stage!r}", []
    set_tags(model, {STAGE_TAG: CANDIDATE})
    return "Model marked as candidate", []


def _evidence_tags(result: Mapping[str, Any]) -> dict[str, str | None]:
    """What a verdict rests on, from its result as the store has it."""
    facts, name, number = result["provenance"], result["baseline_model_name"], result["baseline_version"]
    rules = dict.fromkeys(f"{check['metric']} {check['rule']}" for check in result["checks"])
    tags = {
        "verdict": result["verdict"],
        "baseline": f"{name} v{number}" if number else name or "none",
        "dataset": result["dataset"],
        "criteria": "; ".join(rules),
        **{key: facts.get(key) for key in ("run_id", "mlflow_run_id", "dataset_sha256", "config_sha256")},
    }
    return {f"boostgate_{key}": value for key, value in tags.items()}
