"""Hatchling's build backend, with a hook that compiles the kernels into a wheel on x86-64.

BOOSTGATE_LEVELS chooses for which CPUs: "v3,v4" for a release, "none" to skip it. By default it is v3, and v4
too if this machine has it. If that fails the wheel is still built, and compiles what it lacks when used.
"""

import os
import platform
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from hatchling import build as hatchling
from hatchling.build import *  # noqa: F403
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).parent.parent
KERNELS_IMPORT = ("numba", "joblib")
ASK_FOR_LEVELS = "from boostgate.runtime.cache import usable_levels; print(*usable_levels())"


def builds_kernels():
    return platform.machine().lower() in ("x86_64", "amd64") and os.environ.get("BOOSTGATE_LEVELS") != "none"


def get_requires_for_build_wheel(config_settings=None):
    """An editable install asks another function, and so needs none of these."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    own = [each for each in project["dependencies"] if each.startswith(KERNELS_IMPORT) and builds_kernels()]
    return [*hatchling.get_requires_for_build_wheel(config_settings), *own]


class CompileKernels(BuildHookInterface):
    def initialize(self, version, build_data):
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable" or not builds_kernels():
            return
        try:
            for level in self._levels():
                self._python(
                    "-m", "boostgate.runtime.precompile", NUMBA_CPU_NAME=level, NUMBA_CPU_FEATURES=""
                )
        except (OSError, subprocess.SubprocessError) as error:
            self.app.display_warning(
                f"boostgate: some kernels will be compiled on first use instead. {error}"
            )
        for path in Path(self._scratch.name).rglob("*.x86-64-v?.nbc"):
            build_data["force_include"][str(path)] = f"boostgate/runtime/built/{path.name}"
            build_data.update(pure_python=False, infer_tag=True)  # they hold for one version of Python

    def finalize(self, version, build_data, artifact_path):
        self._scratch.cleanup()

    def _levels(self):
        if chosen := os.environ.get("BOOSTGATE_LEVELS"):
            return [f"x86-64-{level.strip()}" for level in chosen.split(",")]
        return sorted({"x86-64-v3", *self._python("-c", ASK_FOR_LEVELS).split()})

    def _python(self, *arguments, **settings):
        # pip's isolated build reaches its requirements through PYTHONPATH. Settings of Numba stay out.
        paths = os.pathsep.join(filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")]))
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "OMP_"))
        }
        environment |= settings | {"PYTHONPATH": paths, "NUMBA_CACHE_DIR": self._scratch.name}
        command = [sys.executable, *arguments]
        return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
