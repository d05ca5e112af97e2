"""Model versions in the MLflow registry: pinning, fetching and tagging one, and moving an alias."""

from __future__ import annotations

import contextlib
import os
import re
import urllib.parse
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import mlflow
from mlflow.entities.model_registry.model_version_stages import ALL_STAGES
from mlflow.exceptions import MlflowException

from boostgate.errors import BoostgateError, ParameterError, suggest
from boostgate.replay.errors import RunError, one_line
from boostgate.replay.sources.pyfunc import PyfuncFolder
from boostgate.support.tracking import tracking_client, tracking_uri
from boostgate.support.urls import without_password

STAGE_TAG, CANDIDATE = "stage", "candidate"
BLOCKED_TAG, OVERRIDE_TAG = "boostgate_blocked", "boostgate_override"
# Any other stage may be a later one, and is left alone.
_EARLIER_STAGE = re.compile("|none|draft|dev|development|experiment|experimental|training|trained", re.I)
_NOT_FOUND = ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND", "INVALID_PARAMETER_VALUE")  # the last for an alias
_MAX_TAG = 5000  # the least that a back end takes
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
    registered_at: int | None = None
    tracking: str = field(default_factory=tracking_uri, repr=False)
    registry: str = field(default_factory=mlflow.get_registry_uri, repr=False)

    @property
    def label(self) -> str:
        return f"{self.name} v{self.version}"

    @property
    def identity(self) -> str:
        return self.label

    def fetched(self, folder: Path) -> Self:
        if os.path.exists(self.path):
            return self
        folder.mkdir()
        with talking_to_mlflow(f"fetch {self.label}"):
            if self.registry.startswith(("databricks", "uc:")):  # they hand out credentials only this way
                uri = f"models:/{self.name}/{self.version}"
            else:  # what models:/ does, but for any name, and without MLflow's global settings
                client = mlflow.MlflowClient(self.tracking, self.registry)
                uri = client.get_model_version_download_uri(self.name, self.version)
            path = mlflow.artifacts.download_artifacts(
                uri, dst_path=str(folder), tracking_uri=self.tracking, registry_uri=self.registry
            )
        return replace(self, path=path)


@dataclass(frozen=True, kw_only=True)
class PyfuncUri(PyfuncFolder):
    """A model by any other URI of MLflow's, or by a folder's name as it was given."""

    uri: str

    @property
    def label(self) -> str:
        return without_password(self.uri)

    def fetched(self, folder: Path) -> Self:
        if os.path.exists(self.path):
            return self
        folder.mkdir()
        with talking_to_mlflow(f"fetch {self.label}"):
            return replace(self, path=mlflow.artifacts.download_artifacts(self.uri, dst_path=str(folder)))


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
            return ModelVersion(
                name=name, version=str(found.version), alias=alias, registered_at=found.creation_timestamp
            )
        except MlflowException as error:
            if error.error_code not in _NOT_FOUND:
                raise
        raise ParameterError(_not_found(client, name, text, alias))


def pin_uri(uri: str) -> ModelVersion | None:
    """The version that a "models:/" URI names, or None for any other URI.

    As in MLflow, "@" is followed by an alias, even one of digits, and "/" by a version or a stage.
    """
    by_alias = re.fullmatch(r"models:/([^/]+)(@[^/@]+)/?", uri)
    if by_alias:
        return pin(*by_alias.groups())
    by_path = re.fullmatch(r"models:/([^/]+)/([^/]+)/?", uri)
    if not by_path:
        return None
    name, suffix = by_path.groups()
    is_stage = not suffix.isdecimal() and suffix.lower() != "latest"
    return pin(name, _newest_in_stage(name, suffix) if is_stage else suffix)


def _newest_in_stage(name: str, stage: str) -> int:
    hint = f"An alias is written models:/{name}@{stage}, and a version is a bare number."
    if stage.lower() not in map(str.lower, ALL_STAGES):
        raise ParameterError(f"{stage!r} is neither a version nor one of MLflow's stages. {hint}")
    _check_registry_exists(name)
    with talking_to_mlflow(f"look up model {name!r}"), warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # that stages are deprecated
        versions = tracking_client().get_latest_versions(name, [stage])
    if not versions:
        raise ParameterError(f"Model {name!r} has no version in the stage {stage!r}. {hint}")
    return max(int(found.version) for found in versions)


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


def set_tags(model: ModelVersion, tags: Mapping[str, str | None]) -> None:
    """None removes a tag."""
    with talking_to_mlflow(f"tag {model.label}, whose result is stored"):
        client = tracking_client()
        present = client.get_model_version(model.name, model.version).tags
        for name, value in tags.items():
            if value is not None:
                client.set_model_version_tag(model.name, model.version, name, value[:_MAX_TAG])
            elif name in present:
                client.delete_model_version_tag(model.name, model.version, name)


def withdraw_candidate(model: ModelVersion) -> bool:
    """Remove the tag stage=candidate, but no other stage. Returns whether it had that tag."""
    with talking_to_mlflow(f"read the tags of {model.label}"):
        stage = tracking_client().get_model_version(model.name, model.version).tags.get(STAGE_TAG, "")
    is_candidate = stage.strip().lower() == CANDIDATE
    if is_candidate:
        set_tags(model, {STAGE_TAG: None})
    return is_candidate


@dataclass(frozen=True)
class RegistryAlias:
    """The store's `Alias`, in MLflow."""

    model_name: str
    name: str

    def __post_init__(self) -> None:
        _check_registry_exists(self.model_name)
        if not has_tags_and_aliases():
            raise ParameterError("Open-source Unity Catalog has no aliases to move.")
        if not re.fullmatch(r"(?!latest$|v?\d+$)[\w-]{1,255}", self.name, re.A | re.I):
            raise ParameterError(
                f"{self.name!r} can't be an alias. Use letters, digits, _ and -, as in champion, "
                "and neither 'latest' nor a version's number."
            )

    def holder(self) -> str | None:
        with talking_to_mlflow(f"look up model {self.model_name!r}"):
            client = tracking_client()
            try:
                version = client.get_registered_model(self.model_name).aliases.get(self.name)
                return None if version is None else str(version)
            except MlflowException as error:
                if error.error_code not in _NOT_FOUND:
                    raise
            raise ParameterError(_not_found(client, self.model_name, self.name, self.name))

    def move_to(self, version: str | None) -> None:
        with talking_to_mlflow(f"move {self.model_name}@{self.name}"):
            if version is None:
                tracking_client().delete_registered_model_alias(self.model_name, self.name)
            else:
                tracking_client().set_registered_model_alias(self.model_name, self.name, version)

    def registered_at(self, version: str) -> int | None:
        return pin(self.model_name, version).registered_at

    def tag_promoted(self, version: str, override: str | None) -> None:
        set_tags(
            ModelVersion(name=self.model_name, version=version), {BLOCKED_TAG: None, OVERRIDE_TAG: override}
        )

    def tag_rolled_back(self, version: str, objection: str) -> None:
        model = ModelVersion(name=self.model_name, version=version)
        set_tags(model, {"boostgate_verdict": "ROLLED_BACK", BLOCKED_TAG: objection})
        withdraw_candidate(model)
