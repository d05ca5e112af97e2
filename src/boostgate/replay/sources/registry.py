"""Model versions in the MLflow registry: pinning one, fetching it, and marking it."""

from __future__ import annotations

import contextlib
import os
import re
import urllib.parse
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import mlflow
from mlflow.exceptions import MlflowException

from boostgate.errors import BoostgateError, ParameterError, suggest
from boostgate.replay.errors import RunError, one_line
from boostgate.replay.sources.pyfunc import PyfuncFolder
from boostgate.support.tracking import tracking_client, tracking_uri
from boostgate.support.urls import without_password

STAGE_TAG, CANDIDATE = "stage", "candidate"
# Any other stage may be a later one, and is left alone.
_EARLIER_STAGE = re.compile("|none|draft|dev|development|experiment|experimental|training|trained", re.I)
_NOT_FOUND = ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND", "INVALID_PARAMETER_VALUE")  # the last for an alias
_CLIENT_SETTINGS = {
    # By MLflow's defaults, each request to a server that has stopped takes four minutes to fail.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    # Its links would land among the results on standard output, password and all.
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


@dataclass(frozen=True, kw_only=True)
class ModelVersion(PyfuncFolder):
    """It holds its servers' addresses, as a Dask worker may have other settings."""

    name: str
    version: str
    alias: str | None = None
    tracking: str = field(default_factory=tracking_uri, repr=False)
    registry: str = field(default_factory=mlflow.get_registry_uri, repr=False)

    @property
    def label(self) -> str:
        return f"{self.name} v{self.version}"

    def fetched(self, folder: Path) -> Self:
        if os.path.exists(self.path):
            return self
        folder.mkdir()
        with talking_to_mlflow(f"fetch {self.label}"):
            if self.registry.startswith(
                ("databricks", "uc:")
            ):  # these hand out credentials only by this route
                uri = f"models:/{self.name}/{self.version}"
            else:  # what models:/ does, but for any name, and without MLflow's global settings
                client = mlflow.MlflowClient(self.tracking, self.registry)
                uri = client.get_model_version_download_uri(self.name, self.version)
            path = mlflow.artifacts.download_artifacts(
                uri, dst_path=str(folder), tracking_uri=self.tracking, registry_uri=self.registry
            )
        return replace(self, path=path)


@contextlib.contextmanager
def talking_to_mlflow(purpose: str) -> Iterator[None]:
    """Turn whatever MLflow or its back ends raise into a RunError."""
    added = {name: value for name, value in _CLIENT_SETTINGS.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    except BoostgateError:
        raise
    except Exception as error:
        where = without_password(tracking_uri())
        raise RunError(f"MLflow at {where} failed to {purpose}: {one_line(error, 400)}") from None
    finally:
        for name in added:
            os.environ.pop(name, None)


def pin(name: str, reference: str | int) -> ModelVersion:
    """The version that a number or an alias stands for at this moment."""
    text = str(reference).strip()
    if text.removeprefix("@").lower() == "latest":
        raise ParameterError(
            f"'latest' may move, and is refused. Give the version number of {name!r}, or an alias."
        )
    _check_registry_exists(name)
    number = re.fullmatch(r"[vV]?([0-9]{1,9})", text)
    alias = None if number else text.removeprefix("@")
    if alias is not None and not has_tags_and_aliases():
        raise ParameterError(
            f"Open-source Unity Catalog has no aliases. Give the version number of {name!r}."
        )
    with talking_to_mlflow(f"look up model {name!r}"):
        client = tracking_client()
        try:
            if number:
                found = client.get_model_version(name, str(int(number[1])))
            else:
                found = client.get_model_version_by_alias(name, str(alias))
            return ModelVersion(name=name, version=str(found.version), alias=alias)
        except MlflowException as error:
            if error.error_code not in _NOT_FOUND:
                raise
        raise ParameterError(_not_found(client, name, text, alias))


def has_tags_and_aliases() -> bool:
    """MLflow implements neither for open-source Unity Catalog."""
    return not mlflow.get_registry_uri().startswith("uc:")


def _check_registry_exists(name: str) -> None:
    """Asking would create an empty registry."""
    uri = mlflow.get_registry_uri()
    path = urllib.parse.unquote(uri.removeprefix("sqlite:///").partition("?")[0])
    if (
        uri.startswith("sqlite:///")
        and not os.path.exists(path)
        and not os.path.exists(uri.removeprefix("sqlite:///"))
    ):
        raise ParameterError(
            f"There is no model {name!r}, as there is no MLflow registry at {path}. Set MLFLOW_TRACKING_URI, "
            "or register a model with `boostgate train --register`."
        )


def _not_found(client: mlflow.MlflowClient, name: str, reference: str, alias: str | None) -> str:
    try:
        model = client.get_registered_model(name)
    except MlflowException:
        names = [model.name for model in client.search_registered_models(max_results=1000)]
        where = without_password(mlflow.get_registry_uri())
        hint = suggest(name, names) if names else "It is empty."
        return f"The registry at {where} has no model {name!r}. {hint}"
    if alias is not None:
        hint = suggest(alias, model.aliases) if model.aliases else "Give a version number."
        return f"Model {name!r} has no alias {alias!r}. {hint}"
    newest = max((int(version.version) for version in model.latest_versions or ()), default=None)
    return f"Model {name!r} has no version {reference}." + (f" Its newest is {newest}." if newest else "")


def stage_of(model: ModelVersion) -> str | None:
    """`candidate`, a later stage, or None. MLflow's own older stages count as well as the tag."""
    with talking_to_mlflow(f"read the tags of {model.label}"):
        version = tracking_client().get_model_version(model.name, model.version)
    stages = [stage.strip() for stage in (version.current_stage or "", version.tags.get(STAGE_TAG, ""))]
    stage = next((stage for stage in stages if not _EARLIER_STAGE.fullmatch(stage)), None)
    return CANDIDATE if stage and stage.lower() == CANDIDATE else stage


def mark_candidate(model: ModelVersion) -> None:
    with talking_to_mlflow(f"tag {model.label}, which passed and whose result is stored"):
        tracking_client().set_model_version_tag(model.name, model.version, STAGE_TAG, CANDIDATE)
