"""The decorators for all compiled code.

No `parallel=True` (its thread pools break after fork and under concurrent callers) and no `fastmath`
(it assumes that there is no NaN, and reorders sums).
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import event, types

from boostgate.runtime.cache import KernelCache
from boostgate.runtime.intrinsics import binder_of

Compiled = Callable[..., Any]

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_INNER_OPTIONS = _OPTIONS | {"_nrt": False, "no_cpython_wrapper": True}


def kernel(function: Compiled) -> Compiled:
    """Compile a function that Python calls: on first use, without the GIL, cached on disk."""
    return _cached(numba.njit(**_OPTIONS)(function))


def bare_kernel(function: Compiled) -> Compiled:
    """A `kernel` that allocates nothing, and so pays for no reference counts on its arrays."""
    return _cached(numba.njit(_nrt=False, **_OPTIONS)(function))


def inner(function: Compiled) -> Compiled:
    """A function that allocates nothing and that only compiled code calls. It compiles faster."""
    # Unless it is said, `forceinline` is inherited from the first caller.
    return _one_for_all_constants(numba.njit(forceinline=False, **_INNER_OPTIONS)(function))


def inline(function: Compiled) -> Compiled:
    """A small `inner` function that is always inlined, so that the calling loop can be vectorised."""
    return _one_for_all_constants(numba.njit(forceinline=True, **_INNER_OPTIONS)(function))


def view(function: Compiled) -> Compiled:
    """An `inline` function that returns part of an array, which Numba allows only by pasting it in."""
    return numba.njit(inline="always", **_INNER_OPTIONS)(function)


def task(function: Compiled) -> Compiled:
    """An `inner` function of `(index, thread, *arguments)`. Given the arguments, it is a job to `share`."""
    return binder_of(inner(function))


def _one_for_all_constants(dispatcher: Any) -> Compiled:
    """Numba would compile the function anew for each constant argument. Inlining folds those anyway."""
    if not numba.config.DISABLE_JIT:
        template_for = dispatcher.get_call_template
        dispatcher.get_call_template = lambda given, keywords: template_for(
            tuple(map(types.unliteral, given)), keywords
        )
    return dispatcher


def _cached(dispatcher: Any) -> Compiled:
    if not numba.config.DISABLE_JIT:
        dispatcher._cache = KernelCache(dispatcher.py_func)
    return dispatcher


def read_only(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """A contiguous read-only view (a copy only if need be), so that any input meets one signature."""
    frozen = np.require(array, dtype, ["C", "A", "E"]).view()
    frozen.flags.writeable = False
    return frozen


class _FirstCompileNotice(event.Listener):
    shown = False

    def on_start(self, event: Any) -> None:
        # This hears of everyone's functions, not only of ours.
        if self.shown or not isinstance(getattr(event.data["dispatcher"], "_cache", None), KernelCache):
            return
        self.shown = True
        if sys.stderr is not None and sys.stderr.isatty():
            print("boostgate: compiling kernels for this machine; later runs reuse them.", file=sys.stderr)

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _FirstCompileNotice())
