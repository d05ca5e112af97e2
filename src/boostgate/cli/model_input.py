"""A file as the batches that a fitted model takes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from boostgate.data.dataset import as_list
from boostgate.data.files.base import BATCH_ROWS
from boostgate.data.files.options import ReadOptions
from boostgate.data.files.roles import Roles
from boostgate.data.files.streaming import Batch, stream
from boostgate.data.messages import warn
from boostgate.model.model import Model

_BATCH_CELLS = 1 << 23


def recorded_roles(model: Model, wanted: Sequence[str], **given: Any) -> Roles:
    """The roles that flags give, and for the other `wanted` ones the columns of training."""
    recorded: dict[str, Any] = {
        role: as_list(model.columns.get(role)) for role in wanted if not given.get(role)
    }
    return Roles(
        **(given | recorded),
        optional=[role for role in recorded if role != "target"],
        classes=model.classes,
    )


def batches_for(
    model: Model, path: str, roles: Roles, reading: ReadOptions, n_results: int
) -> Iterator[Batch]:
    """`n_results` is how many numbers the caller makes of each row."""
    batch_rows = min(BATCH_ROWS, max(64, _BATCH_CELLS // (len(model.feature_names) + n_results)))
    for batch in stream(path, model._schema, roles, reading, batch_rows):
        if batch.first_row == 0 and roles.offset and batch.dataset.offsets is None:
            warn(f"{path} lacks the offset column {roles.offset[0]!r} of training, so the offset is 0.")
        if batch.first_row == 0 and roles.weight and batch.dataset.weights is None:
            warn(f"{path} lacks the weight column {roles.weight[0]!r} of training, so all rows count alike.")
        yield batch
