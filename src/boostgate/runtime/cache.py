"""The disk cache of compiled kernels.

Numba's own misses edits to a callee in another file, trusts damaged machine code, lets two processes race
for one slot, and ignores a folder that it can't write to. Here each signature has a file of its own, whose
checksum covers the code and its sources.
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
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import AppDirs

from boostgate.support.files import atomic_write

_PACKAGE = Path(__file__).parent.parent
_IMPORT = re.compile(rb"^from boostgate\.([\w.]+) import", re.MULTILINE)
_DEFINES_KERNELS = re.compile(rb"^@(kernel|bare_kernel|inner|inline|view|task|intrinsic)", re.MULTILINE)
_DIGEST_BYTES = 32


def cache_folders() -> list[Path]:
    """All are read, and the first that allows it is written to."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "boostgate")]
    return [_PACKAGE / "__pycache__" / "kernels", Path(AppDirs("boostgate", False).user_cache_dir)]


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


class KernelCache(NullCache):
    """For a module-level function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._source = Path(function.__code__.co_filename)
        self._name = f"{function.__module__}.{function.__name__}"

    def _paths(self, signature: Any, codegen: Any) -> list[Path]:
        variant = str(signature), codegen.magic_tuple(), sys.version_info[:2], numba.config.BOUNDSCHECK
        name = f"{self._name}.{hashlib.sha256(repr(variant).encode()).hexdigest()[:16]}.nbc"
        return [folder / name for folder in cache_folders()]

    def _checksum(self, payload: bytes) -> bytes:
        return hashlib.sha256(_source_digest(self._source) + numba.__version__.encode() + payload).digest()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        for path in self._paths(sig, target_context.codegen()):
            with contextlib.suppress(OSError):
                stored = path.read_bytes()
                checksum, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
                if checksum == self._checksum(payload):
                    rtsys.initialize(target_context)  # all that loading needs; the compiler stays unloaded
                    return CompileResult._rebuild(target_context, *pickle.loads(payload))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # addresses that are valid in this process only
            return
        payload = dumps(cres._reduce())
        for path in self._paths(sig, cres.codegen):
            with contextlib.suppress(OSError):  # a full or read-only disk only costs the next start
                path.parent.mkdir(parents=True, exist_ok=True)
                with atomic_write(path, durable=False) as file:
                    file.write(self._checksum(payload) + payload)
                return
