"""Deciding again from saved scores."""

from __future__ import annotations

import dataclasses
import os
import re
import tempfile
from collections.abc import Mapping
from typing import Any

from boostgate.replay import verdict
from boostgate.replay.config import load_config
from boostgate.replay.request import FilePath, Outputs
from boostgate.replay.result import Result
from boostgate.support.parameters import checked_keywords


@checked_keywords
def decide(
    scores: FilePath,
    config: FilePath | Mapping[str, Any] | None = None,
    *,
    db: FilePath | None = None,
    report: FilePath | None = None,
    markdown: FilePath | None = None,
) -> Result:
    """Judge a run's per-row scores under other criteria. No model runs, and nothing is stored or tagged.

    `scores` is a file written by `run(scores=...)`, or the id of a run in the history, or the start of one.
    """
    given = os.fspath(scores)
    outputs = Outputs.checked(report, markdown)
    outputs.spare([scores])
    criteria = None if config is None else load_config(config)
    with tempfile.TemporaryDirectory(prefix="boostgate-") as folder:
        is_run_id = not os.path.exists(given) and re.fullmatch(r"[0-9a-f-]+", given)
        result = verdict.decide(_download(given, db, folder) if is_run_id else given, criteria)
    result = dataclasses.replace(result, scores_path=given)._with_run(
        action="None, as deciding again never tags"
    )
    outputs.write(result)
    return result


def _download(run_id: str, db: FilePath | None, folder: str) -> str:
    # Imported here, as deciding from a file needs neither MLflow nor a database.
    from boostgate.replay.store.database import Database
    from boostgate.replay.store.history import mlflow_run_of

    mlflow_run = mlflow_run_of(Database(db), run_id)
    from boostgate.replay.tracking import download_scores

    return download_scores(mlflow_run, folder)
