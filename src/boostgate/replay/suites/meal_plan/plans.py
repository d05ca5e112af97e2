"""Meal plans, predicted or accepted, as flat arrays, and the dataset's other fields that the scores need."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.columns import is_list
from boostgate.data.messages import shown
from boostgate.data.values import plain
from boostgate.errors import DataError
from boostgate.replay.columns import find_path, flattened, levels_of, member, require_path, type_at, values_at
from boostgate.replay.suites.meal_plan.catalogue import NameLists
from boostgate.replay.suites.outputs import rows_of

_SEQUENCES = (list, tuple, np.ndarray)
_DAY, _RECIPE = itemgetter("day"), itemgetter("recipe_id")

MEALS = "target.accepted_plan.meals"
EDITS = "target.user_edits"
PANTRY = "input.pantry.items"
PREP_LIMIT = "input.constraints.max_prep_time"
EXCLUSIONS = "input.constraints.excluded_ingredients"
RESTRICTIONS = ("input.household.restrictions", "input.constraints.restrictions")
HOUSEHOLD = "input.household.id"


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


def _listed_id_texts(values: list[Any]) -> pa.Array:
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


def read_plans(outputs: Any, n_rows: int) -> tuple[Meals, dict[int, str]]:
    """The meals of the plans that are well formed, and by row what is wrong with the others."""
    days: list[Any] = []
    recipes: list[Any] = []
    sizes = np.zeros(n_rows, np.int64)
    faults = {}
    for row, plan in enumerate(_plans(outputs, n_rows)):
        try:
            listed = _meals(plan)
            own_days, own_recipes = list(map(_DAY, listed)), list(map(_RECIPE, listed))
        except (TypeError, LookupError, ValueError, RecursionError):
            faults[row] = f"not a plan with a day and a recipe_id in each meal: {shown(plan)}"
        else:
            days += own_days
            recipes += own_recipes
            sizes[row] = len(own_days)
    meals = Meals(np.repeat(np.arange(n_rows), sizes), _listed_id_texts(days), _listed_id_texts(recipes))
    incomplete = meals.incomplete_rows()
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


class MealRows:
    """Knows where the fields are. One that the dataset lacks reads as null."""

    def __init__(self, schema: pa.Schema) -> None:
        require_path(schema, MEALS, "field")
        names = (MEALS, EDITS, PANTRY, PREP_LIMIT, EXCLUSIONS, *RESTRICTIONS)
        self._paths = {name: find_path(schema, name) for name in names}
        # JSON text or a map in place of a struct would otherwise pass for "no constraints".
        for name in ("input", "input.constraints", "input.household", "input.pantry"):
            path = require_path(schema, name, "column") if name == "input" else find_path(schema, name)
            kind = None if path is None else type_at(schema, path)
            if (
                kind is not None
                and not pa.types.is_struct(kind)
                and (name == "input" or not pa.types.is_null(kind))
            ):
                raise DataError(f"The dataset's {name!r} must be a struct, not {kind}.")

    def accepted(self, batch: pa.RecordBatch, first_row: int = 0) -> Meals:
        lists = self._lists(batch, MEALS)
        items, rows = flattened(lists)
        texts = []
        for name in ("day", "recipe_id"):
            if (values := member(items, name)) is None or pa.types.is_nested(values.type):
                raise DataError(f"The meals in {MEALS!r} need a field {name!r}, but are {items.type}.")
            texts.append(id_texts(values))
        meals = Meals(rows, *texts)
        bad = np.array(lists.is_null())
        bad[meals.incomplete_rows()] = True
        if bad.any():
            raise DataError(
                f"Row {first_row + bad.argmax()}: the accepted plan is null, or has a meal without a day or "
                "a recipe_id. Correct or remove the row."
            )
        return meals

    def names(self, batch: pa.RecordBatch, *fields: str) -> NameLists:
        """The names in these list fields together."""
        all_items, all_rows = [], []
        for name in fields:
            items, rows = flattened(self._lists(batch, name))
            if (inner := member(items, "name")) is not None:
                items = inner
            if pa.types.is_nested(items.type):
                raise DataError(
                    f"The dataset's {name!r} must hold names, or structs with a name, not {items.type}."
                )
            all_items.append(items.cast(pa.string()))
            all_rows.append(rows)
        return NameLists.of(pa.concat_arrays(all_items), np.concatenate(all_rows))

    def prep_limits(self, batch: pa.RecordBatch) -> np.ndarray:
        """Minutes, NaN where there is no limit."""
        values = self._values(batch, PREP_LIMIT)
        if pa.types.is_duration(values.type):
            return values.to_numpy(zero_copy_only=False) / np.timedelta64(1, "m")
        try:
            return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        except pa.ArrowException as error:
            raise DataError(f"The dataset's {PREP_LIMIT!r} must be minutes: {error}") from None

    def edit_counts(self, batch: pa.RecordBatch) -> pa.Array:
        edits = self._values(batch, EDITS)
        if not is_list(edits.type):
            return pa.nulls(len(batch), pa.int32())
        return pc.list_value_length(edits).fill_null(0).cast(pa.int32())

    def _values(self, batch: pa.RecordBatch, name: str) -> pa.Array:
        path = self._paths[name]
        return pa.nulls(len(batch)) if path is None else values_at(batch, path)

    def _lists(self, batch: pa.RecordBatch, name: str) -> pa.Array:
        values = self._values(batch, name)
        if is_list(values.type):
            return values
        if values.null_count < len(values):
            raise DataError(f"The dataset's {name!r} must be a list, not {values.type}.")
        return pa.nulls(len(values))
