"""The five scores of a meal plan, and their default criteria."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from boostgate.data.messages import listed, shown
from boostgate.errors import DataError, ParameterError
from boostgate.replay.columns import find_path, require_path, type_at
from boostgate.replay.config import Criterion
from boostgate.replay.scores import VIOLATION, SuiteDescription
from boostgate.replay.sources.base import ModelInfo, ModelOutputs
from boostgate.replay.suites.base import RowSource, Scorer, SuiteSetup
from boostgate.replay.suites.meal_plan import scoring
from boostgate.replay.suites.meal_plan.catalogue import Catalogue
from boostgate.replay.suites.meal_plan.catalogue_file import read_catalogue
from boostgate.replay.suites.meal_plan.plans import (
    EXCLUSIONS,
    HOUSEHOLD,
    PANTRY,
    RESTRICTIONS,
    MealRows,
    read_plans,
)
from boostgate.replay.suites.meal_plan.scoring import KnownMeals, share

SCORES = (
    "plan_alignment_score",
    "constraint_respect_score",
    "edit_distance_score",
    "diversity_score",
    "leftovers_score",
)
ALIGNMENT, RESPECT, EDIT_DISTANCE, DIVERSITY, LEFTOVERS = SCORES

_CRITERIA = {
    ALIGNMENT: Criterion(worse_by=0),
    EDIT_DISTANCE: Criterion(worse_by=0),
    DIVERSITY: Criterion(worse_by_percent=5),
    LEFTOVERS: Criterion(worse_by_percent=5),
}
_KEPT = ("metadata.event_id", "input.workflow_type", "input.mode")


class MealPlan(Scorer):
    name = "meal_plan"

    @classmethod
    def is_for(cls, schema: pa.Schema) -> bool:
        return bool(find_path(schema, "target.accepted_plan") and find_path(schema, "input"))

    def prepare(self, setup: SuiteSetup) -> None:
        schema = setup.source.schema
        self._rows = MealRows(schema)
        self._input = require_path(schema, "input", "column")[0]
        self.hidden = ()
        for info in setup.models.values():
            self.input_columns([field.name for field in schema.field(self._input).type], info)
        self.files = {"catalogue": (path := _catalogue_path(setup))}
        self._catalogue = read_catalogue(path)
        exclusions, restrictions, has_limits, blind = self._survey(setup.source)
        self.description = SuiteDescription(
            suite=self.name,
            scores=dict.fromkeys(SCORES, True),
            criteria=_CRITERIA,
            perfect=RESPECT,
            counts=("predicted_edits", "actual_edits"),
            cluster=HOUSEHOLD if find_path(schema, HOUSEHOLD) else None,
            keep=tuple(name for name in _KEPT if _is_plain(schema, name)),
            notes=tuple(_untested(self._catalogue, exclusions, restrictions, has_limits)),
            blind=blind,
        )

    def _survey(self, source: RowSource) -> tuple[set[str], set[str], bool, dict[str, str]]:
        """Every exclusion and restriction, whether any row limits the prep time, and the blind scores."""
        exclusions: set[str] = set()
        restrictions: set[str] = set()
        has_limits = knows_a_meal = knows_an_item = has_pantry = False
        first_row = 0
        for batch in source.scan([self._input, require_path(source.schema, "target", "column")[0]]):
            accepted, pantry = self._rows.accepted(batch, first_row), self._rows.names(batch, PANTRY).names
            knows_a_meal = knows_a_meal or bool((self._catalogue.positions(accepted.recipes) >= 0).any())
            knows_an_item = knows_an_item or any(map(self._catalogue.ingredient_words.matches, pantry))
            has_pantry = has_pantry or bool(pantry)
            exclusions.update(self._rows.names(batch, EXCLUSIONS).names)
            restrictions.update(self._rows.names(batch, *RESTRICTIONS).names)
            has_limits = has_limits or bool(np.isfinite(self._rows.prep_limits(batch)).any())
            first_row += len(batch)
        unknown = () if knows_a_meal else (ALIGNMENT, EDIT_DISTANCE)
        blind = dict.fromkeys(unknown, "no accepted recipe is in the catalogue")
        if has_pantry and not knows_an_item:
            blind[LEFTOVERS] = "no pantry item matches any ingredient in the catalogue"
        return exclusions, restrictions, has_limits, blind

    def inputs(self, batch: pa.RecordBatch, info: ModelInfo) -> pa.RecordBatch:
        fields = batch.column(self._input)
        return super().inputs(pa.record_batch(fields.flatten(), [field.name for field in fields.type]), info)

    def shared(self, batch: pa.RecordBatch, first_row: int) -> dict[str, pa.Array]:
        return {
            "accepted_plan": self._rows.accepted(batch, first_row).as_lists(len(batch)),
            "actual_edits": self._rows.edit_counts(batch),
        }

    def score(self, batch: pa.RecordBatch, outputs: ModelOutputs, info: ModelInfo) -> pa.RecordBatch:
        n_rows = len(batch)
        meals, malformed = read_plans(outputs.served, n_rows)
        sizes = np.bincount(meals.rows, minlength=n_rows)
        jaccard, edits = scoring.overlap(meals, self._rows.accepted(batch), n_rows)
        known, unknown = scoring.look_up(meals, self._catalogue)
        violations = self._violations(batch, known) | {
            "unknown_recipe": unknown,
            "empty_plan": {
                row: "no meals" for row in np.flatnonzero(sizes == 0).tolist() if row not in malformed
            },
            "malformed_plan": malformed,
        }
        respects = np.ones(n_rows)
        respects[[row for rows in violations.values() for row in rows]] = 0
        pantry = self._rows.names(batch, PANTRY)
        stocked = np.bincount(pantry.rows, minlength=n_rows)
        used = scoring.pantry_used(pantry, known, self._catalogue, n_rows)
        columns = {
            ALIGNMENT: jaccard,
            RESPECT: respects,
            EDIT_DISTANCE: share(np.maximum(sizes - edits, 0), sizes),
            DIVERSITY: share(scoring.distinct_recipes(meals, n_rows), sizes),
            LEFTOVERS: pa.array(share(used, stocked), mask=stocked == 0),
            "predicted_edits": edits.astype(np.int32),
            "plan": meals.as_lists(n_rows),
        }
        return pa.record_batch(
            columns | {VIOLATION + k: _sparse_text(rows, n_rows) for k, rows in violations.items()}
        )

    def _violations(self, batch: pa.RecordBatch, meals: KnownMeals) -> dict[str, dict[int, str]]:
        rows, catalogue = self._rows, self._catalogue
        return {
            "excluded_ingredient": scoring.excluded_ingredients(
                rows.names(batch, EXCLUSIONS), meals, catalogue
            ),
            "prep_time": scoring.slow_recipes(rows.prep_limits(batch), meals, catalogue),
            "restriction": scoring.broken_restrictions(rows.names(batch, *RESTRICTIONS), meals, catalogue),
        }


def _untested(
    catalogue: Catalogue, exclusions: set[str], restrictions: set[str], has_limits: bool
) -> Iterator[str]:
    """Notes on the constraints that the run can't put to the test."""
    if (restrictions and catalogue.diets is None) or (has_limits and catalogue.prep_times is None):
        column = "diets" if restrictions and catalogue.diets is None else "prep_time"
        raise DataError(
            f"The recipe catalogue has no column {column!r}, which the dataset's constraints need."
        )
    present = {"excluded_ingredients": exclusions, "max_prep_time": has_limits, "restrictions": restrictions}
    yield from (
        f"No row has {kind}, so that constraint was not tested." for kind in present if not present[kind]
    )
    if idle := [shown(name) for name in sorted(exclusions) if not catalogue.ingredient_words.matches(name)]:
        yield f"These exclusions match no recipe, so they exclude nothing: {listed(idle, 50)}."
    diets = catalogue.diets
    if unmet := [shown(name) for name in sorted(restrictions) if diets and not diets.matches(name)]:
        yield f"No recipe lists these restrictions in its diets, so no plan meets them: {listed(unmet, 50)}."


def _is_plain(schema: pa.Schema, name: str) -> bool:
    path = find_path(schema, name)
    return path is not None and not pa.types.is_nested(type_at(schema, path))


def _sparse_text(texts: dict[int, str], n_rows: int) -> pa.Array:
    return pa.array(map(texts.get, range(n_rows)), pa.string()) if texts else pa.nulls(n_rows, pa.string())


def _catalogue_path(setup: SuiteSetup) -> str:
    if setup.config.recipes is not None:
        return setup.config.recipes
    dataset = Path(setup.source.name).expanduser()
    beside = (dataset if dataset.is_dir() else dataset.parent) / "recipes.parquet"
    if not beside.exists():
        raise ParameterError(
            "The meal_plan suite needs a catalogue. "
            "Pass --recipes, or put recipes.parquet in the dataset's folder."
        )
    return str(beside)
