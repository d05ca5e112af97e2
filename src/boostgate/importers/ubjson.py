"""Universal Binary JSON (draft 12), in which XGBoost saves its models."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from boostgate.support.model_files import require

MAX_NESTING = 32

_FORMATS = {b"i": ">b", b"U": ">B", b"I": ">h", b"l": ">i", b"L": ">q", b"d": ">f", b"D": ">d"}
_FORMATS |= {b"u": ">H", b"m": ">I", b"M": ">Q"}  # XGBoost's additions, for unsigned categories
_NUMBERS = {marker: struct.Struct(code) for marker, code in _FORMATS.items()}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def parse_ubjson(content: bytes) -> Any:
    """Dictionaries, lists and plain values; a typed array of numbers becomes a NumPy array."""
    reader = _UbjsonReader(content)
    value = reader.value(reader.take(1), 0)
    require(reader.position == len(content), "data follows the end of the model")
    return value


def to_ubjson(value: Any) -> bytes:
    """Of dictionaries, lists, text, integers and floats. The last become float32, as XGBoost wants them."""
    if isinstance(value, dict):
        # A key is a text without the marker of one.
        return b"{%b}" % b"".join(to_ubjson(key)[1:] + to_ubjson(item) for key, item in value.items())
    if isinstance(value, list):
        return b"[%b]" % b"".join(map(to_ubjson, value))
    if isinstance(value, str):
        return b"S" + to_ubjson(len(value.encode())) + value.encode()
    marker = b"d" if isinstance(value, float) else b"L"
    return marker + _NUMBERS[marker].pack(value)


class _UbjsonReader:
    """Every value consumes at least a byte, so the time and memory spent follow the size of the file."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self.position = 0

    def take(self, size: int) -> bytes:
        start = self.position
        self.position += size
        if self.position > len(self._content):
            require(False, "it ends in the middle of a value")
        return self._content[start : self.position]

    def value(self, marker: bytes, depth: int) -> Any:
        if number := _NUMBERS.get(marker):
            return number.unpack(self.take(number.size))[0]
        if marker == b"S":
            return self._text()
        if marker == b"C":
            return self.take(1).decode()
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        require(marker in (b"[", b"{"), f"byte {self.position - 1} starts no UBJSON value")
        require(depth < MAX_NESTING, f"it is nested more than {MAX_NESTING} deep")
        return self._container(marker == b"{", depth + 1)

    def _container(self, is_object: bool, depth: int) -> Any:
        item_marker = self.take(1) if self._skip(b"$") else None
        count = self._length() if self._skip(b"#") else None
        if item_marker is not None:
            require(count is not None and item_marker not in _CONSTANTS, "a typed array is malformed")
        if item_marker in _FORMATS and count is not None and not is_object:
            dtype = np.dtype(_FORMATS[item_marker])
            return np.frombuffer(self.take(count * dtype.itemsize), dtype)
        keys: list[str] = []
        items: list[Any] = []
        while len(items) != count and not (count is None and self._skip(b"}" if is_object else b"]")):
            if is_object:
                keys.append(self._text())
            items.append(self.value(item_marker or self.take(1), depth))
        return dict(zip(keys, items, strict=True)) if is_object else items

    def _skip(self, marker: bytes) -> bool:
        found = self._content.startswith(marker, self.position)
        self.position += found
        return found

    def _length(self) -> int:
        marker = self.take(1)
        length = self.value(marker, 0) if marker in _NUMBERS else None
        if not isinstance(length, int) or length < 0:
            require(False, f"the length before byte {self.position} is not valid")
        return length  # type: ignore[return-value]

    def _text(self) -> str:
        return self.take(self._length()).decode()
