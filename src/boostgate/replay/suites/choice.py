"""Finding a run's suite, and checking all that can be checked before a model loads."""

from __future__ import annotations

import copy
import os
import pkgutil
import runpy
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from boostgate.errors import DataError, ParameterError, suggest
from boostgate.replay.config import Config
from boostgate.replay.criteria import applied_criteria
from boostgate.replay.rubric import BASELINE, CANDIDATE
from boostgate.replay.suites.base import ModelInfo, Setup, Source, Suite, as_names
from boostgate.replay.suites.fields import find_path, require_path, type_at, values_at
from boostgate.replay.suites.meal_plan.suite import MealPlan
from boostgate.replay.suites.tabular.suite import Tabular

MAX_SLICES = 1000

_BUILT_IN = {suite.name: suite for suite in (MealPlan, Tabular)}


def prepare_suite(
    suite: str | Suite | type[Suite] | None,
    config: Config,
    source: Source,
    candidate: ModelInfo,
    baseline: ModelInfo | None = None,
    target: str | Sequence[str] | None = None,
    recipes: str | os.PathLike[str] | None = None,
) -> Suite:
    """A suite that is ready to score this dataset. `suite`, `target` and `recipes` win over `config`."""
    if target:
        config = config.model_copy(update={"target": as_names(target)})
    if recipes is not None:
        config = config.model_copy(update={"recipes": os.fspath(recipes)})
    chosen = _instance(suite or config.suite or _inferred(source.schema))
    models = {CANDIDATE: candidate} | ({} if baseline is None else {BASELINE: baseline})
    chosen._prepare(Setup(config, source, models))
    applied_criteria(chosen._rubric, config, baseline is not None)
    _check_context(config, chosen._rubric.cluster, source)
    return chosen


def _inferred(schema: pa.Schema) -> str:
    is_nested = find_path(schema, "target.accepted_plan") and find_path(schema, "input")
    return MealPlan.name if is_nested else Tabular.name


def _instance(choice: object) -> Suite:
    if isinstance(choice, str):
        choice = _BUILT_IN.get(choice.strip().lower().replace("-", "_")) or _imported(choice)
    if isinstance(choice, type) and issubclass(choice, Suite):
        return choice()
    if not isinstance(choice, Suite):
        raise ParameterError(f"{choice!r} is not a suite. Subclass boostgate.replay.Suite.")
    return copy.copy(choice)


def _imported(reference: str) -> object:
    place, _, name = reference.rpartition(":")
    if not place:
        raise ParameterError(
            f"Unknown suite {reference!r}. {suggest(reference, _BUILT_IN)} Name your own as 'file.py:Class'."
        )
    try:
        return runpy.run_path(place)[name] if place.endswith(".py") else pkgutil.resolve_name(reference)
    except Exception as error:
        raise ParameterError(
            f"Suite {reference!r} can't be loaded: {type(error).__name__}: {error}"
        ) from error


def _check_context(config: Config, default_cluster: str | None, source: Source) -> None:
    cluster = config.cluster or default_cluster
    named = {"cluster": [cluster] if cluster else [], "slice": config.slices, "kept": config.keep}
    for role, names in named.items():
        for name in names:
            path = require_path(source.schema, name, f"{role} column")
            if pa.types.is_nested(type_at(source.schema, path)):
                raise DataError(
                    f"The {role} column {name!r} holds lists or structs. Name a field of plain values."
                )
    for name in config.slices:
        _check_few_values(name, source)


def _check_few_values(name: str, source: Source) -> None:
    path = require_path(source.schema, name, "slice column")
    seen: list[pa.Array] = []
    for batch in source.scan([path[0]]):
        seen = [pc.unique(pa.concat_arrays([*seen, values_at(batch, path)]))]
        if len(seen[0]) > MAX_SLICES:
            raise DataError(
                f"The slice column {name!r} has over {MAX_SLICES:,} values. Slice by a column of bands."
            )
