"""What a run was asked to do."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from boostgate.data.io import ReadOptions
from boostgate.errors import ParameterError
from boostgate.replay.config import Config, load_config
from boostgate.replay.report.wording import plural
from boostgate.replay.result import Result
from boostgate.replay.runner.keywords import FilePath, Keywords, as_list, named_inputs
from boostgate.replay.runner.labels import LateLabels
from boostgate.replay.suites.base import Suite
from boostgate.support.files import atomic_write


@dataclass(frozen=True)
class OutputFiles:
    """The files that the user asked for."""

    report: Path | None = None
    markdown: Path | None = None
    scores: Path | None = None
    junit: Path | None = None

    @classmethod
    def checked(cls, *given: Any) -> OutputFiles:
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
class Holdout:
    """A dataset, and the criteria to judge by on it."""

    dataset: Any  # a path or a frame
    config: Config


@dataclass(frozen=True)
class ReplayRequest:
    """The options of a run, checked. It is the same for `run` and `compare`."""

    holdouts: tuple[Holdout, ...]
    suite: str | Suite | None
    outputs: OutputFiles
    scheduler: str | None
    progress: bool | None
    reading: ReadOptions | None
    own_environments: bool
    training_data: Any
    labels: LateLabels | None
    db: FilePath | None
    is_growing_log: bool = False  # its latest rows may lack labels, and it doesn't wear out

    @classmethod
    def checked(cls, dataset: Any, keywords: Keywords) -> ReplayRequest:
        env, reading = keywords.get("env", "gate"), keywords.get("reading")
        if env not in ("gate", "model"):
            raise ParameterError(f"env is {env!r}. Give 'gate' or 'model'.")
        datasets = as_list(dataset)
        if not datasets:
            raise ParameterError("The list of datasets is empty. Give at least one.")
        configs = [_merged_config(each, keywords) for each in one_each(keywords.get("config"), len(datasets))]
        outputs = OutputFiles.checked(
            *(keywords.get(name) for name in ("report", "markdown", "scores", "junit"))
        )
        outputs.spare([*named_inputs(keywords), *(config.recipes for config in configs)])
        return cls(
            holdouts=tuple(map(Holdout, datasets, configs)),
            suite=keywords.get("suite"),
            outputs=outputs,
            scheduler=keywords.get("scheduler"),
            progress=keywords.get("progress"),
            reading=None if reading is None else ReadOptions.from_keywords(reading),
            own_environments=env == "model",
            training_data=keywords.get("training_data"),
            labels=LateLabels.checked(keywords.get("labels"), keywords.get("on")),
            db=keywords.get("db"),
        )


def one_each(config: Any, n_holdouts: int) -> list[Any]:
    """The criteria of each holdout, from one for all or one for each."""
    configs = as_list(config) or [None]
    if len(configs) not in (1, n_holdouts):
        raise ParameterError(
            f"There are {len(configs)} configurations for {plural(n_holdouts, 'dataset')}. Give one --config "
            "for all, or one for each --dataset, in the same order."
        )
    return configs if len(configs) == n_holdouts else configs * n_holdouts


def _merged_config(source: Any, keywords: Keywords) -> Config:
    """The keywords win over the criteria file."""
    config = load_config(source)
    values: dict[str, Any] = {
        key: keywords.get(key) for key in ("target", "recipes", "batch_size", "timeout")
    }
    given = {key: value for key, value in values.items() if value is not None}
    if "recipes" in given:
        given["recipes"] = os.fspath(given["recipes"])
    if params := keywords.get("params"):
        given["params"] = {**config.params, **params}
    return load_config(config.model_dump(exclude_unset=True, exclude_none=True) | given) if given else config
