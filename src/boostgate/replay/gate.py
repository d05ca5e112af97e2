"""One run of the gate, from its arguments to its stored verdict."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from boostgate.errors import ParameterError
from boostgate.replay.models.collector import collection_paused
from boostgate.replay.models.launcher import LAUNCHER
from boostgate.support.parameters import checked_keywords

if TYPE_CHECKING:
    from boostgate.replay.result import Result
    from boostgate.replay.suites.base import Suite

FilePath = str | os.PathLike[str]


@checked_keywords
def run(
    model_name: str,
    model_version: str | int,
    dataset: FilePath,
    baseline_version: str | int | None = None,
    *,
    baseline_model_name: str | None = None,
    no_baseline: bool = False,
    suite: str | Suite | None = None,
    target: str | None = None,
    recipes: FilePath | None = None,
    config: FilePath | Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | None = None,
    batch_size: int | None = None,
    timeout: float | None = None,
    tag: bool = True,
    db: FilePath | None = None,
    report: FilePath | None = None,
    markdown: FilePath | None = None,
    scores: FilePath | None = None,
    scheduler: str | None = None,
    progress: bool | None = None,
    reading: Mapping[str, Any] | None = None,
) -> Result:
    """Replay a model version and its baseline on a dataset, judge it, and record the verdict.

    A version is a number or an alias. `config` is a criteria file or a mapping with the same keys, and the
    arguments win over it. `timeout` is in seconds, for each call of a model. `report`, `markdown` and
    `scores` are files to write. `scheduler` is the address of a Dask scheduler. `reading` holds the
    layout options of `Dataset.from_file`, such as {"separator": ";"}.

    FAIL and INCONCLUSIVE are results. Bad input raises a BoostgateError, and a broken run a RunError.
    """
    _check_baseline(baseline_version, baseline_model_name, no_baseline)
    if scheduler is None:
        LAUNCHER.start()
    # Imported only now, so that the models' side imports MLflow at the same time as ours.
    with collection_paused():
        from boostgate.data.files import ReadOptions
        from boostgate.replay.request import Outputs, Request, merged_config
        from boostgate.replay.steps import carry_out

    request = Request(
        candidate=(model_name, model_version),
        baseline=None if baseline_version is None else (baseline_model_name or model_name, baseline_version),
        dataset=dataset,
        suite=suite,
        recipes=recipes,
        config=merged_config(config, params, target=target, batch_size=batch_size, timeout=timeout),
        tag=tag,
        db=db,
        outputs=Outputs.checked(report, markdown, scores),
        scheduler=scheduler,
        progress=progress,
        reading=None if reading is None else ReadOptions.from_keywords(reading),
    )
    return carry_out(request)


def _check_baseline(version: str | int | None, name: str | None, no_baseline: bool) -> None:
    if no_baseline and (version is not None or name is not None):
        raise ParameterError("Give a baseline or --no-baseline, not both.")
    if version is None and not no_baseline:
        raise ParameterError(
            "Give --baseline_version. For a first model, --no-baseline (no_baseline=True in Python) "
            "judges by the absolute criteria alone."
        )
