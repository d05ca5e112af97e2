"""A folder with a registry and a results database of its own, so that a demo never touches real ones."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from boostgate.errors import ParameterError
from boostgate.support.tracking import import_mlflow

_REDIRECTING = ("MLFLOW_EXPERIMENT_ID", "MLFLOW_EXPERIMENT_NAME", "MLFLOW_RUN_ID", "BOOSTGATE_DB")
_URIS = ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI")


@contextlib.contextmanager
def workspace(folder: str | os.PathLike[str]) -> Iterator[Path]:
    """Work inside the folder, where the commands' defaults find the same files afterwards."""
    path = Path(folder).absolute()
    if path.exists() and not path.is_dir():
        raise ParameterError(f"{os.fspath(folder)} is a file. Give a folder for the demo.")
    path.mkdir(parents=True, exist_ok=True)
    import_mlflow()
    import mlflow

    before = {name: os.environ.pop(name, None) for name in (*_REDIRECTING, *_URIS)}
    logger = logging.getLogger("mlflow")
    level = logger.level
    try:
        logger.setLevel(logging.ERROR)
        with contextlib.chdir(path):
            mlflow.set_tracking_uri(None)  # type: ignore[arg-type]
            mlflow.set_registry_uri(None)  # type: ignore[arg-type]
            yield path
    finally:
        logger.setLevel(level)
        os.environ.update({name: value for name, value in before.items() if value is not None})
