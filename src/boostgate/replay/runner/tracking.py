"""A replay's run in MLflow."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, RunTag
from mlflow.exceptions import MlflowException

from boostgate.errors import ParameterError
from boostgate.replay.errors import RunError, one_line
from boostgate.replay.result import Result
from boostgate.replay.runner.combined import CombinedResult
from boostgate.replay.runner.steps import SCORES_FILE
from boostgate.replay.sources.registry import talking_to_mlflow
from boostgate.support.tracking import legal_name, tracking_client
from boostgate.support.urls import without_password

EXPERIMENT = "boostgate-replay"
_MAX_TAG = 5000  # the least that a back end takes
_MAX_BATCH = 500  # MLflow takes 1,000 in one request


class TrackedRun:
    """It uses no global state, so a run that the caller has open stays open."""

    def __init__(self, name: str, tags: Mapping[str, str]) -> None:
        with talking_to_mlflow("start a run"):
            self._client = tracking_client()
            run = self._client.create_run(_experiment_id(self._client), tags=dict(tags), run_name=name).info
        self.id: str = run.run_id
        self._experiment_id: str = run.experiment_id
        self.scores_uri = without_password(f"{run.artifact_uri}/{SCORES_FILE}")

    def log_file(self, path: Path) -> None:
        with talking_to_mlflow(f"store {path.name}"):
            self._client.log_artifact(self.id, str(path))

    def log_metrics(self, result: Result) -> None:
        values: dict[str, float] = {"n_rows": result.n_rows}
        by_prefix = {"": result.metrics, "baseline_": result.baseline_metrics}
        for number, each in enumerate(result.holdouts if isinstance(result, CombinedResult) else (), 1):
            by_prefix |= {
                f"holdout_{number}_": each.metrics,
                f"holdout_{number}_baseline_": each.baseline_metrics,
            }
        for prefix, metrics in by_prefix.items():
            for name, value in metrics.items():
                key = legal_name(prefix + name)
                while key in values:
                    key += "_"
                values[key] = value
        now = int(time.time() * 1000)
        entries = [Metric(key, float(value), now, 0) for key, value in values.items()]
        with talking_to_mlflow("store the metrics"):
            for start in range(0, len(entries), _MAX_BATCH):
                self._client.log_batch(self.id, metrics=entries[start : start + _MAX_BATCH])

    def set_tags(self, tags: Mapping[str, str]) -> None:
        with talking_to_mlflow("tag the run"):
            self._client.log_batch(
                self.id, tags=[RunTag(name, value[:_MAX_TAG]) for name, value in tags.items()]
            )

    def end(self, status: str) -> None:
        with talking_to_mlflow("end the run"):
            self._client.set_terminated(self.id, status)

    def end_abandoned(self, find_abandoned: Callable[[Sequence[str]], list[str]]) -> None:
        """A killed gate leaves its run RUNNING. Tidying up after it is no reason for this one to fail."""
        with contextlib.suppress(RunError), talking_to_mlflow("end abandoned runs"):
            running = self._client.search_runs(
                [self._experiment_id], "attributes.status = 'RUNNING'", max_results=_MAX_BATCH
            )
            for run_id in find_abandoned([run.info.run_id for run in running]):
                self._client.set_terminated(run_id, "KILLED")


@contextlib.contextmanager
def tracked_run(name: str, tags: Mapping[str, str]) -> Iterator[TrackedRun]:
    run = TrackedRun(name, tags)
    try:
        yield run
    except BaseException as error:
        with contextlib.suppress(RunError):
            run.set_tags({"error": one_line(error)})
            run.end("FAILED" if isinstance(error, Exception) else "KILLED")
        raise
    run.end("FINISHED")


def download_scores(run_id: str, folder: str) -> str:
    with talking_to_mlflow(f"fetch the scores of run {run_id}"):
        return tracking_client().download_artifacts(run_id, SCORES_FILE, folder)


def _experiment_id(client: MlflowClient) -> str:
    if given := os.environ.get("MLFLOW_EXPERIMENT_ID"):
        return given
    # On Databricks an experiment is a file in the workspace.
    folder = "/Shared/" if str(client.tracking_uri).partition(":")[0] == "databricks" else ""
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or folder + EXPERIMENT
    if folder and not name.startswith("/"):
        raise ParameterError(
            f"Databricks needs an absolute experiment name. Set MLFLOW_EXPERIMENT_NAME to {folder + name!r}."
        )
    if (experiment := client.get_experiment_by_name(name)) is None:
        try:
            return client.create_experiment(name)
        except MlflowException:  # another gate may have been quicker
            if (experiment := client.get_experiment_by_name(name)) is None:
                raise
    if experiment.lifecycle_stage != "active":
        raise ParameterError(
            f"The MLflow experiment {name!r} is deleted. Restore it, or set MLFLOW_EXPERIMENT_NAME."
        )
    return experiment.experiment_id
