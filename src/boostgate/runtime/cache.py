"""The disk cache of compiled kernels.

Numba's own misses edits to a callee in another file, trusts damaged machine code, and lets two processes
race for one slot. Here each signature has its own file, whose checksum covers the code and its sources.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.serialize import dumps

from boostgate.runtime.files import atomic_write

_PACKAGE = Path(__file__).parent.parent
_IMPORT = re.compile(rb"^from boostgate\.([\w.]+) import", re.MULTILINE)
_DEFINES_KERNELS = re.compile(rb"^@(kernel|bare_kernel|inner|inline|intrinsic)", re.MULTILINE)
_DIGEST_BYTES = 32


@functools.cache
def _source_digest(path: Path) -> bytes:
    """A hash of a module and, if it holds compiled code, of the modules that it imports from."""
    try:
        source = path.read_bytes()
    except OSError:
        return b""
    digest = hashlib.sha256(source)
    if _DEFINES_KERNELS.search(source):
        for module in _IMPORT.findall(source):
            digest.update(_source_digest(_PACKAGE / (module.decode().replace(".", "/") + ".py")))
    return digest.digest()


class _CheckedFiles:
    def __init__(self, folder: str, function: Callable[..., Any]) -> None:
        self._folder = Path(folder)
        self._source = Path(function.__code__.co_filename)
        self._name = f"{self._source.stem}.{function.__name__}"

    def _path(self, key: tuple[Any, ...]) -> Path:
        signature, cpu, (_, closure) = key
        variant = (str(signature), cpu, closure, sys.version_info[:2], numba.config.BOUNDSCHECK)
        return self._folder / f"{self._name}.{hashlib.sha256(repr(variant).encode()).hexdigest()[:16]}.nbc"

    def _checksum(self, payload: bytes) -> bytes:
        return hashlib.sha256(_source_digest(self._source) + numba.__version__.encode() + payload).digest()

    def load(self, key: tuple[Any, ...]) -> Any:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        return pickle.loads(payload) if checksum == self._checksum(payload) else None

    def save(self, key: tuple[Any, ...], compiled: Any) -> None:
        payload = dumps(compiled)
        with atomic_write(self._path(key), durable=False) as file:
            file.write(self._checksum(payload) + payload)


class _KernelCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file: Any = _CheckedFiles(self.cache_path, function)

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full or read-only disk only costs the next start
            super().save_overload(sig, data)


def cache_for(function: Callable[..., Any]) -> Any:
    try:
        return _KernelCache(function)
    except RuntimeError:  # neither the install nor the home folder is writable
        return NullCache()
