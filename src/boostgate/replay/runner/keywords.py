"""The keywords that `run` and `compare` share. They are read before anything heavy is imported."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    from boostgate.replay.suites.base import Suite

FilePath = str | os.PathLike[str]
Criteria = FilePath | Mapping[str, Any]


class Keywords(TypedDict, total=False):
    """`run` says what each means, and `ReplayRequest.checked` turns them into the run's options."""

    no_baseline: bool
    suite: str | Suite | None
    target: str | None
    recipes: FilePath | None
    config: Criteria | Sequence[Criteria | None] | None
    params: Mapping[str, Any] | None
    batch_size: int | None
    timeout: float | None
    tag: bool
    db: FilePath | None
    report: FilePath | None
    markdown: FilePath | None
    junit: FilePath | None
    scores: FilePath | None
    scheduler: str | None
    progress: bool | None
    reading: Mapping[str, Any] | None
    env: str
    training_data: Any
    labels: Any
    on: str | Sequence[str] | None


def as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def named_inputs(keywords: Keywords) -> list[Any]:
    """What the run reads besides its models and datasets. No output may replace it."""
    names = ("recipes", "db", "training_data", "labels")
    return [*as_list(keywords.get("config")), *(keywords.get(name) for name in names)]
