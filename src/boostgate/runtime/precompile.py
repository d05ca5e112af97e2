"""Compiles every kernel into the cache, on all cores: `python -m boostgate.runtime.precompile`.

`signatures.txt` lists the kernels with their arguments' types. So none has to run, and a machine can compile
for another CPU than its own.
"""

from __future__ import annotations

import itertools
import multiprocessing
import pkgutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.np.numpy_support import as_dtype

from boostgate.runtime.pinned import PinnedType
from boostgate.runtime.threads import available_cores

SIGNATURES = Path(__file__).with_name("signatures.txt")
_MAX_PROCESSES = 8  # each takes half a gigabyte, and the largest kernel is a fifth of the work


def spelt(kind: Any) -> str:
    """A Numba type, as an expression that `_parsed` reads."""
    match kind:
        case types.Array():
            return f"array{as_dtype(kind.dtype), kind.ndim, kind.layout, not kind.mutable, kind.aligned}"
        case PinnedType():
            return f"pinned({spelt(kind.members)})"
        case types.BaseTuple():
            owner = getattr(kind, "instance_class", None)
            name = owner and f"{owner.__module__}:{owner.__qualname__}"
            return f"members({name!r}, {', '.join(map(spelt, kind))})"
    return f"scalar({as_dtype(kind)!r})"


def _parsed(text: str) -> Any:
    names = {
        "dtype": np.dtype,
        "scalar": from_dtype,
        "pinned": PinnedType,
        "array": lambda dtype, *layout: types.Array(from_dtype(dtype), *layout[:3], aligned=layout[3]),
        "members": lambda name, *own: types.BaseTuple.from_types(own, name and pkgutil.resolve_name(name)),
    }
    return eval(text, names)


def compile_listed(lines: list[str]) -> None:
    for line in lines:
        name, arguments = line.split(" ", 1)
        pkgutil.resolve_name(name).compile(tuple(_parsed(arguments)))


def compile_all() -> None:
    """One process compiles a module, whose kernels share callees. Those with most arguments go first."""
    lines = SIGNATURES.read_text(encoding="ascii").splitlines()
    modules = [list(own) for _, own in itertools.groupby(lines, lambda line: line.partition(":")[0])]
    modules.sort(key=lambda own: -max(map(len, own)))
    n_processes = min(available_cores(), _MAX_PROCESSES)
    with ProcessPoolExecutor(n_processes, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(compile_listed, modules))


if __name__ == "__main__":
    compile_all()
