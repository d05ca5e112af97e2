"""Finds the types that the kernels are called with. `make signatures` lists them for the build."""

import importlib
import re

from boostgate.runtime.cache import KernelCache, kernel_sources
from boostgate.runtime.precompile import SIGNATURES, spelt
from tests.runtime.warm_up import warm_up


def kernels():
    for path in sorted(kernel_sources()):
        module = importlib.import_module(
            "boostgate." + re.sub(r"(/__init__)?\.py$", "", path).replace("/", ".")
        )
        for name, value in vars(module).items():
            if (
                isinstance(getattr(value, "_cache", None), KernelCache)
                and value.__module__ == module.__name__
            ):
                yield f"{module.__name__}:{name}", value


def lines():
    """For a new process, in which nothing else has called a kernel."""
    warm_up()
    for name, kernel in sorted(kernels()):
        if not kernel.signatures:
            raise SystemExit(f"Nothing in tests/runtime/warm_up.py calls {name}.")
        yield from sorted(f"{name} [{', '.join(map(spelt, types))}]" for types in kernel.signatures)


if __name__ == "__main__":
    SIGNATURES.write_text("".join(f"{line}\n" for line in lines()), encoding="ascii")
