import subprocess
import sys

UNCOMPILED = """
import importlib, pkgutil, boostgate
from boostgate.cli.group import run
from boostgate.runtime.cache import KernelCache

assert run(["compile"]) == 0
for package in ("runtime", "objectives", "metrics", "tree", "linear", "explain"):
    for found in pkgutil.iter_modules(importlib.import_module(f"boostgate.{package}").__path__):
        module = importlib.import_module(f"boostgate.{package}.{found.name}")
        for name, value in vars(module).items():
            if isinstance(getattr(value, "_cache", None), KernelCache) and not value.signatures:
                print("not compiled:", module.__name__, name)
"""


def test_compile_leaves_no_kernel_out():
    done = subprocess.run([sys.executable, "-c", UNCOMPILED], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("The kernels are in ")
    assert done.stdout.splitlines()[1:] == []
