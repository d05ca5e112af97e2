"""From a file of saved scores to a result. No model is called."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from boostgate.errors import ParameterError
from boostgate.replay.config import Config, load_config
from boostgate.replay.judge.assessor import Assessor
from boostgate.replay.judge.unlabelled import PartlyLabelledJudge
from boostgate.replay.judge.verdict import Judge
from boostgate.replay.result import Result
from boostgate.replay.scores import CONTEXT, ScoresFile
from boostgate.replay.suites.parts import assessor_of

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
    "foods",
    "unchecked",
)


def decide(scores_path: str | os.PathLike[str], config: Config | Mapping[str, Any] | None = None) -> Result:
    """The verdict under `config`, or else under the criteria of the run that saved the scores."""
    with judging(scores_path, config) as judge:
        return Result(**vars(judge.outcome()))


@contextlib.contextmanager
def judging(
    scores_path: str | os.PathLike[str], config: Config | Mapping[str, Any] | None = None
) -> Iterator[Judge]:
    """The judge of a file, which stays open for the block."""
    # What is not finite is dealt with by name.
    with contextlib.ExitStack() as stack, np.errstate(all="ignore"):
        record = stack.enter_context(contextlib.closing(ScoresFile(scores_path)))
        description = record.description
        of_the_run = assessor_of(description, record.config)
        of_the_run.check_saved(record)
        # Under their own criteria, the scores of earlier releases keep the verdict that they got.
        is_lenient = config is None and record.version < 3
        config = record.config if config is None else _compatible(load_config(config), of_the_run)
        if "evidence" not in config.model_fields_set:
            config = config.model_copy(update={"evidence": description.evidence})
        yield judge_of(record, assessor_of(description, config), stack, is_lenient)


def judge_of(
    record: ScoresFile, assessor: Assessor, stack: contextlib.ExitStack, is_lenient: bool = False
) -> Judge:
    """What it opens is closed with the stack."""
    judge = _judge_of_view(record, assessor, is_lenient, stack)
    if not record.description.n_unlabelled:
        return judge
    return PartlyLabelledJudge(judge, _judge_of_view(record.with_unlabelled(), assessor, is_lenient, stack))


def _judge_of_view(
    record: ScoresFile, assessor: Assessor, is_lenient: bool, stack: contextlib.ExitStack
) -> Judge:
    cluster, clusters = assessor.config.cluster or record.description.cluster, None
    if cluster is not None:
        column = record.context_column(cluster, "cluster")
        cluster = column.removeprefix(CONTEXT)
        clusters = stack.enter_context(contextlib.closing(record.codes(column)))
    return Judge(record, assessor, cluster, clusters, is_lenient)


def _compatible(config: Config, of_the_run: Assessor) -> Config:
    saved, settled = of_the_run.config, of_the_run.settled_settings()
    for key in _FIXED_BY_THE_RUN:
        if key in config.model_fields_set and getattr(config, key) not in (
            None,
            getattr(saved, key),
            settled.get(key),
        ):
            raise ParameterError(
                f"{key!r} differs from the run's, and was applied before the scores were saved. "
                "Replay again to change it."
            )
    # Forgetting the run's clusters would narrow every interval.
    return config if config.cluster else config.model_copy(update={"cluster": saved.cluster})
