import subprocess
import sys

UNCOMPILED = """
import importlib.util, pkgutil, boostgate
from pathlib import Path
from boostgate.cli.group import run
from boostgate.runtime.cache import KernelCache

assert run(["compile"]) == 0
for found in pkgutil.walk_packages(boostgate.__path__, "boostgate."):
    if "kernel" in Path(importlib.util.find_spec(found.name).origin).read_text():
        for name, value in vars(importlib.import_module(found.name)).items():
            if isinstance(getattr(value, "_cache", None), KernelCache) and not value.signatures:
                print("not compiled:", found.name, name)
"""


def test_compile_leaves_no_kernel_out():
    done = subprocess.run([sys.executable, "-c", UNCOMPILED], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("The kernels are in ")
    assert done.stdout.splitlines()[1:] == []
