"""Compiled kernels on disk: those that were built with the package, and a cache for all others.

Numba's own cache misses edits to a callee in another file, trusts damaged machine code, lets two processes
race for one slot, and ignores a folder that it can't write to. Here each signature has its own file, whose
checksum covers the code and the sources of all kernels.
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

import llvmlite.binding
import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import AppDirs

from boostgate.support.files import atomic_write

PACKAGE = Path(__file__).parent.parent
BUILT = PACKAGE / "runtime" / "built"

_V3 = "cx16 sahf popcnt sse3 ssse3 sse4.1 sse4.2 avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave"
# The levels that kernels are built for, the best first, and what each needs of a CPU.
LEVELS = {"x86-64-v4": f"{_V3} avx512f avx512bw avx512cd avx512dq avx512vl", "x86-64-v3": _V3}

_HOLDS_KERNELS = re.compile(rb"^@(kernel|bare_kernel|inner|inline|view|task|intrinsic)\b", re.MULTILINE)
# These hold no compiled code, but it depends on them. A test keeps the list complete.
_ALSO_COMPILED_IN = ("runtime/jit.py", "runtime/pinned.py", "tree/arrays.py")
_DIGEST_BYTES = 32


def cache_folders() -> list[Path]:
    """All are read, and the first that allows it is written to."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "boostgate")]
    return [PACKAGE / "__pycache__" / "kernels", Path(AppDirs("boostgate", False).user_cache_dir)]


@functools.cache
def usable_levels() -> list[str]:
    """Those that this CPU can run; none if the user has told Numba what to compile for."""
    config = numba.config
    if config.CPU_NAME is not None or config.CPU_FEATURES is not None or not config.ENABLE_AVX:
        return []
    try:
        features = llvmlite.binding.get_host_cpu_features()
    except RuntimeError:
        return []
    return [level for level, needs in LEVELS.items() if all(map(features.get, needs.split()))]


def kernel_sources() -> dict[str, bytes]:
    sources = {path.relative_to(PACKAGE).as_posix(): path.read_bytes() for path in PACKAGE.rglob("*.py")}
    return {
        name: text
        for name, text in sources.items()
        if name in _ALSO_COMPILED_IN or _HOLDS_KERNELS.search(text)
    }


@functools.cache
def _compiled_from() -> bytes:
    versions = numba.__version__, llvmlite.__version__
    return hashlib.sha256(repr((sorted(kernel_sources().items()), versions)).encode()).digest()


def _checksum(payload: bytes) -> bytes:
    return hashlib.sha256(_compiled_from() + payload).digest()


class KernelCache(NullCache):
    """For a module-level function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__name__}"

    def _paths(self, signature: Any, codegen: Any) -> tuple[list[Path], list[Path]]:
        """Where it may have been built, and where it is cached."""
        triple, cpu, features = codegen.magic_tuple()
        variant = str(signature), triple, sys.implementation.cache_tag, bool(numba.config.BOUNDSCHECK)
        stem = f"{self._name}.{_short_hash(variant)}"
        own = f"{stem}.{cpu if cpu in LEVELS and not features else _short_hash((cpu, features))}.nbc"
        return [BUILT / f"{stem}.{level}.nbc" for level in usable_levels()], [
            each / own for each in cache_folders()
        ]

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        built, cached = self._paths(sig, target_context.codegen())
        for path in built + cached:
            with contextlib.suppress(OSError):
                stored = path.read_bytes()
                checksum, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
                if checksum == _checksum(payload):
                    rtsys.initialize(target_context)  # all that loading needs; the compiler stays unloaded
                    return CompileResult._rebuild(target_context, *pickle.loads(payload))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # addresses that are valid in this process only
            return
        payload = dumps(cres._reduce())
        for path in self._paths(sig, cres.codegen)[1]:
            with contextlib.suppress(OSError):  # a full or read-only disk only costs the next start
                path.parent.mkdir(parents=True, exist_ok=True)
                with atomic_write(path, durable=False) as file:
                    file.write(_checksum(payload) + payload)
                return


def _short_hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]
