"""A Python environment for each set of a model's requirements, built by uv and kept for later runs."""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from boostgate.errors import ParameterError, import_extra
from boostgate.replay.errors import RunError, one_line
from boostgate.replay.sources.requirements import requirements_of

_OLDEST_PYTHON = (3, 11)  # our own code runs in the model's process too
_BUILD_SECONDS = 3600  # a requirement may have to be compiled


def environment_for(folder: Path, python_version: str | None, label: str) -> str:
    """The interpreter of an environment that meets the requirements of the MLflow model in `folder`."""
    if not (folder / "requirements.txt").is_file():
        raise ParameterError(f"{label} has no requirements.txt to build an environment from. Use --env gate.")
    python = _python(python_version, label)
    home = _cache() / _key(folder, python)
    home.parent.mkdir(parents=True, exist_ok=True)
    with home.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # another gate may be building the same one
        if not ((home / "complete").exists() and (home / "bin/python").exists()):
            shutil.rmtree(home, ignore_errors=True)
            print(f"Building an environment for {label} in {home}", file=sys.stderr)
            _uv(folder, label, "venv", "--no-project", "--python", python, str(home))
            wanted = ("--requirements", "requirements.txt", *_host_needs(folder))
            _uv(folder, label, "pip", "install", "--python", str(home), *wanted)
            (home / "complete").touch()
    return str(home / "bin/python")


def _host_needs(folder: Path) -> list[str]:
    """What our side of a model's process imports. Versions are the model's to choose."""
    named = [each for each in requirements_of(folder) if re.fullmatch("mlflow(.skinny)?", each.name, re.I)]
    needs = ["numpy", "pandas", "pyarrow"]
    if not named:  # otherwise it would overwrite the files of an MLflow before 2.15
        needs.append("mlflow-skinny")
    if any(clause.version.startswith("2.") for each in named for clause in each.specifier):
        needs.append("setuptools<81")  # for pkg_resources, which it imports without saying so
    return needs


def _python(version: str | None, label: str) -> str:
    """Pickled code loads only in the minor version that wrote it."""
    minor = tuple(map(int, version.split(".")[:2])) if version else sys.version_info[:2]
    if minor < _OLDEST_PYTHON:
        raise ParameterError(
            f"{label} was saved with Python {version}, and the gate can't run a model in one before 3.11. "
            "Log its predictions in a column of the dataset, and use `boostgate compare` with column:NAME."
        )
    return sys.executable if minor == sys.version_info[:2] else "{}.{}".format(*minor)


def _cache() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get("BOOSTGATE_ENVS") or f"{caches}/boostgate/envs").expanduser().absolute()


def _key(folder: Path, python: str) -> str:
    interpreter = os.path.realpath(python) if os.sep in python else python
    digest = hashlib.sha256(repr((interpreter, _host_needs(folder))).encode())
    for path in sorted(
        [*folder.glob("requirements.txt"), *folder.glob("constraints.txt"), *folder.glob("wheels/*")]
    ):
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:16]


def _uv(folder: Path, label: str, *arguments: str) -> None:
    """In the model's folder, as its requirements may name wheels there."""
    program = shutil.which("uv") or import_extra("uv", "env").find_uv_bin()
    try:
        done = subprocess.run(
            [program, "--quiet", *arguments],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_BUILD_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise RunError(f"uv did not build an environment for {label} within an hour.") from None
    if done.returncode:
        raise RunError(f"uv could not build an environment for {label}: {one_line(done.stderr)}")
