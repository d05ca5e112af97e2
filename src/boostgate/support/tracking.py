"""Which MLflow registry we talk to, so that registering a model and gating it meet in the same one."""

from __future__ import annotations

import contextlib
import logging
import os
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from boostgate.support.urls import without_password

if TYPE_CHECKING:
    from mlflow import MlflowClient

_SHORT_LIMITS = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}


def import_mlflow() -> None:
    """Import MLflow without its start-up chatter, and without telemetry unless the user asks for it."""
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    import mlflow  # noqa: F401

    for name in ("alembic", "mlflow.store.db.utils"):
        logging.getLogger(name).setLevel(logging.WARNING)


def tracking_uri() -> str:
    """What `mlflow.set_tracking_uri` or MLFLOW_TRACKING_URI says, or else `mlflow.db` in the working folder.

    That is MLflow's own default from 3.7 on, so a plain `mlflow.sklearn.log_model` lands there too.
    """
    import_mlflow()
    import mlflow

    return mlflow.get_tracking_uri()


def tracking_client(uri: str | None = None) -> MlflowClient:
    import_mlflow()
    import mlflow

    return mlflow.MlflowClient(uri or tracking_uri())


def legal_name(name: str) -> str:
    """A metric's name in the characters that MLflow takes: ndcg@10 becomes ndcg_at_10."""
    return re.sub(r"[^\w.\- ]|^\.", "_", name.replace("@", "_at_"))[:230]


@contextlib.contextmanager
def tolerating_failure(report: Callable[[str], None]) -> Iterator[None]:
    """Report an error of MLflow's in a sentence, and go on. A silent server gets seconds, not minutes."""
    unset = {name: value for name, value in _SHORT_LIMITS.items() if name not in os.environ}
    os.environ.update(unset)
    try:
        yield
    except Exception as error:  # each of MLflow's stores has errors of its own
        reason = without_password(" ".join(str(error).split()) or type(error).__name__)
        report(f"MLflow at {without_password(tracking_uri())} failed: {reason[:300].rstrip('.')}.")
    finally:
        for name in unset:
            os.environ.pop(name, None)
