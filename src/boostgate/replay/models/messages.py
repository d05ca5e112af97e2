"""What the gate and a model's process say to each other."""

from __future__ import annotations

import dataclasses
import enum
import io
import pickle
import socket
import struct
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.replay.models.collector import collection_paused

_LENGTH = struct.Struct("<Q")
_PLAIN_TYPES: dict[type, Any] = {str: str, int: int, float: float, Mapping: dict, Sequence: list}
_SHARED_PACKAGES = {
    "boostgate",
    "dateutil",
    "numpy",
    "pandas",
    "pyarrow",
    "pytz",
    "scipy",
    *sys.stdlib_module_names,
}


@dataclass(frozen=True)
class Traits:
    """What only the loaded model can tell."""

    classes: tuple[Any, ...] | None = None
    has_probabilities: bool = False
    feature_names: tuple[str, ...] | None = None  # as it was fitted
    text_is_categorical: bool = False
    categorical: tuple[str, ...] = ()


@dataclass(frozen=True)
class Layout:
    """What must be known of the whole dataset, so that a column has the same type in every batch."""

    categories: Mapping[str, pa.Array] = field(default_factory=dict)
    with_nulls: frozenset[str] = frozenset()
    probabilities: bool = False


@dataclass(frozen=True)
class Raised:
    """An exception, as text: its class may exist only in the model's process."""

    summary: str
    traceback: str = ""


class CastError(Exception):
    def __init__(self, column: str, row: int | None, problem: str) -> None:
        super().__init__(column, row, problem)
        self.column, self.row, self.problem = column, row, problem


def send(channel: socket.socket, message: Any) -> None:
    stream = io.BytesIO()
    buffers: list[pickle.PickleBuffer] = []
    _PlainPickler(stream, protocol=5, buffer_callback=buffers.append).dump(message)
    parts = [stream.getbuffer(), *(buffer.raw() for buffer in buffers)]
    channel.sendall(struct.pack(f"<{len(parts) + 1}Q", len(parts), *(part.nbytes for part in parts)))
    for part in parts:
        if part.nbytes:
            channel.sendall(part)


def receive(channel: socket.socket) -> Any:
    """Raises EOFError if the other side has gone."""
    (n_parts,) = _LENGTH.unpack(_read(channel, _LENGTH.size))
    lengths = struct.unpack(f"<{n_parts}Q", _read(channel, n_parts * _LENGTH.size))
    body, *buffers = (_read(channel, length) for length in lengths)
    with collection_paused():
        return pickle.loads(body, buffers=buffers)


def pack_rows(rows: pa.RecordBatch) -> pa.Buffer:
    """Pickling a slice would copy all of the batch that it was cut from."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_batch(rows)
    return sink.getvalue()


def unpack_rows(packed: pa.Buffer) -> pa.RecordBatch:
    return pa.ipc.open_stream(packed).read_next_batch()


def _read(channel: socket.socket, length: int) -> memoryview:
    content = rest = np.empty(length, np.uint8).data
    while rest.nbytes:
        if not (n_read := channel.recv_into(rest)):
            raise EOFError
        rest = rest[n_read:]
    return content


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
