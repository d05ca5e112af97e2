"""What a run was asked to do."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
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

    def spare(self, inputs: Iterable[object]) -> None:
        """Refuse to write to any of these that is a path."""
        for source in inputs:
            if isinstance(source, str | os.PathLike) and Path(source).resolve() in map(
                Path.resolve, self._paths
            ):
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
    own_environments: bool
    training_data: Any

    @classmethod
    def checked(cls, arguments: Mapping[str, Any]) -> ReplayRequest:
        """From the arguments that `run` and `compare` share, by name."""
        env, reading, training_data = (arguments[name] for name in ("env", "reading", "training_data"))
        if env not in ("gate", "model"):
            raise ParameterError(f"env is {env!r}. Give 'gate' or 'model'.")
        config = _merged_config(arguments)
        outputs = OutputFiles.checked(*(arguments[each.name] for each in fields(OutputFiles)))
        outputs.spare([training_data, arguments["config"], arguments["db"], config.recipes])
        return cls(
            dataset=arguments["dataset"],
            suite=arguments["suite"],
            config=config,
            outputs=outputs,
            scheduler=arguments["scheduler"],
            progress=arguments["progress"],
            reading=None if reading is None else ReadOptions.from_keywords(reading),
            own_environments=env == "model",
            training_data=training_data,
        )


def _merged_config(arguments: Mapping[str, Any]) -> Config:
    """The arguments win over the criteria file."""
    config = load_config(arguments["config"])
    keys = ("target", "recipes", "batch_size", "timeout")
    given = {key: arguments[key] for key in keys if arguments[key] is not None}
    if "recipes" in given:
        given["recipes"] = os.fspath(given["recipes"])
    if arguments["params"]:
        given["params"] = {**config.params, **arguments["params"]}
    return load_config(config.model_dump(exclude_unset=True, exclude_none=True) | given) if given else config
