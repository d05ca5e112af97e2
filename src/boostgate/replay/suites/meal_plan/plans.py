"""Meal plans, predicted or accepted, as flat arrays with one entry a meal."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from boostgate.data.messages import shown
from boostgate.data.values import plain
from boostgate.errors import DataError
from boostgate.replay.suites.outputs import rows_of

_SEQUENCES = (list, tuple, np.ndarray)


def id_text(value: object) -> str:
    """An id or a day as text, so that 7, 7.0 and " 7" agree. Empty if the value can't be one."""
    try:
        value = plain(value)
    except DataError:
        return ""
    if value is None or isinstance(value, bool):
        return ""
    return str(value).strip().encode(errors="replace").decode()


class Vocabulary:
    """Codes for the days or recipes of one batch. What is no id gets 0."""

    def __init__(self, any_case: bool = False) -> None:
        self._any_case = any_case
        self._codes = {"": 0}
        self.texts = [""]

    def code(self, value: object) -> int:
        text = id_text(value)
        code = self._codes.setdefault(text.casefold() if self._any_case else text, len(self.texts))
        if code == len(self.texts):
            self.texts.append(text)
        return code

    def codes(self, values: list[Any]) -> np.ndarray:
        if not set(map(type, values)) <= {str, int, np.int64, np.int32, np.str_}:
            return np.fromiter(map(self.code, values), np.int64, len(values))
        table = {value: self.code(value) for value in dict.fromkeys(values)}
        return np.fromiter(map(table.__getitem__, values), np.int64, len(values))


@dataclass(frozen=True)
class Meals:
    """The meals of a batch of plans, in the order of their rows."""

    rows: np.ndarray
    days: np.ndarray
    recipes: np.ndarray

    def where(self, kept: np.ndarray) -> Meals:
        return Meals(self.rows[kept], self.days[kept], self.recipes[kept])

    def as_text(self, n_rows: int, days: Vocabulary, recipes: Vocabulary) -> pa.Array:
        """A list of (day, recipe_id) for each row."""
        day, recipe = pa.array(days.texts).take(self.days), pa.array(recipes.texts).take(self.recipes)
        offsets = np.searchsorted(self.rows, np.arange(n_rows + 1)).astype(np.int32)
        return pa.ListArray.from_arrays(
            offsets, pa.StructArray.from_arrays([day, recipe], ["day", "recipe_id"])
        )


def read_plans(
    outputs: Any, n_rows: int, days: Vocabulary, recipes: Vocabulary
) -> tuple[Meals, dict[int, str]]:
    """The meals of the plans that are well formed, and by row what is wrong with the others."""
    day_values: list[Any] = []
    recipe_values: list[Any] = []
    sizes = np.zeros(n_rows, np.int64)
    faults = {}
    plans = _plans(outputs, n_rows)
    for row, plan in enumerate(plans):
        try:
            meals = _meals(plan)
            own_days, own_recipes = [meal["day"] for meal in meals], [meal["recipe_id"] for meal in meals]
        except (TypeError, LookupError, ValueError, RecursionError):
            faults[row] = f"not a plan with a day and a recipe_id in each meal: {shown(plan)}"
        else:
            day_values += own_days
            recipe_values += own_recipes
            sizes[row] = len(own_days)
    meals = Meals(np.repeat(np.arange(n_rows), sizes), days.codes(day_values), recipes.codes(recipe_values))
    incomplete = meals.rows[(meals.days == 0) | (meals.recipes == 0)]
    faults.update(dict.fromkeys(incomplete.tolist(), "a meal's day or recipe_id is missing, or is no id"))
    return meals.where(~np.isin(meals.rows, incomplete)), faults


def _plans(outputs: Any, n_rows: int) -> list[Any]:
    if isinstance(outputs, str | bytes):
        with contextlib.suppress(ValueError, RecursionError):
            outputs = json.loads(outputs)
    meals = outputs.get("meals") if isinstance(outputs, Mapping | pd.DataFrame) else None
    if n_rows == 1 and isinstance(meals, list) and (not meals or isinstance(meals[0], Mapping)):
        return [outputs]  # one plan, not a column of one
    if meals is not None:
        return [{"meals": own} for own in rows_of(meals, n_rows)]
    return rows_of(outputs, n_rows)


def _meals(plan: Any) -> Any:
    if isinstance(plan, _SEQUENCES) and len(plan) == 1:  # a row of a one-column array
        plan = plan[0]
    meals = (json.loads(plan) if isinstance(plan, str | bytes) else plan)["meals"]
    if isinstance(meals, str):
        meals = json.loads(meals)
    if not isinstance(meals, _SEQUENCES):
        raise TypeError
    return meals
