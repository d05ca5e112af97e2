"""The gate's public functions. Imports wait until a call, so that the models' side can start first."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from boostgate.errors import ParameterError
from boostgate.replay.sources.fork_server import FORK_SERVER
from boostgate.support.garbage import collection_paused
from boostgate.support.parameters import checked_keywords

FilePath = str | os.PathLike[str]
_VERDICT = re.compile(rb"\b(PASS|FAIL|INCONCLUSIVE)\b")

if TYPE_CHECKING:
    from boostgate.replay.result import Result
    from boostgate.replay.suites.base import Suite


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
    env: str = "gate",
    policy: str | None = None,
    junit: FilePath | None = None,
    training_data: Any = None,
) -> Result:
    """Replay a model version and its baseline on a dataset, judge it, and record the verdict.

    FAIL and INCONCLUSIVE are results. Bad input raises a `BoostgateError`, and a broken run a `RunError`.

    Args:
        model_name: The candidate's name in the MLflow registry.
        model_version: A number or an alias.
        dataset: The path of the rows to replay.
        baseline_version: A number or an alias, of `baseline_model_name` or else of the same name.
        no_baseline: Judge a first model by the absolute criteria alone.
        suite: "tabular", "meal_plan", "off_policy" or a `Suite`. By default it follows the dataset.
        target: The column of the truth. A boostgate model knows its own.
        recipes: The catalogue, for meal plans.
        config: A criteria file, or a mapping with the same keys. The arguments win over it.
        params: Passed to both models.
        batch_size: The most rows in one call of a model.
        timeout: The seconds that one call may take.
        tag: False leaves the registry alone.
        db: The results store, as a path or a URL.
        report: A file for the HTML report.
        markdown: A file for a pull request's summary.
        junit: A file for JUnit XML.
        scores: A file for each row's scores, which `decide` can judge again.
        scheduler: The address of a Dask scheduler.
        reading: The layout options of `Dataset.from_file`, such as `{"separator": ";"}`.
        env: "model" runs each model in an environment that is built from its requirements.
        policy: The policy that the version joins on PASS.
        training_data: The candidate's, as a path or a frame, to check the holdout against.
    """
    arguments = dict(locals())
    with _no_stale_results([report, markdown, junit], [dataset, config, recipes, db, training_data], scores):
        _check_baseline(baseline_version, baseline_model_name, no_baseline)
        if scheduler is None and env != "model":
            FORK_SERVER.start()
        # Imported only now, so that the models' side imports MLflow at the same time as ours.
        with collection_paused():
            from boostgate.replay.runner.registered import run_registered
            from boostgate.replay.runner.request import ReplayRequest

        request = ReplayRequest.checked(arguments)
        baseline = [] if baseline_version is None else [(baseline_model_name or model_name, baseline_version)]
        return run_registered(request, [(model_name, model_version), *baseline], db, tag, policy)


@checked_keywords
def compare(
    candidate: Any,
    baseline: Any,
    dataset: Any,
    *,
    no_baseline: bool = False,
    suite: str | Suite | None = None,
    target: str | None = None,
    recipes: FilePath | None = None,
    config: FilePath | Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | None = None,
    batch_size: int | None = None,
    timeout: float | None = None,
    tag: bool = False,
    db: FilePath | None = None,
    report: FilePath | None = None,
    markdown: FilePath | None = None,
    scores: FilePath | None = None,
    scheduler: str | None = None,
    progress: bool | None = None,
    reading: Mapping[str, Any] | None = None,
    env: str = "gate",
    junit: FilePath | None = None,
    training_data: Any = None,
) -> Result:
    """Judge any model against another, with no registry. The keywords and the result are those of `run`.

    A model is a `Model`, a fitted estimator, a function of a pandas frame, a model file (ours, XGBoost's or
    LightGBM's), an MLflow folder or URI, or "column:NAME" for predictions that the dataset holds. The
    dataset is a path or a frame. The run is recorded only if `db` is given, and nothing is ever tagged.
    """
    arguments = dict(locals())
    inputs = [candidate, baseline, dataset, config, recipes, db, training_data]
    with _no_stale_results([report, markdown, junit], inputs, scores):
        if no_baseline != (baseline is None):
            raise ParameterError(
                "Give either a baseline or --no-baseline (no_baseline=True in Python), which judges by the "
                "absolute criteria alone."
            )
        with collection_paused():
            from boostgate.replay.runner.compared import run_compared
            from boostgate.replay.runner.request import ReplayRequest

        request = ReplayRequest.checked(arguments)
        return run_compared(request, [candidate] if no_baseline else [candidate, baseline], db)


@contextlib.contextmanager
def _no_stale_results(
    reports: Sequence[FilePath | None], inputs: Sequence[object], scores: FilePath | None = None
) -> Iterator[None]:
    """A pipeline posts or judges whatever file it finds, so a broken or killed run must leave none."""
    spared = {Path(each).expanduser().resolve() for each in inputs if isinstance(each, str | os.PathLike)}
    tests = dict.fromkeys(reports, _is_report) | {scores: _is_scores}

    def remove() -> None:
        for given, is_ours in tests.items():
            path = Path(given or "").expanduser().absolute()
            is_spared = path.parts[1:2] in (("dev",), ("proc",)) or path.resolve() in spared
            with contextlib.suppress(OSError):
                if not is_spared and path.is_file() and is_ours(path):  # any other was named by mistake
                    path.resolve().unlink()

    remove()
    try:
        yield
    except BaseException:
        remove()
        raise


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_VERDICT.search(file.read(1 << 16)))


def _is_scores(path: Path) -> bool:
    from boostgate.replay.scores import is_scores_file

    return is_scores_file(path)


def _check_baseline(version: str | int | None, name: str | None, no_baseline: bool) -> None:
    if no_baseline and (version is not None or name is not None):
        raise ParameterError("Give a baseline or --no-baseline, not both.")
    if version is None and not no_baseline:
        raise ParameterError(
            "Give --baseline_version. For a first model, --no-baseline (no_baseline=True in Python) "
            "judges by the absolute criteria alone."
        )


@checked_keywords
def decide(
    scores: FilePath,
    config: FilePath | Mapping[str, Any] | None = None,
    *,
    db: FilePath | None = None,
    report: FilePath | None = None,
    markdown: FilePath | None = None,
    junit: FilePath | None = None,
) -> Result:
    """Judge a run's per-row scores under other criteria. No model runs, and nothing is stored or tagged.

    `scores` is a file written by `run(scores=...)`, or the id of a run in the history, or the start of one.
    """
    from boostgate.replay import deciding
    from boostgate.replay.config import load_config
    from boostgate.replay.outcome import with_run
    from boostgate.replay.runner.request import OutputFiles

    with _no_stale_results([report, markdown, junit], [scores, config, db]):
        given = os.fspath(scores)
        outputs = OutputFiles.checked(report, markdown, None, junit)
        outputs.spare([scores])
        criteria = None if config is None else load_config(config)
        with tempfile.TemporaryDirectory(prefix="boostgate-") as folder:
            is_run_id = not os.path.exists(given) and re.fullmatch(r"[0-9a-f-]+", given)
            result = deciding.decide(_download(given, db, folder) if is_run_id else given, criteria)
        result = with_run(
            dataclasses.replace(result, scores_path=given), action="None, as deciding again never tags"
        )
        outputs.write(result)
        return result


def _download(run_id: str, db: FilePath | None, folder: str) -> str:
    # Imported here, as deciding from a file needs neither MLflow nor a database.
    from boostgate.replay.store.database import Database
    from boostgate.replay.store.history import mlflow_run_of

    mlflow_run = mlflow_run_of(Database(db), run_id)
    from boostgate.replay.runner.tracking import download_scores

    return download_scores(mlflow_run, folder)
