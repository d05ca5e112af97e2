import subprocess
import sys
from pathlib import Path

from boostgate.cli.group import run

NOTHING_LEFT = """
from tests.runtime import signatures

assert list(signatures.lines()) == signatures.SIGNATURES.read_text().splitlines(), "Run `make signatures`."
assert not [name for name, kernel in signatures.kernels() if kernel.stats.cache_misses]
"""
BUILD_IMPORTS = """
import pkgutil, sys
for name in "dask distributed mlflow narwhals pandas pyarrow pydantic rich scipy sklearn".split():
    sys.modules[name] = None
from boostgate.runtime.precompile import SIGNATURES, _parsed
for line in SIGNATURES.read_text().splitlines():
    pkgutil.resolve_name(line.split()[0]), _parsed(line.split(" ", 1)[1])
"""


def python(code):
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_compile_leaves_no_kernel_out(capsys):
    assert run(["compile"]) == 0
    assert capsys.readouterr().out.startswith("The kernels are in ")
    python(NOTHING_LEFT)


def test_kernels_import_with_only_what_the_build_installs():
    python(BUILD_IMPORTS)
