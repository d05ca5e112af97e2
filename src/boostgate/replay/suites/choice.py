"""Finding a run's suite, and checking all that can be checked before a model loads."""

from __future__ import annotations

import pkgutil
import runpy

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.columns import is_text
from boostgate.errors import DataError, ParameterError, suggest
from boostgate.replay.columns import find_path, plain_paths, require_path, type_at, values_at
from boostgate.replay.config import AUTO, Config, gap_parts
from boostgate.replay.judge.bands import is_ordered
from boostgate.replay.judge.criteria import applied_criteria
from boostgate.replay.judge.slices import MAX_SLICES
from boostgate.replay.scores import ROLES
from boostgate.replay.sources.base import ModelInfo
from boostgate.replay.suites.base import RowSource, Scorer, Suite, SuiteSetup
from boostgate.replay.suites.meal_plan.suite import MealPlan
from boostgate.replay.suites.off_policy.suite import OffPolicy
from boostgate.replay.suites.own import OwnScorer
from boostgate.replay.suites.parts import assessor_of
from boostgate.replay.suites.tabular.suite import Tabular

_DIGITS_OF_AN_ID = 7  # at least
_MOST_SEGMENT_COLUMNS = 500  # each is saved with the scores

_BUILT_IN = {suite.name: suite for suite in (MealPlan, OffPolicy, Tabular)}


def prepare_suite(
    suite: str | Suite | type[Suite] | Scorer | None, config: Config, source: RowSource, *models: ModelInfo
) -> Scorer:
    """A suite that is ready to score the candidate, and the baseline if one follows."""
    fitting = (each for each in _BUILT_IN.values() if each.is_for(source.schema))
    implied = OffPolicy if config.action or config.propensity else next(fitting, Tabular)
    chosen = _instance(suite or config.suite or implied)
    chosen.config = config
    chosen.prepare(SuiteSetup(config, source, dict(zip(ROLES, models, strict=False))))
    applied_criteria(assessor_of(chosen.description, config), len(models) > 1)
    is_automatic = AUTO in config.slices and find_path(source.schema, AUTO) is None
    slices = [name for name in config.slices if name != AUTO or not is_automatic]
    gaps = (gap_parts(name) for name in config.metric_names if name not in chosen.description.scores)
    slices += [parts[1] for parts in gaps if parts]
    _check_context(config, slices, chosen.description.cluster, source)
    searched = _segment_columns(chosen, config, source, models[0]) if is_automatic else ()
    saved = {"keep": (*slices, *chosen.description.keep, *searched), "segment_columns": searched}
    chosen.description = chosen.description.model_copy(update=saved)
    return chosen


def _instance(choice: object) -> Scorer:
    if isinstance(choice, str):
        choice = _BUILT_IN.get(choice.strip().lower().replace("-", "_")) or _imported(choice)
    if isinstance(choice, type) and issubclass(choice, Scorer | Suite):
        choice = choice()
    if isinstance(choice, Scorer):
        return choice
    if not isinstance(choice, Suite):
        raise ParameterError(f"{choice!r} is not a suite. Subclass boostgate.replay.Suite.")
    return OwnScorer(choice)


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


def _segment_columns(suite: Scorer, config: Config, source: RowSource, model: ModelInfo) -> tuple[str, ...]:
    """What is known of a row before its outcome, without ids and free text."""
    schema = source.schema
    roles = (config.cluster, suite.description.cluster, config.weight, suite.weight)
    taken = {find_path(schema, name) for name in (*suite.hidden, *model.withheld, *filter(None, roles))}
    paths = [path for path in plain_paths(schema) if not {path, path[:1]} & taken]
    first = next(source.scan(list(dict.fromkeys(path[0] for path in paths)))) if paths else None

    def tells_rows_apart(path: tuple[str, ...]) -> bool:
        values = values_at(first, path)
        is_usable = pa.types.is_boolean(values.type) or is_text(values.type)
        if is_ordered(values.type):
            return not _are_numbered_ids(values)
        return is_usable and len(pc.unique(values)) <= max(50, len(values) // 5)

    columns = tuple(".".join(path) for path in paths if tells_rows_apart(path))
    if not 0 < len(columns) <= _MOST_SEGMENT_COLUMNS:
        raise DataError(
            f'slices = "auto" searches 1 to {_MOST_SEGMENT_COLUMNS} columns of numbers, dates or '
            f"categories, and the dataset has {len(columns):,}. Name the columns to slice by."
        )
    return columns


def _are_numbered_ids(values: pa.Array) -> bool:
    """Phone and card numbers: many, whole, and of one length. The bound of a segment would quote one."""
    if not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        return False
    numbers = np.unique(values.cast(pa.float64(), safe=False).drop_null())
    numbers = numbers[np.isfinite(numbers)]
    if len(numbers) <= 50 or (numbers % 1).any():
        return False
    return _DIGITS_OF_AN_ID <= len(f"{numbers[0]:.0f}") == len(f"{numbers[-1]:.0f}")


def _check_context(config: Config, slices: list[str], default_cluster: str | None, source: RowSource) -> None:
    cluster = config.cluster or default_cluster
    named = {"cluster": [cluster] if cluster else [], "slice": slices, "kept": config.keep}
    for role, names in named.items():
        for name in names:
            path = require_path(source.schema, name, f"{role} column")
            if pa.types.is_nested(type_at(source.schema, path)):
                raise DataError(
                    f"The {role} column {name!r} holds lists or structs. Name a field of plain values."
                )
    for name in slices:
        _check_few_values(name, source)


def _check_few_values(name: str, source: RowSource) -> None:
    path = require_path(source.schema, name, "slice column")
    if is_ordered(type_at(source.schema, path)):  # many become bands
        return
    seen: list[pa.Array] = []
    for batch in source.scan([path[0]]):
        seen = [pc.unique(pa.concat_arrays([*seen, values_at(batch, path)]))]
        if len(seen[0]) > MAX_SLICES:
            raise DataError(
                f"The slice column {name!r} has over {MAX_SLICES:,} values. Slice by a column of bands."
            )
