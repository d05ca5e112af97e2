"""Finding a run's suite, and checking all that can be checked before a model loads."""

from __future__ import annotations

import copy
import pkgutil
import runpy

import pyarrow as pa
import pyarrow.compute as pc

from boostgate.errors import DataError, ParameterError, suggest
from boostgate.replay.columns import require_path, type_at, values_at
from boostgate.replay.config import Config
from boostgate.replay.judge.criteria import applied_criteria
from boostgate.replay.scores import ROLES
from boostgate.replay.sources.base import ModelInfo
from boostgate.replay.suites.base import RowSource, Suite, SuiteSetup
from boostgate.replay.suites.meal_plan.suite import MealPlan
from boostgate.replay.suites.off_policy.suite import OffPolicy
from boostgate.replay.suites.tabular.suite import Tabular

MAX_SLICES = 1000

_BUILT_IN = {suite.name: suite for suite in (MealPlan, OffPolicy, Tabular)}


def prepare_suite(
    suite: str | Suite | type[Suite] | None, config: Config, source: RowSource, *models: ModelInfo
) -> Suite:
    """A suite that is ready to score the candidate, and the baseline if one follows."""
    fitting = (each for each in _BUILT_IN.values() if each._is_for(source.schema))
    implied = OffPolicy if config.action or config.propensity else next(fitting, Tabular)
    chosen = _instance(suite or config.suite or implied)
    chosen._config = config
    chosen._prepare(SuiteSetup(config, source, dict(zip(ROLES, models, strict=False))))
    applied_criteria(chosen._rubric, config, len(models) > 1)
    _check_context(config, chosen._rubric.cluster, source)
    return chosen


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


def _check_context(config: Config, default_cluster: str | None, source: RowSource) -> None:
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


def _check_few_values(name: str, source: RowSource) -> None:
    path = require_path(source.schema, name, "slice column")
    seen: list[pa.Array] = []
    for batch in source.scan([path[0]]):
        seen = [pc.unique(pa.concat_arrays([*seen, values_at(batch, path)]))]
        if len(seen[0]) > MAX_SLICES:
            raise DataError(
                f"The slice column {name!r} has over {MAX_SLICES:,} values. Slice by a column of bands."
            )
