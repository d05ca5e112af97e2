"""The gate's public functions. Imports wait until a call, so that the models' side can start first."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast

from boostgate.errors import ParameterError
from boostgate.replay.runner.keywords import Criteria, FilePath, Keywords, as_list, named_inputs
from boostgate.replay.sources.fork_server import FORK_SERVER
from boostgate.support.garbage import collection_paused
from boostgate.support.parameters import checked_keywords, refuse_unknown

_VERDICT = re.compile(rb"\b(PASS|FAIL|INCONCLUSIVE)\b")

if TYPE_CHECKING:
    from boostgate.replay.result import Result
    from boostgate.replay.runner.monitored import MonitorResult


def run(
    model_name: str,
    model_version: str | int,
    dataset: Any,
    baseline_version: str | int | None = None,
    *,
    baseline_model_name: str | None = None,
    policy: str | None = None,
    **keywords: Unpack[Keywords],
) -> Result:
    """Replay a model version and its baseline on a dataset, judge it, and record the verdict.

    Args:
        model_name: The candidate's name in the MLflow registry.
        model_version: A number or an alias.
        dataset: The rows to replay, as a path or a frame. A list is several holdouts, and all must pass.
        baseline_version: A number or an alias.
        baseline_model_name: The baseline's name, if it is not the candidate's.
        policy: The policy that the version joins on PASS.

    Keyword Args:
        no_baseline (bool): Judge a first model by the absolute criteria alone.
        suite (str | Suite): "tabular", "meal_plan", "off_policy" or your own. By default it follows the data.
        target (str): The column of the truth. A boostgate model knows its own.
        recipes (path): The catalogue, for meal plans.
        config (path | dict | list): A criteria file, or a mapping with its keys; the keywords win over it.
            A list has one for each holdout.
        params (dict): Passed to both models.
        batch_size (int): The most rows in one call of a model.
        timeout (float): The seconds that one call may take.
        tag (bool): False leaves the registry alone.
        db (path | str): The results store, as a path or a URL.
        report (path): A file for the HTML report.
        markdown (path): A file for a pull request's summary.
        junit (path): A file for JUnit XML.
        scores (path): A file for each row's scores, which `decide` can judge again.
        scheduler (str): The address of a Dask scheduler.
        progress (bool): Whether to show progress. By default, only on a terminal.
        reading (dict): The layout options of `Dataset.from_file`, such as `{"separator": ";"}`.
        env (str): "model" runs each model in an environment that is built from its requirements.
        training_data (path | frame): The candidate's, to check the holdout against.
        labels (path | frame): Labels that arrived later. Rows that still lack one are counted and left out.
        on (str | list): The column, or columns, by which `labels` are joined.

    Returns:
        The verdict and its evidence. FAIL and INCONCLUSIVE are results, not errors. With several holdouts,
        `holdouts` has a result for each, and `metrics` are those of the first.

    Raises:
        RunError: A model, the store or MLflow broke. Bad input raises another `BoostgateError`.

    Example:
        ```python
        result = bg.replay.run("churn", 4, ["week.parquet", "golden.parquet"], "champion")
        print(result.verdict, result.summary)
        ```
    """
    refuse_unknown(keywords, [*Keywords.__annotations__, "baseline_model_name", "policy"], "run")
    with _no_stale_results(keywords, as_list(dataset)):
        _check_baseline(baseline_version, baseline_model_name, keywords.get("no_baseline", False))
        if keywords.get("scheduler") is None and keywords.get("env") != "model":
            FORK_SERVER.start()
        # Imported only now, so that the models' side imports MLflow at the same time as ours.
        with collection_paused():
            from boostgate.replay.runner.registered import run_registered
            from boostgate.replay.runner.request import ReplayRequest

        request = ReplayRequest.checked(dataset, keywords)
        baseline = [] if baseline_version is None else [(baseline_model_name or model_name, baseline_version)]
        references = [(model_name, model_version), *baseline]
        return run_registered(request, references, keywords.get("tag", True), policy)


def compare(candidate: Any, baseline: Any, dataset: Any, **keywords: Unpack[Keywords]) -> Result:
    """Judge any model against another, with no registry.

    Args:
        candidate: A `Model`, a fitted estimator, a function of a pandas frame, a model file (ours, XGBoost's
            or LightGBM's), an MLflow folder or URI, or "column:NAME" for predictions that the dataset holds.
        baseline: Any of the same, or None with `no_baseline=True`.
        dataset: The rows to replay, as a path or a frame. A list is several holdouts, and all must pass.
        **keywords: Those of `run`. The run is recorded only if `db` is given, and nothing is ever tagged.

    Returns:
        The verdict and its evidence, as from `run`.

    Example:
        ```python
        rules = {"criteria": {"logloss": {"worse_by_percent": 1}}}
        result = bg.replay.compare(new, old, holdout, target="churned", config=rules)
        print(result.verdict, result.summary)
        ```
    """
    refuse_unknown(keywords, Keywords.__annotations__, "compare")
    with _no_stale_results(keywords, [candidate, baseline, *as_list(dataset)]):
        models = _models(candidate, baseline, keywords)
        with collection_paused():
            from boostgate.replay.runner.compared import run_compared
            from boostgate.replay.runner.request import ReplayRequest

        return run_compared(ReplayRequest.checked(dataset, keywords), models)


def monitor(
    candidate: Any, baseline: Any, dataset: Any, time: str, window: Any = None, **keywords: Unpack[Keywords]
) -> MonitorResult:
    """Judge a model against another on a growing log, as a whole and in its latest windows.

    The intervals stay valid however often you call it. The default rule is "no more than 1% worse".

    Args:
        candidate: Any model that `compare` takes, such as "column:served" for logged predictions.
        baseline: Any of the same, or None with `no_baseline=True`.
        dataset: The whole log so far, as a path or a frame.
        time: The column that says when each row was logged: dates, times or numbers.
        window: A length such as "6h" or "1w", or a number for a column of numbers. By default a day, or 1.
        **keywords: Those of `compare`, such as `target`, `config`, `labels` and `on`.

    Returns:
        The verdict and its evidence, as from `run`. Its `windows` is a frame with a row for each window.

    Example:
        ```python
        result = bg.replay.monitor("column:served", "old.bgm", "log.parquet", time="logged_at")
        print(result.summary, result.windows.tail())
        ```
    """
    refuse_unknown(keywords, [*Keywords.__annotations__, "time", "window"], "monitor")
    with _no_stale_results(keywords, [candidate, baseline, *as_list(dataset)]):
        models = _models(candidate, baseline, keywords)
        if len(as_list(dataset)) > 1:
            raise ParameterError("monitor judges one log. For a log in several files, give their folder.")
        with collection_paused():
            from boostgate.replay.runner.compared import run_compared
            from boostgate.replay.runner.monitored import monitor_log
            from boostgate.replay.runner.request import ReplayRequest

        request = dataclasses.replace(ReplayRequest.checked(dataset, keywords), is_growing_log=True)
        return cast(
            "MonitorResult", run_compared(request, models, functools.partial(monitor_log, time, window))
        )


def _models(candidate: Any, baseline: Any, keywords: Keywords) -> list[Any]:
    if keywords.get("no_baseline", False) != (baseline is None):
        raise ParameterError(
            "Give either a baseline or --no-baseline (no_baseline=True in Python), which judges by the "
            "absolute criteria alone."
        )
    return [candidate] if baseline is None else [candidate, baseline]


@contextlib.contextmanager
def _no_stale_results(keywords: Keywords, inputs: Sequence[object]) -> Iterator[None]:
    """A pipeline posts or judges whatever file it finds, so a broken or killed run must leave none."""
    paths = (each for each in (*inputs, *named_inputs(keywords)) if isinstance(each, str | os.PathLike))
    spared = {Path(each).expanduser().resolve() for each in paths}
    reports = keywords.get("report"), keywords.get("markdown"), keywords.get("junit")
    tests = dict.fromkeys(reports, _is_report) | {keywords.get("scores"): _is_scores}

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
    config: Criteria | Sequence[Criteria] | None = None,
    *,
    db: FilePath | None = None,
    report: FilePath | None = None,
    markdown: FilePath | None = None,
    junit: FilePath | None = None,
) -> Result:
    """Judge a run's per-row scores under other criteria. No model runs, and nothing is stored or tagged.

    Args:
        scores: A file written by `run(scores=...)`, or the id of a run in the history, or the start of one.
        config: A criteria file or a mapping, or a list with one for each holdout. By default, the run's own.
        db: The results store in which to look up an id.
        report: A file for the HTML report.
        markdown: A file for a pull request's summary.
        junit: A file for JUnit XML.

    Returns:
        The verdict and its evidence, as from `run`.

    Example:
        ```python
        bg.replay.decide("scores.parquet", {"criteria": {"rmse": {"max": 10}}}).verdict
        ```
    """
    from boostgate.replay import deciding
    from boostgate.replay.outcome import with_run
    from boostgate.replay.runner.combined import combine
    from boostgate.replay.runner.request import OutputFiles, one_each
    from boostgate.replay.runner.score_bundle import split_scores

    keywords = Keywords(config=config, db=db, report=report, markdown=markdown, junit=junit)
    with _no_stale_results(keywords, [scores]):
        given = os.fspath(scores)
        outputs = OutputFiles.checked(report, markdown, None, junit)
        outputs.spare([scores, *named_inputs(keywords)])
        with tempfile.TemporaryDirectory(prefix="boostgate-") as folder:
            is_run_id = not os.path.exists(given) and re.fullmatch(r"[0-9a-f-]+", given)
            files = split_scores(_download(given, db, folder) if is_run_id else given, Path(folder))
            result = combine([*map(deciding.decide, files, one_each(config, len(files)))])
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
