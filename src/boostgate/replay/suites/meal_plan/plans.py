"""Meal plans, predicted or accepted, as flat arrays."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.values import plain
from boostgate.errors import DataError
from boostgate.replay.columns import levels_of
from boostgate.replay.suites.meal_plan.served import Extras
from boostgate.replay.suites.outputs import rows_of

_SEQUENCES = (list, tuple, np.ndarray)
_DAY, _RECIPE = itemgetter("day"), itemgetter("recipe_id")
_FENCED = re.compile(r"```[\w-]*\s*(.*?)```", re.DOTALL)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_NAMES = {day[:size]: day[:3] for day in _WEEKDAYS for size in range(2, len(day) + 1)} | {"weds": "wed"}


def id_texts(values: pa.Array) -> pa.Array:
    """Ids or days as text, so that 7, 7.0 and " 7" agree. Empty where a value can't be one."""
    if (
        pa.types.is_string(values.type)
        or pa.types.is_large_string(values.type)
        or pa.types.is_integer(values.type)
    ):
        return pc.utf8_trim_whitespace(values.cast(pa.string())).fill_null("")
    codes, levels = levels_of(values)
    return pa.array(map(_id_text, levels), pa.string()).take(codes)


def _id_text(value: object) -> str:
    try:
        value = plain(value)
    except DataError:
        return ""
    if value is None or isinstance(value, bool):
        return ""
    return str(value).strip().encode(errors="replace").decode()


def listed_id_texts(values: list[Any]) -> pa.Array:
    kinds = set(map(type, values))
    for plain_kinds, kind in (({str, np.str_}, pa.string()), ({int, np.int64, np.int32}, pa.int64())):
        if kinds <= plain_kinds:
            with contextlib.suppress(OverflowError, UnicodeError):
                return id_texts(pa.array(values, kind))
    return pa.array(map(_id_text, values), pa.string())


@dataclass(frozen=True)
class Meals:
    """The meals of a batch of plans, in the order of their rows. Days and recipes are text."""

    rows: np.ndarray
    days: pa.Array
    recipes: pa.Array

    def incomplete_rows(self) -> np.ndarray:
        return self.rows[np.asarray(pc.or_(pc.equal(self.days, ""), pc.equal(self.recipes, "")))]

    def where(self, kept: np.ndarray) -> Meals:
        return Meals(self.rows[kept], self.days.filter(kept), self.recipes.filter(kept))

    def as_lists(self, n_rows: int) -> pa.Array:
        """A list of (day, recipe_id) for each row."""
        offsets = np.searchsorted(self.rows, np.arange(n_rows + 1)).astype(np.int32)
        meals = pa.StructArray.from_arrays([self.days, self.recipes], ["day", "recipe_id"])
        return pa.ListArray.from_arrays(offsets, meals)


def day_texts(days: pa.Array) -> pa.Array:
    """One spelling for each day: Monday and Mon. are mon, and Day 1 is 1."""
    codes, levels = levels_of(days)
    bare = (day.casefold().rstrip(".").removeprefix("day").strip(" _-") or day for day in levels)
    return pa.array([_DAY_NAMES.get(day, day) for day in bare], pa.string()).take(codes)


class Plans(NamedTuple):
    meals: Meals  # of the plans that are well formed
    extras: Extras
    faults: dict[int, str]  # by row, what is wrong with the others


def read_plans(outputs: Any, n_rows: int) -> Plans:
    days: list[Any] = []
    recipes: list[Any] = []
    sizes = np.zeros(n_rows, np.int64)
    extras, faults = Extras(), {}
    for row, output in enumerate(_one_a_row(outputs, n_rows)):
        try:
            plan, listed = _plan_and_meals(output)
            own_days, own_recipes = list(map(_DAY, listed)), list(map(_RECIPE, listed))
            extras.add(row, plan, listed)
        except (TypeError, LookupError, ValueError, RecursionError):
            # The output itself may repeat what the household told the planner.
            faults[row] = (
                f"a {type(output).__name__} that is not a plan with a day and a recipe_id in each meal"
            )
        else:
            days += own_days
            recipes += own_recipes
            sizes[row] = len(own_days)
    rows = np.repeat(np.arange(n_rows), sizes)
    meals = Meals(rows, day_texts(listed_id_texts(days)), listed_id_texts(recipes))
    incomplete = meals.incomplete_rows()
    faults.update(dict.fromkeys(incomplete.tolist(), "a meal's day or recipe_id is missing, or is no id"))
    return Plans(meals.where(~np.isin(meals.rows, incomplete)), extras, faults)


def _one_a_row(outputs: Any, n_rows: int) -> list[Any]:
    with contextlib.suppress(ValueError, RecursionError):
        outputs = _parsed(outputs)
    meals = outputs.get("meals") if isinstance(outputs, Mapping | pd.DataFrame) else None
    if meals is None:
        return rows_of(outputs, n_rows)
    if n_rows == 1 and isinstance(meals, list) and (not meals or isinstance(meals[0], Mapping)):
        return [outputs]  # one plan, not a column of one
    columns = {
        name: rows_of(values, n_rows)
        if name == "meals" or pd.api.types.is_list_like(values)
        else [values] * n_rows
        for name, values in outputs.items()
    }
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _parsed(value: Any) -> Any:
    """JSON text, bare or in the one code fence of a language model's answer. Anything else stays as it is."""
    if not isinstance(value, str | bytes):
        return value
    try:
        return json.loads(value)
    except ValueError:
        (fenced,) = _FENCED.findall(value if isinstance(value, str) else value.decode())
        return json.loads(fenced)


def _plan_and_meals(output: Any) -> tuple[Any, Any]:
    if isinstance(output, _SEQUENCES) and len(output) == 1:  # a row of a one-column array
        output = output[0]
    plan = _parsed(output)
    meals = _parsed(plan["meals"])
    if not isinstance(meals, _SEQUENCES):
        raise TypeError
    return plan, meals
