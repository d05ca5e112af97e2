"""From a file of saved scores to a result. No model is called."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from boostgate.errors import ParameterError
from boostgate.replay.config import Config, load_config
from boostgate.replay.judge.criteria import applied_criteria
from boostgate.replay.judge.verdict import Judge
from boostgate.replay.result import Result
from boostgate.replay.scores import BASELINE, CONTEXT, ScoresFile

_FIXED_BY_THE_RUN = (
    "weight",
    "group",
    "quantiles",
    "task",
    "positive_label",
    "prediction_kind",
    "baseline_prediction_kind",
    "classes",
    "baseline_classes",
    "output",
    "baseline_output",
)


def decide(scores_path: str | os.PathLike[str], config: Config | Mapping[str, Any] | None = None) -> Result:
    """The verdict under `config`, or else under the criteria of the run that saved the scores."""
    # What is not finite is dealt with by name.
    with contextlib.ExitStack() as stack, np.errstate(all="ignore"):
        record = stack.enter_context(contextlib.closing(ScoresFile(scores_path)))
        config = record.config if config is None else _compatible(load_config(config), record)
        if record.rubric.evidence and "evidence" not in config.model_fields_set:
            config = config.model_copy(update={"evidence": record.rubric.evidence})
        criteria = applied_criteria(record.rubric, config, BASELINE in record.roles)
        cluster, clusters = config.cluster or record.rubric.cluster, None
        if cluster is not None:
            column = record.context_column(cluster, "cluster")
            cluster = column.removeprefix(CONTEXT)
            clusters = stack.enter_context(contextlib.closing(record.codes(column)))
        return Judge(record, config, criteria, cluster, clusters).result()


def _compatible(config: Config, record: ScoresFile) -> Config:
    for key in _FIXED_BY_THE_RUN:
        settled = None if key == "classes" else getattr(record.rubric.reading, key, None)
        if getattr(config, key) not in (None, getattr(record.config, key), settled):
            raise ParameterError(
                f"{key!r} differs from the run's, and was applied before the scores were saved. "
                "Replay again to change it."
            )
    # Forgetting the run's clusters would narrow every interval.
    return config if config.cluster else config.model_copy(update={"cluster": record.config.cluster})
