"""Which constraints the plans of a batch break. Each check gives, by row, the first violation in words.

Those words come from the catalogue and the plan, and never from what the household typed.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.data.messages import shown
from boostgate.replay.privacy import sensitive
from boostgate.replay.suites.meal_plan.catalogue import Catalogue, IngredientLines, NameLists, RecipeProperty
from boostgate.replay.suites.meal_plan.plans import Plans, listed_id_texts
from boostgate.replay.suites.meal_plan.rows import MealRows
from boostgate.replay.suites.meal_plan.scoring import KnownMeals, pairs

# Relative. Three costs of 0.1 must meet a budget of 0.3, and a float32 limit of 20.1 a time of 20.1.
_ROUNDING = 1e-6


class Served:
    """All that the plans serve: the catalogue's recipes under any key, and lines of their `own`."""

    def __init__(self, plans: Plans, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        meals, extras = plans.meals, plans.extras
        others = [*extras.recipes, *extras.texts, *extras.mentions]
        rows = np.concatenate([meals.rows, np.array([row for row, _, _ in others], np.int64)])
        ids = pa.concat_arrays([meals.recipes, listed_id_texts([value for _, value, _ in others])])
        is_option = np.array([False] * len(meals.rows) + [is_option for _, _, is_option in others], bool)
        positions = catalogue.positions(ids)
        # Meals and extra recipes must be in the catalogue. A text that is not there is an ingredient line.
        n_recipes = len(meals.rows) + len(extras.recipes)
        strangers = np.flatnonzero(positions < 0)
        unknown = strangers[strangers < n_recipes][::-1]
        texts = strangers[(strangers >= n_recipes) & (strangers < n_recipes + len(extras.texts))]
        self._unknown = dict(zip(rows[unknown].tolist(), ids.take(unknown).to_pylist(), strict=True))
        known = np.flatnonzero(positions >= 0)
        known = known[np.argsort(rows[known], kind="stable")]
        self._meals = KnownMeals(rows[known], positions[known])
        keys = rows * len(catalogue.ids) + positions
        is_echo = np.isin(keys, keys[:n_recipes]) & (np.arange(len(keys)) >= n_recipes)  # a meal's name, say
        self._is_paid = ~(is_option | is_echo)[known]
        self.own = self._new_lines(NameLists.of(ids.take(texts), rows[texts]))
        self._own_lines = IngredientLines(self.own.names, catalogue.vocabulary)

    def _new_lines(self, lines: NameLists) -> NameLists:
        """Without those that only repeat a line of the row's recipes."""
        ingredients, is_new = self._catalogue.breaks.lists, np.ones(len(lines.rows), bool)
        for row in np.unique(lines.rows).tolist():
            recipes = self._meals.recipes[slice(*self._meals.rows.searchsorted((row, row + 1)))]
            repeated = {ingredients.names[code] for recipe in recipes for code in ingredients.of_row(recipe)}
            is_new[slice(*lines.rows.searchsorted((row, row + 1)))] = [
                lines.names[code] not in repeated for code in lines.of_row(row)
            ]
        return NameLists(lines.names, lines.rows[is_new], lines.codes[is_new])

    def violations(self, rows: MealRows, batch: pa.RecordBatch) -> dict[str, dict[int, str]]:
        """By kind. A limit that the catalogue has no column for is left to `Coverage`."""
        catalogue = self._catalogue
        return {
            "excluded_ingredient": self._avoided(rows.exclusions(batch), "which is excluded"),
            "prep_time": {} if catalogue.prep_times is None else self._slow(rows.prep_limits(batch)),
            "budget": {} if catalogue.costs is None else self._dear(rows.budgets(batch)),
            "restriction": self._broken(rows.restrictions(batch)),
            "unknown_recipe": {
                row: f"recipe {shown(recipe)} is not in the catalogue"
                for row, recipe in self._unknown.items()
            },
        }

    def _avoided(self, typed: NameLists, fault: str) -> dict[int, str]:
        catalogue, line_of = self._catalogue, self._catalogue.breaks.namer()
        found = self._avoided_in_own_lines(typed, fault)
        for row, code, recipe in _offences(typed, self._meals, catalogue.breaks, True):
            line = sensitive(line_of(typed.names[code], recipe))
            found[row] = f"recipe {catalogue.ids[recipe]} has {line}, {fault}"
        return found

    def _avoided_in_own_lines(self, typed: NameLists, fault: str) -> dict[int, str]:
        rows = np.intersect1d(typed.rows, self.own.rows).tolist()
        breaking = [set(self._own_lines.breaking(name)) for name in typed.names] if rows else []
        found = {}
        for row in rows:
            own = self.own.of_row(row)
            lines = [line for code in typed.of_row(row) for line in breaking[code].intersection(own)]
            if lines:
                found[row] = f"the plan adds {sensitive(self.own.names[min(lines)])}, {fault}"
        return found

    def _broken(self, restrictions: NameLists) -> dict[int, str]:
        catalogue, diets = self._catalogue, self._catalogue.diets
        understood, fault = restrictions.where(catalogue.understands_restriction), "against a restriction"
        if diets is None:
            return self._avoided(understood, fault)
        labels = [
            next(
                (sensitive(diets.lists.names[at]) for at in diets.matches(name)),
                "a diet that no recipe lists",
            )
            for name in restrictions.names
        ]
        return self._avoided_in_own_lines(understood, fault) | {
            row: f"recipe {catalogue.ids[recipe]} is not listed as {labels[code]}"
            for row, code, recipe in _offences(restrictions, self._meals, diets, False)
        }

    def _slow(self, limits: np.ndarray) -> dict[int, str]:
        """A recipe without a prep time can't be shown to meet a limit."""
        catalogue, meals = self._catalogue, self._meals
        assert catalogue.prep_times is not None
        minutes, allowed = catalogue.prep_times[meals.recipes], limits[meals.rows]
        slow = _exceed(minutes, allowed)
        offences = _first_of_each_row(meals.rows[slow], meals.recipes[slow], minutes[slow], allowed[slow])
        return {
            row: f"recipe {catalogue.ids[recipe]} "
            + ("has no prep time" if np.isnan(time) else f"takes {time:g} minutes")
            + f", and the limit is {limit:g}"
            for row, recipe, time, limit in offences
        }

    def _dear(self, budgets: np.ndarray) -> dict[int, str]:
        """Nor can a recipe without a cost be shown to meet a budget."""
        assert self._catalogue.costs is not None
        rows, recipes = self._meals.rows[self._is_paid], self._meals.recipes[self._is_paid]
        costs = self._catalogue.costs[recipes]
        totals = np.bincount(rows, costs, len(budgets))
        unpriced = dict(_first_of_each_row(rows[np.isnan(costs)], recipes[np.isnan(costs)]))
        return {
            row: f"recipe {self._catalogue.ids[unpriced[row]]} has no cost, and there is a budget"
            if row in unpriced
            else f"the plan costs {totals[row]:g}, which is over the budget"
            for row in np.flatnonzero(_exceed(totals, budgets)).tolist()
        }


def _exceed(amounts: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """A missing limit allows anything, and a missing amount meets no limit."""
    return (limits < np.inf) & ~(amounts <= limits * (1 + _ROUNDING))


def _first_of_each_row(rows: np.ndarray, *columns: np.ndarray) -> Iterator[Any]:
    """(row, *values) of the first entry of each row. `rows` ascends."""
    first = np.diff(rows, prepend=-1) != 0
    return zip(*(column[first].tolist() for column in (rows, *columns)), strict=True)


def _offences(lists: NameLists, meals: KnownMeals, of: RecipeProperty, when: bool) -> Iterator[Any]:
    entries, partners, holds = pairs(lists, meals, of)
    entries, partners = entries[holds == when], partners[holds == when]
    return _first_of_each_row(lists.rows[entries], lists.codes[entries], meals.recipes[partners])
