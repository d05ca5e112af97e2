"""The fields of a meal-plan dataset that the scores need."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.columns import is_list
from boostgate.errors import DataError
from boostgate.replay.columns import FieldPath, find_path, flattened, member, require_path, type_at, values_at
from boostgate.replay.suites.meal_plan.catalogue import NameLists
from boostgate.replay.suites.meal_plan.plans import Meals, day_texts, id_texts
from boostgate.replay.suites.meal_plan.typed import means_none

MEALS = "target.accepted_plan.meals"
EDITS = "target.user_edits"
PANTRY = "input.pantry.items"
PREP_LIMIT = "input.constraints.max_prep_time"
BUDGET = "input.constraints.budget"
EXCLUSIONS = (
    "input.constraints.excluded_ingredients",
    "input.household.allergies",
    "input.constraints.allergies",
)
RESTRICTIONS = ("input.household.restrictions", "input.constraints.restrictions")
HOUSEHOLD = "input.household.id"


class MealRows:
    """Knows where the fields are. One that the dataset lacks reads as null."""

    def __init__(self, schema: pa.Schema) -> None:
        require_path(schema, MEALS, "field")
        names = (MEALS, EDITS, PANTRY, PREP_LIMIT, BUDGET, *EXCLUSIONS, *RESTRICTIONS, HOUSEHOLD)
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

    @property
    def paths(self) -> set[FieldPath]:
        """Those of the fields that are read."""
        return {path for path in self._paths.values() if path is not None}

    def accepted(self, batch: pa.RecordBatch, first_row: int = 0) -> Meals:
        lists = self._lists(batch, MEALS)
        items, rows = flattened(lists)
        texts = []
        for name in ("day", "recipe_id"):
            if (values := member(items, name)) is None or pa.types.is_nested(values.type):
                raise DataError(f"The meals in {MEALS!r} need a field {name!r}, but are {items.type}.")
            texts.append(id_texts(values))
        meals = Meals(rows, day_texts(texts[0]), texts[1])
        bad = np.array(lists.is_null())
        bad[meals.incomplete_rows()] = True
        if bad.any():
            raise DataError(
                f"Row {first_row + bad.argmax()}: the accepted plan is null, or has a meal without a day or "
                "a recipe_id. Correct or remove the row."
            )
        return meals

    def pantry(self, batch: pa.RecordBatch) -> NameLists:
        return self._names(batch, PANTRY)

    def exclusions(self, batch: pa.RecordBatch) -> NameLists:
        return self._names(batch, *EXCLUSIONS).where(lambda typed: not means_none(typed))

    def restrictions(self, batch: pa.RecordBatch) -> NameLists:
        return self._names(batch, *RESTRICTIONS).where(lambda typed: not means_none(typed))

    def households(self, batch: pa.RecordBatch) -> pa.Array:
        return self._values(batch, HOUSEHOLD)

    def _names(self, batch: pa.RecordBatch, *fields: str) -> NameLists:
        """The names in these fields together. One text in place of a list is what someone typed in a box."""
        all_items, all_rows = [], []
        for name in fields:
            items, rows = self._values(batch, name), np.arange(len(batch))
            if name == PANTRY or items.type not in (pa.string(), pa.large_string()):
                items, rows = flattened(self._lists(batch, name))
            inner = member(items, "name")
            if inner is not None:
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
            return _numbers(values)
        except pa.ArrowException as error:
            raise DataError(f"The dataset's {PREP_LIMIT!r} must be minutes: {error}") from None

    def budgets(self, batch: pa.RecordBatch) -> np.ndarray:
        """NaN where there is none."""
        try:
            return _numbers(self._values(batch, BUDGET))
        except pa.ArrowException as error:
            raise DataError(f"The dataset's {BUDGET!r} must be a number, as `cost` is: {error}") from None

    def has_budget(self, batch: pa.RecordBatch) -> np.ndarray:
        return np.asarray(pc.invert(pc.is_null(self._values(batch, BUDGET), nan_is_null=True)))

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


def _numbers(values: pa.Array) -> np.ndarray:
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
