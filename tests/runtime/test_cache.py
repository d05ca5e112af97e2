"""Kernels on disk: the cache, and those that are built with the package."""

import ast
import os
import shutil
import subprocess
import sys

import pytest

from boostgate.runtime import cache

CALL = """
from boostgate.runtime.hashing import mark_sample, np
chosen = np.zeros(9, bool)
mark_sample(0, 0, 1.0, chosen)
print(chosen.sum(), 'loaded' if mark_sample.stats.cache_hits else 'compiled')
"""
BUILD = """
from boostgate.runtime.precompile import SIGNATURES, compile_listed
compile_listed([line for line in SIGNATURES.read_text().splitlines() if ":mark_sample " in line])
"""


@pytest.fixture
def package(tmp_path):
    """A copy of the package, without compiled kernels, that `python` imports."""
    return shutil.copytree(
        cache.PACKAGE, tmp_path / "boostgate", ignore=shutil.ignore_patterns("__pycache__", "built")
    )


def python(package, code, folder="cache", **settings):
    usual = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment = usual | {"NUMBA_CACHE_DIR": str(package.parent / folder), **settings}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=package.parent, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def damage(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 3] ^= 1
    file.write_bytes(content)


def test_damaged_files_are_compiled_again(package):
    assert python(package, CALL) == "9 compiled"
    (file,) = package.parent.rglob("*.nbc")
    damage(file)
    assert (python(package, CALL), python(package, CALL)) == ("9 compiled", "9 loaded")


def test_it_works_with_nowhere_to_write(package):
    (package.parent / "file").touch()  # unlike permissions, a file in the way also stops root
    assert python(package, CALL, "file/cache") == "9 compiled"


def test_an_edit_to_a_callee_in_another_file_recompiles_its_caller(package):
    callee = "from boostgate.runtime.jit import inner\n@inner\ndef answer():\n    return {}\n"
    # Not even an import that hides from a search for it matters.
    (package / "caller.py").write_text(
        "import importlib\nfrom boostgate.runtime.jit import bare_kernel\n"
        "answer = importlib.import_module('boostgate.callee').answer\n"
        "@bare_kernel\ndef ask():\n    return answer()\n"
    )
    ask = "from boostgate.caller import ask; print(ask(), bool(ask.stats.cache_hits))"
    (package / "callee.py").write_text(callee.format(1))
    assert python(package, ask) == "1 False"
    (package / "errors.py").write_text((package / "errors.py").read_text() + "# no kernel reads this\n")
    assert python(package, ask) == "1 True"
    (package / "callee.py").write_text(callee.format(22))
    assert python(package, ask) == "22 False"


@pytest.mark.skipif(not cache.usable_levels(), reason="needs an x86-64 CPU with AVX2")
def test_built_kernels_serve_unless_another_cpu_is_asked_for_or_they_are_damaged(package):
    python(package, BUILD, "build", NUMBA_CPU_NAME="x86-64-v3", NUMBA_CPU_FEATURES="")
    built = shutil.copytree(package.parent / "build" / "boostgate", package / "runtime" / "built")
    assert python(package, CALL) == "9 loaded"
    assert python(package, CALL, NUMBA_CPU_NAME="generic") == "9 compiled"
    damage(*built.iterdir())
    assert python(package, CALL) == "9 compiled"


@pytest.mark.parametrize(
    ("lacking", "levels"),
    [("", ["x86-64-v4", "x86-64-v3"]), ("avx512vl", ["x86-64-v3"]), ("avx2", []), ("bmi2", [])],
)
def test_only_levels_that_the_cpu_can_run_are_loaded(monkeypatch, lacking, levels):
    features = {name: name != lacking for name in cache.LEVELS["x86-64-v4"].split()}
    monkeypatch.setattr("llvmlite.binding.get_host_cpu_features", lambda: features)
    monkeypatch.setattr("numba.config.CPU_NAME", None)
    monkeypatch.setattr("numba.config.CPU_FEATURES", None)
    assert cache.usable_levels.__wrapped__() == levels


def test_every_constant_that_kernels_import_comes_from_a_source_in_the_caches_key():
    sources = cache.kernel_sources()
    for name, text in sources.items():
        body = ast.parse(text).body
        homes = {
            alias.asname or alias.name: node.module.removeprefix("boostgate.").replace(".", "/") + ".py"
            for node in body
            if isinstance(node, ast.ImportFrom) and node.module.startswith("boostgate.")
            for alias in node.names
        }
        compiled = [
            line
            for node in body
            if isinstance(node, ast.FunctionDef)
            and any(
                cache._HOLDS_KERNELS.match(f"@{ast.unparse(each)}".encode()) for each in node.decorator_list
            )
            for line in node.body
        ]
        used = {node.id for line in compiled for node in ast.walk(line) if isinstance(node, ast.Name)}
        assert {homes[each] for each in used & set(homes)} <= set(sources), name
