"""What a run was asked to do."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from boostgate.data.io import ReadOptions
from boostgate.errors import ParameterError
from boostgate.replay.config import Config, load_config
from boostgate.replay.result import Result
from boostgate.replay.suites.base import Suite
from boostgate.support.files import atomic_write

FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class OutputFiles:
    """The files that the user asked for."""

    report: Path | None = None
    markdown: Path | None = None
    scores: Path | None = None
    junit: Path | None = None

    @classmethod
    def checked(cls, *given: FilePath | None) -> OutputFiles:
        """A mistyped folder should not come to light after an hour's replay."""
        outputs = cls(*(None if path is None else Path(path).expanduser().absolute() for path in given))
        for path in outputs._paths:
            if path.is_dir() or not path.parent.is_dir():
                raise ParameterError(f"Can't write {path}: it must be a file in a folder that exists.")
            if not os.access(path if path.exists() else path.parent, os.W_OK):
                raise ParameterError(f"Can't write {path}: permission denied.")
        if len(set(outputs._paths)) < len(outputs._paths):
            raise ParameterError("Each report, and the scores, need a file of their own.")
        return outputs

    @property
    def _paths(self) -> list[Path]:
        return [path for path in (self.report, self.markdown, self.scores, self.junit) if path is not None]

    def spare(self, inputs: Iterable[FilePath | None]) -> None:
        for source in inputs:
            if source is not None and Path(source).resolve() in map(Path.resolve, self._paths):
                raise ParameterError(
                    f"{os.fspath(source)} is an input, and would be overwritten. Choose another file."
                )

    def write(self, result: Result) -> None:
        forms = (
            (self.report, result.to_html),
            (self.markdown, result.to_markdown),
            (self.junit, result.to_junit),
        )
        for path, render in forms:
            if path is not None:
                with atomic_write(path) as file:
                    file.write(render().encode(errors="replace"))


@dataclass(frozen=True)
class ReplayRequest:
    dataset: Any  # a path, or for `compare` a frame
    suite: str | Suite | None
    config: Config
    outputs: OutputFiles
    scheduler: str | None
    progress: bool | None
    reading: ReadOptions | None
    own_environments: bool = False
    training_data: Any = None

    @classmethod
    def checked(
        cls,
        dataset: Any,
        suite: str | Suite | None,
        config: Config,
        outputs: OutputFiles,
        scheduler: str | None,
        progress: bool | None,
        reading: Mapping[str, Any] | None,
        env: str,
        training_data: Any,
    ) -> ReplayRequest:
        if env not in ("gate", "model"):
            raise ParameterError(f"env is {env!r}. Give 'gate' or 'model'.")
        outputs.spare([training_data] if isinstance(training_data, str | os.PathLike) else [])
        layout = None if reading is None else ReadOptions.from_keywords(reading)
        return cls(
            dataset, suite, config, outputs, scheduler, progress, layout, env == "model", training_data
        )


def merged_config(
    source: FilePath | Mapping[str, Any] | None, params: Mapping[str, Any] | None, **overrides: Any
) -> Config:
    config = load_config(source)
    given = {key: value for key, value in overrides.items() if value is not None}
    if "recipes" in given:
        given["recipes"] = os.fspath(given["recipes"])
    if params:
        given["params"] = {**config.params, **params}
    return load_config(config.model_dump(exclude_unset=True, exclude_none=True) | given) if given else config
