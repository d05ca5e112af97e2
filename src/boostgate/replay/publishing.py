"""Making a verdict known. The order matters: a tag never exists without a stored result behind it."""

from __future__ import annotations

import dataclasses
import shutil
from pathlib import Path

from boostgate.replay.registry import CANDIDATE, STAGE_TAG, ModelVersion, mark_candidate, stage_of
from boostgate.replay.request import Outputs, Request
from boostgate.replay.result import Result
from boostgate.replay.store.runs import RunRecord
from boostgate.replay.tracking import SCORES_FILE, TrackedRun
from boostgate.support.files import atomic_write


def publish(
    result: Result,
    request: Request,
    model: ModelVersion,
    record: RunRecord,
    tracked: TrackedRun,
    scratch: Path,
) -> Result:
    tracked.log_metrics(result)
    tracked.log_file(scratch / SCORES_FILE)
    if request.outputs.scores is not None:
        with atomic_write(request.outputs.scores) as copy, open(scratch / SCORES_FILE, "rb") as original:
            shutil.copyfileobj(original, copy)

    result = dataclasses.replace(result, scores_path=str(request.outputs.scores or tracked.scores_uri))
    notes = _store(result, record)
    tracked.set_tags(
        {"verdict": str(result.verdict), "reasons": "\n".join(result.reasons), "suite": result.suite}
    )
    action, warnings = _act(result, model, tracked, request.tag)
    result = result._with_run(action=action, warnings=[*warnings, *notes])
    record.update(result=result.to_dict())

    request.outputs.write(result)
    Outputs(report=scratch / "report.html").write(result)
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
    if stage not in (None, CANDIDATE):
        return f"None, as the model is already at stage {stage!r}", []
    mark_candidate(model)
    return "Model marked as candidate", []
