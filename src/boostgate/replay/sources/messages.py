"""What passes between the gate and a model's process."""

from __future__ import annotations

import dataclasses
import enum
import io
import pickle
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.support.garbage import collection_paused

_PLAIN_TYPES: dict[type, Any] = {str: str, int: int, float: float, Mapping: dict, Sequence: list}
_SHARED_PACKAGES = {"boostgate", "dateutil", "numpy", "pandas", "pyarrow", "pytz", "scipy"}
_SHARED_PACKAGES |= sys.stdlib_module_names


@dataclass(frozen=True)
class Raised:
    """An exception, as text: its class may exist only in the model's process."""

    summary: str
    traceback: str = ""


def send(channel: Connection, message: Any) -> None:
    stream = io.BytesIO()
    _PlainPickler(stream, protocol=5).dump(message)
    channel.send_bytes(stream.getbuffer())


def receive(channel: Connection) -> Any:
    """Raises EOFError or OSError if the other side has gone."""
    content = channel.recv_bytes()
    with collection_paused():
        return pickle.loads(content)


def pack_rows(rows: pa.RecordBatch) -> pa.Buffer:
    """Pickling a slice would copy all of the batch that it was cut from."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_batch(rows)
    return sink.getvalue()


def unpack_rows(packed: pa.Buffer) -> pa.RecordBatch:
    return pa.ipc.open_stream(packed).read_next_batch()


class _PlainPickler(pickle.Pickler):
    """Sends objects of a model's own classes as plain values, so that the gate never imports its code."""

    def reducer_override(self, value: Any) -> Any:
        owner = value if isinstance(value, type) or callable(value) else type(value)
        if (getattr(owner, "__module__", None) or "builtins").partition(".")[0] in _SHARED_PACKAGES:
            return NotImplemented
        return _itself, (_plain(value),)


def _itself(value: Any) -> Any:
    return value


def _plain(value: Any) -> Any:
    if isinstance(value, type):
        return object
    if isinstance(value, enum.Enum):
        return value.value
    if dataclasses.is_dataclass(value):
        return {entry.name: getattr(value, entry.name) for entry in dataclasses.fields(value)}
    for method in ("model_dump", "_asdict", "to_pandas"):  # pydantic, named tuples, other frames
        if hasattr(value, method):
            return getattr(value, method)()
    if hasattr(value, "detach"):  # a torch tensor
        return value.detach().cpu().numpy()
    for kind, plain in _PLAIN_TYPES.items():
        if isinstance(value, kind):
            return plain(value)
    if hasattr(value, "__array__"):
        return np.asarray(value)
    return object()  # no suite can read it
