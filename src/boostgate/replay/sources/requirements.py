"""Whether this Python environment is the one that a model was logged for."""

from __future__ import annotations

import contextlib
import importlib.metadata
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

_BUILDS = ("", "-cpu", "-skinny", "-binary")  # xgboost-cpu is xgboost


def unmet_requirements(folder: str) -> tuple[str, ...]:
    """Each as "scikit-learn==1.2.0 (found 1.9.1)"."""
    unmet = []
    for requirement in requirements_of(Path(folder)):
        found = _installed(requirement.name)
        if found is None or not requirement.specifier.contains(found, prereleases=True):
            unmet.append(f"{requirement.name}{requirement.specifier} (found {found or 'none'})")
    return tuple(unmet)


def requirements_of(folder: Path) -> Iterator[Requirement]:
    path = folder / "requirements.txt"
    for line in path.read_text("utf-8-sig", "replace").splitlines() if path.is_file() else ():
        with contextlib.suppress(InvalidRequirement):  # pip's options, and paths of wheels
            requirement = Requirement(line.partition(" #")[0].partition(" --")[0].rstrip("\\ "))
            if not requirement.name.endswith(".whl") and (
                not requirement.marker or requirement.marker.evaluate()
            ):
                yield requirement


def _installed(name: str) -> str | None:
    for build in _BUILDS:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            return importlib.metadata.version(name + build)
    return None
