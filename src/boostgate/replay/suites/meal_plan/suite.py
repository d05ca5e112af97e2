"""The five scores of a meal plan, and their default criteria."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.data.messages import name_rows
from boostgate.errors import ParameterError
from boostgate.replay.columns import find_path, require_path, type_at
from boostgate.replay.config import Criterion
from boostgate.replay.scores import CANDIDATE, VIOLATION, Rows, SuiteDescription
from boostgate.replay.sources.base import ModelInfo, ModelOutputs
from boostgate.replay.suites.base import RowSource, Scorer, SuiteSetup
from boostgate.replay.suites.meal_plan import scoring
from boostgate.replay.suites.meal_plan.catalogue_file import read_catalogue
from boostgate.replay.suites.meal_plan.constraints import Served
from boostgate.replay.suites.meal_plan.plans import read_plans
from boostgate.replay.suites.meal_plan.rows import HOUSEHOLD, MealRows
from boostgate.replay.suites.meal_plan.scoring import share
from boostgate.replay.suites.meal_plan.unchecked import Coverage
from boostgate.replay.suites.meal_plan.vocabulary import Vocabulary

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
_KEPT, _EVENT = ("input.workflow_type", "input.mode"), "metadata.event_id"
_UNVERIFIED = "unverified"  # marks the rows whose own ingredient lines no one could check; it is not saved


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
        self.files = {"catalogue": _catalogue_path(setup)}
        self._catalogue = read_catalogue(self.files["catalogue"], Vocabulary(setup.config.foods))
        coverage = Coverage(self._rows, self._catalogue, setup.config)
        blind = self._survey(setup.source, coverage)
        self._unverifiable = coverage.unverifiable_restrictions()
        # An event's id often holds its household's.
        kept = (*_KEPT, _EVENT) if setup.config.show_ids else _KEPT
        self.description = SuiteDescription(
            suite=self.name,
            scores=dict.fromkeys(SCORES, True),
            criteria=_CRITERIA,
            counts=("predicted_edits", "actual_edits"),
            cluster=HOUSEHOLD if find_path(schema, HOUSEHOLD) else None,
            keep=tuple(name for name in kept if _is_plain(schema, name)),
            notes=tuple(coverage.notes()),
            doubts=tuple(coverage.doubts()),
            blind=blind,
        )

    def _survey(self, source: RowSource, coverage: Coverage) -> dict[str, str]:
        """Show `coverage` every row, and return the scores that no model could move, with the reason."""
        knows_a_meal = knows_an_item = has_pantry = False
        first_row = 0
        for batch in source.scan([self._input, require_path(source.schema, "target", "column")[0]]):
            accepted, pantry = self._rows.accepted(batch, first_row), self._rows.pantry(batch).names
            knows_a_meal = knows_a_meal or bool((self._catalogue.positions(accepted.recipes) >= 0).any())
            knows_an_item = knows_an_item or any(map(self._catalogue.uses.matches, pantry))
            has_pantry = has_pantry or bool(pantry)
            coverage.add(batch, self._input, first_row)
            first_row += len(batch)
        unknown = () if knows_a_meal else (ALIGNMENT, EDIT_DISTANCE)
        blind = dict.fromkeys(unknown, "no accepted recipe is in the catalogue")
        if has_pantry and not knows_an_item:
            blind[LEFTOVERS] = "no pantry item matches any ingredient in the catalogue"
        return blind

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
        plans = read_plans(outputs.served, n_rows)
        meals = plans.meals
        sizes = np.bincount(meals.rows, minlength=n_rows)
        jaccard, edits = scoring.overlap(meals, self._rows.accepted(batch), n_rows)
        served = Served(plans, self._catalogue)
        empty = [row for row in np.flatnonzero(sizes == 0).tolist() if row not in plans.faults]
        violations = served.violations(self._rows, batch) | {
            "empty_plan": dict.fromkeys(empty, "no meals"),
            "malformed_plan": plans.faults,
        }
        respects = np.ones(n_rows)
        respects[[row for rows in violations.values() for row in rows]] = 0
        pantry = self._rows.pantry(batch)
        stocked = np.bincount(pantry.rows, minlength=n_rows)
        used = scoring.pantry_used(
            pantry, scoring.known_meals(meals, self._catalogue), self._catalogue, n_rows
        )
        columns = {
            ALIGNMENT: jaccard,
            RESPECT: respects,
            EDIT_DISTANCE: share(np.maximum(sizes - edits, 0), sizes),
            DIVERSITY: share(scoring.distinct_recipes(meals, n_rows), sizes),
            LEFTOVERS: pa.array(share(used, stocked), mask=stocked == 0),
            "predicted_edits": edits.astype(np.int32),
            "plan": meals.as_lists(n_rows),
        }
        if self._unverifiable and info.role == CANDIDATE:
            restrictions = self._rows.restrictions(batch).where(self._unverifiable.__contains__)
            columns[_UNVERIFIED] = np.isin(
                np.arange(n_rows), np.intersect1d(restrictions.rows, served.own.rows)
            )
        return pa.record_batch(
            columns | {VIOLATION + k: _sparse_text(rows, n_rows) for k, rows in violations.items()}
        )

    def finish(
        self, rows: Rows, described: Mapping[str, Any]
    ) -> tuple[SuiteDescription, Iterator[pa.RecordBatch]]:
        if not self._unverifiable:
            return self.description, rows()
        column = f"{CANDIDATE}_{_UNVERIFIED}"
        is_unverified = np.concatenate([np.asarray(batch[column]) for batch in rows()])
        doubts = self.description.doubts
        if is_unverified.any():
            doubts += (
                f"In {name_rows(is_unverified)} the plan adds ingredients of its own, and only the "
                "catalogue's `diets` knows the row's restriction. Say under `foods` what it forbids, or "
                "list it under `unchecked`.",
            )
        description = self.description.model_copy(update={"doubts": doubts})
        return description, (batch.drop_columns(column) for batch in rows())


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
