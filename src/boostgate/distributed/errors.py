"""How a cluster fails."""

from __future__ import annotations

from boostgate.errors import BoostgateError
from boostgate.model.model import Model


class ClusterError(BoostgateError):
    """The cluster can't go on. `model` holds the rounds that ended, for `init_model`; None if none did."""

    def __init__(self, message: str, model: Model | None = None) -> None:
        super().__init__(message)
        self.model = model


class WorkerLost(Exception):
    """A worker has gone with its shard. Placing the rows anew may cure that."""
