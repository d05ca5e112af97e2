"""The envelope of a model file: a JSON header and flat arrays under a checksum. See docs/model-file.md."""

from __future__ import annotations

import hashlib
import json
import math
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from boostgate.errors import ModelFileError
from boostgate.model.reading import MAX_FILE_BYTES

MAGIC = b"\x89BGM\r\n\x1a\n"  # like PNG's, it shows a transfer in text mode
VERSION = 1

_PREAMBLE = struct.Struct("<8sIIQ")  # magic, version, bytes of the header, bytes of the file
_CHECKSUM_BYTES = 32
_ALIGNMENT = 8
_TYPES = {
    name: np.dtype(name).newbyteorder("<")
    for name in ("bool", "uint8", "int32", "uint32", "int64", "float64")
}


def pack(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> bytes:
    table = [{"name": name, "type": a.dtype.name, "shape": a.shape} for name, a in arrays.items()]
    text = json.dumps({**header, "arrays": table}, separators=(",", ":")).encode()
    parts = [_padded(text, b" ")]
    parts += [_padded(a.astype(_TYPES[a.dtype.name], copy=False).tobytes(), b"\0") for a in arrays.values()]
    size = _PREAMBLE.size + sum(map(len, parts)) + _CHECKSUM_BYTES
    if size > MAX_FILE_BYTES:
        raise ModelFileError(f"The model would take {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}.")
    body = b"".join([_PREAMBLE.pack(MAGIC, VERSION, len(parts[0]), size), *parts])
    return body + hashlib.sha256(body).digest()


def unpack(content: bytes) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header, and read-only arrays that share the memory of `content`."""
    header_end = _PREAMBLE.size + _check_envelope(content)
    body = memoryview(content)[:-_CHECKSUM_BYTES]
    if header_end > len(body):
        raise ModelFileError("its header is longer than the file")
    header = json.loads(bytes(body[_PREAMBLE.size : header_end]))
    arrays = {}
    start = header_end
    for entry in header["arrays"]:
        name, dtype, shape = entry["name"], _TYPES[entry["type"]], entry["shape"]
        if len(shape) > 2 or not all(type(length) is int and length >= 0 for length in shape):
            raise ModelFileError(f"the array {name!r} has the shape {shape}")
        size = math.prod(shape) * dtype.itemsize
        if start + size > len(body):
            raise ModelFileError(f"the array {name!r} runs past the end of the file")
        stored = np.frombuffer(body[start : start + size], dtype).reshape(shape)
        if dtype.kind == "b" and stored.view(np.uint8).max(initial=0) > 1:
            raise ModelFileError(f"the array {name!r} holds other values than true and false")
        arrays[name] = stored.astype(dtype.newbyteorder("="), copy=False)
        start += size + -size % _ALIGNMENT
    if start != len(body):
        raise ModelFileError("it holds more than its header lists")
    return header, arrays


def _check_envelope(content: bytes) -> int:
    """The header's length, once the file is known to be ours, whole and unaltered."""
    if not content:
        raise ModelFileError("it is empty")
    if not MAGIC.startswith(content[: len(MAGIC)]):
        raise ModelFileError(
            "it is not a boostgate model file. For XGBoost's or LightGBM's, use from_xgboost or from_lightgbm"
        )
    if len(content) < _PREAMBLE.size + _CHECKSUM_BYTES:
        raise ModelFileError(f"it is truncated after {len(content)} bytes. Copy or save it again")
    _, version, header_bytes, size = _PREAMBLE.unpack_from(content)
    if version > VERSION:
        raise ModelFileError(
            f"its format version {version} is newer than version {VERSION}, which this release reads. "
            "Upgrade boostgate"
        )
    if len(content) < size:
        raise ModelFileError(f"it is truncated to {len(content)} of {size} bytes. Copy or save it again")
    checksum = hashlib.sha256(memoryview(content)[:-_CHECKSUM_BYTES]).digest()
    if len(content) > size or version < 1 or checksum != content[-_CHECKSUM_BYTES:]:
        raise ModelFileError(
            "it was altered or damaged, as its checksum does not match. Copy or save it again"
        )
    return header_bytes


def _padded(part: bytes, filler: bytes) -> bytes:
    return part + filler * (-len(part) % _ALIGNMENT)
